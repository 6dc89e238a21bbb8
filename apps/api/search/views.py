"""Search, overlapping skills, and OpenClaw's context bundle."""

from typing import TypedDict

from rest_framework.request import Request
from rest_framework.response import Response

from apps.access.selectors import get_collection, readable_collections
from apps.api.endpoint import PAGING, Endpoint, documented
from apps.api.query import int_param, int_parameter
from apps.api.serializers import OPTIONAL, Body, IntegerField, TextField, integer_range
from apps.api.skills.serializers import SkillItem, skill_items
from apps.core.errors import Invalid
from apps.publishing.cache.listing import LiveSkill
from apps.publishing.cache.selections import select_for_listing, select_for_search
from apps.publishing.pins import announce_delivery
from apps.publishing.selectors import visible_collection_names
from apps.publishing.served import read_bodies
from apps.search import engine
from skillnote.rounding import round_half_up

_MAX_SKILLS = 100


class BundleBody(Body):
    task_summary = TextField(allow_blank=False, max_length=2000)
    max_skills = IntegerField(integer_range(1, _MAX_SKILLS), default=20)
    collection_filter = TextField(**OPTIONAL, max_length=128)


class SearchResult(SkillItem):
    snippet: str
    highlights: list[list[int]]


class OverlapItem(TypedDict):
    skills: list[str]
    same_content: bool
    competing_descriptions: bool
    content_similarity: float
    description_similarity: float


class BundledCollection(TypedDict):
    name: str
    description: str


class BundledSkill(TypedDict):
    id: str
    slug: str
    name: str
    version: int
    collections: list[str]
    description: str
    content_md: str
    rating_avg: float | None
    rating_count: int
    usage_count_30d: int
    staleness_status: str
    recent_comments_summary: str | None  # Always null. Nobody reviews comments, so they never go beside instructions.


class Bundle(TypedDict):
    collections: list[BundledCollection]
    skills: list[BundledSkill]


def _overlap_item(pair: engine.OverlappingPair) -> OverlapItem:
    return OverlapItem(
        skills=[pair.first.name, pair.second.name],
        same_content=pair.similarity.says_the_same,
        competing_descriptions=pair.similarity.competes,
        content_similarity=round_half_up(pair.similarity.of_content, 2),
        description_similarity=round_half_up(pair.similarity.of_description, 2),
    )


class SearchView(Endpoint):
    @documented(
        {200: list[SearchResult]},
        query={
            "q": "A whole task, or a few letters. No character has a special meaning.",
            "limit": int_parameter("At most this many: 10 unless given. Only the best 1,000 are ever given."),
            "offset": int_parameter("Skip this many."),
            "include": "`content` adds content_md.",
            "collections": "Names, separated by commas. Without it, every collection that you can read is searched.",
        },
    )
    def get(self, request: Request) -> Response:
        """Find live skills, best first. `highlights` are the ranges of characters in `snippet` that matched.

        A plugin's skill is named PLUGIN:SKILL, and has the id, version and digest of its plugin.
        """
        selection = select_for_search(self.actor, self.list_param("collections"))
        limit, offset = int_param(request, "limit", 10) or engine.MAX_HITS, int_param(request, "offset", 0)
        ranking = engine.rank_skills(self.actor, request.query_params.get("q", ""), limit + offset, selection)
        skills = ranking.skills[offset:]
        items = skill_items(self.actor, list(map(LiveSkill.of, skills)), with_content=False)
        if "content" in self.list_param("include"):
            announce_delivery(self.actor, {served.skill.pk: served.version.number for served in skills})
            for item, body in zip(items, read_bodies(skills), strict=True):
                item["content_md"] = body
        results = [
            {**item, "snippet": hit.snippet.text, "highlights": hit.snippet.highlights}
            for item, hit in zip(items, ranking.hits(skills), strict=True)
        ]
        return Response(results)


class OverlapListView(Endpoint):
    @documented({200: list[OverlapItem]}, query=PAGING)
    def get(self, request: Request, name: str) -> Response:
        """List the pairs of similar skills of which one is in the collection, the most similar first.

        `X-Not-Compared` is the number of its skills that the worker has yet to compare.
        """
        collection = get_collection(self.actor, name)
        not_compared = engine.compare_pending_skills(self.actor, collection)
        response = self.paginate(
            engine.overlaps(self.actor, collection),
            lambda rows: list(map(_overlap_item, engine.overlapping_pairs(self.actor, rows))),
        )
        response["X-Not-Compared"] = str(not_compared)
        return response


class ContextBundleView(Endpoint):
    accepts_idempotency_key = False  # It writes nothing, and a stored reply would outlive a withdrawal.

    @documented({200: Bundle}, BundleBody)
    def post(self, request: Request) -> Response:
        """Get the skills for a task, with their figures: those that match it, best first, and then the most used."""
        fields = self.body(BundleBody)
        if not 1 <= fields["max_skills"] <= _MAX_SKILLS:
            raise Invalid(f"max_skills must be from 1 to {_MAX_SKILLS}.")
        names = [fields["collection_filter"]] if fields["collection_filter"] else []
        searched, listed = select_for_search(self.actor, names), select_for_listing(self.actor, names)
        offers = engine.skills_for_task(self.actor, fields["task_summary"], fields["max_skills"], searched, listed)
        offered = [offer.served for offer in offers]
        collection_names = visible_collection_names(self.actor, [served.skill for served in offered])
        announce_delivery(self.actor, {served.skill.pk: served.version.number for served in offered})
        skills = [
            BundledSkill(
                id=str(served.skill.pk),
                slug=served.name,
                name=served.name,
                version=served.version.number,
                collections=collection_names[served.skill.pk],
                description=served.description,
                content_md=body,
                rating_avg=offer.stars.average,
                rating_count=offer.stars.count,
                usage_count_30d=offer.recent_uses,
                staleness_status="needs_review" if offer.needs_review else "healthy",
                recent_comments_summary=None,
            )
            for served, offer, body in zip(offered, offers, read_bodies(offered), strict=True)
        ]
        readable = readable_collections(self.actor).filter(pk__in=list(searched.names_by_id))
        collections = [BundledCollection(name=row.name, description=row.description) for row in readable]
        return Response(Bundle(collections=collections, skills=skills))
