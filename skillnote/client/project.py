"""A project's files: `.skillnote.json` says what it wants, `.skillnote.lock` the versions that that came to."""

from __future__ import annotations

import json
import os
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from skillnote.client.agents import AGENT_FOLDERS, DEFAULT_AGENT
from skillnote.client.console import CommandError

CONFIG = ".skillnote.json"
LOCK = ".skillnote.lock"
LOCK_FORMAT = 1

_EXAMPLE = '{"collections": ["team"], "agents": ["claude-code"]}'


@dataclass(frozen=True)
class Project:
    root: Path
    collections: list[str]
    agents: list[str]
    pins: list[str]


def find_project(start: Path) -> Project:
    """The nearest folder, from `start` upwards, that has a `.skillnote.json`."""
    for folder in (start, *start.parents):
        if (folder / CONFIG).is_file():
            return _read(folder)
    raise CommandError(f"there is no {CONFIG} here. Make one: echo '{_EXAMPLE}' > {CONFIG}", "NO_PROJECT")


def _read(root: Path) -> Project:
    try:
        # Given bytes, the parser also reads the UTF-16 and the byte order mark that PowerShell writes.
        config = json.loads((root / CONFIG).read_bytes())
    except (ValueError, RecursionError) as error:
        raise CommandError(f"{CONFIG} is not valid JSON: {error}") from error
    # A misspelt key must not read as "nothing", which would remove every skill.
    if not isinstance(config, dict) or not {"collections", "skills"} & set(config):
        raise CommandError(f"{CONFIG} must name its collections, as in {_EXAMPLE}")
    collections = config.get("collections", [])
    collections = ["*"] if collections == "*" else _names(collections, "collections")
    agents = _names(config.get("agents", []), "agents")
    if unknown := [agent for agent in agents if agent not in AGENT_FOLDERS]:
        raise CommandError(f"{CONFIG}: the agent {unknown[0]} is not known; use {' or '.join(AGENT_FOLDERS)}")
    pins = config.get("skills", {})
    if not isinstance(pins, dict):
        raise CommandError(f'{CONFIG}: "skills" must be an object')
    return Project(root, collections, agents or [DEFAULT_AGENT], sorted(pins))


def _names(value: Any, key: str) -> list[str]:
    if not isinstance(value, list) or not all(isinstance(name, str) and name.strip() for name in value):
        raise CommandError(f'{CONFIG}: "{key}" must be a list of names')
    if any("," in name or not name.isprintable() for name in value):
        raise CommandError(f'{CONFIG}: "{key}" must have one name in each string')
    return [name.strip() for name in value]


def write_json(path: Path, data: Any) -> None:
    """Replace `path` in one step, and only if that changes it."""
    content = (json.dumps(data, indent=2, sort_keys=True) + "\n").encode()
    if path.is_file() and path.read_bytes() == content:
        return
    descriptor, draft = tempfile.mkstemp(dir=path.parent, prefix=path.name)
    try:
        with os.fdopen(descriptor, "wb") as handle:
            handle.write(content)
            handle.flush()
            os.fsync(handle.fileno())
        os.chmod(draft, 0o644)
        os.replace(draft, path)
    except BaseException:
        os.unlink(draft)
        raise
