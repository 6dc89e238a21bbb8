"""Template tags that show a model's proposal and a version's impact on other features' pages."""

from collections.abc import Iterable
from typing import Any

from django import template

from apps.access.models import Role
from apps.authoring.gate import Gate
from apps.evals.selectors import change_result
from apps.evolution.drafting.actions import MERGE_EFFECTS
from apps.evolution.drafting.selectors import collections_to_draft_in, proposal_for_change
from apps.evolution.lessons.addressing import is_taken_back
from apps.evolution.selectors import VersionImpact, version_impacts
from apps.feedback.totals import refresh_totals
from apps.publishing.models import Version
from apps.publishing.status import SkillStatus
from apps.web.pages import current_actor

register = template.Library()


@register.filter
def eval_word(outcome: str) -> str:
    """Reword "same", because a confidence interval that includes zero does not show that two arms are equal."""
    return "no clear difference" if outcome == "same" else outcome


@register.inclusion_tag("lessons/model_proposal.html", takes_context=True)
def model_proposal(context: template.Context, gate: Gate) -> dict[str, Any]:
    actor = current_actor(context)
    proposal, change = proposal_for_change(actor, gate.change), gate.change
    result = change_result(actor, gate) if proposal else None
    return {
        "proposal": proposal,
        "report": result and result.report,
        "change": change,
        "is_own": gate.is_own(actor),
        "is_merge_taken_back": proposal and proposal.archiving_id == change.pk and is_taken_back(proposal),
    }


@register.simple_tag(takes_context=True)
def drafting_collection_ids(context: template.Context) -> set[int]:
    return collections_to_draft_in(current_actor(context))


@register.simple_tag
def skill_merge_effects() -> str:
    return MERGE_EFFECTS


@register.simple_tag(takes_context=True)
def with_impact(
    context: template.Context, skill_status: SkillStatus, versions: Iterable[Version]
) -> list[tuple[Version, VersionImpact]]:
    versions = list(versions)
    refresh_totals()
    return list(zip(versions, version_impacts(current_actor(context), skill_status, versions), strict=True))


@register.inclusion_tag("lessons/impact_card.html", takes_context=True)
def version_impact(context: template.Context, skill_status: SkillStatus, version: Version) -> dict[str, Any]:
    if not skill_status.holds(Role.READER):
        return {}
    return {"impact": with_impact(context, skill_status, [version])[0][1], "version": version}
