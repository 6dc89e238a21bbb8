"""Collections, their settings and their members."""

from typing import Any, TypedDict

from django.conf import settings
from rest_framework.request import Request
from rest_framework.response import Response

from apps.access import actions
from apps.access.models import Collection, Grant, Role, Visibility
from apps.access.policy import effective_policy, needs_consent
from apps.access.selectors import get_readable_collection, members, readable_collections, role_on
from apps.access.settings import CollectionSettings, setting_value
from apps.api.endpoint import PAGING, Endpoint, documented
from apps.api.query import Parameter, bool_param
from apps.api.serializers import (
    BOOLEAN,
    OPTIONAL,
    Body,
    BooleanField,
    IntegerField,
    TextField,
    TextListField,
    integer_range,
    iso,
    matches,
    one_of,
)
from apps.api.skills.serializers import StatusItem, status_item
from apps.authoring.actions import delete_collection
from apps.connector.selectors import filter_by_published, published_ids
from apps.core.actor import Actor
from apps.publishing.selectors import description_budget, editable_skills_in, skill_counts
from apps.publishing.status import SkillStatus

_NAME = matches(r"\s*[a-z0-9_-]{1,128}\s*")
_PUBLISHED = Parameter("Whether it is published to claude.ai.", BOOLEAN)
# These are the options of a field that stays as it is when absent, and that null clears.
_CLEARABLE: dict[str, Any] = {"required": False, "allow_null": True}


class SettingsBody(Body):
    name = TextField(_NAME, **OPTIONAL, help_text="A new name. The old one goes on working.")
    description = TextField(**OPTIONAL)
    visibility = TextField(one_of(Visibility.values), **OPTIONAL)
    is_default = BooleanField(**OPTIONAL, help_text='Whether "*" covers it for everyone who can read it.')
    required_approvals = IntegerField(integer_range(0, settings.MAX_APPROVALS), **OPTIONAL)
    allow_self_approval = BooleanField(**OPTIONAL)
    require_eval = BooleanField(**OPTIONAL, help_text="Whether a change must pass an eval. It implies allow_model.")
    allow_model = BooleanField(**OPTIONAL, help_text="Whether its skills and their feedback may be sent to the model.")
    max_offline_hours = IntegerField(
        **OPTIONAL, help_text="How long a machine keeps its skills without a sync. 0: for ever."
    )
    required = BooleanField(  # type: ignore[assignment]  # DRF moves declared fields off the class.
        **OPTIONAL, source="is_required", help_text="Whether every reader's machine receives it. For site admins."
    )
    required_checks = TextListField(**OPTIONAL, help_text="The names of the outside checks that a change must pass.")
    managed_by = TextField(**_CLEARABLE, help_text="The only account that may propose changes. Null: any editor.")
    source_url = TextField(**_CLEARABLE, help_text="The repository to which the other accounts are sent, or null.")
    pilot_group = TextField(**_CLEARABLE, help_text="The group to which an approved update goes first, or null.")
    pilot_hours = IntegerField(**OPTIONAL, help_text="When a pilot is promoted by itself. 0: it waits for a reviewer.")

    def validate_pilot_group(self, name: str | None) -> str:
        return name or ""

    def validate_managed_by(self, username: str | None) -> str:
        return username or ""

    def validate_source_url(self, url: str | None) -> str:
        return url or ""


class NewCollectionBody(SettingsBody):
    name = TextField(_NAME)


class RoleBody(Body):
    role = TextField(one_of(role.label for role in Role))


class CollectionItem(TypedDict):
    name: str
    count: int
    description: str
    visibility: str
    required: bool
    published_to_claude_ai: bool


class CollectionDetail(TypedDict):
    name: str
    description: str
    visibility: str
    is_default: bool
    required_approvals: int
    allow_self_approval: bool
    require_eval: bool
    allow_model: bool
    max_offline_hours: int
    required: bool
    required_checks: list[str]
    managed_by: str | None
    source_url: str | None
    pilot_group: str | None
    pilot_hours: int
    needs_consent: bool
    role: str | None
    description_chars: int
    description_budget: int
    warnings: list[str]
    published_to_claude_ai: bool
    created_at: str
    updated_at: str


class Member(TypedDict):
    user: str | None
    group: str | None
    role: str


def collection_items(actor: Actor, collections: list[Collection]) -> list[CollectionItem]:
    counts, published = skill_counts(actor), published_ids(actor)
    return [
        CollectionItem(
            name=collection.name,
            count=counts[collection.pk],
            description=collection.description,
            visibility=collection.visibility,
            required=collection.is_required,
            published_to_claude_ai=collection.pk in published,
        )
        for collection in collections
    ]


def collection_detail(actor: Actor, collection: Collection) -> CollectionDetail:
    policy, role = effective_policy(collection), role_on(actor, collection)
    budget = description_budget(actor, collection)
    return CollectionDetail(
        name=collection.name,
        description=collection.description,
        visibility=collection.visibility,
        is_default=collection.is_default,
        required_approvals=policy.required_approvals,
        allow_self_approval=policy.allow_self_approval,
        require_eval=policy.require_eval,
        allow_model=collection.allow_model,
        max_offline_hours=collection.max_offline_hours,
        required=collection.is_required,
        required_checks=list(policy.required_checks),
        managed_by=setting_value(collection, "managed_by") or None,
        source_url=collection.source_url or None,
        pilot_group=setting_value(collection, "pilot_group") or None,
        pilot_hours=collection.pilot_hours,
        needs_consent=needs_consent(collection),
        role=role.label if role else None,
        description_chars=budget.used,
        description_budget=budget.limit,
        warnings=[budget.warning] if budget.warning else [],
        published_to_claude_ai=collection.pk in published_ids(actor),
        created_at=iso(collection.created_at),
        updated_at=iso(collection.updated_at),
    )


def member_item(grant: Grant) -> Member:
    return Member(
        user=grant.user.username if grant.user else None,
        group=grant.group.name if grant.group else None,
        role=Role(grant.role).label,
    )


class CollectionListView(Endpoint):
    @documented({200: list[CollectionItem]}, query={"q": "Part of a name.", "published": _PUBLISHED, **PAGING})
    def get(self, request: Request) -> Response:
        """List the collections that you can read, by name."""
        collections = readable_collections(self.actor, request.query_params.get("q", ""))
        if (published := bool_param(request, "published")) is not None:
            collections = filter_by_published(collections, published)
        return self.paginate(collections, lambda rows: collection_items(self.actor, rows))

    @documented({201: CollectionDetail}, NewCollectionBody)
    def post(self, request: Request) -> Response:
        """Create a collection, of which you become the owner."""
        fields = self.body(NewCollectionBody)
        name = fields.pop("name")
        created = actions.create_collection(actor=self.actor, name=name, chosen=CollectionSettings(**fields))
        return Response(collection_detail(self.actor, created), status=201)


class CollectionDetailView(Endpoint):
    @documented({200: CollectionDetail})
    def get(self, request: Request, name: str) -> Response:
        """Get a collection, by its name or an old one."""
        return Response(collection_detail(self.actor, get_readable_collection(self.actor, name)))

    @documented({200: CollectionDetail}, SettingsBody)
    def put(self, request: Request, name: str) -> Response:
        """Change the fields that are sent. All but the description need the admin scope."""
        fields = self.body(SettingsBody)
        new_name = fields.pop("name")
        chosen = CollectionSettings(**fields)
        updated = actions.update_collection(
            actor=self.actor, name=name, chosen=chosen, new_name=None if new_name == name else new_name
        )
        return Response(collection_detail(self.actor, updated))

    patch = put

    @documented({204: None})
    def delete(self, request: Request, name: str) -> Response:
        """Delete a collection that has no live skills. Its names stay reserved."""
        delete_collection(actor=self.actor, name=name)
        return Response(status=204)


class PolicyConsentView(Endpoint):
    @documented({200: CollectionDetail})
    def post(self, request: Request, name: str) -> Response:
        """As a site admin, let a collection be shared under a policy below the site's default."""
        return Response(collection_detail(self.actor, actions.consent_to_policy(actor=self.actor, name=name)))


class CollectionSkillListView(Endpoint):
    @documented({200: list[StatusItem]}, query=PAGING)
    def get(self, request: Request, name: str) -> Response:
        """For editors: list the skills whose home this is, whether or not they are served."""
        skills = editable_skills_in(self.actor, name)
        return self.paginate_each(skills, lambda skill: status_item(SkillStatus(skill)))


class MemberListView(Endpoint):
    @documented({200: list[Member]}, query=PAGING)
    def get(self, request: Request, name: str) -> Response:
        """For owners: list the users and groups that hold a role."""
        return self.paginate_each(members(self.actor, name), member_item)


class UserGrantView(Endpoint):
    is_group = False

    @documented({200: Member}, RoleBody)
    def put(self, request: Request, name: str, member: str) -> Response:
        """Set a member's role."""
        role = self.body(RoleBody)["role"]
        grant = actions.set_grant(
            actor=self.actor, collection_name=name, member=member, role=role, is_group=self.is_group
        )
        return Response(member_item(grant))

    @documented({204: None})
    def delete(self, request: Request, name: str, member: str) -> Response:
        """Take a member's role away."""
        actions.remove_grant(actor=self.actor, collection_name=name, member=member, is_group=self.is_group)
        return Response(status=204)


class GroupGrantView(UserGrantView):
    is_group = True
