"""The skills in a tree, found as `push` finds them, and what an import must add: nested skills and licences."""

import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import PurePosixPath

from django.conf import settings

from apps.imports.fetch.errors import MissingFolder, Oversized
from apps.imports.fetch.git_objects import GitNode
from skillnote.format.errors import FormatError, LimitError, Message, located, printable
from skillnote.format.find import Found, find_in_tree, holds_skill
from skillnote.format.nodes import Kind, Node
from skillnote.format.paths import is_clutter
from skillnote.format.tree import File

_LFS_POINTER = re.compile(rb"version https://(?:git-lfs|hawser)\.github\.com/spec/v1\r?\n.*oid sha256:", re.S)
_LICENCE_FILE = re.compile(r"(?:licen[cs]e|copying)(?:\.(?:md|txt))?", re.I)
_SUBMODULE = "a git submodule, whose files are not fetched; import its repository on its own"


@dataclass(frozen=True)
class Item:
    """One skill of a source, or the reason why there is none at its path."""

    found: Found
    nested_in: str = ""
    licence: str = ""  # From the nearest licence file.
    url: str = ""  # With `sha`, for a skill that a marketplace has in another repository.
    sha: str = ""
    is_unreachable: bool = False  # The fault is in fetching it, so it may well still be there.

    @property
    def path(self) -> str:
        return printable(self.found.path)


@dataclass
class Survey:
    items: list[Item] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def node_at(root: Node, path: str) -> Node:
    node = root
    for part in PurePosixPath(path).parts:
        if node.kind is not Kind.FOLDER or part not in node.children():
            raise MissingFolder(f"The source has no folder {path}.")
        node = node.children()[part]
    return node


def survey(root: Node, subpath: str, root_name: str) -> Survey:
    """Paths are from `root`, whatever the `subpath`."""
    top, result = node_at(root, subpath), Survey()
    try:
        found = find_in_tree(top, subpath, posixpath.basename(subpath) or root_name, settings.LIMITS)
    except LimitError as error:
        raise Oversized(f"The source has {error}. Import it a folder at a time.") from error
    except FormatError as error:
        found = []
        result.warnings.append(str(error))
    outermost = {each.path: each for each in found}
    nested: list[tuple[Found, str]] = []
    submodules: list[str] = []
    for path, node, inside in _walk(top, subpath or ".", set(outermost)):
        if isinstance(node, GitNode) and node.is_submodule:
            submodules.append(path)
        elif node.kind is Kind.LINK and not inside and _leaves(path, node, subpath):
            result.warnings.append(located("a symlink that leaves the folder was not followed", path, None))
        elif node.kind is Kind.FOLDER and inside and _holds_skill(node) and len(nested) < settings.LIMITS.import_skills:
            nested.append((_nested(node, path), inside))
    result.warnings += [located(_SUBMODULE, path, None) for path in submodules]
    licences: dict[str, str] = {}
    for each, inside in [*((each, "") for each in found), *nested]:
        licence = _licence_of(root, each.path, licences) if each.error is None else ""
        result.items.append(Item(without_pointers(_noting(each, submodules)), printable(inside), licence))
    return result


def without_pointers(found: Found) -> Found:
    for file in found.files:
        if _is_pointer(file):
            text = "a Git LFS pointer, not the file itself; commit the file without LFS, or push a checkout"
            return Found(found.path, folder=found.folder, error=FormatError(text, file.path))
    return found


def _is_pointer(file: File) -> bool:
    try:
        return 100 < file.size < 1024 and bool(_LFS_POINTER.match(file.read()))
    except FormatError:  # A damaged entry, which loading the skill reports.
        return False


def _walk(top: Node, top_path: str, skills: set[str]) -> Iterator[tuple[str, Node, str]]:
    """Each folder and link, with the path of the outermost skill that holds it."""
    waiting = [(top_path, top, "")]
    while waiting:
        path, node, inside = waiting.pop()
        yield path, node, inside
        try:
            children = node.children() if node.kind is Kind.FOLDER else {}
        except FormatError:  # The search has given the reason.
            continue
        waiting += (
            (posixpath.normpath(f"{path}/{name}"), child, inside or (path if path in skills else ""))
            for name, child in sorted(children.items(), reverse=True)
            if child.kind is not Kind.FILE and not is_clutter(name)
        )


def _holds_skill(node: Node) -> bool:
    try:
        return holds_skill(node)
    except FormatError:
        return False


def _leaves(path: str, link: Node, subpath: str) -> bool:
    try:
        target = posixpath.normpath(posixpath.join(posixpath.dirname(path), link.link_target()))
    except FormatError:
        return True
    return not f"{target}/".startswith(f"{subpath}/") if subpath else f"{target}/".startswith(("/", "../"))


def _nested(node: Node, path: str) -> Found:
    try:
        return find_in_tree(node, path, posixpath.basename(path), settings.LIMITS)[0]
    except FormatError as error:
        return Found(path, error=error)


def _noting(found: Found, submodules: list[str]) -> Found:
    prefix = "" if found.path == "." else f"{found.path}/"
    inside = (path.removeprefix(prefix) for path in submodules if path.startswith(prefix))
    return replace(found, messages=(*found.messages, *(Message("submodule", _SUBMODULE, path) for path in inside)))


def _licence_of(root: Node, path: str, known: dict[str, str]) -> str:
    """The title of the nearest licence file, with its path."""
    if path not in known:
        files = node_at(root, path).children()
        name = next((name for name in files if _LICENCE_FILE.fullmatch(name) and files[name].kind is Kind.FILE), None)
        if name:
            known[path] = printable(f"{_title(files[name])} ({posixpath.normpath(f'{path}/{name}')})")
        else:
            known[path] = "" if path == "." else _licence_of(root, posixpath.dirname(path) or ".", known)
    return known[path]


def _title(file: Node) -> str:
    try:
        text = next(file.chunks(), b"")[:1000].decode(errors="replace")
    except FormatError:
        text = ""
    return next((line.strip("# \t")[:80] for line in text.splitlines() if line.strip("# \t")), "See the file")
