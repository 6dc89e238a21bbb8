"""List the skills in a fetched tree.

They are found as `push` finds them. An import also lists nested skills, finds each skill's licence, and reports the
parts of a plugin that it leaves out, such as hooks and MCP servers. A marketplace's list can make a plugin of a folder.
"""

import posixpath
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from pathlib import PurePosixPath

from django.conf import settings

from apps.imports.fetch.errors import FolderNotFound, UpstreamTooLarge
from apps.imports.fetch.git_objects import GitNode
from apps.imports.fetch.marketplace import ListedPlugins, PluginEntries
from skillnote.format.budget import Budget, OverBudget
from skillnote.format.errors import FormatError, LimitError, Message, printable, with_location
from skillnote.format.find import FoundSkill, find_in_tree, holds_skill
from skillnote.format.left_behind import ANY_AGENTS_MANIFESTS, MAX_SECONDS, describe_other_parts, plugin_name
from skillnote.format.manifest import holds_manifest
from skillnote.format.paths import is_clutter
from skillnote.format.siblings import Siblings
from skillnote.format.tree import Node, NodeKind, find_node, readable_children

_LICENCE_FILE = re.compile(r"(?:licen[cs]e|copying)(?:\.(?:md|txt))?", re.I)
_SUBMODULE = "a git submodule, whose files are not fetched; import its repository on its own"


@dataclass(frozen=True)
class FetchedSkill:
    """One skill in a source. If it could not be read, `found.error` gives the reason."""

    found: FoundSkill
    nested_in: str = ""
    is_in_plugin: bool = False  # It is nested in a plugin that is taken whole.
    licence: str = ""  # This comes from the nearest licence file.
    url: str = ""  # `url` and `sha` are set for a skill that a marketplace keeps in another repository.
    sha: str = ""
    is_unreachable: bool = False  # Only the fetch failed, so the skill may well still exist.
    plugin_note: str = ""  # This says which parts of the skill's plugin are not imported.
    plugin_name: str = ""  # That of the plugin in whose `skills` folder it lies.
    siblings: Siblings | None = None

    @property
    def path(self) -> str:
        return printable(self.found.path)

    @classmethod
    def unreachable(cls, path: str, error: Exception) -> "FetchedSkill":
        return cls(FoundSkill(path, error=FormatError(str(error))), is_unreachable=True)


@dataclass
class SkillListing:
    items: list[FetchedSkill] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    splits_plugins: bool = False  # It leaves out parts of a plugin that could have been taken whole.


def list_skills(
    root: Node, subpath: str, root_name: str, entries: PluginEntries | None = None, plugins: bool = False
) -> SkillListing:
    """List the skills under `subpath`. Paths are relative to `root`, and symlinks may point anywhere in it."""
    top, result = get_node(root, subpath), SkillListing()
    try:
        found = find_in_tree(root, "", root_name, settings.LIMITS, PurePosixPath(subpath).parts, plugins)
    except LimitError as error:
        raise UpstreamTooLarge(f"The source has {error}. Import it a folder at a time.") from error
    except FormatError as error:
        found = []
        result.warnings.append(str(error))
    listed = ListedPlugins(root, found)
    if plugins and entries:
        listed.add(entries)
        result.warnings = [] if listed.found else result.warnings
    owners = {path: owner for path, owner in listed.skill_owners.items() if _is_skill(listed.found.get(path))}
    found = [item for item in listed.found.values() if item.path not in owners]
    nested = [(listed.found[path], owner) for path, owner in owners.items()]
    outermost, whole = set(listed.found), {item.path for item in found if item.is_plugin}
    submodules: list[str] = []
    folders: list[tuple[str, Node]] = []
    for path, node, outer in _walk(top, subpath or ".", outermost):
        if isinstance(node, GitNode) and node.is_submodule:
            submodules.append(path)
        elif node.kind is NodeKind.LINK and not outer and _link_leaves_folder(path, node, subpath):
            result.warnings.append(with_location("a symlink that leaves the folder was not followed", path, None))
        elif node.kind is NodeKind.FOLDER and not outer:
            folders.append((path, node))
        elif path not in outermost and _holds_skill(node) and len(nested) < settings.LIMITS.import_skills:
            nested.append((_find_nested_skill(root, path), outer))
    result.warnings += [with_location(_SUBMODULE, path, None) for path in submodules]
    try:
        taken_whole = {*outermost, *listed.folders.values()}
        notes = _plugin_notes(root, subpath, folders, taken_whole, entries or {})
    except OverBudget:
        notes = {}
        result.warnings.append("only a plugin's skills are imported, and the other parts are too many to list")
    result.splits_plugins = any(path in (entries or {}) or holds_manifest(get_node(root, path)) for path in notes)
    with_skills_folder = ((path, node) for path, node in folders if "skills" in readable_children(node))
    plugin_names = {posixpath.normpath(f"{path}/skills"): plugin_name(node) for path, node in with_skills_folder}
    licences: dict[str, str] = {}
    for skill, outer in [*((skill, "") for skill in found), *nested]:
        folder = listed.folders.get(skill.path, skill.path)
        licence = _nearest_licence(root, folder, licences) if skill.error is None else ""
        note = next((notes[str(path)] for path in PurePosixPath(skill.path).parents if str(path) in notes), "")
        skill = _with_submodule_messages(skill, folder, submodules)
        is_in_plugin = outer in whole or outer in owners
        item = FetchedSkill(skill, printable(outer), is_in_plugin, licence, plugin_note=note)
        result.items.append(replace(item, plugin_name=plugin_names.get(posixpath.dirname(folder), "")))
    with_skills = {item.plugin_note for item in result.items}
    result.warnings += [notes[path] for path, _ in folders if path in notes and notes[path] not in with_skills]
    return result


def get_node(root: Node, path: str) -> Node:
    node = root
    for part in PurePosixPath(path).parts:
        if node.kind is not NodeKind.FOLDER or part not in node.children():
            raise FolderNotFound(f"The source has no folder {path}.")
        node = node.children()[part]
    return node


def _walk(top: Node, top_path: str, skills: set[str]) -> Iterator[tuple[str, Node, str]]:
    """Yield the path and node of each folder and symlink, with the path of the nearest of `skills` that holds it."""
    stack = [(top_path, top, "")]
    while stack:
        path, node, outer = stack.pop()
        yield path, node, outer
        stack += (
            (posixpath.normpath(f"{path}/{name}"), child, path if path in skills else outer)
            for name, child in sorted(readable_children(node).items(), reverse=True)
            if child.kind is not NodeKind.FILE and not is_clutter(name)
        )


def _is_skill(found: FoundSkill | None) -> bool:
    return found is not None and not found.is_plugin


def _holds_skill(node: Node) -> bool:
    try:
        return node.kind is NodeKind.FOLDER and holds_skill(node)
    except FormatError:
        return False


def _link_leaves_folder(path: str, link: Node, subpath: str) -> bool:
    try:
        target = posixpath.normpath(posixpath.join(posixpath.dirname(path), link.link_target()))
    except FormatError:
        return True
    return not f"{target}/".startswith(f"{subpath}/") if subpath else f"{target}/".startswith(("/", "../"))


def _find_nested_skill(root: Node, path: str) -> FoundSkill:
    try:
        return find_in_tree(root, "", "", settings.LIMITS, PurePosixPath(path).parts)[0]
    except FormatError as error:
        return FoundSkill(path, error=error)


def _with_submodule_messages(found: FoundSkill, folder: str, submodules: list[str]) -> FoundSkill:
    prefix = "" if folder == "." else f"{folder}/"
    inside = (path.removeprefix(prefix) for path in submodules if path.startswith(prefix))
    return replace(found, messages=(*found.messages, *(Message("submodule", _SUBMODULE, path) for path in inside)))


def _nearest_licence(root: Node, path: str, cache: dict[str, str]) -> str:
    """Return the title and path of the nearest licence file."""
    if path not in cache:
        files = get_node(root, path).children()
        names = (name for name in files if _LICENCE_FILE.fullmatch(name) and files[name].kind is NodeKind.FILE)
        if name := next(names, None):
            cache[path] = printable(f"{_licence_title(files[name])} ({posixpath.normpath(f'{path}/{name}')})")
        else:
            cache[path] = "" if path == "." else _nearest_licence(root, posixpath.dirname(path) or ".", cache)
    return cache[path]


def _licence_title(file: Node) -> str:
    try:
        text = next(file.chunks(), b"")[:1000].decode(errors="replace")
    except FormatError:
        text = ""
    return next((line.strip("# \t")[:80] for line in text.splitlines() if line.strip("# \t")), "See the file")


def _plugin_notes(
    root: Node, subpath: str, folders: list[tuple[str, Node]], skills: Collection[str], entries: PluginEntries
) -> dict[str, str]:
    """Return a note on each plugin's parts that are left out, by folder. A plugin that is a skill is imported whole."""
    above = [(str(path), get_node(root, str(path))) for path in PurePosixPath(subpath).parents]
    # A plugin needs no manifest, so any folder that holds a `skills` folder may be one.
    parents = {str(path.parent) for skill in skills for path in PurePosixPath(skill).parents if path.name == "skills"}
    notes, budget = {}, Budget(MAX_SECONDS)
    for path, node in [*above, *folders]:
        is_plugin = path not in skills and (path in entries or path in parents or _has_plugin_manifest(path, node))
        if is_plugin and (parts := describe_other_parts(node, entries.get(path, ()), budget)):
            where = "" if path == "." else f"{printable(path)}: "
            notes[path] = f"{where}only a plugin's skills are imported, so these are left out: {parts}"
    return notes


def _has_plugin_manifest(path: str, folder: Node) -> bool:
    """Return whether the folder is a plugin. A folder such as .claude-plugin only holds its parent's manifest."""
    in_folders = (name for name in ANY_AGENTS_MANIFESTS if "/" in name)
    is_manifest_folder = any(f"/{path}/plugin.json".endswith(f"/{name}") for name in in_folders)
    return not is_manifest_folder and any(find_node(folder, name) for name in ANY_AGENTS_MANIFESTS)
