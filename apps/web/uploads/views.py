"""The ways to add a skill without writing one: uploading files, and adding a starter."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from django import forms
from django.conf import settings
from django.contrib import messages
from django.core.files.uploadedfile import UploadedFile
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from apps.access.selectors import find_collection, may_create_collections
from apps.authoring import actions
from apps.authoring import starters as shipped
from apps.authoring.available_actions import proposable_names
from apps.authoring.selectors import library as library_of
from apps.core.actor import Actor
from apps.core.errors import Forbidden, Invalid, Refusal
from apps.core.forms import cleaned
from apps.publishing.status import SkillStatus
from apps.web.pages import page, redirect_to_outcome, render_page, upload_page, wants_fragment
from skillnote.format.errors import Message
from skillnote.format.find import DiskSearch, FoundSkill, find_in_file
from skillnote.format.paths import slugify
from skillnote.format.skill import Kind

_CREATED = "The private collection {} was created, with you as its owner."


class _UploadForm(forms.Form):
    collection = forms.CharField(max_length=200)
    note = forms.CharField(required=False)
    plugins = forms.BooleanField(required=False)
    only_skills = forms.BooleanField(required=False)  # The sender has seen what that leaves behind.


@upload_page("GET", "POST")
def upload(request: HttpRequest, actor: Actor) -> HttpResponse:
    homes = proposable_names(actor)
    home = request.POST.get("collection") or request.GET.get("collection") or (homes[0] if len(homes) == 1 else "")
    context: dict[str, Any] = {"homes": homes, "home": home, "may_create": may_create_collections(actor)}
    context["collection"] = find_collection(actor, home)
    if request.method == "POST":
        try:
            context.update(_push_uploads(request, actor))
        except Refusal as refusal:
            if not wants_fragment(request):
                raise
            context["upload_refusal"] = refusal  # Only the results are replaced, so the chosen files stay in the form.
    return render_page(request, "uploads/upload.html", context, fragment="uploads/results.html")


def _push_uploads(request: HttpRequest, actor: Actor) -> dict[str, Any]:
    fields, uploads = cleaned(_UploadForm(request.POST)), request.FILES.getlist("files")
    if not uploads:
        raise Invalid("Choose a Markdown file, a folder or a ZIP.", field="files")
    home, search = fields["collection"].lower(), DiskSearch(plugins=fields["plugins"])
    # With a script, the chosen files stay in the form. So the page can ask before it splits a plugin.
    may_ask = wants_fragment(request) and not (fields["plugins"] or fields["only_skills"])
    if may_ask and (split := _find_split_plugins(uploads)):
        return {"split_plugins": split, "asks": True}
    with _errors_on_collection_field():
        results = actions.push_skills(
            actor=actor, collection_name=home, found=_find_skills(uploads, search), create=True, note=fields["note"]
        )
    return {
        "results": results,
        "totals": Counter(result.outcome for result in results).most_common(),
        "skipped": search.skipped,
        "split_plugins": search.left_behind(),
        "has_plugins": any(result.kind is Kind.PLUGIN for result in results),
        "created": _CREATED.format(home) if any(result.created_collection for result in results) else "",
    }


def _find_skills(uploads: list["UploadedFile[bytes]"], search: DiskSearch) -> Iterator[FoundSkill]:
    for sent in uploads:
        assert sent.file is not None
        # `as_folder` drops private files such as .env, which `skillnote push` would not have sent.
        yield from find_in_file(sent.name or "upload.zip", sent.file, settings.LIMITS, search, as_folder=True)


def _find_split_plugins(uploads: list["UploadedFile[bytes]"]) -> list[Message]:
    search = DiskSearch()
    for _ in _find_skills(uploads, search):
        pass
    return search.left_behind()


@contextmanager
def _errors_on_collection_field() -> Iterator[None]:
    """Attach refusals about names and rights to the collection field, the only field that they can concern here."""
    try:
        yield
    except Refusal as refusal:
        if isinstance(refusal, Forbidden) or refusal.code.startswith("COLLECTION_"):
            refusal.field = "collection"
        raise


@page("GET", "POST")
def starters(request: HttpRequest, actor: Actor) -> HttpResponse:
    if request.method != "POST":
        return render(request, "uploads/starters.html", starters_context(request, actor))
    content = shipped.get_starter(request.POST.get("starter", ""))
    home = cleaned(_UploadForm(request.POST))["collection"].lower()
    is_new = find_collection(actor, home) is None
    with _errors_on_collection_field():
        result = actions.propose_skill(actor=actor, content=content, collections=[home], note="Add a starter skill")
    if is_new:
        messages.info(request, _CREATED.format(home))
    return redirect_to_outcome(request, result)


def starters_context(request: HttpRequest, actor: Actor) -> dict[str, Any]:
    homes = proposable_names(actor)
    present = library_of(actor, state="any").filter(name__in=shipped.starters())
    states = {skill.name: SkillStatus(skill).state for skill in present}
    return {
        "starters": [(content, states.get(name)) for name, content in shipped.starters().items()],
        "homes": homes,
        "home": request.GET.get("collection") or (homes[0] if homes else slugify(f"{actor.name} skills")),
    }
