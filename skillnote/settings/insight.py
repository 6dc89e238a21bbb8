"""Search, feedback and lessons."""

from importlib.util import find_spec

from django.core.exceptions import ImproperlyConfigured

from skillnote import environment
from skillnote.settings.base import CACHES, DATA_DIR, REDIS_URL

EVENT_RETENTION_DAYS = environment.whole_number("EVENT_RETENTION_DAYS", default=90, most=36500)

# The least seconds between two draftings for one skill that nobody asked for. 0: only on request.
LESSON_INTERVAL = environment.whole_number("LESSON_INTERVAL", default=3600, most=365 * 86400)
PROPOSAL_INTERVAL = environment.whole_number("PROPOSAL_INTERVAL", default=86400, most=365 * 86400)

# Deliveries wait here until they are saved, so for longer than a write can wait for the database's lock.
_DELIVERIES_IN_FILES = {"BACKEND": "apps.feedback.brief_cache.BriefFileCache", "LOCATION": str(DATA_DIR / "deliveries")}
CACHES["deliveries"] = {**(CACHES["default"] if REDIS_URL else _DELIVERIES_IN_FILES), "TIMEOUT": 60}

SEARCH_DIR = DATA_DIR / "search"
EMBEDDING_DOWNLOADS = DATA_DIR / "models"


def _embedding_model() -> str:
    """A folder, or a name on the Hugging Face hub. Empty: search ranks by words alone."""
    model = environment.text("EMBEDDINGS")
    has_extra = all(map(find_spec, ("huggingface_hub", "numpy", "onnxruntime", "tokenizers")))
    if model == "off" or not (model or has_extra):
        return ""
    if not has_extra:
        raise ImproperlyConfigured(
            "SKILLNOTE_EMBEDDINGS needs the extra: in SkillNote's source, pip install '.[embeddings]'"
        )
    return model or "Xenova/all-MiniLM-L6-v2"


EMBEDDING_MODEL = _embedding_model()
