"""Finds the copies of the registry's plugins that sync did not write, and so cannot remove after a withdrawal."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from skillnote.client.inventory import Inventory

_UNINSTALL = {"claude-code": "claude plugin uninstall", "codex": "codex plugin remove"}


class PluginCopy(NamedTuple):
    """A copy that was installed from a marketplace, or made by hand."""

    name: str
    path: str
    digest: str
    removal: str  # This tells the developer how to be rid of it.

    def runs_by_itself(self) -> bool:
        from skillnote.client.sync.state import InstalledCopy
        from skillnote.client.synced_plugins.contents import PluginFolder

        return PluginFolder(Path(self.path), InstalledCopy("", None, self.digest)).runs_by_itself


def find_loaded_copies(inventory: Inventory) -> Iterator[PluginCopy]:
    """Yield those whose hooks and servers the agent runs."""
    from skillnote.client.loading import loaded_plugins
    from skillnote.client.synced_plugins.trust import claude_code_loads

    items = {item.path: item for item in inventory.plugins if item.path not in inventory.synced.plugins}
    for plugin in loaded_plugins(inventory.agent, inventory.visible.start, inventory.synced.owners) if items else ():
        if plugin.root in items and (plugin.marketplace or claude_code_loads(plugin.root, inventory.visible.start)):
            item, removal = items[plugin.root], f"remove {plugin.root}"
            if plugin.marketplace:
                removal = f"run `{_UNINSTALL[inventory.agent]} {plugin.id}`"
            yield PluginCopy(item.name, item.path, inventory.judge(item).digest, removal)
