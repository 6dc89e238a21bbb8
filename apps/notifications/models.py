import uuid
from datetime import datetime

from django.db import models
from django.utils import timezone

from apps.access.models import Collection
from apps.accounts.models import User
from apps.authoring.models import Change
from apps.core.models import Event
from apps.versioning.models import Skill


class Cursor(models.Model):
    """A single row with the number of the last event that has been turned into notices and deliveries."""

    last_event = models.BigIntegerField(default=0)

    class Meta:
        constraints = [models.CheckConstraint(condition=models.Q(id=1), name="one_notification_cursor")]


class Notice(models.Model):
    """Tells one person of one event. It holds no text, so what it shows depends on their rights when they look."""

    class Kind(models.TextChoices):
        REVIEW = "review_needed", "Your review is needed"
        BLOCKED = "blocked", "A change is blocked in a collection that you own"
        COMMENTED = "commented", "Someone comments on your change, or after your comment"
        CHANGES_REQUESTED = "changes_requested", "A reviewer asks you for changes"
        APPROVED = "approved", "Your change is approved"
        REJECTED = "rejected", "Your change is rejected"
        CLOSED = "closed", "Someone else closes your change, or an archive or a purge does"
        WITHDRAWN = "withdrawn", "A skill is withdrawn"
        REGRESSED = "regressed", "A new version is rated worse, where you review"
        PILOT_STOPPED = "pilot_stopped", "A pilot is stopped, of your change or where you review"
        SOURCE_FAILED = "source_failed", "A source of yours cannot be checked"
        HANDOVER = "handover", "Something has lost its only owner, if you are a site admin"

    user = models.ForeignKey(User, on_delete=models.CASCADE, db_index=False)
    kind = models.CharField(max_length=24, choices=Kind)
    event = models.ForeignKey(Event, on_delete=models.CASCADE, db_index=False)
    collection = models.ForeignKey(Collection, null=True, on_delete=models.CASCADE, db_index=False)
    skill = models.ForeignKey(Skill, null=True, on_delete=models.CASCADE, db_index=False)
    change = models.ForeignKey(Change, null=True, on_delete=models.CASCADE)
    is_read = models.BooleanField(default=False)
    awaits_mail = models.BooleanField(default=False)
    created_at = models.DateTimeField(default=timezone.now)

    # The selector adds the name of whoever caused the event, and whether the recipient may edit the skill.
    who: str
    edits_skill: bool

    class Meta:
        indexes = [
            models.Index(fields=["user", "is_read"]),
            models.Index(fields=["user"], condition=models.Q(awaits_mail=True), name="notices_awaiting_mail"),
        ]


class Mailbox(models.Model):
    """Which kinds of notice one person has muted, and when they may next be mailed."""

    user = models.OneToOneField(User, primary_key=True, on_delete=models.CASCADE)
    muted_kinds = models.JSONField(default=list)
    resting_until = models.DateTimeField(default=timezone.now)  # A worker that is sending moves it ahead, as a lock.
    failures = models.PositiveIntegerField(default=0)


class Webhook(models.Model):
    class Format(models.TextChoices):
        JSON = "json", "JSON"
        SLACK = "slack", "Slack"

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    collection = models.ForeignKey(Collection, on_delete=models.CASCADE)
    # It acts with this person's rights, and stops when they no longer own the collection.
    owner = models.ForeignKey(User, on_delete=models.CASCADE)
    sealed_url = models.TextField()  # It is encrypted, since for Slack the address is the credential.
    host = models.CharField(max_length=300)
    sealed_secret = models.TextField()
    format = models.CharField(max_length=8, choices=Format)
    events = models.JSONField(null=True)  # Null means every topic, including those that are added later.
    after_event = models.BigIntegerField()  # Only events with a higher number are sent.
    is_active = models.BooleanField(default=True)
    stopped_because = models.TextField(blank=True)
    # A receiver that is down is left alone for a while, so that it does not keep the worker waiting.
    resting_until = models.DateTimeField(default=timezone.now)
    failures = models.PositiveIntegerField(default=0)
    created_at = models.DateTimeField(default=timezone.now)


class Delivery(models.Model):
    """One message for a webhook. The row is its outbox entry, and then its log."""

    class State(models.TextChoices):
        QUEUED = "queued"
        DELIVERED = "delivered"
        FAILED = "failed"

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    webhook = models.ForeignKey(Webhook, on_delete=models.CASCADE, related_name="deliveries", db_index=False)
    kind = models.CharField(max_length=64)
    messages = models.JSONField()  # It holds one message, or for Slack the first few of `count`.
    count = models.PositiveIntegerField(default=1)
    state = models.CharField(max_length=16, choices=State, default=State.QUEUED)
    attempts = models.PositiveIntegerField(default=0)
    log = models.JSONField(default=list)
    due_at = models.DateTimeField(default=timezone.now)  # A worker that is sending moves it ahead, as a lock.
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        indexes = [models.Index(fields=["state", "due_at"]), models.Index(fields=["webhook", "created_at"])]

    @property
    def next_attempt_at(self) -> datetime | None:
        is_coming = self.state == self.State.QUEUED and self.webhook.is_active
        return max(self.due_at, self.webhook.resting_until) if is_coming else None

    @property
    def is_due_soon(self) -> bool:
        """Whether it is newly queued, or queued again by hand, and is not waiting for a retry."""
        is_untried = self.attempts == 0 or not self.log
        return is_untried and self.next_attempt_at is not None and self.webhook.resting_until <= timezone.now()
