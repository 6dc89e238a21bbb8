"""The analytics page with its CSV exports, the Needs attention page, and a collection's overlapping skills."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

from django import forms
from django.contrib import messages
from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import render

from apps.access.models import Role
from apps.access.selectors import collection_ids, collection_names, editable_collections, get_collection, has_role
from apps.accounts.selectors import users
from apps.authoring.actions.lifecycle import EffectTracker
from apps.authoring.effects.previews import preview_rollback
from apps.core.actor import Actor
from apps.core.csv_export import csv_response
from apps.core.errors import Forbidden, Invalid, NotFound, Refusal, Unavailable
from apps.core.forms import cleaned
from apps.evolution import actions, selectors
from apps.evolution.lessons.selectors import open_lessons
from apps.feedback.selectors import ratings, uses
from apps.feedback.selectors.filters import UsageFilter, skill_names, unknown_name_error
from apps.feedback.selectors.suggestions import passed_over
from apps.feedback.totals import refresh_totals
from apps.imports.selectors import behind_upstream
from apps.publishing.dependencies.selectors import lacking_skills
from apps.search import engine as search
from apps.web.analytics.charts import bar_chart, range_choices, timeline_chart, usage_filter_from
from apps.web.forms import render_suggestions, suggestion_prefix
from apps.web.pages import page, paginate, redirect_back, render_page, wants_fragment
from apps.web.skills.lifecycle import report_effects

_TOP_SKILLS = 20
_RECENT = 12
_MAX_AGENT_CHOICES = 100
_MAX_SUGGESTIONS = 20
_BAD_FILTER = (Forbidden, Invalid, NotFound)
Rows = Iterable[Sequence[object]]
_RATED = ("average_rating", "ratings", "self_reported_ratings")
_SHOWN = 8
_MAX_SHOWN = 500


class RollBackForm(forms.Form):
    version = forms.IntegerField()
    to = forms.IntegerField()
    form_effects = forms.CharField(required=False)  # The fingerprint of the effects that the dialog showed.


@page("GET")
def analytics(request: HttpRequest, actor: Actor) -> HttpResponse:
    refresh_totals()
    try:
        usage_filter = usage_filter_from(request)
        figures = _figures(actor, usage_filter)
    except _BAD_FILTER as refusal:
        return _render_bad_filter(request, actor, refusal)
    if wants_fragment(request):
        return render(request, "analytics/figures.html", figures)
    # An unknown name gives empty figures and a 200, and the page explains that beside the field.
    context = {**figures, "tables": list(_TABLES), "refusal": unknown_name_error(actor, usage_filter)}
    return render(request, "analytics/analytics.html", context | _filter_choices(request, actor))


@page("GET")
def suggest_skills(request: HttpRequest, actor: Actor) -> HttpResponse:
    return render_suggestions(request, skill_names(actor, suggestion_prefix(request, "skill"), _MAX_SUGGESTIONS))


def _render_bad_filter(request: HttpRequest, actor: Actor, refusal: Refusal) -> HttpResponse:
    fragment = "includes/filter_refusal.html"
    return render_page(request, "analytics/analytics.html", _filter_choices(request, actor), refusal, fragment)


def _figures(actor: Actor, usage_filter: UsageFilter) -> dict[str, Any]:
    summary, top = uses.summary(actor, usage_filter), uses.by_skill(actor, usage_filter, _TOP_SKILLS)
    ids = [skill.id for skill in top]
    stars, counts = ratings.ratings_by_name(actor, usage_filter, ids), uses.counts_by_name(actor, usage_filter, ids)
    by_skill = bar_chart([(skill.name, skill.uses) for skill in top])
    return {
        "summary": summary,
        "over_time": timeline_chart(uses.timeline(actor, usage_filter)),
        "by_skill": {**by_skill, "more": summary.unique_skills - len(by_skill["rows"])},
        "by_agent": bar_chart(uses.by_agent(actor, usage_filter)),
        "by_collection": bar_chart(uses.by_collection(actor, usage_filter)),
        "skills": [(skill, stars.get(skill.name), counts.get(skill.name)) for skill in top],
        "ratings": ratings.rating_summary(actor, usage_filter).stars,
        "most_rated": ratings.most_rated(actor, usage_filter, _RECENT // 2),
        "recent": uses.recent_uses(actor, usage_filter, _RECENT),
        "sessions": uses.recent_sessions(actor, usage_filter, _RECENT // 2),
        "tasks": uses.recent_tasks(actor, usage_filter, _RECENT // 2),
        "sees_everyone": actor.administers_site,
    }


def _filter_choices(request: HttpRequest, actor: Actor) -> dict[str, Any]:
    """Return the filters' options. Each list includes the requested value, so that the form can always show it."""
    agents = [name for name, _ in uses.by_agent(actor, UsageFilter())[:_MAX_AGENT_CHOICES]]
    people = users(actor).values_list("username", flat=True) if actor.administers_site else [actor.name]
    choices = {
        "agents": {*agents, *ratings.rating_agents(actor, UsageFilter(), _MAX_AGENT_CHOICES), request.GET.get("agent")},
        "collections": {*collection_names(actor).values(), request.GET.get("collection")},
        "people": {*people, request.GET.get("user")},
    }
    return {
        **{name: sorted(filter(None, names), key=str.lower) for name, names in choices.items()},
        **range_choices(request),
        "skill_names": skill_names(actor, "", _MAX_SUGGESTIONS),
    }


def _skill_rows(actor: Actor, usage_filter: UsageFilter) -> Rows:
    """Yield the used skills, most used first, and then the skills that were rated but not used."""
    counts, stars = uses.counts_by_name(actor, usage_filter), ratings.ratings_by_name(actor, usage_filter)
    for skill in uses.by_skill(actor, usage_filter):
        count, rated = counts.get(skill.name, uses.UseCounts()), stars.pop(skill.name, ratings.StarCounts())
        used = (skill.name, skill.uses, skill.last_at.isoformat(timespec="seconds"))
        yield *used, count.completed, count.failed, count.abandoned, rated.average, rated.count, rated.self_reported
    for name, rated in sorted(stars.items()):
        yield name, 0, None, 0, 0, 0, rated.average, rated.count, rated.self_reported


def _rating_rows(actor: Actor, usage_filter: UsageFilter) -> Rows:
    for (name, version), stars in sorted(ratings.ratings_by_name_and_version(actor, usage_filter).items()):
        yield name, version, stars.average, stars.count, stars.self_reported, *stars.distribution.values()


_TABLES: dict[str, tuple[Sequence[str], Callable[[Actor, UsageFilter], Rows]]] = {
    "skills": (("skill", "uses", "last_used", "completed", "failed", "abandoned", *_RATED), _skill_rows),
    "days": (("day", "uses"), uses.timeline),
    "agents": (("agent", "uses"), uses.by_agent),
    "collections": (("collection", "uses"), uses.by_collection),
    "ratings": (("skill", "version", *_RATED, *(f"stars_{stars}" for stars in ratings.STARS)), _rating_rows),
}


@page("GET")
def analytics_csv(request: HttpRequest, actor: Actor, table: str) -> HttpResponseBase:
    if table not in _TABLES:
        raise NotFound(f"There is no such table. There are: {', '.join(_TABLES)}.")
    refresh_totals()
    header, rows = _TABLES[table]
    try:
        csv_rows = list(rows(actor, usage_filter_from(request)))
    except _BAD_FILTER as refusal:
        return _render_bad_filter(request, actor, refusal)
    return csv_response(f"skillnote-{table}.csv", header, csv_rows)


@page("GET")
def attention(request: HttpRequest, actor: Actor) -> HttpResponse:
    try:
        still_to_compare = search.compare_pending_skills(actor)
    except Unavailable as outage:
        still_to_compare = 0
        messages.warning(request, f"New skills cannot be checked for overlap. {outage.message}")
    refresh_totals()
    all_rows: dict[str, Any] = {
        "regressions": selectors.regressions(actor),
        "failing": selectors.often_failing(actor),
        "lacking": lacking_skills(actor),
        "lessons": open_lessons(actor),
        "behind": behind_upstream(actor),
        "budgets": selectors.over_budget(actor),
        "overlaps": search.overlaps(actor),
        "passed_over": passed_over(actor),
        "unused": selectors.installed_but_unused(actor),
        "misses": search.missed_queries(actor),
    }
    sections: dict[str, dict[str, Any]] = {}
    for name, rows in all_rows.items():
        limit = _MAX_SHOWN if request.GET.get("all") == name else _SHOWN
        visible = list(rows[:limit])
        # A paginator counts a query in the database, and a list by its length.
        count = Paginator(rows, limit).count if len(visible) == limit else len(visible)
        sections[name] = {"name": name, "rows": visible, "count": count, "more": count - len(visible)}
    sections["lessons"]["count"] = sum(row.number for row in all_rows["lessons"])  # Each row counts several lessons.
    sections["overlaps"]["rows"] = search.overlapping_pairs(actor, sections["overlaps"]["rows"])
    sections["unused"]["rows"] = selectors.unused_skills(actor, sections["unused"]["rows"])
    context = {
        **sections,
        "is_all_well": not any(section["count"] for section in sections.values()),
        "edits_any_collection": editable_collections(actor).exists(),
        "reviewed": collection_ids(actor, Role.REVIEWER),
        "still_to_compare": still_to_compare,
    }
    return render(request, "analytics/attention.html", context)


@page("POST")
def undo_regression(request: HttpRequest, actor: Actor, name: str) -> HttpResponse:
    fields = cleaned(RollBackForm(request.POST))
    preview = partial(preview_rollback, version=fields["to"])
    with EffectTracker(actor, name, preview, fields.pop("form_effects")).tracking() as tracker:
        actions.undo_regression(actor=actor, name=name, **fields)
    report_effects(request, "Rolled back.", tracker.effects)
    return redirect_back(request, "attention")


@page("GET")
def overlaps(request: HttpRequest, actor: Actor, name: str) -> HttpResponse:
    collection = get_collection(actor, name)
    still_to_compare = search.compare_pending_skills(actor, collection)
    page_obj = paginate(request, search.overlaps(actor, collection))
    context = {
        "collection": collection,
        "edits": has_role(actor, collection, Role.EDITOR),
        "page": page_obj,
        "pairs": search.overlapping_pairs(actor, page_obj),
        "still_to_compare": still_to_compare,
    }
    return render(request, "analytics/overlaps.html", context)
