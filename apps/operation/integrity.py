"""Whether what is stored is what was written: every blob, every digest, and the rules that span tables."""

import hashlib
from collections.abc import Iterator
from itertools import groupby
from operator import itemgetter

from django.db import IntegrityError, connection
from django.db.models import Count, Exists, F, Max, OuterRef, Q, Subquery, Sum
from django.db.models.functions import Length

from apps.authoring.models import Change
from apps.core.actor import Actor
from apps.core.models import Event, Ledger
from apps.publishing.models import Publication, Release, Version
from apps.versioning.models import Blob, Chunk, Revision, RevisionFile, SkillName
from skillnote.format.tree import File, digest


def find_faults(actor: Actor) -> Iterator[str]:
    """Safe while the site runs: each rule is read in one query, or concerns rows that never change."""
    actor.require_site_admin()
    for check in (_database, _blobs, _revisions, _versions, _approvals, _events):
        yield from check()


def _database() -> Iterator[str]:
    if connection.vendor == "sqlite":  # PostgreSQL cannot be left with a broken reference.
        with connection.cursor() as cursor:
            yield from (f"SQLite: {text}" for (text,) in cursor.execute("PRAGMA quick_check") if text != "ok")
        try:
            connection.check_constraints()
        except IntegrityError as error:
            yield str(error)


def _blobs() -> Iterator[str]:
    stored = Chunk.objects.filter(sha256=OuterRef("pk")).values("sha256").annotate(size=Sum(Length("data")))
    for sha256, size, found in Blob.objects.values_list("pk", "size", Subquery(stored.values("size"))).iterator():
        if size != (found or 0):
            yield f"file {sha256} has {found or 0:,} of its {size:,} bytes"
    whole = Chunk.objects.filter(Exists(Blob.objects.filter(pk=OuterRef("sha256"), purged_at=None)))
    for sha256, chunks in groupby(
        whole.order_by("sha256", "index").values_list("sha256", "data").iterator(4), itemgetter(0)
    ):
        hasher = hashlib.sha256()
        for _, data in chunks:
            hasher.update(data)
        if hasher.hexdigest() != sha256:
            yield f"file {sha256} does not match its hash"


def _revisions() -> Iterator[str]:
    rows = RevisionFile.objects.order_by("revision_id").values_list("revision_id", "path", "executable", "blob_id")
    for stated, files in groupby(rows.iterator(), itemgetter(0)):
        if (
            digest(File(path, 0, executable, lambda: iter(()), sha256) for _, path, executable, sha256 in files)
            != stated
        ):
            yield f"revision {stated} does not match its digest"
    for stated in Revision.objects.filter(files=None).values_list("pk", flat=True):
        yield f"revision {stated} has no files"
    revived = Revision.objects.filter(files__blob__purged_at__isnull=False, withdrawal=None)
    for stated in revived.values_list("pk", flat=True).distinct():
        yield f"revision {stated} holds a purged file, and is not withdrawn"


def _versions() -> Iterator[str]:
    counted = Publication.objects.annotate(count=Count("skill__versions"), last=Max("skill__versions__number"))
    astray = counted.filter(~Q(count=F("last")) | ~Q(version__number=F("last")) | ~Q(version__skill=F("skill")))
    for name in astray.values_list("skill__name", flat=True):
        yield f"{name} misses a version, or does not serve its latest"
    for name in Version.objects.filter(skill__publication=None).values_list("skill__name", flat=True).distinct():
        yield f"{name} has versions, but no latest one"
    holds_name = Exists(SkillName.objects.filter(skill=OuterRef("skill"), name=OuterRef("skill__name")))
    for name in Publication.objects.filter(~holds_name, archived_at=None).values_list("skill__name", flat=True):
        yield f"{name} does not hold its own name"


def _approvals() -> Iterator[str]:
    same_content = {"skill": OuterRef("skill"), "revision": OuterRef("revision")}
    approved = Exists(Change.objects.filter(state=Change.State.APPROVED, **same_content))
    for name, number in Version.objects.filter(~approved).values_list("skill__name", "number"):
        yield f"version {number} of {name} has no approved change"
    for name, release in Release.objects.filter(~approved).values_list("skill__name", "name"):
        yield f"release {release} of {name} has no approved change"


def _events() -> Iterator[str]:
    last = Ledger.objects.get().last_event
    if missing := last - Event.objects.filter(number__lte=last).count():
        yield f"the audit log misses {missing:,} of its {last:,} events"
