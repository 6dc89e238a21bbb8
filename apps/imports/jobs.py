"""Queue the import jobs, and give a running job its actor, progress reports, transactions and lock on a source."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

from django.db.models import Exists, OuterRef
from django.utils import timezone

from apps.core.actor import Actor
from apps.core.errors import NotFound, Refusal
from apps.core.events import recorded
from apps.core.jobs import UNFINISHED_STATES, JobRun, enqueue_job
from apps.core.models import Job
from apps.imports import selectors
from apps.imports.fetch.address import Credential
from apps.imports.fetch.session import FetchSession
from apps.imports.models import Import, Source

Item = TypeVar("Item")

INSPECT, APPLY, REFRESH, SCHEDULED_REFRESH = "inspect", "import", "refresh", "scheduled_refresh"
MANUAL_JOB_KINDS = (INSPECT, APPLY, REFRESH)
MAX_WAITING = 20
_PAUSE_SECONDS = 0.3


def start_job(actor: Actor, kind: str, collection_id: int | None, **payload: Any) -> Job:
    waiting = Job.objects.filter(user_id=actor.require_user(), kind__in=MANUAL_JOB_KINDS, state__in=UNFINISHED_STATES)
    if kind in MANUAL_JOB_KINDS and waiting.count() >= MAX_WAITING:
        raise Refusal(f"You have {MAX_WAITING} imports under way. Wait for one, or cancel it.", "RATE_LIMITED", 429)
    if collection_id is None and actor.collection_ids:
        # Otherwise a token that is limited to some collections could not see its own job.
        collection_id = min(actor.collection_ids)
    payload["token"] = actor.token_id and str(actor.token_id)
    return enqueue_job(actor=actor, kind=kind, payload=payload, collection_id=collection_id)


class JobContext:
    def __init__(self, run: JobRun) -> None:
        self.run, self.payload = run, run.job.payload
        self.actor = selectors.job_actor(run.job)

    def open_session(self, location: Source | Import) -> FetchSession:
        """Return a session for `location`. An import may borrow the credential of a source that its user may edit."""
        holder = location
        if isinstance(location, Import) and location.credential_source:
            holder = location.credential_source
            selectors.get_source(self.actor, holder.pk)
            selectors.require_running(holder)
        credential = Credential.from_encrypted(holder.credential)
        return FetchSession(location.address, credential, holder.host_key, self.run.check, location.plugins)

    def iterate(self, items: Sequence[Item], shows_progress: bool = True) -> Iterator[Item]:
        """Yield `items`, and keep `actor` up to date. Raise if the job is cancelled or its user loses access."""
        checked_at = 0.0
        for done, item in enumerate(items):
            if time.monotonic() - checked_at > _PAUSE_SECONDS:
                self.actor, checked_at = selectors.job_actor(self.run.job), time.monotonic()
                if shows_progress:
                    self.run.progress(done, len(items))
                else:
                    self.run.check()
            yield item
        if shows_progress:
            self.run.progress(len(items), len(items))

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Open a transaction that needs the job's lease, so that a worker presumed dead writes nothing twice."""
        with recorded():
            self.run.renew()
            yield

    def lock_source(self, source_id: Any) -> Source:
        """Wait until no other running job holds the source, then take it. The lock ends with this job's lease."""
        job_id, source = self.run.job.pk, Source.objects.filter(pk=source_id)
        while True:
            holder = list(source.values_list("held_by", flat=True))
            if not holder:
                raise NotFound("The source was removed.", "SOURCE_NOT_FOUND")
            busy = Job.objects.filter(pk=OuterRef("held_by"), state=Job.State.RUNNING, due_at__gt=timezone.now())
            free = source.filter(held_by=holder[0]).filter(~Exists(busy.exclude(pk=job_id)))
            if free.update(held_by=job_id):
                return source.select_related("collection", "owner").get()
            self.run.check()
            time.sleep(_PAUSE_SECONDS)
