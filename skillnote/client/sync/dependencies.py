"""Reads what a manifest says about dependencies. The server has already worked out which there are."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from skillnote.client.console import CommandError
from skillnote.client.project import CONFIG_FILE, LOCK_FILE
from skillnote.client.server import Server
from skillnote.client.sync.manifest import NOT_LOCKED, Manifest, ManifestEntry, Unmet, fetch_manifest


def with_dependencies(skills: Mapping[str, ManifestEntry], names: Iterable[str]) -> set[str]:
    """Return `names`, and the names of all that they need among `skills`."""
    needs: dict[str, list[str]] = {}
    for name, skill in skills.items():
        for dependent in skill.required_by:
            needs.setdefault(dependent, []).append(name)
    found, waiting = set(), list(names)
    while waiting:
        if (name := waiting.pop()) not in found:
            found.add(name)
            waiting += needs.get(name, ())
    return found


def required_with_dependencies(skills: Mapping[str, ManifestEntry]) -> set[str]:
    """Return what an agent must have even if no config names it."""
    return with_dependencies(skills, (name for name, skill in skills.items() if skill.is_required))


def add_missing(skills: Mapping[str, ManifestEntry], more: Iterable[ManifestEntry]) -> dict[str, ManifestEntry]:
    """Return `skills` with those of `more` that it lacks. An earlier version may have another name, so ids decide."""
    ids = {skill.id for skill in skills.values()}
    return {**{skill.name: skill for skill in more if skill.id not in ids}, **skills}


def add_needs_of_trial(server: Server, skills: Mapping[str, ManifestEntry], name: str) -> dict[str, ManifestEntry]:
    """Add what the tried change needs and the project lacks. A trial changes the version of no other skill."""
    tried = skills[name]
    pins = {need if "@" in need else f"{need}@*": need for need in tried.requires}
    try:
        needed = fetch_manifest(server, {"pins": ",".join(pins)} if pins else {})
    except CommandError:  # An outage here must not hold up the withdrawals in the manifest.
        needed = Manifest(unavailable=list(pins))
    direct = (
        replace(skill, required_by=(*skill.required_by, name))
        for skill in needed.skills.values()
        if not skill.is_dependency
    )
    added = add_missing(add_missing(skills, direct), needed.skills.values())
    unmet = tuple(Unmet(pins.get(pin, pin), "unavailable") for pin in needed.unavailable)
    return {**added, name: replace(tried, unmet=unmet)}


def list_unmet(manifest: Manifest) -> list[dict[str, Any]]:
    """Return each requirement that is not met, as `--json` gives it."""
    return [
        {"name": name, **unmet._asdict(), "message": _explain(name, unmet)}
        for name, skill in sorted(manifest.skills.items())
        for unmet in skill.unmet
    ]


def _explain(name: str, unmet: Unmet) -> str:
    needs, needed = f"{name} needs {unmet.requirement}", unmet.requirement.partition("@")[0]
    if unmet.cause == "conflict":
        other = f"{unmet.other} needs" if unmet.other else f"{CONFIG_FILE} pins"
        return f"{needs}, but {other} {needed}@{unmet.other_pin}, and no version suits both"
    if unmet.cause == "required":
        return f"{needs}, but {needed} is required, so its live version is installed"
    if unmet.cause == NOT_LOCKED:
        return f"{needs}, which {LOCK_FILE} lacks; sync without --frozen to update it"
    return f"{needs}, which is unavailable: it does not exist, was withdrawn, or is not granted to this token"
