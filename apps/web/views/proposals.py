"""The buttons that set the model to work. Each leads to the tab where the outcome will show."""

from collections.abc import Callable

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect

from apps.core.actor import Actor
from apps.core.errors import Forbidden, NotFound, Refusal
from apps.evolution.drafting import actions
from apps.evolution.subjects import Subject, collection_subject, skill_subject
from apps.web.pages import page
from apps.web.views.lessons import tab_of


@page("POST")
def draft_lessons(request: HttpRequest, actor: Actor, name: str) -> HttpResponse:
    return _ask(request, skill_subject(actor, name), lambda: actions.request_lessons(actor=actor, name=name))


@page("POST")
def propose_for_skill(request: HttpRequest, actor: Actor, name: str) -> HttpResponse:
    subject = skill_subject(actor, name)
    if absorbs := request.POST.get("absorbs"):
        return _ask(request, subject, lambda: actions.request_merge(actor=actor, name=name, absorbs=absorbs))
    return _ask(request, subject, lambda: actions.request_proposal(actor=actor, subject=subject))


@page("POST")
def propose_new_skill(request: HttpRequest, actor: Actor, name: str) -> HttpResponse:
    subject = collection_subject(actor, name)
    return _ask(request, subject, lambda: actions.request_proposal(actor=actor, subject=subject))


def _ask(request: HttpRequest, subject: Subject, action: Callable[[], object]) -> HttpResponse:
    try:
        action()
    except (Forbidden, NotFound):
        raise
    except Refusal as refusal:
        messages.warning(request, refusal.message)
    return redirect(tab_of(subject))
