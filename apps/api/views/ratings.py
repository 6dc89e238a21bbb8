from typing import TypedDict

from rest_framework.request import Request
from rest_framework.response import Response

from apps.api.endpoint import Endpoint, documented
from apps.api.parsing import OPTIONAL, Text, Whole
from apps.api.report_fields import ReportBody, report_fields
from apps.api.views.usage import Receipt, receipt
from apps.core.errors import Invalid
from apps.feedback import actions
from apps.feedback.reports import RatingReport


class RatingBody(ReportBody):
    rating = Whole(help_text="From 1 to 5.")
    outcome = Text(**OPTIONAL, max_length=2000, help_text="Kept only if the site has keep_outcome_text on.")


class Rated(TypedDict):
    status: str
    skill_slug: str
    skill_version: int
    rating: int


class Ratings(Endpoint):
    @documented({201: Rated, 202: Receipt}, RatingBody)
    def post(self, request: Request) -> Response:
        """Rate a use of a skill. It replaces an earlier rating from the same session."""
        fields = self.body(RatingBody)
        report = RatingReport(**report_fields(fields), stars=fields["rating"], outcome=fields["outcome"] or "")
        if not report.skill:
            raise Invalid("skill_slug: This field is required.")
        recorded = actions.record_rating(actor=self.actor, report=report)
        if recorded is None:
            return Response(receipt(None), status=202)
        rated = Rated(status="accepted", skill_slug=recorded.name, skill_version=recorded.version, rating=report.stars)
        return Response(rated, status=201)
