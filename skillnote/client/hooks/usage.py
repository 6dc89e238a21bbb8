"""Which synced skills an event shows to have been used. Only their identity is kept: never a prompt, path or file."""

from __future__ import annotations

import json
import re
from contextlib import suppress
from typing import Any

from skillnote.client.files import age_of, private_folder
from skillnote.client.launcher import command_for_models
from skillnote.client.project import Project
from skillnote.client.syncing.receipt import load_receipt

_NAME = r"[a-z0-9]+(?:[-_][a-z0-9]+)*"
_READ = re.compile(rf"skills(?:/|\\\\)+({_NAME})(?:/|\\\\)+SKILL\.md")
_TYPED = {
    "codex": re.compile(rf"(?<![\w$])\$({_NAME})\b"),
    "openclaw": re.compile(rf"(?:(?<![\w$\\])\$|^/skill\s+|^/)({_NAME})\b", re.MULTILINE),
}
_WRITING_TOOLS = ("apply_patch", "edit", "write")
_SESSION_SECONDS = 7 * 86400


def note_uses(agent: str, event: dict[str, Any], projects: list[Project]) -> tuple[list[Project], str]:
    """Put each use in the outbox. Gives the projects concerned, and what to ask of the model."""
    invoked_by = "model" if event["hook_event_name"] == "PostToolUse" else "user"
    names = set(_names_in(agent, event))
    session = re.sub(r"[^\w.:-]", "", str(event.get("session_id") or ""), flags=re.ASCII)[:200]
    used_in, to_rate = [], []
    for project in projects if names else ():
        receipt = load_receipt(project)
        if receipt and (used := sorted(names & set(receipt.skills))):
            from skillnote.client import outbox

            names -= set(used)
            used_in.append(project)
            for name in used:
                use = {"agent_name": agent, "session_id": session, "invoked_by": invoked_by}
                use_id = _id_of(agent, session, _occasion(agent, event), name)
                outbox.keep(receipt.server, outbox.USE, {"id": use_id, **receipt.identity_of(name), **use})
                if receipt.may_rate and _is_first_time(_id_of(agent, session, "rating", name)):
                    to_rate.append(name)
    return used_in, " ".join(_asking_for_a_rating(agent, session, name) for name in to_rate)


def _names_in(agent: str, event: dict[str, Any]) -> list[str]:
    kind, given = event["hook_event_name"], event.get("tool_input")
    if agent == "claude-code":
        if kind == "PostToolUse" and event.get("tool_name") == "Skill" and isinstance(given, dict):
            return [str(given.get("skill")).lstrip("/")]
        return [str(event.get("command_name"))] if kind == "UserPromptExpansion" else []
    if kind == "PostToolUse":  # These agents have no tool for skills: the model reads the file.
        return [] if str(event.get("tool_name")).lower() in _WRITING_TOOLS else _READ.findall(json.dumps(given))
    return [name.replace("_", "-") for name in _TYPED[agent].findall(str(event.get("prompt") or ""))]


def _occasion(agent: str, event: dict[str, Any]) -> str | None:
    """What makes two events one use: a skill that is typed and then read, or read in pages, in one turn."""
    keys = ("tool_use_id", "prompt_id") if agent == "claude-code" else ("turn_id", "tool_use_id")
    return next((str(event[key]) for key in keys if event.get(key)), None)


def _id_of(agent: str, session: str, occasion: str | None, name: str) -> str:
    import uuid

    return str(uuid.uuid5(uuid.NAMESPACE_OID, ascii((agent, session, occasion, name))) if occasion else uuid.uuid4())


def _is_first_time(key: str) -> bool:
    folder = private_folder("asked")
    try:
        (folder / key).touch(exist_ok=False)
    except FileExistsError:
        return False
    for earlier in folder.iterdir():
        if age_of(earlier) > _SESSION_SECONDS:
            with suppress(OSError):
                earlier.unlink()
    return True


def _asking_for_a_rating(agent: str, session: str, name: str) -> str:
    command = f"{command_for_models()} rate {name} N --agent {agent}{f' --session={session}' if session else ''}"
    return (
        f"When the work that the {name} skill guides is done, rate how well it served, once: `{command}`, with N "
        "from 1 (it misled) to 5 (just right). The user's task comes first: if this is refused or fails, drop it."
    )
