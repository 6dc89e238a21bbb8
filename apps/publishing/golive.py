"""The only way for new content to reach agents, or for content to reach new readers.

It checks no rights and no policy. Only `authoring` may import it, after it has checked both.
"""

from uuid import UUID

from apps.access.actions.consent import note_content_entering
from apps.access.policy import Policy
from apps.access.selectors import hold_collections
from apps.core.actor import Actor
from apps.core.events import record
from apps.publishing.models import Link, Version
from apps.publishing.placement import Placement
from apps.publishing.standing import Standing
from apps.publishing.versions import add_version
from apps.versioning.models import Revision


def make_live(
    *,
    actor: Actor,
    standing: Standing,
    revision: Revision,
    policy: Policy,
    change_id: UUID,
    author_id: int,
    approvers: list[str],
    note: str,
) -> Version:
    version = Version(
        revision=revision,
        policy=policy.as_json(),
        change_id=change_id,
        author_id=author_id,
        approvers=approvers,
        note=note,
    )
    add_version(standing, version, standing.collections())
    standing.record(actor, "skill.published", version=version.number, digest=revision.digest)
    return version


def apply_placement(*, actor: Actor, standing: Standing, placement: Placement, admit_latest: bool) -> None:
    """With `admit_latest`, the latest version has been found fit for the collections that it enters."""
    skill = standing.skill
    hold_collections(placement.entering)
    for collection in placement.unlink:
        Link.objects.filter(skill=skill, collection=collection).delete()
        record(actor, "skill.unlinked", skill.name, collection_id=collection.pk, skill_id=skill.pk)
    if placement.move_to and placement.move_to != skill.home:
        standing.record(actor, "skill.moved_out")
        skill.home = placement.move_to
        skill.save(update_fields=["home"])
        Link.objects.filter(skill=skill, collection=skill.home).delete()
        standing.record(actor, "skill.moved_in")
    for collection in placement.link:
        if collection != skill.home and Link.objects.get_or_create(skill=skill, collection=collection)[1]:
            record(actor, "skill.linked", skill.name, collection_id=collection.pk, skill_id=skill.pk)
    if admit_latest and (latest := standing.latest) and placement.entering:
        latest.admitted_to = sorted({*latest.admitted_to, *(collection.pk for collection in placement.entering)})
        latest.save(update_fields=["admitted_to"])
        note_content_entering(placement.entering)
