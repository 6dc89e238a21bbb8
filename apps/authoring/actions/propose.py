"""`propose`, which every way of changing a skill ends in. Callers hold the lock on the skill's row."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any
from uuid import UUID, uuid4

from django.db.models import QuerySet
from django.utils import timezone

from apps.access.actions import lock_collections
from apps.access.models import Role
from apps.authoring.actions.advance import ALREADY_LATEST, STAYS_WITHDRAWN, advance_change, end_change
from apps.authoring.actions.checks import enqueue_rescan, store_result
from apps.authoring.checks import ScanCheck
from apps.authoring.checks.scan import last_scan_result, store_file_scans
from apps.authoring.edits import Candidate
from apps.authoring.events import CHANGE_EDITED, CHANGE_PROPOSED
from apps.authoring.gate import Gate
from apps.authoring.kinds import require_same_kind
from apps.authoring.models import Change, Check, Participant, ReviewComment
from apps.authoring.outcomes import ALREADY_WAITING, Outcome, WriteResult
from apps.authoring.provenance import GitSource
from apps.authoring.quota import RECORD_BYTES, count_stored, require_room, store_files, tree_overhead_bytes
from apps.authoring.undoing import revived_pilots, undone_versions
from apps.authoring.uploads import OutdatedUpload, Upload, find_own_push
from apps.core.actor import Actor, Scope
from apps.core.errors import clean_text
from apps.core.prepared import prepared
from apps.core.rows import insert_row, insert_rows
from apps.publishing.managed import refuse_managed_elsewhere
from apps.publishing.pilots.rules import refuse_release_of_pilot
from apps.publishing.placement import Placement, require_placement_rights
from apps.publishing.releases import ReleaseLabel, would_be_latest_stable
from apps.publishing.selectors import refuse_withdrawn, require_home_role
from apps.publishing.status import SkillStatus, State
from apps.versioning.merge import merge_trees
from apps.versioning.models import Revision
from apps.versioning.names import is_name_taken, name_taken
from apps.versioning.storage import revision_files, store_revision
from skillnote.format.skill import SkillContent
from skillnote.format.tree import digest

OPENED_BESIDE = "your earlier change to this skill still waits, with any edits that it had; this is a separate one"


@dataclass(frozen=True)
class Provenance:
    """Who or what wrote a proposal. The fields from `origin` to `conflicts` are copied to the change."""

    origin: str = ""  # If it is empty, `Actor.via` is used.
    source: Mapping[str, Any] = field(default_factory=dict)
    needs_person: bool = False
    conflicts: Sequence[str] = ()
    # A waiting change to update, and the digest that it must still have, so that no person's edit is overwritten.
    replaces: tuple[UUID, str] | None = None
    upload: Upload | None = None  # Set for a push, which updates its sender's last push.
    # The sender will continue from this content, and will not see later edits to the change.
    is_senders_copy: bool = False
    git_source: GitSource | None = None  # It becomes `Change.provenance`.


BY_HAND = Provenance()


@dataclass(frozen=True)
class Proposal:
    candidate: Candidate
    placement: Placement = field(default_factory=Placement)
    archives: bool = False
    note: str = ""
    provenance: Provenance = BY_HAND
    release: ReleaseLabel | None = None
    release_only: bool = False  # The release does not go live, even if it is the highest.
    seen_version: int = 0  # The latest that the author is known to have seen. Undoing a later one needs an approval.


def checked_note(note: str) -> str:
    return clean_text(note, "note", 2000)


@prepared
def waiting_changes(skill_id: UUID) -> QuerySet[Change]:
    return Change.objects.filter(skill_id=skill_id, state__in=Change.WAITING).order_by("created_at")


def propose(*, actor: Actor, skill_status: SkillStatus, proposal: Proposal) -> WriteResult:
    """Open a change on top of the latest version, or update or join a waiting change that proposes the same."""
    require_home_role(actor, skill_status, Role.EDITOR, Scope.WRITE)
    require_placement_rights(actor, skill_status, proposal.placement)
    candidate, provenance, kind = proposal.candidate, proposal.provenance, _change_kind(proposal, skill_status)
    if kind != Change.Kind.PLACEMENT or proposal.placement.entering:
        refuse_managed_elsewhere(actor, skill_status.skill.home, *proposal.placement.entering)
    if kind not in (Change.Kind.PLACEMENT, Change.Kind.ARCHIVE):
        require_usable_content(candidate, skill_status)
    if proposal.release:
        refuse_release_of_pilot(skill_status, candidate.digest)
    replaced = _find_replaced_change(skill_status, provenance)
    if kind is None:
        if replaced:
            end_change(actor, Gate(replaced, skill_status), Change.State.CLOSED, ALREADY_LATEST)
        messages = [STAYS_WITHDRAWN] if skill_status.state is State.WITHDRAWN else candidate.messages
        return WriteResult(Outcome.UNCHANGED, skill_status, None, messages)

    placement, release = proposal.placement.as_json(), proposal.release.as_json() if proposal.release else {}
    waiting = [change for change in waiting_changes(skill_status.skill.pk) if change.kind == kind]
    similar = [change for change in waiting if (change.placement, change.release) == (placement, release)]
    upload = provenance.upload
    own_push = find_own_push(actor, similar) if upload else None
    if upload and not upload.fits(skill_status, own_push):
        raise OutdatedUpload("The skill or its waiting change was edited at this very moment. Try again.")
    identical = next((change for change in similar if change.revision_id == candidate.digest), None)
    change = replaced or identical or own_push
    sent = upload.sent if upload and change in (None, own_push) else None
    if change and (change.revision_id, change.base_version) == (candidate.digest, skill_status.number):
        if sent and sent.digest != change.last_upload_id:
            remember_upload(actor, change, skill_status, sent)
            change.save(update_fields=["last_upload"])
        return _join_existing_change(actor, Gate(change, skill_status), provenance)
    is_beside_own = change is None and any(other.author_id == actor.user_id for other in similar)
    if change is None:
        sent = candidate.content if provenance.is_senders_copy else sent
        entering = proposal.placement.entering
        needs_entered_reviewers = proposal.placement.move_to or (kind == Change.Kind.PLACEMENT and len(entering) == 1)
        change = Change(
            skill=skill_status.skill,
            kind=kind,
            placement=placement,
            release=release,
            entering=entering[0] if needs_entered_reviewers else None,
            author_id=actor.require_user(),
            origin=provenance.origin or actor.via,
        )
    if provenance.source:
        change.origin, change.source = provenance.origin, provenance.source
        change.conflicts = list(provenance.conflicts)
    change.needs_person |= provenance.needs_person
    change.provenance = provenance.git_source
    change.note = checked_note(proposal.note) or change.note
    seen_version, is_by_hand = proposal.seen_version, replaced is None
    result = set_change_content(actor, change, skill_status, candidate, seen_version, is_by_hand=is_by_hand, sent=sent)
    if is_beside_own and (upload or release):
        return replace(result, messages=[*result.messages, OPENED_BESIDE])
    return result


def _change_kind(proposal: Proposal, status: SkillStatus) -> Change.Kind | None:
    """Return the kind of change that the proposal needs, or None if it would change nothing."""
    if proposal.archives:
        return Change.Kind.ARCHIVE
    is_latest = status.revision is not None and status.revision.digest == proposal.candidate.digest
    is_new = not is_latest or status.state is State.ARCHIVED
    if proposal.release:
        goes_live = is_highest_release(status, proposal.release) and is_new and not proposal.release_only
        return Change.Kind.CONTENT if goes_live else Change.Kind.RELEASE
    if is_new or proposal.provenance.conflicts:
        return Change.Kind.CONTENT
    return Change.Kind.PLACEMENT if proposal.placement else None


def is_highest_release(status: SkillStatus, label: ReleaseLabel) -> bool:
    return would_be_latest_stable(label, status.skill.releases.select_related("revision__withdrawal"))


def _find_replaced_change(status: SkillStatus, provenance: Provenance) -> Change | None:
    if provenance.replaces is None:
        return None
    change_id, digest = provenance.replaces
    change = status.skill.changes.filter(pk=change_id, state__in=Change.WAITING).first()
    if change:
        Gate(change, status).require_digest(digest)
    return change


def _join_existing_change(actor: Actor, gate: Gate, provenance: Provenance) -> WriteResult:
    change, messages = gate.change, [*gate.change.messages, ALREADY_WAITING]
    if provenance.needs_person:  # An automatic repeat does not make anyone a participant.
        return WriteResult(Outcome.of_waiting(change), gate.skill_status, change, messages)
    Participant.objects.get_or_create(change=change, user_id=actor.require_user(), defaults={"contributed": False})
    return advance_change(actor, gate, messages)


def remember_upload(actor: Actor, change: Change, status: SkillStatus, sent: SkillContent) -> None:
    """Store the content that the next upload will be compared with. The caller saves the change."""
    if sent.digest == change.revision_id:
        change.last_upload = change.revision
    elif sent.digest != change.last_upload_id:
        _lock_change_collections(change, status)
        store_files(actor, sent.files, tree_overhead_bytes(len(sent.files)))
        change.last_upload = store_revision(sent, actor.user_id)


def _lock_change_collections(change: Change, status: SkillStatus) -> None:
    """Call this before storing files, as a new skill does. Otherwise two writers of one file could deadlock."""
    lock_collections([*status.collections(), *Placement.from_json(change.placement).entering])


def require_usable_content(candidate: Candidate, status: SkillStatus) -> None:
    """Raise Conflict if the content is withdrawn or of the wrong kind, or if its name belongs to another skill."""
    refuse_withdrawn(candidate.digest)
    require_same_kind(candidate.content, status)
    name = candidate.content.name
    if name != status.skill.name and is_name_taken(name, status.skill):
        raise name_taken(name)


def set_change_content(
    actor: Actor,
    change: Change,
    status: SkillStatus,
    candidate: Candidate,
    seen_version: int,
    *,
    contributes: bool = True,
    keep_base: bool = False,
    is_by_hand: bool = True,
    sent: SkillContent | None = None,
) -> WriteResult:
    """Give a new or waiting change its content, void its approvals, and advance it.

    A real edit answers the requests for changes. If it `is_by_hand`, the change is also judged by today's policy, as a
    new proposal would be. `sent` is the skill as the actor's folder or agent has it, if the content came from one of
    those.
    """
    _lock_change_collections(change, status)
    is_new = change._state.adding
    before = None if is_new else (change.revision, change.base_revision)
    is_content, content = change.kind in Change.WITH_CONTENT, candidate.content
    frontmatters = [content.frontmatter, *(skill.parsed.frontmatter for skill in content.skills)]
    listed_bytes = sum(len(frontmatter.text) for frontmatter in frontmatters)
    overhead = RECORD_BYTES * is_new + tree_overhead_bytes(len(content.files)) + listed_bytes
    added_bytes = require_room(actor, content.files, overhead if is_content else RECORD_BYTES)
    # A clean rebase is not an edit, so the next upload has nothing to preserve from it.
    stays_as_uploaded = not is_new and not contributes and change.last_upload_id == change.revision_id
    change.revision = store_revision(content, actor.user_id)
    if sent:
        remember_upload(actor, change, status, sent)
    elif stays_as_uploaded:
        change.last_upload = change.revision
    # A move or an archive adds no content. It is proposed under the lock, where a large skill must not be scanned.
    scan = (None if is_content else last_scan_result(candidate.digest)) or candidate.scan
    new_scans = candidate.new_scans
    store_file_scans({file.sha256: new_scans[file.sha256] for file in content.files if file.sha256 in new_scans})
    change.messages = candidate.messages if is_content else []
    if not keep_base:
        change.base_version, change.base_revision = status.number, status.revision
    if change.kind == Change.Kind.CONTENT and change.base_version == status.number:
        change.undoes = undone_versions(status, content, actor.require_user(), seen_version, change.undoes)
    elif change.kind == Change.Kind.RELEASE:
        change.undoes = []
    if is_content and change.base_version == status.number:
        change.revives = revived_pilots(status, content)
    is_edit = contributes and not (before and _is_same_work(change, *before))
    is_decision = is_edit and (is_new or is_by_hand)
    if is_decision:
        change.waits_for = []
    if is_new:
        insert_row(change)
    else:
        change.save()
        change.approvals.filter(voided_at=None).update(voided_at=timezone.now())
    if is_edit and not is_new:
        _answer_change_requests(change)
    if is_edit and is_content:
        _inherit_change_requests(change)
    if contributes:
        contributor = Participant(change=change, user_id=actor.require_user(), contributed=True)
        insert_rows([contributor], unique=("change", "user"), update=("contributed",))
    store_result(change, candidate.digest, ScanCheck.name, scan)
    if scan.status == Check.Status.ERROR:
        enqueue_rescan(actor, change)
    gate = Gate(change, status)
    gate.record(actor, CHANGE_PROPOSED if is_new else CHANGE_EDITED, digest=candidate.digest)
    result = advance_change(actor, gate, change.messages, is_decision)
    count_stored(actor, added_bytes)
    return result


def _is_same_work(change: Change, revision: Revision, base: Revision | None) -> bool:
    """Return whether `change` now makes the same edits that `revision` made to `base`, whether rebased or not."""
    if change.revision_id == revision.digest:
        return True
    if change.base_revision == base:
        return False
    merge = merge_trees(revision_files(base), revision_files(revision), revision_files(change.base_revision))
    return not merge.conflicts and digest(merge.files) == change.revision_id


def _answer_change_requests(change: Change) -> None:
    """Mark requests for changes as answered by an edit, and reopen those whose criticised work it restores."""
    for request in change.comments.filter(requests_changes=True).select_related("base_revision"):
        approvals = change.approvals.filter(user_id=request.author_id, created_at__gt=request.created_at)
        criticised = Revision.objects.filter(pk=request.digest).first()
        is_open = (
            criticised is not None
            and not approvals.filter(digest__in=(request.digest, change.revision_id)).exists()
            and _is_same_work(change, criticised, request.base_revision)
        )
        request.answered_at = None if is_open else request.answered_at or timezone.now()
        request.save(update_fields=["answered_at"])


@prepared
def _change_requests_for_digest(digest: str, home_id: int, change_id: UUID) -> QuerySet[ReviewComment]:
    others = Change.objects.filter(revision_id=digest, skill__home_id=home_id, kind__in=Change.WITH_CONTENT)
    requests = ReviewComment.objects.filter(change__in=others.exclude(pk=change_id), requests_changes=True)
    return requests.order_by("created_at")


def _inherit_change_requests(change: Change) -> None:
    """Copy the open requests from other changes with the same content, so that proposing it again cannot shed them."""
    requests = _change_requests_for_digest(change.revision_id, change.skill.home_id, change.pk)
    last_by_reviewer = {request.author_id: request for request in requests}
    for request in last_by_reviewer.values():
        own = change.comments.filter(author_id=request.author_id, requests_changes=True, digest=request.digest)
        if request.answered_at is None and not own.exists():
            request.pk, request.change, request.created_at = uuid4(), change, timezone.now()
            request.save(force_insert=True)
