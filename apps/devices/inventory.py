"""Reads the skills that machines have outside sync, for site admins. Their state is worked out at each read."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple
from uuid import UUID

from django.db.models import Count, F, IntegerField, Max, Min, Q, QuerySet, Value

from apps.core.actor import Actor
from apps.core.queries import filter_words
from apps.devices.models import AllowedSkill, UnmanagedSkill
from apps.devices.selectors import STALE, WITHDRAWN
from apps.publishing.models import Pilot, Release, Version, Withdrawal
from apps.publishing.pilots.selectors import stopped_versions

APPROVED, UNAPPROVED = "approved", "unapproved"
STATES = (WITHDRAWN, UNAPPROVED, STALE, APPROVED)  # The most urgent first.


class Original(NamedTuple):
    """What review says of a digest, and the skill that it is a copy of, if any."""

    state: str
    skill: str | None = None
    version: int | None = None


class InventoryEntry(NamedTuple):
    name: str
    digest: str
    devices: int
    people: int
    first_seen_at: datetime
    last_seen_at: datetime
    state: str
    skill: str | None
    version: int | None
    allowed_id: int | None  # Its place on the allow list.

    @property
    def is_allowed(self) -> bool:
        return self.allowed_id is not None and self.state != WITHDRAWN


@dataclass(frozen=True)
class InventoryFilter:
    words: str = ""  # Each is in the name, or starts the digest.
    state: str = ""
    is_allowed: bool | None = None
    user: str = ""


class InventoryHolder(NamedTuple):
    name: str
    user: str
    device_id: UUID
    device: str
    since: datetime
    last_seen_at: datetime


def _copies(actor: Actor) -> QuerySet[UnmanagedSkill]:
    actor.require_site_admin()
    return UnmanagedSkill.objects.all()


def inventory(actor: Actor, wanted: InventoryFilter) -> list[InventoryEntry]:
    """Return each name and digest once: the most urgent state first, and then those on the most devices."""
    copies = _copies(actor)
    for word in filter_words(wanted.words):
        copies = copies.filter(Q(name__icontains=word) | Q(digest__startswith=word.lower().removeprefix("sha256:")))
    originals = _originals(copies)
    allowed = {(name, digest): pk for pk, name, digest in AllowedSkill.objects.values_list("pk", "name", "digest")}
    rows = copies.values_list("name", "digest").annotate(
        Count("pk"),
        Count("device__user_id", distinct=True),
        Min("since"),
        Max("reported_at"),
    )
    if user := wanted.user.strip():
        theirs = Count("pk", filter=Q(device__user__username__iexact=user))
        rows = rows.alias(theirs=theirs).filter(theirs__gt=0)
    entries = [
        entry
        for row in rows
        for entry in [InventoryEntry._make((*row, *originals[row[1]], allowed.get(row[:2])))]
        if wanted.state in ("", entry.state) and wanted.is_allowed in (None, entry.is_allowed)
    ]
    return sorted(entries, key=lambda entry: (STATES.index(entry.state), -entry.devices, entry.name, entry.digest))


def _originals(copies: QuerySet[UnmanagedSkill]) -> defaultdict[str, Original]:
    """Judge digests as `fleet` does. A later row replaces an earlier one, so a rollback's new number wins."""
    digests, originals = copies.values("digest"), defaultdict[str, Original](lambda: Original(UNAPPROVED))
    withdrawn = Withdrawal.objects.filter(revision__in=digests).values_list("revision_id", flat=True)
    stopped = stopped_versions().filter(revision__in=digests).values_list("revision_id", flat=True)
    for digest in withdrawn.union(stopped):
        originals[digest] = Original(WITHDRAWN)
    running = Pilot.objects.filter(state=Pilot.State.RUNNING, version__revision__in=digests)
    piloted = set(running.values_list("version__revision_id", flat=True))
    published = ("withdrawn_at", "archived_at", "version__revision_id")
    columns = ("revision_id", "skill__name", *(f"skill__publication__{column}" for column in published))
    for approved, number in ((Release, Value(None, IntegerField())), (Version, F("number"))):
        rows = approved.objects.filter(revision__in=digests).order_by("pk").values_list(*columns, number)
        for digest, skill, withdrawn_at, archived_at, latest_digest, version in rows:
            if withdrawn_at or originals[digest].state == WITHDRAWN:
                originals[digest] = Original(WITHDRAWN, skill, version)
            elif not archived_at:
                is_current = digest == latest_digest or digest in piloted
                originals[digest] = Original(APPROVED if is_current else STALE, skill, version)
    return originals


def inventory_holders(actor: Actor, digest: str) -> QuerySet[UnmanagedSkill, tuple[object, ...]]:
    """Return a row with the fields of `InventoryHolder` for each device that has this content."""
    columns = ("name", "device__user__username", "device_id", "device__name", "since", "reported_at")
    copies = _copies(actor).filter(digest=digest.lower())
    return copies.order_by("device__user__username", "device__name", "pk").values_list(*columns)


def people_by_entry(actor: Actor) -> dict[tuple[str, str], list[str]]:
    """Return the usernames of those who have each name and digest."""
    people = defaultdict(list)
    for name, digest, user in sorted(_copies(actor).values_list("name", "digest", "device__user__username").distinct()):
        people[name, digest].append(user)
    return people
