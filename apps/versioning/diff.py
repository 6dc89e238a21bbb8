"""What differs between two file trees."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from apps.versioning.lines import Span, changed_spans, split_lines, text_of
from skillnote.format.paths import SKILL_MD
from skillnote.format.tree import File

_CONTEXT_LINES = 3


class Line(NamedTuple):
    sign: str  # "+", "-" or " "
    old_number: int | None
    new_number: int | None
    text: str  # With its ending, if it has one.


@dataclass(frozen=True)
class Hunk:
    header: str
    lines: list[Line]


@dataclass(frozen=True)
class FileDiff:
    path: str
    old: File | None
    new: File | None

    @property
    def status(self) -> str:
        return "added" if self.old is None else "removed" if self.new is None else "modified"

    @property
    def was_executable(self) -> bool:
        return bool(self.old and self.old.executable)

    @property
    def is_executable(self) -> bool:
        return bool(self.new and self.new.executable)

    @cached_property
    def hunks(self) -> list[Hunk] | None:
        """None if either side cannot be shown as text."""
        old, new = (text_of(file) if file else "" for file in (self.old, self.new))
        if old is None or new is None:
            return None
        old_lines, new_lines = split_lines(old), split_lines(new)
        return [_hunk(old_lines, new_lines, spans) for spans in _nearby(changed_spans(old_lines, new_lines))]

    def unified(self) -> str | None:
        if self.hunks is None:
            return None
        parts = []
        for hunk in self.hunks:
            parts.append(hunk.header + "\n")
            for line in hunk.lines:
                ending = "" if line.text.endswith("\n") else "\n\\ No newline at end of file\n"
                parts.append(line.sign + line.text + ending)
        return "".join(parts)


def compare(old: Sequence[File], new: Sequence[File]) -> list[FileDiff]:
    """The files that differ, SKILL.md first. Content is read only when a diff's hunks are asked for."""
    before, after = by_path(old), by_path(new)
    paths = sorted(before.keys() | after.keys(), key=lambda path: (path != SKILL_MD, path))
    pairs = (FileDiff(path, before.get(path), after.get(path)) for path in paths)
    return [pair for pair in pairs if identity(pair.old) != identity(pair.new)]


def within_budget(diffs: Sequence[FileDiff], most_bytes: int) -> Iterator[tuple[FileDiff, bool]]:
    """Each diff, and whether its text fits in what is left of `most_bytes`."""
    for diff in diffs:
        size = sum(file.size for file in (diff.old, diff.new) if file)
        fits = size <= most_bytes
        most_bytes -= size if fits else 0
        yield diff, fits


def by_path(files: Sequence[File]) -> dict[str, File]:
    return {file.path: file for file in files}


def identity(file: File | None) -> tuple[str, bool] | None:
    return (file.sha256, file.executable) if file else None


def _nearby(spans: list[Span]) -> Iterator[list[Span]]:
    group: list[Span] = []
    for span in spans:
        if group and span.start - group[-1].end > 2 * _CONTEXT_LINES:
            yield group
            group = []
        group.append(span)
    if group:
        yield group


def _hunk(old: list[str], new: list[str], spans: list[Span]) -> Hunk:
    start = max(spans[0].start - _CONTEXT_LINES, 0)
    end = min(spans[-1].end + _CONTEXT_LINES, len(old))
    shift = spans[0].new_start - spans[0].start
    new_start, position = start + shift, start
    lines: list[Line] = []
    for span in spans:
        lines += (Line(" ", n + 1, n + shift + 1, old[n]) for n in range(position, span.start))
        lines += (Line("-", n + 1, None, old[n]) for n in range(span.start, span.end))
        lines += (Line("+", None, n + 1, new[n]) for n in range(span.new_start, span.new_end))
        position, shift = span.end, span.new_end - span.end
    lines += (Line(" ", n + 1, n + shift + 1, old[n]) for n in range(position, end))
    return Hunk(f"@@ -{_range(start, end)} +{_range(new_start, end + shift)} @@", lines)


def _range(start: int, end: int) -> str:
    return f"{start + 1 if end > start else start},{end - start}"
