"""Finds where a project's skills really are, and moves them to where no agent loads them.

Links and mounts can make several agents' paths, and several projects, lead to one folder. A skill that must not be
loaded, but must not be lost either, goes to one of two places under `.skillnote/`: `set-aside/` until the user deletes
it, or `offline/` until the next successful sync.
"""

from __future__ import annotations

import os
import re
import shutil
import tempfile
import time
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path

from skillnote.client.agents import AGENTS
from skillnote.client.console import CommandError
from skillnote.client.discovery import folder_identity, record_skills_folders, roots_sharing_with
from skillnote.client.files import folder_lock
from skillnote.client.notices import save_untold
from skillnote.client.project import Project, read_project
from skillnote.client.retired import note_retired
from skillnote.client.server import Server
from skillnote.client.sync.filesystem import move_folder
from skillnote.client.sync.folders import has_content, is_link, is_real_folder, real_path
from skillnote.client.sync.gitignore import is_tracked
from skillnote.client.sync.last_sync import seconds_offline
from skillnote.client.sync.lockfile import expected_manifest
from skillnote.client.sync.manifest import ManifestEntry
from skillnote.client.sync.state import InstalledCopy, SyncState, load_state, wait_for_lock
from skillnote.client.synced_plugins.notes import Notes


@dataclass(eq=False)
class SkillLocation:
    """One skill's real folder, which sync handles once, however many paths lead to it."""

    name: str
    path: Path
    key: Hashable
    folders: list[str] = field(default_factory=list)  # In these skills folders, `name` leads to `path`.
    # If `path` is the user's own folder, sync may remove only these links to it.
    links: list[Path] = field(default_factory=list)
    sharers: list[tuple[SharingProject, InstalledCopy]] = field(default_factory=list)

    @property
    def project_path(self) -> str:
        return f"{self.folders[0]}/{self.name}"


class SharingProject:
    """Another project that syncs into one of this project's folders."""

    def __init__(self, project: Project) -> None:
        self.project, self.state = project, load_state(project)

    @cached_property
    def wanted(self) -> Mapping[str, ManifestEntry]:
        """The skills that it asks for, or none if its server does not answer, because any might be withdrawn."""
        try:
            return expected_manifest(Server.for_project(self.project.server), self.project).skills
        except CommandError:
            return {}


def find_locations(project: Project, names: Mapping[str, Iterable[str]]) -> list[SkillLocation]:
    """Return the distinct locations of the skills. `names` maps each skills folder to the names to look for."""
    locations: dict[Hashable, SkillLocation] = {}
    all_folders = (*project.plugin_folders(AGENTS), *project.skills_folders(AGENTS), *names)
    agents_folders = {folder_identity(project.root / folder): folder for folder in all_folders}
    for folder, listed in names.items():
        real_folder, identity = real_path(project.root / folder), folder_identity(project.root / folder)
        for name in sorted(listed):
            entry = real_folder / name
            path = real_path(entry) if is_link(entry) else entry
            parent = identity if path == entry else folder_identity(path.parent)
            key = (parent, path.name, name)
            location = locations.setdefault(key, SkillLocation(name, path, key))
            location.folders.append(folder)
            if path.name == name and parent in agents_folders and not is_link(path):
                location.folders.append(folder if path == entry else agents_folders[parent])
            else:
                location.links.append(entry)
            location.folders = list(dict.fromkeys(location.folders))
    return list(locations.values())


@contextmanager
def lock_skills_folders(project: Project, locations: list[SkillLocation]) -> Iterator[None]:
    """Lock the skills folders against other projects' syncs, and fill in each location's `sharers`."""
    folders = {folder_identity(parent): parent for parent in {location.path.parent for location in locations}}
    with ExitStack() as stack:
        for key in sorted(folders, key=str):  # A fixed order prevents deadlock between two syncs.
            wait_for_lock(stack, partial(folder_lock, folders[key]), folders[key])
        record_skills_folders(project.root, folders.values())
        add_sharing_projects(project, locations)
        yield


def add_sharing_projects(project: Project, locations: list[SkillLocation]) -> None:
    by_key = {location.key: location for location in locations}
    for root in roots_sharing_with(project.root):
        with suppress(CommandError, OSError):
            sharer = SharingProject(read_project(root))
            for theirs in find_locations(sharer.project, sharer.state.installed):
                if location := by_key.get(theirs.key):
                    location.sharers.append((sharer, sharer.state.installed[theirs.folders[0]][theirs.name]))
                    if not theirs.links:  # The link leads to a folder that sync wrote, and not to one of the user's.
                        location.links = []


def is_tracked_by_git(location: SkillLocation) -> bool:
    """Return whether git tracks what would be moved to free the location: its links, or else its folder."""
    return any(map(is_tracked, location.links or [location.path]))


def remove_links(location: SkillLocation) -> None:
    for link in location.links:
        if is_link(link):  # A link is listed twice if two agents' folders are the same folder.
            link.unlink()


def new_set_aside_path(project: Project, name: str) -> Path:
    parent = project.data_folder / "set-aside"
    parent.mkdir(exist_ok=True)
    return Path(tempfile.mkdtemp(dir=parent, prefix=time.strftime("%Y%m%d-%H%M%S-"))) / name


def set_aside(project: Project, source: Path) -> str:
    """Move a skill's folder under `set-aside/`, and return its new path relative to the project."""
    path = new_set_aside_path(project, source.name)
    move_folder(project, source, path)
    return path.relative_to(project.root).as_posix()


def list_set_aside(project: Project) -> list[str]:
    return sorted(path.relative_to(project.root).as_posix() for path in project.data_folder.glob("set-aside/*/*"))


def offline_path(project: Project, folder: str, name: str) -> Path:
    """Return where a skill waits offline. It depends only on the names, so a killed sync cannot lose track of it."""
    return project.data_folder / "offline" / re.sub(r"\W+", "-", folder).strip("-") / name


def has_offline_copy(project: Project, folder: str, name: str) -> bool:
    """Return whether the skill's folder, or the link that stood for it, is under `offline/`."""
    path = offline_path(project, folder, name)
    is_there = is_link(path) or path.is_dir()
    return is_there and path.parent.resolve().is_relative_to(project.data_folder.resolve())


def shared_offline_copies(location: SkillLocation) -> Iterator[tuple[Path, InstalledCopy]]:
    """Yield the copies that other projects have moved offline from this location, since any may sync first."""
    for sharer, copy in location.sharers:
        names = {
            folder: [location.name] for folder, skills in sharer.state.installed.items() if location.name in skills
        }
        for theirs in find_locations(sharer.project, names):
            for folder in theirs.folders if theirs.key == location.key else ():
                path = offline_path(sharer.project, folder, location.name)
                if has_offline_copy(sharer.project, folder, location.name) and not is_link(path):
                    yield path, copy


def restore_links(project: Project, state: SyncState) -> None:
    """Move links back from `offline/`, or delete them if their place is taken or gone."""
    for folder, name, _ in state.copies():
        link, entry = offline_path(project, folder, name), project.root / folder / name
        if is_link(link) and has_offline_copy(project, folder, name):
            if entry.parent.is_dir() and not os.path.lexists(entry):
                shutil.move(str(link), entry)
            else:
                link.unlink()


def move_offline(project: Project, state: SyncState, only_overdue: bool) -> list[str]:
    """Move skills offline, and return their paths. One is overdue if it may not go this long without a sync."""
    age = seconds_offline(project)

    def is_due(copy: InstalledCopy) -> bool:
        return not only_overdue or (copy.max_offline_seconds is not None and age > copy.max_offline_seconds)

    return move_offline_if(project, state, is_due)


def move_offline_if(project: Project, state: SyncState, is_due: Callable[[InstalledCopy], bool]) -> list[str]:
    """Move the copies that are due, and return their paths. If one fails, move the others before raising its error."""
    due: dict[str, list[str]] = {folder: [] for folder in state.installed}
    for folder, name, copy in state.copies():
        if is_due(copy):
            due[folder].append(name)
    locations = [location for location in find_locations(project, due) if has_content(location.path)]
    add_sharing_projects(project, locations)
    moved, failure = [], None
    for location in locations:
        try:
            _move_one_offline(project, location)
            moved.append(location.project_path)
        except OSError as error:
            failure = error
    note_retired([location.name for location in locations])
    if any(state.installed[folder][name].is_plugin for folder, names in due.items() for name in names):
        from skillnote.client.synced_plugins.adapting import adapt_plugins  # That module needs this one.

        adapt_plugins(project, state, {}, notes := Notes())
        save_untold(notes.warnings)
    if failure:
        raise failure
    return moved


def _move_one_offline(project: Project, location: SkillLocation) -> None:
    for folder in location.folders if location.links else location.folders[:1]:
        entry, path = project.root / folder / location.name, offline_path(project, folder, location.name)
        if location.links and not is_link(entry):
            continue
        set_aside(project, path) if is_real_folder(path) else path.unlink(missing_ok=True)
        path.parent.mkdir(parents=True, exist_ok=True)
        shutil.move(str(entry), path) if location.links else move_folder(project, location.path, path)
