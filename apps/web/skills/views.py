"""A skill's page, its files, its download and its history."""

from typing import Any

from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import redirect, render
from django.urls import reverse

from apps.access.models import Role
from apps.access.selectors import collection_names
from apps.api.addresses import site_address
from apps.api.files import archive_response, file_response
from apps.authoring.available_actions import available_skill_actions, available_version_actions, may_edit_skill
from apps.authoring.drafts import started_drafts
from apps.authoring.models import Change
from apps.authoring.provenance import git_sources
from apps.authoring.selectors import build_gate, changes
from apps.core.actor import Actor, Scope
from apps.core.errors import NotFound, errors_for_field
from apps.publishing import selectors
from apps.publishing.models import Version
from apps.publishing.pilots.selectors import stopped_filter
from apps.publishing.selectors import get_skill_status, visible_collection_names
from apps.publishing.status import SkillStatus
from apps.versioning.diff import compare as compare_trees
from apps.versioning.storage import get_revision_file, revision_files
from apps.web.images import image_response
from apps.web.pages import page, paginate, render_page
from apps.web.skills.files import VersionBrowser, is_markdown
from apps.web.skills.plugins import main_text, plugin_overview

_MAX_WAITING = 10
_ORIGIN_LABELS = {
    "browser": "the browser",
    "token": "the API",
    "push": "a push or upload",
    "mcp": "an agent, over MCP",
    "import": "an import",
    "refresh": "an import's update",
}


@page("GET")
def skill(request: HttpRequest, actor: Actor, name: str) -> HttpResponse:
    status = get_skill_status(actor, name)
    if name != status.skill.name:
        return redirect(reverse("skill", args=[status.skill.name], query=request.GET))
    names = collection_names(actor)
    waiting = changes(actor, Change.WAITING).filter(skill=status.skill)
    context = {
        "skill_status": status,
        "collections": visible_collection_names(actor, [status.skill])[status.skill.pk],
        "waiting": [(change, build_gate(change).summary(names)) for change in waiting[:_MAX_WAITING]],
        "more_waiting": max(waiting.count() - _MAX_WAITING, 0),
        "draft": started_drafts(actor).filter(skill=status.skill, change=None).first(),
        "address": site_address(request) + request.get_full_path(),
        "install": _install_commands(request, status.skill.name),
        **available_skill_actions(actor, status),
    }
    if status.latest:
        browser = VersionBrowser.from_request(request, actor, status)
        revision, source = browser.version.revision, main_text(browser.version.revision, browser.files)
        context.update(browser=browser, tree=browser.tree(), revision=revision, source=source)
        context["preview"] = browser.preview(source) if source else None
        context["plugin"] = plugin_overview(revision, browser.files, browser.urls)
        change_id = browser.version.change_id
        context["provenance"] = git_sources([browser.version]).get(change_id)
        if change_id and (change := changes(actor).filter(pk=change_id).first()):
            context.update(change=change, origin_label=_ORIGIN_LABELS.get(change.origin, change.origin))
    return render(request, "skills/skill.html", context)


def _install_commands(request: HttpRequest, name: str) -> dict[str, str]:
    """Return the commands that install a skill. A skill's name never needs shell quoting."""
    url, folder = site_address(request) + reverse("api:SkillDownload", args=[name]), f".claude/skills/{name}"
    return {
        "project": f"skillnote add {name}",
        "shell": f'curl -fsS -H "Authorization: Bearer $SKILLNOTE_TOKEN" -o {name}.zip \\\n  "{url}" &&\n'
        f"mkdir -p {folder} &&\nunzip -o {name}.zip -d {folder}",
        "powershell": f'Invoke-WebRequest "{url}" `\n'
        f'  -Headers @{{Authorization = "Bearer $env:SKILLNOTE_TOKEN"}} -OutFile {name}.zip\n'
        f"Expand-Archive {name}.zip {folder} -Force",
    }


@page("GET")
def skill_file(request: HttpRequest, actor: Actor, name: str, path: str) -> HttpResponseBase:
    status = get_skill_status(actor, name)
    browser = VersionBrowser.from_request(request, actor, status)
    file = get_revision_file(browser.version.revision, path)
    if "raw" in request.GET or "image" in request.GET:
        _require_downloadable(browser)
        return file_response(file) if "raw" in request.GET else image_response(file)
    context = {
        "skill_status": status,
        "browser": browser,
        "file": file,
        "tree": browser.tree(file.path),
        "preview": browser.preview(file, as_source="source" in request.GET),
        "has_two_views": is_markdown(file.path),
        "can_edit": browser.is_latest and may_edit_skill(actor, status),
    }
    return render(request, "skills/file.html", context)


@page("GET")
def download(request: HttpRequest, actor: Actor, name: str) -> HttpResponseBase:
    browser = VersionBrowser.from_request(request, actor, get_skill_status(actor, name))
    _require_downloadable(browser)
    return archive_response(browser.files, f"{browser.version.revision.name}-v{browser.version.number}.zip")


def _require_downloadable(browser: VersionBrowser) -> None:
    if not browser.is_downloadable:
        raise NotFound(
            f"Version {browser.version.number} was withdrawn, archived or stopped, so it cannot be downloaded."
        )


@page("GET")
def history(request: HttpRequest, actor: Actor, name: str) -> HttpResponse:
    status = _status_with_history(actor, name)
    page_obj = paginate(request, selectors.history(actor, status))
    their_changes = changes(actor).filter(pk__in=[version.change_id for version in page_obj])
    context = {
        "skill_status": status,
        "page": page_obj,
        "is_owner": status.holds(Role.OWNER),
        "git_sources": git_sources(page_obj),
        "numbers": _version_numbers(actor, status),
        "open_to_reader": set(their_changes.values_list("pk", flat=True)),
        **available_version_actions(actor, status, list(page_obj)),
    }
    return render(request, "skills/history.html", context)


@page("GET")
def compare(request: HttpRequest, actor: Actor, name: str) -> HttpResponse:
    """Compare two versions. `to` defaults to the latest, and `from` to the one before. An empty `from` is no files."""
    status = _status_with_history(actor, name)
    numbers = _version_numbers(actor, status)
    context: dict[str, Any] = {"skill_status": status, "numbers": numbers}
    try:
        with errors_for_field("to"):
            new = selectors.get_version(actor, status, request.GET.get("to") or status.number)
        context["new"] = new
        start = request.GET.get("from", _number_before(actor, status, new))
        with errors_for_field("from"):
            old = selectors.get_version(actor, status, start) if start else None
    except NotFound as refusal:
        from_number = next((number for number in numbers if str(number) == request.GET.get("from")), None)
        return render_page(request, "skills/compare.html", {**context, "start": from_number}, refusal)
    diffs = compare_trees(revision_files(old.revision) if old else [], revision_files(new.revision))
    sides = [(label, version) for label, version in (("From", old), ("To", new)) if version]
    context |= {"start": old and old.number, "sides": sides, "diffs": diffs}
    return render(request, "skills/compare.html", context)


def _number_before(actor: Actor, status: SkillStatus, version: Version) -> int | None:
    """No version was built on a stopped pilot."""
    earlier = selectors.history(actor, status).filter(number__lt=version.number).exclude(stopped_filter())
    return earlier.values_list("number", flat=True).first()


def _status_with_history(actor: Actor, name: str) -> SkillStatus:
    """Return the skill's status if the user may see its history. Readers of a linked collection may not."""
    status = get_skill_status(actor, name)
    selectors.require_home_role(actor, status, Role.READER, Scope.READ)
    return status


def _version_numbers(actor: Actor, status: SkillStatus) -> list[int]:
    return list(selectors.history(actor, status).values_list("number", flat=True))
