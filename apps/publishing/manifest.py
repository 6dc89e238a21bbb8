"""What an agent should have on disk, with an ETag that changes only when that does."""

import hashlib
import json
from collections import OrderedDict, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from threading import Lock
from typing import TypedDict

from apps.access.selectors import Selection, select_collections
from apps.core.actor import Actor
from apps.core.selectors import Position, position
from apps.publishing.models import Version
from apps.publishing.selectors import deliverable

_KEPT_MANIFESTS = 64


class ManifestEntry(TypedDict):
    id: str
    name: str
    version: int
    digest: str
    size: int
    withdrawn_versions: list[int]


class ManifestBody(TypedDict):
    epoch: str
    skills: list[ManifestEntry]
    unavailable: list[str]


@dataclass(frozen=True)
class Manifest:
    body: bytes
    etag: str


# Keyed by collections, not callers: a collection has one manifest for all its readers.
_kept: OrderedDict[tuple[frozenset[int], tuple[str, ...]], tuple[Position, Manifest]] = OrderedDict()
_kept_lock = Lock()


def manifest(actor: Actor, collections: Sequence[str]) -> Manifest:
    selection = select_collections(actor, collections)
    key, now = (frozenset(selection.names_by_id), selection.unavailable), position()
    with _kept_lock:
        if key in _kept and _kept[key][0] == now:
            _kept.move_to_end(key)
            return _kept[key][1]
    body = json.dumps(_build(actor, selection, now.epoch), separators=(",", ":")).encode()
    built = Manifest(body, f'"{hashlib.sha256(body).hexdigest()[:32]}"')
    with _kept_lock:
        _kept[key] = (now, built)
        while len(_kept) > _KEPT_MANIFESTS:
            _kept.popitem(last=False)
    return built


def _build(actor: Actor, selection: Selection, epoch: str) -> ManifestBody:
    served = deliverable(actor, selection)
    # A client keeps a copy that was edited, unless it was made from one of these.
    withdrawn = defaultdict(list)
    taken_back = Version.objects.filter(revision__withdrawal__isnull=False, skill_id__in=served.values("skill_id"))
    for skill_id, number in taken_back.order_by("number").values_list("skill_id", "number"):
        withdrawn[skill_id].append(number)
    rows = served.values_list(
        "skill_id", "skill__name", "version__number", "version__revision_id", "version__revision__size"
    )
    skills = [
        ManifestEntry(id=str(pk), name=name, version=number, digest=digest, size=size, withdrawn_versions=withdrawn[pk])
        for pk, name, number, digest, size in rows
    ]
    return {"epoch": epoch, "skills": skills, "unavailable": list(selection.unavailable)}
