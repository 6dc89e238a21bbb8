"""The supported agents, and the folders in which each one looks for skills.

To sync skills for one more agent, add a row to `AGENTS`. The commands and the Connect page read that table. If the
agent also reads other folders, or prefers one copy of a name to another, say so in `loading.loaded_skills`.

To give the agent a plugin too, so that it syncs by itself and reports which skills it uses:

1. Add its name to `AGENTS_WITH_PLUGIN`.
2. Add a row to `plugins.PLUGINS`, with the plugin's files and the agent's commands that install and remove them. The
   plugin must pass events to `skillnote hook AGENT` in the format that `hooks.py` describes.
3. Add a pattern to `usage._TYPED_SKILL` that finds the name of a skill that the user typed in a prompt.
"""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

# An agent that has no plugins must not find a plugin's skills under their bare names, so the plugin is kept here.
PLUGIN_STORE = ".agents/plugins"


class Agent(NamedTuple):
    title: str
    project_folder: str
    user_folder: str  # This is relative to the user's home.
    program: str = ""
    # These environment variables move the user's folder, and the first that is set wins. Each comes with the path from
    # its value to the skills.
    home_variables: tuple[tuple[str, str], ...] = ()

    def folder(self, for_user: bool) -> str:
        """Return the skills folder, relative to the project or the home. It is absolute if moved out of the home."""
        if not for_user:
            return self.project_folder
        return _moved_folder(self.home_variables) or self.user_folder

    def plugin_folder(self, for_user: bool) -> str:
        """Return the folder in which sync puts whole plugins for this agent, in the same form as `folder`."""
        if self.program == "claude":
            return self.folder(for_user)
        if self.program == "codex":  # Other agents share its usual skills folder.
            return (for_user and _moved_folder([("CODEX_HOME", "skills")])) or ".codex/skills"
        return PLUGIN_STORE

    def home(self) -> Path:
        """Return the folder that holds the agent's settings and the user's skills, such as `~/.claude`."""
        return (Path.home() / self.folder(for_user=True)).parent


def _moved_folder(variables: Iterable[tuple[str, str]]) -> str | None:
    for variable, subpath in variables:
        if value := os.environ.get(variable):
            folder = Path(os.path.abspath(os.path.expanduser(value)), subpath)
            return (folder.relative_to(Path.home()) if folder.is_relative_to(Path.home()) else folder).as_posix()
    return None


AGENTS = {
    "claude-code": Agent(
        "Claude Code", ".claude/skills", ".claude/skills", "claude", (("CLAUDE_CONFIG_DIR", "skills"),)
    ),
    "codex": Agent("Codex", ".agents/skills", ".agents/skills", "codex"),
    "cursor": Agent("Cursor", ".agents/skills", ".cursor/skills", "cursor"),
    "openclaw": Agent(
        "OpenClaw",
        "skills",
        ".openclaw/skills",
        "openclaw",
        (("OPENCLAW_STATE_DIR", "skills"), ("OPENCLAW_HOME", ".openclaw/skills")),
    ),
    "openhands": Agent("OpenHands", ".openhands/skills", ".openhands/skills", "openhands"),
    "gemini-cli": Agent(
        "Gemini CLI", ".agents/skills", ".gemini/skills", "gemini", (("GEMINI_CLI_HOME", ".gemini/skills"),)
    ),
    "copilot": Agent("GitHub Copilot", ".agents/skills", ".copilot/skills", "copilot", (("COPILOT_HOME", "skills"),)),
    "opencode": Agent(
        "OpenCode", ".agents/skills", ".config/opencode/skills", "opencode", (("XDG_CONFIG_HOME", "opencode/skills"),)
    ),
    "universal": Agent("Any agent that reads .agents/skills", ".agents/skills", ".agents/skills"),
}
DEFAULT_AGENT = "claude-code"
AGENTS_WITH_PLUGIN = ("claude-code", "codex", "openclaw")

# Other installers use these names for the same agents.
_ALIASES = {"claude": "claude-code", "gemini": "gemini-cli", "github-copilot": "copilot", "agents": "universal"}


def resolve_agent_alias(name: str) -> str:
    return _ALIASES.get(name, name)
