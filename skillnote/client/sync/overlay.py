"""Lays the live versions of required skills over a manifest, so that no pin and no lock holds one back."""

from __future__ import annotations

from dataclasses import replace

from skillnote.client.project import Project
from skillnote.client.required import EVERYTHING_REQUIRED
from skillnote.client.server import Server
from skillnote.client.sync.dependencies import add_missing, with_dependencies
from skillnote.client.sync.manifest import Manifest, ManifestEntry, fetch_manifest


def lay_required_over(server: Server, project: Project, chosen: Manifest, live: Manifest) -> Manifest:
    """Return what to install. `live` is the server's answer to the project's selection, and `chosen` that or the lock.

    User scope gets every required skill, and a project only those that it asked for. What they need comes with them.
    """
    asked = {skill.id for skill in chosen.skills.values() if skill.is_required}
    required = {name: skill for name, skill in live.skills.items() if skill.is_required and _is_live(skill)}
    source, etag = live.skills, chosen.etag
    # The server leaves out a skill whose pin it cannot serve.
    lacks_pin = project.is_user_scope and any("@" in selector for selector in live.unavailable)
    pinned = {skill.id for skill in live.skills.values() if skill.is_required and not _is_live(skill)}
    if lacks_pin or (asked | pinned) - {skill.id for skill in required.values()}:
        # The ETag of `live` would not change with the live version of a pinned skill.
        source, etag = fetch_manifest(server, {"collections": EVERYTHING_REQUIRED}).skills, None
        required = {name: skill for name, skill in source.items() if skill.is_required}
    required = {name: skill for name, skill in required.items() if project.is_user_scope or skill.id in asked}
    # They are matched by id, because an earlier version may have another name.
    ids = {skill.id for skill in required.values()}
    others = {name: skill for name, skill in chosen.skills.items() if skill.id not in ids}
    needed = (source[name] for name in sorted(with_dependencies(source, required)))
    return replace(chosen, skills=add_missing({**others, **required}, needed), etag=etag)


def explain_overridden(chosen: Manifest, installed: Manifest) -> list[str]:
    """Return a message for each required skill that a pin or the lock would have held at another version."""
    digests = {skill.id: skill.digest for skill in installed.skills.values()}
    held = (name for name, skill in chosen.skills.items() if digests.get(skill.id, skill.digest) != skill.digest)
    return [f"{name} is required, so its live version is installed, whatever a pin or the lock says" for name in held]


def _is_live(skill: ManifestEntry) -> bool:
    return skill.pin is None or skill.pin.endswith("@*")
