"""Request bodies and replies for uses, ratings and comments on skills."""

from collections.abc import Mapping
from typing import Any, NotRequired, TypedDict

from rest_framework import serializers

from apps.api.serializers import (
    NOT_BLANK,
    OPTIONAL,
    Body,
    BooleanField,
    DateTimeField,
    IntegerField,
    TextField,
    UUIDField,
    integer_range,
    iso,
)
from apps.core.errors import Refusal
from apps.feedback import actions
from apps.feedback.models import Comment, Invoker, Outcome
from apps.feedback.reports import SuggestionReport, UseReport
from apps.feedback.selectors import ratings
from apps.versioning.plugin_skills import split_name

DEFAULT_AGENT = "claude-code"
_CAMEL_CASE = {
    "agentName": "agent_name",
    "sessionId": "session_id",
    "sessionName": "session_name",
    "toolName": "tool_name",
    "toolInput": "tool_input",
    "toolUseId": "tool_use_id",
    "hookEventName": "hook_event_name",
}
_MAX_NAME = 320
_NAME_HELP = "The skill's name, or an old one. A plugin's skill is PLUGIN:SKILL."
_ID_HELP = "Used in place of skill_slug. Beside a plugin's id, skill_slug still says which of its skills is meant."
MAX_EVENTS = 1000
TASK_DETAIL_FIELDS = ("collection_id", "resolver_confidence", "risk_level", "outcome", "channel", "metadata_json")


class RetryableBody(Body):
    id = TextField(**OPTIONAL, max_length=200, help_text="Your own id for this report. Sent again, it counts once.")
    at = DateTimeField(**OPTIONAL, help_text="When it happened, if not now.")
    session_id = TextField(**OPTIONAL, max_length=256)


class SkillReportBody(RetryableBody):
    skill_slug = TextField(**OPTIONAL, max_length=_MAX_NAME, help_text=_NAME_HELP)
    skill_id = UUIDField(**OPTIONAL, help_text=_ID_HELP)
    skill_version = IntegerField(
        **OPTIONAL,
        help_text="Absent: the one last delivered to you, or else the live one. 0: a release that never went live.",
    )
    agent_name = TextField(**OPTIONAL, max_length=128, help_text=f"Absent: {DEFAULT_AGENT}.")


class UseBody(SkillReportBody):
    session_name = TextField(**OPTIONAL, max_length=256)
    invoked_by = serializers.ChoiceField(Invoker.values, **OPTIONAL)
    outcome = serializers.ChoiceField(Outcome.values, **OPTIONAL)
    suggested = BooleanField(**OPTIONAL, help_text="The skill had been suggested in this session.")
    tool_name = TextField(**OPTIONAL, help_text="This and the next three are a hook's input, which names the skill.")
    tool_input = serializers.DictField(**OPTIONAL)
    tool_use_id = TextField(**OPTIONAL, max_length=200)
    hook_event_name = TextField(**OPTIONAL)

    def to_internal_value(self, data: Any) -> Any:
        if isinstance(data, Mapping):
            data = {**{_CAMEL_CASE[key]: data[key] for key in data if key in _CAMEL_CASE}, **data}
        return super().to_internal_value(data)


class EvaluationBody(SkillReportBody):
    evaluation = TextField(max_length=2000)


class BatchBody(Body):
    events = serializers.ListField(max_length=MAX_EVENTS, help_text="Each as for /v1/hooks/skill-used.")


class SuggestionBody(Body):
    id = TextField(NOT_BLANK, max_length=200, help_text="Your own id for this suggestion. Sent again, it counts once.")
    skill_slug = TextField(**OPTIONAL, max_length=_MAX_NAME, help_text=_NAME_HELP)
    skill_id = UUIDField(**OPTIONAL, help_text=_ID_HELP)
    skill_version = IntegerField(**OPTIONAL, help_text="As for /v1/hooks/skill-used.")


class SuggestionsBody(Body):
    events = serializers.ListField(
        max_length=MAX_EVENTS,
        help_text="Each has an `id` of your own, `skill_slug` or `skill_id`, and `skill_version`.",
    )


class RatingBody(SkillReportBody):
    rating = IntegerField(integer_range(1, 5))
    outcome = TextField(**OPTIONAL, max_length=2000, help_text="Kept only if the site has keep_outcome_text on.")


class CommentTextBody(Body):
    body = TextField(NOT_BLANK)


class SkillCommentBody(CommentTextBody):
    author = TextField(**OPTIONAL, help_text="The author is your user. For an agent's rating, this names the agent.")
    author_type = serializers.ChoiceField(["human", "agent"], default="human")
    comment_type = serializers.ChoiceField(Comment.Kind.values, **OPTIONAL, help_text="For an agent, and only for one.")
    rating = IntegerField(integer_range(1, 5), **OPTIONAL, help_text="It counts as a rating of the skill.")
    skill_version = IntegerField(**OPTIONAL, help_text="Absent: the one last delivered to you, or else the live one.")
    linked_usage_id = UUIDField(**OPTIONAL, help_text="The id that /v1/openclaw/usage gave.")


class FractionField(serializers.FloatField):
    constraint = {"minimum": 0, "maximum": 1}

    def to_internal_value(self, data: Any) -> float:
        if type(data) not in (int, float) or not 0 <= data <= 1:
            raise serializers.ValidationError("Expected a number from 0 to 1.")
        return float(data)


class TaskBody(RetryableBody):
    agent_name = TextField(allow_blank=False, max_length=255)
    task_summary = TextField(NOT_BLANK)
    skill_slugs = serializers.ListField(child=TextField(max_length=_MAX_NAME), max_length=50, **OPTIONAL)
    skill_ids = serializers.ListField(child=UUIDField(), max_length=50, **OPTIONAL)
    collection_id = TextField(**OPTIONAL, max_length=128, help_text="A collection's name.")
    resolver_confidence = FractionField(**OPTIONAL)
    risk_level = serializers.ChoiceField(["low", "medium", "high"], **OPTIONAL)
    outcome = serializers.ChoiceField(Outcome.values, **OPTIONAL)
    channel = TextField(**OPTIONAL, max_length=64)
    metadata_json = serializers.DictField(**OPTIONAL)


class Receipt(TypedDict):
    status: str
    reason: NotRequired[str]


class BatchReceipt(TypedDict):
    accepted: int
    ignored: int
    refused: int
    results: list[Receipt]


class RatingReceipt(TypedDict):
    status: str
    skill_slug: str
    skill_version: int
    rating: int


class Average(TypedDict):
    avg_rating: float | None
    rating_count: int
    self_reported_count: int


class SkillAverage(Average):
    slug: str


class VersionAverage(Average):
    version: int


class SkillRatingDetail(SkillAverage):
    versions: list[VersionAverage]


class SuggestionCounts(TypedDict):
    suggested: int
    loaded: int


class VersionSuggestions(SuggestionCounts):
    version: int


class SkillSuggestions(SuggestionCounts):
    slug: str
    versions: list[VersionSuggestions]


class RatingTotals(TypedDict):
    total_ratings: int
    self_reported_count: int
    overall_avg: float | None
    rated_skills: int
    rating_agents: int
    distribution: dict[str, int]


class ReviewItem(TypedDict):
    id: str
    rating: int
    outcome: str | None
    agent_name: str
    skill_version: int
    self_reported: bool
    created_at: str


class SkillCommentItem(TypedDict):
    id: str
    author: str
    author_type: str
    comment_type: str | None
    body: str
    rating: int | None
    skill_version: int
    linked_usage_id: str | None
    created_at: str
    updated_at: str


class TaskItem(TypedDict):
    id: str
    agent_name: str
    task_summary: str
    skill_ids: list[str]
    collection_id: str | None
    resolver_confidence: float | None
    risk_level: str | None
    outcome: str | None
    channel: str | None
    metadata_json: dict[str, Any] | None
    created_at: str


def _skill_arguments(fields: Mapping[str, Any]) -> dict[str, Any]:
    name = fields["skill_slug"] or ""
    if fields["skill_id"]:
        return {"skill": fields["skill_id"], "plugin_skill": split_name(name)[1]}
    return {"skill": name}


def report_arguments(fields: Mapping[str, Any]) -> dict[str, Any]:
    """Return the arguments that every kind of report takes, from the fields of a `SkillReportBody`."""
    return {
        **_skill_arguments(fields),
        "version": fields["skill_version"],
        "agent": fields["agent_name"] or DEFAULT_AGENT,
        "id": fields["id"] or "",
        "at": fields["at"],
        "session_id": fields["session_id"] or "",
    }


def build_use_report(fields: Mapping[str, Any]) -> UseReport:
    """Build the report. If the body names no skill, take the name from the hook's input."""
    tool_input = fields["tool_input"] or {}
    names = (tool_input.get("name"), tool_input.get("skill"), fields["hook_event_name"] and fields["tool_name"])
    arguments = report_arguments(fields)
    arguments["skill"] = arguments["skill"] or next((name for name in names if name and isinstance(name, str)), "")
    arguments["id"] = arguments["id"] or fields["tool_use_id"] or ""
    return UseReport(
        **arguments,
        session_name=fields["session_name"] or "",
        invoked_by=fields["invoked_by"] or "",
        outcome=fields["outcome"] or "",
        suggested=bool(fields["suggested"]),
    )


def build_suggestion_report(fields: Mapping[str, Any]) -> SuggestionReport:
    return SuggestionReport(**_skill_arguments(fields), id=fields["id"], version=fields["skill_version"])


def receipt(result: actions.RecordedReport | Refusal | None) -> Receipt:
    if isinstance(result, Refusal):
        return {"status": "refused", "reason": result.message}
    return {"status": "accepted"} if result else {"status": "ignored", "reason": "It names no skill that you can see."}


def rating_average(stars: ratings.StarCounts) -> Average:
    return Average(avg_rating=stars.average, rating_count=stars.count, self_reported_count=stars.self_reported)


def review_item(review: ratings.VisibleRating) -> ReviewItem:
    return ReviewItem(
        id=str(review.id),
        rating=review.stars,
        outcome=review.outcome or None,
        agent_name=review.agent,
        skill_version=review.version,
        self_reported=not review.by_person,
        created_at=iso(review.at),
    )


def skill_comment_item(comment: Comment) -> SkillCommentItem:
    return SkillCommentItem(
        id=str(comment.pk),
        author=comment.author,
        author_type="agent" if comment.kind else "human",
        comment_type=comment.kind or None,
        body=comment.body,
        rating=comment.stars,
        skill_version=comment.version,
        linked_usage_id=str(comment.task_id) if comment.task_id else None,
        created_at=iso(comment.created_at),
        updated_at=iso(comment.updated_at),
    )
