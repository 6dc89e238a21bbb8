"""`.skillnote/state.json`, the record of the folders that sync wrote, and the lock that lets one sync run at a time.

Sync changes no folder that is not in this record. The file is never committed. While a sync installs skills, it adds
their records to `journal.jsonl`, because writing the whole state for each would take too long.
"""

from __future__ import annotations

import json
import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import IO, Any

from skillnote.client.agents import AGENTS
from skillnote.client.console import CommandError, warn
from skillnote.client.files import file_lock, read_json, write_file
from skillnote.client.project import Project
from skillnote.format.paths import from_disk, is_skill_name, to_disk

STATE_FILE = "state.json"
STATE_FORMAT = 3
_JOURNAL_FILE = "journal.jsonl"
MAX_WAIT_SECONDS = 60  # This is as long as the other sync waits for a server that does not answer.
UNCONFIRMED = "unconfirmed"  # This stands in for the epoch of a copy that only a lock file identifies.


@dataclass
class InstalledCopy:
    """The record of one skill folder that sync wrote. The field names are the keys in the state file."""

    id: str
    version: int | None
    digest: str
    executables: list[str] = field(default_factory=list)  # Windows has no executable bit to read these back from.
    epoch: str | None = None  # The server's epoch changes when it is restored from a backup.
    release: str | None = None
    plain_digest: str | None = None  # This is the digest with every line ending as LF.
    max_offline_seconds: int | None = None
    stamp: str | None = None  # This is the folder's fingerprint when it was last found unedited.
    paths: list[str] | None = None  # These are the version's files. Format 2 did not record them.
    # These were last seen in the folder without being part of the skill, as `.env` is.
    left_out: list[str] = field(default_factory=list)
    # An earlier version's `.gitignore` left these out, so they stay left out.
    carried: list[str] = field(default_factory=list)
    is_trial: bool = False  # This is a waiting change that `skillnote try` put here, and no version.
    is_plugin: bool = False


Copies = dict[str, dict[str, InstalledCopy]]  # The keys are the skills folder and then the skill's name.


@dataclass
class SyncState:
    installed: Copies = field(default_factory=dict)
    # These are saved before their folders are written, so that a killed sync can be finished.
    arriving: Copies = field(default_factory=dict)

    def copies(self) -> list[tuple[str, str, InstalledCopy]]:
        return [(folder, name, skills[name]) for folder, skills in self.installed.items() for name in sorted(skills)]

    def save(self, project: Project) -> None:
        stored = {kind: {from_disk(key): folders[key] for key in folders} for kind, folders in vars(self).items()}
        write_file(project.data_folder / STATE_FILE, _json_line({"format": STATE_FORMAT, **stored}))
        (project.data_folder / _JOURNAL_FILE).unlink(missing_ok=True)


class Journal:
    """Records each install on disk as it happens, so that a killed sync keeps what it has done."""

    def __init__(self, state: SyncState, file: IO[bytes]) -> None:
        self._state, self._file = state, file

    def note_arriving(self, folder: str, name: str, copy: InstalledCopy) -> None:
        self._state.arriving.setdefault(folder, {})[name] = copy
        self._append("arriving", [folder], name, copy)
        # After a power cut, the digest identifies a folder. Only this record says which of its files are private.
        if copy.carried:
            os.fsync(self._file.fileno())

    def note_installed(self, folders: Sequence[str], name: str, copy: InstalledCopy) -> None:
        self._append("installed", folders, name, copy)
        del self._state.arriving[folders[0]][name]

    def _append(self, kind: str, folders: Sequence[str], name: str, copy: InstalledCopy) -> None:
        self._file.write(_json_line([kind, [from_disk(folder) for folder in folders], name, copy]))
        self._file.flush()


@contextmanager
def open_journal(project: Project, state: SyncState) -> Iterator[Journal]:
    """Save the state, and begin a journal of what follows. The next save ends it."""
    state.save(project)
    with open(project.data_folder / _JOURNAL_FILE, "xb") as file:
        yield Journal(state, file)
    state.arriving = {}


def _json_line(data: Any) -> bytes:
    """Encode without indents, which Python's fast encoder cannot write."""
    return json.dumps(data, default=vars, sort_keys=True).encode() + b"\n"


def load_state(project: Project) -> SyncState:
    path = project.data_folder / STATE_FILE
    try:
        stored = read_json(path)
        if stored["format"] > STATE_FORMAT:
            raise CommandError(f"{path} was written by a newer skillnote; upgrade this one")
        if stored["format"] not in (2, STATE_FORMAT):
            raise ValueError
        _replay_journal(project, stored)
        return SyncState(_parse_copies(project, stored["installed"]), _parse_copies(project, stored["arriving"]))
    except FileNotFoundError:
        return SyncState()
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        text = f"{path} is damaged. Delete it and sync again; folders that are unedited will be adopted"
        raise CommandError(text) from error


def _replay_journal(project: Project, stored: Any) -> None:
    """Add to the stored state what a sync has done since it saved that."""
    # A kill or a power cut may have damaged the last line.
    with suppress(FileNotFoundError, RecursionError, ValueError):
        for line in (project.data_folder / _JOURNAL_FILE).read_bytes().splitlines():
            kind, folders, name, copy = json.loads(line)
            for folder in folders:
                stored["arriving"].get(folder, {}).pop(name, None)
                stored[kind].setdefault(folder, {})[name] = copy


def _parse_copies(project: Project, stored: Any) -> Copies:
    copies: Copies = {}
    for folder, skills in stored.items():
        # A cloned project may bring a state file that its author wrote, which must not point outside the project.
        is_known = project.is_user_scope or folder in {*project.skills_folders(AGENTS), *project.plugin_folders(AGENTS)}
        if not is_known or not all(is_skill_name(name) for name in skills):
            raise ValueError
        copies[to_disk(folder)] = {name: _validate_copy(InstalledCopy(**copy)) for name, copy in skills.items()}
    return copies


def _validate_copy(copy: InstalledCopy) -> InstalledCopy:
    lists = [copy.executables, copy.left_out, copy.carried, [] if copy.paths is None else copy.paths]
    texts = [copy.id, copy.digest, *(text for values in lists for text in values)]
    texts += [text for text in (copy.epoch, copy.release, copy.plain_digest, copy.stamp) if text is not None]
    numbers = [number for number in (copy.version, copy.max_offline_seconds) if number is not None]
    if {*map(type, lists)} - {list} or {*map(type, texts)} - {str} or {*map(type, numbers)} - {int}:
        raise TypeError
    return copy


@contextmanager
def sync_lock(project: Project, wait: bool = True) -> Iterator[None]:
    """Hold the project's sync lock. Without `wait`, raise BlockingIOError if another sync has it."""
    if project.data_folder.is_symlink():
        raise CommandError(f"{project.data_folder} is a symlink; sync keeps its records only in a real folder")
    project.data_folder.mkdir(exist_ok=True)
    lock = partial(file_lock, project.data_folder / "sync.lock", wait=False)
    with ExitStack() as stack:
        wait_for_lock(stack, lock, project.root) if wait else stack.enter_context(lock())
        write_file(project.data_folder / ".gitignore", b"*\n")
        yield


def wait_for_lock(stack: ExitStack, lock: Callable[[], AbstractContextManager[None]], folder: Path) -> None:
    """Enter `lock()` on `stack`, retrying while it raises BlockingIOError, for up to `MAX_WAIT_SECONDS`."""
    deadline, has_warned = time.monotonic() + MAX_WAIT_SECONDS, False
    while not has_warned or time.monotonic() < deadline:
        with suppress(BlockingIOError):
            return stack.enter_context(lock())
        if not has_warned:
            warn(f"another sync is running in {folder}; waiting for it, for up to {MAX_WAIT_SECONDS} s")
            has_warned = True
        time.sleep(0.1)
    raise CommandError(f"another sync is still running in {folder}, so this one did nothing; try again", "BUSY")
