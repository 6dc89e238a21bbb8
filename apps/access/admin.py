"""Admin pages for collections and grants, and the operations on users and groups that give or end access.

Those operations are here, and not in `accounts`, because only this app knows their effects.
"""

from typing import Any

from django import forms
from django.contrib import admin
from django.db.models import F, Q, QuerySet
from django.http import HttpRequest
from django.urls import reverse

from apps.access import actions, effects
from apps.access.models import Collection, CollectionName, Grant, Role, Visibility
from apps.access.policy import consent_terms, needs_consent
from apps.access.selectors import find_member, owned_alone
from apps.access.settings import CheckNamesField, CollectionSettings, form_values
from apps.accounts import actions as account_actions
from apps.accounts.admin import GroupAdmin, UserAdmin, member_names
from apps.accounts.models import Group, User
from apps.accounts.selectors import get_user
from apps.core.admin import AdminOperation, ReadOnlyAdmin


class AddCollection(AdminOperation[None]):
    slug, label = "add", "Add a collection"
    explanation = "You become its owner."

    name = forms.CharField()
    description = forms.CharField(required=False)
    visibility = forms.ChoiceField(choices=Visibility)

    def run(self) -> str:
        name = self.cleaned_data.pop("name")
        actions.create_collection(actor=self.actor, name=name, chosen=CollectionSettings(**self.cleaned_data))
        return f"The collection {name} is added."


class CollectionOperation(AdminOperation[Collection]):
    @classmethod
    def is_offered(cls, row: Collection) -> bool:
        return row.deleted_at is None


class ConsentingOperation(CollectionOperation):
    """An operation that may consent to a weak policy. It consents only to the terms that the page showed."""

    terms = forms.CharField(required=False, widget=forms.HiddenInput)

    def starting_values(self) -> dict[str, Any]:
        return {"terms": consent_terms(self.row)}

    @property
    def shown_terms(self) -> str | None:
        return self.data.get("terms")

    @property
    def explanation(self) -> str:  # type: ignore[override]
        terms = consent_terms(self.row)
        return terms and f"By sharing this collection, you consent to a policy below the site's default: {terms}."


class EditCollection(ConsentingOperation):
    slug, label = "edit", "Change the settings"

    name = forms.CharField(help_text="An old name stays reserved, and goes on leading here.")
    description = forms.CharField(required=False, widget=forms.Textarea({"rows": 3}))
    visibility = forms.ChoiceField(
        choices=Visibility,
        help_text="Internal: everyone who is signed in reads it. Private: other people's machines remove its skills.",
    )
    is_default = forms.BooleanField(label="Everyone who can read it receives it by default", required=False)
    is_required = forms.BooleanField(
        label="Everyone who can read it receives it in every project, and cannot remove it", required=False
    )
    required_approvals = forms.IntegerField(
        help_text="With 0, a save that passes the scan goes live at once. "
        "By saving a policy below the site's default for a shared collection, you consent to it."
    )
    allow_self_approval = forms.BooleanField(label="Authors may approve their own changes", required=False)
    max_offline_hours = forms.IntegerField(label="Longest offline age, in hours", help_text="0 for no limit.")
    required_checks = CheckNamesField(required=False, help_text="Names such as security-scan, ci/tests.")
    managed_by = forms.CharField(required=False, help_text="The username of the only account that may propose changes.")
    source_url = forms.CharField(label="Repository", required=False, help_text="The pages lead here in place of Edit.")

    def starting_values(self) -> dict[str, Any]:
        stored = {name: value for name, value in form_values(self.row).items() if name in self.base_fields}
        return stored | super().starting_values()

    def run(self) -> str:
        edited = {name: value for name, value in self.edited().items() if name != "terms"}
        new_name = edited.pop("name", None)
        saved = actions.update_collection(
            actor=self.actor,
            name=self.row.name,
            chosen=CollectionSettings(**edited),
            new_name=new_name,
            shown_terms=self.shown_terms,
        )
        return " ".join(["The settings are saved.", *effects.effects_of_settings(self.row, saved)])


class SetRole(ConsentingOperation):
    slug, label = "set-role", "Give a role"

    member = forms.CharField(label="Name of the user or group")
    is_group = forms.BooleanField(label="It is a group", required=False)
    role = forms.ChoiceField(choices=[(label, label) for label in Role.labels])
    replaces = forms.BooleanField(label="If they are a member already, replace their role", required=False)

    def run(self) -> str:
        member, is_group, role = (self.cleaned_data[name] for name in ("member", "is_group", "role"))
        earlier = find_member(self.actor, self.row.name, member, is_group)
        grant = (actions.set_grant if self.cleaned_data["replaces"] else actions.add_member)(
            actor=self.actor,
            collection_name=self.row.name,
            member=member,
            is_group=is_group,
            role=role,
            shown_terms=self.shown_terms,
        )
        return " ".join(effects.effects_of_granting(self.row, grant, earlier))


class Consent(ConsentingOperation):
    slug, label = "consent", "Consent to the policy"
    explanation = "It has, or holds skills from, a policy below the site's default."

    @classmethod
    def is_offered(cls, row: Collection) -> bool:
        return super().is_offered(row) and needs_consent(row)

    def effects(self) -> list[str]:
        return effects.effects_of_consenting(self.row)

    def run(self) -> str:
        actions.consent_to_policy(actor=self.actor, name=self.row.name, shown_terms=self.shown_terms)
        return "Your consent is recorded."


@admin.register(Collection)
class CollectionAdmin(ReadOnlyAdmin):
    list_display = (
        "name",
        "visibility",
        "is_default",
        "is_required",
        "managed_by",
        "required_approvals",
        "awaits_consent",
        "deleted_at",
    )
    list_select_related = ("managed_by",)
    fields = (
        *list_display,
        "allow_self_approval",
        "checks",
        "source_url",
        "max_offline_hours",
        "pilot_group",
        "pilot_hours",
        "description",
        "members",
        "created_at",
    )
    list_filter = ("visibility", "is_default", "is_required", ("deleted_at", admin.EmptyFieldListFilter))
    search_fields = ("name",)
    ordering = ("name",)
    list_operations = (AddCollection,)
    row_operations: tuple[type[CollectionOperation], ...] = (EditCollection, SetRole, Consent)

    def awaits_consent(self, collection: Collection) -> str:
        return "yes" if needs_consent(collection) else "no"

    @admin.display(description="Required checks")
    def checks(self, collection: Collection) -> str:
        return ", ".join(collection.required_checks) or "-"

    def members(self, collection: Collection) -> str:
        grants = collection.grants.select_related("user", "group").order_by("-role", "pk")
        return ", ".join(f"{grant.user or grant.group} ({grant.get_role_display()})" for grant in grants) or "-"

    def get_view_on_site_url(self, obj: Collection | None = None) -> str | None:
        return reverse("collection", args=[obj.name]) if obj and not obj.deleted_at else None


class RemoveGrant(AdminOperation[Grant]):
    slug, label = "delete", "Take the role away"
    is_destructive = True

    role = forms.CharField(required=False, widget=forms.HiddenInput)

    def starting_values(self) -> dict[str, Any]:
        return {"role": self.row.get_role_display()}

    @property
    def explanation(self) -> str:  # type: ignore[override]
        grant = self.row
        current = f"{grant.user or grant.group} has the {grant.get_role_display()} role on {grant.collection}."
        return " ".join([current, *effects.effects_of_removing(grant, grant.collection)])

    def run(self) -> str:
        grant = self.row
        member, name = str(grant.user or grant.group), grant.collection.name
        actions.remove_grant(
            actor=self.actor,
            collection_name=name,
            member=member,
            is_group=bool(grant.group),
            shown_role=self.cleaned_data["role"],
        )
        consequences = effects.effects_of_grant_change(grant.collection, grant, None)
        return " ".join([f"The role of {member} on {name} is taken away.", *consequences])


@admin.register(Grant)
class GrantAdmin(ReadOnlyAdmin):
    list_display = ("collection", "user", "group", "role")
    list_filter = ("role",)
    list_select_related = ("collection", "user", "group")
    search_fields = ("collection__name", "user__username", "group__name")
    row_operations = (RemoveGrant,)

    def get_queryset(self, request: HttpRequest) -> QuerySet[Grant]:
        return super().get_queryset(request).filter(collection__deleted_at=None)


class FreeCollectionName(AdminOperation[CollectionName]):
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


class _SetFlag(AdminOperation[User]):
    flag: str
    value: bool

    @classmethod
    def is_offered(cls, row: User) -> bool:
        return getattr(row, cls.flag) != cls.value and not (row.is_service and cls.flag == "is_admin")

    def run(self) -> str:
        change: dict[str, Any] = {self.flag: self.value}
        user = account_actions.update_user(actor=self.actor, username=self.row.username, **change)
        state = "active" if user.is_active else "deactivated"
        return f"{user} is {state}, and {'an' if user.is_admin else 'no'} admin."


class Deactivate(_SetFlag):
    slug, label, flag, value = "deactivate", "Deactivate", "is_active", False
    is_destructive = True

    def effects(self) -> list[str]:
        return effects.effects_of_deactivating(self.row, owned_alone(self.actor, [self.row.pk])[self.row.pk])


class Reactivate(_SetFlag):
    slug, label, flag, value = "reactivate", "Reactivate", "is_active", True

    def effects(self) -> list[str]:
        return effects.effects_of_reactivating(self.row)


class MakeAdmin(_SetFlag):
    slug, label, flag, value = "make-admin", "Make a site admin", "is_admin", True

    def effects(self) -> list[str]:
        return effects.effects_of_admin_rights(self.value)


class UnmakeAdmin(MakeAdmin):
    slug, label, value = "unmake-admin", "Remove as site admin", False


class AddMember(AdminOperation[Group]):
    slug, label = "add-member", "Add a member"

    username = forms.CharField()

    def effects(self) -> list[str]:
        return effects.effects_of_joining_group(self.actor, self.row)

    def run(self) -> str:
        account_actions.add_to_group(actor=self.actor, name=self.row.name, **self.cleaned_data)
        return f"The group now has {self.cleaned_data['username']} in it."


class RemoveMember(AdminOperation[Group]):
    slug, label = "remove-member", "Remove a member"

    def __init__(self, request: HttpRequest, row: Group) -> None:
        super().__init__(request, row)
        # The empty choice keeps the page from picking someone else once the chosen member has gone.
        self.fields["username"] = forms.ChoiceField(
            choices=[("", "Choose a member"), *((name, name) for name in member_names(row))],
            error_messages={"invalid_choice": "%(value)s left the group, or was renamed, after you opened the page."},
        )

    @classmethod
    def is_offered(cls, row: Group) -> bool:
        return row.members.exists()

    def effects(self) -> list[str]:
        chosen = self.cleaned_data.get("username") if self.is_bound else None
        member = get_user(self.actor, chosen) if chosen else None
        return effects.effects_of_leaving_group(self.actor, self.row, member)

    def run(self) -> str:
        account_actions.remove_from_group(actor=self.actor, name=self.row.name, **self.cleaned_data)
        return f"The group no longer has {self.cleaned_data['username']} in it."


class DeleteGroup(AdminOperation[Group]):
    slug, label = "delete", "Delete the group"
    is_destructive = True

    def effects(self) -> list[str]:
        return effects.effects_of_deleting_group(self.actor, self.row)

    def run(self) -> str:
        account_actions.delete_group(actor=self.actor, name=self.row.name)
        return f"The group {self.row} is deleted."


UserAdmin.row_operations += (MakeAdmin, UnmakeAdmin, Reactivate, Deactivate)
GroupAdmin.row_operations += (AddMember, RemoveMember, DeleteGroup)
