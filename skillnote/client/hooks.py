"""`skillnote hook AGENT`, which the plugins and managed settings run for each of an agent's events.

It reads one event as JSON on standard input and prints a reply, both in Claude Code's format. A hook must never fail or
hold up the agent. So it imports slow modules only when it needs them, and it syncs in a separate process, which carries
on if the hook stops waiting.
"""

from __future__ import annotations

import json
import os
import sys
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from skillnote.client.agents import AGENTS_WITH_PLUGIN
from skillnote.client.calls import Call, find_calls
from skillnote.client.console import CommandError
from skillnote.client.discovery import VisibleProjects, find_visible_projects, repository_top
from skillnote.client.fleet import FLEET_ROUTE, is_any_site_blocking, load_fleet, load_fleets, refresh_fleet
from skillnote.client.launcher import PYTHON, launcher_source, unpack_zipapp
from skillnote.client.logins import Login, choose_login, url_without_token
from skillnote.client.managed import ManagedOptions, follow_agent_home, has_managed_hooks, parse_managed_options
from skillnote.client.notices import format_hook_lines
from skillnote.client.probe import PROBE_SECONDS, is_unchanged
from skillnote.client.project import Project, project_without_config, read_project
from skillnote.client.required import mark_connected, usable_logins
from skillnote.client.retired import note_session_start, refuse_retired
from skillnote.client.sync.last_sync import (
    APPROVALS_FILE,
    confirmed_at,
    last_failure,
    load_last_sync,
    mark_confirmed,
    record_failure,
    seconds_offline,
)

if TYPE_CHECKING:
    from subprocess import Popen

    from skillnote.client.inventory import Inventory

Event = dict[str, Any]

BACKGROUND = "in-background"
_AWAITED = "awaited"
_START_SECONDS = 4.0
_BACKGROUND_SECONDS = 3600
_MAX_THREADS = 8
_MAX_REFUSALS = 5
_MANIFEST_ROUTE = "/v1/sync"


def hook_main(arguments: list[str]) -> int:
    try:
        agent, managed = arguments[0], parse_managed_options(arguments[1:])
        if agent == BACKGROUND:
            run_in_background(*arguments[1:])
        elif agent == "status-line":
            from skillnote.client.hook_messages import status_line

            print(status_line(_inventory("claude-code", _event_projects("claude-code", _read_event()), None)))
        elif agent not in AGENTS_WITH_PLUGIN:
            raise ValueError(f"there is no plugin for {agent}")
        elif managed or not has_managed_hooks(agent):  # A plugin leaves the work to managed hooks.
            event = _read_event()
            if managed:
                follow_agent_home(agent, event)
            if reply := _guard(agent, event, managed) or _handle_event(agent, event, managed):
                print(json.dumps(reply))
    except Exception as error:  # noqa: BLE001 - An error in a hook must not make the agent fail.
        print(f"skillnote: the hook did nothing: {error!a}", file=sys.stderr)
    return 0


def _read_event() -> Event:
    return {} if sys.stdin.isatty() else dict(json.loads(sys.stdin.buffer.read() or "{}"))


def _event_projects(agent: str, event: Event) -> VisibleProjects:
    """Return the projects that the agent loads skills from.

    An event's folder follows the model's `cd`, but Claude Code keeps the skills of the folder where it started.
    """
    here = Path(event.get("cwd") or ".").absolute()
    started_in = Path(os.environ.get("CLAUDE_PROJECT_DIR") or here) if agent == "claude-code" else here
    if started_in != here and repository_top(started_in) not in (None, repository_top(here)):
        started_in = here  # The session has moved to another worktree.
    return find_visible_projects(started_in, agent)


def _inventory(agent: str, visible: VisibleProjects, managed: ManagedOptions | None) -> Inventory:
    from skillnote.client.inventory import Inventory

    return Inventory(agent, visible, load_fleets(*managed or ()), trusts_sync=True)


def _guard(agent: str, event: Event, managed: ManagedOptions | None) -> Event:
    """Return the reply that refuses the event, if it would give the model a skill that must be stopped."""
    try:
        calls = find_calls(agent, event)
        refusals = refuse_retired(event) or (_judge_calls(agent, event, calls, managed) if calls else [])
        if event.get("hook_event_name") == "UserPromptSubmit":
            from skillnote.client.synced_plugins.sessions import refuse_prompt

            refusals += refuse_prompt(event, cache(lambda: load_fleets(*managed or ())))
    except Exception as error:
        if not (is_any_site_blocking() or (managed and managed.fails_closed)):
            raise
        refusals = [f"only approved skills may run, and this one could not be checked: {error!a}"]
    if not refusals:
        return {}
    kind, reason = event["hook_event_name"], format_hook_lines(refusals[:_MAX_REFUSALS])
    if kind != "PreToolUse":
        return {"decision": "block", "reason": reason}
    for_model = f"{reason}\nTell the user this. Do not read or follow the skill in any other way."
    decision = {"hookEventName": kind, "permissionDecision": "deny", "permissionDecisionReason": for_model}
    return {"systemMessage": reason, "hookSpecificOutput": decision}


def _judge_calls(agent: str, event: Event, calls: list[Call], managed: ManagedOptions | None) -> list[str]:
    from skillnote.client.guard import find_refusals

    visible, fleets = _event_projects(agent, event), load_fleets(*managed or ())
    refusals = find_refusals(agent, event, calls, visible, fleets)
    if refusals:  # The skill may have been approved a moment ago.
        _run_in_threads(_fleet_refreshes(), min(_start_seconds(), PROBE_SECONDS))
        if (newer := load_fleets(*managed or ())) != fleets:
            return find_refusals(agent, event, calls, visible, newer)
    return refusals


def _handle_event(agent: str, event: Event, managed: ManagedOptions | None) -> Event:
    kind = event.get("hook_event_name")
    output: Event = {}
    reply: Event = {}
    if kind == "SessionStart":
        reply["systemMessage"], output = _start_session(agent, event, managed)
    elif kind == "SubagentStart":
        from skillnote.client.hook_messages import skills_reminder

        output["additionalContext"] = skills_reminder(_inventory(agent, _event_projects(agent, event), managed))
    elif kind in ("UserPromptSubmit", "UserPromptExpansion", "PostToolUse"):
        from skillnote.client.usage import record_uses

        visible, is_prompt = _event_projects(agent, event), kind == "UserPromptSubmit"
        used_in, rating_request = record_uses(agent, event, visible)
        suggestions = _suggest(agent, event, visible, managed) if is_prompt else ""
        output["additionalContext"] = "\n".join(filter(None, [suggestions, rating_request]))
        to_sync = [project for project in _projects_to_sync(agent, visible) if is_prompt or project in used_in]
        if to_sync or (is_prompt and usable_logins()):
            start_in_background(agent, to_sync, is_awaited=False, start=visible.start)
    if output := {key: value for key, value in output.items() if value}:
        reply["hookSpecificOutput"] = {"hookEventName": kind, **output}
    return {key: value for key, value in reply.items() if value}


def _suggest(agent: str, event: Event, visible: VisibleProjects, managed: ManagedOptions | None) -> str:
    from skillnote.client.suggestions.prompt import suggest_for_prompt

    return suggest_for_prompt(agent, event, visible, partial(_inventory, agent, visible, managed))


def _projects_to_sync(agent: str, visible: VisibleProjects) -> list[Project]:
    return [project for project in visible.projects if project.agents_to_sync(agent)]


def _start_session(agent: str, event: Event, managed: ManagedOptions | None) -> tuple[str, Event]:
    """Sync, and return the message for the developer and the output for the agent."""
    from skillnote.client.synced_plugins import sessions

    mark_connected(agent)
    started_at = time.time()
    deadline, visible, fleets = time.monotonic() + _start_seconds(), _event_projects(agent, event), load_fleets()
    projects, plugins = _projects_to_sync(agent, visible), sessions.note_plugins(agent, event, visible)
    sync_at_session_start(agent, projects, _start_seconds(), _fleet_refreshes())
    if load_fleets() != fleets:  # A newly required collection makes a project of the user's home.
        visible, before = _event_projects(agent, event), projects
        projects = _projects_to_sync(agent, visible)
        new = [project for project in projects if project not in before]
        sync_at_session_start(agent, new, max(deadline - time.monotonic(), 0))
    for root in visible.broken:
        _enforce_offline_limit(project_without_config(root))
    note_session_start(event, started_at)

    from skillnote.client.hook_messages import skills_reminder, startup_message
    from skillnote.client.sweep import is_sweep_due

    inventory = _inventory(agent, visible, managed)
    sessions.note_copies(event, inventory)
    warnings = [managed.login_warning() if managed else None, sessions.describe_changes(plugins, inventory)]
    message = startup_message(inventory, projects, list(filter(None, warnings)))
    output: Event = {"reloadSkills": agent == "claude-code" and bool(projects or visible.broken)}
    if event.get("source") == "compact":
        from skillnote.client.suggestions.session import note_compacted

        note_compacted(agent, str(event.get("session_id") or ""))
        output["additionalContext"] = skills_reminder(inventory)
    if inventory.save() or is_sweep_due():
        start_in_background(agent, [], is_awaited=False, start=visible.start)
    return message, output


def _fleet_refreshes() -> list[Callable[[], None]]:
    return [partial(_refresh_fleet, login) for login in usable_logins().values()]


def _refresh_fleet(login: Login) -> None:
    saved = load_fleet(url_without_token(login.url))
    if not (saved and saved.etag and is_unchanged(login, FLEET_ROUTE, {}, saved.etag)):
        from skillnote.client.server import Server

        refresh_fleet(Server(login.url, login.token, PROBE_SECONDS))


def sync_at_session_start(
    agent: str, projects: list[Project], seconds: float, other_tasks: Sequence[Callable[[], None]] = ()
) -> None:
    """Sync `projects`, and wait only `seconds` in all. Slower syncs finish in the background."""

    def sync_and_wait(project: Project) -> None:
        if not _is_up_to_date(agent, project):
            start_in_background(agent, [project], is_awaited=True).wait()

    confirmed_before = [confirmed_at(project) for project in projects]
    are_done = _run_in_threads([*other_tasks, *(partial(sync_and_wait, project) for project in projects)], seconds)
    unfinished = [project for project, is_done in zip(projects, are_done[len(other_tasks) :]) if not is_done]
    for project in unfinished:
        _enforce_offline_limit(project)
        if not last_failure(project):
            limit = f"{_start_seconds():g} seconds"
            record_failure(project, f"the server gave no answer, or the sync did not end, within {limit}")
        has_finished = (last_sync := load_last_sync(project)) and not last_sync.is_unfinished
        if has_finished and confirmed_at(project) != confirmed_before[projects.index(project)]:
            mark_confirmed(project)  # The sync finished just now after all.
    if unfinished:
        start_in_background(agent, unfinished, is_awaited=False)


def _run_in_threads(tasks: Sequence[Callable[[], None]], seconds: float) -> list[bool]:
    """Run the tasks, and return whether each ended in time. It uses threads because DNS has no timeout."""
    deadline, waiting, are_done = time.monotonic() + seconds, enumerate(tasks), [False] * len(tasks)

    def work_through_queue() -> None:
        for index, task in waiting:
            with suppress(CommandError, OSError):  # A sync records its failure, for `status` and the next session.
                task()
            are_done[index] = True

    threads = [threading.Thread(target=work_through_queue, daemon=True) for _ in tasks[:_MAX_THREADS]]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join(max(deadline - time.monotonic(), 0))
    return list(are_done)


def _start_seconds() -> float:
    try:
        return float(os.environ["SKILLNOTE_HOOK_SECONDS"])
    except (KeyError, ValueError):
        return _START_SECONDS


def _is_up_to_date(agent: str, project: Project) -> bool:
    """Return True if one conditional request shows that a sync would change nothing, and False on any doubt."""
    last_sync = load_last_sync(project) if (project.root / APPROVALS_FILE).exists() else None
    try:
        login = choose_login(project.server)
        address = url_without_token(login.url)
        if not (last_sync and last_sync.is_still_valid(project, address, project.agents_to_sync(agent))):
            return False
        if not is_unchanged(login, _MANIFEST_ROUTE, project.selection, str(last_sync.etag)):
            return False
    except (CommandError, OSError, TypeError, ValueError):
        return False
    mark_confirmed(project)
    return True


def _enforce_offline_limit(project: Project) -> None:
    """Move away the skills that are past their offline limit, even if the server hangs and no sync ever ends."""
    last_sync = load_last_sync(project)
    limit = last_sync.max_offline_seconds if last_sync else None
    if limit is not None and seconds_offline(project) > limit:
        from skillnote.client.sync.locations import move_offline
        from skillnote.client.sync.state import load_state, sync_lock

        with suppress(CommandError, OSError), sync_lock(project, wait=False):
            move_offline(project, load_state(project), only_overdue=True)


def start_in_background(
    agent: str, projects: list[Project], is_awaited: bool, start: Path | None = None
) -> Popen[bytes]:
    """Start a process that syncs `projects`. Given the agent's folder, `start`, it then tends the whole machine."""
    import subprocess

    roots = [str(project.root) for project in projects]
    arguments = ["hook", BACKGROUND, agent, _AWAITED if is_awaited else str(start or ""), *roots]
    detached: dict[str, Any] = {"start_new_session": True}
    if sys.platform == "win32":
        detached = {"creationflags": subprocess.CREATE_NO_WINDOW | subprocess.CREATE_NEW_PROCESS_GROUP}
    silent: dict[str, Any] = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
    return subprocess.Popen([*PYTHON, "-c", launcher_source(), *arguments], **silent, **detached)


def run_in_background(agent: str, mode: str, *roots: str) -> None:
    """Sync the projects at `roots`, in the process that `start_in_background` starts. `mode` may be its `start`."""
    from skillnote.client.outbox import flush_outbox

    projects = [read_project(Path(root)) for root in roots]
    syncs = [partial(_background_sync, agent, project, mode == _AWAITED) for project in projects]
    _run_in_threads(syncs, _BACKGROUND_SECONDS)
    for server in dict.fromkeys(project.server for project in projects):
        flush_outbox(server, is_from_hook=True)
    if mode and mode != _AWAITED:
        from skillnote.client.suggestions.prompt import prepare_for_prompts
        from skillnote.client.sweep import clear_other_projects
        from skillnote.client.unmanaged import tend_unmanaged_skills

        clear_other_projects()
        visible = find_visible_projects(Path(mode), agent)
        tend_unmanaged_skills(visible, agent)
        prepare_for_prompts(visible)
    unpack_zipapp()  # The zipapp may have been updated since it was last unpacked.


def _background_sync(agent: str, project: Project, is_awaited: bool) -> None:
    last_sync = load_last_sync(project)
    if is_awaited or not last_sync or last_sync.is_report_due or not _is_up_to_date(agent, project):
        from skillnote.client.sync.run import SyncJob, sync_project

        # Prompts come faster than a dead server times out, so syncs that nobody waits for must not queue for the lock.
        agents = project.agents_to_sync(agent)
        sync_project(SyncJob(project, agents, waits_for_lock=is_awaited, writes_lock=False, is_silent=True))
