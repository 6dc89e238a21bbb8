"""The manifest with its dependencies.

They depend on all that the caller can read, so they are laid over the manifest and cached apart. A manifest that needs
nothing is then still shared by everyone who asks for the same collections.
"""

from collections.abc import Sequence
from dataclasses import replace
from operator import itemgetter
from typing import NamedTuple

from apps.access.models import Collection
from apps.access.policy import needs_consent
from apps.core.actor import Actor
from apps.publishing.cache.answers import Answer, AnswerCache, CachedAnswer, merge_parts
from apps.publishing.cache.invalidation import ANY_COLLECTION
from apps.publishing.cache.manifest import ManifestKey, manifest_for_key, manifest_key, peek_manifest, peek_manifest_key
from apps.publishing.cache.parts import EMPTY_PART, make_part
from apps.publishing.cache.selections import cached_readable_ids, peek_readable_ids
from apps.publishing.cache.store import TaggedCache
from apps.publishing.dependencies.closure import Closure
from apps.publishing.dependencies.pilots import PilotSupply, as_piloted, nest_piloted
from apps.publishing.dependencies.supply import Supply


class _ClosureKey(NamedTuple):
    asked: ManifestKey
    readable: frozenset[int]
    shared: frozenset[int]  # Those that the caller could read without being a site admin.

    def weight(self) -> int:
        return self.asked.weight() + 80 * (len(self.readable) + len(self.shared))


_closures: AnswerCache[_ClosureKey] = AnswerCache(_ClosureKey.weight, lambda key: 500)
# This is kept under a manifest's ETag, so it cannot be stale.
_has_requirements: TaggedCache[str, bool] = TaggedCache(100_000)


def has_requirements(answer: Answer) -> bool:
    def look() -> bool:
        return any("requires" in entry or as_piloted(entry).get("requires") for entry in answer.entries())

    return _has_requirements.get(answer.etag, look, lambda _: ())


def manifest_with_dependencies(actor: Actor, collections: Sequence[str], pins: Sequence[str] = ()) -> Answer:
    selection, key = manifest_key(actor, tuple(collections), tuple(pins))
    if not has_requirements(answer := manifest_for_key(actor, selection, key)):
        return answer
    closure_key = _ClosureKey(key, cached_readable_ids(actor), cached_readable_ids(_as_member(actor)))

    def build(earlier: Answer | None) -> Answer:
        # It is read again, since a cached value must not be built from anything that was read before.
        asked = manifest_for_key(actor, selection, key)
        readable = _trusted_collections(closure_key)
        supply = Supply(actor, key, readable)
        unserved = [pin for pin in key.pins if str(pin) in asked.head["unavailable"]]
        entries = Closure(supply, {entry["id"]: entry for entry in asked.entries()}, unserved).entries()
        followed = frozenset(supply.ids)
        if any("pilot" in entry for entry in entries.values()):
            supply = PilotSupply(actor, key, readable)
            piloted = Closure(supply, {entry["id"]: as_piloted(entry) for entry in asked.entries()}, unserved)
            entries, followed = nest_piloted(entries, piloted.entries()), followed.union(supply.ids)
        part = make_part(entries, earlier.parts[0] if earlier else EMPTY_PART)
        return replace(merge_parts(asked.head, [part], itemgetter(0), earlier), followed=followed)

    return _closures.get(closure_key, build, lambda: (*key.tags(), ANY_COLLECTION))


def peek_with_dependencies(actor: Actor, collections: tuple[str, ...], pins: tuple[str, ...]) -> CachedAnswer:
    """Return what is known of it with no query."""
    key = peek_manifest_key(actor, collections, pins)
    asked = peek_manifest(key) if key else CachedAnswer()
    if asked.etag and _has_requirements.peek(asked.etag) is False:
        return asked
    readable, shared = peek_readable_ids(actor), peek_readable_ids(_as_member(actor))
    if key is None or readable is None or shared is None:
        return CachedAnswer()
    return _closures.peek(_ClosureKey(key, readable, shared))


def _as_member(actor: Actor) -> Actor:
    return replace(actor, is_admin=False) if actor.is_admin else actor


def _trusted_collections(key: _ClosureKey) -> frozenset[int]:
    """Leave out what only a site admin can read and nobody has to review.

    Anyone could otherwise reach an admin's machine, by publishing a missing dependency in a collection of their own.
    """
    unshared = Collection.objects.filter(pk__in=key.readable - key.shared - key.asked.collection_ids)
    return key.readable - {collection.pk for collection in unshared if needs_consent(collection)}
