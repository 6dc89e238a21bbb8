"""Template tags that warn when a skill overlaps another."""

from typing import Any

from django import template

from apps.core.errors import Unavailable
from apps.publishing.served import read_bodies
from apps.search.documents import SkillText
from apps.search.engine import similar_skills
from apps.versioning.models import Revision, Skill
from apps.versioning.plugin_skills import full_name, plugin_skills_by_digest
from apps.web.pages import current_actor
from apps.web.skills.library import page_url
from skillnote.format.skill import SkillContent

register = template.Library()
register.filter(page_url)


@register.inclusion_tag("analytics/overlap_warning.html", takes_context=True)
def content_overlap(context: template.Context, content: SkillContent, skill: Skill | None) -> dict[str, Any]:
    """Warn of skills that are similar to this content. `skill` is the content's own skill, if it exists yet."""
    if not content.manifest:
        return _warning(context, [SkillText("", content.description, content.document.body)], skill)
    texts = [
        SkillText(full_name(content.name, inner.name), inner.parsed.description, inner.parsed.document.body)
        for inner in content.skills
    ]
    return _warning(context, texts, skill)


@register.inclusion_tag("analytics/overlap_warning.html", takes_context=True)
def revision_overlap(context: template.Context, revision: Revision, skill: Skill) -> dict[str, Any]:
    if not revision.is_plugin:
        return _warning(context, [SkillText("", revision.description, *read_bodies([revision]))], skill)
    inside = plugin_skills_by_digest([revision.digest])[revision.digest]
    texts = [
        SkillText(full_name(revision.name, inner.name), inner.description, body)
        for inner, body in zip(inside, read_bodies(inside), strict=True)
    ]
    return _warning(context, texts, skill)


def _warning(context: template.Context, texts: list[SkillText], skill: Skill | None) -> dict[str, Any]:
    try:
        return {"similar": similar_skills(current_actor(context), texts, skill.pk if skill else None)}
    except Unavailable:
        return {"is_unavailable": True}  # Editing and review must work while search is down.
