"""Reads a synced plugin's folder: its skills, its other parts, and which agents can load it."""

from __future__ import annotations

import posixpath
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from skillnote.client.files import read_object
from skillnote.client.installed_plugins import CLAUDE_MANIFEST, CODEX_MANIFESTS
from skillnote.client.project import Project
from skillnote.client.sync.folders import has_content, read_installed_contents, real_path, with_recorded_modes
from skillnote.client.sync.state import InstalledCopy, SyncState
from skillnote.format.errors import FormatError
from skillnote.format.manifest import MANIFEST_PATHS, PluginManifest, skill_files
from skillnote.format.parts import Part, find_parts
from skillnote.format.plugins import PartKind
from skillnote.format.tree import File

# With one of these manifests, the agent lists the skills in the plugin's folder as `plugin:skill`.
_MANIFESTS = {"claude-code": (CLAUDE_MANIFEST,), "codex": CODEX_MANIFESTS}
_RUNNING = (PartKind.HOOK, PartKind.MCP_SERVER, PartKind.LSP_SERVER, PartKind.MONITOR)


class PluginFolder:
    """A plugin as it is on disk now, with any local edits."""

    def __init__(self, path: Path, copy: InstalledCopy) -> None:
        self.path, self.name, self.copy = path, path.name, copy

    @cached_property
    def files(self) -> list[File]:
        return with_recorded_modes(read_installed_contents(self.path, self.copy).files, self.copy.executables)

    @cached_property
    def skills(self) -> dict[str, str]:
        """The folder of each skill by its name, from the top of the plugin."""
        manifests = [PluginManifest(path, self.name, "", read_object(self.path / path)) for path in MANIFEST_PATHS]
        folders: dict[str, str] = {}
        for name, file in skill_files(self.files, manifests):
            folders.setdefault(name, posixpath.dirname(file.path))
        return folders

    @cached_property
    def parts(self) -> Sequence[Part]:
        with suppress(FormatError):  # A file may be unreadable.
            return [part for part in find_parts(self.files) if part.kind is not PartKind.UNREAD]
        return []

    @property
    def runs_by_itself(self) -> bool:
        """Whether it has a part that runs without being called, so that no hook of ours can refuse it."""
        return any(part.kind in _RUNNING for part in self.parts)

    def is_loaded_by(self, agent: str) -> bool:
        return any((self.path / manifest).is_file() for manifest in _MANIFESTS.get(agent, ()))


def plugins_in(project: Project, state: SyncState, folder: str) -> list[PluginFolder]:
    """Return the plugins that sync wrote in one of the project's folders, and that are still there."""
    parent, copies = real_path(project.root / folder), state.installed.get(folder, {})
    plugins = (PluginFolder(parent / name, copy) for name, copy in copies.items() if copy.is_plugin)
    return [plugin for plugin in plugins if has_content(plugin.path)]
