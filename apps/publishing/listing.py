"""`deliverable` for a selection, as plain rows. Models would take most of the time of a long list."""

from collections.abc import Callable, Sized
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple, Self
from uuid import UUID

from django.db.models import QuerySet

from apps.access.selectors import Selection
from apps.core.actor import Actor
from apps.core.prepared import prepared
from apps.publishing.models import Link, Publication
from apps.publishing.selectors import Placed, deliverable_in, links_of
from apps.versioning.models import Skill

_OF_REVISION = (f"version__revision__{name}" for name in ("digest", "description", "extra_frontmatter", "skill_md_id"))
_COLUMNS = ("skill_id", "skill__name", "skill__home_id", "version__number", *_OF_REVISION)


class Live(NamedTuple):
    pk: UUID
    name: str
    home_id: int
    number: int
    digest: str
    description: str
    extra_frontmatter: str
    skill_md_id: str

    @classmethod
    def of(cls, publication: Publication) -> Self:
        skill, version, revision = publication.skill, publication.version, publication.version.revision
        text = (revision.description, revision.extra_frontmatter, revision.skill_md_id)
        return cls(skill.pk, skill.name, skill.home_id, version.number, revision.digest, *text)


def _members(collection_ids: list[int]) -> QuerySet[Any, Any]:
    linked = Link.objects.filter(collection__in=collection_ids).values_list("skill_id")
    return Skill.objects.filter(home__in=collection_ids).values_list("pk").union(linked, all=True)


def _selected(actor: Actor, collection_ids: list[int]) -> QuerySet[Publication]:
    # `deliverable` has an OR, for which no index serves. Saying the same as a union spares a scan of the library.
    return deliverable_in(actor, collection_ids).filter(skill_id__in=_members(collection_ids))


def _rows(actor: Actor, collection_ids: list[int]) -> QuerySet[Publication, tuple[Any, ...]]:
    return _selected(actor, collection_ids).values_list(*_COLUMNS)


_all_rows = prepared(_rows)


def all_if_few(actor: Actor, selection: Selection, most: int) -> list[Live] | None:
    """None if there are more than `most`, which it finds out without reading them all."""
    ids, (members, served) = list(selection.names_by_id), _one_more_than(most)
    if len(members(ids)) > most and len(served(actor, ids)) > most:
        return None
    return Listing(actor, selection)[:]


@cache
def _one_more_than(most: int) -> tuple[Callable[[list[int]], Sized], Callable[[Actor, list[int]], Sized]]:
    def members(collection_ids: list[int]) -> QuerySet[Any, Any]:
        return _members(collection_ids)[: most + 1]

    def served(actor: Actor, collection_ids: list[int]) -> QuerySet[Any, Any]:
        return deliverable_in(actor, collection_ids).order_by().values_list("pk")[: most + 1]

    return prepared(members), prepared(served)


def is_selected(skill: Placed, selection: Selection) -> bool:
    chosen = selection.names_by_id
    return skill.home_id in chosen or any(collection_id in chosen for _, collection_id in links_of([skill]))


@dataclass(frozen=True)
class Listing:
    """By name. It is read when it is sliced. `selection` must come from `select_collections` for the same actor."""

    actor: Actor
    selection: Selection

    def __len__(self) -> int:
        return _rows(self.actor, list(self.selection.names_by_id)).count()

    def __getitem__(self, part: slice) -> list[Live]:
        ids = list(self.selection.names_by_id)
        rows = _rows(self.actor, ids)[part] if part.start or part.stop is not None else _all_rows(self.actor, ids)
        return list(map(Live._make, rows))
