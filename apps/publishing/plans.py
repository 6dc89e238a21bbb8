"""Works out what withdrawing, reinstating, rolling back and releasing would act on, or why they would be refused.

The actions and their previews both use it, so that a confirmation cannot differ from what is then done.
"""

from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

from apps.access.models import Collection
from apps.accounts.selectors import site_has_one_person
from apps.core.actor import Actor
from apps.core.errors import Conflict, NotFound
from apps.core.queries import batches
from apps.publishing.models import Publication, Release, Version
from apps.publishing.pilots.rules import never_went_live, refuse_release_of_pilot
from apps.publishing.placement import may_serve_in
from apps.publishing.selectors import get_version
from apps.publishing.status import SkillStatus, State, is_withdrawn, served_filter
from apps.versioning.models import Revision, RevisionFile, Skill


class Rollback(NamedTuple):
    earlier: Version
    is_needed: bool  # False if the published version already has that content.
    yanked: list[Release]


def plan_rollback(actor: Actor, status: SkillStatus, version: int | str, collections: list[Collection]) -> Rollback:
    """Plan a rollback. It yanks the releases of the current content, or channels and ranges would still serve it."""
    earlier = get_version(actor, status, version)
    _require_servable_again(status, earlier, collections, "Restore it instead, which proposes it for review.")
    current = require_publication(status).version.revision
    if earlier.revision == current and not is_withdrawn(earlier.revision):
        return Rollback(earlier, False, [])
    return Rollback(earlier, True, list(status.skill.releases.filter(revision=current, yanked_at=None)))


def require_releasable(status: SkillStatus, approved: Version, collections: list[Collection]) -> None:
    refuse_release_of_pilot(status, approved.revision_id)
    advice = "Publish its files instead, which proposes them for review."
    _require_servable_again(status, approved, collections, advice)


def refuse_archived(status: SkillStatus) -> None:
    if status.state is State.ARCHIVED:
        raise Conflict(f"{status.skill.name} is archived; unarchive it first.", "SKILL_ARCHIVED")


def _require_servable_again(status: SkillStatus, earlier: Version, collections: list[Collection], advice: str) -> None:
    refuse_archived(status)
    if never_went_live(earlier):
        advice = "Promote it instead." if status.pilot == earlier.pilot else advice
        raise Conflict(f"Version {earlier.number} has only been a pilot. {advice}", "REVIEW_REQUIRED", field="version")
    if not reusable_versions([earlier], collections):
        text = f"Version {earlier.number} passed a weaker policy than a collection that the skill has entered since."
        raise Conflict(f"{text} {advice}", "REVIEW_REQUIRED", field="version")


def reusable_versions(versions: Iterable[Version], collections: list[Collection]) -> list[Version]:
    """Return the versions that may be rolled back to, or released, in all of `collections` with no new review."""
    is_alone = cache(site_has_one_person)
    once_live = [version for version in versions if not never_went_live(version)]
    return [each for each in once_live if all(may_serve_in(each, collection, is_alone) for collection in collections)]


def revisions_to_withdraw(actor: Actor, status: SkillStatus, version: int | str | None) -> list[Revision]:
    """Return the revisions to withdraw, or an empty list if the skill as a whole is to be marked.

    A skill that has only releases has no row to mark, so the revisions of all its releases are withdrawn.
    """
    releases = status.skill.releases.select_related("revision")
    if version is not None and (release := releases.filter(name=str(version)).first()):
        return [release.revision]
    if version is None and status.publication is None and releases:
        return [release.revision for release in releases]
    require_publication(status)
    return [] if version is None else [get_version(actor, status, version).revision]


def revisions_to_reinstate(actor: Actor, status: SkillStatus, version: int | str | None) -> list[Revision]:
    """Return the revisions to reinstate, or an empty list if it is the skill as a whole.

    A skill that has only releases gets back the revisions that were withdrawn with it.
    """
    revisions, publication = revisions_to_withdraw(actor, status, version), status.publication
    if version is None and publication is None:
        withdrawal = status.withdrawal_of_releases()
        digests = set(withdrawal.data["digests"] if withdrawal else ())
        return list(Revision.objects.filter(pk__in=digests - purged_digests(digests)))
    if purged_digests(revision.pk for revision in revisions):
        raise Conflict("A file of this content was purged, so it cannot be served again.", "FILE_PURGED")
    if publication and not revisions and not publication.withdrawn_at and status.state is State.WITHDRAWN:
        text = f"It is version {status.number} that was withdrawn, not the skill; name that version."
        raise Conflict(text, "REVISION_WITHDRAWN")
    return revisions


def purged_digests(digests: Iterable[str]) -> set[str]:
    """Return the digests among these whose revision has lost a file to a purge, and can never be served again."""
    purged = RevisionFile.objects.exclude(blob__purged_at=None).values_list("revision_id", flat=True)
    return {digest for batch in batches(digests) for digest in purged.filter(revision_id__in=batch)}


def get_release(status: SkillStatus, name: str) -> Release:
    """Return a release by its name. The caller must have checked that the actor edits the skill."""
    release = status.skill.releases.filter(name=name).select_related("revision__withdrawal").first()
    if release is None:
        raise NotFound(f"{status.skill.name} has no release {name[:100]}.", "VERSION_NOT_FOUND")
    return release


def names_to_free(skill: Skill, name: str) -> list[str]:
    """Return the names that freeing `name` lets go. A skill that loses its own name loses its old ones too."""
    return sorted(skill.names.values_list("name", flat=True)) if name == skill.name else [name]


def refuse_needed_names(status: SkillStatus, names: list[str]) -> None:
    """Refuse to free a name by which live skills reach this one, since they would get whichever skill took it."""
    if status.state is State.ARCHIVED:
        return
    needing = Publication.objects.filter(served_filter(), version__revision__requirements__name__in=names)
    if found := sorted(set(needing.values_list("skill__name", flat=True))):
        more = f" and {len(found) - 5:,} more" if len(found) > 5 else ""
        text = f"{', '.join(found[:5])}{more} still need{'' if found[1:] else 's'} {status.skill.name} by that name"
        raise Conflict(f"{text}; put the new name in `metadata.requires` first.", "NAME_IN_USE")


def require_publication(status: SkillStatus) -> Publication:
    if status.publication is None:
        raise Conflict(f"{status.skill.name} has never been live; reject its change instead.", "NEVER_PUBLISHED")
    return status.publication
