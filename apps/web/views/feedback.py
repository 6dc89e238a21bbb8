"""A skill's Feedback tab."""

from uuid import UUID

from django import forms
from django.contrib import messages
from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse

from apps.access.models import Role
from apps.core.actor import Actor
from apps.core.errors import Invalid, Refusal
from apps.core.scrub import REDACTED
from apps.feedback import actions
from apps.feedback.selectors import ratings, uses
from apps.feedback.selectors.comments import comments
from apps.feedback.selectors.slices import Slice
from apps.publishing.selectors import get_standing, history
from apps.publishing.standing import Standing
from apps.web.charts import chart_over_time, chosen_slice, range_choices
from apps.web.forms import cleaned
from apps.web.pages import page, page_of, render_page

_SHOWN_RATINGS = 10


class RatingForm(forms.Form):
    stars = forms.IntegerField()
    version = forms.IntegerField(required=False)


@page("GET")
def skill_feedback(request: HttpRequest, actor: Actor, name: str) -> HttpResponse:
    standing = get_standing(actor, name)
    if name != standing.skill.name:
        return redirect("skill_feedback", standing.skill.name)
    return _tab(request, actor, standing)


def _tab(
    request: HttpRequest, actor: Actor, standing: Standing, unsent: str = "", refusal: Refusal | None = None
) -> HttpResponse:
    chosen, ever = chosen_slice(request), Slice(skill=standing.skill.pk)
    days = uses.timeline(actor, Slice(first=chosen.first, last=chosen.last, skill=standing.skill.pk))
    went_live = dict(history(actor, standing).values_list("number", "created_at"))
    if chosen.first is None and went_live:  # All time goes back to the first version, and not only to the first use.
        first = min(days[0][0], min(went_live.values()).date())
        days = uses.timeline(actor, Slice(first=first, last=chosen.last, skill=standing.skill.pk))
    rated = Paginator(ratings.raw_ratings(actor, ever), _SHOWN_RATINGS).get_page(request.GET.get("ratings"))
    counts, stars = uses.counts_by_version(actor, ever), ratings.ratings_by_version(actor, ever)
    numbers = sorted({*counts, *stars, *([standing.number] if standing.number else [])}, reverse=True)
    context = {
        "standing": standing,
        "over_time": chart_over_time(days, [(went_live[n].date(), f"v{n}") for n in sorted(went_live)]),
        "uses_in_range": sum(count for _, count in days),
        "versions": [(n, went_live.get(n), counts.get(n, uses.Counts()), stars.get(n)) for n in numbers],
        "ratings": sum(stars.values(), ratings.Stars()),
        "own_rating": ratings.own_rating(actor, standing),
        "star_choices": ratings.STARS,
        "reviews": ratings.reviews(actor, list(rated)),
        "rated": rated,
        "by_model": sum(each.by_model for each in counts.values()),
        "by_user": sum(each.by_user for each in counts.values()),
        "page": page_of(request, comments(actor, standing).reverse()),
        "moderates": standing.holds(Role.REVIEWER),
        "unsent": unsent,
    }
    return render_page(request, "web/insight/feedback.html", context | range_choices(request), refusal)


@page("POST")
def rate(request: HttpRequest, actor: Actor, name: str) -> HttpResponse:
    rated = actions.rate_skill(actor=actor, name=name, **cleaned(RatingForm(request.POST)))
    messages.success(request, f"Your rating of version {rated.version} is saved.")
    return redirect("skill_feedback", rated.name)


@page("POST")
def comment(request: HttpRequest, actor: Actor, name: str, remark_id: UUID | None = None) -> HttpResponse:
    typed = request.POST.get("body", "").replace("\r\n", "\n")
    try:
        if remark_id:
            saved = actions.edit_comment(actor=actor, name=name, comment_id=remark_id, body=typed)
        else:
            saved = actions.add_comment(actor=actor, name=name, body=typed)
    except Invalid as refusal:
        return _tab(request, actor, get_standing(actor, name), typed, refusal)
    if saved.body.count(REDACTED) > typed.count(REDACTED):
        messages.warning(request, "Something that looked like a secret was taken out of your comment.")
        return redirect("skill_feedback", name)
    return redirect(f"{reverse('skill_feedback', args=[name])}#comment-{saved.pk}")


@page("POST")
def remove_comment(request: HttpRequest, actor: Actor, name: str, remark_id: UUID) -> HttpResponse:
    actions.remove_comment(actor=actor, name=name, comment_id=remark_id)
    messages.success(request, "The comment is deleted.")
    return redirect("skill_feedback", name)
