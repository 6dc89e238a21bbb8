"""Where skills go that must be out of every agent's reach, and yet not lost. Both shelves are under `.skillnote/`."""

from __future__ import annotations

import os
import re
import shutil
import tempfile
import time
from pathlib import Path

from skillnote.client.project import Project
from skillnote.client.syncing.folders import is_real_folder
from skillnote.client.syncing.receipt import seconds_offline
from skillnote.client.syncing.state import State


def set_aside(project: Project, source: Path) -> str:
    """Move a skill's folder to where it stays until its user deletes it, and say where that is."""
    shelf = project.home / "set-aside"
    shelf.mkdir(exist_ok=True)
    place = Path(tempfile.mkdtemp(dir=shelf, prefix=time.strftime("%Y%m%d-%H%M%S-"))) / source.name
    shutil.move(str(source), place)
    return place.relative_to(project.root).as_posix()


def everything_set_aside(project: Project) -> list[str]:
    return sorted(place.relative_to(project.root).as_posix() for place in project.home.glob("set-aside/*/*"))


def offline_place(project: Project, folder: str, name: str) -> Path:
    """It follows from the names alone, so a sync that is killed cannot lose track of what it moved there."""
    return project.home / "offline" / re.sub(r"\W+", "-", folder).strip("-") / name


def is_waiting_offline(project: Project, folder: str, name: str) -> bool:
    place = offline_place(project, folder, name)
    return is_real_folder(place) and place.resolve().is_relative_to(project.home.resolve())


def shelve_overdue(project: Project, state: State) -> list[str]:
    """Move away the skills whose collection lets them go no longer without word from the server."""
    age, moved = seconds_offline(project), []
    for folder, name, copy in state.copies():
        source, place = project.root / folder / name, offline_place(project, folder, name)
        if copy.max_offline_seconds is not None and age > copy.max_offline_seconds and is_real_folder(source):
            if os.path.lexists(place):
                set_aside(project, place)
            place.parent.mkdir(parents=True, exist_ok=True)
            shutil.move(str(source), place)
            moved.append(f"{folder}/{name}")
    return moved
