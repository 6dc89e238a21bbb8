"""What an actor may do with collections as a whole."""

from django.db.models import QuerySet

from apps.access.models import Collection, Role
from apps.access.selectors import collections_for, get_collection, require_role
from apps.core.actor import Actor, Scope
from apps.core.selectors import site_settings


def may_create_collections(actor: Actor) -> bool:
    return actor.collection_ids is None and (actor.is_admin or site_settings(actor).users_create_collections)


def owned_collection(actor: Actor, name: str, *any_of: Scope) -> Collection:
    collection = get_collection(actor, name)
    actor.require(*any_of or (Scope.ADMIN,))
    require_role(actor, collection, Role.OWNER)
    return collection


def editable_collections(actor: Actor) -> QuerySet[Collection]:
    return collections_for(actor, Role.EDITOR).order_by("name")


def editable_names(actor: Actor) -> list[str]:
    return list(editable_collections(actor).values_list("name", flat=True))


def collection_ids(actor: Actor, at_least: Role) -> set[int]:
    return set(collections_for(actor, at_least).values_list("pk", flat=True))
