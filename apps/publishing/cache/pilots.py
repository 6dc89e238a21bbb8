"""Lays a member's pilots over the manifest's entries.

An entry keeps its live fields, which are all that a lock file or an older client reads. Its `pilot` is the whole entry
as the member is to have it.
"""

from collections.abc import Collection, Mapping

from apps.publishing.cache.parts import Bucket, Entry
from apps.publishing.pilots.selectors import pilots_of_groups
from apps.publishing.pins import LIVE
from apps.versioning.requirements import needs_by_digest


def pilot_fields(group_ids: Collection[int]) -> Mapping[str, Entry]:
    """Return, by the skill's id, the fields in which each running pilot differs from the live entry."""
    versions = [pilot.version for pilot in pilots_of_groups(group_ids)]
    needs = needs_by_digest(version.revision_id for version in versions)
    return {
        str(version.skill_id): {
            "version": version.number,
            "digest": version.revision_id,
            "size": version.revision.size,
            "download": f"/v1/skills/{version.skill_id}/revisions/{version.revision_id}/download",
            "requires": [str(need) for need in needs.get(version.revision_id, ())],
            "is_pilot": True,
        }
        for version in versions
    }


def lay_pilots_over(entries: Bucket, pilots: Bucket) -> Bucket:
    laid = dict(entries)
    for skill_id in entries.keys() & pilots:
        entry, pilot = entries[skill_id], pilots[skill_id]
        is_pinned = entry["pin"] is not None and entry["pin"].partition("@")[2] != LIVE
        # The two were read one after the other, so the pilot may have been promoted or passed in between.
        if not is_pinned and pilot["version"] > entry["version"]:
            laid[skill_id] = {**entry, "pilot": {**entry, **pilot}}
    return laid
