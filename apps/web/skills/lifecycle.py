"""The actions on a skill (rename, move, link, archive, withdraw, roll back), and the previews of their effects.

A dialog loads its preview from `effects`. The action is refused if its effects differ from those that the dialog
showed.
"""

from collections.abc import Callable, Mapping
from functools import partial, wraps
from typing import Any

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render

from apps.authoring import actions as authoring
from apps.authoring.actions.lifecycle import EffectTracker
from apps.authoring.edits import Edit
from apps.authoring.effects import previews
from apps.authoring.effects.previews import Preview, run_preview
from apps.authoring.effects.skills import SkillEffects
from apps.authoring.outcomes import WriteResult
from apps.core.actor import Actor
from apps.core.errors import Conflict, Invalid, NotFound, errors_for_field
from apps.core.forms import cleaned
from apps.devices.selectors import count_devices_with_revisions
from apps.publishing import actions as publishing
from apps.publishing.releases import checked_label
from apps.publishing.selectors import get_skill_status
from apps.publishing.status import State
from apps.web.pages import View, page, redirect_to_outcome, report_warnings

Fields = Mapping[str, Any]


class SkillActionForm(forms.Form):
    """The fields that any action's form may have. Each action validates the ones that it needs."""

    reason = forms.CharField(required=False, max_length=2000)
    collection = forms.CharField(required=False)
    name = forms.CharField(required=False, max_length=200)
    version = forms.CharField(required=False)
    release = forms.CharField(required=False)
    status = forms.CharField(required=False)  # An empty status undoes a withdrawal, but leaves a yank in place.
    channel = forms.CharField(required=False)
    pilot = forms.IntegerField(required=False)  # The version that the pilot held when the page was shown.
    form_effects = forms.CharField(required=False)  # The fingerprint of the effects that the form showed.


def _preview_new_release(fields: Fields) -> Preview:
    label = checked_label(fields["release"], fields["channel"])
    if fields["version"]:
        return partial(previews.preview_release_of_version, version=fields["version"], label=label)
    return partial(previews.preview_release_of_upload, label=label)


def _preview_release_status(fields: Fields) -> Preview:
    if fields["status"]:
        return partial(previews.preview_release_status, release_name=fields["release"], status=fields["status"])
    return partial(previews.preview_reinstatement, version=fields["release"])


# The preview for each action, by the name of the route that its form posts to.
PREVIEWS: dict[str, Callable[[Fields], Preview]] = {
    "rename_skill": lambda fields: previews.preview_rename,
    "move_skill": lambda fields: partial(previews.preview_move, collection_name=fields["collection"]),
    "link_skill": lambda fields: partial(previews.preview_link, collection_name=fields["collection"]),
    "unlink_skill": lambda fields: partial(previews.preview_unlink, collection_name=fields["collection"]),
    "archive_skill": lambda fields: previews.preview_archive,
    "unarchive_skill": lambda fields: previews.preview_unarchive,
    "withdraw": lambda fields: partial(previews.preview_withdrawal, version=fields["version"] or None),
    "reinstate": lambda fields: partial(previews.preview_reinstatement, version=fields["version"] or None),
    "roll_back": lambda fields: partial(previews.preview_rollback, version=fields["version"]),
    "restore_version": lambda fields: partial(previews.preview_restore, version=fields["version"]),
    "promote_pilot": lambda fields: partial(previews.preview_promotion, version=fields["pilot"]),
    "stop_pilot": lambda fields: partial(previews.preview_pilot_stop, version=fields["pilot"]),
    "new_release": _preview_new_release,
    "release_status": _preview_release_status,
}


def effect_tracker(request: HttpRequest, actor: Actor, name: str, fields: Fields) -> EffectTracker:
    """Return a tracker that refuses the posted action if its effects differ from those that its form showed."""
    assert request.resolver_match is not None
    return EffectTracker(actor, name, PREVIEWS[request.resolver_match.view_name](fields), fields["form_effects"])


def report_effects(request: HttpRequest, headline: str, effects: SkillEffects) -> None:
    if effects.sentences:
        messages.success(request, " ".join([headline, *effects.sentences]))
    else:
        messages.info(request, "Nothing changed: this was already the case.")


@page("GET")
def effects(request: HttpRequest, actor: Actor, name: str, action: str) -> HttpResponse:
    """Render what an action would do, or why it cannot be done. The query string holds the form's values."""
    if action not in PREVIEWS:
        raise NotFound("There is no such action.")
    get_skill_status(actor, name)
    context: dict[str, Any]
    try:
        preview = run_preview(actor, name, PREVIEWS[action](cleaned(SkillActionForm(request.GET))))
        context = {
            "effects": preview,
            "devices": count_devices_with_revisions(actor, preview.before.skill_status, preview.no_longer_served),
        }
    except (Conflict, Invalid, NotFound) as refusal:
        context = {"obstacle": refusal.message}
    return render(request, "skills/effects.html", context)


def skill_action(act: Callable[[HttpRequest, Actor, str, Fields], HttpResponse]) -> View:
    """Decorate a POST view that receives the skill's current name and the cleaned `SkillActionForm`."""

    @page("POST")
    @wraps(act)
    def view(request: HttpRequest, actor: Actor, name: str) -> HttpResponse:
        return act(request, actor, get_skill_status(actor, name).skill.name, cleaned(SkillActionForm(request.POST)))

    return view


def _show_result(
    request: HttpRequest, headline: str, tracker: EffectTracker, result: WriteResult | None = None
) -> HttpResponse:
    if result and result.is_waiting:
        return redirect_to_outcome(request, result)
    report_effects(request, headline, tracker.effects)
    report_warnings(request, result.messages if result else [])
    after = tracker.effects.after
    return redirect("skill", after.name) if after.shown_collections else redirect("library")


@skill_action
def rename(request: HttpRequest, actor: Actor, name: str, fields: Fields) -> HttpResponse:
    tracker, edit = effect_tracker(request, actor, name, fields), Edit(name=fields["name"])
    with errors_for_field("name"):
        if not fields["name"]:
            raise Invalid("Give the new name.")
        result = authoring.propose_edit(
            actor=actor, name=name, edit=edit, note=fields["reason"], check_under_lock=tracker.start
        )
    tracker.finish()
    return _show_result(request, "Renamed.", tracker, result)


@skill_action
def move(request: HttpRequest, actor: Actor, name: str, fields: Fields) -> HttpResponse:
    with errors_for_field("collection"), effect_tracker(request, actor, name, fields).tracking() as tracker:
        result = authoring.move_skill(actor=actor, name=name, collection_name=fields["collection"])
    return _show_result(request, f"Moved to {result.skill_status.skill.home.name}.", tracker, result)


@skill_action
def link(request: HttpRequest, actor: Actor, name: str, fields: Fields) -> HttpResponse:
    with errors_for_field("collection"), effect_tracker(request, actor, name, fields).tracking() as tracker:
        result = authoring.link_skill(actor=actor, name=name, collection_name=fields["collection"])
    return _show_result(request, f"Linked into {fields['collection']}.", tracker, result)


@skill_action
def unlink(request: HttpRequest, actor: Actor, name: str, fields: Fields) -> HttpResponse:
    with effect_tracker(request, actor, name, fields).tracking() as tracker:
        result = authoring.unlink_skill(actor=actor, name=name, collection_name=fields["collection"])
    return _show_result(request, f"Unlinked from {fields['collection']}.", tracker, result)


@skill_action
def archive(request: HttpRequest, actor: Actor, name: str, fields: Fields) -> HttpResponse:
    with effect_tracker(request, actor, name, fields).tracking() as tracker:
        result = authoring.archive_skill(actor=actor, name=name, note=fields["reason"])
    return _show_result(request, "Archived.", tracker, result)


@skill_action
def unarchive(request: HttpRequest, actor: Actor, name: str, fields: Fields) -> HttpResponse:
    with effect_tracker(request, actor, name, fields).tracking() as tracker:
        publishing.unarchive_skill(actor=actor, name=name)
    return _show_result(request, "Unarchived.", tracker)


@skill_action
def withdraw(request: HttpRequest, actor: Actor, name: str, fields: Fields) -> HttpResponse:
    """Withdraw a skill or a version. This always goes ahead, even if the skill changed after the dialog was opened."""
    with EffectTracker(actor, name).tracking() as tracker:
        after = publishing.withdraw(actor=actor, name=name, reason=fields["reason"], version=fields["version"] or None)
    report_effects(request, "Withdrawn.", tracker.effects)
    return redirect("history" if after.state is State.LIVE else "skill", name)


@skill_action
def reinstate(request: HttpRequest, actor: Actor, name: str, fields: Fields) -> HttpResponse:
    before, version = get_skill_status(actor, name), fields["version"] or None
    if version is None and before.publication and before.publication.withdrawn_at is None:
        version = str(before.number)
    with effect_tracker(request, actor, name, fields).tracking() as tracker:
        publishing.reinstate(actor=actor, name=name, reason=fields["reason"], version=version)
    return _show_result(request, "Reinstated.", tracker)


@skill_action
def roll_back(request: HttpRequest, actor: Actor, name: str, fields: Fields) -> HttpResponse:
    with effect_tracker(request, actor, name, fields).tracking() as tracker:
        publishing.roll_back(actor=actor, name=name, version=fields["version"], reason=fields["reason"])
    return _show_result(request, f"Rolled back to version {fields['version']}.", tracker)


@skill_action
def restore(request: HttpRequest, actor: Actor, name: str, fields: Fields) -> HttpResponse:
    tracker, version = effect_tracker(request, actor, name, fields), fields["version"]
    result = authoring.restore_version(
        actor=actor, name=name, version=version, note=fields["reason"], check_under_lock=tracker.start
    )
    tracker.finish()
    return _show_result(request, f"Restored version {version}.", tracker, result)
