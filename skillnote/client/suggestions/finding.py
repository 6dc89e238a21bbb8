"""Finds the skills to suggest: those that rank best in the visible projects' indexes, and that the agent may load."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, suppress
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from skillnote.client.project import Project
from skillnote.client.suggestions.index import UNREADABLE, Copies, Index, is_as_synced
from skillnote.client.suggestions.indexing import complete_index
from skillnote.client.suggestions.ranking import rank

if TYPE_CHECKING:
    from skillnote.client.inventory import Inventory
    from skillnote.client.loading import LoadedSkill

MAX_SUGGESTIONS = 3
_MAX_CANDIDATES = 20


class Candidate(NamedTuple):
    name: str
    description: str
    copies: Copies


class Suggestion(NamedTuple):
    name: str  # The agent knows the skill by this name.
    description: str
    path: str  # This is the skill's folder.
    project: Project
    counted_as: str  # This is the server's name for it, which is `plugin:skill` for a plugin's.

    @property
    def item_name(self) -> str:
        return self.counted_as.partition(":")[0]


def find_candidates(paths: Sequence[Path], terms: Sequence[str]) -> tuple[list[Candidate], list[Path]]:
    """Rank the skills of these indexes as one library. Also return the indexes that could not be read."""
    holders: dict[tuple[str, str], list[tuple[Index, int]]] = {}
    weights_by_term: dict[str, dict[tuple[str, str], float]] = {term: {} for term in terms}
    candidates, unreadable = [], []
    with ExitStack() as stack:
        for path in paths:
            try:
                complete_index(path)
                index = stack.enter_context(closing(Index(path)))
                found = [index.weights(term) for term in terms]
            except UNREADABLE:
                unreadable.append(path)
                continue
            for weights, more in zip(weights_by_term.values(), found):
                weights.update(more)
            for skill_id, version in index.versions.items():
                holders.setdefault(version, []).append((index, skill_id))
        for version in rank(weights_by_term, len(holders))[:_MAX_CANDIDATES]:
            with suppress(*UNREADABLE):
                candidates += [Candidate(version[0], *index.details(at)) for index, at in holders[version]]
    return candidates, unreadable


def choose(candidates: Sequence[Candidate], inventories: Sequence[Inventory]) -> list[Suggestion]:
    """Return the best candidates that one of these agents would load, as sync wrote them, and let run."""
    chosen: dict[str, Suggestion] = {}
    for candidate in candidates:
        for inventory in inventories:
            if len(chosen) < MAX_SUGGESTIONS and candidate.name not in chosen:
                chosen.update((candidate.name, each) for each in islice(_usable_copies(candidate, inventory), 1))
    return list(chosen.values())


def _usable_copies(candidate: Candidate, inventory: Inventory) -> Iterator[Suggestion]:
    copies = inventory.by_name.get(candidate.name, [])
    if ":" in candidate.name:  # Each agent has its own name for a plugin's skill.
        copies = [skill for skill in inventory.skills if skill.wins and skill.path in candidate.copies]
    for skill in copies:
        if is_as_synced(skill.path, candidate.copies) and not _is_refused_by_agent(skill, inventory):
            verdict = inventory.judge(skill)
            if verdict.project and (verdict.revision or verdict.trial) and not verdict.stopped:
                name = skill.name if verdict.plugin else candidate.name
                yield Suggestion(name, candidate.description, skill.path, verdict.project, candidate.name)


def _is_refused_by_agent(skill: LoadedSkill, inventory: Inventory) -> bool:
    """Claude Code does not know a skill with `paths` until such a file is opened. Codex lists nothing that is off."""
    from skillnote.client.loading import frontmatter_fields
    from skillnote.client.switched_off import find_switched_off
    from skillnote.client.synced_plugins.trust import is_left_unloaded

    if inventory.agent != "claude-code":
        return False
    is_off = find_switched_off(inventory.agent, inventory.visible.start, [skill.name])
    is_unloaded = is_left_unloaded(inventory.agent, skill, inventory.visible.start)
    return bool(is_off or is_unloaded or frontmatter_fields(skill.file).get("paths"))
