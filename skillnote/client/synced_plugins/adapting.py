"""Brings up to date all that is derived from a project's plugins. Call it whenever their folders have changed."""

from __future__ import annotations

import os
from collections.abc import Container, Mapping
from pathlib import Path

from skillnote.client.agents import AGENTS
from skillnote.client.project import Project
from skillnote.client.sync.state import SyncState
from skillnote.client.synced_plugins.codex import paths_to_ignore, update_codex
from skillnote.client.synced_plugins.contents import plugins_in
from skillnote.client.synced_plugins.notes import Notes
from skillnote.client.synced_plugins.writing_stand_ins import find_stand_ins, update_stand_ins


def adapt_plugins(
    project: Project,
    state: SyncState,
    served: Mapping[str, Container[str]],
    notes: Notes,
    may_change_tracked: bool = False,
) -> None:
    """`served` has the names that each agent should get, besides those that it has."""
    with notes.attempt("Codex's plugins could not be brought up to date"):
        update_codex(project, state, notes, may_change_tracked)
    update_stand_ins(project, state, served, notes)


def derived_paths(project: Project, state: SyncState) -> list[Path]:
    """Return what sync wrote in the project for its plugins, apart from their own folders."""
    return [*(stand_in.path for stand_in in find_stand_ins(project, state)), *paths_to_ignore(project)]


def running_digests(project: Project, state: SyncState) -> list[str]:
    """Return the digests of Claude Code's plugins that run something by themselves."""
    plugins = plugins_in(project, state, AGENTS["claude-code"].plugin_folder(project.is_user_scope))
    return sorted(plugin.copy.digest for plugin in plugins if plugin.runs_by_itself)


def skills_for_codex(project: Project, state: SyncState) -> dict[str, str]:
    """Map the real folder of each skill that Codex lists from a plugin's own folder to its `plugin:skill`."""
    plugins = plugins_in(project, state, AGENTS["codex"].plugin_folder(project.is_user_scope))
    return {
        os.path.realpath(plugin.path / folder): f"{plugin.name}:{name}"
        for plugin in plugins
        if plugin.is_loaded_by("codex")
        for name, folder in plugin.skills.items()
    }
