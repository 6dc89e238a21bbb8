from collections.abc import Mapping
from typing import Any, TypedDict

from apps.access.selectors import collection_names
from apps.api.shapes.times import iso
from apps.authoring.gate import Gate
from apps.authoring.models import Change
from apps.authoring.outcomes import Written
from apps.authoring.selectors import change_diff, gate_of, shows_change_text
from apps.core.actor import Actor
from apps.versioning.diff import FileDiff, within_budget

# Of text in one reply. Files past it are listed without a diff, and are read one by one.
_DIFF_BYTES = 8 * 1024 * 1024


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
    author: str
    origin: str
    note: str
    resolution: str
    created_at: str
    updated_at: str


class FindingItem(TypedDict):
    rule: str
    severity: str
    path: str
    line: int | None
    message: str
    file_sha256: str
    waived: bool
    waiver_reason: str | None


class ChangeDetail(ChangeItem):
    policy: dict[str, Any]
    approvers: list[str]
    checks: dict[str, str]
    findings: list[FindingItem]
    unread: list[str]
    messages: list[str]


class DiffItem(TypedDict):
    path: str
    status: str
    was_executable: bool
    executable: bool
    size: int | None
    diff: str | None


class Waiting(TypedDict):
    change: ChangeItem
    outcome: str
    messages: list[str]


def change_item(change: Change, names: Mapping[int, str]) -> ChangeItem:
    gate = gate_of(change)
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
        author=change.author.username,
        origin=change.origin,
        note=change.note,
        resolution=change.resolution,
        created_at=iso(change.created_at),
        updated_at=iso(change.updated_at),
    )


def change_items(actor: Actor, changes: list[Change]) -> list[ChangeItem]:
    names = collection_names(actor)
    return [change_item(change, names) for change in changes]


def waiting(actor: Actor, written: Written) -> Waiting:
    assert written.change is not None
    return Waiting(change=change_items(actor, [written.change])[0], outcome=written.outcome, messages=written.messages)


def change_detail(actor: Actor, gate: Gate) -> ChangeDetail:
    shows_text = shows_change_text(actor, gate)
    findings = [
        FindingItem(
            rule=judged.finding.rule,
            severity=judged.finding.severity,
            path=judged.finding.path,
            line=judged.finding.line,
            message=judged.finding.message,
            file_sha256=judged.finding.file_sha256,
            waived=judged.waiver is not None,
            waiver_reason=judged.waiver.reason if judged.waiver else None,
        )
        for judged in gate.verdict.findings
        if shows_text
    ]
    return {
        **change_item(gate.change, collection_names(actor)),
        "policy": gate.policy.as_json(),
        "approvers": gate.approvers(),
        "checks": gate.verdict.statuses,
        "findings": findings,
        "unread": gate.verdict.unread if shows_text else [],
        "messages": gate.change.messages if shows_text else [],
    }


def diff_items(actor: Actor, gate: Gate) -> list[DiffItem]:
    return [_diff_item(diff, fits) for diff, fits in within_budget(change_diff(actor, gate), _DIFF_BYTES)]


def _diff_item(diff: FileDiff, with_text: bool) -> DiffItem:
    return DiffItem(
        path=diff.path,
        status=diff.status,
        was_executable=diff.was_executable,
        executable=diff.is_executable,
        size=diff.new.size if diff.new else None,
        diff=diff.unified() if with_text else None,
    )
