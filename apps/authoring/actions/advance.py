"""Locking a change, and `advance_change`, the only place where a change takes effect."""

from collections.abc import Sequence
from uuid import UUID

from django.db.models import Q, QuerySet

from apps.access.actions import lock_collections, lock_existing_collections
from apps.access.events import COLLECTION_UPDATED
from apps.access.models import Role
from apps.access.selectors import collection_names, require_role
from apps.accounts.models import Membership, User
from apps.authoring.checks.base import registry
from apps.authoring.effects.changes import PRESENT, describe_change
from apps.authoring.events import BY_CHANGE_STATE, CHANGE_EDITED, CHANGE_PROPOSED
from apps.authoring.gate import APPROVAL, Gate
from apps.authoring.models import Approval, Change
from apps.authoring.outcomes import Outcome, WriteResult
from apps.authoring.selectors import changes, get_change_or_404, require_change_access
from apps.core.actor import Actor, Scope
from apps.core.errors import Conflict
from apps.core.models import Event
from apps.core.prepared import prepared
from apps.core.queries import lock_rows
from apps.core.rows import update_row
from apps.publishing.actions import lock_skill, mark_archived
from apps.publishing.models import Release
from apps.publishing.publish import ApprovedFields, apply_placement, make_live, make_release
from apps.publishing.releases import find_same_release
from apps.publishing.status import SkillStatus, State
from apps.versioning.names import release_names

ALREADY_LATEST = "The latest version already has this content."
STAYS_WITHDRAWN = "the skill is withdrawn, so no agent receives it until it is reinstated"


@prepared
def _change_with_revision(change_id: UUID) -> QuerySet[Change]:
    return Change.objects.select_related("revision").filter(pk=change_id)


def lock_change(actor: Actor, change_id: UUID, *any_of: Scope) -> Gate:
    """Lock the change's skill, and return its gate. `actor` must see the change and have one of the scopes."""
    change_id = UUID(str(change_id))  # On SQLite, a prepared query would not match an id that came as text.
    status = lock_skill(actor, require_change_access(actor, change_id, *any_of))
    if actor.has(Scope.REVIEW) and (found := _change_with_revision(change_id)):
        return Gate(found[0], status)
    return Gate(get_change_or_404(changes(actor), change_id), status)


def lock_change_unchecked(actor: Actor, change_id: UUID) -> Gate:
    """Lock a change that the server itself has picked, checking no rights."""
    status = lock_skill(actor, Change.objects.values_list("skill_id", flat=True).get(pk=change_id))
    return Gate(Change.objects.get(pk=change_id), status)


def advance_change(actor: Actor, gate: Gate, messages: Sequence[str] = (), is_decision: bool = False) -> WriteResult:
    """Start a waiting change's pending checks, update its state, and make it take effect if it needs nothing more.

    The caller holds the skill's lock. `is_decision` says that `actor` has just approved the change or given it new
    content. Nothing else, such as a job's result, a waiver, a rebase or a repeat, can finish a change that only a
    weaker policy lets through.
    """
    change, status = gate.change, gate.skill_status
    waited_for = change.waits_for
    if not is_decision and APPROVAL not in waited_for and _was_policy_weakened(gate):
        change.waits_for = [APPROVAL, *waited_for]
    gate = _lock_rights(actor, gate)
    if pending := [check for check in gate.verdict.required.values() if check.should_start]:
        for check in pending:
            check.start()
        gate = gate.refreshed()  # A check may have stored a result at once.
    verdict, approvers, requesters = gate.verdict, gate.approvers(), gate.change_requesters()
    messages = [*messages, *verdict.messages] if status.shows_text(actor, change.base_revision) else []
    is_approved = len(approvers) >= gate.policy.required_approvals and (is_decision or not gate.requirement_was_lifted)
    messages += waiting_reasons(gate, is_approved)

    needs_approval = bool(requesters) or not is_approved
    if needs_approval or verdict.refusal or gate.needs_rebase:
        change.waits_for = [APPROVAL, *verdict.required] if needs_approval else [*verdict.required]
        if change.waits_for != waited_for:
            update_row(change, "waits_for")
        _set_state(actor, gate, Change.State.BLOCKED if verdict.blocks else Change.State.OPEN)
        return WriteResult(Outcome.of_waiting(change), status, change, messages)

    if is_decision and not approvers:
        require_role(actor, status.skill.home, Role.EDITOR)  # They may have lost it before the locks were taken.
    if gate.is_release_only and change.kind != Change.Kind.RELEASE:
        change.kind = Change.Kind.RELEASE
        change.save(update_fields=["kind"])
    outcome = Outcome.RELEASED if gate.is_release_only else Outcome.PILOT if gate.goes_to_pilot else Outcome.LIVE
    effects = describe_change(gate, collection_names(actor) if change.placement else {}, PRESENT)
    _set_state(actor, gate, Change.State.APPROVED)
    release = _take_effect(actor, gate, approvers)
    status = lock_skill(actor, status.skill.pk)
    change.skill = status.skill
    if status.state is State.WITHDRAWN:
        messages.append(STAYS_WITHDRAWN)
    return WriteResult(outcome, status, change, messages, release, effects)


def waiting_reasons(gate: Gate, is_approved: bool) -> list[str]:
    """Return what a change still waits for, besides the approvals of its policy and what blocks it."""
    reasons = []
    if not is_approved and (reason := gate.needs_person_reason):
        reasons.append(f"{reason}, so a person must approve it")
    if requesters := gate.change_requesters():
        reasons.append(f"{', '.join(requesters)} asked for changes, so it waits for an edit or their approval")
    if not gate.verdict.blocks:
        reasons += [check.refusal.message for check in gate.verdict.unpassed if check.refusal]
    return reasons


def _was_policy_weakened(gate: Gate) -> bool:
    """Return whether a policy was weakened since the change got its content, even if it was raised just before."""
    edits = gate.change.events().filter(kind__in=(CHANGE_PROPOSED.kind, CHANGE_EDITED.kind))
    since = edits.order_by("-number").values_list("number", flat=True).first() or 0
    collection_ids = [collection.pk for collection in gate.governing_collections]
    updates = Event.objects.filter(kind=COLLECTION_UPDATED.kind, collection_id__in=collection_ids, number__gt=since)
    for changed in (data["changed"] for data in updates.values_list("data", flat=True)):
        old, new = changed.get("required_approvals", (0, 0))
        if new < old or any(check_class.is_relaxed_by(changed) for check_class in registry):
            return True
    return False


def _lock_rights(actor: Actor, gate: Gate) -> Gate:
    """Lock every policy, grant, account and group that the gate depends on, and return a gate that reads them anew."""
    gate = gate.refreshed()
    lock_collections(gate.governing_collections)
    lock_rows(lambda: _deciders(actor.user_id or 0, gate.change.pk))
    lock_rows(lambda: Membership.objects.filter(user__in=_deciders(actor.user_id or 0, gate.change.pk)))
    return gate


def _deciders(user_id: int, change_id: UUID) -> QuerySet[User]:
    return User.objects.filter(Q(pk=user_id) | Q(pk__in=Approval.objects.filter(change_id=change_id).values("user")))


def _take_effect(actor: Actor, gate: Gate, approvers: list[str]) -> Release | None:
    change, status = gate.change, gate.skill_status
    if change.kind == Change.Kind.ARCHIVE:
        archive_and_close_changes(actor, status)
        return None
    if gate.placement:
        lock_existing_collections(gate.placement.entering)
        if not gate.author_may_place:
            raise Conflict("Its author may no longer move or link this skill; reject it.", "RIGHTS_LOST")
        is_same_content = change.kind == Change.Kind.PLACEMENT
        apply_placement(actor=actor, skill_status=status, placement=gate.placement, include_latest=is_same_content)
    approved_fields = ApprovedFields(
        revision=change.revision,
        policy=gate.policy.as_json(),
        change_id=change.pk,
        author_id=change.author_id,
        approvers=approvers,
    )
    if change.kind == Change.Kind.CONTENT:
        if status.state is State.ARCHIVED:
            lock_existing_collections([status.skill.home])
        make_live(
            actor=actor,
            skill_status=status,
            passed=approved_fields,
            note=change.note,
            provenance=change.provenance,
            as_pilot=gate.goes_to_pilot,
        )
    if gate.change.label is None:
        return None
    existing = find_same_release(status, gate.change.label, change.revision_id)
    return existing or make_release(actor=actor, skill_status=status, passed=approved_fields, label=gate.change.label)


def _set_state(actor: Actor, gate: Gate, state: Change.State, reason: str = "") -> None:
    change = gate.change
    if change.state != state:
        change.state, change.resolution = state, reason
        update_row(change, "state", "resolution", "updated_at")
        gate.record(actor, BY_CHANGE_STATE[state], **({"reason": reason} if reason else {}))


def end_change(actor: Actor, gate: Gate, state: Change.State, reason: str) -> None:
    """Reject or close a change. A name that never went live is released once no change waits under it."""
    _set_state(actor, gate, state, reason)
    skill = gate.skill_status.skill
    if not gate.skill_status.was_ever_served() and not skill.changes.filter(state__in=Change.WAITING).exists():
        release_names(skill)


def archive_and_close_changes(actor: Actor, status: SkillStatus) -> None:
    """Archive a skill and close its waiting changes, since approving one later would bring the skill back."""
    mark_archived(actor, status)
    for change in status.skill.changes.filter(state__in=Change.WAITING):
        end_change(actor, Gate(change, status), Change.State.CLOSED, "The skill was archived.")
