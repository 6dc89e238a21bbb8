"""`.skillnote.lock`: the exact versions that a project came to. It holds nothing of this machine or its user."""

from __future__ import annotations

import re
from typing import Any, NamedTuple

from skillnote.client.console import CommandError
from skillnote.client.files import read_json, write_json
from skillnote.client.project import LOCK, Project
from skillnote.client.syncing.manifest import Manifest, checked_digest, optional_number
from skillnote.format.paths import is_skill_name

LOCK_FORMAT = 1


class Locked(NamedTuple):
    id: str
    version: int | None
    digest: str


def read_lock(project: Project) -> dict[str, Locked]:
    try:
        stored = read_json(project.root / LOCK)
        if stored["format"] != LOCK_FORMAT:
            raise CommandError(f"{LOCK} was written by a newer skillnote; upgrade this one", "NEWER_LOCK")
        return {name: _locked(name, entry) for name, entry in stored["skills"].items()}
    except FileNotFoundError as error:
        raise CommandError(f"there is no {LOCK}; a sync without --frozen writes one", "NO_LOCK") from error
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise CommandError(f"{LOCK} is damaged; a sync without --frozen writes it anew", "NO_LOCK") from error


def read_lock_if_any(project: Project) -> dict[str, Locked]:
    try:
        return read_lock(project)
    except CommandError as error:
        if error.code != "NO_LOCK":
            raise
        return {}


def _locked(name: str, entry: Any) -> Locked:
    if not is_skill_name(name) or not re.fullmatch(r"[\w-]{1,64}", entry["id"]):
        raise ValueError
    return Locked(entry["id"], optional_number(entry["version"]), checked_digest(entry["digest"]))


def write_lock(project: Project, manifest: Manifest) -> None:
    skills = {
        name: {"id": skill.id, "version": skill.version, "digest": skill.digest}
        | ({"release": skill.release} if skill.release else {})
        for name, skill in manifest.skills.items()
    }
    content = {"format": LOCK_FORMAT, "skills": skills}
    try:
        if read_json(project.root / LOCK) == content:  # As git may have checked it out, with CRLF.
            return
    except (FileNotFoundError, ValueError):
        pass
    write_json(project.root / LOCK, content)
