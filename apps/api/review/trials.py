"""Trials: a waiting change in its author's or a reviewer's own agent, for at most a day."""

from typing import TypedDict
from uuid import UUID

from django.http import HttpResponseBase
from django.urls import reverse
from rest_framework.request import Request
from rest_framework.response import Response

from apps.api.endpoint import ZIP, Endpoint, documented
from apps.api.files import archive_response
from apps.api.serializers import OPTIONAL, Body, TextField, iso
from apps.authoring import actions
from apps.authoring.models import Trial
from apps.authoring.trials import get_trial, trial_end_reason, trial_files
from apps.versioning.requirements import revision_needs


class TrialBody(Body):
    digest = TextField(**OPTIONAL, help_text="Refuse with 409 unless this is still the change's digest.")


class TrialDetail(TypedDict):
    id: str
    change: str
    skill_id: str
    name: str
    kind: str
    digest: str
    size: int
    download: str
    requires: list[str]
    expires_at: str
    ended: str | None  # Why it is over.


def trial_detail(trial: Trial, ended: str | None = None) -> TrialDetail:
    return TrialDetail(
        id=str(trial.pk),
        change=str(trial.change_id),
        skill_id=str(trial.change.skill_id),
        name=trial.name,
        kind=trial.change.revision.kind,
        digest=trial.digest,
        size=trial.size,
        download=reverse("api:TrialDownload", args=[trial.pk]),
        requires=[str(need) for need in revision_needs(trial.digest)],
        expires_at=iso(trial.expires_at),
        ended=ended,
    )


class TrialListView(Endpoint):
    @documented({201: TrialDetail}, TrialBody)
    def post(self, request: Request, id: UUID) -> Response:
        """Start a trial of a waiting change, as its author or as one of its reviewers."""
        trial = actions.start_trial(actor=self.actor, change_id=id, **self.body(TrialBody))
        return Response(trial_detail(trial), status=201)


class TrialDetailView(Endpoint):
    @documented({200: TrialDetail})
    def get(self, request: Request, id: UUID) -> Response:
        """Get a trial of your own. Once `ended` gives a reason, take its files away from the agent."""
        trial = get_trial(self.actor, id)
        return Response(trial_detail(trial, trial_end_reason(self.actor, trial)))

    @documented({204: None})
    def delete(self, request: Request, id: UUID) -> Response:
        """End a trial of your own."""
        actions.end_trial(actor=self.actor, trial_id=id)
        return Response(status=204)


class TrialDownloadView(Endpoint):
    @documented({200: ZIP})
    def get(self, request: Request, id: UUID) -> HttpResponseBase:
        """Download the files of a trial of your own, while it lasts."""
        trial = get_trial(self.actor, id)
        return archive_response(trial_files(self.actor, trial), f"{trial.name}-trial.zip")
