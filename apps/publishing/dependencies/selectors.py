"""What a skill needs and what needs it, as far as the actor may know."""

from collections import defaultdict
from collections.abc import Collection as AnyCollection
from collections.abc import Iterator, Sequence
from typing import NamedTuple
from uuid import UUID

from django.db.models import BooleanField, Exists, Expression, ExpressionWrapper, OuterRef, QuerySet

from apps.access.models import Collection, Grant, Role, Visibility
from apps.access.selectors import collection_names, collections_for
from apps.core.actor import OPERATOR, Actor, Scope
from apps.core.prepared import prepared
from apps.publishing.models import Publication
from apps.publishing.pins import BY_DIGEST, LIVE, available_content
from apps.publishing.selectors import NOT_SERVED, deliverable, editable_skills
from apps.publishing.status import SkillStatus
from apps.versioning.models import Requirement, Skill, SkillName
from skillnote.format.requires import Need


class Dependent(NamedTuple):
    name: str
    pin: str


class Dependency(NamedTuple):
    need: Need
    skill: Skill | None  # None if the actor cannot see it.
    collection_ids: set[int]  # Those of the actor's collections that serve what is needed.
    problem: str  # Why the actor cannot have it, as the end of a sentence that starts with the need.


class LackingSkill(NamedTuple):
    name: str
    unmet: list[Dependency]


def has_dependencies() -> Expression:
    """Return a column for a query of publications: whether the skill needs another, or any revision needs it."""
    names = SkillName.objects.filter(skill=OuterRef(OuterRef("skill_id"))).values("name")
    needs = Requirement.objects.filter(revision=OuterRef("version__revision_id"))
    return ExpressionWrapper(Exists(needs) | Exists(Requirement.objects.filter(name__in=names)), BooleanField())


@prepared
def _dependents(actor: Actor, skill_id: UUID) -> QuerySet[Publication, tuple[str, str]]:
    names = SkillName.objects.filter(skill_id=skill_id).values("name")
    needing = deliverable(actor).filter(version__revision__requirements__name__in=names).exclude(skill_id=skill_id)
    return needing.values_list("skill__name", "version__revision__requirements__pin")


def dependents(actor: Actor, skill_id: UUID) -> list[Dependent]:
    """Return the live skills that `actor` may receive and that need this one, by any of its names."""
    if not actor.has(Scope.READ) or actor.is_on_hold:  # Neither may stop a withdrawal.
        return []
    return sorted({Dependent(*row) for row in _dependents(actor, skill_id)})


def dependencies(actor: Actor, needs: Sequence[Need]) -> list[Dependency]:
    """Say of each need whether `actor` could have it. Only a skill's editors learn more than that it is unavailable."""
    if not needs:
        return []
    names = {need.name for need in needs}
    # A reviewer's token may lack the read scope, so the collections that it can see are what limits the answer.
    readable, with_history = frozenset(collection_names(actor)), any(need.pin.startswith(BY_DIGEST) for need in needs)
    available = available_content(OPERATOR, names, readable, with_history)
    editable = editable_skills(actor).filter(names__name__in=names).prefetch_related("names")
    edited = {held.name: skill for skill in editable for held in skill.names.all()}
    found = []
    for need in needs:
        content, skill = available.get(need.name), edited.get(need.name)
        if content and (served := content.serve(need.pin or LIVE)):
            admitted = content.collection_ids.intersection(served.release.admitted_to) if served.release else None
            found.append(Dependency(need, served.skill, admitted or content.collection_ids, ""))
        elif skill or (content and content.serve(LIVE)):
            status = content.skill_status if content else SkillStatus(edited[need.name])
            found.append(Dependency(need, status.skill, set(), NOT_SERVED.get(status.state, "matches no release")))
        else:
            found.append(Dependency(need, None, set(), "does not exist, or is not available to you"))
    return found


def lacking_skills(actor: Actor) -> list[LackingSkill]:
    """Return the live skills that `actor` edits and that need something which `actor` cannot have."""
    edited = deliverable(actor).filter(skill__home__in=collections_for(actor, Role.EDITOR))
    columns = ("skill__name", "version__revision__requirements__name", "version__revision__requirements__pin")
    rows = sorted(edited.filter(version__revision__requirements__isnull=False).values_list(*columns))
    found = dependencies(actor, list({Need(name, pin) for _, name, pin in rows}))
    unmet = {dependency.need: dependency for dependency in found if dependency.problem}
    lacking = defaultdict(list)
    for dependent, name, pin in rows:
        if dependency := unmet.get(Need(name, pin)):
            lacking[dependent].append(dependency)
    return [LackingSkill(*item) for item in lacking.items()]


def dependency_warnings(actor: Actor, needs: Sequence[Need], collections: Sequence[Collection]) -> Iterator[str]:
    """Warn of each need that the readers of `collections` cannot all have. Hidden collections play no part."""
    found = dependencies(actor, needs)
    if not found:
        return
    names = collection_names(actor)
    shown = [collection for collection in collections if collection.pk in names]
    holder_ids = {pk for dependency in found for pk in dependency.collection_ids}
    internal = Collection.objects.filter(pk__in=holder_ids, visibility=Visibility.INTERNAL)
    internal_ids = set(internal.values_list("pk", flat=True))
    readers = _granted_readers({*holder_ids, *(collection.pk for collection in shown)})
    for need, _, holders, problem in found:
        if problem:
            yield f"{need} {problem}, so a sync will report it as unavailable."
        elif holders.isdisjoint(internal_ids):
            may_read = {user_id for pk in holders for user_id in readers[pk]}
            where = " or ".join(sorted(names[pk] for pk in holders))
            for collection in shown:
                if collection.visibility == Visibility.INTERNAL or readers[collection.pk] - may_read:
                    yield (
                        f"Not every reader of {collection} can read {where}, where {need} is. "
                        f"Link it into {collection}, or give them access."
                    )


def _granted_readers(collection_ids: AnyCollection[int]) -> defaultdict[int, set[int]]:
    """Return the ids of the active users with a grant, by collection. Admins are left out, since they read all."""
    readers = defaultdict(set)
    for holder in ("user", "group__members"):
        is_limited = {f"{holder}__is_active": True, f"{holder}__is_admin": False}
        grants = Grant.objects.filter(collection__in=collection_ids, **is_limited)
        for collection_id, user_id in grants.values_list("collection", holder):
            readers[collection_id].add(user_id)
    return readers
