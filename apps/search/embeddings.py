"""Embeds skills and queries for semantic ranking. Until the model and a skill's vector are ready, keywords rank it."""

import logging
import os
import time
from collections import defaultdict
from dataclasses import dataclass
from functools import lru_cache, partial
from threading import Lock, Thread
from typing import TYPE_CHECKING
from uuid import UUID

from django.conf import settings
from django.db.models import Exists, Max, OuterRef

from apps.core.actor import OPERATOR, EventPosition
from apps.core.selectors import get_event_position
from apps.publishing.models import Link, Withdrawal
from apps.publishing.selectors import deliverable
from apps.publishing.served import served_skills
from apps.search.documents import Match
from apps.search.index import skill_texts
from apps.search.models import Embedding
from apps.search.ranking import RankedMatches, add_meaning
from apps.versioning.plugin_skills import full_name, split_name

if TYPE_CHECKING:
    from apps.search.encoder import EncodedText, Encoder, Vectors

logger = logging.getLogger(__name__)

_RETRY_SECONDS = 600
_BATCH = 20

_encoder: "Encoder | None" = None
_next_attempt = 0.0
_loading = Lock()


def rank_by_meaning(ranked: RankedMatches, query: str, collection_ids: frozenset[int], limit: int) -> list[Match]:
    """Improve the keyword matches with the embedded skills in the collections. Never wait for the model."""
    if _encoder is None:
        if time.monotonic() >= _next_attempt and not _loading.locked():
            Thread(target=load_encoder, daemon=True).start()
        return ranked.matches
    table = _load_vectors(get_event_position(), Embedding.objects.aggregate(last=Max("pk"))["last"])
    if table is None:
        return ranked.matches
    encoded = _encoder.encode(query)
    by_row = (table.vectors @ encoded.vector).tolist()
    cosines = {table.keys[row]: by_row[row] for pk in collection_ids for row in table.rows_in.get(pk, ())}
    return add_meaning(ranked, cosines, partial(_coverage, encoded), limit)


def _coverage(query: "EncodedText", text_ids: list[str]) -> dict[str, float]:
    names = list(map(split_name, text_ids))
    stored = Embedding.objects.filter(
        model=settings.EMBEDDING_MODEL,
        revision__in={digest for digest, _ in names},
        plugin_skill__in={plugin_skill for _, plugin_skill in names},
    )
    rows = stored.values_list("revision_id", "plugin_skill", "opening_signs", "passage_signs")
    return {
        full_name(digest, plugin_skill): query.coverage_by(bytes(opening), bytes(passages or b""))
        for digest, plugin_skill, opening, passages in rows
        if opening
    }


@dataclass(frozen=True)
class _VectorTable:
    keys: list[tuple[UUID, str]]
    vectors: "Vectors"
    rows_in: dict[int, list[int]]  # By collection.


@lru_cache(maxsize=1)
def _load_vectors(now: EventPosition, last_embedding: int | None) -> _VectorTable | None:
    from apps.search.encoder import stacked

    live = deliverable(OPERATOR).order_by()
    stored = Embedding.objects.filter(model=settings.EMBEDDING_MODEL, revision__in=live.values("version__revision"))
    vectors = defaultdict(list)
    for digest, plugin_skill, vector in stored.values_list("revision_id", "plugin_skill", "vector"):
        vectors[digest].append((full_name(digest, plugin_skill), bytes(vector)))
    linked = defaultdict(list)
    for pk, collection_id in Link.objects.values_list("skill_id", "collection_id"):
        linked[pk].append(collection_id)
    keys: list[tuple[UUID, str]] = []
    rows, rows_in = [], defaultdict(list)
    for pk, digest, home_id in live.values_list("skill_id", "version__revision_id", "skill__home"):
        for text_id, vector in vectors[digest]:
            for collection_id in (home_id, *linked[pk]):
                rows_in[collection_id].append(len(keys))
            keys.append((pk, text_id))
            rows.append(vector)
    return _VectorTable(keys, stacked(rows), dict(rows_in)) if keys else None


def load_encoder() -> "Encoder | None":
    """Load the model, downloading it the first time. After a failure, do not try again for a while."""
    global _encoder, _next_attempt
    with _loading:
        if _encoder is None and time.monotonic() >= _next_attempt:
            # numpy reads this when imported. Its threads would spin on the cores of the server's other processes.
            os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
            try:
                from apps.search.encoder import Encoder

                _encoder = Encoder(settings.EMBEDDING_MODEL, settings.EMBEDDING_DOWNLOADS)
            except Exception as error:  # noqa: BLE001 - Three libraries, each with errors of its own.
                _next_attempt = time.monotonic() + _RETRY_SECONDS
                logger.warning("Search ranks by words alone: cannot load %s: %s", settings.EMBEDDING_MODEL, error)
    return _encoder


def embed_new_skills(seconds: float) -> bool:
    """Embed live skills for about `seconds`, and return whether all are done."""
    deadline, model = time.monotonic() + seconds, settings.EMBEDDING_MODEL
    embedded = Embedding.objects.filter(
        model=model, revision=OuterRef("version__revision"), opening_signs__isnull=False
    )
    waiting = deliverable(OPERATOR).filter(~Exists(embedded))
    while (batch := list(waiting[:_BATCH])) and time.monotonic() < deadline and (encoder := load_encoder()):
        digests = [publication.version.revision_id for publication in batch]
        by_id = {skill.text_id: skill for skill in served_skills(batch)}
        # In one order, so that two workers cannot deadlock.
        skills = [by_id[text_id] for text_id in sorted(by_id)]
        rows = [
            Embedding(revision=skill.revision, plugin_skill=skill.name_in_plugin, model=model, **encoded._asdict())
            for skill, encoded in zip(skills, map(encoder.encode_skill, skill_texts(skills)), strict=True)
        ]
        Embedding.objects.bulk_create(
            rows,
            update_conflicts=True,
            unique_fields=["revision", "model", "plugin_skill"],
            update_fields=["opening_signs", "passage_signs"],
        )
        # A purge may have run since the text was read. It withdraws the revision, so check for that.
        Embedding.objects.filter(revision__in=Withdrawal.objects.filter(pk__in=digests).values("pk")).delete()
    return not batch
