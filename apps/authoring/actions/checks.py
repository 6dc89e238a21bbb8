"""Storing the results of checks, waiving checks, and scanning a change again. Each also advances the change."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any
from uuid import UUID

from apps.access.models import Role
from apps.access.policy import clean_check_name
from apps.access.selectors import has_role
from apps.authoring import events
from apps.authoring.actions.advance import advance_change, lock_change, lock_change_unchecked
from apps.authoring.checks import CheckResult, OutsideCheck, ScanCheck
from apps.authoring.checks.scan import RESCAN_JOB, run_scan, store_file_scans
from apps.authoring.edits import Edit
from apps.authoring.gate import Gate
from apps.authoring.models import Change, Check, Waiver
from apps.authoring.outcomes import WriteResult
from apps.authoring.selectors import require_change_access
from apps.core.actor import SYSTEM, Actor, Scope
from apps.core.errors import Conflict, Forbidden, Invalid, NotFound, clean_reason, clean_text, clean_web_address
from apps.core.events import recorded
from apps.core.jobs import enqueue_job
from apps.core.models import Job
from apps.core.rows import insert_rows

REPORTED_STATES = (Check.Status.PASSED.value, Check.Status.FAILED.value)
MAX_SUMMARY_CHARS = 2000
MAX_UNREQUIRED_CHECKS = 50


@recorded()
def record_check(*, actor: Actor, change_id: UUID, digest: str, name: str, result: CheckResult) -> Change:
    """Store a result for the digest that was checked. It counts only while that is still the change's digest."""
    if actor != SYSTEM:
        raise Forbidden("Only the server records checks.")
    gate = lock_change_unchecked(actor, change_id)
    save_check_result(gate, digest, name, result)
    if gate.change.is_waiting and digest == gate.change.revision_id:
        advance_change(actor, gate)
    return gate.change


@recorded()
def report_check(
    *,
    actor: Actor,
    change_id: UUID,
    name: str,
    digest: str,
    state: str,
    summary: str = "",
    url: str = "",
    arms: Sequence[Mapping[str, Any]] = (),
) -> None:
    """Store an outside check's result, in place of an earlier one. Repeating a report changes nothing.

    A name that the policy does not require is shown with the change, and holds nothing.
    """
    require_change_access(actor, change_id, Scope.CHECKS)
    gate = lock_change_unchecked(actor, change_id)
    check = OutsideCheck(clean_check_name(name), gate, gate.records)
    check.require_report_rights(actor)
    gate.require_digest(digest)
    result = _build_report(actor, check, state, summary, url, arms)
    if check.result and (check.result.status, check.result.details) == (result.status, result.details):
        return
    gate.require_waiting()
    unrequired = [other for other in OutsideCheck.all_for_gate(gate) if not other.is_required]
    if len(unrequired) >= MAX_UNREQUIRED_CHECKS and not (check.is_required or check.result):
        raise Invalid(f"A change can hold at most {MAX_UNREQUIRED_CHECKS} checks that its policy does not require.")
    store_result(gate.change, digest, check.name, result)
    gate.record(actor, events.CHANGE_CHECKED, check=check.name, status=state, digest=digest)
    if check.is_required:
        # The result is kept even if the change cannot take effect, as when its new name was taken meanwhile.
        with suppress(Conflict), recorded():
            advance_change(SYSTEM, gate.refreshed())


def _build_report(
    actor: Actor, check: OutsideCheck, state: str, summary: str, url: str, arms: Sequence[Mapping[str, Any]]
) -> CheckResult:
    if OutsideCheck.is_built_in(check.name):
        raise Invalid(f"Only the server reports the {check.name}.")
    if state not in REPORTED_STATES:
        raise Invalid("The state must be passed or failed.", field="state")
    if len({arm["name"] for arm in arms}) < len(arms):
        raise Invalid("Each arm may be given only once.", field="arms")
    details: dict[str, Any] = {
        "summary": clean_text(summary, "summary", MAX_SUMMARY_CHARS),
        "url": clean_web_address(url, "url", 2000),
        "by": actor.name,
        "reporter_id": actor.require_user(),
        "collections": [each.pk for each in check.gate.governing_collections if has_role(actor, each, Role.EDITOR)],
    }
    if arms:
        details["arms"] = list(arms)
    return CheckResult(state, details)


def save_check_result(gate: Gate, digest: str, name: str, result: CheckResult) -> None:
    """Store a result and record its event, without advancing the change. The caller holds the skill's lock."""
    store_result(gate.change, digest, name, result)
    gate.record(SYSTEM, events.CHANGE_CHECKED, check=name, status=result.status)


def store_result(change: Change, digest: str, name: str, result: CheckResult) -> None:
    row = Check(change=change, digest=digest, name=name, status=result.status, details=result.details)
    insert_rows([row], unique=("change", "digest", "name"), update=("status", "details", "updated_at"))


@recorded()
def waive_check(*, actor: Actor, change_id: UUID, name: str, digest: str, reason: str) -> WriteResult:
    """Let exactly `digest` do without passing the check `name`. The change still needs its approvals."""
    gate = lock_change(actor, change_id, Scope.REVIEW)
    check = gate.verdict.checks.get(name.strip().lower())
    if check is None:
        raise NotFound("The change requires no such check.")
    check.require_waiver_rights(actor)
    gate.require_waiting()
    gate.require_digest(digest)
    check.require_waivable()
    reason, refusal = clean_reason(reason), check.refusal
    if refusal is None:
        raise Conflict(f"The check {check.name} does not stand in this change's way.", "NOTHING_TO_WAIVE")
    details = {"reason": reason, "by": actor.name, **check.inputs}
    store_result(gate.change, digest, check.waiver_name, CheckResult(Check.Status.PASSED, details))
    gate.record(actor, check.waiver_event, check=check.name, digest=digest, reason=reason, code=refusal.code)
    return advance_change(actor, gate.refreshed())


@recorded()
def request_rescan(*, actor: Actor, change_id: UUID) -> Job:
    gate = lock_change(actor, change_id, Scope.WRITE, Scope.REVIEW)
    gate.require_waiting()
    gate.record(actor, events.CHANGE_RESCAN_REQUESTED)
    return enqueue_rescan(actor, gate.change)


def enqueue_rescan(actor: Actor, change: Change) -> Job:
    payload = {"change": str(change.pk)}
    return enqueue_job(actor=actor, kind=RESCAN_JOB, payload=payload, collection_id=change.skill.home_id)


def rescan(change_id: UUID) -> str:
    """Scan a change again, on the worker, and return the result's status."""
    revision = Change.objects.get(pk=change_id).revision
    result, scans = run_scan(Edit().apply_to(revision), known={})
    if result.status == Check.Status.ERROR:
        raise RuntimeError("the scan failed again")
    with recorded():
        lock_change_unchecked(SYSTEM, change_id)
        # Store nothing about a file that was purged meanwhile.
        if not revision.files.exclude(blob__purged_at=None).exists():
            store_file_scans(scans)
            record_check(actor=SYSTEM, change_id=change_id, digest=revision.digest, name=ScanCheck.name, result=result)
    return result.status


def waive_findings(
    *, actor: Actor, change_id: UUID, digest: str, reason: str, rule: str | None = None, path: str | None = None
) -> WriteResult:
    """Waive the blocking findings of `digest`, or only those of one rule or file.

    A waiver covers that rule and file hash in the whole home collection, so other blocked changes are advanced too.
    """
    with recorded():
        gate = lock_change(actor, change_id, Scope.REVIEW)
        ScanCheck.for_gate(gate).require_waiver_rights(actor)
        gate.require_waiting()
        gate.require_digest(digest)
        hashes = _store_waivers(actor, gate, clean_reason(reason), rule, path)
        result = advance_change(actor, gate.refreshed())
    blocked = Change.objects.filter(skill__home=gate.skill_status.skill.home, state=Change.State.BLOCKED)
    for other_id in set(blocked.filter(revision__files__blob_id__in=hashes).values_list("pk", flat=True)):
        with suppress(Conflict), recorded():
            other = lock_change_unchecked(actor, other_id)
            if other.change.is_waiting:
                advance_change(actor, other)
    return result


def _store_waivers(actor: Actor, gate: Gate, reason: str, rule: str | None, path: str | None) -> set[str]:
    status, blocking = gate.skill_status, ScanCheck.for_gate(gate).blocking_findings
    chosen = [finding for finding in blocking if rule in (None, finding.rule) and path in (None, finding.path)]
    if not chosen:
        raise Invalid("No blocking finding of this change matches.")
    for finding in chosen:
        _, is_new = Waiver.objects.get_or_create(
            collection=status.skill.home,
            rule=finding.rule,
            file_sha256=finding.file_sha256,
            defaults={"reason": reason, "user_id": actor.require_user()},
        )
        if is_new:
            status.record(actor, events.FINDING_WAIVED, rule=finding.rule, file=finding.file_sha256, reason=reason)
    return {finding.file_sha256 for finding in chosen}
