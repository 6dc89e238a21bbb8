"""Request bodies and replies for changes and their review."""

from collections.abc import Mapping
from typing import Any, NotRequired, TypedDict

from rest_framework import serializers

from apps.access.selectors import collection_names
from apps.api.lessons.serializers import ProposalItem, proposal_item
from apps.api.serializers import (
    NOT_BLANK,
    OPTIONAL,
    Body,
    EditBody,
    ErrorDetail,
    FilesField,
    IntegerField,
    TextField,
    UUIDField,
    iso,
)
from apps.authoring.checks import OutsideCheck, ScanCheck
from apps.authoring.effects.changes import describe_change
from apps.authoring.gate import Gate
from apps.authoring.models import Change, ReviewComment
from apps.authoring.outcomes import WriteResult
from apps.authoring.provenance import GitSource
from apps.authoring.requirements import ChangedRequirements, changed_requirements
from apps.authoring.review_queue import next_step
from apps.authoring.selectors import build_gate, build_gates, change_diff, change_rights, shows_change_text
from apps.authoring.trials import triers
from apps.core.actor import Actor, Scope
from apps.evolution.drafting.selectors import proposal_for_change
from apps.versioning.diff import FileDiff, preload_diffs, within_budget

# One reply holds at most this much text. Further files are listed without a diff, and can be fetched one by one.
_MAX_DIFF_BYTES = 8 * 1024 * 1024
MAX_APPROVALS_AT_ONCE = 5000


class DigestBody(Body):
    digest = TextField(allow_blank=False, help_text="The digest of the content that you reviewed.")


class ApprovalBody(DigestBody):
    id = UUIDField()


class ApprovalsBody(Body):
    changes = serializers.ListSerializer[None](child=ApprovalBody(), max_length=MAX_APPROVALS_AT_ONCE)


class RejectBody(Body):
    reason = TextField(NOT_BLANK)


class ReviseBody(EditBody):
    digest = TextField(**OPTIONAL, help_text="Refuse with 409 unless this is still the change's digest.")


class RebaseBody(Body):
    files = FilesField(**OPTIONAL)


class AcceptBody(DigestBody):
    paths = serializers.ListField(child=TextField(), min_length=1, max_length=1000)


class WaiverBody(DigestBody):
    reason = TextField(NOT_BLANK)
    rule = TextField(**OPTIONAL, help_text="Only this rule's findings.")
    path = TextField(**OPTIONAL, help_text="Only this file's findings.")


class ReviewCommentBody(Body):
    body = TextField(NOT_BLANK, help_text="Markdown.")
    path = TextField(default="", help_text="A file of the diff.")
    line = IntegerField(**OPTIONAL)
    side = TextField(default="new", help_text="old, for a line that the change removes.")
    digest = TextField(**OPTIONAL, help_text="With a path, refuse with 409 unless this is still the change's digest.")


class RequestChangesBody(DigestBody):
    body = TextField(NOT_BLANK, help_text="What should change, in Markdown.")


class ChangeItem(TypedDict):
    id: str
    skill: str
    digest: str
    state: str
    kind: str
    summary: str
    collection: str | None
    base_version: int
    needs_rebase: bool
    undoes: list[int]
    revives: list[int]  # The stopped pilots whose edits it would bring back.
    author: str
    origin: str
    provenance: GitSource | None  # As the pusher reported it.
    release: str | None
    note: str
    resolution: str
    created_at: str
    updated_at: str


class GateFields(TypedDict):
    changes_requested_by: list[str]
    checks: dict[str, str]  # The status of each required check, by name.


class ListedChange(ChangeItem):
    changes_requested_by: NotRequired[list[str]]
    checks: NotRequired[dict[str, str]]


class ArmItem(TypedDict):
    name: str
    score: float
    turns: float | None
    tokens: int | None
    seconds: float | None


class OutsideCheckItem(TypedDict):
    name: str
    required: bool
    status: str
    summary: str | None
    url: str | None
    arms: list[ArmItem]
    reported_by: str | None
    reported_at: str | None
    waived_by: str | None
    waiver_reason: str | None


class TrierItem(TypedDict):
    user: str
    digest: str
    at: str


class FindingItem(TypedDict):
    rule: str
    severity: str
    path: str
    line: int | None
    message: str
    file_sha256: str
    waived: bool
    waiver_reason: str | None


class PermissionItem(TypedDict):
    what: str
    detail: str


class ChangeDetail(ChangeItem, GateFields):
    policy: dict[str, Any]
    source: dict[str, Any] | None
    needs_person: bool
    needs_person_because: str | None
    next_step: str | None
    effects: list[str]  # They count other people's changes, so they need the review scope.
    outcome: str | None  # In the reply to an approval, an edit or a rebase: what that did.
    proposal: ProposalItem | None
    release_only: bool
    conflicts: list[str]
    approvers: list[str]
    outside_checks: list[OutsideCheckItem]
    tried_by: list[TrierItem]
    findings: list[FindingItem]
    rights: list[PermissionItem]
    dependencies: ChangedRequirements
    unread: list[str]
    messages: list[str]


class DiffItem(TypedDict):
    path: str
    status: str
    was_executable: bool
    executable: bool
    size: int | None
    sha256: str | None
    diff: str | None


class CommentItem(TypedDict):
    id: str
    author: str
    body: str
    digest: str
    path: str | None
    line: int | None
    side: str | None
    requests_changes: bool
    answered: bool
    created_at: str


class WaitingChange(TypedDict):
    change: ChangeItem
    outcome: str
    messages: list[str]


class ApprovalResult(TypedDict):
    id: str
    skill: str | None
    outcome: str
    effects: list[str]
    error: ErrorDetail | None


class ApprovalResults(TypedDict):
    results: list[ApprovalResult]


class StorageDetail(TypedDict):
    unapproved_bytes: int
    limit_bytes: int


def change_item(change: Change, names: Mapping[int, str]) -> ChangeItem:
    gate = build_gate(change)
    return ChangeItem(
        id=str(change.pk),
        skill=change.skill.name,
        digest=change.revision_id,
        state=change.state,
        kind=change.kind,
        summary=gate.summary(names),
        collection=names.get(change.skill.home_id),
        base_version=change.base_version,
        needs_rebase=gate.needs_rebase,
        undoes=change.undoes,
        revives=change.revives,
        author=change.author.username,
        origin=change.origin,
        provenance=change.provenance,
        release=change.release.get("name"),
        note=change.note,
        resolution=change.resolution,
        created_at=iso(change.created_at),
        updated_at=iso(change.updated_at),
    )


def change_items(actor: Actor, changes: list[Change]) -> list[ChangeItem]:
    names = collection_names(actor)
    return [change_item(change, names) for change in changes]


def listed_changes(actor: Actor, changes: list[Change]) -> list[ListedChange]:
    names = collection_names(actor)
    return [{**change_item(gate.change, names), **_gate_fields(gate)} for gate in build_gates(changes)]


def _gate_fields(gate: Gate) -> GateFields:
    requesters = gate.change_requesters() if gate.change.is_waiting else []
    return GateFields(changes_requested_by=requesters, checks=gate.verdict.statuses)


def _outside_check_item(check: OutsideCheck, shows_text: bool) -> OutsideCheckItem:
    report, waiver = check.report, check.waiver.details if check.waiver else {}
    return OutsideCheckItem(
        name=check.name,
        required=check.is_required,
        status=check.status,
        summary=report.get("summary") if shows_text else None,
        url=report.get("url") or None,
        arms=report.get("arms", []),
        reported_by=report.get("by"),
        reported_at=iso(check.result.updated_at) if check.result else None,
        waived_by=waiver.get("by"),
        waiver_reason=waiver.get("reason") if shows_text else None,
    )


def waiting_change(actor: Actor, result: WriteResult) -> WaitingChange:
    assert result.change is not None
    change = change_items(actor, [result.change])[0]
    return WaitingChange(change=change, outcome=result.outcome, messages=result.messages)


def change_detail(actor: Actor, gate: Gate) -> ChangeDetail:
    shows_text, proposal = shows_change_text(actor, gate), proposal_for_change(actor, gate.change)
    names, rights = collection_names(actor), change_rights(actor, gate) if shows_text else []
    findings = [
        FindingItem(
            rule=entry.finding.rule,
            severity=entry.finding.severity,
            path=entry.finding.path,
            line=entry.finding.line,
            message=entry.finding.message,
            file_sha256=entry.finding.file_sha256,
            waived=entry.waiver is not None,
            waiver_reason=entry.waiver.reason if entry.waiver else None,
        )
        for entry in ScanCheck.for_gate(gate).findings
        if shows_text
    ]
    return {
        **change_item(gate.change, names),
        **_gate_fields(gate),
        "policy": gate.policy.as_json(),
        "source": gate.change.source or None,
        "needs_person": gate.needs_person,
        "needs_person_because": gate.needs_person_reason or None,
        "next_step": next_step(gate, names) or None,
        "effects": describe_change(gate, names) if gate.change.is_waiting and actor.has(Scope.REVIEW) else [],
        "outcome": None,
        "proposal": proposal_item(proposal) if proposal else None,
        "release_only": gate.is_release_only,
        "conflicts": gate.change.conflicts,
        "approvers": gate.approvers(),
        "outside_checks": [_outside_check_item(check, shows_text) for check in OutsideCheck.all_for_gate(gate)],
        "tried_by": [TrierItem(user=user, digest=digest, at=iso(at)) for user, digest, at in triers(actor, gate)],
        "findings": findings,
        "rights": [PermissionItem(what=what, detail=detail) for what, detail in rights],
        "dependencies": changed_requirements(actor, gate),
        "unread": ScanCheck.for_gate(gate).unread if shows_text else [],
        "messages": [*filter(None, [gate.undo_warning]), *(gate.change.messages if shows_text else [])],
    }


def comment_item(comment: ReviewComment) -> CommentItem:
    return CommentItem(
        id=str(comment.pk),
        author=comment.author.username,
        body=comment.body,
        digest=comment.digest,
        path=comment.path or None,
        line=comment.line,
        side=comment.side if comment.path else None,
        requests_changes=comment.requests_changes,
        answered=comment.answered_at is not None,
        created_at=iso(comment.created_at),
    )


def diff_items(actor: Actor, gate: Gate) -> list[DiffItem]:
    diffs = change_diff(actor, gate)
    fitting = [diff for diff, fits in within_budget(diffs, _MAX_DIFF_BYTES) if fits]
    loaded = {diff.path: diff for diff in preload_diffs(fitting)}
    return [_diff_item(loaded.get(diff.path, diff), diff.path in loaded) for diff in diffs]


def _diff_item(diff: FileDiff, with_text: bool) -> DiffItem:
    return DiffItem(
        path=diff.path,
        status=diff.status,
        was_executable=diff.was_executable,
        executable=diff.is_executable,
        size=diff.new.size if diff.new else None,
        sha256=diff.new.sha256 if diff.new else None,
        diff=diff.unified() if with_text else None,
    )
