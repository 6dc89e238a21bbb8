"""Template tags that show a change's eval."""

from typing import Any

from django import template

from apps.authoring.gate import Gate
from apps.web.evals.views import change_eval_context
from apps.web.pages import current_actor
from skillnote.evals.runner import ARM_NAMES, format_points

register = template.Library()
register.filter("difference", format_points)
register.filter("arm_name", lambda arm: ARM_NAMES[arm])


@register.inclusion_tag("evals/change.html", takes_context=True)
def change_eval(context: template.Context, gate: Gate) -> dict[str, Any]:
    return change_eval_context(current_actor(context), gate)
