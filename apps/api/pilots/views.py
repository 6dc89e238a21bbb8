"""A skill's pilot: how it compares with the live version, and a reviewer's decision on it."""

from typing import TypedDict

from rest_framework.request import Request
from rest_framework.response import Response

from apps.api.endpoint import Endpoint, documented
from apps.api.serializers import OPTIONAL, Body, IntegerField, TextField, iso
from apps.api.skills.serializers import StatusWithEffects
from apps.api.skills.views import status_after
from apps.authoring.actions import promote_pilot, stop_pilot
from apps.core.actor import Scope
from apps.core.errors import NotFound
from apps.evolution.pilots import compare_pilot
from apps.feedback.selectors.periods import Figures
from apps.publishing.models import Version
from apps.publishing.selectors import get_skill_status


class PromotePilotBody(Body):
    version = IntegerField(**OPTIONAL, help_text="Refuse with 409 unless the pilot still holds this version.")


class StopPilotBody(PromotePilotBody):
    reason = TextField(default="")


class VersionFigures(TypedDict):
    """What was reported of a version since the pilot began."""

    version: int
    digest: str
    uses: int
    ended: int  # The uses that reported an outcome.
    failed: int
    ratings: int
    average: float | None


class PilotDetail(TypedDict):
    skill: str
    group: str | None
    started_at: str
    promotes_at: str | None
    pilot: VersionFigures
    live: VersionFigures
    verdict: str
    summary: str


def _version_figures(version: Version, figures: Figures) -> VersionFigures:
    return VersionFigures(
        version=version.number,
        digest=version.revision_id,
        uses=figures.counts.uses,
        ended=figures.counts.ended,
        failed=figures.counts.failed,
        ratings=figures.stars.count,
        average=figures.stars.average,
    )


class PilotView(Endpoint):
    @documented({200: PilotDetail})
    def get(self, request: Request, slug: str) -> Response:
        """Compare a skill's running pilot with its live version. This is for editors, and for the pilot group."""
        self.actor.require(Scope.READ)
        status = get_skill_status(self.actor, slug)
        comparison = compare_pilot(self.actor, status)
        if comparison is None:
            raise NotFound(f"{status.skill.name} has no running pilot that you can see.", "NO_PILOT")
        pilot, group = comparison.pilot, status.skill.home.pilot_group
        detail = PilotDetail(
            skill=status.skill.name,
            group=group.name if group else None,
            started_at=iso(pilot.version.created_at),
            promotes_at=iso(comparison.promotes_at) if comparison.promotes_at else None,
            pilot=_version_figures(pilot.version, comparison.of_pilot),
            live=_version_figures(pilot.baseline, comparison.of_live),
            verdict=comparison.verdict,
            summary=comparison.summary,
        )
        return Response(detail)


class PromotePilotView(Endpoint):
    @documented({200: StatusWithEffects}, PromotePilotBody)
    def post(self, request: Request, slug: str) -> Response:
        """Make the pilot's version live for everyone."""
        return status_after(promote_pilot, self.actor, slug, **self.body(PromotePilotBody))


class StopPilotView(Endpoint):
    @documented({200: StatusWithEffects}, StopPilotBody)
    def post(self, request: Request, slug: str) -> Response:
        """Take the pilot's version back, so that its group receives the live version again."""
        return status_after(stop_pilot, self.actor, slug, **self.body(StopPilotBody))
