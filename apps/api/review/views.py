"""Changes and their review: approval, rejection, rebasing, waivers, comments, and storage of unapproved files."""

from uuid import UUID

from django.conf import settings
from django.http import HttpResponseBase
from rest_framework.request import Request
from rest_framework.response import Response

from apps.api.endpoint import FILE, PAGING, Endpoint, documented
from apps.api.files import file_response
from apps.api.query import Parameter
from apps.api.review import serializers
from apps.api.review.serializers import ApprovalResult
from apps.api.serializers import ErrorDetail, QueuedJob, ReasonBody, build_edit, list_of, one_of
from apps.authoring import actions
from apps.authoring.gate import Gate
from apps.authoring.models import Change
from apps.authoring.outcomes import Outcome, WriteResult
from apps.authoring.quota import unapproved_bytes
from apps.authoring.selectors import change_file, changes, changes_to_review, changes_to_revise, comments, get_change
from apps.core.actor import Scope
from apps.core.errors import Invalid, Refusal


class ChangeEndpoint(Endpoint):
    def respond(self, result: WriteResult) -> Response:
        assert result.change is not None
        detail = serializers.change_detail(self.actor, Gate(result.change, result.skill_status))
        detail["outcome"] = result.outcome
        if result.outcome is Outcome.PILOT and self.actor.has(Scope.REVIEW):
            detail["effects"] = result.effects
        return Response(detail)


class ChangeListView(Endpoint):
    @documented(
        {200: list[serializers.ListedChange]},
        query={
            "state": Parameter("Only those in these states.", list_of(one_of(Change.State.values))),
            "collection": "A name.",
            "skill": "A name.",
            "waiting_for": Parameter("Only those that wait for your review.", one_of(["me"])),
            "requested_of": Parameter("Only your own, where a reviewer has asked for changes.", one_of(["me"])),
            "include": "gate, to add each change's `checks` and `changes_requested_by`.",
            **PAGING,
        },
    )
    def get(self, request: Request) -> Response:
        """List changes, oldest first. A token without the review or checks scope gets only its owner's."""
        query = request.query_params
        filters = (self.list_param("state"), query.get("collection", ""), query.get("skill", ""))
        queryset = changes(self.actor, *filters, admit_checkers=True)
        for name, selector in (("waiting_for", changes_to_review), ("requested_of", changes_to_revise)):
            if name in query:
                if query[name] != "me":
                    raise Invalid(f"{name} can only be me.")
                queryset = queryset.filter(pk__in=selector(self.actor).values("pk"))
        serialize = serializers.listed_changes if "gate" in self.list_param("include") else serializers.change_items
        return self.paginate(queryset, lambda rows: serialize(self.actor, rows))


class BulkApproveView(Endpoint):
    @documented({200: serializers.ApprovalResults}, serializers.ApprovalsBody)
    def post(self, request: Request) -> Response:
        """Approve many changes, each by its digest. A refusal of one does not stop the others."""
        self.actor.require(Scope.REVIEW)  # Each approval checks this too, but one 403 is clearer than many refusals.
        approvals = self.body(serializers.ApprovalsBody)["changes"]
        self.commit_so_far()
        results = [self._approve(item["id"], item["digest"]) for item in approvals]
        return Response(serializers.ApprovalResults(results=results))

    def _approve(self, change_id: UUID, digest: str) -> ApprovalResult:
        try:
            result = actions.approve_change(actor=self.actor, change_id=change_id, digest=digest)
        except Refusal as refusal:
            error = ErrorDetail(code=refusal.code, message=refusal.message)
            return ApprovalResult(id=str(change_id), skill=None, outcome=Outcome.REFUSED, effects=[], error=error)
        name, effects = result.skill_status.skill.name, result.effects
        return ApprovalResult(id=str(change_id), skill=name, outcome=result.outcome, effects=effects, error=None)


class ChangeDetailView(ChangeEndpoint):
    @documented({200: serializers.ChangeDetail})
    def get(self, request: Request, id: UUID) -> Response:
        """Get a change, with its policy, approvals, checks and findings."""
        return Response(serializers.change_detail(self.actor, get_change(self.actor, id, admit_checkers=True)))

    @documented({200: serializers.ChangeDetail}, serializers.ReviseBody)
    def patch(self, request: Request, id: UUID) -> Response:
        """Edit a waiting change, which voids its approvals."""
        fields = self.body(serializers.ReviseBody)
        self.commit_if_large()
        result = actions.revise_change(
            actor=self.actor, change_id=id, edit=build_edit(fields), digest=fields["digest"], note=fields["note"]
        )
        return self.respond(result)


class ChangeDiffView(Endpoint):
    @documented({200: list[serializers.DiffItem]})
    def get(self, request: Request, id: UUID) -> Response:
        """List the files that a change touches, each with a unified diff unless it is binary or too large."""
        return Response(serializers.diff_items(self.actor, get_change(self.actor, id, admit_checkers=True)))


class ChangeFileView(Endpoint):
    @documented({200: FILE})
    def get(self, request: Request, id: UUID, path: str) -> HttpResponseBase:
        """Get the raw bytes of a proposed file."""
        return file_response(change_file(self.actor, get_change(self.actor, id, admit_checkers=True), path))


class ApproveChangeView(ChangeEndpoint):
    @documented({200: serializers.ChangeDetail}, serializers.DigestBody)
    def post(self, request: Request, id: UUID) -> Response:
        """Approve a change. Its state is `approved` once it has all the approvals that it needs."""
        return self.respond(actions.approve_change(actor=self.actor, change_id=id, **self.body(serializers.DigestBody)))


class RejectChangeView(Endpoint):
    @documented({200: serializers.ChangeDetail}, serializers.RejectBody)
    def post(self, request: Request, id: UUID) -> Response:
        """Reject a change."""
        actions.reject_change(actor=self.actor, change_id=id, **self.body(serializers.RejectBody))
        return Response(serializers.change_detail(self.actor, get_change(self.actor, id)))


class CloseChangeView(Endpoint):
    @documented({200: serializers.ChangeDetail}, ReasonBody)
    def post(self, request: Request, id: UUID) -> Response:
        """Close a change of your own."""
        actions.close_change(actor=self.actor, change_id=id, **self.body(ReasonBody))
        return Response(serializers.change_detail(self.actor, get_change(self.actor, id)))


class RebaseChangeView(ChangeEndpoint):
    @documented({200: serializers.ChangeDetail}, serializers.RebaseBody)
    def post(self, request: Request, id: UUID) -> Response:
        """Merge a change onto the latest version. After a 409 MERGE_CONFLICT, send those files as they should be."""
        resolutions = self.body(serializers.RebaseBody)["files"]
        return self.respond(actions.rebase_change(actor=self.actor, change_id=id, resolutions=resolutions))


class AcceptFilesView(ChangeEndpoint):
    @documented({200: serializers.ChangeDetail}, serializers.AcceptBody)
    def post(self, request: Request, id: UUID) -> Response:
        """Resolve an import's conflicts by keeping the change's files, which must hold no conflict markers."""
        fields = self.body(serializers.AcceptBody)
        return self.respond(actions.accept_conflicted_files(actor=self.actor, change_id=id, **fields))


class WaiveFindingsView(ChangeEndpoint):
    @documented({200: serializers.ChangeDetail}, serializers.WaiverBody)
    def post(self, request: Request, id: UUID) -> Response:
        """Waive the findings that block a change. A waiver holds for its rule and file hash in the collection."""
        self.commit_so_far()  # The action goes on to lock other skills, so it must not hold the event counter's lock.
        return self.respond(actions.waive_findings(actor=self.actor, change_id=id, **self.body(serializers.WaiverBody)))


class RescanChangeView(Endpoint):
    @documented({202: QueuedJob})
    def post(self, request: Request, id: UUID) -> Response:
        """Scan a waiting change again, on the worker."""
        job = actions.request_rescan(actor=self.actor, change_id=id)
        return Response(QueuedJob(job={"id": str(job.pk)}), status=202)


class ReviewCommentListView(Endpoint):
    @documented({200: list[serializers.CommentItem]}, query=PAGING)
    def get(self, request: Request, id: UUID) -> Response:
        """List a change's comments and requests for changes, oldest first."""
        queryset = comments(self.actor, get_change(self.actor, id))
        return self.paginate_each(queryset, serializers.comment_item)

    @documented({201: serializers.CommentItem}, serializers.ReviewCommentBody)
    def post(self, request: Request, id: UUID) -> Response:
        """Comment on a change, on one of its files, or on a line."""
        comment = actions.add_comment(actor=self.actor, change_id=id, **self.body(serializers.ReviewCommentBody))
        return Response(serializers.comment_item(comment), status=201)


class ReviewCommentDetailView(Endpoint):
    @documented({204: None})
    def delete(self, request: Request, id: UUID, comment_id: UUID) -> Response:
        """Delete a comment of your own, or as a site admin anyone's."""
        actions.delete_comment(actor=self.actor, change_id=id, comment_id=comment_id)
        return Response(status=204)


class RequestChangesView(Endpoint):
    @documented({201: serializers.CommentItem}, serializers.RequestChangesBody)
    def post(self, request: Request, id: UUID) -> Response:
        """Block a change until it is edited, or until you approve it."""
        comment = actions.request_changes(actor=self.actor, change_id=id, **self.body(serializers.RequestChangesBody))
        return Response(serializers.comment_item(comment), status=201)


class StorageView(Endpoint):
    @documented({200: serializers.StorageDetail})
    def get(self, request: Request) -> Response:
        """Get how many bytes of unapproved files your account stores, and its limit."""
        used = unapproved_bytes(self.actor)
        return Response(serializers.StorageDetail(unapproved_bytes=used, limit_bytes=settings.MAX_UNAPPROVED_BYTES))

    @documented({200: serializers.StorageDetail})
    def delete(self, request: Request) -> Response:
        """Delete the files of your ended changes, and those that later edits of your changes replaced."""
        self.commit_so_far()  # The action locks each skill in a transaction of its own.
        actions.free_storage(actor=self.actor)
        return self.get(request)
