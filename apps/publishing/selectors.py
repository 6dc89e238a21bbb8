"""Reads skills, versions and figures about collections. Agents get live skills only from `deliverable`."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Protocol
from uuid import UUID

from django.conf import settings
from django.db.models import Aggregate, Case, Count, Exists, F, OuterRef, Q, QuerySet, Subquery, Sum, When
from django.db.models.functions import Coalesce, Length

from apps.access import selectors as access
from apps.access.models import Collection, Role
from apps.access.selectors import Selection, collections_for
from apps.core.actor import Actor, Scope
from apps.core.errors import Conflict, NotFound
from apps.core.prepared import prepared
from apps.publishing.cache.selections import cached_collection_names
from apps.publishing.models import Link, Publication, Version, Withdrawal
from apps.publishing.pilots.selectors import piloted_versions
from apps.publishing.status import STATUS_RELATIONS, SkillStatus, State, served_filter
from apps.versioning.models import PluginSkill, Skill, SkillName
from skillnote.format.skill import Kind

# For more skills than this, it is cheaper to read a whole side table than to list their ids in the query.
MAX_IDS_PER_QUERY = 128
NOT_SERVED = {
    State.WITHDRAWN: "is withdrawn",
    State.ARCHIVED: "is archived",
    State.UNPUBLISHED: "is waiting for its first approval",
}


def _served_in(collections: QuerySet[Collection] | Sequence[int]) -> QuerySet[Publication]:
    linked = Link.objects.filter(collection__in=collections).values("skill_id")
    return Publication.objects.filter(Q(skill__home__in=collections) | Q(skill_id__in=linked), served_filter())


def deliverable(actor: Actor, selection: Selection | None = None) -> QuerySet[Publication]:
    """Return the live skills that `actor` may receive.

    This is the only source of live skills for agent routes. A `selection` narrows the result, and must come from
    `select_collections` for the same actor.
    """
    if selection is None:
        return deliverable_in(actor, access.delivering_collections(actor))
    return deliverable_in(actor, list(selection.names_by_id))


def deliverable_in(actor: Actor, collections: QuerySet[Collection] | Sequence[int]) -> QuerySet[Publication]:
    """Return the live skills in `collections`, which the caller has checked that `actor` may receive from."""
    actor.require(Scope.READ)
    return _served_in(collections).select_related("skill", "version__revision").order_by("skill__name")


def has_links() -> Exists:
    """Return a column for a query of publications."""
    return Exists(Link.objects.filter(skill=OuterRef("skill_id")))


def deliverable_named(actor: Actor, lowercase_name: str) -> QuerySet[Publication]:
    return deliverable(actor).filter(skill__names__name=lowercase_name).order_by()


_deliverable_named = prepared(deliverable_named)


def find_deliverable(actor: Actor, name: str) -> Publication | None:
    """Return the live skill that has or once had this name, if `actor` may receive it."""
    return next(iter(_deliverable_named(actor, name.lower())), None)


def get_deliverable(actor: Actor, name: str) -> Publication:
    if publication := find_deliverable(actor, name):
        return publication
    raise not_deliverable(actor, name)


def not_deliverable(actor: Actor, name: str) -> NotFound:
    """Return the refusal for a skill that is not served. Only those who may see the skill are told why."""
    reason = NOT_SERVED.get(get_skill_status(actor, name).state, "is not being served")
    return NotFound(f"The skill {name} {reason}.", "SKILL_NOT_FOUND")


def editable_skills(actor: Actor) -> QuerySet[Skill]:
    """Return the skills, in any state, whose home `actor` may edit."""
    actor.require(Scope.READ, Scope.WRITE, Scope.REVIEW)
    # A skill that holds no name was never approved, or an admin has freed its names.
    named = Skill.objects.filter(Exists(SkillName.objects.filter(skill=OuterRef("pk"))))
    return named.filter(home__in=collections_for(actor, Role.EDITOR)).select_related(*STATUS_RELATIONS).order_by("name")


def editable_skills_in(actor: Actor, collection_name: str) -> QuerySet[Skill]:
    """Return the skills, in any state, whose home is this collection. Raise Forbidden unless `actor` may edit it."""
    collection = access.get_collection(actor, collection_name)
    access.require_role(actor, collection, Role.EDITOR)
    return editable_skills(actor).filter(home=collection)


def get_skill_status(actor: Actor, name: str) -> SkillStatus:
    """Return a skill's status, or raise `NotFound` unless `actor` edits it or it is served to them."""
    return _get_visible_status(actor, Q(names__name=name.lower()), f"named {name}")


def get_skill_status_by_id(actor: Actor, skill_id: UUID) -> SkillStatus:
    return _get_visible_status(actor, Q(pk=skill_id, names__name=F("name")), "with that id")


def _get_visible_status(actor: Actor, which: Q, described: str) -> SkillStatus:
    skill = Skill.objects.select_related(*STATUS_RELATIONS).filter(which).first()
    status = SkillStatus(skill, access.role_on(actor, skill.home)) if skill else None
    if status and status.holds(Role.EDITOR):
        return status
    if status and _served_in(collections_for(actor)).filter(skill=skill).exists():
        return replace(status, hides_pilot=True)
    raise NotFound(f"There is no skill {described} that you can see.", "SKILL_NOT_FOUND")


def require_home_role(actor: Actor, status: SkillStatus, role: Role, *any_of: Scope) -> None:
    actor.require(*any_of)
    if not status.holds(role):
        access.require_role(actor, status.skill.home, role)


@prepared
def _withdrawals(digest: str) -> QuerySet[Withdrawal]:
    return Withdrawal.objects.filter(revision_id=digest)


def refuse_withdrawn(digest: str) -> None:
    if _withdrawals(digest):
        raise Conflict("This exact content was withdrawn. Change it, or have it reinstated.", "REVISION_WITHDRAWN")


def history(actor: Actor, status: SkillStatus) -> QuerySet[Version]:
    """Return a skill's versions, newest first.

    Editors get all of them, readers of the home get those that are not withdrawn, and readers through a link get only
    the live one. A version that has only been a pilot is left out for readers, unless they are receiving it.
    """
    actor.require(Scope.READ, Scope.WRITE, Scope.REVIEW)
    versions = status.skill.versions.select_related("revision__withdrawal", "author", "pilot").order_by("-number")
    if status.holds(Role.EDITOR):
        return versions
    versions = versions.filter(revision__withdrawal=None)
    piloted = piloted_versions(actor, [status.skill.pk]).values() if status.pilot else ()
    received = [version.number for version in piloted]
    if status.role is None:
        return versions.filter(number__in=[status.published_number, *received])
    # Versions from before the skill moved here belong to the collection that it came from.
    admitted = versions.values_list("number", "admitted_to")
    numbers = [number for number, ids in admitted if status.skill.home_id in ids]
    return versions.filter(number__in=[*numbers, *received])


def get_version(actor: Actor, status: SkillStatus, name: int | str) -> Version:
    is_number = str(name).isascii() and str(name).isdecimal() and len(str(name)) < 10
    version = history(actor, status).filter(number=int(name)).first() if is_number else None
    if version is None:
        raise NotFound(f"{status.skill.name} has no version {name}.", "VERSION_NOT_FOUND")
    return version


class SkillLike(Protocol):
    """A `Skill`, or a plain row with its id and its home."""

    @property
    def pk(self) -> UUID: ...

    @property
    def home_id(self) -> int: ...


@prepared
def _links_of(skill_ids: list[UUID]) -> QuerySet[Link, tuple[UUID, int]]:
    return Link.objects.filter(skill_id__in=skill_ids).values_list("skill_id", "collection_id")


def skill_links(skills: Sequence[SkillLike]) -> Iterable[tuple[UUID, int]]:
    """Return pairs of a skill's id and a linking collection's id, with no check of rights.

    For a long list of skills, the result includes the links of other skills too.
    """
    if len(skills) > MAX_IDS_PER_QUERY:
        return Link.objects.values_list("skill_id", "collection_id")
    return _links_of([skill.pk for skill in skills])


def visible_collection_names(actor: Actor, skills: Sequence[SkillLike]) -> dict[UUID, list[str]]:
    """Return the names of each skill's collections, its home first, without those that `actor` cannot see."""
    names = cached_collection_names(actor)
    shown = {skill.pk: [names[skill.home_id]] if skill.home_id in names else [] for skill in skills}
    for name, skill_id in sorted((names[pk], skill_id) for skill_id, pk in skill_links(skills) if pk in names):
        if skill_id in shown:
            shown[skill_id].append(name)
    return shown


def skill_counts(actor: Actor) -> Counter[int]:
    """Return how many skills each collection delivers to `actor`, by collection id."""
    return _totals_by_collection(deliverable(actor), Count("pk"), "isnull", False)


def _totals_by_collection(served: QuerySet[Publication], total: Aggregate, lookup: str, value: object) -> Counter[int]:
    """Add up `total` over each collection's own and linked skills. `lookup` and `value` filter the collections."""
    totals: Counter[int] = Counter()
    for path in ("skill__home", "skill__links__collection"):
        matching = served.order_by().filter(**{f"{path}__{lookup}": value})
        totals.update(dict(matching.values_list(path).annotate(n=total)))
    return totals


@dataclass(frozen=True)
class DescriptionBudget:
    """The length of a collection's descriptions, and its share of an agent's list.

    What reaches a model depends on the whole machine, so only `skillnote.client.descriptions` can say that.
    """

    used: int
    limit: int

    @property
    def warning(self) -> str | None:
        if self.used <= self.limit:
            return None
        return (
            f"The descriptions add up to {self.used:,} characters, over the budget of {self.limit:,} "
            "(SKILLNOTE_DESCRIPTION_BUDGET). `skillnote status` says how many reach the model on a machine."
        )


def description_length() -> Case:
    """Return a column for a query of publications. Agents list a plugin's skills, and not the plugin itself."""
    skills = PluginSkill.objects.filter(revision=OuterRef("version__revision")).values("revision")
    of_skills = Coalesce(Subquery(skills.annotate(length=Sum(Length("description"))).values("length")), 0)
    return Case(
        When(version__revision__kind=Kind.PLUGIN, then=of_skills), default=Length("version__revision__description")
    )


def description_budget(actor: Actor, collection: Collection) -> DescriptionBudget:
    served = _served_in(collections_for(actor).filter(pk=collection.pk))
    used = served.aggregate(used=Sum(description_length()))["used"]
    return DescriptionBudget(used or 0, settings.DESCRIPTION_BUDGET)


@dataclass(frozen=True)
class CollectionSummary:
    collection: Collection
    role: Role
    skills: int
    budget: DescriptionBudget


def collection_summaries(actor: Actor, collections: Sequence[Collection]) -> list[CollectionSummary]:
    """Return the figures of each collection, in a fixed number of queries. `actor` must be able to read them."""
    ids = [collection.pk for collection in collections]
    roles = {
        pk: role for role in Role for pk in collections_for(actor, role).filter(pk__in=ids).values_list("pk", flat=True)
    }
    counts, limit = skill_counts(actor), settings.DESCRIPTION_BUDGET
    sizes = _totals_by_collection(deliverable(actor), Sum(description_length()), "in", ids)
    return [
        CollectionSummary(collection, roles[pk], counts[pk], DescriptionBudget(sizes[pk], limit))
        for pk, collection in zip(ids, collections, strict=True)
        if pk in roles
    ]
