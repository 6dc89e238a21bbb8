import fcntl
import os
from pathlib import Path
from typing import Any

from django.core.cache.backends.filebased import FileBasedCache


class FileCache(FileBasedCache):
    """The cache of a site without Redis. Rate limits and one-time codes need an `add` that only one caller wins."""

    def __init__(self, folder: str, params: dict[str, Any]) -> None:
        # A full cache drops entries at random, and with them the count of someone's guesses.
        super().__init__(folder, {"OPTIONS": {"MAX_ENTRIES": 20_000}, **params})
        self._folder = Path(folder)

    def add(self, *args: Any, **kwargs: Any) -> bool:
        os.makedirs(self._folder, 0o700, exist_ok=True)
        with open(self._folder / "add.lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            return super().add(*args, **kwargs)
