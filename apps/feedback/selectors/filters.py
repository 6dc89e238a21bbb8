"""Chooses the reports that a figure covers. Every figure starts from `filter_rows`, which applies access rights."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, time
from functools import cached_property, lru_cache
from typing import Any, TypeVar
from uuid import UUID

from django.db import connection
from django.db.models import Case, F, Q, QuerySet, When
from django.db.models.expressions import RawSQL
from django.utils import timezone

from apps.access.models import Role
from apps.access.selectors import collections_for, find_collection
from apps.accounts.models import User
from apps.core.actor import Actor, Scope
from apps.core.errors import Forbidden, Invalid, NotFound
from apps.feedback.models import ALL_AGENTS, AboutSkill, Rating, RunningUse, Use
from apps.feedback.totals import DAY, first_day
from apps.publishing.models import Link
from apps.publishing.selectors import deliverable
from apps.versioning.models import Skill, SkillName
from apps.versioning.plugin_skills import full_name, split_typed_name

Row = TypeVar("Row", bound=AboutSkill)

MAX_DAYS = 36500


def today() -> date:
    return timezone.now().date()


def start_of(day: date) -> datetime:
    return datetime.combine(day, time(), UTC)


def days_back(days: int) -> date:
    """Return the first of the last `days` days, counting today."""
    if days < 1:
        raise Invalid("days must be 1 or more.", field="days")
    return first_day(today(), min(days, MAX_DAYS))


@dataclass(frozen=True, kw_only=True)
class UsageFilter:
    """The days from `first` to `last` inclusive, in UTC. A field that is None or empty does not filter."""

    first: date | None = None
    last: date | None = None
    agent: str = ""
    collection: str = ""
    person: str = ""
    skill: str | UUID = ""  # A plugin's name or id covers all of its skills, and PLUGIN:SKILL covers one.

    def __post_init__(self) -> None:
        if self.first and self.first > (self.last or today()):
            text = "The range starts after it ends." if self.last else "The range starts after today, in UTC."
            raise Invalid(text, field="start")

    @cached_property
    def item_name(self) -> str:
        return split_typed_name(str(self.skill))[0].lower()

    @cached_property
    def plugin_skill(self) -> str:
        return split_typed_name(str(self.skill))[1]

    @property
    def reaches_today(self) -> bool:
        return self.last is None or self.last >= today()

    @property
    def bounds_of_day(self) -> dict[str, date]:
        bounds = {"day__gte": self.first, "day__lte": None if self.reaches_today else self.last}
        return {lookup: day for lookup, day in bounds.items() if day}

    @property
    def bounds_of_time(self) -> dict[str, datetime]:
        bounds = {"at__gte": self.first, "at__lt": self.last + DAY if self.last and not self.reaches_today else None}
        return {lookup: start_of(day) for lookup, day in bounds.items() if day}


def filter_rows(
    actor: Actor, usage: UsageFilter, model: type[Row], among: Iterable[UUID] | None = None
) -> QuerySet[Row]:
    """Return the matching rows of `model`. A hidden skill or collection has none, just like an unknown one."""
    if usage.skill:
        named = SkillName.objects.filter(name=usage.item_name).values_list("skill_id", flat=True)
        only = {usage.skill} if isinstance(usage.skill, UUID) else set(named)
        among = only if among is None else only.intersection(among)
    visible = visible_skills_q(actor, among)
    if visible and model is RunningUse and among is None:
        # CASE stops PostgreSQL from making this a join, which looks up each skill's row and is three times slower.
        visible = Q(Case(When(visible, then=True), default=False))
    rows = model._default_manager.filter(visible)
    if usage.collection:
        collection = find_collection(actor, usage.collection)
        if collection is None:
            return rows.none()
        linked = Link.objects.filter(collection=collection).values("skill_id")
        rows = rows.filter(Q(skill_id__in=collection.skills.values("pk")) | Q(skill_id__in=linked))
    conditions: dict[str, object] = {}
    if usage.plugin_skill:
        conditions["plugin_skill__iexact"] = usage.plugin_skill
    if usage.agent:
        conditions["agent"] = usage.agent
    if usage.person:
        conditions["user_id"] = _get_user_id(actor, usage.person)
    if model is not RunningUse:
        conditions |= usage.bounds_of_time if model in (Use, Rating) else usage.bounds_of_day
    return rows.filter(**conditions)


def visible_skills_q(actor: Actor, among: Iterable[UUID] | None = None) -> Q:
    """Match the skills delivered to `actor`, and those they may edit in any state. `among` narrows the search."""
    actor.require(Scope.READ)
    ids = [] if actor.collection_ids == frozenset() else None if among is None else list(among)
    if ids == [] or (actor.is_admin and actor.collection_ids is None):
        return Q() if ids is None else Q(skill_id__in=ids)
    sql, arguments = _visible_skills_sql(actor)
    if ids:
        sql = f"WITH seen (id) AS ({sql}) SELECT id FROM seen WHERE id IN ({', '.join(['%s'] * len(ids))})"
        arguments = (*arguments, *(Skill._meta.pk.get_db_prep_value(pk, connection) for pk in ids))
    return Q(skill_id__in=RawSQL(sql, arguments))


@lru_cache(maxsize=256)
def _visible_skills_sql(actor: Actor) -> tuple[str, Sequence[Any]]:
    """Cache the SQL, not its result. A page needs it a dozen times, and building it costs more than running it."""
    edited = Skill.objects.filter(home__in=collections_for(actor, Role.EDITOR)).values("pk")
    return edited.union(deliverable(actor).order_by().values("skill_id"), all=True).query.sql_with_params()


def can_see_user_figures(actor: Actor, user_id: int) -> bool:
    return user_id == actor.user_id or actor.administers_site


def _get_user_id(actor: Actor, name: str) -> int:
    if name.lower() == actor.name.lower():
        return actor.require_user()
    if not actor.administers_site:
        raise Forbidden("Figures about one person are shown only to them and to site admins.", field="user")
    user_id = User.objects.filter(username__iexact=name).values_list("pk", flat=True).first()
    if user_id is None:
        raise NotFound(f"There is no user named {name}.", "USER_NOT_FOUND", field="user")
    return user_id


def skill_names(actor: Actor, containing: str, limit: int) -> list[str]:
    names = SkillName.objects.filter(visible_skills_q(actor), name=F("skill__name"), name__contains=containing.lower())
    used = filter_rows(actor, UsageFilter(), RunningUse).filter(agent=ALL_AGENTS).exclude(plugin_skill="")
    in_plugins = (full_name(*row) for row in used.values_list("skill__name", "plugin_skill"))
    matching = [name for name in in_plugins if containing.lower() in name.lower()]
    return sorted([*names.order_by("name").values_list("name", flat=True)[:limit], *matching])[:limit]


def unknown_name_error(actor: Actor, usage: UsageFilter) -> NotFound | None:
    """Return an error to show if the filter names a collection or a skill that `actor` cannot see."""
    if usage.collection and find_collection(actor, usage.collection) is None:
        return NotFound(f"There is no collection named {usage.collection} that you can see.", field="collection")
    if usage.skill and not SkillName.objects.filter(visible_skills_q(actor), name=usage.item_name).exists():
        return NotFound(f"There is no skill named {usage.skill} that you can see.", field="skill")
    return None
