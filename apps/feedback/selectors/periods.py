"""The figures of one version from a given moment. Totals are kept by the day, so these read the reports themselves."""

from datetime import datetime
from typing import Any, NamedTuple
from uuid import UUID

from django.db.models import Count, Q, QuerySet

from apps.core.actor import Actor
from apps.feedback.models import Invoker, Outcome, Rating, Use
from apps.feedback.selectors.filters import UsageFilter, filter_rows
from apps.feedback.selectors.ratings import StarCounts
from apps.feedback.selectors.uses import UseCounts


class Figures(NamedTuple):
    counts: UseCounts
    stars: StarCounts


def figures_since(
    actor: Actor, skill_id: UUID, version: int, since: datetime, user_ids: QuerySet[Any, Any] | None = None
) -> Figures:
    """With `user_ids`, count only what those people reported."""
    usage, wanted = UsageFilter(skill=skill_id), Q(version=version, at__gte=since)
    if user_ids is not None:
        wanted &= Q(user_id__in=user_ids)
    uses = filter_rows(actor, usage, Use).filter(wanted)
    counts = uses.aggregate(
        uses=Count("pk"),
        by_model=Count("pk", filter=Q(invoked_by=Invoker.MODEL)),
        by_user=Count("pk", filter=Q(invoked_by=Invoker.USER)),
        completed=Count("pk", filter=Q(outcome=Outcome.COMPLETED)),
        failed=Count("pk", filter=Q(outcome=Outcome.FAILED)),
        abandoned=Count("pk", filter=Q(outcome=Outcome.ABANDONED)),
    )
    stars, ratings = StarCounts(), filter_rows(actor, usage, Rating).filter(wanted)
    for given, by_person, count in ratings.values_list("stars", "by_person").annotate(Count("pk")):
        stars.distribution[given] += count
        stars.by_people += count if by_person else 0
    return Figures(UseCounts(**counts), stars)
