from typing import Any

from apps.access.actions.consent import lock_owned_collection, require_consent_if_shared
from apps.access.models import Collection, Grant, Role
from apps.accounts.selectors import get_group, get_user
from apps.core.actor import Actor, Scope
from apps.core.errors import Conflict, Invalid
from apps.core.events import record, recorded

ROLES = {role.label: role for role in Role}


@recorded()
def set_grant(*, actor: Actor, collection_name: str, member: str, role: str, is_group: bool = False) -> Grant:
    collection = lock_owned_collection(actor, collection_name, Scope.ADMIN)
    if role not in ROLES:
        raise Invalid(f"The role is one of {', '.join(ROLES)}.")
    holder = _holder(actor, member, is_group)
    grant, _ = Grant.objects.update_or_create(collection=collection, defaults={"role": ROLES[role]}, **holder)
    _require_an_owner(actor, collection)
    record(actor, "grant.set", collection.name, collection_id=collection.pk, role=role, **_named(holder))
    require_consent_if_shared(actor, collection)
    return grant


@recorded()
def remove_grant(*, actor: Actor, collection_name: str, member: str, is_group: bool = False) -> None:
    collection = lock_owned_collection(actor, collection_name, Scope.ADMIN)
    holder = _holder(actor, member, is_group)
    if collection.grants.filter(**holder).delete()[0]:
        _require_an_owner(actor, collection)
        record(actor, "grant.removed", collection.name, collection_id=collection.pk, **_named(holder))


def _holder(actor: Actor, member: str, is_group: bool) -> dict[str, Any]:
    return {"group": get_group(actor, member)} if is_group else {"user": get_user(actor, member)}


def _named(holder: dict[str, Any]) -> dict[str, Any]:
    return {kind: str(member) for kind, member in holder.items()}


def _require_an_owner(actor: Actor, collection: Collection) -> None:
    """An admin can always step in, so only they may leave a collection without one."""
    if not actor.is_admin and not collection.grants.filter(role=Role.OWNER).exists():
        raise Conflict("A collection needs an owner; make someone else one first.", "LAST_OWNER")
