"""The reply to `GET /v1/skills/NAME`, which agents ask for all day. For most skills it takes two queries."""

from datetime import datetime
from typing import Any, NamedTuple
from uuid import UUID

from django.db.models import QuerySet

from apps.api.serializers import iso
from apps.api.skills.serializers import (
    SkillDependencies,
    SkillDetail,
    skill_dependencies,
    skill_text,
)
from apps.core.actor import Actor
from apps.core.prepared import prepared
from apps.imports.selectors import origins
from apps.publishing.dependencies.selectors import has_dependencies
from apps.publishing.models import Publication
from apps.publishing.pins import announce_delivery
from apps.publishing.selectors import (
    deliverable_named,
    get_deliverable,
    has_links,
    not_deliverable,
    visible_collection_names,
)
from apps.publishing.served import ServedSkill, read_bodies
from apps.publishing.status import State
from apps.versioning.plugin_skills import split_typed_name
from skillnote.format.skill import Kind


class _Row(NamedTuple):
    pk: UUID
    name: str
    home_id: int
    home_name: str
    created_at: datetime
    number: int
    updated_at: datetime
    digest: str
    kind: str
    description: str
    extra_frontmatter: str
    upstream_id: object
    opt_out_id: object
    is_linked: bool
    has_dependencies: bool


@prepared
def _rows(actor: Actor, name: str) -> QuerySet[Publication, tuple[Any, ...]]:
    return deliverable_named(actor, name).values_list(
        "skill_id",
        "skill__name",
        "skill__home_id",
        "skill__home__name",
        "skill__created_at",
        "version__number",
        "version__created_at",
        "version__revision_id",
        "version__revision__kind",
        "version__revision__description",
        "version__revision__extra_frontmatter",
        "skill__upstream",
        "skill__claude_ai_opt_out",
        has_links(),
        has_dependencies(),
    )


def deliver_detail(actor: Actor, name: str) -> SkillDetail:
    """Return the live skill that has or once had this name, and note that the actor has received it."""
    name, name_in_plugin = split_typed_name(name)
    detail = _deliver_item(actor, name)
    if not name_in_plugin:
        return detail
    served = ServedSkill.of(get_deliverable(actor, name)).named(name_in_plugin)
    if served.revision.digest != detail["digest"]:  # Another version went live between the two reads.
        return deliver_detail(actor, served.name)
    return _narrowed_to(served, detail)


def _narrowed_to(skill: ServedSkill, plugin: SkillDetail) -> SkillDetail:
    """Return the detail of one of a plugin's skills. The id, the version and the digest stay the plugin's."""
    own_files = [file for file in plugin["files"] or [] if file["path"].startswith(skill.folder)]
    return {
        **plugin,
        "kind": Kind.SKILL,
        "skills": [],
        "name": skill.name,
        "slug": skill.name,
        "description": skill.description,
        "content_md": read_bodies([skill])[0],
        "extra_frontmatter": skill.text.extra_frontmatter or None,
        "files": [{**file, "path": file["path"].removeprefix(skill.folder)} for file in own_files],
    }


def _deliver_item(actor: Actor, name: str) -> SkillDetail:
    if not (rows := _rows(actor, name.lower())):
        raise not_deliverable(actor, name)
    skill = _Row._make(rows[0])
    announce_delivery(actor, {skill.pk: skill.number})
    related = SkillDependencies(requires=[], required_by=[])
    if skill.has_dependencies:
        related = skill_dependencies(actor, skill.pk, skill.digest)
    return {
        "id": str(skill.pk),
        "kind": skill.kind,
        "name": skill.name,
        "slug": skill.name,
        **skill_text(skill.name, skill.kind, skill.digest, skill.description, skill.extra_frontmatter),
        **related,
        # Whoever receives a skill that has no links can read its home.
        "collections": visible_collection_names(actor, [skill])[skill.pk] if skill.is_linked else [skill.home_name],
        "current_version": skill.number,
        "total_versions": skill.number,
        "digest": skill.digest,
        "state": State.LIVE,
        "origin": origins(actor, [skill]).get(skill.pk) if skill.upstream_id else None,
        "claude_ai_sync_enabled": skill.opt_out_id is None,
        "created_at": iso(skill.created_at),
        "updated_at": iso(skill.updated_at),
    }
