"""Three-way merge of file trees. It is our own because the maintained library for it is under the GPL."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from apps.versioning.diff import by_path, identity
from apps.versioning.lines import changed_spans, split_lines, text_of
from skillnote.format.tree import File

CONFLICT_MARK = "<<<<<<< proposed"
_CONFLICT_END = ">>>>>>> latest"


@dataclass(frozen=True)
class Merge:
    """Where there are conflicts, a text file holds both sides between markers, and any other holds ours."""

    files: list[File]
    conflicts: list[str]


class _Edit(NamedTuple):
    start: int
    end: int
    is_ours: bool
    lines: list[str]


def merge_trees(base: Sequence[File], ours: Sequence[File], theirs: Sequence[File]) -> Merge:
    sides = [by_path(files) for files in (base, ours, theirs)]
    merged = Merge([], [])
    for path in sorted({path for side in sides for path in side}):
        file, is_clean = _merge_file(*(side.get(path) for side in sides))
        if file:
            merged.files.append(file)
        if not is_clean:
            merged.conflicts.append(path)
    return merged


def _merge_file(base: File | None, ours: File | None, theirs: File | None) -> tuple[File | None, bool]:
    if identity(ours) == identity(base):
        return theirs, True
    if identity(theirs) in (identity(base), identity(ours)):
        return ours, True
    if ours is None or theirs is None:
        return ours, False
    executable = theirs.executable if base and ours.executable == base.executable else ours.executable
    if base and ours.sha256 == base.sha256:
        return theirs.with_mode(executable), True
    if theirs.sha256 == ours.sha256 or (base and theirs.sha256 == base.sha256):
        return ours.with_mode(executable), True
    base_text, our_text, their_text = text_of(base) if base else "", text_of(ours), text_of(theirs)
    if base_text is None or our_text is None or their_text is None:
        return ours, False
    text, is_clean = merge_text(base_text, our_text, their_text)
    return File.from_bytes(ours.path, text.encode(), executable), is_clean


def has_conflict_marks(file: File) -> bool:
    return any(line.rstrip() in (CONFLICT_MARK, _CONFLICT_END) for line in split_lines(text_of(file) or ""))


def merge_text(base: str, ours: str, theirs: str) -> tuple[str, bool]:
    """The merged text, and whether it is free of conflicts."""
    old = split_lines(base)
    edits = sorted([*_edits(old, split_lines(ours), True), *_edits(old, split_lines(theirs), False)])
    merged: list[str] = []
    position, is_clean = 0, True
    for group in _overlapping(edits):
        start, end = group[0].start, max(edit.end for edit in group)
        merged += old[position:start]
        results = {
            is_ours: _applied(old, start, end, [edit for edit in group if edit.is_ours == is_ours])
            for is_ours in {edit.is_ours for edit in group}
        }
        if len(set(results.values())) == 1:
            merged.append(results[group[0].is_ours])
        else:
            merged += [f"{CONFLICT_MARK}\n", _ended(results[True]), "=======\n"]
            merged += [_ended(results[False]), f"{_CONFLICT_END}\n"]
            is_clean = False
        position = end
    return "".join(merged + old[position:]), is_clean


def _edits(old: list[str], new: list[str], is_ours: bool) -> Iterator[_Edit]:
    for span in changed_spans(old, new):
        yield _Edit(span.start, span.end, is_ours, new[span.new_start : span.new_end])


def _overlapping(edits: list[_Edit]) -> Iterator[list[_Edit]]:
    """Edits to neighbouring lines are independent. An insertion beside another edit has no sure order."""
    group: list[_Edit] = []
    reach = -1
    for edit in edits:
        inserts = edit.start == edit.end or bool(group and group[-1].start == group[-1].end == edit.start)
        if group and not (edit.start < reach or (edit.start == reach and inserts)):
            yield group
            group = []
        group.append(edit)
        reach = max(reach, edit.end)
    if group:
        yield group


def _applied(old: list[str], start: int, end: int, edits: list[_Edit]) -> str:
    lines: list[str] = []
    for edit in edits:
        lines += old[start : edit.start] + edit.lines
        start = edit.end
    return "".join(lines + old[start:end])


def _ended(text: str) -> str:
    return text if not text or text.endswith("\n") else text + "\n"
