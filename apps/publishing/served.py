"""`ServedSkill`: what an agent finds and loads by one name, which may be a skill inside a plugin.

Nothing here grants anything. Each starts from a publication that `deliverable` gave, so a plugin's skills have the
access, withdrawal and names of their plugin.
"""

import posixpath
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

from apps.core.errors import NotFound
from apps.publishing.models import Publication, Version
from apps.versioning.models import PluginSkill, Revision, Skill
from apps.versioning.plugin_skills import full_name, match_name, plugin_skills_by_digest
from apps.versioning.storage import read_small_blobs
from skillnote.format.document import split_document
from skillnote.format.paths import SKILL_MD
from skillnote.format.repair import decode_document

_MAX_NAMES_IN_AN_ERROR = 20


@dataclass(frozen=True)
class ServedSkill:
    """A skill, a whole plugin, or with `plugin_skill`, one skill of the plugin `skill`."""

    skill: Skill
    version: Version
    plugin_skill: PluginSkill | None = None

    @classmethod
    def of(cls, publication: Publication) -> Self:
        return cls(publication.skill, publication.version)

    @property
    def name(self) -> str:
        return full_name(self.skill.name, self.name_in_plugin)

    @property
    def name_in_plugin(self) -> str:
        return self.plugin_skill.name if self.plugin_skill else ""

    @property
    def revision(self) -> Revision:
        return self.version.revision

    @property
    def is_whole_plugin(self) -> bool:
        return self.revision.is_plugin and self.plugin_skill is None

    @property
    def text(self) -> Revision | PluginSkill:
        """The row with the description, the rest of the frontmatter and the hash of the SKILL.md."""
        return self.plugin_skill or self.revision

    @property
    def text_id(self) -> str:
        """Names this very text, as a digest does for a skill outside a plugin."""
        return full_name(self.version.revision_id, self.name_in_plugin)

    @property
    def description(self) -> str:
        return self.text.description

    @property
    def skill_md_id(self) -> str | None:
        return self.text.skill_md_id

    @property
    def path(self) -> str:
        """Where its SKILL.md is among the revision's files."""
        return self.plugin_skill.path if self.plugin_skill else SKILL_MD

    @property
    def folder(self) -> str:
        """The start of the paths of its own files, which is blank or ends in a slash."""
        return self.path.removesuffix(SKILL_MD)

    @cached_property
    def members(self) -> list[Self]:
        """The skills inside it, if it is a whole plugin."""
        inside = plugin_skills_by_digest([self.revision.digest] if self.is_whole_plugin else [])
        return [replace(self, plugin_skill=skill) for skill in inside[self.revision.digest]]

    def named(self, name_in_plugin: str) -> Self:
        """Return the skill that PLUGIN:`name_in_plugin` means, or this one for a blank name. Raise NotFound."""
        if not name_in_plugin:
            return self
        by_name = {member.name_in_plugin: member for member in self.members}
        if name := match_name(name_in_plugin, by_name):
            return by_name[name]
        if not self.revision.is_plugin:
            raise NotFound(f"{self.name} is a skill, not a plugin, so it has no skills inside.", "SKILL_NOT_FOUND")
        others = ", ".join(member.name for member in self.members[:_MAX_NAMES_IN_AN_ERROR]) or "none"
        text = f"The plugin {self.name} has no skill named {name_in_plugin[:100]}. It has {others}."
        raise NotFound(text, "SKILL_NOT_FOUND")

    def at(self, path: str) -> Self | None:
        """Return the skill whose SKILL.md is the revision's file at `path`, if there is one."""
        if not self.revision.is_plugin:
            return self if path == SKILL_MD else None
        if posixpath.basename(path) != SKILL_MD:
            return None
        return next((member for member in replace(self, plugin_skill=None).members if member.path == path), None)

    def path_in_revision(self, path: str) -> str:
        """Return the file that this skill's instructions mean by `path`, which may lead elsewhere in its plugin."""
        if not self.revision.is_plugin:
            return path
        return posixpath.normpath(posixpath.join(self.folder, path))


def with_plugin_skills(items: Sequence[ServedSkill]) -> list[ServedSkill]:
    """Return `items` with each plugin followed by its skills. That takes one query, or none if there is no plugin."""
    inside = plugin_skills_by_digest({item.revision.digest for item in items if item.is_whole_plugin})
    return [
        replace(item, plugin_skill=plugin_skill) if plugin_skill else item
        for item in items
        for plugin_skill in (None, *inside[item.revision.digest])
    ]


def served_skills(publications: Iterable[Publication]) -> list[ServedSkill]:
    return with_plugin_skills(list(map(ServedSkill.of, publications)))


def read_bodies(skills: Sequence[ServedSkill | Revision | PluginSkill]) -> list[str]:
    """Return each skill's text after the frontmatter. A whole plugin has none."""
    hashes = [skill.skill_md_id for skill in skills]
    contents = read_small_blobs(filter(None, hashes))
    # A plugin's files are stored as they were written, in whatever encoding.
    return [split_document(decode_document(contents[sha256], [])).body if sha256 else "" for sha256 in hashes]
