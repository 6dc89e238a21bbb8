"""Adds the row for a version or a release. Only `publish` and `actions` may import this module."""

from django.utils import timezone

from apps.access.actions import flag_unvetted_content
from apps.access.models import Collection
from apps.core.actor import Actor
from apps.core.errors import Conflict
from apps.core.rows import insert_row, update_row
from apps.publishing.events import RELEASE_PUBLISHED, REVISION_WITHDRAWN
from apps.publishing.models import Pilot, Publication, Release, Version, Withdrawal
from apps.publishing.pilots.rules import refuse_release_of_pilot
from apps.publishing.releases import ReleaseLabel
from apps.publishing.selectors import refuse_withdrawn
from apps.publishing.status import SkillStatus
from apps.versioning.names import take_name
from apps.versioning.storage import revision_files
from skillnote.format.archive import packed_checksum


def add_version(status: SkillStatus, version: Version, collections: list[Collection]) -> Version:
    """Number `version` and publish it. The skill must be locked."""
    _refuse_what_is_withdrawn(status, version.revision_id)
    take_name(status.skill, version.revision.name)
    version.skill, version.number = status.skill, status.next_number
    version.admitted_to = [collection.pk for collection in collections]
    insert_row(version)
    flag_unvetted_content(collections)
    if status.publication is None:
        insert_row(Publication(skill=status.skill, version=version))
    else:
        status.publication.version, status.publication.archived_at = version, None
        update_row(status.publication, "version", "archived_at")
    return version


def add_pilot(status: SkillStatus, version: Version) -> Pilot:
    """Number `version` and hold it back for the pilot group. The skill must be locked, and live."""
    assert status.publication is not None
    _refuse_what_is_withdrawn(status, version.revision_id)
    version.skill, version.number = status.skill, status.next_number
    version.save()
    collections = status.collections()
    admitted_to = [collection.pk for collection in collections]
    pilot = Pilot.objects.create(version=version, baseline=status.publication.version, admitted_to=admitted_to)
    flag_unvetted_content(collections)
    status.publication.last_pilot = pilot
    status.publication.save(update_fields=["last_pilot"])
    return pilot


def add_release(actor: Actor, status: SkillStatus, release: Release, label: ReleaseLabel) -> Release:
    """Name and save `release`, which already holds its revision and its review. The skill must be locked."""
    _refuse_what_is_withdrawn(status, release.revision_id)
    refuse_release_of_pilot(status, release.revision_id)
    if status.skill.releases.filter(name=label.name).exists():
        raise Conflict(f"{status.skill.name} already has a release {label.name}.", "VERSION_EXISTS")
    collections = status.collections()
    release.skill, release.name, release.channel, release.notes = status.skill, label.name, label.channel, label.notes
    release.admitted_to = [collection.pk for collection in collections]
    release.checksum = packed_checksum(revision_files(release.revision))
    release.yanked_at = timezone.now() if label.status == Release.Status.YANKED else None
    release.save()
    flag_unvetted_content(collections)
    status.record(actor, RELEASE_PUBLISHED, release=label.name, channel=label.channel, digest=release.revision_id)
    if label.status == Release.Status.WITHDRAWN:
        reason = f"Release {label.name} was published as withdrawn."
        Withdrawal.objects.create(revision=release.revision, reason=reason)
        status.record(actor, REVISION_WITHDRAWN, digest=release.revision_id, reason=reason)
    return release


def _refuse_what_is_withdrawn(status: SkillStatus, digest: str) -> None:
    refuse_withdrawn(digest)
    if status.withdrawal_of_releases():
        raise Conflict(f"{status.skill.name} is withdrawn; reinstate it first.", "SKILL_WITHDRAWN")
