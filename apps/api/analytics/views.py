"""Usage figures. Each covers only the skills that the caller can see."""

import re
from typing import Any

from django.utils import timezone
from rest_framework.request import Request
from rest_framework.response import Response

from apps.api.analytics import serializers
from apps.api.analytics.serializers import OwnComment, OwnSkill, filter_query, parse_filter, skill_count_item
from apps.api.endpoint import Endpoint, documented
from apps.api.query import Parameter, int_param, int_parameter
from apps.api.serializers import iso, matches
from apps.core.errors import Invalid
from apps.feedback.selectors import uses
from apps.feedback.selectors.filters import UsageFilter, days_back, start_of
from apps.feedback.selectors.ratings import StarCounts, ratings_by_name
from apps.feedback.totals import refresh_totals
from skillnote.rounding import round_half_up

_PERIOD = Parameter("A number of days, such as `7d`, which is the default.", matches("0*[1-9][0-9]{0,5}d?"))


class TotalsEndpoint(Endpoint):
    """The base of the views that read the stored totals. It first adds any uses that are not counted yet."""

    def initial(self, request: Request, *args: Any, **kwargs: Any) -> None:
        super().initial(request, *args, **kwargs)
        refresh_totals()


class UseSummaryView(TotalsEndpoint):
    @documented({200: serializers.Totals}, query=filter_query(7))
    def get(self, request: Request) -> Response:
        """Get the totals of a range. `calls_today` covers the last 24 hours, whatever the range."""
        return Response(uses.summary(self.actor, parse_filter(request, 7))._asdict())


class SkillCallsView(TotalsEndpoint):
    @documented(
        {200: list[serializers.SkillCount]},
        query={**filter_query(7), "limit": int_parameter("200 unless given.", 1, 100_000)},
    )
    def get(self, request: Request) -> Response:
        """Count uses by skill, the most used first."""
        skills = uses.by_skill(self.actor, parse_filter(request, 7), int_param(request, "limit", 200, 1, 100_000))
        return Response(list(map(skill_count_item, skills)))


class TopSkillsView(TotalsEndpoint):
    @documented(
        {200: list[serializers.TopSkill]}, query={**filter_query(30), "limit": int_parameter("10 unless given.", 1, 50)}
    )
    def get(self, request: Request) -> Response:
        """List the most used skills, with their ratings and the percentage of known outcomes that were completed."""
        usage_filter = parse_filter(request, 30)
        skills = uses.by_skill(self.actor, usage_filter, int_param(request, "limit", 10, 1, 50))
        ids = [skill.id for skill in skills]
        ratings = ratings_by_name(self.actor, usage_filter, ids)
        counts = uses.counts_by_name(self.actor, usage_filter, ids)
        items = [
            serializers.TopSkill(
                **skill_count_item(skill),
                avg_rating=ratings.get(skill.name, StarCounts()).average,
                rating_count=ratings.get(skill.name, StarCounts()).count,
                success_rate=counts.get(skill.name, uses.UseCounts()).success_rate,
            )
            for skill in skills
        ]
        return Response(items)


class AgentCallsView(TotalsEndpoint):
    @documented({200: list[serializers.AgentCount]}, query=filter_query(7))
    def get(self, request: Request) -> Response:
        """Count uses by agent."""
        counts = uses.by_agent(self.actor, parse_filter(request, 7))
        total = sum(count for _, count in counts)
        items = [
            serializers.AgentCount(agent_name=name, call_count=count, pct=round_half_up(100 * count / total, 1))
            for name, count in counts
        ]
        return Response(items)


class TimelineView(TotalsEndpoint):
    @documented({200: list[serializers.DayCount]}, query=filter_query(7))
    def get(self, request: Request) -> Response:
        """Count uses on each day, the earliest first."""
        days = uses.timeline(self.actor, parse_filter(request, 7))
        return Response([serializers.DayCount(date=day.isoformat(), call_count=count) for day, count in days])


class CollectionCallsView(TotalsEndpoint):
    @documented({200: list[serializers.CollectionCount]}, query=filter_query(7))
    def get(self, request: Request) -> Response:
        """Count uses by collection. A linked skill counts in each collection that it is in."""
        counts = uses.by_collection(self.actor, parse_filter(request, 7))
        return Response([serializers.CollectionCount(scope=name, call_count=count) for name, count in counts])


class RecentSessionsView(Endpoint):
    @documented(
        {200: list[serializers.SessionItem]},
        query={**filter_query(7), "limit": int_parameter("8 unless given.", 1, 50)},
    )
    def get(self, request: Request) -> Response:
        """List your latest sessions. A site admin gets everyone's."""
        sessions = uses.recent_sessions(self.actor, parse_filter(request, 7), int_param(request, "limit", 8, 1, 50))
        items = [
            {**session._asdict(), "session_name": session.session_name or None, "last_used": iso(session.last_used)}
            for session in sessions
        ]
        return Response(items)


class OwnActivityView(TotalsEndpoint):
    @documented({200: serializers.Activity}, query={"period": _PERIOD})
    def get(self, request: Request) -> Response:
        """Get what your own agents did."""
        period = re.fullmatch(r"([0-9]{1,6})d?", request.query_params.get("period") or "7d")
        if period is None:
            raise Invalid("period must be a number of days, such as 7d.")
        first = days_back(int(period[1]))
        usage_filter = UsageFilter(first=first, person=self.actor.name)
        skills = uses.by_skill(self.actor, usage_filter)
        activity = serializers.Activity(
            invocations=sum(skill.uses for skill in skills),
            top_skills=[OwnSkill(slug=skill.name, name=skill.name, count=skill.uses) for skill in skills[:10]],
            agent_comments=[
                OwnComment(skill_name=comment.skill_name, body=comment.body, created_at=iso(comment.created_at))
                for comment in uses.own_agent_comments(self.actor, usage_filter, 20)
            ],
            window_start=iso(start_of(first)),
            window_end=iso(timezone.now()),
        )
        return Response(activity)
