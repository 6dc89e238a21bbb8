"""`skillnote hook AGENT`: take one event, in Claude Code's shape, and answer in that shape."""

from __future__ import annotations

import json
import sys
from pathlib import Path
from typing import Any

from skillnote.client.agents import WITH_PLUGIN
from skillnote.client.console import CommandError, counted
from skillnote.client.hooks.background import BACKGROUND, catch_up, run_in_background, start_in_background
from skillnote.client.project import Project, read_project, roots_in_reach
from skillnote.client.syncing.receipt import last_failure, load_receipt

_MOST_NAMES = 60

Event = dict[str, Any]


def hook_main(arguments: list[str]) -> int:
    try:
        if arguments[0] == BACKGROUND:
            run_in_background(*arguments[1:])
        elif arguments[0] == "status-line":
            print(_status_line(_folder_of(_read_event())))
        elif arguments[0] not in WITH_PLUGIN:
            raise ValueError(f"there is no plugin for {arguments[0]}")
        elif reply := _answer(arguments[0], _read_event()):
            print(json.dumps(reply))
    except Exception as error:  # noqa: BLE001 - Whatever went wrong here must not become the agent's fault.
        print(f"skillnote: the hook did nothing: {error!a}", file=sys.stderr)
    return 0


def _read_event() -> Event:
    return {} if sys.stdin.isatty() else dict(json.loads(sys.stdin.buffer.read() or "{}"))


def _folder_of(event: Event) -> Path:
    return Path(event.get("cwd") or ".").absolute()


def _answer(agent: str, event: Event) -> Event:
    kind, complaints = event.get("hook_event_name"), []
    projects = []
    for root in roots_in_reach(_folder_of(event)):
        try:
            project = read_project(root)
        except CommandError as error:
            complaints.append(str(error))
        else:
            if project.agents_with(agent):
                projects.append(project)
    output: Event = {}
    if kind == "SessionStart":
        catch_up(agent, projects)
        complaints += filter(None, map(_complaint_about, projects))
        if agent == "claude-code" and projects:
            output["reloadSkills"] = True
    if kind == "SubagentStart" or (kind == "SessionStart" and event.get("source") == "compact"):
        output["additionalContext"] = _reminder(projects)
    if kind in ("UserPromptSubmit", "UserPromptExpansion", "PostToolUse"):
        from skillnote.client.hooks.usage import note_uses

        used_in, output["additionalContext"] = note_uses(agent, event, projects)
        for project in projects if kind == "UserPromptSubmit" else used_in:
            start_in_background(agent, project, is_awaited=False)
    reply: Event = {}
    if output := {key: value for key, value in output.items() if value}:
        reply["hookSpecificOutput"] = {"hookEventName": kind, **output}
    if complaints and kind == "SessionStart":
        reply["systemMessage"] = _plain(f"SkillNote: {' '.join(complaints)}")
    return reply


def _complaint_about(project: Project) -> str | None:
    if failure := last_failure(project):
        return f"the skills could not be synced: {failure}."
    receipt = load_receipt(project)
    return f"{counted(receipt.problems, 'problem')}; run `skillnote sync`." if receipt and receipt.problems else None


def _reminder(projects: list[Project]) -> str:
    names = sorted({name for receipt in map(load_receipt, projects) if receipt for name in receipt.skills})
    if not names:
        return ""
    more = f", and {len(names) - _MOST_NAMES:,} more" if len(names) > _MOST_NAMES else ""
    listed = _plain(", ".join(names[:_MOST_NAMES]), most=5000)
    return f"Your team's approved skills are installed here: {listed}{more}. Load and follow any that fits the task."


def _status_line(folder: Path) -> str:
    projects = [read_project(root) for root in roots_in_reach(folder)]
    receipts = [receipt for receipt in map(load_receipt, projects) if receipt]
    if not receipts:
        return "SkillNote: not synced" if projects else ""
    parts = [counted(len({name for receipt in receipts for name in receipt.skills}), "skill")]
    if edited := sum(receipt.edited for receipt in receipts):
        parts.append(f"{edited:,} edited")
    if problems := sum(receipt.problems for receipt in receipts):
        parts.append(counted(problems, "problem"))
    if any(map(last_failure, projects)):
        parts.append("sync is failing")
    return f"SkillNote: {', '.join(parts)}"


def _plain(text: str, most: int = 500) -> str:
    return "".join(letter if letter.isprintable() else " " for letter in text[:most])
