"""Recognise the files that agents run or obey when a skill's folder is loaded as a plugin.

Claude Code loads a synced folder as a plugin as soon as it holds a manifest, without a marketplace or a prompt.
"""

from __future__ import annotations

import re
from collections.abc import Iterable

_MANIFEST = re.compile(r"(?:\.(?:claude|codex|cursor)-plugin/|\.plugin/|\.github/plugin/)?plugin\.json")
_PARTS = {
    _MANIFEST.pattern: "makes the folder a plugin, and can declare hooks and servers",
    r"(?:hooks/)?hooks\.json": "runs commands on the agent's events",
    r"\.?mcp\.json": "starts or connects to MCP servers",
    r"\.lsp\.json": "starts language servers",
    r"\.app\.json": "connects the agent to apps",
    r"monitors/monitors\.json": "runs commands in the background",
}
# Ordinary skills use these names too, so they count only beside a manifest.
_PARTS_BESIDE_A_MANIFEST = {
    r"bin/[^/]+": "is a command on the agent's PATH",
    r"settings\.json": "changes the agent's settings",
    r"agents/.+\.md": "adds a subagent",
    r"commands/.+\.md": "adds a slash command",
    r"output-styles/.+\.md": "can replace the agent's system prompt",
    r"workflows/.+\.[cm]?js": "adds a workflow that the agent runs",
}


def is_manifest(path: str) -> bool:
    return _MANIFEST.fullmatch(path.casefold()) is not None


def has_manifest(paths: Iterable[str]) -> bool:
    return any(is_manifest(path) for path in paths)


def plugin_part(path: str, is_plugin: bool = False) -> str | None:
    """Return what an agent does with this file, as a phrase to put after its path, or None if it does nothing.

    `is_plugin` is the result of `has_manifest` for the skill. Case is ignored, as it is on macOS and Windows disks.
    """
    parts = _PARTS | _PARTS_BESIDE_A_MANIFEST if is_plugin else _PARTS
    return next((effect for pattern, effect in parts.items() if re.fullmatch(pattern, path.casefold())), None)
