"""Remembers the skills that a start hook took back, because Claude Code has read them by then.

It reads them again for its list and its skill tool, but a command in its first prompt, as in `claude -p /notes`, still
gets the old text. The files are sound by that time, so only this record can tell a hook to refuse the command.
"""

from __future__ import annotations

import time
from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Any

from skillnote.client.files import config_folder, file_lock, private_folder, read_object, write_json

_RETIRED_FILE = "retired.json"  # This maps each skill's name to the time at which a sync last took it back.
_SESSIONS_FILE = "retired-at-start.json"  # This maps a session's id to the names that went while it started.
_MAX_SESSIONS = 50


def note_retired(names: Collection[str]) -> None:
    """Record that these skills were withdrawn, set aside or otherwise taken back just now."""
    if names:
        with suppress(OSError), file_lock(private_folder() / "retired.lock"):
            path = config_folder() / _RETIRED_FILE
            write_json(path, {**read_object(path), **dict.fromkeys(names, time.time())})


def retired_since(since: float) -> list[str]:
    return [name for name, at in read_object(config_folder() / _RETIRED_FILE).items() if at >= since]


def note_session_start(event: Mapping[str, Any], since: float) -> None:
    """Record, for the event's session, the skills that were taken back after the time `since`."""
    if names := retired_since(since):
        _set_session_names(event, names)


def refuse_retired(event: Mapping[str, Any]) -> list[str]:
    """Return a refusal if the event is a session's first prompt, and calls a skill that went while it started."""
    kind, is_command = event.get("hook_event_name"), str(event.get("prompt")).lstrip().startswith("/")
    # A command is submitted first, and judged when it is expanded.
    if kind != "UserPromptExpansion" and (kind != "UserPromptSubmit" or is_command):
        return []
    if names := read_object(config_folder() / _SESSIONS_FILE).get(str(event.get("session_id"))):
        _set_session_names(event, [])
        if (name := str(event.get("command_name")).rpartition(":")[2]) in names:
            return [f"stopped the skill {name}: it was taken back or replaced after the agent had read it; try again"]
    return []


def _set_session_names(event: Mapping[str, Any], names: list[str]) -> None:
    with suppress(OSError), file_lock(private_folder() / "retired.lock"):
        path = config_folder() / _SESSIONS_FILE
        sessions = {**read_object(path), str(event.get("session_id")): names}
        write_json(path, dict(list(sessions.items())[-_MAX_SESSIONS:]), sort_keys=False)
