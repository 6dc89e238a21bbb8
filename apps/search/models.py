from django.db import models
from django.utils import timezone

from apps.versioning.models import Revision, Skill


class MissedQuery(models.Model):
    """A search that found nothing, on a site that keeps those."""

    text = models.CharField(max_length=200)
    user_id = models.BigIntegerField(null=True)
    collection_ids = models.JSONField()  # The collections that were searched. Their owners may see the query.
    at = models.DateTimeField(default=timezone.now, db_index=True)


class Embedding(models.Model):
    """A revision's vector. It is in the database, not the index, because it is slow to make and every host needs it."""

    revision = models.ForeignKey(Revision, on_delete=models.CASCADE, related_name="+", db_index=False)
    model = models.CharField(max_length=255)
    plugin_skill = models.CharField(max_length=255, blank=True, default="")  # A plugin has a row for each skill too.
    vector = models.BinaryField()
    # See `encoder.EncodedSkill`. Where they are null, the worker fills them in.
    opening_signs = models.BinaryField(null=True)
    passage_signs = models.BinaryField(null=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["revision", "model", "plugin_skill"], name="embedding_once")]


class Compared(models.Model):
    """The revision of a skill that was last checked for overlaps."""

    skill = models.OneToOneField(Skill, primary_key=True, on_delete=models.CASCADE, related_name="compared")
    revision = models.ForeignKey(Revision, on_delete=models.CASCADE, related_name="+")


class Overlap(models.Model):
    """Two similar skills, the one with the lower id first. Each similarity is from 0 to 1."""

    first = models.ForeignKey(Skill, on_delete=models.CASCADE, related_name="+", db_index=False)
    second = models.ForeignKey(Skill, on_delete=models.CASCADE, related_name="+")
    first_digest = models.CharField(max_length=64)
    second_digest = models.CharField(max_length=64)
    # A side that is a plugin names one of its skills here.
    first_plugin_skill = models.CharField(max_length=255, blank=True, default="")
    second_plugin_skill = models.CharField(max_length=255, blank=True, default="")
    of_content = models.FloatField()
    of_description = models.FloatField()
    strength = models.FloatField()

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["first", "second", "first_plugin_skill", "second_plugin_skill"], name="overlap_once"
            )
        ]
