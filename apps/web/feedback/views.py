"""A skill's Feedback tab: its uses, ratings and comments."""

from uuid import UUID

from django import forms
from django.contrib import messages
from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render

from apps.access.models import Role
from apps.core.actor import Actor
from apps.core.errors import Invalid
from apps.core.forms import MultilineField, cleaned, edited_fields
from apps.core.scrub import REDACTED
from apps.feedback import actions
from apps.feedback.selectors import ratings, uses
from apps.feedback.selectors.comments import comments, get_own_comment
from apps.feedback.selectors.filters import UsageFilter, days_back
from apps.feedback.selectors.suggestions import suggestions_by_version
from apps.feedback.totals import refresh_totals
from apps.publishing.pilots.selectors import received_number
from apps.publishing.selectors import get_skill_status, history
from apps.publishing.status import SkillStatus
from apps.versioning.plugin_skills import full_name, plugin_skills_by_digest, split_typed_name
from apps.web.analytics.charts import DEFAULT_RANGE, RANGES, range_choices, timeline_chart, usage_filter_from
from apps.web.pages import page, paginate, redirect_back

_SHOWN_RATINGS = 10


class RatingForm(forms.Form):
    stars = forms.IntegerField(label="Your rating")
    version = forms.IntegerField(required=False, min_value=0, max_value=2**31 - 1)


class CommentForm(forms.Form):
    body = MultilineField(label="Comment", max_length=actions.MAX_COMMENT)


@page("GET")
def skill_feedback(request: HttpRequest, actor: Actor, name: str) -> HttpResponse:
    status = get_skill_status(actor, split_typed_name(name)[0])  # A plugin's skills have their figures on its tab.
    if name != status.skill.name:
        return redirect("skill_feedback", status.skill.name)
    try:
        chosen, ranges, bad_range = usage_filter_from(request), range_choices(request), None
    except Invalid as refusal:
        # The range affects only the chart, so the rest of the tab still works.
        chosen, bad_range = UsageFilter(first=days_back(int(DEFAULT_RANGE))), refusal
        ranges = {"ranges": RANGES, "chosen_range": DEFAULT_RANGE}
    all_time = UsageFilter(skill=status.skill.pk)
    refresh_totals()
    days = uses.timeline(actor, UsageFilter(first=chosen.first, last=chosen.last, skill=status.skill.pk))
    went_live = dict(history(actor, status).values_list("number", "created_at"))
    if chosen.first is None and went_live:  # "All time" starts at the first version, even if the first use came later.
        first = min(days[0][0], min(went_live.values()).date())
        days = uses.timeline(actor, UsageFilter(first=first, last=chosen.last, skill=status.skill.pk))
    rated = Paginator(ratings.raw_ratings(actor, all_time), _SHOWN_RATINGS).get_page(request.GET.get("ratings"))
    counts, stars = uses.counts_by_version(actor, all_time), ratings.ratings_by_version(actor, all_time)
    numbers = sorted({*counts, *stars, *([status.number] if status.number else [])}, reverse=True)
    own_version = received_number(actor, status)
    context = {
        "skill_status": status,
        "over_time": timeline_chart(days, [(went_live[n].date(), f"v{n}") for n in sorted(went_live)]),
        "uses_in_range": sum(count for _, count in days),
        "versions": [(n, went_live.get(n), counts.get(n, uses.UseCounts()), stars.get(n)) for n in numbers],
        "plugin_skills": _plugin_skill_rows(actor, status),
        "suggestions": suggestions_by_version(actor, status.skill.pk).items(),
        "ratings": sum(stars.values(), ratings.StarCounts()),
        "own_version": own_version,
        "own_rating": ratings.own_rating(actor, status, own_version),
        "star_choices": ratings.STARS,
        "reviews": ratings.visible_ratings(actor, list(rated)),
        "rated": rated,
        "by_model": sum(row.by_model for row in counts.values()),
        "by_user": sum(row.by_user for row in counts.values()),
        "page": paginate(request, comments(actor, status).reverse()),
        "moderates": status.holds(Role.REVIEWER),
        "bad_range": bad_range,
    }
    return render(request, "feedback/feedback.html", context | ranges)


def _plugin_skill_rows(
    actor: Actor, status: SkillStatus
) -> list[tuple[str, uses.UseCounts, ratings.StarCounts | None]]:
    """Return the figures of each skill that a plugin has, or had when it was used."""
    if not (status.revision and status.revision.is_plugin):
        return []
    all_time, digest = UsageFilter(skill=status.skill.pk), status.revision.digest
    counts, stars = uses.counts_by_name(actor, all_time), ratings.ratings_by_name(actor, all_time)
    present = [full_name(status.skill.name, skill.name) for skill in plugin_skills_by_digest([digest])[digest]]
    rows = [(name, counts.get(name, uses.UseCounts()), stars.get(name)) for name in sorted({*present, *counts, *stars})]
    return sorted(rows, key=lambda row: -row[1].uses)


@page("POST")
def rate(request: HttpRequest, actor: Actor, name: str) -> HttpResponse:
    form, status = RatingForm(request.POST), get_skill_status(actor, name)
    fields = cleaned(form)
    old_stars = ratings.own_rating(actor, status, fields["version"])
    if edited_fields(form, {"stars": old_stars}) or old_stars is None:
        rated = actions.rate_skill(actor=actor, name=name, **fields)
        messages.success(request, f"Your rating of version {rated.version} is saved.")
    else:
        version = fields["version"] or status.published_number
        messages.info(request, f"Your rating of version {version} stays at {old_stars} of 5.")
    return redirect_back(request, "skill_feedback", status.skill.name)


@page("POST")
def comment(request: HttpRequest, actor: Actor, name: str, remark_id: UUID | None = None) -> HttpResponse:
    form = CommentForm(request.POST)
    if remark_id is None:
        typed = cleaned(form)["body"]
        saved = actions.add_comment(actor=actor, name=name, body=typed)
        response = redirect("skill_feedback", name)  # A new comment is on the first page.
    else:
        stored = get_own_comment(actor, get_skill_status(actor, name), remark_id)
        typed = edited_fields(form, {"body": stored.body}).get("body", stored.body)
        saved = actions.edit_comment(actor=actor, name=name, comment_id=remark_id, body=typed)
        response = redirect_back(request, "skill_feedback", name)
    if saved.body.count(REDACTED) > typed.count(REDACTED):
        messages.warning(request, "Something that looked like a secret was taken out of your comment.")
    else:
        response["Location"] += f"#comment-{saved.pk}"
    return response


@page("POST")
def remove_comment(request: HttpRequest, actor: Actor, name: str, remark_id: UUID) -> HttpResponse:
    actions.remove_comment(actor=actor, name=name, comment_id=remark_id)
    messages.success(request, "The comment is deleted.")
    return redirect_back(request, "skill_feedback", name)
