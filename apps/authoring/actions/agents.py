"""The writes that an agent makes over MCP. They only ever propose, whatever scopes the agent's token has."""

from collections.abc import Callable
from dataclasses import replace

from apps.access.models import Role
from apps.authoring.actions.lifecycle import archive_skill
from apps.authoring.actions.propose import Provenance
from apps.authoring.actions.review import close_change
from apps.authoring.actions.revise import revise_change
from apps.authoring.actions.skills import propose_edit, propose_skill
from apps.authoring.edits import Edit, FileEdit
from apps.authoring.models import Change
from apps.authoring.outcomes import Outcome, WriteResult
from apps.authoring.selectors import changes
from apps.authoring.uploads import describe_kept_files, merge_waiting_edits, usable_last_upload
from apps.core.actor import Actor, Scope
from apps.core.errors import Conflict, Forbidden
from apps.core.selectors import site_settings
from apps.publishing.selectors import get_skill_status, require_home_role
from apps.versioning.storage import get_revision_file, revision_files
from skillnote.format.paths import SKILL_MD
from skillnote.format.skill import SkillContent
from skillnote.format.tree import File

MCP = "mcp"
_BY_AGENT = Provenance(MCP, is_senders_copy=True)
_ATTEMPTS = 5  # An agent may make several calls on one skill at the same time.

# Builds an edit. Its argument is a function that reads a file of the content being edited.
EditBuilder = Callable[[Callable[[str], File]], Edit]


def create_as_agent(*, actor: Actor, content: SkillContent, collection_name: str, note: str = "") -> WriteResult:
    """Propose a new skill. If the actor's own first proposal of it still waits, replace that SKILL.md instead."""
    actor = _limit_to_proposing(actor)
    own_change = _find_own_change(actor, content.name)
    if own_change and not own_change.base_version and own_change.skill.home.name == collection_name.strip().lower():
        edit = Edit(files={file.path: FileEdit(file) for file in content.files})
        result = propose_as_agent(actor=actor, name=content.name, editor=lambda read: edit, note=note)
        kept = describe_kept_files(revision_files(result.change.revision)) if result.change else []
        return replace(result, messages=[*result.messages, *kept])
    return propose_skill(actor=actor, content=content, collections=[collection_name], note=note, provenance=_BY_AGENT)


def propose_as_agent(*, actor: Actor, name: str, editor: EditBuilder, note: str = "") -> WriteResult:
    """Add an edit to the actor's own waiting change on the skill, or open a change on the latest version."""
    actor = _limit_to_proposing(actor)
    for _ in range(_ATTEMPTS - 1):
        try:
            return _try_edit(actor, name, editor, note)
        except Conflict as conflict:
            if conflict.code not in ("DIGEST_MISMATCH", "STALE_BASE", "CHANGE_NOT_OPEN"):
                raise
    return _try_edit(actor, name, editor, note)


def delete_as_agent(*, actor: Actor, name: str, note: str = "") -> WriteResult:
    """Propose to archive a skill. If it was never live, close the actor's own change and report UNCHANGED."""
    actor = _limit_to_proposing(actor)
    status = get_skill_status(actor, name)
    if status.publication is None and (own_change := _find_own_change(actor, status.skill.name)):
        closed = close_change(actor=actor, change_id=own_change.pk, reason="Its author took it back.")
        return WriteResult(Outcome.UNCHANGED, status, closed, ["the skill was never live, so its change was closed"])
    return archive_skill(actor=actor, name=name, note=note, provenance=Provenance(MCP))


def _limit_to_proposing(actor: Actor) -> Actor:
    """Return the actor without the scopes that could make a write take effect at once."""
    actor.require(Scope.WRITE)
    if not site_settings(actor).agents_author:
        raise Forbidden("On this site agents do not write skills; an admin has switched that off.", "AUTHORING_OFF")
    return replace(actor, scopes=actor.scopes - {Scope.REVIEW, Scope.ADMIN})


def _find_own_change(actor: Actor, name: str) -> Change | None:
    mine = changes(actor, Change.WAITING, skill=name).filter(author_id=actor.require_user(), kind=Change.Kind.CONTENT)
    return next((change for change in reversed(mine) if not change.release and not change.source), None)


def _try_edit(actor: Actor, name: str, editor: EditBuilder, note: str) -> WriteResult:
    status = get_skill_status(actor, name)
    require_home_role(actor, status, Role.EDITOR, Scope.WRITE)
    own_change = _find_own_change(actor, status.skill.name)
    paths_read: list[str] = []

    def read(path: str) -> File:
        paths_read.append(path)
        revision = own_change.revision if own_change else status.revision
        if revision is None:
            raise Conflict(f"{status.skill.name} is waiting for its first approval.", "NEVER_PUBLISHED")
        # An agent could learn hidden text a guess at a time, by seeing which patches match.
        if not status.shows_text(actor, revision, own_change.base_revision if own_change else None):
            text = f"{status.skill.name} was taken back, so its text cannot be read. Send whole files instead."
            raise Forbidden(text)
        return get_revision_file(revision, path)

    edit = editor(read)
    # A patch is made from the current files, but a whole file may come from a copy that the agent read long ago.
    is_whole_file = edit.replaces_text and not paths_read
    seen_version = 0 if is_whole_file else status.number
    if own_change:
        edit, sent, messages = _keep_others_edits(own_change, edit, is_whole_file)
        result = revise_change(
            actor=actor,
            change_id=own_change.pk,
            edit=edit,
            digest=own_change.revision_id,
            note=note or None,
            origin=MCP,
            seen_version=seen_version,
            sent=sent,
        )
        return replace(result, messages=[*result.messages, *messages])

    def require_no_own_change() -> None:
        """Refuse if a concurrent call has opened a change, so that two first calls do not open one each."""
        if _find_own_change(actor, status.skill.name):
            raise Conflict("Another call has just changed this skill; try again.", "STALE_BASE")

    return propose_edit(
        actor=actor,
        name=name,
        edit=edit,
        base_version=status.number,
        seen_version=seen_version,
        note=note,
        provenance=_BY_AGENT,
        check_under_lock=require_no_own_change,
    )


def _keep_others_edits(change: Change, edit: Edit, is_whole_file: bool) -> tuple[Edit, SkillContent | None, list[str]]:
    """Return the edit to make, the skill as the agent then knows it, and messages for the agent.

    An agent cannot read a waiting change, so a whole file that it sends lacks whatever a person has edited there.
    """
    known = usable_last_upload(change) or (change.revision if change.origin == MCP else change.base_revision)
    if known is None or known == change.revision:
        files = revision_files(change.revision)
        replaced = [file.path for file in files if file.path in edit.files] if is_whole_file and known is None else []
        messages = [f"it replaces the {path} that your waiting change had" for path in replaced]
        return edit, edit.apply_to(change.revision), messages
    files = revision_files(known)
    if not is_whole_file:
        removed = {path for path, file in edit.files.items() if file is None} - {SKILL_MD}
        return edit, Edit(tree=[file for file in files if file.path not in removed]).apply_to(known), []
    sent = edit.apply_to(known)
    merged, messages = merge_waiting_edits(change, files, sent, "Use patch, or ask the user to edit the change.")
    return Edit(tree=merged.files), sent, messages
