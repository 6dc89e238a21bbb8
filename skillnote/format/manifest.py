"""Find and read a plugin's manifest."""

from __future__ import annotations

import json
import posixpath
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from skillnote.format.errors import FormatError
from skillnote.format.limits import Limits
from skillnote.format.paths import is_skill_name
from skillnote.format.tree import File

# If a plugin has several, the first of these names it.
MANIFEST_PATHS = (".claude-plugin/plugin.json", ".codex-plugin/plugin.json", "plugin.json")
# These keys hold a path, a list of paths, or the part itself.
_PATH_KEYS = ("skills", "commands", "agents", "hooks", "mcpServers", "lspServers", "outputStyles", "apps")


@dataclass(frozen=True)
class PluginManifest:
    path: str
    name: str
    description: str
    values: dict[str, Any]

    def paths(self, key: str) -> list[str]:
        """Return the paths that `key` names, from the top of the plugin."""
        return [posixpath.normpath(path) for path in _written_paths(self.values.get(key))]


def find_manifest(paths: Iterable[str]) -> str | None:
    present = set(paths)
    return next((path for path in MANIFEST_PATHS if path in present), None)


def read_manifest(file: File, limits: Limits) -> PluginManifest:
    """Raise FormatError, with the file and the cause, if an agent could not use the manifest."""
    limits.check("skill_md_bytes", file.size, "the file is too large", file.path)
    try:
        values = json.loads(file.read())
    except json.JSONDecodeError as error:
        raise FormatError(f"not valid JSON: {error.msg}", file.path, error.lineno) from error
    except (ValueError, RecursionError) as error:
        raise FormatError(f"not valid JSON: {error}", file.path) from error
    if not isinstance(values, dict):
        raise FormatError('a manifest is a JSON object, such as {"name": "my-plugin"}', file.path)
    name, description = values.get("name"), values.get("description", "")
    if not isinstance(name, str) or not is_skill_name(name):
        raise FormatError("it needs a name of up to 64 characters, in a-z, 0-9 and hyphens", file.path)
    if not isinstance(description, str):
        raise FormatError("the description must be text", file.path)
    limits.check("description_chars", len(description), "the description is too long", file.path)
    manifest = PluginManifest(file.path, name, description.strip(), values)
    for key in _PATH_KEYS:
        for path in manifest.paths(key):
            if path.startswith("/") or path.split("/")[0] == "..":
                raise FormatError(f"{key} names {path}, which is outside the plugin's folder", file.path)
    return manifest


def _written_paths(value: object) -> Iterator[str]:
    return (item for item in (value if isinstance(value, list) else [value]) if isinstance(item, str))
