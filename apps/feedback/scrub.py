from apps.core.scrub import scrub_json, scrubbed

__all__ = ["scrub_json", "scrubbed"]
