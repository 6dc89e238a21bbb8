from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, NamedTuple
from uuid import UUID

from django.db.models import F, QuerySet, Sum

from apps.core.actor import Actor
from apps.feedback.models import DailyRating, Rating
from apps.feedback.selectors.comments import skills_with_readable_feedback
from apps.feedback.selectors.filters import UsageFilter, filter_rows
from apps.publishing.status import SkillStatus
from apps.versioning.plugin_skills import full_name
from skillnote.rounding import round_half_up

STARS = range(1, 6)


@dataclass
class StarCounts:
    """The number of ratings with each number of stars."""

    distribution: dict[int, int] = field(default_factory=lambda: dict.fromkeys(STARS, 0))
    by_people: int = 0

    @property
    def count(self) -> int:
        return sum(self.distribution.values())

    @property
    def self_reported(self) -> int:
        """Count the ratings that an agent gave to its own work."""
        return self.count - self.by_people

    @property
    def mean(self) -> float:
        return sum(stars * count for stars, count in self.distribution.items()) / self.count

    @property
    def variance(self) -> float:
        mean = self.mean
        return sum(count * (stars - mean) ** 2 for stars, count in self.distribution.items()) / max(self.count - 1, 1)

    @property
    def poor(self) -> int:
        return self.distribution[1] + self.distribution[2]

    @property
    def average(self) -> float | None:
        return round_half_up(self.mean, 1) if self.count else None

    def __add__(self, other: "StarCounts") -> "StarCounts":
        both = {stars: self.distribution[stars] + other.distribution[stars] for stars in STARS}
        return StarCounts(both, self.by_people + other.by_people)


class RatingSummary(NamedTuple):
    stars: StarCounts
    skills: int
    agents: int


class VisibleRating(NamedTuple):
    id: UUID
    stars: int
    outcome: str
    agent: str
    version: int
    by_person: bool
    at: datetime
    plugin_skill: str


def _daily_ratings(actor: Actor, usage: UsageFilter, among: Iterable[UUID] | None = None) -> QuerySet[DailyRating]:
    return filter_rows(actor, usage, DailyRating, among).filter(ratings__gt=0)


def _stars_by(rows: QuerySet[DailyRating], *columns: str) -> dict[Any, StarCounts]:
    """Group by `columns`. The key is the value of a single column, or a tuple of several."""
    grouped: defaultdict[Any, StarCounts] = defaultdict(StarCounts)
    for *key, stars, by_person, count in rows.values_list(*columns, "stars", "by_person").annotate(Sum("ratings")):
        counts = grouped[key[0] if len(key) == 1 else tuple(key)]
        counts.distribution[stars] += count
        counts.by_people += count if by_person else 0
    return dict(grouped)


def ratings_by_skill(
    actor: Actor, skill_ids: Iterable[UUID] | None = None, usage: UsageFilter | None = None
) -> dict[UUID, StarCounts]:
    """Return the ratings in one query. A skill that has none is left out."""
    return _stars_by(_daily_ratings(actor, usage or UsageFilter(), skill_ids), "skill_id")


def ratings_where_poor(actor: Actor, usage: UsageFilter) -> dict[UUID, StarCounts]:
    """Return the ratings of the latest version of each skill that got one or two stars at least once."""
    poor = set(DailyRating.objects.filter(stars__lte=2, **usage.bounds_of_day).values_list("skill_id", flat=True))
    rows = _daily_ratings(actor, usage, poor).filter(version=F("skill__publication__version__number"))
    return _stars_by(rows, "skill_id")


def ratings_by_name(actor: Actor, usage: UsageFilter, among: Iterable[UUID] | None = None) -> dict[str, StarCounts]:
    """Return the ratings of each skill, with each of a plugin's skills apart."""
    grouped = _stars_by(_daily_ratings(actor, usage, among), "skill__name", "plugin_skill")
    return {full_name(*names): stars for names, stars in grouped.items()}


def most_rated(actor: Actor, usage: UsageFilter, limit: int) -> list[tuple[str, StarCounts]]:
    counts = _daily_ratings(actor, usage).values_list("skill_id", "plugin_skill").annotate(count=Sum("ratings"))
    top = counts.order_by("-count", "skill_id")[:limit]
    by_name = ratings_by_name(actor, usage, [pk for pk, _, _ in top])
    return sorted(by_name.items(), key=lambda entry: (-entry[1].count, entry[0]))[:limit]


def ratings_by_name_and_version(actor: Actor, usage: UsageFilter) -> dict[tuple[str, int], StarCounts]:
    grouped = _stars_by(_daily_ratings(actor, usage), "skill__name", "plugin_skill", "version")
    return {(full_name(name, within), version): stars for (name, within, version), stars in grouped.items()}


def ratings_by_version(actor: Actor, usage: UsageFilter) -> dict[int, StarCounts]:
    return _stars_by(_daily_ratings(actor, usage), "version")


def ratings_by_skill_and_version(
    actor: Actor, skill_ids: Iterable[UUID]
) -> dict[tuple[UUID, str], dict[int, StarCounts]]:
    """Return the ratings by skill id and `plugin_skill`, and then by version."""
    rows, grouped = _daily_ratings(actor, UsageFilter(), skill_ids), defaultdict[Any, dict[int, StarCounts]](dict)
    for (skill_id, plugin_skill, version), stars in _stars_by(rows, "skill_id", "plugin_skill", "version").items():
        grouped[skill_id, plugin_skill][version] = stars
    return dict(grouped)


def by_skill_and_version(rows: QuerySet[DailyRating]) -> dict[UUID, dict[int, StarCounts]]:
    grouped: dict[UUID, dict[int, StarCounts]] = {}
    for (skill_id, version), stars in _stars_by(rows, "skill_id", "version").items():
        grouped.setdefault(skill_id, {})[version] = stars
    return grouped


def rating_summary(actor: Actor, usage: UsageFilter) -> RatingSummary:
    rows = _daily_ratings(actor, usage)
    agents = rows.filter(by_person=False).values("agent").distinct().count()
    skills = rows.values("skill_id", "plugin_skill").distinct().count()
    return RatingSummary(_stars_by(rows).get((), StarCounts()), skills, agents)


def rating_agents(actor: Actor, usage: UsageFilter, limit: int) -> list[str]:
    agents = _daily_ratings(actor, usage).filter(by_person=False).values_list("agent", flat=True)
    return list(agents.distinct().order_by("agent")[:limit])


def raw_ratings(actor: Actor, usage: UsageFilter) -> QuerySet[Rating]:
    """Return the ratings that are still kept, newest first. Pass them through `visible_ratings` to show them."""
    return filter_rows(actor, usage, Rating).order_by("-at", "pk")


def visible_ratings(actor: Actor, ratings: Sequence[Rating]) -> list[VisibleRating]:
    """Return the ratings without their authors, and without any text that `actor` may not read."""
    readable = skills_with_readable_feedback(actor, {rating.skill_id for rating in ratings})
    visible = []
    for row in ratings:
        outcome = row.outcome if row.skill_id in readable or row.user_id == actor.user_id else ""
        facts = (row.agent, row.version, row.by_person, row.at, row.plugin_skill)
        visible.append(VisibleRating(row.pk, row.stars, outcome, *facts))
    return visible


def own_rating(actor: Actor, status: SkillStatus, version: int | None = None) -> int | None:
    """Return the stars that this person gave a version, by default the latest."""
    own = Rating.objects.filter(skill=status.skill, version=version or status.published_number, by_person=True)
    return own.filter(user_id=actor.require_user()).values_list("stars", flat=True).first()
