"""Runs a program with a time limit, and ends whatever it started."""

import os
import signal
import subprocess
import tempfile
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO

_GRACE_SECONDS = 5
_MAX_OUTPUT_BYTES = 64 * 1024 * 1024


@dataclass(frozen=True)
class Finished:
    exit_code: int | None  # None if its time ran out.
    output: str
    errors: str
    seconds: float

    @property
    def last_words(self) -> str:
        return " ".join((self.errors.strip() or self.output)[-400:].split())


def run_process(
    command: Sequence[str], folder: Path, environment: Mapping[str, str], seconds: float, given: str = ""
) -> Finished:
    """The streams are files, since a child that outlives the program would hold a pipe open."""
    with tempfile.TemporaryFile() as stdin, tempfile.TemporaryFile() as stdout, tempfile.TemporaryFile() as stderr:
        stdin.write(given.encode())
        stdin.seek(0)
        started, exit_code = time.monotonic(), None
        process = subprocess.Popen(
            command, cwd=folder, env=environment, stdin=stdin, stdout=stdout, stderr=stderr, start_new_session=True
        )
        try:
            with suppress(subprocess.TimeoutExpired):
                exit_code = process.wait(seconds)
            elapsed = time.monotonic() - started
        finally:
            _end_group(process)
        return Finished(exit_code, _read_end(stdout), _read_end(stderr), elapsed)


def _end_group(process: subprocess.Popen[bytes]) -> None:
    """Ask first, since an agent runs commands in groups of their own, and ends those as it exits."""
    try:
        _signal_group(process, signal.SIGTERM)
        with suppress(subprocess.TimeoutExpired):
            process.wait(_GRACE_SECONDS)
    finally:
        _signal_group(process, signal.SIGKILL)
        process.wait()


def _signal_group(process: subprocess.Popen[bytes], number: int) -> None:
    with suppress(ProcessLookupError, PermissionError):  # macOS refuses to signal a group that has just ended.
        os.killpg(process.pid, number)


def _read_end(stream: IO[bytes]) -> str:
    stream.seek(max(stream.seek(0, os.SEEK_END) - _MAX_OUTPUT_BYTES, 0))
    return stream.read().decode(errors="replace")
