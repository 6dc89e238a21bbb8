"""Works out what an upload proposes, and what it does to the skill's files.

An upload is the sender's own copy of a skill. That copy lacks any edits made to their waiting change since they last
sent it, and a lone SKILL.md lacks the other files too. Neither absence is a request to delete anything.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from apps.authoring.edits import Edit, FileEdit
from apps.authoring.events import CHANGE_EDITED
from apps.authoring.gate import PUSH
from apps.authoring.models import Change
from apps.authoring.selectors import changes
from apps.core.actor import Actor
from apps.core.errors import Conflict, Invalid
from apps.publishing.selectors import get_skill_status_by_id
from apps.publishing.status import SkillStatus, is_withdrawn
from apps.versioning.diff import by_path, compare
from apps.versioning.merge import merge_trees
from apps.versioning.models import Revision, Skill
from apps.versioning.names import find_skill_by_name
from apps.versioning.storage import revision_files
from skillnote.format.errors import printable
from skillnote.format.paths import SKILL_MD
from skillnote.format.repair import NameRepair
from skillnote.format.skill import SkillContent
from skillnote.format.tree import File

MAX_NAMED_PATHS = 50


class OutdatedUpload(Conflict):
    code = "STALE_BASE"


class EditsInConflict(Conflict):
    code = "MERGE_CONFLICT"

    def __init__(self, change: Change, paths: Sequence[str], advice: str) -> None:
        text = f"Your waiting change has edits to {list_paths(paths)} that this would overwrite, so it stays as it is."
        super().__init__(f"{text} {advice}")
        self.change = change


@dataclass(frozen=True)
class Upload:
    sent: SkillContent  # The whole skill as its sender has it.
    content: SkillContent  # `sent`, merged with the edits of their waiting change.
    messages: list[str] = field(default_factory=list)
    waiting: Change | None = None  # The change that it will update, as it was when the upload was planned.
    completed_from: int | None = None  # For a lone SKILL.md, the number of the latest version at the time.

    def fits(self, status: SkillStatus, waiting: Change | None) -> bool:
        """Return whether what this took from the skill and its change is still current. Call it under the lock."""
        is_as_sent = self.completed_from is None and self.content is self.sent
        if is_as_sent and not (waiting and is_edited_since_upload(waiting)):
            return True
        is_same_change = _change_digests(waiting) == _change_digests(self.waiting)
        return is_same_change and self.completed_from in (None, status.number)

    @property
    def kept(self) -> list[str]:
        """The paths where the proposed content differs from the sender's copy."""
        if self.completed_from is not None:
            return [file.path for file in self.content.files if file.path != SKILL_MD]
        return [diff.path for diff in compare(self.sent.files, self.content.files)]


def _change_digests(change: Change | None) -> tuple[str, str | None] | None:
    return (change.revision_id, change.last_upload_id) if change else None


def plan_upload(actor: Actor, skill: Skill | None, content: SkillContent) -> Upload:
    """Merge `content` with what the sender's copy lacks. The actor must be an editor of `skill`.

    Raise EditsInConflict instead of overwriting an edit.
    """
    if skill is None:
        return Upload(content, content)
    pushes = Change.objects.filter(skill=skill, state__in=Change.WAITING, origin=PUSH, author_id=actor.require_user())
    waiting = find_own_push(actor, list(pushes.select_related("revision").order_by("created_at")))
    status = get_skill_status_by_id(actor, skill.pk) if content.is_lone_file else None
    sent = with_other_files(actor, status, content, waiting) if status else content
    merged, messages = sent, list[str]()
    if waiting and is_edited_since_upload(waiting):
        advice = "Make your copy agree with the change, or close the change, and then upload it again."
        merged, messages = merge_waiting_edits(waiting, revision_files(waiting.last_upload), sent, advice)
    if status:
        messages += describe_kept_files(merged.files)
    return Upload(sent, merged, messages, waiting, status.number if status else None)


def find_own_push(actor: Actor, waiting: Sequence[Change]) -> Change | None:
    """Return the waiting push that a new push updates, like a branch. One with other participants is left alone."""
    for change in waiting:
        if change.origin != PUSH or change.author_id != actor.user_id or change.kind == Change.Kind.ARCHIVE:
            continue
        # Old changes have no `last_upload`. Their revision is known to be the upload only if they were never edited.
        is_known = change.last_upload_id is not None or not change.events().filter(kind=CHANGE_EDITED.kind).exists()
        if is_known and not change.participants.exclude(user_id=change.author_id).exists():
            return change
    return None


def is_edited_since_upload(change: Change) -> bool:
    return change.last_upload_id not in (None, change.revision_id)


def usable_last_upload(change: Change) -> Revision | None:
    """Return the change's last upload, unless it is withdrawn, as when a file that was edited away is purged."""
    return change.last_upload if change.last_upload and not is_withdrawn(change.last_upload) else None


def with_other_files(
    actor: Actor, status: SkillStatus, lone: SkillContent, waiting: Change | None = None
) -> SkillContent:
    """Complete a lone SKILL.md with the skill's other files. `waiting` is the push that it will update."""
    if waiting:
        files = revision_files(usable_last_upload(waiting) or waiting.revision)
        if waiting.base_version != status.number:
            rebased = merge_trees(revision_files(waiting.base_revision), files, revision_files(status.revision))
            files = files if set(rebased.conflicts) - {SKILL_MD} else rebased.files
    elif status.revision:
        files = revision_files(status.revision)
    else:  # The skill was never live, so take the files of a waiting change, and prefer the actor's own.
        proposals = changes(actor, Change.WAITING).filter(skill=status.skill, kind__in=Change.WITH_CONTENT)
        change = proposals.filter(author_id=actor.require_user()).last() or proposals.last()
        files = revision_files(change.revision if change else None)
    whole = Edit(files={SKILL_MD: FileEdit(by_path(lone.files)[SKILL_MD])}).apply(files)
    return replace(whole, messages=lone.messages, name_repair=lone.name_repair)


def merge_waiting_edits(
    change: Change, last_sent: Sequence[File], sent: SkillContent, advice: str
) -> tuple[SkillContent, list[str]]:
    """Merge into `sent` the edits made to `change` since `last_sent`. Also return a message naming their files."""
    merge = merge_trees(last_sent, sent.files, revision_files(change.revision))
    if merge.conflicts:
        raise EditsInConflict(change, merge.conflicts, advice)
    kept = [diff.path for diff in compare(sent.files, merge.files)]
    if not kept:
        return sent, []
    try:
        merged = replace(Edit(tree=merge.files, as_plugin=bool(sent.manifest)).apply(), messages=sent.messages)
    # Each side is a valid skill, but the merge may not be: both may have added the same key.
    except Invalid as refusal:
        raise EditsInConflict(change, kept, advice) from refusal
    return merged, [f"kept the edits that your waiting change has to {list_paths(kept)}"]


def describe_kept_files(files: Sequence[File]) -> list[str]:
    others = [file.path for file in files if file.path != SKILL_MD]
    return [f"only {SKILL_MD} was sent, so the skill keeps {list_paths(others)}"] if others else []


@dataclass(frozen=True)
class FileEffects:
    """The paths that a change adds, changes and removes."""

    added: list[str] = field(default_factory=list)
    changed: list[str] = field(default_factory=list)
    removed: list[str] = field(default_factory=list)
    no_longer_executable: list[str] = field(default_factory=list)

    @property
    def summary(self) -> list[str]:
        gains = {"it adds": self.added, "it changes": self.changed}
        return [f"{what} {list_paths(paths)}" for what, paths in gains.items() if paths]

    @property
    def warnings(self) -> list[str]:
        """The losses, which the sender may not have meant, because they follow from what their copy lacks."""
        losses = {"it deletes": self.removed, "it takes the executable bit from": self.no_longer_executable}
        return [f"{what} {list_paths(paths)}" for what, paths in losses.items() if paths]


def file_effects(change: Change | None, previous_revision: Revision | None = None) -> FileEffects:
    """Compare the change with its base. Also report what it loses of `previous_revision`, its content until now."""
    if change is None:
        return FileEffects()
    files = revision_files(change.revision)
    diffs = compare(revision_files(change.base_revision), files)
    both = [*diffs, *(compare(revision_files(previous_revision), files) if previous_revision else ())]
    return FileEffects(
        added=sorted(diff.path for diff in diffs if not diff.old),
        changed=[diff.path for diff in diffs if diff.old and diff.new],
        removed=sorted({diff.path for diff in both if not diff.new}),
        no_longer_executable=sorted(
            {diff.path for diff in both if diff.new and diff.was_executable and not diff.is_executable}
        ),
    )


def list_paths(paths: Sequence[str]) -> str:
    more = len(paths) - MAX_NAMED_PATHS
    return ", ".join(paths[:MAX_NAMED_PATHS]) + (f" and {more:,} more" if more > 0 else "")


def refuse_name_repair_clash(skill: Skill, repair: NameRepair | None, content_digest: str) -> None:
    """Raise Conflict if `repair` gave the content the name of `skill`, unless the skill got its name that way.

    A repaired name must not land on another skill: `C++ review` and `C# review` are both repaired to `c-review`.
    """
    if repair is None or find_skill_by_name(repair.written) == skill:  # An import can keep `db_migrate` as an old name.
        return
    changes = skill.changes.filter(state__in=(*Change.WAITING, Change.State.APPROVED))
    earlier = list(changes.values_list("revision_id", "messages"))
    if earlier and not any(digest == content_digest or repair.is_among(messages) for digest, messages in earlier):
        given = f'The name "{repair.written}"' if repair.written else "The missing name"
        text = f"{given} would be repaired to {repair.name}, which another skill has."
        advice = f"To update that skill, write `name: {repair.name}`; otherwise choose another name."
        raise Conflict(printable(f"{text} {advice}"), "SKILL_SLUG_EXISTS")
