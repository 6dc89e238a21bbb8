from typing import Any

from django import template

from apps.devices.selectors import count_holding_withdrawn
from apps.publishing.standing import Standing
from apps.web.pages import viewer
from skillnote.client.agents import AGENTS

register = template.Library()


@register.filter
def agent_titles(agents: list[str]) -> str:
    return ", ".join(AGENTS[name].title if name in AGENTS and AGENTS[name].program else name for name in agents)


@register.inclusion_tag("web/devices/still_holding.html", takes_context=True)
def withdrawn_copies(context: template.Context, standing: Standing) -> dict[str, Any]:
    """A warning for a skill's page, if any device has yet to drop what was withdrawn."""
    actor = viewer(context)
    return {"standing": standing, "still_holding": count_holding_withdrawn(actor, standing), "links": True}
