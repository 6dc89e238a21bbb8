from django.db import models

from apps.publishing.models import Version


class ReportedRegression(models.Model):
    """The reviewers have been told that this version is rated worse, and are not told again."""

    version = models.OneToOneField(Version, primary_key=True, on_delete=models.CASCADE, related_name="+")
