"""Caches the collections that each user can read, so that an agent's request needs no query for its rights.

Only an actor with `as_of` is answered from the cache. Any other may be inside a transaction that changes rights.
"""

from collections.abc import Hashable, Sequence

from apps.access.selectors import Selection, collection_names, select_collections
from apps.core.actor import Actor, Scope
from apps.core.errors import Unavailable
from apps.core.selectors import site_settings
from apps.publishing.cache.invalidation import ANY_COLLECTION, rights_tags, selection_tags
from apps.publishing.cache.store import TaggedCache, refresh_caches

_MAX_BYTES = 20_000_000
_selections: TaggedCache[Hashable, Selection] = TaggedCache(
    _MAX_BYTES, lambda key, value: 1000 + len(repr(key)) * 2 + 200 * (len(value.names_by_id) + len(value.unavailable))
)
_names: TaggedCache[Hashable, dict[int, str]] = TaggedCache(_MAX_BYTES, lambda key, names: 700 + 130 * len(names))
_readable: TaggedCache[Hashable, frozenset[int]] = TaggedCache(_MAX_BYTES, lambda key, ids: 700 + 80 * len(ids))


def rights_key(actor: Actor) -> Hashable:
    """Return a cache key that is equal for all credentials that can read the same collections."""
    return actor.user_id, actor.is_admin, actor.collection_ids, actor.token_id is None


def cached_selection(actor: Actor, names: Sequence[str] = ()) -> Selection:
    if actor.as_of is None:
        return select_collections(actor, names)
    actor.require(Scope.READ)
    refresh_caches(actor)
    return _selections.get(
        (rights_key(actor), tuple(names)),
        lambda: select_collections(actor, names),
        lambda selection: selection_tags(actor, names, selection),
    )


def cached_collection_names(actor: Actor) -> dict[int, str]:
    if actor.as_of is None:
        return collection_names(actor)
    refresh_caches(actor)
    return _names.get(
        rights_key(actor), lambda: collection_names(actor), lambda names: (ANY_COLLECTION, *rights_tags(actor))
    )


def cached_readable_ids(actor: Actor) -> frozenset[int]:
    """Return the ids of the collections that `actor` can read, as part of a cache key. Refresh the caches first."""
    return _readable.get(
        rights_key(actor),
        lambda: frozenset(cached_collection_names(actor)),
        lambda _: (ANY_COLLECTION, *rights_tags(actor)),
    )


def peek_readable_ids(actor: Actor) -> frozenset[int] | None:
    return _readable.peek(rights_key(actor))


def select_for_listing(actor: Actor, names: Sequence[str] = ()) -> Selection:
    """Return the selection, or raise `Unavailable` if delivery is off.

    This is for a reply that cannot name what is unavailable, where an empty list would be taken for an answer.
    """
    selection = cached_selection(actor, names)
    if actor.token_id and not selection.names_by_id and not site_settings(actor).deliver_to_agents:
        raise Unavailable("An admin has switched off delivery to agents.", "DELIVERY_OFF")
    return selection


def select_for_search(actor: Actor, names: Sequence[str] = ()) -> Selection:
    """Return the selection to search. With no names it is all that `actor` may read, not only grants and defaults."""
    selection = select_for_listing(actor, names)
    return selection if names else Selection(cached_collection_names(actor))
