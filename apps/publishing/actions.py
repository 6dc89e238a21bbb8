"""Taking back, and bringing back. All of it acts at once, and none of it adds content that was not approved."""

from django.utils import timezone

from apps.access.selectors import hold_collections
from apps.core.actor import Actor
from apps.core.errors import Conflict, NotFound, checked_reason
from apps.core.events import recorded
from apps.publishing.models import Publication, Version, Withdrawal
from apps.publishing.placement import is_fit_for
from apps.publishing.selectors import get_version, lock_for_reviewer, lock_standing
from apps.publishing.standing import Standing, State, is_withdrawn
from apps.publishing.versions import add_version
from apps.versioning.names import holder_of


@recorded()
def withdraw(*, actor: Actor, name: str, reason: str, version: int | str | None = None) -> Standing:
    """Withdraw a skill, through all its later versions, or one version's content wherever it occurs."""
    standing = lock_for_reviewer(actor, name)
    publication, reason = _published(standing), checked_reason(reason)
    if version is not None:
        revision = get_version(actor, standing, version).revision
        if Withdrawal.objects.get_or_create(revision=revision, defaults={"reason": reason})[1]:
            standing.record(actor, "revision.withdrawn", digest=revision.digest, reason=reason)
    elif publication.withdrawn_at is None:
        publication.withdrawn_at, publication.withdrawn_reason = timezone.now(), reason
        publication.save(update_fields=["withdrawn_at", "withdrawn_reason"])
        standing.record(actor, "skill.withdrawn", reason=reason)
    return lock_standing(actor, standing.skill.pk)


@recorded()
def reinstate(*, actor: Actor, name: str, reason: str = "", version: int | str | None = None) -> Standing:
    """Undo the withdrawal of the same scope. Reinstating a skill leaves its withdrawn revisions withdrawn."""
    standing = lock_for_reviewer(actor, name)
    publication, reason = _published(standing), checked_reason(reason, required=False)
    if version is not None:
        revision = get_version(actor, standing, version).revision
        if Withdrawal.objects.filter(revision=revision).delete()[0]:
            standing.record(actor, "revision.reinstated", digest=revision.digest, reason=reason)
    elif publication.withdrawn_at is not None:
        publication.withdrawn_at, publication.withdrawn_reason = None, ""
        publication.save(update_fields=["withdrawn_at", "withdrawn_reason"])
        standing.record(actor, "skill.reinstated", reason=reason)
    elif standing.state is State.WITHDRAWN:
        text = f"It is version {standing.number} that was withdrawn, not the skill; name that version."
        raise Conflict(text, "REVISION_WITHDRAWN")
    return lock_standing(actor, standing.skill.pk)


@recorded()
def roll_back(*, actor: Actor, name: str, version: int | str, reason: str = "") -> tuple[Standing, bool]:
    """Make an earlier version's content the latest, under a new number. The flag says if anything changed."""
    standing = lock_for_reviewer(actor, name)
    earlier = get_version(actor, standing, version)
    if standing.state is State.ARCHIVED:
        raise Conflict(f"{standing.skill.name} is archived; unarchive it first.", "SKILL_ARCHIVED")
    if earlier.revision == standing.revision and not is_withdrawn(earlier.revision):
        return standing, False
    collections = standing.collections()
    if not all(is_fit_for(earlier, collection) for collection in collections):
        raise Conflict(
            f"Version {earlier.number} passed a weaker policy than a collection that the skill has entered since. "
            "Restore it instead, which proposes it for review.",
            "REVIEW_REQUIRED",
        )
    again = Version(
        revision=earlier.revision,
        policy=earlier.policy,
        approvers=earlier.approvers,
        author_id=actor.user_id,
        note=checked_reason(reason, required=False),
        rolled_back_to=earlier.number,
    )
    add_version(standing, again, collections)
    standing.record(actor, "skill.rolled_back", version=again.number, to=earlier.number, reason=again.note)
    return lock_standing(actor, standing.skill.pk), True


@recorded()
def unarchive_skill(*, actor: Actor, name: str) -> Standing:
    standing = lock_for_reviewer(actor, name)
    if Publication.objects.filter(pk=_published(standing).pk).exclude(archived_at=None).update(archived_at=None):
        hold_collections([standing.skill.home])
        standing.record(actor, "skill.unarchived")
    return lock_standing(actor, standing.skill.pk)


def mark_archived(actor: Actor, standing: Standing) -> None:
    """For `authoring`, which has locked the skill, checked the rights, and closes its open changes."""
    if Publication.objects.filter(skill=standing.skill, archived_at=None).update(archived_at=timezone.now()):
        standing.record(actor, "skill.archived")


@recorded()
def free_skill_name(*, actor: Actor, name: str) -> None:
    """Let others take an old name, or the names of an archived skill, which then cannot come back."""
    actor.require_site_admin()
    skill = holder_of(name.lower())
    if skill is None:
        raise NotFound(f"The name {name} is not reserved.")
    standing = lock_standing(actor, skill.pk)
    names = standing.skill.names.all()
    if standing.skill.name != name.lower():
        names = names.filter(name=name.lower())
    elif standing.state is not State.ARCHIVED:
        raise Conflict(f"{name} is in use; rename or archive the skill first.", "NAME_IN_USE")
    standing.record(actor, "skill.name_freed", names=sorted(names.values_list("name", flat=True)))
    names.delete()


def _published(standing: Standing) -> Publication:
    if standing.publication is None:
        raise Conflict(f"{standing.skill.name} has never been live; reject its change instead.", "NEVER_PUBLISHED")
    return standing.publication
