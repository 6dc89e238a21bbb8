"""Runs one sync of one project: fetches the manifest, installs it, writes the records and reports to the server."""

from __future__ import annotations

import os
import time
from collections.abc import Container, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from skillnote.client.console import CommandError, StatusLine, format_count
from skillnote.client.device import REPORT_SECONDS, report_installed_skills
from skillnote.client.files import fingerprint, write_file
from skillnote.client.fleet import Fleet, load_fleet, refresh_fleet
from skillnote.client.logins import Login, choose_login
from skillnote.client.notices import FOR_SYNC, remember_copies, save_untold
from skillnote.client.project import CONFIG_FILE, DATA_FOLDER, LOCK_FILE, Project
from skillnote.client.required import load_required_record, save_required_record, usable_logins
from skillnote.client.retired import note_retired
from skillnote.client.server import LoginRevoked, Server
from skillnote.client.suggestions import index_path, soundness_marker
from skillnote.client.sync import lockfile
from skillnote.client.sync.dependencies import list_unmet, required_with_dependencies
from skillnote.client.sync.gitignore import ignore_synced_folders
from skillnote.client.sync.installer import FAILURES, Installer, SkillResult
from skillnote.client.sync.last_sync import (
    APPROVALS_FILE,
    LastSync,
    load_last_sync,
    mark_confirmed,
    record_failure,
    save_approvals,
    save_last_sync,
)
from skillnote.client.sync.locations import move_offline, move_offline_if
from skillnote.client.sync.lockfile import FROZEN_MARKER, LockEntry, LockError, follows_lock
from skillnote.client.sync.manifest import MANIFEST_FILE, Manifest, fetch_if_changed
from skillnote.client.sync.overlay import explain_overridden, lay_required_over
from skillnote.client.sync.pilots import keep_installed_pilots, lay_pilots_over
from skillnote.client.sync.state import STATE_FILE, SyncState, load_state, sync_lock
from skillnote.client.synced_plugins.adapting import adapt_plugins, derived_paths
from skillnote.client.synced_plugins.notes import Notes
from skillnote.client.synced_plugins.writing_stand_ins import make_way
from skillnote.client.trial import TRIAL_FILE, lay_trial_over, load_trial
from skillnote.format.paths import to_disk


@dataclass(frozen=True)
class SyncJob:
    project: Project
    agents: Sequence[str]
    is_frozen: bool = False
    restore: Sequence[str] = ()
    waits_for_lock: bool = True
    writes_lock: bool = True  # This is False for an automatic sync, which must not change a committed file.
    is_silent: bool = False  # Nobody sees the outcome, so what was set aside or withdrawn is told later.
    shows_progress: bool = False  # Even then, only a terminal shows it.

    @property
    def follows_lock(self) -> bool:
        return self.is_frozen or (not self.writes_lock and follows_lock(self.project))

    @property
    def has_config(self) -> bool:
        return not self.project.config_error and (self.project.root / CONFIG_FILE).is_file()


@dataclass
class SyncOutcome:
    results: list[SkillResult]
    unavailable: list[str]
    warnings: list[str] = field(default_factory=list)
    config_faults: list[str] = field(default_factory=list)  # These faults of the config or lock are also in `warnings`.
    not_served: set[str] = field(default_factory=set)  # These skills left the manifest before they were downloaded.
    unmet: list[dict[str, Any]] = field(default_factory=list)  # See `list_unmet`.
    plugin_failures: int = 0  # Each is described in `warnings`.

    @property
    def problems(self) -> int:
        failed = sum(result.outcome in FAILURES for result in self.results)
        return len(self.unavailable) + len(self.unmet) + len(self.config_faults) + failed + self.plugin_failures


@dataclass(frozen=True)
class _Plan:
    server: Server
    chosen: Manifest  # This is what the config or the lock asks for, and what a new lock records.
    manifest: Manifest  # This has the required skills laid over it.
    config_faults: list[str] = field(default_factory=list)
    lock_error: LockError | None = None


def sync_project(job: SyncJob) -> SyncOutcome:
    outcome = sync_if_changed(job, force=True)
    assert outcome is not None
    return outcome


def sync_if_changed(job: SyncJob, force: bool = False) -> SyncOutcome | None:
    """Sync, or without `force` return None if nothing has changed here or on the server since the last sync."""
    project = job.project
    with sync_lock(project, job.waits_for_lock):
        try:
            state = load_state(project)
            plan = _make_plan(job, state, force)
            if plan is None:
                mark_confirmed(project)
                return None
            outcome = _apply(job, state, plan)
            return _sync_again(job, state, outcome) if outcome.not_served else outcome
        except (CommandError, OSError) as error:
            record_failure(project, error)
            raise


def _sync_again(job: SyncJob, state: SyncState, first: SyncOutcome) -> SyncOutcome:
    """Follow a manifest that changed during the downloads, and return the outcome of both rounds together."""
    job = replace(job, restore=())
    plan = _make_plan(job, state, force=True)
    assert plan is not None
    second = _apply(job, state, plan)
    done = [result for result in first.results if result.outcome not in ("unchanged", "edited", *FAILURES)]
    paths = {result.path for result in done}
    later = [result for result in second.results if result.outcome != "unchanged" or result.path not in paths]
    gone = sorted(first.not_served - plan.manifest.skills.keys())
    notes = [f"{name} was withdrawn, or stopped being granted, during this sync" for name in gone]
    results = sorted([*done, *later], key=lambda result: result.path)
    return replace(second, results=results, warnings=[*dict.fromkeys([*first.warnings, *notes, *second.warnings])])


def _make_plan(job: SyncJob, state: SyncState, force: bool) -> _Plan | None:
    """Fetch the manifest, or return None if nothing changed. On failure, move offline what may no longer be used."""
    project = job.project
    # This comes before any request, so that a trial also ends while the server is away.
    if any(copy.is_trial for _, _, copy in state.copies()) and not load_trial(project):
        move_offline_if(project, state, lambda copy: copy.is_trial)
    try:
        if project.required_by and project.required_by not in usable_logins():
            text = f"user scope holds the skills that {project.required_by} requires, and you are not logged in there"
            raise CommandError(f"{text}. Run `skillnote login {project.required_by}`", "NO_TOKEN")
        login, server = choose_login(project.server), Server.for_project(project.server)
        if project.required_by not in (None, server.address):
            text = f"{project.required_by} requires skills at user scope, and SKILLNOTE_URL names another server"
            raise CommandError(f"{text}, so user scope was not synced")
        last_sync = None if force else load_last_sync(project)
        etag = None
        if last_sync and not last_sync.is_report_due and last_sync.is_still_valid(project, server.address, job.agents):
            etag = last_sync.etag
        live = fetch_if_changed(server, project.selection, etag, project.data_folder / MANIFEST_FILE)
        if live is None:
            return None
        return _choose_versions(job, server, state, live)
    except CommandError as error:
        if isinstance(error, LoginRevoked) and _is_current_login(project, login, server):
            moved, reason = move_offline(project, state, only_overdue=False), "until you log in again"
            if last_sync := load_last_sync(project):
                save_last_sync(project, last_sync._replace(etag=None, skills={}, edited=0))
        else:
            moved = move_offline(project, state, only_overdue=True)
            reason = "since they may not go this long without a sync"
        if moved:
            note = f"Moved {format_count(len(moved), 'skill')} to {DATA_FOLDER}/offline, {reason}"
            error.args = (f"{str(error).rstrip('.')}. {note}: {', '.join(moved[:5])}",)
        raise


def _is_current_login(project: Project, login: Login, server: Server) -> bool:
    """Return False if a new login has replaced the revoked one, or if the skills came from another server."""
    last_sync = load_last_sync(project)
    return choose_login(project.server).token == login.token and (not last_sync or last_sync.server == server.address)


def _choose_versions(job: SyncJob, server: Server, state: SyncState, live: Manifest) -> _Plan:
    project, chosen, faults, lock_error = job.project, live, [], None
    if project.config_error:
        chosen = replace(_installed_manifest(project, server, state, live), unavailable=[])
        faults = [f"{project.config_error}. Until that is fixed, only withdrawals and required skills are synced"]
    elif job.has_config and job.follows_lock:
        try:
            lock = lockfile.read_lock(project)
        except LockError as error:
            chosen, lock_error = _installed_manifest(project, server, state, live), error
        else:
            chosen = lockfile.locked_manifest(server, lock, live)
            faults = lockfile.find_lock_gaps(server, project, lock, live, chosen)
    return _Plan(server, chosen, lay_required_over(server, project, chosen, live), faults, lock_error)


def _installed_manifest(project: Project, server: Server, state: SyncState, live: Manifest) -> Manifest:
    """Let the installed versions stand in for a broken config or lock, so that no withdrawal waits for its repair."""
    record = load_required_record() if project.is_user_scope else None
    installed = {
        name: LockEntry(copy.id, copy.version, copy.digest, copy.release)
        for _, name, copy in state.copies()
        if not (copy.is_trial or (record and copy.id in record.skill_ids))
    }
    manifest = replace(lockfile.locked_manifest(server, lockfile.Lock(installed), live), etag=None)
    return keep_installed_pilots(server, manifest, {entry.id: entry.digest for entry in installed.values()})


def _apply(job: SyncJob, state: SyncState, plan: _Plan) -> SyncOutcome:
    project, server, lock_error = job.project, plan.server, plan.lock_error
    manifest = lay_pilots_over(project, plan.manifest, job.follows_lock)
    if unknown := set(job.restore) - {name for _, name, _ in state.copies()}:
        raise CommandError(f"{min(unknown)} is not a skill that sync wrote here")
    lock = lockfile.read_lock_or_empty(project).skills
    earlier = {name: (entry.id, entry.digest) for name, entry in lock.items()}
    earlier.update({name: (copy.id, copy.digest) for _, name, copy in state.copies() if not copy.is_trial})
    to_install, trial_warnings = lay_trial_over(project, server, manifest)
    remember_copies(state)
    prepare = partial(_prepare_for_interruption, job, server)
    installer = Installer(project, server, state, to_install, lock, StatusLine(job.shows_progress), prepare)
    plugin_notes = _install(job, installer, state, to_install)
    remember_copies(state)  # A start hook may have to tell of a withdrawal before the project's next sync has ended.
    gone = (result.name for result in installer.results if result.outcome in ("removed", "set-aside"))
    note_retired({*gone, *installer.withdrawn_names})
    if project.is_user_scope:
        save_required_record(server.address, (skill.id for skill in manifest.skills.values() if skill.is_required))
    results = sorted(installer.results, key=lambda result: result.path)
    warnings = [
        *plan.config_faults,
        *explain_overridden(plan.chosen, plan.manifest),
        *trial_warnings,
        *plugin_notes.warnings,
    ]
    # A project that has lost its config may only be on an older branch, which is no failure.
    faults = plan.config_faults if (project.root / CONFIG_FILE).exists() else []
    outcome = SyncOutcome(results, manifest.unavailable, warnings, faults, installer.not_served, list_unmet(to_install))
    outcome.plugin_failures = plugin_notes.failures
    if job.is_silent and (moved := [*describe_set_aside(project, results), *plugin_notes.warnings]):
        save_untold(moved)
    if job.has_config and job.is_frozen and not lock_error:
        write_file(project.root / FROZEN_MARKER, b"")
    elif job.has_config and not job.follows_lock and job.writes_lock:
        (project.root / FROZEN_MARKER).unlink(missing_ok=True)
        try:
            outcome.warnings += filter(None, [lockfile.write_lock(project, plan.chosen)])
        except LockError as error:
            lock_error = error
    try:
        if not project.config_error:  # Only the config says whether git should ignore them.
            ignore_synced_folders(project, state, job.agents, derived_paths(project, state))
    except OSError as error:
        outcome.warnings.append(f"git was not told to ignore the synced folders: {error}")
    edited = {result.path for result in results if result.outcome in ("edited", "conflict")}
    outcome.warnings += save_approvals(project, server, manifest, state, edited, earlier)
    outcome.warnings += _update_suggestions(project, state, to_install)
    last_sync = _build_last_sync(job, server, state, to_install, outcome)
    save_last_sync(project, last_sync)  # This is saved before the report, so that a slow report holds up no hook.
    if fleet := _latest_fleet(project, server):
        reasons = _add_withdrawal_reasons(results, installer.found_digests, fleet)
        if job.is_silent:
            save_untold(reasons, FOR_SYNC)
    try:
        agents = [*job.agents, *(project.required_agents if project.required_by else ())]
        may_rate = report_installed_skills(project, agents, state, manifest, outcome.results)
    except (CommandError, OSError) as error:
        outcome.warnings.append(f"the server was not told what this device holds: {error}")
    else:
        save_last_sync(project, last_sync._replace(may_rate=may_rate))
    if lock_error:
        raise lock_error
    return outcome


def _install(job: SyncJob, installer: Installer, state: SyncState, manifest: Manifest) -> Notes:
    """Run the installer, and then bring up to date what is derived from plugins."""
    project, notes = job.project, Notes()
    served: dict[str, Container[str]] = {}
    served.update(dict.fromkeys(project.required_agents, required_with_dependencies(manifest.skills)))
    served.update(dict.fromkeys(() if project.config_error else job.agents, manifest.skills))
    make_way(project, state, manifest.skills, notes)
    try:
        installer.run(job.agents, job.restore)
    finally:  # A withdrawn plugin's hooks must stop even if the sync is interrupted.
        adapt_plugins(project, state, served, notes, job.writes_lock and "codex" in project.agents)
    return notes


def _update_suggestions(project: Project, state: SyncState, manifest: Manifest) -> list[str]:
    """Update the index, and return any warning. The skills are in place by now, so a failure is not the sync's."""
    try:
        import sqlite3
    except ImportError:  # A Python may be built without it. `skillnote suggest` says so.
        return []
    from skillnote.client.suggestions.indexing import update_index

    try:
        update_index(project, state, manifest)
    except sqlite3.Error as error:
        return [f"no skills will be suggested, since {index_path(project.root)} could not be written: {error}"]
    except OSError:  # A container may have no home to write in, and then has no hooks either.
        pass
    return []


def _prepare_for_interruption(job: SyncJob, server: Server, expected: SyncState) -> None:
    """Write early what new skills need even if this sync never ends."""
    # Without this record, no hook in another project would apply a withdrawal here.
    if not load_last_sync(job.project):
        last_sync = _build_last_sync(job, server, expected, Manifest(), SyncOutcome([], []))
        save_last_sync(job.project, last_sync._replace(is_unfinished=True))
    if not job.project.config_error:
        with suppress(OSError):  # The end of the sync tries again, and reports the error.
            ignore_synced_folders(job.project, expected, job.agents, derived_paths(job.project, expected))


def describe_set_aside(project: Project, results: Sequence[SkillResult]) -> list[str]:
    moved = (result for result in results if result.outcome == "set-aside")
    return [f"{project.root / result.path}: {'; '.join(result.messages)}" for result in moved]


def _latest_fleet(project: Project, server: Server) -> Fleet | None:
    """Return the server's fleet, or its last answer. The skills are in place by now, so a failure is not the sync's."""
    try:
        return refresh_fleet(Server.for_project(project.server, REPORT_SECONDS))
    except (CommandError, OSError):
        return load_fleet(server.address)


def _add_withdrawal_reasons(results: Sequence[SkillResult], digests: Mapping[str, str], fleet: Fleet) -> list[str]:
    """Give the reason in the last result of each folder that held a withdrawn version. Return each with its name."""
    reasons = []
    for path, result in {result.path: result for result in results}.items():
        if (revision := fleet.revisions.get(digests.get(path, ""))) and (withdrawal := revision.withdrawal):
            what = f"version {withdrawal.version}" if withdrawal.version else "the version that you had"
            result.messages.append(f"{what} was withdrawn: {withdrawal.reason or 'no reason given'}")
            reasons.append(f"{result.name}: {result.messages[-1]}")
    return reasons


def _build_last_sync(
    job: SyncJob, server: Server, state: SyncState, manifest: Manifest, outcome: SyncOutcome
) -> LastSync:
    project, copies, previous = job.project, state.copies(), load_last_sync(job.project)
    watched = [CONFIG_FILE, LOCK_FILE, FROZEN_MARKER, APPROVALS_FILE, TRIAL_FILE, f"{DATA_FOLDER}/{STATE_FILE}"]
    watched += [str(soundness_marker(index_path(project.root))), *(result.path for result in outcome.results)]
    watched += map(str, derived_paths(project, state))
    watched += [os.path.realpath(project.root / path) for path in watched if (project.root / path).is_symlink()]
    skipped = [
        os.path.join(top, to_disk(path))
        for folder, name, copy in copies
        for path in copy.left_out
        for top in (f"{folder}/{name}", os.path.realpath(project.root / folder / name))
    ]
    agents, has_plugins = [*job.agents, *project.required_agents], any(copy.is_plugin for _, _, copy in copies)
    offline_limits = [copy.max_offline_seconds for _, _, copy in copies if copy.max_offline_seconds is not None]
    has_failed = outcome.plugin_failures or any(result.outcome == "failed" for result in outcome.results)
    return LastSync(
        server=server.address,
        etag=None if has_failed else manifest.etag,
        agents=sorted(job.agents),
        watched=watched,
        stamp=fingerprint(project.root, watched, skipped),
        synced_at=time.time(),
        skills={name: (copy.id, copy.version) for _, name, copy in copies if not copy.is_trial},
        edited=len({result.name for result in outcome.results if result.outcome == "edited"}),
        problems=outcome.problems,
        max_offline_seconds=min(offline_limits, default=None),
        may_rate=bool(previous and previous.may_rate),
        skipped=skipped,
        folders=[*project.skills_folders(agents), *project.plugin_folders(agents)],
        has_plugins=has_plugins,
    )
