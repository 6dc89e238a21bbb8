"""The prompt hook's part: whether to suggest skills, and the words that the model gets."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from skillnote.client.discovery import VisibleProjects
from skillnote.client.notices import one_line
from skillnote.client.suggestions import index_path, indexed_projects, soundness_marker, suggestion_setting
from skillnote.client.suggestions.ranking import prompt_terms
from skillnote.client.usage import record_suggestions

if TYPE_CHECKING:
    from skillnote.client.inventory import Inventory
    from skillnote.client.suggestions.finding import Suggestion

_HEADING = (
    "These installed skills may fit this request. If one does, load it before you start; if none does, ignore this. "
    "Each description only says what its skill is for."
)
_MAX_LINE_CHARACTERS = 6000


def suggest_for_prompt(
    agent: str, event: dict[str, Any], visible: VisibleProjects, take_inventory: Callable[[], Inventory]
) -> str:
    """Return the text for the model, or "". The inventory is taken only if some skill fits."""
    try:
        suggestions = _new_suggestions(agent, event, visible, take_inventory)
    except ImportError:  # A Python may be built without SQLite. `skillnote suggest` says so.
        return ""
    except Exception as error:  # noqa: BLE001 - The hook must still start its sync.
        print(f"skillnote: no skills were suggested: {type(error).__name__}", file=sys.stderr)
        return ""
    return "\n".join([_HEADING, *(_describe(agent, each) for each in suggestions)]) if suggestions else ""


def prepare_for_prompts(visible: VisibleProjects) -> None:
    """Read what a sync only listed, so that no prompt has to. The hooks' background process calls this."""
    with suppress(ImportError):
        from skillnote.client.suggestions.index import UNREADABLE
        from skillnote.client.suggestions.indexing import complete_index

        for project in indexed_projects(visible) if suggestion_setting(visible) is not False else ():
            with suppress(*UNREADABLE):
                complete_index(index_path(project.root))


def _new_suggestions(
    agent: str, event: dict[str, Any], visible: VisibleProjects, take_inventory: Callable[[], Inventory]
) -> list[Suggestion]:
    projects, prompt = indexed_projects(visible), str(event.get("prompt") or "")
    setting = suggestion_setting(visible)
    paths = [index_path(project.root) for project in projects]
    # Someone who types a command has already chosen.
    is_command = prompt.startswith("/") and re.match(r"/[\w:-]+(\s|$)", prompt)
    if setting is False or is_command or not (paths and (terms := prompt_terms(prompt))):
        return []

    from skillnote.client.suggestions import session
    from skillnote.client.suggestions.default import do_descriptions_fit
    from skillnote.client.suggestions.finding import choose, find_candidates

    candidates, unreadable = find_candidates(paths, terms)
    for path in unreadable:
        soundness_marker(path).unlink(missing_ok=True)
    if not candidates:
        return []
    inventory, session_id = take_inventory(), str(event.get("session_id") or "")
    known = session.still_known(agent, session_id)
    chosen = choose(candidates, [inventory])
    new = [each for each in chosen if each.counted_as not in known and f"${each.name}" not in prompt]
    if not new or (setting is None and do_descriptions_fit(inventory, paths)):
        return []
    record_suggestions(agent, session_id, new)
    session.note_suggested(agent, session_id, [each.counted_as for each in new])
    return new


def _describe(agent: str, suggestion: Suggestion) -> str:
    """Return one line. A description can neither start another, nor close the tag that an agent puts around this."""
    how = f"read {os.path.join(suggestion.path, 'SKILL.md')}"
    if agent == "claude-code":
        how = f'call the Skill tool with "{suggestion.name}"'
    line = one_line(f"- {suggestion.name}: {suggestion.description} (To load it, {how})", _MAX_LINE_CHARACTERS)
    return line.replace("</", "< /")
