"""Finds the plugin of the registry that a loaded skill is a part of, so that the inventory can judge it as one item."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from skillnote.client.installed_plugins import codex_marketplace, is_converted_command
from skillnote.client.loading import LoadedSkill
from skillnote.client.synced_plugins.stand_ins import matches_plugin, read_stand_in

if TYPE_CHECKING:
    from skillnote.client.inventory import SyncedSkills


class PartOfPlugin(NamedTuple):
    plugin: LoadedSkill
    path: str  # This is the skill's own folder or file. For a stand-in, it is that of the original.

    @property
    def name(self) -> str:
        """The name by which the server knows the skill, whatever an agent calls it."""
        return f"{self.plugin.name}:{os.path.basename(self.path).removesuffix('.md')}"


def plugin_item(name: str, path: str) -> LoadedSkill:
    return LoadedSkill(name, path, plugin=path)


class RegistryPlugins:
    """The plugins that sync wrote, and any other copy that has the digest of a server's plugin."""

    def __init__(
        self, synced: SyncedSkills, names: Collection[str], is_known: Callable[[str], bool], trusts_sync: bool
    ) -> None:
        """`names` are those of the servers' plugins, and `is_known` says whether a server knows a folder's content."""
        self._synced, self._names, self._is_known, self._trusts_sync = synced, names, is_known, trusts_sync
        self._items: dict[tuple[str, str], LoadedSkill | None] = {}

    def item_at(self, name: str, path: str) -> LoadedSkill | None:
        """Return the plugin in `path`. A folder is read only if it has the name of a server's plugin."""
        if synced := self._synced_paths.get(path):
            return plugin_item(os.path.basename(synced), synced)
        if (name, path) not in self._items:
            self._items[name, path] = plugin_item(name, path) if name in self._names and self._is_known(path) else None
        return self._items[name, path]

    def part_for(self, skill: LoadedSkill) -> PartOfPlugin | None:
        if not (self._synced.plugins or self._names):
            return None
        if is_converted_command(skill.path) and (synced := self.installed_from(skill.marketplace)):
            return PartOfPlugin(synced, skill.path)
        if skill.plugin or skill.path in self._synced_paths:
            plugin = self.item_at(skill.name.partition(":")[0], skill.plugin or skill.path)
            return PartOfPlugin(plugin, skill.path) if plugin else None
        stand_in = None if skill.path in self._synced.owners else read_stand_in(skill.path)
        if stand_in and (plugin := self.item_at(stand_in.plugin.name, str(stand_in.plugin))):
            return PartOfPlugin(plugin, str(stand_in.source)) if self._trusts_sync or matches_plugin(stand_in) else None
        return None

    def installed_from(self, marketplace: tuple[str, ...]) -> LoadedSkill | None:
        """Return the synced plugin that sync installed in Codex through this marketplace, if it is one of those."""
        for path in self._synced.agents_plugins if marketplace else ():
            if codex_marketplace(self._synced.plugins[path]) == marketplace[0]:
                return plugin_item(os.path.basename(path), path)
        return None

    @cached_property
    def _synced_paths(self) -> dict[str, str]:
        """An agent may name a linked folder by either path."""
        paths = self._synced.plugins
        return {**{os.path.realpath(path): path for path in paths}, **{path: path for path in paths}}
