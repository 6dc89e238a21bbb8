"""Which updates go to a pilot, and what a pilot stands in the way of. The actions and their previews both use it."""

from datetime import datetime, timedelta

from apps.access.models import Collection
from apps.core.errors import Conflict
from apps.publishing.models import Pilot, Version
from apps.publishing.status import SkillStatus, State
from apps.versioning.models import Revision


def goes_to_pilot(status: SkillStatus, revision: Revision | None = None) -> bool:
    """Return whether an update to `revision`, or with None an ordinary edit, goes first to the pilot group.

    With nothing live there is nothing for the others to keep. A skill has one name and one kind for everyone, and a
    return to what is live needs no trying.
    """
    if status.skill.home.pilot_group_id is None or status.state is not State.LIVE:
        return False
    assert status.published is not None
    live = status.published.revision
    return revision is None or (revision != live and (revision.name, revision.kind) == (live.name, live.kind))


def promotion_time(pilot: Pilot, home: Collection) -> datetime | None:
    """Return when a running pilot is promoted by itself, or None if it waits for a person."""
    if home.pilot_group_id is None or not home.pilot_hours:
        return None
    return pilot.version.created_at + timedelta(hours=home.pilot_hours)


def describe_promotion(home: Collection) -> str:
    """Return the words that follow "until", for a pilot that starts now."""
    if not home.pilot_hours:
        return "a reviewer promotes it"
    return f"it is promoted, by a reviewer or after {home.pilot_hours:,} hour{'s' if home.pilot_hours > 1 else ''}"


def get_running_pilot(status: SkillStatus, version: int | None = None) -> Pilot:
    """Return the running pilot. With `version`, raise Conflict unless that is the one which it holds."""
    pilot = status.pilot
    if pilot is None:
        raise Conflict(f"{status.skill.name} has no pilot that is running.", "NO_PILOT")
    if version not in (None, pilot.version.number):
        text = f"The pilot of {status.skill.name} is version {pilot.version.number}, not {version}."
        raise Conflict(text, "STALE_BASE", latest_version=pilot.version.number)
    return pilot


def pilot_is_running(status: SkillStatus, refused: str) -> Conflict:
    text = f"{status.skill.name} has a pilot, so {refused}. Promote or stop the pilot first."
    return Conflict(text, "PILOT_RUNNING")


def refuse_release_of_pilot(status: SkillStatus, digest: str) -> None:
    """Anyone could pin a release, and it would outlast a stop."""
    if status.pilot and status.pilot.version.revision_id == digest:
        raise pilot_is_running(status, "the pilot's content cannot be released")


def never_went_live(version: Version) -> bool:
    """Load the version with its `pilot`, as `history` does."""
    return hasattr(version, "pilot") and version.pilot.state != Pilot.State.PROMOTED


def was_stopped(version: Version) -> bool:
    return hasattr(version, "pilot") and version.pilot.state == Pilot.State.STOPPED


def describe_newer_base(status: SkillStatus, base_version: int) -> str:
    """Return why `base_version` is no longer the latest, as the start of a sentence."""
    if base_version > status.number:
        return f"The pilot of version {base_version} was stopped"
    return f"Version {status.number} went {'to the pilot group' if status.pilot else 'live'}"
