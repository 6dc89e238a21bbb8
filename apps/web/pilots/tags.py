"""The template tag that shows a pilot on its skill's page."""

from typing import Any

from django import template

from apps.access.models import Role
from apps.evolution.pilots import compare_pilot
from apps.publishing.pilots.rules import was_stopped
from apps.publishing.status import SkillStatus
from apps.web.pages import current_actor

register = template.Library()


@register.inclusion_tag("pilots/card.html", takes_context=True)
def pilot_card(context: template.RequestContext, skill_status: SkillStatus) -> dict[str, Any]:
    """Show the running pilot. Editors are also shown a stopped one, until there is a newer version."""
    last = skill_status.last_pilot
    is_news = last is not None and was_stopped(last.version) and last.version.number > skill_status.number
    return {
        "request": context.request,
        "name": skill_status.skill.name,
        "home": skill_status.skill.home,
        "comparison": compare_pilot(current_actor(context), skill_status),
        "stopped": last if is_news and skill_status.holds(Role.EDITOR) else None,
        "can_compare": skill_status.holds(Role.READER),
        "can_edit": context.get("can_edit"),
        "can_review": skill_status.holds(Role.REVIEWER),
    }
