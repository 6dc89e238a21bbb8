"""Works out which skills an agent would load in a folder, whoever put them there, and which copy of a name would run.

tests/system/test_agent_loading.py checks the rules for Claude Code and Codex against those agents. Both list a plugin's
skill as `plugin:skill`.
"""

from __future__ import annotations

import json
import os
import re
import sys
from collections.abc import Container, Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from skillnote.client.agents import AGENTS
from skillnote.client.discovery import CLAUDE_SKILLS, enclosing_folders, main_checkout, repository_top, roots_below
from skillnote.client.installed_plugins import (
    CLAUDE_MANIFEST,
    InstalledPlugin,
    claude_code_plugin,
    claude_code_plugins,
    codex_plugin_among_skills,
    codex_plugins,
)

_SKILL_MD = "SKILL.md"
_CLAUDE_COMMANDS = ".claude/commands"
_CLAUDE_SUBAGENTS = ".claude/agents"
_CLAUDE_MANAGED = {"darwin": "/Library/Application Support/ClaudeCode", "win32": r"C:\Program Files\ClaudeCode"}
_MAX_DEPTH = 6
_MANIFEST_ENTRIES = (".claude-plugin", ".codex-plugin", "plugin.json")
_MAX_FRONTMATTER_BYTES = 64 * 1024
_FRONTMATTER = re.compile(rb"\A(?:\xef\xbb\xbf)?\s*---[ \t]*\r?\n(.*?)^---", re.DOTALL | re.MULTILINE)
_NAME = re.compile(rb"""^ *["']?name["']?[ \t]*:\s*(?:[>|][-+]?\s+)?["']?([^"'#\r\n]*)""", re.MULTILINE)
_PRELOADED = re.compile(rb"""^["']?skills["']?[ \t]*:(.*(?:\n(?:[ \t#-].*|\r?$))*)""", re.MULTILINE)
_FIELD = re.compile(r"""^["']?([\w-]+)["']?[ \t]*:(.*(?:\n(?:[ \t-].*|\r?$))*)""", re.MULTILINE)
_SCALAR = re.compile(r"""[>|][-+\d]*[ \t]*(?:#.*)?\r?\n((?s:.*))|"((?:[^"\\]|\\(?s:.))*)"|'((?:[^']|'')*)'""")


class LoadedSkill(NamedTuple):
    name: str
    path: str  # This is a skill's folder or a command's file. Only its last part can be a link.
    wins: bool = True  # False if another copy hides this one. Several copies win if the agent offers them all.
    alias: str = ""  # The skill also answers to this name, unless another skill has it as its `name`.
    marketplace: tuple[str, ...] = ()  # For an installed plugin's skill, these are its marketplace's name and source.
    plugin: str = ""  # This is the folder of the plugin that it is in.

    @property
    def file(self) -> str:
        return self.path if os.path.isfile(self.path) else os.path.join(self.path, _SKILL_MD)


def loaded_skills(
    agent: str, start: Path, known: Container[str] = (), more_roots: Sequence[Path] = ()
) -> list[LoadedSkill]:
    """Return the skills that `agent` finds in `start`. A `known` folder is not read: it is one skill of that name.

    Claude Code also loads the skills of `more_roots`: folders in which it has opened a file, or that it was given.
    """
    if agent == "claude-code":
        return _claude_code_skills(start, known, more_roots)
    if agent == "codex":
        from skillnote.client.codex_config import read_skill_settings

        settings = read_skill_settings()
        skills = find_codex_skills(start, known) + _codex_plugin_skills(start)
        return [skill for skill in skills if settings.is_enabled_for(skill.name, skill.path) is not False]
    user_folder = Path.home() / AGENTS[agent].folder(for_user=True)
    folders = [start / AGENTS[agent].project_folder, user_folder]
    if agent == "openclaw":
        folders[1:1] = [start / ".agents/skills", Path.home() / ".agents/skills"]
    skills = [
        skill for folder in _real_folders(folders) for skill in _search_recursively(folder, known, set(), nested=False)
    ]
    # Which copy the other agents prefer is not known, so any may run.
    return _prefer_first(skills) if agent == "openclaw" else skills


def loaded_plugins(agent: str, start: Path, known: Container[str] = ()) -> list[InstalledPlugin]:
    """Return the plugins whose hooks and other parts `agent` may run in `start`."""
    if agent == "claude-code":
        return [*claude_code_plugins(start), *_plugins_among_skills(_claude_code_folders(start, CLAUDE_SKILLS), known)]
    return list(codex_plugins(start)) if agent == "codex" else []


def effective_skills(skills: Iterable[LoadedSkill]) -> dict[str, list[LoadedSkill]]:
    """Map each name that the agent answers to, to the copies that may run under it."""
    by_name: dict[str, list[LoadedSkill]] = {}
    by_alias: dict[str, list[LoadedSkill]] = {}
    for skill in skills:
        if skill.wins:
            by_name.setdefault(skill.name, []).append(skill)
            if skill.alias:
                by_alias.setdefault(skill.alias, []).append(skill)
    return {**by_alias, **by_name}


def preloaded_skills(start: Path, subagent: str) -> list[str]:
    """Return the names of the skills whose text Claude Code gives to a subagent as it starts."""
    places = _claude_code_folders(start, _CLAUDE_SUBAGENTS)
    places += [path for plugin in loaded_plugins("claude-code", start) for path in plugin.paths["agents"]]
    names = []
    for place in places:
        for file in _commands_at(place):
            own_names = {_fold(name) for name in (file.name.rpartition(":")[2], file.alias) if name}
            if _fold(subagent.rpartition(":")[2]) in own_names and (
                listed := _PRELOADED.search(_frontmatter(file.file))
            ):
                names += re.findall(r"\w[\w:./-]*", re.sub(r"#.*", "", listed[1].decode(errors="replace")))
    return names


def _fold(name: str) -> str:
    return re.sub(r"[\W_]", "", name).casefold()


def _claude_code_folders(start: Path, kind: str) -> list[str]:
    """Return the folders of one kind in Claude Code's order: an administrator's, the user's, the nearest project's."""
    managed = Path(_CLAUDE_MANAGED.get(sys.platform, "/etc/claude-code"))
    in_projects = [root / kind for root in (*enclosing_folders(start), main_checkout(start, kind)) if root]
    return _real_folders([managed / kind, AGENTS["claude-code"].home() / Path(kind).name, *in_projects])


def _claude_code_skills(start: Path, known: Container[str], more_roots: Sequence[Path]) -> list[LoadedSkill]:
    folders = _claude_code_folders(start, CLAUDE_SKILLS)
    skills = [skill for folder in folders for skill in _skills_in(folder, known)]
    skills += [skill for folder in _claude_code_folders(start, _CLAUDE_COMMANDS) for skill in _commands_at(folder)]
    skills = _prefer_first(skills)
    taken = {skill.name for skill in skills}
    for root in dict.fromkeys([*roots_below(start), *more_roots]):
        if (folder := os.path.realpath(root / CLAUDE_SKILLS)) not in folders:
            prefix = f"{root.relative_to(start).as_posix()}:" if start in root.parents else ""
            for skill in _skills_in(folder, known):
                skills.append(skill._replace(name=prefix + skill.name) if skill.name in taken else skill)
    first: dict[str, str] = {}  # Of two plugins in skills folders that have one name, it loads the first.
    for plugin in (*claude_code_plugins(start), *_plugins_among_skills(folders, known)):
        wins = bool(plugin.marketplace) or first.setdefault(plugin.name, plugin.root) == plugin.root
        found = [skill for path in plugin.paths["skills"] for skill in _skills_at(path)]
        found += [skill for path in plugin.paths["commands"] for skill in _commands_at(path)]
        skills += dict.fromkeys(_as_part_of(plugin, skill)._replace(wins=wins) for skill in found)
    return skills


def _plugins_among_skills(folders: Iterable[str], known: Container[str]) -> Iterator[InstalledPlugin]:
    """Yield the folders that Claude Code loads as whole plugins, with no marketplace, because they hold a manifest."""
    for entry in (entry for folder in folders for entry in _entries(folder) if entry.path not in known):
        if os.path.isfile(os.path.join(entry.path, CLAUDE_MANIFEST)):
            yield claude_code_plugin(Path(entry.path), {"name": entry.name})


def _codex_plugin_skills(start: Path) -> list[LoadedSkill]:
    skills: list[LoadedSkill] = []
    for plugin in codex_plugins(start):
        seen: set[str] = set()
        for path in plugin.paths["skills"]:
            skills += _search_recursively(path, (), seen, nested=True, plugin=plugin)
    return skills


def _as_part_of(plugin: InstalledPlugin, skill: LoadedSkill) -> LoadedSkill:
    name = f"{plugin.name}:{skill.name}" if plugin.name else skill.name
    return skill._replace(name=name, marketplace=plugin.marketplace, plugin=plugin.root)


def find_codex_skills(start: Path, known: Container[str] = ()) -> list[LoadedSkill]:
    """Return every copy that Codex finds, including those that its config disables."""
    from skillnote.client.codex_config import codex_home

    enclosing = enclosing_folders(start) if repository_top(start) else [start]
    folders = [root / kind for root in enclosing for kind in (".agents/skills", ".codex/skills")]
    folders += [Path.home() / ".agents/skills", codex_home() / "skills", codex_home() / "skills/.system"]
    seen: set[str] = set()
    real = _real_folders([*folders, Path("/etc/codex/skills")])
    return [skill for folder in real for skill in _search_recursively(folder, known, seen, nested=True)]


def _search_recursively(
    folder: str,
    known: Container[str],
    seen: set[str],
    nested: bool,
    depth: int = _MAX_DEPTH,
    plugin: InstalledPlugin | None = None,
) -> Iterator[LoadedSkill]:
    """Yield the skills under `folder` by their frontmatter's names. With `nested`, search inside skills too."""
    real = os.path.realpath(folder) if os.path.islink(folder) else folder
    if real in seen:
        return
    seen.add(real)
    frontmatter = _frontmatter(os.path.join(real, _SKILL_MD))
    entries = _entries(real) if depth and (nested or not frontmatter) else []
    if nested and not plugin and any(entry.name in _MANIFEST_ENTRIES for entry in entries):
        plugin = codex_plugin_among_skills(real)
    if b"description" in frontmatter:
        skill = LoadedSkill(_frontmatter_name(frontmatter) or os.path.basename(real), folder)
        # A skill that has a manifest beside it still counts as a copy of its own name.
        skill = skill._replace(alias=skill.name) if plugin and plugin.root == real else skill
        yield _as_part_of(plugin, skill) if plugin else skill
    for entry in entries:
        if entry.path in known:
            yield LoadedSkill(entry.name, entry.path)
        elif not entry.name.startswith(".") and os.path.isdir(entry.path):
            yield from _search_recursively(entry.path, known, seen, nested, depth - 1, plugin)


def _skills_in(folder: str, known: Container[str]) -> Iterator[LoadedSkill]:
    for entry in _entries(folder):
        if entry.path in known:
            yield LoadedSkill(entry.name, entry.path)
        elif os.path.isfile(skill_md := os.path.join(entry.path, _SKILL_MD)):
            yield LoadedSkill(entry.name, entry.path, alias=_frontmatter_name(_frontmatter(skill_md)))


def skill_at(skill_md: str) -> LoadedSkill:
    """Return the skill of one SKILL.md, by the name in its frontmatter."""
    folder = os.path.dirname(skill_md)
    return LoadedSkill(_frontmatter_name(_frontmatter(skill_md)) or os.path.basename(folder), folder)


def _skills_at(path: str) -> Iterator[LoadedSkill]:
    """Yield the skills in a folder that a plugin names, which may be one skill itself."""
    if os.path.isfile(skill_md := os.path.join(path, _SKILL_MD)):
        yield skill_at(skill_md)._replace(alias=os.path.basename(path))
    else:
        yield from _skills_in(path, ())


def _commands_at(path: str, prefix: str = "", depth: int = _MAX_DEPTH) -> Iterator[LoadedSkill]:
    """Yield the commands in a file or folder of Claude Code's. Those in subfolders are named `folder:command`."""
    if path.endswith(".md") and os.path.isfile(path):
        name = prefix + os.path.basename(path).removesuffix(".md")
        yield LoadedSkill(name, path, alias=_frontmatter_name(_frontmatter(path)))
    for entry in _entries(path) if depth else ():
        if os.path.isfile(skill_md := os.path.join(entry.path, _SKILL_MD)):
            yield LoadedSkill(prefix + entry.name, entry.path, alias=_frontmatter_name(_frontmatter(skill_md)))
        else:
            yield from _commands_at(entry.path, f"{prefix}{entry.name}:" if entry.is_dir() else prefix, depth - 1)


def _prefer_first(skills: list[LoadedSkill]) -> list[LoadedSkill]:
    first: dict[str, LoadedSkill] = {}
    return [skill if first.setdefault(skill.name, skill) is skill else skill._replace(wins=False) for skill in skills]


def _real_folders(folders: Iterable[Path]) -> list[str]:
    return list(dict.fromkeys(os.path.realpath(folder) for folder in folders if os.path.isdir(folder)))


def _entries(folder: str) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            return sorted(entries, key=lambda entry: entry.name)
    except OSError:
        return []


def _frontmatter(path: str) -> bytes:
    """Return a file's frontmatter as bytes. The client has no YAML parser."""
    if not (os.path.isfile(path) and os.access(path, os.R_OK)):
        return b""
    with open(path, "rb") as file:
        match = _FRONTMATTER.match(file.read(_MAX_FRONTMATTER_BYTES))
    return match[1] if match else b""


def _frontmatter_name(frontmatter: bytes) -> str:
    """Return the value of the least indented `name`. Any other is nested under a different key."""
    names = sorted(_NAME.finditer(frontmatter), key=lambda match: len(match[0]) - len(match[0].lstrip()))
    return names[0][1].decode(errors="replace").strip() if names else ""


def frontmatter_fields(path: str) -> dict[str, str]:
    """Return the text of each top-level key in a file's frontmatter, on one line."""
    fields = _FIELD.findall(_frontmatter(path).decode(errors="replace"))
    return {key: " ".join(_scalar_text(value.strip()).split()) for key, value in fields}


def _scalar_text(value: str) -> str:
    if not (match := _SCALAR.match(value)):
        return re.sub(r"(?m)(?:^|[ \t])#.*", "", value)
    block, double_quoted, single_quoted = match.groups()
    if double_quoted is not None:
        with suppress(ValueError):  # YAML has a few more escapes than JSON.
            return str(json.loads(f'"{double_quoted}"', strict=False))
    return block or double_quoted or (single_quoted or "").replace("''", "'")
