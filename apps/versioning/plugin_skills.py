"""Names and reads the skills inside plugins. Like `storage`, it checks no rights."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from operator import attrgetter

from django.db.models import QuerySet

from apps.core.prepared import prepared
from apps.core.queries import batches
from apps.versioning.models import PluginSkill
from apps.versioning.names import find_skill_by_name


def split_name(name: str) -> tuple[str, str]:
    """Split PLUGIN:SKILL in two. For any other name, the second part is blank."""
    item, _, plugin_skill = name.partition(":")
    return item, plugin_skill


def split_typed_name(name: str) -> tuple[str, str]:
    """Split a name that a caller gave. A skill from the original SkillNote may have an old name with a colon in it."""
    return (name, "") if ":" in name and find_skill_by_name(name.lower()) else split_name(name)


def full_name(item: str, plugin_skill: str) -> str:
    return f"{item}:{plugin_skill}" if plugin_skill else item


def match_name(wanted: str, names: Collection[str]) -> str | None:
    """Return the one of a plugin's skills that `wanted` means. As in any skill's name, case does not matter."""
    return next((name for name in sorted(names) if name.lower() == wanted.lower()), None)


@prepared
def _skills_in(digests: list[str]) -> QuerySet[PluginSkill]:
    return PluginSkill.objects.filter(revision_id__in=digests)


def plugin_skills_by_digest(digests: Iterable[str]) -> defaultdict[str, list[PluginSkill]]:
    """Return each revision's skills, by name."""
    skills = defaultdict(list)
    for batch in batches(digests):
        for skill in sorted(_skills_in(list(batch)), key=attrgetter("name")):
            skills[skill.revision_id].append(skill)
    return skills
