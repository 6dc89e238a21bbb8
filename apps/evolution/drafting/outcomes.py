"""Updates a proposal after its eval or its review. Each step reads the current change, so repeating it is harmless."""

from collections.abc import Sequence
from typing import Any
from uuid import UUID

from django.db.models import Q, QuerySet
from django.utils import timezone

from apps.authoring.actions import archive_skill
from apps.authoring.actions.advance import end_change, lock_change_unchecked
from apps.authoring.events import CHANGE_APPROVED, CHANGE_CHECKED, CHANGE_CLOSED, CHANGE_REJECTED
from apps.authoring.gate import Gate
from apps.authoring.models import Change, Check
from apps.core.actor import SYSTEM
from apps.core.events import recorded
from apps.core.models import Event
from apps.core.prepared import prepared
from apps.evals.actions import retry_change_run
from apps.evals.checks import EvalCheck, eval_case_keys
from apps.evals.models import Run
from apps.evals.selectors import change_result_unchecked, get_run_result
from apps.evolution.drafting.actions import MODEL_WRITTEN, finish_drafting, get_model_actor, lock_topics, schedule_retry
from apps.evolution.lessons.addressing import correct_lessons, mark_addressed
from apps.evolution.models import Drafting, Lesson
from apps.evolution.topics import LessonTopic
from apps.publishing.actions import lock_skill
from apps.publishing.managed import is_managed_elsewhere
from apps.publishing.status import State
from skillnote.evals.runner import Arm, Comparison, EvalReport, Outcome, compare
from skillnote.rounding import percent

_REVIEW_EVENTS = {CHANGE_CHECKED.kind, CHANGE_APPROVED.kind, CHANGE_REJECTED.kind, CHANGE_CLOSED.kind}


def no_improvement_reason(gate: Gate) -> str:
    """Return why a proposal failed its eval, or "". An error, or a suite broken by an edit, is not a failure."""
    check = EvalCheck.for_gate(gate).result
    if check is None or check.status != Check.Status.FAILED:
        return ""
    result = change_result_unchecked(gate)
    if result is None or result.report is None or result.report.suite_fault:
        return ""
    added = result.report.added
    on_new = f" On its new cases: {_scores(added)}." if added else ""
    return f"{check.details['message']}{on_new}"


def judge_proposal(change: Change, report: EvalReport, **signal: Any) -> str:
    """Return why a model's change that does no worse than what is live is still not good enough, or else ""."""
    # A cached result arrives while the change is being proposed, before the drafting is linked to the change.
    is_its_own = Q(change=change) | Q(change=None, skill=change.skill_id, state=Drafting.State.QUEUED)
    drafting = Drafting.objects.filter(is_its_own).exclude(kind=Drafting.Kind.LESSONS).first()
    baseline = "what is live" if report.baseline == Arm.LIVE else "no skill"
    if drafting and drafting.kind == Drafting.Kind.PATCH and (held_out := report.held_out):
        if held_out.outcome == Outcome.BETTER:
            return ""
        return f"A model's patch must do better than {baseline} on the held-out cases: {_scores(held_out)}."
    if not report.improves:
        return f"A model's change must do better than {baseline}: {_scores(report.gate)}."
    return _merge_regression(drafting, report) if drafting and drafting.kind == Drafting.Kind.MERGE else ""


def _scores(comparison: Comparison) -> str:
    return f"{percent(comparison.candidate)} against {percent(comparison.baseline)}"


def _merge_regression(drafting: Drafting, report: EvalReport) -> str:
    """Return a message if a merge does worse on the absorbed skill's cases, or else "".

    The eval compares only with the kept skill. A case that the absorbed one was never run on counts as passed by it.
    """
    revision = drafting.drafted_from.filter(versions__skill=drafting.absorbed).first()
    if revision is None:
        return ""
    keys = eval_case_keys(revision)
    last = Run.objects.filter(candidate=revision, state=Run.State.DONE).order_by("created_at").last()
    earlier = get_run_result(last).report if last else None
    scored = {row.key: row.scores[Arm.CANDIDATE] for row in earlier.rows} if earlier else {}
    merged = {row.key: row.scores[Arm.CANDIDATE] for row in report.rows if row.key in keys}
    both = compare([(scored.get(key) or [1.0] * len(scores), scores) for key, scores in merged.items()])
    if both is None or both.outcome != Outcome.WORSE:
        return ""
    return f"The merge does worse on the cases of {drafting.absorbed}: {_scores(both)}."


@prepared
def _draftings_of(change_ids: list[UUID]) -> QuerySet[Drafting, tuple[UUID]]:
    return Drafting.objects.filter(change_id__in=change_ids).values_list("pk")


def update_proposals_on_events(events: Sequence[Event], **signal: Any) -> None:
    ids = list({UUID(event.data["change"]) for event in events if event.kind in _REVIEW_EVENTS})
    if ids and _draftings_of(ids):
        _update_proposals(Drafting.objects.filter(change__in=ids))


def update_all_proposals() -> None:
    """Catch up after a process that died after its commit, and retry the evals that are due."""
    _update_proposals(Drafting.objects.all())
    correct_lessons()


def _update_proposals(draftings: QuerySet[Drafting]) -> None:
    proposed = draftings.filter(state=Drafting.State.PROPOSED).select_related("skill__home", "collection", "absorbed")
    for listed in list(proposed):
        with recorded():
            assert listed.change is not None
            skills = filter(None, (listed.change.skill, listed.absorbed))
            lock_topics(*(LessonTopic(listed.home, skill) for skill in skills))
            if drafting := proposed.filter(pk=listed.pk).first():
                _update_proposal(drafting, lock_change_unchecked(SYSTEM, listed.change.pk))


def _update_proposal(drafting: Drafting, gate: Gate) -> None:
    change = gate.change
    if change.state == Change.State.APPROVED:
        _apply_approval(drafting, change)
    elif not change.is_waiting:
        finish_drafting(drafting, Drafting.State(change.state), change.resolution)
    elif reason := no_improvement_reason(gate):
        end_change(SYSTEM, gate, Change.State.CLOSED, reason)
        finish_drafting(drafting, Drafting.State.NOT_BETTER, reason)
    elif (check := EvalCheck.for_gate(gate).result) and check.status == Check.Status.ERROR:
        _retry_eval(drafting, gate)
    elif drafting.error_code:
        drafting.error_code, drafting.message, drafting.retry_at = "", "", None
        drafting.save()


def _retry_eval(drafting: Drafting, gate: Gate) -> None:
    if drafting.retry_at is None:
        result = change_result_unchecked(gate)
        drafting.error_code, drafting.message = "EVAL_FAILED", f"Its eval has no result. {result and result.run.error}"
        schedule_retry(drafting)
    elif drafting.retry_at <= timezone.now() and not EvalCheck.for_gate(gate).run_refusal:
        retry_change_run(gate.change.pk)
        drafting.error_code, drafting.message, drafting.retry_at = "", "", None
    else:
        return
    drafting.save()


def _apply_approval(drafting: Drafting, change: Change) -> None:
    number = change.skill.versions.filter(change_id=change.pk, rolled_back_to=None).get().number
    where = f"version {number} of {change.skill.name}"
    for basis in drafting.bases.filter(lesson__state=Lesson.State.OPEN).select_related("lesson"):
        if basis.lesson.text == basis.text:  # A lesson that was reworded since may ask for more.
            mark_addressed(basis.lesson, change.skill.name, number)
    absorbed = lock_skill(SYSTEM, drafting.absorbed_id) if drafting.absorbed_id else None
    if absorbed and absorbed.state is State.LIVE and not is_managed_elsewhere(SYSTEM, absorbed.skill.home):
        note = f"It was merged into {where}."
        if not drafting.drafted_from.filter(pk=absorbed.revision and absorbed.revision.digest).exists():
            note += " It has changed since, and the merge lacks those changes."
        actor = get_model_actor(absorbed.skill.home)
        archiving = archive_skill(actor=actor, name=absorbed.skill.name, note=note, provenance=MODEL_WRITTEN).change
        drafting.archiving = archiving if archiving and archiving.author_id == actor.user_id else None
    finish_drafting(drafting, Drafting.State.APPROVED, f"It became {where}.")
