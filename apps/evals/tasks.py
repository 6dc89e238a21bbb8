from apps.core.jobs import Run, job_handler
from apps.evals import actions, work
from skillnote.celery import every


@job_handler(actions.RUN_JOB, at_once=2)
def run_eval(job: Run) -> None:
    work.carry_out(job)


@every(15)
def catch_up() -> None:
    actions.catch_up()
