"""Reading drafts: the base that a draft is laid over, the files that it may use, and what its owner may see of it.

An author can still read their draft after losing the role that they wrote it under. But a draft holds whole files, and
so also text of the skill that it edits. If they may no longer read that text, it is left out, and only what they added
is shown.
"""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from uuid import UUID

from django.conf import settings
from django.core.signing import BadSignature, Signer
from django.db.models import Count, F, Q, QuerySet

from apps.access.models import Role
from apps.access.policy import effective_policy, site_default
from apps.access.selectors import collections_for, find_collection, has_role
from apps.authoring.edits import FileEdit
from apps.authoring.events import CHANGE_FILES_DELETED
from apps.authoring.gate import Gate
from apps.authoring.kinds import makes_plugin
from apps.authoring.models import Change, Draft, DraftFile
from apps.authoring.selectors import changes, draft_files, drafts, get_change, publishes_at_once
from apps.core.actor import Actor, Scope
from apps.core.errors import Conflict, Forbidden, NotFound
from apps.publishing.models import Version
from apps.publishing.pilots.rules import describe_newer_base
from apps.publishing.selectors import get_skill_status, get_skill_status_by_id, get_version, require_home_role
from apps.publishing.status import SkillStatus, State
from apps.versioning.diff import by_path, compare, read_text, split_lines
from apps.versioning.models import Blob, Revision
from apps.versioning.storage import read_small_blobs, revision_files, stored_files
from skillnote.format.errors import FormatError, printable
from skillnote.format.limits import MIB
from skillnote.format.manifest import MANIFEST_PATHS, find_manifest, read_manifest
from skillnote.format.paths import SKILL_MD, repair_name
from skillnote.format.tree import File

Overlay = Mapping[str, FileEdit | None]

_NAMING_PATHS = (SKILL_MD, *MANIFEST_PATHS)
_NAME_LINE = re.compile(r"""^name:[ \t]*["']?([^"'\r\n]{0,64})""", re.M)
OMITTED = "[…]"
_WORD = re.compile(r"\w+")
_EDGE = ""  # Marks the start or the end of a line in a list of its words.


@dataclass(frozen=True)
class DraftBase:
    """What a draft is laid over: a version of a skill, one revision of a change, or nothing for a new skill."""

    skill_status: SkillStatus | None = None
    revision: Revision | None = None
    version: int = 0
    gate: Gate | None = None
    # The draft is a plugin though its base is none. Its files cannot tell, if they have a SKILL.md at their top.
    as_plugin: bool = False

    @cached_property
    def files(self) -> list[File]:
        return revision_files(self.revision)

    @property
    def is_plugin(self) -> bool:
        return self.as_plugin or (self.revision is not None and self.revision.is_plugin)

    @property
    def news(self) -> str:
        """A sentence on what has happened to the base since the draft began, or an empty string."""
        if self.gate is None:
            status = self.skill_status
            if status is None or status.number == self.version:
                return ""
            return f"{describe_newer_base(status, self.version)} meanwhile."
        if not self.gate.change.is_waiting:
            return f"The change was {self.gate.change.state} meanwhile."
        return "The change was edited meanwhile." if self.gate.change.revision != self.revision else ""

    def with_overlay(self, overlay: Overlay) -> list[File]:
        """Return the files with `overlay` applied, whether or not they make a valid skill."""
        files = by_path(self.files)
        for path, edit in overlay.items():
            present = files.pop(path, None)
            if edit and (source := edit.content or present):
                executable = bool(present and present.executable) if edit.executable is None else edit.executable
                files[path] = source.moved(path).with_mode(executable)
        return list(files.values())

    def main_path(self, files: Sequence[File]) -> str:
        """Return the file that names a draft with these files: its manifest if it is a plugin, or else SKILL.md."""
        paths = {file.path for file in files}
        return (find_manifest(paths) if self.is_plugin or SKILL_MD not in paths else None) or SKILL_MD

    def overlay_for(self, files: Sequence[File]) -> Overlay:
        """Return the smallest overlay that turns the base's files into `files`."""
        return {
            diff.path: FileEdit(diff.new, diff.new.executable) if diff.new else None
            for diff in compare(self.files, files)
        }


def base_from_version(actor: Actor, status: SkillStatus, version: int | None = None) -> DraftBase:
    require_home_role(actor, status, Role.EDITOR, Scope.WRITE)
    found_version = get_version(actor, status, version or status.number)
    return DraftBase(status, found_version.revision, found_version.number)


def base_from_change(actor: Actor, change_id: UUID, digest: str = "") -> DraftBase:
    gate = get_change(actor, change_id)
    require_home_role(actor, gate.skill_status, Role.EDITOR, Scope.WRITE)
    if digest in ("", gate.change.revision_id):
        return DraftBase(gate.skill_status, gate.change.revision, gate=gate)
    # Every revision that a change has held has a scan result on that change.
    if not gate.change.checks.filter(digest=digest).exists():
        raise NotFound("The change never had that digest.", "CHANGE_NOT_FOUND")
    return DraftBase(gate.skill_status, Revision.objects.get(pk=digest), gate=gate)


def find_draft_base(
    actor: Actor, skill_id: UUID | None, version: int | None, change_id: UUID | None, digest: str
) -> DraftBase:
    if change_id:
        return base_from_change(actor, change_id, digest)
    return base_from_version(actor, get_skill_status_by_id(actor, skill_id), version) if skill_id else DraftBase()


def get_draft_base(actor: Actor, draft: Draft) -> DraftBase:
    if not may_edit_draft(actor, draft):
        text = "You are no longer an editor of this skill. You can still read, copy and discard what you typed."
        raise Forbidden(text, "ROLE_REQUIRED")
    base = find_draft_base(actor, draft.skill_id, draft.base_version, draft.change_id, draft.base_revision_id or "")
    return replace(base, as_plugin=draft.as_plugin)


def may_edit_draft(actor: Actor, draft: Draft) -> bool:
    """The owner can always edit a draft of a new skill, since they can choose another collection for it."""
    return draft.skill is None or has_role(actor, draft.skill.home, Role.EDITOR)


def find_editable_base(actor: Actor, name: str) -> DraftBase | None:
    """Return what `actor` would edit of the skill that has `name`: its latest version, or else its first change."""
    try:
        status = get_skill_status(actor, name)
    except NotFound:
        return None
    if not status.holds(Role.EDITOR) or status.state is State.ARCHIVED:
        return None
    if status.latest:
        return base_from_version(actor, status)
    first = changes(actor, Change.WAITING).filter(skill=status.skill, kind=Change.Kind.CONTENT).first()
    return base_from_change(actor, first.pk) if first else None


def find_base_with_same_name(actor: Actor, draft: Draft) -> DraftBase | None:
    """For the draft of a new skill, return the base of the skill that has its name, if `actor` can edit that."""
    if draft.skill:
        return None
    return find_editable_base(actor, repair_name(draft_names(actor, [draft])[draft.pk]))


def can_reopen(gate: Gate) -> bool:
    """Return whether the actor whom `gate` was fetched for can edit the files of a rejected or closed change."""
    change = gate.change
    had_content = change.state in (Change.State.REJECTED, Change.State.CLOSED) and change.kind in Change.WITH_CONTENT
    deletions = change.events().filter(kind=CHANGE_FILES_DELETED.kind)
    return had_content and gate.skill_status.holds(Role.EDITOR) and not deletions.exists()


def reopen_change(actor: Actor, gate: Gate) -> tuple[DraftBase, Overlay]:
    """Return an ended change as an overlay on the version that it was based on. Purged files are left out."""
    change = gate.change
    if not can_reopen(gate):
        raise Conflict(f"This change was {change.state}, and has no files left to edit.")
    base = base_from_version(actor, gate.skill_status, change.base_version) if change.base_version else DraftBase()
    purged = set(change.revision.files.exclude(blob__purged_at=None).values_list("path", flat=True))
    overlay = base.overlay_for(revision_files(change.revision))
    kept = {path: edit for path, edit in overlay.items() if path not in purged}
    return replace(base, as_plugin=makes_plugin(change)), kept


def started_drafts(actor: Actor) -> QuerySet[Draft]:
    """Return the drafts that differ from their base or have a note, each annotated with `file_count`."""
    has_note = ~Q(note="") & (Q(change=None) | ~Q(note=F("change__note")))
    return drafts(actor).annotate(file_count=Count("files")).filter(Q(file_count__gt=0) | has_note)


def draft_names(actor: Actor, own_drafts: Sequence[Draft]) -> dict[UUID, str]:
    """Return a name for each draft. A draft of a new skill has the name that its frontmatter gives so far."""
    unnamed = [draft for draft in own_drafts if draft.skill is None]
    rows = DraftFile.objects.filter(draft__in=unnamed, draft__owner_id=actor.require_user(), blob__size__lte=MIB)
    naming = rows.filter(path__in=_NAMING_PATHS).values_list("draft_id", "path", "blob_id")
    best_last = sorted(naming, key=lambda row: -_NAMING_PATHS.index(row[1]))
    sources = {draft_id: (path, sha256) for draft_id, path, sha256 in best_last}
    texts = read_small_blobs(sha256 for _, sha256 in sources.values())
    names = {draft_id: _written_name(path, texts[sha256]) for draft_id, (path, sha256) in sources.items()}
    return {draft.pk: draft.skill.name if draft.skill else names.get(draft.pk, "") for draft in own_drafts}


def _written_name(path: str, content: bytes) -> str:
    if path == SKILL_MD:
        match = _NAME_LINE.search(content.decode(errors="replace"))
        return match[1] if match else ""
    try:
        return printable(read_manifest(File.from_bytes(path, content), settings.LIMITS).name[:64])
    except FormatError:
        return ""


def draft_home_name(actor: Actor, draft: Draft) -> str:
    """Return the draft's collection, or an empty string if none is chosen, or it is deleted or no longer visible."""
    home = draft.skill.home if draft.skill else draft.collection
    if home is None:
        return draft.home_name
    return home.name if has_role(actor, home, Role.READER) else ""


def goes_live_unreviewed(actor: Actor, base: DraftBase, home_name: str) -> bool:
    """Return whether a clean edit of `base` would go live without waiting. `home_name` is for a new skill."""
    if base.gate and (base.gate.change.needs_person or base.gate.undo_warning or base.gate.needs_rebase):
        return False
    if base.skill_status:
        return publishes_at_once(actor, base.skill_status)
    home = find_collection(actor, home_name)
    return (effective_policy(home) if home else site_default()).needs_no_review


def sign_file_receipt(actor: Actor, base: DraftBase, file: File) -> str:
    """Return proof that `actor` has had `file` in a draft of this skill. A bare hash only names the base's files."""
    return _signer(actor, base).sign(file.sha256)


def resolve_file_sources(actor: Actor, base: DraftBase, sources: Collection[str]) -> dict[str, File]:
    """Return the file for each source, which is a receipt or the hash of a base's file. Skip those no longer stored."""
    from_base = {file.sha256: file for file in base.files if file.sha256 in sources}
    signer, receipts = _signer(actor, base), {}
    for source in set(sources) - set(from_base):
        with suppress(BadSignature):
            receipts[signer.unsign(source)] = source
    sizes = Blob.objects.filter(pk__in=list(receipts), purged_at=None).values_list("pk", "size")
    stored = stored_files([("", False, sha256, size) for sha256, size in sizes])
    return from_base | {receipts[file.sha256]: file for file in stored}


def _signer(actor: Actor, base: DraftBase) -> Signer:
    return Signer(salt=f"draft-file:{actor.user_id}:{base.skill_status.skill.pk if base.skill_status else ''}")


@dataclass(frozen=True)
class DraftSummary:
    """A row in the list of drafts. A name is empty if the owner may no longer see it."""

    draft: Draft
    name: str
    home_name: str
    is_editable: bool


@dataclass(frozen=True)
class ReadableDraft:
    overlay: Overlay
    note: str
    base: DraftBase | None  # None if the owner may no longer read it. The overlay then holds only what they added.

    @property
    def changed_files(self) -> list[File]:
        return DraftBase().with_overlay(self.overlay)

    @property
    def all_files(self) -> list[File]:
        return (self.base or DraftBase()).with_overlay(self.overlay)


def summarise_drafts(actor: Actor, own_drafts: Sequence[Draft]) -> list[DraftSummary]:
    homes = [draft.skill.home if draft.skill else draft.collection for draft in own_drafts]
    ids, names = {home.pk for home in homes if home}, draft_names(actor, own_drafts)
    visible, editable = (
        set(collections_for(actor, role).filter(pk__in=ids).values_list("pk", flat=True))
        for role in (Role.READER, Role.EDITOR)
    )
    summaries = []
    for draft, home in zip(own_drafts, homes, strict=True):
        is_editable = draft.skill is None or draft.skill.home_id in editable
        name = names[draft.pk] if is_editable or _visible_skill_status(actor, draft) else ""
        home_name = draft.home_name if home is None else home.name if home.pk in visible else ""
        summaries.append(DraftSummary(draft, name, home_name, is_editable))
    return summaries


def read_draft(actor: Actor, draft: Draft) -> ReadableDraft:
    """Return what `actor` may read of their own draft, which must come from a selector."""
    overlay, revision = draft_files(actor, draft), draft.base_revision
    if revision is None and draft.skill_id and draft.base_version:
        revision = Version.objects.get(skill_id=draft.skill_id, number=draft.base_version).revision
    if may_edit_draft(actor, draft) or _may_read_base(actor, draft):
        return ReadableDraft(overlay, draft.note, DraftBase(revision=revision))
    note = "" if draft.change and draft.change.note == draft.note else draft.note
    return ReadableDraft(_authors_additions(revision_files(revision), overlay), note, None)


def _visible_skill_status(actor: Actor, draft: Draft) -> SkillStatus | None:
    with suppress(NotFound):
        return get_skill_status_by_id(actor, draft.skill_id) if draft.skill_id else None
    return None


def _may_read_base(actor: Actor, draft: Draft) -> bool:
    status = None if draft.change_id else _visible_skill_status(actor, draft)
    if status is None or status.state is not State.LIVE:
        return False
    try:
        get_version(actor, status, draft.base_version)
    except NotFound:
        return False
    return True


def _authors_additions(base: Sequence[File], overlay: Overlay) -> Overlay:
    """Return the lines of `overlay` that are not in `base`, without the phrases that an edited line has kept."""
    stored, before = {file.sha256 for file in base}, by_path(base)
    own = [file for file in DraftBase().with_overlay(overlay) if file.sha256 not in stored]
    texts = {file.path: read_text(file) for file in own}
    # A renamed file has a removal in the overlay, so this covers its old text too.
    old_lines = {line for path in overlay if path in before for line in _lines(read_text(before[path]))}
    replaced = old_lines - {line for text in texts.values() for line in _lines(text)}
    phrases = {phrase for line in replaced for phrase in _phrases(_WORD.findall(line))}
    additions: dict[str, FileEdit | None] = {}
    for file in own:
        text = texts[file.path]
        if text is None:
            additions[file.path] = FileEdit(file, file.executable)
        elif typed := _without_base_text(text, old_lines, phrases):
            additions[file.path] = FileEdit(File.from_bytes(file.path, typed.encode()), file.executable)
    return additions


def _lines(text: str | None) -> set[str]:
    return {line.strip() for line in split_lines(text or "")}


def _phrases(words: list[str]) -> Iterator[tuple[str, ...]]:
    """Yield every three consecutive words. Fewer would match words that the author merely happened to use too."""
    padded = [_EDGE, *words, _EDGE]
    size = 2 if len(words) == 1 else 3
    return (tuple(padded[start : start + size]) for start in range(len(words) + 3 - size) if words)


def _without_base_text(text: str, old_lines: set[str], phrases: set[tuple[str, ...]]) -> str:
    """Replace the base's lines and phrases by OMITTED. Return an empty string if the author wrote none of the text."""
    kept: list[str] = []
    for line in split_lines(text):
        # A line without a word, such as a code fence or a blank line, reveals nothing.
        is_old = line.strip() in old_lines and _WORD.search(line)
        shown = f"{OMITTED}\n" if is_old else _without_phrases(line, phrases)
        is_filler = not _WORD.search(shown) and (is_old or line.strip() in old_lines)
        if not (is_filler and kept and kept[-1] == f"{OMITTED}\n"):
            kept.append(shown)
    has_own = any(line.strip() not in ("", OMITTED) and line.strip() not in old_lines for line in kept)
    return "".join(kept) if has_own else ""


def _without_phrases(line: str, phrases: set[tuple[str, ...]]) -> str:
    words = list(_WORD.finditer(line))
    padded = [_EDGE, *(word[0] for word in words), _EDGE]
    hidden = {
        index - 1
        for size in (2, 3)
        for start in range(len(padded) + 1 - size)
        if tuple(padded[start : start + size]) in phrases
        for index in range(start, start + size)
        if padded[index]
    }
    parts, position = [], 0
    for index in sorted(hidden):
        if index - 1 not in hidden:
            parts += [line[position : words[index].start()], OMITTED]
        position = words[index].end()
    return "".join([*parts, line[position:]])
