import json
from typing import Any

from django import forms
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse, StreamingHttpResponse
from django.shortcuts import render

from apps.access.audit import AuditFilter, in_batches, kinds_of_event, matching_events
from apps.access.models import Role
from apps.access.selectors import collection_names, collections_for
from apps.core.actor import Actor
from apps.core.errors import Invalid, NotFound
from apps.core.models import Event
from apps.core.spreadsheets import csv_response
from apps.web.forms import cleaned
from apps.web.pages import page, page_of, wants_fragment

_COLUMNS = ("time", "actor", "via", "token", "kind", "subject", "collection", "data")


class AuditForm(forms.Form):
    q = forms.CharField(required=False, max_length=200)
    actor = forms.CharField(required=False, max_length=150)
    kind = forms.CharField(required=False, max_length=64)
    collection = forms.CharField(required=False, max_length=128)
    since = forms.DateField(required=False)
    until = forms.DateField(required=False)

    def wanted(self) -> AuditFilter:
        fields = dict(self.cleaned_data)
        kind = fields.pop("kind")
        return AuditFilter(subject=fields.pop("q"), kinds=[kind] if kind else [], **fields)


@page("GET")
def audit(request: HttpRequest, actor: Actor) -> HttpResponse:
    context: dict[str, Any]
    try:
        shown, names = page_of(request, _matching(request, actor)), collection_names(actor)
        context = {"page": shown, "rows": [(event, names.get(event.collection_id or 0)) for event in shown]}
    except (Invalid, NotFound) as refusal:
        context = {"bad_filter": refusal.message}
    if wants_fragment(request):
        return render(request, "web/audit/rows.html", context)
    owned = collections_for(actor, Role.OWNER).order_by("name")
    return render(request, "web/audit/audit.html", {**context, "kinds": kinds_of_event(actor), "collections": owned})


@page("GET")
def export(request: HttpRequest, actor: Actor) -> StreamingHttpResponse:
    names = collection_names(actor)
    rows = (
        (
            event.created_at.isoformat(),
            event.actor_name,
            event.via,
            str(event.token_id or ""),
            event.kind,
            event.subject,
            names.get(event.collection_id or 0, ""),
            json.dumps(event.data, ensure_ascii=False),
        )
        for event in in_batches(_matching(request, actor))
    )
    return csv_response("skillnote-audit.csv", _COLUMNS, rows)


def _matching(request: HttpRequest, actor: Actor) -> QuerySet[Event]:
    form = AuditForm(request.GET)
    cleaned(form)
    return matching_events(actor, form.wanted())
