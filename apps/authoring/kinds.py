"""The rules on an item's kind: a skill may become a plugin through review, and a plugin never becomes a skill."""

from collections.abc import Sequence
from uuid import UUID

from django.conf import settings
from django.db.models import Q, QuerySet

from apps.access.models import Collection
from apps.authoring.models import Change
from apps.core.errors import Conflict
from apps.publishing.status import SkillStatus
from apps.versioning.models import Revision, Skill
from apps.versioning.storage import refuse_other_kind
from skillnote.format.errors import FormatError
from skillnote.format.manifest import find_manifest, read_manifests
from skillnote.format.skill import Kind, SkillContent
from skillnote.format.tree import File


def plugin_ids(skills: QuerySet[Skill]) -> set[UUID]:
    """Return those that are plugins, or that were never live and wait as plugins."""
    waiting = Change.objects.filter(state__in=Change.WAITING, revision__kind=Kind.PLUGIN).values("skill")
    is_plugin = Q(publication__version__revision__kind=Kind.PLUGIN) | Q(publication__isnull=True, pk__in=waiting)
    return set(skills.filter(is_plugin).values_list("pk", flat=True))


def is_edit_of_plugin(files: Sequence[File], home: Collection | None, base_digest: str | None) -> bool:
    """Return whether a folder that has both a SKILL.md and a manifest continues a plugin, and so is no skill."""
    if find_manifest(file.path for file in files) is None:
        return False
    if base_digest:
        return Revision.objects.filter(pk=base_digest[:64], kind=Kind.PLUGIN).exists()
    try:
        manifests = read_manifests(files, settings.LIMITS)
    except FormatError:
        return False
    return bool(home and manifests and plugin_ids(home.skills.filter(name=manifests[0].name)))


def makes_plugin(change: Change) -> bool:
    """Return whether the change brings a new plugin, or turns a skill into one."""
    return change.revision.is_plugin and not (change.base_revision and change.base_revision.is_plugin)


def require_same_kind(content: SkillContent, status: SkillStatus) -> None:
    if status.revision and status.revision.is_plugin and content.kind is Kind.SKILL:
        text = f"{status.skill.name} is a plugin, and a plugin cannot become a skill."
        advice = "To update it, send its whole folder as a plugin (--plugins). To add this skill, give it another name."
        raise Conflict(f"{text} {advice}", "KIND_DIFFERS")
    if status.revision and status.revision.digest == content.digest:
        refuse_other_kind(status.revision, content)
