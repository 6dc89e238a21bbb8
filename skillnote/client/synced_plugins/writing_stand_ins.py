"""Keeps a project's stand-ins in step with its plugins' folders, without losing an edit of one."""

from __future__ import annotations

import itertools
import json
import os
from collections.abc import Container, Iterator, Mapping
from pathlib import Path

from skillnote.client.agents import AGENTS, PLUGIN_STORE
from skillnote.client.project import Project
from skillnote.client.sync import filesystem
from skillnote.client.sync.folders import has_content, plain_digest, real_path
from skillnote.client.sync.last_sync import load_approvals
from skillnote.client.sync.locations import set_aside
from skillnote.client.sync.state import SyncState
from skillnote.client.synced_plugins.contents import PluginFolder, plugins_in
from skillnote.client.synced_plugins.notes import Notes
from skillnote.client.synced_plugins.stand_ins import (
    RECORD_FILE,
    StandIn,
    read_own_files,
    read_stand_in,
    stand_in_files,
)
from skillnote.format.errors import FormatError
from skillnote.format.paths import MAX_NAME_CHARS, slugify
from skillnote.format.tree import File

_ROOM_FOR_NUMBER = 4


def find_stand_ins(project: Project, state: SyncState) -> list[StandIn]:
    """Return the stand-ins in the project's skills folders that lead to a plugin of its own."""
    folders = {real_path(project.root / folder): folder for folder in project.skills_folders(AGENTS)}
    if project.is_user_scope and (approvals := load_approvals(project)):  # An agent's home may have been moved.
        folders = {Path(path).parent: "" for path in approvals.stand_ins} | folders
    ours = {real_path(project.root / folder) for folder in (*project.plugin_folders(AGENTS), *state.installed)}
    stand_ins = []
    for parent, folder in folders.items():
        names = set(os.listdir(parent)) if os.path.isdir(parent) and os.access(parent, os.R_OK) else set()
        for name in sorted(names - state.installed.get(folder, {}).keys()):
            stand_in = read_stand_in(os.path.join(parent, name))
            if stand_in and stand_in.plugin.parent in ours and stand_in.path == parent / name:
                stand_ins.append(stand_in)
    return stand_ins


def make_way(project: Project, state: SyncState, names: Container[str], notes: Notes) -> None:
    """Remove the stand-ins that have the name of a skill which is to be installed. They come back under another."""
    for stand_in in find_stand_ins(project, state):
        if stand_in.path.name in names:
            with notes.attempt(f"{stand_in.path} could not be removed"):
                _remove(project, stand_in, notes)


def update_stand_ins(project: Project, state: SyncState, served: Mapping[str, Container[str]], notes: Notes) -> None:
    """Write, update and remove stand-ins. `served` has the names that each agent should get."""
    existing = find_stand_ins(project, state)
    plugins = {plugin.path: plugin for folder in state.installed for plugin in plugins_in(project, state, folder)}
    wanted: dict[tuple[Path, str], tuple[PluginFolder, str]] = {}
    for parent, plugin in _find_needs(project, plugins, served, existing):
        for name, skill_folder in plugin.skills.items():
            # The agent finds a SKILL.md at the top of a plugin that is in its skills folder.
            if skill_folder or plugin.path.parent != parent:
                wanted.setdefault((parent, f"{plugin.name}:{name}"), (plugin, skill_folder))
    kept = {}
    for stand_in in existing:
        is_for_another_project = stand_in.plugin not in plugins and has_content(stand_in.plugin)
        if (key := (stand_in.path.parent, stand_in.skill_name)) in wanted and key not in kept:
            kept[key] = stand_in
        elif not is_for_another_project:
            with notes.attempt(f"{stand_in.path} is no longer served, but could not be removed"):
                _remove(project, stand_in, notes)
    for (parent, name), (plugin, skill_folder) in wanted.items():
        before = kept.get((parent, name))
        stand_in = StandIn(before.path if before else _free_path(parent, name), plugin.path, skill_folder)
        with notes.attempt(f"{stand_in.path} could not be written for {name}"):
            _write(project, stand_in, stand_in_files(stand_in, plugin.files), before, notes)


def _find_needs(
    project: Project,
    plugins: Mapping[Path, PluginFolder],
    served: Mapping[str, Container[str]],
    existing: list[StandIn],
) -> Iterator[tuple[Path, PluginFolder]]:
    """Yield each skills folder with a plugin that must have stand-ins there."""
    is_user_scope, loaded_whole = project.is_user_scope, set()
    for name, agent in AGENTS.items() if plugins else ():
        folder = agent.plugin_folder(is_user_scope)
        real_folder, skills_folder = (real_path(project.root / at) for at in (folder, agent.folder(is_user_scope)))
        for plugin in (plugin for path, plugin in plugins.items() if path.parent == real_folder):
            if plugin.is_loaded_by(name):
                loaded_whole.add(plugin.path)
            # Several agents share the store, so a copy there does not say that this one was synced for.
            elif folder != PLUGIN_STORE or plugin.name in served.get(name, ()):
                yield skills_folder, plugin
    # Those that were written for an agent which is no longer named are kept up to date too.
    for parent, path in dict.fromkeys((each.path.parent, each.plugin) for each in existing):
        if path in plugins and path not in loaded_whole:
            yield parent, plugins[path]


def _free_path(parent: Path, skill_name: str) -> Path:
    name = slugify(skill_name)[: MAX_NAME_CHARS - _ROOM_FOR_NUMBER].rstrip("-")
    names = itertools.chain([name], (f"{name}-{number}" for number in itertools.count(2)))
    return next(parent / name for name in names if not os.path.lexists(parent / name))


def _write(project: Project, stand_in: StandIn, files: list[File], before: StandIn | None, notes: Notes) -> None:
    """Write the stand-in, unless the plugin still gives what was written last. An edit stays for that long."""
    digest = plain_digest(files)
    if before and before.digest == digest and (before.path / "SKILL.md").is_file():
        return
    if before and _is_edited(before):
        _remove(project, before, notes)
    record = {
        "plugin": stand_in.relative(stand_in.plugin),
        "skill": stand_in.skill_folder,
        "digest": digest,
        "paths": [file.path for file in files],
    }
    staged = filesystem.staging_folder(project) / stand_in.path.name
    try:
        filesystem.write_folder(staged, [*files, File.from_bytes(RECORD_FILE, json.dumps(record).encode())])
        filesystem.replace_folder(project, staged, stand_in.path)
    finally:
        filesystem.clear_staging(project, [stand_in.path.parent])


def _remove(project: Project, stand_in: StandIn, notes: Notes) -> None:
    if _is_edited(stand_in):
        notes.warnings.append(f"{stand_in.path} was edited here, so it is in {set_aside(project, stand_in.path)}")
    else:
        filesystem.remove_folder(project, stand_in.path)


def _is_edited(stand_in: StandIn) -> bool:
    files, others = read_own_files(stand_in)
    try:
        return bool(others) or plain_digest(files) != stand_in.digest
    except FormatError:
        return True
