from typing import NamedTuple
from uuid import UUID

from apps.core.actor import Actor
from apps.core.errors import NotFound
from apps.core.models import Job, Ledger, SiteSettings


class Position(NamedTuple):
    epoch: str
    last_event: int


def position() -> Position:
    """Where the site's history stands. Read it before the data that will be kept under it."""
    return Position(*Ledger.objects.values_list("epoch", "last_event").get())


def site_settings(actor: Actor) -> SiteSettings:
    return SiteSettings.objects.get()


def site_is_on_hold(actor: Actor) -> bool:
    return Ledger.objects.filter(is_on_hold=True).exists()


def get_job(actor: Actor, job_id: UUID) -> Job:
    jobs = Job.objects.filter(pk=job_id)
    if not actor.administers_site:
        jobs = jobs.filter(user_id=actor.require_user())
    if actor.collection_ids is not None:
        jobs = jobs.filter(collection_id__in=actor.collection_ids)
    job = jobs.first()
    if job is None:
        raise NotFound("There is no such job.", "JOB_NOT_FOUND")
    return job
