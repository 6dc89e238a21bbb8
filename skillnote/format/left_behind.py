"""Name the parts of a plugin, such as hooks and MCP servers, that are left behind if only its skills are taken.

The folder is read where it lies, and may be broken in any way.
"""

from __future__ import annotations

import json
import posixpath
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from skillnote.format.budget import Budget
from skillnote.format.errors import FormatError, printable
from skillnote.format.limits import MIB
from skillnote.format.manifest import MANIFEST_PATHS
from skillnote.format.plugins import PLACES, PartKind, Place
from skillnote.format.tree import Node, NodeKind, find_node, readable_children

ANY_AGENTS_MANIFESTS = (
    *MANIFEST_PATHS,
    ".cursor-plugin/plugin.json",
    ".github/plugin/plugin.json",
    "gemini-extension.json",
)
MAX_SECONDS = 10
_MAX_NAMES = 20
_MAX_NAME_CHARS = 64


_LABELS = {
    PartKind.SUBAGENT: "subagents",
    PartKind.HOOK: "hooks",
    PartKind.MCP_SERVER: "MCP servers",
    PartKind.COMMAND: "commands",
    PartKind.LSP_SERVER: "LSP servers",
    PartKind.OUTPUT_STYLE: "output styles",
}


def describe_other_parts(folder: Node, entries: Sequence[dict[str, Any]], budget: Budget) -> str:
    """Return the names of a plugin's other parts, grouped by kind, or "" if it has none.

    `entries` are the plugin's entries in a marketplace, which may define parts too. Only names are returned, since a
    server's definition may hold a secret.
    """
    manifests = [*(_read_json(find_node(folder, path)) for path in ANY_AGENTS_MANIFESTS), *entries]
    descriptions = []
    for kind, label in _LABELS.items():
        place = PLACES[kind]
        values = [manifest.get(place.key) for manifest in manifests]
        declared = [source for value in values for source in (value if isinstance(value, list) else [value])]
        names = set()
        for source in (*place.defaults, *declared):
            budget.check()  # A manifest may name one large file or folder any number of times.
            names |= {name[:_MAX_NAME_CHARS] for name in _part_names(folder, place, source)}
        if names:
            more = f" and {len(names) - _MAX_NAMES:,} more" if len(names) > _MAX_NAMES else ""
            descriptions.append(f"{label} ({', '.join(sorted(names)[:_MAX_NAMES])}{more})")
    return printable("; ".join(descriptions))


def plugin_name(folder: Node) -> str:
    """Return the name that a manifest in `folder` gives, or "" if there is none."""
    names = (_read_json(find_node(folder, path)).get("name") for path in MANIFEST_PATHS)
    return next((name for name in names if isinstance(name, str)), "")


def _part_names(folder: Node, place: Place, source: Any) -> Iterator[str]:
    if isinstance(source, dict):
        if isinstance(definitions := source.get(place.key, source), dict):
            yield from (name for name, definition in definitions.items() if isinstance(definition, (dict, list)))
    elif isinstance(source, str) and (node := find_node(folder, source)):
        name = posixpath.basename(posixpath.normpath(source))
        if place.endings:
            yield from _document_names(node, name)
        elif definitions := _read_json(node):
            yield from _part_names(folder, place, definitions)
        elif node.kind is not NodeKind.FOLDER and node.size > len("{}\n"):
            yield name  # It cannot be read here, but an agent may well read it.


def _document_names(top: Node, top_name: str) -> Iterator[str]:
    stack = [(top_name, top)]
    while stack:
        name, node = stack.pop()
        stem, suffix = posixpath.splitext(name)
        if node.kind is NodeKind.FOLDER:
            stack += readable_children(node).items()
        elif suffix.lower() in (".md", ".toml") and stem.lower() not in ("readme", "skill"):
            yield stem.removesuffix(".agent")


def _read_json(node: Node | None) -> dict[str, Any]:
    if node is None or node.kind is not NodeKind.FILE or node.size > MIB:
        return {}
    return read_json_object(node.chunks())


def read_json_object(chunks: Iterable[bytes]) -> dict[str, Any]:
    try:
        document = json.loads(b"".join(chunks))
    except (FormatError, ValueError, RecursionError):
        return {}
    return document if isinstance(document, dict) else {}
