"""Request bodies and replies for usage figures."""

from typing import TypedDict

from rest_framework.request import Request

from apps.api.query import MAX_INTEGER, Parameter, date_param, int_param
from apps.api.serializers import DATE, integer_range, iso, one_of
from apps.feedback.selectors import uses
from apps.feedback.selectors.filters import UsageFilter, days_back

_DAYS = {"anyOf": [integer_range(1, MAX_INTEGER), one_of(["all"])]}


class Totals(TypedDict):
    total_calls: int
    unique_skills: int
    unique_agents: int
    calls_today: int
    most_called_skill: str | None


class SkillCount(TypedDict):
    slug: str
    call_count: int
    last_called_at: str


class TopSkill(SkillCount):
    avg_rating: float | None
    rating_count: int
    success_rate: float | None


class AgentCount(TypedDict):
    agent_name: str
    call_count: int
    pct: float


class DayCount(TypedDict):
    date: str
    call_count: int


class CollectionCount(TypedDict):
    scope: str
    call_count: int


class SessionItem(TypedDict):
    session_id: str
    session_name: str | None
    agent_name: str
    call_count: int
    skill_count: int
    last_used: str


class OwnSkill(TypedDict):
    slug: str
    name: str
    count: int


class OwnComment(TypedDict):
    skill_name: str
    body: str
    created_at: str


class Activity(TypedDict):
    invocations: int
    top_skills: list[OwnSkill]
    agent_comments: list[OwnComment]
    window_start: str
    window_end: str


def filter_query(days: int | None) -> dict[str, str | Parameter]:
    """Return the query parameters that every analytics route takes. `days` is the route's default range."""
    return {
        "days": Parameter(f"Today, in UTC, and the days before it; or `all`. Absent: {days or 'all'}.", _DAYS),
        "from": Parameter("The first day, in place of `days`.", DATE),
        "to": Parameter("The last day, with `from`.", DATE),
        "agent": "Only what this agent reported.",
        "collection": "Only the skills that are in this collection.",
        "skill": "Only this skill, or all of this plugin's skills, or the one named PLUGIN:SKILL.",
        "user": "Only what this user reported: yourself, or for a site admin, anyone.",
    }


def parse_filter(request: Request, days: int | None) -> UsageFilter:
    """Read those parameters. `days` is the route's default range, and None means all time."""
    query = request.query_params
    first, last = date_param(request, "from"), date_param(request, "to")
    if query.get("days") == "all":
        days = None
    elif query.get("days"):
        days = int_param(request, "days", 1, minimum=1)
    if days and not (first or last):
        first = days_back(days)
    return UsageFilter(
        first=first,
        last=last,
        agent=query.get("agent", ""),
        collection=query.get("collection", ""),
        skill=query.get("skill", ""),
        person=query.get("user", ""),
    )


def skill_count_item(skill: uses.SkillUses) -> SkillCount:
    return SkillCount(slug=skill.name, call_count=skill.uses, last_called_at=iso(skill.last_at))
