"""Bring a project's skill folders in line with a manifest, losing nothing that someone else wrote."""

from __future__ import annotations

import os
import shutil
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from skillnote.client.agents import AGENTS, DEFAULT_AGENT
from skillnote.client.console import CommandError, Progress
from skillnote.client.project import Project
from skillnote.client.server import Server
from skillnote.client.syncing.adoption import copy_of, recognise, recognise_as_served
from skillnote.client.syncing.folders import holds, is_real_folder, is_unedited, swap_in, write_folder
from skillnote.client.syncing.lock import Locked
from skillnote.client.syncing.manifest import Manifest, Wanted, downloaded
from skillnote.client.syncing.receipt import stamp_of
from skillnote.client.syncing.shelves import is_waiting_offline, offline_place, set_aside
from skillnote.client.syncing.state import UNCONFIRMED, Copy, State
from skillnote.format.errors import FormatError
from skillnote.format.limits import Limits

OUTCOMES = ("installed", "updated", "adopted", "removed", "unchanged", "edited", "set-aside", "conflict", "failed")
FAILURES = ("conflict", "failed")

_STAGING = ".skillnote-staging"
_DOWNLOADS_AT_ONCE = 4


@dataclass(frozen=True)
class Synced:
    name: str
    agent: str
    path: str
    outcome: str
    version: int | None = None
    messages: list[str] = field(default_factory=list)


class _Spot(NamedTuple):
    """Where one skill goes for one agent."""

    folder: str
    name: str
    path: Path


class Installer:
    def __init__(
        self, project: Project, server: Server, state: State, manifest: Manifest, lock: Mapping[str, Locked]
    ) -> None:
        self._project, self._server, self._state, self._manifest, self._lock = project, server, state, manifest, lock
        self._agents = project.folders_of(AGENTS)
        self._needed: dict[str, list[_Spot]] = {}
        self.results: list[Synced] = []

    def run(self, agents: Sequence[str], restore: Sequence[str] = ()) -> None:
        """Install for `agents`. Whatever was written for others is kept in step too, or a withdrawal would miss it.

        The edits to the skills in `restore` are set aside.
        """
        named = self._project.folders_of(agents)
        self._agents.update(named)
        self._finish_interrupted_sync()
        # Two agents' folders may be one, through a symlink. It belongs to whichever had it first.
        by_place: dict[Path, list[str]] = {}
        for folder in dict.fromkeys([*self._state.installed, *named]):
            by_place.setdefault((self._project.root / folder).resolve(), []).append(folder)
        try:
            for sharing in by_place.values():
                self._compare(sharing[0], any(folder in named for folder in sharing), restore)
            if self._needed:
                self._install()
        finally:
            for folder in self._state.installed:
                shutil.rmtree(self._staging(folder), ignore_errors=True)
            self._state.save(self._project)

    def _spot(self, folder: str, name: str) -> _Spot:
        return _Spot(folder, name, self._project.root / folder / name)

    def _staging(self, folder: str) -> Path:
        """Beside the agent's folder: on the same disk, so that a rename is atomic, and out of the agent's sight."""
        return (self._project.root / folder).resolve().parent / _STAGING

    def _copy_at(self, spot: _Spot) -> Copy | None:
        return self._state.installed[spot.folder].get(spot.name)

    def _own(self, spot: _Spot, copy: Copy) -> None:
        self._state.installed.setdefault(spot.folder, {})[spot.name] = copy

    def _disown(self, spot: _Spot) -> None:
        del self._state.installed[spot.folder][spot.name]

    def _need(self, spot: _Spot) -> None:
        self._needed.setdefault(spot.name, []).append(spot)

    def _say(self, spot: _Spot, outcome: str, *messages: str) -> None:
        copy, agent = self._copy_at(spot), self._agents.get(spot.folder, DEFAULT_AGENT)
        version = copy.version if copy else None
        self.results.append(Synced(spot.name, agent, f"{spot.folder}/{spot.name}", outcome, version, list(messages)))

    def _finish_interrupted_sync(self) -> None:
        for folder, copies in self._state.arriving.items():
            for name, copy in copies.items():
                if holds((spot := self._spot(folder, name)).path, copy):
                    self._own(spot, copy)
        self._state.arriving = {}

    def _compare(self, folder: str, takes_new: bool, restore: Sequence[str]) -> None:
        shutil.rmtree(self._staging(folder), ignore_errors=True)
        installed = self._state.installed.setdefault(folder, {})
        for name in sorted({*installed, *([*self._manifest.skills, *self._lock] if takes_new else ())}):
            spot, wanted = self._spot(folder, name), self._manifest.skills.get(name)
            try:
                self._account_for(spot, wanted)
                if copy := self._copy_at(spot):
                    self._compare_own(spot, copy, wanted, name in restore)
                elif os.path.lexists(spot.path):
                    self._compare_foreign(spot, wanted)
                elif wanted:
                    self._need(spot)
            except OSError as error:
                self._say(spot, "failed", str(error))

    def _account_for(self, spot: _Spot, wanted: Wanted | None) -> None:
        """Bring back a copy that waited out a time offline, and forget one that is gone."""
        copy = self._copy_at(spot)
        if copy and is_waiting_offline(self._project, spot.folder, spot.name):
            waiting = offline_place(self._project, spot.folder, spot.name)
            if wanted and not self._is_taken_back(copy, wanted) and not os.path.lexists(spot.path):
                spot.path.parent.resolve().mkdir(parents=True, exist_ok=True)
                shutil.move(str(waiting), spot.path)
            else:
                self._take_away(spot._replace(path=waiting), copy)
        elif copy and not is_real_folder(spot.path):
            self._disown(spot)

    def _compare_foreign(self, spot: _Spot, wanted: Wanted | None) -> None:
        copy = recognise(self._server, spot.path, wanted, self._manifest.epoch, self._lock.get(spot.name))
        if copy:
            self._own(spot, copy)
            if wanted and copy.digest == wanted.digest:
                self._say(spot, "adopted")
            else:
                self._compare_own(spot, copy, wanted)
        elif wanted:
            self._say(spot, "conflict", "something that sync did not write has this name; it was left alone")

    def _compare_own(self, spot: _Spot, copy: Copy, wanted: Wanted | None, restores: bool = False) -> None:
        if wanted is None:
            self._take_away(spot, copy)
            return
        epoch, is_served = self._manifest.epoch, copy.digest == wanted.digest
        if is_served:
            copy = replace(copy, id=wanted.id, version=wanted.version, release=wanted.release, epoch=epoch)
        self._own(spot, copy := replace(copy, max_offline_seconds=wanted.max_offline_seconds))
        if is_unedited(spot.path, copy):
            self._say(spot, "unchanged") if is_served else self._need(spot)
        elif not is_served and (approved_edit := recognise_as_served(self._server, spot.path, wanted, epoch)):
            self._own(spot, approved_edit)
            self._say(spot, "unchanged")
        elif restores or self._is_taken_back(copy, wanted):
            self._take_away(spot, copy, "restored" if restores else "this version is no longer served")
            self._need(spot)
        elif is_served:
            self._say(spot, "edited", f"edited here, and kept; `skillnote push` proposes it, {_restoring(spot)}")
        else:
            text = f"edited here, so {wanted.release or f'version {wanted.version}'} was not installed"
            self._say(spot, "conflict", f"{text}; `skillnote push` proposes the edit, {_restoring(spot)}")

    def _is_taken_back(self, copy: Copy, wanted: Wanted) -> bool:
        is_withdrawn = copy.version in wanted.withdrawn_versions and not self._is_from_elsewhere(copy)
        return is_withdrawn or copy.digest in wanted.withdrawn_digests or copy.id != wanted.id

    def _is_from_elsewhere(self, copy: Copy) -> bool:
        """After a new epoch the server may have been restored, and this copy may be the only one left."""
        return copy.epoch == UNCONFIRMED or self._manifest.epoch not in (None, copy.epoch)

    def _take_away(self, spot: _Spot, copy: Copy, reason: str = "no longer served") -> None:
        is_edited = not holds(spot.path, copy)
        if is_edited or self._is_from_elsewhere(copy):
            why = "it was edited here" if is_edited else "the server may have no copy of it"
            outcome, messages = "set-aside", [f"{reason}; {why}, so it is in {set_aside(self._project, spot.path)}"]
        else:
            self._staging(spot.folder).mkdir(parents=True, exist_ok=True)
            shutil.move(str(spot.path), self._staging(spot.folder) / f"{spot.name}.removed")
            outcome, messages = "removed", []
        self._disown(spot)
        self._say(spot, outcome, *messages)

    def _install(self) -> None:
        staged = self._stage_all()
        for spot, copy in staged:
            self._state.arriving.setdefault(spot.folder, {})[spot.name] = copy
        self._state.save(self._project)
        for spot, copy in staged:
            try:
                self._put_in_place(spot, copy)
            except OSError as error:
                self._fail(spot, str(error))
        self._state.arriving = {}

    def _stage_all(self) -> list[tuple[_Spot, Copy]]:
        staged, progress = [], Progress("Fetched", len(self._needed))
        pool = ThreadPoolExecutor(_DOWNLOADS_AT_ONCE)
        try:
            limits = pool.submit(self._server.limits)
            tasks = {name: pool.submit(lambda each: self._stage(each, limits.result()), name) for name in self._needed}
            for name, task in tasks.items():
                try:
                    staged += [(spot, task.result()) for spot in self._needed[name]]
                except (CommandError, FormatError, OSError) as error:
                    for spot in self._needed[name]:
                        self._fail(spot, str(error))
                progress.advance()
        finally:
            pool.shutdown(cancel_futures=True)
        return staged

    def _stage(self, name: str, limits: Limits) -> Copy:
        wanted = self._manifest.skills[name]
        with downloaded(self._server, wanted, limits) as files:
            for spot in self._needed[name]:
                write_folder(self._staging(spot.folder) / name, files)
            return copy_of(wanted, self._manifest.epoch, files)

    def _fail(self, spot: _Spot, reason: str) -> None:
        """The old version stays in its place, unless it is withdrawn."""
        copy, reasons = self._copy_at(spot), [reason]
        try:
            if copy and self._is_taken_back(copy, self._manifest.skills[spot.name]):
                self._take_away(spot, copy)
        except OSError as error:
            reasons.append(f"the withdrawn version is still there: {error}")
        self._say(spot, "failed", *reasons)

    def _put_in_place(self, spot: _Spot, copy: Copy) -> None:
        staged, before, messages = self._staging(spot.folder) / spot.name, self._copy_at(spot), []
        # The downloads took a while, in which someone may have written here.
        if not (holds(spot.path, before) if before else not os.path.lexists(spot.path)):
            if before:
                before.stamp = None
            self._fail(spot, "it changed during the sync, and was left alone")
            return
        if before and self._is_from_elsewhere(before):
            messages.append(
                f"the server may not have the old version, which is in {set_aside(self._project, spot.path)}"
            )
        if before and not messages:
            swap_in(staged, spot.path)
        else:
            spot.path.parent.resolve().mkdir(parents=True, exist_ok=True)
            staged.rename(spot.path)
        self._own(spot, replace(copy, stamp=stamp_of(spot.path, [""])))
        self._say(spot, "updated" if before else "installed", *messages)


def _restoring(spot: _Spot) -> str:
    return f"and `skillnote sync --restore {spot.name}` sets it aside"
