"""Moving, linking and archiving skills, deleting collections, and holding an action to its confirmed effects.

Moving, linking and archiving take effect at once if the actor has the right, and are proposed otherwise.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Self

from apps.access.actions import lock_collections, lock_owned_collection, mark_collection_deleted
from apps.access.models import Collection, Role
from apps.access.selectors import get_collection
from apps.authoring.actions.advance import archive_and_close_changes
from apps.authoring.actions.propose import BY_HAND, Proposal, Provenance, propose
from apps.authoring.edits import Candidate, Edit
from apps.authoring.effects.collections import DeletionPlan, plan_deletion
from apps.authoring.effects.previews import Preview
from apps.authoring.effects.skills import SkillEffects, SkillSnapshot, take_snapshot
from apps.authoring.outcomes import Outcome, WriteResult
from apps.core.actor import Actor, Scope
from apps.core.errors import Conflict, Invalid
from apps.core.events import recorded
from apps.publishing.actions import lock_skill
from apps.publishing.managed import refuse_managed_elsewhere
from apps.publishing.placement import Placement, applies_without_review, require_placeable, require_placement_rights
from apps.publishing.publish import apply_placement
from apps.publishing.selectors import get_skill_status, require_home_role
from apps.publishing.status import SkillStatus, State

PLACING_SCOPES = (Scope.WRITE, Scope.REVIEW, Scope.ADMIN)


@recorded()
def move_skill(*, actor: Actor, name: str, collection_name: str, note: str = "") -> WriteResult:
    status, target = _lock_with_target(actor, name, collection_name)
    require_placement_rights(actor, status, Placement(move_to=target))
    return place_skill(actor, status, Placement(move_to=None if target == status.skill.home else target), note)


@recorded()
def link_skill(*, actor: Actor, name: str, collection_name: str) -> WriteResult:
    status, target = _lock_with_target(actor, name, collection_name)
    require_placement_rights(actor, status, Placement(link=(target,)))
    return place_skill(actor, status, Placement(link=() if target in status.collections() else (target,)))


@recorded()
def unlink_skill(*, actor: Actor, name: str, collection_name: str) -> WriteResult:
    status, target = _lock_with_target(actor, name, collection_name)
    require_placement_rights(actor, status, Placement(unlink=(target,)))
    if target == status.skill.home:
        raise Invalid(f"{target.name} is the skill's home; move or archive the skill instead.")
    return place_skill(actor, status, Placement(unlink=(target,) if target in status.collections() else ()))


def place_skill(actor: Actor, status: SkillStatus, placement: Placement, note: str = "") -> WriteResult:
    """Apply `placement` at once if the actor and the policies allow that, or else propose it."""
    actor.require(*PLACING_SCOPES)
    lock_collections([*status.collections(), *placement.entering])
    require_placement_rights(actor, status, placement)
    if not placement:
        return WriteResult(Outcome.UNCHANGED, status)
    if placement.entering:
        refuse_managed_elsewhere(actor, status.skill.home, *placement.entering)
    require_placeable(status, placement)
    if applies_without_review(actor, status, placement):
        apply_placement(actor=actor, skill_status=status, placement=placement, include_latest=True)
        return WriteResult(Outcome.LIVE, lock_skill(actor, status.skill.pk))
    return propose(actor=actor, skill_status=status, proposal=Proposal(_latest_candidate(status), placement, note=note))


@recorded()
def archive_skill(*, actor: Actor, name: str, note: str = "", provenance: Provenance = BY_HAND) -> WriteResult:
    """Stop serving a skill, but keep its history and names. Without the right to review, this only proposes it."""
    status = _lock_named_skill(actor, name)
    if actor.has(Scope.REVIEW) and status.holds(Role.REVIEWER):
        refuse_managed_elsewhere(actor, status.skill.home)
        outcome = Outcome.UNCHANGED if status.state is State.ARCHIVED else Outcome.LIVE
        archive_and_close_changes(actor, status)
        return WriteResult(outcome, lock_skill(actor, status.skill.pk))
    require_home_role(actor, status, Role.EDITOR, Scope.WRITE)
    if status.state is State.ARCHIVED:
        return WriteResult(Outcome.UNCHANGED, status)
    if status.state is State.UNPUBLISHED:
        raise Conflict(f"{status.skill.name} has never been live; close its change instead.", "NEVER_PUBLISHED")
    return propose_archive(actor, status, note, provenance)


def propose_archive(actor: Actor, status: SkillStatus, note: str, provenance: Provenance) -> WriteResult:
    """Propose to archive a published skill, which the caller has locked."""
    proposal = Proposal(_latest_candidate(status), archives=True, note=note, provenance=provenance)
    return propose(actor=actor, skill_status=status, proposal=proposal)


@recorded()
def delete_collection(*, actor: Actor, name: str) -> DeletionPlan:
    collection = lock_owned_collection(actor, name, Scope.ADMIN)
    plan = plan_deletion(actor, collection)
    if plan.obstacles:
        raise Conflict(" ".join(plan.obstacles), "COLLECTION_IN_USE")
    collection.links.all().delete()
    mark_collection_deleted(actor, collection)
    return plan


def _lock_named_skill(actor: Actor, name: str) -> SkillStatus:
    return lock_skill(actor, get_skill_status(actor, name).skill.pk)


def _lock_with_target(actor: Actor, name: str, collection_name: str) -> tuple[SkillStatus, Collection]:
    status = _lock_named_skill(actor, name)
    actor.require(*PLACING_SCOPES)
    return status, get_collection(actor, collection_name)


def _latest_candidate(status: SkillStatus) -> Candidate:
    return Candidate(Edit().apply_to(status.revision))


class EffectTracker:
    """Refuses an action whose effects differ from those that were confirmed, and reports the effects that it had.

    `confirmed` is the fingerprint of the effects that `preview` showed. Without it, nothing is refused. Most actions
    run inside `tracking`. For one that scans before it locks the skill, pass `start` as its `check_under_lock`, and
    call `finish` afterwards.
    """

    _before: SkillSnapshot
    effects: SkillEffects

    def __init__(self, actor: Actor, name: str, preview: Preview | None = None, confirmed: str = "") -> None:
        self._actor, self._name, self._preview, self._confirmed = actor, name, preview, confirmed

    def start(self) -> None:
        """Take the first snapshot. Call this in the action's transaction, before anything is written."""
        skill = get_skill_status(self._actor, self._name).skill
        self._before = take_snapshot(self._actor, lock_skill(self._actor, skill.pk))
        preview = self._preview
        if preview and self._confirmed and preview(self._actor, self._before).fingerprint != self._confirmed:
            text = f"{skill.name} changed after you were shown what this would do, so nothing was done."
            raise Conflict(f"{text} Check the effects again.", "EFFECTS_CHANGED")

    @recorded()
    def finish(self) -> None:
        after = take_snapshot(self._actor, lock_skill(self._actor, self._before.skill_status.skill.pk))
        self.effects = SkillEffects(self._before, after)

    @contextmanager
    def tracking(self) -> Iterator[Self]:
        with recorded():
            self.start()
            yield self
            self.finish()
        if not self._before.number:
            # A skill with no version is marked as withdrawn only by an event, and events are written last.
            self.finish()
