"""Compares a pilot with the live version, and ends it without a person: it stops a bad one, and promotes a due one."""

import logging
from dataclasses import dataclass, replace
from datetime import datetime
from enum import StrEnum

from django.utils import timezone

from apps.access.models import Role
from apps.accounts.models import Membership
from apps.authoring.actions import promote_pilot, stop_pilot
from apps.core.actor import OPERATOR, SYSTEM, Actor
from apps.core.errors import Refusal
from apps.core.events import recorded
from apps.core.selectors import site_is_on_hold, site_settings
from apps.evolution.selectors import MIN_RATINGS, is_often_failing, is_often_rated_poorly, is_worse
from apps.feedback.selectors.filters import UsageFilter
from apps.feedback.selectors.periods import Figures, figures_since
from apps.feedback.selectors.ratings import StarCounts, ratings_by_version
from apps.publishing.actions import lock_skill
from apps.publishing.models import Pilot
from apps.publishing.pilots.rules import promotion_time
from apps.publishing.pilots.selectors import visible_pilot
from apps.publishing.status import STATUS_RELATIONS, SkillStatus
from apps.versioning.models import Skill

logger = logging.getLogger(__name__)

# The worker acts with the rights of the owner who set the collection's rule, and the log names it as the system.
_WORKER = replace(OPERATOR, name=SYSTEM.name, via=SYSTEM.via)


class Verdict(StrEnum):
    FAILING = "failing"
    WORSE = "worse"
    BETTER = "better"
    UNCLEAR = "unclear"
    TOO_FEW = "too_few"


@dataclass(frozen=True)
class PilotComparison:
    """What was reported of both versions since the pilot began."""

    pilot: Pilot
    of_pilot: Figures
    of_live: Figures
    live_stars_ever: StarCounts
    promotes_at: datetime | None

    @property
    def sides(self) -> tuple[Figures, Figures]:
        return self.of_live, self.of_pilot

    @property
    def baseline_stars(self) -> StarCounts:
        """The same period's ratings compare best. If they are too few, the live version's earlier ones count too."""
        return self.of_live.stars if self.of_live.stars.count >= MIN_RATINGS else self.live_stars_ever

    @property
    def verdict(self) -> Verdict:
        stars, baseline = self.of_pilot.stars, self.baseline_stars
        has_enough = min(stars.count, baseline.count) >= MIN_RATINGS
        if has_enough and is_worse(stars, baseline):
            return Verdict.WORSE
        if is_often_failing(self.of_pilot.counts) or is_often_rated_poorly(stars):
            return Verdict.FAILING
        if not has_enough:
            return Verdict.TOO_FEW
        return Verdict.BETTER if is_worse(baseline, stars) else Verdict.UNCLEAR

    @property
    def must_stop(self) -> bool:
        return self.verdict in (Verdict.FAILING, Verdict.WORSE)

    @property
    def is_due(self) -> bool:
        return self.promotes_at is not None and self.promotes_at <= timezone.now()

    @property
    def summary(self) -> str:
        counts, stars, baseline = self.of_pilot.counts, self.of_pilot.stars, self.baseline_stars
        live = f"version {self.pilot.baseline.number}"
        ever = "" if baseline.count == self.of_live.stars.count else ", with its ratings from before the pilot"
        averages = f"{stars.average} against {baseline.average} for {live}{ever}"
        match self.verdict:
            case Verdict.FAILING if is_often_failing(counts):
                return f"It often fails: in {counts.failed:,} of the {counts.ended:,} uses that reported an outcome."
            case Verdict.FAILING:
                return f"It often fails: {stars.poor:,} of its {stars.count:,} ratings are 1 or 2."
            case Verdict.TOO_FEW:
                return f"There are too few ratings to tell which is better: each version needs {MIN_RATINGS}."
            case Verdict.UNCLEAR:
                return f"The ratings show no clear difference: {averages}."
            case verdict:
                return f"It is rated {verdict}: {averages}."


def compare_pilot(actor: Actor, status: SkillStatus) -> PilotComparison | None:
    """Return None unless the skill has a running pilot that `actor` may see."""
    pilot = visible_pilot(actor, status)
    if pilot is None:
        return None
    home, began, live = status.skill.home, pilot.version.created_at, pilot.baseline.number
    # Any reader can name a version in a report, so only members count. Nobody else can then stop a pilot.
    members = Membership.objects.filter(group_id=home.pilot_group_id or 0).values("user_id")
    return PilotComparison(
        pilot=pilot,
        of_pilot=figures_since(actor, status.skill.pk, pilot.version.number, began, members),
        of_live=figures_since(actor, status.skill.pk, live, began),
        live_stars_ever=ratings_by_version(actor, UsageFilter(skill=status.skill.pk)).get(live, StarCounts()),
        promotes_at=promotion_time(pilot, home),
    )


def settle_pilots() -> None:
    """Stop each pilot that is rated worse or often fails, and promote each other one whose time has come."""
    piloted = Skill.objects.filter(publication__last_pilot__state=Pilot.State.RUNNING)
    for skill in piloted.select_related(*STATUS_RELATIONS):
        comparison = compare_pilot(_WORKER, SkillStatus(skill, Role.OWNER))
        if comparison and (comparison.must_stop or comparison.is_due):
            try:
                _settle_pilot(skill)
            except Refusal as refusal:
                logger.warning("The pilot of %s was left running: %s", skill.name, refusal.message)


@recorded()
def _settle_pilot(skill: Skill) -> None:
    """Judge it again under the lock, since a reviewer or a newer approval may have come first."""
    status = lock_skill(_WORKER, skill.pk)
    comparison = compare_pilot(_WORKER, status)
    if comparison and comparison.must_stop:
        stop_pilot(actor=_WORKER, name=status.skill.name, reason=comparison.summary)
    elif comparison and comparison.is_due and _may_promote():
        promote_pilot(actor=_WORKER, name=status.skill.name)


def _may_promote() -> bool:
    """A restore may have brought back a pilot that was stopped, and while delivery is off nobody can try one."""
    return not site_is_on_hold(SYSTEM) and site_settings(SYSTEM).deliver_to_agents
