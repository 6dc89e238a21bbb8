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


def make_way(project: Project, state: SyncState, names: Container[str]) -> list[str]:
    """Remove the stand-ins that have the name of a skill which is to be installed. They come back under another."""
    in_the_way = (stand_in for stand_in in find_stand_ins(project, state) if stand_in.path.name in names)
    return [warning for stand_in in in_the_way for warning in _remove(project, stand_in)]


def update_stand_ins(project: Project, state: SyncState, served: Mapping[str, Container[str]]) -> list[str]:
    """Write, update and remove stand-ins, and return any warnings. `served` has the names for each agent."""
    existing = find_stand_ins(project, state)
    wanted: dict[tuple[Path, str], tuple[PluginFolder, str]] = {}
    for parent, plugin in _find_needs(project, state, served, existing):
        for name, skill_folder in plugin.skills.items():
            # The agent finds a SKILL.md at the top of a plugin that is in its skills folder.
            if skill_folder or plugin.path.parent != parent:
                wanted.setdefault((parent, f"{plugin.name}:{name}"), (plugin, skill_folder))
    warnings, kept = [], {}
    for stand_in in existing:
        if (key := (stand_in.path.parent, stand_in.skill_name)) in wanted and key not in kept:
            kept[key] = stand_in
            continue
        try:
            warnings += _remove(project, stand_in)
        except OSError as error:
            warnings.append(f"{stand_in.path} is no longer served, but could not be removed: {error}")
    for (parent, name), (plugin, skill_folder) in wanted.items():
        before = kept.get((parent, name))
        stand_in = StandIn(before.path if before else _free_path(parent, name), plugin.path, skill_folder)
        try:
            warnings += _write(project, stand_in, stand_in_files(stand_in, plugin.files), before)
        except (FormatError, OSError) as error:
            warnings.append(f"{stand_in.path} could not be written for {name}: {error}")
    return warnings


def _find_needs(
    project: Project, state: SyncState, served: Mapping[str, Container[str]], existing: list[StandIn]
) -> Iterator[tuple[Path, PluginFolder]]:
    """Yield each skills folder with a plugin that must have stand-ins there."""
    is_user_scope = project.is_user_scope
    plugins = {folder: plugins_in(project, state, folder) for folder in project.plugin_folders(AGENTS)}
    decided = set()
    for name, agent in AGENTS.items():
        folder = agent.plugin_folder(is_user_scope)
        for plugin in plugins[folder]:
            # Several agents share the store, so a copy there does not say that this one was synced for.
            if folder != PLUGIN_STORE or plugin.name in served.get(name, ()):
                if not plugin.is_loaded_by(name):
                    yield real_path(project.root / agent.folder(is_user_scope)), plugin
                elif folder != PLUGIN_STORE:
                    decided.add(plugin.path)
    # A stand-in that was written for another agent or by another project is kept up to date too.
    known = {plugin.path: plugin for in_folder in plugins.values() for plugin in in_folder}
    for parent, path in dict.fromkeys((each.path.parent, each.plugin) for each in existing):
        if path not in decided and has_content(path):
            yield parent, known.get(path) or PluginFolder(path)


def _free_path(parent: Path, skill_name: str) -> Path:
    name = slugify(skill_name)[: MAX_NAME_CHARS - _ROOM_FOR_NUMBER].rstrip("-")
    names = itertools.chain([name], (f"{name}-{number}" for number in itertools.count(2)))
    return next(parent / name for name in names if not os.path.lexists(parent / name))


def _write(project: Project, stand_in: StandIn, files: list[File], before: StandIn | None) -> list[str]:
    """Write the stand-in, unless the plugin still gives what was written last. An edit stays for that long."""
    digest, warnings = plain_digest(files), []
    if before and before.digest == digest and (before.path / "SKILL.md").is_file():
        return []
    if before and _is_edited(before):
        warnings = _remove(project, before)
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
    return warnings


def _remove(project: Project, stand_in: StandIn) -> list[str]:
    if _is_edited(stand_in):
        return [f"{stand_in.path} was edited here, so it is in {set_aside(project, stand_in.path)}"]
    filesystem.remove_folder(project, stand_in.path)
    return []


def _is_edited(stand_in: StandIn) -> bool:
    files, others = read_own_files(stand_in)
    try:
        return bool(others) or plain_digest(files) != stand_in.digest
    except FormatError:
        return True
