"""Lists the live skills of a selection as plain rows. Building models would take most of the time of a long list."""

import sys
from collections.abc import Callable, Sequence, Sized
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple, Self
from uuid import UUID

from django.db.models import QuerySet

from apps.access.selectors import Selection
from apps.core.actor import Actor, Scope
from apps.core.prepared import prepared
from apps.publishing.cache.store import TaggedCache, refresh_caches
from apps.publishing.models import Link, Publication, Version
from apps.publishing.pilots.selectors import piloted_versions
from apps.publishing.selectors import MAX_IDS_PER_QUERY, SkillLike, deliverable_in, skill_links
from apps.publishing.served import ServedSkill
from apps.versioning.models import PluginSkill, Skill
from apps.versioning.plugin_skills import full_name, plugin_skills_by_digest
from apps.versioning.storage import revision_bodies

_REVISION_FIELDS = ("digest", "description", "extra_frontmatter", "skill_md_id")
_REVISION_COLUMNS = (f"version__revision__{name}" for name in _REVISION_FIELDS)
_COLUMNS = ("skill_id", "skill__name", "skill__home_id", "version__number", *_REVISION_COLUMNS)


class LiveSkill(NamedTuple):
    pk: UUID
    name: str
    home_id: int
    number: int
    digest: str
    description: str
    extra_frontmatter: str
    skill_md_id: str | None

    @property
    def is_whole_plugin(self) -> bool:
        return self.skill_md_id is None

    @classmethod
    def of(cls, served: ServedSkill) -> Self:
        text = (served.description, served.text.extra_frontmatter, served.text.skill_md_id)
        skill = served.skill
        return cls(skill.pk, served.name, skill.home_id, served.version.number, served.revision.digest, *text)

    def in_version(self, version: Version) -> Self:
        revision = version.revision
        return self._replace(
            number=version.number,
            digest=revision.digest,
            description=revision.description,
            extra_frontmatter=revision.extra_frontmatter,
            skill_md_id=revision.skill_md_id,
        )

    def member(self, skill: PluginSkill) -> Self:
        """Return the row for one of this plugin's skills."""
        return self._replace(
            name=full_name(self.name, skill.name),
            description=skill.description,
            extra_frontmatter=skill.extra_frontmatter,
            skill_md_id=skill.skill_md_id,
        )


def _rows(actor: Actor, collection_ids: list[int]) -> QuerySet[Publication, tuple[Any, ...]]:
    return deliverable_in(actor, collection_ids).values_list(*_COLUMNS)


@prepared
def _first_skill_ids(collection_ids: list[int]) -> QuerySet[Skill, tuple[UUID]]:
    linked = Link.objects.filter(collection__in=collection_ids).values_list("skill_id")
    at_home = Skill.objects.filter(home__in=collection_ids).values_list("pk")
    return at_home.union(linked, all=True)[: MAX_IDS_PER_QUERY + 1]


@prepared
def _rows_among(actor: Actor, collection_ids: list[int], ids: list[UUID]) -> QuerySet[Publication, tuple[Any, ...]]:
    return _rows(actor, collection_ids).filter(skill_id__in=ids)


class _CachedRows(NamedTuple):
    rows: list[tuple[Any, ...]] | None  # None if the selection has too many skills to cache.


# These are cached because the original SkillNote's clients poll by listing their collections, with the text.
_small_selections: TaggedCache[frozenset[int], _CachedRows] = TaggedCache(
    10_000_000, lambda ids, value: 500 + 100 * len(ids) + sum(300 + len(repr(row)) for row in value.rows or ())
)
_bodies: TaggedCache[str, str] = TaggedCache(20_000_000, lambda digest, body: 400 + sys.getsizeof(body))


def _rows_if_small(actor: Actor, collection_ids: list[int]) -> list[tuple[Any, ...]] | None:
    def build() -> _CachedRows:
        # No index serves the OR in `deliverable`, so naming the skills first spares a scan of the library.
        members = [pk for (pk,) in _first_skill_ids(collection_ids)]
        return _CachedRows(_rows_among(actor, collection_ids, members) if len(members) <= MAX_IDS_PER_QUERY else None)

    if actor.as_of is None:
        return build().rows
    actor.require(Scope.READ)
    refresh_caches(actor)
    return _small_selections.get(frozenset(collection_ids), build, lambda _: collection_ids).rows


def cached_bodies(actor: Actor, skills: Sequence[LiveSkill]) -> dict[str, str]:
    """Return each skill's text by digest. That changes only in a purge, which clears every cache."""
    if actor.as_of is None or len(skills) > MAX_IDS_PER_QUERY:
        return revision_bodies(skills)
    refresh_caches(actor)
    by_digest = {skill.digest: skill for skill in skills}
    return _bodies.get_many(
        by_digest, lambda missing: revision_bodies(map(by_digest.__getitem__, missing)), lambda digest, body: ()
    )


@dataclass(frozen=True)
class LiveSkillList:
    """A lazy list of live skills, by name. `selection` must come from `select_collections` for the same actor."""

    actor: Actor
    selection: Selection

    def __len__(self) -> int:
        return _rows(self.actor, list(self.selection.names_by_id)).count()

    def __getitem__(self, part: slice) -> list[LiveSkill]:
        ids = list(self.selection.names_by_id)
        rows = _rows_if_small(self.actor, ids)
        return list(map(LiveSkill._make, (_rows(self.actor, ids) if rows is None else rows)[part]))


def live_skills_up_to(actor: Actor, selection: Selection, limit: int) -> list[LiveSkill] | None:
    """Return the selection's live skills, or None if there are more than `limit`. It does not read a longer list.

    A plugin's skills take its place, if it has any, and so does a pilot that `actor` receives.
    """
    ids = list(selection.names_by_id)
    rows = _rows_if_small(actor, ids)
    if rows is None and not _row_after(limit)(actor, ids):
        rows = list(_rows(actor, ids))
    if rows is None or len(rows) > limit:
        return None
    items = list(map(LiveSkill._make, rows))
    piloted = piloted_versions(actor, (item.pk for item in items))
    items = [item.in_version(piloted[item.pk]) if item.pk in piloted else item for item in items]
    inside = plugin_skills_by_digest(item.digest for item in items if item.is_whole_plugin)
    skills = []
    for item in items:
        skills += [item.member(plugin_skill) for plugin_skill in inside[item.digest]] or [item]
    return skills if len(skills) <= limit else None


@cache
def _row_after(limit: int) -> Callable[[Actor, list[int]], Sized]:
    return prepared(lambda actor, ids: deliverable_in(actor, ids).order_by().values_list("pk")[limit : limit + 1])


def is_selected(skill: SkillLike, selection: Selection) -> bool:
    chosen = selection.names_by_id
    return skill.home_id in chosen or any(collection_id in chosen for _, collection_id in skill_links([skill]))
