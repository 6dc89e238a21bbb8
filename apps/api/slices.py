"""The query parameters that every analytics route takes."""

from rest_framework.request import Request

from apps.api.query import day, whole
from apps.feedback.selectors.slices import Slice, days_back


def slice_query(days: int | None) -> dict[str, str]:
    return {
        "days": f"Today, in UTC, and the days before it; or `all`. Absent: {days or 'all'}.",
        "from": "The first day, in place of `days`.",
        "to": "The last day, with `from`.",
        "agent": "Only what this agent reported.",
        "collection": "Only the skills that are in this collection.",
        "skill": "Only this skill.",
        "user": "Only what this user reported: yourself, or for a site admin, anyone.",
    }


def slice_from(request: Request, days: int | None) -> Slice:
    """`days` is the route's own range, with None for all time."""
    given = request.query_params
    first, last = day(request, "from"), day(request, "to")
    if not (first or last or given.get("days") == "all") and (given.get("days") or days):
        first = days_back(whole(request, "days", days or 0))
    return Slice(
        first=first,
        last=last,
        agent=given.get("agent", ""),
        collection=given.get("collection", ""),
        skill=given.get("skill", ""),
        person=given.get("user", ""),
    )
