"""Makes a project's skill folders match a manifest, without losing anything that someone else wrote.

It first compares each folder with the manifest, and removes it, leaves it or queues an install. It then downloads the
queued skills, and swaps each into place as it arrives, so that an interrupted sync keeps what it has done.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from skillnote.client.agents import AGENTS, DEFAULT_AGENT
from skillnote.client.console import StatusLine, format_names
from skillnote.client.discovery import folder_identity
from skillnote.client.project import Project
from skillnote.client.server import Server
from skillnote.client.sync import filesystem
from skillnote.client.sync.compare import fetch_missing_paths, identify_folder, match_current_version, new_record
from skillnote.client.sync.dependencies import required_with_dependencies
from skillnote.client.sync.downloads import Download, NotServed, download_skills
from skillnote.client.sync.folders import (
    compare_with_record,
    has_content,
    has_main_file,
    is_empty,
    is_unedited,
    matches_record,
    read_contents,
    real_path,
)
from skillnote.client.sync.locations import (
    SkillLocation,
    find_locations,
    has_offline_copy,
    is_tracked_by_git,
    lock_skills_folders,
    offline_path,
    remove_links,
    restore_links,
    set_aside,
    shared_offline_copies,
)
from skillnote.client.sync.lockfile import LockEntry
from skillnote.client.sync.manifest import Manifest, ManifestEntry
from skillnote.client.sync.replacing import PendingInstall
from skillnote.client.sync.state import UNCONFIRMED, InstalledCopy, Journal, SyncState, open_journal
from skillnote.format.portable import is_by_product

OUTCOMES = ("installed", "updated", "adopted", "removed", "unchanged", "edited", "set-aside", "conflict", "failed")
FAILURES = ("conflict", "failed")

_NOT_SERVED = "this version is no longer served"
_REQUIRED = "this skill is required"


@dataclass(frozen=True)
class SkillResult:
    """What a sync did to one skill in one skills folder. The field names are the keys of `sync --json`."""

    name: str
    agent: str
    path: str
    outcome: str
    version: int | None = None
    messages: list[str] = field(default_factory=list)
    required_by: list[str] = field(default_factory=list)
    kind: str = "skill"
    pilot: bool = False


class Installer:
    def __init__(
        self,
        project: Project,
        server: Server,
        state: SyncState,
        manifest: Manifest,
        lock: Mapping[str, LockEntry],
        status: StatusLine,
        before_new_folders: Callable[[SyncState], None],
    ) -> None:
        """`before_new_folders` is called with the state that is to come, if sync is about to write any new folder."""
        self._status, self._before_new_folders, self._done = status, before_new_folders, 0
        self._project, self._server, self._state, self._manifest, self._lock = project, server, state, manifest, lock
        skills_folders, plugin_folders = project.skills_folders(AGENTS), project.plugin_folders(AGENTS)
        self._agents = plugin_folders | skills_folders
        self._only_for_skills = skills_folders.keys() - plugin_folders
        self._only_for_plugins = plugin_folders.keys() - skills_folders
        # A folder that was synced before an agent's home was moved still belongs to that agent.
        if project.is_user_scope:
            self._agents = {agent.user_folder: name for name, agent in AGENTS.items()} | self._agents
        self._pending: dict[str, list[PendingInstall]] = {}
        self._unfinished: set[SkillLocation] = set()
        self._carried_from: set[Path] = set()
        self._dropped: dict[SkillLocation, InstalledCopy | None] = {}
        self.results: list[SkillResult] = []
        self.found_digests: dict[str, str] = {}  # This says what each result's path held when it was compared.
        self.withdrawn_names: set[str] = set()  # These skills had a withdrawn version here, and have another to come.
        self.not_served: set[str] = set()  # The server stopped serving these after it had listed them.

    def run(self, agents: Sequence[str], restore: Sequence[str] = ()) -> None:
        """Install the manifest for `agents`, and set aside the edits to the skills in `restore`.

        Folders that were synced for other agents are updated too, because a withdrawal would otherwise miss them.
        """
        for some in (self._project.required_agents, agents):
            self._agents.update(self._project.plugin_folders(some) | self._project.skills_folders(some))
        restore_links(self._project, self._state)
        locations = self._find_locations(() if self._project.config_error else agents)
        parents = {location.path.parent for location in locations}
        with lock_skills_folders(self._project, locations):
            self._finish_interrupted_sync(locations)
            filesystem.clear_staging(self._project, parents)
            try:
                self._reconcile(locations, restore)
            finally:
                self._status.close()
                filesystem.clear_staging(self._project, parents)
                self._state.save(self._project)

    def _find_locations(self, agents: Sequence[str]) -> list[SkillLocation]:
        names = self._names_by_folder(agents, is_plugin=False)
        for folder, plugins in self._names_by_folder(agents, is_plugin=True).items():
            names.setdefault(folder, set()).update(plugins)
        for folder, copies in (*self._state.installed.items(), *self._state.arriving.items()):
            names.setdefault(folder, set()).update(copies)
        return find_locations(self._project, names)

    def _names_by_folder(self, agents: Sequence[str], is_plugin: bool) -> dict[str, set[str]]:
        """Return the names of the skills, or of the plugins, to look for in each folder."""
        project, listed = self._project, self._manifest.skills
        wanted = {name for name, entry in listed.items() if entry.is_plugin == is_plugin}
        required = wanted.intersection(required_with_dependencies(listed))
        named = project.folders_for(agents, is_plugin)
        for_required = project.folders_for(project.required_agents, is_plugin) if required else {}
        for folder in (*(named if wanted else ()), *for_required):
            # The folder is created now so that it can be locked. If that fails, each skill reports the error.
            with suppress(OSError):
                real_path(project.root / folder).mkdir(parents=True, exist_ok=True)
        target_folders = {folder_identity(project.root / folder) for folder in named}
        names = {
            folder: wanted | (self._lock.keys() - listed)
            for folder in (*named, *self._state.installed)
            if folder_identity(project.root / folder) in target_folders
        }
        for folder in for_required:
            names.setdefault(folder, set()).update(required)
        return names

    def _wanted_at(self, location: SkillLocation) -> ManifestEntry | None:
        """A skill that has become a plugin must leave the folders that are only for skills. A pin may undo that."""
        wanted = self._manifest.skills.get(location.name)
        wrong_folders = self._only_for_skills if wanted and wanted.is_plugin else self._only_for_plugins
        return None if wrong_folders.issuperset(location.folders) else wanted

    def _reconcile(self, locations: list[SkillLocation], restore: Sequence[str]) -> None:
        new_names, renamed = {wanted.id: name for name, wanted in self._manifest.skills.items()}, []
        for location in locations:
            wanted = self._wanted_at(location)
            try:
                copy = self._update_record(location, wanted)
                if copy and not wanted and copy.id in new_names:
                    renamed.append((location, copy))
                else:
                    self._compare(location, wanted, location.name in restore)
            except OSError as error:
                self._report(location, "failed", str(error))
        # A renamed skill's old folder is removed last, because its left-out files move from there to the new one.
        for location, copy in renamed:
            for install in self._pending.get(new_names[copy.id], ()):
                if not install.source and not set(location.folders).isdisjoint(install.location.folders):
                    install.source = location.path, copy
        self._announce_new_folders()
        # Whatever must go waits only for its own successor, so that an interruption leaves none of it.
        successors = self._pending.keys() & {*self.withdrawn_names, *(new_names[copy.id] for _, copy in renamed)}
        self._install_all(successors)
        for location, _ in renamed:
            try:
                self._compare(location, None)
            except OSError as error:
                self._report(location, "failed", str(error))
        self._install_all(self._pending.keys() - successors)

    def _record_at(self, location: SkillLocation) -> InstalledCopy | None:
        return next(iter(_records(self._state.installed, location)), None)

    def _set_record(self, location: SkillLocation, copy: InstalledCopy) -> None:
        for folder in location.folders:
            self._state.installed.setdefault(folder, {})[location.name] = copy

    def _drop_record(self, location: SkillLocation) -> None:
        self._dropped[location] = self._record_at(location)
        for folder in location.folders:
            self._state.installed.get(folder, {}).pop(location.name, None)

    def _queue_install(
        self, location: SkillLocation, copy: InstalledCopy | None = None, replace_reason: str | None = None
    ) -> PendingInstall:
        installs = self._pending.setdefault(location.name, [])
        staged = filesystem.staging_folder(self._project) / f"{location.name}.{len(installs)}"
        installs.append(PendingInstall(location, staged, replace_reason, (location.path, copy) if copy else None))
        return installs[-1]

    def _report(self, location: SkillLocation, outcome: str, *messages: str) -> None:
        """Add a result for each distinct skills folder that leads to the location."""
        copy = self._record_at(location)
        distinct = {folder_identity(self._project.root / path): path for path in location.folders[::-1]}
        wanted = self._manifest.skills.get(location.name)
        dependents = list(wanted.required_by) if wanted else []
        is_pilot = bool(wanted and copy and wanted.is_pilot and wanted.digest == copy.digest)
        item = copy or wanted or self._dropped.get(location)
        kind = "plugin" if item and item.is_plugin else "skill"
        for folder in distinct.values():
            agent, version = self._agents.get(folder, DEFAULT_AGENT), copy.version if copy else None
            path = f"{folder}/{location.name}"
            result = SkillResult(
                location.name, agent, path, outcome, version, list(messages), dependents, kind, is_pilot
            )
            self.results.append(result)

    def _finish_interrupted_sync(self, locations: list[SkillLocation]) -> None:
        for location in locations:
            for copy in _records(self._state.arriving, location)[:1]:
                filesystem.undo_half_swap(self._project, location.path)
                if matches_record(location.path, copy):
                    self._set_record(location, copy)
                elif location.path.is_dir() and not location.links and not has_main_file(location.path):
                    # A mount point is filled file by file, with the SKILL.md or the manifest last.
                    self._set_record(location, self._record_at(location) or copy)
                    self._unfinished.add(location)
        self._state.arriving = {}

    def _update_record(self, location: SkillLocation, wanted: ManifestEntry | None) -> InstalledCopy | None:
        """Make the record match the disk, and return it. A copy that was moved offline is moved back first."""
        ours = _records(self._state.installed, location)
        theirs = [replace(copy) for _, copy in location.sharers if ours or wanted]
        for folder in location.folders if ours else ():
            if has_offline_copy(self._project, folder, location.name):
                offline_copy = offline_path(self._project, folder, location.name)
                if wanted and (ours[0].is_trial or not self._is_withdrawn(ours[0], wanted)) and _can_move_to(location):
                    filesystem.move_folder(self._project, offline_copy, location.path)
                else:
                    self._remove(replace(location, path=offline_copy, links=[]), ours[0])
                    ours = [copy for copy in ours if matches_record(location.path, copy)]
                break
        if wanted and _can_move_to(location):
            for offline_copy, copy in shared_offline_copies(location):
                if not self._is_withdrawn(copy, wanted):
                    filesystem.move_folder(self._project, offline_copy, location.path)
                    break
        if not has_content(location.path):
            self._drop_record(location)
            if ours and not wanted:
                remove_links(location)
            return None
        records = [*ours, *theirs]
        if len({copy.digest for copy in records}) > 1:
            records.sort(key=lambda copy: not matches_record(location.path, copy))
        if records:
            self._set_record(location, records[0])
        return self._record_at(location)

    def _compare(self, location: SkillLocation, wanted: ManifestEntry | None, should_restore: bool = False) -> None:
        if copy := self._record_at(location):
            self._compare_recorded(location, copy, wanted, should_restore)
        elif not _is_free(location.path):
            self._compare_unrecorded(location, wanted)
        elif wanted and location.links and not location.path.parent.is_dir():
            self._meet_foreign(location, wanted, f"it is a link to {location.path}, which does not exist")
        elif wanted:
            self._queue_install(location)

    def _compare_unrecorded(self, location: SkillLocation, wanted: ManifestEntry | None) -> None:
        copy = identify_folder(self._server, location.path, wanted, self._manifest.epoch, self._lock.get(location.name))
        if copy:
            self._set_record(location, copy)
            if wanted and copy.digest == wanted.digest:
                is_unedited(location.path, copy)  # This call records the left-out files in `copy`.
                self._report(location, "adopted")
            else:
                self._compare_recorded(location, copy, wanted)
        elif wanted and not location.links and _has_only_left_out(location.path):
            self._queue_install(location, new_record(wanted, None))
        elif wanted:
            self._meet_foreign(location, wanted, "something that sync did not write has this name")

    def _meet_foreign(self, location: SkillLocation, wanted: ManifestEntry, obstacle: str) -> None:
        """Report what is in the way of a skill. For a required skill, move it out of the way."""
        if not wanted.is_required:
            self._report(location, "conflict", f"{obstacle}; it was left alone")
        elif is_tracked_by_git(location):
            text = f"{_REQUIRED}, but {obstacle}, and git tracks it, so it was left alone; rename or remove it"
            self._report(location, "conflict", text)
        else:
            remove_links(location)
            if location.links:
                where = f"the link to {location.path} was removed"
            else:
                where = f"what had its name is in {set_aside(self._project, location.path)}"
            self._report(location, "set-aside", f"{_REQUIRED}, so {where}")
            for fresh in find_locations(self._project, {folder: [location.name] for folder in location.folders}):
                self._queue_install(fresh)

    def _compare_recorded(
        self, location: SkillLocation, copy: InstalledCopy, wanted: ManifestEntry | None, should_restore: bool = False
    ) -> None:
        is_current = wanted is not None and copy.digest == wanted.digest
        self.found_digests.update({f"{folder}/{location.name}": copy.digest for folder in location.folders})
        if not is_current and self._stays_for_another_project(location, copy, wanted):
            return
        if wanted is None:
            self._remove(location, copy)
            return
        epoch = self._manifest.epoch
        if is_current:
            copy = replace(copy, id=wanted.id, version=wanted.version, release=wanted.release, epoch=epoch)
            copy.is_trial = wanted.is_trial  # A change that is approved during its trial stays in place.
            copy.is_plugin = wanted.is_plugin
        self._set_record(location, copy := replace(copy, max_offline_seconds=wanted.max_offline_seconds))
        is_intact = is_unedited(location.path, copy)
        is_intact = is_intact or (fetch_missing_paths(self._server, copy) and is_unedited(location.path, copy))
        is_withdrawn = self._is_withdrawn(copy, wanted)
        if is_withdrawn:
            self.withdrawn_names.add(location.name)
        hint = f"and `skillnote sync --restore {location.name}` sets it aside"
        if is_current and is_intact:
            self._report(location, "unchanged")
        elif not (is_current or is_intact) and (
            approved := match_current_version(self._server, location.path, wanted, epoch, copy.carried)
        ):
            self._set_record(location, approved)
            self._report(location, "unchanged")
        elif is_withdrawn and (location.links or (copy.id != wanted.id and (copy.left_out or not is_intact))):
            self._reinstall(location, copy, wanted)
        elif is_intact:
            self._queue_install(location, copy)
        elif is_withdrawn:
            self._queue_install(location, copy, _NOT_SERVED)
        elif wanted.is_required and not (should_restore or location in self._unfinished):
            self._restore_required(location, copy, wanted)
        elif should_restore and location.links and not has_main_file(location.path):
            self._reinstall(location, copy, wanted)
        elif should_restore or location in self._unfinished:
            self._queue_install(location, copy, "restored")
        elif is_current:
            text = f"edited here, and kept; `skillnote push` proposes it, {hint}"
            self._report(location, "edited", text)
        else:
            text = f"edited here, so {wanted.release or f'version {wanted.version}'} was not installed"
            self._report(location, "conflict", f"{text}; `skillnote push` proposes the edit, {hint}")

    def _restore_required(self, location: SkillLocation, copy: InstalledCopy, wanted: ManifestEntry) -> None:
        if is_tracked_by_git(location):
            text = f"{_REQUIRED}, but it was edited here, and git tracks it, so it was left alone"
            self._report(location, "conflict", f"{text}; `skillnote sync --restore {location.name}` sets it aside")
        elif location.links:
            self._reinstall(location, copy, wanted, _REQUIRED)
        else:
            self._queue_install(location, copy, _REQUIRED)

    def _stays_for_another_project(
        self, location: SkillLocation, copy: InstalledCopy, wanted: ManifestEntry | None
    ) -> bool:
        """Return whether another project wants what is in this shared folder. Their syncs must not undo each other."""
        for sharer, _ in location.sharers:
            theirs, root = sharer.wanted.get(location.name), sharer.project.root
            if theirs and wanted and not wanted.is_required and theirs.digest == copy.digest:
                text = f"the folder is shared with {root}, which asks for the version that is there"
                self._report(location, "conflict", text)
                return True
            if theirs and not wanted and not self._is_withdrawn(copy, theirs):
                self._report(location, "unchanged", f"no longer asked for here, but the folder is shared with {root}")
                self._drop_record(location)
                return True
        return False

    def _reinstall(
        self, location: SkillLocation, copy: InstalledCopy, wanted: ManifestEntry, reason: str = _NOT_SERVED
    ) -> None:
        """Remove and install anew, so that no link's target is overwritten and no other skill gets the old files."""
        self._remove(location, copy, reason)
        for fresh in find_locations(self._project, {folder: [location.name] for folder in location.folders}):
            if location.links and copy.id == wanted.id:
                self._queue_install(fresh).source = location.path, copy
            else:
                self._queue_install(fresh)

    def _is_withdrawn(self, copy: InstalledCopy, wanted: ManifestEntry) -> bool:
        if copy.is_trial and copy.digest != wanted.digest:
            return True
        has_withdrawn_number = copy.version in wanted.withdrawn_versions and not self._may_be_only_copy(copy)
        return has_withdrawn_number or copy.digest in wanted.withdrawn_digests or copy.id != wanted.id

    def _may_be_only_copy(self, copy: InstalledCopy) -> bool:
        """Return whether the server may lack this version, as when a new epoch shows that it was restored."""
        return copy.epoch == UNCONFIRMED or self._manifest.epoch not in (None, copy.epoch)

    def _remove(self, location: SkillLocation, copy: InstalledCopy, reason: str = "no longer served") -> None:
        if location.links:
            remove_links(location)
            outcome, messages = "removed", [f"{reason}; the link was removed, and {location.path} is yours to delete"]
        elif keep_reason := self._reason_to_keep(location.path, copy):
            aside_path = set_aside(self._project, location.path)
            outcome, messages = "set-aside", [f"{reason}; {keep_reason}, so it is in {aside_path}"]
        else:
            filesystem.remove_folder(self._project, location.path)
            outcome, messages = "removed", []
        self._drop_record(location)
        self._report(location, outcome, *messages)

    def _reason_to_keep(self, folder: Path, copy: InstalledCopy) -> str | None:
        contents, is_intact = compare_with_record(folder, copy)
        if not is_intact:
            return "it was edited here"
        if self._may_be_only_copy(copy):
            return "the server may have no copy of it"
        own = [path for path in contents.left_out if not is_by_product(path)]
        return f"it holds your {format_names(own)}" if own and folder not in self._carried_from else None

    def _announce_new_folders(self) -> None:
        expected = SyncState({folder: dict(copies) for folder, copies in self._state.installed.items()})
        locations = [install.location for installs in self._pending.values() for install in installs]
        if new := [location for location in locations if not self._record_at(location)]:
            for location in new:
                copy = new_record(self._manifest.skills[location.name], self._manifest.epoch)
                for folder in location.folders:
                    expected.installed.setdefault(folder, {})[location.name] = copy
            self._before_new_folders(expected)

    def _install_all(self, names: Collection[str]) -> None:
        if not names:
            return
        # The smallest come first, so that a large skill that keeps breaking the stream holds up no other.
        wanted = sorted((self._manifest.skills[name] for name in names), key=lambda each: (each.size or 0, each.name))
        downloads = download_skills(self._server, wanted)
        with open_journal(self._project, self._state) as journal, closing(downloads):
            for entry in wanted:
                self._status.show(f"Installing {self._done + 1:,} of {len(self._pending):,} skills")
                self._install(entry, next(downloads), journal)
                self._done += 1

    def _install(self, wanted: ManifestEntry, download: Download, journal: Journal) -> None:
        if isinstance(download, NotServed):
            self.not_served.add(wanted.name)
        for install in self._pending[wanted.name]:
            if isinstance(download, Exception):
                self._fail(install.location, str(download))
                continue
            try:
                filesystem.write_folder(install.staged, download)
                copy = new_record(wanted, self._manifest.epoch, download)
                if install.source:
                    copy.carried = install.find_left_out()
                journal.note_arriving(install.location.folders[0], wanted.name, copy)
                self._put_in_place(install, copy)
                if self._record_at(install.location) is copy:
                    journal.note_installed(install.location.folders, wanted.name, copy)
            except OSError as error:
                self._fail(install.location, str(error))

    def _fail(self, location: SkillLocation, reason: str) -> None:
        """Report a failed install. The old version stays in place, unless it is withdrawn."""
        copy, reasons = self._record_at(location), [reason]
        try:
            if copy and self._is_withdrawn(copy, self._manifest.skills[location.name]):
                self._remove(location, copy)
        except OSError as error:
            reasons.append(f"the withdrawn version is still there: {error}")
        self._report(location, "failed", *reasons)

    def _put_in_place(self, install: PendingInstall, copy: InstalledCopy) -> None:
        location, before = install.location, self._record_at(install.location)
        # Someone may have written to the folder during the downloads.
        path = location.path
        is_unchanged = matches_record(path, before) if before else _is_free(path) or _has_only_left_out(path)
        if not (is_unchanged or install.replace_reason):
            if before:
                before.stamp = None
            self._fail(location, "it changed during the sync, and was left alone")
            return
        left_out = install.find_left_out()
        is_needed_whole = before is not None and bool(install.replace_reason or self._may_be_only_copy(before))
        aside, lost = install.save_what_is_replaced(self._project, left_out, is_needed_whole)
        messages = []
        if aside and install.replace_reason:
            self._report(location, "set-aside", f"{install.replace_reason}; it was edited here, so it is in {aside}")
        elif is_needed_whole:
            messages.append(f"the server may not have the old version, which is in {aside}")
        if lost:
            messages.append(f"this version has its own {format_names(lost)}; yours is in {aside}")
        install.replace_folder(self._project, left_out, copy)
        if install.source_folder != path:
            self._carried_from.add(install.source_folder)
        self._set_record(location, copy)
        self._report(location, "updated" if before and not install.replace_reason else "installed", *messages)


def _records(copies: Mapping[str, Mapping[str, InstalledCopy]], location: SkillLocation) -> list[InstalledCopy]:
    return [copies[folder][location.name] for folder in location.folders if location.name in copies.get(folder, ())]


def _is_free(path: Path) -> bool:
    return not os.path.lexists(path) or is_empty(path)


def _can_move_to(location: SkillLocation) -> bool:
    return _is_free(location.path) and not location.links


def _has_only_left_out(folder: Path) -> bool:
    """Return whether only left-out files remain, as when git removes a skill from around its `node_modules`."""
    contents = read_contents(folder)
    return not (contents.files or contents.error)
