"""Imports from other places, the sources that they follow, and export."""

import time
from collections.abc import Callable
from typing import Any
from uuid import UUID

from django.http import HttpResponseBase
from rest_framework.request import Request
from rest_framework.response import Response

from apps.api.endpoint import PAGING, ZIP, Endpoint, documented
from apps.api.files import archive_response
from apps.api.imports import serializers
from apps.api.query import Parameter, bool_param
from apps.api.serializers import BOOLEAN, QueuedJob
from apps.core.actor import Actor, Scope
from apps.core.errors import Unavailable
from apps.core.jobs import UNFINISHED_STATES, job_refusal
from apps.core.models import Job
from apps.core.selectors import get_job
from apps.core.threads import release_thread_slot
from apps.imports import actions, selectors
from apps.imports.plans import ImportChoices
from apps.imports.replies import ImportReply, InspectionReply, RefreshReply, empty_refresh_reply
from apps.packaging.export import export_files

WAIT_SECONDS = 30


def _wait_for_job(actor: Actor, job: Job) -> Job:
    started = time.monotonic()
    while job.state in UNFINISHED_STATES and (waited := time.monotonic() - started) < WAIT_SECONDS:
        try:
            release_thread_slot()
        except Unavailable:  # Too many requests are waiting already, so this one gets its 202 early.
            break
        time.sleep(min(0.03 + waited / 10, 0.25))
        job = get_job(actor, job.pk)
    return job


class JobEndpoint(Endpoint):
    """The base of the views whose work runs as a job on the worker."""

    def job_response(
        self, job: Job | None, wait: bool, status: int = 200, if_failed: Callable[[Job], Any] | None = None
    ) -> Response:
        """Respond with the job's result, or with 202 and its id if it does not finish in time."""
        assert job is not None
        started = Response(QueuedJob(job={"id": str(job.pk)}), status=202, headers={"Location": f"/v1/jobs/{job.pk}"})
        self.commit_so_far(started)
        job = _wait_for_job(self.actor, job) if wait else job
        if job.state in UNFINISHED_STATES:
            return started
        if job.state == Job.State.DONE:
            return Response(job.result, status=status)
        if job.state == Job.State.FAILED and if_failed:
            return Response(if_failed(job))
        raise job_refusal(job)


class InspectImportView(JobEndpoint):
    @documented({200: InspectionReply, 202: QueuedJob}, serializers.InspectBody)
    def post(self, request: Request) -> Response:
        """Fetch a source and preview its skills. Past 30 seconds, the reply names the job."""
        fields = self.body(serializers.InspectBody)
        if fields["source_id"]:
            started = actions.inspect_source(actor=self.actor, source_id=fields["source_id"], plugins=fields["plugins"])
        else:
            started = actions.start_inspection(actor=self.actor, **serializers.location_arguments(fields))
        return self.job_response(started.inspection, fields["wait"])


class ApplyImportView(JobEndpoint):
    @documented({201: ImportReply, 202: QueuedJob}, serializers.ApplyBody)
    def post(self, request: Request) -> Response:
        """Propose a source's skills, and follow them from then on. Past 30 seconds, the reply names the job."""
        fields = self.body(serializers.ApplyBody)
        choices = ImportChoices(
            fields["skill_selection"],
            fields["on_conflict"] or "rename",
            fields["conflicts"] or {},
            fields["names"] or {},
        )
        collection = fields["target_collection_slug"] or ""
        target: dict[str, Any] = {"actor": self.actor, "collection_name": collection, "choices": choices}
        if fields["inspection_id"]:
            started = actions.apply_inspection(import_id=fields["inspection_id"], **target)
        else:
            started = actions.start_import(**serializers.location_arguments(fields), **target)
        return self.job_response(started.application, fields["wait"], 201)


class SourceListView(Endpoint):
    @documented({200: list[serializers.SourceItem]}, query=PAGING)
    def get(self, request: Request) -> Response:
        """List the sources of the collections that you may edit."""
        return self.paginate_each(selectors.sources(self.actor), serializers.source_item)


class SourceDetailView(Endpoint):
    @documented({200: serializers.SourceDetail})
    def get(self, request: Request, id: UUID) -> Response:
        """Get a source, with the state of each of its skills."""
        return Response(serializers.source_detail(self.actor, selectors.get_source(self.actor, id)))

    @documented({200: serializers.SourceItem}, serializers.SourceBody)
    def patch(self, request: Request, id: UUID) -> Response:
        """Set a source's schedule, pin or credential. An empty token removes the credential."""
        fields = self.body(serializers.SourceBody)
        has_credential = any(fields[name] is not None for name in serializers.CREDENTIAL_FIELDS)
        credential = serializers.read_credential(fields) if has_credential else None
        settings = {name: value for name, value in fields.items() if name not in serializers.CREDENTIAL_FIELDS}
        source = actions.update_source(actor=self.actor, source_id=id, credential=credential, **settings)
        return Response(serializers.source_item(source))

    @documented({204: None}, query={"remove_skills": Parameter("Also archive its skills, or propose that.", BOOLEAN)})
    def delete(self, request: Request, id: UUID) -> Response:
        """Stop following a source, and forget its credential."""
        remove_skills = bool_param(request, "remove_skills") or self.body(serializers.RemoveBody)["remove_skills"]
        actions.delete_source(actor=self.actor, source_id=id, remove_skills=remove_skills)
        return Response(status=204)


class RefreshSourceView(JobEndpoint):
    @documented({200: RefreshReply, 202: QueuedJob}, serializers.RefreshBody)
    def post(self, request: Request, id: UUID) -> Response:
        """Check a source; with `apply`, also open or update its changes. A preview that fails has `error`."""
        fields, source = self.body(serializers.RefreshBody), selectors.get_source(self.actor, id, Scope.WRITE)
        is_preview = fields["mode"] == "preview"
        job = actions.start_refresh(actor=self.actor, source_id=id, propose=not is_preview)

        def failed_preview(job: Job) -> RefreshReply:
            return {**empty_refresh_reply(source, None), "error": job.error}

        return self.job_response(job, fields["wait"], if_failed=failed_preview if is_preview else None)


class ExportView(Endpoint):
    @documented({200: ZIP}, query={"collection": "Only this one; without it, all that you can read."})
    def get(self, request: Request) -> HttpResponseBase:
        """Download the live skills as one ZIP, which imports again to the same digests."""
        name, files = export_files(self.actor, request.query_params.get("collection", ""))
        return archive_response(files, name)
