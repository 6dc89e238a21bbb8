from typing import Any

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render

from apps.access.models import Role
from apps.api.bundles import content_of_bundle
from apps.authoring.actions import publish_release
from apps.authoring.models import Change
from apps.authoring.outcomes import Outcome
from apps.authoring.selectors import changes
from apps.core.actor import Actor, Scope
from apps.core.errors import Forbidden, Invalid, NotFound, Refusal
from apps.publishing import actions
from apps.publishing.labels import STABLE, Label, checked_label, choose, is_stable, precedence
from apps.publishing.models import Release
from apps.publishing.pins import releases_of
from apps.publishing.selectors import history, require_on_home
from apps.publishing.standing import State
from apps.web.forms import cleaned
from apps.web.markdown import render_markdown
from apps.web.pages import go_to_outcome, page, page_of, render_page

_OFFERED_VERSIONS = 50
_SAID = {
    Release.Status.ACTIVE: "Release {} is active.",
    Release.Status.YANKED: "Release {} is yanked. Ranges and channels pass over it.",
    Release.Status.WITHDRAWN: "Release {} is withdrawn. Every agent loses its content on its next sync.",
}


class ReleaseForm(forms.Form):
    release = forms.CharField(required=False)
    channel = forms.CharField(required=False)
    notes = forms.CharField(required=False)
    version = forms.CharField(required=False)  # Empty: the bundle.
    bundle = forms.FileField(required=False, allow_empty_file=True)


class StatusForm(forms.Form):
    release = forms.CharField(required=False)
    status = forms.CharField(required=False)  # Empty: undo the withdrawal, and leave a yank as it is.
    reason = forms.CharField(required=False)


@page("GET")
def releases(request: HttpRequest, actor: Actor, name: str) -> HttpResponse:
    context = _tab(request, actor, name)
    if name != context["standing"].skill.name:
        return redirect("releases", context["standing"].skill.name)
    return render(request, "web/releases/releases.html", context)


@page("POST")
def new_release(request: HttpRequest, actor: Actor, name: str) -> HttpResponse:
    standing, _ = releases_of(actor, name)
    require_on_home(actor, standing, Role.EDITOR, Scope.WRITE)
    try:
        fields = cleaned(ReleaseForm(request.POST, request.FILES))
        label = checked_label(fields["release"], fields["channel"], fields["notes"].replace("\r\n", "\n"))
        if not fields["version"]:
            return _publish(request, actor, standing.skill.name, label, fields["bundle"])
        actions.release_version(actor=actor, name=name, version=fields["version"], label=label)
    except (Forbidden, NotFound):
        raise
    except Refusal as refusal:
        context = {**_tab(request, actor, name), "typed": request.POST}
        return render_page(request, "web/releases/releases.html", context, refusal)
    messages.success(request, f"Version {fields['version']} is released as {label.name}.")
    return redirect("releases", name)


@page("POST")
def set_status(request: HttpRequest, actor: Actor, name: str) -> HttpResponse:
    fields = cleaned(StatusForm(request.POST))
    release, status, reason = fields["release"], fields["status"], fields["reason"]
    if status:
        changed = actions.set_release_status(actor=actor, name=name, release_name=release, status=status, reason=reason)
        messages.success(request, _SAID[changed.status].format(release))
    else:
        actions.reinstate(actor=actor, name=name, version=release, reason=reason)
        messages.success(request, f"Release {release} is reinstated.")
    return redirect("releases", name)


def _publish(request: HttpRequest, actor: Actor, name: str, label: Label, bundle: Any) -> HttpResponse:
    if bundle is None:
        raise Invalid("Choose a ZIP of the skill.")
    content = content_of_bundle(bundle)
    if content.name != name:
        raise Invalid(f"That ZIP holds the skill {content.name}, not {name}.")
    written = publish_release(actor=actor, content=content, label=label)
    if written.is_waiting:
        return go_to_outcome(request, written)
    if written.outcome is Outcome.UNCHANGED:
        messages.info(request, f"Release {label.name} already has this content.")
    elif written.outcome is Outcome.LIVE and written.standing.state is State.LIVE:
        messages.success(request, f"Released as {label.name}, which is now live.")
    else:
        messages.success(request, f"Released as {label.name}. It did not go live.")
    for warning in written.messages:
        messages.warning(request, warning)
    return redirect("releases", name)


def _tab(request: HttpRequest, actor: Actor, name: str) -> dict[str, Any]:
    standing, listed = releases_of(actor, name)
    shown, can_review = page_of(request, listed), standing.holds(Role.REVIEWER)
    served = [] if standing.is_taken_back else listed
    channels = sorted({release.channel for release in listed} - {STABLE})
    versions = history(actor, standing).filter(revision__withdrawal=None)[:_OFFERED_VERSIONS] if can_review else []
    waiting = changes(actor, Change.WAITING).filter(skill=standing.skill)
    highest = max((precedence(release.name) for release in listed if is_stable(release)), default=None)
    return {
        "standing": standing,
        "page": shown,
        "rows": [(release, standing.status_of(release), render_markdown(release.notes, {})) for release in shown],
        "live": standing.revision if standing.state is State.LIVE else None,
        "channels": [STABLE, *channels],
        "heads": [(channel, head) for channel in (STABLE, *channels) if (head := choose(channel, served))],
        "waiting": [change for change in waiting if change.release],
        "versions": versions,
        "suggested": str(highest.next_version("minor")) if highest else "1.0.0",
        "can_review": can_review,
        "can_propose": standing.holds(Role.EDITOR) and standing.state is not State.ARCHIVED,
    }
