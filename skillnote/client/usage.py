"""Detects the use of a synced skill in a hook's event, and works out which approved version ran. Counts suggestions.

Only the skill's id and version are recorded, never a prompt, a path or a file. A use of content that matches no synced
version is not recorded.
"""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from skillnote.client.console import CommandError
from skillnote.client.discovery import VisibleProjects, find_visible_projects
from skillnote.client.files import file_age, private_folder
from skillnote.client.launcher import command_for_models
from skillnote.client.project import Project
from skillnote.client.sync.last_sync import LastSync, load_last_sync

if TYPE_CHECKING:
    from skillnote.client.loading import LoadedSkill
    from skillnote.client.suggestions.finding import Suggestion
    from skillnote.client.sync.state import InstalledCopy

_SKILL_NAME = r"[a-z0-9]+(?:[-_][a-z0-9]+)*"
_SKILL_MD_PATH = re.compile(rf"skills(?:/|\\\\)+({_SKILL_NAME})(?:/|\\\\)+SKILL\.md")
_TYPED_SKILL = {
    "codex": re.compile(rf"(?<![\w$])\$({_SKILL_NAME}(?::{_SKILL_NAME})?)\b"),
    "openclaw": re.compile(rf"(?:(?<![\w$\\])\$|^/skill\s+|^/)({_SKILL_NAME})\b", re.MULTILINE),
}
_WRITING_TOOLS = ("apply_patch", "edit", "write")
_MAX_COMMAND_CHARS = 10_000
_SESSION_SECONDS = 7 * 86400


def record_uses(agent: str, event: dict[str, Any], visible: VisibleProjects) -> tuple[list[Project], str]:
    """Queue each use in the outbox. Return the skills' projects, and text that asks the model to rate them."""
    invoked_by = "model" if event["hook_event_name"] == "PostToolUse" else "user"
    session = re.sub(r"[^\w.:-]", "", str(event.get("session_id") or ""), flags=re.ASCII)[:200]
    used_in, to_rate = [], []
    for name, folder in dict.fromkeys(_used_skills(agent, event)):
        # Codex gives the folder that a command ran in, which need not be in the project of the skill that it read.
        used = find_used_version(agent, visible, name, folder)
        if folder and not used:
            used = find_used_version(agent, find_visible_projects(Path(folder), agent), name, folder)
        if used:
            from skillnote.client import outbox
            from skillnote.client.suggestions.session import was_suggested

            used_in.append(used.project)
            suggested = was_suggested(agent, str(event.get("session_id") or ""), used.name)
            use = {"agent_name": agent, "session_id": session, "invoked_by": invoked_by, "suggested": suggested}
            use_id = _make_id(agent, session, _turn_id(agent, event), used.name)
            outbox.enqueue(used.last_sync.server, outbox.USE, {"id": use_id, **used.report_fields, **use})
            if used.last_sync.may_rate and _is_first_time(_make_id(agent, session, "rating", used.name)):
                to_rate.append(used.name)
    return used_in, " ".join(_rating_request(agent, session, name) for name in to_rate)


def record_suggestions(agent: str, session_id: str, suggestions: Sequence[Suggestion]) -> None:
    """Queue a count of one for each skill. Its id is the same throughout a session, so a repeat adds nothing."""
    from hashlib import sha256

    from skillnote.client import outbox

    # Without a session, no later use can be traced to these, and they would all seem to have been passed over.
    for project in {each.project.root: each.project for each in suggestions if session_id}.values():
        last_sync = load_last_sync(project)
        # This lacks a skill on trial, whose uses are not counted either.
        synced = last_sync.skills if last_sync else {}
        events = [
            {
                "id": sha256(ascii((agent, session_id, each.counted_as)).encode()).hexdigest()[:32],
                "skill_id": synced[each.item_name][0],
                "skill_version": synced[each.item_name][1] or 0,
                **({"skill_slug": each.counted_as} if each.counted_as != each.item_name else {}),
            }
            for each in suggestions
            if each.project.root == project.root and each.item_name in synced
        ]
        if last_sync and events:
            with suppress(OSError):  # The model should get its suggestions even if they cannot be counted.
                outbox.enqueue(last_sync.server, outbox.SUGGESTIONS, {"id": os.urandom(16).hex(), "events": events})


def _used_skills(agent: str, event: dict[str, Any]) -> list[tuple[str, str | None]]:
    """Return the name of each skill that the event used, with its folder if the event shows it."""
    kind, tool_input = event["hook_event_name"], event.get("tool_input")
    if agent == "claude-code":
        if kind == "PostToolUse" and event.get("tool_name") == "Skill" and isinstance(tool_input, dict):
            return [(str(tool_input.get("skill")).lstrip("/"), None)]
        return [(str(event.get("command_name")), None)] if kind == "UserPromptExpansion" else []
    if kind == "PostToolUse":  # These agents have no tool for skills: the model reads the file.
        return skills_read(event)
    return [(name.replace("_", "-"), None) for name in _TYPED_SKILL[agent].findall(str(event.get("prompt") or ""))]


def skills_read(event: dict[str, Any]) -> list[tuple[str, str | None]]:
    """Return the folder's name of each SKILL.md that a tool reads, with the folder if the tool's input shows it."""
    tool_input = event.get("tool_input")
    if str(event.get("tool_name")).lower() in _WRITING_TOOLS or "SKILL.md" not in json.dumps(tool_input):
        return []
    folders = _folders_read(tool_input, str(event.get("cwd") or "."))
    read: list[tuple[str, str | None]] = [(os.path.basename(folder), folder) for folder in dict.fromkeys(folders)]
    return read + [(name, None) for name in _SKILL_MD_PATH.findall(json.dumps(tool_input)) if name not in dict(read)]


def _folders_read(tool_input: Any, base: str) -> Iterator[str]:
    """Yield the folder of each SKILL.md that a tool's input names, as a path or in a command."""
    if isinstance(tool_input, dict):
        base = os.path.join(base, str(tool_input.get("workdir") or ""))
        tool_input = list(tool_input.values())
    if isinstance(tool_input, list):
        for part in tool_input:
            yield from _folders_read(part, base)
    elif isinstance(tool_input, str) and "SKILL.md" in tool_input:
        words = [tool_input, *_split_command(tool_input)]
        for before, word in zip(["", *words], words):
            path = os.path.normpath(os.path.join(base, os.path.expanduser(os.path.expandvars(word))))
            if before == "cd":
                base = path
            elif os.path.basename(path) == "SKILL.md" and os.path.isfile(path):
                yield os.path.dirname(path)
            elif before in ("-c", "-lc", "-Command"):
                yield from _folders_read(word, base)


def _split_command(command: str) -> list[str]:
    import shlex

    lexer = shlex.shlex(command[:_MAX_COMMAND_CHARS], posix=True, punctuation_chars=True)
    lexer.whitespace_split, lexer.escape = True, "" if os.name == "nt" else "\\"
    try:
        return list(lexer)
    except ValueError:
        return []


def _turn_id(agent: str, event: dict[str, Any]) -> str | None:
    """Return an id that all events of one use share, as when a skill is typed and then read, or is read in pages."""
    keys = ("tool_use_id", "prompt_id") if agent == "claude-code" else ("turn_id", "tool_use_id")
    return next((str(event[key]) for key in keys if event.get(key)), None)


def _make_id(agent: str, session: str, turn: str | None, name: str) -> str:
    import uuid

    return str(uuid.uuid5(uuid.NAMESPACE_OID, ascii((agent, session, turn, name))) if turn else uuid.uuid4())


def _is_first_time(key: str) -> bool:
    """Return True only the first time that `key` is given. Keys are forgotten after a week."""
    folder = private_folder("asked")
    try:
        (folder / key).touch(exist_ok=False)
    except FileExistsError:
        return False
    for marker in folder.iterdir():
        if file_age(marker) > _SESSION_SECONDS:
            with suppress(OSError):
                marker.unlink()
    return True


def _rating_request(agent: str, session: str, name: str) -> str:
    command = f"{command_for_models()} rate {name} N --agent {agent}{f' --session={session}' if session else ''}"
    return (
        f"When the work that the {name} skill guides is done, rate how well it served, once: `{command}`, with N "
        "from 1 (it misled) to 5 (just right). The user's task comes first: if this is refused or fails, drop it."
    )


class UsedVersion(NamedTuple):
    project: Project
    last_sync: LastSync
    name: str
    copy: InstalledCopy

    @property
    def report_fields(self) -> dict[str, object]:
        """The fields that name the skill in a use or a rating. Version 0 means a release that never went live."""
        return {"skill_slug": self.name, "skill_id": self.copy.id, "skill_version": self.copy.version or 0}


def find_used_version(
    agent: str, visible: VisibleProjects, used_name: str, folder: str | None = None
) -> UsedVersion | None:
    """Return the synced version that ran under `used_name`, or from `folder` if given. Return None if in doubt."""
    from skillnote.client.loading import LoadedSkill, effective_skills, loaded_skills

    if any(last_sync and last_sync.has_plugins for last_sync in map(load_last_sync, visible.with_broken())):
        from skillnote.client.synced_plugins.uses import find_plugin_uses

        if of_plugins := find_plugin_uses(agent, visible, used_name, folder):
            return _only_version(of_plugins)
    name = used_name.rpartition(":")[2]  # Claude Code puts a subfolder's path before a name that is taken.
    synced = _synced_copies(visible, name)
    if not synced:
        return None
    ran = [LoadedSkill(name, folder)] if folder else None
    ran = ran or effective_skills(loaded_skills(agent, visible.start)).get(used_name)
    if ran is None:  # The name is in no folder that this agent is known to read, so no other copy can have run.
        ran = [LoadedSkill(name, next(iter(synced)))] if used_name == name else []
    return _only_version([_match_by_content(skill, synced) for skill in ran])


def _only_version(versions: Sequence[UsedVersion | None]) -> UsedVersion | None:
    is_one_version = len({used and used.copy.digest for used in versions}) == 1
    return versions[0] if is_one_version else None


def _synced_copies(visible: VisibleProjects, name: str) -> dict[str, UsedVersion]:
    """Return the synced copies of `name` by real path, the nearest project's first."""
    copies: dict[str, UsedVersion] = {}
    for project in visible.with_broken():
        if (last_sync := load_last_sync(project)) and name in last_sync.skills:
            from skillnote.client.sync.state import load_state

            try:
                installed = load_state(project).installed
            except CommandError:
                continue
            for folder, by_name in installed.items():
                if (copy := by_name.get(name)) and not (copy.is_trial or copy.is_plugin):
                    used = UsedVersion(project, last_sync, name, copy)
                    copies.setdefault(os.path.realpath(project.root / folder / name), used)
    return copies


def _match_by_content(skill: LoadedSkill, synced: dict[str, UsedVersion]) -> UsedVersion | None:
    from skillnote.client.digests import DigestCache
    from skillnote.client.sync.folders import is_unedited

    path = os.path.realpath(skill.path)
    if path in synced and is_unedited(Path(path), synced[path].copy):
        return synced[path]
    digests = set(DigestCache().content(skill.path).digests)
    return next((used for used in synced.values() if digests & {used.copy.digest, used.copy.plain_digest}), None)
