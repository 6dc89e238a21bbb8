"""Installs a pilot in place of the live version, for a member of a pilot group. The lock never sees one."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from skillnote.client.project import Project
from skillnote.client.server import Server
from skillnote.client.sync.dependencies import add_missing
from skillnote.client.sync.manifest import MAX_PINS_PER_REQUEST, Manifest, fetch_manifest


def lay_pilots_over(project: Project, manifest: Manifest, follows_lock: bool) -> Manifest:
    """Return what to install. A project takes no pilot if it repeats its lock, or commits its skills."""
    if follows_lock or project.is_frozen or not project.ignores_skills:
        return manifest
    skills = {skill.name: skill for skill in (entry.pilot or entry for entry in manifest.skills.values())}
    brought = (entry for skill in skills.values() for entry in skill.brings)
    return replace(manifest, skills=add_missing(skills, brought))


def keep_installed_pilots(server: Server, manifest: Manifest, installed: Mapping[str, str]) -> Manifest:
    """Add the skills whose installed digest is a running pilot, which no pin of that digest selects.

    `installed` maps the id of each skill to its digest.
    """
    served = {skill.id for skill in manifest.skills.values()}
    pins = [f"{skill_id}@*" for skill_id in sorted(installed.keys() - served)]
    kept = {}
    for start in range(0, len(pins), MAX_PINS_PER_REQUEST):
        asked = {"pins": ",".join(pins[start : start + MAX_PINS_PER_REQUEST]), "dependencies": "false"}
        for name, skill in fetch_manifest(server, asked).skills.items():
            if skill.pilot and skill.pilot.digest == installed.get(skill.id):
                kept[name] = skill
    unavailable = [selector for selector in manifest.unavailable if selector.partition("@")[0] not in kept]
    return replace(manifest, skills={**manifest.skills, **kept}, unavailable=unavailable)
