from django import template

from apps.accounts.credentials import actor_for_user
from apps.notifications.selectors import unread_count

register = template.Library()


@register.inclusion_tag("web/notifications/bell.html", takes_context=True)
def bell(context: template.RequestContext) -> dict[str, int]:
    return {"unread": unread_count(actor_for_user(context["user"]))}
