"""`skillnote sync`, once or with `--watch`, for the nearest project and the others that an agent here can load."""

from __future__ import annotations

import argparse
import json
import random
import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from time import monotonic, sleep
from typing import Any

from skillnote.client.console import (
    MAX_LISTED,
    CommandError,
    count_outcomes,
    format_names,
    print_json,
    print_line,
    warn,
)
from skillnote.client.discovery import find_visible_projects, projects_for_command
from skillnote.client.logins import url_in_environment, url_without_token
from skillnote.client.notices import FOR_SYNC, take_untold
from skillnote.client.outbox import flush_outbox
from skillnote.client.project import LOCK_FILE, Project, find_project, is_project, nearest_root, read_project
from skillnote.client.required import agents_with_hooks
from skillnote.client.server import LoginRevoked, Server, ServerRefusal
from skillnote.client.shadowing import find_all_unapproved_skills
from skillnote.client.sweep import FleetAnswers, find_known_projects, refresh_fleets
from skillnote.client.sync.installer import OUTCOMES
from skillnote.client.sync.last_sync import load_last_sync
from skillnote.client.sync.lockfile import FROZEN_MARKER, LockError
from skillnote.client.sync.manifest import explain_unavailable
from skillnote.client.sync.run import SyncJob, SyncOutcome, sync_if_changed, sync_project
from skillnote.client.unmanaged import tend_unmanaged_skills

_PRINT_LOCK = threading.Lock()

_FIRST_PAUSE_SECONDS = 0.5
_MAX_PAUSE_SECONDS = 30
_REQUIRED_POLL_SECONDS = 15
_STEADY_SECONDS = 10  # A stream that lasted this long did not fail, so the backoff starts over.


def sync_command(options: argparse.Namespace) -> int:
    for reason in take_untold(MAX_LISTED, FOR_SYNC):
        warn(f"a hook has already cleared {reason}")
    if options.all:
        return _sync_all(options)
    project = _find_project_to_sync(options.user)
    job = SyncJob(project, options.agent or project.agents, options.frozen, options.restore)
    visible = projects_for_command(project)
    projects = [other for other in visible.projects[1:] if not _uses_another_server(other)]
    others = [_job_for_other(other, options.frozen) for other in projects]
    for message in visible.broken.values():
        warn(message)
    if options.watch:
        for other in others:
            threading.Thread(target=_watch_other, args=(other, options.json), daemon=True).start()
        has_ended = threading.Event()
        if not is_project(Path.home()):
            threading.Thread(target=_watch_for_required, args=(options.json, has_ended), daemon=True).start()
        try:
            job = replace(job, shows_progress=not options.json)
            Watcher(job, not options.agent, partial(_print_update, as_json=options.json)).run()
        finally:
            has_ended.set()
    if not options.frozen and (project.root / FROZEN_MARKER).exists():
        for other in others:  # This sync ends an earlier `--frozen`, which froze the other projects too.
            if not other.project.is_user_scope:
                (other.project.root / FROZEN_MARKER).unlink(missing_ok=True)
    return sync_once(job, options.json, others) or int(bool(visible.broken))


def _find_project_to_sync(for_user: bool) -> Project:
    """Return the project, after asking whether any server has begun to require skills, which makes user scope one."""
    is_alone = not is_project(Path.home()) and (for_user or not nearest_root(Path.cwd()))
    answers = refresh_fleets() if is_alone or agents_with_hooks() else {}
    if is_alone and not is_project(Path.home()):
        _explain_missing_user_scope(answers)
    return find_project(for_user)


def _explain_missing_user_scope(answers: FleetAnswers) -> None:
    """Raise an error if skills are required, or may be. Having nothing to sync must not hide an outage."""
    for address, answer in answers.items():
        if isinstance(answer, CommandError):
            raise answer
        if answer.required:
            text = f"{address} requires skills, but no agent is connected. Run `skillnote connect AGENT`"
            raise CommandError(f"{text}, or make a project here with `skillnote init`", "NO_PROJECT")


def _sync_all(options: argparse.Namespace) -> int:
    """Sync every project on this machine as a hook would, so that no committed lock changes."""
    if clashing := [name for name in ("user", "agent", "watch", "frozen", "restore") if getattr(options, name)]:
        raise CommandError(f"--all syncs each project as its own config says, so it cannot go with --{clashing[0]}")
    answers = refresh_fleets()
    projects, unreachable = find_known_projects()
    if not (projects or unreachable):
        _explain_missing_user_scope(answers)
        Server.for_project(None)  # This refuses someone who is not logged in.
    synced = [_report_failure(root, CommandError("its disk fails, or does not answer")) for root in unreachable]
    for project in projects:
        if error := _another_server_error(project):
            synced.append(_report_failure(project.root, error))
        else:
            synced.append(_sync_other(_job_for_other(project, is_frozen=False), options.json))
    if options.json:
        listed = [data for data, _ in synced]
        # Each path is whole here, since the results are from many projects.
        results = [{**row, "path": str(Path(data["root"], row["path"]))} for data in listed for row in data["results"]]
        unavailable = sorted({selector for data in listed for selector in data["unavailable"]})
        print_json({"results": results, "unavailable": unavailable, "projects": listed})
    elif not synced:
        print_line("No project has synced on this machine.")
    tend_unmanaged_skills(find_visible_projects(Path.cwd()))
    for server in dict.fromkeys(project.server for project in projects):
        flush_outbox(server)
    return int(any(has_failed for _, has_failed in synced))


def _job_for_other(other: Project, is_frozen: bool) -> SyncJob:
    """Return the job for another visible project. It syncs as a hook would, so that its lock stays as committed."""
    is_frozen = is_frozen and not other.is_user_scope and (other.root / LOCK_FILE).exists()
    return SyncJob(other, other.agents, is_frozen, writes_lock=False)


def _uses_another_server(other: Project) -> bool:
    if error := _another_server_error(other):
        warn(f"{other.root} was not synced, since {error}")
    return error is not None


def _another_server_error(other: Project) -> CommandError | None:
    """Return an error if SKILLNOTE_URL, set for one project, would replace skills from another server."""
    url, last_sync = url_in_environment(), load_last_sync(other)
    address = other.required_by or (last_sync.server if last_sync else None)
    if url and address not in (None, url_without_token(url)):
        return CommandError(f"its server is {address} and SKILLNOTE_URL names another")
    return None


def sync_once(job: SyncJob, as_json: bool, others: Sequence[SyncJob] = ()) -> int:
    try:
        outcome = sync_project(replace(job, shows_progress=not as_json))
        _print_outcome(outcome, as_json)
    except (CommandError, OSError):
        for other in others:  # This project's failure must not hold up their withdrawals.
            _sync_other(other, as_json)
        raise
    other_results = [_sync_other(other, as_json) for other in others]
    if as_json:
        print_json({**_as_json(outcome), **({"other_projects": [data for data, _ in other_results]} if others else {})})
    visible = find_visible_projects(Path.cwd())
    for skill in find_all_unapproved_skills(visible)[:MAX_LISTED]:
        warn(skill.message)
    tend_unmanaged_skills(visible)
    for server in dict.fromkeys(synced_job.project.server for synced_job in (job, *others)):
        flush_outbox(server)
    return int(bool(outcome.problems) or any(has_failed for _, has_failed in other_results))


def _sync_other(job: SyncJob, as_json: bool) -> tuple[dict[str, Any], bool]:
    """Sync another visible project. Return its JSON, and whether it failed."""
    root = job.project.root
    try:
        outcome = sync_project(replace(job, shows_progress=not as_json))
    except (CommandError, OSError) as error:
        return _report_failure(root, error)
    _print_outcome(outcome, as_json, root)
    return {"root": str(root), **_as_json(outcome)}, bool(outcome.problems)


def _report_failure(root: Path, error: Exception) -> tuple[dict[str, Any], bool]:
    warn(f"{root}: {error}")
    failure = {"code": getattr(error, "code", "ERROR"), "message": str(error)}
    return {"root": str(root), **_as_json(SyncOutcome([], [])), "error": failure}, True


def _watch_for_required(as_json: bool, has_ended: threading.Event) -> None:
    """Wait until a server requires skills of the user, and then watch user scope too."""
    while not is_project(Path.home()):
        if has_ended.wait(_REQUIRED_POLL_SECONDS):
            return
        if agents_with_hooks():
            refresh_fleets()
    with suppress(CommandError, OSError):  # The user may instead have written a config, and broken it.
        _watch_other(_job_for_other(read_project(Path.home()), is_frozen=False), as_json)


def _watch_other(job: SyncJob, as_json: bool) -> None:
    try:
        Watcher(job, True, partial(_print_update, as_json=as_json, root=job.project.root)).run()
    except (CommandError, OSError) as error:
        warn(f"{job.project.root} is no longer watched: {error}")


def _print_update(outcome: SyncOutcome, as_json: bool, root: Path | None = None) -> None:
    """Print the outcome of a sync under `--watch`. `root` is given for any project but the nearest."""
    with _PRINT_LOCK:
        _print_outcome(outcome, as_json, root)
        if as_json and root:
            listed = [{"root": str(root), **_as_json(outcome)}]
            print(json.dumps({"results": [], "unavailable": [], "other_projects": listed}))
        elif as_json:
            print(json.dumps(_as_json(outcome)))
        sys.stdout.flush()


def _as_json(outcome: SyncOutcome) -> dict[str, Any]:
    data = {"results": [asdict(result) for result in outcome.results], "unavailable": outcome.unavailable}
    return {**data, "unmet": outcome.unmet} if outcome.unmet else data


def _print_outcome(outcome: SyncOutcome, as_json: bool, root: Path | None = None) -> None:
    unmet = (each["message"] for each in outcome.unmet)
    for warning in (*map(explain_unavailable, outcome.unavailable), *unmet, *outcome.warnings):
        warn(f"{root}: {warning}" if root else warning)
    if as_json:
        return
    changed = [result for result in outcome.results if result.outcome != "unchanged"]
    for result in changed:
        if result.messages or len(changed) <= MAX_LISTED:
            why = f" (needed by {format_names(result.required_by)})" if result.required_by else ""
            print_line(f"{result.outcome:<9} {root / result.path if root else result.path}{why}", *result.messages)
    if pilots := sorted({f"{result.name} v{result.version}" for result in outcome.results if result.pilot}):
        print_line(f"You are in the pilot of {format_names(pilots)}. Everyone else and the lock keep what is live.")
    outcomes = [result.outcome for result in outcome.results]
    order = [name for name in OUTCOMES if name in outcomes]
    summary = count_outcomes(outcomes, order) or "There are no skills to sync."
    print_line(f"{root}: {summary}" if root else summary)


def backoff_seconds(failures: int) -> float:
    """Return a pause that doubles with each failure, with jitter so that clients do not all reconnect at once."""
    longest = min(_FIRST_PAUSE_SECONDS * 2 ** min(failures, 16), _MAX_PAUSE_SECONDS)
    return random.uniform(longest / 2, longest)


class Watcher:
    """Syncs a project whenever the server's event stream says that its manifest may have changed."""

    def __init__(self, job: SyncJob, follows_agents: bool, show: Callable[[SyncOutcome], None]) -> None:
        """With `follows_agents`, each sync reads the agents from the project's config again."""
        self._job, self._follows_agents, self._show = replace(job, writes_lock=False), follows_agents, show
        self._last_shown: tuple[object, ...] | None = None
        self._last_error = ""

    def run(self) -> None:
        """Run until an error that waiting cannot fix: a missing or refused token, or no lock for a frozen project."""
        failures = 0
        while True:
            started = monotonic()
            try:
                self._sync()
                # The stream's token may only have been replaced. The next sync finds out, and acts on it.
                with suppress(LoginRevoked):
                    self._follow()
            except (CommandError, OSError) as error:
                is_refused = isinstance(error, ServerRefusal) and error.status != 429
                # A lock that breaks later, as in the middle of a merge, will be repaired.
                lacks_lock = isinstance(error, LockError) and self._last_shown is None
                if is_refused or lacks_lock or getattr(error, "code", "") == "NO_TOKEN":
                    raise
                if str(error) != self._last_error:
                    warn(f"{error}; trying again")
                self._last_error = str(error)
            failures = 0 if monotonic() - started > _STEADY_SECONDS else failures + 1
            sleep(backoff_seconds(failures))

    def _follow(self) -> None:
        """Sync on each event, until the stream ends or the project asks for other skills or another server."""
        project = self._job.project
        for line in Server.for_project(project.server).lines("/v1/events", **project.selection):
            if self._last_error:
                warn("the server is back")
                self._last_error = ""
            # Keep-alive comments trigger a sync too, which picks up local changes and retries what failed.
            if line.startswith(("event:", ":")):
                self._sync()
                if (self._job.project.selection, self._job.project.server) != (project.selection, project.server):
                    return

    def _sync(self) -> None:
        project = read_project(self._job.project.root)
        job = replace(self._job, project=project, agents=project.agents if self._follows_agents else self._job.agents)
        outcome = sync_if_changed(job, force=self._last_shown is None)
        self._job = replace(job, restore=())
        if outcome is None:
            return
        changed = [result for result in outcome.results if result.outcome != "unchanged"]
        news = (changed, outcome.unavailable, outcome.unmet, outcome.config_faults)
        if self._last_shown is None or (any(news) and news != self._last_shown):
            self._show(outcome)
        self._last_shown = news
        flush_outbox(project.server)
