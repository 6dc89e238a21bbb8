"""Reads usage figures, each from the smallest table of totals that has it, and recent activity, from raw reports.

Call `totals.refresh_totals` first, or uses from the last few seconds may be missing.
"""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, fields, replace
from datetime import date, datetime, timedelta
from typing import Any, NamedTuple
from uuid import UUID

from django.db.models import Count, Exists, F, Max, OuterRef, Q, QuerySet, Sum, TextField, Window
from django.db.models.functions import Concat
from django.utils import timezone

from apps.access.selectors import collection_names
from apps.accounts.models import User
from apps.core.actor import Actor
from apps.feedback.models import ALL_AGENTS, Agent, Comment, DailyUse, DetailedUse, RunningUse, Task, Use
from apps.feedback.selectors.filters import (
    UsageFilter,
    can_see_user_figures,
    days_back,
    filter_rows,
    start_of,
    today,
    visible_skills_q,
)
from apps.feedback.totals import DAY, RANGES
from apps.versioning.plugin_skills import full_name
from skillnote.rounding import round_half_up

_MAX_EMPTY_START = 366 * DAY
# The newest sessions are sought among this many uses, so that listing them does not read all of the range.
_MAX_USES_SEARCHED = 5000
_NAME = ("skill__name", "plugin_skill")


class UsageSummary(NamedTuple):
    total_calls: int
    unique_skills: int
    unique_agents: int
    calls_today: int  # In the last 24 hours, whatever the range.
    most_called_skill: str | None


class SkillUses(NamedTuple):
    id: UUID
    name: str
    uses: int
    last_at: datetime


@dataclass(frozen=True)
class UseCounts:
    uses: int = 0
    by_model: int = 0
    by_user: int = 0
    completed: int = 0
    failed: int = 0
    abandoned: int = 0

    @property
    def ended(self) -> int:
        return self.completed + self.failed + self.abandoned

    @property
    def completed_share(self) -> float | None:
        """Return the share unrounded, so that a page with fewer digits than `success_rate` rounds only once."""
        return self.completed / self.ended if self.ended else None

    @property
    def success_rate(self) -> float | None:
        """Return the percentage completed, among the uses whose outcome is known."""
        return round_half_up(100 * self.completed / self.ended, 1) if self.ended else None


SUMS_OF_COUNTS = [Sum(field.name) for field in fields(UseCounts)]


def _running_use_column(usage: UsageFilter) -> str | None:
    if usage.person or not usage.reaches_today:
        return None
    return {days_back(days): column for days, column in RANGES.items()}.get(usage.first) if usage.first else "ever"


def _daily_rows(actor: Actor, usage: UsageFilter, among: Iterable[UUID] | None = None) -> QuerySet[Any]:
    return filter_rows(actor, usage, DetailedUse if usage.agent or usage.person else DailyUse, among)


def _totals(actor: Actor, usage: UsageFilter, among: Iterable[UUID] | None = None) -> QuerySet[Any]:
    """Return rows whose `amount` adds up to the uses that match the filter."""
    if column := _running_use_column(usage):
        rows = filter_rows(actor, usage, RunningUse, among).filter(agent=usage.agent)
        return rows.annotate(amount=F(column)).filter(amount__gt=0)
    days: QuerySet[Any] = _daily_rows(actor, usage, among).annotate(amount=F("uses"))
    return days


def _totals_by_agent(actor: Actor, usage: UsageFilter, among: Iterable[UUID] | None = None) -> QuerySet[Any]:
    if column := _running_use_column(usage):
        rows = filter_rows(actor, usage, RunningUse, among).exclude(agent=ALL_AGENTS)
        return rows.annotate(amount=F(column)).filter(amount__gt=0)
    return filter_rows(actor, usage, DetailedUse, among).annotate(amount=F("uses"))


def summary(actor: Actor, usage: UsageFilter) -> UsageSummary:
    rows = _totals(actor, usage)
    if _running_use_column(usage):
        # Each skill has one row here, and every range of `RunningUse` includes the last 24 hours.
        over_all = (Window(Sum("amount")), Window(Count("pk")), Window(Sum("last_24_hours")))
        top = rows.order_by("-amount", *_NAME).values_list("skill_id", *_NAME, *over_all).first()
        if top is None:
            return UsageSummary(0, 0, 0, 0, None)
        skill_id, name, plugin_skill, uses, skill_count, last_24_hours = top
        agent_count = _count_agents(actor, usage, skill_id)
        return UsageSummary(int(uses), skill_count, agent_count, int(last_24_hours), full_name(name, plugin_skill))
    skills, agents = by_skill(actor, usage), by_agent(actor, usage)
    ever = replace(usage, first=None, last=None)
    if usage.person:
        last_24_hours = filter_rows(actor, ever, Use).filter(at__gt=timezone.now() - DAY, is_counted=True).count()
    else:
        last_24_hours = _totals(actor, ever).aggregate(uses=Sum("last_24_hours"))["uses"] or 0
    most_used = skills[0].name if skills else None
    return UsageSummary(sum(skill.uses for skill in skills), len(skills), len(agents), last_24_hours, most_used)


def _count_agents(actor: Actor, usage: UsageFilter, most_used: UUID) -> int:
    """Most agents have used the top skill, so search the other skills only for the remaining agents."""
    of_agent = _totals_by_agent(actor, usage, [most_used]).filter(agent=OuterRef("pk"))
    agents = Agent.objects.filter(pk=usage.agent) if usage.agent else Agent.objects.all()
    have_used = dict(agents.values_list("pk", Exists(of_agent)))
    count = sum(have_used.values())
    if rest := [name for name, has_used in have_used.items() if not has_used]:
        count += _totals_by_agent(actor, usage).filter(agent__in=rest).values("agent").distinct().count()
    return count


def by_skill(actor: Actor, usage: UsageFilter, limit: int | None = None) -> list[SkillUses]:
    """Return the uses of each skill, the most used first. Each of a plugin's skills has a row of its own."""
    rows = _totals(actor, usage).values_list("skill_id", *_NAME).annotate(total=Sum("amount"), at=Max("last_at"))
    top = rows.order_by("-total", *_NAME)[:limit]
    return [SkillUses(pk, full_name(name, plugin_skill), *figures) for pk, name, plugin_skill, *figures in top]


def use_counts(actor: Actor, usage: UsageFilter, skill_ids: Iterable[UUID] | None = None) -> Counter[tuple[UUID, str]]:
    """Return the uses by skill id and `plugin_skill`."""
    rows = _totals(actor, usage, skill_ids).values_list("skill_id", "plugin_skill").annotate(Sum("amount"))
    return Counter({(pk, plugin_skill): uses for pk, plugin_skill, uses in rows})


def was_ever_used(skill: OuterRef) -> Exists:
    """Return a filter for a query of skills whose figures the caller may see."""
    return Exists(RunningUse.objects.filter(skill=skill, agent=ALL_AGENTS, ever__gt=0))


def by_agent(actor: Actor, usage: UsageFilter) -> list[tuple[str, int]]:
    rows = _totals_by_agent(actor, usage).values_list("agent").annotate(total=Sum("amount"))
    return list(rows.order_by("-total", "agent"))


def by_collection(actor: Actor, usage: UsageFilter) -> list[tuple[str, int]]:
    """Count each skill's uses in every collection that holds it now and that `actor` can see."""
    rows, names = _totals(actor, usage), collection_names(actor)
    uses: Counter[str] = Counter()
    for column in ("skill__home_id", "skill__links__collection_id"):
        uses.update({names[pk]: count for pk, count in rows.values_list(column).annotate(Sum("amount")) if pk in names})
    return sorted(uses.items(), key=lambda entry: (-entry[1], entry[0]))


def timeline(actor: Actor, usage: UsageFilter) -> list[tuple[date, int]]:
    """Return the uses of every day. A range over a year long starts a year before its end, or at an earlier use."""
    uses = dict(_daily_rows(actor, usage).values_list("day").annotate(Sum("uses")))
    last = min(usage.last or today(), today())
    first = min(uses, default=last)
    if usage.first:
        first = min(first, usage.first if last - usage.first <= _MAX_EMPTY_START else last - _MAX_EMPTY_START)
    return [(day, uses.get(day, 0)) for day in (first + n * DAY for n in range((last - first).days + 1))]


def counts_by_name(actor: Actor, usage: UsageFilter, among: Iterable[UUID] | None = None) -> dict[str, UseCounts]:
    rows = _daily_rows(actor, usage, among).values_list(*_NAME).annotate(*SUMS_OF_COUNTS)
    return {full_name(name, plugin_skill): UseCounts(*sums) for name, plugin_skill, *sums in rows}


def counts_by_version(actor: Actor, usage: UsageFilter) -> dict[int, UseCounts]:
    rows = _daily_rows(actor, usage).values_list("version").annotate(*SUMS_OF_COUNTS)
    return {version: UseCounts(*sums) for version, *sums in rows}


def counts_where_failed(actor: Actor, usage: UsageFilter) -> dict[UUID, UseCounts]:
    """Return the counts for the latest version of each skill that failed at least once."""
    failed = set(DailyUse.objects.filter(failed__gt=0, **usage.bounds_of_day).values_list("skill_id", flat=True))
    rows = _daily_rows(actor, usage, failed).filter(version=F("skill__publication__version__number"))
    return {pk: UseCounts(*sums) for pk, *sums in rows.values_list("skill_id").annotate(*SUMS_OF_COUNTS)}


class AgentUses(NamedTuple):
    last_used_at: datetime
    calls_24h: int
    calls_7d: int


def own_uses_by_agent(actor: Actor) -> dict[str, AgentUses]:
    own = UsageFilter(person=actor.name)
    raw = filter_rows(actor, own, Use).filter(at__gt=timezone.now() - DAY, is_counted=True)
    last_24_hours = dict(raw.values_list("agent").annotate(Count("pk")))
    week = Sum("uses", filter=Q(day__gte=days_back(7)), default=0)
    rows = _daily_rows(actor, own).values_list("agent").annotate(at=Max("last_at"), week=week)
    return {agent: AgentUses(at, last_24_hours.get(agent, 0), uses) for agent, at, uses in rows}


class RecentUse(NamedTuple):
    at: datetime
    skill: str
    version: int
    agent: str
    outcome: str
    person: str


class Session(NamedTuple):
    session_id: str
    agent_name: str
    session_name: str
    call_count: int
    skill_count: int
    last_used: datetime


def recent_uses(actor: Actor, usage: UsageFilter, limit: int) -> list[RecentUse]:
    """Return the latest uses. The person is named only to themselves and to site admins."""
    newest = filter_rows(actor, usage, Use).select_related("skill").order_by("-at", "-pk")
    # Checking a reader's grants makes the database sort the whole range, so try short ranges first.
    end = max(usage.bounds_of_time.get("at__lt") or timezone.now(), start_of(date.min + 2 * DAY))
    for rows in (newest.filter(at__gte=end - timedelta(hours=1)), newest.filter(at__gte=end - 2 * DAY), newest):
        if len(uses := list(rows[:limit])) == limit:
            break
    shown = {use.user_id for use in uses if can_see_user_figures(actor, use.user_id)}
    people = dict(User.objects.filter(pk__in=shown).values_list("pk", "username"))
    return [
        RecentUse(use.at, use.skill_name, use.version, use.agent, use.outcome, people.get(use.user_id, ""))
        for use in uses
    ]


def recent_sessions(actor: Actor, usage: UsageFilter, limit: int) -> list[Session]:
    """Return the actor's own sessions, or everyone's for a site admin."""
    usage = usage if actor.administers_site else replace(usage, person=usage.person or actor.name)
    uses = filter_rows(actor, usage, Use).exclude(session_id="")
    newest = uses.order_by("-at").values_list("user_id", "session_id")[:_MAX_USES_SEARCHED]
    latest = list(dict.fromkeys(newest))[:limit]
    skill = Concat("skill_id", "plugin_skill", output_field=TextField())
    rows = (
        uses.filter(user_id__in={user for user, _ in latest}, session_id__in={session for _, session in latest})
        .values_list("user_id", "session_id", "agent")
        .annotate(Max("session_name"), Count("pk"), skills=Count(skill, distinct=True), last=Max("at"))
    )
    return [Session(*row[1:]) for row in rows.order_by("-last")[:limit]]


def recent_tasks(actor: Actor, usage: UsageFilter, limit: int) -> list[Task]:
    """Return the tasks of the actor's own agents. A filter by skill, collection or another person matches none."""
    if usage.skill or usage.collection or usage.person not in ("", actor.name):
        return []
    tasks = Task.objects.filter(user_id=actor.require_user(), **usage.bounds_of_time)
    return list((tasks.filter(agent=usage.agent) if usage.agent else tasks).order_by("-at")[:limit])


def own_agent_comments(actor: Actor, usage: UsageFilter, limit: int) -> list[Comment]:
    comments = Comment.objects.filter(visible_skills_q(actor), user_id=actor.require_user()).exclude(kind="")
    if usage.first:
        comments = comments.filter(created_at__gte=start_of(usage.first))
    return list(comments.select_related("skill").order_by("-created_at")[:limit])
