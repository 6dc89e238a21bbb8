from typing import Any

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render

from apps.access import actions
from apps.access.actions.consent import needs_consent
from apps.access.models import Collection, Role, Visibility
from apps.access.policy import policy_of, site_default
from apps.access.rights import may_create_collections, owned_collection
from apps.access.selectors import get_collection, readable_collections
from apps.authoring.actions import delete_collection
from apps.authoring.library import containing, library
from apps.authoring.models import Change
from apps.authoring.selectors import changes
from apps.core.actor import Actor
from apps.core.errors import Conflict, Forbidden, Invalid, Refusal
from apps.evals.selectors import model_in_use
from apps.publishing.standing import Standing
from apps.publishing.summaries import summaries
from apps.web.forms import cleaned
from apps.web.pages import page, page_of, render_page


class NewCollectionForm(forms.Form):
    name = forms.CharField()
    description = forms.CharField(required=False)
    visibility = forms.CharField(required=False, empty_value=None)


class GeneralForm(forms.Form):
    description = forms.CharField(required=False)
    visibility = forms.CharField()
    is_default = forms.BooleanField(required=False)
    max_offline_hours = forms.IntegerField(required=False)

    def clean_max_offline_hours(self) -> int:
        return self.cleaned_data["max_offline_hours"] or 0


class PolicyForm(forms.Form):
    required_approvals = forms.IntegerField()
    allow_self_approval = forms.BooleanField(required=False)
    require_eval = forms.BooleanField(required=False)
    allow_model = forms.BooleanField(required=False)


class RenameForm(forms.Form):
    name = forms.CharField()


@page("GET")
def collections(request: HttpRequest, actor: Actor) -> HttpResponse:
    shown = page_of(request, readable_collections(actor, request.GET.get("q", "")))
    context = {"page": shown, "rows": summaries(actor, list(shown)), "may_create": may_create_collections(actor)}
    return render_page(request, "web/collections/all.html", context, fragment="web/collections/rows.html")


@page("GET", "POST")
def new_collection(request: HttpRequest, actor: Actor) -> HttpResponse:
    if not may_create_collections(actor):
        raise Forbidden("On this site only admins create collections.")
    context: dict[str, Any] = {"values": request.POST or {"visibility": Visibility.PRIVATE}, "policy": site_default()}
    if request.method != "POST":
        return render(request, "web/collections/new.html", context)
    try:
        fields = cleaned(NewCollectionForm(request.POST))
        name = fields.pop("name")
        created = actions.create_collection(actor=actor, name=name, chosen=actions.CollectionSettings(**fields))
    except (Conflict, Invalid) as refusal:
        return render_page(request, "web/collections/new.html", context, refusal)
    messages.success(request, f"You own {created.name}. Add its first skill, or its members.")
    return redirect("collection", created.name)


@page("GET")
def collection(request: HttpRequest, actor: Actor, name: str) -> HttpResponse:
    found = get_collection(actor, name)
    if name != found.name:
        return redirect("collection", found.name)
    (summary,) = summaries(actor, [found])
    shown = page_of(request, library(actor, found).filter(containing(request.GET.get("q", ""))))
    context = {
        "collection": found,
        "summary": summary,
        "page": shown,
        "standings": [Standing(skill) for skill in shown],
        "policy": policy_of(found),
        "is_editor": summary.role >= Role.EDITOR,
        "waiting": changes(actor, Change.WAITING, found.name).count(),
    }
    return render_page(request, "web/collections/collection.html", context, fragment="web/collections/skill_rows.html")


def _settings_page(
    request: HttpRequest,
    actor: Actor,
    found: Collection,
    typed: dict[str, Any] | None = None,
    refusal: Refusal | None = None,
) -> HttpResponse:
    shown = (*GeneralForm.base_fields, "name", "allow_model")
    values = {name: getattr(found, name) for name in shown} | policy_of(found).as_json()
    context = {
        "collection": found,
        "values": values | (typed or {}),
        "site_policy": site_default(),
        "model": model_in_use(actor),
        "needs_consent": needs_consent(found),
    }
    return render_page(request, "web/collections/settings.html", context, refusal)


def _save(request: HttpRequest, actor: Actor, name: str, form: forms.Form) -> HttpResponse:
    """A refusal comes back on the page, with what was typed."""
    found = owned_collection(actor, name)
    try:
        fields = _to_set(actor, found, dict(cleaned(form)))
        new_name = fields.pop("name", None)
        chosen = actions.CollectionSettings(**fields)
        saved = actions.update_collection(actor=actor, name=name, chosen=chosen, new_name=new_name)
    except (Conflict, Forbidden, Invalid) as refusal:
        return _settings_page(request, actor, found, {field.name: field.data for field in form}, refusal)
    was_renamed = saved.name != found.name
    messages.success(request, f"Renamed. Projects that name {found.name} go on working." if was_renamed else "Saved.")
    return redirect("collection_settings", saved.name)


def _to_set(actor: Actor, found: Collection, fields: dict[str, Any]) -> dict[str, Any]:
    if not actor.is_admin:
        fields.pop("is_default", None)  # Its box is disabled, and so is never sent.
    if fields.get("allow_self_approval") == policy_of(found).allow_self_approval:
        del fields["allow_self_approval"]  # Or what holds only while the site has one person would be set for good.
    return fields


@page("GET", "POST")
def settings(request: HttpRequest, actor: Actor, name: str) -> HttpResponse:
    if request.method == "POST":
        return _save(request, actor, name, GeneralForm(request.POST))
    return _settings_page(request, actor, owned_collection(actor, name))


@page("POST")
def policy(request: HttpRequest, actor: Actor, name: str) -> HttpResponse:
    return _save(request, actor, name, PolicyForm(request.POST))


@page("POST")
def rename(request: HttpRequest, actor: Actor, name: str) -> HttpResponse:
    return _save(request, actor, name, RenameForm(request.POST))


@page("POST")
def consent(request: HttpRequest, actor: Actor, name: str) -> HttpResponse:
    found = actions.consent_to_policy(actor=actor, name=name)
    messages.success(request, f"You consented to this policy. {found.name} can now be shared.")
    return redirect("collection_settings", found.name)


@page("POST")
def delete(request: HttpRequest, actor: Actor, name: str) -> HttpResponse:
    try:
        delete_collection(actor=actor, name=name)
    except Conflict as refusal:
        return _settings_page(request, actor, owned_collection(actor, name), refusal=refusal)
    messages.success(request, f"Deleted {name}. Its name stays reserved, and you can create it again.")
    return redirect("collections")
