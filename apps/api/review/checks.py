"""What an outside checker calls: the download of a change's files, and its report. Also an owner's waiver."""

from uuid import UUID

from django.http import HttpResponseBase
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from apps.api.endpoint import ZIP, Endpoint, documented
from apps.api.files import archive_response
from apps.api.query import Parameter
from apps.api.review.serializers import ChangeDetail, DigestBody, change_detail
from apps.api.review.views import ChangeEndpoint
from apps.api.serializers import NOT_BLANK, OPTIONAL, Body, IntegerField, NumberField, TextField, one_of
from apps.authoring import actions
from apps.authoring.actions.checks import REPORTED_STATES
from apps.authoring.selectors import change_files, get_change
from apps.core.errors import Invalid
from apps.evals.selectors import get_baseline
from apps.versioning.storage import revision_files
from skillnote.evals.runner import Arm

_SIDES = ("change", "live")


class ArmBody(Body):
    name = serializers.ChoiceField([arm.value for arm in Arm])
    score = NumberField(1, help_text="The share of assertions that passed.")
    turns = NumberField(**OPTIONAL, help_text="The mean of one attempt, as are the tokens and seconds.")
    tokens = IntegerField(**OPTIONAL)
    seconds = NumberField(**OPTIONAL)


class CheckReportBody(Body):
    digest = TextField(allow_blank=False, help_text="The digest of the content that you checked.")
    state = serializers.ChoiceField(REPORTED_STATES)
    summary = TextField(**OPTIONAL, help_text="Plain text.")
    url = TextField(**OPTIONAL, help_text="An http or https link to the details.")
    arms = serializers.ListField(child=ArmBody(), max_length=len(Arm), **OPTIONAL, help_text="For an eval.")


class CheckWaiverBody(DigestBody):
    reason = TextField(NOT_BLANK)


class ChangeDownloadView(Endpoint):
    @documented(
        {200: ZIP},
        query={
            "digest": "Refuse with 409 unless this is still the change's digest.",
            "side": Parameter("live, for the folder that an eval compares the change with.", one_of(_SIDES)),
        },
    )
    def get(self, request: Request, id: UUID) -> HttpResponseBase:
        """Download the whole folder that a change proposes."""
        gate = get_change(self.actor, id, admit_checkers=True)
        revision = gate.change.revision
        gate.require_digest(request.query_params.get("digest", revision.digest))
        side = request.query_params.get("side") or "change"
        if side not in _SIDES:
            raise Invalid("side must be change or live.")
        if side == "live":
            revision = get_baseline(self.actor, gate)
        files = revision_files(revision) if side == "live" else change_files(self.actor, gate)
        response = archive_response(files, f"{revision.name}-{revision}.zip")
        response["X-Skill-Digest"] = revision.digest
        return response


class CheckReportView(Endpoint):
    @documented({200: ChangeDetail}, CheckReportBody)
    def put(self, request: Request, id: UUID, check: str) -> Response:
        """Report an outside check's result for one digest. It replaces an earlier result under that name."""
        fields = {name: value for name, value in self.body(CheckReportBody).items() if value is not None}
        actions.report_check(actor=self.actor, change_id=id, name=check, **fields)
        return Response(change_detail(self.actor, get_change(self.actor, id, admit_checkers=True)))


class CheckWaiverView(ChangeEndpoint):
    @documented({200: ChangeDetail}, CheckWaiverBody)
    def post(self, request: Request, id: UUID, check: str) -> Response:
        """As an owner, waive a required check for one digest of a change."""
        fields = self.body(CheckWaiverBody)
        return self.respond(actions.waive_check(actor=self.actor, change_id=id, name=check, **fields))
