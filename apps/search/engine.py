"""Searches skills, and finds those that overlap. Results are checked against `deliverable`, not only the index.

This is not a selectors module, because a search updates the index first, and may record that it found nothing.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple
from uuid import UUID

from django.conf import settings
from django.db.models import Exists, OuterRef, Q, QuerySet
from tantivy import Searcher

from apps.access import selectors as access
from apps.access.models import Collection, Role
from apps.access.selectors import Selection, collections_for, delivering_collections
from apps.core.actor import Actor, Scope
from apps.core.selectors import site_settings
from apps.feedback.selectors.comments import skills_reported_deprecated
from apps.feedback.selectors.filters import UsageFilter, days_back
from apps.feedback.selectors.ratings import StarCounts, ratings_by_skill_and_version
from apps.feedback.selectors.uses import use_counts
from apps.feedback.totals import refresh_totals
from apps.publishing.models import Publication
from apps.publishing.selectors import MAX_IDS_PER_QUERY, deliverable
from apps.publishing.served import ServedSkill, read_bodies, served_skills
from apps.search import embeddings
from apps.search.actions import add_profiles, compare_new_skills, not_compared, record_missed_query
from apps.search.documents import IndexReader, Match, SkillText
from apps.search.index import with_searcher
from apps.search.models import MissedQuery, Overlap
from apps.search.ranking import CANDIDATES, rank
from apps.search.similarity import Comparer, Similarity, TermProfile, measure_similarity
from apps.search.snippets import Snippet, make_snippet
from apps.versioning.plugin_skills import split_name
from skillnote.format.skill import Kind

MAX_HITS = 1000
_MISSES_READ = 5000
_MAX_SIMILAR = 5
_SECONDS_WAITED = 0.3
_POOR_AVERAGE = 3


@dataclass(frozen=True)
class Hit:
    served: ServedSkill
    snippet: Snippet


@dataclass(frozen=True)
class Ranking:
    """The best match is first. Scores are left out, since they reveal how common a word is in hidden collections."""

    skills: list[ServedSkill]
    stems: frozenset[str]

    def hits(self, skills: Sequence[ServedSkill] | None = None) -> list[Hit]:
        """Add snippets to all results, or to one page. They come from the description, or failing that, the body."""
        shown = self.skills if skills is None else skills
        snippets = {skill: make_snippet(skill.description, self.stems) for skill in shown}
        unmarked = [skill for skill in shown if not snippets[skill].highlights]
        for skill, body in zip(unmarked, read_bodies(unmarked), strict=True):
            if (snippet := make_snippet(body, self.stems)).highlights:
                snippets[skill] = snippet
        return [Hit(skill, snippets[skill]) for skill in shown]


def search(actor: Actor, query: str, limit: int, selection: Selection | None = None) -> list[Hit]:
    """Search for a task or a few letters, in `selection` or else in everything delivered to `actor`."""
    return rank_skills(actor, query, limit, selection).hits()


def rank_skills(actor: Actor, query: str, limit: int, selection: Selection | None = None) -> Ranking:
    collection_ids, limit = searched_collections(actor, selection), min(limit, MAX_HITS)
    if not query.strip() or limit < 1 or not collection_ids:
        return Ranking([], frozenset())
    wanted = max(limit, CANDIDATES) if settings.EMBEDDING_MODEL else limit
    ranked = with_searcher(lambda searcher: rank(IndexReader(searcher, collection_ids), query, wanted), in_request=True)
    matches = ranked.matches
    if settings.EMBEDDING_MODEL and ranked.can_embed:
        matches = embeddings.rank_by_meaning(ranked, query, collection_ids, limit)
    skills = still_deliverable(actor, matches[:limit], selection)
    if not skills:
        record_missed_query(actor=actor, query=query, collection_ids=collection_ids)
    return Ranking(skills, ranked.stems)


def searched_collections(actor: Actor, selection: Selection | None = None) -> frozenset[int]:
    actor.require(Scope.READ)
    return frozenset(selection.names_by_id if selection else delivering_collections(actor).values_list("pk", flat=True))


def still_deliverable(actor: Actor, matches: Sequence[Match], selection: Selection | None = None) -> list[ServedSkill]:
    live = _by_id_and_name(deliverable(actor, selection).filter(pk__in={match.skill_id for match in matches}))
    keys = ((match.skill_id, split_name(match.text_id)[1]) for match in matches)
    return [live[key] for key in keys if key in live]


def _by_id_and_name(live: QuerySet[Publication]) -> dict[tuple[UUID, str], ServedSkill]:
    return {(skill.skill.pk, skill.name_in_plugin): skill for skill in served_skills(live.order_by())}


class MissedQueryCount(NamedTuple):
    text: str
    times: int
    last_at: datetime


def missed_queries(actor: Actor) -> list[MissedQueryCount]:
    """Count failed searches, without their users, for site admins and the owners of a searched collection."""
    if not actor.has(Scope.REVIEW) or not site_settings(actor).keep_missed_queries:
        return []
    owned = access.collection_ids(actor, Role.OWNER)
    times = defaultdict(list)
    for text, ids, at in MissedQuery.objects.order_by("-at").values_list("text", "collection_ids", "at")[:_MISSES_READ]:
        if not owned.isdisjoint(ids):
            times[text].append(at)
    misses = [MissedQueryCount(text, len(ats), ats[0]) for text, ats in times.items()]
    return sorted(misses, key=lambda miss: -miss.times)


@dataclass(frozen=True)
class SimilarSkill:
    own_name: str  # The name of the text that it was compared with.
    served: ServedSkill
    similarity: Similarity


@dataclass(frozen=True)
class OverlappingPair:
    first: ServedSkill
    second: ServedSkill
    similarity: Similarity

    @property
    def both(self) -> tuple[ServedSkill, ServedSkill]:
        return self.first, self.second

    @property
    def involves_a_plugin(self) -> bool:
        return any(side.plugin_skill for side in self.both)


def similar_skills(actor: Actor, texts: Sequence[SkillText], skill_id: UUID | None = None) -> list[SimilarSkill]:
    """Return the live skills that overlap any of `texts`, the most similar first, leaving out the skill `skill_id`."""
    collection_ids = searched_collections(actor)

    def compare(searcher: Searcher) -> list[SimilarSkill]:
        comparer, profiles = Comparer(IndexReader(searcher, collection_ids)), dict[str, TermProfile]()
        own = {text.name: comparer.profile(text) for text in texts}
        candidates = [
            (name, match) for name in own for match in comparer.candidates(own[name]) if match.skill_id != skill_id
        ]
        live = still_deliverable(actor, [match for _, match in candidates])
        others = {skill.text_id: skill for skill in live if not skill.is_whole_plugin}
        add_profiles(comparer, others.values(), profiles)
        return [
            SimilarSkill(name, others[match.text_id], measure_similarity(own[name], profiles[match.text_id]))
            for name, match in candidates
            if match.text_id in others
        ]

    overlapping = [similar for similar in with_searcher(compare, in_request=True) if similar.similarity.is_overlap]
    return sorted(overlapping, key=lambda similar: -similar.similarity.strength)[:_MAX_SIMILAR]


def _skills_in_scope(actor: Actor, collection: Collection | None) -> QuerySet[Publication]:
    if collection is None:
        return deliverable(actor).filter(skill__home__in=collections_for(actor, Role.EDITOR))
    return deliverable(actor).filter(Q(skill__home=collection) | Q(pk__in=collection.links.values("skill_id")))


def compare_pending_skills(actor: Actor, collection: Collection | None = None) -> int:
    """Compare a few new skills now, and return how many are left for the worker. Call it before `overlaps`."""
    in_scope = _skills_in_scope(actor, collection)
    # There are usually none, which is quicker to find out without the joins for rights.
    in_use = Publication.objects.filter(archived_at=None, withdrawn_at=None)
    pending = not_compared(in_use).values_list("pk", flat=True)[: MAX_IDS_PER_QUERY + 1]
    if len(pending) <= MAX_IDS_PER_QUERY:
        in_scope = in_scope.filter(pk__in=list(pending))
    return 0 if compare_new_skills(_SECONDS_WAITED, in_scope) else not_compared(in_scope).count()


def overlaps(actor: Actor, collection: Collection | None = None) -> QuerySet[Overlap]:
    """Return pairs that `actor` receives, closest first, with one in `collection` or else in a home they edit."""

    # Not IN: given two lists, SQLite would try every pair of their members on the index.
    def holds(live: QuerySet[Publication], side: str) -> Exists:
        return Exists(live.filter(pk=OuterRef(side), version__revision=OuterRef(f"{side}_digest")))

    seen, in_scope = deliverable(actor), _skills_in_scope(actor, collection)
    return Overlap.objects.filter(
        holds(in_scope, "first") | holds(in_scope, "second"), holds(seen, "first"), holds(seen, "second")
    ).order_by("-strength", "pk")


def overlapping_pairs(actor: Actor, rows: Iterable[Overlap]) -> list[OverlappingPair]:
    rows = list(rows)
    served = deliverable(actor)
    if len(rows) <= 500:
        served = served.filter(pk__in={pk for row in rows for pk in (row.first_id, row.second_id)})
    live, pairs = _by_id_and_name(served), []
    for row in rows:
        sides = (row.first_id, row.first_plugin_skill), (row.second_id, row.second_plugin_skill)
        if live.keys() >= set(sides):
            first, second = sorted((live[side] for side in sides), key=lambda side: side.name)
            pairs.append(OverlappingPair(first, second, Similarity(row.of_content, row.of_description)))
    return pairs


@dataclass(frozen=True)
class SuggestedSkill:
    served: ServedSkill
    stars: StarCounts
    recent_uses: int  # In 30 days.
    needs_review: bool  # Its live version is rated poorly, or an agent called it deprecated.


def skills_for_task(
    actor: Actor, task: str, limit: int, searched: Selection, received: Selection
) -> list[SuggestedSkill]:
    """Return the matches, topped up with the most used of `received`: the agent may see a fit that search misses.

    A whole plugin is left out, since it has no instructions.
    """
    refresh_totals()
    chosen = [skill for skill in rank_skills(actor, task, limit, searched).skills if not skill.is_whole_plugin]
    month = UsageFilter(first=days_back(30))
    uses = use_counts(actor, month, [skill.skill.pk for skill in chosen] if len(chosen) == limit else None)
    if len(chosen) < limit:
        chosen += _most_used(deliverable(actor, received), uses, chosen, limit - len(chosen))
    ids = [skill.skill.pk for skill in chosen]
    ratings, deprecated = ratings_by_skill_and_version(actor, ids), skills_reported_deprecated(actor, ids)
    suggestions = []
    for skill in chosen:
        key = skill.skill.pk, skill.name_in_plugin
        by_version = ratings.get(key, {})
        live = by_version.get(skill.version.number)
        is_poor = live is not None and live.mean < _POOR_AVERAGE
        stars = sum(by_version.values(), StarCounts())
        suggestions.append(SuggestedSkill(skill, stars, uses[key], is_poor or skill.skill.pk in deprecated))
    return suggestions


def _most_used(
    live: QuerySet[Publication], uses: Counter[tuple[UUID, str]], without: list[ServedSkill], limit: int
) -> list[ServedSkill]:
    has_text = Q(version__revision__kind=Kind.SKILL) | Q(version__revision__plugin_skills__isnull=False)
    rows = live.filter(has_text).values_list("pk", "version__revision__plugin_skills__name")
    taken = {(skill.skill.pk, skill.name_in_plugin) for skill in without}
    keys = [key for pk, name in rows if (key := (pk, name or "")) not in taken]
    best = sorted(keys, key=lambda key: -uses[key])[:limit]
    skills = _by_id_and_name(live.filter(pk__in={pk for pk, _ in best}))
    return [skills[key] for key in best if key in skills]
