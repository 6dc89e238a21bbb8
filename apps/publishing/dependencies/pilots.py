"""The dependencies of a member's pilots. They are kept apart, since a lock holds only what the live versions need."""

from collections import defaultdict
from collections.abc import Collection, Mapping

from apps.publishing.cache.manifest import ManifestEntry
from apps.publishing.dependencies.closure import Entries
from apps.publishing.dependencies.supply import Supply
from apps.publishing.pins import Pin


def as_piloted(entry: ManifestEntry) -> ManifestEntry:
    piloted: ManifestEntry = entry.get("pilot", entry)  # type: ignore[assignment]
    return piloted


class PilotSupply(Supply):
    """Gives a dependency's pilot in place of its live version."""

    def live_entry(self, skill_id: str) -> ManifestEntry | None:
        entry = super().live_entry(skill_id)
        return as_piloted(entry) if entry else None

    def pinned_entries(self, pins: Collection[Pin]) -> Mapping[Pin, ManifestEntry | None]:
        return {pin: as_piloted(entry) if entry else None for pin, entry in super().pinned_entries(pins).items()}


def nest_piloted(live: Entries, piloted: Entries) -> Entries:
    """Return the closure of the live versions. Where that of the pilots differs, it is in the entry's `pilot`."""
    needed_by: dict[str, list[ManifestEntry]] = defaultdict(list)
    for pk in sorted(piloted.keys() - live):
        for name in piloted[pk].get("required_by", ()):
            needed_by[name].append(piloted[pk])
    nested: Entries = {}
    for pk, entry in live.items():
        nested[pk] = entry.copy()
        nested[pk].pop("pilot", None)
        theirs = piloted.get(pk, nested[pk])
        if brings := _brought_by(theirs["name"], needed_by):
            nested[pk]["pilot"] = {**theirs, "brings": brings}
        elif theirs != nested[pk]:
            nested[pk]["pilot"] = dict(theirs)
    return nested


def _brought_by(name: str, needed_by: Mapping[str, list[ManifestEntry]]) -> list[ManifestEntry]:
    brought: Entries = {}
    waiting = [name]
    while waiting:
        for entry in needed_by.get(waiting.pop(), ()):
            if entry["id"] not in brought:
                brought[entry["id"]] = entry
                waiting.append(entry["name"])
    return list(brought.values())
