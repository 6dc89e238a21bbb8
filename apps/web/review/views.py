"""The page of a change, and the forms on it: approve, reject, comment, waive and the others."""

import json
from collections.abc import Callable, Sized
from functools import wraps
from typing import Any
from urllib.parse import urlencode
from uuid import UUID

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import redirect, render
from django.urls import reverse

from apps.access.selectors import collection_names
from apps.authoring import actions
from apps.authoring.actions.review import NewComment
from apps.authoring.available_actions import available_change_actions, may_propose
from apps.authoring.checks import OutsideCheck
from apps.authoring.effects.changes import describe_change
from apps.authoring.gate import Gate
from apps.authoring.models import ReviewComment
from apps.authoring.outcomes import Outcome, WriteResult
from apps.authoring.review_queue import approve_label, next_step
from apps.authoring.selectors import (
    change_diff,
    change_file,
    change_files,
    change_rights,
    changes_to_review,
    diff_since,
    get_change,
)
from apps.authoring.trials import trial_refusal, triers
from apps.core.actor import Actor
from apps.core.errors import Invalid, Refusal
from apps.core.forms import cleaned
from apps.versioning.diff import read_text
from apps.web.diffs import DiffListing
from apps.web.images import image_finder, image_response
from apps.web.markdown import render_markdown
from apps.web.pages import View, page, redirect_back, wants_fragment
from apps.web.review.conversation import Conversation, comment_html
from apps.web.skills.plugins import main_text, plugin_overview
from skillnote.format.document import split_document
from skillnote.format.paths import SKILL_MD

# line-comments.js clears its unsent comments when the page's URL ends with this fragment.
COMMENTS_POSTED = "comments-posted"


class DecisionForm(forms.Form):
    digest = forms.CharField(required=False)
    reason = forms.CharField(required=False)
    check = forms.CharField(required=False)
    finding = forms.CharField(required=False, strip=False)  # The value is the rule, a space, and the file's path.
    path = forms.CharField(required=False, strip=False)


class CommentForm(forms.Form):
    body = forms.CharField(required=False, label="Comment")
    digest = forms.CharField(required=False, empty_value=None)
    path = forms.CharField(required=False, strip=False)
    line = forms.IntegerField(required=False)
    side = forms.CharField(required=False, empty_value=ReviewComment.Side.NEW)

    def clean_body(self) -> str:
        return str(self.cleaned_data["body"]).replace("\r\n", "\n")


class ReviewForm(CommentForm):
    """The form of Approve and Request changes. line-comments.js adds the unsent line comments as JSON."""

    digest = forms.CharField(required=False)
    line_comments = forms.CharField(required=False)

    def clean_line_comments(self) -> list[NewComment]:
        try:
            rows = json.loads(self.cleaned_data["line_comments"] or "[]")
        except (ValueError, RecursionError):
            rows = None
        if not isinstance(rows, list) or not all(isinstance(row, dict) for row in rows):
            raise Invalid("The line comments are damaged. Reload the page, and try again.")
        comments = (cleaned(CommentForm({name: str(value) for name, value in row.items()})) for row in rows)
        return [NewComment(fields["body"], fields["path"], fields["line"], fields["side"]) for fields in comments]


@page("GET")
def change(request: HttpRequest, actor: Actor, change_id: UUID) -> HttpResponse:
    return render(request, "review/change.html", change_context(request, actor, get_change(actor, change_id)))


@page("GET")
def preview(request: HttpRequest, actor: Actor, change_id: UUID) -> HttpResponseBase:
    gate = get_change(actor, change_id)
    if "image" in request.GET:
        return image_response(change_file(actor, gate, request.GET["image"]))
    revision, files = gate.change.revision, change_files(actor, gate)
    source = main_text(revision, files)
    text = (source and read_text(source)) or ""
    urls = {file.path: reverse("api:ChangeFile", args=[change_id, file.path]) for file in files}
    find_images = image_finder(files, lambda file: f"?{urlencode({'image': file.path})}")
    html = render_markdown(text if revision.is_plugin else split_document(text).body, urls, find_images=find_images)
    plugin = plugin_overview(revision, files, urls)
    context = {"change": gate.change, "revision": revision, "html": html, "plugin": plugin}
    return render(request, "review/preview.html", context)


def change_context(request: HttpRequest, actor: Actor, gate: Gate) -> dict[str, Any]:
    """Return the context for `review/change.html`, which the Django admin's Approve page extends."""
    change, names = gate.change, collection_names(actor)
    diffs, since = change_diff(actor, gate), request.GET.get("since")
    listing = DiffListing(request, diff_since(actor, gate, since) if since else diffs)
    conversation = Conversation(request, actor, gate, listing)
    may_edit = gate.is_editable and may_propose(actor, gate.skill_status)
    return {
        "gate": gate,
        "change": change,
        "summary": gate.summary(names),
        "effects": describe_change(gate, names) if change.is_waiting else [],
        "next_step": next_step(gate, names),
        "approve_url": reverse("approve", args=[change.pk]),
        "home": names.get(change.skill.home_id),
        "source_link": _safe_web_url(change.source.get("url")),
        "listing": listing,
        "since": since,
        "last_seen": conversation.last_seen_digest(),
        "notes": conversation.notes(),
        "entries": conversation.entries(),
        "comment_count": len(conversation.comments),
        "rights": change_rights(actor, gate),
        "executables": [(diff.path, listing.link(diff.path)) for diff in diffs if diff.becomes_executable],
        "findings": conversation.findings(),
        "outside_checks": [
            (check, change.is_waiting and bool(check.refusal) and check.may_waive(actor))
            for check in OutsideCheck.all_for_gate(gate)
        ],
        "try_command": "" if trial_refusal(actor, gate) else f"skillnote try {change.pk}",
        "triers": triers(actor, gate),
        "approvers": gate.approvers(),
        "approve_label": approve_label(actor, gate),
        "is_last_approval": gate.is_finished_by(actor),
        "change_requesters": gate.change_requesters() if change.is_waiting else [],
        "next_id": changes_to_review(actor).exclude(pk=change.pk).values_list("pk", flat=True).first(),
        "download_url": reverse("api:ChangeFile", args=[change.pk, SKILL_MD]).removesuffix(SKILL_MD),
        "edit_url": f"{reverse('edit_change', args=[change.pk])}?path=" if may_edit else "",
        "purge_url": f"{reverse('admin:versioning_blob_purge')}?sha256=" if actor.is_admin else "",
        **available_change_actions(actor, gate),
    }


def _safe_web_url(url: object) -> str:
    """Return `url` only if it is HTTP or HTTPS. The importer typed it, so it could be a `javascript:` URL."""
    return url if isinstance(url, str) and url.startswith(("https://", "http://")) else ""


def _back_to_change(request: HttpRequest, change_id: UUID, anchor: str = "") -> HttpResponse:
    """Redirect to the page that holds the form, with the same files shown. It may be the admin's Approve page."""
    url = redirect_back(request, "change", change_id).url
    return redirect(f"{url}#{anchor}" if anchor else url)


def _decision_view(act: Callable[[Actor, UUID, dict[str, Any]], str]) -> View:
    """Decorate a function that takes the `DecisionForm` fields and returns a message for the change's page."""

    @page("POST")
    @wraps(act)
    def view(request: HttpRequest, actor: Actor, change_id: UUID) -> HttpResponse:
        messages.success(request, act(actor, change_id, cleaned(DecisionForm(request.POST))))
        return _back_to_change(request, change_id)

    return view


def _outcome_message(result: WriteResult) -> str:
    if result.outcome is Outcome.BLOCKED:
        return "The change is still blocked."
    if result.is_waiting:
        return "The change needs more before it takes effect."
    if result.outcome is Outcome.UNCHANGED:
        return "The latest version already has this content, so the change is closed."
    return " ".join(result.effects)


def _comments_posted_message(comments: Sized) -> str:
    if not comments:
        return ""
    return f" Your {len(comments)} comments are posted." if len(comments) > 1 else " Your comment is posted."


def approve_from_form(request: HttpRequest, actor: Actor, change_id: UUID) -> HttpResponse:
    """Approve the change, and post the comments that were typed on the page."""
    fields = cleaned(ReviewForm(request.POST))
    comments = [*fields["line_comments"], *([NewComment(fields["body"])] if fields["body"] else [])]
    result = actions.approve_change(actor=actor, change_id=change_id, digest=fields["digest"], comments=comments)
    verdict = "Your approval is recorded" if result.is_waiting else "Approved"
    messages.success(request, f"{verdict}. {_outcome_message(result)}{_comments_posted_message(comments)}")
    return _back_to_change(request, change_id, COMMENTS_POSTED if fields["line_comments"] else "")


approve = page("POST")(approve_from_form)


@_decision_view
def reject(actor: Actor, change_id: UUID, fields: dict[str, Any]) -> str:
    actions.reject_change(actor=actor, change_id=change_id, reason=fields["reason"])
    return "The change is rejected."


@_decision_view
def close(actor: Actor, change_id: UUID, fields: dict[str, Any]) -> str:
    actions.close_change(actor=actor, change_id=change_id, reason=fields["reason"])
    return "The change is closed."


@_decision_view
def waive(actor: Actor, change_id: UUID, fields: dict[str, Any]) -> str:
    rule, _, path = fields["finding"].partition(" ")
    digest, reason = fields["digest"], fields["reason"]
    result = actions.waive_findings(
        actor=actor, change_id=change_id, digest=digest, reason=reason, rule=rule or None, path=path or None
    )
    return f"Waived. {_outcome_message(result)}"


@_decision_view
def waive_check(actor: Actor, change_id: UUID, fields: dict[str, Any]) -> str:
    name, digest, reason = fields["check"], fields["digest"], fields["reason"]
    result = actions.waive_check(actor=actor, change_id=change_id, name=name, digest=digest, reason=reason)
    return f"Waived. {_outcome_message(result)}"


@_decision_view
def rescan(actor: Actor, change_id: UUID, fields: dict[str, Any]) -> str:
    actions.request_rescan(actor=actor, change_id=change_id)
    return "The scan is queued. Reload the page in a moment."


@_decision_view
def accept_file(actor: Actor, change_id: UUID, fields: dict[str, Any]) -> str:
    path = fields["path"]
    result = actions.accept_conflicted_files(actor=actor, change_id=change_id, digest=fields["digest"], paths=[path])
    return f"{path} stays as the change has it. {_outcome_message(result)}"


@page("POST")
def comment(request: HttpRequest, actor: Actor, change_id: UUID) -> HttpResponse:
    """Post a comment. line-comments.js sends those on lines, and shows a refusal beside the text itself."""
    try:
        saved = actions.add_comment(actor=actor, change_id=change_id, **cleaned(CommentForm(request.POST)))
    except Refusal as refusal:
        if not wants_fragment(request):
            raise
        return HttpResponse(refusal.message, status=refusal.status, content_type="text/plain; charset=utf-8")
    if wants_fragment(request):
        return HttpResponse(comment_html(request, actor, saved, is_at_its_line=bool(saved.path)))
    return _back_to_change(request, change_id, f"comment-{saved.pk}")


@page("POST")
def request_changes(request: HttpRequest, actor: Actor, change_id: UUID) -> HttpResponse:
    fields = cleaned(ReviewForm(request.POST))
    comments = fields["line_comments"]
    saved = actions.request_changes(
        actor=actor, change_id=change_id, digest=fields["digest"], body=fields["body"], comments=comments
    )
    posted = [*comments, saved] if saved.body else comments
    messages.success(request, f"You asked for changes.{_comments_posted_message(posted)}")
    return _back_to_change(request, change_id, COMMENTS_POSTED if comments else "")


@page("POST")
def delete_comment(request: HttpRequest, actor: Actor, change_id: UUID, comment_id: UUID) -> HttpResponse:
    actions.delete_comment(actor=actor, change_id=change_id, comment_id=comment_id)
    messages.success(request, "The comment is deleted.")
    return _back_to_change(request, change_id)
