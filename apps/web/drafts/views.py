"""The endpoints that the editor's script calls, and the pages that list and show a user's drafts."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from functools import cached_property, wraps
from typing import Any
from urllib.parse import quote
from uuid import UUID

from django import forms
from django.conf import settings
from django.contrib import messages
from django.core.files.uploadedfile import UploadedFile
from django.http import HttpRequest, HttpResponse, HttpResponseBase, JsonResponse
from django.shortcuts import redirect, render
from django.template.loader import render_to_string
from django.urls import reverse

from apps.api.files import archive_response, file_response
from apps.api.json import parse_json
from apps.authoring import actions, drafts
from apps.authoring.actions import drafts as draft_actions
from apps.authoring.actions.drafts import EditorState
from apps.authoring.draft_advice import check_draft_files
from apps.authoring.drafts import DraftBase, Overlay, read_draft, sign_file_receipt, summarise_drafts
from apps.authoring.edits import MAX_NAMED_CONFLICTS, FileEdit
from apps.authoring.models import Draft
from apps.authoring.quota import unapproved_bytes
from apps.authoring.selectors import get_draft
from apps.core.actor import Actor
from apps.core.errors import Invalid, NotFound, Refusal, Unauthenticated
from apps.core.forms import cleaned, edited_fields
from apps.versioning.diff import read_text
from apps.versioning.merge import FileConflict, has_conflict_marks
from apps.web.drafts.editor import editor_url, inline_texts, return_to_editor
from apps.web.errors import form_page_url
from apps.web.images import inline_image_finder
from apps.web.markdown import excerpt_from_line
from apps.web.pages import View, page, paginate, redirect_to_outcome, upload_page
from apps.web.skills.files import markdown_preview
from skillnote.format.limits import human_size
from skillnote.format.lint import estimate_tokens
from skillnote.format.paths import compose_unicode
from skillnote.format.tree import CHUNK_BYTES, File

_MAX_COUNT = 2**31 - 2


class _TabStateForm(forms.Form):
    user = forms.IntegerField(required=False)
    skill = forms.UUIDField(required=False)
    version = forms.IntegerField(required=False)
    change = forms.UUIDField(required=False)
    digest = forms.CharField(required=False)
    as_plugin = forms.BooleanField(required=False)
    collection = forms.CharField(required=False)
    path = forms.CharField(required=False, strip=False)


class _SaveForm(forms.Form):
    draft = forms.UUIDField()
    writer = forms.UUIDField()
    sequence = forms.IntegerField(min_value=1, max_value=_MAX_COUNT)
    seen = forms.IntegerField(min_value=0, max_value=_MAX_COUNT)
    note = forms.CharField(required=False)


class _PreviewForm(forms.Form):
    line = forms.IntegerField(required=False, min_value=1)  # For a long text, this is the first visible line.


class _FinishForm(forms.Form):
    draft = forms.UUIDField()
    sequence = forms.IntegerField(required=False, min_value=0, max_value=_MAX_COUNT)


class _NoteForm(forms.Form):
    note = forms.CharField(required=False)


@dataclass(frozen=True)
class _TabState:
    """What an editor tab sends: the draft's base, its edits on top of that, the open file and the collection."""

    base: DraftBase
    overlay: Overlay
    path: str
    home_name: str

    @cached_property
    def files(self) -> list[File]:
        return self.base.with_overlay(self.overlay)

    @property
    def open_text(self) -> str:
        return next((read_text(file) for file in self.files if file.path == self.path), None) or ""


def _editor_endpoint(handler: Callable[[HttpRequest, Actor, _TabState], dict[str, Any]]) -> View:
    """Decorate a view that receives the tab's `_TabState` and returns a dict. Results and refusals become JSON."""

    @upload_page("POST")
    @wraps(handler)
    def view(request: HttpRequest, actor: Actor) -> HttpResponse:
        try:
            fields = cleaned(_TabStateForm(request.POST))
            if fields["user"] not in (None, actor.user_id):
                raise Unauthenticated("Someone else is signed in here now.")
            base = _requested_base(actor, fields)
            entries = parse_json(request.POST.get("files", "{}"))
            overlay = _parse_overlay(actor, base, entries, request.FILES.getlist("upload"))
            state = _TabState(base, overlay, compose_unicode(fields["path"]), fields["collection"])
            return JsonResponse(handler(request, actor, state))
        except Refusal as refusal:
            return JsonResponse(refusal.as_json(), status=refusal.status)

    return view


def _requested_base(actor: Actor, fields: dict[str, Any]) -> DraftBase:
    base = drafts.find_draft_base(actor, fields["skill"], fields["version"], fields["change"], fields["digest"])
    return replace(base, as_plugin=fields["as_plugin"])


def _parse_overlay(actor: Actor, base: DraftBase, entries: Any, uploads: list["UploadedFile[bytes]"]) -> Overlay:
    """Parse the edits. A path maps to null (deleted), or to `executable` and `text`, `source` or `upload`."""
    if not isinstance(entries, dict) or not all(isinstance(entry, dict | None) for entry in entries.values()):
        raise Invalid("The files are not as the editor sends them.")
    sources = {str(entry["source"]) for entry in entries.values() if entry and "source" in entry}
    known = drafts.resolve_file_sources(actor, base, sources)
    known |= {f"upload {upload.name}": _file_from_upload(upload) for upload in uploads}

    def edit(path: str, entry: dict[str, Any]) -> FileEdit:
        if isinstance(text := entry.get("text"), str):
            return FileEdit(File.from_bytes(path, text.encode()), entry.get("executable") is True)
        source = f"upload {entry['upload']}" if "upload" in entry else str(entry.get("source"))
        if source not in known:
            raise Invalid(f"{path} is no longer stored. Delete it, and add it again.")
        return FileEdit(known[source], entry.get("executable") is True)

    return {compose_unicode(path): None if entry is None else edit(path, entry) for path, entry in entries.items()}


def _file_from_upload(upload: "UploadedFile[bytes]") -> File:
    return File("", upload.size or 0, False, lambda: upload.chunks(CHUNK_BYTES))


@_editor_endpoint
def save(request: HttpRequest, actor: Actor, state: _TabState) -> dict[str, Any]:
    fields = cleaned(_SaveForm(request.POST))
    snapshot = EditorState(draft_id=fields.pop("draft"), overlay=state.overlay, home_name=state.home_name, **fields)
    draft = draft_actions.autosave_draft(actor=actor, base=state.base, snapshot=snapshot)
    address, uploads = editor_url(draft), request.FILES.getlist("upload")
    receipts = {upload.name: sign_file_receipt(actor, state.base, _file_from_upload(upload)) for upload in uploads}
    return {"draft": draft.pk, "address": address, "receipts": receipts}


@_editor_endpoint
def check(request: HttpRequest, actor: Actor, state: _TabState) -> dict[str, Any]:
    advice = check_draft_files(state.base, state.files, {state.path, *state.overlay})
    subject = {"content": advice.content, "skill": state.base.skill_status.skill if state.base.skill_status else None}
    return {
        "remarks": [asdict(remark) for remark in advice.remarks],
        "unscanned": advice.unscanned,
        "overlap": render_to_string("drafts/overlap.html", subject, request).strip(),
        "tokens": estimate_tokens(state.open_text),
        "publishes": not advice.blocks and drafts.goes_live_unreviewed(actor, state.base, state.home_name),
        "news": state.base.news,
    }


@_editor_endpoint
def preview(request: HttpRequest, actor: Actor, state: _TabState) -> dict[str, Any]:
    urls = {file.path: f"?path={quote(file.path)}" for file in state.files}
    line = cleaned(_PreviewForm(request.POST))["line"]
    text = excerpt_from_line(state.open_text, line) if line else state.open_text
    rendered = markdown_preview(text, urls, state.path, inline_image_finder(state.files))
    rendered["frontmatter"] = []  # The editor already shows the frontmatter beside the preview.
    return {"html": render_to_string("skills/preview.html", {"preview": rendered})}


@page("GET")
def file(request: HttpRequest, actor: Actor, source: str) -> HttpResponseBase:
    fields = cleaned(_TabStateForm(request.GET))
    for stored in drafts.resolve_file_sources(actor, _requested_base(actor, fields), {source}).values():
        return file_response(stored.moved(fields["path"] or "file"))
    raise NotFound("The draft has no such file.")


@page("GET")
def draft_list(request: HttpRequest, actor: Actor) -> HttpResponse:
    page_obj = paginate(request, drafts.started_drafts(actor))
    rows = [
        (summary, editor_url(summary.draft) if summary.is_editable else reverse("draft", args=[summary.draft.pk]))
        for summary in summarise_drafts(actor, list(page_obj))
    ]
    storage = {"used": human_size(unapproved_bytes(actor)), "limit": human_size(settings.MAX_UNAPPROVED_BYTES)}
    return render(request, "drafts/drafts.html", {"page": page_obj, "rows": rows, "storage": storage})


@page("GET")
def draft_page(request: HttpRequest, actor: Actor, draft_id: UUID) -> HttpResponse:
    """Show a draft read-only. This also works for a draft that its owner may no longer edit."""
    draft = get_draft(actor, draft_id)
    (summary,), readable = summarise_drafts(actor, [draft]), read_draft(actor, draft)
    texts = {file.path: text for file, text in inline_texts(readable.changed_files, "", {})}
    context = {
        "summary": summary,
        "readable": readable,
        "files": [(file, texts.get(file.path)) for file in readable.changed_files],
        "deleted": [path for path, edit in readable.overlay.items() if edit is None],
        "editor_url": editor_url(draft) if summary.is_editable else "",
    }
    return render(request, "drafts/draft.html", context)


@page("GET")
def download(request: HttpRequest, actor: Actor, draft_id: UUID) -> HttpResponseBase:
    return archive_response(read_draft(actor, get_draft(actor, draft_id)).all_files, "draft.zip")


@page("POST")
def copy(request: HttpRequest, actor: Actor, draft_id: UUID) -> HttpResponse:
    copied = draft_actions.copy_draft_to_new_skill(actor=actor, draft_id=draft_id)
    messages.info(request, "This is a copy. Give it a name and a collection. The first draft stays in your drafts.")
    return redirect(editor_url(copied))


@page("POST")
def free_storage(request: HttpRequest, actor: Actor) -> HttpResponse:
    before = unapproved_bytes(actor)
    actions.free_storage(actor=actor)
    messages.info(request, f"That freed {human_size(max(before - unapproved_bytes(actor), 0))}.")
    return redirect("drafts")


@page("POST")
def finish(request: HttpRequest, actor: Actor) -> HttpResponse:
    """Propose, merge or discard a saved draft. Any refusal leads back to the draft."""
    fields = cleaned(_FinishForm(request.POST))
    draft, step = get_draft(actor, fields["draft"]), request.POST.get("step", "propose")
    path = request.POST.get("path", "")
    try:
        if step == "discard":
            return _discard(request, actor, draft, fields["sequence"])
        if step == "edit-existing":
            draft_actions.turn_draft_into_edit(actor=actor, draft_id=draft.pk)
            messages.info(request, "This draft is now an edit of that skill. Nothing is sent yet.")
        elif conflicts := _merge_upstream(request, actor, draft):
            path = conflicts[0].path
        elif get_draft(actor, draft.pk).change_id != draft.change_id:
            messages.warning(request, "Nothing is sent yet. This draft will be a new change: check it, and send it.")
        elif step == "propose":
            note = _edited_note(request, draft)
            return redirect_to_outcome(request, actions.propose_draft(actor=actor, draft_id=draft.pk, note=note))
    except Refusal as refusal:
        if not drafts.may_edit_draft(actor, draft):
            messages.error(request, "Nothing was done. Your draft is kept.")
            return redirect("draft", draft.pk)
        return return_to_editor(request, get_draft(actor, draft.pk), refusal, path)
    return redirect(editor_url(get_draft(actor, draft.pk), path))


def _discard(request: HttpRequest, actor: Actor, draft: Draft, sequence: int | None) -> HttpResponse:
    actions.discard_draft(actor=actor, draft_id=draft.pk, sequence=sequence)
    messages.info(request, "The draft is discarded.")
    if form_page_url(request).partition("?")[0] == reverse("drafts") or not drafts.may_edit_draft(actor, draft):
        return redirect("drafts")
    if draft.change_id:
        return redirect("change", draft.change_id)
    return redirect("skill", draft.skill.name) if draft.skill else redirect("library")


def _edited_note(request: HttpRequest, draft: Draft) -> str | None:
    """Return the note to save, keeping someone else's later edit unless this user changed the field too."""
    if draft.change is None or "note" not in request.POST:
        return None
    note: str = edited_fields(_NoteForm(request.POST), {"note": draft.change.note}).get("note", draft.change.note)
    return note


def _merge_upstream(request: HttpRequest, actor: Actor, draft: Draft) -> list[FileConflict]:
    news = drafts.get_draft_base(actor, draft).news
    conflicts = draft_actions.merge_draft(actor=actor, draft_id=draft.pk) if news else []
    if conflicts:
        paths = ", ".join(conflict.path for conflict in conflicts[:MAX_NAMED_CONFLICTS])
        details = (f"{item.summary} {_conflict_advice(item)}".strip() for item in conflicts[:MAX_NAMED_CONFLICTS])
        text = f"{news} It conflicts with your work in {paths}, so nothing was sent. {' '.join(details)}"
        has_marks = any(has_conflict_marks(conflict.shown) for conflict in conflicts)
        messages.warning(request, text + " Choose what to keep where both sides are shown." * has_marks)
    elif news:
        messages.info(request, f"{news} Your work was merged with it, with no conflict.")
    return conflicts


def _conflict_advice(conflict: FileConflict) -> str:
    name = "It has your name for it, which its menu can change. " if conflict.other_path else ""
    if conflict.only_names_differ:
        return f"{name}It holds the edits of both sides."
    if has_conflict_marks(conflict.shown):
        return name
    if conflict.ours and conflict.theirs:
        return f"{name}It is not text, so yours is kept. “Undo all changes” on {conflict.theirs.path} brings theirs."
    return "The file is kept. Delete it if it should go."
