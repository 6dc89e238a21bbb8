"""The list of changes, and approving many of them."""

import time
from collections.abc import Callable
from typing import NamedTuple
from uuid import UUID

from django import forms
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from apps.access.rights import editable_names
from apps.access.selectors import get_collection
from apps.authoring.actions import approve_change
from apps.authoring.glances import glances, matching, own_changes
from apps.authoring.models import Change
from apps.authoring.selectors import changes, waiting_for
from apps.core.actor import Actor
from apps.core.errors import Invalid, Refusal
from apps.web.forms import cleaned
from apps.web.pages import page, page_of, render_page

MOST_AT_ONCE = 2000
# One request approves for this long and hands back the rest, so that none can time out however many there are.
ROUND_SECONDS = 1.5


class Tab(NamedTuple):
    label: str
    changes: Callable[[Actor], QuerySet[Change]]
    when_empty: str
    is_waiting: bool = True


def _ended(*states: Change.State) -> Callable[[Actor], QuerySet[Change]]:
    return lambda actor: changes(actor, states).order_by("-updated_at", "pk")


_TABS = {
    "me": Tab("Waiting for me", waiting_for, "Nothing waits for you"),
    "mine": Tab("Proposed by me", own_changes, "Nothing of yours is waiting"),
    "waiting": Tab("All waiting", lambda actor: changes(actor, Change.WAITING), "Nothing is waiting"),
    "approved": Tab("Approved", _ended(Change.State.APPROVED), "Nothing is approved yet", False),
    "dropped": Tab("Rejected or closed", _ended(Change.State.REJECTED, Change.State.CLOSED), "Nothing here", False),
}


class Approving(NamedTuple):
    id: UUID
    digest: str


class Tally(forms.Form):
    """What the earlier rounds came to. It is only ever shown back to its sender."""

    approved = forms.IntegerField(required=False)
    recorded = forms.IntegerField(required=False)
    refused = forms.IntegerField(required=False)


def _filtered(request: HttpRequest, actor: Actor, found: QuerySet[Change]) -> QuerySet[Change]:
    name = request.GET.get("collection")
    return matching(found, request.GET.get("q", ""), get_collection(actor, name) if name else None)


@page("GET")
def queue(request: HttpRequest, actor: Actor) -> HttpResponse:
    found = {key: _filtered(request, actor, tab.changes(actor)) for key, tab in _TABS.items()}
    counts = {key: found[key].count() for key, tab in _TABS.items() if tab.is_waiting}
    chosen = request.GET.get("show", "")
    if chosen not in _TABS:
        chosen = "waiting" if counts["waiting"] and not counts["me"] else "me"
    shown = page_of(request, found[chosen])
    rows = glances(actor, list(shown))
    context = {
        "page": shown,
        "rows": rows,
        "tabs": [(key, tab.label, counts.get(key)) for key, tab in _TABS.items()],
        "chosen": chosen,
        "tab": _TABS[chosen],
        "may_approve": _TABS[chosen].is_waiting and chosen != "mine" and counts["me"],
        "collections": editable_names(actor),
    }
    return render_page(request, "web/review/queue.html", context, fragment="web/review/queue_rows.html")


@page("GET", "POST")
def approve_many(request: HttpRequest, actor: Actor) -> HttpResponse:
    if request.method == "POST":
        return _approve_a_round(request, actor)
    tab = _TABS["me" if request.GET.get("show") == "me" else "waiting"]
    found = _filtered(request, actor, tab.changes(actor))
    ready = found.filter(state=Change.State.OPEN, pk__in=waiting_for(actor).values("pk"))
    rows = glances(actor, [*ready[:MOST_AT_ONCE], *found.exclude(pk__in=ready.values("pk"))[:MOST_AT_ONCE]])
    context = {
        "ready": [row for row in rows if not row.obstacle],
        "left_out": [row for row in rows if row.obstacle],
        "beyond": found.count() - len(rows),
    }
    return render(request, "web/review/approve_many.html", context)


def _approve_a_round(request: HttpRequest, actor: Actor) -> HttpResponse:
    rest, tally = _asked(request), {name: count or 0 for name, count in cleaned(Tally(request.POST)).items()}
    refusals, stop_at = {}, time.monotonic() + ROUND_SECONDS
    while rest:
        change_id, digest = rest.pop(0)
        try:
            written = approve_change(actor=actor, change_id=change_id, digest=digest)
            tally["recorded" if written.is_waiting else "approved"] += 1
        except Refusal as refusal:
            refusals[change_id] = refusal.message
            tally["refused"] += 1
        if time.monotonic() >= stop_at:
            break
    names = dict(changes(actor).filter(pk__in=refusals).values_list("pk", "skill__name"))
    context = {
        "tally": tally,
        "done": sum(tally.values()),
        "total": sum(tally.values()) + len(rest),
        "rest": rest,
        "refusals": [(change_id, names.get(change_id), reason) for change_id, reason in refusals.items()],
    }
    return render_page(request, "web/review/approving.html", context, fragment="web/review/round.html")


def _asked(request: HttpRequest) -> list[Approving]:
    """Each is ID:DIGEST. One field may hold many, since a request may have only a thousand fields."""
    pairs = [word.partition(":") for word in " ".join(request.POST.getlist("change")).split()]
    if not 0 < len(pairs) <= MOST_AT_ONCE:
        raise Invalid(f"Choose from 1 to {MOST_AT_ONCE:,} changes to approve.")
    try:
        return [Approving(UUID(change_id), digest) for change_id, _, digest in pairs]
    except ValueError as error:
        raise Invalid("Each change is named as ID:DIGEST.") from error
