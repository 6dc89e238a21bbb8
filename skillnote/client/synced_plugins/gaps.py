"""Says which parts of a project's plugins each agent lacks, and why. `status` and `doctor` show it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from skillnote.client.agents import AGENTS, PLUGIN_STORE
from skillnote.client.codex_config import read_options, trusts
from skillnote.client.installed_plugins import CLAUDE_MANIFEST, CODEX_COMMANDS, skills_folder_id
from skillnote.client.plugins import find_agent_program
from skillnote.client.project import Project
from skillnote.client.sync.folders import is_unedited, real_path
from skillnote.client.sync.gitignore import is_tracked
from skillnote.client.sync.state import load_state
from skillnote.client.synced_plugins.codex import PROJECT_CONFIG, installation_for, parts_for_codex
from skillnote.client.synced_plugins.contents import PluginFolder, plugins_in
from skillnote.client.synced_plugins.trust import (
    claude_code_loads,
    is_disabled_in_claude_code,
    is_trusted_by_claude_code,
)
from skillnote.client.synced_plugins.writing_stand_ins import find_stand_ins
from skillnote.format.parts import Part, summarize_parts
from skillnote.format.paths import slugify
from skillnote.format.plugins import PartKind


class PluginGap(NamedTuple):
    """The field names are the keys in `status --json`."""

    name: str
    agent: str
    lacks: list[dict[str, str]]  # Each item has the `kind` and the `name` of a part or a skill.
    can_be_mended: bool  # If not, the agent has no use for these parts.
    message: str


def find_plugin_gaps(project: Project, start: Path) -> list[PluginGap]:
    """Return the gaps for agents that start in the folder `start`."""
    state, is_user_scope = load_state(project), project.is_user_scope
    gaps: list[PluginGap] = []
    with_stand_ins = {(each.path.parent, each.plugin) for each in find_stand_ins(project, state)}
    for name, agent in AGENTS.items():
        folder, parent = agent.plugin_folder(is_user_scope), real_path(project.root / agent.folder(is_user_scope))
        for plugin in plugins_in(project, state, folder):
            is_connected = name in project.required_agents and (parent, plugin.path) in with_stand_ins
            if name == "claude-code":
                gaps += _in_claude_code(project, plugin, start)
            elif name == "codex":
                gaps += _in_codex(project, plugin)
            elif folder == PLUGIN_STORE and (name in project.agents or is_connected):
                gaps += _gap(plugin, name, plugin.parts, "it gets only a plugin's skills")
    return gaps


def _gap(
    plugin: PluginFolder, agent: str, parts: Sequence[Part], reason: str, can_be_mended: bool = False
) -> Iterator[PluginGap]:
    if parts:
        message = f"{AGENTS[agent].title} lacks {summarize_parts(parts)} of the plugin {plugin.name}: {reason}"
        yield PluginGap(plugin.name, agent, _listed(parts), can_be_mended, message)


def _listed(parts: Sequence[Part]) -> list[dict[str, str]]:
    return [{"kind": part.kind.value, "name": part.name} for part in parts]


def _in_claude_code(project: Project, plugin: PluginFolder, start: Path) -> Iterator[PluginGap]:
    if not plugin.is_loaded_by("claude-code"):
        yield from _gap(plugin, "claude-code", plugin.parts, f"with no {CLAUDE_MANIFEST}, it gets only the skills")
    elif not claude_code_loads(str(plugin.path), start):
        reason = f"it loads a project's plugins only if it is started in {project.root}"
        if is_disabled_in_claude_code(str(plugin.path), start):
            reason = f"it is switched off; run `claude plugin enable {skills_folder_id(plugin.name)}`"
        elif not is_trusted_by_claude_code(project.root):
            reason = f"{project.root} is not yet trusted; start `claude` there, and accept its question"
        lacks = [*({"kind": "skill", "name": name} for name in plugin.skills), *_listed(plugin.parts)]
        message = f"Claude Code does not load the plugin {plugin.name}: {reason}"
        yield PluginGap(plugin.name, "claude-code", lacks, True, message)


def _in_codex(project: Project, plugin: PluginFolder) -> Iterator[PluginGap]:
    usable = parts_for_codex(plugin)
    if usable and (reason := _why_not_in_codex(project, plugin)):
        yield from _gap(plugin, "codex", usable, reason, can_be_mended=True)
    else:
        # Codex turns a slash command into a skill only if it has a description and takes no arguments.
        converted = [path.name for path in installation_for(plugin).cache.glob(f"*/*/{CODEX_COMMANDS}/*")]
        usable = [
            part
            for part in usable
            if part.kind is not PartKind.COMMAND or any(name.endswith(f"-{slugify(part.name)}") for name in converted)
        ]
    yield from _gap(plugin, "codex", [part for part in plugin.parts if part not in usable], "it cannot load that")


def _why_not_in_codex(project: Project, plugin: PluginFolder) -> str | None:
    installation, config, options = installation_for(plugin), project.root / PROJECT_CONFIG, read_options(project.root)
    sync = "`skillnote sync --user`" if project.is_user_scope else "`skillnote sync`"
    if not (installation.cache.is_dir() or is_unedited(plugin.path, plugin.copy)):
        return "it was edited here, and only an approved version is installed there; see `skillnote diff`"
    if not installation.cache.is_dir():
        condition = "" if find_agent_program("codex") else " with `codex` on the PATH"
        return f"it is not installed there; run {sync}{condition}"
    if not (project.is_user_scope or trusts(options, project.root)):
        return f"{project.root} is not yet trusted; start `codex` there, and accept its question"
    if options.get(f"plugins.{installation.id}.enabled") == "true":
        return None
    if not project.is_user_scope and is_tracked(config):
        return f"git tracks {config}, so only {sync} switches it on, and only if the project's agents include codex"
    return f"{installation.id} is switched off in its config.toml"
