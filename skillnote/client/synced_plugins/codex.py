"""Installs a synced plugin in Codex, which runs hooks and servers only from its own cache.

Codex lists the skills in the synced folder, so their copies in the cache are switched off. An installation is for the
whole machine. So each version has a marketplace of its own, which the projects that hold that version share, and which
only their own `.codex/config.toml` switches on. User scope switches it on everywhere.
"""

from __future__ import annotations

import os
import re
import shutil
import zlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from skillnote.client.agents import AGENTS
from skillnote.client.codex_config import codex_home, disable_skills, set_plugin_enabled
from skillnote.client.console import CommandError
from skillnote.client.discovery import synced_roots
from skillnote.client.files import config_folder, file_lock, private_folder, read_json, write_json
from skillnote.client.fleet import load_fleets
from skillnote.client.installed_plugins import codex_marketplace, is_converted_command
from skillnote.client.plugins import find_agent_program, run_agent_command
from skillnote.client.project import Project
from skillnote.client.sync import filesystem
from skillnote.client.sync.folders import matches_record
from skillnote.client.sync.gitignore import has_only_our_lines, is_tracked, write_block
from skillnote.client.sync.state import SyncState
from skillnote.client.synced_plugins.contents import PluginFolder, plugins_in
from skillnote.client.synced_plugins.notes import Notes
from skillnote.format.parts import Part
from skillnote.format.plugins import PartKind
from skillnote.format.repository import read_regular_file

PROJECT_CONFIG = ".codex/config.toml"

_FOLDER = "codex-plugins"
_RECORD_FILE = "installation.json"
_KINDS = (PartKind.HOOK, PartKind.MCP_SERVER, PartKind.COMMAND, PartKind.APP)
_KINDS_WITH_ROOT_MANIFEST = (PartKind.MCP_SERVER,)
_AGENT_PLUGINS_SCHEMA = b"agent-plugins.org/schemas/"  # Codex refuses a root manifest that does not name it.


@dataclass
class Installation:
    """One version of a plugin in one home of Codex. The field names are the keys in its record."""

    name: str
    digest: str
    home: str
    holders: list[str] = field(default_factory=list)  # These are the real roots of the projects that have it.
    is_enabled: bool | None = None  # This is what was last set in the user's config, or None if it is not installed.

    @property
    def id(self) -> str:
        return f"{self.name}@{codex_marketplace(self.digest)}"

    @property
    def folder(self) -> Path:
        return config_folder() / _FOLDER / f"{self.digest[:16]}-{zlib.crc32(os.fsencode(self.home)):08x}"

    @property
    def cache(self) -> Path:
        return Path(self.home, "plugins/cache", codex_marketplace(self.digest))

    def save(self) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        write_json(self.folder / _RECORD_FILE, vars(self))

    def run(self, *arguments: str) -> None:
        run_agent_command("codex", ["plugin", *arguments], {**os.environ, "CODEX_HOME": self.home})


def installation_for(plugin: PluginFolder) -> Installation:
    return Installation(plugin.name, plugin.copy.digest, str(codex_home()))


def parts_for_codex(plugin: PluginFolder) -> list[Part]:
    """Return the parts that Codex gets by an installation."""
    kinds: Sequence[PartKind] = ()
    if plugin.is_loaded_by("codex"):
        kinds = _KINDS
    elif _AGENT_PLUGINS_SCHEMA in read_regular_file(plugin.path / "plugin.json"):
        kinds = _KINDS_WITH_ROOT_MANIFEST
    return [part for part in plugin.parts if part.kind in kinds]


def update_codex(project: Project, state: SyncState, notes: Notes, may_change_tracked: bool) -> None:
    """Make Codex's installations match the project's plugins."""
    plugins = plugins_in(project, state, AGENTS["codex"].plugin_folder(project.is_user_scope))
    plugins = [plugin for plugin in plugins if parts_for_codex(plugin)]
    if (plugins and find_agent_program("codex")) or (config_folder() / _FOLDER).is_dir():
        with file_lock(private_folder() / "codex-plugins.lock"):
            _update_installations(project, state, plugins, notes)
    if not project.is_user_scope:
        _switch_on(project, [installation_for(plugin).id for plugin in plugins], may_change_tracked)


def paths_to_ignore(project: Project) -> list[Path]:
    """Return the project's config for Codex, if sync alone wrote it."""
    path = project.root / PROJECT_CONFIG
    return [path] if not project.is_user_scope and path.is_file() and has_only_our_lines(path) else []


def _update_installations(project: Project, state: SyncState, plugins: list[PluginFolder], notes: Notes) -> None:
    root, wanted = os.path.realpath(project.root), {installation_for(plugin).folder: plugin for plugin in plugins}
    installations = {each.folder: each for each in (*map(installation_for, plugins), *_load_installations())}
    held = {plugin.copy.digest for folder in state.installed for plugin in plugins_in(project, state, folder)}
    others = set(map(str, synced_roots())) - {root}
    # What must go comes first, so that no interruption leaves it.
    for folder, each in sorted(installations.items(), key=lambda item: item[0] in wanted):
        is_held_for_other_home = root in each.holders and each.digest in held and each.home != str(codex_home())
        holders = others.intersection(each.holders) | ({root} if folder in wanted or is_held_for_other_home else set())
        each.holders = sorted(holders) if folder in wanted or not _is_withdrawn(each.digest) else []
        with notes.attempt(f"Codex's own copy of the plugin {each.name} could not be brought up to date"):
            if each.holders:
                _keep_installed(each, wanted.get(folder))
            else:
                _uninstall(each)


def _is_withdrawn(digest: str) -> bool:
    """A project that has not synced since the withdrawal must not keep the version installed for all."""
    revisions = (fleet.revisions.get(digest) for fleet in load_fleets())
    return any(revision and revision.withdrawal for revision in revisions)


def _keep_installed(installation: Installation, plugin: PluginFolder | None) -> None:
    if installation.is_enabled is None or not installation.cache.is_dir():
        # Other projects share the installation, so it holds only what has the digest, whatever a record says.
        is_approved = plugin and matches_record(plugin.path, replace(plugin.copy, plain_digest=None))
        if not (plugin and is_approved and find_agent_program("codex")):
            return
        _install(installation, plugin)
    is_for_user = os.path.realpath(Path.home()) in installation.holders
    if installation.is_enabled != is_for_user:  # Otherwise the user's own choice stands.
        set_plugin_enabled(Path(installation.home), installation.id, is_for_user)
        installation.is_enabled = is_for_user
    installation.save()


def _load_installations() -> Iterator[Installation]:
    for path in config_folder().glob(f"{_FOLDER}/*/{_RECORD_FILE}"):
        with suppress(OSError, TypeError, ValueError):
            yield Installation(**read_json(path))


def _install(installation: Installation, plugin: PluginFolder) -> None:
    installation.is_enabled = None
    installation.save()
    shutil.rmtree(installation.folder / "plugin", ignore_errors=True)
    filesystem.write_folder(installation.folder / "plugin", plugin.files)
    _write_marketplace(installation, [{"name": installation.name, "source": "./plugin"}])
    Path(installation.home).mkdir(parents=True, exist_ok=True)
    installation.run("marketplace", "add", str(installation.folder))
    installation.run("add", installation.id)
    set_plugin_enabled(Path(installation.home), installation.id, False)
    copies = (path for path in installation.cache.rglob("SKILL.md") if not is_converted_command(str(path)))
    disable_skills(installation.folder, sorted(map(os.path.realpath, copies)))


def _uninstall(installation: Installation) -> None:
    """The files go first, so that nothing runs even if Codex's commands cannot. The next sync tries those again."""
    installation.is_enabled = None
    installation.save()
    set_plugin_enabled(Path(installation.home), installation.id, False)
    _write_marketplace(installation, [])
    for folder in (installation.cache, installation.folder / "plugin"):
        with suppress(FileNotFoundError):
            shutil.rmtree(folder)
    disable_skills(installation.folder, [])
    marketplace = codex_marketplace(installation.digest)
    config = read_regular_file(Path(installation.home, "config.toml").resolve())
    if f"[marketplaces.{marketplace}]".encode() in config:
        if not find_agent_program("codex"):
            return
        installation.run("remove", installation.id)
        installation.run("marketplace", "remove", marketplace)
    shutil.rmtree(installation.folder)


def _write_marketplace(installation: Installation, plugins: list[dict[str, str]]) -> None:
    path = installation.folder / ".claude-plugin/marketplace.json"
    path.parent.mkdir(exist_ok=True)
    about = {"name": codex_marketplace(installation.digest), "owner": {"name": "SkillNote"}}
    write_json(path, {**about, "plugins": plugins})


def _switch_on(project: Project, ids: list[str], may_change_tracked: bool) -> None:
    """List the plugins in the project's config. As in the lock, the lines are the same on every machine."""
    path = project.root / PROJECT_CONFIG
    if not (ids or path.is_file()) or (not may_change_tracked and is_tracked(path)):
        return
    if ids and re.search(rb"(?m)^[ \t]*plugins[ \t]*=", read_regular_file(path)):
        raise CommandError(f"{path} has `plugins = {{...}}`; write it as a [plugins] table")
    write_block(path, "", [line for each in sorted(ids) for line in (f'[plugins."{each}"]', "enabled = true")])
