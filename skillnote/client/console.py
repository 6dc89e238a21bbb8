"""What the commands print. Skills' text passes through here, so nothing in it can steer the terminal."""

from __future__ import annotations

import json
import sys
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from skillnote.format.errors import printable


class CommandError(Exception):
    """The command cannot go on. The message says why, and the exit code is 1."""

    def __init__(self, message: str, code: str = "ERROR") -> None:
        super().__init__(message)
        self.code = code


def say(line: str, *details: str) -> None:
    print(printable(line))
    for detail in details:
        print(f"          {printable(detail)}")


def warn(line: str) -> None:
    print(f"skillnote: {printable(line)}", file=sys.stderr)


def print_json(data: Any) -> None:
    print(json.dumps(data, indent=2))


def tally(outcomes: Iterable[str], order: Sequence[str]) -> str:
    counts = Counter(outcomes)
    return ", ".join(f"{counts[outcome]:,} {outcome}" for outcome in order)


class Progress:
    """A count on standard error: one line that updates on a terminal, and a line each tenth in a log."""

    def __init__(self, verb: str, total: int) -> None:
        self._verb, self._total, self._done = verb, total, 0

    def advance(self, count: int = 1) -> None:
        before, self._done = self._done, self._done + count
        line = f"{self._verb} {self._done:,} of {self._total:,}"
        if sys.stderr.isatty():
            print(f"\r{line}", end="\n" if self._done >= self._total else "", file=sys.stderr, flush=True)
        elif self._total > 20 and before * 10 // self._total != self._done * 10 // self._total:
            print(line, file=sys.stderr, flush=True)
