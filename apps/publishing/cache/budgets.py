"""How much of the description budget each collection uses, without reading every description after each change."""

from collections import defaultdict
from collections.abc import Iterable

from django.conf import settings
from django.db.models import Q

from apps.access.models import Collection
from apps.core.actor import OPERATOR, Actor, Scope
from apps.publishing.cache.by_skill import SkillRowCache
from apps.publishing.cache.invalidation import ANY_EVENT
from apps.publishing.selectors import DescriptionBudget, deliverable, description_length

# The length of each live skill's description, and the ids of the collections that hold the skill.
_Length = tuple[int, tuple[int, ...]]
_lengths: SkillRowCache[_Length] = SkillRowCache(1)


def description_budgets(actor: Actor, collections: Iterable[Collection]) -> dict[str, DescriptionBudget]:
    """Return the budget of each collection by its name. `actor` must be able to read them."""
    actor.require(Scope.READ)
    used: dict[int, int] = defaultdict(int)
    for length, collection_ids in _lengths.get(actor, None, _read_lengths, [ANY_EVENT]).values():
        for pk in collection_ids:
            used[pk] += length
    return {each.name: DescriptionBudget(used[each.pk], settings.DESCRIPTION_BUDGET) for each in collections}


def _read_lengths(which: Q) -> dict[str, _Length]:
    columns = ("skill_id", description_length(), "skill__home_id", "skill__links__collection_id")
    lengths: dict[str, _Length] = {}
    for pk, length, home_id, linked_into in deliverable(OPERATOR).filter(which).order_by().values_list(*columns):
        _, holders = lengths.get(str(pk), (length, (home_id,)))
        lengths[str(pk)] = length, (*holders, linked_into) if linked_into else holders
    return lengths
