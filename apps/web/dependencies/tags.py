"""Template tags for what a skill needs, and what needs it."""

from typing import Any

from django import template

from apps.authoring.gate import Gate
from apps.authoring.requirements import changed_requirements
from apps.publishing.dependencies.selectors import dependencies, dependents
from apps.publishing.models import Version
from apps.versioning.requirements import revision_needs
from apps.web.pages import current_actor

register = template.Library()

_MAX_DEPENDENTS = 50


@register.inclusion_tag("dependencies/card.html", takes_context=True)
def dependencies_card(context: template.Context, version: Version) -> dict[str, Any]:
    actor = current_actor(context)
    needing = dependents(actor, version.skill_id)
    return {
        "dependencies": dependencies(actor, revision_needs(version.revision_id)),
        "dependents": needing[:_MAX_DEPENDENTS],
        "more_dependents": len(needing[_MAX_DEPENDENTS:]),
    }


@register.inclusion_tag("dependencies/change.html", takes_context=True)
def change_dependencies(context: template.Context, gate: Gate) -> dict[str, Any]:
    return dict(changed_requirements(current_actor(context), gate))
