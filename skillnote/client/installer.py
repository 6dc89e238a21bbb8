"""Bring a project's skill folders in line with a manifest, losing nothing that someone else wrote."""

from __future__ import annotations

import os
import shutil
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

from skillnote.client.agents import AGENT_FOLDERS
from skillnote.client.console import CommandError, Progress
from skillnote.client.folders import holds_exactly, swap_in, write_folder
from skillnote.client.manifest import Manifest, Wanted
from skillnote.client.server import Server
from skillnote.client.state import HOME, Copy, State
from skillnote.format.errors import FormatError
from skillnote.format.limits import Limits
from skillnote.format.pack import unpack
from skillnote.format.tree import digest

OUTCOMES = ("installed", "updated", "removed", "unchanged", "edited", "set-aside", "conflict", "failed")
FAILURES = ("conflict", "failed")

_STAGING = ".skillnote-staging"
_DOWNLOADS_AT_ONCE = 4
_ZIP_BYTES_PER_FILE = 2200  # Two headers, each with the longest path.


@dataclass(frozen=True)
class Synced:
    name: str
    agent: str
    path: str
    outcome: str
    version: int | None = None
    messages: list[str] = field(default_factory=list)


class Installer:
    def __init__(self, root: Path, server: Server, state: State, manifest: Manifest) -> None:
        self._root, self._server, self._state, self._manifest = root, server, state, manifest
        self._needed: dict[str, list[str]] = {}  # The agents that are to get each skill.
        self.results: list[Synced] = []

    def run(self, agents: list[str]) -> None:
        """Install for `agents`. Whatever was written for others is kept in step too, or a withdrawal would miss it."""
        self._finish_interrupted_sync()
        # Two agents' folders may be one, through a symlink. It belongs to whichever had it first.
        by_folder: dict[Path, list[str]] = {}
        for agent in dict.fromkeys([*self._state.installed, *agents]):
            by_folder.setdefault(self._skills_folder(agent).resolve(), []).append(agent)
        try:
            for sharing in by_folder.values():
                self._compare(sharing[0], takes_new=any(agent in agents for agent in sharing))
            self._state.epoch = self._manifest.epoch or self._state.epoch
            if self._needed:
                self._install(self._server.limits())
        finally:
            self._state.save(self._root)
            for agent in self._state.installed:
                shutil.rmtree(self._staging(agent), ignore_errors=True)

    def _skills_folder(self, agent: str) -> Path:
        return self._root / AGENT_FOLDERS[agent]

    def _staging(self, agent: str) -> Path:
        """Beside the agent's folder: on the same disk, so that a rename is atomic, and out of the agent's sight."""
        return self._skills_folder(agent).resolve().parent / _STAGING

    def _say(self, agent: str, name: str, outcome: str, *messages: str) -> None:
        copy = self._state.installed[agent].get(name)
        path = f"{AGENT_FOLDERS[agent]}/{name}"
        self.results.append(Synced(name, agent, path, outcome, copy.version if copy else None, list(messages)))

    def _finish_interrupted_sync(self) -> None:
        for agent, copies in self._state.arriving.items():
            for name, copy in copies.items():
                if holds_exactly(self._skills_folder(agent) / name, copy):
                    self._state.installed.setdefault(agent, {})[name] = copy
        self._state.arriving = {}

    def _compare(self, agent: str, takes_new: bool) -> None:
        shutil.rmtree(self._staging(agent), ignore_errors=True)
        installed = self._state.installed.setdefault(agent, {})
        for name in sorted({*installed, *(self._manifest.skills if takes_new else ())}):
            try:
                self._compare_one(agent, name, installed.get(name), self._manifest.skills.get(name))
            except OSError as error:
                self._say(agent, name, "failed", str(error))

    def _compare_one(self, agent: str, name: str, copy: Copy | None, wanted: Wanted | None) -> None:
        folder = self._skills_folder(agent) / name
        if copy and (folder.is_symlink() or not folder.is_dir()):
            del self._state.installed[agent][name]
            copy = None
        if copy is None:
            if wanted and os.path.lexists(folder):
                self._say(agent, name, "conflict", "something that sync did not write has this name; it was left alone")
            elif wanted:
                self._needed.setdefault(name, []).append(agent)
        elif wanted and holds_exactly(folder, _copy_of(wanted, copy.executables)):
            self._state.installed[agent][name] = _copy_of(wanted, copy.executables)
            self._say(agent, name, "unchanged")
        elif wanted is None:
            self._take_away(agent, name, copy)
        elif holds_exactly(folder, copy):
            self._needed.setdefault(name, []).append(agent)
        elif copy.id != wanted.id or copy.version in wanted.withdrawn_versions:
            self._take_away(agent, name, copy)
            self._needed.setdefault(name, []).append(agent)
        elif copy.digest == wanted.digest:
            self._say(agent, name, "edited", "edited here, and kept; push it, or delete the folder to get it back")
        else:
            text = f"edited here, so version {wanted.version} was not installed; push it, or delete the folder"
            self._say(agent, name, "conflict", text)

    def _take_away(self, agent: str, name: str, copy: Copy) -> None:
        """After a new epoch the server may have been restored, and this copy may be the only one left."""
        folder = self._skills_folder(agent) / name
        is_edited = not holds_exactly(folder, copy)
        if is_edited or self._manifest.epoch not in (None, self._state.epoch):
            shelf = self._root / HOME / "set-aside"
            shelf.mkdir(exist_ok=True)
            place = Path(tempfile.mkdtemp(dir=shelf, prefix=time.strftime(f"%Y%m%d-%H%M%S-{agent}-"))) / name
            shutil.move(str(folder), place)
            why = "it was edited here" if is_edited else "the server's history is not the one it came from"
            outcome, messages = "set-aside", [f"no longer served; {why}, so it is in {place.relative_to(self._root)}"]
        else:
            self._staging(agent).mkdir(exist_ok=True)
            folder.rename(self._staging(agent) / f"{name}.removed")
            outcome, messages = "removed", []
        del self._state.installed[agent][name]
        self._say(agent, name, outcome, *messages)

    def _install(self, limits: Limits) -> None:
        progress = Progress("Fetched", len(self._needed))
        staged: list[tuple[str, Copy]] = []
        pool = ThreadPoolExecutor(_DOWNLOADS_AT_ONCE)
        try:
            for name, result in zip(self._needed, pool.map(lambda name: self._stage(name, limits), self._needed)):
                progress.advance()
                if isinstance(result, Copy):
                    staged.append((name, result))
                else:
                    self._fail(name, result)
        finally:
            pool.shutdown(cancel_futures=True)
        for name, copy in staged:
            for agent in self._needed[name]:
                self._state.arriving.setdefault(agent, {})[name] = copy
        self._state.save(self._root)
        for name, copy in staged:
            for agent in self._needed[name]:
                self._put_in_place(agent, name, copy)
        self._state.arriving = {}

    def _stage(self, name: str, limits: Limits) -> Copy | str:
        """Download, check and write out one skill for each agent that needs it, or say why not."""
        wanted = self._manifest.skills[name]
        most_bytes = min(wanted.size, limits.skill_bytes) + limits.skill_files * _ZIP_BYTES_PER_FILE
        try:
            with tempfile.TemporaryFile() as archive:
                self._server.download(f"/v1/skills/{name}/current/download", archive, most_bytes)
                files = unpack(archive, limits)
                if digest(files) != wanted.digest:
                    return "the download does not match its digest; if the skill has just changed, sync again"
                for agent in self._needed[name]:
                    write_folder(self._staging(agent) / name, files)
        except (CommandError, FormatError, OSError) as error:
            return str(error)
        return _copy_of(wanted, [file.path for file in files if file.executable])

    def _fail(self, name: str, reason: str) -> None:
        for agent in self._needed[name]:
            copy = self._state.installed[agent].get(name)
            if copy and copy.version in self._manifest.skills[name].withdrawn_versions:
                self._take_away(agent, name, copy)
            self._say(agent, name, "failed", reason)

    def _put_in_place(self, agent: str, name: str, copy: Copy) -> None:
        folder, staged = self._skills_folder(agent) / name, self._staging(agent) / name
        before = self._state.installed[agent].get(name)
        try:
            # The downloads took a while, in which someone may have written here.
            if not (holds_exactly(folder, before) if before else not os.path.lexists(folder)):
                self._say(agent, name, "conflict", "it changed during the sync, and was left alone")
                return
            if before:
                swap_in(staged, folder)
            else:
                folder.parent.resolve().mkdir(parents=True, exist_ok=True)
                staged.rename(folder)
        except OSError as error:
            self._say(agent, name, "failed", str(error))
            return
        self._state.installed[agent][name] = copy
        self._say(agent, name, "updated" if before else "installed")


def _copy_of(wanted: Wanted, executables: list[str]) -> Copy:
    return Copy(wanted.id, wanted.version, wanted.digest, executables)
