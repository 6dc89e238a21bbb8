"""Pushing many skills at once, with a result for each."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field, replace
from uuid import UUID

from django.conf import settings
from django.db import transaction
from django.db.models import Q, QuerySet

from apps.access.actions import create_collection
from apps.access.models import Collection, Role
from apps.access.selectors import find_collection, get_collection, may_create_collections, require_role
from apps.authoring.actions.advance import STAYS_WITHDRAWN, end_change
from apps.authoring.actions.propose import OPENED_BESIDE, Provenance, checked_note, waiting_changes
from apps.authoring.actions.skills import propose_edit, propose_full_content
from apps.authoring.edits import MAX_ATTEMPTS, SMALL_BYTES, Candidate, Edit, merge_content, too_many_attempts
from apps.authoring.gate import PUSH, Gate
from apps.authoring.kinds import is_edit_of_plugin
from apps.authoring.mirroring import own_waiting_pushes, taken_back_content
from apps.authoring.models import Change, RepairedFolder
from apps.authoring.outcomes import Outcome, WriteResult
from apps.authoring.provenance import GitSource
from apps.authoring.uploads import EditsInConflict, FileEffects, OutdatedUpload, Upload, file_effects, plan_upload
from apps.core.actor import Actor, Scope
from apps.core.errors import Invalid, NotFound, Refusal, convert_format_errors
from apps.core.events import recorded
from apps.publishing.actions import lock_skill
from apps.publishing.managed import refuse_managed_elsewhere
from apps.publishing.selectors import get_skill_status_by_id, require_home_role
from apps.publishing.status import State
from apps.versioning.models import Revision, Skill
from apps.versioning.names import find_skill_by_name
from apps.versioning.storage import revision_files
from skillnote.format import tree
from skillnote.format.find import FoundSkill
from skillnote.format.skill import Kind, SkillContent, load_found

COMES_BACK = "the skill is archived, and approval brings it back"
_STILL_WAITS = "your earlier change to this skill still waits; close it if you no longer want it"


@dataclass(frozen=True)
class EarlierSkill:
    """The first skill of its name in a push. A push that spans several requests passes these on to the next."""

    path: str
    digest: str


@dataclass(frozen=True)
class SyncedRevision:
    """The skill, and the approved revision of it, that a folder was synced from."""

    skill_id: UUID
    digest: str


@dataclass(frozen=True)
class PushedFolder:
    """A skill, with what its sender says about where it came from."""

    found: FoundSkill
    base: SyncedRevision | None = None
    git_source: GitSource | None = None


@dataclass(frozen=True)
class SkillPushResult:
    path: str
    outcome: Outcome
    messages: list[str] = field(default_factory=list)
    name: str | None = None
    digest: str | None = None
    change: Change | None = None
    effects: list[str] = field(default_factory=list)  # What the push did besides proposing the files as they were sent.
    files: FileEffects = field(default_factory=FileEffects)
    kept: list[str] = field(default_factory=list)  # See `Upload.kept`.
    updates_change: bool = False
    created_collection: bool = False
    archive: bool = False  # It is about archiving a skill that the push lacks.
    kind: Kind = Kind.SKILL

    @property
    def is_notable(self) -> bool:
        """Whether it is unchanged and still needs a look, as when it was taken back or a change of it was closed."""
        return self.outcome is Outcome.UNCHANGED and (bool(self.effects) or STAYS_WITHDRAWN in self.messages)

    def as_preview(self) -> "SkillPushResult":
        """Return the result of a dry run, without a change that existed only inside its transaction."""
        is_stored = self.change is not None and Change.objects.filter(pk=self.change.pk).exists()
        return self if is_stored else replace(self, change=None)


@dataclass
class _TargetCollection:
    """The collection to push into. A missing one is created together with the first skill that is not refused."""

    actor: Actor
    name: str
    collection: Collection | None = None
    refusal: Refusal | None = None  # Why it could not be created. This ends the whole push.

    def create(self) -> Collection:
        try:
            return create_collection(actor=self.actor, name=self.name)
        except Refusal as refusal:
            refusal.field, self.refusal = "collection", refusal
            raise


@dataclass
class _Push:
    """What the skills of one request share."""

    actor: Actor
    home: _TargetCollection | None
    seen_names: dict[str, EarlierSkill]
    note: str
    prunes: bool
    dry_run: bool


def push_skills(
    *,
    actor: Actor,
    collection_name: str,
    found: Iterable[FoundSkill | PushedFolder],
    earlier: Mapping[str, EarlierSkill] | None = None,
    create: bool = False,
    note: str = "",
    prunes: bool = False,
    dry_run: bool = False,
) -> list[SkillPushResult]:
    """Propose each skill in order, each in its own transaction. A skill that is refused does not stop the others.

    If the push `prunes`, or the collection is managed, it says all that its sender wants. So it also closes their
    earlier pushes of the same skills. A dry run does all the same, and rolls each transaction back.
    """
    note = checked_note(note)
    home = _TargetCollection(actor, collection_name) if collection_name else None
    if home is None:
        actor.require(Scope.WRITE)
    elif not create or find_collection(actor, collection_name):
        home.collection = get_push_target(actor, collection_name)
    elif not (actor.has(Scope.WRITE) and may_create_collections(actor)):
        home.collection = home.create()  # This raises the refusal before any file is read.
    push = _Push(actor, home, dict(earlier or {}), note, prunes, dry_run)
    return [_push_one(push, item if isinstance(item, PushedFolder) else PushedFolder(item)) for item in found]


def get_push_target(actor: Actor, collection_name: str) -> Collection:
    collection = get_collection(actor, collection_name)
    actor.require(Scope.WRITE)
    require_role(actor, collection, Role.EDITOR)
    refuse_managed_elsewhere(actor, collection)
    return collection


@contextmanager
def rolled_back() -> Iterator[None]:
    """Open a transaction that leaves nothing: no row, no event, and no work for after its commit."""
    with transaction.atomic():
        with recorded():
            yield
        transaction.set_rollback(True)


def _push_one(push: _Push, folder: PushedFolder) -> SkillPushResult:
    found, home = folder.found, push.home.collection if push.home else None
    is_plugin = found.is_plugin or is_edit_of_plugin(found.files, home, folder.base.digest if folder.base else None)
    result = _push_as_found(push, replace(folder, found=replace(found, is_plugin=is_plugin)))
    return replace(result, kind=Kind.PLUGIN if is_plugin else Kind.SKILL)


def _push_as_found(push: _Push, folder: PushedFolder) -> SkillPushResult:
    name, found, home = None, folder.found, push.home
    try:
        with convert_format_errors():
            folder = replace(folder, found=_read_if_small(found))
            content = load_found(folder.found, settings.LIMITS)
            digest = content.digest
        name = content.name
        if first := push.seen_names.get(name):
            if first.digest == digest:
                return SkillPushResult(found.path, Outcome.UNCHANGED, [f"identical to {first.path}"], name, digest)
            message = f"the name {name} was taken first by {first.path}"
            return SkillPushResult(found.path, Outcome.REFUSED, [message], name)
        result = _preview(push, folder, content) if push.dry_run else _propose(push, folder, Candidate(content))
    except Refusal as refusal:
        if home and refusal is home.refusal:
            raise
        change = refusal.change if isinstance(refusal, EditsInConflict) else None
        return SkillPushResult(found.path, Outcome.REFUSED, [refusal.message], name, change=change)
    push.seen_names[name] = EarlierSkill(found.path, digest)
    if home and home.collection is None and folder.base is None and not push.dry_run:
        home.collection = get_collection(push.actor, home.name)
        return replace(result, created_collection=True)
    return result


def _read_if_small(found: FoundSkill) -> FoundSkill:
    """Hashing, lint, the scan and storing each read every file, and opening one in a ZIP is slow."""
    if len(found.files) > settings.LIMITS.skill_files or sum(file.size for file in found.files) > SMALL_BYTES:
        return found
    files = (tree.File.from_bytes(file.path, file.read(), file.executable) for file in found.files)
    return replace(found, files=tuple(files))


def _preview(push: _Push, folder: PushedFolder, content: SkillContent) -> SkillPushResult:
    candidate = Candidate(content)
    _ = candidate.scan  # On SQLite, every other writer would wait for a scan inside the transaction.
    with rolled_back():
        result = _propose(push, folder, candidate)
    return result.as_preview()


def _propose(push: _Push, folder: PushedFolder, candidate: Candidate) -> SkillPushResult:
    if folder.base:
        proposed, upload = _propose_on_base(push.actor, candidate, folder.base, push.note)
    elif push.home:
        proposed, upload = _propose_in_home(push.actor, candidate, push.home, push.note, folder.git_source)
        _remember_repair(folder.found, candidate.content, proposed)
    else:
        raise Invalid("Say which collection it goes in.")
    status, change = proposed.skill_status, proposed.change
    closed = _close_superseded(push, proposed)
    if upload.waiting and closed and not own_waiting_pushes(push.actor).filter(pk=upload.waiting.pk).exists():
        upload = replace(upload, waiting=None)
    messages = [message for message in proposed.messages if not (closed and message == OPENED_BESIDE)]
    name, digest = candidate.content.name, candidate.digest
    result = _with_effects(SkillPushResult(folder.found.path, proposed.outcome, messages, name, digest, change), upload)
    # If someone else archived it, the messages say so already.
    if change and proposed.is_waiting and status.state is State.ARCHIVED and not Gate(change, status).undone_archiver:
        result.effects.append(COMES_BACK)
    result.effects.extend(closed)
    return result


def _close_superseded(push: _Push, proposed: WriteResult) -> list[str]:
    """Close the sender's prune of a skill that is back and, if the push says all that they want, their other pushes."""
    skill = proposed.skill_status.skill
    if all(change == proposed.change for change in waiting_changes(skill.pk)):
        return []
    others = own_waiting_pushes(push.actor).filter(skill=skill)
    if proposed.change:
        others = others.exclude(pk=proposed.change.pk)
    if not (push.prunes or skill.home.managed_by_id):
        others = others.filter(kind=Change.Kind.ARCHIVE)
    return close_own_pushes(push.actor, skill, others, "A later push no longer asked for this.")


def close_own_pushes(actor: Actor, skill: Skill, changes: QuerySet[Change], reason: str) -> list[str]:
    """Close some of the actor's `own_waiting_pushes` of one skill. Return a message for each."""
    if not changes.exists():
        return []
    with recorded():
        status, closing = lock_skill(actor, skill.pk), list(changes)
        for change in closing:
            end_change(actor, Gate(change, status), Change.State.CLOSED, reason)
    kinds = ("to archive it" if change.kind == Change.Kind.ARCHIVE else "to its content" for change in closing)
    return [f"your waiting change {kind} is closed" for kind in kinds]


def _remember_repair(found: FoundSkill, content: SkillContent, proposed: WriteResult) -> None:
    """Store what a repaired folder became, since its digest is not that of any revision."""
    sent_digest = tree.digest(found.files)
    if sent_digest == content.digest or not Revision.objects.filter(pk=content.digest).exists():
        return
    row = RepairedFolder(
        skill=proposed.skill_status.skill,
        digest=sent_digest,
        folder_name=found.folder or found.file_stem,
        revision_id=content.digest,
        messages=[asdict(message) for message in content.messages],
    )
    fields = ["digest", "folder_name", "revision", "messages"]
    RepairedFolder.objects.bulk_create([row], update_conflicts=True, unique_fields=["skill"], update_fields=fields)


def _with_effects(result: SkillPushResult, upload: Upload) -> SkillPushResult:
    change, earlier = result.change, upload.waiting
    if change is None:
        effects = [*upload.messages, *([_STILL_WAITS] if earlier else [])]
        return replace(result, effects=effects, kept=upload.kept)
    is_update = earlier is not None and earlier == change and earlier.revision != change.revision
    previous_revision = earlier.revision if is_update and earlier else None
    files = file_effects(change, previous_revision)
    effects = [*upload.messages, *files.warnings]
    if earlier and previous_revision and change.approvals.filter(voided_at__gt=earlier.updated_at).exists():
        effects.append("the approvals of its earlier content no longer count")
    return replace(result, effects=effects, files=files, kept=upload.kept, updates_change=is_update)


def _propose_in_home(
    actor: Actor, candidate: Candidate, home: _TargetCollection, note: str, git_source: GitSource | None
) -> tuple[WriteResult, Upload]:
    for _ in range(MAX_ATTEMPTS):
        existing = find_skill_by_name(candidate.content.name)
        skill = existing if existing and existing.home == home.collection else None
        upload = plan_upload(actor, skill, candidate.content)
        if skill and skill.home.managed_by_id:
            status = get_skill_status_by_id(actor, skill.pk)
            for revision, message in taken_back_content(status).items():
                if revision.digest == upload.sent.digest:
                    return WriteResult(Outcome.UNCHANGED, status), replace(upload, messages=[*upload.messages, message])
        # No commit holds the edits that were kept from the waiting change.
        source = git_source if upload.content is upload.sent else None
        with suppress(OutdatedUpload):
            proposed = propose_full_content(
                actor=actor,
                content=upload.content,
                home=home.collection or home.create,
                note=note,
                provenance=Provenance(PUSH, upload=upload, git_source=source),
                new_scans=candidate.new_scans,
            )
            return proposed, upload
    raise too_many_attempts()


def _propose_on_base(actor: Actor, candidate: Candidate, base: SyncedRevision, note: str) -> tuple[WriteResult, Upload]:
    """Propose only what was edited since `base`, so that an outdated folder undoes nobody's work."""
    status = get_skill_status_by_id(actor, base.skill_id)
    require_home_role(actor, status, Role.EDITOR, Scope.WRITE)
    skill = status.skill
    revision = Revision.objects.filter(Q(versions__skill=skill) | Q(releases__skill=skill), pk=base.digest[:64]).first()
    if revision is None:
        text = f"{skill.name} has no version that this folder was synced from. Sync again."
        raise NotFound(text, "VERSION_NOT_FOUND")
    files, latest = candidate.content.files, revision_files(status.revision)
    as_plugin = candidate.content.kind is Kind.PLUGIN
    merged = merge_content(revision_files(revision), files, latest, shows_text=False, as_plugin=as_plugin)
    upload = plan_upload(actor, skill, merged)
    # A rollback repeats an earlier digest, and the folder may have been synced before it.
    seen_version = skill.versions.filter(revision=revision).order_by("number").values_list("number", flat=True).first()
    proposed = propose_edit(
        actor=actor,
        name=skill.name,
        edit=Edit(tree=upload.content.files, as_plugin=as_plugin),
        base_version=status.number,
        seen_version=seen_version or 0,
        note=note,
        provenance=Provenance(PUSH, upload=upload),
        new_scans=candidate.new_scans,
    )
    return proposed, upload
