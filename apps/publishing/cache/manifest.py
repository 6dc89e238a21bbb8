"""The manifest: what an agent should have on disk, with an ETag that changes only when that does."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from functools import cache, partial
from typing import Any, Literal, NamedTuple, NotRequired, TypedDict
from uuid import UUID

from django.db.models import IntegerField, QuerySet, Value

from apps.access.models import Collection
from apps.access.selectors import EVERYTHING_REQUIRED, Selection, delivering_collections
from apps.core.actor import Actor, Scope
from apps.core.prepared import prepared
from apps.publishing.cache.answers import Answer, AnswerBody, AnswerCache, CachedAnswer, merge_parts
from apps.publishing.cache.invalidation import ANY_COLLECTION, Tag, selection_tags
from apps.publishing.cache.parts import EMPTY_PART, Bucket, PartCache, make_part
from apps.publishing.cache.pilots import lay_pilots_over, pilot_fields
from apps.publishing.cache.selections import cached_selection, rights_key
from apps.publishing.cache.store import TaggedCache, cached_epoch, caches_are_fresh, refresh_caches
from apps.publishing.models import Publication, Release, Version
from apps.publishing.pilots.selectors import cached_pilot_groups, stopped_versions
from apps.publishing.pins import Pin, available_content, parse_pins
from apps.publishing.selectors import MAX_IDS_PER_QUERY, deliverable_in
from apps.versioning.requirements import needs_by_digest


class UnmetRequirement(TypedDict):
    requirement: str
    cause: Literal["unavailable", "conflict", "required"]
    # In a conflict, the other pin and the skill that has it. Without a skill, it is one of the request's own pins.
    other: str | None
    other_pin: str | None


class ManifestEntry(TypedDict):
    id: str
    name: str
    kind: str
    version: int | None
    digest: str
    size: int
    download: str
    release: str | None
    pin: str | None
    collections: list[str]
    required: bool  # Whether the skill is in any collection that is required of the caller, selected or not.
    max_offline_seconds: int | None
    # A client keeps an edited copy, unless it was made from one of these. They include the pilots that were stopped.
    withdrawn_versions: list[int]
    withdrawn_digests: list[str]
    requires: NotRequired[list[str]]  # Each is NAME or NAME@PIN.
    required_by: NotRequired[list[str]]  # The entries that need this one.
    is_dependency: NotRequired[bool]  # It was not asked for, and is here only because they do.
    unmet: NotRequired[list[UnmetRequirement]]
    # For a member of a pilot group: the entry to install in its place. That has `is_pilot`, unless it differs only
    # because a pilot needs it, and in `brings` the entries that no live version needs.
    pilot: NotRequired[dict[str, Any]]


class ManifestBody(AnswerBody):
    epoch: str
    skills: list[ManifestEntry]
    unavailable: list[str]


class _Row(NamedTuple):
    name: str
    version: int | None
    digest: str
    size: int
    kind: str
    home_id: int
    collection_ids: set[int]
    release: str | None = None
    pin: str | None = None


class ManifestKey(NamedTuple):
    """Everything about a request and its caller that a manifest depends on. Equal keys share one manifest."""

    collection_ids: frozenset[int]
    unavailable: tuple[str, ...]
    pins: tuple[Pin, ...]
    readable: frozenset[int]  # The collections that the caller can read, where pins are looked up. Empty without pins.
    required_ids: frozenset[int]
    pilot_group_ids: frozenset[int]

    def tags(self) -> Iterator[Tag]:
        yield from self.collection_ids | self.required_ids
        if self.pins:
            yield from (ANY_COLLECTION, *(pin.skill.lower() for pin in self.pins))

    def weight(self) -> int:  # This estimates bytes of memory.
        id_count = len(self.collection_ids) + len(self.readable) + len(self.required_ids)
        return 1000 + 150 * id_count + 4 * len(repr((self.unavailable, self.pins)))


_keys: TaggedCache[Hashable, tuple[Selection, ManifestKey]] = TaggedCache(
    40_000_000, lambda key, value: value[1].weight() + len(repr(key))
)
# The entry of a required skill is a copy, and the others are shared.
_manifests: AnswerCache[ManifestKey] = AnswerCache(ManifestKey.weight, lambda key: 500 if key.required_ids else 30)
_parts = PartCache(50_000)


def manifest(actor: Actor, collections: Sequence[str], pins: Sequence[str] = ()) -> Answer:
    """Return the manifest for these collections and pins. With pins and no collections, it holds only the pins."""
    return manifest_for_key(actor, *manifest_key(actor, tuple(collections), tuple(pins)))


def manifest_for_key(actor: Actor, selection: Selection, key: ManifestKey) -> Answer:
    """The caller has checked that `actor` may receive from the key's collections."""
    return _manifests.get(key, lambda earlier: _build(actor, selection, key, earlier), key.tags)


def peek_manifest(key: ManifestKey) -> CachedAnswer:
    return _manifests.peek(key)


def peek_manifest_key(actor: Actor, collections: tuple[str, ...], pins: tuple[str, ...]) -> ManifestKey | None:
    """Return the key if it is known with no query."""
    actor.require(Scope.READ)
    cached = _keys.peek((rights_key(actor), collections, pins)) if caches_are_fresh(actor) else None
    return cached[1] if cached else None


def manifest_key(actor: Actor, collections: tuple[str, ...], pins: tuple[str, ...]) -> tuple[Selection, ManifestKey]:
    actor.require(Scope.READ)
    refresh_caches(actor)
    required = cache(lambda: cached_selection(actor, [EVERYTHING_REQUIRED]))

    def build() -> tuple[Selection, ManifestKey]:
        parsed = parse_pins(pins)
        selection = cached_selection(actor, collections) if collections or not parsed else Selection({})
        readable = delivering_collections(actor).values_list("pk", flat=True) if parsed else ()
        selected, required_ids = frozenset(selection.names_by_id), frozenset(required().names_by_id)
        of_caller = (frozenset(readable), required_ids, cached_pilot_groups(actor))
        return selection, ManifestKey(selected, selection.unavailable, parsed, *of_caller)

    def tags(value: tuple[Selection, ManifestKey]) -> Iterable[Tag]:
        selected = selection_tags(actor, collections, value[0])
        return {
            *selected,
            *selection_tags(actor, [EVERYTHING_REQUIRED], required()),
            *([ANY_COLLECTION] if pins else []),
        }

    return _keys.get((rights_key(actor), collections, pins), build, tags)


def _build(actor: Actor, selection: Selection, key: ManifestKey, earlier: Answer | None) -> Answer:
    parts = _parts.get(actor, key.collection_ids | key.required_ids, partial(_live_entries, actor))
    pinned, unserved = _pinned_entries(actor, key) if key.pins else ({}, [])
    pinned_part = make_part(pinned, earlier.parts[-1] if earlier else EMPTY_PART) if key.pins else EMPTY_PART
    pilots = pilot_fields(key.pilot_group_ids) if key.pilot_group_ids else {}
    pilot_part = make_part(pilots, earlier.parts[-2] if earlier else EMPTY_PART) if pilots else EMPTY_PART
    ids = sorted(parts)

    def merge(buckets: Sequence[Bucket]) -> Bucket:
        by_collection = dict(zip(ids, buckets[:-2], strict=True))
        entries: dict[str, ManifestEntry] = {}
        for bucket in filter(None, map(by_collection.get, key.collection_ids)):
            entries |= {**bucket, **{pk: _merge_entries(entries[pk], bucket[pk]) for pk in entries.keys() & bucket}}
        entries = {pk: entry for pk, entry in {**entries, **buckets[-1]}.items() if entry}
        # The cached entries are shared by all readers of a collection, so what differs by person is laid over them.
        for skill_id in entries.keys() & {pk for required in key.required_ids for pk in by_collection[required]}:
            entries[skill_id] = {**entries[skill_id], "required": True}
        return lay_pilots_over(entries, buckets[-2]) if buckets[-2] else entries

    head = {"epoch": cached_epoch(), "unavailable": [*selection.unavailable, *unserved]}
    return merge_parts(head, [*(parts[pk] for pk in ids), pilot_part, pinned_part], merge, earlier)


def _merge_entries(first: ManifestEntry, second: ManifestEntry) -> ManifestEntry:
    limits = filter(None, (first["max_offline_seconds"], second["max_offline_seconds"]))
    collections = sorted(first["collections"] + second["collections"])
    return {**first, "collections": collections, "max_offline_seconds": min(limits, default=None)}


@prepared
def _collections(ids: list[int]) -> QuerySet[Collection]:
    return Collection.objects.filter(pk__in=ids).only("name", "max_offline_hours")


def _entries(rows: Sequence[tuple[UUID, _Row]]) -> list[ManifestEntry]:
    collection_ids = {pk for _, row in rows for pk in (row.home_id, *row.collection_ids)}
    collections = {collection.pk: collection for collection in _collections(list(collection_ids))}
    numbers, digests = _withdrawn_content(rows)
    entries = [
        ManifestEntry(
            id=str(pk),
            name=row.name,
            kind=row.kind,
            version=row.version,
            digest=row.digest,
            size=row.size,
            download=f"/v1/skills/{pk}/revisions/{row.digest}/download",
            release=row.release,
            pin=row.pin,
            collections=sorted(collections[collection_id].name for collection_id in row.collection_ids),
            required=False,
            max_offline_seconds=_offline_limit(collections[holder] for holder in (row.home_id, *row.collection_ids)),
            withdrawn_versions=sorted(numbers[pk]),
            withdrawn_digests=sorted(digests[pk]),
        )
        for pk, row in rows
    ]
    needs = needs_by_digest(row.digest for _, row in rows)
    for entry in entries:
        if entry["digest"] in needs:
            entry["requires"] = [str(need) for need in needs[entry["digest"]]]
    return entries


@prepared
def _live_rows(
    actor: Actor, collection_ids: list[int], skill_ids: list[UUID]
) -> QuerySet[Publication, tuple[Any, ...]]:
    revision = ("version__revision_id", "version__revision__size", "version__revision__kind")
    columns = ("skill__name", "version__number", *revision, "skill__home_id")
    live = deliverable_in(actor, collection_ids).order_by()
    live = live.filter(skill_id__in=skill_ids) if skill_ids else live
    return live.values_list("skill_id", *columns, "skill__links__collection_id")


def _live_entries(
    actor: Actor, collection_ids: list[int], skill_ids: list[UUID]
) -> Iterable[tuple[int, ManifestEntry]]:
    """Return an entry for each skill in each of the collections, so a linked skill can occur more than once."""
    selected = set(collection_ids)
    rows = {
        (pk, holder): _Row(name, number, digest, size, kind, home_id, {holder})
        for pk, name, number, digest, size, kind, home_id, linked_into in _live_rows(actor, collection_ids, skill_ids)
        for holder in (home_id, linked_into)
        if holder in selected
    }
    return zip([holder for _, holder in rows], _entries([(pk, row) for (pk, _), row in rows.items()]), strict=True)


def _pinned_entries(actor: Actor, key: ManifestKey) -> tuple[dict[str, ManifestEntry | None], list[str]]:
    """Return the entries by id, and the pins that cannot be served. Their skills get None, and so no fallback."""
    available = available_content(actor, (pin.skill for pin in key.pins), key.readable)
    rows: dict[UUID, _Row | None] = {}
    unserved = []
    for pin in key.pins:
        content = available.get(pin.skill)
        served = content.serve(pin.wanted) if content else None
        if content and content.skill_status.skill.pk not in rows:
            skill = content.skill_status.skill
            rows[skill.pk] = None
            if served:
                revision, release = served.revision, served.release.name if served.release else None
                # The folder takes the name in its own frontmatter, which a later rename has not changed.
                fields = (revision.name, served.version, revision.digest, revision.size, revision.kind)
                rows[skill.pk] = _Row(*fields, skill.home_id, content.collection_ids, release, str(pin))
        if served is None or getattr(rows[served.skill.pk], "digest", None) != served.revision.digest:
            unserved.append(str(pin))
    entries = {entry["id"]: entry for entry in _entries([(pk, row) for pk, row in rows.items() if row])}
    return {str(pk): entries.get(str(pk)) for pk in rows}, sorted(unserved)


@prepared
def _withdrawn_rows(home_ids: list[int], skill_ids: list[UUID]) -> QuerySet[Version, tuple[Any, ...]]:
    which = {"skill_id__in": skill_ids} if skill_ids else {"skill__home__in": home_ids}
    versions = Version.objects.filter(revision__withdrawal__isnull=False, **which)
    releases = Release.objects.filter(revision__withdrawal__isnull=False, **which)
    unnumbered = releases.order_by().values_list("skill_id", "revision_id", Value(None, IntegerField()))
    columns = ("skill_id", "revision_id", "number")
    stopped = stopped_versions().filter(revision__withdrawal__isnull=True, **which).order_by().values_list(*columns)
    return versions.order_by().values_list(*columns).union(unnumbered, stopped, all=True)


def _withdrawn_content(rows: Sequence[tuple[UUID, _Row]]) -> tuple[dict[UUID, list[int]], dict[UUID, set[str]]]:
    numbers: dict[UUID, list[int]] = defaultdict(list)
    digests: dict[UUID, set[str]] = defaultdict(set)
    skill_ids = [pk for pk, _ in rows] if len(rows) <= MAX_IDS_PER_QUERY else []
    for pk, digest, number in _withdrawn_rows(list({row.home_id for _, row in rows}), skill_ids):
        digests[pk].add(digest)
        if number is not None:
            numbers[pk].append(number)
    return numbers, digests


def _offline_limit(collections: Iterable[Collection]) -> int | None:
    limits = (collection.max_offline_hours * 3600 for collection in collections if collection.max_offline_hours)
    return min(limits, default=None)
