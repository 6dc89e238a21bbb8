import time
from contextlib import suppress
from pathlib import Path

from django.core.cache.backends.filebased import FileBasedCache


class BriefFileCache(FileBasedCache):
    """For many entries that all have the default timeout. It drops only those that have expired.

    Django's own lists its whole folder on every write, and makes room by dropping entries at random.
    """

    _dir: str
    default_timeout: float
    _next_sweep = 0.0

    def _cull(self) -> None:
        now = time.time()
        if now < BriefFileCache._next_sweep:
            return
        BriefFileCache._next_sweep = now + self.default_timeout
        for path in Path(self._dir).iterdir():
            with suppress(FileNotFoundError):
                if path.stat().st_mtime < now - self.default_timeout:
                    path.unlink()
