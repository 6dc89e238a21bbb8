"""A reviewer's two decisions on a pilot. Its content is approved already, so both act at once."""

from apps.authoring.provenance import git_sources
from apps.core.actor import Actor
from apps.core.errors import clean_reason
from apps.core.events import recorded
from apps.publishing.actions import lock_for_reviewer, lock_skill
from apps.publishing.pilots.rules import get_running_pilot
from apps.publishing.pilots.stopping import stop_running_pilot
from apps.publishing.publish import make_pilot_live
from apps.publishing.status import SkillStatus


@recorded()
def promote_pilot(*, actor: Actor, name: str, version: int | None = None) -> SkillStatus:
    """Make the pilot's version live for everyone. With `version`, raise Conflict if another has taken its place."""
    status = lock_for_reviewer(actor, name)
    pilot = get_running_pilot(status, version)
    provenance = git_sources([pilot.version]).get(pilot.version.change_id)
    make_pilot_live(actor=actor, skill_status=status, pilot=pilot, provenance=provenance)
    return lock_skill(actor, status.skill.pk)


@recorded()
def stop_pilot(*, actor: Actor, name: str, reason: str = "", version: int | None = None) -> SkillStatus:
    """Take the pilot's version back from its members. With `version`, raise Conflict as `promote_pilot` does."""
    status = lock_for_reviewer(actor, name)
    get_running_pilot(status, version)
    stop_running_pilot(actor, status, clean_reason(reason, required=False))
    return lock_skill(actor, status.skill.pk)
