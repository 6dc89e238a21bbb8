"""What an agent should have on disk, with an ETag that changes only when that does."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypedDict
from uuid import UUID

from apps.access.models import Collection
from apps.access.selectors import Selection, delivering_collections, select_collections
from apps.core.actor import Actor, Scope
from apps.core.kept import Kept
from apps.core.selectors import position
from apps.publishing.models import Link, Release, Version
from apps.publishing.pins import Pin, parse_pins, shelves
from apps.publishing.selectors import deliverable


class ManifestEntry(TypedDict):
    id: str
    name: str
    version: int | None
    digest: str
    size: int
    download: str
    release: str | None
    pin: str | None
    collections: list[str]
    max_offline_seconds: int | None
    # A client keeps a copy that was edited, unless it was made from one of these.
    withdrawn_versions: list[int]
    withdrawn_digests: list[str]


class ManifestBody(TypedDict):
    epoch: str
    skills: list[ManifestEntry]
    unavailable: list[str]


@dataclass(frozen=True)
class Manifest:
    body: bytes
    etag: str


# Keyed by collections, not callers: a collection has one manifest for all its readers.
_kept: Kept[Hashable, Manifest] = Kept(64)


class _Row(NamedTuple):
    name: str
    version: int | None
    digest: str
    size: int
    home_id: int
    collection_ids: set[int]
    release: str | None = None
    pin: str | None = None


def manifest(actor: Actor, collections: Sequence[str], pins: Sequence[str] = ()) -> Manifest:
    """With pins and no collections, no collection is selected."""
    actor.require(Scope.READ)
    parsed = parse_pins(pins)
    selection = select_collections(actor, collections) if collections or not parsed else Selection({})
    # A pin reaches into any collection that the caller can read.
    reach = frozenset(delivering_collections(actor).values_list("pk", flat=True)) if parsed else None

    def build() -> Manifest:
        body = json.dumps(_build(actor, selection, parsed, position().epoch), separators=(",", ":")).encode()
        return Manifest(body, f'"{hashlib.sha256(body).hexdigest()[:32]}"')

    return _kept.get((frozenset(selection.names_by_id), selection.unavailable, parsed, reach), build)


def _build(actor: Actor, selection: Selection, pins: Sequence[Pin], epoch: str) -> ManifestBody:
    rows = _live_rows(actor, selection)
    unserved = _apply_pins(actor, rows, pins) if pins else []
    concerned = {pk for row in rows.values() for pk in (row.home_id, *row.collection_ids)}
    collections = Collection.objects.only("name", "max_offline_hours").in_bulk(concerned)
    numbers, digests = _withdrawn({row.home_id for row in rows.values()})
    skills = [
        ManifestEntry(
            id=str(pk),
            name=row.name,
            version=row.version,
            digest=row.digest,
            size=row.size,
            download=f"/v1/skills/{pk}/revisions/{row.digest}/download",
            release=row.release,
            pin=row.pin,
            collections=sorted(collections[each].name for each in row.collection_ids),
            max_offline_seconds=_offline_limit(collections[each] for each in (row.home_id, *row.collection_ids)),
            withdrawn_versions=numbers[pk],
            withdrawn_digests=sorted(digests[pk]),
        )
        for pk, row in sorted(rows.items(), key=lambda item: item[1].name)
    ]
    return {"epoch": epoch, "skills": skills, "unavailable": [*selection.unavailable, *unserved]}


def _live_rows(actor: Actor, selection: Selection) -> dict[UUID, _Row]:
    selected = selection.names_by_id.keys()
    columns = ("skill__name", "version__number", "version__revision_id", "version__revision__size", "skill__home_id")
    rows = {
        pk: _Row(name, number, digest, size, home_id, {home_id} & selected)
        for pk, name, number, digest, size, home_id in deliverable(actor, selection).values_list("skill_id", *columns)
    }
    for pk, collection_id in Link.objects.filter(collection__in=selected).values_list("skill_id", "collection_id"):
        if pk in rows:
            rows[pk].collection_ids.add(collection_id)
    return rows


def _apply_pins(actor: Actor, rows: dict[UUID, _Row], pins: Sequence[Pin]) -> list[str]:
    """Put what is pinned in `rows`, and give the pins that cannot be served. Nothing stands in for those."""
    found = shelves(actor, (pin.skill for pin in pins))
    unserved, settled = [], set()
    for pin in pins:
        shelf = found.get(pin.skill)
        served = shelf.serve(pin.wanted) if shelf else None
        if shelf and shelf.standing.skill.pk not in settled:
            skill = shelf.standing.skill
            settled.add(skill.pk)
            rows.pop(skill.pk, None)
            if served:
                revision, release = served.revision, served.release.name if served.release else None
                # The folder takes the name in its own frontmatter, which a later rename has not changed.
                content = (revision.name, served.version, revision.digest, revision.size)
                rows[skill.pk] = _Row(*content, skill.home_id, shelf.collection_ids, release, str(pin))
        if served is None or getattr(rows.get(served.skill.pk), "digest", None) != served.revision.digest:
            unserved.append(str(pin))
    return sorted(unserved)


def _withdrawn(home_ids: set[int]) -> tuple[dict[UUID, list[int]], dict[UUID, set[str]]]:
    numbers: dict[UUID, list[int]] = defaultdict(list)
    digests: dict[UUID, set[str]] = defaultdict(set)
    taken_back = {"revision__withdrawal__isnull": False, "skill__home__in": home_ids}
    versions = Version.objects.filter(**taken_back).order_by("number")
    for pk, number, digest in versions.values_list("skill_id", "number", "revision_id"):
        numbers[pk].append(number)
        digests[pk].add(digest)
    for pk, digest in Release.objects.filter(**taken_back).values_list("skill_id", "revision_id"):
        digests[pk].add(digest)
    return numbers, digests


def _offline_limit(collections: Iterable[Collection]) -> int | None:
    return min((each.max_offline_hours * 3600 for each in collections if each.max_offline_hours), default=None)
