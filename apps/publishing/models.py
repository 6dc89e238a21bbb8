from django.db import models
from django.utils import timezone

from apps.access.models import Collection
from apps.accounts.models import User
from apps.versioning.models import Revision, Skill


class Approved(models.Model):
    """A revision that passed review, and how."""

    policy = models.JSONField()  # The policy that it passed.
    admitted_to = models.JSONField(default=list)  # Ids of the collections that it has been let into.
    author = models.ForeignKey(User, null=True, on_delete=models.PROTECT)
    approvers = models.JSONField(default=list)  # User names.
    change_id = models.UUIDField(null=True)
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        abstract = True


class Version(Approved):
    """The nth time that a skill's content went live."""

    skill = models.ForeignKey(Skill, on_delete=models.PROTECT, related_name="versions", db_index=False)
    number = models.PositiveIntegerField()
    revision = models.ForeignKey(Revision, on_delete=models.PROTECT, related_name="versions")
    note = models.TextField(blank=True)
    rolled_back_to = models.PositiveIntegerField(null=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["skill", "number"], name="version_number_once")]

    def __str__(self) -> str:
        return f"version {self.number}"


class Release(Approved):
    """A semver name for an approved revision. The name is spent for good, and its archive never changes."""

    class Status(models.TextChoices):
        ACTIVE = "active"
        YANKED = "deprecated", "yanked"  # Served to exact pins only.
        WITHDRAWN = "disabled", "withdrawn"

    skill = models.ForeignKey(Skill, on_delete=models.PROTECT, related_name="releases", db_index=False)
    name = models.CharField(max_length=100)
    revision = models.ForeignKey(Revision, on_delete=models.PROTECT, related_name="releases")
    channel = models.CharField(max_length=32)
    notes = models.TextField(blank=True)
    checksum = models.CharField(max_length=64)  # Of its ZIP.
    yanked_at = models.DateTimeField(null=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["skill", "name"], name="release_name_once")]

    def __str__(self) -> str:
        return self.name

    @property
    def status(self) -> "Release.Status":
        """Its own. A withdrawal of the whole skill is in the skill's standing."""
        if hasattr(self.revision, "withdrawal"):
            return self.Status.WITHDRAWN
        return self.Status.YANKED if self.yanked_at else self.Status.ACTIVE


class Publication(models.Model):
    """A skill's latest version. That is what is live, unless it or the skill has been taken back."""

    skill = models.OneToOneField(Skill, primary_key=True, on_delete=models.PROTECT, related_name="publication")
    version = models.OneToOneField(Version, on_delete=models.PROTECT)
    withdrawn_at = models.DateTimeField(null=True)
    withdrawn_reason = models.TextField(blank=True)
    archived_at = models.DateTimeField(null=True)


class Withdrawal(models.Model):
    """A revision that is served to nobody, in whichever version it occurs."""

    revision = models.OneToOneField(Revision, primary_key=True, on_delete=models.PROTECT, related_name="withdrawal")
    reason = models.TextField()
    created_at = models.DateTimeField(default=timezone.now)


class Link(models.Model):
    """Lets the readers of a second collection receive a skill, and nothing more."""

    skill = models.ForeignKey(Skill, on_delete=models.CASCADE, related_name="links", db_index=False)
    collection = models.ForeignKey(Collection, on_delete=models.CASCADE, related_name="links")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["skill", "collection"], name="linked_once")]
