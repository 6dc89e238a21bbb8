"""The sentences that tell a developer what a verdict means, and what to do about it."""

from __future__ import annotations

from skillnote.client.inventory import (
    BLOCKED,
    EDITED,
    SHADOWS,
    STALE,
    TRIAL_ENDED,
    UNAPPROVED,
    WITHDRAWN,
    Inventory,
    Verdict,
)


def explain(inventory: Inventory, verdict: Verdict) -> str:
    """Return what is the matter with a skill, as a phrase to put after its name, or "" if nothing is."""
    revision = verdict.revision
    if verdict.state == WITHDRAWN and revision and (withdrawal := revision.withdrawal):
        version = f" v{withdrawal.version}" if withdrawal.version else ""
        what = f"was withdrawn ({withdrawal.reason})" if withdrawal.reason else "the server no longer serves"
        advice = "run `skillnote sync`" if verdict.project else "remove it"
        return f"it is a copy of {revision.name}{version}, which {what}; {advice}"
    if verdict.stopped == TRIAL_ENDED:
        return "its trial has ended; `skillnote try --end` takes it out"
    if verdict.stopped == SHADOWS:
        advice = "run `skillnote sync`" if verdict.project else "rename or remove it"
        return f"it would run in place of the required skill {inventory.shadowed_name(verdict)}; {advice}"
    if verdict.trial and verdict.state == UNAPPROVED:
        return verdict.trial.describe()
    if verdict.stopped == BLOCKED and (unknown := explain_unknown_rules(inventory)):
        return unknown
    if verdict.state in (EDITED, UNAPPROVED):
        what = "it was edited here" if verdict.state == EDITED else "it is not approved"
        rule = f", and {inventory.blocking[0].address} allows only approved skills" if verdict.stopped else ""
        return f"{what}{rule}; propose it with `{propose_command(inventory, verdict)}`"
    if verdict.state == STALE:
        return "a newer version is live" + ("; a sync updates it" if verdict.project else "")
    return "an admin has allowed it" if verdict.is_allowed else ""


def explain_unknown_rules(inventory: Inventory) -> str:
    """Return why every skill is blocked, if the site that blocks has no usable answer on this machine."""
    if not all(fleet.is_unknown for fleet in inventory.blocking):
        return ""
    address = inventory.blocking[0].address
    return f"{address} allows only approved skills, and this machine lacks its list; run `skillnote login {address}`"


def propose_command(inventory: Inventory, verdict: Verdict) -> str:
    import shlex

    command = f"skillnote push {shlex.quote((verdict.plugin or verdict.skill).path)}"
    names = (name for project in inventory.visible.projects for name in project.collections if name[0] not in "*@")
    return command if verdict.project else f"{command} --collection {shlex.quote(next(names, 'COLLECTION'))}"
