"""Reads and writes `.skillnote.json`, which lists the collections, skills and agents that a project wants.

The file in the user's home folder applies to all of their projects. That is called user scope. It also holds
the skills that a site requires, and for those it needs no file.
"""

from __future__ import annotations

import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from skillnote.client.agents import AGENTS, DEFAULT_AGENT, resolve_agent_alias
from skillnote.client.console import CommandError
from skillnote.client.files import write_json
from skillnote.client.logins import normalize_url
from skillnote.client.required import EVERYTHING_REQUIRED, agents_with_hooks, requiring_server

CONFIG_FILE = ".skillnote.json"
LOCK_FILE = ".skillnote.lock"
DATA_FOLDER = ".skillnote"

_EXAMPLE = '{"collections": ["team"], "agents": ["claude-code"]}'
_KEYS = ("collections", "skills", "agents", "server", "gitignore", "frozen", "suggest")
# People also use these words for the keys, and a spelling check would not find them.
_SYNONYMS = {"pins": "skills", "url": "server", "registry": "server", "host": "server", "lock": "frozen"}
# JSON has no comments, so people and their editors write keys such as these.
_COMMENT_KEYS = ("comment", "comments", "description", "note", "notes")
_COMMENT_PREFIXES = ("$", "//", "#", "_", "x-")


class Project(NamedTuple):
    root: Path
    collections: list[str]
    agents: list[str]
    pins: dict[str, str]
    server: str | None
    ignores_skills: bool
    is_frozen: bool = False
    required_by: str | None = None  # User scope follows this server, because it requires skills of the user.
    required_agents: Sequence[str] = ()  # At user scope, these get the required skills even if `agents` lacks them.
    # This says why the config cannot be used. A sync then installs only what is required, and applies withdrawals.
    config_error: str | None = None
    suggests: bool | None = None  # None leaves it to user scope, and then to whether the descriptions fit.

    @property
    def data_folder(self) -> Path:
        return self.root / DATA_FOLDER

    @property
    def is_user_scope(self) -> bool:
        return is_user_scope(self.root)

    @property
    def selection(self) -> dict[str, str]:
        """The query parameters for /v1/sync and /v1/events. The server would take an empty query to mean everything."""
        pins = ",".join(f"{name}@{pin}" for name, pin in sorted(self.pins.items()))
        collections = ",".join([*self.collections, *([EVERYTHING_REQUIRED] if self.is_user_scope else [])])
        return {key: value for key, value in (("collections", collections), ("pins", pins)) if value}

    def agents_to_sync(self, agent: str) -> list[str]:
        """Return the agents to sync for when `agent` runs here.

        A project's skills are also installed for an agent that its config does not name, but the user's skills are not.
        Once those have been synced, any agent keeps them up to date, because it may read another agent's folder or may
        have been named before.
        """
        if agent in self.agents:
            return self.agents
        if self.is_user_scope:
            return self.agents if self.required_by or self.data_folder.is_dir() else []
        return [*self.agents, agent]

    def skills_folders(self, agents: Iterable[str]) -> dict[str, str]:
        """Map the skills folders of `agents` to the first agent that reads each."""
        folders: dict[str, str] = {}
        for agent in agents:
            folders.setdefault(AGENTS[agent].folder(self.is_user_scope), agent)
        return folders

    def plugin_folders(self, agents: Iterable[str]) -> dict[str, str]:
        """Map the folders that hold whole plugins for `agents` to the first agent that each is for."""
        is_user_scope = self.is_user_scope
        return {AGENTS[agent].plugin_folder(is_user_scope): agent for agent in reversed(list(agents))}

    def folders_for(self, agents: Iterable[str], is_plugin: bool) -> dict[str, str]:
        return self.plugin_folders(agents) if is_plugin else self.skills_folders(agents)


def is_user_scope(root: Path) -> bool:
    return root.resolve() == Path.home().resolve()


def is_project(root: Path) -> bool:
    return (root / CONFIG_FILE).is_file() or (is_user_scope(root) and requiring_server(has_config=False) is not None)


def nearest_root(start: Path) -> Path | None:
    return next((folder for folder in (start, *start.parents) if (folder / CONFIG_FILE).is_file()), None)


def find_project(for_user: bool = False) -> Project:
    """Return the nearest project from the working folder upwards, or else the user's."""
    root = (None if for_user else nearest_root(Path.cwd())) or Path.home()
    if is_project(root):
        return read_project(root)
    if for_user:
        raise CommandError(f"there is no {root / CONFIG_FILE}. Make one with `skillnote init --user`", "NO_PROJECT")
    text = f"there is no {CONFIG_FILE} here. Make one with `skillnote init`, or: echo '{_EXAMPLE}' > {CONFIG_FILE}"
    raise CommandError(text, "NO_PROJECT")


def configured_server() -> str | None:
    return _parse_server(read_config(nearest_root(Path.cwd()) or Path.home()))


def project_without_config(root: Path) -> Project:
    """Return a stand-in for reading the records of a project with no usable config. Syncing it removes every skill."""
    return Project(root, [], [], {}, None, True)


def read_config(root: Path) -> dict[str, Any]:
    """Return the config as written. Refuse an unknown key, because ignoring a misspelt one could remove skills."""
    path = root / CONFIG_FILE
    try:
        # Given bytes, the parser also reads the UTF-16 and the byte order mark that PowerShell writes.
        config = json.loads(path.read_bytes(), object_pairs_hook=lambda pairs: _reject_repeated_keys(path, pairs))
    except FileNotFoundError:
        return {}
    except json.JSONDecodeError as error:
        raise CommandError(f"{path} is not valid JSON: {_explain_syntax_error(error)}") from error
    except (RecursionError, ValueError) as error:
        raise CommandError(f"{path} is not valid JSON: {error}") from error
    if not isinstance(config, dict):
        raise CommandError(f"{path} must be an object, as in {_EXAMPLE}")
    if unknown := [key for key in config if key not in _KEYS + _COMMENT_KEYS and not key.startswith(_COMMENT_PREFIXES)]:
        hint = "" if {"collections", "skills"} & set(config) else " must name its collections"
        raise CommandError(f"{path}{hint}: {_explain_unknown_key(unknown[0])}")
    return config


def _reject_repeated_keys(path: Path, pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for key, value in pairs:
        if values.setdefault(key, value) != value and not key.startswith(_COMMENT_PREFIXES):
            raise CommandError(f'{path}: "{key}" is given twice, with different values; keep one')
    return values


def _explain_syntax_error(error: json.JSONDecodeError) -> str:
    rest = error.doc[error.pos :].lstrip(", \t\r\n")
    if not error.doc.strip():
        return f"it is empty. Write, for example, {_EXAMPLE}"
    if rest.startswith(("//", "/*", "#")):
        return f'line {error.lineno} has a comment, which JSON does not allow; use a key named "//"'
    if rest.startswith("<<<<<<<"):
        return f"line {error.lineno} begins a merge conflict that was not resolved"
    if rest.startswith(("}", "]")) and error.doc[: -len(rest)].rstrip().endswith(","):
        return f"remove the comma before the {rest[0]}, near line {error.lineno}"
    return str(error)


def _explain_unknown_key(key: str) -> str:
    import difflib

    nearest = difflib.get_close_matches(key[:100].lower(), [*_KEYS, *_SYNONYMS], n=1, cutoff=0.5)
    if nearest:
        return f'the key "{key[:100]}" is not known. Did you mean "{_SYNONYMS.get(nearest[0], nearest[0])}"?'
    return f'the key "{key[:100]}" is not known. Use {", ".join(_KEYS)}, or begin a key of your own with "_"'


def write_config(root: Path, config: dict[str, Any]) -> None:
    write_json((root / CONFIG_FILE).resolve(), config, sort_keys=False)


def read_project(root: Path) -> Project:
    return _read_user_scope(root) if is_user_scope(root) else parse_project(root, read_config(root))


def _read_user_scope(root: Path) -> Project:
    """Return user scope. Nothing in its config, and no fault in it, keeps the required skills away."""
    has_config, agents = (root / CONFIG_FILE).is_file(), agents_with_hooks()
    server = requiring_server(has_config)
    if server is None:
        return parse_project(root, read_config(root))._replace(required_agents=agents)
    project = Project(root, [], agents or [DEFAULT_AGENT], {}, None, True)
    try:
        configured = parse_project(root, read_config(root)) if has_config else project
        if configured.server not in (None, server):
            text = f"{root / CONFIG_FILE} names {configured.server}, but {server} requires skills at user scope"
            raise CommandError(f"{text}, which has only one server. Name the other server's skills in a project")
        project = configured
    except (CommandError, OSError) as error:
        project = project._replace(config_error=str(error))
    return project._replace(server=server, required_by=server, required_agents=agents)


def parse_project(root: Path, config: dict[str, Any]) -> Project:
    # A file that names nothing must not remove every skill.
    if not {"collections", "skills"} & set(config):
        raise CommandError(f"{CONFIG_FILE} must name its collections, as in {_EXAMPLE}")
    collections = config.get("collections", [])
    collections = ["*"] if collections == "*" else _parse_names(collections, "collections")
    agents = [resolve_agent_alias(agent) for agent in _parse_names(config.get("agents", []), "agents")]
    if unknown := [agent for agent in agents if agent not in AGENTS]:
        raise CommandError(f"{CONFIG_FILE}: the agent {unknown[0]} is not known; use one of {', '.join(AGENTS)}")
    pins = config.get("skills", {})
    if not isinstance(pins, dict) or not all(isinstance(pin, str) and pin.strip() for pin in pins.values()):
        example = '{"notes": "^1.2", "triage": "*"}'
        raise CommandError(f'{CONFIG_FILE}: "skills" must give each name a pin, as in {example}')
    pins = dict(zip(_parse_names(list(pins), "skills"), _parse_names(list(pins.values()), "skills")))
    ignores_skills, is_frozen = _parse_flag(config, "gitignore", True), _parse_flag(config, "frozen", False)
    server, agents = _parse_server(config), agents or [DEFAULT_AGENT]
    suggests = _parse_flag(config, "suggest", True) if "suggest" in config else None
    return Project(root, collections, agents, pins, server, ignores_skills, is_frozen, suggests=suggests)


def _parse_flag(config: dict[str, Any], key: str, default: bool) -> bool:
    value = config.get(key, default)
    if not isinstance(value, bool):
        raise CommandError(f'{CONFIG_FILE}: "{key}" must be true or false')
    return value


def _parse_server(config: dict[str, Any]) -> str | None:
    url = config.get("server")
    return None if url is None else normalize_url(str(url), f'{CONFIG_FILE}: "server"')


def _parse_names(value: Any, key: str) -> list[str]:
    if not isinstance(value, list) or not all(isinstance(name, str) and name.strip() for name in value):
        raise CommandError(f'{CONFIG_FILE}: "{key}" must be a list of names')
    if any("," in name or not name.isprintable() for name in value):
        raise CommandError(f'{CONFIG_FILE}: "{key}" must have one name in each string')
    return [name.strip() for name in value]
