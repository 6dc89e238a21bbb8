"""Inspect, choose, apply. One address shows an import at whichever step it has reached."""

from contextlib import suppress
from typing import Any
from uuid import UUID

from django.http import HttpRequest, HttpResponse, HttpResponseBase, QueryDict
from django.shortcuts import redirect, render
from django_htmx.http import HttpResponseClientRefresh

from apps.access.rights import editable_collections, may_create_collections
from apps.api.downloads import archive_response
from apps.core.actions import cancel_job
from apps.core.actor import Actor
from apps.core.errors import Conflict, Refusal
from apps.core.jobs import UNFINISHED
from apps.core.models import Job
from apps.imports import actions, selectors
from apps.imports.fetch.credentials import Credential, checked_credential
from apps.imports.models import Import
from apps.packaging.export import export_files
from apps.web.markdown import render_markdown
from apps.web.pages import page, page_of, render_page, wants_fragment

_RECENT = 5


def credential_in(form: QueryDict) -> Credential:
    return checked_credential(*(str(form.get(name, "")) for name in ("token", "username", "ssh_key")))


def progress_or_refresh(request: HttpRequest, job: Job | None) -> HttpResponse:
    """The reply to a page's poll: the job's progress, or once it has ended, the word to load the page again."""
    if job is None or job.state not in UNFINISHED:
        return HttpResponseClientRefresh()
    return render(request, "web/imports/progress.html", {"job": job})


@page("GET", "POST")
def start(request: HttpRequest, actor: Actor) -> HttpResponse:
    error, text, subpath = None, request.POST.get("input", ""), request.POST.get("subpath", "")
    if request.method == "POST":
        try:
            started = actions.start_inspection(
                actor=actor, text=text, subpath=subpath, credential=credential_in(request.POST)
            )
            return redirect("import", started.pk)
        except Refusal as refusal:
            error = refusal
    sources = page_of(request, selectors.sources(actor))
    context = {
        "may_import": selectors.may_import(actor),
        "input": "" if _may_hold_a_secret(text) else text,
        "subpath": subpath,
        "page": sources,
        "sources": [(source, selectors.status_of(source)) for source in sources],
        "recent": [(each, each.application or each.inspection) for each in selectors.imports(actor)[:_RECENT]],
    }
    return render_page(request, "web/imports/start.html", context, error)


def _may_hold_a_secret(text: str) -> bool:
    return any(sign in text for sign in ("@", "?", "/t/"))


@page("GET", "POST")
def one(request: HttpRequest, actor: Actor, import_id: UUID) -> HttpResponse:
    shown = selectors.get_import(actor, import_id)
    if request.method == "POST":
        return _apply(request, actor, shown)
    job = shown.application or shown.inspection
    if wants_fragment(request):
        return progress_or_refresh(request, job)
    is_inspected = shown.inspection is not None and shown.inspection.state == Job.State.DONE
    is_running = job is not None and job.state in UNFINISHED
    if is_inspected and not is_running and (shown.application is None or "choose" in request.GET):
        return _choose(request, actor, shown)
    outcome = request.GET.get("outcome", "")
    context = {
        "import": shown,
        "job": job,
        "is_running": is_running,
        "is_inspected": is_inspected,
        "counts": selectors.outcome_counts(shown),
        "outcome": outcome,
        "page": page_of(request, selectors.results(shown, outcome)),
    }
    return render(request, "web/imports/import.html", context)


def _choose(request: HttpRequest, actor: Actor, shown: Import, error: Refusal | None = None) -> HttpResponse:
    found, clashes, form = list(selectors.listed_previews(shown)), selectors.clashes(actor, shown), request.POST
    existing, ticked = selectors.existing_source(actor, shown), _ticked(form)
    passed_over = selectors.passed_over(existing) if existing else set()

    def row(preview: Any) -> dict[str, Any]:
        clash = clashes.get(preview.path, "")
        is_usual = not (preview.nested_in or preview.first_path or clash == "imported" or preview.path in passed_over)
        return {
            "preview": preview,
            "clash": clash,
            "is_ticked": str(preview.pk) in ticked if error else is_usual,
            "choice": form.get(f"clash-{preview.pk}", ""),
            "name": form.get(f"name-{preview.pk}", ""),
        }

    context = {
        "import": shown,
        "skills": [row(each) for each in found if each.digest and not each.nested_in],
        "nested": [row(each) for each in found if each.digest and each.nested_in],
        "refused": [each for each in found if not each.digest],
        "existing": existing,
        "has_clashes": bool(set(clashes.values()) - {"imported"}),
        "targets": editable_collections(actor),
        "may_create": may_create_collections(actor),
        "collection": form.get(
            "collection", existing.collection.name if existing else shown.address.suggested_collection
        ),
        "on_conflict": form.get("on_conflict", "rename"),
    }
    return render_page(request, "web/imports/choose.html", context, error)


def _ticked(form: QueryDict) -> set[str]:
    """The page's script sends them as one comma list, since a form may have only a thousand fields."""
    return set(",".join(form.getlist("skill")).split(","))


def _apply(request: HttpRequest, actor: Actor, shown: Import) -> HttpResponse:
    form, ticked = request.POST, _ticked(request.POST)
    chosen = [each for each in selectors.listed_previews(shown) if str(each.pk) in ticked]
    on_conflict, clashes = form.get("on_conflict", "rename"), selectors.clashes(actor, shown)
    # Ticking a second skill of one name, or one that is here already, is no clash for the general choice to settle.
    usual = {each.path: "rename" for each in chosen if each.first_path or clashes.get(each.path) == "imported"}
    conflicts = {each.path: choice for each in chosen if (choice := form.get(f"clash-{each.pk}"))}
    names = {each.path: name for each in chosen if (name := form.get(f"name-{each.pk}", "").strip())}
    choices = actions.Choices([each.path for each in chosen], on_conflict, usual | conflicts, names)
    try:
        actions.apply_inspection(
            actor=actor, import_id=shown.pk, collection_name=form.get("collection", "").strip(), choices=choices
        )
    except Refusal as refusal:
        return _choose(request, actor, shown, refusal)
    return redirect("import", shown.pk)


@page("GET")
def preview(request: HttpRequest, actor: Actor, import_id: UUID, preview_id: int) -> HttpResponse:
    shown = selectors.get_import(actor, import_id)
    found = selectors.get_preview(shown, preview_id)
    context = {"import": shown, "preview": found, "body": render_markdown(found.body, {})}
    return render_page(request, "web/imports/preview_page.html", context, fragment="web/imports/preview.html")


@page("POST")
def cancel(request: HttpRequest, actor: Actor, import_id: UUID) -> HttpResponse:
    shown = selectors.get_import(actor, import_id)
    if job := shown.application or shown.inspection:
        with suppress(Conflict):  # It has just ended, which the page will show.
            cancel_job(actor=actor, job_id=job.pk)
    return redirect("import", shown.pk)


@page("GET")
def export(request: HttpRequest, actor: Actor) -> HttpResponseBase:
    name, files = export_files(actor, request.GET.get("collection", ""))
    return archive_response(files, name)
