"""Stores searches that found nothing, and overlaps between skills. A skill is compared when its content changes."""

import time
from collections.abc import Callable, Collection, Iterable, Sequence
from datetime import timedelta
from functools import partial
from typing import Any
from uuid import UUID

from django.conf import settings
from django.db import transaction
from django.db.models import Exists, OuterRef, Q, QuerySet
from django.utils import timezone
from tantivy import Searcher

from apps.core.actor import OPERATOR, SYSTEM, Actor
from apps.core.scrub import scrub
from apps.core.selectors import site_settings
from apps.publishing.models import Publication
from apps.publishing.selectors import deliverable
from apps.publishing.served import ServedSkill, served_skills
from apps.search.documents import IndexReader, Match
from apps.search.index import skill_texts, with_searcher
from apps.search.models import Compared, Embedding, MissedQuery, Overlap
from apps.search.ranking import MAX_CHARACTERS
from apps.search.similarity import Comparer, TermProfile, measure_similarity

_STILL_TYPING = timedelta(seconds=30)
_BATCH = 25
_MAX_PROFILES = 1000
_Side = tuple[UUID, str]  # The ids of a skill or plugin, and of the text that is compared.


def record_missed_query(*, actor: Actor, query: str, collection_ids: Collection[int]) -> None:
    """Store a search that found nothing, if the site keeps those. It replaces its own prefixes, typed just before."""
    if not site_settings(actor).keep_missed_queries:
        return
    words = scrub(query[:MAX_CHARACTERS]).lower().split()
    text = "".join(filter(str.isprintable, " ".join(words)))[:200]
    if len(text) < 3:
        return
    recent = MissedQuery.objects.filter(user_id=actor.user_id, at__gt=timezone.now() - _STILL_TYPING)
    with transaction.atomic():
        recent.filter(text__in=[text[:end] for end in range(3, len(text) + 1)]).delete()
        if not recent.filter(text__startswith=text).exists():
            MissedQuery.objects.create(text=text, user_id=actor.user_id, collection_ids=sorted(collection_ids))


def delete_old_missed_queries() -> None:
    if not site_settings(SYSTEM).keep_missed_queries:
        MissedQuery.objects.all().delete()
    elif settings.EVENT_RETENTION_DAYS:
        MissedQuery.objects.filter(at__lt=timezone.now() - timedelta(days=settings.EVENT_RETENTION_DAYS)).delete()


def delete_purged_data(digests: Sequence[str], **signal: Any) -> None:
    Embedding.objects.filter(revision__in=digests).delete()
    Compared.objects.filter(revision__in=digests).delete()
    Overlap.objects.filter(Q(first_digest__in=digests) | Q(second_digest__in=digests)).delete()


def not_compared(live: QuerySet[Publication]) -> QuerySet[Publication]:
    return live.filter(~Exists(Compared.objects.filter(skill=OuterRef("pk"), revision=OuterRef("version__revision"))))


def compare_new_skills(seconds: float, among: QuerySet[Publication] | None = None) -> bool:
    """Compare in batches for about `seconds`, and return whether all are done. Only a web request passes `among`."""
    deadline = time.monotonic() + seconds
    profiles: dict[str, TermProfile] = {}
    waiting = not_compared(deliverable(OPERATOR) if among is None else among)
    while batch := list(waiting[:_BATCH]):
        overlaps = with_searcher(partial(_find_overlaps, batch, profiles), in_request=among is not None)
        _save_overlaps(batch, overlaps)
        if time.monotonic() >= deadline:
            return False
        if len(profiles) > _MAX_PROFILES:
            profiles.clear()
    return True


def add_profiles(comparer: Comparer, skills: Iterable[ServedSkill], profiles: dict[str, TermProfile]) -> None:
    """Add the missing profiles to `profiles`, which is keyed by `text_id`."""
    missing = [skill for skill in skills if skill.text_id not in profiles]
    for skill, text in zip(missing, skill_texts(missing), strict=True):
        profiles[skill.text_id] = comparer.profile(text)


def _comparable(publications: Iterable[Publication]) -> dict[_Side, ServedSkill]:
    """A whole plugin is left out, since a model chooses among its skills."""
    skills = (skill for skill in served_skills(publications) if not skill.is_whole_plugin)
    return {(skill.skill.pk, skill.text_id): skill for skill in skills}


def _find_overlaps(batch: list[Publication], profiles: dict[str, TermProfile], searcher: Searcher) -> list[Overlap]:
    comparer, new = Comparer(IndexReader(searcher)), _comparable(batch)
    add_profiles(comparer, new.values(), profiles)

    def pairs_from(candidates: Callable[[TermProfile], list[Match]]) -> set[tuple[_Side, ...]]:
        return {
            tuple(sorted([(pk, text_id), (match.skill_id, match.text_id)]))
            for pk, text_id in new
            for match in candidates(profiles[text_id])
            if match.skill_id != pk
        }

    by_content = pairs_from(comparer.alike_in_content)
    found = by_content | pairs_from(comparer.alike_in_description)
    live = _comparable(deliverable(OPERATOR).filter(pk__in={pk for pair in found for pk, _ in pair}))
    # Reading a skill's body is the slow part, so a pair that only a description led to must first compete.
    pairs = [
        [live[side] for side in pair]
        for pair in sorted(found)
        if live.keys() >= set(pair)
        and (pair in by_content or comparer.descriptions_compete(*(live[side].description for side in pair)))
    ]
    add_profiles(comparer, {skill for pair in pairs for skill in pair}, profiles)
    overlaps = []
    for first, second in pairs:
        if (similarity := measure_similarity(profiles[first.text_id], profiles[second.text_id])).is_overlap:
            overlaps.append(
                Overlap(
                    first=first.skill,
                    second=second.skill,
                    first_digest=first.revision.digest,
                    second_digest=second.revision.digest,
                    first_plugin_skill=first.name_in_plugin,
                    second_plugin_skill=second.name_in_plugin,
                    of_content=similarity.of_content,
                    of_description=similarity.of_description,
                    strength=similarity.strength,
                )
            )
    return overlaps


@transaction.atomic
def _save_overlaps(batch: list[Publication], overlaps: list[Overlap]) -> None:
    """A pair that is no longer similar keeps its row. It is never shown, since one of its digests is not live."""
    measured = ["first_digest", "second_digest", "of_content", "of_description", "strength"]
    sides = ["first", "second", "first_plugin_skill", "second_plugin_skill"]
    Overlap.objects.bulk_create(overlaps, update_conflicts=True, unique_fields=sides, update_fields=measured)
    compared = sorted((item.pk, item.version.revision_id) for item in batch)
    rows = [Compared(skill_id=pk, revision_id=digest) for pk, digest in compared]
    Compared.objects.bulk_create(rows, update_conflicts=True, unique_fields=["skill"], update_fields=["revision"])


def delete_stale_embeddings() -> None:
    """Delete the embeddings of former versions, which are larger than their text. A rollback makes one again."""
    Embedding.objects.exclude(revision__in=Publication.objects.values("version__revision")).delete()


def delete_stale_overlaps() -> None:
    """Forget skills that are not live, so that one that returns is compared with those published meanwhile."""
    live = deliverable(OPERATOR).order_by().values("skill_id")
    while gone := list(Compared.objects.exclude(skill_id__in=live).values_list("pk", flat=True)[:500]):
        with transaction.atomic():
            Compared.objects.filter(pk__in=gone).delete()
            Overlap.objects.filter(Q(first__in=gone) | Q(second__in=gone)).delete()
