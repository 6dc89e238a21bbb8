"""Carrying out eval runs on the worker."""

from contextlib import closing
from dataclasses import asdict
from typing import Any

from django.conf import settings
from django.db import transaction

from apps.core.jobs import JobRun, job_handler
from apps.evals import actions
from apps.evals.actions import STOPPED, checks_awaiting, finish_run
from apps.evals.model_access import descriptions_of, neighbours_of, open_model
from apps.evals.models import Run, Transcript
from apps.publishing.status import STATUS_RELATIONS, SkillStatus, State
from apps.versioning.models import Revision, Skill
from apps.versioning.storage import revision_files
from skillnote.celery import every
from skillnote.evals.attempts import SkillUnderTest
from skillnote.evals.errors import EvalError
from skillnote.evals.model import Model
from skillnote.evals.runner import CaseAttempt, Evaluation


class _RunStopped(EvalError):
    code = STOPPED


@job_handler(actions.RUN_JOB, at_once=2)
def run_eval(job: JobRun) -> None:
    run = Run.objects.select_related("skill__home", "candidate", "baseline").get(pk=job.job.payload["run"])
    if run.is_finished:
        return
    try:
        summary = asdict(_measure(job, run).report())
    except EvalError as error:
        finish_run(run, state=Run.State.ERROR, error_code=error.code, error=error.message)
    else:
        rows = summary.pop("rows")
        outcome = summary["gate"]["outcome"]
        finish_run(run, state=Run.State.DONE, outcome=outcome, rows=rows, summary=summary, cases_done=len(rows))


@every(15)
def catch_up() -> None:
    actions.catch_up()


def _measure(job: JobRun, run: Run) -> Evaluation:
    if settings.MODEL is None or settings.MODEL.identity != run.model_identity:
        raise _RunStopped("The server's model was changed before the run could finish.")
    neighbours = list(neighbours_of(run.skill))
    live = _subject(run.baseline) if run.baseline else None
    evaluation = Evaluation(_subject(run.candidate), live, descriptions_of(neighbours), run.repeats)
    if not any(row.is_trigger for row in evaluation.rows()):
        neighbours = []  # Only trigger cases show the neighbours to the model.
    with transaction.atomic():
        digests = [neighbour.version.revision_id for neighbour in neighbours]
        rows = [asdict(row) for row in evaluation.rows()]
        _update_run(job, run, state=Run.State.RUNNING, neighbours=digests, rows=rows, cases_done=0)
        run.transcripts.all().delete()  # A worker that died may have left some.
    homes = [run.skill.home, *(neighbour.skill.home for neighbour in neighbours)]
    with open_model(homes, lambda: _require_wanted(job, run)) as model:
        # Earlier attempts' tokens count too.
        model.input_tokens, model.output_tokens = run.input_tokens, run.output_tokens

        def on_case(done: int) -> None:
            _update_run(job, run, cases_done=done, rows=[asdict(row) for row in evaluation.rows()])

        try:
            with closing(evaluation.attempts(model, on_case)) as attempts:
                for tried in attempts:
                    _store_transcript(job, run, model, tried)
        except EvalError:
            _update_run(job, run, **_token_counts(model), rows=[asdict(row) for row in evaluation.rows()])
            raise
    return evaluation


def _subject(revision: Revision) -> SkillUnderTest:
    return SkillUnderTest(revision.name, revision.description, revision_files(revision))


def _require_wanted(job: JobRun, run: Run) -> None:
    """Stop the run if its content was edited, closed, moved, withdrawn or archived. This runs before each request."""
    job.check()
    status = SkillStatus(Skill.objects.select_related(*STATUS_RELATIONS).get(pk=run.skill_id))
    is_live = status.state is State.LIVE and status.revision == run.candidate and run.baseline is None
    is_awaited = is_live or any(not check.content_refusal for check in checks_awaiting(run, status))
    if not is_awaited or status.skill.home_id != run.skill.home_id:
        raise _RunStopped("What it was measuring was edited, closed, moved or taken back.")


@transaction.atomic
def _store_transcript(job: JobRun, run: Run, model: Model, tried: CaseAttempt) -> None:
    _update_run(job, run, **_token_counts(model))  # This locks the run's row, so a purge comes wholly before or after.
    attempt = tried.attempt
    Transcript.objects.create(
        run=run, case=tried.case.key, arm=tried.arm, repeat=tried.repeat, score=attempt.score, **asdict(attempt)
    )


def _token_counts(model: Model) -> dict[str, int]:
    return {"input_tokens": model.input_tokens, "output_tokens": model.output_tokens}


def _update_run(job: JobRun, run: Run, **fields: Any) -> None:
    job.check()
    if not Run.objects.filter(pk=run.pk, state__in=Run.UNFINISHED).update(**fields):
        raise _RunStopped("A purge ended the run.")
