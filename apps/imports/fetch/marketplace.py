"""Read a marketplace's list, and find the plugins that only the list reveals.

A plugin needs no manifest of its own, since its entry in the list can stand for one. It may also lie inside another
plugin, as when the repository's top is one too.
"""

import json
import posixpath
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import PurePosixPath
from typing import Any

from django.conf import settings

from apps.imports.fetch.errors import UpstreamTooLarge
from apps.imports.fetch.session import check_limit
from skillnote.format.budget import Budget, OverBudget
from skillnote.format.errors import FormatError, Message, printable
from skillnote.format.find import NESTED_SKILL, FoundSkill, collect_folder, find_in_tree
from skillnote.format.left_behind import MAX_SECONDS, describe_other_parts
from skillnote.format.manifest import (
    CLAUDE_MANIFEST,
    KNOWN_KEYS,
    PluginManifest,
    holds_manifest,
)
from skillnote.format.paths import is_skill_md
from skillnote.format.plugins import PART_KEYS
from skillnote.format.tree import File, Node, NodeKind, find_node, readable_children

MARKETPLACE_PATHS = (
    ".claude-plugin/marketplace.json",
    ".agents/plugins/marketplace.json",
    ".cursor-plugin/marketplace.json",
    ".github/plugin/marketplace.json",
)
MAX_JSON_BYTES = 16 * 1024 * 1024
# Any number of entries may name one folder, and each becomes a plugin with that folder's files.
_MAX_LISTED_FILES = 2_000_000

Entry = dict[str, Any]
PluginEntries = Mapping[str, Sequence[Entry]]  # This maps a plugin's folder to its entries in a marketplace.


def find_marketplace(top: Node) -> dict[str, Any] | str | None:
    """Return the marketplace's manifest, or a warning if it is invalid, or None if there is none."""
    for path in MARKETPLACE_PATHS:
        node = find_node(top, path)
        if node and node.kind is NodeKind.FILE:
            try:
                return _read_marketplace(node)
            except (FormatError, ValueError, RecursionError) as error:
                return f"{path}: not a valid marketplace, so only the repository's own skills are found ({error})"
    return None


def _read_marketplace(file: Node) -> dict[str, Any]:
    if file.size > MAX_JSON_BYTES:
        raise FormatError("the file is too large")
    manifest = json.loads(b"".join(file.chunks()))
    if not (isinstance(manifest, dict) and isinstance(manifest.get("plugins"), list)):
        raise FormatError("it has no list of plugins")
    return manifest


def local_plugins(manifest: dict[str, Any], subpath: str) -> PluginEntries:
    """Return the entries of the plugins beside the marketplace, by folder. Bare names lie under `pluginRoot`."""
    entries = defaultdict(list)
    for plugin in manifest["plugins"]:
        if isinstance(plugin, dict) and is_local(source := plugin.get("source")):
            path = text_field(plugin, "source") or text_field(source, "path")
            base = "" if path.startswith(".") else text_field(manifest.get("metadata"), "pluginRoot")
            entries[posixpath.normpath(posixpath.join(subpath, base, path))].append(plugin)
    return entries


def entries_in_archive(root: Node, subpath: str) -> PluginEntries:
    """Return the local entries of a marketplace at `subpath`, or in the one folder that wraps an archive."""
    top = _get_folder(root, subpath or ".")
    names = list(readable_children(top)) if top else []
    for path in (subpath, *(posixpath.join(subpath, name) for name in names if len(names) == 1)):
        folder = _get_folder(root, path or ".")
        if folder and isinstance(manifest := find_marketplace(folder), dict):
            return local_plugins(manifest, path)
    return {}


def is_local(source: Any) -> bool:
    return isinstance(source, str) or (isinstance(source, dict) and source.get("source") == "local")


def text_field(fields: Any, key: str) -> str:
    value = fields.get(key) if isinstance(fields, dict) else None
    return printable(value[:2000]) if isinstance(value, str) else ""


class ListedPlugins:
    """Adds to what a search found the plugins that a marketplace lists."""

    def __init__(self, root: Node, found: Sequence[FoundSkill]) -> None:
        self._root, self._budget, self._file_count = root, Budget(MAX_SECONDS), 0
        self.found = {item.path: item for item in found}
        self.folders: dict[str, str] = {}  # Plugins that share a folder have paths of their own, which this undoes.
        self.skill_owners: dict[str, str] = {}  # This maps the folder of a skill to the added plugin that has it.

    def add(self, entries: PluginEntries) -> None:
        check_limit("import_skills", sum(map(len, entries.values())), "The marketplace lists too many plugins")
        for path, listed in entries.items():
            folder = _get_folder(self._root, path)
            if folder is None:
                error = FormatError("the marketplace lists a plugin here, but the source has no such folder")
                self.found[path] = FoundSkill(path, error=error, is_plugin=True)
            elif holds_manifest(folder):
                self._add_with_manifest(path, listed)
            elif readable_children(folder) and not _wraps_a_plugin(folder):
                self._add_without_manifest(path, folder, listed)
        size = sum(file.size for item in self.found.values() for file in item.files)
        check_limit("import_bytes", size, "The marketplace's plugins are too large")

    def _add_with_manifest(self, path: str, entries: Sequence[Entry]) -> None:
        plugin = self.found.get(path)
        if plugin is None:
            [plugin] = find_in_tree(self._root, "", "", settings.LIMITS, PurePosixPath(path).parts, plugins=True)
        inline = [key for key in PART_KEYS if any(isinstance(entry.get(key), dict) for entry in entries)]
        if inline:
            text = f"the marketplace's entry also defines {', '.join(inline)}; only the plugin's own files are taken"
            plugin = replace(plugin, messages=(*plugin.messages, Message("entry-parts", text)))
        self.found[path] = plugin

    def _add_without_manifest(self, path: str, folder: Node, entries: Sequence[Entry]) -> None:
        # At a marketplace's top, the entries share the skills out. Elsewhere an entry adds to those in `skills`.
        is_shared = any(find_node(folder, name) for name in MARKETPLACE_PATHS)
        wanted = [entry for entry in entries if not self._is_plain_skill(folder, entry, is_shared)]
        if not wanted:
            return
        whole = collect_folder(self._root, settings.LIMITS, PurePosixPath(path).parts)
        whole = replace(whole, messages=tuple(message for message in whole.messages if message.code != NESTED_SKILL))
        skills = _skills_by_file(whole.files)
        for entry in wanted:
            self._file_count += len(whole.files)
            if self._file_count > _MAX_LISTED_FILES:
                raise UpstreamTooLarge("Too many of the marketplace's plugins share one large folder.")
            name = text_field(entry, "name")[:200]
            own_path = f"{path}#{name}" if is_shared or len(entries) > 1 else path
            listed = set(_listed_skills(entry)) if is_shared else set()
            left = {skill for skill in set(skills.values()) if listed and not _is_under(skill, listed)}
            files = [file for file in whole.files if skills.get(file.path) not in left]
            self.found[own_path] = _with_manifest(replace(whole, path=own_path, files=tuple(files)), entry)
            self.folders[own_path] = path
            for skill in set(skills.values()) - left if not whole.error else ():
                self.skill_owners.setdefault(posixpath.normpath(f"{path}/{skill}"), own_path)

    def _is_plain_skill(self, folder: Node, entry: Entry, is_shared: bool) -> bool:
        """Return whether the entry is one skill and no more. That skill is whole as it is, and needs no manifest."""
        listed = _listed_skills(entry)
        skill = find_node(folder, listed[0]) if is_shared and len(listed) == 1 else None
        is_one_skill = any(is_skill_md(name) for node in (folder, skill) if node for name in readable_children(node))
        try:
            return is_one_skill and not describe_other_parts(folder, [entry], self._budget)
        except OverBudget as error:
            raise UpstreamTooLarge("The marketplace's entries name too many parts to read.") from error


def _get_folder(root: Node, path: str) -> Node | None:
    return root if path == "." else find_node(root, path)


def _wraps_a_plugin(folder: Node) -> bool:
    children = list(readable_children(folder).values())
    return len(children) == 1 and holds_manifest(children[0])


def _listed_skills(entry: Entry) -> list[str]:
    return PluginManifest(CLAUDE_MANIFEST, "", "", entry).paths("skills")


def _skills_by_file(files: Sequence[File]) -> dict[str, str]:
    """Map the path of each file that lies in a skill to the folder of the outermost such skill."""
    folders = {posixpath.dirname(file.path) for file in files if is_skill_md(posixpath.basename(file.path))}
    return {file.path: folder for file in files for folder in _parents(file.path) if folder in folders}


def _parents(path: str) -> Iterator[str]:
    """Yield the folders above `path`, innermost first."""
    while path := posixpath.dirname(path):
        yield path


def _is_under(skill: str, listed: set[str]) -> bool:
    return not listed.isdisjoint([skill, *_parents(skill), "."])


def _with_manifest(plugin: FoundSkill, entry: Entry) -> FoundSkill:
    """Agents load a folder as a plugin only if it has a manifest. The entry's source may hold secrets, and is left."""
    values = {key: value for key, value in entry.items() if key in KNOWN_KEYS}
    manifest = File.from_bytes(CLAUDE_MANIFEST, f"{json.dumps(values, indent=2)}\n".encode())
    message = Message("manifest-added", "made from the marketplace's entry, as the plugin has none", CLAUDE_MANIFEST)
    files, messages = (manifest, *plugin.files), (message, *plugin.messages)
    return replace(plugin, files=files, messages=messages, folder="", is_plugin=True)
