"""The server's word on what a project should hold, checked before any of it becomes a path."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Any

from skillnote.client.server import Server
from skillnote.format.paths import is_skill_name


@dataclass(frozen=True)
class Wanted:
    id: str
    name: str
    version: int
    digest: str
    size: int
    withdrawn_versions: tuple[int, ...]


@dataclass(frozen=True)
class Manifest:
    epoch: str | None
    skills: dict[str, Wanted]
    unavailable: list[str]


def fetch_manifest(server: Server, collections: list[str]) -> Manifest:
    if not collections:  # To the server, no names would mean everything.
        return Manifest(None, {}, [])
    reply = server.get("/v1/sync", collections=",".join(collections))
    try:
        if not isinstance(reply["skills"], list):
            raise TypeError
        skills = [_wanted(entry) for entry in reply["skills"]]
        unavailable = [str(name) for name in reply["unavailable"]]
        return Manifest(str(reply["epoch"]), {skill.name: skill for skill in skills}, unavailable)
    except (KeyError, TypeError, ValueError) as error:
        raise server.not_a_registry() from error


def _wanted(entry: Any) -> Wanted:
    if not is_skill_name(entry["name"]) or not re.fullmatch(r"[0-9a-f]{64}", entry["digest"]):
        raise ValueError
    withdrawn = tuple(int(number) for number in entry["withdrawn_versions"])
    return Wanted(
        str(entry["id"]), entry["name"], int(entry["version"]), entry["digest"], int(entry["size"]), withdrawn
    )
