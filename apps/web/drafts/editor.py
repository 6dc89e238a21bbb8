"""The editor's page. Its script is in `static/js/editor/`, and calls the endpoints in `views.py`."""

import re
from typing import Any
from uuid import UUID, uuid4, uuid5

from django.conf import settings
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse

from apps.access.models import Role
from apps.access.selectors import find_collection
from apps.authoring import drafts, selectors
from apps.authoring.available_actions import proposable_names
from apps.authoring.drafts import DraftBase, Overlay, get_draft_base, started_drafts
from apps.authoring.gate import Gate
from apps.authoring.models import Change, Draft
from apps.authoring.starters import templates
from apps.core.actor import Actor, Scope
from apps.core.errors import Conflict, Invalid, Refusal, convert_format_errors
from apps.publishing.managed import is_managed_elsewhere
from apps.publishing.selectors import get_skill_status, require_home_role
from apps.publishing.status import State
from apps.versioning.diff import MAX_TEXT_BYTES, read_text
from apps.web.pages import page
from skillnote.format.document import split_document
from skillnote.format.limits import MIB
from skillnote.format.lint import DESCRIPTION_CHARS
from skillnote.format.paths import MAX_NAME_CHARS, SKILL_MD
from skillnote.format.tree import File

# Text that is embedded in the page can be opened offline. Other files are fetched on demand.
_MAX_INLINE_BYTES = MIB
_MAX_INLINE_FILES = 40
_REFUSAL_KEY = "editor_refusal"
_FIELD_IN_MESSAGE = re.compile(r"(?:the|no usable|duplicate key) `?(name|description)\b")


@page("GET")
def new_skill(request: HttpRequest, actor: Actor) -> HttpResponse:
    if response := _redirect_if_draft_moved(request, actor):
        return response
    query, homes = request.GET, proposable_names(actor)
    # Links made for the original SkillNote use `collections`, which may be a comma-separated list.
    home = query.get("collection") or query.get("collections", "").partition(",")[0]
    draft = _requested_draft(request, actor, skill=None)
    others = started_drafts(actor).filter(skill=None)
    return _render_editor(
        request,
        actor,
        DraftBase(as_plugin=bool(draft and draft.as_plugin)),
        draft,
        title="New skill",
        home=drafts.draft_home_name(actor, draft) if draft else home or (homes[0] if len(homes) == 1 else ""),
        start=None if draft else _prefilled_files(request),
        other_drafts=(others.exclude(pk=draft.pk) if draft else others).count(),
    )


@page("GET")
def edit_skill(request: HttpRequest, actor: Actor, name: str) -> HttpResponse:
    if response := _redirect_if_draft_moved(request, actor):
        return response
    status = get_skill_status(actor, name)
    if not status.holds(Role.EDITOR) and (own_draft := started_drafts(actor).filter(skill=status.skill).first()):
        return redirect("draft", own_draft.pk)
    require_home_role(actor, status, Role.EDITOR, Scope.WRITE)
    waiting = selectors.changes(actor, Change.WAITING).filter(skill=status.skill, kind=Change.Kind.CONTENT)
    if status.state is State.UNPUBLISHED and (first := waiting.first()):
        return redirect(reverse("edit_change", args=[first.pk], query=request.GET))
    draft = _draft_to_resume(request, actor, skill=status.skill, change=None)
    if status.state is State.ARCHIVED and draft is None:
        raise Conflict(f"{status.skill.name} is archived. Unarchive it to edit it.")
    base = get_draft_base(actor, draft) if draft else drafts.base_from_version(actor, status)
    own_change = waiting.filter(author_id=actor.require_user()).last()
    return _render_editor(request, actor, base, draft, title=f"Edit {status.skill.name}", own_change=own_change)


@page("GET")
def edit_change(request: HttpRequest, actor: Actor, change_id: UUID) -> HttpResponse:
    if response := _redirect_if_draft_moved(request, actor):
        return response
    base = drafts.base_from_change(actor, change_id)
    assert base.gate is not None
    gate, change = base.gate, base.gate.change
    if draft := _draft_to_resume(request, actor, change=change):
        base = get_draft_base(actor, draft)
    elif change.state == Change.State.APPROVED:
        messages.info(request, "That change has been approved, so this is the skill's latest version.")
        return redirect("edit_skill", change.skill.name)
    elif not change.is_waiting:
        return _reopen(request, actor, gate)
    if change.kind not in (Change.Kind.CONTENT, Change.Kind.RELEASE):
        raise Conflict(f"This change is about the skill's {change.kind}, and has no content to edit.")
    return _render_editor(request, actor, base, draft, title=f"Edit the change to {change.skill.name}", change=change)


def _reopen(request: HttpRequest, actor: Actor, gate: Gate) -> HttpResponse:
    """Open an ended change as a new draft. The first save stores it, under a fixed id that a later visit finds."""
    change = gate.change
    draft_id = uuid5(change.pk, str(actor.user_id))
    if draft := selectors.drafts(actor).filter(pk=draft_id).first():
        return redirect(editor_url(draft))
    base, overlay = drafts.reopen_change(actor, gate)
    title, home = f"Edit {change.revision.name} again", change.skill.home.name
    return _render_editor(request, actor, base, None, home, unsaved=(draft_id, overlay), title=title, ended=change)


def return_to_editor(request: HttpRequest, draft: Draft, refusal: Refusal, path: str) -> HttpResponse:
    """Redirect to the draft, which holds the user's text, and pass the refusal to that page in the session."""
    error_path, text = refusal.details.get("path"), f"{refusal.message.removesuffix('.')}. Your draft is kept."
    match = _FIELD_IN_MESSAGE.search(refusal.message) if error_path == SKILL_MD else None
    field = match[1] if match else "name" if refusal.code == "SKILL_SLUG_EXISTS" else refusal.field
    if field not in ("name", "description", "note", *([] if draft.skill else ["collection"])):
        field = ""
    line = refusal.details.get("line")
    request.session[_REFUSAL_KEY] = {"draft": str(draft.pk), "field": field, "message": text, "line": line}
    return redirect(editor_url(draft, error_path or path))


def _redirect_if_draft_moved(request: HttpRequest, actor: Actor) -> HttpResponse | None:
    """Redirect if the URL's draft now belongs on another page or cannot be edited, as after a bookmark or Back."""
    draft = _requested_draft(request, actor)
    if draft is None:
        return None
    if not drafts.may_edit_draft(actor, draft):
        return redirect("draft", draft.pk)
    url = editor_url(draft, request.GET.get("path", ""))
    return None if url.partition("?")[0] == request.path else redirect(url)


def editor_url(draft: Draft, path: str = "") -> str:
    query = {"draft": str(draft.pk), **({"path": path} if path else {})}
    if draft.change_id:
        return reverse("edit_change", args=[draft.change_id], query=query)
    if draft.skill:
        return reverse("edit_skill", args=[draft.skill.name], query=query)
    return reverse("new_skill", query=query)


def _draft_id(request: HttpRequest) -> UUID | None:
    try:
        return UUID(request.GET["draft"]) if request.GET.get("draft") else None
    except ValueError as error:
        raise Invalid("The address names a draft by something that is not its id.") from error


def _requested_draft(request: HttpRequest, actor: Actor, **subject: Any) -> Draft | None:
    draft_id = _draft_id(request)
    return selectors.drafts(actor).filter(pk=draft_id, **subject).first() if draft_id else None


def _draft_to_resume(request: HttpRequest, actor: Actor, **subject: Any) -> Draft | None:
    return _requested_draft(request, actor, **subject) or started_drafts(actor).filter(**subject).first()


def _prefilled_files(request: HttpRequest) -> dict[str, str]:
    query = request.GET
    files = dict(templates().get(query.get("template", ""), templates()["plain"]))
    document = split_document(files[SKILL_MD])
    with convert_format_errors():
        for key in ("name", "description"):
            if value := query.get(key, "").strip():
                document = document.with_text_value(key, value, settings.LIMITS)
    if content := query.get("content"):
        return {SKILL_MD: content if content.startswith("---") else document.with_body(content).text}
    return files | {SKILL_MD: document.text}


def _render_editor(
    request: HttpRequest,
    actor: Actor,
    base: DraftBase,
    draft: Draft | None,
    home: str = "",
    start: dict[str, str] | None = None,
    unsaved: tuple[UUID, Overlay] | None = None,
    **context: Any,
) -> HttpResponse:
    """Render the editor. `unsaved` gives the id and the files of a draft that is not stored yet."""
    new_id = (_draft_id(request) if base.skill_status is None else None) or uuid4()
    draft_id, overlay = (draft.pk, selectors.draft_files(actor, draft)) if draft else unsaved or (new_id, {})
    was_refused = request.session.get(_REFUSAL_KEY, {}).get("draft") == str(draft_id)
    refused = request.session.pop(_REFUSAL_KEY) if was_refused else {}
    files, base_hashes = base.with_overlay(overlay), {file.sha256 for file in base.files}
    change = base.gate.change if base.gate else None
    main = base.main_path(files)
    path = request.GET.get("path") or (change.conflicts[0] if change and change.conflicts else main)
    if main != SKILL_MD and refused.get("field") in ("name", "description"):
        refused["field"] = ""  # A plugin has these in its manifest, and not in fields of their own.

    def entry(file: File) -> dict[str, Any]:
        source = file.sha256 if file.sha256 in base_hashes else drafts.sign_file_receipt(actor, base, file)
        return {"source": source, "size": file.size, "executable": file.executable}

    files_by_path = {file.path: file for file in files}
    state = {
        "subject": {
            "user": actor.user_id,
            "skill": base.skill_status.skill.pk if base.skill_status else "",
            "version": base.version or "",
            "change": change.pk if change else "",
            "digest": base.revision.digest if change and base.revision else "",
            "as_plugin": base.as_plugin or "",
        },
        "draft": draft_id,
        "writer": uuid4(),
        "sequence": draft.sequence if draft else 0,
        "isSaved": draft is not None,
        "base": [(file.path, entry(file)) for file in base.files],
        "overlay": [(path, entry(files_by_path[path]) if path in files_by_path else None) for path in overlay],
        "start": start,
        "texts": {entry(file)["source"]: text for file, text in inline_texts(files, path, overlay, main)},
        "main": main,
        "path": path,
        "line": None if refused.get("field") else refused.get("line"),
        "changeNote": change.note if change else "",
        "home": base.skill_status.skill.home.name if base.skill_status else "",
        "templates": templates() if base.skill_status is None else {},
        "limits": {"file": settings.LIMITS.file_bytes, "text": MAX_TEXT_BYTES},
    }
    note_source, is_name_refused = change or context.get("ended"), refused.get("field") == "name"
    destination = base.skill_status.skill.home if base.skill_status else find_collection(actor, home)
    context.update(
        state=state,
        skill_status=base.skill_status,
        base=base,
        is_plugin=main != SKILL_MD,
        draft=draft,
        home=home,
        homes=proposable_names(actor),
        note=(draft.note if draft else "") or (note_source.note if note_source else ""),
        refused=refused,
        same_name_base=drafts.find_base_with_same_name(actor, draft) if draft and is_name_refused else None,
        managed=destination if destination and is_managed_elsewhere(actor, destination) else None,
        publishes=drafts.goes_live_unreviewed(actor, base, home),
        max_lengths={"name": MAX_NAME_CHARS, "description": DESCRIPTION_CHARS},
    )
    return render(request, "drafts/editor.html", context)


def inline_texts(files: list[File], open_path: str, edited: Overlay, main: str = SKILL_MD) -> list[tuple[File, str]]:
    """Return the files to embed in the page, with their text: `main` and the open file first, then edited ones."""
    left, texts = _MAX_INLINE_BYTES, []
    ordered = sorted(files, key=lambda file: (file.path not in (main, open_path), file.path not in edited))
    for file in ordered[:_MAX_INLINE_FILES]:
        if file.path == main or file.size <= left:  # The page fetches other files when they are opened.
            left -= file.size
            if (text := read_text(file)) is not None:
                texts.append((file, text))
    return texts
