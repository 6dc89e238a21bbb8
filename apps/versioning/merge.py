"""Three-way merge of file trees, which follows renames. It is our own because the maintained library is GPL."""

import json
import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

from django.conf import settings

from apps.versioning.diff import by_path, changed_spans, file_identity, read_text, split_lines
from skillnote.format.document import split_document
from skillnote.format.errors import FormatError
from skillnote.format.frontmatter import parse_frontmatter
from skillnote.format.limits import MIB
from skillnote.format.paths import SKILL_MD
from skillnote.format.plugins import plugin_part
from skillnote.format.tree import File

CONFLICT_MARK = "<<<<<<< proposed"
_CONFLICT_END = ">>>>>>> latest"
_SIDE = rf"((?:(?!{CONFLICT_MARK}\n|=======\n).*\n)*?)"
_CONFLICT = re.compile(rf"^{CONFLICT_MARK}\n{_SIDE}=======\n{_SIDE}{_CONFLICT_END}\n", re.M)

# Comparing texts takes time in proportion to the size of one side times the number of files on the other.
MAX_COMPARED_BYTES = 4 * MIB
MAX_COMPARED_FILES = 100
MIN_SIMILARITY = 0.5
_WORD = re.compile(r"[A-Za-z0-9]+|\S")

_PathPairs = Iterator[tuple[str, str]]


@dataclass(frozen=True)
class FileConflict:
    """One file that the two sides disagree on. Each side has it under its own path, or None if it lacks the file."""

    path: str
    base: File | None
    ours: File | None
    theirs: File | None
    merged: File | None
    only_names_differ: bool = False

    @property
    def other_path(self) -> str:
        """Their path for the file if each side renamed it differently, or else an empty string."""
        if self.base and self.ours and self.theirs and len({self.base.path, self.ours.path, self.theirs.path}) == 3:
            return self.theirs.path
        return ""

    @property
    def shown(self) -> File:
        """The file that a person resolves the conflict from. If one side deleted it, it has the other side's edit."""
        if self.merged and self.ours and self.theirs:
            return self.merged
        kept = self.ours or self.theirs
        assert kept is not None
        if (text := read_text(kept)) is None:
            return kept
        marked = _with_conflict_marks(text, "") if self.ours else _with_conflict_marks("", text)
        return File.from_bytes(self.path, marked.encode(), kept.executable)

    @property
    def summary(self) -> str:
        if self.base and self.other_path:
            return f"{self.base.path} is renamed to {self.path} here, and to {self.other_path} in the latest version."
        if self.base and not (self.ours and self.theirs):
            done = "changed" if self.path == self.base.path else f"renamed to {self.path}"
            here, there = (done, "deleted") if self.ours else ("deleted", done)
            return f"{self.base.path} is {here} here, and {there} in the latest version."
        if self.base and self.base.path != self.path:
            return f"{self.base.path} is renamed to {self.path}, and both sides changed it."
        return f"Both sides {'changed' if self.base else 'added'} {self.path}."


@dataclass(frozen=True)
class MergeResult:
    """The merged files. In a conflict, a text file holds both sides between markers, and any other file is ours."""

    files: list[File]
    details: list[FileConflict]

    @property
    def conflicts(self) -> list[str]:
        return [conflict.path for conflict in self.details]

    @property
    def files_to_resolve(self) -> list[File]:
        """The merged files, with each conflict as it is shown to a person."""
        return list((by_path(self.files) | {conflict.path: conflict.shown for conflict in self.details}).values())


class _LineEdit(NamedTuple):
    start: int
    end: int
    is_ours: bool
    lines: list[str]


def merge_trees(base: Sequence[File], ours: Sequence[File], theirs: Sequence[File]) -> MergeResult:
    """Merge two trees. An edit follows a file that the other side renamed. Of two different new names, ours is used."""
    files, conflicts = [], []
    for path, old, our, their in sorted(_match_files(*map(by_path, (base, ours, theirs))), key=lambda row: row[0]):
        file, is_clean = _merge_file(old, our, their)
        file = file.moved(path) if file and file.path != path else file
        conflict = FileConflict(path, old, our, their, file, is_clean)
        is_renamed_and_deleted = old and old.path != path and not (our and their)
        if is_renamed_and_deleted:
            conflict = replace(conflict, merged=our, only_names_differ=False)
        if conflict.merged:
            files.append(conflict.merged)
        if not is_clean or conflict.other_path or is_renamed_and_deleted:
            conflicts.append(conflict)
    return MergeResult(files, conflicts)


def _match_files(
    base: Mapping[str, File], ours: Mapping[str, File], theirs: Mapping[str, File]
) -> Iterator[tuple[str, File | None, File | None, File | None]]:
    """Yield each file's path after the merge, and the file as the base, our side and their side have it."""

    def renames(side: Mapping[str, File], other: Mapping[str, File]) -> dict[str, str]:
        # Where the other side left a file alone, a rename merges as a deletion and an addition would.
        gone = base.keys() - side.keys()
        touched = {path for path in gone if file_identity(other.get(path)) != file_identity(base[path])}
        return find_renames(base, side, touched)

    our_moves, their_moves = renames(ours, theirs), renames(theirs, ours)
    # A rename onto a path where the other side has put another file cannot be followed.
    our_moves, their_moves = (
        {old: new for old, new in moves.items() if new not in other or other_moves.get(old) == new}
        for moves, other, other_moves in ((our_moves, theirs, their_moves), (their_moves, ours, our_moves))
    )
    for path, file in base.items():
        our_path, their_path = our_moves.get(path, path), their_moves.get(path, path)
        yield our_moves.get(path, their_path), file, ours.get(our_path), theirs.get(their_path)
    for path in {*ours, *theirs} - {*base, *our_moves.values(), *their_moves.values()}:
        yield path, None, ours.get(path), theirs.get(path)


def _merge_file(base: File | None, ours: File | None, theirs: File | None) -> tuple[File | None, bool]:
    if file_identity(ours) == file_identity(base):
        return theirs, True
    if file_identity(theirs) in (file_identity(base), file_identity(ours)):
        return ours, True
    if ours is None or theirs is None:
        return ours, False
    executable = theirs.executable if base and ours.executable == base.executable else ours.executable
    if base and ours.sha256 == base.sha256:
        return theirs.with_mode(executable), True
    if theirs.sha256 == ours.sha256 or (base and theirs.sha256 == base.sha256):
        return ours.with_mode(executable), True
    base_text, our_text, their_text = read_text(base) if base else "", read_text(ours), read_text(theirs)
    if base_text is None or our_text is None or their_text is None:
        return ours, False
    text, is_clean = _merger(ours.path)(base_text, our_text, their_text)
    return File.from_bytes(ours.path, text.encode(), executable), is_clean


def _merger(path: str) -> Callable[[str, str, str], tuple[str, bool]]:
    if posixpath.basename(path) == SKILL_MD:
        return _merge_skill_md
    return _merge_plugin_json if plugin_part(path) else merge_text


def _merge_plugin_json(base: str, ours: str, theirs: str) -> tuple[str, bool]:
    """Merge a manifest or the like. Lines that merge cleanly can break it, or repeat a key and so lose a hook."""
    text, is_clean = merge_text(base, ours, theirs)
    if is_clean and not _is_sound_json(text) and _is_sound_json(ours) and _is_sound_json(theirs):
        return _with_conflict_marks(ours, theirs), False
    return text, is_clean


def _is_sound_json(text: str) -> bool:
    def refuse_repeats(pairs: list[tuple[str, object]]) -> None:
        if len(dict(pairs)) < len(pairs):
            raise ValueError("a key is repeated")

    try:
        json.loads(text.encode(), object_pairs_hook=refuse_repeats)
    except (ValueError, RecursionError):
        return False
    return True


def _merge_skill_md(base: str, ours: str, theirs: str) -> tuple[str, bool]:
    """Merge a SKILL.md, where lines that merge cleanly can still break the frontmatter.

    That happens when each side adds the same key in a different place. The two frontmatters are then shown as one
    conflict, so that either choice gives a valid one.
    """
    text, is_clean = merge_text(base, ours, theirs)
    choices = {_CONFLICT.sub(side, text) for side in (r"\1", r"\2")}
    if all(map(_has_valid_head, choices)) or not all(map(_has_valid_head, (base, ours, theirs))):
        return text, is_clean
    old, our, their = map(split_document, (base, ours, theirs))
    our_lines, their_lines = split_lines(our.head), split_lines(their.head)
    if not (spans := changed_spans(our_lines, their_lines)):
        return text, is_clean
    start, end, their_end = spans[0].start, spans[-1].end, spans[-1].new_end
    marked = _with_conflict_marks("".join(our_lines[start:end]), "".join(their_lines[start:their_end]))
    head = "".join([*our_lines[:start], marked, *our_lines[end:]])
    return replace(our, head=head).with_body(merge_text(old.body, our.body, their.body)[0]).text, False


def _has_valid_head(text: str) -> bool:
    try:
        parse_frontmatter(split_document(text).head, settings.LIMITS)
    except FormatError:
        return False
    return True


def has_conflict_marks(file: File) -> bool:
    return any(line.rstrip() in (CONFLICT_MARK, _CONFLICT_END) for line in split_lines(read_text(file) or ""))


def merge_text(base: str, ours: str, theirs: str) -> tuple[str, bool]:
    """Return the merged text, and whether it is free of conflicts."""
    old = split_lines(base)
    edits = sorted([*_line_edits(old, split_lines(ours), True), *_line_edits(old, split_lines(theirs), False)])
    merged: list[str] = []
    position, is_clean = 0, True
    for group in _group_overlapping(edits):
        start, end = group[0].start, max(edit.end for edit in group)
        merged += old[position:start]
        results = {
            is_ours: _apply_edits(old, start, end, [edit for edit in group if edit.is_ours == is_ours])
            for is_ours in {edit.is_ours for edit in group}
        }
        if len(set(results.values())) == 1:
            merged.append(results[group[0].is_ours])
        else:
            merged.append(_with_conflict_marks(results[True], results[False]))
            is_clean = False
        position = end
    return "".join(merged + old[position:]), is_clean


def _line_edits(old: list[str], new: list[str], is_ours: bool) -> Iterator[_LineEdit]:
    for span in changed_spans(old, new):
        yield _LineEdit(span.start, span.end, is_ours, new[span.new_start : span.new_end])


def _group_overlapping(edits: list[_LineEdit]) -> Iterator[list[_LineEdit]]:
    """Group the edits that overlap. Edits to adjacent lines do not, but an insertion beside an edit does."""
    group: list[_LineEdit] = []
    group_end = -1
    for edit in edits:
        inserts = edit.start == edit.end or bool(group and group[-1].start == group[-1].end == edit.start)
        if group and not (edit.start < group_end or (edit.start == group_end and inserts)):
            yield group
            group = []
        group.append(edit)
        group_end = max(group_end, edit.end)
    if group:
        yield group


def _apply_edits(old: list[str], start: int, end: int, edits: list[_LineEdit]) -> str:
    lines: list[str] = []
    for edit in edits:
        lines += old[start : edit.start] + edit.lines
        start = edit.end
    return "".join(lines + old[start:end])


def _with_conflict_marks(ours: str, theirs: str) -> str:
    return f"{CONFLICT_MARK}\n{_with_final_newline(ours)}=======\n{_with_final_newline(theirs)}{_CONFLICT_END}\n"


def _with_final_newline(text: str) -> str:
    return text if not text or text.endswith("\n") else text + "\n"


def find_renames(before: Mapping[str, File], after: Mapping[str, File], wanted: Collection[str]) -> dict[str, str]:
    """Return the new path of each of `wanted` that was renamed. Both trees are keyed by path.

    Nothing records a rename, so it is inferred. A removed file is matched with an added one that has the same bytes, or
    else the same place in a renamed folder, or else most of its text, or else is the only one with its name.
    """
    removed = {path: file for path, file in sorted(before.items()) if path not in after}
    added = {path: file for path, file in sorted(after.items()) if path not in before}
    renames: dict[str, str] = {}

    def accept(pairs: _PathPairs) -> None:
        for old, new in list(pairs) if added and not removed.keys().isdisjoint(wanted) else []:
            if old in removed and new in added:
                renames[old] = new
                del removed[old], added[new]

    accept(_match_identical(removed, added))
    accept(_match_in_renamed_folders(removed, added, renames, after))
    accept(_match_similar(removed, added, wanted))
    accept(_match_in_renamed_folders(removed, added, renames, after))
    accept(_match_unique_names(removed, added, after))
    return {old: new for old, new in renames.items() if old in wanted}


def _match_identical(removed: Mapping[str, File], added: Mapping[str, File]) -> _PathPairs:
    """Pair files with the same content, those that kept their name first. Empty files are skipped."""
    taken: set[str] = set()
    for name_of in (posixpath.basename, lambda _: ""):
        candidates = defaultdict(list)
        for path in reversed([path for path in added if path not in taken]):
            candidates[added[path].sha256, name_of(path)].append(path)
        for path, file in removed.items():
            if file.size and path not in taken and (matches := candidates[file.sha256, name_of(path)]):
                taken |= {path, matches[-1]}
                yield path, matches.pop()


def _match_in_renamed_folders(
    removed: Mapping[str, File], added: Mapping[str, File], renames: Mapping[str, str], after: Iterable[str]
) -> _PathPairs:
    remaining_folders, moves = _all_folders(after), {}
    for old, new in renames.items():
        while posixpath.basename(old) == posixpath.basename(new) and "/" in old:
            old, new = posixpath.dirname(old), posixpath.dirname(new)
            if old not in remaining_folders:
                moves[old] = new
    for path in removed:
        for folder in _parents(path):
            if folder in moves and (moved := posixpath.join(moves[folder], path[len(folder) + 1 :])) in added:
                yield path, moved


def _match_similar(removed: Mapping[str, File], added: Mapping[str, File], wanted: Collection[str]) -> _PathPairs:
    sources = _word_pairs(sorted(removed.values(), key=lambda file: file.path not in wanted))
    names = {posixpath.basename(path) for path in wanted}
    targets = _word_pairs(sorted(added.values(), key=lambda file: posixpath.basename(file.path) not in names))
    scored = []
    for old, old_pairs in sources.items():
        for new, new_pairs in targets.items():
            shared = len(old_pairs & new_pairs)
            likeness = 2 * shared / (len(old_pairs) + len(new_pairs))
            # The second measure is for a file that has grown a lot.
            if max(likeness, shared / len(old_pairs)) >= MIN_SIMILARITY:
                scored.append((-likeness, posixpath.basename(old) != posixpath.basename(new), old, new))
    yield from ((old, new) for *_, old, new in sorted(scored))


def _word_pairs(files: Iterable[File]) -> dict[str, set[int]]:
    """Return each text's pairs of adjacent words. Lines would be too coarse, as a paragraph is often one line."""
    pairs: dict[str, set[int]] = {}
    bytes_left = MAX_COMPARED_BYTES
    for file in list(files)[:MAX_COMPARED_FILES]:
        if file.size <= bytes_left:
            bytes_left -= file.size
            if words := _WORD.findall(read_text(file) or ""):
                pairs[file.path] = set(map(hash, pairwise(["", *words])))
    return pairs


def _match_unique_names(removed: Mapping[str, File], added: Mapping[str, File], after: Iterable[str]) -> _PathPairs:
    """Pair files by name, but only if the old folder is gone, since unrelated files share names like README.md."""
    remaining_folders = _all_folders(after)
    counts = Counter(posixpath.basename(path) for path in (*removed, *added))
    by_name = {posixpath.basename(path): path for path in added}
    for path in removed:
        folder, name = posixpath.split(path)
        if counts[name] == 2 and name in by_name and folder not in remaining_folders:
            yield path, by_name[name]


def _all_folders(paths: Iterable[str]) -> set[str]:
    return {folder for path in paths for folder in _parents(path)}


def _parents(path: str) -> Iterator[str]:
    while path := posixpath.dirname(path):
        yield path
