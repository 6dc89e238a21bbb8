"""Where each agent looks for skills. To support another agent, add a row."""

from __future__ import annotations

import os
from pathlib import Path
from typing import NamedTuple


class Agent(NamedTuple):
    title: str
    project_folder: str
    user_folder: str  # Under the user's home.
    program: str = ""
    home_variable: str = ""  # When set, it names the folder that holds `skills` at user scope.

    def folder(self, for_user: bool) -> str:
        """Relative to the project or the home, unless the agent has been pointed elsewhere."""
        if not for_user:
            return self.project_folder
        moved = os.environ.get(self.home_variable) if self.home_variable else None
        if not moved:
            return self.user_folder
        folder = Path(moved).expanduser().absolute() / "skills"
        return (folder.relative_to(Path.home()) if folder.is_relative_to(Path.home()) else folder).as_posix()


AGENTS = {
    "claude-code": Agent("Claude Code", ".claude/skills", ".claude/skills", "claude", "CLAUDE_CONFIG_DIR"),
    "codex": Agent("Codex", ".agents/skills", ".agents/skills", "codex"),
    "cursor": Agent("Cursor", ".agents/skills", ".cursor/skills", "cursor"),
    "openclaw": Agent("OpenClaw", "skills", ".openclaw/skills", "openclaw", "OPENCLAW_STATE_DIR"),
    "openhands": Agent("OpenHands", ".openhands/skills", ".openhands/skills", "openhands"),
    "gemini-cli": Agent("Gemini CLI", ".agents/skills", ".gemini/skills", "gemini"),
    "copilot": Agent("GitHub Copilot", ".agents/skills", ".copilot/skills", "copilot"),
    "opencode": Agent("OpenCode", ".agents/skills", ".config/opencode/skills", "opencode"),
    "universal": Agent("Any agent that reads .agents/skills", ".agents/skills", ".agents/skills"),
}
DEFAULT_AGENT = "claude-code"
WITH_PLUGIN = ("claude-code", "codex", "openclaw")

# As other installers spell them.
_ALIASES = {"claude": "claude-code", "gemini": "gemini-cli", "github-copilot": "copilot", "agents": "universal"}


def agent_name(written: str) -> str:
    return _ALIASES.get(written, written)
