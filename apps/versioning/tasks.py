from apps.versioning import blobs
from skillnote.celery import task


@task
def sweep_blobs() -> None:
    blobs.sweep_blobs()
