"""Jobs: rows with a lease, retries and progress. A handler may run twice, so it must be safe to repeat."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta
from typing import Any
from uuid import UUID

from django.db import transaction
from django.db.models import F, QuerySet
from django.utils import timezone

from apps.core.actor import Actor
from apps.core.errors import Refusal
from apps.core.models import Job
from skillnote.celery import app

LEASE = timedelta(minutes=5)
MOST_ATTEMPTS = 5
FIRST_RETRY = timedelta(seconds=15)
KEPT_FOR = timedelta(days=30)
UNFINISHED = (Job.State.QUEUED, Job.State.RUNNING)

logger = logging.getLogger(__name__)


class LeaseLost(Exception):
    """The job was cancelled, or another worker has taken it over."""


@dataclass(frozen=True)
class Run:
    """One attempt at a job. The attempt's number is its lease: a later attempt shuts this one out."""

    job: Job

    def progress(self, done: int, total: int) -> None:
        """Report progress and renew the lease. Long work must call this more often than LEASE."""
        if not self.held().update(done=done, total=total, due_at=timezone.now() + LEASE):
            raise LeaseLost

    def held(self) -> QuerySet[Job]:
        return Job.objects.filter(pk=self.job.pk, state=Job.State.RUNNING, attempts=self.job.attempts)


Handler = Callable[[Run], Any]
_handlers: dict[str, Handler] = {}


def job_handler(kind: str) -> Callable[[Handler], Handler]:
    """Register, in an app's `tasks.py`, the function that does jobs of `kind`. It returns the result."""

    def register(handler: Handler) -> Handler:
        _handlers[kind] = handler
        return handler

    return register


def enqueue_job(*, actor: Actor, kind: str, payload: dict[str, Any], collection_id: int | None = None) -> Job:
    job = Job.objects.create(kind=kind, payload=payload, user_id=actor.user_id, collection_id=collection_id)
    transaction.on_commit(lambda: _wake(job.pk), robust=True)
    return job


def _wake(job_id: UUID) -> None:
    app.send_task("apps.core.tasks.run_job", args=[str(job_id)])


def wake_due_jobs() -> None:
    """Wake what is waiting for a retry, lost its message, or lost its worker."""
    due = Job.objects.filter(state__in=UNFINISHED, due_at__lte=timezone.now())
    stopped = "The worker stopped during the last attempt."
    due.filter(attempts__gte=MOST_ATTEMPTS).update(state=Job.State.FAILED, error=stopped, finished_at=timezone.now())
    for job_id in due.order_by("due_at").values_list("pk", flat=True)[:100]:
        _wake(job_id)


def run_job(job_id: UUID) -> None:
    run = _take_lease(job_id)
    if run is None:
        return
    try:
        result = _handlers[run.job.kind](run)
    except LeaseLost:
        return
    except Refusal as refusal:
        _finish(run, Job.State.FAILED, error=refusal.message)
    except Exception:
        logger.exception("Job %s (%s) failed", job_id, run.job.kind)
        error = "The job failed; the server's log has the cause."
        if run.job.attempts >= MOST_ATTEMPTS:
            _finish(run, Job.State.FAILED, error=error)
        else:
            retry_at = timezone.now() + FIRST_RETRY * 4 ** (run.job.attempts - 1)
            run.held().update(state=Job.State.QUEUED, due_at=retry_at, error=error)
    else:
        _finish(run, Job.State.DONE, result=result, error="")


@transaction.atomic
def _take_lease(job_id: UUID) -> Run | None:
    now = timezone.now()
    due = Job.objects.filter(pk=job_id, state__in=UNFINISHED, due_at__lte=now, attempts__lt=MOST_ATTEMPTS)
    if not due.update(state=Job.State.RUNNING, attempts=F("attempts") + 1, due_at=now + LEASE):
        return None
    return Run(Job.objects.get(pk=job_id))


def _finish(run: Run, state: Job.State, **outcome: Any) -> None:
    run.held().update(state=state, finished_at=timezone.now(), **outcome)


def forget_old_jobs() -> None:
    Job.objects.filter(finished_at__lt=timezone.now() - KEPT_FOR).delete()
