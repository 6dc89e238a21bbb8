from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect

from apps.access import actions
from apps.access.actions.consent import needs_consent
from apps.access.models import Collection, Role
from apps.access.rights import owned_collection
from apps.access.selectors import has_role, members
from apps.accounts.selectors import groups, users
from apps.core.actor import Actor
from apps.core.errors import Refusal
from apps.web.forms import cleaned
from apps.web.pages import page, page_of, render_page

_ROLES = {
    Role.READER.label: "Receives what is live",
    Role.EDITOR.label: "Also proposes changes",
    Role.REVIEWER.label: "Also approves, withdraws and releases",
    Role.OWNER.label: "Also manages members and policy, and waives findings",
}
_MOST_SUGGESTIONS = 500


class MemberForm(forms.Form):
    member = forms.CharField(max_length=150)
    kind = forms.ChoiceField(choices=[("user", "user"), ("group", "group")], required=False)
    role = forms.CharField(required=False)
    remove = forms.BooleanField(required=False)


@page("GET", "POST")
def collection_members(request: HttpRequest, actor: Actor, name: str) -> HttpResponse:
    collection = owned_collection(actor, name)
    if request.method != "POST":
        return _members_page(request, actor, collection)
    try:
        messages.success(request, _change_grant(request, actor, collection))
    except Refusal as refusal:
        return _members_page(request, actor, collection, refusal)
    return redirect(request.get_full_path() if has_role(actor, collection, Role.OWNER) else "collections")


def _change_grant(request: HttpRequest, actor: Actor, collection: Collection) -> str:
    fields = cleaned(MemberForm(request.POST))
    name, member, is_group = collection.name, fields["member"], fields["kind"] == "group"
    if fields["remove"]:
        actions.remove_grant(actor=actor, collection_name=name, member=member, is_group=is_group)
        return f"Removed {member} from {name}."
    grant = actions.set_grant(actor=actor, collection_name=name, member=member, role=fields["role"], is_group=is_group)
    return f"{grant.user or grant.group} now has the {fields['role']} role on {name}."


def _members_page(
    request: HttpRequest, actor: Actor, collection: Collection, refusal: Refusal | None = None
) -> HttpResponse:
    context = {
        "collection": collection,
        "page": page_of(request, members(actor, collection.name)),
        "roles": _ROLES,
        "suggestions": _suggestions(actor),
        "needs_consent": needs_consent(collection),
        "typed": request.POST if "adding" in request.POST else {"role": Role.READER.label},
    }
    return render_page(request, "web/collections/members.html", context, refusal)


def _suggestions(actor: Actor) -> list[tuple[str, str]]:
    """Owners name people and groups, and only an admin may list them."""
    if not actor.is_admin:
        return []
    people = users(actor).filter(is_active=True).values_list("username", flat=True)[:_MOST_SUGGESTIONS]
    teams = groups(actor).values_list("name", flat=True)[:_MOST_SUGGESTIONS]
    return [*((name, "user") for name in people), *((name, "group") for name in teams)]
