"""A collection may go below the site's default policy on its own; sharing it then takes an admin's consent."""

from collections.abc import Iterable

from apps.access.models import Collection, Role, Visibility
from apps.access.policy import has_unaccepted_policy, stated_policy
from apps.access.selectors import get_collection, require_role
from apps.core.actor import Actor, Scope
from apps.core.errors import Forbidden, NotFound
from apps.core.events import record, recorded


def lock_owned_collection(actor: Actor, name: str, *any_of: Scope) -> Collection:
    """Members and policy change under one lock, so that a grant and a weakening cannot pass each other."""
    seen = get_collection(actor, name)
    actor.require(*any_of)
    collection = Collection.objects.select_for_update(no_key=True).get(pk=seen.pk)
    if collection.deleted_at:
        raise NotFound(f"The collection {name} was deleted.", "COLLECTION_NOT_FOUND")
    require_role(actor, collection, Role.OWNER)
    return collection


@recorded()
def consent_to_policy(*, actor: Actor, name: str) -> Collection:
    collection = lock_owned_collection(actor, name, Scope.ADMIN)
    if not actor.is_admin:
        raise Forbidden("Only a site admin can consent to a weaker policy.")
    _consent(actor, collection)
    return collection


def require_consent_if_shared(actor: Actor, collection: Collection) -> None:
    """Call after changing members, visibility or policy. An admin who makes the change consents by it."""
    if not needs_consent(collection) or not _is_shared(collection):
        return
    if not (actor.is_admin and actor.has(Scope.ADMIN)):
        raise Forbidden(
            f"{collection.name} has, or holds skills from, a review policy below the site's default. "
            "A site admin must consent before anyone but its owner can read it.",
            "CONSENT_REQUIRED",
        )
    _consent(actor, collection)


def needs_consent(collection: Collection) -> bool:
    return collection.holds_unvetted_content or has_unaccepted_policy(collection)


def note_content_entering(collections: Iterable[Collection]) -> None:
    """Call when a version enters `collections`, so that raising the policy later does not replace consent."""
    for collection in collections:
        if has_unaccepted_policy(collection) and not collection.holds_unvetted_content:
            Collection.objects.filter(pk=collection.pk).update(holds_unvetted_content=True)


def _is_shared(collection: Collection) -> bool:
    beyond_one_owner = collection.grants.count() > 1 or collection.grants.exclude(group=None, role=Role.OWNER).exists()
    return collection.visibility == Visibility.INTERNAL or beyond_one_owner


def _consent(actor: Actor, collection: Collection) -> None:
    collection.accepted_policy = stated_policy(collection).as_json()
    collection.holds_unvetted_content = False
    collection.save(update_fields=["accepted_policy", "holds_unvetted_content"])
    record(actor, "collection.consented", collection.name, collection_id=collection.pk, **collection.accepted_policy)
