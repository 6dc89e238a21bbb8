"""Terminal output. All text passes through here, which escapes control characters so that a skill cannot inject any."""

from __future__ import annotations

import json
import re
import sys
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

MAX_LISTED = 20  # Up to this many results are listed one by one.


class CommandError(Exception):
    """Stops the command. The message is printed, and the exit code is 1."""

    def __init__(self, message: str, code: str = "ERROR") -> None:
        super().__init__(message)
        self.code = code


def _printable(text: str) -> str:
    from skillnote.format.errors import printable  # Most hooks print nothing, and must start quickly.

    return printable(text)


def print_line(line: str, *details: str) -> None:
    print(_printable(line))
    for detail in details:
        print(f"          {_printable(detail)}")


def log_text(text: str) -> str:
    """Return a line that a CI runner cannot take for a command, as it would `::` at the start, or `##[` anywhere."""
    text = re.sub(r"#(?=#[a-z]*\[)", r"\\x23", _printable(text))
    return re.sub(r"^(\s*):(?=:)", r"\1\\x3a", text)


def print_result(heading: str, *details: str) -> None:
    """Print what happened to a skill. Its paths and messages often end up in the log of a CI job."""
    print_line(log_text(heading), *map(log_text, details))


def warn(line: str) -> None:
    print(log_text(f"skillnote: {line}"), file=sys.stderr)


def print_json(data: Any) -> None:
    print(json.dumps(data, indent=2).replace("##[", "\\u0023#["))  # See `log_text`.


def print_output(as_json: bool, data: Any, *lines: str) -> None:
    """Print a command's result: `data` under `--json`, and otherwise `lines`."""
    if as_json:
        return print_json(data)
    for line in lines:
        print_line(line)


def print_table(rows: Sequence[Sequence[str]], truncate: bool = True) -> None:
    """Print aligned columns. With `truncate`, each row is cut to the width of the terminal."""
    import shutil

    widths = [max(len(cell) for cell in column) for column in zip(*rows)]
    max_width = shutil.get_terminal_size().columns if truncate and sys.stdout.isatty() else sys.maxsize
    for row in rows:
        line = "  ".join(cell.ljust(width) for cell, width in zip(row, widths)).rstrip()
        print_line(line if len(line) <= max_width else f"{line[: max_width - 3]}...")


def print_text(text: str) -> None:
    """Print a file's text, with invisible characters spelt out."""
    from skillnote.format.errors import reveal_hidden

    for line in text.removesuffix("\n").split("\n"):
        print_line(reveal_hidden(line.removesuffix("\r")).expandtabs(4))


def format_time(timestamp: str) -> str:
    """Return one of the server's times, to the minute."""
    return f"{timestamp[:10]} {timestamp[11:16]} UTC"


def format_count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def format_names(names: Sequence[str]) -> str:
    return ", ".join(names[:3]) + (f" and {len(names) - 3:,} more" if len(names) > 3 else "")


def count_outcomes(outcomes: Iterable[str], order: Sequence[str]) -> str:
    """Return a summary such as "2 live, 1 refused". An outcome that is not in `order` comes last, if it occurs."""
    counts = Counter(outcomes)
    return ", ".join(f"{counts[outcome]:,} {outcome}" for outcome in dict.fromkeys([*order, *counts]))


class Progress:
    """Shows a count on standard error: one line that updates on a terminal, or a line for each tenth in a log."""

    def __init__(self, verb: str, total: int) -> None:
        self._verb, self._total, self._done = verb, total, 0

    def advance(self, count: int = 1) -> None:
        before, self._done = self._done, self._done + count
        line = f"{self._verb} {self._done:,} of {self._total:,}"
        if sys.stderr.isatty():
            print(f"\r{line}", end="\n" if self._done >= self._total else "", file=sys.stderr, flush=True)
        elif self._total > 20 and before * 10 // self._total != self._done * 10 // self._total:
            print(line, file=sys.stderr, flush=True)


class StatusLine:
    """A line on a terminal that says what is going on, and is erased afterwards. A pipe or a log gets nothing."""

    def __init__(self, is_wanted: bool) -> None:
        self._is_shown, self._width = is_wanted and sys.stdout.isatty() and sys.stderr.isatty(), 0

    def show(self, line: str) -> None:
        # The cursor returns to the start, so that a warning writes over the line instead of following it.
        if self._is_shown:
            print(line.ljust(self._width), end="\r", file=sys.stderr, flush=True)
            self._width = len(line)

    def close(self) -> None:
        if self._width:
            self.show("")
