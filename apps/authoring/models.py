import uuid
from collections.abc import Iterable
from datetime import datetime, timedelta

from django.db import models
from django.utils import timezone

from apps.access.models import Collection
from apps.accounts.models import User
from apps.core.models import Event
from apps.publishing.releases import ReleaseLabel, ReleaseLike, would_be_latest_stable
from apps.versioning.models import Blob, Revision, Skill

MODEL_ORIGIN = "model"  # The `Change.origin` of a change that a model wrote.


class Change(models.Model):
    """A proposal to make one revision live, on top of a base version."""

    class State(models.TextChoices):
        OPEN = "open"
        BLOCKED = "blocked"
        APPROVED = "approved"
        REJECTED = "rejected"
        CLOSED = "closed"

    class Kind(models.TextChoices):
        CONTENT = "content"
        PLACEMENT = "placement"  # The latest version enters or leaves collections.
        ARCHIVE = "archive"
        RELEASE = "release"  # Only projects that pin it receive it. The live version stays.

    WAITING = (State.OPEN, State.BLOCKED)
    WITH_CONTENT = (Kind.CONTENT, Kind.RELEASE)

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    skill = models.ForeignKey(Skill, on_delete=models.PROTECT, related_name="changes")
    kind = models.CharField(max_length=16, choices=Kind, default=Kind.CONTENT)
    state = models.CharField(max_length=16, choices=State, default=State.OPEN, db_index=True)
    revision = models.ForeignKey(Revision, on_delete=models.PROTECT, related_name="changes")
    base_version = models.PositiveIntegerField()  # 0 for a new skill.
    base_revision = models.ForeignKey(Revision, null=True, on_delete=models.PROTECT, related_name="changes_on_top")
    # The skill as its author's folder or agent last sent it. If `revision` differs, the change was edited since.
    last_upload = models.ForeignKey(Revision, null=True, on_delete=models.PROTECT, related_name="+")
    placement = models.JSONField(default=dict)
    # The collection that the skill would enter, if that collection's reviewers can decide the change.
    entering = models.ForeignKey(Collection, null=True, on_delete=models.PROTECT, related_name="entering_changes")
    author = models.ForeignKey(User, on_delete=models.PROTECT)
    origin = models.CharField(max_length=16)  # How it arrived: browser, token, push, mcp, import, model and so on.
    source = models.JSONField(default=dict)  # For an import: at least its url, path and sha.
    # The repository, commit and pull request of its content, as the pusher reported them. Nothing verifies them.
    provenance = models.JSONField(null=True, blank=True)
    # It was proposed automatically, so it needs an approval under any policy.
    needs_person = models.BooleanField(default=False)
    undoes = models.JSONField(default=list)  # The numbers of the rollbacks and other people's versions that it undoes.
    revives = models.JSONField(default=list, db_default=[])  # The numbers of the stopped pilots whose edits it has.
    # What it waited for when it was last advanced: "approval", and the names of its required checks. If the policy
    # stops asking for one of these, a person must still approve the change.
    waits_for = models.JSONField(default=list)
    conflicts = models.JSONField(default=list)  # Paths where an import's merge waits for a person.
    release = models.JSONField(default=dict)  # The label of the release that its approval makes.
    note = models.TextField(blank=True)
    messages = models.JSONField(default=list)  # Repairs and lint warnings, as text.
    resolution = models.TextField(blank=True)  # Why it was rejected or closed.
    created_at = models.DateTimeField(default=timezone.now)
    updated_at = models.DateTimeField(auto_now=True)

    def __str__(self) -> str:
        return str(self.id)

    @property
    def is_waiting(self) -> bool:
        return self.state in self.WAITING

    @property
    def moves(self) -> bool:
        return bool(self.placement.get("move_to"))

    @property
    def entering_ids(self) -> list[int]:
        """The ids of all the collections that the skill would enter, whether or not their reviewers decide."""
        return [pk for pk in (self.placement.get("move_to"), *self.placement.get("link", ())) if pk]

    @property
    def brings_content(self) -> bool:
        """Whether anyone would receive content by it. Archiving and unlinking only take a skill away."""
        return bool(self.entering_ids) if self.kind == self.Kind.PLACEMENT else self.kind != self.Kind.ARCHIVE

    @property
    def label(self) -> ReleaseLabel | None:
        return ReleaseLabel(**self.release) if self.release else None

    def events(self) -> models.QuerySet[Event]:
        return Event.objects.filter(skill_id=self.skill_id, data__change=str(self.pk))

    def is_release_only(self, releases: Iterable[ReleaseLike]) -> bool:
        """Return whether only pins would receive it. A release no longer goes live once a higher one has passed it."""
        if self.kind == self.Kind.RELEASE:
            return True
        return self.is_waiting and self.label is not None and not would_be_latest_stable(self.label, releases)

    def needs_rebase(self, latest_version: int, releases: Iterable[ReleaseLike]) -> bool:
        return self.is_waiting and self.base_version != latest_version and not self.is_release_only(releases)


class Participant(models.Model):
    """Someone who counts a change as their own. One who only sent the same content again has not `contributed`."""

    change = models.ForeignKey(Change, on_delete=models.CASCADE, related_name="participants", db_index=False)
    user = models.ForeignKey(User, on_delete=models.PROTECT)
    contributed = models.BooleanField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["change", "user"], name="participant_once")]


class Approval(models.Model):
    change = models.ForeignKey(Change, on_delete=models.CASCADE, related_name="approvals")
    user = models.ForeignKey(User, on_delete=models.PROTECT)
    digest = models.CharField(max_length=64)
    created_at = models.DateTimeField(default=timezone.now)
    voided_at = models.DateTimeField(null=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["change", "user"], condition=models.Q(voided_at=None), name="one_standing_approval"
            )
        ]


class BulkApprovalItem(models.Model):
    """One change in a bulk approval, and its outcome."""

    class State(models.TextChoices):
        PENDING = "pending"
        APPROVED = "approved"
        RECORDED = "recorded"  # The approval counts, and the change waits for more.
        REFUSED = "refused"
        STOPPED = "stopped"

    batch = models.UUIDField(db_index=True)
    user = models.ForeignKey(User, on_delete=models.CASCADE)
    change_id = models.UUIDField()  # This is the id that was sent, so it may name no change.
    digest = models.CharField(max_length=64)
    state = models.CharField(max_length=16, choices=State, default=State.PENDING)
    message = models.TextField(blank=True)
    created_at = models.DateTimeField(default=timezone.now)


class ReviewComment(models.Model):
    """A comment on a change, or on one line of it as it was at `digest`."""

    class Side(models.TextChoices):
        OLD = "old"
        NEW = "new"

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    change = models.ForeignKey(Change, on_delete=models.CASCADE, related_name="comments")
    author = models.ForeignKey(User, on_delete=models.PROTECT)
    body = models.TextField()
    digest = models.CharField(max_length=64)
    path = models.TextField(blank=True)
    line = models.PositiveIntegerField(null=True)
    side = models.CharField(max_length=3, choices=Side, default=Side.NEW)
    # The line number holds for as long as the file has this hash.
    file_sha256 = models.CharField(max_length=64, blank=True)
    requests_changes = models.BooleanField(default=False)
    # For a request: the change's base at the time, which lets the same work be recognised after a rebase.
    base_revision = models.ForeignKey(Revision, null=True, on_delete=models.PROTECT, related_name="+")
    answered_at = models.DateTimeField(null=True)  # When the change was edited, or the comment's author approved it.
    created_at = models.DateTimeField(default=timezone.now)


class Check(models.Model):
    """One check's result, or its waiver, for one digest of a change. The rules are in `checks.BaseCheck`."""

    class Status(models.TextChoices):
        PASSED = "passed"
        FAILED = "failed"
        ERROR = "error"

    change = models.ForeignKey(Change, on_delete=models.CASCADE, related_name="checks", db_index=False)
    digest = models.CharField(max_length=64)
    name = models.CharField(max_length=80)
    status = models.CharField(max_length=16, choices=Status)
    details = models.JSONField(default=dict)
    updated_at = models.DateTimeField(auto_now=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["change", "digest", "name"], name="one_result_per_check")]


class Trial(models.Model):
    """One person's use of a waiting change in one project. `trials.trial_end_reason` says whether it still lasts."""

    LIFETIME = timedelta(days=1)

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    change = models.ForeignKey(Change, on_delete=models.CASCADE, related_name="trials")
    user = models.ForeignKey(User, on_delete=models.PROTECT)
    # These are copied from the revision, which its author may delete once an edit has replaced it.
    digest = models.CharField(max_length=64)
    name = models.CharField(max_length=64)
    size = models.BigIntegerField()
    created_at = models.DateTimeField(default=timezone.now)
    ended_at = models.DateTimeField(null=True)  # Set only if the person ended it.

    @property
    def expires_at(self) -> datetime:
        return self.created_at + self.LIFETIME


class ScannedFile(models.Model):
    """What the scan found in one blob, whichever paths and revisions hold it."""

    # The relation is hidden so that it does not keep an unused blob from being swept.
    blob = models.OneToOneField(Blob, primary_key=True, on_delete=models.CASCADE, related_name="+")
    rules_version = models.CharField(max_length=64)
    result = models.JSONField()


class RepairedFolder(models.Model):
    """The folder that was last pushed for a skill, if it had to be repaired. A push of it again needs no content."""

    skill = models.OneToOneField(Skill, primary_key=True, on_delete=models.CASCADE, related_name="+")
    digest = models.CharField(max_length=64)  # Of the files as they were sent.
    folder_name = models.TextField()  # A repair may take the skill's name from it.
    revision = models.ForeignKey(Revision, on_delete=models.CASCADE, related_name="+")
    messages = models.JSONField()  # What was repaired.


class StorageTotal(models.Model):
    """An account's unapproved bytes when they were last measured, plus all that it has stored since."""

    user = models.OneToOneField(User, primary_key=True, on_delete=models.CASCADE, related_name="+")
    size = models.BigIntegerField(default=0)


class Waiver(models.Model):
    """An owner's decision that one rule's findings in one exact file are acceptable in their collection."""

    collection = models.ForeignKey(Collection, on_delete=models.CASCADE, db_index=False)
    rule = models.CharField(max_length=64)
    file_sha256 = models.CharField(max_length=64)
    reason = models.TextField()
    user = models.ForeignKey(User, on_delete=models.PROTECT)
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["collection", "file_sha256", "rule"], name="waived_once")]


class Draft(models.Model):
    """One person's unfinished work: files laid over a version, whether valid or not. It is never delivered."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    owner = models.ForeignKey(User, on_delete=models.CASCADE)
    skill = models.ForeignKey(Skill, null=True, on_delete=models.CASCADE)
    collection = models.ForeignKey(Collection, null=True, on_delete=models.CASCADE)  # Set once a new skill has a home.
    home_name = models.CharField(max_length=200, blank=True)  # The collection's name as typed. It may not exist yet.
    base_version = models.PositiveIntegerField(default=0)
    # If the draft edits a waiting change: that change, and the revision that it had when the draft began.
    change = models.ForeignKey(Change, null=True, on_delete=models.CASCADE)
    base_revision = models.ForeignKey(Revision, null=True, on_delete=models.PROTECT, related_name="+")
    note = models.TextField(blank=True)
    writer = models.UUIDField(null=True)  # The browser tab that saved last. Its own retries are not a conflict.
    as_plugin = models.BooleanField(default=False, db_default=False)  # See `DraftBase.as_plugin`.
    sequence = models.PositiveIntegerField(default=0)  # Counts saves, so that two tabs notice each other.
    updated_at = models.DateTimeField(auto_now=True)


class DraftFile(models.Model):
    draft = models.ForeignKey(Draft, on_delete=models.CASCADE, related_name="files", db_index=False)
    path = models.TextField()
    # If this and `executable` are null, the file is removed.
    blob = models.ForeignKey(Blob, null=True, on_delete=models.PROTECT)
    executable = models.BooleanField(null=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["draft", "path"], name="path_once_per_draft")]
