from uuid import UUID

from django.core.management import call_command

from apps.core import idempotency, jobs
from skillnote.celery import task


@task
def run_job(job_id: str) -> None:
    jobs.run_job(UUID(job_id))


@task
def wake_due_jobs() -> None:
    jobs.wake_due_jobs()


@task
def forget_expired() -> None:
    idempotency.forget_old_requests()
    jobs.forget_old_jobs()
    call_command("clearsessions")
