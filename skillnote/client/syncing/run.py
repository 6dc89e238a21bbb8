"""One sync of one project, from the manifest to the report of what this device now holds."""

from __future__ import annotations

import time
from collections.abc import Sequence
from dataclasses import dataclass, field

from skillnote.client.console import CommandError, counted
from skillnote.client.device import report_holdings
from skillnote.client.project import CONFIG, HOME, LOCK, Project
from skillnote.client.server import Server
from skillnote.client.syncing.ignoring import ignore_synced_folders
from skillnote.client.syncing.installer import FAILURES, Installer, Synced
from skillnote.client.syncing.lock import read_lock, read_lock_if_any, write_lock
from skillnote.client.syncing.manifest import Manifest, fetch_exactly, fetch_if_changed
from skillnote.client.syncing.receipt import Receipt, confirm, load_receipt, note_failure, save_receipt, stamp_of
from skillnote.client.syncing.shelves import shelve_overdue
from skillnote.client.syncing.state import STATE, State, load_state, only_one_sync


@dataclass(frozen=True)
class Job:
    project: Project
    agents: Sequence[str]
    is_frozen: bool = False
    restore: Sequence[str] = ()
    waits_its_turn: bool = True


@dataclass
class Outcome:
    results: list[Synced]
    unavailable: list[str]
    warnings: list[str] = field(default_factory=list)

    @property
    def problems(self) -> int:
        return len(self.unavailable) + sum(result.outcome in FAILURES for result in self.results)


def sync_project(job: Job) -> Outcome:
    outcome = _sync(job, only_if_changed=False)
    assert outcome is not None
    return outcome


def sync_if_changed(job: Job) -> Outcome | None:
    """None if nothing has changed, here or on the server, since the last sync."""
    return _sync(job, only_if_changed=True)


def _sync(job: Job, only_if_changed: bool) -> Outcome | None:
    project = job.project
    with only_one_sync(project, job.waits_its_turn):
        try:
            state = load_state(project)
            server, manifest = _ask(job, state, only_if_changed)
            if manifest is None:
                confirm(project)
                return None
            return _apply(job, server, state, manifest)
        except (CommandError, OSError) as error:
            note_failure(project, error)
            raise


def _ask(job: Job, state: State, only_if_changed: bool) -> tuple[Server, Manifest | None]:
    project = job.project
    exact = {name: (each.id, each.digest) for name, each in read_lock(project).items()} if job.is_frozen else None
    try:
        server = Server.chosen(project.server)
        if exact is not None:
            return server, fetch_exactly(server, exact)
        receipt = load_receipt(project) if only_if_changed else None
        is_current = receipt and not receipt.is_report_due and receipt.stands(project, server.address, job.agents)
        return server, fetch_if_changed(server, project.selection, receipt.etag if receipt and is_current else None)
    except CommandError as error:
        if moved := shelve_overdue(project, state):
            note = f"{counted(len(moved), 'skill')} may not go this long without a sync, and wait in {HOME}/offline"
            error.args = (f"{error}. {note}: {', '.join(moved[:5])}",)
        raise


def _apply(job: Job, server: Server, state: State, manifest: Manifest) -> Outcome:
    project = job.project
    if unknown := set(job.restore) - {name for _, name, _ in state.copies()}:
        raise CommandError(f"{min(unknown)} is not a skill that sync wrote here")
    installer = Installer(project, server, state, manifest, read_lock_if_any(project))
    installer.run(job.agents, job.restore)
    outcome = Outcome(sorted(installer.results, key=lambda result: result.path), manifest.unavailable)
    if not job.is_frozen:
        write_lock(project, manifest)
    try:
        ignore_synced_folders(project, state)
    except OSError as error:
        outcome.warnings.append(f"git was not told to ignore the synced folders: {error}")
    receipt = _receipt(job, server, state, manifest, outcome)
    save_receipt(project, receipt)  # Ahead of the report, so that a slow one holds up no hook.
    try:
        may_rate = report_holdings(project, job.agents, state, manifest, outcome.results)
    except (CommandError, OSError) as error:
        outcome.warnings.append(f"the server was not told what this device holds: {error}")
    else:
        save_receipt(project, receipt._replace(may_rate=may_rate))
    return outcome


def _receipt(job: Job, server: Server, state: State, manifest: Manifest, outcome: Outcome) -> Receipt:
    project, copies, earlier = job.project, state.copies(), load_receipt(job.project)
    watched = [CONFIG, LOCK, f"{HOME}/{STATE}", *(result.path for result in outcome.results)]
    ages = [copy.max_offline_seconds for _, _, copy in copies if copy.max_offline_seconds is not None]
    return Receipt(
        server=server.address,
        etag=None if any(result.outcome == "failed" for result in outcome.results) else manifest.etag,
        agents=sorted(job.agents),
        watched=watched,
        stamp=stamp_of(project.root, watched),
        synced_at=time.time(),
        skills={name: (copy.id, copy.version) for _, name, copy in copies},
        edited=len({result.name for result in outcome.results if result.outcome == "edited"}),
        problems=outcome.problems,
        max_offline_seconds=min(ages, default=None),
        may_rate=bool(earlier and earlier.may_rate),
    )
