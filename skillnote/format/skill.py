"""Load files as a `SkillContent`: a valid skill, repaired where needed, or a valid plugin."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import StrEnum

from skillnote.format import tree
from skillnote.format.document import BLANK_DOCUMENT, Document
from skillnote.format.errors import FormatError, Message
from skillnote.format.find import FoundSkill
from skillnote.format.frontmatter import Frontmatter, parse_frontmatter
from skillnote.format.limits import DEFAULT_LIMITS, Limits
from skillnote.format.manifest import CLAUDE_MANIFEST, PluginManifest, read_manifests, skill_files
from skillnote.format.paths import SKILL_MD, is_clutter, repair_name
from skillnote.format.repair import NameRepair, RepairResult, repair
from skillnote.format.requires import Need, collect_needs
from skillnote.format.tree import File

_LFS_POINTER = re.compile(
    rb"version https://(?:git-lfs|hawser)\.github\.com/spec/v1\r?\n(?:ext-.*\n)*oid sha256:\w+\r?\nsize \d+\s*"
)


class Kind(StrEnum):
    SKILL = "skill"
    PLUGIN = "plugin"


@dataclass(frozen=True)
class PluginSkillContent:
    """One of a plugin's skills. Its file is read as if it were repaired, but is delivered as it was written."""

    name: str  # Agents call it PLUGIN:NAME.
    file: File
    parsed: RepairResult


@dataclass(frozen=True)
class SkillContent:
    """A valid skill: its files as they would be delivered, its frontmatter, and messages about any repairs.

    A plugin has `manifests` and `skills` instead, and its own document and frontmatter are blank.
    """

    name: str
    description: str
    document: Document
    frontmatter: Frontmatter
    files: tuple[File, ...]
    messages: tuple[Message, ...]
    name_repair: NameRepair | None = None
    is_lone_file: bool = False  # See `FoundSkill.is_lone_file`.
    manifests: tuple[PluginManifest, ...] = ()
    skills: tuple[PluginSkillContent, ...] = ()

    @property
    def manifest(self) -> PluginManifest | None:
        """The manifest that names the plugin."""
        return self.manifests[0] if self.manifests else None

    @property
    def kind(self) -> Kind:
        return Kind.PLUGIN if self.manifest else Kind.SKILL

    @property
    def requires(self) -> tuple[Need, ...]:
        """What it needs from the registry. A plugin needs what its skills do, apart from each other."""
        frontmatters = [self.frontmatter, *(skill.parsed.frontmatter for skill in self.skills)]
        return collect_needs(frontmatters, {self.name, *(skill.name for skill in self.skills)})

    @property
    def digest(self) -> str:
        # This avoids `cached_property`, whose single lock on Python 3.11 would let a large upload stall the others.
        if "_digest" not in vars(self):
            vars(self)["_digest"] = tree.digest(self.files)
        return str(vars(self)["_digest"])

    @property
    def size(self) -> int:
        return sum(file.size for file in self.files)


def load_found(found: FoundSkill, limits: Limits = DEFAULT_LIMITS) -> SkillContent:
    if found.error is not None:
        raise found.error
    if pointer := next(filter(is_lfs_pointer, found.files), None):
        text = (
            "a Git LFS pointer, not the file itself; run `git lfs pull` and push the checkout, or commit it without LFS"
        )
        raise FormatError(text, pointer.path)
    skill = load_files(found.files, limits, found.folder or found.file_stem, found.is_plugin)
    messages = list(found.messages)
    if found.folder and repair_name(found.folder) != skill.name:
        text = f"the name {skill.name} differs from the folder {found.folder}; the delivered folder takes the name"
        path = skill.manifest.path if skill.manifest else SKILL_MD
        messages.append(Message("name-mismatch", text, path, skill.frontmatter.line_of("name")))
    return replace(skill, messages=(*messages, *skill.messages), is_lone_file=found.is_lone_file)


def is_lfs_pointer(file: File) -> bool:
    """Return whether this is the stub, always under 1,024 bytes, that a clone without Git LFS has for a large file."""
    return 100 < file.size < 1024 and _LFS_POINTER.fullmatch(file.read()) is not None


def load_files(
    files: Sequence[File], limits: Limits = DEFAULT_LIMITS, fallback_name: str = "", as_plugin: bool = False
) -> SkillContent:
    """Load a skill or a plugin. A folder with both a SKILL.md and a manifest is a skill, except with `as_plugin`."""
    tree.check_tree(files, limits)
    for file in files:
        if any(is_clutter(part) for part in file.path.split("/")):
            raise FormatError("a file manager's own file cannot be part of a skill", file.path)
    source = next((file for file in files if file.path.lower() == SKILL_MD.lower()), None)
    if (as_plugin or source is None) and (manifests := read_manifests(files, limits)):
        return _load_plugin(files, manifests, limits)
    if source is None:
        raise FormatError(f"a plugin needs a {CLAUDE_MANIFEST}" if as_plugin else f"a skill needs a {SKILL_MD}")
    limits.check("skill_md_bytes", source.size, "the file is too large", SKILL_MD)
    repaired = repair(source.read(), fallback_name, limits)
    messages = repaired.messages
    if source.path != SKILL_MD:
        messages = (Message("repaired", f"renamed to {SKILL_MD}, which agents look for", source.path), *messages)
    others = [file for file in files if file is not source]
    delivered = tree.sort_files([File.from_bytes(SKILL_MD, repaired.content, source.executable), *others])
    return SkillContent(
        repaired.name,
        repaired.description,
        repaired.document,
        repaired.frontmatter,
        tuple(delivered),
        messages,
        repaired.name_repair,
    )


def _load_plugin(files: Sequence[File], manifests: Sequence[PluginManifest], limits: Limits) -> SkillContent:
    manifest, delivered = manifests[0], tuple(tree.sort_files(files))
    skills: dict[str, PluginSkillContent] = {}
    messages = []
    for name, file in skill_files(delivered, manifests):
        limits.check("skill_md_bytes", file.size, "the file is too large", file.path)
        try:
            skills.setdefault(name, PluginSkillContent(name, file, repair(file.read(), name, limits)))
        except FormatError as error:
            messages.append(Message("unread-skill", f"not listed as a skill: {error.text}", file.path, error.line))
    return SkillContent(
        manifest.name,
        manifest.description,
        BLANK_DOCUMENT,
        parse_frontmatter("", limits),
        delivered,
        tuple(messages),
        manifests=tuple(manifests),
        skills=tuple(skills.values()),
    )
