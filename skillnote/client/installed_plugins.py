"""Finds the plugins that Claude Code and Codex have installed, and where in each one the skills are."""

from __future__ import annotations

import os
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from skillnote.client.agents import AGENTS
from skillnote.client.files import read_object

CLAUDE_MANIFEST = ".claude-plugin/plugin.json"
CODEX_MANIFESTS = (".codex-plugin/plugin.json", CLAUDE_MANIFEST)
CODEX_COMMANDS = ".codex-plugin/migrated-command-skills"  # Codex turns a plugin's commands into skills here.
ADDED_IN_CACHE = (CODEX_COMMANDS, ".in_use", ".orphaned_at")  # An agent adds these to its copy of a plugin.


class InstalledPlugin(NamedTuple):
    name: str
    root: str
    paths: dict[str, list[str]]  # This maps "skills", "commands" and "agents" to the places that hold them.
    marketplace: tuple[str, ...] = ()  # These are the marketplace's name and its source.
    id: str = ""  # The agent's plugin commands know an installed one by this.


def claude_code_settings(start: Path) -> list[Path]:
    """Return the files of settings that apply in `start`. A later one overrides an earlier one."""
    user_settings = AGENTS["claude-code"].home() / "settings.json"
    return [user_settings, start / ".claude/settings.json", start / ".claude/settings.local.json"]


def skills_folder_id(name: str) -> str:
    """Return the key under `enabledPlugins` of a plugin that Claude Code loads from a skills folder."""
    return f"{name}@skills-dir"


def enabled_in_claude_code(start: Path) -> dict[str, Any]:
    enabled = (_as_object(read_object(path).get("enabledPlugins")) for path in claude_code_settings(start))
    return {plugin_id: value for each in enabled for plugin_id, value in each.items()}


def claude_code_plugins(start: Path) -> Iterator[InstalledPlugin]:
    """Yield the plugins that are installed for `start`, and that no settings file switches off."""
    folder = Path(os.environ.get("CLAUDE_CODE_PLUGIN_CACHE_DIR") or AGENTS["claude-code"].home() / "plugins")
    marketplaces, enabled = read_object(folder / "known_marketplaces.json"), enabled_in_claude_code(start)
    for plugin_id, installs in _as_object(read_object(folder / "installed_plugins.json").get("plugins")).items():
        name, _, marketplace = plugin_id.partition("@")
        known = _as_object(marketplaces.get(marketplace))
        source, location = _as_object(known.get("source")), Path(str(known.get("installLocation")))
        for install in map(_as_object, _as_list(installs) if enabled.get(plugin_id) is not False else ()):
            if not enabled.get(plugin_id) and not start.is_relative_to(str(install.get("projectPath") or start)):
                continue
            entries = map(
                _as_object, _as_list(read_object(location / ".claude-plugin/marketplace.json").get("plugins"))
            )
            entry = next((entry for entry in entries if entry.get("name") == name), {})
            # A plugin of a marketplace on this disk runs from where it is, and not from its cached copy.
            is_in_place = source.get("source") == "directory" and isinstance(entry.get("source"), str)
            root = location / entry["source"] if is_in_place else Path(str(install.get("installPath")))
            sources = (str(source[key]) for key in ("repo", "url", "path") if key in source)
            plugin = claude_code_plugin(root, {**entry, "name": name})
            yield plugin._replace(marketplace=(marketplace, *sources)[:2], id=plugin_id)


def claude_code_plugin(root: Path, entry: dict[str, Any]) -> InstalledPlugin:
    """Return the plugin in `root`. Its marketplace's `entry` may declare the same things as its manifest."""
    manifest = read_object(root / CLAUDE_MANIFEST)
    paths = {
        kind: _paths(root, [kind, *_as_list(manifest.get(kind)), *_as_list(entry.get(kind))])
        for kind in ("skills", "commands", "agents")
    }
    if entry.get("skills") and not manifest:  # Several such entries may share one folder, and each takes only its own.
        paths["skills"] = _paths(root, _as_list(entry["skills"]))
    return InstalledPlugin(str(manifest.get("name") or entry["name"]), str(root), paths)


def codex_plugins(start: Path) -> Iterator[InstalledPlugin]:
    """Yield the installed plugins that are not switched off in the folder `start`."""
    from skillnote.client.codex_config import codex_home, read_options, read_tables

    marketplaces, options = read_tables("marketplaces"), cache(lambda: read_options(start))
    for root in sorted(codex_home().glob("plugins/cache/*/*/*/")):
        marketplace, name = root.parts[-3:-1]
        plugin_id = f"{name}@{marketplace}"
        if options().get(f"plugins.{plugin_id}.enabled") != "false":
            manifest = _codex_manifest(root)
            paths = {"skills": _paths(root, [*_as_list(manifest.get("skills") or "skills"), CODEX_COMMANDS])}
            source = marketplaces.get(marketplace, {}).get("source", "")
            yield InstalledPlugin(str(manifest.get("name") or name), str(root), paths, (marketplace, source), plugin_id)


def codex_plugin_among_skills(root: str) -> InstalledPlugin:
    """Codex puts a plugin's name before its skills even in a skills folder, though not that in a root manifest."""
    return InstalledPlugin(str(_codex_manifest(Path(root)).get("name") or ""), root, {})


def codex_marketplace(digest: str) -> str:
    """Return the name of the marketplace through which sync installs this version of a plugin."""
    return f"skillnote-{digest[:12]}"


def is_converted_command(path: str) -> bool:
    return f"/{CODEX_COMMANDS}/" in path.replace(os.sep, "/")


def _codex_manifest(root: Path) -> dict[str, Any]:
    return next(filter(None, (read_object(root / path) for path in CODEX_MANIFESTS)), {})


def _paths(root: Path, declared: list[Any]) -> list[str]:
    paths = (root / path for path in declared if isinstance(path, str))
    return list(dict.fromkeys(os.path.realpath(path) for path in paths if os.path.exists(path)))


def _as_object(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value] if value else []
