"""Server-sent event streams, which tell callers when something that they can see has changed.

Each web process has one EventBroadcaster, which polls the event log. On new events, Subscriptions works out again the
fingerprints of the streams that those events affect, and puts the names of the changed ones in each stream's
ChangeQueue. An open stream holds no thread and no database connection.
"""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable, Hashable, Mapping, Sequence, Set
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from contextvars import Context
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from typing import Any, NamedTuple

from django.utils import timezone
from starlette.types import Receive, Send

from apps.access.selectors import Selection, select_collections
from apps.accounts.selectors import get_token
from apps.api.asgi.authentication import Caller, authenticate_stream
from apps.api.asgi.bodies import wait_for_disconnect
from apps.core.actor import SYSTEM, Actor, EventPosition
from apps.core.errors import Refusal
from apps.core.models import SiteSettings
from apps.core.selectors import get_event_position, site_settings
from apps.core.threads import run_in_thread
from apps.publishing.cache.invalidation import Invalidation, credential_tags, invalidation_between, selection_tags
from apps.publishing.pilots.selectors import cached_pilot_groups

Fingerprints = Mapping[str, Hashable]
logger = logging.getLogger(__name__)
KEEPALIVE_SECONDS = 15.0
_POLL_SECONDS = 0.1
_RETRY_SECONDS = 2.0
_HEADERS = [
    (b"content-type", b"text/event-stream"),
    (b"cache-control", b"private, no-store, no-transform"),
    (b"x-accel-buffering", b"no"),  # Or nginx would hold the events back.
]
_KEEPALIVE = ": ping\n\n"


class Dependencies(NamedTuple):
    """The names that a stream's skills need, and a fingerprint of what the caller receives of them."""

    names: frozenset[str] = frozenset()
    fingerprint: Hashable = None


@dataclass(frozen=True)
class Topic:
    """What a stream reports on, as named fingerprints. The stream is told the name of each one that changes.

    `summarise` is given one collection. Its result serves all of its readers who are in the same pilot groups, so an
    event costs few summaries, however many streams follow the collection. `combine` makes a caller's fingerprints from
    the summaries, with no query. `follow` adds fingerprints for `skills`, which the caller asked for by name or id.
    `follow_dependencies` is given the summaries, and does the same for the skills that others need.
    """

    summarise: Callable[[Actor, Selection], Any]
    combine: Callable[[Actor, Selection, Sequence[Any], SiteSettings], Fingerprints]
    collections: tuple[str, ...] | None  # As `select_collections` takes them, or None for no collection.
    skills: frozenset[str] = frozenset()
    follow: Callable[[Actor, Selection], Fingerprints] = lambda actor, selection: {}
    follow_dependencies: Callable[[Actor, Sequence[Any]], Dependencies] = lambda actor, summaries: Dependencies()

    def select(self, actor: Actor) -> Selection:
        return Selection({}) if self.collections is None else select_collections(actor, self.collections)


@dataclass(eq=False)
class Subscription:
    caller: Caller
    topic: Topic
    notify: Callable[[set[str] | None], object]  # It is given None when the credential has ended.
    expires_at: datetime | None = None
    selection: Selection = field(default_factory=lambda: Selection({}))
    pilot_group_ids: frozenset[int] = frozenset()
    followed: Fingerprints = field(default_factory=dict)
    needed: frozenset[str] = frozenset()
    fingerprints: Fingerprints = field(default_factory=dict)


class Subscriptions:
    """The open streams, with the fingerprints that each last had. Only the broadcaster's thread may use this."""

    def __init__(self) -> None:
        self._subscriptions: set[Subscription] = set()
        self._position = EventPosition("", 0)
        self._summaries: dict[int, dict[Hashable, Any]] = {}
        self._switches: SiteSettings | None = None

    def add(self, sub: Subscription) -> None:
        """Add a subscription, or raise the refusal if the caller may not have it. Every later change is reported."""
        self.catch_up()
        self._check_credential(sub)
        sub.selection = sub.topic.select(sub.caller.actor)
        sub.pilot_group_ids = cached_pilot_groups(sub.caller.actor)
        sub.followed = sub.topic.follow(sub.caller.actor, sub.selection)
        sub.fingerprints = self._fingerprints(sub)
        self._subscriptions.add(sub)

    def discard(self, sub: Subscription) -> None:
        self._subscriptions.discard(sub)

    def catch_up(self) -> None:
        """Report the changes since the last call that succeeded. If there are none, this costs one query."""
        now = get_event_position()
        if now == self._position:
            return
        invalidation = (
            invalidation_between(self._position, now) if self._subscriptions else Invalidation(everything=True)
        )
        for collection_id in list(self._summaries) if invalidation.everything else invalidation.collection_ids:
            self._summaries.pop(collection_id, None)
        if invalidation.everything or invalidation.switches:
            self._switches = None
        selections: dict[Hashable, Selection] = {}
        for sub in list(self._subscriptions):
            try:
                self._update(sub, invalidation, selections)
            except Refusal:
                self.discard(sub)
                sub.notify(None)
        self._position = now

    def _update(self, sub: Subscription, invalidation: Invalidation, selections: dict[Hashable, Selection]) -> None:
        topic = sub.topic
        if must_recheck := invalidation.affects_access(credential_tags(sub.caller.actor)):
            self._check_credential(sub)
        actor = sub.caller.actor
        depends_on = selection_tags(actor, topic.collections or (), sub.selection)
        if must_reselect := must_recheck or invalidation.affects_access(depends_on):
            key = (actor.user_id, actor.collection_ids, topic.collections)
            if key not in selections:
                selections[key] = topic.select(actor)
            sub.selection = selections[key]
            sub.pilot_group_ids = cached_pilot_groups(actor)
        if must_reselect or invalidation.affects_skills(topic.skills) or invalidation.affects_skills(sub.needed):
            sub.followed = topic.follow(actor, sub.selection)
        elif not invalidation.switches and invalidation.collection_ids.isdisjoint(sub.selection.names_by_id):
            return
        fingerprints = self._fingerprints(sub)
        changed = {name for name in fingerprints if fingerprints[name] != sub.fingerprints.get(name)}
        sub.fingerprints = fingerprints
        if changed:
            sub.notify(changed)

    def _check_credential(self, sub: Subscription) -> None:
        sub.caller = authenticate_stream(sub.caller.request)
        actor = sub.caller.actor
        assert actor.token_id
        token = get_token(actor, actor.token_id)
        sub.expires_at = min(filter(None, (token.expires_at, token.secret_expires_at)), default=None)

    def _fingerprints(self, sub: Subscription) -> Fingerprints:
        actor, summarise = sub.caller.actor, sub.topic.summarise
        self._switches = self._switches or site_settings(SYSTEM)
        summaries = []
        for collection_id, name in sorted(sub.selection.names_by_id.items()):
            cached = self._summaries.setdefault(collection_id, {})
            key = (summarise, sub.pilot_group_ids)
            if key not in cached:
                cached[key] = summarise(actor, Selection({collection_id: name}))
            summaries.append(cached[key])
        sub.needed, of_needed = sub.topic.follow_dependencies(actor, summaries)
        combined = sub.topic.combine(actor, sub.selection, summaries, self._switches)
        return {**combined, **sub.followed, "dependencies": of_needed}


class ChangeQueue:
    """Yields the names of the changed fingerprints, or an empty set for a keepalive, until the stream must end.

    Changes that come while a slow client is being written to are merged, so no backlog grows.
    """

    def __init__(self, caller: Caller, topic: Topic) -> None:
        loop = asyncio.get_running_loop()
        self.subscription = Subscription(caller, topic, lambda changed: loop.call_soon_threadsafe(self.notify, changed))
        self._pending: set[str] | None = set()
        self._woken = asyncio.Event()

    def notify(self, changed: set[str] | None) -> None:
        self._pending = None if changed is None or self._pending is None else self._pending | changed
        self._woken.set()

    def __aiter__(self) -> "ChangeQueue":
        return self

    async def __anext__(self) -> set[str]:
        with suppress(TimeoutError):
            async with asyncio.timeout(min(KEEPALIVE_SECONDS, self._seconds_left())):
                await self._woken.wait()
        if self._pending is None or self._seconds_left() <= 0:
            raise StopAsyncIteration
        self._woken.clear()
        changed, self._pending = self._pending, set()
        return changed

    def _seconds_left(self) -> float:
        expires_at = self.subscription.expires_at
        return (expires_at - timezone.now()).total_seconds() if expires_at else KEEPALIVE_SECONDS


class EventBroadcaster:
    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="broadcaster")
        self._subscriptions = Subscriptions()
        self._streams: set[ChangeQueue] = set()
        self._polling: asyncio.Task[None] | None = None
        self._is_stopping = False

    @asynccontextmanager
    async def watching(self, caller: Caller, topic: Topic) -> AsyncIterator[ChangeQueue]:
        changes = ChangeQueue(caller, topic)
        self._streams.add(changes)
        if self._is_stopping:
            changes.notify(None)
        if self._polling is None or self._polling.done():
            self._polling = asyncio.create_task(self._poll(), context=Context())
        try:
            await run_in_thread(partial(self._subscriptions.add, changes.subscription), self._thread)
            yield changes
        finally:
            self._streams.discard(changes)
            self._thread.submit(self._subscriptions.discard, changes.subscription)

    def end_streams(self) -> None:
        """End every stream, since a shutdown would otherwise wait for them. Their clients connect again."""
        self._is_stopping = True
        for changes in self._streams:
            changes.notify(None)

    async def _poll(self) -> None:
        """Poll the event log. It is in the database, so this works alike in every process, with Redis or without."""
        while self._streams:
            try:
                await run_in_thread(self._subscriptions.catch_up, self._thread)
            except Exception:
                logger.exception("Following the event log failed")
                await asyncio.sleep(_RETRY_SECONDS)
            await asyncio.sleep(_POLL_SECONDS)


broadcaster = EventBroadcaster()


async def send_event_stream(
    receive: Receive,
    send: Send,
    changes: ChangeQueue,
    events_for: Callable[[Set[str]], str],
    first: Set[str] = frozenset(),
) -> None:
    """Send the events for `first`, then for each change, until the client leaves or `changes` ends."""

    async def write(changed: Set[str]) -> None:
        text = events_for(changed) if changed else _KEEPALIVE
        await send({"type": "http.response.body", "body": text.encode(), "more_body": True})

    async def end_on_disconnect() -> None:
        await wait_for_disconnect(receive)
        changes.notify(None)

    listening = asyncio.create_task(end_on_disconnect())
    try:
        await send({"type": "http.response.start", "status": 200, "headers": _HEADERS})
        await write(first)
        async for changed in changes:
            await write(changed)
        await send({"type": "http.response.body"})
    finally:
        listening.cancel()
