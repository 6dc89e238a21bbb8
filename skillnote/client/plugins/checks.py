"""Finds why an agent would not run our hooks, whether they are a plugin's or managed."""

from __future__ import annotations

import json
import subprocess
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any

from skillnote.client.agents import AGENTS
from skillnote.client.console import CommandError
from skillnote.client.files import private_folder, read_json
from skillnote.client.managed import managed_files
from skillnote.client.plugins import PLUGIN_ID, find_agent_program, hook_events

_CODEX_SECONDS = 60


def find_managed_hook_problem(agent: str, path: Path) -> str | None:
    """Return what is wrong with the managed hooks in `path`, or None if nothing is known to be."""
    if agent == "codex":
        if not find_agent_program(agent):
            return None
        hooks = [hook for hook in _codex_hooks() if hook.get("trustStatus") == "managed" and hook.get("enabled")]
        events = {str(hook.get("eventName")).lower() for hook in hooks if "skillnote" in str(hook.get("command"))}
    else:
        settings: dict[str, Any] = {}
        for other in managed_files(agent):
            with suppress(OSError, TypeError, ValueError):
                settings.update(read_json(other))
        if settings.get("disableAllHooks"):
            return "managed settings set disableAllHooks"
        if (strict := settings.get("strictPluginOnlyCustomization")) is True or "skills" in str(strict):
            return "strictPluginOnlyCustomization hides the synced skills"
        events = {event.lower() for event, groups in read_json(path)["hooks"].items() if "skillnote" in str(groups)}
    missing = [event for event in hook_events(agent, {}) if event.lower() not in events]
    return f"there is none for {', '.join(missing)}" if missing else None


def find_hook_problem(agent: str) -> str | None:
    """Return why the agent would not run the hooks of its installed plugin, or None if no reason is known."""
    check = {"codex": _codex_hook_problem, "claude-code": _claude_code_hook_problem}.get(agent)
    return check() if check else None


def plugins_awaiting_approval() -> set[str]:
    """Return the ids of Codex's plugins that have a hook which the user has yet to approve."""
    hooks = _codex_hooks() if find_agent_program("codex") else []
    return {str(hook.get("pluginId")) for hook in hooks if hook.get("trustStatus") not in ("trusted", "managed")}


def _claude_code_hook_problem() -> str | None:
    """Check Claude Code's settings files. For each key, the file nearest to the project decides."""
    user_folder = AGENTS["claude-code"].home()
    reasons: dict[str, str | None] = {}
    for path in (user_folder / "settings.json", Path(".claude/settings.json"), Path(".claude/settings.local.json")):
        with suppress(AttributeError, OSError, TypeError, ValueError):
            settings = read_json(path)
            if "disableAllHooks" in settings:
                reasons["all"] = f"{path} sets disableAllHooks; remove that" if settings["disableAllHooks"] else None
            if (is_enabled := settings.get("enabledPlugins", {}).get(PLUGIN_ID)) is not None:
                reasons["ours"] = None if is_enabled else f"{path} disables the plugin; enable it with /plugin"
    return reasons.get("all") or reasons.get("ours", "it lacks the plugin; run `skillnote connect claude-code` again")


def _codex_hook_problem() -> str | None:
    """Ask Codex about the hooks. Only it can tell, because an approval names a hash that it computes."""
    hooks = [hook for hook in _codex_hooks() if hook.get("pluginId") == PLUGIN_ID]
    if not hooks:
        return "it lists none of them; see that its config.toml allows hooks, and run `skillnote connect codex` again"
    if any(hook.get("trustStatus") not in ("trusted", "managed") for hook in hooks):
        return "they are not approved; start Codex, and type /hooks"
    return None if all(hook.get("enabled") for hook in hooks) else "some are switched off; start Codex, and type /hooks"


def _codex_hooks() -> list[dict[str, Any]]:
    program = find_agent_program("codex")
    if program is None:
        raise CommandError("`codex` is not on the PATH, so it cannot be asked whether the hooks are approved")
    messages = [
        {"id": 1, "method": "initialize", "params": {"clientInfo": {"name": "skillnote", "version": "1"}}},
        {"method": "initialized"},
        {"id": 2, "method": "hooks/list", "params": {"cwds": [str(Path.cwd())]}},
    ]
    pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([program, "app-server"], cwd=private_folder(), **pipes) as codex:
        assert codex.stdin
        assert codex.stdout
        timer = threading.Timer(_CODEX_SECONDS, codex.terminate)
        timer.start()
        try:
            # Standard input stays open until the answer comes, because Codex exits as soon as it closes.
            codex.stdin.write("".join(f"{json.dumps(message)}\n" for message in messages).encode())
            codex.stdin.flush()
            reply = next(reply for reply in map(json.loads, codex.stdout) if reply.get("id") == 2)
            return list(reply["result"]["data"][0]["hooks"])
        except (LookupError, OSError, StopIteration, TypeError, ValueError) as error:
            raise CommandError("`codex app-server` did not say whether the hooks are approved; try /hooks") from error
        finally:
            timer.cancel()
            codex.terminate()
