"""Reads how often skills were suggested to a model, and then loaded. Call `totals.refresh_totals` first."""

from typing import NamedTuple
from uuid import UUID

from django.db.models import Exists, F, OuterRef, QuerySet, Sum

from apps.access.selectors import editable_collections
from apps.core.actor import Actor, Scope
from apps.feedback.models import PASSED_OVER, SuggestionTotal
from apps.feedback.selectors.filters import UsageFilter, filter_rows
from apps.publishing.selectors import deliverable


class SuggestionCounts(NamedTuple):
    suggested: int
    loaded: int


def suggestions_by_version(actor: Actor, skill: str | UUID) -> dict[int, SuggestionCounts]:
    """Return the counts of all time, the latest version first."""
    rows = filter_rows(actor, UsageFilter(skill=skill), SuggestionTotal).order_by("-version")
    sums = rows.values_list("version").annotate(Sum("suggested"), Sum("loaded"))
    return {version: SuggestionCounts(*counts) for version, *counts in sums}


def passed_over(actor: Actor) -> QuerySet[SuggestionTotal]:
    """Return the editable skills that are often passed over. Only the live version counts, so a fix clears one."""
    actor.require(Scope.READ)
    # This starts from the index of such totals, so that other skills cost nothing.
    live = deliverable(actor).filter(pk=OuterRef("skill_id"), version__number=OuterRef("version"))
    rows = SuggestionTotal.objects.filter(PASSED_OVER, Exists(live.filter(skill__home__in=editable_collections(actor))))
    return rows.select_related("skill").order_by(F("loaded") - F("suggested"), "skill__name", "plugin_skill")
