"""The library page and the command palette's search.

The ranked search indexes only live skills, so the others are matched by name and description.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import Any, NamedTuple
from uuid import UUID

from django.core.paginator import Paginator
from django.db.models import Q, QuerySet
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.urls import reverse

from apps.access import selectors
from apps.access.models import Collection
from apps.authoring import starters as shipped
from apps.authoring.available_actions import proposable_names
from apps.authoring.drafts import started_drafts
from apps.authoring.selectors import LibraryCounts, library_counts, library_search_filter
from apps.authoring.selectors import library as library_of
from apps.core.actor import Actor
from apps.core.errors import Invalid, NotFound, errors_for_field
from apps.feedback.selectors.ratings import StarCounts, ratings_by_skill
from apps.publishing.cache.budgets import description_budgets
from apps.publishing.managed import is_managed_elsewhere
from apps.publishing.selectors import visible_collection_names
from apps.publishing.served import ServedSkill
from apps.publishing.status import SkillStatus
from apps.search.engine import Ranking, rank_skills
from apps.versioning.models import Skill
from apps.web.pages import PAGE_SIZE, page, paginate, render_page, wants_fragment
from apps.web.text import visible_text
from apps.web.uploads.views import starters_context

Snippet = Sequence[tuple[str, bool]]  # Each piece of text, and whether it matches the search.
_MAX_RANKED = 200
_SUMMARY_CHARS = 320
_STATES = {
    "": "Not archived",
    "any": "Any state",
    "live": "Live",
    "waiting": "With a change waiting",
    "unpublished": "Never live yet",
    "withdrawn": "Withdrawn",
    "archived": "Archived",
}
_SORTS = {"name": "By name", "updated": "Last updated", "created": "Newest", "size": "Largest"}
_VIEWS = ("list", "cards")
_MAX_PALETTE_RESULTS = 8
_MAX_INSIDE = 3


class _Found(NamedTuple):
    skill: Skill
    snippet: Snippet
    inside: Sequence[ServedSkill] = ()  # The skills of a plugin that match, unless the plugin itself matches better.


@dataclass(frozen=True)
class SearchResults:
    among: QuerySet[Skill]
    ids: list[UUID]
    ranking: Ranking
    matches: dict[UUID, list[ServedSkill]]  # Best first. Only a plugin has several.

    def skills(self, ids: Sequence[UUID]) -> list[_Found]:
        """Load the skills with these ids, each with a snippet of the text that matches."""
        by_id = self.among.in_bulk(ids)
        hits = self.ranking.hits([self.matches[pk][0] for pk in by_id if pk in self.matches])
        parts = {hit.served.skill.pk: hit.snippet.parts for hit in hits}
        return [_Found(by_id[pk], _snippet(by_id[pk], parts.get(pk)), self._inside(pk)) for pk in ids if pk in by_id]

    def _inside(self, pk: UUID) -> list[ServedSkill]:
        return list(takewhile(lambda served: served.plugin_skill, self.matches.get(pk, [])))[:_MAX_INSIDE]


def page_url(served: ServedSkill) -> str:
    """A plugin's skill has no page but that of its SKILL.md."""
    name = served.skill.name
    return reverse("skill_file", args=[name, served.path]) if served.plugin_skill else reverse("skill", args=[name])


def search_library(
    actor: Actor, words: str, among: QuerySet[Skill], collection: Collection | None = None, by_rank: bool = True
) -> SearchResults:
    """Search the skills in `among`. With `by_rank`, name matches come first; otherwise `among` gives the order."""
    selection = selectors.select_collections(actor, [collection.name]) if collection else None
    ranking = rank_skills(actor, words, _MAX_RANKED, selection)
    matches: dict[UUID, list[ServedSkill]] = {}
    for served in ranking.skills:
        matches.setdefault(served.skill.pk, []).append(served)
    ranks = {pk: rank for rank, pk in enumerate(matches)}
    names = dict(among.filter(library_search_filter(words) | Q(pk__in=list(ranks))).values_list("pk", "name"))
    typed = words.lower().split()

    def sort_key(pk: UUID) -> tuple[bool, bool, int]:
        name = matches[pk][0].name if pk in matches else names[pk]
        return name != "-".join(typed), not all(word in name for word in typed), ranks.get(pk, len(ranks))

    return SearchResults(among, sorted(names, key=sort_key) if by_rank else list(names), ranking, matches)


def _snippet(skill: Skill, parts: Snippet | None = None) -> Snippet:
    """Return the matching `parts`, or else the start of the skill's summary, ready to show."""
    if parts is None:
        parts = [((getattr(skill, "summary", "") or "")[:_SUMMARY_CHARS], False)]
    return [(visible_text(text), is_match) for text, is_match in parts]


@dataclass(frozen=True)
class _Row:
    skill_status: SkillStatus
    homes: list[str]
    snippet: Snippet
    stars: StarCounts | None
    inside: Sequence[ServedSkill]


@page("GET")
def library(request: HttpRequest, actor: Actor) -> HttpResponse:
    """List or search skills. A search includes archived skills unless a state is chosen."""
    name, words, state, sort = (request.GET.get(key, "").strip() for key in ("collection", "q", "state", "sort"))
    if request.GET.get("view") in _VIEWS and request.GET["view"] != request.session.get("library_view", "list"):
        request.session["library_view"] = request.GET["view"]
    counts = None if wants_fragment(request) else library_counts(actor)
    context: dict[str, Any] = {
        "view": request.session.get("library_view", "list"),
        "is_fragment": wants_fragment(request),
        "is_search": bool(words),
        "is_filtered": bool(words or state),
        **(_page_context(actor, counts) if counts else {}),
    }
    try:
        with errors_for_field("collection"):
            collection = context["collection"] = selectors.get_collection(actor, name) if name else None
        skills = library_of(actor, collection, state or ("any" if words else ""), sort or "name")
    except (Invalid, NotFound) as refusal:
        return render_page(request, "skills/library.html", context, refusal, "includes/filter_refusal.html")
    if words:
        results = search_library(actor, words, skills, collection, by_rank=not sort)
        page_obj = paginate(request, results.ids)
        rows = _rows(actor, results.skills(list(page_obj)))
    else:
        paginator = Paginator(skills, PAGE_SIZE)
        if counts and not state:  # Counting reads every skill, so it is done only once.
            paginator.count = counts.by_collection[collection.pk] if collection else counts.total
        page_obj = paginator.get_page(request.GET.get("page"))
        rows = _rows(actor, [_Found(skill, _snippet(skill)) for skill in page_obj])
    budget = description_budgets(actor, [collection])[collection.name] if collection else None
    context.update(page=page_obj, rows=rows, budget=budget)
    if not (words or state or rows):
        context["archived_count"] = library_of(actor, collection, "archived").count()
    is_managed = collection and is_managed_elsewhere(actor, collection)
    if not (words or state or is_managed) and all(row.skill_status.skill.name in shipped.starters() for row in rows):
        context.update(starters_context(request, actor))
    return render_page(request, "skills/library.html", context, fragment="skills/library_rows.html")


def _page_context(actor: Actor, counts: LibraryCounts) -> dict[str, Any]:
    return {
        "collections": [(option, counts.by_collection[option.pk]) for option in selectors.readable_collections(actor)],
        "states": _STATES,
        "sorts": _SORTS,
        "draft_count": started_drafts(actor).count(),
        "homes": proposable_names(actor),
        "may_create": selectors.may_create_collections(actor),
    }


@page("GET")
def palette(request: HttpRequest, actor: Actor) -> HttpResponse:
    results = search_library(actor, request.GET.get("q", ""), library_of(actor, state="any"))
    items = [
        {
            "name": inside[0].name if inside else skill.name,
            "url": page_url(inside[0]) if inside else reverse("skill", args=[skill.name]),
            "state": SkillStatus(skill).state,
            "snippet": text,
        }
        for skill, text, inside in results.skills(results.ids[:_MAX_PALETTE_RESULTS])
    ]
    return JsonResponse({"skills": items})


def _rows(actor: Actor, matches: list[_Found]) -> list[_Row]:
    skills = [found.skill for found in matches]
    homes, stars = visible_collection_names(actor, skills), ratings_by_skill(actor, [skill.pk for skill in skills])
    return [
        _Row(SkillStatus(skill, hides_pilot=True), homes[skill.pk], snippet, stars.get(skill.pk), inside)
        for skill, snippet, inside in matches
    ]
