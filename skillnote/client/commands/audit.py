"""`skillnote audit`, which lists every skill that an agent would load here, and says whether it is approved."""

from __future__ import annotations

import argparse
import subprocess
from contextlib import suppress
from pathlib import Path
from typing import Any

from skillnote.client.agents import AGENTS
from skillnote.client.console import CommandError, count_outcomes, print_json, print_line, warn
from skillnote.client.discovery import CLAUDE_SKILLS, find_visible_projects
from skillnote.client.explanations import explain
from skillnote.client.fleet import Fleet, describe_mode, load_fleet, load_fleets, refresh_fleet
from skillnote.client.inventory import APPROVED, STALE, STATES, Inventory, Verdict, agents_to_audit, take_inventories
from skillnote.client.project import configured_server
from skillnote.client.server import Server

_SERVER_SECONDS = 15
_GIT_SECONDS = 20
_MAX_LISTED = 40  # In a longer list, only the skills with something to say are shown.


def audit_command(options: argparse.Namespace) -> int:
    fleet, failure = _ask_server()
    start = Path.cwd()
    visible = find_visible_projects(start, ask_git=True)
    fleets = [fleet, *(other for other in load_fleets() if other.address != fleet.address)]
    rows = []
    for inventory in take_inventories(options.agent or agents_to_audit(visible), visible, fleets, _roots_in_git(start)):
        rows += [_row(inventory, verdict) for verdict in inventory.verdicts()]
        inventory.save()
    if failure:
        warn(f"{failure}. These states are by its last answer, and may be out of date")
    if options.json:
        error = {"error": {"code": failure.code, "message": str(failure)}} if failure else {}
        print_json({"skills": rows, "unapproved_skills": fleet.mode, **error})
    else:
        _print_rows(rows, start)
        if sentence := describe_mode(fleet):
            print_line(sentence)
    return int(bool(failure) or any(row["state"] not in (APPROVED, STALE) for row in rows))


def _ask_server() -> tuple[Fleet, CommandError | None]:
    """Return the server's answer, or its last one with the reason why there is no newer."""
    server = Server.for_project(configured_server(), _SERVER_SECONDS)
    try:
        return refresh_fleet(server), None
    except CommandError as error:
        if (saved := load_fleet(server.address)) and not saved.is_unknown:
            return saved, error
        raise


def _roots_in_git(start: Path) -> list[Path]:
    """Return the folders below `start` with skills that Claude Code loads when it opens a file there."""
    command = ["git", "-c", "core.fsmonitor=false", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    with suppress(OSError, subprocess.TimeoutExpired):
        command += ["--", f"*/{CLAUDE_SKILLS}/*"]
        listed = subprocess.run(command, cwd=start, capture_output=True, timeout=_GIT_SECONDS).stdout
        paths = listed.decode(errors="surrogateescape").split("\0")
        return sorted({start / path.partition(f"/{CLAUDE_SKILLS}/")[0] for path in paths if path})
    return []


def _row(inventory: Inventory, verdict: Verdict) -> dict[str, Any]:
    return {
        "name": verdict.skill.name,
        "kind": "plugin" if verdict.plugin else "skill",
        "agent": inventory.agent,
        "path": verdict.skill.path,
        "state": verdict.state,
        "digest": verdict.digest,
        "synced": verdict.project is not None,
        "allowed": verdict.is_allowed,
        "trial": verdict.trial.change if verdict.trial else None,
        "stopped": verdict.stopped or None,
        "message": explain(inventory, verdict),
    }


def _print_rows(rows: list[dict[str, Any]], start: Path) -> None:
    for row in rows if len(rows) <= _MAX_LISTED else [row for row in rows if row["message"]]:
        path = Path(row["path"])
        shown = path.relative_to(start) if path.is_relative_to(start) else path
        details = [f"{'stopped: ' if row['stopped'] else ''}{row['message']}"] if row["message"] else []
        name = f"the plugin {row['name']}" if row["kind"] == "plugin" else row["name"]
        print_line(f"{row['state']:<10} {name}, for {AGENTS[row['agent']].title}, in {shown}", *details)
    states = [row["state"] for row in rows]
    print_line(count_outcomes(states, [state for state in STATES if state in states]) or "No agent loads a skill here.")
