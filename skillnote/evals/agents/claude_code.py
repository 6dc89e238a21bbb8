"""Runs one attempt in Claude Code.

It keeps the user's home, so that every way of signing in works. Its restricted mode loads nothing else from there, and
holds the file tools to the project whatever a skill's `allowed-tools` grants. That mode takes skills only from a plugin
on the command line, so the project's `.claude` folder is made into one.
"""

import json
import os
import posixpath
import re
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from skillnote.client.agents import AGENTS
from skillnote.client.files import read_object
from skillnote.evals.agents.base import NETWORK_VARIABLES, Agent, Session, json_lines, matching_variables
from skillnote.evals.agents.workspace import Workspace
from skillnote.evals.attempts import SkillUnderTest, Step
from skillnote.evals.errors import SignedOut
from skillnote.format.manifest import CLAUDE_MANIFEST

_USER_SETTINGS = ("model", "effortLevel", "modelOverrides", "apiKeyHelper", "awsAuthRefresh", "awsCredentialExport")
_VARIABLES = ["ANTHROPIC_*", "AWS_*", "GOOGLE_*", "AZURE_*", "VERTEX_*", "CLOUD_ML_REGION", "CLAUDE_CONFIG_DIR"]
_VARIABLES += [f"CLAUDE_CODE_{kind}_*" for kind in ("OAUTH", "USE", "SKIP", "CLIENT", "DISABLE", "MAX")]
_TOOLS = "Skill,Bash,Read,Write,Edit,Glob,Grep,Agent"
_PLUGIN = "project"
_TESTED_PLUGIN_FOLDER = ".claude/plugin"
_TOKEN_KEYS = ("inputTokens", "cacheReadInputTokens", "cacheCreationInputTokens", "outputTokens")
_MESSAGE_TOKEN_KEYS = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens", "output_tokens")


class ClaudeCode(Agent):
    name = "claude-code"

    def __init__(self, model: str | None = None) -> None:
        super().__init__()
        self.home = AGENTS[self.name].home()
        own = read_object(self.home / "settings.json")
        self.settings = {key: own[key] for key in _USER_SETTINGS if key in own}
        variables = {**os.environ, **(own.get("env") or {}), **({"ANTHROPIC_MODEL": model} if model else {})}
        self.variables = matching_variables(variables, _VARIABLES)
        self._network = matching_variables(variables, NETWORK_VARIABLES)

    def environment(self, workspace: Workspace) -> dict[str, str]:
        return {
            **workspace.environment(),
            "HOME": str(Path.home()),
            "CLAUDE_ENV_FILE": str(workspace.settings / "commands.sh"),
            "SHLVL": "2",  # A first-level bash would try to read the hidden .bashrc, and complain in each result.
            "CLAUDE_CODE_MAX_RETRIES": "4",  # By default, it would try a refused key for minutes.
            **self._network,
            **self.variables,
            "DISABLE_AUTOUPDATER": "1",
        }

    def require_sign_in(self, workspace: Workspace) -> None:
        if self.ask(workspace, "auth", "status").exit_code != 0:
            raise SignedOut("Claude Code is not signed in. Run `claude auth login`, or set ANTHROPIC_API_KEY.")

    def install(self, workspace: Workspace, skill: SkillUnderTest) -> None:
        if not skill.is_plugin:
            return super().install(workspace, skill)
        workspace.add_skill(_TESTED_PLUGIN_FOLDER, skill)
        # Its own manifest could declare parts that run outside the sandbox.
        folders = [f"./{posixpath.dirname(path)}" for path in skill.skill_paths.values()]
        _write_manifest(workspace.project / _TESTED_PLUGIN_FOLDER, {"name": skill.name, "skills": folders})

    def prepare(self, workspace: Workspace, hidden: Sequence[Path]) -> list[str]:
        path = workspace.settings / "settings.json"
        path.write_text(json.dumps(self._session_settings([*hidden, path])))
        (workspace.settings / "commands.sh").write_text(f"export HOME={shlex.quote(str(workspace.scratch))}\n")
        plugin = (workspace.project / self.skills_folder).parent
        _write_manifest(plugin, {"name": _PLUGIN})
        plugins = filter(Path.exists, (plugin, workspace.project / _TESTED_PLUGIN_FOLDER))
        return [
            *(self.program, "--print", "--output-format", "stream-json", "--verbose", "--no-session-persistence"),
            *("--restricted", "--strict-mcp-config", "--tools", _TOOLS, "--permission-mode", "acceptEdits"),
            *("--settings", str(path), *(f"--plugin-dir={folder}" for folder in plugins)),
        ]

    def _session_settings(self, hidden: Sequence[Path]) -> dict[str, Any]:
        sandbox = {
            "enabled": True,
            "failIfUnavailable": True,
            "autoAllowBashIfSandboxed": True,
            "allowUnsandboxedCommands": False,
            "filesystem": {"denyRead": list(map(str, hidden))},
            "credentials": {"envVars": [{"name": name, "mode": "deny"} for name in self.variables]},
        }
        return {
            **self.settings,
            "sandbox": sandbox,
            "permissions": {"allow": ["Skill", "Bash"]},  # Every command stays in the sandbox.
            "disableAllHooks": True,  # A skill's own hooks would run outside the sandbox.
            "disableBundledSkills": True,
            "autoMemoryEnabled": False,
        }

    def word_prompt(self, prompt: str, skill: SkillUnderTest | None) -> str:
        """A prompt may type a command of the skill or plugin. Any other, such as `/config`, must stay text."""
        typed = re.match(r"\s*/(\S*)", prompt)
        if typed is None:
            return prompt
        if skill and (typed[1] in skill.skill_paths or typed[1].startswith(f"{skill.name}:")):
            plugin = skill.name if skill.is_plugin else _PLUGIN
            return f"/{plugin}:{_skill_name(typed[1])}{prompt[typed.end() :]}"
        return f"Request: {prompt}"

    def read_session(self, workspace: Workspace, prompt: str, output: str) -> Session:
        reader = _SessionReader()
        if typed := re.match(r"/(\S+)", prompt):
            reader.session.invoked.add(_skill_name(typed[1]))
        for event in json_lines(output):
            reader.read(event)
        return reader.session


class _SessionReader:
    def __init__(self) -> None:
        self.session = Session()
        self._calls: dict[str, tuple[int, Mapping[str, Any]]] = {}  # Each call and its place in the steps, by its id.
        self._replies: set[str] = set()
        self._model_switch = ""

    def read(self, event: Mapping[str, Any]) -> None:
        match event.get("type"), event.get("subtype"):
            case "assistant", _:
                self._read_reply(event["message"])
            case "user", _ if isinstance(event["message"]["content"], list):
                refused = {each["id"] for each in event.get("tool_result_meta", ()) if "non_execution_kind" in each}
                for block in event["message"]["content"]:
                    if block.get("tool_use_id") in self._calls:
                        self._read_tool_result(block, block["tool_use_id"] in refused)
            case "system", "api_retry":
                self.session.fault = f"its model answered {event.get('error_status')}: {event.get('error')}"
            case "system", "model_fallback":  # The arms would no longer be measured with one model.
                self._model_switch = self.session.fault = event["content"]
            case "result", _:
                self._read_end(event)

    def _read_reply(self, message: Mapping[str, Any]) -> None:
        session = self.session
        session.fault = self._model_switch
        if message["id"] not in self._replies:  # Each block of a reply comes as an event of its own.
            self._replies.add(message["id"])
            session.turns += 1
            session.tokens += sum(message["usage"].get(key) or 0 for key in _MESSAGE_TOKEN_KEYS)
        for block in message["content"]:
            if block["type"] == "text":
                session.steps.append(Step("", block["text"]))
            elif block["type"] == "tool_use":
                self._calls[block["id"]] = len(session.steps), block["input"]
                shown = block["input"].get("command") or json.dumps(block["input"], ensure_ascii=False)
                session.steps.append(Step(block["name"], str(shown)))

    def _read_tool_result(self, block: Mapping[str, Any], is_refused: bool) -> None:
        session, content = self.session, block.get("content", "")
        place, arguments = self._calls[block["tool_use_id"]]
        step = session.steps[place]
        result = content if isinstance(content, str) else "\n".join(part.get("text", "") for part in content)
        session.steps[place] = Step(step.tool, step.text, result)
        if step.tool == "Bash" and not is_refused:
            session.commands.append(step.text)
        if step.tool == "Skill" and not block.get("is_error"):
            session.invoked.add(_skill_name(arguments["skill"]))

    def _read_end(self, event: Mapping[str, Any]) -> None:
        session = self.session
        # This counts subagents too, and the replies' own counts may be from before they were finished.
        session.tokens = sum(usage.get(key, 0) for usage in event.get("modelUsage", {}).values() for key in _TOKEN_KEYS)
        if event["is_error"]:
            session.fault = event.get("result") or "; ".join(event.get("errors", ())) or event["subtype"]
        else:
            session.answer = event.get("result", "")


def _skill_name(typed: str) -> str:
    return typed.strip().removeprefix("/").rpartition(":")[2]


def _write_manifest(folder: Path, manifest: Mapping[str, Any]) -> None:
    (folder / CLAUDE_MANIFEST).parent.mkdir(parents=True)
    (folder / CLAUDE_MANIFEST).write_text(json.dumps(manifest))
