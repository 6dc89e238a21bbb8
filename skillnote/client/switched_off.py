"""Finds the required skills that are on disk, but that an agent's own settings keep from its model."""

from __future__ import annotations

from collections.abc import Collection
from pathlib import Path

from skillnote.client.agents import AGENTS
from skillnote.client.files import read_object
from skillnote.client.installed_plugins import claude_code_settings, skills_folder_id

_KEPT_FROM_MODEL = ("off", "user-invocable-only", False)  # The last is for a plugin.


def find_switched_off(agent: str, start: Path, names: Collection[str]) -> dict[str, str]:
    """Map each of `names` that is switched off for `agent` in the folder `start` to the file that says so."""
    if names and agent == "claude-code":
        return _off_in_claude_code(start, names)
    return _off_in_codex(names) if names and agent == "codex" else {}


def _off_in_claude_code(start: Path, names: Collection[str]) -> dict[str, str]:
    last_word: dict[tuple[str, str], tuple[object, Path]] = {}
    for path in claude_code_settings(start):
        settings = read_object(path)
        for setting, key_for in (("skillOverrides", str), ("enabledPlugins", skills_folder_id)):
            if isinstance(values := settings.get(setting), dict):
                last_word.update(
                    {(name, setting): (values[key], path) for name in names if (key := key_for(name)) in values}
                )
    return {name: str(path) for (name, _), (value, path) in last_word.items() if value in _KEPT_FROM_MODEL}


def _off_in_codex(names: Collection[str]) -> dict[str, str]:
    from skillnote.client.codex_config import codex_home, read_skill_settings

    settings, folder = read_skill_settings(), Path.home() / AGENTS["codex"].folder(for_user=True)
    off = (name for name in names if settings.is_enabled_for(name, str(folder / name)) is False)
    return dict.fromkeys(off, str(codex_home() / "config.toml"))
