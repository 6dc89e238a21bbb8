"""Find and read a plugin's manifests: Claude Code's, Codex's, and that of Agent Plugins."""

from __future__ import annotations

import codecs
import json
import posixpath
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, islice
from typing import Any

from skillnote.format.errors import FormatError, Message, printable
from skillnote.format.limits import DEFAULT_LIMITS, Limits
from skillnote.format.paths import SKILL_MD, compose_unicode, is_skill_name
from skillnote.format.plugins import PART_KEYS, manifest_sections
from skillnote.format.tree import File, Node, NodeKind, find_node

CLAUDE_MANIFEST, ROOT_MANIFEST = ".claude-plugin/plugin.json", "plugin.json"
# If a plugin has several, the first of these names it.
MANIFEST_PATHS = (CLAUDE_MANIFEST, ".codex-plugin/plugin.json", ROOT_MANIFEST)
_IMAGE_KEYS = ("icon", "composerIcon", "logo", "logoDark", "screenshots")
KNOWN_KEYS = frozenset(
    {
        *("name", "displayName", "version", "description", "author", "homepage", "repository", "license", "keywords"),
        *("dependencies", "userConfig", "channels", "experimental", "interface", "extensions", "icon"),
        *PART_KEYS,
    }
)
_AGENT_PLUGINS_SCHEMA = "agent-plugins.org/schemas/"
_USUAL_ENTRIES = {SKILL_MD, "skills", "agents", "commands", "hooks", "hooks.json", "mcp.json", ".mcp.json"}
_MAX_LINTED_PATHS = 1000
_ABSOLUTE = re.compile(r"[/~]|[A-Za-z][\w+.-]*:")
_VARIABLE = re.compile(r"\$[{(\w]|%\w+%")


@dataclass(frozen=True)
class PluginManifest:
    path: str
    name: str
    description: str
    values: dict[str, Any]

    def paths(self, key: str) -> list[str]:
        """Return the paths that `key` names, from the top of the plugin."""
        return [normalize_path(path) for named_by, path in self.written_paths() if named_by == key]

    def written_paths(self) -> Iterator[tuple[str, str]]:
        """Yield each path in the manifest as it is written, after its key."""
        sections = list(manifest_sections(self.values))
        interfaces = [section["interface"] for section in sections if isinstance(section.get("interface"), dict)]
        for section in (*sections, *interfaces):
            for key in (*PART_KEYS, *_IMAGE_KEYS):
                for path in _paths_in(key, section.get(key)):
                    may_be_remote = key == "mcpServers" or key in _IMAGE_KEYS
                    if not (may_be_remote and path.startswith("https://")):
                        yield key, path


def normalize_path(path: str) -> str:
    return compose_unicode(posixpath.normpath(path))


def find_manifest(paths: Iterable[str]) -> str | None:
    """Return the manifest among the paths of what is known to be a plugin."""
    present = set(paths)
    return next((path for path in MANIFEST_PATHS if path in present), None)


def holds_manifest(folder: Node) -> bool:
    for path in MANIFEST_PATHS:
        node = find_node(folder, path)
        if node is None or node.kind is NodeKind.FOLDER:
            continue
        if path != ROOT_MANIFEST:
            return True
        if node.kind is NodeKind.FILE:
            return _is_for_agents(File(path, node.size, False, node.chunks), folder.children())
    return False


def manifest_files(files: Iterable[File]) -> list[File]:
    """Return the manifests among the files, with the one that names the plugin first."""
    by_path = {file.path: file for file in files}
    top_names = (path.partition("/")[0] for path in by_path)
    if ROOT_MANIFEST in by_path and not _is_for_agents(by_path[ROOT_MANIFEST], top_names):
        del by_path[ROOT_MANIFEST]
    return [by_path[path] for path in MANIFEST_PATHS if path in by_path]


def _is_for_agents(file: File, neighbours: Iterable[str]) -> bool:
    """Return whether a root plugin.json is an agent's. Many other programs have a file of that name.

    It is if it names the schema of Agent Plugins. Without a schema, it must lie beside a plugin's parts, have a name,
    and have no key that agents do not know.
    """
    if file.size > DEFAULT_LIMITS.skill_md_bytes:
        return False
    try:
        content = file.read()
        values = json.loads(content)
    except FormatError:  # A file that cannot be read must not hide the skills beside it.
        return False
    except (ValueError, RecursionError):
        return _AGENT_PLUGINS_SCHEMA.encode() in content
    if not isinstance(values, dict):
        return False
    if "$schema" in values:
        return _AGENT_PLUGINS_SCHEMA in str(values["$schema"])
    has_our_keys = "name" in values and set(values) <= {*KNOWN_KEYS, "category", "tags"}
    return has_our_keys and not _USUAL_ENTRIES.isdisjoint(neighbours)


def read_manifests(files: Iterable[File], limits: Limits) -> list[PluginManifest]:
    """Return a plugin's manifests, of which the first names it. Raise FormatError if any of them is broken."""
    found = manifest_files(files)
    manifests = [read_manifest(file, limits) for file in found]
    if manifests and not is_skill_name(name := manifests[0].name):
        problem = f'the name "{name[:100]}" cannot be used' if name else "it has no name"
        raise FormatError(f"{problem}; give one of up to 64 of a-z and 0-9, with single hyphens", found[0].path)
    return manifests


def read_manifest(file: File, limits: Limits) -> PluginManifest:
    """Raise FormatError, with the file and the cause, if an agent could not use the manifest."""
    limits.check("skill_md_bytes", file.size, "the file is too large", file.path)
    values = _parse(file)
    for key in ("name", "description"):
        if not isinstance(values.get(key, ""), (str, type(None))):
            raise FormatError(f"the {key} must be text", file.path)
    for key in PART_KEYS:
        value = values.get(key) or []
        if not all(isinstance(item, (str, dict)) for item in (value if isinstance(value, list) else [value])):
            raise FormatError(f"{key} must be a path, an object, or a list of those", file.path)
    description = printable(" ".join((values.get("description") or "").split()))
    limits.check("description_chars", len(description), "the description is too long", file.path)
    manifest = PluginManifest(file.path, values.get("name") or "", description, values)
    for key, path in manifest.written_paths():
        if problem := _path_problem(path):
            raise FormatError(f"{key} names {path[:300]}, which {problem}", file.path)
    return manifest


def skill_files(files: Iterable[File], manifests: Sequence[PluginManifest]) -> Iterator[tuple[str, File]]:
    """Yield the name and the SKILL.md of each of a plugin's skills. Any other SKILL.md, such as a fixture, is none."""
    folders = {"skills", *(path for manifest in manifests for path in manifest.paths("skills"))}
    for file in files:
        folder, file_name = posixpath.split(file.path)
        if file_name == SKILL_MD and (not folder or {folder, posixpath.dirname(folder) or "."} & folders):
            yield posixpath.basename(folder) or manifests[0].name, file


def lint_manifests(manifests: Sequence[PluginManifest], files: Sequence[File]) -> Iterator[Message]:
    """Warn of what is harmless, but keeps some agent from loading the plugin or a part of it."""
    present = {".", *(path for file in files for path in accumulate(file.path.split("/"), posixpath.join))}
    marked = {file.path for file in manifest_files(files) if file.read().startswith(codecs.BOM_UTF8)}
    for manifest in manifests:
        texts = []
        if manifest.path in marked:
            texts.append("it starts with a byte order mark, which not every agent reads; save it without one")
        if manifest.name not in ("", manifests[0].name):
            texts.append(f"its name differs from {manifests[0].name}, which is the plugin's name here")
        for key, path in islice(manifest.written_paths(), _MAX_LINTED_PATHS):
            if normalize_path(path) not in present:
                texts.append(f"{key} names {path[:300]}, which is missing")
            elif key in PART_KEYS and not f"{path}/".startswith("./"):
                texts.append(f"{key} names {path[:300]}, which agents read only if it starts with ./")
        yield from (Message("manifest", text, manifest.path) for text in texts)


def _parse(file: File) -> dict[str, Any]:
    content = file.read()
    # A plugin's files are never rewritten, so what agents cannot decode is refused instead of repaired.
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) or b"\0" in content[:2]:
        raise FormatError("it is saved as UTF-16, which agents cannot read; save it as UTF-8", file.path)
    try:
        values = json.loads(content.decode("utf-8-sig"))
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise FormatError("it is not UTF-8; save it as UTF-8", file.path, line) from error
    except json.JSONDecodeError as error:
        raise FormatError(f"not valid JSON: {error.msg}", file.path, error.lineno) from error
    except (ValueError, RecursionError) as error:
        raise FormatError(f"not valid JSON: {error}", file.path) from error
    if not isinstance(values, dict):
        raise FormatError('a manifest is a JSON object, such as {"name": "my-plugin"}', file.path)
    return values


def _paths_in(key: str, value: object) -> Iterator[str]:
    if key == "commands" and isinstance(value, dict):
        value = [command.get("source") for command in value.values() if isinstance(command, dict)]
    return (item for item in (value if isinstance(value, list) else [value]) if isinstance(item, str))


def _path_problem(path: str) -> str | None:
    plain = posixpath.normpath(path.strip().replace("\\", "/"))
    if _ABSOLUTE.match(path.strip()) or plain.startswith("/") or plain.split("/")[0] == "..":
        return "is outside the plugin's folder"
    if _VARIABLE.search(path):
        return "has a variable, and so may be outside the plugin's folder; start it with ./ instead"
    if "\\" in path:
        return "has a backslash; write / instead"
    return None
