"""The actions that lead to `propose`: a new skill, a skill's full content, an edit, an earlier version, a release."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace

from apps.access.actions import create_collection, lock_existing_collections
from apps.access.models import Collection, Role
from apps.access.selectors import find_collection, get_collection, has_role, require_role
from apps.authoring.actions.lifecycle import PLACING_SCOPES, place_skill
from apps.authoring.actions.propose import (
    BY_HAND,
    Proposal,
    Provenance,
    checked_note,
    is_highest_release,
    propose,
    waiting_changes,
)
from apps.authoring.edits import Candidate, Edit, attempts, merge_content, too_many_attempts
from apps.authoring.models import Change
from apps.authoring.outcomes import Outcome, WriteResult
from apps.authoring.uploads import describe_kept_files, file_effects, refuse_name_repair_clash, with_other_files
from apps.core.actor import Actor, Scope
from apps.core.errors import Conflict, Forbidden, Invalid, NotFound
from apps.core.events import recorded
from apps.publishing.actions import lock_skill, release_version
from apps.publishing.models import Release, Version
from apps.publishing.placement import Placement, may_serve_in, placement_for
from apps.publishing.releases import ReleaseLabel, find_same_release
from apps.publishing.selectors import get_skill_status, get_version, refuse_withdrawn, require_home_role
from apps.publishing.status import SkillStatus, State
from apps.versioning.models import Skill
from apps.versioning.names import create_skill, find_skill_by_name, name_taken, take_name
from apps.versioning.storage import revision_files
from skillnote.format.scan import FileScan
from skillnote.format.skill import SkillContent

UNSORTED = "unsorted"


def propose_skill(
    *, actor: Actor, content: SkillContent, collections: Sequence[str], note: str = "", provenance: Provenance = BY_HAND
) -> WriteResult:
    """Propose a skill under a name that is not in use. The first collection is its home. Missing ones are created."""
    actor.require(Scope.WRITE)
    if existing_home := find_collection(actor, _normalize_collection_names(collections)[0]):
        require_role(actor, existing_home, Role.EDITOR)
    candidate = Candidate(content)
    candidate.prepare(actor)
    with recorded():
        home, *links = get_or_create_collections(actor, collections)
        status = lock_or_create_skill(actor, content.name, home, links)
        waiting = [change.revision_id for change in waiting_changes(status.skill.pk)]
        if status.state in (State.LIVE, State.WITHDRAWN) or (waiting and candidate.digest not in waiting):
            raise name_taken(content.name)
        placement = Placement(link=tuple(link for link in links if link not in status.collections()))
        proposal = Proposal(candidate, placement, note=note, provenance=provenance)
        return propose(actor=actor, skill_status=status, proposal=proposal)


def propose_full_content(
    *,
    actor: Actor,
    content: SkillContent,
    home: Collection | Callable[[], Collection],
    note: str,
    provenance: Provenance,
    new_scans: dict[str, FileScan] | None = None,
) -> WriteResult:
    """Propose `content` as the whole of the skill that has its name, whether or not that skill exists yet.

    `home` may be a function that creates the collection. It runs in the skill's transaction, so a refusal leaves no
    collection behind. `new_scans` are the scans of files that the caller has already made.
    """
    sent = provenance.upload.sent if provenance.upload else content  # A preserved edit may rename the skill.
    candidate, existing = Candidate(content, new_scans or {}), find_skill_by_name(sent.name)
    if existing and not callable(home):
        _require_same_skill(actor, existing, sent.name, home)
    candidate.prepare(actor)
    with recorded():
        status = lock_or_create_skill(actor, sent.name, home() if callable(home) else home)
        refuse_name_repair_clash(status.skill, sent.name_repair, sent.digest)
        return propose(actor=actor, skill_status=status, proposal=Proposal(candidate, note=note, provenance=provenance))


def propose_edit(
    *,
    actor: Actor,
    name: str,
    edit: Edit,
    base_version: int | None = None,
    merge: bool = False,
    collections: Sequence[str] | None = None,
    note: str = "",
    provenance: Provenance = BY_HAND,
    seen_version: int | None = None,
    check_under_lock: Callable[[], None] = lambda: None,
    new_scans: dict[str, FileScan] | None = None,
) -> WriteResult:
    """Propose an edit to `base_version`, which defaults to the latest.

    If the base is no longer the latest, raise Conflict, or with `merge`, merge the edit into the latest. `seen_version`
    is the latest version that the author knew of, if that is not the base.
    """
    status = get_skill_status(actor, name)
    only_places = collections is not None and edit == Edit()
    scopes = PLACING_SCOPES if only_places else (Scope.WRITE,)
    require_home_role(actor, status, Role.EDITOR, *scopes)
    checked_note(note)
    for scans in attempts():
        scans.update(new_scans or {})
        before_lock, candidate = status, Candidate(_apply_edit(actor, status, edit, base_version, merge), scans)
        candidate.prepare(actor)
        with recorded():
            status = lock_skill(actor, before_lock.skill.pk)
            check_under_lock()
            if (status.number, status.state) != (before_lock.number, before_lock.state):
                continue
            if seen_version is None:
                seen_version = base_version or (0 if edit.replaces_text else status.number)
            proposal = Proposal(candidate, note=note, provenance=provenance, seen_version=seen_version)
            if collections is not None:
                placement = placement_for(actor, status, get_or_create_collections(actor, collections))
                if placement and status.revision and status.revision.digest == candidate.digest:
                    return place_skill(actor, status, placement, note)
                proposal = replace(proposal, placement=placement)
            return propose(actor=actor, skill_status=status, proposal=proposal)
    raise too_many_attempts()


def restore_version(
    *, actor: Actor, name: str, version: int | str, note: str = "", check_under_lock: Callable[[], None] = lambda: None
) -> WriteResult:
    """Propose an earlier version's files again. Unlike a rollback, this needs only an editor and is reviewed."""
    status = get_skill_status(actor, name)
    require_home_role(actor, status, Role.EDITOR, Scope.WRITE)
    earlier = get_version(actor, status, version)
    refuse_withdrawn(earlier.revision_id)
    edit = Edit(tree=revision_files(earlier.revision), as_plugin=earlier.revision.is_plugin)
    note = note or f"Restore version {earlier.number}"
    return propose_edit(
        actor=actor, name=name, edit=edit, note=note, seen_version=status.number, check_under_lock=check_under_lock
    )


def lock_or_create_skill(actor: Actor, name: str, home: Collection, links: Sequence[Collection] = ()) -> SkillStatus:
    """Lock the skill that has `name` in `home`, creating it if the name is free. It is about to enter `links`."""
    skill = find_skill_by_name(name)
    if skill is None and (created := create_skill(name, home)):
        lock_existing_collections([home, *links])
        return lock_skill(actor, created.pk)
    skill = skill or find_skill_by_name(name)
    if skill is None:
        raise name_taken(name)
    status = lock_skill(actor, skill.pk)
    _require_same_skill(actor, status.skill, name, home)
    if status.state in (State.UNPUBLISHED, State.ARCHIVED):
        take_name(status.skill, name)  # The name may have been released while we waited for the lock.
        lock_existing_collections([*status.collections(), *links])
    return status


def _require_same_skill(actor: Actor, skill: Skill, name: str, home: Collection) -> None:
    if skill.home_id != home.pk:
        is_known = has_role(actor, skill.home, Role.EDITOR)
        raise name_taken(name, f" by a skill whose home is {skill.home.name if is_known else 'another collection'}")
    if skill.name != name:
        raise name_taken(name, f": it is an old name of {skill.name}")


def _apply_edit(actor: Actor, status: SkillStatus, edit: Edit, base_version: int | None, merge: bool) -> SkillContent:
    name = status.skill.name
    if status.state is State.UNPUBLISHED:
        raise Conflict(f"{name} is waiting for its first approval; edit that change instead.", "NEVER_PUBLISHED")
    if status.state is State.ARCHIVED:
        raise Conflict(f"{name} is archived; unarchive it, or propose it anew.", "SKILL_ARCHIVED")
    if base_version in (None, status.number):
        return edit.apply_to(status.revision)
    # Whoever read the live version has not missed one, and their edit must still keep the pilot's.
    merge = merge or base_version == status.published_number
    if not merge or base_version is None:
        text = f"The edit is based on version {base_version}, but the latest is {status.number}."
        raise Conflict(text, "STALE_BASE", latest_version=status.number)
    base_revision = get_version(actor, status, base_version).revision
    base, shows_text = revision_files(base_revision), status.shows_text(actor, base_revision, status.revision)
    ours = edit.apply_to(base_revision)
    as_plugin = bool(ours.manifest or (status.revision and status.revision.is_plugin))
    return merge_content(base, ours.files, revision_files(status.revision), shows_text, as_plugin=as_plugin)


def _normalize_collection_names(names: Sequence[str]) -> list[str]:
    if not names:
        raise Invalid("Give at least one collection.")
    return list(dict.fromkeys(name.strip().lower() for name in names))


def get_or_create_collections(actor: Actor, names: Sequence[str]) -> list[Collection]:
    return list(dict.fromkeys(_get_or_create_collection(actor, name) for name in _normalize_collection_names(names)))


def _get_or_create_collection(actor: Actor, name: str) -> Collection:
    if collection := find_collection(actor, name):
        return collection
    if actor.collection_ids is None:
        with suppress(Conflict):
            return create_collection(actor=actor, name=name)
    # Either another request has just created it, or the actor cannot see it.
    return get_collection(actor, name)


def publish_release(
    *,
    actor: Actor,
    content: SkillContent,
    label: ReleaseLabel,
    collection_name: str | None = None,
    provenance: Provenance = BY_HAND,
    release_only: bool = False,
    check_under_lock: Callable[[], None] = lambda: None,
) -> WriteResult:
    """Release `content` under the skill of its name. A new skill goes in the given collection, or else in UNSORTED.

    New content is proposed, and on approval it goes live only if it is the highest stable release. A reviewer releases
    content that was approved before at once. The result's `release` is set whenever the release exists.
    """
    actor.require(Scope.WRITE)
    if _has_home_already(actor, content.name, collection_name):
        _get_release_home(actor, content.name, collection_name)  # Refuse before the slow scan.
    existing, kept_messages = find_skill_by_name(content.name) if content.is_lone_file else None, []
    if existing and has_role(actor, existing.home, Role.EDITOR):
        content = with_other_files(actor, get_skill_status(actor, content.name), content)
        kept_messages = describe_kept_files(content.files)
    candidate = Candidate(content)
    candidate.prepare(actor)
    with recorded():
        status = lock_or_create_skill(actor, content.name, _get_release_home(actor, content.name, collection_name))
        require_home_role(actor, status, Role.EDITOR, Scope.WRITE)
        check_under_lock()
        refuse_name_repair_clash(status.skill, content.name_repair, content.digest)
        if same_release := find_same_release(status, label, candidate.digest):
            return WriteResult(Outcome.UNCHANGED, status, release=same_release)
        if label.status == Release.Status.WITHDRAWN:
            require_home_role(actor, status, Role.REVIEWER, Scope.REVIEW)
        is_highest = not release_only and is_highest_release(status, label)
        if status.state is State.ARCHIVED and not is_highest:
            raise Conflict(f"{content.name} is archived; unarchive it first.", "SKILL_ARCHIVED")
        if version := _find_releasable_version(actor, status, candidate.digest, is_highest):
            release = release_version(actor=actor, name=content.name, version=version.number, label=label)
            return WriteResult(Outcome.RELEASED, lock_skill(actor, status.skill.pk), release=release)
        note = f"Release {label.name}"
        proposal = Proposal(candidate, note=note, provenance=provenance, release=label, release_only=release_only)
        result = propose(actor=actor, skill_status=status, proposal=proposal)
    alters_live = result.change is not None and result.change.kind == Change.Kind.CONTENT
    warnings = file_effects(result.change).warnings if alters_live else []
    return replace(result, messages=[*result.messages, *kept_messages, *warnings])


def _has_home_already(actor: Actor, name: str, collection_name: str | None) -> bool:
    """Return whether the home exists. If not, the release's transaction creates it, so a refusal leaves none."""
    if collection_name is None:
        return bool(find_skill_by_name(name) or find_collection(actor, UNSORTED))
    return find_collection(actor, collection_name) is not None


def _get_release_home(actor: Actor, name: str, collection_name: str | None) -> Collection:
    if collection_name is not None:
        return get_or_create_collections(actor, [collection_name])[0]
    if find_skill_by_name(name) is None:
        return _get_unsorted_collection(actor, name)
    status = get_skill_status(actor, name)
    require_home_role(actor, status, Role.EDITOR, Scope.WRITE)
    return status.skill.home


def _get_unsorted_collection(actor: Actor, name: str) -> Collection:
    """The original SkillNote's publishers name no collection, so use the one that its import uses for such skills."""
    try:
        (collection,) = get_or_create_collections(actor, [UNSORTED])
        require_role(actor, collection, Role.EDITOR)
    except (Forbidden, NotFound) as refusal:
        text = f"{name} is a new skill, and you may not add one to {UNSORTED}, so say which collection it goes in."
        raise Invalid(text, "COLLECTION_REQUIRED") from refusal
    return collection


def _find_releasable_version(actor: Actor, status: SkillStatus, digest: str, is_highest: bool) -> Version | None:
    """Return the approved version that the actor can release without review, or None.

    Making an earlier version the highest release would change what is live, so that has to be proposed.
    """
    if not (actor.has(Scope.REVIEW) and status.holds(Role.REVIEWER)) or status.state is State.ARCHIVED:
        return None
    version = status.skill.versions.filter(revision_id=digest).order_by("-number").first()
    if version is None or (is_highest and version.number != status.number):
        return None
    return version if all(may_serve_in(version, collection) for collection in status.collections()) else None
