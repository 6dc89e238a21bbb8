"""What the hooks say: the warnings at an agent's start, the reminder for a model, and Claude Code's status line."""

from __future__ import annotations

from skillnote.client.console import format_count
from skillnote.client.fleet import IGNORE
from skillnote.client.inventory import EDITED, UNAPPROVED, WITHDRAWN, Inventory, Verdict
from skillnote.client.notices import format_hook_lines, one_line, take_new_paths, take_untold, take_withdrawal_notices
from skillnote.client.project import CONFIG_FILE, Project
from skillnote.client.shadowing import approved_names, find_unapproved_skills
from skillnote.client.sync.last_sync import confirmed_at, describe_unconfirmed, last_failure, load_last_sync
from skillnote.client.trial import load_trial

_MAX_NAMES = 60
_MAX_WARNINGS = 5
_MAX_NOTICES = 10


def startup_message(inventory: Inventory, projects: list[Project], first_warnings: list[str]) -> str:
    """Return what to show the developer. What is said only once is never cut to make room."""
    broken, unapproved = inventory.visible.broken.items(), find_unapproved_skills(inventory)
    warnings = list(first_warnings)
    warnings += [f"nothing is updated or withdrawn in {root} until this is fixed: {error}" for root, error in broken]
    for project in projects:
        if failure := last_failure(project):
            since = describe_unconfirmed(project)
            warnings.append(f"the skills in {project.root} could not be synced, and are {since}: {failure}")
        elif (last_sync := load_last_sync(project)) and last_sync.problems:
            warnings.append(f"{format_count(last_sync.problems, 'problem')} in {project.root}; run `skillnote sync`")
    warnings += [trial.describe() for trial in map(load_trial, projects) if trial]
    warnings += [skill.message for skill in unapproved]
    notices = [*take_withdrawal_notices(inventory.fleets, _MAX_NOTICES), *take_untold(_MAX_NOTICES)]
    lines = [*notices, *warnings[:_MAX_WARNINGS]]
    if len(warnings) > _MAX_WARNINGS:
        lines.append(f"{len(warnings) - _MAX_WARNINGS:,} more; `skillnote status` lists them")
    told = {skill.path for skill in unapproved if skill.state == WITHDRAWN}
    return format_hook_lines([*lines, *_outside_review(inventory, told)])


def _outside_review(inventory: Inventory, told: set[str]) -> list[str]:
    """Say what is stopped at each start, and what is only reported when it is first seen."""
    if not (modes := [fleet for fleet in inventory.fleets if fleet.mode != IGNORE]):
        return []
    verdicts = [verdict for verdict in inventory.verdicts() if verdict.skill.path not in told]
    if stopped := [verdict for verdict in verdicts if verdict.stopped]:
        return [_describe(inventory, stopped, "stopped here")]
    reported = {each.skill.path: each for each in verdicts if each.state == UNAPPROVED and not each.project}
    new = [reported[path] for path in take_new_paths(reported)]
    return [_describe(inventory, new, f"reported to {modes[0].address} by name and digest")] if new else []


def _describe(inventory: Inventory, verdicts: list[Verdict], what: str) -> str:
    if len(verdicts) == 1:
        from skillnote.client.explanations import explain

        return f"{verdicts[0].skill.name} is {what}: {explain(inventory, verdicts[0])}"
    names = _list_names([verdict.skill.name for verdict in verdicts], _MAX_WARNINGS)
    return f"{len(verdicts):,} skills are {what}: {names}. `skillnote audit` says why, and how to propose each"


def skills_reminder(inventory: Inventory) -> str:
    """Return a list of the approved skills for a model that has not seen them: a subagent, or after compaction."""
    names = approved_names(inventory)
    if not names:
        return ""
    listed = one_line(_list_names(names, _MAX_NAMES), max_length=5000)
    return f"Your team's approved skills are installed here: {listed}. Load and follow any that fits the task."


def status_line(inventory: Inventory) -> str:
    visible = inventory.visible
    last_syncs = [last_sync for last_sync in map(load_last_sync, visible.with_broken()) if last_sync]
    names = {name for last_sync in last_syncs for name in last_sync.skills}
    parts = [format_count(len(names), "skill")] if last_syncs else ["not synced"] if visible.roots else []
    if edited := sum(last_sync.edited for last_sync in last_syncs):
        parts.append(f"{edited:,} edited")
    if problems := sum(last_sync.problems for last_sync in last_syncs):
        parts.append(format_count(problems, "problem"))
    if unapproved := [skill for skill in find_unapproved_skills(inventory) if skill.state != EDITED]:
        parts.append(f"{len(unapproved):,} not as approved")
    if inventory.blocking and (stopped := sum(bool(verdict.stopped) for verdict in inventory.verdicts())):
        parts.append(f"{stopped:,} stopped")
    parts += [f"{trial.name} on trial" for trial in map(load_trial, visible.projects) if trial]
    if visible.broken:
        parts.append(f"{CONFIG_FILE} is broken")
    if failing := [project for project in visible.projects if last_failure(project)]:
        oldest = min(failing, key=lambda project: confirmed_at(project) or 0)
        parts.append(f"sync is failing, {describe_unconfirmed(oldest)}")
    inventory.save()
    return f"SkillNote: {', '.join(parts)}" if parts else ""


def _list_names(names: list[str], limit: int) -> str:
    return ", ".join(names[:limit]) + (f", and {len(names) - limit:,} more" if len(names) > limit else "")
