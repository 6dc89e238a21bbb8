"""A disk that can be filled: a small tmpfs, or for a user who may not mount one, a limit on the site's processes."""

import errno
import resource
import subprocess
from contextlib import contextmanager, suppress

_UNLIMITED = resource.getrlimit(resource.RLIMIT_FSIZE)


class Tmpfs:
    description = "a tmpfs that holds the data folder, the temporary files and the log"

    def __init__(self, folder):
        self._filler = folder / "filler"

    def fill(self, pids):
        """Call it again and again, since the site may free a little."""
        with open(self._filler, "ab", buffering=0) as filler:
            try:
                while True:
                    filler.write(bytes(1 << 20))
            except OSError as error:
                if error.errno != errno.ENOSPC:
                    raise

    def free(self, pids):
        self._filler.unlink()


class FileSizeLimit:
    description = "RLIMIT_FSIZE, since this user may not mount a tmpfs: writes fail with EFBIG, and ENOSPC is left out"

    def fill(self, pids):
        self._limit(pids, (0, _UNLIMITED[1]))

    def free(self, pids):
        self._limit(pids, _UNLIMITED)

    def _limit(self, pids, limits):
        for pid in pids:
            with suppress(ProcessLookupError):
                resource.prlimit(pid, resource.RLIMIT_FSIZE, limits)


@contextmanager
def small_disk(folder, may_mount=True):
    folder.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=192m,mode=700", "tmpfs", folder]
    if not may_mount or subprocess.run(mount, capture_output=True).returncode:
        yield FileSizeLimit()
        return
    try:
        yield Tmpfs(folder)
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)
