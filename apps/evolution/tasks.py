from django.conf import settings

from apps.core.jobs import JobRun, job_handler
from apps.evolution import actions, pilots
from apps.evolution.drafting import jobs, outcomes, schedule
from apps.evolution.drafting.actions import DRAFT_JOB
from skillnote.celery import every


@every(3600)
def check_lately_rated() -> None:
    actions.check_lately_rated()


@every(60)
def settle_pilots() -> None:
    pilots.settle_pilots()


@job_handler(DRAFT_JOB, at_once=1)
def draft(run: JobRun) -> None:
    jobs.run_drafting_job(run)


@every(min(filter(None, (60, settings.LESSON_INTERVAL, settings.PROPOSAL_INTERVAL))))
def keep_drafting() -> None:
    outcomes.update_all_proposals()
    schedule.retry_due_draftings()
    if settings.MODEL:
        schedule.start_due_draftings()


@every(3600)
def forget_old_readings() -> None:
    schedule.delete_old_lesson_draftings()
