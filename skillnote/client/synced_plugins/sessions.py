"""Remembers which plugins each session of Claude Code read as it started.

It keeps their parts in memory, so the files on disk do not tell what a session would run or give the model.
"""

from __future__ import annotations

import json
import os
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NamedTuple

from skillnote.client.agents import AGENTS
from skillnote.client.discovery import VisibleProjects
from skillnote.client.files import config_folder, file_lock, private_folder, read_object, write_file
from skillnote.client.retired import retired_since
from skillnote.client.sync.last_sync import load_approvals

if TYPE_CHECKING:
    from skillnote.client.calls import Call
    from skillnote.client.fleet import Fleet
    from skillnote.client.inventory import Inventory

_SESSIONS_FILE = "session-plugins.json"  # This maps each session's id to its record.
_MAX_SESSIONS = 200


class Session(NamedTuple):
    """The field names are the keys in the file."""

    process: int
    started_at: float
    plugins: dict[str, str]  # This has their digests by path.
    running: list[str]  # The plugins with these digests run something without being called, as a hook does.


def note_plugins(agent: str, event: Mapping[str, Any], visible: VisibleProjects) -> dict[str, str] | None:
    """Record and return the digests of the plugins by path, before a start's sync. Return None if it read none anew."""
    if agent != "claude-code" or event.get("source") == "compact":
        return None
    session, sessions = _read_plugins(visible), _load_sessions()
    is_cleared = event.get("source") == "clear"
    if is_cleared:  # The session has a new id, but the process still has what it read.
        session = next((each for each in reversed(sessions.values()) if each.process == session.process), session)
    if session.plugins or str(event.get("session_id")) in sessions:
        with suppress(OSError), file_lock(private_folder() / "session-plugins.lock"):
            kept = [*{**_load_sessions(), str(event.get("session_id")): session}.items()][-_MAX_SESSIONS:]
            stored = {session_id: each._asdict() for session_id, each in kept}
            write_file(config_folder() / _SESSIONS_FILE, json.dumps(stored).encode())
    return None if is_cleared else session.plugins


def describe_changes(before: Mapping[str, str] | None, inventory: Inventory) -> str | None:
    """Return a warning if the start's sync changed a plugin, which the session had read by then."""
    if before is None:
        return None
    synced = inventory.synced
    after = {path: synced.plugins[path] for path in synced.agents_plugins if _is_loadable(path)}
    names = ", ".join(sorted({os.path.basename(path) for path, _ in before.items() ^ after.items()}))
    return f"Claude Code read its plugins before this sync changed {names}; restart it" if names else None


def refuse_gone_plugins(event: Mapping[str, Any], calls: Sequence[Call], inventory: Inventory) -> Iterator[str]:
    """Yield a refusal for each call of a plugin that the session read, and that has since gone or been withdrawn."""
    called = {call.target.partition(":")[0]: call.target for call in calls if ":" in call.target}
    session = _load_sessions().get(str(event.get("session_id"))) if called else None
    for path, digest in session.plugins.items() if session else ():
        name = os.path.basename(path)
        if name in called and (not os.path.isdir(path) or inventory.is_withdrawn(digest)):
            reason = "was taken back or replaced after the agent had read it; restart the agent"
            yield f"stopped {called[name]}: the plugin {name} {reason}"


def refuse_prompt(event: Mapping[str, Any], fleets: Callable[[], Sequence[Fleet]]) -> Iterator[str]:
    """Yield a refusal if the session holds the hooks or servers of a withdrawn plugin. Only a restart drops those."""
    session = _load_sessions().get(str(event.get("session_id")))
    if not (session and session.running):
        return
    retired = retired_since(session.started_at)  # This spares most prompts the reading of the fleets.
    for path, digest in session.plugins.items():
        if digest in session.running and (name := os.path.basename(path)) in retired:
            revisions = (fleet.revisions.get(digest) for fleet in fleets())
            if any(revision and revision.withdrawal for revision in revisions):
                yield (
                    f"stopped this prompt: the session still has the hooks or servers of {name}, which was withdrawn "
                    "after the agent had read it; restart it, and go on with `claude --continue`"
                )


def _read_plugins(visible: VisibleProjects) -> Session:
    session = Session(os.getppid(), time.time(), {}, [])
    for project in visible.with_broken():
        if (approvals := load_approvals(project)) and approvals.plugins:
            folder = os.path.realpath(project.root / AGENTS["claude-code"].plugin_folder(project.is_user_scope))
            for path, digest in approvals.plugins_by_path(project).items():
                if os.path.dirname(path) == folder and _is_loadable(path):
                    session.plugins[path] = digest
            session.running.extend(approvals.running)
    return session


def _is_loadable(path: str) -> bool:
    return os.path.isfile(os.path.join(path, ".claude-plugin", "plugin.json"))


def _load_sessions() -> dict[str, Session]:
    try:
        return {key: Session(**stored) for key, stored in read_object(config_folder() / _SESSIONS_FILE).items()}
    except TypeError:
        return {}
