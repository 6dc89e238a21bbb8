"""The buttons on a skill's page and in its history."""

from collections.abc import Callable
from functools import wraps

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect

from apps.authoring import actions as authoring
from apps.authoring.edits import Edit
from apps.authoring.outcomes import Outcome, Written
from apps.core.actor import Actor
from apps.core.errors import Invalid
from apps.publishing import actions as publishing
from apps.publishing.selectors import get_standing
from apps.publishing.standing import Standing, State
from apps.web.forms import cleaned
from apps.web.pages import View, flashing_refusals, go_to_outcome, page


class _Form(forms.Form):
    reason = forms.CharField(required=False)
    collection = forms.CharField(required=False)
    name = forms.CharField(required=False, max_length=200)
    version = forms.CharField(required=False)


Fields = dict[str, str]


def _button(act: Callable[[HttpRequest, Actor, str, Fields], HttpResponse]) -> View:

    @page("POST")
    @wraps(act)
    def view(request: HttpRequest, actor: Actor, name: str) -> HttpResponse:
        name = get_standing(actor, name).skill.name
        with flashing_refusals(request):
            return act(request, actor, name, cleaned(_Form(request.POST)))
        return redirect("skill", name)

    return view


def _done(request: HttpRequest, written: Written, text: str) -> HttpResponse:
    if written.is_waiting:
        return go_to_outcome(request, written)
    messages.success(request, "Nothing changed: it was so already." if written.outcome is Outcome.UNCHANGED else text)
    return redirect("skill", written.standing.skill.name)


def _say_if_served(request: HttpRequest, standing: Standing, text: str) -> HttpResponse:
    if standing.state is State.LIVE:
        messages.success(request, f"{text} Version {standing.number} is live.")
    else:
        messages.warning(request, f"{text} No agent receives the skill yet, as it is still {standing.state}.")
    return redirect("skill", standing.skill.name)


@_button
def rename(request: HttpRequest, actor: Actor, name: str, fields: Fields) -> HttpResponse:
    if not fields["name"]:
        raise Invalid("Give the new name.")
    edit = Edit(name=fields["name"])
    return go_to_outcome(request, authoring.propose_edit(actor=actor, name=name, edit=edit, note=fields["reason"]))


@_button
def move(request: HttpRequest, actor: Actor, name: str, fields: Fields) -> HttpResponse:
    written = authoring.move_skill(actor=actor, name=name, collection_name=fields["collection"])
    return _done(request, written, f"Moved to {written.standing.skill.home.name}.")


@_button
def link(request: HttpRequest, actor: Actor, name: str, fields: Fields) -> HttpResponse:
    written = authoring.link_skill(actor=actor, name=name, collection_name=fields["collection"])
    return _done(request, written, f"Linked into {fields['collection']}, whose readers now receive it.")


@_button
def unlink(request: HttpRequest, actor: Actor, name: str, fields: Fields) -> HttpResponse:
    written = authoring.unlink_skill(actor=actor, name=name, collection_name=fields["collection"])
    response = _done(request, written, f"Unlinked from {fields['collection']}.")
    return response if written.standing.role else redirect("library")


@_button
def archive(request: HttpRequest, actor: Actor, name: str, fields: Fields) -> HttpResponse:
    written = authoring.archive_skill(actor=actor, name=name, note=fields["reason"])
    return _done(request, written, "Archived. Every agent loses it on its next sync; its history stays.")


@_button
def unarchive(request: HttpRequest, actor: Actor, name: str, fields: Fields) -> HttpResponse:
    return _say_if_served(request, publishing.unarchive_skill(actor=actor, name=name), "Unarchived.")


@_button
def withdraw(request: HttpRequest, actor: Actor, name: str, fields: Fields) -> HttpResponse:
    version = fields["version"] or None
    after = publishing.withdraw(actor=actor, name=name, reason=fields["reason"], version=version)
    if after.state is State.LIVE:
        messages.success(request, f"Version {version} is withdrawn, even for agents that pin it.")
        return redirect("history", name)
    messages.success(request, "Withdrawn. Every agent loses it on its next sync.")
    return redirect("skill", name)


@_button
def reinstate(request: HttpRequest, actor: Actor, name: str, fields: Fields) -> HttpResponse:
    before, version = get_standing(actor, name), fields["version"] or None
    if version is None and before.publication and before.publication.withdrawn_at is None:
        version = str(before.number)
    after = publishing.reinstate(actor=actor, name=name, reason=fields["reason"], version=version)
    return _say_if_served(request, after, f"Version {version} is reinstated." if version else "Reinstated.")


@_button
def roll_back(request: HttpRequest, actor: Actor, name: str, fields: Fields) -> HttpResponse:
    version = fields["version"]
    after, moved = publishing.roll_back(actor=actor, name=name, version=version, reason=fields["reason"])
    text = f"Rolled back to version {version}." if moved else f"Nothing changed: it already matches version {version}."
    return _say_if_served(request, after, text)


@_button
def restore(request: HttpRequest, actor: Actor, name: str, fields: Fields) -> HttpResponse:
    written = authoring.restore_version(actor=actor, name=name, version=fields["version"], note=fields["reason"])
    return go_to_outcome(request, written)
