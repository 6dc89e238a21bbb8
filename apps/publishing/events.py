"""The kinds of event about what is served, and where."""

from apps.core.events import Audience, EventType, Invalidates

SKILL_PUBLISHED = EventType("skill.published", "New version live", Invalidates.SKILL, webhook=True, tells_links=True)
SKILL_ROLLED_BACK = EventType("skill.rolled_back", "Rolled back", Invalidates.SKILL, webhook=True, tells_links=True)
SKILL_WITHDRAWN = EventType(
    "skill.withdrawn",
    "Skill withdrawn",
    Invalidates.SKILL,
    notifies=Audience.READERS,
    notice="withdrawn",
    webhook=True,
    tells_links=True,
)
REVISION_WITHDRAWN = EventType(
    "revision.withdrawn",
    "Version withdrawn",
    Invalidates.REVISION,
    notifies=Audience.READERS,
    notice="withdrawn",
    webhook=True,
    tells_links=True,
)
SKILL_REINSTATED = EventType("skill.reinstated", "Skill reinstated", Invalidates.SKILL, webhook=True, tells_links=True)
REVISION_REINSTATED = EventType(
    "revision.reinstated", "Version reinstated", Invalidates.REVISION, webhook=True, tells_links=True
)
SKILL_ARCHIVED = EventType("skill.archived", "Skill archived", Invalidates.SKILL, webhook=True, tells_links=True)
SKILL_UNARCHIVED = EventType("skill.unarchived", "Skill unarchived", Invalidates.SKILL)
SKILL_NAME_FREED = EventType("skill.name_freed", "Skill name freed", Invalidates.SKILL)
SKILL_REGRESSED = EventType(
    "skill.regressed",
    "Rated worse than before",
    Invalidates.NOTHING,
    notifies=Audience.REVIEWERS,
    notice="regressed",
    webhook=True,
)

PILOT_STARTED = EventType("pilot.started", "Pilot started", Invalidates.SKILL, webhook=True)
# A promotion also records `skill.published`, which is what the caches and the linking collections follow.
PILOT_PROMOTED = EventType("pilot.promoted", "Pilot promoted", Invalidates.NOTHING, webhook=True)
PILOT_STOPPED = EventType(
    "pilot.stopped",
    "Pilot stopped",
    Invalidates.SKILL,
    notifies=Audience.REVIEWERS_AND_AUTHORS,
    notice="pilot_stopped",
    webhook=True,
)

RELEASE_PUBLISHED = EventType(
    "release.published", "Release published", Invalidates.SKILL, webhook=True, tells_links=True
)
RELEASE_YANKED = EventType("release.yanked", "Release yanked", Invalidates.SKILL, webhook=True, tells_links=True)
RELEASE_UNYANKED = EventType("release.unyanked", "Release no longer yanked", Invalidates.SKILL)

SKILL_LINKED = EventType("skill.linked", "Skill linked", Invalidates.SKILL, notifies=Audience.APPROVERS_OF_SKILL)
SKILL_UNLINKED = EventType("skill.unlinked", "Skill unlinked", Invalidates.SKILL, notifies=Audience.APPROVERS_OF_SKILL)
SKILL_MOVED_OUT = EventType("skill.moved_out", "Skill moved out", Invalidates.SKILL)
SKILL_MOVED_IN = EventType("skill.moved_in", "Skill moved in", Invalidates.SKILL, notifies=Audience.APPROVERS_OF_SKILL)
