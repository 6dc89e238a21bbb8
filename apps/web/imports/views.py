"""The steps of an import: inspect a source, choose skills, and apply. One URL shows whichever step is current."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any
from uuid import UUID

from django.http import HttpRequest, HttpResponse, HttpResponseBase, JsonResponse, QueryDict
from django.shortcuts import redirect, render
from django.urls import reverse
from django_htmx.http import HttpResponseClientRefresh

from apps.access.selectors import may_create_collections
from apps.api.files import archive_response
from apps.authoring.available_actions import proposable_names
from apps.core.actions import cancel_job
from apps.core.actor import Actor
from apps.core.errors import Conflict, NotFound, Refusal, clean_text
from apps.core.jobs import UNFINISHED_STATES, job_refusal
from apps.core.models import Job
from apps.imports import actions, plans, selectors
from apps.imports.fetch.address import Credential, checked_credential
from apps.imports.fetch.errors import FolderNotFound, UpstreamPrivate
from apps.imports.models import Import, Preview
from apps.imports.plans import Clash, Effect, Forecast, ForecastRow, ImportChoices, forecast_import
from apps.packaging.export import export_files
from apps.web.markdown import render_markdown
from apps.web.pages import page, paginate, render_page, wants_fragment
from skillnote.format.errors import printable
from skillnote.format.skill import Kind

_RECENT = 5
_STOPPED = (Job.State.FAILED, Job.State.CANCELLED)
# Maps the field names that refusals use to the names of the form's inputs.
_INPUTS = {"folder": "subpath", "token": "token", "user name": "username", "SSH key": "ssh_key"}
_BADGES = {
    Clash.IMPORTED: "imported already",
    Clash.TWIN: "name used twice",
    Clash.EDITABLE: "name taken",
    Clash.TAKEN: "name taken",
}
_DEFAULT_CHOICES = {Clash.IMPORTED: "Merge with our edits", Clash.TWIN: "Rename", Clash.NONE: "Import"}


@contextmanager
def _map_error_fields(inputs: dict[str, str], otherwise: str = "") -> Iterator[None]:
    """Rename a refusal's field to the matching input, so that its message appears beside that input."""
    try:
        yield
    except Refusal as refusal:
        refusal.field = inputs.get(refusal.field, otherwise or refusal.field)
        raise


def credential_from_form(form: QueryDict) -> Credential:
    with _map_error_fields(_INPUTS):
        return checked_credential(*(str(form.get(name, "")) for name in ("token", "username", "ssh_key")))


def progress_or_refresh(request: HttpRequest, job: Job | None) -> HttpResponse:
    """Answer a page's poll with the job's progress, or tell htmx to reload the page once the job has ended."""
    if job is None or job.state not in UNFINISHED_STATES:
        return HttpResponseClientRefresh()
    return render(request, "imports/progress.html", {"job": job})


@page("GET", "POST")
def start(request: HttpRequest, actor: Actor) -> HttpResponse:
    if request.method == "POST":
        form, credential = request.POST, credential_from_form(request.POST)
        with _map_error_fields({"folder": "subpath"}, otherwise="input"):
            started = actions.start_inspection(
                actor=actor,
                text=form.get("input", ""),
                subpath=form.get("subpath", ""),
                credential=credential,
                plugins="plugins" in form,
            )
        return redirect("import", started.pk)
    sources = paginate(request, selectors.sources(actor))
    context = {
        "may_import": selectors.may_import(actor),
        "page": sources,
        "sources": [(source, selectors.source_status(source)) for source in sources],
        "recent": [(item, item.application or item.inspection) for item in selectors.imports(actor)[:_RECENT]],
    }
    with suppress(ValueError, NotFound):  # The form is blank unless `again` names an import that still exists.
        context |= _retry_context(selectors.get_import(actor, UUID(request.GET.get("again", ""))))
    return render(request, "imports/start.html", context)


def _retry_context(earlier: Import) -> dict[str, Any]:
    """Return the input of an earlier inspection, and the error that stopped it."""
    typed, job, refusal = selectors.inspection_input(earlier), earlier.inspection, None
    if job and job.state in _STOPPED:
        refusal = job_refusal(job)
        if refusal.code == UpstreamPrivate.code:
            refusal.field = "ssh_key" if earlier.address.is_ssh else "token"
        elif refusal.code == FolderNotFound.code and typed.get("subpath"):
            refusal.field = "subpath"
        elif job.result:
            refusal.field = "input"
    return {"typed": typed, "had_credential": bool(earlier.credential), "plugins": earlier.plugins, "refusal": refusal}


@page("GET", "POST")
def import_detail(request: HttpRequest, actor: Actor, import_id: UUID) -> HttpResponse:
    import_ = selectors.get_import(actor, import_id)
    if request.method == "POST":
        return _apply(request, actor, import_)
    job = import_.application or import_.inspection
    if wants_fragment(request):
        return progress_or_refresh(request, job)
    is_inspected = import_.inspection is not None and import_.inspection.state == Job.State.DONE
    is_running = job is not None and job.state in UNFINISHED_STATES
    is_stopped, counts = job is not None and job.state in _STOPPED, selectors.outcome_counts(import_)
    if is_stopped and not is_inspected and selectors.inspection_input(import_):
        return redirect(f"{reverse('imports')}?again={import_.pk}")
    has_no_result = import_.application is None or (is_stopped and not counts)
    if is_inspected and not is_running and (has_no_result or "choose" in request.GET):
        return _render_chooser(request, actor, import_, job if is_stopped else None)
    outcome = request.GET.get("outcome", "")
    context = {
        "import": import_,
        "job": job,
        "is_running": is_running,
        "is_inspected": is_inspected,
        "has_waiting": selectors.has_waiting_changes(import_),
        "counts": counts,
        "outcome": outcome,
        "page": paginate(request, selectors.results(import_, outcome)),
    }
    return render(request, "imports/import.html", context)


def _render_chooser(request: HttpRequest, actor: Actor, import_: Import, stopped: Job | None) -> HttpResponse:
    """Render the list of skills to choose from. If a job `stopped` early, the form starts with that job's choices."""
    previews = {item.pk: item for item in selectors.listed_previews(import_)}
    targets, may_create = proposable_names(actor), may_create_collections(actor)
    collection = stopped.payload["collection"] if stopped else selectors.suggested_collection(actor, import_)
    if not may_create and targets and collection not in targets:
        collection = targets[0]
    choices = ImportChoices(**stopped.payload["choices"]) if stopped else ImportChoices()
    if choices.selection is None or not choices.is_by_row:
        choices = ImportChoices(_default_selection(actor, import_, collection), is_by_row=True)
    forecast = forecast_import(actor, import_, collection, choices)
    rows = [
        {
            **_row_forecast(row),
            "preview": previews[row.preview.pk],
            "is_ticked": row.is_chosen,
            "has_choices": row.decision.clash or row.preview.first_path or row.preview.path in choices.names,
            "choice": choices.conflicts.get(row.preview.path, ""),
            "name": choices.names.get(row.preview.path, ""),
        }
        for row in forecast.rows
    ]
    kinds = Counter(row.preview.kind for row in forecast.rows if not row.preview.nested_in)
    context = {
        "import": import_,
        "skills": [row for row in rows if not row["preview"].nested_in],
        "plugin_count": kinds[Kind.PLUGIN],
        "skill_count": kinds[Kind.SKILL],
        "nested": [row for row in rows if row["preview"].nested_in],
        "refused": [item for item in previews.values() if not item.digest],
        "existing": selectors.existing_source(actor, import_),
        "forecast": forecast,
        "has_clashes": _has_clashes(forecast),
        "targets": targets,
        "may_create": may_create,
        "collection": collection,
        "on_conflict": choices.on_conflict,
        "refusal": job_refusal(stopped) if stopped else None,
    }
    return render(request, "imports/choose.html", context)


def _default_selection(actor: Actor, import_: Import, collection: str) -> list[str]:
    """Return the skill that the address named, or else those that were neither imported nor skipped before."""
    if import_.inspection and (wanted := import_.inspection.payload.get("wanted")):
        return [wanted]
    untouched = forecast_import(actor, import_, collection, ImportChoices([], is_by_row=True))
    passed_over = selectors.unchosen_paths(untouched.source) if untouched.source else set()
    fresh = (row.preview for row in untouched.rows if row.decision.clash is not Clash.IMPORTED)
    return [item.path for item in fresh if not (item.nested_in or item.first_path or item.path in passed_over)]


def _row_forecast(row: ForecastRow) -> dict[str, Any]:
    """Return the parts of a row that depend on the collection and on the other choices."""
    clash = row.decision.clash
    may_rename = row.preview.kind != Kind.PLUGIN
    offered = {plans.RENAME: may_rename and clash in (Clash.EDITABLE, Clash.TAKEN), plans.SKIP: True}
    offered[plans.REPLACE] = clash in (Clash.EDITABLE, Clash.IMPORTED)
    return {
        "text": row.text if row.is_chosen else f"If ticked, {row.text[:1].lower()}{row.text[1:]}",
        "is_refused": row.decision.effect is Effect.REFUSE,
        "badge": _BADGES.get(clash, ""),
        "usual": _DEFAULT_CHOICES.get(clash, "As chosen for all"),
        "offered": [choice for choice, is_offered in offered.items() if is_offered],
        "may_name": may_rename and clash is not Clash.IMPORTED,
    }


def _has_clashes(forecast: Forecast) -> bool:
    return any(row.decision.clash in (Clash.EDITABLE, Clash.TAKEN) for row in forecast.rows)


def _choices_from_form(form: QueryDict, previews: list[Preview]) -> ImportChoices:
    # imports.js sends the selection as one comma-separated list, since Django accepts only 1,000 fields.
    ticked = set(",".join(form.getlist("skill")).split(","))
    conflicts = {preview.path: form.get(f"clash-{preview.pk}", "") for preview in previews}
    names = {preview.path: printable(form.get(f"name-{preview.pk}", "").strip()) for preview in previews}
    return ImportChoices(
        [preview.path for preview in previews if str(preview.pk) in ticked],
        form.get("on_conflict", plans.RENAME),
        {path: choice for path, choice in conflicts.items() if choice},
        {path: name for path, name in names.items() if name},
        is_by_row=True,
    )


def _apply(request: HttpRequest, actor: Actor, import_: Import) -> HttpResponse:
    form, previews = request.POST, list(selectors.listed_previews(import_))
    with _map_error_fields({f"names:{preview.path}": f"name-{preview.pk}" for preview in previews}):
        actions.apply_inspection(
            actor=actor,
            import_id=import_.pk,
            collection_name=clean_text(form.get("collection", ""), "collection", 200),
            choices=_choices_from_form(form, previews),
            shown_forecast=form.get("forecast", ""),
        )
    return redirect("import", import_.pk)


@page("POST")
def forecast(request: HttpRequest, actor: Actor, import_id: UUID) -> HttpResponse:
    """Return what the chooser's form would do. It writes nothing, and is a POST only because the form is long."""
    import_, problem = selectors.get_import(actor, import_id), ""
    choices = _choices_from_form(request.POST, list(selectors.listed_previews(import_)))
    choices.check_conflicts()
    collection = clean_text(request.POST.get("collection", ""), "collection", 200)
    try:
        actions.check_target(actor=actor, import_=import_, collection_name=collection)
    except Refusal as refusal:
        problem = refusal.message
    result = forecast_import(actor, import_, collection, choices)
    reply = {
        "rows": {row.preview.pk: _row_forecast(row) for row in result.rows},
        "notes": problem or " ".join(result.notes),
        "is_refused": bool(problem),
        "has_clashes": _has_clashes(result),
        "fingerprint": result.fingerprint,
    }
    return JsonResponse(reply)


@page("GET")
def preview(request: HttpRequest, actor: Actor, import_id: UUID, preview_id: int) -> HttpResponse:
    import_ = selectors.get_import(actor, import_id)
    skill = selectors.get_preview(import_, preview_id)
    context = {"import": import_, "preview": skill, "body": render_markdown(skill.body, {})}
    return render_page(request, "imports/preview_page.html", context, fragment="imports/preview.html")


@page("POST")
def take_plugins(request: HttpRequest, actor: Actor, import_id: UUID) -> HttpResponse:
    return redirect("import", actions.inspect_with_plugins(actor=actor, import_id=import_id).pk)


@page("POST")
def cancel(request: HttpRequest, actor: Actor, import_id: UUID) -> HttpResponse:
    import_ = selectors.get_import(actor, import_id)
    if job := import_.application or import_.inspection:
        with suppress(Conflict):  # The job has just ended, which the page will show.
            cancel_job(actor=actor, job_id=job.pk)
    return redirect("import", import_.pk)


@page("GET")
def export(request: HttpRequest, actor: Actor) -> HttpResponseBase:
    name, files = export_files(actor, request.GET.get("collection", ""))
    return archive_response(files, name)
