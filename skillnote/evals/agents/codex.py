"""Runs one attempt in Codex.

Codex has no switch for all that it loads from its home. So it gets a new one, with the user's choice of model, and a
link to their sign-in, through which a refreshed token is saved.
"""

import json
import os
import re
import shlex
import tomllib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from skillnote.client.codex_config import codex_home
from skillnote.evals.agents.base import NETWORK_VARIABLES, Agent, Session, json_lines, matching_variables
from skillnote.evals.agents.workspace import Workspace
from skillnote.evals.attempts import Step
from skillnote.evals.errors import AgentError, SignedOut

_USER_SETTINGS = ["model", "model_provider", "model_providers", "model_reasoning_effort", "model_verbosity"]
_USER_SETTINGS += ["openai_base_url", "chatgpt_base_url", "service_tier", "analytics", "feedback"]
_VARIABLES = ("CODEX_API_KEY", "CODEX_ACCESS_TOKEN", "CODEX_CA_CERTIFICATE", "OPENAI_*", "AWS_*")
_FEATURES_OFF = ["plugins", "apps", "hooks", "skill_mcp_dependency_install"]
_FEATURES_OFF += ["shell_snapshot", "unbounded_connection_retries"]


class Codex(Agent):
    name = "codex"

    def __init__(self, model: str | None = None) -> None:
        super().__init__()
        self.home = codex_home()
        own = _read_config(self.home / "config.toml")
        if model:
            own["model"] = model
        self.settings = {key: own[key] for key in _USER_SETTINGS if key in own}
        self._provider = own.get("model_providers", {}).get(own.get("model_provider"), {})
        named = [self._provider.get("env_key", ""), *self._provider.get("env_http_headers", {}).values()]
        self.variables = matching_variables(os.environ, [*_VARIABLES, *named])

    def environment(self, workspace: Workspace) -> dict[str, str]:
        network = matching_variables(os.environ, NETWORK_VARIABLES)
        return {**workspace.environment(), **network, **self.variables, "CODEX_HOME": str(workspace.settings)}

    def require_sign_in(self, workspace: Workspace) -> None:
        if variable := self._provider.get("env_key"):
            if not self.variables.get(variable):
                raise SignedOut(f"Codex is not signed in: its model provider needs {variable}, which is not set.")
        elif self.settings.get("model_provider", "openai") == "openai" or self._provider.get("requires_openai_auth"):
            has_key = self.variables.get("CODEX_API_KEY") or self.variables.get("CODEX_ACCESS_TOKEN")
            if not (has_key or (self.home / "auth.json").exists()):
                text = "Codex is not signed in. Run `codex login`, or set CODEX_API_KEY."
                raise SignedOut(f"{text} A sign-in that is kept in the system's keyring cannot be used.")

    def prepare(self, workspace: Workspace, hidden: Sequence[Path]) -> list[str]:
        path = workspace.settings / "config.toml"
        settings = self._session_settings(workspace, [*hidden, workspace.settings])
        path.write_text("".join(f"{key} = {_toml(value)}\n" for key, value in settings.items()), encoding="utf-8")
        if (self.home / "auth.json").exists():
            (workspace.settings / "auth.json").symlink_to(self.home / "auth.json")
        return [self.program, "exec", "--json", "--skip-git-repo-check", "-"]

    def _session_settings(self, workspace: Workspace, hidden: Sequence[Path]) -> dict[str, Any]:
        access = {":root": "read", str(workspace.project): "write", str(workspace.scratch): "write"}
        access |= {_deny_pattern(path): "deny" for path in hidden}
        return {
            **self.settings,
            "approval_policy": "never",  # What the sandbox refuses stays refused, since nobody is there to ask.
            "default_permissions": "eval",
            "permissions": {"eval": {"filesystem": access}},
            "shell_environment_policy": {"inherit": "core"},
            "allow_login_shell": False,
            "project_root_markers": [],  # Otherwise a repository around the temporary folder would add its skills.
            "web_search": "disabled",
            "check_for_update_on_startup": False,
            "skills": {"bundled": {"enabled": False}},
            "features": dict.fromkeys(_FEATURES_OFF, False),
        }

    def read_session(self, workspace: Workspace, prompt: str, output: str) -> Session:
        session, last_message = Session(invoked=set(re.findall(r"\$([\w-]+)", prompt))), ""
        for event in json_lines(output):
            match event.get("type"), event.get("item", {}).get("type"):
                case "item.completed", "agent_message":
                    last_message = event["item"]["text"]
                    session.steps.append(Step("", last_message))
                case "item.started", "command_execution":
                    session.commands.append(_unwrapped(event["item"]["command"]))
                    session.fault = ""
                case "item.completed", "command_execution":
                    item = event["item"]
                    session.steps.append(Step("shell", _unwrapped(item["command"]), item["aggregated_output"]))
                case "item.completed", "file_change":
                    paths = " ".join(change["path"] for change in event["item"]["changes"])
                    session.steps.append(Step("apply_patch", paths, event["item"]["status"]))
                case "error", _:
                    session.fault = event["message"]
                case "turn.failed", _:
                    session.fault = event["error"]["message"]
                case "turn.completed", _:
                    session.answer, session.fault = last_message, ""
        _count_use(session, workspace)
        return session


def _deny_pattern(path: Path) -> str:
    """Codex takes a path with a wildcard's character for a pattern, and a pattern matches only files."""
    escaped = re.sub(r"[*?\[\]]", r"[\g<0>]", str(path))
    return f"{escaped}/**" if escaped != str(path) and path.is_dir() else escaped


def _count_use(session: Session, workspace: Workspace) -> None:
    """Codex prints no count of the model's replies, but notes each in its record of the session, or of a subagent's."""
    for record in (workspace.settings / "sessions").rglob("*.jsonl"):
        payloads = (event.get("payload", {}) for event in json_lines(record.read_text("utf-8", "replace")))
        counts = [payload.get("info") for payload in payloads if payload.get("type") == "token_count"]
        session.turns += len(counts)
        session.tokens += max((count["total_token_usage"]["total_tokens"] for count in counts if count), default=0)


def _unwrapped(command: str) -> str:
    """Return the command as the model wrote it, without the `bash -c` and the quotes that Codex puts around it."""
    with suppress(ValueError):
        match shlex.split(command):
            case [_, "-c" | "-lc", written]:
                return written
    return command


def _read_config(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text("utf-8-sig"))
    except FileNotFoundError:
        return {}
    except ValueError as error:
        raise AgentError(f"Codex's settings in {path} cannot be read: {error}") from error


def _toml(value: Any) -> str:
    """TOML writes all but a table as JSON does."""
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{_toml(key)} = {_toml(inner)}" for key, inner in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_toml, value)) + "]"
    return json.dumps(value, ensure_ascii=False)
