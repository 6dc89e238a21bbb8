from typing import Any
from uuid import UUID

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render

from apps.core.actor import Actor
from apps.core.errors import Invalid
from apps.core.jobs import UNFINISHED
from apps.imports import actions, selectors
from apps.imports.fetch.credentials import Credential
from apps.web.pages import page, page_of, wants_fragment
from apps.web.views.imports import credential_in, progress_or_refresh

_SCHEDULES = {15: "Every 15 minutes", 60: "Every hour", 360: "Every 6 hours", 1440: "Every day", 10080: "Every week"}


@page("GET")
def source(request: HttpRequest, actor: Actor, source_id: UUID) -> HttpResponse:
    shown = selectors.get_source(actor, source_id)
    job = shown.last_job if shown.last_job and shown.last_job.state in UNFINISHED else None
    if wants_fragment(request):
        return progress_or_refresh(request, job)
    entries, view = selectors.skills_of(actor, shown), request.GET.get("show", "")
    views = {
        "attention": selectors.needing_attention(entries),
        "followed": entries.exclude(skill=None),
        "left": entries.filter(skill=None),
    }
    counts = {name: rows.count() for name, rows in views.items()}
    view = view if view in views else "attention" if counts["attention"] else "followed"
    rows, minutes = page_of(request, views[view]), shown.refresh_minutes
    own_schedule = {minutes: f"Every {minutes:,} minute{'s' * (minutes > 1)}"} if minutes else {}
    context = {
        "source": shown,
        "status": selectors.status_of(shown),
        "job": job,
        "is_running": selectors.is_running(shown),
        "may_manage": selectors.may_manage(actor, shown),
        "view": view,
        "counts": counts,
        "page": rows,
        "rows": [(entry, selectors.condition_of(entry), selectors.is_forked(entry)) for entry in rows],
        "schedules": sorted((own_schedule | _SCHEDULES).items()),
    }
    return render(request, "web/imports/source.html", context)


@page("POST")
def refresh(request: HttpRequest, actor: Actor, source_id: UUID) -> HttpResponse:
    actions.start_refresh(actor=actor, source_id=source_id, propose=request.POST.get("mode") == "apply")
    return redirect("import_source", source_id)


@page("POST")
def cancel(request: HttpRequest, actor: Actor, source_id: UUID) -> HttpResponse:
    actions.cancel_refresh(actor=actor, source_id=source_id)
    return redirect("import_source", source_id)


@page("POST")
def choose(request: HttpRequest, actor: Actor, source_id: UUID) -> HttpResponse:
    return redirect("import", actions.inspect_source(actor=actor, source_id=source_id).pk)


@page("POST")
def dismiss(request: HttpRequest, actor: Actor, source_id: UUID) -> HttpResponse:
    actions.dismiss_skill(actor=actor, source_id=source_id, entry_id=_number(request, "entry") or 0)
    return redirect("import_source", source_id)


@page("POST")
def change_settings(request: HttpRequest, actor: Actor, source_id: UUID) -> HttpResponse:
    form = request.POST
    chosen: dict[str, Any] = {"take_over": "take_over" in form}
    if "refresh_minutes" in form:
        chosen.update(refresh_minutes=_number(request, "refresh_minutes"), pinned="pinned" in form)
    if "forget_credential" in form:
        chosen["credential"] = Credential()
    elif credential := credential_in(form):
        chosen["credential"] = credential
    actions.update_source(actor=actor, source_id=source_id, **chosen)
    messages.success(request, "The source is saved.")
    return redirect("import_source", source_id)


@page("POST")
def remove(request: HttpRequest, actor: Actor, source_id: UUID) -> HttpResponse:
    remove_skills = "remove_skills" in request.POST
    actions.delete_source(actor=actor, source_id=source_id, remove_skills=remove_skills)
    what = "Its skills are archived, or wait for a reviewer to archive them." if remove_skills else "Its skills stay."
    messages.success(request, f"The source is removed. {what}")
    return redirect("imports")


def _number(request: HttpRequest, name: str) -> int | None:
    text = request.POST.get(name, "")
    if text and not (text.isascii() and text.isdecimal() and len(text) < 16):
        raise Invalid(f"{name} must be a whole number.")
    return int(text) if text else None
