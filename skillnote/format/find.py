"""Find skills in folder trees, flat Markdown files and ZIPs. No content is read here."""

from __future__ import annotations

import os
import posixpath
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import PurePath
from typing import IO

from skillnote.format.archive import read_archive
from skillnote.format.errors import FormatError, Message
from skillnote.format.limits import DEFAULT_LIMITS, Limits
from skillnote.format.nodes import DiskNode, Kind, Node
from skillnote.format.paths import SKILL_MD, compose_unicode, is_clutter
from skillnote.format.tree import File, check_tree, in_order

_MAX_LINK_HOPS = 16
_MARKDOWN_SUFFIXES = (".md", ".markdown")


@dataclass(frozen=True)
class Found:
    """What stands at one path: a skill's files, or the reason why they cannot be taken."""

    path: str
    files: tuple[File, ...] = ()
    folder: str = ""  # The folder that held the skill, which its name should match.
    file_stem: str = ""  # For a skill without a folder of its own: the name of its .md or ZIP file.
    messages: tuple[Message, ...] = ()
    error: FormatError | None = None


@contextmanager
def find_skills(paths: Sequence[str], limits: Limits = DEFAULT_LIMITS) -> Iterator[list[Found]]:
    """Every skill under `paths`, once, ordered by path. Their files can be read until the block ends."""
    with ExitStack() as stack:
        by_location: dict[tuple[str, str], Found] = {}
        for path in paths:
            for found in _find_at(path, limits, stack):
                by_location.setdefault((os.path.realpath(found.path), found.file_stem), found)
        yield sorted(by_location.values(), key=lambda found: PurePath(found.path).parts)


def find_in_file(name: str, source: IO[bytes], limits: Limits = DEFAULT_LIMITS) -> list[Found]:
    """The skills in one open file, which is a flat Markdown file if `name` says so, and otherwise a ZIP."""
    stem, suffix = os.path.splitext(os.path.basename(name))
    try:
        if suffix.lower() in _MARKDOWN_SUFFIXES:
            limits.check("skill_md_bytes", source.seek(0, 2), "the file is too large", SKILL_MD)
            source.seek(0)
            files = (File.from_bytes(SKILL_MD, source.read()),)
            return [Found(name, files, file_stem="" if stem.lower() == "skill" else stem)]
        archive = read_archive(source, limits)
        found = find_in_tree(archive.root, name, "", limits)
    except FormatError as error:
        return [Found(name, error=error)]
    return [
        replace(item, messages=archive.messages + item.messages, file_stem="" if item.folder else stem)
        for item in found
    ]


def _find_at(path: str, limits: Limits, stack: ExitStack) -> list[Found]:
    path = os.path.normpath(path)
    if os.path.isfile(path) and is_skill_md(os.path.basename(path)):
        path = os.path.dirname(path) or "."
    try:
        node = DiskNode(os.path.realpath(path))
        if node.kind is Kind.FOLDER:
            return find_in_tree(node, path, os.path.basename(os.path.abspath(path)), limits)
        if node.kind is not Kind.FILE:
            raise FormatError("not a folder, a Markdown file or a ZIP archive")
        return find_in_file(path, stack.enter_context(open(path, "rb")), limits)
    except FormatError as error:
        return [Found(path, error=error)]
    except OSError as error:
        return [Found(path, error=FormatError(f"cannot be read: {error.strerror}"))]


def is_skill_md(name: str) -> bool:
    return name.lower() == SKILL_MD.lower()


def holds_skill(folder: Node) -> bool:
    return any(is_skill_md(name) and node.kind is not Kind.FOLDER for name, node in folder.children().items())


def find_in_tree(root: Node, root_path: str, root_name: str, limits: Limits) -> list[Found]:
    found: list[Found] = []
    waiting: list[tuple[Node, tuple[str, ...]]] = [(root, ())]
    while waiting:
        node, parts = waiting.pop()
        path = os.path.normpath(os.path.join(root_path, *parts))
        try:
            if node.kind is Kind.LINK:
                _check_link_between_skills(node, parts)
            elif holds_skill(node):
                found.append(_Gatherer(node, limits).gather(path, parts[-1] if parts else root_name))
            else:
                waiting.extend(
                    (child, (*parts, name))
                    for name, child in sorted(node.children().items(), reverse=True)
                    if child.kind in (Kind.FOLDER, Kind.LINK) and not is_clutter(name)
                )
        except FormatError as error:
            found.append(Found(path, error=error))
        limits.check("import_skills", len(found), "too many skills at once")
    limits.check("import_bytes", sum(file.size for item in found for file in item.files), "too much at once")
    if not found:
        raise FormatError(f"no skill found: there is no {SKILL_MD} in it")
    return found


def _check_link_between_skills(link: Node, parts: tuple[str, ...]) -> None:
    """A link to elsewhere in the tree is found by its real path. One that leaves it must not pass unsaid."""
    if not isinstance(link, DiskNode) or not os.path.isdir(link.location):
        return
    if _inside(parts[:-1], link.link_target()) is None:
        raise FormatError("a symlink to a folder outside the tree was not followed; name it on its own")


def _inside(folder: tuple[str, ...], target: str) -> tuple[str, ...] | None:
    """Where `target` leads from `folder`, or None if that is outside the root."""
    path = posixpath.normpath(posixpath.join(*folder, target))
    if path.startswith("/") or path.split("/")[0] == "..":
        return None
    return () if path == "." else tuple(path.split("/"))


class _Gatherer:
    """Collects the whole folder of one skill."""

    def __init__(self, root: Node, limits: Limits) -> None:
        self._root = root
        self._limits = limits
        self._files: list[File] = []
        self._messages: list[Message] = []
        self._links_followed = 0

    def gather(self, path: str, folder: str) -> Found:
        self._add_folder(self._root, (), "")
        check_tree(self._files, self._limits)
        return Found(path, tuple(in_order(self._files)), folder=folder, messages=tuple(self._messages))

    def _add_folder(self, folder: Node, real: tuple[str, ...], prefix: str) -> None:
        self._limits.check("path_depth", prefix.count("/"), "the path has too many levels", prefix)
        for name, node in sorted(folder.children().items()):
            path, place = prefix + compose_unicode(name), (*real, name)
            if is_clutter(name):
                self._say("clutter", "left out: it is not part of the skill", path)
                continue
            if node.kind is Kind.LINK:
                node, place = self._follow(place, path)
                if real[: len(place)] == place:
                    raise FormatError("the symlink points at a folder that holds it", path)
                self._say("symlink", f"a symlink; taken as a copy of {'/'.join(place)}", path)
            if node.kind is Kind.FOLDER:
                self._add_folder(node, place, path + "/")
            elif node.kind is Kind.FILE:
                self._add_file(node, path)
            else:
                raise FormatError("not a regular file (a pipe, socket or device)", path)

    def _add_file(self, node: Node, path: str) -> None:
        self._files.append(File(path, node.size, node.executable, node.chunks))
        self._limits.check("skill_files", len(self._files), "the skill has too many files")
        folder, name = posixpath.split(path)
        if folder and is_skill_md(name):
            text = "a nested skill; it stays a file of this one. Name its folder to take it on its own too"
            self._say("nested-skill", text, path)

    def _follow(self, place: tuple[str, ...], path: str) -> tuple[Node, tuple[str, ...]]:
        # Links to folders of links multiply without adding a file.
        self._links_followed += 1
        self._limits.check("skill_files", self._links_followed, "the skill has too many symlinks")
        for _ in range(_MAX_LINK_HOPS):
            node, depth = self._root, 0
            while depth < len(place) and node.kind is not Kind.LINK:
                if node.kind is not Kind.FOLDER or place[depth] not in node.children():
                    raise FormatError("the symlink points at nothing", path)
                node, depth = node.children()[place[depth]], depth + 1
            if node.kind is not Kind.LINK:
                return node, place
            target = _inside(place[: depth - 1], node.link_target())
            if target is None or any(is_clutter(part) for part in target):
                raise FormatError("the symlink leaves the skill; put a copy of its target here", path)
            place = target + place[depth:]
        raise FormatError("the symlink leads round in a loop", path)

    def _say(self, code: str, text: str, path: str) -> None:
        self._messages.append(Message(code, text, path))
