"""Looks at the site's parts, answered in good time when a part hangs and every request thread waits on it."""

import asyncio
import logging
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Generic, NamedTuple, TypeVar

from django.db import connections

from apps.core.actor import OPERATOR
from apps.core.selectors import position
from apps.operation import condition

logger = logging.getLogger(__name__)

Result = TypeVar("Result")

PATIENCE_SECONDS = 2.0
_FRESH_SECONDS = 0.5  # `/ready` is open, so asking it often must cost nothing more.


class Probe(Generic[Result]):
    """One look at a time, on a thread of its own, shared by all who ask meanwhile."""

    def __init__(self, part: str, look: Callable[[], Result], fresh_seconds: float = 0) -> None:
        self._part, self._look, self._fresh_seconds = part, look, fresh_seconds
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="probe")
        self._latest: Future[Result | None] | None = None
        self._started_at = 0.0

    async def result(self) -> Result | None:
        """None if the look fails, or takes too long."""
        if self._latest is None or (self._latest.done() and time.monotonic() - self._started_at >= self._fresh_seconds):
            self._latest, self._started_at = self._thread.submit(self._run), time.monotonic()
        look, seconds_left = self._latest, self._started_at + PATIENCE_SECONDS - time.monotonic()
        if not look.done() and seconds_left > 0:
            await asyncio.wait([asyncio.wrap_future(look)], timeout=seconds_left)
        return look.result() if look.done() else None

    def _run(self) -> Result | None:
        try:
            return self._look()
        except Exception as error:  # noqa: BLE001
            logger.warning("The %s cannot be reached: %s: %s", self._part, type(error).__name__, error)
            return None
        finally:
            connections.close_all()


def _queue_works() -> bool:
    condition.check_queue()
    return True


_database = Probe("database", position, _FRESH_SECONDS)
_queue = Probe("queue", _queue_works, _FRESH_SECONDS)
_heartbeat = Probe("worker's heartbeat", condition.heartbeat_age, _FRESH_SECONDS)
backlog = Probe("database", lambda: condition.backlog(OPERATOR))


class Readiness(NamedTuple):
    parts: dict[str, bool]
    heartbeat_age: float | None


async def readiness() -> Readiness:
    database, queue, age = await asyncio.gather(_database.result(), _queue.result(), _heartbeat.result())
    is_working = age is not None and age < condition.SILENT_SECONDS
    return Readiness({"database": bool(database), "queue": bool(queue), "worker": is_working}, age)
