"""Exports the skills that someone may read, as a plain ZIP that imports again with the same digests."""

import json
from collections.abc import Iterator
from functools import lru_cache, partial

from apps.access.selectors import get_collection, select_collections
from apps.core.actor import Actor
from apps.core.errors import Unavailable
from apps.core.selectors import site_settings
from apps.publishing.selectors import deliverable, visible_collection_names
from apps.versioning.storage import file_rows, read_small_blobs, stored_files
from skillnote.format.find import EXPORT_LISTING
from skillnote.format.tree import CHUNK_BYTES, File

_BATCH_BYTES = 4 * CHUNK_BYTES


def export_files(actor: Actor, collection_name: str = "") -> tuple[str, list[File]]:
    """Return the ZIP's name and its files: each live skill under COLLECTION/SKILL/, and a JSON list of them."""
    only = get_collection(actor, collection_name) if collection_name else None
    served = deliverable(actor, select_collections(actor, [only.name]) if only else None)
    if actor.token_id and not site_settings(actor).deliver_to_agents:
        raise Unavailable("Delivery to agents is switched off, so no token can export. Use a browser.")
    publications = list(served)
    shown = visible_collection_names(actor, [publication.skill for publication in publications])
    folders = {
        live.skill_id: f"{only.name if only else shown[live.skill_id][0]}/{live.skill.name}" for live in publications
    }
    by_digest = file_rows({live.version.revision_id for live in publications})
    rows = sorted(
        (f"{folders[live.skill_id]}/{path}", executable, sha256, size)
        for live in publications
        for path, executable, sha256, size in by_digest[live.version.revision_id]
    )
    listed = [
        {
            "name": live.skill.name,
            "kind": live.version.revision.kind,
            "path": folders[live.skill_id],
            "version": live.version.number,
            "digest": live.version.revision_id,
            "collections": shown[live.skill_id],
        }
        for live in publications
    ]
    listing = File.from_bytes(EXPORT_LISTING, json.dumps({"skills": listed}, indent=2).encode())
    return f"{only.name if only else 'skills'}.zip", [listing, *_in_batches(rows)]


def _in_batches(rows: list[tuple[str, bool, str, int]]) -> list[File]:
    """Return files that, when read in order, load a few megabytes with each query and keep only that in memory."""
    batches: list[list[str]] = [[]]
    read_batch = lru_cache(1)(lambda number: read_small_blobs(batches[number]))

    def chunks(number: int, sha256: str) -> Iterator[bytes]:
        yield read_batch(number)[sha256]

    files, batch_bytes = [], 0
    for path, executable, sha256, size in rows:
        if size > _BATCH_BYTES:
            files += stored_files([(path, executable, sha256, size)])
            continue
        if batch_bytes + size > _BATCH_BYTES:
            batches.append([])
            batch_bytes = 0
        batches[-1].append(sha256)
        batch_bytes += size
        files.append(File(path, size, executable, partial(chunks, len(batches) - 1, sha256), sha256))
    return files
