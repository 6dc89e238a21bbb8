"""Reads a skill's folder on disk, and tells whether it still matches what sync wrote.

A folder may hold files that are not part of the skill, such as `.env` or `node_modules`. Those are "left out": they do
not count as edits, and sync never loses them.
"""

from __future__ import annotations

import os
import stat
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from itertools import islice
from pathlib import Path, PurePosixPath

from skillnote.client.files import fingerprint
from skillnote.client.installed_plugins import CODEX_MANIFESTS
from skillnote.client.project import nearest_root
from skillnote.client.sync.state import InstalledCopy
from skillnote.format.errors import FormatError
from skillnote.format.ignored import IgnoreRules
from skillnote.format.paths import SKILL_MD, compose_unicode, is_clutter, to_disk
from skillnote.format.portable import is_by_product, with_lf, without_by_products
from skillnote.format.tree import DiskNode, File, Node, NodeKind, digest

LOST_AND_FOUND = "lost+found"  # A mounted disk has this at its top, and only root can read it.
# An agent loads nothing from a folder that has none of these. `format.manifest` would slow the hooks down.
MAIN_FILES = (SKILL_MD, *CODEX_MANIFESTS, "plugin.json")
_MAX_GUESSED_FILES = 1000

_JUNCTION = 0xA0000003


@dataclass
class FolderContents:
    files: list[File] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)  # A folder here stands for all its content, which is not read.
    # This is set for a link, a pipe or anything unreadable, none of which sync can have written.
    error: FormatError | None = None

    @property
    def is_skill_or_plugin(self) -> bool:
        return self.error is None and any(file.path in MAIN_FILES for file in self.files)


def read_contents(folder: Path, skill_paths: Iterable[str] = (), carried: Iterable[str] = ()) -> FolderContents:
    """Sort a folder's files into those of the skill and those left out.

    `skill_paths` always belong to the skill. The `carried` paths, which an earlier version left out, never do.
    """
    contents, carried = FolderContents(), set(carried)
    known = {SKILL_MD, *skill_paths}
    known.update([path[:index] for path in known for index, letter in enumerate(path) if letter == "/"])
    rules = cache(lambda: IgnoreRules(folder, known, top=nearest_root(folder.parent)))  # Most folders never need them.

    def is_left_out(path: str, node: Node) -> bool:
        if compose_unicode(path) in known:
            return False
        name = path.rpartition("/")[2]
        if is_clutter(name) or is_under(path, carried):
            return True
        return rules().reason(path, node.kind is NodeKind.FOLDER) is not None

    def visit(node: Node, prefix: str) -> None:
        for name, child in sorted(node.children().items()):
            if (path := prefix + name) == LOST_AND_FOUND and path not in known:
                continue
            try:
                if is_left_out(path, child):
                    contents.left_out.append(path)
                elif child.kind is NodeKind.FOLDER:
                    visit(child, f"{path}/")
                else:
                    contents.files += _walk_files(child, path)
            except FormatError as error:
                contents.error = error

    try:
        visit(DiskNode(str(folder)), "")
    except FormatError as error:
        contents.error = error
    return contents


def with_left_out(folder: Path, contents: FolderContents) -> FolderContents | None:
    """Return the contents with the left-out files counted as the skill's, or None if there are none or too many."""
    extra = (file for path in contents.left_out for file in _walk_files(DiskNode(str(folder / to_disk(path))), path))
    try:
        files = list(islice(extra, _MAX_GUESSED_FILES + 1))
    except FormatError:
        return None
    if not 0 < len(files) <= _MAX_GUESSED_FILES:
        return None
    return FolderContents([*contents.files, *files], [], contents.error)


def _walk_files(node: Node, path: str) -> Iterator[File]:
    if node.kind is NodeKind.FOLDER:
        for name, child in node.children().items():
            yield from _walk_files(child, f"{path}/{name}")
    elif node.kind is NodeKind.FILE:
        yield File(compose_unicode(path), node.size, node.executable, node.chunks)
    else:
        raise FormatError("not a regular file, but a symlink, pipe or device", path)


def is_under(path: str, parents: set[str]) -> bool:
    """Return whether `path`, or a folder above it, is in `parents`."""
    return bool(parents) and (path in parents or any(str(parent) in parents for parent in PurePosixPath(path).parents))


def matches_record(folder: Path, copy: InstalledCopy) -> bool:
    """Return whether `folder` is as sync wrote it, ignoring line endings and left-out files."""
    return compare_with_record(folder, copy)[1]


def compare_with_record(folder: Path, copy: InstalledCopy) -> tuple[FolderContents, bool]:
    """Return the folder's contents, and whether they match `copy`."""
    contents = read_installed_contents(folder, copy)
    for candidate in _interpretations(folder, contents) if copy.paths is None else [contents]:
        if not {copy.digest, copy.plain_digest}.isdisjoint(_content_digests(candidate, copy.executables)):
            return candidate, True
    return contents, False


def read_installed_contents(folder: Path, copy: InstalledCopy) -> FolderContents:
    return read_contents(real_path(folder), copy.paths or (), copy.carried)


def is_unedited(folder: Path, copy: InstalledCopy) -> bool:
    """Return the same as `matches_record`, but skip reading a folder whose fingerprint is unchanged.

    It updates `copy` with what it learns. Never delete a folder on this answer alone.
    """
    folder = real_path(folder)
    if not copy.left_out and fingerprint(folder, [""]) == copy.stamp:
        return True
    copy.left_out = read_installed_contents(folder, copy).left_out
    stamp = fingerprint(folder, [""], map(to_disk, copy.left_out))
    if stamp != copy.stamp:
        contents, is_match = compare_with_record(folder, copy)
        copy.stamp = stamp if is_match else None
        if is_match and copy.paths is None:
            copy.paths, copy.left_out = [file.path for file in contents.files], contents.left_out
    return copy.stamp is not None


def folder_digests(folder: Path, executables: Sequence[str] = ()) -> Iterator[str]:
    """Yield the digests that `folder` may have. There are none if sync cannot have written it."""
    for contents in _interpretations(folder, read_contents(real_path(folder))):
        yield from _content_digests(contents, executables)


def _interpretations(folder: Path, contents: FolderContents) -> Iterator[FolderContents]:
    """Yield the contents without and then with the left-out files, for when the version's paths are not known."""
    yield contents
    if whole := with_left_out(folder, contents):
        yield whole


def _content_digests(contents: FolderContents, executables: Sequence[str]) -> Iterator[str]:
    if contents.is_skill_or_plugin:
        files = with_recorded_modes(contents.files, executables)
        with suppress(FormatError, UnicodeError):
            yield digest(files)
            yield digest(without_by_products(files))
            yield plain_digest(files)


def read_skill(folder: Path, copy: InstalledCopy) -> list[File]:
    contents = read_installed_contents(folder, copy)
    if contents.error:
        raise contents.error
    return with_recorded_modes(contents.files, copy.executables)


def with_recorded_modes(files: list[File], executables: Sequence[str]) -> list[File]:
    return [file.with_mode(file.path in executables) for file in files] if os.name == "nt" else files


def plain_digest(files: Iterable[File]) -> str:
    """Return the digest without by-products, and with every line ending as LF."""
    return digest(map(with_lf, without_by_products(files)))


def is_real_folder(path: Path) -> bool:
    return path.is_dir() and not is_link(path)


def is_link(path: Path) -> bool:
    """Return whether `path` is a symlink or a junction, the kind of link that Windows lets anyone make."""
    try:
        status = path.lstat()
    except OSError:
        return False
    return stat.S_ISLNK(status.st_mode) or getattr(status, "st_reparse_tag", 0) == _JUNCTION


def is_empty(folder: Path) -> bool:
    return folder.is_dir() and all(name == LOST_AND_FOUND or is_by_product(name) for name in os.listdir(folder))


def has_main_file(folder: Path) -> bool:
    return any((folder / path).is_file() for path in MAIN_FILES)


def has_content(path: Path) -> bool:
    """Return whether `path` is a folder with something in it. Removing a mount point only empties it."""
    return path.is_dir() and not is_empty(path)


def real_path(path: Path) -> Path:
    """Resolve links. Unlike `Path.resolve`, this does not raise on a loop."""
    return Path(os.path.realpath(path))
