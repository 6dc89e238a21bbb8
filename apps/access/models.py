from django.db import models
from django.utils import timezone

from apps.accounts.models import Group, User


class Role(models.IntegerChoices):
    """Each role can do all that the ones before it can."""

    READER = 10, "reader"
    EDITOR = 20, "editor"
    REVIEWER = 30, "reviewer"
    OWNER = 40, "owner"


class Visibility(models.TextChoices):
    PRIVATE = "private"
    INTERNAL = "internal"


class Collection(models.Model):
    name = models.CharField(max_length=128)
    description = models.TextField(blank=True)
    visibility = models.CharField(max_length=16, choices=Visibility, default=Visibility.PRIVATE)
    is_default = models.BooleanField(default=False)
    is_required = models.BooleanField(default=False, db_default=False)  # Every reader receives it at user scope.
    # If this is set, no other account may propose changes here, and `source_url` tells the others where to go.
    managed_by = models.ForeignKey(User, null=True, blank=True, on_delete=models.PROTECT, related_name="+")
    source_url = models.CharField(max_length=500, blank=True, db_default="")
    # A machine that has not synced for this long sets the skills aside. 0 means no limit.
    max_offline_hours = models.PositiveIntegerField(default=0)
    # An approved update goes first to this group's members, and to everyone after `pilot_hours`. 0 waits for a person.
    pilot_group = models.ForeignKey(Group, null=True, blank=True, on_delete=models.SET_NULL, related_name="piloting")
    pilot_hours = models.PositiveIntegerField(default=0, db_default=0)

    required_approvals = models.PositiveSmallIntegerField()
    allow_self_approval = models.BooleanField(null=True)  # Null means on while the site has one person.
    require_eval = models.BooleanField(default=False)
    required_checks = models.JSONField(default=list, blank=True)  # The names of outside checks, sorted.
    allow_model = models.BooleanField(default=False)  # Read `sends_to_model`, since `require_eval` allows it too.
    # The weakest policy under which others may read: the site's default, or what an admin consented to.
    accepted_policy = models.JSONField()
    # Something went live under a weaker policy than that. Raising the policy afterwards does not undo it.
    holds_unvetted_content = models.BooleanField(default=False)

    created_at = models.DateTimeField(default=timezone.now)
    updated_at = models.DateTimeField(auto_now=True)
    deleted_at = models.DateTimeField(null=True)

    def __str__(self) -> str:
        return self.name

    @property
    def sends_to_model(self) -> bool:
        """Whether the skills whose home this is, and their feedback, may be sent to the model."""
        return (self.allow_model or self.require_eval) and self.deleted_at is None


class CollectionName(models.Model):
    """A name that a collection has or had. Projects sync by name, so an old one must not change hands."""

    name = models.CharField(primary_key=True, max_length=128)
    collection = models.ForeignKey(Collection, on_delete=models.CASCADE, related_name="names")


class Grant(models.Model):
    collection = models.ForeignKey(Collection, on_delete=models.CASCADE, related_name="grants")
    user = models.ForeignKey(User, null=True, on_delete=models.CASCADE)
    group = models.ForeignKey(Group, null=True, on_delete=models.CASCADE)
    role = models.PositiveSmallIntegerField(choices=Role)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["collection", "user"], name="one_grant_per_user"),
            models.UniqueConstraint(fields=["collection", "group"], name="one_grant_per_group"),
            models.CheckConstraint(condition=models.Q(user=None) ^ models.Q(group=None), name="grant_to_user_or_group"),
        ]
