"""Saving, merging and proposing drafts.

A draft reaches no agent and nothing is derived from it, so saving one records no event. The editor's autosaves may
arrive late, twice, or from two tabs, and none of them may lose what was typed.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from uuid import UUID, uuid5

from django.conf import settings
from django.db import transaction
from django.db.models import F
from django.utils import timezone

from apps.access.models import Role
from apps.access.selectors import get_collection, require_role
from apps.authoring import drafts
from apps.authoring.actions.propose import checked_note
from apps.authoring.actions.revise import revise_change
from apps.authoring.actions.skills import propose_edit, propose_skill
from apps.authoring.drafts import DraftBase, Overlay
from apps.authoring.edits import Edit, FileEdit
from apps.authoring.kinds import makes_plugin
from apps.authoring.models import Change, Draft, DraftFile
from apps.authoring.outcomes import Outcome, WriteResult
from apps.authoring.quota import FILE_ROW_BYTES, RECORD_BYTES, store_files, tree_overhead_bytes
from apps.authoring.selectors import draft_files, get_draft
from apps.core.actor import Actor, Scope
from apps.core.errors import Conflict, Forbidden, Invalid, NotFound, clean_text, convert_format_errors
from apps.publishing.selectors import get_skill_status, get_version, require_home_role
from apps.versioning.diff import by_path
from apps.versioning.merge import FileConflict, has_conflict_marks, merge_trees
from apps.versioning.storage import revision_files
from skillnote.format.paths import compose_unicode
from skillnote.format.tree import File, check_tree


@transaction.atomic
def create_draft(
    *,
    actor: Actor,
    skill_name: str | None = None,
    collection_name: str | None = None,
    files: Mapping[str, FileEdit | None] | None = None,
) -> Draft:
    """Create a draft on top of a skill's latest version, or a draft of a new skill for a collection."""
    draft = Draft(owner_id=actor.require_user())
    if skill_name is not None and collection_name is None:
        status = get_skill_status(actor, skill_name)
        require_home_role(actor, status, Role.EDITOR, Scope.WRITE)
        draft.skill, draft.collection = status.skill, status.skill.home
        draft.base_version = get_version(actor, status, status.number).number
    elif collection_name is not None and skill_name is None:
        draft.collection = get_collection(actor, collection_name)
        actor.require(Scope.WRITE)
        require_role(actor, draft.collection, Role.EDITOR)
    else:
        raise Invalid("Name either a skill to edit or a collection for a new one.")
    store_files(actor, (), RECORD_BYTES)
    draft.save()
    return save_draft(actor=actor, draft_id=draft.pk, files=files) if files else draft


@transaction.atomic
def save_draft(
    *,
    actor: Actor,
    draft_id: UUID,
    files: Mapping[str, FileEdit | None],
    sequence: int | None = None,
    base_version: int | None = None,
) -> Draft:
    """Save edits to a draft's files. Only paths and sizes are checked, so the text need not be a valid skill.

    With `sequence`, raise Conflict instead of overwriting a newer save. Pass `base_version` once a conflict with that
    version is resolved.
    """
    draft = get_draft(actor, draft_id)
    if base_version is not None:
        if base_version and (draft.skill is None or draft.change):
            raise Invalid("The draft of a new skill, or of a change, has no base version.")
        if not base_version and draft.base_version:
            raise Invalid("The draft of a skill needs a base version.")
        draft.base_version = base_version
    row = Draft.objects.filter(pk=draft.pk, **({} if sequence is None else {"sequence": sequence}))
    saved = {"base_version": draft.base_version, "writer": None, "updated_at": timezone.now()}
    if not row.update(sequence=F("sequence") + 1, **saved):
        raise Conflict("The draft was saved elsewhere since you loaded it.", "STALE_DRAFT")
    overlay = draft_files(actor, draft)
    for path, edit in ((compose_unicode(path), edit) for path, edit in files.items()):
        earlier = overlay.get(path) or FileEdit()
        executable = earlier.executable if edit is None or edit.executable is None else edit.executable
        overlay[path] = FileEdit(edit.content or earlier.content, executable) if edit else None
    in_base = {file.path for file in drafts.get_draft_base(actor, draft).files}
    overlay = {path: edit for path, edit in overlay.items() if edit or path in in_base}
    if missing := [path for path, edit in overlay.items() if edit and not edit.content and path not in in_base]:
        raise Invalid(f"The draft has no file {missing[0]}.")
    contents = [edit.content.moved(path) for path, edit in overlay.items() if edit and edit.content]
    with convert_format_errors():
        check_tree(contents, settings.LIMITS)
    store_files(actor, contents, len(overlay) * FILE_ROW_BYTES)
    _save_overlay(draft, overlay)
    return get_draft(actor, draft_id)


def discard_draft(*, actor: Actor, draft_id: UUID, sequence: int | None = None) -> None:
    """Delete a draft. With `sequence`, raise Conflict if it was saved since, for example by another tab."""
    row = Draft.objects.filter(pk=get_draft(actor, draft_id).pk)
    if sequence is None:
        row.delete()
    elif not row.filter(sequence=sequence).delete()[0]:
        raise Conflict("The draft was saved elsewhere since you loaded it, so it was not discarded.", "STALE_DRAFT")


@transaction.atomic
def copy_draft_to_new_skill(*, actor: Actor, draft_id: UUID) -> Draft:
    """Copy all that `actor` may read of a draft into a draft of a new skill, which has no collection yet."""
    draft = get_draft(actor, draft_id)
    readable = drafts.read_draft(actor, draft)
    files, as_plugin = readable.all_files, draft.as_plugin or bool(readable.base and readable.base.is_plugin)
    store_files(actor, files, tree_overhead_bytes(len(files)))
    copy = Draft.objects.create(owner_id=actor.require_user(), note=readable.note, as_plugin=as_plugin)
    _save_overlay(copy, DraftBase().overlay_for(files))
    return copy


def propose_draft(*, actor: Actor, draft_id: UUID, note: str | None = None) -> WriteResult:
    """Propose a draft, merged with whatever went live meanwhile. The draft is kept if that is refused.

    `note` defaults to the draft's note. If that is empty and the draft edits a change, the change keeps its own note.
    """
    draft = get_draft(actor, draft_id)
    base, edit = drafts.get_draft_base(actor, draft), Edit(files=draft_files(actor, draft), as_plugin=draft.as_plugin)
    note = draft.note or None if note is None else note
    _refuse_new_conflict_marks(base, edit.files)
    if draft.change_id:
        digest = draft.base_revision_id
        result = revise_change(actor=actor, change_id=draft.change_id, edit=edit, digest=digest, note=note)
    elif draft.skill:
        name, base_version = draft.skill.name, draft.base_version
        result = propose_edit(actor=actor, name=name, edit=edit, base_version=base_version, merge=True, note=note or "")
    else:
        result = _propose_new_skill(actor, edit, drafts.draft_home_name(actor, draft), note or "")
    # A save that arrived meanwhile was not proposed, so the draft is kept in that case.
    Draft.objects.filter(pk=draft.pk, sequence=draft.sequence).delete()
    return result


def _propose_new_skill(actor: Actor, edit: Edit, home: str, note: str) -> WriteResult:
    if not home:
        raise Invalid("Choose a collection for the skill.", field="collection")
    content, note = edit.apply(), checked_note(note)
    existing = drafts.find_editable_base(actor, content.name)
    live = existing.skill_status if existing else None
    if live and live.revision and (live.revision.digest, live.skill.home.name) == (content.digest, home.lower()):
        return WriteResult(Outcome.UNCHANGED, live)  # Another tab has sent the same draft.
    try:
        return propose_skill(actor=actor, content=content, collections=[home], note=note)
    except (Invalid, Forbidden, NotFound) as refusal:
        refusal.field = "collection"  # The content and the note are valid, so only the collection can be at fault.
        raise


def _refuse_new_conflict_marks(base: DraftBase, overlay: Overlay) -> None:
    before = by_path(base.files)
    for path, edit in overlay.items():
        is_marked = edit and edit.content and has_conflict_marks(edit.content)
        if is_marked and not (path in before and has_conflict_marks(before[path])):
            text = f"{path} still has conflict markers. Keep the lines that you want, and remove the rest."
            raise Invalid(text, path=path)


@dataclass(frozen=True)
class EditorState:
    """Everything that one editor tab has changed, so that only its newest save matters."""

    draft_id: UUID
    writer: UUID
    sequence: int  # Starts at `seen`, and goes up with each edit.
    seen: int  # The draft's sequence when the tab was opened.
    overlay: Overlay
    note: str = ""
    home_name: str = ""


def autosave_draft(*, actor: Actor, base: DraftBase, snapshot: EditorState) -> Draft:
    """Save a tab's work, creating the draft if needed. If another tab saved it meanwhile, save a second draft.

    `base` must have been fetched for the same actor.
    """
    actor.require(Scope.WRITE)
    owner_id, files = actor.require_user(), base.with_overlay(snapshot.overlay)
    note, home_name = checked_note(snapshot.note), clean_text(snapshot.home_name, "collection", 200)
    with convert_format_errors():
        check_tree(files, settings.LIMITS)
    overlay = base.overlay_for(files)
    _store_overlay_files(actor, overlay)
    with transaction.atomic():
        draft = _lock_draft_for_tab(owner_id, snapshot)
        if draft.writer == snapshot.writer and draft.sequence >= snapshot.sequence:
            return draft
        draft.writer, draft.sequence, draft.note = snapshot.writer, snapshot.sequence, note
        if draft.collection is None or draft.collection.name != home_name:
            draft.collection, draft.home_name = None, home_name
        _save_on_base(draft, base, overlay)
    return draft


def _lock_draft_for_tab(owner_id: int, snapshot: EditorState) -> Draft:
    draft_id = snapshot.draft_id
    while True:
        draft, is_new = Draft.objects.select_for_update().get_or_create(pk=draft_id, defaults={"owner_id": owner_id})
        is_up_to_date = draft.writer == snapshot.writer or draft.sequence == snapshot.seen
        if is_new or (draft.owner_id == owner_id and is_up_to_date):
            return draft
        draft_id = uuid5(draft_id, str(snapshot.writer))  # A retry finds the same second draft.


@transaction.atomic
def merge_draft(*, actor: Actor, draft_id: UUID) -> list[FileConflict]:
    """Merge a draft with the latest content of its skill or change, and return the files that conflict.

    A conflicting text file then holds both sides between markers. Any other stays as the draft had it, unless the draft
    had deleted it. The draft of a change that has ended becomes a draft of the skill, or of a new skill if none went
    live.
    """
    Draft.objects.select_for_update().filter(pk=draft_id).first()
    draft = get_draft(actor, draft_id)
    old = drafts.get_draft_base(actor, draft)
    if old.skill_status is None or not old.news:
        return []
    old_files, change = old.files, old.gate.change if old.gate else None
    if change and change.is_waiting:
        new = drafts.base_from_change(actor, change.pk)
    else:
        new = drafts.base_from_version(actor, old.skill_status) if old.skill_status.latest else DraftBase()
        draft.home_name = old.skill_status.skill.home.name
        if change and (change.state != Change.State.APPROVED or new.skill_status is None):
            # The change never went live, so its edits now count as the draft's own.
            old_files = revision_files(change.base_revision)
            draft.note = draft.note or change.note
            draft.as_plugin = makes_plugin(change)
    merge = merge_trees(old_files, old.with_overlay(draft_files(actor, draft)), new.files)
    _move_to_base(actor, draft, new, merge.files_to_resolve)
    return merge.details


@transaction.atomic
def turn_draft_into_edit(*, actor: Actor, draft_id: UUID) -> None:
    """Turn the draft of a new skill into an edit of the skill that has its name, keeping that skill's other files."""
    Draft.objects.select_for_update().filter(pk=draft_id).first()
    draft = get_draft(actor, draft_id)
    base = drafts.find_base_with_same_name(actor, draft)
    if base is None:
        raise Conflict("No skill that you can edit has this draft's name.", field="name")
    _move_to_base(actor, draft, base, base.with_overlay(draft_files(actor, draft)))


def _move_to_base(actor: Actor, draft: Draft, base: DraftBase, files: Sequence[File]) -> None:
    overlay = base.overlay_for(files)
    _store_overlay_files(actor, overlay)
    draft.writer, draft.sequence = None, draft.sequence + 1
    _save_on_base(draft, replace(base, as_plugin=draft.as_plugin), overlay)


def _store_overlay_files(actor: Actor, overlay: Overlay) -> None:
    files = (edit.content for edit in overlay.values() if edit and edit.content)
    store_files(actor, files, tree_overhead_bytes(len(overlay)))


def _save_on_base(draft: Draft, base: DraftBase, overlay: Overlay) -> None:
    draft.skill = base.skill_status.skill if base.skill_status else None
    draft.change, draft.base_revision = (base.gate.change, base.revision) if base.gate else (None, None)
    draft.base_version, draft.as_plugin = base.version, base.as_plugin
    draft.save()
    _save_overlay(draft, overlay)


def _save_overlay(draft: Draft, overlay: Overlay) -> None:
    """Replace the draft's files. The caller has checked the rights and stored the blobs."""
    draft.files.all().delete()
    rows = []
    for path, edit in overlay.items():
        sha256 = edit.content.sha256 if edit and edit.content else None
        rows.append(DraftFile(draft=draft, path=path, blob_id=sha256, executable=edit.executable if edit else None))
    DraftFile.objects.bulk_create(rows)
