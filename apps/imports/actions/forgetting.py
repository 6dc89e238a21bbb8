"""What was kept of upstream does not stay for ever, and not at all after a purge."""

from datetime import timedelta
from typing import Any

from django.utils import timezone

from apps.core.idempotency import forget_replies_naming
from apps.core.jobs import UNFINISHED, cancel_jobs
from apps.core.models import Job
from apps.imports.models import Import, Preview, Result, UpstreamSkill
from apps.imports.work import BY_HAND, INSPECT

KEPT_FOR = timedelta(days=1)


def forget_old_imports() -> None:
    long_ago = timezone.now() - KEPT_FOR
    old = Import.objects.filter(created_at__lt=long_ago)
    old.exclude(inspection__state__in=UNFINISHED).exclude(application__state__in=UNFINISHED).delete()
    Job.objects.filter(kind=INSPECT, finished_at__lt=long_ago).delete()


def forget_purged(**signal: Any) -> None:
    """A preview may quote the file under another name or from a skill that was never taken, so every one goes.

    Merge bases are revisions, which the purge itself has dealt with.
    """
    cancel_jobs(Job.objects.filter(kind=INSPECT))
    Import.objects.exclude(application__state__in=UNFINISHED).delete()
    Preview.objects.all().delete()
    Result.objects.update(messages=[])
    Job.objects.filter(kind__in=BY_HAND).exclude(state__in=UNFINISHED).delete()
    forget_replies_naming(["collection_slug", "from_sha"])
    UpstreamSkill.objects.exclude(description="").update(description="")
