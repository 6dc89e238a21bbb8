"""Load a fetched skill as a push would, rename it, and merge it with local edits."""

import hashlib
import posixpath
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache

from django.conf import settings

from apps.authoring.edits import Edit
from apps.core.errors import Conflict, Invalid, Refusal, convert_format_errors
from apps.imports.fetch.listing import FetchedSkill
from apps.versioning.diff import by_path
from apps.versioning.merge import CONFLICT_MARK, merge_text, merge_trees
from skillnote.format import tree
from skillnote.format.document import BLANK_DOCUMENT, Document, split_document
from skillnote.format.errors import FormatError, Message, printable
from skillnote.format.limits import Limits
from skillnote.format.manifest import manifest_files
from skillnote.format.paths import MAX_NAME_CHARS, SKILL_MD
from skillnote.format.repair import NameRepair
from skillnote.format.scan import RULES_VERSION
from skillnote.format.skill import Kind, SkillContent, load_found
from skillnote.format.tree import File

PLUGIN_KEEPS_NAME = "a plugin keeps its name, since its files are never rewritten"
_HEAD_CONFLICT = "Both sides changed the frontmatter, and ours is kept above. Edit it, then delete this block:"


@dataclass(frozen=True)
class SkillSummary:
    """What is kept in memory of each of thousands of skills. An invalid one has no `digest`, and has a `reason`."""

    item: FetchedSkill
    name: str
    description: str = ""
    digest: str = ""
    nameless_hash: str = ""  # This hashes the content without the name. It is stored as `likeness`.
    reason: str = ""
    name_repair: NameRepair | None = None
    fingerprint: str = ""

    @property
    def path(self) -> str:
        return self.item.path

    @property
    def kind(self) -> Kind:
        return Kind.PLUGIN if self.item.found.is_plugin else Kind.SKILL


def load_content(item: FetchedSkill) -> SkillContent:
    with convert_format_errors():
        content = load_found(item.found, settings.LIMITS)
        _ = content.digest  # This reads every file, so a damaged archive fails here.
    return content


def with_sibling_notices(item: FetchedSkill, content: SkillContent) -> SkillContent:
    notices = item.siblings.notices(content, item.path, item.plugin_name) if item.siblings else []
    return replace(content, messages=(*content.messages, *notices)) if notices else content


def fingerprint(item: FetchedSkill) -> str:
    """Return a hash of all that decides what `item` loads as, or "" if it cannot be read. Nothing is parsed.

    The files include the copies of what the skill links to outside its folder.
    """
    found = item.found
    try:
        facts = [item.path, item.url, found.folder, found.file_stem, found.is_plugin, tree.digest(found.files)]
    except FormatError:
        return ""
    return "" if found.error else hashlib.sha256(f"{reading_rules()} {facts!a}".encode()).hexdigest()


def reading_rules() -> str:
    """Return a text that changes with the code and the limits by which skills are found, repaired and refused."""
    return f"{RULES_VERSION} {_hash_limits(settings.LIMITS)}"


@cache
def _hash_limits(limits: Limits) -> str:
    return hashlib.sha256(repr(limits).encode()).hexdigest()[:16]


def summarize_skill(item: FetchedSkill) -> tuple[SkillSummary, SkillContent | None]:
    try:
        content = load_content(item)
    except Refusal as refusal:
        name = item.found.folder or item.found.file_stem or posixpath.basename(item.path).removesuffix(":")
        return SkillSummary(item, printable(name)[:MAX_NAME_CHARS], reason=refusal.message), None
    other_files = tree.digest(file for file in content.files if file.path != SKILL_MD)
    nameless_hash = hashlib.sha256(f"{other_files}{content.description}{content.document.body}".encode()).hexdigest()
    summary = SkillSummary(item, content.name, content.description, content.digest, nameless_hash)
    return replace(summary, name_repair=content.name_repair, fingerprint=fingerprint(item)), content


def rename_content(content: SkillContent, name: str) -> SkillContent:
    if name in ("", content.name):
        return content
    if content.kind is Kind.PLUGIN:
        raise Conflict(f"It would be named {name} here, but {PLUGIN_KEEPS_NAME}.")
    message = Message("renamed", f"named {name} here, and {content.name} upstream", SKILL_MD)
    renamed = Edit(name=name).apply(content.files)
    return replace(renamed, messages=(*content.messages, message), is_lone_file=content.is_lone_file)


def merge_content(
    base: Sequence[File], upstream: Sequence[File], ours: Sequence[File], kind: Kind = Kind.SKILL
) -> tuple[SkillContent, list[str]]:
    """Return a three-way merge and its conflicting paths. Frontmatter conflicts go in the body, to stay valid."""
    merge = merge_trees(base, upstream, ours)
    files = by_path(merge.files)
    if kind is Kind.PLUGIN:
        return _merged_plugin(files, upstream, merge.conflicts)
    if CONFLICT_MARK not in _skill_document(merge.files).head:
        try:
            return Edit(tree=merge.files).apply(), merge.conflicts
        except Invalid as refusal:
            if refusal.details.get("path") != SKILL_MD:
                raise
    base_md, upstream_md, our_md = map(_skill_document, (base, upstream, ours))
    head, is_clean = merge_text(base_md.head, upstream_md.head, our_md.head)
    if is_clean:  # The lines merge cleanly but are not valid YAML, so force a conflict.
        head, _ = merge_text("", upstream_md.head, our_md.head)
    body, _ = merge_text(base_md.body, upstream_md.body, our_md.body)
    text = our_md.with_body(f"{_HEAD_CONFLICT}\n\n{head}\n{body}").text
    files[SKILL_MD] = File.from_bytes(SKILL_MD, text.encode(), files[SKILL_MD].executable)
    return Edit(tree=list(files.values())).apply(), sorted({*merge.conflicts, SKILL_MD})


def _merged_plugin(
    files: dict[str, File], upstream: Sequence[File], conflicts: list[str]
) -> tuple[SkillContent, list[str]]:
    """A manifest must stay valid, so it gets no markers. It is upstream's instead, and the diff shows what we lose."""
    manifests = {file.path: file for file in manifest_files(upstream)}
    files.update((path, manifests[path]) for path in conflicts if path in manifests)
    try:
        return Edit(tree=list(files.values()), as_plugin=True).apply(), conflicts
    except Invalid as refusal:  # The lines merged cleanly, but what they make is broken.
        if refusal.details.get("path") not in manifests:
            raise
    return Edit(tree=list((files | manifests).values()), as_plugin=True).apply(), sorted({*conflicts, *manifests})


def _skill_document(files: Sequence[File]) -> Document:
    file = by_path(files).get(SKILL_MD)
    text = file.read().decode() if file else ""
    try:
        return split_document(text)
    except FormatError:
        return replace(BLANK_DOCUMENT, head=text)
