"""Remembers which plugins each session read as it started.

Claude Code keeps their parts in memory, so the files on disk do not tell what a session would run or give the model.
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
from skillnote.client.synced_plugins.copies import PluginCopy, find_loaded_copies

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
    copies: list[PluginCopy]  # Sync did not write these. They are all that is recorded for Codex.


def note_plugins(agent: str, event: Mapping[str, Any], visible: VisibleProjects) -> dict[str, str] | None:
    """Record and return the digests of the plugins by path, before a start's sync. Return None if it read none anew."""
    if agent != "claude-code" or event.get("source") == "compact":
        return None
    session, sessions = _read_plugins(visible), _load_sessions()
    is_cleared = event.get("source") == "clear"
    if is_cleared:  # The session has a new id, but the process still has what it read.
        session = next((each for each in reversed(sessions.values()) if each.process == session.process), session)
    if session.plugins or session.copies or str(event.get("session_id")) in sessions:
        _save_session(event, session)
    return None if is_cleared else session.plugins


def note_copies(event: Mapping[str, Any], inventory: Inventory) -> None:
    """Record the copies that the session runs, after a start's sync, which tells what the registry's plugins are."""
    session = _load_sessions().get(str(event.get("session_id"))) or _new_session()
    held = session.copies if event.get("source") in ("clear", "compact") else []
    copies = list(dict.fromkeys([*held, *find_loaded_copies(inventory)]))
    if copies != session.copies:
        _save_session(event, session._replace(copies=copies))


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
    if session and session.running:
        yield from _refuse_for_synced(session, fleets)
    for copy in session.copies if session else ():
        if _is_withdrawn(copy.digest, fleets()) and copy.runs_by_itself():
            yield (
                f"stopped this prompt: the session has the hooks or servers of {copy.name}, which was withdrawn; "
                f"{copy.removal}, and restart the agent"
            )


def _refuse_for_synced(session: Session, fleets: Callable[[], Sequence[Fleet]]) -> Iterator[str]:
    retired = retired_since(session.started_at)  # This spares most prompts the reading of the fleets.
    for path, digest in session.plugins.items():
        name = os.path.basename(path)
        if digest in session.running and name in retired and _is_withdrawn(digest, fleets()):
            yield (
                f"stopped this prompt: the session still has the hooks or servers of {name}, which was withdrawn "
                "after the agent had read it; restart it, and go on with `claude --continue`"
            )


def _is_withdrawn(digest: str, fleets: Sequence[Fleet]) -> bool:
    return any((revision := fleet.revisions.get(digest)) and revision.withdrawal for fleet in fleets)


def _new_session() -> Session:
    return Session(os.getppid(), time.time(), {}, [], [])


def _read_plugins(visible: VisibleProjects) -> Session:
    session = _new_session()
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
        stored = {key: Session(**fields) for key, fields in read_object(config_folder() / _SESSIONS_FILE).items()}
        return {key: each._replace(copies=[*map(PluginCopy._make, each.copies)]) for key, each in stored.items()}
    except TypeError:
        return {}


def _save_session(event: Mapping[str, Any], session: Session) -> None:
    with suppress(OSError), file_lock(private_folder() / "session-plugins.lock"):
        kept = [*{**_load_sessions(), str(event.get("session_id")): session}.items()][-_MAX_SESSIONS:]
        stored = {session_id: each._asdict() for session_id, each in kept}
        write_file(config_folder() / _SESSIONS_FILE, json.dumps(stored).encode())
