"""Content on its way to a change. An `Edit` produces it, and a `Candidate` lints and scans it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import repeat

from django.conf import settings
from django.utils.functional import cached_property

from apps.authoring.checks import CheckResult
from apps.authoring.checks.scan import run_scan, stored_file_scans
from apps.authoring.quota import require_room, store_files
from apps.core.actor import Actor
from apps.core.errors import Conflict, Invalid, convert_format_errors
from apps.core.idempotency import outside_keyed_transaction
from apps.versioning.diff import by_path, read_text
from apps.versioning.merge import merge_trees
from apps.versioning.models import Revision
from apps.versioning.storage import revision_files
from skillnote.evals.lint import lint_suite
from skillnote.format.document import BLANK_DOCUMENT
from skillnote.format.errors import Message
from skillnote.format.frontmatter import parse_frontmatter
from skillnote.format.json_text import with_json_value
from skillnote.format.limits import MIB
from skillnote.format.lint import lint
from skillnote.format.manifest import manifest_files, read_manifest
from skillnote.format.paths import SKILL_MD, compose_unicode, repair_name
from skillnote.format.repair import repair
from skillnote.format.scan import FileScan
from skillnote.format.skill import SkillContent, load_files
from skillnote.format.tree import File

MAX_NAMED_CONFLICTS = 10
SMALL_BYTES = 2 * MIB  # A skill up to this size may be held in memory, and stored inside its transaction.
_MAX_MESSAGES = 200
# An attempt fails only because another write succeeded, so this is how many writers a skill may have at once.
MAX_ATTEMPTS = 100


@dataclass(frozen=True)
class FileEdit:
    """An edit to one file. None leaves the content, or the executable bit, as it is."""

    content: File | None = None
    executable: bool | None = None


@dataclass(frozen=True)
class Edit:
    """An edit that can be applied to whichever version turns out to be the latest.

    A field that is None is left as it is. In `files`, a path that maps to None is removed.
    """

    tree: Sequence[File] | None = None
    files: Mapping[str, FileEdit | None] = field(default_factory=dict)
    name: str | None = None
    description: str | None = None
    body: str | None = None
    extra_frontmatter: str | None = None
    as_plugin: bool = False  # See `load_files`.

    @property
    def replaces_text(self) -> bool:
        """Whether the edit carries whole texts, which may have been copied from an older version."""
        return self.tree is not None or self.body is not None or any(e and e.content for e in self.files.values())

    def apply(self, base: Sequence[File] = ()) -> SkillContent:
        files = by_path(base if self.tree is None else self.tree)
        for given_path, edit in self.files.items():
            _edit_file(files, compose_unicode(given_path), edit)
        with convert_format_errors():
            if self.as_plugin:
                files |= by_path(self._manifests_with_fields(list(files.values())))
            elif (self.name, self.description, self.body, self.extra_frontmatter) != (None,) * 4:
                files[SKILL_MD] = self._with_fields(files.get(SKILL_MD))
            return load_files(list(files.values()), settings.LIMITS, as_plugin=self.as_plugin)

    def apply_to(self, revision: Revision | None) -> SkillContent:
        """Apply the edit to a stored revision. A plugin stays a plugin, even if it has a SKILL.md at its top."""
        as_plugin = self.as_plugin or (revision is not None and revision.is_plugin)
        return replace(self, as_plugin=as_plugin).apply(revision_files(revision))

    def _manifests_with_fields(self, files: Sequence[File]) -> list[File]:
        """Return the manifests that the name and the description alter. Agents differ in which one they read."""
        if self.body or self.extra_frontmatter:
            raise Invalid("A plugin has no text or frontmatter of its own. Edit its files instead.")
        if self.name is None and self.description is None:
            return []
        name = self.name and (repair_name(self.name) or self.name)
        given = {"name": name, "description": self.description and self.description.strip()}
        edited = []
        for file in manifest_files(files):
            values, text = read_manifest(file, settings.LIMITS).values, file.read().decode()
            for key, value in given.items():
                if value is not None and value != (values.get(key) or ""):
                    text = with_json_value(text, key, value)
            edited.append(File.from_bytes(file.path, text.encode(), file.executable))
        return edited

    def _with_fields(self, source: File | None) -> File:
        limits = settings.LIMITS
        document = BLANK_DOCUMENT
        if source:
            limits.check("skill_md_bytes", source.size, "the file is too large", SKILL_MD)
            document = repair(source.read(), self.name or "", limits).document
        values = parse_frontmatter(document.head, limits).values
        if self.description is not None:
            limits.check("description_chars", len(self.description.strip()), "the description is too long")
        for key, value in (("name", self.name), ("description", self.description)):
            present = values.get(key)
            if value is not None and not (isinstance(present, str) and present.strip() == value.strip()):
                document = document.with_text_value(key, value.strip(), limits)
        if self.extra_frontmatter is not None:
            document = document.with_extra(self.extra_frontmatter, limits)
        if self.body is not None:
            document = document.with_body(self.body)
        return File.from_bytes(SKILL_MD, document.text.encode(), bool(source and source.executable))


def _edit_file(files: dict[str, File], path: str, edit: FileEdit | None) -> None:
    present = files.get(path)
    source = (edit.content or present) if edit else present
    if source is None:
        raise Invalid(f"The skill has no file {path}.", path=path)
    if edit is None:
        del files[path]
    else:
        was_executable = bool(present and present.executable)
        files[path] = source.moved(path).with_mode(was_executable if edit.executable is None else edit.executable)


def merge_content(
    base: Sequence[File],
    ours: Sequence[File],
    theirs: Sequence[File],
    shows_text: bool,
    resolutions: Mapping[str, FileEdit | None] | None = None,
    as_plugin: bool = False,
) -> SkillContent:
    """Merge our work onto theirs. Raise Conflict, with each file's text between markers, if any is unresolved."""
    merge, resolutions = merge_trees(base, ours, theirs), dict(resolutions or {})
    for conflict in merge.details:
        if conflict.other_path in resolutions:  # The file takes the name that the latest version gave it.
            resolutions.setdefault(conflict.path, None)
    other_paths = {conflict.other_path for conflict in merge.details if conflict.other_path}
    if not_in_conflict := set(resolutions) - {*merge.conflicts, *other_paths}:
        raise Invalid(f"{min(not_in_conflict)} has no conflict to resolve.")
    if unresolved := [conflict for conflict in merge.details if conflict.path not in resolutions]:
        texts = {conflict.path: read_text(conflict.shown) if shows_text else None for conflict in unresolved}
        summaries = [conflict.summary for conflict in unresolved[:MAX_NAMED_CONFLICTS]]
        if len(unresolved) > MAX_NAMED_CONFLICTS:
            summaries.append(f"There are {len(unresolved)} conflicts in all.")
        message = f"It conflicts with the latest version. {' '.join(summaries)}"
        raise Conflict(message, "MERGE_CONFLICT", conflicts=texts)
    files = by_path(merge.files_to_resolve)
    for conflict in merge.details:
        if conflict.other_path in resolutions:
            files[conflict.other_path] = conflict.shown.moved(conflict.other_path)
    return Edit(tree=list(files.values()), files=resolutions, as_plugin=as_plugin).apply()


def lint_messages(content: SkillContent) -> list[Message]:
    """Return what was repaired in the skill, and what lint says about it and its eval suite."""
    return [*content.messages, *lint(content), *lint_suite(content)]


@dataclass(frozen=True)
class Candidate:
    """Content for a change, whose hashing, lint and scan are each done once. Call `prepare` before taking any lock."""

    content: SkillContent
    new_scans: dict[str, FileScan] = field(default_factory=dict)  # The file scans that are not stored yet, by SHA-256.

    # This is Django's `cached_property`. Before Python 3.12 the standard one has a single lock for all instances, so a
    # long scan would hold up every other.
    @cached_property
    def digest(self) -> str:
        with convert_format_errors():  # This is the first read of every file, so a damaged ZIP fails here.
            return self.content.digest

    @cached_property
    def messages(self) -> list[str]:
        messages = [str(message) for message in lint_messages(self.content)]
        if len(messages) > _MAX_MESSAGES:
            messages[_MAX_MESSAGES:] = [f"and {len(messages) - _MAX_MESSAGES} more messages"]
        return messages

    @cached_property
    def scan(self) -> CheckResult:
        known = stored_file_scans(file.sha256 for file in self.content.files) | self.new_scans
        result, scans = run_scan(self.content, known)
        self.new_scans.update(scans)
        return result

    def prepare(self, actor: Actor) -> None:
        """Do the slow work, and store large content.

        Small content is stored later in the action's transaction, so that a refusal leaves nothing behind.
        """
        is_large = self.content.size > SMALL_BYTES
        with outside_keyed_transaction():
            _ = self.digest
            if is_large:
                require_room(actor, self.content.files)  # Refuse before the slow scan.
            _ = self.messages, self.scan
            if is_large:
                store_files(actor, self.content.files)


def attempts() -> Iterator[dict[str, FileScan]]:
    """Yield once for each attempt at work that is prepared before a lock, and redone if its inputs have moved.

    Every attempt gets the same dict to use as its candidate's `new_scans`, so that no file is scanned twice.
    """
    return repeat({}, MAX_ATTEMPTS)


def too_many_attempts() -> Conflict:
    return Conflict("Others keep changing this skill at the same moment. Try again.", "STALE_BASE")
