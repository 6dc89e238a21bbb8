"""Which folders sync wrote, kept under `.skillnote/` and never committed. It touches no others."""

from __future__ import annotations

import json
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path

from skillnote.client.agents import AGENT_FOLDERS
from skillnote.client.console import CommandError
from skillnote.client.project import write_json
from skillnote.format.paths import is_skill_name

HOME = ".skillnote"
STATE_FORMAT = 1


@dataclass
class Copy:
    """A folder as sync wrote it."""

    id: str
    version: int
    digest: str
    executables: list[str] = field(default_factory=list)  # Windows has no bit to read them back from.


@dataclass
class State:
    epoch: str | None = None
    # Both by agent, then by skill name. `arriving` is written ahead of the folders, for a sync that is killed.
    installed: dict[str, dict[str, Copy]] = field(default_factory=dict)
    arriving: dict[str, dict[str, Copy]] = field(default_factory=dict)

    def save(self, root: Path) -> None:
        write_json(root / HOME / "state.json", {"format": STATE_FORMAT, **asdict(self)})


def load_state(root: Path) -> State:
    path = root / HOME / "state.json"
    if not path.exists():
        return State()
    try:
        stored = json.loads(path.read_bytes())
        if stored["format"] != STATE_FORMAT:
            raise CommandError(f"{path} was written by a newer skillnote; upgrade this one")
        state = State(stored["epoch"])
        for kind, copies in (("installed", state.installed), ("arriving", state.arriving)):
            for agent, by_name in stored[kind].items():
                if agent not in AGENT_FOLDERS or not all(is_skill_name(name) for name in by_name):
                    raise ValueError
                copies[agent] = {name: Copy(**copy) for name, copy in by_name.items()}
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise CommandError(f"{path} is damaged. Delete it and the folders that sync wrote, then sync again") from error
    return state


@contextmanager
def only_one_sync(root: Path) -> Iterator[None]:
    """Wait for any other sync of this project. The system lets go of the lock if its holder dies."""
    home = root / HOME
    home.mkdir(exist_ok=True)
    if not (home / ".gitignore").exists():
        (home / ".gitignore").write_text("*\n")
    with open(home / "sync.lock", "a") as lock:
        if sys.platform == "win32":
            import msvcrt

            while True:
                try:
                    msvcrt.locking(lock.fileno(), msvcrt.LK_NBLCK, 1)
                    break
                except PermissionError:
                    time.sleep(0.2)
        else:
            import fcntl

            fcntl.flock(lock, fcntl.LOCK_EX)
        yield
