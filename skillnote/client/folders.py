"""Skill folders on disk: reading their digest, and replacing them so that an agent never sees half of one."""

from __future__ import annotations

import ctypes
import os
import sys
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path

from skillnote.client.state import Copy
from skillnote.format.errors import FormatError
from skillnote.format.nodes import DiskNode, Kind, Node
from skillnote.format.paths import VERSION_CONTROL, compose_unicode, is_clutter
from skillnote.format.tree import File, digest

_AT_WORKING_DIRECTORY = -100
_EXCHANGE = 2


def holds_exactly(folder: Path, copy: Copy) -> bool:
    """Whether `folder` is as sync wrote it. What merely opening or running a skill leaves behind is no edit."""
    try:
        files = list(_files(DiskNode(str(folder)), ""))
        if os.name == "nt":
            files = [file.with_mode(file.path in copy.executables) for file in files]
        return copy.digest in (digest(files), digest(file for file in files if not _is_by_product(file.path)))
    except (FormatError, UnicodeError):
        return False


def _files(node: Node, path: str) -> Iterator[File]:
    if node.kind is Kind.FOLDER:
        for name, child in node.children().items():
            yield from _files(child, f"{path}/{compose_unicode(name)}".lstrip("/"))
    elif node.kind is Kind.FILE:
        yield File(path, node.size, node.executable, node.chunks)
    else:
        raise FormatError("sync writes only files", path)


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
