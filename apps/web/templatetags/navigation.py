"""The site's navigation and a skill's tabs. A link is offered only to someone who may follow it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from django import template
from django.conf import settings
from django.urls import NoReverseMatch, reverse

from apps.access.models import Role
from apps.access.selectors import collections_for
from apps.accounts.credentials import actor_for_user
from apps.accounts.models import User
from apps.authoring.selectors import waiting_for
from apps.core.actor import Actor
from apps.core.selectors import site_is_on_hold, site_settings
from apps.publishing.standing import Standing

register = template.Library()


@dataclass(frozen=True)
class Place:
    label: str
    route: str
    icon: str
    key: str = ""
    is_for: Callable[[Actor], bool] = lambda actor: True


def _is_admin(actor: Actor) -> bool:
    return actor.is_admin


def _owns_something(actor: Actor) -> bool:
    return actor.is_admin or collections_for(actor, Role.OWNER).exists()


_SECTIONS = {
    "": (
        Place("Library", "library", "books", "g l"),
        Place("Review", "queue", "git-pull-request", "g r"),
        Place("Collections", "collections", "folders", "g c"),
        Place("Imports", "imports", "cloud-download", "g i"),
    ),
    "Agents": (
        Place("Connect", "connect", "plug", "g o"),
        Place("Devices", "devices", "device-laptop", "g d"),
        Place("Analytics", "analytics", "chart-bar", "g a"),
        Place("Needs attention", "attention", "bulb", "g n"),
    ),
    "Manage": (
        Place("People", "people", "users", is_for=_is_admin),
        Place("Audit log", "audit", "history", is_for=_owns_something),
        Place("Admin", "admin:index", "shield-lock", is_for=_is_admin),
    ),
}
# With the least role on the skill's home that each needs.
_TABS = (
    (Place("Overview", "skill", "book", "o"), None),
    (Place("History", "history", "history", "h"), Role.READER),
    (Place("Releases", "releases", "tag"), None),
    (Place("Feedback", "skill_feedback", "star"), None),
    (Place("Devices", "skill_devices", "device-laptop"), None),
)


def _address(route: str, *arguments: str) -> str:
    try:
        return reverse(route, args=arguments)
    except NoReverseMatch:
        return ""


def _nearest(addresses: list[str], path: str) -> str:
    return max((address for address in addresses if path.startswith(address)), key=len, default="")


@register.inclusion_tag("web/parts/navigation.html", takes_context=True)
def site_navigation(context: template.Context) -> dict[str, Any]:
    request = context["request"]
    if not isinstance(request.user, User):
        return {}
    actor = actor_for_user(request.user)
    sections = {
        heading: [(place, url) for place in places if place.is_for(actor) and (url := _address(place.route))]
        for heading, places in _SECTIONS.items()
    }
    current = _nearest([url for links in sections.values() for _, url in links], request.path)
    waiting = waiting_for(actor).count()
    return {"sections": sections, "current": current, "waiting": waiting, "version": settings.VERSION}


@register.inclusion_tag("web/parts/site_notices.html", takes_context=True)
def site_notices(context: template.Context) -> dict[str, Any]:
    """Whatever keeps agents from receiving skills, which people would otherwise have to guess at."""
    user = context["request"].user
    if not isinstance(user, User):
        return {}
    actor = actor_for_user(user)
    return {
        "is_on_hold": site_is_on_hold(actor),
        "is_switched_off": not site_settings(actor).deliver_to_agents,
        "is_admin": actor.is_admin,
    }


@register.inclusion_tag("web/parts/skill_tabs.html", takes_context=True)
def skill_tabs(context: template.Context, standing: Standing) -> dict[str, Any]:
    name = standing.skill.name
    offered = (place for place, role in _TABS if role is None or standing.holds(role))
    tabs = [(place, url) for place in offered if (url := _address(place.route, name))]
    return {"tabs": tabs, "current": _nearest([url for _, url in tabs], context["request"].path)}
