"""Reads what revisions need. It checks no rights: whoever may read a revision may know what it names."""

from collections import defaultdict
from collections.abc import Iterable

from django.db.models import QuerySet

from apps.core.prepared import prepared
from apps.core.queries import batches
from apps.versioning.models import Requirement
from skillnote.format.requires import Need


@prepared
def _requirements(digests: list[str]) -> QuerySet[Requirement, tuple[str, str, str]]:
    return Requirement.objects.filter(revision_id__in=digests).values_list("revision_id", "name", "pin")


def needs_by_digest(digests: Iterable[str]) -> dict[str, list[Need]]:
    """Return the needs, in order, of those revisions that have any."""
    needs = defaultdict(list)
    for batch in batches(set(digests), 250):
        for digest, name, pin in sorted(_requirements(batch)):
            needs[digest].append(Need(name, pin))
    return dict(needs)


def revision_needs(digest: str) -> list[Need]:
    return needs_by_digest([digest]).get(digest, [])
