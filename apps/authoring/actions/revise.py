"""Editing and rebasing a waiting change. Both void its approvals, so that it is reviewed again."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from uuid import UUID

from apps.access.models import Role
from apps.authoring.actions.advance import ALREADY_LATEST, advance_change, end_change, lock_change
from apps.authoring.actions.propose import checked_note, remember_upload, require_usable_content, set_change_content
from apps.authoring.edits import Candidate, Edit, FileEdit, attempts, merge_content, too_many_attempts
from apps.authoring.gate import Gate
from apps.authoring.models import Change
from apps.authoring.outcomes import Outcome, WriteResult
from apps.authoring.selectors import get_change, require_change_access, shows_change_text
from apps.core.actor import Actor, Scope
from apps.core.errors import Conflict, Invalid
from apps.core.events import recorded
from apps.publishing.managed import refuse_managed_elsewhere
from apps.publishing.selectors import require_home_role
from apps.publishing.status import State
from apps.versioning.diff import by_path, compare
from apps.versioning.merge import has_conflict_marks
from apps.versioning.names import release_names, take_name
from apps.versioning.storage import revision_files
from skillnote.format.skill import SkillContent


def revise_change(
    *,
    actor: Actor,
    change_id: UUID,
    edit: Edit,
    digest: str | None = None,
    note: str | None = None,
    origin: str = "",
    seen_version: int | None = None,
    sent: SkillContent | None = None,
) -> WriteResult:
    """Apply `edit` to a waiting change. With `digest`, raise Conflict if someone else has edited it meanwhile.

    An edit resolves a file's conflict if it changes the file and leaves no conflict marks. For `sent`, see
    `set_change_content`.
    """
    revised = partial(_revised_content, actor, edit=edit, digest=digest)
    with _lock_with_candidate(actor, change_id, [Scope.WRITE], revised) as (gate, candidate):
        change = gate.change
        if sent:
            remember_upload(actor, change, gate.skill_status, sent)
            change.save(update_fields=["last_upload"])
        if note is not None and checked_note(note) != change.note:
            change.note = checked_note(note)
        elif candidate.digest == change.revision_id:
            return advance_change(actor, gate, candidate.messages)
        change.origin = origin or change.origin
        if change.conflicts:
            edited = {diff.path for diff in compare(revision_files(change.revision), candidate.content.files)}
            change.conflicts = _unresolved_paths(change, candidate, edited)
        seen_version = change.base_version if seen_version is None else seen_version
        return _replace_content(actor, gate, candidate, seen_version, contributes=True, keep_base=True)


def accept_conflicted_files(*, actor: Actor, change_id: UUID, digest: str, paths: Collection[str]) -> WriteResult:
    """Resolve conflicts by accepting the files as the change has them. This is for conflicts that marks cannot show."""
    unchanged = partial(_revised_content, actor, edit=Edit(), digest=digest)
    with _lock_with_candidate(actor, change_id, [Scope.WRITE], unchanged) as (gate, candidate):
        change = gate.change
        if not_in_conflict := set(paths) - set(change.conflicts):
            raise Invalid(f"{min(not_in_conflict)} has no conflict to resolve.")
        change.conflicts = _unresolved_paths(change, candidate, paths)
        if marked := set(paths) & set(change.conflicts):
            raise Conflict(f"{min(marked)} still holds conflict marks; edit them out.", "MERGE_CONFLICT")
        return _replace_content(actor, gate, candidate, change.base_version, contributes=True, keep_base=True)


def _unresolved_paths(change: Change, candidate: Candidate, decided: Collection[str]) -> list[str]:
    files = by_path(candidate.content.files)
    return [
        path for path in change.conflicts if path not in decided or (path in files and has_conflict_marks(files[path]))
    ]


def rebase_change(
    *, actor: Actor, change_id: UUID, resolutions: Mapping[str, FileEdit | None] | None = None
) -> WriteResult:
    """Merge a change onto the latest version. `resolutions` holds the resolved content of the files that conflict."""
    scopes = (Scope.WRITE,) if resolutions else (Scope.WRITE, Scope.REVIEW)
    rebased = partial(_rebased_content, actor, resolutions=resolutions or {})
    with _lock_with_candidate(actor, change_id, scopes, rebased) as (gate, candidate):
        # Whoever resolves a conflict has been shown the latest version.
        seen_version = gate.skill_status.number if resolutions else gate.change.base_version
        # A clean merge contributes nothing, so a reviewer who asks for it may still approve.
        return _replace_content(actor, gate, candidate, seen_version, contributes=bool(resolutions), keep_base=False)


@contextmanager
def _lock_with_candidate(
    actor: Actor, change_id: UUID, scopes: Sequence[Scope], build_content: Callable[[Gate], SkillContent]
) -> Iterator[tuple[Gate, Candidate]]:
    """Build and scan new content, and then lock the change in a transaction. Start again if it moved in between."""
    for new_scans in attempts():
        require_change_access(actor, change_id, *scopes)
        before_lock = get_change(actor, change_id)
        candidate = Candidate(build_content(before_lock), new_scans)
        candidate.prepare(actor)
        with recorded():
            gate = lock_change(actor, change_id, *scopes)
            if _candidate_inputs(gate) == _candidate_inputs(before_lock):
                yield gate, candidate
                return
    raise too_many_attempts()


def _candidate_inputs(gate: Gate) -> tuple[object, ...]:
    return (gate.change.revision_id, gate.change.base_version, gate.change.state, gate.skill_status.number)


def _revised_content(actor: Actor, gate: Gate, edit: Edit, digest: str | None) -> SkillContent:
    require_home_role(actor, gate.skill_status, Role.EDITOR, Scope.WRITE)
    refuse_managed_elsewhere(actor, gate.skill_status.skill.home)
    gate.require_waiting()
    if gate.change.kind not in Change.WITH_CONTENT:
        raise Conflict(f"This change is about the skill's {gate.change.kind}, and has no content to edit.")
    if digest is not None:
        gate.require_digest(digest)
    return edit.apply_to(gate.change.revision)


def _rebased_content(actor: Actor, gate: Gate, resolutions: Mapping[str, FileEdit | None]) -> SkillContent:
    require_home_role(actor, gate.skill_status, Role.EDITOR, Scope.WRITE, Scope.REVIEW)
    if resolutions:  # A clean rebase is not an edit.
        refuse_managed_elsewhere(actor, gate.skill_status.skill.home)
    gate.require_waiting()
    if not gate.needs_rebase:
        raise Conflict("The change is already on top of the latest version.", "UP_TO_DATE")
    change, status = gate.change, gate.skill_status
    base, ours, theirs = (revision_files(side) for side in (change.base_revision, change.revision, status.revision))
    if change.release and not resolutions:
        return Edit().apply_to(change.revision)  # A release keeps its publisher's exact files, so only its base moves.
    shows_text = shows_change_text(actor, gate) and status.shows_text(actor, status.revision)
    as_plugin = any(side and side.is_plugin for side in (change.revision, status.revision))
    return merge_content(base, ours, theirs, shows_text, resolutions, as_plugin)


def _replace_content(
    actor: Actor, gate: Gate, candidate: Candidate, seen_version: int, contributes: bool, keep_base: bool
) -> WriteResult:
    change, status = gate.change, gate.skill_status
    if change.kind in Change.WITH_CONTENT:
        require_usable_content(candidate, status)
        is_latest = status.revision is not None and status.revision.digest == candidate.digest
        changes_nothing = is_latest and not change.conflicts and status.state is not State.ARCHIVED
        if changes_nothing and change.release:
            change.kind = Change.Kind.RELEASE
        elif changes_nothing and not change.placement:
            end_change(actor, gate, Change.State.CLOSED, ALREADY_LATEST)
            return WriteResult(Outcome.UNCHANGED, status, change)
        if candidate.content.name != status.skill.name and not status.was_ever_served():
            # No project can have pinned a name that never went live.
            release_names(status.skill)
            take_name(status.skill, candidate.content.name)
        if change.release and candidate.content.name != status.skill.name and change.kind == Change.Kind.RELEASE:
            raise Invalid("A release that does not go live cannot rename its skill.")
    if contributes and candidate.digest != change.revision_id:
        change.provenance = None  # No commit holds the edited content.
    return set_change_content(
        actor, change, status, candidate, seen_version, contributes=contributes, keep_base=keep_base
    )
