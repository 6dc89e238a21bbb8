"""The list of collections, and a collection's skills, settings and members."""

from typing import Any

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render

from apps.access import actions, effects, selectors
from apps.access.models import Collection, Role
from apps.access.policy import consent_terms, effective_policy, site_default
from apps.access.selectors import owned_collection
from apps.access.settings import CheckNamesField, CollectionSettings, form_values, manager_problem
from apps.accounts.selectors import groups, users
from apps.authoring.actions import delete_collection
from apps.authoring.effects.collections import plan_deletion
from apps.authoring.models import Change
from apps.authoring.selectors import changes, library, library_search_filter
from apps.core.actor import Actor
from apps.core.errors import Conflict
from apps.core.forms import cleaned, edited_fields
from apps.evals.selectors import model_in_use
from apps.publishing.selectors import collection_summaries
from apps.publishing.status import SkillStatus
from apps.web.pages import page, paginate, redirect_back, render_page

_ROLES = {
    Role.READER.label: "Receives what is live",
    Role.EDITOR.label: "Also proposes changes",
    Role.REVIEWER.label: "Also approves, withdraws and releases",
    Role.OWNER.label: "Also manages members and policy, and waives findings",
}
_MAX_SUGGESTIONS = 500


class NewCollectionForm(forms.Form):
    name = forms.CharField()
    description = forms.CharField(required=False)
    visibility = forms.CharField(required=False, empty_value=None)


class GeneralForm(forms.Form):
    description = forms.CharField(required=False)
    visibility = forms.CharField()
    is_default = forms.BooleanField(required=False)
    is_required = forms.BooleanField(required=False)
    max_offline_hours = forms.IntegerField(label="Longest offline age", required=False)

    def clean_max_offline_hours(self) -> int:
        return self.cleaned_data["max_offline_hours"] or 0


class PolicyForm(forms.Form):
    required_approvals = forms.IntegerField()
    allow_self_approval = forms.BooleanField(required=False)
    require_eval = forms.BooleanField(required=False)
    required_checks = CheckNamesField(required=False)
    allow_model = forms.BooleanField(required=False)


class ManagerForm(forms.Form):
    managed_by = forms.CharField(required=False, max_length=150)
    source_url = forms.CharField(label="Repository", required=False)


class PilotsForm(forms.Form):
    pilot_group = forms.CharField(required=False, max_length=150)
    pilot_hours = forms.IntegerField(label="Promote after", required=False)

    def clean_pilot_hours(self) -> int:
        return self.cleaned_data["pilot_hours"] or 0


class RenameForm(forms.Form):
    name = forms.CharField()


class MemberForm(forms.Form):
    member = forms.CharField(max_length=150)
    kind = forms.ChoiceField(choices=[("user", "user"), ("group", "group")], required=False)
    role = forms.CharField(required=False)
    remove = forms.BooleanField(required=False)
    # A row of the member list sends the grant and the role that it showed, so that a stale page is detected.
    grant = forms.IntegerField(required=False)
    shown_role = forms.CharField(required=False)


@page("GET")
def collection_list(request: HttpRequest, actor: Actor) -> HttpResponse:
    page_obj = paginate(request, selectors.readable_collections(actor, request.GET.get("q", "")))
    context = {
        "page": page_obj,
        "rows": collection_summaries(actor, list(page_obj)),
        "may_create": selectors.may_create_collections(actor),
    }
    return render_page(request, "collections/all.html", context, fragment="collections/rows.html")


@page("GET", "POST")
def new_collection(request: HttpRequest, actor: Actor) -> HttpResponse:
    selectors.require_may_create_collections(actor)
    if request.method != "POST":
        return render(request, "collections/new.html", {"policy": site_default()})
    fields = cleaned(NewCollectionForm(request.POST))
    name = fields.pop("name")
    created = actions.create_collection(actor=actor, name=name, chosen=CollectionSettings(**fields))
    messages.success(request, f"You own {created.name}. Add its first skill, or its members.")
    return redirect("collection", created.name)


@page("GET")
def collection_detail(request: HttpRequest, actor: Actor, name: str) -> HttpResponse:
    collection = selectors.get_collection(actor, name)
    if name != collection.name:
        return redirect("collection", collection.name)
    (summary,) = collection_summaries(actor, [collection])
    page_obj = paginate(request, library(actor, collection).filter(library_search_filter(request.GET.get("q", ""))))
    context = {
        "collection": collection,
        "summary": summary,
        "page": page_obj,
        "skill_statuses": [SkillStatus(skill, hides_pilot=True) for skill in page_obj],
        "policy": effective_policy(collection),
        "is_editor": summary.role >= Role.EDITOR,
        "is_owner": summary.role >= Role.OWNER,
        "manager_problem": manager_problem(collection) if summary.role >= Role.EDITOR else "",
        "waiting": changes(actor, Change.WAITING, collection.name).count(),
    }
    return render_page(request, "collections/collection.html", context, fragment="collections/skill_rows.html")


def _form_values(collection: Collection) -> dict[str, Any]:
    hours = {"max_offline_hours": collection.max_offline_hours or None, "pilot_hours": collection.pilot_hours or None}
    return form_values(collection) | hours


def _save_settings(request: HttpRequest, actor: Actor, name: str, form: forms.Form) -> HttpResponse:
    collection = owned_collection(actor, name)
    if not actor.is_admin:
        # These are disabled, so the browser does not send them.
        form.fields.pop("is_default", None)
        form.fields.pop("is_required", None)
    if "visibility" not in form.data:  # It is disabled for the owner of a required collection.
        form.fields.pop("visibility", None)
    edited = edited_fields(form, _form_values(collection))
    new_name = edited.pop("name", None)
    saved = actions.update_collection(
        actor=actor,
        name=name,
        chosen=CollectionSettings(**edited),
        new_name=new_name,
        shown_terms=request.POST.get("terms"),
    )
    outcome = "Renamed." if new_name else "Saved." if edited else "Nothing changed."
    messages.success(request, " ".join([outcome, *effects.effects_of_settings(collection, saved)]))
    return redirect("collection_settings", saved.name)


@page("GET", "POST")
def collection_settings(request: HttpRequest, actor: Actor, name: str) -> HttpResponse:
    if request.method == "POST":
        return _save_settings(request, actor, name, GeneralForm(request.POST))
    collection = owned_collection(actor, name)
    context = {
        "collection": collection,
        # The forms post to the name that was opened, so that forms.js can restore their input after a rename.
        "opened_as": name,
        "values": _form_values(collection),
        "is_reach_fixed": collection.is_required and not actor.is_admin,
        "manager_problem": manager_problem(collection),
        "site_policy": site_default(),
        "model": model_in_use(actor),
        "terms": consent_terms(collection),
        "deletion": plan_deletion(actor, collection),
    }
    return render(request, "collections/settings.html", context)


@page("POST")
def policy(request: HttpRequest, actor: Actor, name: str) -> HttpResponse:
    return _save_settings(request, actor, name, PolicyForm(request.POST))


@page("POST")
def manager(request: HttpRequest, actor: Actor, name: str) -> HttpResponse:
    return _save_settings(request, actor, name, ManagerForm(request.POST))


@page("POST")
def pilots(request: HttpRequest, actor: Actor, name: str) -> HttpResponse:
    return _save_settings(request, actor, name, PilotsForm(request.POST))


@page("POST")
def rename(request: HttpRequest, actor: Actor, name: str) -> HttpResponse:
    return _save_settings(request, actor, name, RenameForm(request.POST))


@page("POST")
def consent(request: HttpRequest, actor: Actor, name: str) -> HttpResponse:
    collection = owned_collection(actor, name)
    actions.consent_to_policy(actor=actor, name=name, shown_terms=request.POST.get("terms"))
    messages.success(request, " ".join(["Your consent is recorded.", *effects.effects_of_consenting(collection)]))
    return redirect_back(request, "collection_settings", collection.name)


@page("POST")
def delete(request: HttpRequest, actor: Actor, name: str) -> HttpResponse:
    collection = owned_collection(actor, name)
    deletion = delete_collection(actor=actor, name=name)
    messages.success(request, " ".join([f"Deleted {collection.name}.", *deletion.effects]))
    return redirect("collections")


@page("GET", "POST")
def collection_members(request: HttpRequest, actor: Actor, name: str) -> HttpResponse:
    collection = owned_collection(actor, name)
    if request.method == "POST":
        messages.success(request, " ".join(_change_grant(request, actor, collection)))
        return redirect(request.get_full_path() if selectors.has_role(actor, collection, Role.OWNER) else "collections")
    page_obj = paginate(request, selectors.members(actor, collection.name))
    context = {
        "collection": collection,
        "page": page_obj,
        "rows": [(grant, effects.effects_of_removing(grant, collection)) for grant in page_obj],
        "roles": _ROLES,
        "suggestions": _suggestions(actor),
        "terms": consent_terms(collection),
    }
    return render(request, "collections/members.html", context)


def _change_grant(request: HttpRequest, actor: Actor, collection: Collection) -> list[str]:
    """Add, change or remove a member. Return the sentences of the success message."""
    form = MemberForm(request.POST)
    fields = cleaned(form)
    name, member, is_group = collection.name, fields["member"], fields["kind"] == "group"
    target: dict[str, Any] = {"actor": actor, "collection_name": name, "member": member, "is_group": is_group}
    old_grant = None if "adding" in request.POST else selectors.find_member(actor, name, member, is_group)
    if fields["grant"] and (old_grant is None or old_grant.pk != fields["grant"]):
        raise Conflict(f"{member} was removed or renamed after you opened the page. Nothing was changed.")
    if fields["remove"]:
        actions.remove_grant(**target, shown_role=fields["shown_role"])
        if old_grant is None:
            return [f"{member} is not a member of {name}."]
        return [f"Removed {member} from {name}.", *effects.effects_of_grant_change(collection, old_grant, None)]
    if old_grant and not edited_fields(form, {"role": old_grant.get_role_display()}):
        return [f"Nothing changed: {member} has the {old_grant.get_role_display()} role."]
    give_role = actions.set_grant if old_grant else actions.add_member
    grant = give_role(**target, role=fields["role"], shown_terms=request.POST.get("terms"))
    return effects.effects_of_granting(collection, grant, old_grant)


def _suggestions(actor: Actor) -> list[tuple[str, str]]:
    """Return user and group names for autocompletion. Only an admin may list them; an owner types them in full."""
    if not actor.is_admin:
        return []
    people = users(actor).filter(is_active=True).values_list("username", flat=True)[:_MAX_SUGGESTIONS]
    teams = groups(actor).values_list("name", flat=True)[:_MAX_SUGGESTIONS]
    return [*((name, "user") for name in people), *((name, "group") for name in teams)]
