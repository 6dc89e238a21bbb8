from typing import Any

from django import forms
from django.contrib import admin
from django.db.models import F, Q, QuerySet
from django.http import HttpRequest
from django.urls import reverse

from apps.access import actions
from apps.access.actions.consent import needs_consent
from apps.access.models import Collection, CollectionName, Grant, Role, Visibility
from apps.access.policy import policy_of
from apps.core.admin import Operation, ReadOnlyAdmin


class AddCollection(Operation[None]):
    slug, label = "add", "Add a collection"
    explanation = "You become its owner."

    name = forms.CharField()
    description = forms.CharField(required=False)
    visibility = forms.ChoiceField(choices=Visibility)

    def run(self) -> str:
        name = self.cleaned_data.pop("name")
        actions.create_collection(actor=self.actor, name=name, chosen=actions.CollectionSettings(**self.cleaned_data))
        return f"The collection {name} is added."


class CollectionOperation(Operation[Collection]):
    @classmethod
    def is_offered(cls, row: Collection) -> bool:
        return row.deleted_at is None


class EditCollection(CollectionOperation):
    slug, label = "edit", "Change the settings"
    explanation = "By saving a policy below the site's default for a shared collection, you consent to it."

    name = forms.CharField(help_text="An old name goes on leading here.")
    description = forms.CharField(required=False)
    visibility = forms.ChoiceField(choices=Visibility)
    is_default = forms.BooleanField(label="Everyone who can read it receives it by default", required=False)
    required_approvals = forms.IntegerField()
    allow_self_approval = forms.BooleanField(label="Authors may approve their own changes", required=False)
    max_offline_hours = forms.IntegerField(label="Longest offline age, in hours", help_text="0 for no limit.")

    def starting_values(self) -> dict[str, Any]:
        return {name: getattr(self.row, name) for name in self.base_fields} | policy_of(self.row).as_json()

    def run(self) -> str:
        changed = {name: self.cleaned_data[name] for name in self.changed_data}
        new_name = changed.pop("name", None)
        chosen = actions.CollectionSettings(**changed)
        actions.update_collection(actor=self.actor, name=self.row.name, chosen=chosen, new_name=new_name)
        return "The settings are saved."


class SetRole(CollectionOperation):
    slug, label = "set-role", "Give a role"

    member = forms.CharField(label="Name of the user or group")
    is_group = forms.BooleanField(label="It is a group", required=False)
    role = forms.ChoiceField(choices=[(label, label) for label in Role.labels])

    def run(self) -> str:
        actions.set_grant(actor=self.actor, collection_name=self.row.name, **self.cleaned_data)
        return "The role is set."


class Consent(CollectionOperation):
    slug, label = "consent", "Consent to the policy"
    explanation = "It has, or holds skills from, a policy below the site's default. Consenting lets it be shared."

    @classmethod
    def is_offered(cls, row: Collection) -> bool:
        return super().is_offered(row) and needs_consent(row)

    def run(self) -> str:
        actions.consent_to_policy(actor=self.actor, name=self.row.name)
        return "The collection can now be shared."


@admin.register(Collection)
class CollectionAdmin(ReadOnlyAdmin):
    list_display = ("name", "visibility", "is_default", "required_approvals", "awaits_consent", "deleted_at")
    fields = (*list_display, "allow_self_approval", "max_offline_hours", "description", "members", "created_at")
    list_filter = ("visibility", "is_default", ("deleted_at", admin.EmptyFieldListFilter))
    search_fields = ("name",)
    ordering = ("name",)
    list_operations = (AddCollection,)
    row_operations: tuple[type[CollectionOperation], ...] = (EditCollection, SetRole, Consent)

    def awaits_consent(self, collection: Collection) -> str:
        return "yes" if needs_consent(collection) else "no"

    def members(self, collection: Collection) -> str:
        grants = collection.grants.select_related("user", "group").order_by("-role", "pk")
        return ", ".join(f"{grant.user or grant.group} ({grant.get_role_display()})" for grant in grants) or "-"

    def get_view_on_site_url(self, obj: Collection | None = None) -> str | None:
        return reverse("collection", args=[obj.name]) if obj and not obj.deleted_at else None


class RemoveGrant(Operation[Grant]):
    slug, label = "delete", "Take the role away"
    is_destructive = True

    def run(self) -> str:
        grant = self.row
        member, name = str(grant.user or grant.group), grant.collection.name
        actions.remove_grant(actor=self.actor, collection_name=name, member=member, is_group=bool(grant.group))
        return f"The role of {member} on {name} is taken away."


@admin.register(Grant)
class GrantAdmin(ReadOnlyAdmin):
    list_display = ("collection", "user", "group", "role")
    list_filter = ("role",)
    list_select_related = ("collection", "user", "group")
    search_fields = ("collection__name", "user__username", "group__name")
    row_operations = (RemoveGrant,)

    def get_queryset(self, request: HttpRequest) -> QuerySet[Grant]:
        return super().get_queryset(request).filter(collection__deleted_at=None)


class FreeCollectionName(Operation[CollectionName]):
    slug, label = "free", "Free the name"
    explanation = "Anyone may then take it, and a project that still names it would receive their skills."
    is_destructive = True

    def run(self) -> str:
        actions.free_collection_name(actor=self.actor, name=self.row.name)
        return f"The name {self.row.name} is free."


@admin.register(CollectionName)
class ReservedCollectionNameAdmin(ReadOnlyAdmin):
    title = "Names reserved by renamed and deleted collections"
    list_display = ("name", "collection")
    list_select_related = ("collection",)
    search_fields = ("name",)
    ordering = ("name",)
    row_operations = (FreeCollectionName,)

    def get_queryset(self, request: HttpRequest) -> QuerySet[CollectionName]:
        return super().get_queryset(request).exclude(Q(name=F("collection__name"), collection__deleted_at=None))
