"""Keeps a project's index up to date.

Each sync lists what it delivered, and reads the few skills that changed. To read hundreds would double the time of a
first sync, even where no agent runs. That is left to the hooks' background process, or to the first reader.
"""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from skillnote.client.discovery import synced_roots
from skillnote.client.files import fingerprint, private_folder
from skillnote.client.project import Project
from skillnote.client.suggestions import INDEX_FOLDER, index_path, soundness_marker
from skillnote.client.suggestions.index import Copies, Version, add_entries, list_versions, unread_versions

if TYPE_CHECKING:
    from skillnote.client.sync.manifest import Manifest
    from skillnote.client.sync.state import InstalledCopy, SyncState

MAX_READ_BY_SYNC = 50
_MAX_READ_AT_ONCE = 2000  # This takes a few seconds. The next call goes on from there.


def update_index(project: Project, state: SyncState, manifest: Manifest) -> None:
    """List the copies that hold just what the server has now named. An edited copy is left out."""
    from skillnote.client.sync.folders import is_unedited
    from skillnote.format.paths import to_disk

    real_folders = {folder: os.path.realpath(project.root / folder) for folder in state.installed}
    wanted: dict[Version, Copies] = {}
    plugins: dict[Path, InstalledCopy] = {}
    for folder, name, copy in state.copies():
        place, named = os.path.join(real_folders[folder], name), manifest.skills.get(name)
        if not (named and named.digest == copy.digest and (copy.stamp or is_unedited(Path(place), copy))):
            continue
        if copy.is_plugin:
            plugins[Path(place)] = copy
        else:
            wanted.setdefault(Version(name, copy.digest), {})[place] = str(copy.stamp), [*map(to_disk, copy.left_out)]
    for version, folder_path, skipped in _skills_of_plugins(project, state, plugins) if plugins else ():
        wanted.setdefault(version, {})[str(folder_path)] = fingerprint(folder_path, [""], skipped), skipped
    path = index_path(project.root)
    if not path.exists():
        _delete_unused_indexes()
    if list_versions(path, wanted) <= MAX_READ_BY_SYNC:
        complete_index(path)
    if not soundness_marker(path).exists():
        soundness_marker(path).touch()


def _skills_of_plugins(
    project: Project, state: SyncState, plugins: Mapping[Path, InstalledCopy]
) -> Iterator[tuple[Version, Path, list[str]]]:
    """Yield each copy of a plugin's skill, with the left-out paths in it. A stand-in is one more copy."""
    from skillnote.client.sync.folders import real_path
    from skillnote.client.synced_plugins.contents import PluginFolder
    from skillnote.client.synced_plugins.stand_ins import matches_plugin
    from skillnote.client.synced_plugins.writing_stand_ins import find_stand_ins

    for path, copy in plugins.items():
        left_out = [str(real_path(path) / each) for each in copy.left_out]
        for name, folder in PluginFolder(path, copy).skills.items():
            yield Version(f"{path.name}:{name}", copy.digest), real_path(path / folder), left_out
    for stand_in in find_stand_ins(project, state):
        if stand_in.plugin in plugins and matches_plugin(stand_in):
            yield Version(stand_in.skill_name, plugins[stand_in.plugin].digest), stand_in.path, []


def complete_index(path: Path) -> None:
    """Read the skills that a sync only listed."""
    if unread := unread_versions(path):
        from skillnote.client.suggestions.reading import read_any_copy

        some = islice(unread.items(), _MAX_READ_AT_ONCE)
        add_entries(path, {version: read_any_copy(version.name, copies) for version, copies in some})


def _delete_unused_indexes() -> None:
    in_use = {index_path(root).stem for root in synced_roots()}
    for path in private_folder(INDEX_FOLDER).iterdir():
        if path.stem not in in_use:
            path.unlink(missing_ok=True)
