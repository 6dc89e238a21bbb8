"""Raw reports, which are kept for a while, and the totals that outlive them.

Users are plain ids, with NOBODY for imported feedback, because totals are keyed by user and a key cannot be null. A
version is its number, or 0 for a release that never went live.
"""

import uuid

from django.db import models
from django.utils import timezone

from apps.versioning.models import Skill
from apps.versioning.plugin_skills import full_name

NOBODY = 0
ALL_AGENTS = ""
PASSED_OVER = models.Q(suggested__gte=20) & models.Q(suggested__gt=models.F("loaded") * 10)


class Outcome(models.TextChoices):
    COMPLETED = "completed"
    FAILED = "failed"
    ABANDONED = "abandoned"
    UNKNOWN = "unknown"


class Invoker(models.TextChoices):
    MODEL = "model"
    USER = "user"


class AboutSkill(models.Model):
    skill = models.ForeignKey(Skill, on_delete=models.CASCADE, related_name="+", db_index=False)
    # For one of a plugin's skills, `skill` is the plugin and this is the name after the colon.
    plugin_skill = models.CharField(max_length=255, blank=True, default="", db_default="")

    class Meta:
        abstract = True

    @property
    def skill_name(self) -> str:
        return full_name(self.skill.name, self.plugin_skill)


class Use(AboutSkill):
    """One use of a skill. The request only stores this row, and `totals` counts it soon afterwards."""

    key = models.UUIDField(null=True)  # Derived from the reporter's id for the use, to detect a retry.
    version = models.PositiveIntegerField()
    user_id = models.BigIntegerField()
    agent = models.CharField(max_length=255)
    session_id = models.CharField(max_length=256, blank=True)
    session_name = models.CharField(max_length=256, blank=True)
    invoked_by = models.CharField(max_length=8, choices=Invoker, blank=True)
    outcome = models.CharField(max_length=16, choices=Outcome, blank=True)
    suggested = models.BooleanField(db_default=False)  # The session had been told of the skill before this use.
    at = models.DateTimeField()
    is_counted = models.BooleanField(default=False)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["key"], condition=models.Q(key__isnull=False), name="use_once")]
        indexes = [
            models.Index(fields=["at"], name="use_by_time"),
            models.Index(fields=["user_id", "at"], name="use_by_user"),
            models.Index(fields=["skill", "at"], name="use_by_skill"),
            models.Index(fields=["id"], condition=models.Q(is_counted=False), name="use_not_counted"),
        ]


class Receipt(models.Model):
    """The key of a report that no longer has a row of its own, so that a retry is still not counted twice."""

    key = models.UUIDField(primary_key=True)


class Task(models.Model):
    """A piece of work that OpenClaw reported. Each of its skills also gets a Use."""

    id = models.UUIDField(primary_key=True)
    user_id = models.BigIntegerField()
    agent = models.CharField(max_length=255)
    summary = models.TextField()
    skill_ids = models.JSONField()
    details = models.JSONField()
    at = models.DateTimeField(db_index=True)


class UsesOfDay(AboutSkill):
    day = models.DateField()
    version = models.PositiveIntegerField()
    uses = models.BigIntegerField()
    by_model = models.BigIntegerField()
    by_user = models.BigIntegerField()
    completed = models.BigIntegerField()
    failed = models.BigIntegerField()
    abandoned = models.BigIntegerField()
    last_at = models.DateTimeField()

    class Meta:
        abstract = True


class DailyUse(UsesOfDay):
    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["skill", "day", "version", "plugin_skill"], name="daily_use_once")
        ]
        indexes = [
            models.Index(fields=["day", "skill", "uses"], name="daily_use_by_day"),
            models.Index(fields=["day"], condition=models.Q(failed__gt=0), name="daily_use_with_failures"),
        ]


class DetailedUse(UsesOfDay):
    """DailyUse, split by agent and person. It is far larger, so it is read only when one of those is asked about."""

    agent = models.CharField(max_length=255)
    user_id = models.BigIntegerField()

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["skill", "day", "version", "agent", "user_id", "plugin_skill"], name="detailed_use_once"
            )
        ]
        indexes = [
            models.Index(fields=["day"], name="detailed_use_by_day"),
            models.Index(fields=["user_id", "day"], name="detailed_use_by_user"),
        ]


class RunningUse(AboutSkill):
    """Totals over the usual ranges as of `Tally.as_of`, for each agent and for ALL_AGENTS.

    Daily rows grow with traffic until every skill is used every day. These stay at one row per skill and agent.
    """

    agent = models.CharField(max_length=255)
    last_24_hours = models.BigIntegerField()
    last_7_days = models.BigIntegerField()
    last_30_days = models.BigIntegerField()
    last_90_days = models.BigIntegerField()
    ever = models.BigIntegerField()
    last_at = models.DateTimeField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["agent", "skill", "plugin_skill"], name="running_use_once")]


class SuggestionTotal(AboutSkill):
    """The sessions in which a version was suggested, and those that then loaded it. Who and when are not kept."""

    version = models.PositiveIntegerField()
    suggested = models.BigIntegerField()
    loaded = models.BigIntegerField()

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["skill", "version", "plugin_skill"], name="suggestion_total_once")
        ]
        indexes = [models.Index(fields=["skill", "version"], condition=PASSED_OVER, name="suggestion_passed_over")]


class Agent(models.Model):
    """Every agent that has reported a use, so that listing them does not read the totals."""

    name = models.CharField(primary_key=True, max_length=255)


class Tally(models.Model):
    """A single row, which the process that counts uses holds locked."""

    as_of = models.DateTimeField(default=timezone.now)

    class Meta:
        constraints = [models.CheckConstraint(condition=models.Q(id=1), name="one_tally")]


class Rating(AboutSkill):
    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    # A session has one rating of a skill, and a person one of each version. A later one with this key replaces it.
    slot = models.UUIDField(null=True, unique=True)
    version = models.PositiveIntegerField()
    user_id = models.BigIntegerField()
    agent = models.CharField(max_length=255)
    by_person = models.BooleanField()  # Given in a browser. All others are an agent's report on its own work.
    stars = models.PositiveSmallIntegerField()
    outcome = models.TextField(blank=True)
    at = models.DateTimeField(db_index=True)

    class Meta:
        constraints = [models.CheckConstraint(condition=models.Q(stars__range=(1, 5)), name="one_to_five_stars")]
        indexes = [models.Index(fields=["skill", "at"], name="rating_by_skill")]


class DailyRating(AboutSkill):
    day = models.DateField(db_index=True)
    version = models.PositiveIntegerField()
    user_id = models.BigIntegerField()
    agent = models.CharField(max_length=255)
    by_person = models.BooleanField()
    stars = models.PositiveSmallIntegerField()
    ratings = models.BigIntegerField()

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["skill", "version", "day", "user_id", "agent", "by_person", "stars", "plugin_skill"],
                name="daily_rating_once",
            )
        ]


class Comment(AboutSkill):
    class Kind(models.TextChoices):
        """The kinds of an agent's comment. A person's comment has no kind."""

        OBSERVATION = "agent_observation", "observation"
        ISSUE = "agent_issue", "issue"
        PATCH_SUGGESTION = "agent_patch_suggestion", "suggested patch"
        SUCCESS_NOTE = "agent_success_note", "success"
        DEPRECATION_WARNING = "agent_deprecation_warning", "deprecation warning"

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    version = models.PositiveIntegerField()
    user_id = models.BigIntegerField(db_index=True)
    author = models.CharField(max_length=255)
    kind = models.CharField(max_length=32, choices=Kind, blank=True)
    body = models.TextField()
    stars = models.PositiveSmallIntegerField(null=True)
    task_id = models.UUIDField(null=True)
    created_at = models.DateTimeField(default=timezone.now)
    updated_at = models.DateTimeField(default=timezone.now)

    class Meta:
        indexes = [models.Index(fields=["skill", "created_at"], name="comment_by_skill")]

    @property
    def is_edited(self) -> bool:
        return self.updated_at > self.created_at


class Delivery(models.Model):
    """The version of a skill that one credential of a user last received."""

    user_id = models.BigIntegerField()
    credential = models.CharField(max_length=32)
    skill_id = models.UUIDField()
    version = models.PositiveIntegerField()
    at = models.DateTimeField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["user_id", "skill_id", "credential"], name="delivery_once")]
        indexes = [models.Index(fields=["credential"], name="delivery_by_credential")]
