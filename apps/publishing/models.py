from django.db import models
from django.utils import timezone

from apps.access.models import Collection
from apps.accounts.models import User
from apps.versioning.models import Revision, Skill


class Version(models.Model):
    """The nth time that a skill's content went live."""

    skill = models.ForeignKey(Skill, on_delete=models.PROTECT, related_name="versions", db_index=False)
    number = models.PositiveIntegerField()
    revision = models.ForeignKey(Revision, on_delete=models.PROTECT, related_name="versions")
    policy = models.JSONField()  # The policy that it passed.
    admitted_to = models.JSONField(default=list)  # Ids of the collections that it has been let into.
    author = models.ForeignKey(User, null=True, on_delete=models.PROTECT)
    approvers = models.JSONField(default=list)  # User names.
    note = models.TextField(blank=True)
    change_id = models.UUIDField(null=True)
    rolled_back_to = models.PositiveIntegerField(null=True)
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["skill", "number"], name="version_number_once")]

    def __str__(self) -> str:
        return f"version {self.number}"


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
