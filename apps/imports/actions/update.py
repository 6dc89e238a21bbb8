"""Bring one local skill up to date with upstream, through a single change. Imports and refreshes both use this.

`_sync_state` works out how the skill relates to upstream's content, and `SkillUpdater._plan` acts on that:

    SyncState         What is proposed                                            If the merge conflicts
    UP_TO_DATE        Nothing
    ALREADY_PROPOSED  Nothing
    NO_LOCAL_EDITS    Upstream's content
    OVERWRITE         Upstream's content
    LOCAL_EDITS       Upstream's content, merged with the latest version          The change shows the conflicts
    CHANGE_EDITED     Upstream's content, merged with the edited waiting change   The update is refused for now

Content that was turned down before is refused, unless the user chose to overwrite. The outcome then sets the state of
the *entry*, which is the skill's `UpstreamSkill` row:

    CURRENT   The skill has upstream's content, or the change that first imports it is waiting.
    CHANGED   An update is waiting or could be proposed, or it was refused for now and `note` says why.
    DECLINED  The content was rejected, withdrawn or purged here, its change was closed, or the skill is archived.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import Any

from apps.access.models import Role
from apps.access.selectors import role_on
from apps.authoring.actions.propose import Proposal, Provenance, propose
from apps.authoring.actions.skills import lock_or_create_skill
from apps.authoring.edits import Candidate, attempts, too_many_attempts
from apps.authoring.models import Change
from apps.authoring.outcomes import ALREADY_WAITING, Outcome
from apps.authoring.quota import store_files
from apps.authoring.uploads import with_other_files
from apps.core.actor import Scope
from apps.core.errors import Conflict, Refusal
from apps.imports.content import SkillSummary, load_content, merge_content, rename_content, with_sibling_notices
from apps.imports.jobs import JobContext
from apps.imports.models import Source, UpstreamSkill
from apps.imports.plans import ARCHIVED_HERE, declined_reason
from apps.publishing.actions import lock_skill
from apps.publishing.selectors import refuse_withdrawn, require_home_role
from apps.publishing.status import STATUS_RELATIONS, SkillStatus, State
from apps.versioning.models import Skill
from apps.versioning.names import find_skill_by_name, name_taken
from apps.versioning.storage import revision_files, store_revision
from skillnote.format.limits import MIB
from skillnote.format.scan import FileScan
from skillnote.format.skill import SkillContent

IMPORT_ORIGIN, REFRESH_ORIGIN = "import", "refresh"
DECLINED = "DECLINED"
# These values detach an entry from its local skill.
UNFOLLOWED_FIELDS: dict[str, Any] = {
    **dict.fromkeys(("skill", "base", "pending", "change")),
    **dict.fromkeys(("own_name", "base_sha", "written_digest", "note", "fingerprint"), ""),
    "state": UpstreamSkill.State.LEFT,
}


class SyncState(Enum):
    UP_TO_DATE = auto()  # The latest version includes upstream's content, and no change is waiting.
    ALREADY_PROPOSED = auto()  # The waiting change brings upstream's content, and needs no rewriting.
    NO_LOCAL_EDITS = auto()  # The skill is new, or its latest version is exactly what upstream had or has.
    OVERWRITE = auto()  # The user chose to drop any local edits.
    LOCAL_EDITS = auto()  # The latest version differs from the upstream content that it includes.
    CHANGE_EDITED = auto()  # A person has edited the waiting change, and upstream has changed since.


@dataclass(frozen=True)
class UpdateResult:
    outcome: Outcome
    messages: list[str] = field(default_factory=list)
    change: Change | None = None
    is_written: bool = False  # This update opened or rewrote the change.
    is_declined: bool = False


@dataclass(frozen=True)
class _Plan:
    """What to propose, if anything. It is made without a lock, and is valid only while `snapshot` still holds."""

    snapshot: tuple[Any, ...]
    candidate: Candidate | None = None
    conflicts: list[str] = field(default_factory=list)
    keeps_edits: bool = False


@dataclass(frozen=True)
class SkillUpdater:
    """Updates the skills of one source to the commit `sha`. A dry run sets entries' states, but proposes nothing."""

    job: JobContext
    source: Source
    sha: str
    origin: str
    is_scheduled: bool = False
    dry_run: bool = False

    def update(
        self,
        entry: UpstreamSkill,
        summary: SkillSummary,
        on_result: Callable[[UpdateResult], None],
        overwrite: bool = False,
    ) -> None:
        """Update one skill, and call `on_result` in the same transaction. A refusal is a result, and is not raised.

        Merging and scanning happen before the skill is locked, and are repeated if it has changed in the meantime.
        """
        try:
            upstream = _with_local_name(entry, with_sibling_notices(summary.item, load_content(summary.item)))
            entry.digest, entry.fingerprint = upstream.digest, summary.fingerprint
            for new_scans in attempts():
                plan = self._plan(entry, upstream, overwrite)
                if plan.candidate and not self.dry_run:
                    plan = replace(plan, candidate=self._prepare(plan.candidate.content, upstream, new_scans))
                with self.job.transaction():
                    if result := self._apply(entry, summary, upstream, plan, overwrite):
                        on_result(result)
                        return
            raise too_many_attempts()
        except Refusal as refusal:
            is_declined = refusal.code in (DECLINED, "REVISION_WITHDRAWN", "FILE_PURGED")
            with self.job.transaction():
                state = UpstreamSkill.State.DECLINED if is_declined else UpstreamSkill.State.CHANGED
                imported = UpstreamSkill.objects.filter(pk=entry.pk).exclude(skill=None)
                imported.update(state=state, note=refusal.message, digest=entry.digest, fingerprint="")
                on_result(UpdateResult(Outcome.REFUSED, [refusal.message], is_declined=is_declined))

    def _plan(self, entry: UpstreamSkill, upstream: SkillContent, overwrite: bool) -> _Plan:
        local, waiting = self._local_status(entry), _reload_change(entry)
        snapshot, latest = _snapshot(local, waiting), local.revision if local else None
        if local:
            require_home_role(self.job.actor, local, Role.EDITOR, Scope.WRITE)
        state = _sync_state(entry, local, waiting, overwrite)
        if state in (SyncState.UP_TO_DATE, SyncState.ALREADY_PROPOSED):
            return _Plan(snapshot)
        if not overwrite and entry.base_id != upstream.digest:
            self._refuse_declined(entry, local)

        match state:
            case SyncState.CHANGE_EDITED:
                return _Plan(snapshot, Candidate(_merge_into_change(entry, upstream, local)), keeps_edits=True)
            case SyncState.LOCAL_EDITS:
                base, ours = revision_files(entry.base), revision_files(latest)
                content, conflicts = merge_content(base, upstream.files, ours, upstream.kind)
            case SyncState.NO_LOCAL_EDITS | SyncState.OVERWRITE:
                content, conflicts = upstream, []
                if upstream.is_lone_file and local and latest and not entry.base_sha:
                    # A lone Markdown file replaces only the SKILL.md of an existing skill.
                    content = with_other_files(self.job.actor, local, upstream)

        is_new = latest is None or latest.digest != content.digest
        rejected = Change.objects.filter(revision_id=content.digest, state=Change.State.REJECTED)
        if local and is_new and not overwrite and rejected.filter(skill=local.skill).exists():
            raise Conflict("This content was rejected before, so it is not proposed again.", DECLINED)
        return _Plan(snapshot, Candidate(content), conflicts)

    def _local_status(self, entry: UpstreamSkill) -> SkillStatus | None:
        """Return None before the first import, and after that import was rejected, which frees the skill's name."""
        skills = Skill.objects.select_related(*STATUS_RELATIONS)
        skill = skills.filter(pk=entry.skill_id).first() if entry.skill_id else None
        if skill is None or not holds_a_name(skill):
            return None
        return SkillStatus(skill, role_on(self.job.actor, skill.home))

    def _refuse_declined(self, entry: UpstreamSkill, local: SkillStatus | None) -> None:
        if local and local.state is State.ARCHIVED:
            raise Conflict(ARCHIVED_HERE, DECLINED)
        refuse_withdrawn(entry.digest)
        if entry.digest not in entry.ended:
            return
        earlier = Change.objects.select_related("revision__withdrawal").get(pk=entry.ended[entry.digest])
        if reason := declined_reason(earlier, self.is_scheduled):
            raise Conflict(reason, DECLINED)

    def _prepare(self, content: SkillContent, upstream: SkillContent, new_scans: dict[str, FileScan]) -> Candidate:
        candidate = Candidate(content, new_scans)
        candidate.prepare(self.job.actor)
        if upstream.size > 2 * MIB:  # It becomes the next merge base, and is too large to store under the lock.
            store_files(self.job.actor, upstream.files)
        return candidate

    def _apply(
        self, entry: UpstreamSkill, summary: SkillSummary, upstream: SkillContent, plan: _Plan, overwrite: bool
    ) -> UpdateResult | None:
        """Lock the skill, carry out `plan` and save the entry. Return None if the plan is out of date."""
        local = self._local_status(entry)
        if local:
            local = lock_skill(self.job.actor, local.skill.pk)
            if _snapshot(local, _reload_change(entry)) != plan.snapshot:
                return None
        if plan.candidate is None and entry.change:
            result = UpdateResult(Outcome.of_waiting(entry.change), [ALREADY_WAITING], entry.change)
        elif plan.candidate is None:
            result = UpdateResult(Outcome.UNCHANGED)
        elif self.dry_run:
            is_same = local and local.revision and local.revision.digest == plan.candidate.digest
            result = UpdateResult(Outcome.UNCHANGED if is_same and not plan.conflicts else Outcome.PROPOSED)
        else:
            local = local or self._create_skill(upstream.name)
            result = self._propose(entry, summary, upstream, plan, local, overwrite)
        is_behind = result.outcome in (Outcome.PROPOSED, Outcome.BLOCKED)
        is_first_import = entry.change is not None and entry.pending_id == entry.digest and not entry.base_sha
        entry.state = UpstreamSkill.State.CHANGED if is_behind and not is_first_import else UpstreamSkill.State.CURRENT
        entry.note = ""
        entry.save()
        return result

    def _create_skill(self, name: str) -> SkillStatus:
        if find_skill_by_name(name):
            raise name_taken(name)
        local = lock_or_create_skill(self.job.actor, name, self.source.collection)
        if local.skill.changes.exists():  # Another request created it at the same moment.
            raise name_taken(name)
        return local

    def _propose(
        self,
        entry: UpstreamSkill,
        summary: SkillSummary,
        upstream: SkillContent,
        plan: _Plan,
        local: SkillStatus,
        overwrite: bool,
    ) -> UpdateResult:
        assert plan.candidate is not None
        waiting, sha, path = entry.change, summary.item.sha or self.sha, summary.path
        address = self.source.skill_address(summary.item.url)
        provenance = Provenance(
            origin=self.origin,
            source={**address.as_json(), "path": path, "sha": sha, "source_id": str(self.source.pk)},
            needs_person=self.is_scheduled,
            conflicts=plan.conflicts,
            replaces=(waiting.pk, waiting.revision_id) if waiting else None,
        )
        note = f"From {address.url[:1000]} at {sha[:12]}" + ("" if path == "." else f": {path[:900]}")
        proposal = Proposal(plan.candidate, note=note, provenance=provenance)
        result = propose(actor=self.job.actor, skill_status=local, proposal=proposal)
        change, revision = result.change, store_revision(upstream, self.job.actor.user_id)
        UpstreamSkill.objects.filter(skill=local.skill).exclude(pk=entry.pk).update(**UNFOLLOWED_FIELDS)
        entry.skill, entry.description = local.skill, ""
        if change is None:
            entry.base, entry.base_sha, entry.change, entry.pending = revision, sha, None, None
            return UpdateResult(result.outcome, result.messages)
        if overwrite:
            entry.base = local.revision  # Then a newer commit also replaces all that is live now, without a merge.
        is_unedited = change.source.get("source_id") == str(self.source.pk) and not plan.keeps_edits
        entry.change, entry.pending, entry.written_digest = change, revision, change.revision_id if is_unedited else ""
        return UpdateResult(result.outcome, result.messages, change, is_written=True)


def _sync_state(entry: UpstreamSkill, local: SkillStatus | None, waiting: Change | None, overwrite: bool) -> SyncState:
    if waiting:
        has_upstream = entry.pending_id == entry.digest
        if waiting.revision_id != entry.written_digest:
            return SyncState.ALREADY_PROPOSED if has_upstream else SyncState.CHANGE_EDITED
        if has_upstream and not overwrite and not _needs_rebase(waiting, local):
            return SyncState.ALREADY_PROPOSED
    if overwrite:
        return SyncState.OVERWRITE
    if local and not waiting and entry.base_id == entry.digest:
        return SyncState.UP_TO_DATE
    if local and local.revision and local.revision.digest not in (entry.base_id, entry.digest):
        return SyncState.LOCAL_EDITS
    return SyncState.NO_LOCAL_EDITS


def _needs_rebase(waiting: Change, local: SkillStatus | None) -> bool:
    return local is not None and waiting.base_version != local.number


def _merge_into_change(entry: UpstreamSkill, upstream: SkillContent, local: SkillStatus | None) -> SkillContent:
    """Merge upstream's content into the change that a person edited. Raise Conflict if that would disturb the edits."""
    waiting = entry.change
    assert waiting is not None
    pending, edited = revision_files(entry.pending), revision_files(waiting.revision)
    content, conflicts = merge_content(pending, upstream.files, edited, upstream.kind)
    if local and _needs_rebase(waiting, local) and not conflicts:
        base, latest = revision_files(waiting.base_revision), revision_files(local.revision)
        content, conflicts = merge_content(base, content.files, latest, content.kind)
    if conflicts or waiting.conflicts:
        raise Conflict(
            "Someone has edited the open change, and the newer commit conflicts with it. "
            "The commit will be proposed once that change is decided."
        )
    return content


def _with_local_name(entry: UpstreamSkill, content: SkillContent) -> SkillContent:
    """Return `content` under the skill's local name. If upstream renames it to a name taken here, the old one stays."""
    skill = entry.skill
    is_renamed = skill is not None and not entry.own_name and content.name != skill.name
    if skill and is_renamed and find_skill_by_name(content.name) not in (None, skill):
        entry.own_name = skill.name
    return rename_content(content, entry.own_name)


def _reload_change(entry: UpstreamSkill) -> Change | None:
    """Return the entry's change if it is still waiting. If it has finished, record that on `entry`, without saving."""
    if entry.change_id is None:
        return None
    entry.change = Change.objects.get(pk=entry.change_id)
    if not entry.change.is_waiting:
        entry.ended = entry.ended_changes
        entry.base_id, entry.base_sha = entry.merged_upstream
        entry.change = entry.pending = None
    return entry.change


def _snapshot(local: SkillStatus | None, waiting: Change | None) -> tuple[Any, ...]:
    return (local and (local.number, local.state, local.role), waiting and (waiting.pk, waiting.updated_at))


def holds_a_name(skill: Skill) -> bool:
    return hasattr(skill, "publication") or skill.names.exists()
