"""Writes, replaces, moves and deletes skill folders so that an agent never sees half of one.

It uses a single rename where it can, and falls back to copying across disks and into mount points.
"""

from __future__ import annotations

import ctypes
import errno
import filecmp
import os
import re
import shutil
import sys
import tempfile
import zlib
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from skillnote.client.project import Project
from skillnote.client.sync.folders import LOST_AND_FOUND, MAIN_FILES, is_link, is_real_folder
from skillnote.format.paths import to_disk
from skillnote.format.tree import File

_STAGING = ".skillnote-staging"
_CANNOT_RENAME = (errno.EXDEV, errno.EBUSY)  # The target is on another mount, or is itself a mount point.
_MAIN_NAMES = {name for path in MAIN_FILES for name in path.split("/")}
_AT_FDCWD = -100
_RENAME_EXCHANGE = 2  # macOS has the same value for RENAME_SWAP.


def staging_folder(project: Project) -> Path:
    """Return the folder in which new versions are prepared. No agent looks there."""
    return project.data_folder / "staging"


def replace_folder(
    project: Project, new: Path, target: Path, source: Path | None = None, kept: Sequence[str] = ()
) -> None:
    """Give `target` the files of `new` and the `kept` paths of `source`, atomically where the disk allows.

    The kept paths are linked or copied before the swap, so that a killed sync loses none of them.
    """
    source = source or target
    if kept and source == target and _mounts_in(target):
        _refill(target, new, kept)  # A rename would carry off what is mounted in the folder.
        return
    if not (kept or os.path.lexists(target)):
        with suppress(OSError):  # One rename is usually enough for a new skill. What follows copes with the rest.
            new.rename(target)
            return
    target.parent.mkdir(parents=True, exist_ok=True)
    temporary = _temporary_path(project, target)
    try:
        if kept or not temporary.is_relative_to(staging_folder(project)):
            for path in kept:
                copy_tree(source / path, temporary / path)
            copy_tree(new, temporary)
        else:
            new.rename(temporary)
        try:
            swap_in(temporary, target) if target.exists() else temporary.rename(target)
        except OSError as error:
            if error.errno not in _CANNOT_RENAME:
                raise
            _refill(target, new, kept) if kept and source == target else _refill(target, temporary, ())
    finally:
        _discard_temporary_path(temporary)


def _refill(folder: Path, new: Path, kept: Sequence[str]) -> None:
    _empty_folder(folder, {folder / path for path in kept})
    copy_tree(new, folder)


def remove_folder(project: Project, folder: Path) -> None:
    """Delete a folder. A mount point is only emptied, and anything mounted deeper inside is left alone."""
    if mounts := _mounts_in(folder):
        _empty_folder(folder, mounts - {folder})
        return
    temporary = _temporary_path(project, folder)
    try:
        folder.rename(temporary)
    except OSError as error:
        if error.errno not in _CANNOT_RENAME:
            raise
        _empty_folder(folder)
        with suppress(OSError):
            folder.rmdir()
    finally:
        _discard_temporary_path(temporary)


def _mounts_in(folder: Path) -> set[Path]:
    """Return the mount points at or under `folder`. Only Linux lists them, and only there do they look like folders."""
    try:
        points = [line.split()[4] for line in Path("/proc/self/mountinfo").read_bytes().splitlines()]
    except OSError:
        return set()
    unescaped = (re.sub(rb"\\([0-7]{3})", lambda match: bytes([int(match[1], 8)]), point) for point in points)
    prefix = os.fsencode(folder) + b"/"
    return {Path(os.fsdecode(point)) for point in unescaped if (point + b"/").startswith(prefix)}


def move_folder(project: Project, source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        source.rename(target)
    except OSError as error:
        if error.errno not in _CANNOT_RENAME and not target.is_dir():
            raise
        # The source is copied first, because `replace_folder` expects its input on the project's disk.
        copy = _temporary_path(project, staging_folder(project) / source.name)
        copy_tree(source, copy)
        replace_folder(project, copy, target)
        remove_folder(project, source)
        _discard_temporary_path(copy)


def undo_half_swap(project: Project, target: Path) -> None:
    """Put back the old folder if a sync was killed between the two renames of `swap_in`."""
    for staging in (staging_folder(project), target.parent / _STAGING):
        for old_folder in staging.glob(f"{_staging_prefix(target)}*/*.old"):
            if not os.path.lexists(target):
                old_folder.rename(target)


def clear_staging(project: Project, skills_folders: Iterable[Path]) -> None:
    for staging in (staging_folder(project), *(folder / _STAGING for folder in skills_folders)):
        shutil.rmtree(staging, ignore_errors=True)  # This carries on past a file that cannot be deleted.
        with suppress(OSError):
            _delete(staging)


def _temporary_path(project: Project, target: Path) -> Path:
    """Return an unused path that can be renamed to `target`.

    If `.skillnote/` is on another mount, the path is in a hidden folder beside `target`. Callers keep a SKILL.md there
    only for the instant of the rename, because some agents search hidden folders too.
    """
    staging, beside = staging_folder(project), target.parent / _STAGING
    staging.mkdir(exist_ok=True)
    place = Path(tempfile.mkdtemp(dir=staging, prefix=_staging_prefix(target)))
    probe = target.parent / f".skillnote-{place.name}"
    try:
        # Only a rename can tell, since a bind mount has the device number of the disk that it comes from.
        place.rename(probe)
        probe.rename(place)
    except OSError as error:
        if error.errno == errno.EXDEV:
            with suppress(OSError):  # The target may be a writable mount in a folder that is not.
                (beside / place.name).mkdir(parents=True)
                place = beside / place.name
    return place / target.name


def _staging_prefix(target: Path) -> str:
    return f"{zlib.crc32(os.fsencode(target)):08x}-"


def _discard_temporary_path(temporary: Path) -> None:
    with suppress(OSError):
        _delete(temporary)
        temporary.parent.rmdir()
        if temporary.parent.parent.name == _STAGING:
            temporary.parent.parent.rmdir()


def copy_tree(source: Path, target: Path, exclude: Collection[Path] = ()) -> None:
    """Copy `source` over `target`, with hard links where the disk allows them. The main files are copied last."""
    target.parent.mkdir(parents=True, exist_ok=True)
    main_files = {source / path for path in MAIN_FILES}
    pairs = _make_folders(source, target, exclude)
    for old, new in sorted(pairs, key=lambda pair: (pair[0] in main_files, pair[0].name in _MAIN_NAMES)):
        _delete(new)
        if is_link(old):
            new.symlink_to(os.readlink(old), old.is_dir())
            continue
        try:
            os.link(old, new)
        except OSError:
            if old.is_file():  # A socket or a pipe holds nothing to copy.
                shutil.copy2(old, new)


def _make_folders(source: Path, target: Path, exclude: Collection[Path]) -> Iterator[tuple[Path, Path]]:
    """Create the folders of `source` under `target`, and yield the source and target of each file to copy."""
    if not is_real_folder(source):
        yield source, target
        return
    if not is_real_folder(target):
        _delete(target)
        target.mkdir(mode=source.stat().st_mode & 0o777 | 0o700)
    for child in _entries(source):
        if child not in exclude:
            yield from _make_folders(child, target / child.name, exclude)


def overwritten_paths(old: Path, new: Path, path: str) -> Iterator[str]:
    """Yield what would be lost at or under `path` in `old`, if `new` were copied over it."""
    old_path, new_path = old / path, new / path
    if is_real_folder(old_path) and new_path.is_dir():
        for child in _entries(new_path):
            if os.path.lexists(old_path / child.name):
                yield from overwritten_paths(old, new, f"{path}/{child.name}")
    elif new_path.exists():
        if is_link(old_path) or not filecmp.cmp(old_path, new_path, shallow=False):
            yield path
    elif any((new / parent).is_file() for parent in Path(path).parents):
        yield path


def _empty_folder(folder: Path, exclude: Collection[Path] = ()) -> None:
    """Delete a folder's content. A SKILL.md or a manifest goes first, so that agents stop loading it at once."""
    above = {parent for path in exclude for parent in path.parents}
    for child in sorted(_entries(folder), key=lambda path: path.name not in _MAIN_NAMES):
        if child in exclude:
            continue
        if child in above:
            _empty_folder(child, exclude)
        else:
            _delete(child)


def _delete(path: Path) -> None:
    if is_real_folder(path):
        if not os.access(path, os.W_OK):  # Some package managers make their folders read-only.
            path.chmod(0o700)
        _empty_folder(path)
        path.rmdir()
    else:
        path.unlink(missing_ok=True)


def _entries(folder: Path) -> list[Path]:
    return [child for child in folder.iterdir() if child.name != LOST_AND_FOUND]


def write_folder(folder: Path, files: Iterable[File]) -> None:
    folder.mkdir(parents=True)
    for file in files:
        target = folder / to_disk(file.path)
        target.parent.mkdir(parents=True, exist_ok=True)
        opener = partial(os.open, mode=0o777 if file.executable else 0o666)
        with open(target, "xb", opener=opener) as handle:
            handle.writelines(file.chunks())


def swap_in(staged: Path, folder: Path) -> None:
    """Exchange `staged` with the existing `folder`."""
    if _exchange(staged, folder):
        return
    # Without an exchange the folder is missing for an instant, but never half there.
    old_folder = staged.with_name(staged.name + ".old")
    try:
        folder.rename(old_folder)
        staged.rename(folder)
    finally:
        if not folder.exists():
            old_folder.rename(folder)
    old_folder.rename(staged)


def _exchange(one: Path, other: Path) -> bool:
    """Exchange two paths atomically, and return whether the system could."""
    if sys.platform == "win32":
        return False
    system, paths = ctypes.CDLL(None), (os.fsencode(one), os.fsencode(other))
    if hasattr(system, "renameat2"):
        return bool(system.renameat2(_AT_FDCWD, paths[0], _AT_FDCWD, paths[1], _RENAME_EXCHANGE) == 0)
    return hasattr(system, "renamex_np") and system.renamex_np(*paths, _RENAME_EXCHANGE) == 0
