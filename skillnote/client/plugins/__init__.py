"""The plugin for each agent: its files, and the commands that install it.

A plugin is installed by the agent's own commands, so the agent changes its own settings. The one exception is Claude
Code's status line, which a plugin cannot set. No plugin holds a token or an address: hooks find those as the commands
do.
"""

from __future__ import annotations

import hashlib
import json
import pkgutil
import shlex
import shutil
import subprocess
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from skillnote.client.agents import AGENTS
from skillnote.client.console import CommandError
from skillnote.client.files import config_folder, plugin_folder, read_json, write_json
from skillnote.client.launcher import PYTHON, command_for_models, launcher_command, launcher_path

PLUGIN_NAME = "skillnote"
_DESCRIPTION = "Keeps your team's approved skills in step, and reports which are used."
_ROUTER_PATHS = ("SKILL.md", *(f"references/{topic}.md" for topic in ("find", "propose", "rate", "collections")))
_HOOK_SECONDS = 120  # The agent enforces this limit. A hook gives up long before it.
_RUN_FILE = "import sys; exec(open(sys.argv.pop(1), 'rb').read())"
# Each agent needs these events besides the common ones. A value limits the event to some tools.
_EVENTS: dict[str, dict[str, str | None]] = {
    "claude-code": {
        "UserPromptExpansion": None,
        "PreToolUse": "Skill|Read|Grep|Bash|Agent|Task",
        "PostToolUse": "Skill",
    },
    "codex": {"PreToolUse": None, "PostToolUse": None},
}
Files = dict[str, bytes]

PLUGIN_ID = f"{PLUGIN_NAME}@{PLUGIN_NAME}"
_FOLDER = "{folder}"
_COMMAND_SECONDS = 300

_STATUS_LINE_KEY = "statusLine"
_STATUS_LINE_ARGUMENTS = "hook status-line"


def marketplace_files(agent: str) -> Files:
    """Return the files of a marketplace with our plugin, in Claude Code's layout, which Codex reads too."""
    hooks = hook_events(agent, _hook_command(agent))
    plugin = {**router_files(), "hooks/hooks.json": _json_bytes({"hooks": hooks})}
    about = {"name": PLUGIN_NAME, "description": _DESCRIPTION}
    manifest = {**about, "version": _content_version(plugin), "author": {"name": "SkillNote"}}
    plugin[".claude-plugin/plugin.json"] = _json_bytes(manifest)
    marketplace = {**about, "owner": {"name": "SkillNote"}, "plugins": [{**about, "source": "./plugin"}]}
    files = {f"plugin/{path}": content for path, content in plugin.items()}
    return {".claude-plugin/marketplace.json": _json_bytes(marketplace), **files}


def hook_events(agent: str, command: dict[str, Any]) -> dict[str, list[dict[str, Any]]]:
    """Return the agent's `hooks` setting, which runs `command` for each event that we need."""
    hook = {"type": "command", **command, "timeout": _HOOK_SECONDS}
    events = {"SessionStart": None, "UserPromptSubmit": None, "SubagentStart": None, **_EVENTS[agent]}
    return {event: [{**({"matcher": tools} if tools else {}), "hooks": [hook]}] for event, tools in events.items()}


def shell_hook(command: str) -> dict[str, Any]:
    """Return a Codex hook that always exits 0. On Windows it runs in PowerShell, whose version 5 has no `||`."""
    return {"command": f"{command} || exit 0", "commandWindows": f"{command}; exit 0"}


def _hook_command(agent: str) -> dict[str, Any]:
    """Return a command that never exits 2, as Python does if its script is missing. That would block the prompt."""
    if agent == "codex":
        return shell_hook(f"{launcher_command()} hook {agent}")
    # With `args` no shell is involved. A missing file is then an exception, and the exit code is 1.
    program, *options = PYTHON
    return {"command": program, "args": [*options, "-c", _RUN_FILE, str(launcher_path()), "hook", agent]}


def openclaw_files() -> Files:
    plugin = {**router_files(), "index.js": _read_package_file("openclaw.js")}
    plugin["client.json"] = _json_bytes([*PYTHON, str(launcher_path()), "hook", "openclaw"])
    version = _content_version(plugin)
    package = {"name": PLUGIN_NAME, "version": version, "type": "module", "openclaw": {"extensions": ["./index.js"]}}
    manifest = {
        "id": PLUGIN_NAME,
        "name": "SkillNote",
        "description": _DESCRIPTION,
        "skills": ["skills"],
        "activation": {"onStartup": True, "onCapabilities": ["hook"]},
        "configSchema": {"type": "object", "additionalProperties": False},
    }
    return {**plugin, "package.json": _json_bytes(package), "openclaw.plugin.json": _json_bytes(manifest)}


def router_files() -> Files:
    """Return the files of the plugin's one skill, which teaches the model to use the client."""
    files = {f"skills/{PLUGIN_NAME}/{path}": _read_package_file(f"router/{path}") for path in _ROUTER_PATHS}
    if (command := command_for_models()) != PLUGIN_NAME:
        note = f"\n`skillnote` is not on this machine's PATH. Wherever these pages say it, run: `{command}`\n"
        files[f"skills/{PLUGIN_NAME}/SKILL.md"] += note.encode(errors="replace")
    return files


def _read_package_file(path: str) -> bytes:
    content = pkgutil.get_data("skillnote.client.plugins", path)
    assert content is not None
    return content


def _content_version(files: Files) -> str:
    """Derive a version from the content, because agents keep their cached copy until the version changes."""
    return f"1.0.{int(hashlib.sha256(repr(sorted(files.items())).encode()).hexdigest()[:7], 16)}"


def _json_bytes(data: Any) -> bytes:
    return json.dumps(data, indent=2).encode() + b"\n"


class Plugin(NamedTuple):
    """One agent's plugin. `install` and `uninstall` hold the arguments of the agent's commands, in order."""

    files: Callable[[], Files]
    install: Sequence[Sequence[str]]
    uninstall: Sequence[Sequence[str]]
    advice: str


PLUGINS = {
    "claude-code": Plugin(
        lambda: marketplace_files("claude-code"),
        install=[("plugin", "marketplace", "add", _FOLDER), ("plugin", "install", PLUGIN_ID)],
        uninstall=[("plugin", "uninstall", PLUGIN_ID), ("plugin", "marketplace", "remove", PLUGIN_NAME)],
        advice="It takes effect the next time that Claude Code starts.",
    ),
    "codex": Plugin(
        lambda: marketplace_files("codex"),
        install=[("plugin", "marketplace", "add", _FOLDER), ("plugin", "add", PLUGIN_ID)],
        uninstall=[("plugin", "remove", PLUGIN_ID), ("plugin", "marketplace", "remove", PLUGIN_NAME)],
        advice="Codex runs no hook until you approve it: start Codex, and type /hooks.",
    ),
    "openclaw": Plugin(
        openclaw_files,
        install=[
            ("plugins", "install", "--link", _FOLDER, "--force", "--accept-capabilities"),
            (
                "config",
                "set",
                f"plugins.entries.{PLUGIN_NAME}",
                '{"enabled":true,"hooks":{"allowConversationAccess":true}}',
            ),
        ],
        uninstall=[
            ("plugins", "uninstall", PLUGIN_NAME, "--force"),
            ("config", "unset", f"plugins.entries.{PLUGIN_NAME}"),
        ],
        advice="The plugin may read prompts, to see a typed skill; it sends none. Restart a running gateway.",
    ),
}


def find_agent_program(agent: str) -> str | None:
    return shutil.which(AGENTS[agent].program)


def run_agent_command(agent: str, step: Sequence[str], environment: Mapping[str, str] | None = None) -> None:
    program = find_agent_program(agent)
    arguments = [str(plugin_folder(agent)) if word == _FOLDER else word for word in step]
    if program is None:
        raise CommandError(f"`{AGENTS[agent].program}` is not on the PATH; install {AGENTS[agent].title} first")
    command = " ".join([AGENTS[agent].program, *arguments])
    try:
        # The command does not run in the working folder, whose project may have its own settings for the agent.
        process = subprocess.run(
            [program, *arguments],
            cwd=config_folder(),
            env=environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_COMMAND_SECONDS,
        )
    except subprocess.TimeoutExpired as error:
        raise CommandError(f"`{command}` did not finish") from error
    if process.returncode:
        output = " ".join((process.stdout + process.stderr).decode(errors="replace").split())[-500:]
        raise CommandError(f"`{command}` failed: {output}")


def add_status_line() -> str:
    """Set Claude Code's status line, unless the user has their own. Return a sentence that says what was done."""
    path, settings = _read_claude_settings()
    command = _status_line_command()
    if _STATUS_LINE_KEY in settings and not _is_our_status_line(settings[_STATUS_LINE_KEY]):
        return f"You have a status line, which was kept. To show the skills in it, have it run: {command}"
    line = {**settings.get(_STATUS_LINE_KEY, {}), "type": "command", "command": command}
    path.parent.mkdir(parents=True, exist_ok=True)
    write_json(path, {**settings, _STATUS_LINE_KEY: line}, sort_keys=False)
    return f"The status line is set in {path}."


def remove_status_line() -> None:
    path, settings = _read_claude_settings()
    if _is_our_status_line(settings.pop(_STATUS_LINE_KEY, None)):
        write_json(path, settings, sort_keys=False)


def has_outdated_status_line() -> bool:
    """Return whether the status line is ours, but starts another Python or has quoting that fails in PowerShell."""
    try:
        line = _read_claude_settings()[1].get(_STATUS_LINE_KEY, {})
    except CommandError:
        return False
    return _is_our_status_line(line) and line["command"] != _status_line_command()


def _status_line_command() -> str:
    return f"{launcher_command()} {_STATUS_LINE_ARGUMENTS}"


def _is_our_status_line(line: Any) -> bool:
    """Return whether the line runs our command and nothing else. A line that does more belongs to the user."""
    try:
        words = shlex.split(str(line.get("command")) if isinstance(line, dict) else "")
    except ValueError:
        return False
    return words[1:] == ["-I", "-S", launcher_path().as_posix(), *_STATUS_LINE_ARGUMENTS.split()]


def _read_claude_settings() -> tuple[Path, dict[str, Any]]:
    path = (AGENTS["claude-code"].home() / "settings.json").resolve()
    try:
        return path, {**read_json(path)}
    except FileNotFoundError:
        return path, {}
    except (TypeError, ValueError) as error:
        raise CommandError(f"{path} is not a JSON object, and was left alone: {error}") from error
