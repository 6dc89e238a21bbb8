"""What a process has derived from the database, kept for as long as the event log stands still."""

from collections import OrderedDict
from collections.abc import Callable, Hashable
from threading import Lock
from typing import Generic, TypeVar

from apps.core.selectors import Position, position

Key = TypeVar("Key", bound=Hashable)
Value = TypeVar("Value")


class Kept(Generic[Key, Value]):
    """Holds the `most` values that were used last. It checks no rights, so check them before asking."""

    def __init__(self, most: int) -> None:
        self._most = most
        self._values: OrderedDict[Key, tuple[Position, Value]] = OrderedDict()
        self._lock = Lock()

    def get(self, key: Key, build: Callable[[], Value]) -> Value:
        now = position()
        with self._lock:
            if key in self._values and self._values[key][0] == now:
                self._values.move_to_end(key)
                return self._values[key][1]
        value = build()
        with self._lock:
            self._values[key] = (now, value)
            while len(self._values) > self._most:
                self._values.popitem(last=False)
        return value
