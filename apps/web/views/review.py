"""What people do to one change."""

from collections.abc import Callable
from functools import wraps
from typing import Any
from uuid import UUID

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse

from apps.authoring import actions
from apps.authoring.models import ReviewComment
from apps.authoring.outcomes import Outcome, Written
from apps.authoring.selectors import get_change
from apps.core.actor import Actor
from apps.core.errors import Conflict, Invalid
from apps.publishing.standing import State
from apps.web.conversation import comment_html
from apps.web.forms import cleaned
from apps.web.pages import View, flashing_refusals, page, wants_fragment
from apps.web.views.change import change_page


class DecisionForm(forms.Form):
    digest = forms.CharField(required=False)
    reason = forms.CharField(required=False)
    finding = forms.CharField(required=False, strip=False)  # Its rule, a space, and its file.
    path = forms.CharField(required=False, strip=False)


class CommentForm(forms.Form):
    body = forms.CharField(required=False)
    digest = forms.CharField(required=False, empty_value=None)
    path = forms.CharField(required=False, strip=False)
    line = forms.IntegerField(required=False)
    side = forms.CharField(required=False, empty_value=ReviewComment.Side.NEW)

    def clean_body(self) -> str:
        return str(self.cleaned_data["body"]).replace("\r\n", "\n")


def _decision(act: Callable[[Actor, UUID, dict[str, Any]], str]) -> View:
    """`act` gets the form's fields. What it says, or why not, is shown on the change's page."""

    @page("POST")
    @wraps(act)
    def view(request: HttpRequest, actor: Actor, change_id: UUID) -> HttpResponse:
        with flashing_refusals(request):
            messages.success(request, act(actor, change_id, cleaned(DecisionForm(request.POST))))
        return redirect("change", change_id)

    return view


def _what_became_of(written: Written) -> str:
    standing, name = written.standing, written.standing.skill.name
    if written.outcome is Outcome.BLOCKED:
        return "The change is still blocked."
    if written.is_waiting:
        return "The change needs more before it goes live."
    if written.outcome is Outcome.UNCHANGED:
        return "The latest version already has this content, so the change is closed."
    if written.outcome is Outcome.RELEASED and written.release:
        return f"{name} {written.release.name} is released to those who pin it. What is live stays."
    if standing.state is State.LIVE:
        return f"Version {standing.number} of {name} is live."
    return f"{name} is {standing.state}, so no agent receives it."


@_decision
def approve(actor: Actor, change_id: UUID, fields: dict[str, Any]) -> str:
    written = actions.approve_change(actor=actor, change_id=change_id, digest=fields["digest"])
    return f"{'Your approval is recorded' if written.is_waiting else 'Approved'}. {_what_became_of(written)}"


@_decision
def reject(actor: Actor, change_id: UUID, fields: dict[str, Any]) -> str:
    actions.reject_change(actor=actor, change_id=change_id, reason=fields["reason"])
    return "The change is rejected."


@_decision
def close(actor: Actor, change_id: UUID, fields: dict[str, Any]) -> str:
    actions.close_change(actor=actor, change_id=change_id, reason=fields["reason"])
    return "The change is closed."


@_decision
def waive(actor: Actor, change_id: UUID, fields: dict[str, Any]) -> str:
    rule, _, path = fields["finding"].partition(" ")
    written = actions.waive_findings(
        actor=actor,
        change_id=change_id,
        digest=fields["digest"],
        reason=fields["reason"],
        rule=rule or None,
        path=path or None,
    )
    return f"Waived. {_what_became_of(written)}"


@_decision
def rescan(actor: Actor, change_id: UUID, fields: dict[str, Any]) -> str:
    actions.request_rescan(actor=actor, change_id=change_id)
    return "The scan is queued. Reload the page in a moment."


@_decision
def accept_file(actor: Actor, change_id: UUID, fields: dict[str, Any]) -> str:
    path = fields["path"]
    written = actions.accept_conflicted_files(actor=actor, change_id=change_id, digest=fields["digest"], paths=[path])
    return f"{path} stays as the change has it. {_what_became_of(written)}"


def _say(
    request: HttpRequest, actor: Actor, change_id: UUID, act: Callable[[dict[str, Any]], ReviewComment]
) -> HttpResponse:
    """What is refused stays in its box: the page's script keeps a line's, and the page comes back with any other."""
    try:
        said = act(cleaned(CommentForm(request.POST)))
    except (Conflict, Invalid) as refusal:
        if wants_fragment(request):
            return HttpResponse(refusal.message, status=refusal.status, content_type="text/plain; charset=utf-8")
        return change_page(request, actor, get_change(actor, change_id), refusal)
    if wants_fragment(request):
        return HttpResponse(comment_html(request, actor, said, is_at_its_line=True))
    return redirect(f"{reverse('change', args=[change_id])}#comment-{said.pk}")


@page("POST")
def comment(request: HttpRequest, actor: Actor, change_id: UUID) -> HttpResponse:
    return _say(
        request, actor, change_id, lambda fields: actions.add_comment(actor=actor, change_id=change_id, **fields)
    )


@page("POST")
def request_changes(request: HttpRequest, actor: Actor, change_id: UUID) -> HttpResponse:
    def act(fields: dict[str, Any]) -> ReviewComment:
        return actions.request_changes(actor=actor, change_id=change_id, digest=fields["digest"], body=fields["body"])

    return _say(request, actor, change_id, act)


@page("POST")
def delete_comment(request: HttpRequest, actor: Actor, change_id: UUID, comment_id: UUID) -> HttpResponse:
    actions.delete_comment(actor=actor, change_id=change_id, comment_id=comment_id)
    messages.success(request, "The comment is deleted.")
    return redirect("change", change_id)
