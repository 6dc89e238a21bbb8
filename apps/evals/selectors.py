"""Reads eval runs and their transcripts. They quote unreviewed text, so only a skill's editors may see them."""

from dataclasses import dataclass
from uuid import UUID

from django.conf import settings
from django.db.models import Exists, OuterRef, Q, QuerySet, Window
from django.db.models.functions import RowNumber

from apps.access.models import Role
from apps.access.selectors import collections_for
from apps.authoring.available_actions import may_propose
from apps.authoring.gate import Gate
from apps.authoring.models import MODEL_ORIGIN, Change, Participant
from apps.core.actor import Actor, Scope
from apps.core.errors import NotFound
from apps.core.queries import first_or_404
from apps.evals.checks import EvalCheck
from apps.evals.models import DailyUse, Run, Transcript
from apps.feedback.selectors.filters import today
from apps.publishing.models import Version
from apps.publishing.selectors import require_home_role
from apps.publishing.status import SkillStatus, served_filter
from apps.versioning.models import Revision
from skillnote.evals.runner import Comparison, EvalReport


@dataclass(frozen=True)
class RunResult:
    """A run, with its report if it is done."""

    run: Run
    report: EvalReport | None


def get_run_result(run: Run) -> RunResult:
    report = EvalReport.from_json({**run.summary, "rows": run.rows}) if run.state == Run.State.DONE else None
    return RunResult(run, report)


def runs(actor: Actor) -> QuerySet[Run]:
    """Return the runs of the skills that `actor` may edit, newest first.

    A token without `review` gets only runs of its own or approved work, and nothing that is withdrawn or archived.
    """
    actor.require(Scope.READ, Scope.WRITE, Scope.REVIEW)
    queryset = Run.objects.filter(skill__home__in=collections_for(actor, Role.EDITOR))
    if not actor.has(Scope.REVIEW):
        own = Participant.objects.filter(
            user_id=actor.require_user(), change__skill=OuterRef("skill"), change__revision=OuterRef("candidate")
        ).exclude(change__origin=MODEL_ORIGIN)
        approved = Version.objects.filter(skill=OuterRef("skill"), revision=OuterRef("candidate"))
        queryset = queryset.filter(
            Q(Exists(own)) | Q(Exists(approved)),
            served_filter("skill__publication", "candidate"),
            served_filter("skill__publication", "baseline"),
        )
    return queryset.select_related("skill").order_by("-created_at", "pk")


def skill_runs(actor: Actor, status: SkillStatus) -> QuerySet[Run]:
    require_home_role(actor, status, Role.EDITOR, Scope.READ, Scope.WRITE, Scope.REVIEW)
    return runs(actor).filter(skill=status.skill).defer("rows", "neighbours")


def get_run(actor: Actor, run_id: UUID) -> Run:
    return first_or_404(runs(actor).filter(pk=run_id), "There is no such run that you can see.", "RUN_NOT_FOUND")


def transcripts(actor: Actor, run_id: UUID, case: str = "") -> QuerySet[Transcript]:
    queryset = get_run(actor, run_id).transcripts.order_by("pk")
    return queryset.filter(case=case) if case else queryset


def worst_transcripts(actor: Actor, run_id: UUID) -> QuerySet[Transcript]:
    """Return each case's worst attempt in each arm: with no skill, the live revision or the candidate."""
    lowest_first = Window(RowNumber(), partition_by=["case", "arm"], order_by=["score", "repeat"])
    return transcripts(actor, run_id).annotate(place=lowest_first).filter(place=1)


def change_result(actor: Actor, gate: Gate) -> RunResult | None:
    """Return the run that decides the change, whether finished or not, if `actor` may read it."""
    return _find_change_result(runs(actor), gate)


def change_result_unchecked(gate: Gate) -> RunResult | None:
    """Return the same as `change_result` without checking rights, for the server's own use."""
    return _find_change_result(Run.objects.all(), gate)


def _find_change_result(queryset: QuerySet[Run], gate: Gate) -> RunResult | None:
    check = EvalCheck.for_gate(gate)
    if check.result:
        queryset = queryset.filter(pk=check.result.details.get("run"))
    else:
        change = gate.change
        queryset = queryset.filter(skill=change.skill, candidate=change.revision_id, state__in=Run.UNFINISHED)
        queryset = queryset.filter(baseline=check.baseline_digest) if change.is_waiting else queryset.none()
    run = queryset.first()
    return get_run_result(run) if run else None


def available_eval_actions(actor: Actor, check: EvalCheck, result: RunResult | None) -> dict[str, bool]:
    """Return what `actor` can do about a change's eval. `result` comes from `change_result`."""
    change = check.change
    is_measurable = change.is_waiting and change.kind != Change.Kind.ARCHIVE and not change.revision.is_plugin
    needs_run = result.run.state == Run.State.ERROR if result else check.result is None
    return {
        "may_run": is_measurable and needs_run and not check.run_refusal,
        "may_waive": change.is_waiting and bool(check.refusal) and check.may_waive(actor),
        "may_edit": check.gate.is_editable
        and not change.revision.is_plugin
        and may_propose(actor, check.gate.skill_status),
    }


@dataclass(frozen=True)
class VersionResult:
    """A run's figures without any text, so anyone who may see the version may see them."""

    run_id: UUID
    model_name: str
    baseline: str
    gate: Comparison
    added: Comparison | None  # This compares the cases that only this version's suite has.


def version_results(actor: Actor, status: SkillStatus) -> dict[str, VersionResult]:
    """Return by digest each version's newest run against what was live, or failing that against no skill."""
    actor.require(Scope.READ, Scope.WRITE, Scope.REVIEW)
    approved = status.skill.versions.values("revision")
    done = Run.objects.filter(skill=status.skill, state=Run.State.DONE, candidate__in=approved)
    results = {}
    for run in sorted(done.defer("rows"), key=lambda run: (run.baseline_id is not None, run.created_at)):
        gate, added = Comparison(**run.summary["gate"]), run.summary["added"] and Comparison(**run.summary["added"])
        results[run.candidate_id] = VersionResult(run.pk, run.model_name, run.summary["baseline"], gate, added)
    return results


@dataclass(frozen=True)
class ModelInUse:
    name: str
    provider: str
    tokens_today: int
    day_tokens: int


def model_in_use(actor: Actor) -> ModelInUse | None:
    actor.require(Scope.READ, Scope.ADMIN)
    if (model := settings.MODEL) is None:
        return None
    used = DailyUse.objects.filter(day=today()).values_list("tokens", flat=True).first()
    return ModelInUse(model.name, model.provider, used or 0, model.day_tokens)


def get_baseline(actor: Actor, gate: Gate) -> Revision:
    """Return the live revision that an eval compares the change with, for a checker that runs its own."""
    require_home_role(actor, gate.skill_status, Role.EDITOR, Scope.READ, Scope.REVIEW, Scope.CHECKS)
    gate.require_waiting()
    baseline = EvalCheck.for_gate(gate).baseline
    if baseline is None:
        raise NotFound("Nothing else is live to compare this change with.", "NOTHING_LIVE")
    return baseline
