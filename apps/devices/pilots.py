"""What a member of a pilot group is told on top of the fleet, so that their copy of a pilot counts as approved."""

from collections.abc import Collection, Mapping, Set

from apps.publishing.cache.parts import Bucket, Entry
from apps.publishing.models import Pilot
from apps.publishing.pilots.selectors import HELD_BY_MEMBERS, pilots_of_groups


def held_pilots(group_ids: Collection[int], readable_ids: Set[int]) -> Mapping[str, Entry]:
    """Return, by the skill's id, its running pilot's digest and the portable digest of each that a member may hold."""
    held: dict[str, Entry] = {}
    columns = (
        "version__skill_id",
        "version__revision_id",
        "version__revision__portable_digest",
        "state",
        "admitted_to",
    )
    for skill_id, digest, portable, state, admitted_to in pilots_of_groups(group_ids, HELD_BY_MEMBERS).values_list(
        *columns
    ):
        if not readable_ids.isdisjoint(admitted_to):
            entry = held.setdefault(str(skill_id), {"running": None, "portable": {}})
            entry["portable"][digest] = portable
            if state == Pilot.State.RUNNING:
                entry["running"] = digest
    return held


def add_pilots(skills: Bucket, pilots: Bucket) -> Bucket:
    added = dict(skills)
    for skill_id in skills.keys() & pilots:
        skill, running, portable = skills[skill_id], pilots[skill_id]["running"], pilots[skill_id]["portable"]
        differing = {digest: other for digest, other in portable.items() if other}
        added[skill_id] = {
            **skill,
            "approved": sorted({*skill["approved"], *portable} - {skill["digest"]}),
            "portable": dict(sorted((skill["portable"] | differing).items())),
            **({"pilot": running} if running else {}),
        }
    return added
