"""The records that a sync leaves in `.skillnote/`, so that hooks can check a project quickly and offline.

`LastSync` tells whether another sync is needed. `Approvals` tells whether a copy of a skill is approved or withdrawn.
The field names of both are the keys in their files.
"""

from __future__ import annotations

import os
import time
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NamedTuple

from skillnote.client.console import CommandError
from skillnote.client.discovery import record_external_copies
from skillnote.client.files import file_age, fingerprint, read_json, write_file, write_json
from skillnote.client.project import DATA_FOLDER, Project

if TYPE_CHECKING:
    from skillnote.client.server import Server
    from skillnote.client.sync.manifest import Manifest
    from skillnote.client.sync.state import SyncState
    from skillnote.client.synced_plugins.stand_ins import StandIn

_LAST_SYNC_FILE = "last-sync.json"
_FAILURE_FILE = "last-failure.txt"
_REPORT_SECONDS = 600

APPROVALS_FILE = f"{DATA_FOLDER}/served.json"
_HISTORY_FILE = f"{DATA_FOLDER}/history.json"
_MAX_DIGESTS = 5  # This many recent digests are remembered for each skill.


class LastSync(NamedTuple):
    """A summary of the last successful sync. Its file's modification time is when the server last confirmed it."""

    server: str
    etag: str | None  # This is None if something failed and must be tried again.
    agents: list[str]
    watched: list[str]  # `stamp` is the fingerprint of these paths.
    stamp: str
    synced_at: float
    skills: dict[str, tuple[str, int | None]]  # This maps each name to its id and version.
    edited: int
    problems: int
    max_offline_seconds: int | None
    may_rate: bool
    skipped: Sequence[str] = ()  # The fingerprint skips these, such as `node_modules`, which are in no skill.
    # At user scope, the skills folders depend on the agent's environment, as with a second profile.
    folders: Sequence[str] = ()
    is_unfinished: bool = False  # The project's first sync wrote this before it installed anything.
    has_plugins: bool = False

    def is_still_valid(self, project: Project, server: str, agents: Collection[str]) -> bool:
        """Return whether a sync would do nothing, provided that the server's manifest still has this ETag."""
        is_same_job = self.etag is not None and self.server == server and set(agents) <= set(self.agents)
        agents = [*agents, *project.required_agents]
        folders = [*project.skills_folders(agents), *(project.plugin_folders(agents) if self.has_plugins else ())]
        is_same_job = is_same_job and set(folders) <= set(self.folders)
        return is_same_job and self.stamp == fingerprint(project.root, self.watched, self.skipped)

    @property
    def is_report_due(self) -> bool:
        return not 0 <= time.time() - self.synced_at < _REPORT_SECONDS


def load_last_sync(project: Project) -> LastSync | None:
    """Return the record, or None if it is missing or unreadable. The next sync writes it again."""
    try:
        return LastSync(**read_json(project.data_folder / _LAST_SYNC_FILE))
    except (OSError, TypeError, ValueError):
        return None


def save_last_sync(project: Project, last_sync: LastSync) -> None:
    write_json(project.data_folder / _LAST_SYNC_FILE, last_sync._asdict())
    mark_confirmed(project)


def mark_confirmed(project: Project) -> None:
    """Record that the server has just confirmed that the installed skills are current."""
    os.utime(project.data_folder / _LAST_SYNC_FILE)
    (project.data_folder / _FAILURE_FILE).unlink(missing_ok=True)


def seconds_offline(project: Project) -> float:
    return file_age(project.data_folder / _LAST_SYNC_FILE)


def confirmed_at(project: Project) -> float | None:
    """Return when the server last confirmed that the installed skills are current."""
    try:
        return (project.data_folder / _LAST_SYNC_FILE).stat().st_mtime
    except OSError:
        return None


def describe_unconfirmed(project: Project) -> str:
    """Return the phrase that the hooks, the status line, `status` and `doctor` all use for a failing sync."""
    at = confirmed_at(project)
    return f"not confirmed since {time.strftime('%Y-%m-%d %H:%M', time.localtime(at))}" if at else "never confirmed"


def record_failure(project: Project, error: Exception | str) -> None:
    """Save a sync's error for `status`, `doctor` and the status line, because a background sync prints nothing."""
    with suppress(OSError):
        write_file(project.data_folder / _FAILURE_FILE, str(error).encode(errors="replace"))


def last_failure(project: Project) -> str | None:
    try:
        return (project.data_folder / _FAILURE_FILE).read_bytes().decode(errors="replace")
    except OSError:
        return None


class Approvals(NamedTuple):
    """The digests that the server had approved and withdrawn for a project at its last sync."""

    approved: dict[str, str]  # This maps each name to the digest that the project should run.
    withdrawn: dict[str, list[str]]  # This maps each name to the digests that the server no longer serves.
    # This holds each synced copy's digest by skills folder and name. An edited copy's digest is empty.
    copies: dict[str, dict[str, str]]
    nested: list[str]  # These skills contain another SKILL.md.
    pinned: Sequence[str] = ()  # A pin holds these at their approved digests. It may be another skill's pin.
    plugins: Mapping[str, Mapping[str, str]] = {}  # These copies are plugins. Here an edited one keeps its digest.
    stand_ins: Sequence[str] = ()  # These are the paths of the plugins' stand-ins.
    running: Sequence[str] = ()  # The plugins with these digests run something without being called, as a hook does.

    def plugins_by_path(self, project: Project) -> dict[str, str]:
        """Return the digest of the version that each synced plugin was written from, by its path."""
        return _by_path(project, self.plugins)

    def digests_by_path(self, project: Project) -> dict[str, str]:
        """Return the digests of the synced copies, with paths in the form of `LoadedSkill.path`."""
        return _by_path(project, self.copies)


def _by_path(project: Project, by_folder: Mapping[str, Mapping[str, str]]) -> dict[str, str]:
    digests = {}
    for folder, copies in by_folder.items():
        prefix = os.path.join(os.path.realpath(project.root / folder), "")
        digests.update({prefix + name: digest for name, digest in copies.items()})
    return digests


def _plugins_in(state: SyncState) -> dict[str, dict[str, str]]:
    plugins: dict[str, dict[str, str]] = {}
    for folder, name, copy in state.copies():
        if copy.is_plugin:
            plugins.setdefault(folder, {})[name] = copy.digest
    return plugins


def load_approvals(project: Project) -> Approvals | None:
    try:
        stored = Approvals(**read_json(project.root / APPROVALS_FILE))
        copies = {folder: dict(by_name) for folder, by_name in dict(stored.copies).items()}
        plugins = {folder: dict(by_name) for folder, by_name in dict(stored.plugins).items()}
        lists = {key: list(getattr(stored, key)) for key in ("nested", "pinned", "stand_ins", "running")}
        return Approvals(dict(stored.approved), dict(stored.withdrawn), copies, plugins=plugins, **lists)
    except (OSError, TypeError, ValueError):
        return _approvals_from_state(project) if project.data_folder.is_dir() else None


def _approvals_from_state(project: Project) -> Approvals | None:
    """Treat what is installed as approved, until the next sync writes the record."""
    from skillnote.client.sync.state import load_state

    try:
        state = load_state(project)
    except (CommandError, OSError):
        return None
    installed = state.installed
    copies = {folder: {name: copy.digest for name, copy in by_name.items()} for folder, by_name in installed.items()}
    held = ((name, copy) for by_name in installed.values() for name, copy in by_name.items())
    approved = {name: copy.digest for name, copy in held if not copy.is_trial}
    return Approvals(approved, {}, copies, [], plugins=_plugins_in(state))


def save_approvals(
    project: Project,
    server: Server,
    manifest: Manifest,
    state: SyncState,
    edited: Collection[str],
    earlier: Mapping[str, tuple[str, str]],
) -> list[str]:
    """Write the record at the end of a sync, disable nested skills in Codex, and return any warnings.

    `earlier` maps the name of each skill that the project had before to its id and digest.
    """
    from skillnote.client.synced_plugins.adapting import running_digests, skills_for_codex
    from skillnote.client.synced_plugins.writing_stand_ins import find_stand_ins

    copies: dict[str, dict[str, str]] = {}
    for folder, name, copy in state.copies():
        copies.setdefault(folder, {})[name] = "" if f"{folder}/{name}" in edited else copy.digest
    withdrawn = {name: list(skill.withdrawn_digests) for name, skill in manifest.skills.items()}
    withdrawn.update(_find_withdrawn_skills(project, server, manifest, earlier))
    approved = {name: skill.digest for name, skill in manifest.skills.items()}
    pinned = [name for name, skill in manifest.skills.items() if skill.pin and not skill.pin.endswith("@*")]
    withdrawn = {name: digests for name, digests in withdrawn.items() if digests}
    approvals = Approvals(approved, withdrawn, copies, [], pinned, _plugins_in(state))
    stand_ins = find_stand_ins(project, state)
    approvals = approvals._replace(
        stand_ins=[str(stand_in.path) for stand_in in stand_ins], running=running_digests(project, state)
    )
    warnings = _disable_nested_skills(project, approvals, skills_for_codex(project, state), stand_ins)
    write_json(project.root / APPROVALS_FILE, approvals._asdict())
    record_external_copies(project.root, approvals.digests_by_path(project))
    return warnings


def _find_withdrawn_skills(
    project: Project, server: Server, manifest: Manifest, earlier: Mapping[str, tuple[str, str]]
) -> dict[str, list[str]]:
    """Return the withdrawn digests of the skills that have left the manifest.

    The manifest does not say why a skill left. Asking for its digests tells a withdrawal from a change of config.
    """
    history = _load_history(project)
    for name, (skill_id, digest) in earlier.items():
        history.setdefault(name, {"id": skill_id, "seen": [digest], "withdrawn": []})
    for name, skill in manifest.skills.items():
        before = history.get(name)
        seen = before["seen"] if before and before["id"] == skill.id else []
        seen = [*(digest for digest in seen if digest != skill.digest), skill.digest][-_MAX_DIGESTS:]
        history[name] = {"id": skill.id, "seen": seen, "withdrawn": list(skill.withdrawn_digests)}
    departed = {name: entry for name, entry in history.items() if name not in manifest.skills}
    with suppress(CommandError):  # The next sync asks again.
        _check_for_withdrawals(server, departed)
    to_save = {name: entry for name, entry in history.items() if entry["seen"] or entry["withdrawn"] or name in earlier}
    write_json(project.root / _HISTORY_FILE, to_save)
    return {name: entry["withdrawn"] for name, entry in departed.items()}


def _check_for_withdrawals(server: Server, departed: dict[str, dict[str, Any]]) -> None:
    """Ask the server for each `seen` digest, and move those that it no longer serves to `withdrawn`."""
    from skillnote.client.sync.manifest import fetch_by_digest

    # A manifest holds only one version of a skill, so each round asks for one digest of each.
    while asked := {name: (entry["id"], entry["seen"][-1]) for name, entry in departed.items() if entry["seen"]}:
        available = fetch_by_digest(server, asked).skills
        for name in asked:
            digest = departed[name]["seen"].pop()
            if name not in available:
                departed[name]["withdrawn"].append(digest)


def _load_history(project: Project) -> dict[str, dict[str, Any]]:
    try:
        return {
            name: {"id": str(entry["id"]), **{key: [*map(str, entry[key])] for key in ("seen", "withdrawn")}}
            for name, entry in read_json(project.root / _HISTORY_FILE).items()
        }
    except (AttributeError, KeyError, OSError, TypeError, ValueError):
        return {}


def _disable_nested_skills(
    project: Project, approvals: Approvals, plugin_skills: Mapping[str, str], stand_ins: Sequence[StandIn]
) -> list[str]:
    """Disable each SKILL.md inside a synced folder, such as a test fixture, which Codex would offer as a skill.

    The `plugin_skills` stay. Their stand-ins, which are for the agents that share Codex's folder, are disabled too.
    """
    from skillnote.client.codex_config import disable_skills
    from skillnote.client.loading import find_codex_skills

    names = {os.path.realpath(path): os.path.basename(path) for path in approvals.digests_by_path(project)}
    plugins, offered = set(map(os.path.realpath, approvals.plugins_by_path(project))), set(plugin_skills.values())
    repeats = {str(stand_in.path) for stand_in in stand_ins if stand_in.skill_name in offered}
    paths = []
    for skill in find_codex_skills(project.root):
        outer, real = containing_folder(skill.path, names), os.path.realpath(skill.path) if plugins else skill.path
        if outer and outer not in plugins:
            approvals.nested.append(names[outer])
        if (outer or real in plugins or real in repeats) and real not in plugin_skills:
            paths.append(os.path.realpath(os.path.join(skill.path, "SKILL.md")))
    try:
        disable_skills(project.root, paths)
    except (CommandError, OSError) as error:
        return [f"the skills that are nested in others were not switched off in Codex: {error}"]
    return []


def containing_folder(path: str, folders: Collection[str]) -> str | None:
    while path != (path := os.path.dirname(path)):
        if path in folders:
            return path
    return None
