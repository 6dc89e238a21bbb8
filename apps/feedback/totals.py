"""Adds raw uses to the totals. One process counts at a time, and marks the uses in the same transaction."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from datetime import date, datetime, timedelta
from operator import add
from typing import Any
from uuid import UUID

from django.db import transaction
from django.db.models import Count, QuerySet, Sum
from django.utils import timezone

from apps.feedback.models import (
    ALL_AGENTS,
    Agent,
    DailyUse,
    DetailedUse,
    Receipt,
    RunningUse,
    SuggestionTotal,
    Tally,
    Use,
)
from apps.feedback.reports import report_key
from apps.feedback.upserts import add_up, insert_new

DAY = timedelta(days=1)
# The column of RunningUse for each range. A range of n days is today, in UTC, and the n - 1 days before it.
RANGES = {7: "last_7_days", 30: "last_30_days", 90: "last_90_days"}
_SKILL = ("skill_id", "plugin_skill")
_RUNNING = ("last_24_hours", *RANGES.values(), "ever")
_DAILY = ("uses", "by_model", "by_user", "completed", "failed", "abandoned")
_BATCH = 5000


class _Sums:
    """Amounts added up by key, with the time of the latest."""

    def __init__(self) -> None:
        self._sums: dict[tuple[Any, ...], tuple[Sequence[int], datetime]] = {}

    def add(self, key: tuple[Any, ...], amounts: Sequence[int], at: datetime) -> None:
        if earlier := self._sums.get(key):
            amounts, at = list(map(add, amounts, earlier[0])), max(at, earlier[1])
        self._sums[key] = (amounts, at)

    def rows(self) -> Iterable[tuple[Any, ...]]:
        return ((*key, *amounts, at) for key, (amounts, at) in self._sums.items())


def first_day(today: date, days: int) -> date:
    return today - (days - 1) * DAY


def refresh_totals() -> None:
    """Count one batch of new uses, if there are any. Call it before reading totals; the worker does a backlog."""
    if _is_behind():
        _count_batch()


def count_all_uses() -> None:
    if _is_behind():
        while _count_batch() == _BATCH:
            pass


def _is_behind() -> bool:
    if Use.objects.filter(is_counted=False).exists():
        return True
    now, as_of = timezone.now(), Tally.objects.values_list("as_of", flat=True).first()
    return as_of is not None and (as_of.date() < now.date() or _leaving_last_24_hours(as_of, now).exists())


def _leaving_last_24_hours(as_of: datetime, now: datetime) -> QuerySet[Use]:
    return Use.objects.filter(at__gt=as_of - DAY, at__lte=now - DAY, is_counted=True)


@transaction.atomic
def _count_batch() -> int:
    tally, _ = Tally.objects.select_for_update().get_or_create(pk=1)
    now = max(timezone.now(), tally.as_of)
    _expire_running_totals(tally.as_of, now)
    Tally.objects.update(as_of=now)
    columns = ("pk", "key", "skill_id", "version", "user_id", "agent", "invoked_by", "outcome", "at")
    waiting = Use.objects.filter(is_counted=False).order_by("pk")
    uses = list(waiting.values_list(*columns, "plugin_skill", "suggested", "session_id", named=True)[:_BATCH])
    repeated = set(Receipt.objects.filter(pk__in=[use.key for use in uses if use.key]).values_list("pk", flat=True))
    Use.objects.filter(key__in=repeated).delete()
    new = [use for use in uses if use.key not in repeated]
    _add_to_totals(new, now)
    loaded = {_session_key(use): (use.skill_id, use.plugin_skill, use.version) for use in new if use.suggested}
    add_to_suggestion_totals("loaded", loaded)
    Use.objects.filter(pk__in=[use.pk for use in uses]).update(is_counted=True)
    return len(uses)


def _add_to_totals(uses: Sequence[Any], now: datetime) -> None:
    daily, detailed, running = _Sums(), _Sums(), _Sums()
    starts = [first_day(now.date(), days) for days in RANGES]
    for use in uses:
        skill, day = (use.skill_id, use.plugin_skill), use.at.date()
        columns = ("uses", f"by_{use.invoked_by}", use.outcome)  # Outcomes and invokers are named like their columns.
        amounts = [int(column in columns) for column in _DAILY]
        daily.add((*skill, day, use.version), amounts, use.at)
        detailed.add((*skill, day, use.version, use.agent, use.user_id), amounts, use.at)
        in_range = [int(use.at > now - DAY), *(int(day >= start) for start in starts), 1]
        for agent in (use.agent, ALL_AGENTS):
            running.add((agent, *skill), in_range, use.at)
    add_up(DailyUse, [*_SKILL, "day", "version"], [*_DAILY, "last_at"], daily.rows())
    add_up(DetailedUse, [*_SKILL, "day", "version", "agent", "user_id"], [*_DAILY, "last_at"], detailed.rows())
    add_up(RunningUse, ["agent", *_SKILL], [*_RUNNING, "last_at"], running.rows())
    insert_new(Agent, ["name"], {(use.agent,) for use in uses})


def _session_key(use: Any) -> UUID:
    """A session counts as one load, however often it uses the skill. A use without a session stands alone."""
    session = use.session_id or (use.key, use.at)
    return report_key(use.skill_id, use.plugin_skill, "loaded", use.user_id, use.agent, session)


def add_to_suggestion_totals(column: str, versions_by_key: Mapping[UUID, tuple[UUID, str, int]]) -> None:
    """Add one to `column` for each key that is new. Call this in a transaction."""
    counts = Counter(versions_by_key[key] for key in claim_receipts(versions_by_key))
    amounts = ("suggested", "loaded")
    # Write in a fixed order, so that two writers cannot deadlock.
    rows = [(*key, *(count * (name == column) for name in amounts)) for key, count in sorted(counts.items())]
    add_up(SuggestionTotal, [*_SKILL, "version"], amounts, rows)


def claim_receipts(keys: Iterable[UUID]) -> list[UUID]:
    """Write a receipt for each key, and return the keys that had none."""
    return [key for key in sorted(keys) if insert_new(Receipt, ["key"], [[key]])]


def _expire_running_totals(as_of: datetime, now: datetime) -> None:
    """Subtract from each running total the uses that have become too old for its range."""
    leaving: dict[str, Iterable[tuple[Any, ...]]] = {
        "last_24_hours": _leaving_last_24_hours(as_of, now).values_list("agent", *_SKILL).annotate(Count("pk"))
    }
    if as_of.date() < now.date():
        for days, column in RANGES.items():
            was_first, is_first = first_day(as_of.date(), days), first_day(now.date(), days)
            old = DetailedUse.objects.filter(day__gte=was_first, day__lt=is_first)
            leaving[column] = old.values_list("agent", *_SKILL).annotate(Sum("uses"))
    changes: defaultdict[tuple[str, UUID, str], dict[str, int]] = defaultdict(lambda: dict.fromkeys(_RUNNING, 0))
    for column, counts in leaving.items():
        for agent, skill_id, plugin_skill, uses in counts:
            changes[agent, skill_id, plugin_skill][column] -= uses
            changes[ALL_AGENTS, skill_id, plugin_skill][column] -= uses
    long_ago = now.replace(year=1972)  # Every one of these rows exists, and keeps its own `last_at`.
    rows = ((*key, *amounts.values(), long_ago) for key, amounts in changes.items())
    add_up(RunningUse, ["agent", *_SKILL], [*_RUNNING, "last_at"], rows)
