"""A skill's files and their digest, and the `Node` interface through which folders, ZIPs and commits are read."""

from __future__ import annotations

import hashlib
import os
import posixpath
import stat
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from enum import Enum

from skillnote.format.errors import FormatError
from skillnote.format.limits import MIB, Limits
from skillnote.format.paths import check_distinct, check_path, from_disk

CHUNK_BYTES = MIB


class File:
    """One file of a skill. Its content is read in chunks, on demand, so that a skill is never held whole in memory."""

    def __init__(
        self, path: str, size: int, executable: bool, chunks: Callable[[], Iterator[bytes]], sha256: str | None = None
    ) -> None:
        self.path = path
        self.size = size
        self.executable = executable
        self.chunks = chunks
        self._sha256 = sha256

    @classmethod
    def from_bytes(cls, path: str, content: bytes, executable: bool = False) -> File:
        return cls(path, len(content), executable, lambda: iter([content]))

    @property
    def sha256(self) -> str:
        if self._sha256 is None:
            hasher = hashlib.sha256()
            for chunk in self.chunks():
                hasher.update(chunk)
            self._sha256 = hasher.hexdigest()
        return self._sha256

    def read(self) -> bytes:
        return b"".join(self.chunks())

    def moved(self, path: str) -> File:
        return File(path, self.size, self.executable, self.chunks, self._sha256)

    def with_mode(self, executable: bool) -> File:
        return File(self.path, self.size, executable, self.chunks, self._sha256)

    def __repr__(self) -> str:
        return f"File({self.path!r}, {self.size} bytes)"


def sort_files(files: Iterable[File]) -> list[File]:
    return sorted(files, key=lambda file: file.path)


def digest(files: Iterable[File]) -> str:
    """Return the SHA-256 of one line per file, `MODE SHA256 PATH`, in the byte order of the UTF-8 paths."""
    hasher = hashlib.sha256()
    for file in sort_files(files):
        hasher.update(f"{755 if file.executable else 644} {file.sha256} {file.path}\n".encode())
    return hasher.hexdigest()


def check_tree(files: Sequence[File], limits: Limits) -> None:
    """Raise FormatError for an unsafe path or an exceeded limit, without reading any content."""
    limits.check("skill_files", len(files), "the skill has too many files")
    for file in files:
        check_path(file.path, limits)
        limits.check("file_bytes", file.size, "the file is too large", file.path)
    limits.check("skill_bytes", sum(file.size for file in files), "the skill is too large")
    check_distinct(file.path for file in files)


class NodeKind(Enum):
    FILE = "file"
    FOLDER = "folder"
    LINK = "link"
    SPECIAL = "special"


class Node(ABC):
    """A file, folder or symlink in a tree, whether that is on disk, in an archive or in a commit."""

    kind: NodeKind
    size: int = 0
    executable: bool = False

    @abstractmethod
    def children(self) -> dict[str, Node]: ...

    @abstractmethod
    def chunks(self) -> Iterator[bytes]: ...

    @abstractmethod
    def link_target(self) -> str:
        """Return a symlink's target, with forward slashes, and relative to the link's folder if possible."""


def find_node(folder: Node, path: str) -> Node | None:
    node: Node | None = folder
    for name in posixpath.normpath(path).split("/"):
        node = readable_children(node).get(name) if node else None
    return node


def readable_children(node: Node) -> dict[str, Node]:
    try:
        return node.children() if node.kind is NodeKind.FOLDER else {}
    except FormatError:  # The search for skills reports it.
        return {}


class DiskNode(Node):
    def __init__(self, location: str) -> None:
        self.location = location
        self._children: dict[str, Node] | None = None
        try:
            status = os.lstat(location)
        except OSError as error:
            raise self._unreadable(error) from error
        kinds = {stat.S_IFREG: NodeKind.FILE, stat.S_IFDIR: NodeKind.FOLDER, stat.S_IFLNK: NodeKind.LINK}
        self.kind = kinds.get(stat.S_IFMT(status.st_mode), NodeKind.SPECIAL)
        self.size = status.st_size
        # Windows derives the bit from the file's extension, which says nothing about other systems.
        self.executable = os.name != "nt" and bool(status.st_mode & stat.S_IXUSR)

    def children(self) -> dict[str, Node]:
        if self._children is None:
            try:
                names = os.listdir(self.location)
            except OSError as error:
                raise self._unreadable(error) from error
            self._children = {from_disk(name): DiskNode(os.path.join(self.location, name)) for name in names}
        return self._children

    def chunks(self) -> Iterator[bytes]:
        try:
            with open(self.location, "rb") as handle:
                while chunk := handle.read(CHUNK_BYTES):
                    yield chunk
        except OSError as error:
            raise self._unreadable(error) from error

    def link_target(self) -> str:
        target = os.path.realpath(self.location)
        try:
            target = os.path.relpath(target, os.path.realpath(os.path.dirname(self.location)))
        except ValueError:  # The target is on another drive.
            target = "/" + target
        return from_disk(target).replace(os.sep, "/")

    def _unreadable(self, error: OSError) -> FormatError:
        return FormatError(f"cannot be read: {error.strerror}", self.location)
