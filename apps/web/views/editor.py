"""The plain editor: one file's real text. When a save is refused, the page comes back with what was typed."""

from collections.abc import Callable
from typing import Any
from uuid import UUID

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from apps.access.models import Role
from apps.access.selectors import collections_for
from apps.authoring import actions
from apps.authoring.edits import Edit, FileEdit
from apps.authoring.outcomes import Written
from apps.authoring.selectors import change_file, get_change, publishes_at_once
from apps.core.actor import Actor, Scope
from apps.core.errors import Invalid, Refusal
from apps.publishing.selectors import get_standing, get_version, require_on_home
from apps.versioning.lines import text_of
from apps.versioning.revisions import file_of
from apps.web.forms import EditorForm, as_saved, cleaned
from apps.web.pages import go_to_outcome, page
from skillnote.format.paths import SKILL_MD
from skillnote.format.tree import File

_STARTER = """---
name: my-skill
description: What it does. Use when ...
---

# Steps

1.
"""


@page("GET", "POST")
def new_skill(request: HttpRequest, actor: Actor) -> HttpResponse:
    def save(fields: dict[str, Any]) -> Written:
        content = _edit(SKILL_MD, fields["text"], "").apply()
        return actions.propose_skill(
            actor=actor, content=content, collections=[fields["collection"]], note=fields["note"]
        )

    homes = list(collections_for(actor, Role.EDITOR).order_by("name").values_list("name", flat=True))
    start = {"text": _STARTER, "collection": request.GET.get("collection") or (homes[0] if len(homes) == 1 else "")}
    return _editor(request, save, start, title="New skill", path=SKILL_MD, homes=homes, is_new=True)


@page("GET", "POST")
def edit_skill(request: HttpRequest, actor: Actor, name: str) -> HttpResponse:
    standing, path = get_standing(actor, name), request.GET.get("path", SKILL_MD)
    require_on_home(actor, standing, Role.EDITOR, Scope.WRITE)

    def text_at(version: int | None) -> str:
        return _text(file_of(get_version(actor, standing, version or standing.number).revision, path))

    def save(fields: dict[str, Any]) -> Written:
        base = fields["base_version"]
        edit = _edit(path, fields["text"], text_at(base))
        return actions.propose_edit(
            actor=actor, name=name, edit=edit, base_version=base, merge=True, note=fields["note"]
        )

    start = {"text": text_at(None) if request.method != "POST" else "", "base_version": standing.number}
    publishes = publishes_at_once(actor, standing)
    return _editor(request, save, start, title=f"Edit {standing.skill.name}", path=path, publishes=publishes)


@page("GET", "POST")
def edit_change(request: HttpRequest, actor: Actor, change_id: UUID) -> HttpResponse:
    gate, path = get_change(actor, change_id), request.GET.get("path", SKILL_MD)
    require_on_home(actor, gate.standing, Role.EDITOR, Scope.WRITE)
    text = _text(change_file(actor, gate, path))

    def save(fields: dict[str, Any]) -> Written:
        edit = _edit(path, fields["text"], text)
        return actions.revise_change(
            actor=actor, change_id=change_id, edit=edit, digest=fields["digest"], note=fields["note"]
        )

    start = {"text": text, "digest": gate.change.revision_id, "note": gate.change.note}
    title, publishes = f"Edit the change to {gate.change.skill.name}", publishes_at_once(actor, gate.standing)
    return _editor(request, save, start, title=title, path=path, publishes=publishes)


def _editor(
    request: HttpRequest, save: Callable[[dict[str, Any]], Written], start: dict[str, Any], **context: Any
) -> HttpResponse:
    if request.method != "POST":
        return render(request, "web/editor.html", {**context, "values": start})
    try:
        return go_to_outcome(request, save(cleaned(EditorForm(request.POST))))
    except Refusal as refusal:
        values = request.POST.dict()
        if marked := refusal.details.get("conflicts", {}).get(context["path"]):
            values.update(text=marked, base_version=start["base_version"])
        context.update(values=values, refusal=refusal, has_markers=bool(marked))
        return render(request, "web/editor.html", context, status=refusal.status)


def _text(file: File) -> str:
    text = text_of(file)
    if text is None:
        raise Invalid(f"{file.path} is binary or too large to edit here; push the folder instead.")
    return text


def _edit(path: str, typed: str, original: str) -> Edit:
    return Edit(files={path: FileEdit(File.from_bytes(path, as_saved(typed, original)))})
