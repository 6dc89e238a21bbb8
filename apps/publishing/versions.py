"""Adding a version or a release. Only going live, rolling back and releasing a version may import this."""

from django.utils import timezone

from apps.access.actions.consent import note_content_entering
from apps.access.models import Collection
from apps.core.actor import Actor
from apps.core.errors import Conflict
from apps.publishing.labels import Label
from apps.publishing.models import Publication, Release, Version, Withdrawal
from apps.publishing.selectors import refuse_withdrawn
from apps.publishing.standing import Standing
from apps.versioning.names import take_name
from apps.versioning.revisions import files_of
from skillnote.format.pack import packed_checksum


def add_version(standing: Standing, version: Version, collections: list[Collection]) -> Version:
    """Number `version` and make it the latest. The skill must be locked."""
    _refuse_what_is_withdrawn(standing, version.revision_id)
    take_name(standing.skill, version.revision.name)
    version.skill, version.number = standing.skill, standing.number + 1
    version.admitted_to = [collection.pk for collection in collections]
    version.save()
    note_content_entering(collections)
    if standing.publication is None:
        Publication.objects.create(skill=standing.skill, version=version)
    else:
        standing.publication.version, standing.publication.archived_at = version, None
        standing.publication.save(update_fields=["version", "archived_at"])
    return version


def add_release(actor: Actor, standing: Standing, release: Release, label: Label) -> Release:
    """Give `release`, which holds a revision and how it was approved, its name. The skill must be locked."""
    _refuse_what_is_withdrawn(standing, release.revision_id)
    if standing.skill.releases.filter(name=label.name).exists():
        raise Conflict(f"{standing.skill.name} already has a release {label.name}.", "VERSION_EXISTS")
    collections = standing.collections()
    release.skill, release.name, release.channel, release.notes = standing.skill, label.name, label.channel, label.notes
    release.admitted_to = [collection.pk for collection in collections]
    release.checksum = packed_checksum(files_of(release.revision))
    release.yanked_at = timezone.now() if label.status == Release.Status.YANKED else None
    release.save()
    note_content_entering(collections)
    standing.record(actor, "release.published", release=label.name, channel=label.channel, digest=release.revision_id)
    if label.status == Release.Status.WITHDRAWN:
        reason = f"Release {label.name} was published as withdrawn."
        Withdrawal.objects.create(revision=release.revision, reason=reason)
        standing.record(actor, "revision.withdrawn", digest=release.revision_id, reason=reason)
    return release


def _refuse_what_is_withdrawn(standing: Standing, digest: str) -> None:
    refuse_withdrawn(digest)
    if standing.withdrawal_of_releases():
        raise Conflict(f"{standing.skill.name} is withdrawn; reinstate it first.", "SKILL_WITHDRAWN")
