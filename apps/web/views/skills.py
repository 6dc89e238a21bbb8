from django.contrib import messages
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import redirect, render
from django.urls import reverse

from apps.access.models import Role
from apps.access.selectors import collection_names, get_collection, readable_collections
from apps.authoring.models import Change
from apps.authoring.selectors import changes, gate_of
from apps.core.actor import Actor
from apps.publishing import actions, selectors
from apps.publishing.standing import Standing, State
from apps.versioning.revisions import bodies_of, files_of
from apps.web.forms import DecisionForm, cleaned
from apps.web.markdown import render_markdown
from apps.web.pages import page, page_of, render_list

_SHOWN_FILES = 200
_SHOWN_VERSIONS = 10


@page("GET")
def library(request: HttpRequest, actor: Actor) -> HttpResponse:
    name, words = request.GET.get("collection", ""), request.GET.get("q", "")
    collection = get_collection(actor, name) if name else None
    shown = page_of(request, selectors.library(actor, words, collection))
    homes = selectors.collections_shown(actor, list(shown))
    context = {
        "page": shown,
        "rows": [(Standing(skill), homes[skill.pk]) for skill in shown],
        "words": words,
        "collection": collection,
        "collections": readable_collections(actor),
        "budget": selectors.description_budget(actor, collection) if collection else None,
    }
    return render_list(request, "library", context)


@page("GET")
def palette(request: HttpRequest, actor: Actor) -> HttpResponse:
    found = [Standing(skill) for skill in selectors.library(actor, request.GET.get("q", ""))[:8]]
    return JsonResponse(
        {
            "skills": [
                {
                    "name": item.skill.name,
                    "url": reverse("skill", args=[item.skill.name]),
                    "state": item.state,
                    "snippet": [],
                }
                for item in found
            ]
        }
    )


@page("GET")
def skill(request: HttpRequest, actor: Actor, name: str) -> HttpResponse:
    standing = selectors.get_standing(actor, name)
    if name != standing.skill.name:
        return redirect("skill", standing.skill.name)
    revision, files, names = standing.revision, files_of(standing.revision), collection_names(actor)
    served = files if standing.state is State.LIVE else []
    urls = {file.path: reverse("api:SkillFile", args=[name, file.path]) for file in served[:_SHOWN_FILES]}
    waiting = changes(actor, Change.WAITING).filter(skill=standing.skill)
    context = {
        "standing": standing,
        "revision": revision,
        "body": render_markdown(bodies_of([revision])[revision.digest], urls) if revision else "",
        "files": [(file, urls.get(file.path)) for file in files[:_SHOWN_FILES]],
        "more_files": max(len(files) - _SHOWN_FILES, 0),
        "collections": selectors.collections_shown(actor, [standing.skill])[standing.skill.pk],
        "versions": selectors.history(actor, standing)[:_SHOWN_VERSIONS] if standing.role else [],
        "waiting": [(change, gate_of(change).summary(names)) for change in waiting[:_SHOWN_VERSIONS]],
        "can_edit": standing.holds(Role.EDITOR) and standing.state in (State.LIVE, State.WITHDRAWN),
        "can_review": standing.holds(Role.REVIEWER),
    }
    return render(request, "web/skill.html", context)


@page("POST")
def withdraw(request: HttpRequest, actor: Actor, name: str) -> HttpResponse:
    actions.withdraw(actor=actor, name=name, reason=cleaned(DecisionForm(request.POST))["reason"])
    messages.success(request, "Withdrawn. Every agent loses it on its next sync.")
    return redirect("skill", name)


@page("POST")
def reinstate(request: HttpRequest, actor: Actor, name: str) -> HttpResponse:
    before = selectors.get_standing(actor, name)
    is_whole_skill = before.publication is None or before.publication.withdrawn_at is not None
    after = actions.reinstate(actor=actor, name=name, version=None if is_whole_skill else before.number)
    if after.state is State.LIVE:
        messages.success(request, "Reinstated.")
    else:
        messages.warning(request, f"The skill is reinstated, but version {after.number} is still {after.state}.")
    return redirect("skill", name)
