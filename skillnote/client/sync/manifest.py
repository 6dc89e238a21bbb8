"""Fetches the manifest, which lists the skills that a project should have.

Everything that the server sends is validated before any of it becomes a path.
"""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from skillnote.client.differences import fetch_answer
from skillnote.client.files import read_object, write_file
from skillnote.client.server import Server
from skillnote.format.paths import is_skill_name

MANIFEST_FILE = "last-manifest.json"  # The original SkillNote keeps a manifest.json in the same folder.
NOT_LOCKED = "not-locked"  # This cause of an `Unmet` comes from the lock, and the others from the server.
MAX_PINS_PER_REQUEST = 40  # Proxies limit the length of a URL.
_DOWNLOAD_ROUTE = re.compile(r"/v1(/(?!\.)[\w.:@+~-]+)+(\?[\w.:@+~%=&-]*)?", re.ASCII)


class Unmet(NamedTuple):
    """A requirement that a skill has to do without. The field names are keys in the manifest and in `--json`."""

    requirement: str
    cause: str
    other: str | None = None
    other_pin: str | None = None


@dataclass(frozen=True)
class ManifestEntry:
    id: str
    name: str
    version: int | None
    digest: str
    size: int | None
    download: str
    release: str | None
    pin: str | None
    withdrawn_versions: tuple[int, ...]
    withdrawn_digests: tuple[str, ...]
    max_offline_seconds: int | None
    collections: tuple[str, ...] = ()
    is_required: bool = False
    is_trial: bool = False  # The server never sets this.
    is_plugin: bool = False
    requires: tuple[str, ...] = ()
    required_by: tuple[str, ...] = ()
    is_dependency: bool = False  # The project did not ask for it.
    unmet: tuple[Unmet, ...] = ()
    pilot: ManifestEntry | None = None  # A member of a pilot group installs this instead.
    is_pilot: bool = False
    brings: tuple[ManifestEntry, ...] = ()  # These are the dependencies that only a pilot needs.


@dataclass(frozen=True)
class Manifest:
    epoch: str | None = None
    skills: dict[str, ManifestEntry] = field(default_factory=dict)
    unavailable: list[str] = field(default_factory=list)
    etag: str | None = None

    @property
    def collections(self) -> set[str]:
        """The lower-case names of the collections that hold any of the skills."""
        return {name.lower() for skill in self.skills.values() for name in skill.collections}


def fetch_manifest(server: Server, selection: Mapping[str, str]) -> Manifest:
    manifest = fetch_if_changed(server, selection, None)
    assert manifest is not None
    return manifest


def fetch_if_changed(
    server: Server, selection: Mapping[str, str], etag: str | None, copy: Path | None = None
) -> Manifest | None:
    """Return None if `etag` is still current. The file `copy` keeps the answer, so that only changes are sent."""
    if not selection:
        return Manifest()
    held = read_object(copy) if copy else None
    changed = fetch_answer(server, "/v1/sync", selection, etag, held)
    if changed is None:
        return None
    reply, new_etag = changed
    try:
        if not isinstance(reply["skills"], list) or not isinstance(reply["unavailable"], list):
            raise TypeError
        skills = {skill.name: skill for skill in map(parse_entry, reply["skills"])}
        if len(skills) != len(reply["skills"]):
            raise ValueError
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise server.not_a_registry() from error
    if copy and reply != held:
        with suppress(OSError):  # A full disk must not hold up a withdrawal.
            write_file(copy, json.dumps(reply).encode())
    return Manifest(optional_str(reply.get("epoch")), skills, list(map(str, reply["unavailable"])), new_etag)


def fetch_by_digest(server: Server, digests: Mapping[str, tuple[str, str]]) -> Manifest:
    """Return a manifest of exactly these revisions. `digests` maps each name to a skill's id and a digest."""
    names = {f"{skill_id}@sha256:{exact}": name for name, (skill_id, exact) in digests.items()}
    pins, skills, epoch = list(names), {}, None
    for start in range(0, len(pins), MAX_PINS_PER_REQUEST):
        asked = ",".join(pins[start : start + MAX_PINS_PER_REQUEST])
        part = fetch_manifest(server, {"pins": asked, "dependencies": "false"})
        epoch = part.epoch
        for skill in part.skills.values():
            if name := names.pop(f"{skill.id}@sha256:{skill.digest}", None):
                skills[name] = skill
    return Manifest(epoch, skills, [f"{name}@{pin.partition('@')[2]}" for pin, name in names.items()])


def explain_unavailable(selector: str) -> str:
    """Return the message for an item of `Manifest.unavailable`, which is a collection or `NAME@PIN`."""
    name, _, pin = selector.partition("@")
    if pin.startswith("sha256:"):
        return f"the locked version of {name} is unavailable: it was withdrawn, or is not granted to this token"
    if pin:
        return f"the pin {selector} is unavailable: nothing matches it, or that was withdrawn or is not granted"
    return f"the collection {name} is unavailable: it does not exist, or is not granted to this token"


def parse_entry(entry: Any) -> ManifestEntry:
    name = entry["name"]
    download = entry.get("download") or f"/v1/skills/{name}/current/download"
    if not is_skill_name(name) or not _DOWNLOAD_ROUTE.fullmatch(download):
        raise ValueError
    return ManifestEntry(
        id=str(entry["id"]),
        name=name,
        version=optional_int(entry["version"]),
        digest=parse_digest(entry["digest"]),
        size=optional_int(entry.get("size")),
        download=download,
        release=optional_str(entry.get("release")),
        pin=optional_str(entry.get("pin")),
        withdrawn_versions=tuple(map(_parse_int, entry.get("withdrawn_versions", ()))),
        withdrawn_digests=tuple(map(parse_digest, entry.get("withdrawn_digests", ()))),
        max_offline_seconds=optional_int(entry.get("max_offline_seconds")),
        collections=tuple(map(str, entry.get("collections", ()))),
        is_required=entry.get("required") is True,
        is_plugin=entry.get("kind") == "plugin",
        requires=tuple(map(str, entry.get("requires", ()))),
        required_by=tuple(map(str, entry.get("required_by", ()))),
        is_dependency=entry.get("is_dependency") is True,
        unmet=tuple(map(_parse_unmet, entry.get("unmet", ()))),
        pilot=parse_entry(entry["pilot"]) if entry.get("pilot") else None,
        is_pilot=entry.get("is_pilot") is True,
        brings=tuple(map(parse_entry, entry.get("brings", ()))),
    )


def _parse_unmet(unmet: Any) -> Unmet:
    other, other_pin = optional_str(unmet.get("other")), optional_str(unmet.get("other_pin"))
    return Unmet(str(unmet["requirement"]), str(unmet["cause"]), other, other_pin)


def parse_digest(value: Any) -> str:
    if not re.fullmatch(r"[0-9a-f]{64}", value):
        raise ValueError
    return str(value)


def optional_int(value: Any) -> int | None:
    return None if value is None else _parse_int(value)


def _parse_int(value: Any) -> int:
    if type(value) is not int or value < 0:
        raise ValueError
    return value


def optional_str(value: Any) -> str | None:
    return None if value is None else str(value)
