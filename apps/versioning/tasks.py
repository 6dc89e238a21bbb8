from apps.versioning import blobs
from skillnote.celery import every


@every(3600)
def sweep_blobs() -> None:
    blobs.sweep_blobs()
