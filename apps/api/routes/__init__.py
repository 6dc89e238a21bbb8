"""The paths under /v1, by subject."""
