from typing import Any

from django import template

from apps.accounts.credentials import actor_for_user
from apps.authoring.gate import Gate
from apps.web.arms import change_context
from skillnote.evals.scores import Comparison, points

register = template.Library()

_HUES = {
    **dict.fromkeys(("better", "higher", "passed"), "green"),
    **dict.fromkeys(("worse", "lower", "failed", "error"), "red"),
    **dict.fromkeys(("queued", "running", "pending"), "blue"),
    "waived": "yellow",
}


@register.inclusion_tag("web/evals/change.html", takes_context=True)
def change_eval(context: template.Context, gate: Gate) -> dict[str, Any]:
    return change_context(actor_for_user(context["request"].user), gate)


@register.filter
def hue(word: str) -> str:
    return _HUES.get(word, "grey")


@register.filter
def share(score: float | None) -> str:
    return "–" if score is None else f"{score:.0%}"


@register.filter
def difference(comparison: Comparison) -> str:
    return points(comparison)
