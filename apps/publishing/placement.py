"""The rules for moving a skill to another collection, and for linking it into others."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any

from apps.access.models import Collection, Role
from apps.access.policy import Policy, effective_policy
from apps.access.selectors import has_role, require_role
from apps.accounts.selectors import site_has_one_person
from apps.core.actor import Actor, Scope
from apps.core.errors import Conflict
from apps.publishing.models import Approved, Release
from apps.publishing.pilots.rules import pilot_is_running
from apps.publishing.status import SkillStatus, State


@dataclass(frozen=True)
class Placement:
    """A change to the collections that hold a skill. Those are not part of a revision."""

    move_to: Collection | None = None
    link: tuple[Collection, ...] = ()
    unlink: tuple[Collection, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.move_to or self.link or self.unlink)

    @property
    def entering(self) -> list[Collection]:
        return [*([self.move_to] if self.move_to else []), *self.link]

    def as_json(self) -> dict[str, Any]:
        if not self:
            return {}
        return {
            "move_to": self.move_to.pk if self.move_to else None,
            "link": sorted(collection.pk for collection in self.link),
            "unlink": sorted(collection.pk for collection in self.unlink),
        }

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Placement":
        if not stored:
            return cls()
        ids = [pk for pk in (stored["move_to"], *stored["link"], *stored["unlink"]) if pk]
        collections = Collection.objects.in_bulk(ids)
        return cls(
            collections.get(stored["move_to"]),
            tuple(collections[pk] for pk in stored["link"]),
            tuple(collections[pk] for pk in stored["unlink"]),
        )


def placement_for(actor: Actor, status: SkillStatus, wanted: list[Collection]) -> Placement:
    """Return the placement that leads to `wanted`, whose first item is the home. Links hidden from `actor` stay."""
    home, *links = status.collections()
    return Placement(
        move_to=wanted[0] if wanted[0] != home else None,
        link=tuple(collection for collection in wanted[1:] if collection not in links),
        unlink=tuple(link for link in links if link not in wanted and has_role(actor, link, Role.READER)),
    )


def require_placement_rights(actor: Actor, status: SkillStatus, placement: Placement) -> None:
    home = status.skill.home
    for collection in placement.entering:
        require_role(actor, home, Role.OWNER)
        require_role(actor, collection, Role.OWNER if collection == placement.move_to else Role.REVIEWER)
    for collection in placement.unlink:
        if not has_role(actor, home, Role.OWNER):
            require_role(actor, collection, Role.REVIEWER)


def require_placeable(status: SkillStatus, placement: Placement) -> None:
    if status.latest is None or (status.state is State.ARCHIVED and placement.entering):
        raise Conflict(f"{status.skill.name} is {status.state}, so it cannot be moved or linked.")
    require_pilot_can_follow(status, placement)


def require_pilot_can_follow(status: SkillStatus, placement: Placement) -> None:
    """A pilot belongs to its home's group, and one review of a link could not cover two versions."""
    if status.pilot is None:
        return
    if placement.move_to:
        raise pilot_is_running(status, "it cannot be moved")
    for collection in placement.link:
        if not all(may_serve_in(version, collection) for version in (status.pilot.baseline, status.pilot.version)):
            raise pilot_is_running(status, f"it cannot be linked into {collection.name}, whose policy is stricter")


def applies_without_review(actor: Actor, status: SkillStatus, placement: Placement) -> bool:
    """Return whether the placement takes effect at once.

    It needs review if an agent's token asks for it, or if the skill would enter a collection with a stricter policy.
    """
    if status.latest is None or not actor.has(Scope.REVIEW, Scope.ADMIN):
        return False
    return all(may_serve_in(status.latest, new) for new in placement.entering)


def releases_entering(
    status: SkillStatus, entering: list[Collection], include_latest: bool
) -> Iterator[tuple[Release, list[Collection]]]:
    """Yield each release, with the collections among `entering` in which it may be served."""
    is_alone = cache(site_has_one_person)
    for release in status.skill.releases.all() if entering else ():
        is_latest = include_latest and release.revision_id == getattr(status.published, "revision_id", None)
        yield release, [new for new in entering if is_latest or may_serve_in(release, new, is_alone)]


def may_serve_in(
    approved: Approved, collection: Collection, is_alone: Callable[[], bool] = site_has_one_person
) -> bool:
    """Return whether `approved` may be served in `collection` without being reviewed again."""
    if collection.pk in approved.admitted_to:
        return True
    return Policy.from_json(approved.policy).satisfies(effective_policy(collection, is_alone))
