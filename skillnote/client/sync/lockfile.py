"""Reads and writes `.skillnote.lock`, and works out what a frozen project installs from it.

The lock lists the exact versions that a sync installed. It is committed, so it says nothing about the machine or its
user.
"""

from __future__ import annotations

import os
import re
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from skillnote.client.console import CommandError
from skillnote.client.files import read_json, write_json
from skillnote.client.project import CONFIG_FILE, DATA_FOLDER, LOCK_FILE, Project
from skillnote.client.server import Server, ServerRefusal
from skillnote.client.sync.dependencies import with_dependencies
from skillnote.client.sync.manifest import (
    NOT_LOCKED,
    Manifest,
    ManifestEntry,
    Unmet,
    fetch_by_digest,
    fetch_manifest,
    optional_int,
    optional_str,
    parse_digest,
)
from skillnote.client.sync.overlay import lay_required_over
from skillnote.client.sync.pilots import lay_pilots_over
from skillnote.format.paths import is_skill_name

LOCK_FORMAT = 1

FROZEN_MARKER = f"{DATA_FOLDER}/frozen"  # This file exists from a `sync --frozen` until the next plain `sync`.


class LockEntry(NamedTuple):
    id: str
    version: int | None
    digest: str
    release: str | None = None
    required_by: tuple[str, ...] = ()
    lacks: tuple[str, ...] = ()  # These requirements were not met when the lock was written.


@dataclass(frozen=True)
class Lock:
    skills: dict[str, LockEntry] = field(default_factory=dict)
    # The lock covers these, though it has no skill from them.
    empty_collections: list[str] = field(default_factory=list)


class LockError(CommandError):
    """The lock is missing, damaged, or of a newer format."""


def read_lock(project: Project) -> Lock:
    path = project.root / LOCK_FILE
    try:
        stored = read_json(path)
        if type(stored["format"]) is int and stored["format"] > LOCK_FORMAT:
            raise LockError(f"{LOCK_FILE} was written by a newer skillnote; upgrade this one", "NEWER_LOCK")
        if stored["format"] != LOCK_FORMAT:
            raise ValueError
        skills = {name: _parse_entry(name, entry) for name, entry in stored["skills"].items()}
        return Lock(skills, [name.lower() for name in stored.get("empty_collections", [])])
    except FileNotFoundError as error:
        raise LockError(f"there is no {LOCK_FILE}; a sync without --frozen writes one", "NO_LOCK") from error
    except IsADirectoryError as error:
        # Docker makes a folder when it is told to mount a file that does not exist.
        raise LockError(f"{LOCK_FILE} is a folder; delete it, and sync without --frozen", "NO_LOCK") from error
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        cause = " by an unfinished merge" if re.search(rb"(?m)^(<{7}|>{7})", path.read_bytes()) else ""
        text = f"{LOCK_FILE} is damaged{cause}; take a good one from git, or sync without --frozen to write it anew"
        raise LockError(text, "NO_LOCK") from error


def read_lock_or_empty(project: Project) -> Lock:
    try:
        return read_lock(project)
    except LockError:
        return Lock()


def _parse_entry(name: str, entry: Any) -> LockEntry:
    if not is_skill_name(name) or not re.fullmatch(r"[\w-]{1,64}", entry["id"]):
        raise ValueError
    version, digest = optional_int(entry["version"]), parse_digest(entry["digest"])
    required_by, lacks = (tuple(map(str, entry.get(key, ()))) for key in ("required_by", "lacks"))
    return LockEntry(entry["id"], version, digest, optional_str(entry.get("release")), required_by, lacks)


def write_lock(project: Project, manifest: Manifest) -> str | None:
    """Write the lock if it has changed, and return a warning for the user if there is one."""
    path, content = Path(os.path.realpath(project.root / LOCK_FILE)), _lock_json(project, manifest)
    with suppress(FileNotFoundError, IsADirectoryError, ValueError):
        # Parsed content is compared, because git may have checked the file out with CRLF.
        if read_json(path) == content:
            return None
    note = f"{LOCK_FILE} has changed; commit it, and the team's hooks will follow" if project.is_frozen else None
    try:
        read_lock(project)
    except LockError as error:
        if error.code == "NEWER_LOCK" or path.is_dir():
            raise
        if path.exists() and path.stat().st_size:
            # A cloned project may bring a link to any file of the user's.
            is_link = (project.root / LOCK_FILE).is_symlink()
            if is_link and not re.search(rb'"format": 1,\s+"skills"', path.read_bytes()):
                text = f"{LOCK_FILE} is a link to {path}, which is not a lock, so it was not written"
                raise LockError(text) from error
            note = f"{LOCK_FILE} was damaged, and has been written anew"
    write_json(path, content)
    return note


def _lock_json(project: Project, manifest: Manifest) -> dict[str, Any]:
    names = set(manifest.skills)
    if project.is_user_scope:
        asked = (name for name, skill in manifest.skills.items() if _is_asked_for(project, skill))
        names = with_dependencies(manifest.skills, asked)
    skills = {name: _entry_json(skill, names) for name, skill in manifest.skills.items() if name in names}
    named = {name.lower() for name in project.collections} - {"*", *map(str.lower, manifest.unavailable)}
    empty = sorted(named - manifest.collections)
    return {"format": LOCK_FORMAT, "skills": skills} | ({"empty_collections": empty} if empty else {})


def _entry_json(skill: ManifestEntry, locked_names: set[str]) -> dict[str, Any]:
    optional = {
        "release": skill.release,
        "required_by": [name for name in skill.required_by if name in locked_names],
        "lacks": [unmet.requirement for unmet in skill.unmet],
    }
    given = {key: value for key, value in optional.items() if value}
    return {"id": skill.id, "version": skill.version, "digest": skill.digest, **given}


def _is_asked_for(project: Project, skill: ManifestEntry) -> bool:
    """Return whether the config asks for the skill. A lock would keep a required one after it stops being required."""
    is_named = skill.pin or not {"*", *skill.collections}.isdisjoint(map(str.lower, project.collections))
    return not skill.is_dependency and bool(is_named or not skill.is_required)


def follows_lock(project: Project) -> bool:
    """Return whether hooks and `--watch` install the lock's versions here, rather than the newest."""
    return project.is_frozen or (project.root / FROZEN_MARKER).exists()


def expected_manifest(server: Server, project: Project) -> Manifest:
    """Return the manifest that a hook would install in the project."""
    live = fetch_manifest(server, project.selection)
    chosen = locked_manifest(server, read_lock(project), live) if follows_lock(project) else live
    return lay_pilots_over(project, lay_required_over(server, project, chosen, live), follows_lock(project))


def locked_manifest(server: Server, lock: Lock, live: Manifest) -> Manifest:
    """Return a manifest of the lock's versions, without those that the server no longer serves.

    A withdrawal of any version changes the skill's entry in the live manifest. So if that lists every locked skill, its
    ETag is valid for this manifest too, and an idle hook still needs only one request.
    """
    exact = fetch_by_digest(server, {name: (entry.id, entry.digest) for name, entry in lock.skills.items()})
    skills = {name: _as_locked(skill, lock.skills[name]) for name, skill in exact.skills.items()}
    is_listed = {skill.id for skill in skills.values()} <= {skill.id for skill in live.skills.values()}
    return Manifest(exact.epoch or live.epoch, skills, exact.unavailable, live.etag if is_listed else None)


def _as_locked(skill: ManifestEntry, entry: LockEntry) -> ManifestEntry:
    unmet = tuple(Unmet(requirement, NOT_LOCKED) for requirement in entry.lacks)
    return replace(skill, release=entry.release, required_by=entry.required_by, unmet=unmet)


def find_lock_gaps(server: Server, project: Project, lock: Lock, live: Manifest, locked: Manifest) -> list[str]:
    """Return a message for each collection or pin that the lock lacks. A skill that was approved later is no gap."""
    by_id = {item.id: item for item in lock.skills.values()}
    covered = {*lock.empty_collections, *locked.collections}
    covered.update(name.lower() for skill in live.skills.values() if skill.id in by_id for name in skill.collections)
    offered = {*live.collections, *map(str.lower, live.unavailable)}
    gaps = [f"the collection {name}" for name in project.collections if name.lower() in offered - covered]
    if "*" in project.collections and live.skills and not lock.skills:
        gaps.append("the collections")
    by_pin = {skill.pin: skill for skill in live.skills.values()}
    for name, pin in project.pins.items():
        live_skill = by_pin.get(f"{name}@{pin}")
        entry = by_id.get(live_skill.id) if live_skill else lock.skills.get(name.lower())
        if not (entry and ((live_skill and live_skill.digest == entry.digest) or _satisfies(server, entry, pin))):
            gaps.append(f"{name}@{pin}")
    advice = "sync without --frozen to update it"
    return [f"{LOCK_FILE} does not cover {gap}, which {CONFIG_FILE} names; {advice}" for gap in gaps]


def _satisfies(server: Server, entry: LockEntry, pin: str) -> bool:
    """Return whether the locked version meets `pin`, which is a digest, a release, a caret range or a channel."""
    if pin in ("*", f"sha256:{entry.digest}", entry.release):
        return True
    release = re.match(r"(\d+)\.(\d+)\.(\d+)(-?)", entry.release or "")
    if release is None:
        return False
    if caret := re.fullmatch(r"\^(\d+)(?:\.(\d+))?(?:\.(\d+))?", pin):
        lowest, actual = [int(part) for part in caret.groups() if part], [int(part) for part in release.groups()[:3]]
        fixed = next((position for position, part in enumerate(lowest, 1) if part), len(lowest))
        return not release[4] and actual[:fixed] == lowest[:fixed] and actual >= lowest
    # The server refuses to list a withdrawn skill's releases, and the sync must still remove it.
    with suppress(ServerRefusal):
        releases = server.rows(f"/v1/skills/{entry.id}/versions", "version", "channel")
        return any((row["version"], row["channel"]) == (entry.release, pin) for row in releases)
    return False
