"""The event log: how a kind of event is declared, and the transaction in which an action records its events.

Each app declares its kinds in its own `events.py`, which imports nothing but this module. The caches, notifications,
webhooks and the audit log read those declarations, so a new kind needs no change in any of them.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import KW_ONLY, dataclass
from enum import Enum, auto
from functools import cache
from typing import Any
from uuid import UUID

from django.db import connection, transaction
from django.db.models import QuerySet
from django.utils.module_loading import autodiscover_modules

from apps.core.actor import Actor
from apps.core.models import Event, EventCounter
from apps.core.rows import insert_rows
from apps.core.signals import events_committed

_declared: dict[str, "EventType"] = {}
_pending: ContextVar[list[Event] | None] = ContextVar("pending_events", default=None)
_collected: ContextVar[list[Event] | None] = ContextVar("collected_events", default=None)


class Invalidates(Enum):
    """Which cached values and open streams an event makes stale. `publishing.cache.invalidation` applies this."""

    NOTHING = auto()  # It changes neither what agents receive nor who may receive it.
    SKILL = auto()  # The event's skill, and the collections that hold it.
    REVISION = auto()  # As SKILL, and also every other skill that has the revision `data["digest"]`.
    COLLECTION = auto()  # The event's collection: its content, its names and who can read it.
    TOKEN = auto()  # The token `data["token"]`.
    ACCOUNT = auto()  # Every credential of the user whom the subject names.
    MEMBER = auto()  # The rights of `data["user"]`, or of each member of `data["group"]`.
    ALL_RIGHTS = auto()  # The rights of every user.
    SITE_SETTINGS = auto()  # The switches in `data["changed"]`.
    EVERYTHING = auto()


class Audience(Enum):
    """Who is notified of an event. `notifications.audience` finds the people."""

    APPROVERS = auto()  # Those who can approve or unblock the change `data["change"]`.
    ADMINS_IF_NEEDED = auto()  # The site admins, if no member is left who could approve that change.
    AUTHORS = auto()  # Those who wrote that change, and for a comment also those who commented earlier.
    READERS = auto()  # Every member of the event's collection.
    REVIEWERS = auto()  # The reviewers and owners of the event's collection.
    REVIEWERS_AND_AUTHORS = auto()  # Those of both REVIEWERS and AUTHORS.
    SOURCE_OWNER = auto()  # The user `data["owner_id"]`.
    ADMINS = auto()  # Every site admin.
    # These are for an event that can alter who must finish a waiting change. Whoever is now needed is notified.
    APPROVERS_IN_COLLECTION = auto()
    APPROVERS_OF_SKILL = auto()
    APPROVERS_ON_SITE = auto()


@dataclass(frozen=True)
class EventType:
    """The declaration of one kind of event. Creating it registers it."""

    kind: str  # It is stored, and the API and webhooks send it, so it must never change.
    label: str  # The audit page and Slack messages show it.
    invalidates: Invalidates
    _: KW_ONLY
    notifies: Audience | None = None
    notice: str = ""  # The `Notice.Kind` that they get. Approvers and admins need none: they get a request for review.
    webhook: bool = False  # Whether webhooks can subscribe to it. Its topic is `kind`.
    tells_links: bool = False  # Whether the members and webhooks of collections that link the skill are told too.
    only_adds: bool = False  # Whether it leaves the result of an earlier form true, so that a repeat may show that.

    def __post_init__(self) -> None:
        if _declared.setdefault(self.kind, self) is not self:
            raise ValueError(f"The event kind {self.kind} is declared twice.")


SITE_UPDATED = EventType("site.updated", "Site settings changed", Invalidates.SITE_SETTINGS)
SITE_KEY_ACCEPTED = EventType("site.key_accepted", "Secret key accepted", Invalidates.NOTHING)
SITE_RESUMED = EventType("site.resumed", "Delivery resumed", Invalidates.NOTHING)
JOB_CANCELLED = EventType("job.cancelled", "Job cancelled", Invalidates.NOTHING)


@cache
def event_types() -> Mapping[str, EventType]:
    """Return the declarations of all apps, by kind."""
    autodiscover_modules("events")
    return _declared


def kinds_where(test: Callable[[EventType], bool]) -> list[str]:
    """Return the kinds whose declaration passes `test`, for use in a query."""
    return [kind for kind, event_type in event_types().items() if test(event_type)]


def event_label(kind: str) -> str:
    """Return the label of a stored kind. One that another version of SkillNote wrote is shown as it is stored."""
    event_type = event_types().get(kind)
    return event_type.label if event_type else kind


@contextmanager
def recorded() -> Iterator[None]:
    """Open a transaction whose events are written last in it. Blocks can nest, and one that fails records nothing.

    The counter's row stays locked until the commit, so that event numbers become visible in order. Taking that lock
    last keeps it short, and keeps it out of every deadlock.
    """
    outer = _pending.get()
    events: list[Event] = []
    restore = _pending.set(events)
    try:
        with transaction.atomic():
            yield
            if outer is None and events:
                _append(events)
    finally:
        _pending.reset(restore)
    if outer is not None:
        outer.extend(events)


@contextmanager
def collecting_events() -> Iterator[list[Event]]:
    """Yield a list that gains each event that is written inside the block."""
    events: list[Event] = []
    restore = _collected.set(events)
    try:
        yield events
    finally:
        _collected.reset(restore)


def record(
    actor: Actor,
    event_type: EventType,
    subject: str,
    *,
    collection_id: int | None = None,
    skill_id: UUID | None = None,
    **data: Any,
) -> None:
    """Add an event to the enclosing `recorded` block. `subject` is the name of what the event is about."""
    events = _pending.get()
    if events is None:
        raise RuntimeError("An event must be recorded inside recorded().")
    event = Event(
        kind=event_type.kind,
        subject=subject,
        actor_name=actor.name,
        via=actor.via,
        user_id=actor.user_id,
        token_id=actor.token_id,
        collection_id=collection_id,
        skill_id=skill_id,
        data=data,
    )
    events.append(event)


def _append(events: list[Event]) -> None:
    # The numbers are reserved in one statement, since other writers wait from here on.
    reserve = f"UPDATE {EventCounter._meta.db_table} SET last_event = last_event + %s RETURNING last_event"
    with connection.cursor() as cursor:
        cursor.execute(reserve, [len(events)])
        last = int(cursor.fetchall()[0][0])
    for number, event in enumerate(events, last - len(events) + 1):
        event.number = number
    insert_rows(events)
    if (collected := _collected.get()) is not None:
        collected.extend(events)
    transaction.on_commit(lambda: events_committed.send_robust(None, events=events))


def events_after(number: int) -> QuerySet[Event]:
    """Return the later events, with no check of rights. Numbers commit in order, so a reader can miss none."""
    return Event.objects.filter(number__gt=number).order_by("number")
