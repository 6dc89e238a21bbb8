"""Decides whether a call of a skill may go ahead, by what its files hold at that moment."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from skillnote.client.calls import MENTION, SKILL, SUBAGENT, Call, called_copies, folders_of_session
from skillnote.client.discovery import VisibleProjects
from skillnote.client.fleet import Fleet
from skillnote.client.inventory import Inventory
from skillnote.client.loading import preloaded_skills
from skillnote.client.synced_plugins.sessions import refuse_gone_plugins

# An admin allows a skill that has no files, such as a built-in one of a newer agent, by its name with this digest.
NO_FILES = "0" * 64


def find_refusals(
    agent: str, event: dict[str, Any], calls: Sequence[Call], visible: VisibleProjects, fleets: Sequence[Fleet]
) -> list[str]:
    """Return a sentence for each of the event's skills that must not reach the model."""
    inventory = Inventory(agent, visible, fleets)
    if agent == "claude-code" and (gone := list(refuse_gone_plugins(event, calls, inventory))):
        return gone
    calls = [inner for call in calls for inner in _expand_subagent(call, visible.start)]
    if not (calls and inventory.may_stop_skills):
        return []
    names = {skill.name for skill in inventory.skills}
    may_be_elsewhere = agent == "claude-code" and any(
        call.kind != SUBAGENT and call.target not in names for call in calls
    )
    if may_be_elsewhere and (more_roots := folders_of_session(event)):
        inventory = Inventory(agent, visible, fleets, more_roots=more_roots)
    refusals = [refusal for call in calls for refusal in _refuse(call, inventory)]
    inventory.save()
    return list(dict.fromkeys(refusals))


def _expand_subagent(call: Call, start: Path) -> list[Call]:
    """Return a call for each skill that a subagent is given. A plugin's subagent is also judged itself."""
    if call.kind != SUBAGENT:
        return [call]
    own = [call] if ":" in call.target else []
    return [*own, *(Call(MENTION, name) for name in preloaded_skills(start, call.target))]


def _refuse(call: Call, inventory: Inventory) -> Iterator[str]:
    if call.kind == SUBAGENT:
        copies = [plugin for plugin in inventory.plugins if plugin.name == call.target.partition(":")[0]]
    else:
        copies = called_copies(call, inventory.skills)
    for skill in copies:
        if not inventory.is_exempt(skill) and (verdict := inventory.judge(skill)).stopped:
            from skillnote.client.explanations import explain

            what = f"the subagent {call.target}" if call.kind == SUBAGENT else f"the skill {skill.name}"
            yield f"stopped {what}, in {skill.path}: {explain(inventory, verdict)}"
    is_unknown = call.kind == SKILL and not (copies or call.may_be_built_in)
    is_allowed = any((call.target, NO_FILES) in fleet.allowed_skills for fleet in inventory.blocking)
    if is_unknown and inventory.blocking and not is_allowed:
        yield (
            f"stopped the skill {call.target}: {inventory.blocking[0].address} allows only approved skills, and "
            "this one is in no folder that can be checked; propose its folder with `skillnote push`, or if it is built "
            "into the agent, ask an admin to allow its name"
        )
