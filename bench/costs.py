"""What each kind of request costs the server, its database and Redis, in units of the floor measured beside it."""

import asyncio
import random
import shutil
import tempfile
import time
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path

from bench import floor
from bench.calls import Call, calls, check, frequent_calls
from bench.harness import Site, running_site
from bench.large_site import Plan, build
from bench.processes import QUIET_SHARE, cpu_seconds
from bench.releases import TODAY, Release, first_release
from bench.services import copied_database, new_database, running_postgres, running_redis
from bench.wire import connected, percentile, request

_SKILLS, _USES = 10_000, 1_000_000
_AGENTS_A_SKILL = 10
_TURNS = 3
_TURN_SECONDS, _FLOOR_SECONDS = 1.0, 0.4
_LONGEST_ROUND_SECONDS = 10  # The longest interval of the worker's tasks that follow a write.


@dataclass
class Cost:
    cpu: float = 0
    times: list[float] = field(default_factory=list)

    @property
    def milliseconds(self) -> float:
        return self.cpu / len(self.times) * 1000


@dataclass
class _Row:
    call: Call
    cost: Cost = field(default_factory=Cost)
    floor: Cost = field(default_factory=Cost)
    later: float = 0  # Milliseconds of CPU for each request, spent by the worker or after the replies.

    @property
    def in_floors(self) -> float:
        return self.cost.milliseconds / self.floor.milliseconds


@dataclass(frozen=True)
class Server:
    url: str
    pids: Sequence[int]

    async def take_turn(self, call: Call, seconds: float, cost: Cost) -> None:
        async with connected(self.url) as connection:
            before, end = cpu_seconds(*self.pids), time.perf_counter() + seconds
            while time.perf_counter() < end:
                message, start = call.message(), time.perf_counter()
                reply = await connection.ask(message, call.status)
                cost.times.append(time.perf_counter() - start)
            cost.cpu += cpu_seconds(*self.pids) - before
        check(call, reply.body)


def run(scale: float) -> list[str]:
    plan, first = _plan(scale), first_release()
    measured: dict[str, list[_Row]] = {}
    with (
        running_postgres() as postgres,
        running_redis() as redis,
        floor.running_floor(postgres.url) as (url, pids),
        tempfile.TemporaryDirectory() as scratch,
    ):
        unit, built = Server(url, pids), Path(scratch, "built")
        # The first release builds the site, so that both can serve a copy of it.
        build(built, plan, {"SKILLNOTE_DATABASE_URL": new_database(postgres, "site")}, first)
        for number, (release, has_redis) in enumerate(product((first, TODAY), (False, True))):
            with copied_database(postgres, "site") as database:
                settings = {"SKILLNOTE_DATABASE_URL": database}
                if has_redis:
                    settings["SKILLNOTE_REDIS_URL"] = f"{redis.url.rpartition('/')[0]}/{number}"
                with _serving(shutil.copytree(built, Path(scratch, str(number))), release, settings) as site:
                    is_whole_table = release == TODAY and has_redis
                    rows = asyncio.run(_measure(site, plan, [postgres.pid, redis.pid], unit, is_whole_table))
            measured[f"{release.name}, {'with' if has_redis else 'no'} Redis"] = rows
        build(Path(scratch, "small"), small := _plan(scale / 10))
        with _serving(Path(scratch, "small"), TODAY, {}) as site:
            on_sqlite = asyncio.run(_measure(site, small, [], unit, is_whole_table=False))
    for title, rows in measured.items():
        _show(f"PostgreSQL, {title}", plan, rows)
    _show("SQLite, today, for which there are no targets", small, on_sqlite)
    return [
        f"{row.call.name}, {title}: over {row.call.target} F"
        for title, rows in measured.items()
        for row in rows
        if title.startswith(TODAY.name) and row.in_floors > row.call.target
    ]


def _plan(scale: float) -> Plan:
    skills = max(int(_SKILLS * scale), 100)
    return Plan(skills, int(_USES * scale), skills * _AGENTS_A_SKILL)


def _serving(folder: Path, release: Release, settings: dict[str, str]) -> AbstractContextManager[Site]:
    return running_site(folder, release.command, {**settings, "SKILLNOTE_RATE_LIMITS": "off"})


async def _measure(site: Site, plan: Plan, services: list[int], unit: Server, is_whole_table: bool) -> list[_Row]:
    """Each call takes turns with the floor, so that a machine whose speed drifts slows both alike."""
    server = Server(site.url, [*site.web_processes(), *services])
    of_the_floor = Call("F", 1, lambda: request("", f"GET /{random.randrange(floor.ROWS)}"))

    def spent_by_the_site() -> float:
        return cpu_seconds(site.process.pid, *services) - (cpu_seconds(unit.pids[-1]) if services else 0)

    rows, chosen = [], await (calls if is_whole_table else frequent_calls)(site.url, plan)
    await _until_quiet(site, 0)
    for call in chosen:
        warming, row, before = Cost(), _Row(call), spent_by_the_site()
        await server.take_turn(call, _TURN_SECONDS, warming)
        for _ in range(_TURNS):
            await unit.take_turn(of_the_floor, _FLOOR_SECONDS, row.floor)
            await server.take_turn(call, _TURN_SECONDS, row.cost)
        if call.leaves_work and is_whole_table:
            await _until_quiet(site, _LONGEST_ROUND_SECONDS)
            later = spent_by_the_site() - before - warming.cpu - row.cost.cpu
            row.later = later / (len(warming.times) + len(row.cost.times)) * 1000
        rows.append(row)
    return rows


async def _until_quiet(site: Site, seconds: float) -> None:
    """Wait until the site has been idle for `seconds`, and for at least one second."""
    idle = -1
    while idle < seconds:
        before = cpu_seconds(site.process.pid)
        await asyncio.sleep(1)
        idle = idle + 1 if cpu_seconds(site.process.pid) - before < QUIET_SHARE else -1


def _show(title: str, plan: Plan, rows: list[_Row]) -> None:
    print(f"\n{title}: {plan.skills:,} skills, {plan.uses:,} uses, {plan.agents:,} agents")
    headings = "".join(f"{heading:>8}" for heading in ("CPU ms", "F ms", "in F", "target", "p50 ms", "p99 ms"))
    print(f"{'':<36}{headings}{'requests':>10}{'later ms':>10}")
    for row in rows:
        times = f"{percentile(row.cost.times, 50):>8.1f}{percentile(row.cost.times, 99):>8.1f}"
        print(
            f"{row.call.name:<36}{row.cost.milliseconds:>8.2f}{row.floor.milliseconds:>8.2f}{row.in_floors:>8.1f}"
            f"{row.call.target:>8}{times}{len(row.cost.times):>10,}{f'{row.later:.1f}' if row.later else '':>10}"
        )
