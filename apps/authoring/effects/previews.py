"""The effects that each action on a skill would have. A preview writes nothing, and refuses as its action would."""

from collections.abc import Callable, Iterable
from dataclasses import replace

from apps.access.models import Role
from apps.access.policy import strictest_policy
from apps.access.selectors import get_collection
from apps.authoring.effects.skills import ReleaseSnapshot, SkillEffects, SkillSnapshot, take_snapshot
from apps.authoring.models import Change
from apps.authoring.selectors import publishes_at_once
from apps.core.actor import Actor, Scope
from apps.core.errors import Conflict
from apps.publishing import plans
from apps.publishing.models import Release
from apps.publishing.pilots.rules import get_running_pilot, goes_to_pilot
from apps.publishing.placement import (
    Placement,
    applies_without_review,
    releases_entering,
    require_placeable,
    require_placement_rights,
)
from apps.publishing.releases import (
    ReleaseLabel,
    checked_status,
    find_same_release,
    release_order,
    would_be_latest_stable,
)
from apps.publishing.selectors import get_skill_status, get_version, refuse_withdrawn, require_home_role
from apps.versioning.models import Revision
from apps.versioning.names import is_name_taken, name_taken

# One of the `preview_*` functions below, with all its arguments bound except the first two.
Preview = Callable[[Actor, SkillSnapshot], SkillEffects]

_NEW_CONTENT = "new"  # Stands for the digest of content that has not been sent yet.


def run_preview(actor: Actor, name: str, preview: Preview) -> SkillEffects:
    return preview(actor, take_snapshot(actor, get_skill_status(actor, name)))


def preview_rollback(actor: Actor, before: SkillSnapshot, version: int | str) -> SkillEffects:
    _require_reviewer(actor, before)
    plan = plans.plan_rollback(actor, before.skill_status, version, list(before.collections))
    after = _with_pilot_stopped(before)
    if plan.is_needed:
        after = _with_yanked(_with_restored_revision(after, plan.earlier.revision), plan.yanked, True)
    return SkillEffects(before, after)


def preview_promotion(actor: Actor, before: SkillSnapshot, version: int | None) -> SkillEffects:
    _require_reviewer(actor, before)
    get_running_pilot(before.skill_status, version)
    return SkillEffects(before, replace(before, number=before.pilot, pilot=0))


def preview_pilot_stop(actor: Actor, before: SkillSnapshot, version: int | None) -> SkillEffects:
    _require_reviewer(actor, before)
    get_running_pilot(before.skill_status, version)
    return SkillEffects(before, _with_pilot_stopped(before))


def preview_restore(actor: Actor, before: SkillSnapshot, version: int | str) -> SkillEffects:
    _require_editable(actor, before)
    restored = get_version(actor, before.skill_status, version)
    revision = restored.revision
    after = _with_restored_revision(before, revision)
    if revision == before.skill_status.revision:
        return SkillEffects(before, before)
    _refuse_repeat(before, lambda change: change.kind == Change.Kind.CONTENT and change.revision_id == revision.digest)
    if goes_to_pilot(before.skill_status, revision):
        after = replace(after, number=before.number, pilot=after.number)
    needs_review = restored.number in before.stopped or not publishes_at_once(actor, before.skill_status)
    return SkillEffects(before, after, needs_review)


def preview_rename(actor: Actor, before: SkillSnapshot) -> SkillEffects:
    _require_editable(actor, before)
    remarks = [
        f"The skill takes the new name, and so does its folder on each machine. {before.name} still leads to it."
    ]
    if before.versions[before.number] in before.withdrawn:
        remarks.append(f"The new version has the files of version {before.number}, which is withdrawn.")
    if before.pilot:
        remarks.append(f"The new version has the files of version {before.pilot}, which only the pilot group has had.")
    after = _with_version(before, _NEW_CONTENT)
    return SkillEffects(before, after, not publishes_at_once(actor, before.skill_status), remarks)


def preview_withdrawal(actor: Actor, before: SkillSnapshot, version: int | str | None) -> SkillEffects:
    _require_reviewer(actor, before)
    digests = {revision.digest for revision in plans.revisions_to_withdraw(actor, before.skill_status, version)}
    after = _with_withdrawn(before, before.withdrawn | digests)
    if version is None or digests & {before.versions.get(before.number), before.versions.get(before.pilot)}:
        after = _with_pilot_stopped(after)
    return SkillEffects(before, replace(after, is_withdrawn=before.is_withdrawn or version is None))


def preview_reinstatement(actor: Actor, before: SkillSnapshot, version: int | str | None) -> SkillEffects:
    _require_reviewer(actor, before)
    digests = {revision.digest for revision in plans.revisions_to_reinstate(actor, before.skill_status, version)}
    after = _with_withdrawn(before, before.withdrawn - digests)
    return SkillEffects(before, replace(after, is_withdrawn=before.is_withdrawn and version is not None))


def preview_archive(actor: Actor, before: SkillSnapshot) -> SkillEffects:
    status = before.skill_status
    require_home_role(actor, status, Role.EDITOR, Scope.WRITE, Scope.REVIEW)
    plans.require_publication(status)
    needs_review = not (status.holds(Role.REVIEWER) or publishes_at_once(actor, status))
    if needs_review:
        _refuse_repeat(before, lambda change: change.kind == Change.Kind.ARCHIVE)
    return SkillEffects(before, replace(_with_pilot_stopped(before), is_archived=True, waiting={}), needs_review)


def preview_unarchive(actor: Actor, before: SkillSnapshot) -> SkillEffects:
    _require_reviewer(actor, before)
    plans.require_publication(before.skill_status)
    return SkillEffects(before, replace(before, is_archived=False))


def preview_move(actor: Actor, before: SkillSnapshot, collection_name: str) -> SkillEffects:
    target = get_collection(actor, collection_name)
    return _preview_placement(actor, before, Placement(move_to=target), target != before.collections[0])


def preview_link(actor: Actor, before: SkillSnapshot, collection_name: str) -> SkillEffects:
    target = get_collection(actor, collection_name)
    return _preview_placement(actor, before, Placement(link=(target,)), target not in before.collections)


def preview_unlink(actor: Actor, before: SkillSnapshot, collection_name: str) -> SkillEffects:
    target = get_collection(actor, collection_name)
    return _preview_placement(actor, before, Placement(unlink=(target,)), target in before.collections[1:])


def _preview_placement(actor: Actor, before: SkillSnapshot, placement: Placement, is_needed: bool) -> SkillEffects:
    status = before.skill_status
    require_placement_rights(actor, status, placement)
    if not is_needed:
        return SkillEffects(before, before)
    require_placeable(status, placement)
    home = placement.move_to or before.collections[0]
    links = [item for item in (*before.collections[1:], *placement.link) if item not in (home, *placement.unlink)]
    collections = (home, *sorted(links, key=lambda link: link.name))
    admitted = {
        release.pk: tuple(sorted({*release.admitted_to, *(collection.pk for collection in entered)}))
        for release, entered in releases_entering(status, placement.entering, include_latest=True)
    }
    after = replace(
        before,
        collections=collections,
        policy=before.policy and strictest_policy(collections),
        releases=tuple(replace(item, admitted_to=admitted.get(item.pk, item.admitted_to)) for item in before.releases),
    )
    needs_review = not applies_without_review(actor, status, placement)
    if needs_review:
        wanted = (Change.Kind.PLACEMENT, placement.as_json())
        _refuse_repeat(before, lambda change: (change.kind, change.placement) == wanted)
    return SkillEffects(before, after, needs_review)


def preview_release_status(actor: Actor, before: SkillSnapshot, release_name: str, status: str) -> SkillEffects:
    _require_reviewer(actor, before)
    release = plans.get_release(before.skill_status, release_name)
    if checked_status(status) == Release.Status.WITHDRAWN:
        return preview_withdrawal(actor, before, release.name)
    is_withdrawn = release.status == Release.Status.WITHDRAWN
    after = preview_reinstatement(actor, before, release.name).after if is_withdrawn else before
    return SkillEffects(before, _with_yanked(after, [release], status == Release.Status.YANKED))


def preview_release_of_version(
    actor: Actor, before: SkillSnapshot, version: int | str, label: ReleaseLabel
) -> SkillEffects:
    _require_reviewer(actor, before)
    approved = get_version(actor, before.skill_status, version)
    if find_same_release(before.skill_status, label, approved.revision_id):
        return SkillEffects(before, before)
    plans.require_releasable(before.skill_status, approved, list(before.collections))
    refuse_withdrawn(approved.revision_id)
    return SkillEffects(before, _with_release(before, label, approved.revision_id))


def preview_release_of_upload(actor: Actor, before: SkillSnapshot, label: ReleaseLabel) -> SkillEffects:
    """This is called before the ZIP is sent, so it assumes that the content is new."""
    status = before.skill_status
    require_home_role(actor, status, Role.EDITOR, Scope.WRITE)
    find_same_release(status, label, _NEW_CONTENT)
    after = _with_version(before, _NEW_CONTENT) if would_be_latest_stable(label, before.releases) else before
    needs_review, remarks = not publishes_at_once(actor, status), ["This assumes that the ZIP holds new content."]
    if needs_review and status.holds(Role.REVIEWER):
        remarks.append("Content that was approved before is released at once, unless that would change what is live.")
    return SkillEffects(before, _with_release(after, label, _NEW_CONTENT), needs_review, remarks)


def _require_reviewer(actor: Actor, before: SkillSnapshot) -> None:
    require_home_role(actor, before.skill_status, Role.REVIEWER, Scope.REVIEW)


def _require_editable(actor: Actor, before: SkillSnapshot) -> None:
    require_home_role(actor, before.skill_status, Role.EDITOR, Scope.WRITE)
    plans.require_publication(before.skill_status)
    plans.refuse_archived(before.skill_status)


def _refuse_repeat(before: SkillSnapshot, is_same: Callable[[Change], bool]) -> None:
    """Raise Conflict if a change that `is_same` already waits on top of the latest version."""
    for change, title in before.waiting.items():
        if is_same(change) and not change.label and change.base_version == before.latest:
            raise Conflict(f"The same change is already waiting for review: {title}.")


def _with_restored_revision(before: SkillSnapshot, revision: Revision) -> SkillSnapshot:
    """Return the snapshot with `revision` as a new version. It brings back the name that the skill had then."""
    refuse_withdrawn(revision.digest)
    if revision.name != before.name and is_name_taken(revision.name, before.skill_status.skill):
        raise name_taken(revision.name)
    return replace(_with_version(before, revision.digest), name=revision.name)


def _with_version(before: SkillSnapshot, digest: str) -> SkillSnapshot:
    number = before.skill_status.next_number
    return replace(before, number=number, pilot=0, versions={**before.versions, number: digest}, is_archived=False)


def _with_pilot_stopped(before: SkillSnapshot) -> SkillSnapshot:
    never_live = {number for number in before.versions if number > before.number}
    return replace(before, pilot=0, stopped=before.stopped | never_live)


def _with_release(before: SkillSnapshot, label: ReleaseLabel, digest: str) -> SkillSnapshot:
    pk = max((release.pk for release in before.releases), default=0) + 1
    new = ReleaseSnapshot(pk, label.name, label.channel, digest, tuple(item.pk for item in before.collections))
    return replace(before, releases=tuple(sorted((*before.releases, new), key=release_order)))


def _with_yanked(before: SkillSnapshot, releases: Iterable[Release], is_yanked: bool) -> SkillSnapshot:
    chosen = {release.pk for release in releases}
    states = (replace(item, is_yanked=is_yanked) if item.pk in chosen else item for item in before.releases)
    return replace(before, releases=tuple(states))


def _with_withdrawn(before: SkillSnapshot, digests: frozenset[str]) -> SkillSnapshot:
    states = (replace(item, is_withdrawn=item.digest in digests) for item in before.releases)
    return replace(before, withdrawn=digests, releases=tuple(states))
