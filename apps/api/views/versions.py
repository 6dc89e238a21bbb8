from typing import Any

from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from apps.api.constraints import NOT_BLANK
from apps.api.endpoint import PAGING, Endpoint, documented
from apps.api.parsing import OPTIONAL, Body, Text
from apps.api.replies import WRITE_REPLIES, reply_to_write
from apps.api.shapes.skills import Snapshot, Status, WrittenDetail, snapshots, status
from apps.authoring.actions import restore_version
from apps.authoring.outcomes import Outcome, Written
from apps.publishing import actions
from apps.publishing.selectors import get_standing, history


@extend_schema_field({"oneOf": [{"type": "integer"}, {"type": "string"}]})
class VersionName(serializers.Field[Any, Any, Any, Any]):
    def to_internal_value(self, data: Any) -> Any:
        if type(data) not in (int, str):
            raise serializers.ValidationError("Expected a version's number or name.")
        return str(data)[:200]


class WithdrawBody(Body):
    reason = Text(NOT_BLANK)
    version = VersionName(**OPTIONAL, help_text="Only this version's content. Absent: the whole skill.")


class ReinstateBody(WithdrawBody):
    reason = Text(default="")


class ReasonBody(Body):
    reason = Text(default="")


class ContentVersions(Endpoint):
    @documented({200: list[Snapshot]}, query=PAGING)
    def get(self, request: Request, slug: str) -> Response:
        """List a skill's versions, highest first."""
        standing = get_standing(self.actor, slug)
        return self.page(history(self.actor, standing), lambda rows: snapshots(self.actor, standing, rows))


class Restore(Endpoint):
    @documented(WRITE_REPLIES)
    def post(self, request: Request, slug: str, number: str) -> Response:
        """Propose an earlier version's files again."""
        return reply_to_write(self.actor, restore_version(actor=self.actor, name=slug, version=number))


class SetLatest(Endpoint):
    @documented({200: WrittenDetail}, ReasonBody)
    def post(self, request: Request, slug: str, number: str) -> Response:
        """Roll back to an earlier version, at once. It takes a new number."""
        standing, changed = actions.roll_back(actor=self.actor, name=slug, version=number, **self.body(ReasonBody))
        return reply_to_write(self.actor, Written(Outcome.LIVE if changed else Outcome.UNCHANGED, standing))


class Withdraw(Endpoint):
    @documented({200: Status}, WithdrawBody)
    def post(self, request: Request, slug: str) -> Response:
        """Stop serving a skill, or one version's content, at once."""
        return Response(status(actions.withdraw(actor=self.actor, name=slug, **self.body(WithdrawBody))))


class Reinstate(Endpoint):
    @documented({200: Status}, ReinstateBody)
    def post(self, request: Request, slug: str) -> Response:
        """Undo a withdrawal."""
        return Response(status(actions.reinstate(actor=self.actor, name=slug, **self.body(ReinstateBody))))


class Unarchive(Endpoint):
    @documented({200: Status})
    def post(self, request: Request, slug: str) -> Response:
        """Serve an archived skill again."""
        return Response(status(actions.unarchive_skill(actor=self.actor, name=slug)))
