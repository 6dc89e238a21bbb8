"""Changing a change. Either way its approvals are void, and it is reviewed again."""

from collections.abc import Mapping
from uuid import UUID

from apps.access.models import Role
from apps.authoring.actions.propose import checked_note, put_content, require_usable
from apps.authoring.actions.settle import end_change, settle
from apps.authoring.candidate import Candidate
from apps.authoring.edits import Edit, FileEdit, merged_content
from apps.authoring.gate import Gate
from apps.authoring.models import Change
from apps.authoring.outcomes import Outcome, Written
from apps.authoring.selectors import lock_change, reach_change, shows_change_text
from apps.core.actor import Actor, Scope
from apps.core.errors import Conflict
from apps.core.events import recorded
from apps.publishing.selectors import require_on_home
from apps.publishing.standing import State
from apps.versioning.names import release_names, take_name
from apps.versioning.revisions import files_of


def revise_change(
    *, actor: Actor, change_id: UUID, edit: Edit, digest: str | None = None, note: str | None = None
) -> Written:
    """Apply `edit` to a waiting change. With `digest`, refuse if someone else has edited it meanwhile."""
    seen = reach_change(actor, change_id, Scope.WRITE)
    candidate = _revised(actor, seen, edit, digest)
    candidate.prepare()
    with recorded():
        gate = lock_change(actor, change_id, Scope.WRITE)
        change = gate.change
        if (change.revision_id, change.state) != (seen.change.revision_id, seen.change.state):
            candidate = _revised(actor, gate, edit, digest)
        if note is not None and checked_note(note) != change.note:
            change.note = checked_note(note)
        elif candidate.digest == change.revision_id:
            return settle(actor, gate, candidate.messages)
        return _replace_content(actor, gate, candidate, contributes=True, keep_base=True)


def rebase_change(
    *, actor: Actor, change_id: UUID, resolutions: Mapping[str, FileEdit | None] | None = None
) -> Written:
    """Merge a change onto the latest version. `resolutions` gives the files that conflict, as they should be."""
    scopes = (Scope.WRITE,) if resolutions else (Scope.WRITE, Scope.REVIEW)
    seen = reach_change(actor, change_id, *scopes)
    candidate = _rebased(actor, seen, resolutions or {})
    candidate.prepare()
    with recorded():
        gate = lock_change(actor, change_id, *scopes)
        if _inputs(gate) != _inputs(seen):
            candidate = _rebased(actor, gate, resolutions or {})
        # A clean merge writes nothing new, so the reviewer who asks for it may still approve.
        return _replace_content(actor, gate, candidate, contributes=bool(resolutions), keep_base=False)


def _inputs(gate: Gate) -> tuple[object, ...]:
    return (gate.change.revision_id, gate.change.base_version, gate.change.state, gate.standing.number)


def _revised(actor: Actor, gate: Gate, edit: Edit, digest: str | None) -> Candidate:
    require_on_home(actor, gate.standing, Role.EDITOR, Scope.WRITE)
    gate.require_waiting()
    if gate.change.kind != Change.Kind.CONTENT:
        raise Conflict(f"This change is about the skill's {gate.change.kind}, and has no content to edit.")
    if digest is not None:
        gate.require_digest(digest)
    return Candidate(edit.apply(files_of(gate.change.revision)))


def _rebased(actor: Actor, gate: Gate, resolutions: Mapping[str, FileEdit | None]) -> Candidate:
    require_on_home(actor, gate.standing, Role.EDITOR, Scope.WRITE, Scope.REVIEW)
    gate.require_waiting()
    if not gate.needs_rebase:
        raise Conflict("The change is already on top of the latest version.", "UP_TO_DATE")
    change, standing = gate.change, gate.standing
    base, ours, theirs = (files_of(side) for side in (change.base_revision, change.revision, standing.revision))
    shows_text = shows_change_text(actor, gate) and standing.shows_text(actor, standing.revision)
    return Candidate(merged_content(base, ours, theirs, shows_text, resolutions))


def _replace_content(actor: Actor, gate: Gate, candidate: Candidate, contributes: bool, keep_base: bool) -> Written:
    change, standing = gate.change, gate.standing
    if change.kind == Change.Kind.CONTENT:
        require_usable(candidate, standing)
        is_latest = standing.revision is not None and standing.revision.digest == candidate.digest
        if is_latest and not change.placement and standing.state is not State.ARCHIVED:
            end_change(actor, gate, Change.State.CLOSED, "The latest version already has this content.")
            return Written(Outcome.UNCHANGED, standing, change)
        if standing.state is State.UNPUBLISHED and candidate.content.name != standing.skill.name:
            # No project can have pinned a name that never went live.
            release_names(standing.skill)
            take_name(standing.skill, candidate.content.name)
    return put_content(actor, change, standing, candidate, contributes, keep_base)
