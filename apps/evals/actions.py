"""Starting and finishing eval runs, and applying their results to changes. Every write holds the skill's lock."""

from collections.abc import Sequence
from typing import Any
from uuid import UUID

from django.conf import settings
from django.db.models import Exists, OuterRef, Q
from django.dispatch import Signal
from django.utils import timezone

from apps.access.models import Role
from apps.authoring.actions.advance import advance_change, lock_change, lock_change_unchecked
from apps.authoring.actions.checks import save_check_result
from apps.authoring.checks import CheckResult
from apps.authoring.gate import Gate
from apps.authoring.models import MODEL_ORIGIN, Change, Check
from apps.core.actor import SYSTEM, Actor, Scope
from apps.core.errors import Conflict
from apps.core.events import recorded
from apps.core.jobs import UNFINISHED_STATES, enqueue_job
from apps.core.models import Job
from apps.evals.checks import EvalCheck
from apps.evals.events import EVAL_FINISHED, EVAL_STARTED
from apps.evals.model_access import model_refusal
from apps.evals.models import Run, Transcript
from apps.evals.selectors import RunResult, get_run_result
from apps.publishing.actions import lock_skill
from apps.publishing.selectors import get_skill_status, require_home_role
from apps.publishing.status import STATUS_RELATIONS, SkillStatus, State
from apps.versioning.models import Revision, RevisionFile
from skillnote.evals import errors
from skillnote.evals.runner import Arm, Outcome
from skillnote.evals.suite import SUITE_PATH
from skillnote.rounding import percent

# Sent with `change` and `report` when a model's change has measured no worse, with the skill's row locked. A receiver
# returns a reason if the change is not better, since what counts as better depends on the kind of proposal.
model_change_measured = Signal()

NO_SUITE = "EVAL_NO_SUITE"
_NOT_BETTER = "EVAL_NOT_BETTER"
_CAUSES = {
    errors.Outage.code: "the model was unavailable",
    errors.Malformed.code: "the model's reply was malformed",
    errors.CutOff.code: "a reply of the model was cut off",
    errors.Filtered.code: "the model refused to answer, or its answer was filtered",
    errors.OverBudget.code: "a budget of tokens was spent",
    errors.ModelError.code: "the model's server refused a request",
    errors.NotAllowed.code: "a collection stopped allowing the model",
    errors.Undecided.code: "a regex or a schema could not be applied in time",
}
_REMEDIES = {
    errors.CutOff.code: "Raise SKILLNOTE_MODEL_REPLY_TOKENS, and run it again.",
    errors.Filtered.code: "Reword the skill or the case, or change the provider's content filter, and run it again.",
}
RUN_JOB = "eval"
STOPPED = "STOPPED"
_NO_SUITE_FILE = f"The skill has no eval suite: add {SUITE_PATH}."
_NOT_FOR_PLUGINS = "The server runs no hooks, servers or subagents, so its eval cannot measure a plugin."


def evaluate_change(check: EvalCheck) -> None:
    """Store the result that is already known for a change, or make sure that a run is under way."""
    candidate, baseline = check.change.revision, check.baseline
    if obstacle := _suite_obstacle(candidate, baseline):
        _store_result(check, Check.Status.FAILED, code=NO_SUITE, message=obstacle)
    elif not model_refusal(check.change.skill.home):
        run = _get_or_start_run(SYSTEM, check.gate.skill_status, candidate, baseline)
        if run.is_finished:
            apply_result(check, run)


@recorded()
def request_change_run(*, actor: Actor, change_id: UUID) -> Run:
    """Measure a waiting change, even if its policy does not ask. Results are reused, so a retry cannot change one."""
    gate = lock_change(actor, change_id, Scope.WRITE, Scope.REVIEW)
    gate.require_waiting()
    if gate.change.kind == Change.Kind.ARCHIVE:
        raise Conflict("This change brings no content to measure.")
    check = EvalCheck.for_gate(gate)
    if refusal := check.content_refusal:
        raise refusal
    run = _start_requested_run(actor, gate.skill_status, gate.change.revision, check.baseline)
    if not run.is_finished:
        _delete_result(check)
    elif check.result is None:
        apply_result(check, run)
        _advance_if_passed(gate)
    return run


@recorded()
def request_skill_run(*, actor: Actor, name: str) -> Run:
    """Measure the live version against having no skill."""
    status = lock_skill(actor, get_skill_status(actor, name).skill.pk)
    require_home_role(actor, status, Role.EDITOR, Scope.WRITE, Scope.REVIEW)
    if status.state is not State.LIVE or status.revision is None:
        raise Conflict(f"{status.skill.name} has nothing live to measure.", "NOT_LIVE")
    return _start_requested_run(actor, status, status.revision, None)


@recorded()
def retry_change_run(change_id: UUID) -> None:
    """Start a new run for a waiting change whose last run ended in an error. This checks no rights."""
    gate = lock_change_unchecked(SYSTEM, change_id)
    if gate.change.is_waiting and gate.verdict.statuses.get(EvalCheck.name) == Check.Status.ERROR:
        _delete_result(EvalCheck.for_gate(gate))
        _evaluate_if_wanted(change_id)


def _start_requested_run(actor: Actor, status: SkillStatus, candidate: Revision, baseline: Revision | None) -> Run:
    if refusal := model_refusal(status.skill.home):
        raise refusal
    if obstacle := _suite_obstacle(candidate, baseline):
        raise Conflict(obstacle, NO_SUITE)
    return _get_or_start_run(actor, status, candidate, baseline)


def _suite_obstacle(candidate: Revision, baseline: Revision | None) -> str:
    """Return why there is no suite to run, or an empty string."""
    revisions = [candidate, baseline] if baseline else [candidate]
    if any(revision.is_plugin for revision in revisions):
        return _NOT_FOR_PLUGINS
    return "" if RevisionFile.objects.filter(revision__in=revisions, path=SUITE_PATH).exists() else _NO_SUITE_FILE


def _get_or_start_run(actor: Actor, status: SkillStatus, candidate: Revision, baseline: Revision | None) -> Run:
    model = settings.MODEL
    assert model
    lookup = {"skill": status.skill, "candidate": candidate, "baseline": baseline, "model_identity": model.identity}
    if run := Run.objects.filter(**lookup).exclude(state=Run.State.ERROR).first():
        return run
    run = Run(**lookup, model_name=model.name, repeats=model.repeats)
    # The job belongs to no user. Otherwise they could cancel a run that was going badly, and try their luck again.
    run.job_id = enqueue_job(actor=SYSTEM, kind=RUN_JOB, payload={"run": str(run.pk)}).pk
    run.save(force_insert=True)
    status.record(actor, EVAL_STARTED, run=str(run.pk), digest=candidate.digest, model=model.name)
    return run


def checks_awaiting(run: Run, status: SkillStatus) -> list[EvalCheck]:
    waiting = status.skill.changes.filter(state__in=Change.WAITING, revision_id=run.candidate_id)
    gates = (Gate(change, status) for change in waiting.exclude(kind=Change.Kind.ARCHIVE).order_by("created_at"))
    checks = map(EvalCheck.for_gate, gates)
    return [check for check in checks if check.baseline_digest == run.baseline_id and not check.gate.needs_rebase]


@recorded()
def finish_run(run: Run, **fields: Any) -> None:
    """End a run, unless a purge has ended it, and apply its result to the changes that wait for it."""
    status = lock_skill(SYSTEM, run.skill_id)
    if not Run.objects.filter(pk=run.pk, state__in=Run.UNFINISHED).update(finished_at=timezone.now(), **fields):
        return
    run.refresh_from_db()
    status.record(SYSTEM, EVAL_FINISHED, run=str(run.pk), digest=run.candidate_id, outcome=run.outcome or "error")
    if run.error_code == STOPPED:
        return  # A change that needs the result after all starts a new run.
    checks = checks_awaiting(run, status)
    for check in checks:
        apply_result(check, run)
    for check in checks:
        # The previous change may have gone live.
        _advance_if_passed(Gate(check.change, lock_skill(SYSTEM, run.skill_id)))


def apply_result(check: EvalCheck, run: Run) -> None:
    """Store a finished run as the result of the change's check. The caller holds the skill's lock."""
    result, is_by_model = get_run_result(run), check.change.origin == MODEL_ORIGIN
    status, code, message = _interpret_result(result)
    if is_by_model and status == Check.Status.PASSED:
        for _, objection in model_change_measured.send(None, change=check.change, report=result.report):
            if objection:
                status, code, message = Check.Status.FAILED, _NOT_BETTER, objection
    _store_result(check, status, run=str(run.pk), model=run.model_identity, code=code, message=message)


def _interpret_result(result: RunResult) -> tuple[str, str, str]:
    """Return a status, a code and a message. All who see the change see these, so they quote no case or provider."""
    run, report = result.run, result.report
    if run.error_code in (errors.NoSuite.code, errors.SuiteError.code):
        return Check.Status.FAILED, NO_SUITE, "The skill has no eval suite that can be run."
    if run.error_code == errors.NeedsAgent.code:
        return Check.Status.FAILED, NO_SUITE, "Every case of the suite needs a real agent, which the server never runs."
    if report is None:
        cause = _CAUSES.get(run.error_code, "it could not be finished")
        remedy = _REMEDIES.get(run.error_code, "Run it again.")
        return Check.Status.ERROR, "EVAL_FAILED", f"The eval has no result, as {cause}. {remedy}"
    baseline = "what is live" if report.baseline == Arm.LIVE else "no skill"
    scores = f"{percent(report.gate.candidate)} against {percent(report.gate.baseline)}"
    if report.gate.outcome == Outcome.WORSE:
        return Check.Status.FAILED, "EVAL_REGRESSION", f"The change does worse than {baseline}: {scores}."
    if report.suite_fault:
        return Check.Status.FAILED, NO_SUITE, "The change would leave the skill with no eval suite that can be run."
    not_run = " The cases that need a real agent were not run." if report.left_out else ""
    return Check.Status.PASSED, "", f"The change does no worse than {baseline}: {scores}.{not_run}"


def _store_result(check: EvalCheck, status: str, **details: Any) -> None:
    save_check_result(check.gate, check.change.revision_id, check.name, CheckResult(status, details | check.inputs))


def _delete_result(check: EvalCheck) -> None:
    check.change.checks.filter(digest=check.change.revision_id, name=check.name).delete()


def _advance_if_passed(gate: Gate) -> None:
    gate = gate.refreshed()
    if gate.verdict.statuses.get(EvalCheck.name) == Check.Status.PASSED:
        advance_change(SYSTEM, gate)


def catch_up() -> None:
    """End the runs whose job was lost, and start those that a new policy, model or live version calls for."""
    has_job = Exists(Job.objects.filter(pk=OuterRef("job_id"), state__in=UNFINISHED_STATES))
    for run in Run.objects.filter(~has_job, state__in=Run.UNFINISHED):
        finish_run(run, state=Run.State.ERROR, error_code="JOB_FAILED", error="The worker could not finish the run.")
    may_need_eval = Q(skill__home__require_eval=True) | Q(skill__links__collection__require_eval=True)
    may_need_eval |= Q(origin=MODEL_ORIGIN) | ~Q(placement={})
    waiting = Change.objects.filter(pk__in=Change.objects.filter(may_need_eval, state=Change.State.OPEN).values("pk"))
    under_way = Run.objects.filter(skill=OuterRef("skill"), candidate=OuterRef("revision"), state__in=Run.UNFINISHED)
    related = ("revision__withdrawal", *(f"skill__{path}" for path in STATUS_RELATIONS))
    for change in list(waiting.filter(~Exists(under_way)).select_related(*related)):
        check = EvalCheck.for_gate(Gate(change, SkillStatus(change.skill)))
        if not check.should_start:
            continue
        if not model_refusal(change.skill.home) or _suite_obstacle(change.revision, check.baseline):
            _evaluate_if_wanted(change.pk)


@recorded()
def _evaluate_if_wanted(change_id: UUID) -> None:
    check = EvalCheck.for_gate(lock_change_unchecked(SYSTEM, change_id))
    if check.should_start:
        check.start()
        _advance_if_passed(check.gate)


def erase_purged(digests: Sequence[str], **signal: Any) -> None:
    """Erase the runs whose model saw a purged revision, even as a neighbour, since it may have repeated any of it."""
    erased = set(digests)
    shown = Run.objects.values_list("pk", "candidate_id", "baseline_id", "neighbours").iterator()
    runs = Run.objects.filter(pk__in=[pk for pk, *own, neighbours in shown if erased.intersection(own + neighbours)])
    runs.filter(state__in=Run.UNFINISHED).update(state=Run.State.ERROR, error_code=STOPPED, finished_at=timezone.now())
    runs.update(rows=[], error="Its transcripts were erased, since a file that the model saw was purged.")
    for run in runs.filter(state=Run.State.DONE).exclude(summary__suite_fault=""):  # It may quote the suite.
        run.summary["suite_fault"] = "The suite was purged."
        run.save(update_fields=["summary"])
    Transcript.objects.filter(run__in=runs).delete()
