"""The form that edits an eval suite. It needs no JavaScript: adding or removing a row posts the form back."""

from collections.abc import Callable
from itertools import count, takewhile
from typing import Any
from uuid import UUID

from django.conf import settings
from django.contrib import messages
from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import redirect, render
from django.urls import reverse

from apps.access.models import Role
from apps.authoring.outcomes import WriteResult
from apps.authoring.selectors import get_change
from apps.core.actor import Actor, Scope
from apps.core.errors import Conflict, Invalid, Refusal
from apps.evals import suites
from apps.publishing.selectors import get_skill_status, require_home_role
from apps.versioning.models import Revision
from apps.web.pages import page, redirect_to_outcome
from skillnote.evals.editing import CaseEntry, Entries, TriggerEntry
from skillnote.evals.suite import FILE_CONTENT_TYPES, SUITE_PATH

_TYPES = {
    "contains": "Contains",
    "not_contains": "Does not contain",
    "regex": "Matches the regex",
    "not_regex": "Avoids the regex",
    "json_schema": "Fits the JSON Schema",
    "judge": "In a model's opinion",
    "skill_loaded": "Agent: loads the skill",
    "file_exists": "Agent: file exists",
    "file_contains": "Agent: file contains",
    "file_regex": "Agent: file matches",
    "command_ran": "Agent: runs command",
    "script_passes": "Agent: script exits 0",
}
_BLANK = ("contains", "")
_SPARE_FIELDS = 50


@page("GET", "POST")
def edit_skill_suite(request: HttpRequest, actor: Actor, name: str) -> HttpResponse:
    status = get_skill_status(actor, name)
    require_home_role(actor, status, Role.EDITOR, Scope.WRITE)
    if status.revision is None:
        if waiting := suites.waiting_content_changes(actor, status):
            return redirect("edit_change_suite", waiting[0].pk)
        raise Conflict(f"{name} is waiting for its first approval; edit that change's suite.", "NEVER_PUBLISHED")

    def save(base: str, entries: Entries) -> WriteResult:
        note = request.POST.get("note", "").strip() or "Edit the eval suite"
        version = _parse_int(base) or 0
        return suites.propose_suite(actor=actor, name=name, base_version=version, entries=entries, note=note)

    context: dict[str, Any] = {"name": status.skill.name, "base": status.number}
    context["back"] = reverse("skill_evals", args=[name])
    context["waiting_suites"] = suites.waiting_suites(actor, status, max_loaded=0)
    return _suite_form(request, status.revision, save, {**context, "editor": reverse("edit_skill", args=[name])})


@page("GET", "POST")
def edit_change_suite(request: HttpRequest, actor: Actor, change_id: UUID) -> HttpResponse:
    gate = get_change(actor, change_id)
    require_home_role(actor, gate.skill_status, Role.EDITOR, Scope.WRITE)
    change = gate.change
    if request.method != "POST" and not change.is_waiting:
        messages.info(request, f"This change is {change.state}, so its suite cannot be edited any more.")
        return redirect("change", change_id)

    def save(base: str, entries: Entries) -> WriteResult:
        return suites.revise_suite(actor=actor, change_id=change_id, digest=base, entries=entries)

    context = {"name": change.skill.name, "base": change.revision_id, "back": reverse("change", args=[change_id])}
    editor = reverse("edit_change", args=[change_id])
    return _suite_form(request, change.revision, save, {**context, "editor": editor, "change": change})


def _suite_form(
    request: HttpRequest, revision: Revision, save: Callable[[str, Entries], WriteResult], context: dict[str, Any]
) -> HttpResponse:
    """Show or save the form. It renders its own refusals, because a fresh GET would lack the rows that were added."""
    refused: Refusal | None = None
    if request.method != "POST":
        try:
            entries = _initial_entries(revision)
        except Invalid as refusal:
            messages.warning(request, f"{refusal.message} Edit it as a file.")
            return redirect(f"{context['editor']}?path={SUITE_PATH}")
    else:
        entries = _posted_entries(request.POST)
        context |= {"base": request.POST.get("base", ""), "note": request.POST.get("note", "")}
        if step := request.POST.get("step"):
            context["focus"] = _apply_step(entries, step)
        else:
            try:
                return redirect_to_outcome(request, save(context["base"], entries))
            except suites.FaultyEntries as refusal:
                refused, entries, context["base"] = refusal, refusal.entries, refusal.base
            except Refusal as refusal:
                refused = refusal
    context |= {"entries": entries, "types": _TYPES, "two_line_types": FILE_CONTENT_TYPES, "refused": refused}
    return render(request, "evals/edit.html", context, status=refused.status if refused else 200)


def _initial_entries(revision: Revision) -> Entries:
    entries = suites.suite_entries(revision)
    fields = sum(4 + 2 * len(case.assertions) for case in entries.cases) + 4 * len(entries.triggers)
    if fields + _SPARE_FIELDS > settings.DATA_UPLOAD_MAX_NUMBER_FIELDS:
        raise Invalid("The suite is too large for the form.")
    return entries if entries.cases or entries.triggers else Entries([CaseEntry(assertions=[_BLANK])], [])


def _posted_entries(form: QueryDict) -> Entries:
    def texts(name: str) -> list[str]:
        return [value.replace("\r\n", "\n") for value in form.getlist(name)]

    def text(name: str) -> str:
        return "".join(texts(name))

    def lines(name: str) -> list[str]:
        return [line.strip() for line in text(name).splitlines() if line.strip()]

    def rows(kind: str) -> list[str]:
        return list(takewhile(lambda row: f"{row}-place" in form, (f"{kind}-{number}" for number in count())))

    cases = [
        CaseEntry(
            _parse_int(text(f"{row}-place")),
            text(f"{row}-prompt"),
            lines(f"{row}-files"),
            list(zip(texts(f"{row}-type"), texts(f"{row}-value"), strict=False)),
            text(f"{row}-choice"),
        )
        for row in rows("case")
    ]
    triggers = [
        TriggerEntry(
            _parse_int(text(f"{row}-place")),
            text(f"{row}-query"),
            text(f"{row}-should") == "yes",
            lines(f"{row}-reads"),
        )
        for row in rows("trigger")
    ]
    return Entries(cases, triggers)


def _apply_step(entries: Entries, step: str) -> str:
    """Add or remove a row. Return the id of the field that should get the focus."""
    action, *places = step.split()[:3] or [""]
    cases, triggers = entries.cases, entries.triggers
    match action, *map(_parse_int, places):
        case ["add-case"]:
            cases.append(CaseEntry(assertions=[_BLANK]))
            return f"case-{len(cases) - 1}"
        case ["add-trigger"]:
            triggers.append(TriggerEntry())
            return f"trigger-{len(triggers) - 1}"
        case ["add-assertion", int(row)] if row < len(cases):
            cases[row].assertions.append(_BLANK)
            return f"assertion-{row}"
        case ["remove-assertion", int(row), int(place)] if row < len(cases):
            del cases[row].assertions[place : place + 1]
            return f"case-{row}"
        case ["remove-case", int(row)]:
            del cases[row : row + 1]
            return f"case-{max(row - 1, 0)}"
        case ["remove-trigger", int(row)]:
            del triggers[row : row + 1]
            return f"trigger-{max(row - 1, 0)}"
    return ""


def _parse_int(text: str) -> int | None:
    return int(text) if text.isascii() and text.isdecimal() and len(text) < 10 else None
