"""Remembers which plugins each session of Claude Code read as it started.

It keeps their skills and subagents in memory, so the files on disk do not tell what a later call would give the model.
"""

from __future__ import annotations

import json
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from skillnote.client.agents import AGENTS
from skillnote.client.discovery import VisibleProjects
from skillnote.client.files import config_folder, file_lock, private_folder, read_object, write_file
from skillnote.client.sync.last_sync import load_approvals

if TYPE_CHECKING:
    from skillnote.client.calls import Call
    from skillnote.client.inventory import Inventory

_SESSIONS_FILE = "session-plugins.json"  # This maps each session's id to the digests of its plugins, by their paths.
_MAX_SESSIONS = 200


def note_plugins(agent: str, event: Mapping[str, Any], visible: VisibleProjects) -> dict[str, str] | None:
    """Record and return the digests of the plugins by path, before a start's sync. Return None if it read none anew."""
    if agent != "claude-code" or event.get("source") == "compact":
        return None
    plugins: dict[str, str] = {}
    for project in visible.with_broken():
        if (approvals := load_approvals(project)) and approvals.plugins:
            folder = os.path.realpath(project.root / AGENTS[agent].plugin_folder(project.is_user_scope))
            digests = approvals.plugins_by_path(project)
            plugins.update({path: digests[path] for path in digests if os.path.dirname(path) == folder})
    plugins = {path: digest for path, digest in plugins.items() if _is_loadable(path)}
    file, session = config_folder() / _SESSIONS_FILE, str(event.get("session_id"))
    if plugins or session in read_object(file):
        with suppress(OSError), file_lock(private_folder() / "session-plugins.lock"):
            sessions = [*{**read_object(file), session: plugins}.items()]
            write_file(file, json.dumps(dict(sessions[-_MAX_SESSIONS:])).encode())
    return plugins


def describe_changes(before: Mapping[str, str] | None, inventory: Inventory) -> str | None:
    """Return a warning if the start's sync changed a plugin, which the session had read by then."""
    if before is None:
        return None
    synced = inventory.synced
    after = {path: synced.plugins[path] for path in synced.agents_plugins if _is_loadable(path)}
    names = ", ".join(sorted({os.path.basename(path) for path, _ in before.items() ^ after.items()}))
    return f"Claude Code read its plugins before this sync changed {names}; restart it" if names else None


def _is_loadable(path: str) -> bool:
    return os.path.isfile(os.path.join(path, ".claude-plugin", "plugin.json"))


def refuse_gone_plugins(event: Mapping[str, Any], calls: Sequence[Call], inventory: Inventory) -> Iterator[str]:
    """Yield a refusal for each call of a plugin that the session read, and that has since gone or been withdrawn."""
    called = {call.target.partition(":")[0]: call.target for call in calls if ":" in call.target}
    plugins = read_object(config_folder() / _SESSIONS_FILE).get(str(event.get("session_id")), {}) if called else {}
    for path, digest in plugins.items():
        name = os.path.basename(path)
        if name in called and (not os.path.isdir(path) or inventory.is_withdrawn(digest)):
            reason = "was taken back or replaced after the agent had read it; restart the agent"
            yield f"stopped {called[name]}: the plugin {name} {reason}"
