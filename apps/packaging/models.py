from django.db import models

from apps.access.models import Collection
from apps.versioning.models import Revision


class Packing(models.Model):
    """A revision's ZIP checksum and git ids, stored to avoid reading its files. It is rebuilt if it is missing."""

    revision = models.OneToOneField(Revision, primary_key=True, on_delete=models.CASCADE, related_name="packing")
    zip_sha256 = models.CharField(max_length=64)
    git_tree = models.CharField(max_length=40)
    git_blobs = models.JSONField()  # Git's id for each file, by its SHA-256.


class Commit(models.Model):
    """One commit of a collection's repository. It is stored whole, so that no host or upgrade gives it another id."""

    collection = models.ForeignKey(Collection, on_delete=models.CASCADE, db_index=False)
    number = models.PositiveIntegerField()  # It goes on counting when history restarts.
    has_parent = models.BooleanField()
    raw = models.TextField()
    plugin = models.CharField(max_length=64)
    files = models.JSONField()  # The text of the files outside skills/ and plugins/, by path.
    skills = models.JSONField()  # Each `CommittedSkill` by skill id, for those that differ from the parent's.

    class Meta:
        constraints = [models.UniqueConstraint(fields=["collection", "number"], name="commit_number_once")]
