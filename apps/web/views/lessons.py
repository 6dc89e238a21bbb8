"""The Lessons tab of a skill and of a collection, and one lesson's page."""

from typing import Any
from uuid import UUID

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse

from apps.access.models import Role
from apps.access.selectors import has_role
from apps.authoring.gate import why_no_model
from apps.core.actor import Actor
from apps.core.errors import Invalid
from apps.evolution.drafting.selectors import last_reading, proposals
from apps.evolution.lessons import actions, selectors
from apps.evolution.models import Drafting, Lesson
from apps.evolution.subjects import Subject, collection_subject, skill_subject
from apps.publishing.selectors import get_standing
from apps.web.forms import cleaned
from apps.web.pages import page, page_of, render_page

_SHOWN_STATES = (Lesson.State.OPEN, Lesson.State.ADDRESSED, Lesson.State.DISMISSED)
_SHOWN_PROPOSALS = 10
_MOST_TO_MERGE_INTO = 200


class MergeForm(forms.Form):
    into = forms.UUIDField()


def tab_of(subject: Subject) -> str:
    return reverse("skill_lessons" if subject.skill else "collection_lessons", args=[subject.name])


@page("GET", "POST")
def skill_lessons(request: HttpRequest, actor: Actor, name: str) -> HttpResponse:
    return _tab(request, actor, skill_subject(actor, name))


@page("GET", "POST")
def collection_lessons(request: HttpRequest, actor: Actor, name: str) -> HttpResponse:
    return _tab(request, actor, collection_subject(actor, name))


def _tab(request: HttpRequest, actor: Actor, subject: Subject) -> HttpResponse:
    refused = None
    if request.method == "POST":
        try:
            written = actions.write_lesson(actor=actor, subject=subject, **_typed(request))
        except Invalid as refusal:
            refused = refusal
        else:
            is_new = written.times_found == 1
            messages.success(request, "The lesson is saved." if is_new else "That repeats a lesson, and has joined it.")
            return redirect(tab_of(subject))
    state, counts = request.GET.get("state") or Lesson.State.OPEN, selectors.counts_by_state(actor, subject)
    reading, proposed = last_reading(actor, subject), list(proposals(actor, subject)[:_SHOWN_PROPOSALS])
    context = {
        **_frame(request, actor, subject),
        "page": page_of(request, selectors.lessons(actor, subject, [state])),
        "state": state,
        "states": [(each, counts.get(each, 0)) for each in _SHOWN_STATES],
        "has_open": Lesson.State.OPEN in counts,
        "obstacle": why_no_model(subject.home),
        "owns": has_role(actor, subject.home, Role.OWNER),
        "reading": reading,
        "proposals": proposed,
        "is_drafting": any(each and each.state == Drafting.State.QUEUED for each in (reading, *proposed)),
        "is_waiting": any(each.state == Drafting.State.PROPOSED for each in proposed),
    }
    return render_page(request, "web/lessons/lessons.html", context, refused)


def _frame(request: HttpRequest, actor: Actor, subject: Subject) -> dict[str, Any]:
    """What the heading and the lesson form need."""
    return {
        "base": "web/skills/base.html" if subject.skill else "web/collections/base.html",
        "standing": get_standing(actor, subject.name) if subject.skill else None,
        "collection": subject.home,
        "subject": subject,
        "tab": tab_of(subject),
        "citable": selectors.citable(actor, subject),
        "most": actions.MOST_LESSON,
        "unsent": request.POST.get("text", ""),
        "ticked": request.POST.getlist("cites"),
    }


def _typed(request: HttpRequest) -> dict[str, Any]:
    try:
        return {"text": request.POST.get("text", ""), "cites": set(map(UUID, request.POST.getlist("cites")))}
    except ValueError:
        raise Invalid("Cite a rating or a comment by its id.") from None


@page("GET", "POST")
def lesson(request: HttpRequest, actor: Actor, lesson_id: UUID) -> HttpResponse:
    found, refused = selectors.get_lesson(actor, lesson_id), None
    if request.method == "POST":
        try:
            actions.edit_lesson(actor=actor, lesson_id=lesson_id, **_typed(request))
        except Invalid as refusal:
            refused = refusal
        else:
            messages.success(request, "The lesson is saved.")
            return redirect("lesson", lesson_id)
    subject, citations = Subject.of(found), selectors.citations(actor, lesson_id)
    context, cited = _frame(request, actor, subject), set(citations.values_list("source_id", flat=True))
    context |= {
        "lesson": found,
        "page": page_of(request, citations),
        "citable": [each for each in context["citable"] if each.source_id not in cited],
        "others": selectors.lessons(actor, subject).exclude(pk=lesson_id)[:_MOST_TO_MERGE_INTO],
        "proposals": proposals(actor, subject).filter(bases__lesson=found)[:_SHOWN_PROPOSALS],
    }
    return render_page(request, "web/lessons/lesson.html", context, refused)


@page("POST")
def dismiss(request: HttpRequest, actor: Actor, lesson_id: UUID) -> HttpResponse:
    dismissed = actions.dismiss_lesson(actor=actor, lesson_id=lesson_id, reason=request.POST.get("reason", ""))
    messages.success(request, "The lesson is dismissed. Its repeats will join it, and it will stay dismissed.")
    return redirect(tab_of(Subject.of(dismissed)))


@page("POST")
def reopen(request: HttpRequest, actor: Actor, lesson_id: UUID) -> HttpResponse:
    reopened = actions.reopen_lesson(actor=actor, lesson_id=lesson_id)
    messages.success(request, "The lesson is open again.")
    return redirect(tab_of(Subject.of(reopened)))


@page("POST")
def merge(request: HttpRequest, actor: Actor, lesson_id: UUID) -> HttpResponse:
    kept = actions.merge_lesson(actor=actor, lesson_id=lesson_id, **cleaned(MergeForm(request.POST)))
    messages.success(request, "The two are merged into this one.")
    return redirect("lesson", kept.pk)
