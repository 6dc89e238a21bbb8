"""Works out which synced plugin a used skill came from."""

from __future__ import annotations

import os
from pathlib import Path

from skillnote.client.console import CommandError
from skillnote.client.discovery import VisibleProjects
from skillnote.client.inventory import Inventory
from skillnote.client.loading import LoadedSkill
from skillnote.client.sync.last_sync import load_last_sync
from skillnote.client.synced_plugins.stand_ins import matches_plugin, read_stand_in
from skillnote.client.usage import UsedVersion


def find_plugin_uses(agent: str, visible: VisibleProjects, name: str, folder: str | None) -> list[UsedVersion | None]:
    """Return an item for each copy of a plugin's skill that may have run. It is None for what is not counted."""
    inventory = Inventory(agent, visible, [], trusts_sync=True)
    if folder:
        real = os.path.realpath(folder)
        ran = [skill for skill in inventory.skills if skill.path == real]
    else:
        ran = inventory.by_name.get(name) or [
            skill for skill in inventory.skills if (part := inventory.part_for(skill)) and part.name == name
        ]
    return [_used_version(inventory, skill) for skill in ran if inventory.part_for(skill)]


def _used_version(inventory: Inventory, skill: LoadedSkill) -> UsedVersion | None:
    from skillnote.client.sync.folders import is_unedited
    from skillnote.client.sync.state import load_state

    part, stand_in = inventory.part_for(skill), read_stand_in(skill.path)
    assert part
    project, path = inventory.synced.owners.get(part.plugin.path), Path(part.plugin.path)
    last_sync = load_last_sync(project) if project else None
    if not (project and last_sync) or (stand_in and not matches_plugin(stand_in)):
        return None
    try:
        installed = load_state(project).installed
    except CommandError:
        return None
    for folder, copies in installed.items():
        copy = copies.get(path.name) if os.path.realpath(project.root / folder) == str(path.parent) else None
        if copy and not copy.is_trial and is_unedited(path, copy):
            return UsedVersion(project, last_sync, part.name, copy)
    return None
