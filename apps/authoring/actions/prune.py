"""Pruning: proposing to archive the skills of a collection that a push lacked."""

from collections.abc import Collection
from dataclasses import replace

from apps.authoring.actions.lifecycle import propose_archive
from apps.authoring.actions.propose import Provenance, checked_note
from apps.authoring.actions.push import SkillPushResult, close_own_pushes, get_push_target, rolled_back
from apps.authoring.gate import PUSH
from apps.authoring.kinds import plugin_ids
from apps.authoring.mirroring import own_waiting_pushes
from apps.authoring.models import Change
from apps.authoring.outcomes import Outcome
from apps.authoring.provenance import GitSource
from apps.core.actor import Actor
from apps.core.errors import Invalid, Refusal
from apps.core.events import recorded
from apps.publishing.actions import lock_skill
from apps.publishing.status import State
from apps.versioning.models import Skill, SkillName
from skillnote.format.skill import Kind

_CLOSED_REASON = "A later push no longer had this skill."


def prune_collection(
    *,
    actor: Actor,
    collection_name: str,
    keep: Collection[str],
    plugins: bool = False,
    note: str = "",
    git_source: GitSource | None = None,
    dry_run: bool = False,
) -> list[SkillPushResult]:
    """Propose to archive each skill whose home this is and whose name is not in `keep`, and close its waiting pushes.

    It only ever proposes, even for a reviewer, who could archive at once. A push without `plugins` says nothing about
    plugins, so they stay.
    """
    home, note, kept_names = get_push_target(actor, collection_name), checked_note(note), set(keep)
    if not kept_names:
        raise Invalid("keep: Name at least one skill. A push that found none must not empty the collection.")
    names = SkillName.objects.filter(skill__home=home).values_list("skill_id", "name")
    kept = {skill_id for skill_id, name in names if name in kept_names}
    plugins_here = plugin_ids(home.skills.all())
    published = home.skills.filter(publication__isnull=False, publication__archived_at=None)
    waiting = home.skills.filter(pk__in=own_waiting_pushes(actor).values("skill_id"))
    results = []
    for skill in (published | waiting).order_by("name"):
        kind = Kind.PLUGIN if skill.pk in plugins_here else Kind.SKILL
        if skill.pk in kept or (kind is Kind.PLUGIN and not plugins):
            continue
        try:
            with rolled_back() if dry_run else recorded():
                pruned = _prune_skill(actor, skill, note, git_source)
        except Refusal as refusal:
            pruned = [SkillPushResult("", Outcome.REFUSED, [refusal.message], skill.name, archive=True)]
        results += [replace(result, kind=kind) for result in pruned]
    return [result.as_preview() for result in results] if dry_run else results


def _prune_skill(actor: Actor, skill: Skill, note: str, git_source: GitSource | None) -> list[SkillPushResult]:
    status = lock_skill(actor, skill.pk)
    if status.skill.home_id != skill.home_id:  # It was moved while we waited for the lock.
        return []
    own = own_waiting_pushes(actor).filter(skill=skill)
    closed = close_own_pushes(actor, skill, own.exclude(kind=Change.Kind.ARCHIVE), _CLOSED_REASON)
    if status.state in (State.UNPUBLISHED, State.ARCHIVED):
        return [SkillPushResult("", Outcome.UNCHANGED, ["the push lacks it"], skill.name, effects=closed)]
    earlier = own.filter(kind=Change.Kind.ARCHIVE).first()
    replaces = (earlier.pk, earlier.revision_id) if earlier else None
    proposed = propose_archive(actor, status, note, Provenance(PUSH, replaces=replaces, git_source=git_source))
    fate = "approval archives it" if proposed.is_waiting else "it is archived"
    messages = [f"the push lacks it, so {fate}", *proposed.messages]
    result = SkillPushResult("", proposed.outcome, messages, skill.name, None, proposed.change, closed, archive=True)
    return [result]
