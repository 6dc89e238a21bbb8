from collections.abc import Callable
from uuid import UUID

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render

from apps.access.models import Role
from apps.access.selectors import collection_names
from apps.authoring import actions
from apps.authoring.edits import FileEdit
from apps.authoring.gate import Gate
from apps.authoring.models import Change
from apps.authoring.outcomes import Outcome
from apps.authoring.selectors import change_diff, change_file, changes, gate_of, get_change
from apps.core.actor import Actor
from apps.core.errors import Conflict, Invalid, Refusal
from apps.versioning.diff import within_budget
from apps.versioning.lines import text_of
from apps.web.forms import DecisionForm, as_saved, cleaned
from apps.web.pages import go_to_outcome, page, page_of, render_list
from skillnote.format.limits import MIB
from skillnote.format.tree import File

_TABS = {
    "waiting": Change.WAITING,
    "approved": (Change.State.APPROVED,),
    "dropped": (Change.State.REJECTED, Change.State.CLOSED),
}
_DIFF_BYTES = MIB


@page("GET")
def queue(request: HttpRequest, actor: Actor) -> HttpResponse:
    tab = request.GET.get("show", "")
    tab = tab if tab in _TABS else "waiting"
    found = changes(actor, _TABS[tab]).filter(skill__name__contains=request.GET.get("q", "").strip().lower()[:200])
    shown, names = (
        page_of(request, found if tab == "waiting" else found.order_by("-updated_at")),
        collection_names(actor),
    )
    gates = [gate_of(change) for change in shown]
    rows = [(gate, gate.summary(names), names.get(gate.change.skill.home_id)) for gate in gates]
    return render_list(request, "queue", {"page": shown, "rows": rows, "tabs": _TABS, "tab": tab})


@page("GET")
def change(request: HttpRequest, actor: Actor, change_id: UUID) -> HttpResponse:
    gate, names = get_change(actor, change_id), collection_names(actor)
    context = {
        "gate": gate,
        "change": gate.change,
        "summary": gate.summary(names),
        "home": names.get(gate.change.skill.home_id),
        "diffs": list(within_budget(change_diff(actor, gate), _DIFF_BYTES)),
        "approvers": gate.approvers(),
        "cannot_approve": _why_not_approvable(actor, gate),
        "is_reviewer": gate.is_reviewer(actor),
        "is_contributor": actor.user_id in gate.contributors,
        "is_editor": gate.standing.holds(Role.EDITOR),
        "can_waive": gate.standing.holds(Role.OWNER) and any(judged.blocks for judged in gate.verdict.findings),
    }
    return render(request, "web/change.html", context)


def _why_not_approvable(actor: Actor, gate: Gate) -> str:
    try:
        gate.require_approvable(actor, gate.change.revision_id)
    except Refusal as refusal:
        return "The checks block this change." if refusal.code == "CHANGE_BLOCKED" else refusal.message
    return ""


def _decide(request: HttpRequest, change_id: UUID, act: Callable[[str, str], str]) -> HttpResponse:
    """Run `act` on the form's digest and reason, and show what it says, or why not, on the change's page."""
    try:
        fields = cleaned(DecisionForm(request.POST))
        messages.success(request, act(fields["digest"], fields["reason"]))
    except (Conflict, Invalid) as refusal:
        messages.error(request, refusal.message)
    return redirect("change", change_id)


@page("POST")
def approve(request: HttpRequest, actor: Actor, change_id: UUID) -> HttpResponse:
    def act(digest: str, reason: str) -> str:
        written = actions.approve_change(actor=actor, change_id=change_id, digest=digest)
        if written.outcome is not Outcome.LIVE:
            return "Your approval is recorded. The change needs more before it goes live."
        standing = written.standing
        return f"Approved. {standing.skill.name} is {standing.state}, at version {standing.number}."

    return _decide(request, change_id, act)


@page("POST")
def reject(request: HttpRequest, actor: Actor, change_id: UUID) -> HttpResponse:
    def act(digest: str, reason: str) -> str:
        actions.reject_change(actor=actor, change_id=change_id, reason=reason)
        return "Rejected."

    return _decide(request, change_id, act)


@page("POST")
def close(request: HttpRequest, actor: Actor, change_id: UUID) -> HttpResponse:
    def act(digest: str, reason: str) -> str:
        actions.close_change(actor=actor, change_id=change_id, reason=reason)
        return "Closed."

    return _decide(request, change_id, act)


@page("POST")
def waive(request: HttpRequest, actor: Actor, change_id: UUID) -> HttpResponse:
    def act(digest: str, reason: str) -> str:
        written = actions.waive_findings(actor=actor, change_id=change_id, digest=digest, reason=reason)
        return f"The findings are waived, and the change is {'live' if written.outcome is Outcome.LIVE else 'waiting'}."

    return _decide(request, change_id, act)


@page("POST")
def rebase(request: HttpRequest, actor: Actor, change_id: UUID) -> HttpResponse:
    """A conflict comes back as a form with the marked text of each file, which is posted here again."""
    gate = get_change(actor, change_id)
    typed = dict(zip(request.POST.getlist("path"), request.POST.getlist("text"), strict=False))
    try:
        if typed and request.POST.get("latest") != str(gate.standing.number):
            raise Conflict("Another version went live while you were resolving this. Copy your text, and rebase again.")
        resolutions = {path: _resolution(actor, gate, path, text) for path, text in typed.items()}
        return go_to_outcome(request, actions.rebase_change(actor=actor, change_id=change_id, resolutions=resolutions))
    except (Conflict, Invalid) as refusal:
        texts = refusal.details.get("conflicts", typed)
        if not texts or None in texts.values():
            hint = " One of the files is binary or was removed, so propose the change again." if texts else ""
            messages.error(request, refusal.message + hint)
            return redirect("change", change_id)
        latest = request.POST.get("latest", gate.standing.number)
        context = {"change": gate.change, "texts": texts.items(), "refusal": refusal, "latest": latest}
        return render(request, "web/resolve.html", context, status=refusal.status)


def _resolution(actor: Actor, gate: Gate, path: str, typed: str) -> FileEdit:
    if "\x00" in path + typed:
        raise Invalid("The text holds a NUL byte.")
    return FileEdit(File.from_bytes(path, as_saved(typed, text_of(change_file(actor, gate, path)) or "")))
