"""Evals of changes and of live skills."""

from dataclasses import asdict
from typing import Any, TypedDict, cast
from uuid import UUID

from rest_framework.request import Request
from rest_framework.response import Response

from apps.api.endpoint import PAGING, Endpoint, documented
from apps.api.review.serializers import ChangeDetail
from apps.api.review.views import ChangeEndpoint
from apps.api.serializers import NOT_BLANK, Body, TextField, iso
from apps.authoring.actions import waive_check
from apps.authoring.gate import Gate
from apps.authoring.selectors import get_change
from apps.core.actor import Actor
from apps.evals import actions, selectors
from apps.evals.checks import EvalCheck
from apps.evals.models import Run, Transcript
from apps.publishing.selectors import get_skill_status
from skillnote.evals.runner import CaseScores, Comparison


class EvalWaiverBody(Body):
    digest = TextField()
    reason = TextField(NOT_BLANK)


class ComparisonItem(TypedDict):
    outcome: str
    cases: int
    baseline: float
    candidate: float
    difference: float
    low: float
    high: float


class CaseItem(TypedDict):
    key: str
    label: str
    prompt: str
    is_trigger: bool
    counts: bool
    is_dropped: bool
    is_held_out: bool
    scores: dict[str, list[float]]


class RunItem(TypedDict):
    id: str
    skill: str
    digest: str
    baseline_digest: str | None
    model: str
    repeats: int
    state: str
    outcome: str | None
    error_code: str | None
    error: str | None
    input_tokens: int
    output_tokens: int
    created_at: str
    finished_at: str | None


class RunDetail(RunItem):
    gate: ComparisonItem | None
    added: ComparisonItem | None
    over_no_skill: ComparisonItem | None
    held_out: ComparisonItem | None
    left_out: int | None  # Cases that need a real agent, and were not run.
    cases: list[CaseItem]


class TranscriptItem(TypedDict):
    case: str
    arm: str
    repeat: int
    score: float
    steps: list[dict[str, str]]
    marks: list[dict[str, Any]]
    tokens: int


class WaiverItem(TypedDict):
    by: str
    reason: str


class EvalItem(TypedDict):
    required: bool
    status: str | None
    code: str | None
    message: str | None
    waiver: WaiverItem | None
    run: RunDetail | None


def run_item(run: Run) -> RunItem:
    return RunItem(
        id=str(run.pk),
        skill=run.skill.name,
        digest=run.candidate_id,
        baseline_digest=run.baseline_id,
        model=run.model_name,
        repeats=run.repeats,
        state=run.state,
        outcome=run.outcome or None,
        error_code=run.error_code or None,
        error=run.error or None,
        input_tokens=run.input_tokens,
        output_tokens=run.output_tokens,
        created_at=iso(run.created_at),
        finished_at=iso(run.finished_at),
    )


def run_detail(run: Run) -> RunDetail:
    report = selectors.get_run_result(run).report
    return {
        **run_item(run),
        "gate": _comparison(report.gate if report else None),
        "added": _comparison(report.added if report else None),
        "over_no_skill": _comparison(report.over_no_skill if report else None),
        "left_out": report.left_out if report else None,
        "held_out": _comparison(report.held_out if report else None),
        "cases": [cast(CaseItem, asdict(CaseScores(**row))) for row in run.rows],
    }


def _comparison(comparison: Comparison | None) -> ComparisonItem | None:
    return cast(ComparisonItem, asdict(comparison)) if comparison else None


def transcript_item(transcript: Transcript) -> TranscriptItem:
    return TranscriptItem(
        case=transcript.case,
        arm=transcript.arm,
        repeat=transcript.repeat,
        score=transcript.score,
        steps=transcript.steps,
        marks=transcript.marks,
        tokens=transcript.tokens,
    )


def eval_item(actor: Actor, gate: Gate) -> EvalItem:
    check, result = EvalCheck.for_gate(gate), selectors.change_result(actor, gate)
    refusal, waiver = check.refusal, check.waiver.details if check.waiver else {}
    stored = check.result.details if check.result else {}
    details = {"code": refusal.code, "message": refusal.message} if refusal else stored
    return EvalItem(
        required=check.is_required,
        status=check.shown_status,
        code=details.get("code") or None,
        message=details.get("message"),
        waiver=WaiverItem(by=waiver["by"], reason=waiver["reason"]) if waiver else None,
        run=run_detail(result.run) if result else None,
    )


class ChangeEvalView(Endpoint):
    @documented({200: EvalItem})
    def get(self, request: Request, id: UUID) -> Response:
        """Get the status of a change's eval, with its run."""
        return Response(eval_item(self.actor, get_change(self.actor, id)))

    @documented({200: EvalItem, 202: EvalItem})
    def post(self, request: Request, id: UUID) -> Response:
        """Start a waiting change's eval, or retry it after an error. The status is 200 if it has finished."""
        run = actions.request_change_run(actor=self.actor, change_id=id)
        return Response(eval_item(self.actor, get_change(self.actor, id)), status=200 if run.is_finished else 202)


class EvalWaiverView(ChangeEndpoint):
    @documented({200: ChangeDetail}, EvalWaiverBody)
    def post(self, request: Request, id: UUID) -> Response:
        """As an owner, waive the eval for one digest of a change."""
        fields = self.body(EvalWaiverBody)
        return self.respond(waive_check(name=EvalCheck.name, actor=self.actor, change_id=id, **fields))


class SkillRunListView(Endpoint):
    @documented({200: list[RunItem]}, query=PAGING)
    def get(self, request: Request, slug: str) -> Response:
        """For editors: list a skill's runs, newest first."""
        runs = selectors.skill_runs(self.actor, get_skill_status(self.actor, slug))
        return self.paginate_each(runs, run_item)

    @documented({200: RunDetail, 202: RunDetail})
    def post(self, request: Request, slug: str) -> Response:
        """Start an eval of the live version against no skill. The status is 200 if it has finished."""
        run = actions.request_skill_run(actor=self.actor, name=slug)
        return Response(run_detail(run), status=200 if run.is_finished else 202)


class RunDetailView(Endpoint):
    @documented({200: RunDetail})
    def get(self, request: Request, id: UUID) -> Response:
        """Get a run, with each case's scores in each arm."""
        return Response(run_detail(selectors.get_run(self.actor, id)))


class TranscriptListView(Endpoint):
    @documented({200: list[TranscriptItem]}, query={"case": "The key of one case.", **PAGING})
    def get(self, request: Request, id: UUID) -> Response:
        """List what the model said and read in each attempt, and how that was marked."""
        transcripts = selectors.transcripts(self.actor, id, request.query_params.get("case", ""))
        return self.paginate_each(transcripts, transcript_item)
