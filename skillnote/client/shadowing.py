"""Picks from an inventory what makes `status --check` and `doctor` fail, whatever the site's mode.

That is withdrawn content, and any other copy that would run under the name of a skill which the project receives.
A required skill that the agent's settings switch off counts too.
"""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from skillnote.client.agents import AGENTS
from skillnote.client.digests import DigestCache
from skillnote.client.discovery import VisibleProjects, enclosing_folders, orphaned_copies
from skillnote.client.fleet import load_fleets
from skillnote.client.inventory import EDITED, UNAPPROVED, WITHDRAWN, Inventory, agents_in_use, take_inventories
from skillnote.client.loading import LoadedSkill
from skillnote.client.project import CONFIG_FILE, is_project, project_without_config
from skillnote.client.switched_off import find_switched_off
from skillnote.client.sync.last_sync import containing_folder, load_approvals
from skillnote.client.synced_plugins.trust import is_left_unloaded

_MESSAGES = {
    EDITED: "{agent} loads {name} as it was edited here, which nobody has reviewed; see `skillnote diff`",
    UNAPPROVED: "{agent} loads {path} as {name}, which is not the approved {name}; rename or remove it",
    "other-version": "{agent} loads {path} as {name}, which is not the version that {root} names; make the two agree",
    WITHDRAWN: "{agent} loads {path}, a copy of {name} that the server no longer serves{reason}; remove it",
    "nested": "{agent} offers {path}, which is inside a synced skill, as the skill {name}; run `skillnote sync`",
    "abandoned": "{agent} loads {path}, which gets no withdrawals, since its project has no {config}; "
    "restore that file, or remove the skill",
    "switched-off": "{agent} does not load the required skill {name}, since {path} switches it off; "
    "take that entry out",
}

_Matches = Iterator[tuple[str, LoadedSkill, str]]  # Each item is a name, the copy that loads, and its state.


class UnapprovedSkill(NamedTuple):
    """A copy that an agent would load, but should not. `state` is a key of `_MESSAGES`."""

    name: str
    agent: str
    path: str
    state: str
    message: str


def find_unapproved_skills(inventory: Inventory) -> list[UnapprovedSkill]:
    """Return what the agent would load that is edited, withdrawn, or not the approved content for its name."""
    synced, abandoned = inventory.synced, _abandoned_copies(inventory.visible)
    for path, digest in orphaned_copies().items():
        if path not in synced.owners and os.path.isdir(path) and digest in DigestCache().content(path).digests:
            abandoned.add(path)
    matches = [*_find_withdrawn(inventory), *_find_abandoned_and_nested(inventory, abandoned)]
    by_path: dict[str, UnapprovedSkill] = {}
    title = AGENTS[inventory.agent].title
    for name, skill, state in (*matches, *_find_mismatched(inventory)):
        root = synced.approved[name][1].root if name in synced.approved else ""
        revision = inventory.judge(skill).revision if state == WITHDRAWN else None
        reason = (
            f" ({revision.withdrawal.reason})"
            if revision and revision.withdrawal and revision.withdrawal.reason
            else ""
        )
        message = _MESSAGES[state].format(
            agent=title, path=skill.path, name=name, root=root, reason=reason, config=CONFIG_FILE
        )
        by_path.setdefault(skill.path, UnapprovedSkill(name, inventory.agent, skill.path, state, message))
    return [*by_path.values(), *_find_switched_off(inventory)]


def approved_names(inventory: Inventory) -> list[str]:
    """Return the names under which the agent would load what sync installed, leaving out a trial."""
    synced = inventory.synced
    unapproved = {skill.name for skill in find_unapproved_skills(inventory)}
    items = {skill: part.plugin if (part := inventory.part_for(skill)) else skill for skill in inventory.skills}
    loaded = (skill for skill, item in items.items() if item.path in synced.owners and item.name not in unapproved)
    loaded = (skill for skill in loaded if not is_left_unloaded(inventory.agent, skill, inventory.visible.start))
    return sorted({skill.name for skill in loaded if not inventory.judge(skill).trial} - unapproved)


def find_all_unapproved_skills(visible: VisibleProjects) -> list[UnapprovedSkill]:
    """Check every agent that is connected or synced for. Edits are left out, because the commands report those."""
    unapproved = []
    for inventory in take_inventories(agents_in_use(visible) or ["claude-code", "codex"], visible, load_fleets()):
        unapproved += find_unapproved_skills(inventory)
        inventory.save()
    return [skill for skill in unapproved if skill.state != EDITED]


def _find_withdrawn(inventory: Inventory) -> _Matches:
    """Yield the withdrawn copies, apart from those that sync wrote, which it reports and removes itself."""
    for skill in inventory.items if inventory.knows_of_withdrawals else ():
        recorded = inventory.synced.digests.get(skill.path)
        if not (recorded and inventory.trusts_sync):
            verdict = inventory.judge(skill)
            if verdict.revision and verdict.state == WITHDRAWN and verdict.digest != recorded:
                yield verdict.revision.name, skill, WITHDRAWN


def _find_abandoned_and_nested(inventory: Inventory, abandoned: set[str]) -> _Matches:
    synced, is_codex = inventory.synced, inventory.agent == "codex"
    for skill in inventory.skills if abandoned or synced.nesting else ():
        if skill.wins and skill.path not in synced.owners:
            if skill.path in abandoned:
                yield skill.name, skill, "abandoned"
            elif is_codex and containing_folder(skill.path, synced.nesting) and not _is_enabled_in_codex(skill):
                yield skill.name, skill, "nested"


def _find_mismatched(inventory: Inventory) -> _Matches:
    """Yield the copies that run under an approved or a required name with other content."""
    synced, required = inventory.synced, {name for fleet in inventory.fleets for name in fleet.required}
    if not (synced.approved or required):
        return
    for name, copies in (*inventory.by_name.items(), *((plugin.name, [plugin]) for plugin in inventory.plugins)):
        digest, project = synced.approved.get(name, ("", None))
        for skill in copies if project or name in required else ():
            path = synced.synced_path(skill)
            if (project and synced.owners.get(path) is project) or path in synced.below:
                if not synced.digests[path]:
                    yield name, skill, EDITED
            elif (verdict := inventory.judge(skill)).trial:
                continue
            elif project and verdict.digest != digest:
                yield name, skill, "other-version" if synced.digests.get(path) == verdict.digest else UNAPPROVED
            elif inventory.shadowed_name(verdict):
                yield name, skill, UNAPPROVED


def _find_switched_off(inventory: Inventory) -> Iterator[UnapprovedSkill]:
    agent, required = inventory.agent, {name for fleet in inventory.fleets for name in fleet.required}
    for name, path in sorted(find_switched_off(agent, inventory.visible.start, required).items()):
        message = _MESSAGES["switched-off"].format(agent=AGENTS[agent].title, name=name, path=path)
        yield UnapprovedSkill(name, agent, path, "switched-off", message)


def _is_enabled_in_codex(skill: LoadedSkill) -> bool:
    from skillnote.client.codex_config import read_skill_settings

    return read_skill_settings().is_enabled_for(skill.name, skill.path) is True


def _abandoned_copies(visible: VisibleProjects) -> set[str]:
    """Return the synced skills of projects that lost their config, as when an older branch is checked out."""
    paths: set[str] = set()
    for root in (*enclosing_folders(visible.start), Path.home()):
        project = project_without_config(root)
        if root not in visible.roots and not is_project(root) and (approvals := load_approvals(project)):
            paths.update(approvals.digests_by_path(project))
    return paths
