"""Withdrawing, reinstating, releasing and rolling back. These act at once, since they add no unapproved content."""

from collections.abc import Iterable
from datetime import datetime
from uuid import UUID

from django.db.models import QuerySet
from django.utils import timezone

from apps.access.actions import lock_collections, lock_existing_collections
from apps.access.models import Collection, Role
from apps.access.selectors import role_on
from apps.core.actor import Actor, Scope
from apps.core.errors import Conflict, NotFound, clean_reason
from apps.core.events import recorded
from apps.core.prepared import prepared
from apps.core.queries import lock_rows
from apps.publishing import events, plans
from apps.publishing.managed import refuse_managed_elsewhere
from apps.publishing.models import Publication, Release, Version, Withdrawal
from apps.publishing.pilots.stopping import stop_running_pilot
from apps.publishing.releases import ReleaseLabel, checked_status, find_same_release
from apps.publishing.selectors import get_skill_status, get_version, require_home_role
from apps.publishing.status import STATUS_RELATIONS, SkillStatus, State, is_withdrawn
from apps.publishing.versions import add_release, add_version
from apps.versioning.models import Revision, Skill
from apps.versioning.names import find_skill_by_name


@prepared
def _skill_with_status(skill_id: UUID) -> QuerySet[Skill]:
    return Skill.objects.select_related(*STATUS_RELATIONS).filter(pk=skill_id)


def lock_skill(actor: Actor, skill_id: UUID) -> SkillStatus:
    """Wait for other writers of the skill, then read it afresh. Every write to a skill starts here."""
    lock_rows(lambda: Skill.objects.filter(pk=skill_id))
    for skill in _skill_with_status(skill_id):
        return SkillStatus(skill, role_on(actor, skill.home))
    raise Skill.DoesNotExist(skill_id)


def lock_for_reviewer(actor: Actor, name: str) -> SkillStatus:
    status = lock_skill(actor, get_skill_status(actor, name).skill.pk)
    require_home_role(actor, status, Role.REVIEWER, Scope.REVIEW)
    return status


@recorded()
def withdraw(*, actor: Actor, name: str, reason: str, version: int | str | None = None) -> SkillStatus:
    """Withdraw a whole skill, including its later versions, or with `version` only that version or release.

    The content of a version is withdrawn wherever it occurs.
    """
    status = lock_for_reviewer(actor, name)
    revisions, publication = plans.revisions_to_withdraw(actor, status, version), status.publication
    reason = clean_reason(reason)
    if version is None and publication is None and not status.withdrawal_of_releases():
        served = [revision.digest for revision in revisions if not is_withdrawn(revision)]
        status.record(actor, events.SKILL_WITHDRAWN, reason=reason, digests=served)
    for revision in revisions:
        withdraw_revision(actor, status, revision, reason)
    if publication and not revisions and publication.withdrawn_at is None:
        publication.withdrawn_at, publication.withdrawn_reason = timezone.now(), reason
        publication.save(update_fields=["withdrawn_at", "withdrawn_reason"])
        status.record(actor, events.SKILL_WITHDRAWN, reason=reason)
        stop_running_pilot(actor, status, "The skill was withdrawn.")
    return lock_skill(actor, status.skill.pk)


def withdraw_revision(actor: Actor, status: SkillStatus, revision: Revision, reason: str) -> None:
    """Withdraw one revision. The caller must have locked the skill and checked the actor's rights."""
    if Withdrawal.objects.get_or_create(revision=revision, defaults={"reason": reason})[1]:
        status.record(actor, events.REVISION_WITHDRAWN, digest=revision.digest, reason=reason)
    # A pilot was made on top of the live version, so it is likely to have the same fault.
    for version in (status.pilot.version, status.pilot.baseline) if status.pilot else ():
        if version.revision_id == revision.digest:
            stop_running_pilot(actor, status, f"Version {version.number} was withdrawn.")


@recorded()
def reinstate(*, actor: Actor, name: str, reason: str = "", version: int | str | None = None) -> SkillStatus:
    """Undo `withdraw` with the same arguments. Reinstating a skill leaves its withdrawn revisions withdrawn."""
    status = lock_for_reviewer(actor, name)
    revisions, publication = plans.revisions_to_reinstate(actor, status, version), status.publication
    reason = clean_reason(reason, required=False)
    if version is None and status.withdrawal_of_releases():
        status.record(actor, events.SKILL_REINSTATED, reason=reason)
    for revision in revisions:
        if Withdrawal.objects.filter(revision=revision).delete()[0]:
            status.record(actor, events.REVISION_REINSTATED, digest=revision.digest, reason=reason)
    if publication and not revisions and publication.withdrawn_at is not None:
        publication.withdrawn_at, publication.withdrawn_reason = None, ""
        publication.save(update_fields=["withdrawn_at", "withdrawn_reason"])
        status.record(actor, events.SKILL_REINSTATED, reason=reason)
    return lock_skill(actor, status.skill.pk)


@recorded()
def release_version(*, actor: Actor, name: str, version: int | str, label: ReleaseLabel) -> Release:
    """Make a release from a version's content. The live version does not change."""
    status = lock_for_reviewer(actor, name)
    refuse_managed_elsewhere(actor, status.skill.home)
    approved = get_version(actor, status, version)
    if existing := find_same_release(status, label, approved.revision_id):
        return existing
    plans.require_releasable(status, approved, _locked_collections(status))
    release = Release(
        revision=approved.revision,
        policy=approved.policy,
        approvers=approved.approvers,
        change_id=approved.change_id,
        author_id=actor.user_id,
    )
    return add_release(actor, status, release, label)


@recorded()
def set_release_status(*, actor: Actor, name: str, release_name: str, status: str, reason: str = "") -> Release:
    """Yank, withdraw or restore a release. Withdrawing it also withdraws any version with the same content."""
    skill_status = lock_for_reviewer(actor, name)
    status, release = checked_status(status), plans.get_release(skill_status, release_name)
    if status == Release.Status.WITHDRAWN:
        withdraw_revision(actor, skill_status, release.revision, clean_reason(reason))
        return plans.get_release(skill_status, release_name)
    if release.status == Release.Status.WITHDRAWN:
        reinstate(actor=actor, name=name, reason=reason, version=release_name)
    if status == Release.Status.YANKED:
        _yank(actor, skill_status, [] if release.yanked_at else [release], clean_reason(reason, required=False))
    elif release.yanked_at:
        release.yanked_at = None
        release.save(update_fields=["yanked_at"])
        skill_status.record(actor, events.RELEASE_UNYANKED, release=release_name)
    return plans.get_release(skill_status, release_name)


def _yank(actor: Actor, status: SkillStatus, releases: Iterable[Release], reason: str) -> None:
    for release in releases:
        release.yanked_at = timezone.now()
        release.save(update_fields=["yanked_at"])
        status.record(actor, events.RELEASE_YANKED, release=release.name, reason=reason)


def _locked_collections(status: SkillStatus) -> list[Collection]:
    collections = status.collections()
    lock_collections(collections)
    return collections


@recorded()
def roll_back(*, actor: Actor, name: str, version: int | str, reason: str = "") -> tuple[SkillStatus, bool]:
    """Make an earlier version's content the latest, under a new number. Also return whether anything changed.

    It stops a running pilot. A rollback to the live version does only that.
    """
    status = lock_for_reviewer(actor, name)
    earlier, is_needed, yanked = plans.plan_rollback(actor, status, version, _locked_collections(status))
    had_pilot = status.pilot is not None
    stop_running_pilot(actor, status, f"The skill was rolled back to version {earlier.number}.")
    if not is_needed:
        return status, had_pilot
    latest = Version(
        revision=earlier.revision,
        policy=earlier.policy,
        approvers=earlier.approvers,
        author_id=actor.user_id,
        note=clean_reason(reason, required=False),
        rolled_back_to=earlier.number,
    )
    add_version(status, latest, status.collections())
    _yank(actor, status, yanked, f"Rolled back to version {earlier.number}.")
    status.record(actor, events.SKILL_ROLLED_BACK, version=latest.number, to=earlier.number, reason=latest.note)
    return lock_skill(actor, status.skill.pk), True


@recorded()
def unarchive_skill(*, actor: Actor, name: str) -> SkillStatus:
    status = lock_for_reviewer(actor, name)
    refuse_managed_elsewhere(actor, status.skill.home)
    publication = plans.require_publication(status)
    if Publication.objects.filter(pk=publication.pk).exclude(archived_at=None).update(archived_at=None):
        lock_existing_collections([status.skill.home])
        status.record(actor, events.SKILL_UNARCHIVED)
    return lock_skill(actor, status.skill.pk)


def mark_archived(actor: Actor, status: SkillStatus) -> None:
    """Archive a skill. `authoring` calls this with the skill locked and the rights checked, and closes its changes."""
    if Publication.objects.filter(skill=status.skill, archived_at=None).update(archived_at=timezone.now()):
        status.record(actor, events.SKILL_ARCHIVED)
        stop_running_pilot(actor, status, "The skill was archived.")
    elif status.publication is None and status.was_ever_served():
        raise Conflict(f"{status.skill.name} has releases but no version; withdraw it instead.", "NEVER_PUBLISHED")


def backdate(*, actor: Actor, approved: Version | Release, at: datetime, history_only: bool = False) -> None:
    """Give an imported version or release the time that it had in the original SkillNote.

    With `history_only` it is allowed in no collection, so no pin reaches it and it can come back only through review.
    """
    actor.require_site_admin()
    approved.created_at, approved.admitted_to = at, [] if history_only else approved.admitted_to
    approved.save(update_fields=["created_at", "admitted_to"])
    Skill.objects.filter(pk=approved.skill_id, created_at__gt=at).update(created_at=at)


@recorded()
def free_skill_name(*, actor: Actor, name: str) -> None:
    """Let others take a skill's old name, or all names of an archived skill, which then cannot be unarchived."""
    actor.require_site_admin()
    skill = find_skill_by_name(name.lower())
    if skill is None:
        raise NotFound(f"The name {name} is not reserved.")
    status = lock_skill(actor, skill.pk)
    if status.skill.name == name.lower() and status.state is not State.ARCHIVED:
        raise Conflict(f"{name} is in use; rename or archive the skill first.", "NAME_IN_USE")
    names = plans.names_to_free(status.skill, name.lower())
    plans.refuse_needed_names(status, names)
    status.record(actor, events.SKILL_NAME_FREED, names=names)
    status.skill.names.filter(name__in=names).delete()
