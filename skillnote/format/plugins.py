"""The kinds of part that a plugin can hold besides skills, and where agents look for each.

Claude Code loads a synced folder as a plugin as soon as it holds a manifest, without a marketplace or a prompt.
"""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import Enum
from typing import Any

_MANIFEST = re.compile(r"(?:\.(?:claude|codex|cursor)-plugin/|\.plugin/|\.github/plugin/)?plugin\.json")


class PartKind(Enum):
    HOOK = "hook"
    MCP_SERVER = "MCP server"
    SUBAGENT = "subagent"
    COMMAND = "slash command"
    LSP_SERVER = "language server"
    MONITOR = "monitor"
    APP = "app"
    PROGRAM = "program"
    WORKFLOW = "workflow"
    OUTPUT_STYLE = "output style"
    SETTING = "setting"
    UNREAD = "unread file"  # It may declare anything.


@dataclass(frozen=True)
class Place:
    key: str  # Under this key, a manifest has paths or the parts themselves.
    defaults: tuple[str, ...]  # These are JSON files that declare the parts, or folders if there are `endings`.
    effect: str  # What an agent does with such a file, as a phrase to put after its path.
    endings: tuple[str, ...] = ()  # Each file in the folder that has one of these is a part.


PLACES = {
    PartKind.COMMAND: Place("commands", ("commands",), "adds a slash command", (".md",)),
    PartKind.SUBAGENT: Place("agents", ("agents",), "adds a subagent", (".md",)),
    PartKind.HOOK: Place("hooks", ("hooks/hooks.json", "hooks.json"), "runs commands on the agent's events"),
    PartKind.MCP_SERVER: Place("mcpServers", (".mcp.json", "mcp.json"), "starts or connects to MCP servers"),
    PartKind.LSP_SERVER: Place("lspServers", (".lsp.json",), "starts language servers"),
    PartKind.MONITOR: Place("monitors", ("monitors/monitors.json",), "runs commands in the background"),
    PartKind.APP: Place("apps", (".app.json",), "connects the agent to apps"),
    PartKind.WORKFLOW: Place(
        "workflows", ("workflows",), "adds a workflow that the agent runs", (".js", ".cjs", ".mjs")
    ),
    PartKind.OUTPUT_STYLE: Place("outputStyles", ("output-styles",), "can replace the agent's system prompt", (".md",)),
    PartKind.SETTING: Place("settings", ("settings.json",), "changes the agent's settings"),
}
# No manifest can move the programs, so they have no key.
PROGRAMS_FOLDER, PROGRAM_EFFECT = "bin", "is a command on the agent's PATH"
# The keys of a manifest that hold a path, a list of paths, or the part itself.
PART_KEYS = ("skills", *(place.key for place in PLACES.values()), "themes")


def is_manifest(path: str) -> bool:
    return _MANIFEST.fullmatch(path.casefold()) is not None


def has_manifest(paths: Iterable[str]) -> bool:
    return any(is_manifest(path) for path in paths)


def manifest_sections(manifest: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """Yield each object that may have `PART_KEYS`.

    Claude Code keeps new keys under `experimental`, and Agent Plugins keeps each agent's own under `extensions`.
    """
    extensions = manifest.get("extensions")
    for top in (manifest, *(extensions.values() if isinstance(extensions, dict) else ())):
        if isinstance(top, dict):
            yield from (section for section in (top, top.get("experimental")) if isinstance(section, dict))


def plugin_part(path: str, is_plugin: bool = False) -> str | None:
    """Return what an agent does with this file, as a phrase to put after its path, or None if it does nothing.

    `is_plugin` is the result of `has_manifest` for the skill. Ordinary skills have such folders and a settings.json
    too, so those count only beside a manifest. Case is ignored, as it is on macOS and Windows disks.
    """
    path = path.casefold()
    if is_manifest(path):
        return "makes the folder a plugin, and can declare hooks and servers"
    for kind, place in PLACES.items():
        if not place.endings and path in place.defaults and (is_plugin or kind is not PartKind.SETTING):
            return place.effect
        if is_plugin and path.endswith(place.endings) and path.partition("/")[0] in place.defaults:
            return place.effect
    return PROGRAM_EFFECT if is_plugin and posixpath.dirname(path) == PROGRAMS_FOLDER else None
