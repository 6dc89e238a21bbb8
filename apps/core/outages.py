"""Failures that pass by themselves: the database or Redis is away, or a disk is full."""

import errno
import time
from collections.abc import Callable
from datetime import timedelta

from django.db import InterfaceError, OperationalError, connection
from redis.exceptions import RedisError

from apps.core.errors import Unavailable

_PAUSE_SECONDS = 0.5


def as_outage(error: BaseException | None) -> Unavailable | None:
    match error:
        case OSError(errno=errno.ENOSPC | errno.EDQUOT | errno.EFBIG):
            return Unavailable("The server's disk is full; try again later.")
        case OperationalError() | InterfaceError():
            return Unavailable("The database is unavailable; try again.")
        case RedisError():
            return Unavailable("The server cannot reach Redis; try again.")
    return None


def outlast_outage(write: Callable[[], object], patience: timedelta) -> None:
    """For the write that says that work is done. If it were lost to a short outage, the work would be done again."""
    deadline = time.monotonic() + patience.total_seconds()
    while True:
        try:
            write()
            return
        except (OperationalError, InterfaceError):
            if time.monotonic() > deadline:
                raise
            connection.close_if_unusable_or_obsolete()
            time.sleep(_PAUSE_SECONDS)
