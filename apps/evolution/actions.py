"""Reports a live version that is rated worse than an earlier one, and rolls it back on request."""

from collections.abc import Collection
from datetime import timedelta
from typing import Any
from uuid import UUID

from django.db.models import Exists, OuterRef
from django.utils import timezone

from apps.core.actor import OPERATOR, SYSTEM, Actor
from apps.core.errors import Conflict
from apps.core.events import recorded
from apps.evolution.models import ReportedRegression
from apps.evolution.selectors import find_regressions
from apps.feedback.models import NOBODY, Rating
from apps.publishing.actions import lock_for_reviewer, roll_back
from apps.publishing.events import SKILL_REGRESSED
from apps.publishing.selectors import deliverable
from apps.publishing.status import SkillStatus

_RECENTLY_RATED = timedelta(days=2)


def report_regressions(skill_ids: Collection[UUID]) -> None:
    """Record `skill.regressed` once for each version that is rated worse. The event notifies the reviewers."""
    reported = ReportedRegression.objects.filter(version=OuterRef("version"))
    for regression in find_regressions(deliverable(OPERATOR).filter(~Exists(reported), pk__in=skill_ids)):
        publication = regression.publication
        with recorded():
            if ReportedRegression.objects.get_or_create(version=publication.version)[1]:
                SkillStatus(publication.skill).record(
                    SYSTEM,
                    SKILL_REGRESSED,
                    version=publication.version.number,
                    average=regression.now.average,
                    earlier_version=regression.earlier.number,
                    earlier_average=regression.before.average,
                )


def check_after_rating(skill_id: UUID, **signal: Any) -> None:
    report_regressions([skill_id])


def check_lately_rated() -> None:
    """Check recent ratings again, in case a process died before it checked one. Imported ratings are skipped."""
    rated = Rating.objects.filter(at__gt=timezone.now() - _RECENTLY_RATED).exclude(user_id=NOBODY)
    report_regressions(set(rated.values_list("skill_id", flat=True).distinct()))


@recorded()
def undo_regression(*, actor: Actor, name: str, version: int, to: int) -> SkillStatus:
    """Roll back to version `to`. Raise Conflict if `version`, which the reviewer saw, is no longer the latest."""
    if lock_for_reviewer(actor, name).published_number != version:
        text = f"Version {version} of {name} is no longer the latest, so nothing was rolled back."
        raise Conflict(text, "STALE_BASE")
    return roll_back(actor=actor, name=name, version=to, reason=f"Version {version} was rated worse.")[0]
