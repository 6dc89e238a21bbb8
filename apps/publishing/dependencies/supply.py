"""What one caller may receive of the skills that others need. It reads a level of the graph at a time."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from typing import Any

from django.db.models import QuerySet

from apps.access.selectors import Selection
from apps.core.actor import Actor
from apps.core.prepared import prepared
from apps.core.queries import batches
from apps.publishing.cache.answers import Answer
from apps.publishing.cache.manifest import ManifestEntry, ManifestKey, manifest_for_key
from apps.publishing.pins import AvailableContent, Pin, available_content
from apps.versioning.models import SkillName


@prepared
def _holders_by_name(names: list[str]) -> QuerySet[SkillName, tuple[Any, ...]]:
    named = SkillName.objects.filter(name__in=names)
    return named.values_list("name", "skill_id", "skill__home_id", "skill__links__collection_id")


class Supply:
    """Entries come from the cached manifests, so a dependency is served by the same rules as any other skill."""

    def __init__(self, actor: Actor, key: ManifestKey, readable: frozenset[int]) -> None:
        self._actor, self._readable = actor, readable
        self._empty_key = key._replace(collection_ids=frozenset(), unavailable=(), pins=(), readable=frozenset())
        self._holders: dict[str, set[int]] = defaultdict(set)
        self._manifests: dict[frozenset[int], Answer] = {}
        self._contents: dict[str, AvailableContent | None] = {}
        self._pinned: dict[Pin, ManifestEntry | None] = {}
        self.ids: dict[str, str | None] = {}  # By each name that was looked up. A hidden skill has None, too.

    def look_up(self, names: Iterable[str]) -> None:
        new = {name for name in names if name not in self.ids}
        self.ids.update(dict.fromkeys(new))
        for batch in batches(new, 250):
            for name, skill_id, *holders in _holders_by_name(batch):
                if readable := self._readable.intersection(holders):
                    self.ids[name] = str(skill_id)
                    self._holders[str(skill_id)] |= readable

    def live_entry(self, skill_id: str) -> ManifestEntry | None:
        holders = frozenset(self._holders[skill_id])
        if holders not in self._manifests:
            self._manifests[holders] = self._manifest(self._empty_key._replace(collection_ids=holders))
        entry: ManifestEntry | None = self._manifests[holders].find(skill_id)
        return entry

    def contents(self, skill_ids: Collection[str]) -> Mapping[str, AvailableContent | None]:
        """Return the versions and releases of at least these skills."""
        if new := [skill_id for skill_id in skill_ids if skill_id not in self._contents]:
            available = available_content(self._actor, new, self._readable)
            self._contents.update({skill_id: available.get(skill_id) for skill_id in new})
        return self._contents

    def pinned_entries(self, pins: Collection[Pin]) -> Mapping[Pin, ManifestEntry | None]:
        """Return the entries of at least these pins, each of which names another skill by its id."""
        if new := tuple(sorted(pin for pin in pins if pin not in self._pinned)):
            answer = self._manifest(self._empty_key._replace(pins=new, readable=self._readable))
            self._pinned.update({pin: answer.find(pin.skill) for pin in new})
        return self._pinned

    def _manifest(self, key: ManifestKey) -> Answer:
        return manifest_for_key(self._actor, Selection({}), key)
