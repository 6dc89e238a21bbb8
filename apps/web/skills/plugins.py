"""What the pages show of a plugin as a whole: its skills, and what it runs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from apps.authoring.plugin_parts import describe_parts, encodable
from apps.authoring.skill_rights import rights_of_skills
from apps.versioning.models import Revision
from skillnote.format.plugins import PartKind, has_manifest
from skillnote.format.tree import File

_MAX_ROWS = 300


@dataclass(frozen=True)
class Row:
    label: str
    text: str
    url: str = ""


@dataclass(frozen=True)
class PluginOverview:
    skills: list[Row]
    parts: list[Row]
    rows_left_out: int


def plugin_overview(revision: Revision, files: Sequence[File], urls: Mapping[str, str]) -> PluginOverview | None:
    """Return None without a manifest. A skill that has one is loaded as a plugin too, so its parts are shown."""
    if not has_manifest(file.path for file in files):
        return None
    skills = [
        Row(f"{revision.name}:{skill.name}", skill.description, urls[skill.path])
        for skill in revision.plugin_skills.order_by("name")
    ]
    described = sorted(describe_parts(files), key=lambda item: item.part.kind is not PartKind.UNREAD)
    parts = [Row(item.noun, encodable(item.text), urls[item.part.path]) for item in described]
    parts += [Row(right.what, right.detail) for right in rights_of_skills(files)]
    left_out = sum(len(rows[_MAX_ROWS:]) for rows in (skills, parts))
    return PluginOverview(skills[:_MAX_ROWS], parts[:_MAX_ROWS], left_out)


def main_text(revision: Revision, files: Sequence[File]) -> File | None:
    """Return the file that a page shows first: a skill's SKILL.md, or a plugin's README if it has one."""
    wanted = "readme.md" if revision.is_plugin else "skill.md"
    return next((file for file in files if file.path.casefold() == wanted), None)
