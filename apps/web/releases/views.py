"""A skill's Releases tab: listing, creating, yanking and withdrawing releases."""

from typing import Any

from django import forms
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render

from apps.access.models import Role
from apps.api.files import read_bundle
from apps.authoring.actions import publish_release
from apps.authoring.actions.lifecycle import EffectTracker
from apps.authoring.available_actions import available_release_actions
from apps.authoring.models import Change
from apps.authoring.selectors import changes
from apps.core.actor import Actor, Scope
from apps.core.errors import Invalid, errors_for_field
from apps.core.forms import cleaned
from apps.publishing import actions
from apps.publishing.models import Release
from apps.publishing.pins import available_content, visible_releases
from apps.publishing.releases import (
    STABLE,
    ReleaseLabel,
    checked_label,
    choose_release,
    is_stable,
    precedence,
    release_order,
)
from apps.publishing.selectors import require_home_role
from apps.publishing.status import State
from apps.web.markdown import render_markdown
from apps.web.pages import page, paginate, redirect_back, redirect_to_outcome, report_warnings
from apps.web.skills.lifecycle import SkillActionForm, effect_tracker, report_effects

_HEADLINES = {
    Release.Status.ACTIVE: "Release {} is active.",
    Release.Status.YANKED: "Yanked.",
    Release.Status.WITHDRAWN: "Withdrawn.",
}


class ReleaseForm(SkillActionForm):
    """Releases an existing `version`, or else the uploaded `bundle`."""

    notes = forms.CharField(required=False, max_length=20_000)
    bundle = forms.FileField(required=False, allow_empty_file=True)


@page("GET")
def releases(request: HttpRequest, actor: Actor, name: str) -> HttpResponse:
    context = _releases_context(request, actor, name)
    if name != context["skill_status"].skill.name:
        return redirect("releases", context["skill_status"].skill.name)
    return render(request, "releases/releases.html", context)


@page("POST")
def new_release(request: HttpRequest, actor: Actor, name: str) -> HttpResponse:
    status, _ = visible_releases(actor, name)
    require_home_role(actor, status, Role.EDITOR, Scope.WRITE)
    fields = cleaned(ReleaseForm(request.POST, request.FILES))
    label = checked_label(fields["release"], fields["channel"], fields["notes"].replace("\r\n", "\n"))
    tracker = effect_tracker(request, actor, name, fields)
    if not fields["version"]:
        return _publish_bundle(request, actor, status.skill.name, label, fields["bundle"], tracker)
    with tracker.tracking():
        actions.release_version(actor=actor, name=name, version=fields["version"], label=label)
    report_effects(request, f"Version {fields['version']} is released as {label.name}.", tracker.effects)
    return redirect("releases", name)


@page("POST")
def set_status(request: HttpRequest, actor: Actor, name: str) -> HttpResponse:
    fields = cleaned(SkillActionForm(request.POST))
    release, status, reason = fields["release"], fields["status"], fields["reason"]
    # A withdrawal always goes ahead, even if the skill changed after the dialog was opened.
    is_withdrawal = status == Release.Status.WITHDRAWN
    tracker = EffectTracker(actor, name) if is_withdrawal else effect_tracker(request, actor, name, fields)
    with tracker.tracking():
        if status:
            actions.set_release_status(actor=actor, name=name, release_name=release, status=status, reason=reason)
        else:
            actions.reinstate(actor=actor, name=name, version=release, reason=reason)
    report_effects(request, _HEADLINES.get(status, "Reinstated.").format(release), tracker.effects)
    return redirect_back(request, "releases", name)


def _publish_bundle(
    request: HttpRequest, actor: Actor, name: str, label: ReleaseLabel, bundle: Any, tracker: EffectTracker
) -> HttpResponse:
    with errors_for_field("bundle"):
        if bundle is None:
            raise Invalid("Choose a ZIP of the skill.")
        content = read_bundle(bundle)
        if content.name != name:
            raise Invalid(f"That ZIP holds the skill {content.name}, not {name}.")
    result = publish_release(actor=actor, content=content, label=label, check_under_lock=tracker.start)
    if result.is_waiting:
        return redirect_to_outcome(request, result)
    tracker.finish()
    report_effects(request, f"Released as {label.name}.", tracker.effects)
    report_warnings(request, result.messages)
    return redirect("releases", name)


def _releases_context(request: HttpRequest, actor: Actor, name: str) -> dict[str, Any]:
    status, listed = visible_releases(actor, name)
    page_obj = paginate(request, sorted(listed, key=release_order, reverse=True))
    catalog = available_content(actor, [name]).get(name)
    served = [release for release in catalog.releases if release.status != Release.Status.WITHDRAWN] if catalog else []
    channels = sorted({release.channel for release in listed} - {STABLE})
    waiting = [change for change in changes(actor, Change.WAITING).filter(skill=status.skill) if change.release]
    return {
        "skill_status": status,
        "page": page_obj,
        "rows": [(release, render_markdown(release.notes, {})) for release in page_obj],
        "served": {release.pk for release in served},
        "live": status.published.revision if status.published and status.state is State.LIVE else None,
        "channels": [STABLE, *channels],
        "heads": [(channel, head) for channel in (STABLE, *channels) if (head := choose_release(channel, served))],
        "waiting": waiting,
        "suggested": _suggested_name(listed, waiting),
        **available_release_actions(actor, status, list(page_obj)),
    }


def _suggested_name(releases: list[Release], waiting: list[Change]) -> str:
    """Return the next minor version that no release or waiting change has taken."""
    taken = {release.name for release in releases} | {change.release["name"] for change in waiting}
    highest = max((precedence(release.name) for release in releases if is_stable(release)), default=None)
    version = highest.bump_minor() if highest else precedence("1.0.0")
    while str(version) in taken:
        version = version.bump_minor()
    return str(version)
