"""Ends a pilot without making it live. That adds no unapproved content, so it acts at once."""

from django.utils import timezone

from apps.core.actor import Actor
from apps.publishing.events import PILOT_STOPPED
from apps.publishing.models import Pilot
from apps.publishing.status import SkillStatus


def stop_running_pilot(actor: Actor, status: SkillStatus, reason: str) -> None:
    """Stop the skill's pilot, if one runs. The caller must have locked the skill and checked the actor's rights."""
    pilot = status.pilot
    if pilot is None:
        return
    end_pilot(pilot, Pilot.State.STOPPED, reason)
    # The pilots that it replaced are taken back with it, since their edits never went live either.
    replaced = Pilot.objects.filter(baseline=pilot.baseline_id, state=Pilot.State.REPLACED)
    replaced.update(state=pilot.state, ended_at=pilot.ended_at, reason=reason)
    version = pilot.version
    facts = {"version": version.number, "digest": version.revision_id, "change": str(version.change_id)}
    status.record(actor, PILOT_STOPPED, reason=reason, **facts)


def end_pilot(pilot: Pilot, state: Pilot.State, reason: str = "") -> None:
    pilot.state, pilot.ended_at, pilot.reason = state, timezone.now(), reason
    pilot.save(update_fields=["state", "ended_at", "reason"])
