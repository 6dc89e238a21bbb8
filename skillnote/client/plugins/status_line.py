"""Claude Code's status line. A plugin cannot set one, so this adds one key to the user's settings, when asked."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from skillnote.client.agents import AGENTS
from skillnote.client.console import CommandError
from skillnote.client.files import read_json, write_json
from skillnote.client.launcher import launcher_command

_KEY = "statusLine"
_ARGUMENTS = "hook status-line"


def add_status_line() -> str:
    path, settings = _settings()
    command = f"{launcher_command()} {_ARGUMENTS}"
    if _KEY in settings and not _is_ours(settings[_KEY]):
        return f"You have a status line, which was kept. To show the skills in it, have it run: {command}"
    path.parent.mkdir(parents=True, exist_ok=True)
    write_json(path, {**settings, _KEY: {"type": "command", "command": command}}, sort_keys=False)
    return f"The status line is set in {path}."


def remove_status_line() -> None:
    path, settings = _settings()
    if _is_ours(settings.pop(_KEY, None)):
        write_json(path, settings, sort_keys=False)


def _is_ours(line: Any) -> bool:
    """A user's own line that also runs ours is theirs."""
    command = str(line.get("command")) if isinstance(line, dict) else ""
    arguments = f"{launcher_command().partition(' -I ')[2]} {_ARGUMENTS}"
    return command.endswith(f" -I {arguments}") and not set(";|&") & set(command.removesuffix(arguments))


def _settings() -> tuple[Path, dict[str, Any]]:
    path = ((Path.home() / AGENTS["claude-code"].folder(for_user=True)).parent / "settings.json").resolve()
    try:
        return path, {**read_json(path)}
    except FileNotFoundError:
        return path, {}
    except (TypeError, ValueError) as error:
        raise CommandError(f"{path} is not a JSON object, and was left alone: {error}") from error
