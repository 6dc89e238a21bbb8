"""The only way for new content to reach agents, or for content to reach new readers.

It checks neither rights nor policy. Only `authoring` may import it, and must check both first.
"""

from typing import Any, TypedDict
from uuid import UUID

from apps.access.actions import flag_unvetted_content, lock_existing_collections
from apps.access.models import Collection
from apps.core.actor import Actor
from apps.core.events import record
from apps.publishing import events
from apps.publishing.models import Approved, Link, Pilot, Release, Version
from apps.publishing.pilots.stopping import end_pilot
from apps.publishing.placement import Placement, releases_entering, require_pilot_can_follow
from apps.publishing.releases import ReleaseLabel
from apps.publishing.selectors import refuse_withdrawn
from apps.publishing.status import SkillStatus
from apps.publishing.versions import add_pilot, add_release, add_version
from apps.versioning.models import Revision


class ApprovedFields(TypedDict):
    """The fields of a new `Version` or `Release`: a revision, and the review that it has just passed."""

    revision: Revision
    policy: dict[str, Any]
    change_id: UUID
    author_id: int
    approvers: list[str]


def make_live(
    *,
    actor: Actor,
    skill_status: SkillStatus,
    passed: ApprovedFields,
    note: str,
    provenance: Any = None,
    as_pilot: bool = False,
) -> Version:
    """Add a version, for everyone or for the pilot group. It replaces a running pilot, which it was made on top of."""
    version, facts = Version(**passed, note=note), {"provenance": provenance} if provenance else {}
    if replaced := skill_status.pilot:
        end_pilot(replaced, Pilot.State.REPLACED)
        facts["replaces_pilot"] = replaced.version.number
    if as_pilot:
        add_pilot(skill_status, version)
    else:
        add_version(skill_status, version, skill_status.collections())
    event_type = events.PILOT_STARTED if as_pilot else events.SKILL_PUBLISHED
    skill_status.record(actor, event_type, version=version.number, digest=version.revision_id, **facts)
    return version


def make_pilot_live(*, actor: Actor, skill_status: SkillStatus, pilot: Pilot, provenance: Any = None) -> None:
    """Publish the version that a running pilot holds. The skill must be locked."""
    publication, version = skill_status.publication, pilot.version
    assert publication is not None
    refuse_withdrawn(version.revision_id)
    end_pilot(pilot, Pilot.State.PROMOTED)
    version.admitted_to = pilot.admitted_to
    version.save(update_fields=["admitted_to"])
    publication.version = version
    publication.save(update_fields=["version"])
    facts = {"version": version.number, "digest": version.revision_id}
    skill_status.record(actor, events.PILOT_PROMOTED, **facts)
    skill_status.record(actor, events.SKILL_PUBLISHED, **facts, **({"provenance": provenance} if provenance else {}))


def make_release(*, actor: Actor, skill_status: SkillStatus, passed: ApprovedFields, label: ReleaseLabel) -> Release:
    return add_release(actor, skill_status, Release(**passed), label)


def apply_placement(*, actor: Actor, skill_status: SkillStatus, placement: Placement, include_latest: bool) -> None:
    """Move, link and unlink a skill. Pass `include_latest` if its latest version may be served where it enters."""
    skill = skill_status.skill
    lock_existing_collections(placement.entering)
    if include_latest:
        require_pilot_can_follow(skill_status, placement)
    for collection in placement.unlink:
        Link.objects.filter(skill=skill, collection=collection).delete()
        record(actor, events.SKILL_UNLINKED, skill.name, collection_id=collection.pk, skill_id=skill.pk)
    if placement.move_to and placement.move_to != skill.home:
        skill_status.record(actor, events.SKILL_MOVED_OUT)
        skill.home = placement.move_to
        skill.save(update_fields=["home"])
        Link.objects.filter(skill=skill, collection=skill.home).delete()
        skill_status.record(actor, events.SKILL_MOVED_IN)
    for collection in placement.link:
        if collection != skill.home and Link.objects.get_or_create(skill=skill, collection=collection)[1]:
            record(actor, events.SKILL_LINKED, skill.name, collection_id=collection.pk, skill_id=skill.pk)
    for release, collections in releases_entering(skill_status, placement.entering, include_latest):
        _allow_in(release, collections)
    for served in (skill_status.published, skill_status.pilot) if include_latest else ():
        if served:
            _allow_in(served, placement.entering)


def _allow_in(approved: Approved | Pilot, collections: list[Collection]) -> None:
    if collections:
        approved.admitted_to = sorted({*approved.admitted_to, *(collection.pk for collection in collections)})
        approved.save(update_fields=["admitted_to"])
        flag_unvetted_content(collections)
