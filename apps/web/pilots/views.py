"""The buttons that end a pilot. Its card is on the skill's page."""

from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect

from apps.authoring.actions import promote_pilot, stop_pilot
from apps.core.actor import Actor
from apps.web.skills.lifecycle import Fields, effect_tracker, report_effects, skill_action


@skill_action
def promote(request: HttpRequest, actor: Actor, name: str, fields: Fields) -> HttpResponse:
    with effect_tracker(request, actor, name, fields).tracking() as tracker:
        promote_pilot(actor=actor, name=name, version=fields["pilot"])
    report_effects(request, "Promoted.", tracker.effects)
    return redirect("skill", name)


@skill_action
def stop(request: HttpRequest, actor: Actor, name: str, fields: Fields) -> HttpResponse:
    with effect_tracker(request, actor, name, fields).tracking() as tracker:
        stop_pilot(actor=actor, name=name, reason=fields["reason"], version=fields["pilot"])
    report_effects(request, "Stopped.", tracker.effects)
    return redirect("skill", name)
