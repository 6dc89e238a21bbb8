"""The lists on the Needs attention page, and the comparison of each version with the one before it."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from math import sqrt
from uuid import UUID

from django.db.models import Exists, OuterRef, QuerySet, Subquery, Sum
from django.utils import timezone

from apps.access.models import Role
from apps.access.selectors import collections_for, editable_collections
from apps.core.actor import Actor, Scope
from apps.devices.models import Holding
from apps.devices.selectors import installed_skills
from apps.evals.selectors import VersionResult, version_results
from apps.feedback.models import DailyRating
from apps.feedback.selectors.filters import UsageFilter, days_back
from apps.feedback.selectors.ratings import StarCounts, by_skill_and_version, ratings_by_version, ratings_where_poor
from apps.feedback.selectors.uses import UseCounts, counts_by_version, counts_where_failed, was_ever_used
from apps.publishing.cache.budgets import description_budgets
from apps.publishing.models import Pilot, Publication, Version
from apps.publishing.pilots.selectors import stopped_filter
from apps.publishing.selectors import DescriptionBudget, deliverable, history, require_home_role
from apps.publishing.status import SkillStatus, is_withdrawn
from apps.versioning.models import Skill

MIN_RATINGS = 5
_MIN_DROP = 0.5
_STANDARD_ERRORS = 2
_MIN_VARIANCE = 0.25  # A floor, because a few ratings that happen to agree understate the real variance.
_FAILURE_DAYS = 30
_MIN_FAILURES = 3
_MIN_FAILURE_SHARE = 0.3


@dataclass(frozen=True)
class Regression:
    publication: Publication
    now: StarCounts
    earlier: Version
    before: StarCounts

    @property
    def can_go_back(self) -> bool:
        return not is_withdrawn(self.earlier.revision)


def is_worse(now: StarCounts, before: StarCounts) -> bool:
    """Return whether the mean fell by half a star or more, and by more than chance would explain."""
    drop = before.mean - now.mean
    error = sqrt(sum(max(stars.variance, _MIN_VARIANCE) / stars.count for stars in (now, before)))
    return drop >= max(_MIN_DROP, _STANDARD_ERRORS * error)


def with_enough_ratings(live: QuerySet[Publication]) -> QuerySet[Publication]:
    """Keep the skills whose live version is not their first, and has enough ratings to be judged."""
    # This starts from the ratings, so that a skill without any costs nothing.
    is_live = Exists(live.filter(pk=OuterRef("skill_id"), version__number=OuterRef("version")))
    of_live = DailyRating.objects.filter(is_live, version__gt=1)
    counts = of_live.values("skill_id").annotate(count=Sum("ratings")).filter(count__gte=MIN_RATINGS)
    return live.filter(pk__in=list(counts.values_list("skill_id", flat=True)))


def find_regressions(publications: Iterable[Publication]) -> list[Regression]:
    """Compare each live version with the latest earlier one that has enough ratings. The largest drop is first."""
    live = {publication.pk: publication for publication in publications if publication.version.number > 1}
    worse = {}
    ever_piloted = [pk for pk, publication in live.items() if publication.last_pilot_id]
    pilots = Pilot.objects.filter(version__skill__in=ever_piloted).exclude(state=Pilot.State.PROMOTED)
    never_live = set(pilots.values_list("version__skill_id", "version__number"))
    for pk, by_version in by_skill_and_version(DailyRating.objects.filter(skill_id__in=live, ratings__gt=0)).items():
        number = live[pk].version.number
        enough = [earlier for earlier, stars in by_version.items() if stars.count >= MIN_RATINGS]
        earlier = max(
            (earlier for earlier in enough if 0 < earlier < number and (pk, earlier) not in never_live), default=None
        )
        if earlier and number in enough and is_worse(by_version[number], by_version[earlier]):
            worse[pk, earlier] = by_version[number], by_version[earlier]
    regressed = []
    for version in Version.objects.filter(skill_id__in={pk for pk, _ in worse}).select_related("revision__withdrawal"):
        ratings, publication = worse.get((version.skill_id, version.number)), live[version.skill_id]
        if ratings and version.revision_id != publication.version.revision_id:
            regressed.append(Regression(publication, ratings[0], version, ratings[1]))
    return sorted(regressed, key=lambda item: (item.now.mean - item.before.mean, item.publication.skill.name))


@dataclass(frozen=True)
class FailingSkill:
    """A field is set only if it shows the failures. Hooks report outcomes, but agents without a hook only rate."""

    publication: Publication
    counts: UseCounts | None
    stars: StarCounts | None


@dataclass(frozen=True)
class UnusedSkill:
    publication: Publication
    devices: int
    since: datetime


def _editable_live_skills(actor: Actor) -> QuerySet[Publication]:
    return deliverable(actor).filter(skill__home__in=collections_for(actor, Role.EDITOR))


def regressions(actor: Actor) -> list[Regression]:
    return find_regressions(with_enough_ratings(_editable_live_skills(actor)))


def often_failing(actor: Actor) -> list[FailingSkill]:
    """Return the skills that often fail, worst first. Only the live version counts, so a fix clears the entry."""
    lately = UsageFilter(first=days_back(_FAILURE_DAYS))
    failed = {pk: n for pk, n in counts_where_failed(actor, lately).items() if is_often_failing(n)}
    poor = {pk: stars for pk, stars in ratings_where_poor(actor, lately).items() if is_often_rated_poorly(stars)}
    concerned = _editable_live_skills(actor).filter(pk__in={*failed, *poor})
    failing = [FailingSkill(skill, failed.get(skill.pk), poor.get(skill.pk)) for skill in concerned]
    return sorted(failing, key=lambda skill: -(skill.counts or UseCounts()).failed - (skill.stars or StarCounts()).poor)


def is_often_failing(counts: UseCounts) -> bool:
    return _is_often(counts.failed, counts.ended)


def is_often_rated_poorly(stars: StarCounts) -> bool:
    return stars.count >= MIN_RATINGS and _is_often(stars.poor, stars.count)


def _is_often(bad: int, total: int) -> bool:
    return bad >= _MIN_FAILURES and bad >= _MIN_FAILURE_SHARE * total


def installed_but_unused(actor: Actor) -> list[UUID]:
    """Return the ids of the skills that are installed but were never used, the longest installed first."""
    held = Holding.objects.filter(skill=OuterRef("pk"))
    # These two quick tests come first, so that only the skills that pass them are checked for being live.
    unused = Skill.objects.filter(Exists(held), ~was_ever_used(OuterRef("pk")), home__in=editable_collections(actor))
    live = deliverable(actor).filter(pk__in=unused.values("pk")).values_list("pk", flat=True)
    return list(live.order_by(Subquery(held.order_by("since").values("since")[:1]), "skill__name"))


def unused_skills(actor: Actor, ids: Sequence[UUID]) -> list[UnusedSkill]:
    """Load the few of `installed_but_unused` that a page shows."""
    live, installed = deliverable(actor).in_bulk(ids), installed_skills(actor, ids)
    return [UnusedSkill(live[pk], *installed[pk]) for pk in ids if pk in live and pk in installed]


def over_budget(actor: Actor) -> list[tuple[str, DescriptionBudget]]:
    """Return the name and budget of each collection that is over its budget, the furthest over first."""
    budgets = description_budgets(actor, editable_collections(actor))
    return sorted(((name, budget) for name, budget in budgets.items() if budget.warning), key=lambda row: -row[1].used)


class Trend(StrEnum):
    BETTER = "better"
    WORSE = "worse"
    UNCLEAR = "unclear"
    TOO_FEW = "too_few"


@dataclass(frozen=True)
class VersionPeriod:
    """The uses and ratings of one version, including those from machines that kept it after `ended_at`."""

    version: int
    began_at: datetime
    ended_at: datetime | None
    counts: UseCounts
    stars: StarCounts

    @property
    def until(self) -> datetime:
        return self.ended_at or timezone.now()


@dataclass(frozen=True)
class VersionImpact:
    measured: VersionResult | None
    before: VersionPeriod | None
    after: VersionPeriod

    @property
    def periods(self) -> list[VersionPeriod]:
        return [self.before, self.after] if self.before else [self.after]

    @property
    def trend(self) -> Trend | None:
        """Return how the ratings moved, by the same rule that detects a regression."""
        if self.before is None:
            return None
        before, after = self.before.stars, self.after.stars
        if min(before.count, after.count) < MIN_RATINGS:
            return Trend.TOO_FEW
        return Trend.WORSE if is_worse(after, before) else Trend.BETTER if is_worse(before, after) else Trend.UNCLEAR


def version_impacts(actor: Actor, status: SkillStatus, versions: Sequence[Version]) -> list[VersionImpact]:
    """Compare each of `versions` (from `history`) with the one before it, if `actor` may see that one."""
    require_home_role(actor, status, Role.READER, Scope.READ)
    ever = UsageFilter(skill=status.skill.pk)
    counts, stars = counts_by_version(actor, ever), ratings_by_version(actor, ever)
    went_live = dict(status.skill.versions.values_list("number", "created_at"))
    known = set(history(actor, status).values_list("number", flat=True))
    measured = version_results(actor, status)
    stops = status.skill.versions.filter(stopped_filter()).values_list("number", "pilot__ended_at")
    stopped = dict(stops) if status.last_pilot else {}
    # No later version was built on a stopped pilot, so each is compared with the one before that.
    line = sorted(went_live.keys() - stopped)

    def period(number: int) -> VersionPeriod:
        uses, ratings = counts.get(number, UseCounts()), stars.get(number, StarCounts())
        following = line[bisect_right(line, number) :][:1]
        ended_at = stopped.get(number) or (went_live[following[0]] if following else None)
        return VersionPeriod(number, went_live[number], ended_at, uses, ratings)

    impacts = []
    for version in versions:
        place = bisect_left(line, version.number)
        before = period(line[place - 1]) if place and line[place - 1] in known else None
        impacts.append(VersionImpact(measured.get(version.revision_id), before, period(version.number)))
    return impacts
