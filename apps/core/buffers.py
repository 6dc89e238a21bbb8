"""What a web process counts in memory and writes now and then, so that a read never waits for the write lock."""

import logging
from collections.abc import Callable

logger = logging.getLogger(__name__)
_savers: list[Callable[[], None]] = []


def buffered(save: Callable[[], None]) -> Callable[[], None]:
    """Have every web process call `save` every few seconds, and when it stops."""
    _savers.append(save)
    return save


def save_buffers() -> None:
    for save in _savers:
        try:
            save()
        except Exception:  # Whatever an outage raises, the next turn must come.
            logger.exception("%s failed", save.__name__)
