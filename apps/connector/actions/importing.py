"""Imports skills from a person's claude.ai account as proposed changes."""

from dataclasses import dataclass, replace
from uuid import UUID

from apps.access.actions import create_collection
from apps.access.models import Collection, Role
from apps.access.selectors import get_collection, has_role, require_role
from apps.authoring.actions.propose import OPENED_BESIDE, Proposal, Provenance, propose
from apps.authoring.actions.skills import lock_or_create_skill
from apps.authoring.edits import Candidate, Edit
from apps.authoring.models import Change
from apps.authoring.outcomes import Outcome, WriteResult
from apps.authoring.quota import store_files, tree_overhead_bytes
from apps.authoring.uploads import file_effects
from apps.connector.actions.queue import lock_own_browser, log_activity
from apps.connector.models import Browser, Counterpart
from apps.connector.selectors import counterparts, get_conflict
from apps.core.actor import Actor
from apps.core.errors import Conflict, Invalid
from apps.core.events import recorded
from apps.publishing.actions import lock_skill
from apps.publishing.status import SkillStatus
from apps.versioning.names import find_skill_by_name
from apps.versioning.storage import revision_files, store_revision
from skillnote.format.skill import SkillContent

ORIGIN = "claude-ai"
DIVERGED = "diverged"
KEEP_SKILLNOTE, KEEP_CLAUDE_AI, SKIP = RESOLUTIONS = ("keep_skillnote", "keep_claude_ai", "skip")

_OUTCOME_MESSAGES = {
    Outcome.LIVE: "is live, as its collection asks for no approval",
    Outcome.PILOT: "is with the pilot group, as its collection asks for no approval",
    Outcome.PROPOSED: "is waiting for review",
    Outcome.BLOCKED: "is blocked by the scan",
    DIVERGED: "has changed on both sides, and waits for you to decide",
}


@dataclass(frozen=True)
class SkillImportResult:
    skill_id: UUID
    is_new: bool
    outcome: str
    change: Change | None


def import_skill(
    *, actor: Actor, browser_id: UUID, remote_id: str, version: str, content: SkillContent, collection_name: str = ""
) -> SkillImportResult:
    candidate = Candidate(content)
    candidate.prepare(actor)
    with recorded():
        browser = lock_own_browser(actor, browser_id)
        link = counterparts(actor).filter(remote_id=remote_id).first()
        result: WriteResult | None
        if link:
            status = lock_skill(actor, link.skill_id)
            link.refresh_from_db()
            result = _reimport(actor, browser, link, status, candidate, version)
        else:
            if find_skill_by_name(content.name):
                text = f"The name {content.name} is taken by a skill that did not come from this one. Rename it."
                raise Conflict(text, "SLUG_COLLISION_UNLINKED")
            status = lock_or_create_skill(actor, content.name, _destination(actor, browser, collection_name))
            Counterpart.objects.filter(user=browser.user, remote_id=remote_id).delete()
            new = Counterpart(user=browser.user, remote_id=remote_id, skill=status.skill)
            result = _propose(actor, browser, new, status, candidate, version)
        outcome = result.outcome if result else DIVERGED
        if outcome in _OUTCOME_MESSAGES:
            log_activity(browser, f"{content.name}, from claude.ai, {_OUTCOME_MESSAGES[outcome]}.")
    return SkillImportResult(status.skill.pk, link is None, outcome, result.change if result else None)


def _destination(actor: Actor, browser: Browser, name: str) -> Collection:
    """Default to a new collection, since the original's extension offers no choice and these skills are personal."""
    chosen = get_collection(actor, name) if name else browser.import_collection
    if chosen is None:
        chosen = browser.import_collection = create_collection(actor=actor, name=f"imported-{browser.pk.hex[:8]}")
        browser.save(update_fields=["import_collection"])
    if not name and not has_role(actor, chosen, Role.EDITOR):
        raise Conflict("You can no longer edit the collection chosen for imports.", "IMPORT_COLLECTION_REQUIRED")
    require_role(actor, chosen, Role.EDITOR)
    return chosen


def _reimport(
    actor: Actor, browser: Browser, link: Counterpart, status: SkillStatus, candidate: Candidate, version: str
) -> WriteResult | None:
    """Import a skill that was imported before. Return None if both sides changed and the person must decide."""
    ours = status.revision.digest if status.revision else ""
    both_changed = ours not in ("", link.remote_digest, link.base_digest, candidate.digest)
    if candidate.digest == link.remote_digest:
        _mark_handled(link, candidate.digest, version, link.base_digest)
    elif not both_changed or browser.conflict_policy == Browser.Policy.CLAUDE_AI_WINS:
        return _propose(actor, browser, link, status, candidate, version, needs_person=both_changed)
    elif browser.conflict_policy == Browser.Policy.SKILLNOTE_WINS:
        _mark_handled(link, candidate.digest, version, "")
        log_activity(browser, f"{status.skill.name} has changed on both sides, and SkillNote's was kept.")
    else:
        store_files(actor, candidate.content.files, tree_overhead_bytes(len(candidate.content.files)))
        link.incoming, link.incoming_version = store_revision(candidate.content, actor.user_id), version
        link.save()
        return None
    return WriteResult(Outcome.UNCHANGED, status)


def _propose(
    actor: Actor,
    browser: Browser | None,
    link: Counterpart,
    status: SkillStatus,
    candidate: Candidate,
    version: str,
    needs_person: bool = False,
) -> WriteResult:
    waiting = status.skill.changes.filter(state__in=Change.WAITING, origin=ORIGIN, author_id=actor.require_user())
    untouched = waiting.filter(revision_id=link.remote_digest).first()
    provenance = Provenance(
        ORIGIN,
        {"claude_ai_skill_id": link.remote_id, "claude_ai_version": version},
        needs_person=needs_person,
        replaces=(untouched.pk, link.remote_digest) if untouched else None,
    )
    base = status.revision.digest if status.revision else ""
    result = propose(actor=actor, skill_status=status, proposal=Proposal(candidate, provenance=provenance))
    _mark_handled(link, candidate.digest, version, base)
    effects = file_effects(result.change, untouched.revision if untouched else None).warnings
    if result.change and waiting.exclude(pk=result.change.pk).exists():
        effects.append(OPENED_BESIDE)
    if browser and effects:
        log_activity(browser, f"{status.skill.name}, from claude.ai: {'; '.join(effects)}.")
    return replace(result, messages=[*result.messages, *effects])


def _mark_handled(link: Counterpart, digest: str, version: str, base: str) -> None:
    link.remote_digest, link.remote_version = digest, version
    link.base_digest, link.incoming = base, None
    link.save()


def resolve_conflict(
    *, actor: Actor, conflict_id: UUID, resolution: str, digest: str, version: int | None = None
) -> WriteResult | None:
    """Resolve a conflict, given the claude.ai `digest` and our `version` that the person saw.

    A skipped conflict comes back at the next import.
    """
    conflict = get_conflict(actor, conflict_id)
    if resolution not in RESOLUTIONS:
        raise Invalid(f"The resolution is one of {', '.join(RESOLUTIONS)}.")
    candidate = Candidate(Edit().apply(revision_files(conflict.incoming)))
    if resolution == KEEP_CLAUDE_AI:
        candidate.prepare(actor)
    with recorded():
        status, link = lock_skill(actor, conflict.skill_id), get_conflict(actor, conflict_id)
        if {link.incoming_id, conflict.incoming_id} != {digest}:
            raise Conflict("The skill has changed again on claude.ai. Look at it once more.", "DIGEST_MISMATCH")
        if resolution != SKIP and version not in (None, status.number):
            raise Conflict("The skill has changed again here. Look at it once more.", "STALE_BASE")
        if resolution == KEEP_CLAUDE_AI:
            return _propose(actor, None, link, status, candidate, link.incoming_version)
        if resolution == KEEP_SKILLNOTE:
            _mark_handled(link, digest, link.incoming_version, "")
        else:
            link.incoming = None
            link.save()
    return None
