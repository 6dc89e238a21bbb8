from django.db import models
from django.utils import timezone

from apps.access.models import Collection
from apps.accounts.models import User
from apps.versioning.models import Revision, Skill


class Approved(models.Model):
    """A revision that passed review, with the record of that review."""

    policy = models.JSONField()  # The policy that it passed.
    admitted_to = models.JSONField(default=list)  # The ids of the collections in which it may be served.
    author = models.ForeignKey(User, null=True, on_delete=models.PROTECT)
    approvers = models.JSONField(default=list)  # User names.
    change_id = models.UUIDField(null=True)
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        abstract = True


class Version(Approved):
    """One numbered step in a skill's history. One is added each time that content goes live or to a pilot."""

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
    """A semver name for an approved revision. The name can never be reused, and its archive never changes."""

    class Status(models.TextChoices):
        ACTIVE = "active"
        YANKED = "deprecated", "yanked"  # Served to exact pins only.
        WITHDRAWN = "disabled", "withdrawn"

    skill = models.ForeignKey(Skill, on_delete=models.PROTECT, related_name="releases", db_index=False)
    name = models.CharField(max_length=100)
    revision = models.ForeignKey(Revision, on_delete=models.PROTECT, related_name="releases")
    channel = models.CharField(max_length=32)
    notes = models.TextField(blank=True)
    checksum = models.CharField(max_length=64)  # The SHA-256 of its ZIP.
    yanked_at = models.DateTimeField(null=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["skill", "name"], name="release_name_once")]

    def __str__(self) -> str:
        return self.name

    @property
    def status(self) -> "Release.Status":
        """The status of this release alone. `SkillStatus.status_of` also takes the whole skill into account."""
        if hasattr(self.revision, "withdrawal"):
            return self.Status.WITHDRAWN
        return self.Status.YANKED if self.yanked_at else self.Status.ACTIVE


class Pilot(models.Model):
    """Holds an approved version back for the pilot group of its skill's home.

    The version is admitted to no collection until it is promoted, so whatever does not know of pilots leaves it out.
    """

    class State(models.TextChoices):
        RUNNING = "running"
        PROMOTED = "promoted"
        REPLACED = "replaced"  # A newer approval was made on top of it.
        STOPPED = "stopped"

    version = models.OneToOneField(Version, primary_key=True, on_delete=models.PROTECT, related_name="pilot")
    baseline = models.ForeignKey(Version, on_delete=models.PROTECT, related_name="+")  # What everyone else kept.
    admitted_to = models.JSONField(default=list)  # The ids of the collections in which members may be served it.
    state = models.CharField(max_length=16, choices=State, default=State.RUNNING, db_index=True)
    ended_at = models.DateTimeField(null=True)
    reason = models.TextField(blank=True)  # Why it was stopped.

    def __str__(self) -> str:
        return f"the pilot of {self.version}"


class Publication(models.Model):
    """Points to a skill's published version, which is live unless it or the skill is withdrawn or archived."""

    skill = models.OneToOneField(Skill, primary_key=True, on_delete=models.PROTECT, related_name="publication")
    version = models.OneToOneField(Version, on_delete=models.PROTECT)
    last_pilot = models.OneToOneField(Pilot, null=True, on_delete=models.PROTECT)  # It may have ended.
    withdrawn_at = models.DateTimeField(null=True)
    withdrawn_reason = models.TextField(blank=True)
    archived_at = models.DateTimeField(null=True)


class Withdrawal(models.Model):
    """Marks a revision as served to nobody, in whichever version or release it occurs."""

    revision = models.OneToOneField(Revision, primary_key=True, on_delete=models.PROTECT, related_name="withdrawal")
    reason = models.TextField()
    created_at = models.DateTimeField(default=timezone.now)


class Link(models.Model):
    """Lets the readers of a second collection receive a skill. It gives them no other right."""

    skill = models.ForeignKey(Skill, on_delete=models.CASCADE, related_name="links", db_index=False)
    collection = models.ForeignKey(Collection, on_delete=models.CASCADE, related_name="links")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["skill", "collection"], name="linked_once")]
