"""Skill folders on disk: reading their digest, and replacing them so that an agent never sees half of one."""

from __future__ import annotations

import ctypes
import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path

from skillnote.client.syncing.receipt import stamp_of
from skillnote.client.syncing.state import Copy
from skillnote.format.errors import FormatError
from skillnote.format.nodes import DiskNode, Kind, Node
from skillnote.format.paths import VERSION_CONTROL, compose_unicode, is_clutter
from skillnote.format.tree import File, digest

_AT_WORKING_DIRECTORY = -100
_EXCHANGE = 2


def holds(folder: Path, copy: Copy) -> bool:
    """Whether `folder` is as sync wrote it, but for line endings and what opening or running a skill leaves behind."""
    return any(each in (copy.digest, copy.plain_digest) for each in digests_of(folder, copy.executables))


def is_unedited(folder: Path, copy: Copy) -> bool:
    """`holds`, without reading a folder that nothing has written to. Never enough to delete on."""
    stamp = stamp_of(folder, [""])
    if stamp != copy.stamp:
        copy.stamp = stamp if holds(folder, copy) else None
    return copy.stamp is not None


def digests_of(folder: Path, executables: Sequence[str] = ()) -> Iterator[str]:
    """The digests that `folder` may go by, the most exact first. It has none if sync cannot have written it."""
    try:
        files = read_folder(folder, executables)
        yield digest(files)
        yield digest(without_by_products(files))
        yield plain_digest(files)
    except (FormatError, UnicodeError):
        return


def read_folder(folder: Path, executables: Sequence[str] = ()) -> list[File]:
    files = list(_files(DiskNode(str(folder)), ""))
    return [file.with_mode(file.path in executables) for file in files] if os.name == "nt" else files


def plain_digest(files: Iterable[File]) -> str:
    return digest(map(with_lf, without_by_products(files)))


def with_lf(file: File) -> File:
    """As git would store it: a text file's CRLF becomes LF."""
    size = 0
    for chunk in _lf_chunks(file):
        if b"\0" in chunk:
            return file
        size += len(chunk)
    return file if size == file.size else File(file.path, size, file.executable, partial(_lf_chunks, file))


def _lf_chunks(file: File) -> Iterator[bytes]:
    held = b""  # A CR that ended the last chunk, whose LF may begin the next.
    for chunk in file.chunks():
        text = held + chunk
        held = b"\r" if text.endswith(b"\r") else b""
        yield text[: len(text) - len(held)].replace(b"\r\n", b"\n")
    yield held


def without_by_products(files: Iterable[File]) -> list[File]:
    return [file for file in files if not _is_by_product(file.path)]


def is_real_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()


def _files(node: Node, path: str) -> Iterator[File]:
    if node.kind is Kind.FOLDER:
        for name, child in node.children().items():
            yield from _files(child, f"{path}/{compose_unicode(name)}".lstrip("/"))
    elif node.kind is Kind.FILE:
        yield File(path, node.size, node.executable, node.chunks)
    else:
        raise FormatError("not a regular file, but a symlink, pipe or device", path)


def _is_by_product(path: str) -> bool:
    return any(part == "__pycache__" or (is_clutter(part) and part not in VERSION_CONTROL) for part in path.split("/"))


def write_folder(folder: Path, files: Iterable[File]) -> None:
    folder.mkdir(parents=True)
    for file in files:
        target = folder / file.path
        target.parent.mkdir(parents=True, exist_ok=True)
        opener = partial(os.open, mode=0o777 if file.executable else 0o666)
        with open(target, "xb", opener=opener) as handle:
            handle.writelines(file.chunks())


def swap_in(staged: Path, folder: Path) -> None:
    """Put `staged` where the existing `folder` is, and that folder where `staged` was."""
    if _exchange(staged, folder):
        return
    # Without an exchange the folder is missing for an instant, but never half there.
    waiting = staged.with_name(staged.name + ".old")
    folder.rename(waiting)
    try:
        staged.rename(folder)
    except OSError:
        waiting.rename(folder)
        raise
    waiting.rename(staged)


def _exchange(one: Path, other: Path) -> bool:
    if sys.platform == "win32":
        return False
    system, paths = ctypes.CDLL(None), (os.fsencode(one), os.fsencode(other))
    if hasattr(system, "renameat2"):
        return bool(system.renameat2(_AT_WORKING_DIRECTORY, paths[0], _AT_WORKING_DIRECTORY, paths[1], _EXCHANGE) == 0)
    return hasattr(system, "renamex_np") and system.renamex_np(*paths, _EXCHANGE) == 0
