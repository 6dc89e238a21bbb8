"""Says whether Claude Code loads a plugin that is in a skills folder. In a project, that takes its trust."""

from __future__ import annotations

import os
from pathlib import Path

from skillnote.client.agents import AGENTS
from skillnote.client.discovery import CLAUDE_SKILLS, main_checkout, repository_top
from skillnote.client.files import read_object
from skillnote.client.installed_plugins import CLAUDE_MANIFEST, enabled_in_claude_code, skills_folder_id
from skillnote.client.loading import LoadedSkill


def is_trusted_by_claude_code(root: Path) -> bool:
    """Its trust is for a whole repository with its worktrees, and that of a folder above does not count."""
    settings = read_object(Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home(), ".claude.json"))
    folder, projects = main_checkout(root) or repository_top(root) or root, settings.get("projects")
    entry = projects.get(folder.resolve().as_posix()) if isinstance(projects, dict) else None
    return isinstance(entry, dict) and entry.get("hasTrustDialogAccepted") is True


def claude_code_loads(plugin: str, start: Path) -> bool:
    """Return whether it loads a plugin in a skills folder: the user's anywhere, and a project's only at its top."""
    parent = os.path.dirname(plugin)
    is_users = parent == os.path.realpath(AGENTS["claude-code"].home() / "skills")
    is_in_reach = is_users or (parent == os.path.realpath(start / CLAUDE_SKILLS) and is_trusted_by_claude_code(start))
    return is_in_reach and not is_disabled_in_claude_code(plugin, start)


def is_disabled_in_claude_code(plugin: str, start: Path) -> bool:
    name = read_object(Path(plugin, CLAUDE_MANIFEST)).get("name") or os.path.basename(plugin)
    return enabled_in_claude_code(start).get(skills_folder_id(str(name))) is False


def is_left_unloaded(agent: str, skill: LoadedSkill, start: Path) -> bool:
    """Return whether the skill is in a plugin that the agent does not load yet. It is judged all the same."""
    is_in_skills_folder = agent == "claude-code" and bool(skill.plugin) and not skill.marketplace
    return is_in_skills_folder and not claude_code_loads(skill.plugin, start)
