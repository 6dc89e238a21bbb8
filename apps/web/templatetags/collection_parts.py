from typing import Any

from django import template

from apps.access.models import Collection, Role
from apps.access.selectors import has_role
from apps.accounts.credentials import actor_for_user
from apps.publishing.selectors import Budget

register = template.Library()

_NEARLY_FULL = 0.8


@register.inclusion_tag("web/collections/tabs.html", takes_context=True)
def collection_tabs(context: template.Context, collection: Collection) -> dict[str, Any]:
    request = context["request"]
    owns = has_role(actor_for_user(request.user), collection, Role.OWNER)
    return {"path": request.path, "name": collection.name, "owns": owns}


@register.inclusion_tag("web/collections/gauge.html")
def budget_gauge(budget: Budget) -> dict[str, Any]:
    level = "over" if budget.warning else "near" if budget.used > _NEARLY_FULL * budget.limit else "within"
    return {"budget": budget, "level": level}
