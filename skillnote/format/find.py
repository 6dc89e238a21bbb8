"""Find the skills and plugins in folders, Markdown files and ZIPs, and collect the files of each.

A skill's files are everything in its folder that the ignore rules do not leave out. A symlink becomes a copy of its
target. File contents are read later, on demand.
"""

from __future__ import annotations

import os
import posixpath
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import reduce
from itertools import accumulate
from pathlib import Path, PurePath
from typing import IO

from skillnote.format.archive import read_archive
from skillnote.format.budget import Budget, OverBudget
from skillnote.format.errors import FormatError, LimitError, Message
from skillnote.format.ignored import ArchiveIgnoreCache, ArchiveIgnoreRules, IgnoreRules
from skillnote.format.left_behind import MAX_SECONDS, describe_other_parts, read_json_object
from skillnote.format.limits import DEFAULT_LIMITS, MIB, Limits
from skillnote.format.manifest import ROOT_MANIFEST, holds_manifest, manifest_files, normalize_path, read_manifests
from skillnote.format.paths import SKILL_MD, compose_unicode, from_disk, is_clutter, is_env_file, is_skill_md, to_disk
from skillnote.format.repository import Repository, find_repository
from skillnote.format.tree import DiskNode, File, Node, NodeKind, check_tree, sort_files

LEFT_OUT, NESTED_SKILL = "left-out", "nested-skill"
EXPORT_LISTING = "skillnote-export.json"
_MAX_LINK_HOPS = 16

PathParts = tuple[str, ...]  # A path from the root of a tree, split into its names.

# Without this, thousands of skills that each link to one large folder would fill memory before any other limit applied.
_MAX_LINKED_ENTRIES = 200_000
_MAX_LISTING_BYTES = 16 * MIB
_MARKDOWN_SUFFIXES = (".md", ".markdown")


@dataclass(frozen=True)
class FoundSkill:
    """The files of the skill at one path, or the error that prevents reading them."""

    path: str  # The path is decoded by `from_disk`.
    files: tuple[File, ...] = ()
    folder: str = ""  # The skill's name should match the name of this folder.
    file_stem: str = ""  # A skill without a folder of its own has the name of its .md or ZIP file here.
    messages: tuple[Message, ...] = ()
    error: FormatError | None = None
    is_lone_file: bool = False  # A lone Markdown file does not replace the other files of an existing skill.
    is_plugin: bool = False  # The folder is taken whole, as a plugin.


@dataclass
class DiskSearch:
    """Options for a search, and what it notices besides skills."""

    # This lets the caller supply the ignore rules for a skill's folder, as the client does for a synced skill.
    rules_for: Callable[[str], IgnoreRules | None] = lambda folder: None
    plugins: bool = False  # A folder with a manifest is taken whole.
    is_synced: Callable[[str], bool] = lambda folder: False  # A plugin that sync wrote is always taken whole.
    # The search adds a message for each ignored folder that holds skills.
    skipped: list[Message] = field(default_factory=list)
    # It also adds the path of each symlink that points at nothing, outside any skill.
    broken_links: list[str] = field(default_factory=list)
    # And the path and folder of each plugin of which only the skills were taken.
    split_plugins: list[tuple[str, Node]] = field(default_factory=list)

    def left_behind(self) -> list[Message]:
        """Return a message for each split plugin that holds more than skills. Its files must still be readable."""
        messages, budget = [], Budget(MAX_SECONDS)
        with suppress(OverBudget):
            for path, folder in self.split_plugins:
                if others := describe_other_parts(folder, (), budget):
                    text = f"only a plugin's skills are taken, so these are left out: {others}"
                    messages.append(Message("split-plugin", text, path))
        return messages


@contextmanager
def find_skills(
    paths: Sequence[str], limits: Limits = DEFAULT_LIMITS, search: DiskSearch | None = None
) -> Iterator[list[FoundSkill]]:
    """Yield every skill under `paths`, once each, ordered by path. Their files can be read until the block ends."""
    with ExitStack() as stack:
        by_location: dict[tuple[str, str], FoundSkill] = {}
        for path in paths:
            for found in _find_at(path, limits, stack, search or DiskSearch()):
                by_location.setdefault((os.path.realpath(to_disk(found.path)), found.file_stem), found)
        yield sorted(by_location.values(), key=lambda found: PurePath(found.path).parts)


def find_in_file(
    name: str,
    source: IO[bytes],
    limits: Limits = DEFAULT_LIMITS,
    search: DiskSearch | None = None,
    as_folder: bool = False,
) -> list[FoundSkill]:
    """Return the skills in one open file. It is read as Markdown if `name` says so, and otherwise as a ZIP.

    Ignore rules apply to a ZIP only with `as_folder`.
    """
    stem, suffix = os.path.splitext(os.path.basename(name))
    try:
        if suffix.lower() in _MARKDOWN_SUFFIXES:
            limits.check("skill_md_bytes", source.seek(0, 2), "the file is too large", SKILL_MD)
            source.seek(0)
            files = (File.from_bytes(SKILL_MD, source.read()),)
            return [FoundSkill(name, files, file_stem="" if stem.lower() == "skill" else stem, is_lone_file=True)]
        archive = read_archive(source, limits)
        finder_class = _PackedFolderFinder if as_folder else _Finder
        found = finder_class(archive.root, name, "", limits, search or DiskSearch()).find()
    except FormatError as error:
        return [FoundSkill(name, error=error)]
    return [
        replace(item, messages=archive.messages + item.messages, file_stem="" if item.folder else stem)
        for item in found
    ]


def find_in_tree(
    root: Node, root_path: str, root_name: str, limits: Limits, start: PathParts = (), plugins: bool = False
) -> list[FoundSkill]:
    """Return the skills under `start`, an existing folder of an archive or commit. Links may reach all of `root`."""
    return _Finder(root, root_path, root_name, limits, DiskSearch(plugins=plugins)).find(start)


def collect_folder(root: Node, limits: Limits, start: PathParts) -> FoundSkill:
    """Return all the files of the folder at `start`, whatever it holds."""
    try:
        return _Finder(root, "", "", limits, DiskSearch()).collect(_node_at(root, start), start)
    except FormatError as error:
        return FoundSkill(posixpath.join(".", *start), error=error)


def _node_at(root: Node, parts: PathParts) -> Node:
    return reduce(lambda folder, name: folder.children()[name], parts, root)


def holds_skill(folder: Node) -> bool:
    return any(is_skill_md(name) and node.kind is not NodeKind.FOLDER for name, node in folder.children().items())


def _find_at(path: str, limits: Limits, stack: ExitStack, search: DiskSearch) -> list[FoundSkill]:
    path = os.path.normpath(path)
    if os.path.isfile(path) and is_skill_md(os.path.basename(path)):
        path = os.path.dirname(path) or "."
    display_path = from_disk(path)
    try:
        node = DiskNode(os.path.realpath(path))
        if node.kind is NodeKind.FOLDER:
            name = from_disk(os.path.basename(os.path.abspath(path)))
            return _DiskFinder(node, display_path, name, limits, search).find()
        if node.kind is not NodeKind.FILE:
            raise FormatError("not a folder, a Markdown file or a ZIP archive")
        return find_in_file(display_path, stack.enter_context(open(path, "rb")), limits, search)
    except FormatError as error:
        return [FoundSkill(display_path, error=error)]
    except OSError as error:
        return [FoundSkill(display_path, error=FormatError(f"cannot be read: {error.strerror}"))]


@dataclass
class _LinkScope:
    """The tree that a skill's symlinks may point into. This one, for an archive or commit, ignores nothing."""

    root: Node
    parts: PathParts  # This is the skill's folder, relative to `root`.
    noun: str = "the archive or repository"

    def ignore_reason(self, parts: PathParts, is_folder: bool) -> str | None:
        return None

    def is_link_as_text(self, parts: PathParts) -> bool:
        return False

    def inside_skill(self, parts: PathParts) -> PathParts | None:
        return parts[len(self.parts) :] if parts[: len(self.parts)] == self.parts else None


class _PackedFolderScope(_LinkScope):
    """A ZIP of someone's working folder. Ignore rules apply, since it still holds private and generated files."""

    def __init__(self, cache: ArchiveIgnoreCache, parts: PathParts, ignored_outside: IgnoreRules) -> None:
        super().__init__(cache.root, parts, "the archive")
        self._ignored, self._ignored_outside = ArchiveIgnoreRules(cache, parts), ignored_outside

    def ignore_reason(self, parts: PathParts, is_folder: bool) -> str | None:
        if (inside := self.inside_skill(parts)) is not None:
            return self._ignored.reason("/".join(inside), is_folder)
        return self._ignored_outside.reason("/".join(parts), is_folder)


class _CheckoutScope(_LinkScope):
    """The git repository around a skill on disk. Without a repository, symlinks cannot leave the skill."""

    def __init__(self, skill: DiskNode, ignored: IgnoreRules) -> None:
        self._ignored = ignored
        self._repository = find_repository(Path(skill.location))
        if self._repository is None:
            super().__init__(skill, (), "the skill, which is not in a git repository")
        else:
            top = self._repository.top
            parts = tuple(map(from_disk, Path(skill.location).relative_to(top).parts))
            super().__init__(DiskNode(str(top)), parts, "the repository")
            self._ignored_outside = IgnoreRules(top)

    def ignore_reason(self, parts: PathParts, is_folder: bool) -> str | None:
        if (inside := self.inside_skill(parts)) is not None:
            return self._ignored.reason("/".join(inside), is_folder)
        assert self._repository is not None
        # A home folder that is a dotfiles repository also holds keys and mail, which are rarely in .gitignore.
        if _holds_home(self._repository) and not self._repository.tracks(_git_path(parts)):
            return "git does not track it"
        return self._ignored_outside.reason("/".join(parts), is_folder)

    def is_link_as_text(self, parts: PathParts) -> bool:
        return self._repository is not None and self._repository.wrote_link_as_text(_git_path(parts))


def _git_path(parts: PathParts) -> bytes:
    return "/".join(parts).encode(errors="surrogateescape")


def _holds_home(repository: Repository) -> bool:
    return Path(os.path.realpath(os.path.expanduser("~"))).is_relative_to(repository.top)


class _Finder:
    """Walks a tree, and collects each outermost folder that holds a SKILL.md or is taken whole as a plugin."""

    def __init__(self, root: Node, root_path: str, root_name: str, limits: Limits, search: DiskSearch) -> None:
        self._root, self._root_path, self._root_name, self._limits = root, root_path, root_name, limits
        self._search, self._linked_entries = search, 0
        self._exported: dict[PathParts, bool] = {}  # Whether each folder that an export lists is a plugin.

    def find(self, start: PathParts = ()) -> list[FoundSkill]:
        found: list[FoundSkill] = []
        stack = [(_node_at(self._root, start), start)]
        while stack:
            node, parts = stack.pop()
            try:
                if self._should_skip(node, parts):
                    continue
                is_plugin, may_be_whole = holds_manifest(node), self._exported.get(parts, self._search.plugins)
                if (is_plugin and may_be_whole) or self._is_synced_plugin(node, parts):
                    found.append(self._collect_plugin(node, parts))
                elif holds_skill(node):
                    found.append(self.collect(node, parts))
                else:
                    self._exported.update(_exported_plugins(node, parts))
                    if is_plugin:
                        self._search.split_plugins.append((self._display_path(parts), node))
                    stack.extend(
                        (child, (*parts, name))
                        for name, child in sorted(node.children().items(), reverse=True)
                        if child.kind in (NodeKind.FOLDER, NodeKind.LINK) and not is_clutter(name)
                    )
            except FormatError as error:
                found.append(FoundSkill(self._display_path(parts), error=error))
            self._limits.check("import_skills", len(found), "too many skills at once")
            if self._linked_entries > _MAX_LINKED_ENTRIES:
                raise LimitError(f"symlinks to more than {_MAX_LINKED_ENTRIES:,} files and folders in all")
        self._limits.check("import_bytes", sum(file.size for item in found for file in item.files), "too much at once")
        if not found:
            sought = f"{SKILL_MD} or plugin manifest" if self._search.plugins else SKILL_MD
            raise FormatError(f"no skill found: there is no {sought} in it")
        return found

    def _should_skip(self, node: Node, parts: PathParts) -> bool:
        return node.kind is NodeKind.LINK  # The link's target is found under its real path.

    def _is_synced_plugin(self, folder: Node, parts: PathParts) -> bool:
        return False

    def _link_scope(self, skill: Node, parts: PathParts) -> _LinkScope:
        return _LinkScope(self._root, parts)

    def _collect_plugin(self, folder: Node, parts: PathParts) -> FoundSkill:
        try:
            return self.collect(folder, parts, is_plugin=True)
        except LimitError as error:
            text = f"{error.text}. A plugin is the whole folder of its manifest, and has the limits of one skill"
            failure: FormatError = type(error)(text, error.path)
        except FormatError as error:
            failure = error
        return FoundSkill(self._display_path(parts), error=failure, is_plugin=True)

    def collect(self, skill: Node, parts: PathParts, is_plugin: bool = False) -> FoundSkill:
        collector = _FileCollector(skill, self._link_scope(skill, parts), self._limits, is_plugin)
        try:
            collector.collect()
        finally:
            self._linked_entries += collector.linked_entries
        check_tree(collector.files, self._limits)
        if is_plugin:
            collector.check_manifests()
        files, folder = tuple(sort_files(collector.files)), parts[-1] if parts else self._root_name
        messages = tuple(collector.messages)
        return FoundSkill(self._display_path(parts), files, folder=folder, messages=messages, is_plugin=is_plugin)

    def _display_path(self, parts: PathParts) -> str:
        return os.path.normpath(os.path.join(self._root_path, *parts))


class _DiskFinder(_Finder):
    """A finder that applies ignore rules, since a folder on disk also holds private and generated files."""

    def __init__(self, root: DiskNode, root_path: str, root_name: str, limits: Limits, search: DiskSearch) -> None:
        super().__init__(root, root_path, root_name, limits, search)
        self._top = root.location
        self._ignored = IgnoreRules(root.location)

    def _should_skip(self, node: Node, parts: PathParts) -> bool:
        assert isinstance(node, DiskNode)
        if parts and (reason := _ignore_reason(self._ignored, node, "/".join(parts))):
            if any(any(map(self._marks_an_item, names)) for _, _, names in os.walk(node.location)):
                self._search.skipped.append(_left_out_message(reason, self._display_path(parts)))
            return True
        if node.kind is NodeKind.LINK and not os.path.exists(node.location):
            self._search.broken_links.append(self._display_path(parts))
        is_folder_link = node.kind is NodeKind.LINK and os.path.isdir(node.location)
        if is_folder_link and _resolve_link(parts[:-1], node.link_target()) is None:
            raise FormatError("a symlink to a folder outside the tree was not followed; name it on its own")
        return super()._should_skip(node, parts)

    def _marks_an_item(self, file_name: str) -> bool:
        return is_skill_md(file_name) or (self._search.plugins and file_name == ROOT_MANIFEST)

    def _is_synced_plugin(self, folder: Node, parts: PathParts) -> bool:
        # Looking for the record of a sync is slow, so it is done only for a folder that looks like a plugin.
        may_be_plugin = not holds_skill(folder) and ("skills" in folder.children() or holds_manifest(folder))
        return may_be_plugin and self._search.is_synced(to_disk(self._display_path(parts)))

    def _link_scope(self, skill: Node, parts: PathParts) -> _LinkScope:
        assert isinstance(skill, DiskNode)
        ignored = self._search.rules_for(to_disk(self._display_path(parts)))
        return _CheckoutScope(skill, ignored or IgnoreRules(skill.location, top=self._top))


class _PackedFolderFinder(_Finder):
    """A finder that searches a ZIP as `_DiskFinder` would search the folder that the ZIP was made from."""

    def __init__(self, root: Node, root_path: str, root_name: str, limits: Limits, search: DiskSearch) -> None:
        super().__init__(root, root_path, root_name, limits, search)
        self._cache = ArchiveIgnoreCache(root)
        # A ZIP of a single folder is treated like naming that folder, so the folder itself is never ignored.
        entries = [name for name in root.children() if not is_clutter(name)]
        self._top: PathParts = (entries[0],) if len(entries) == 1 else ()
        self._ignored = ArchiveIgnoreRules(self._cache, self._top)
        self._ignored_from_root = ArchiveIgnoreRules(self._cache, ())

    def _should_skip(self, node: Node, parts: PathParts) -> bool:
        below = parts[len(self._top) :]
        if below and (reason := _ignore_reason(self._ignored, node, "/".join(below))):
            if _holds_any_skill(node):
                self._search.skipped.append(_left_out_message(reason, self._display_path(parts)))
            return True
        return super()._should_skip(node, parts)

    def _link_scope(self, skill: Node, parts: PathParts) -> _LinkScope:
        return _PackedFolderScope(self._cache, parts, self._ignored_from_root)


def _exported_plugins(folder: Node, parts: PathParts) -> dict[PathParts, bool]:
    """Read an export's list, so that each of its items comes back as the kind that it was."""
    listing = folder.children().get(EXPORT_LISTING)
    if listing is None or listing.kind is not NodeKind.FILE or listing.size > _MAX_LISTING_BYTES:
        return {}
    try:
        items = read_json_object(listing.chunks())["skills"]
        return {(*parts, *item["path"].split("/")): item["kind"] == "plugin" for item in items}
    except (AttributeError, KeyError, TypeError):
        return {}


def _ignore_reason(ignored: IgnoreRules, node: Node, path: str) -> str | None:
    reason = ignored.reason(path, node.kind is NodeKind.FOLDER)
    if reason is None and node.kind is NodeKind.FOLDER and holds_skill(node):
        return ignored.reason(f"{path}/{next(filter(is_skill_md, node.children()))}", False)
    return reason


def _holds_any_skill(folder: Node) -> bool:
    return holds_skill(folder) or any(map(_holds_any_skill, folder.children().values()))


def _left_out_message(reason: str, path: str) -> Message:
    return Message(LEFT_OUT, f"its skills were left out: {reason}. To take one, name its folder", path)


def _resolve_link(folder: PathParts, target: str) -> PathParts | None:
    """Return the path that `target` leads to from `folder`, or None if it is outside the root."""
    path = posixpath.normpath(posixpath.join(*folder, target))
    if path.startswith("/") or path.split("/")[0] == "..":
        return None
    return () if path == "." else tuple(path.split("/"))


@dataclass
class _FileCollector:
    """Collects the files of one skill, with a message for each that is left out or copied from a symlink."""

    skill: Node
    scope: _LinkScope
    limits: Limits
    is_plugin: bool = False
    files: list[File] = field(default_factory=list)
    messages: list[Message] = field(default_factory=list)
    # This counts symlinks and the entries behind them, which can multiply without adding a file.
    linked_entries: int = 0
    links_to_outside: list[str] = field(default_factory=list)

    def collect(self) -> None:
        self._add_folder(self.skill, self.scope.parts, "")

    def check_manifests(self) -> None:
        """Raise FormatError if the plugin's files have no manifest, or one names a symlink that leaves the folder."""
        if not manifest_files(self.files):
            raise FormatError("the plugin's manifest is missing, or an ignore rule leaves it out; put it back")
        links = set(self.links_to_outside)
        for manifest in read_manifests(self.files, self.limits) if links else ():
            for key, path in manifest.written_paths():
                on_the_way: Iterator[str] = accumulate(normalize_path(path).split("/"), posixpath.join)
                if not links.isdisjoint(on_the_way):
                    text = f"{key} names {path[:300]}, which a symlink leads out of the plugin's folder"
                    raise FormatError(f"{text}; put a copy of its target there", manifest.path)

    def _add_folder(self, folder: Node, folder_parts: PathParts, prefix: str, is_linked: bool = False) -> None:
        self.limits.check("path_depth", prefix.count("/"), "the path has too many levels", prefix)
        for name, node in sorted(folder.children().items()):
            path, parts, is_link = prefix + compose_unicode(name), (*folder_parts, name), node.kind is NodeKind.LINK
            self.linked_entries += is_linked or is_link
            self.limits.check("skill_files", self.linked_entries, "the skill has too many symlinks")
            if is_clutter(name):
                self._add_message("clutter", "left out: it is not part of the skill", path)
                continue
            if reason := self.scope.ignore_reason(parts, node.kind is NodeKind.FOLDER):
                self._add_message(LEFT_OUT, f"left out: {reason}", path)
                continue
            if is_link:
                node, parts = self._follow(parts, path)
                if self.is_plugin and parts == self.scope.parts:  # Codex's marketplaces reach a repository's top so.
                    self._add_message(LEFT_OUT, "left out: it is a symlink to the plugin itself", path)
                    continue
                self._check_target(node, parts, folder_parts, path)
            if node.kind is NodeKind.FOLDER:
                self._add_folder(node, parts, path + "/", is_linked or is_link)
            elif self.scope.is_link_as_text(parts):
                text = "git wrote this symlink as a line of text; clone with `-c core.symlinks=true`, or commit a copy"
                raise FormatError(text, path)
            elif node.kind is NodeKind.FILE:
                self._add_file(node, path)
            else:
                raise FormatError("not a regular file (a pipe, socket or device)", path)

    def _add_file(self, node: Node, path: str) -> None:
        self.files.append(File(path, node.size, node.executable, node.chunks))
        self.limits.check("skill_files", len(self.files), "the skill has too many files")
        folder, name = posixpath.split(path)
        if folder and is_skill_md(name) and not self.is_plugin:
            text = "a nested skill; it stays a file of this one. Name its folder to take it on its own too"
            self._add_message(NESTED_SKILL, text, path)

    def _follow(self, parts: PathParts, path: str) -> tuple[Node, PathParts]:
        for _ in range(_MAX_LINK_HOPS):
            is_inside = self.scope.inside_skill(parts) is not None
            node, depth = (self.skill, len(self.scope.parts)) if is_inside else (self.scope.root, 0)
            while depth < len(parts) and node.kind is not NodeKind.LINK:
                if node.kind is not NodeKind.FOLDER or parts[depth] not in node.children():
                    raise FormatError("the symlink points at nothing", path)
                node, depth = node.children()[parts[depth]], depth + 1
            if node.kind is not NodeKind.LINK:
                return node, parts
            target = _resolve_link(parts[: depth - 1], node.link_target())
            if target is None:
                raise FormatError(f"the symlink leaves {self.scope.noun}; put a copy of its target here", path)
            parts = target + parts[depth:]
        raise FormatError("the symlink leads round in a loop", path)

    def _check_target(self, target: Node, parts: PathParts, link_folder: PathParts, path: str) -> None:
        if parts in (link_folder[: len(parts)], self.scope.parts[: len(parts)]):
            raise FormatError("the symlink points at a folder that holds it", path)
        relative = posixpath.relpath("/" + "/".join(parts), "/" + "/".join(self.scope.parts))
        reason = self.scope.ignore_reason(parts, target.kind is NodeKind.FOLDER)
        if any(map(is_clutter, parts)):
            reason = "it belongs to version control or a file manager"
        elif target.kind is NodeKind.FILE and is_env_file(parts[-1]) and parts[-1] != posixpath.basename(path):
            reason = "it is a .env file"  # Under the link's name, the scan would not recognise it.
        if reason:
            raise FormatError(f"the symlink points at {relative}, which is left out: {reason}. Remove the link", path)
        if self.scope.inside_skill(parts) is None:
            self.links_to_outside.append(path)
        self._add_message("symlink", f"a symlink; taken as a copy of {relative}", path)

    def _add_message(self, code: str, text: str, path: str) -> None:
        self.messages.append(Message(code, text, path))
