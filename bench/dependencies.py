"""A first sync of a deep graph of skills against one of as many unrelated skills, and the poll that follows it."""

import asyncio
import json
import random
import resource
import shutil
import statistics
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from bench import floor
from bench.calls import Call
from bench.costs import Cost, Server
from bench.harness import Site, running_site
from bench.library import write_library
from bench.processes import cpu_seconds, wait_until_quiet
from bench.services import new_database, running_postgres
from bench.wire import connected, request

MAX_RATIO = 1.5
MAX_POLL_FLOORS = 3
_SKILLS, _DEPTH = 1000, 20
_NEEDS_EACH = 3
_TURNS = 5
# A project names one of these collections. The graph's holds only its top level.
_UNRELATED, _GRAPH = "unrelated", "top"
_BELOW = "below"


class _Sync(NamedTuple):
    seconds: float
    client_cpu: float
    server_cpu: float
    requests: int

    @property
    def cpu(self) -> float:
        return self.client_cpu + self.server_cpu


def run(scale: float) -> list[str]:
    width = max(int(_SKILLS * scale) // _DEPTH, _NEEDS_EACH)
    with (
        running_postgres() as postgres,
        floor.running_floor(postgres.url) as (floor_url, floor_pids),
        tempfile.TemporaryDirectory() as scratch,
    ):
        settings = {
            "SKILLNOTE_DATABASE_URL": new_database(postgres, "site"),
            "SKILLNOTE_DEFAULT_APPROVALS": "0",
            "SKILLNOTE_RATE_LIMITS": "off",
            "HOME": scratch,
        }
        with running_site(Path(scratch, "site"), settings=settings) as site:
            token = site.add_user("author", "read,feedback,write,admin")
            for folder in _write_skills(Path(scratch, "skills"), width):
                site.run("push", folder, "--collection", folder.name, "--create", token=token).check_returncode()
            wait_until_quiet(site.process.pid)
            pids = [*site.web_processes(), postgres.pid]
            syncs: dict[str, list[_Sync]] = {_UNRELATED: [], _GRAPH: []}
            for _ in range(_TURNS):
                for collection, measured in syncs.items():
                    measured.append(_first_sync(site, token, collection, pids, width * _DEPTH))
            polls = asyncio.run(_poll_costs(Server(site.url, pids), Server(floor_url, floor_pids), token))
    return _report(syncs, polls, width * _DEPTH)


def _write_skills(root: Path, width: int) -> list[Path]:
    """Write the same texts twice. In the graph, each skill needs a few of the level below its own."""
    unrelated = write_library(root / _UNRELATED, "skill", width * _DEPTH)
    for number in range(width * _DEPTH):
        level, place = divmod(number, width)
        folder = root / (_BELOW if level else _GRAPH) / f"node-{number}"
        source = shutil.copytree(unrelated / f"skill-{number}", folder) / "SKILL.md"
        head = f"name: node-{number}\n"
        if level < _DEPTH - 1:
            needs = (f"node-{(level + 1) * width + (place + step) % width}" for step in range(_NEEDS_EACH))
            head += f"metadata:\n  requires: {', '.join(needs)}\n"
        source.write_text(source.read_text().replace(f"name: skill-{number}\n", head, 1))
    return [root / name for name in (_UNRELATED, _GRAPH, _BELOW)]


def _first_sync(site: Site, token: str, collection: str, pids: Sequence[int], expected: int) -> _Sync:
    for name in (_UNRELATED, _GRAPH, _BELOW):  # Editing a collection drops what the server has cached of it.
        status, reply = site.call(token, "PATCH", f"/v1/collections/{name}", {"description": str(time.time())})
        if status != 200:
            raise RuntimeError(reply)
    with tempfile.TemporaryDirectory() as project:
        Path(project, ".skillnote.json").write_text(json.dumps({"collections": [collection]}))
        requests, server_cpu, client_cpu = _requests_served(site), cpu_seconds(*pids), _cpu_of_children()
        start = time.perf_counter()
        synced = site.run("sync", "--json", token=token, cwd=Path(project))
        seconds = time.perf_counter() - start
        if synced.returncode or len(json.loads(synced.stdout)["results"]) != expected:
            raise RuntimeError(f"the sync did not install {expected} skills: {synced.stderr}")
        return _Sync(
            seconds, _cpu_of_children() - client_cpu, cpu_seconds(*pids) - server_cpu, _requests_served(site) - requests
        )


def _requests_served(site: Site) -> int:
    return site.log.count("skillnote.access")


def _cpu_of_children() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


async def _poll_costs(server: Server, unit: Server, token: str) -> dict[str, float]:
    """Return what an unchanged poll of each collection costs, in F."""
    of_the_floor = Call("F", 1, lambda: request("", f"GET /{random.randrange(floor.ROWS)}"))
    calls = [await _unchanged_poll(server, token, collection) for collection in (_UNRELATED, _GRAPH)]
    floor_cost, costs = Cost(), {call.name: Cost() for call in calls}
    for _ in range(_TURNS):
        await unit.take_turn(of_the_floor, 1, floor_cost)
        for call in calls:
            await server.take_turn(call, 1, costs[call.name])
    return {name: cost.milliseconds / floor_cost.milliseconds for name, cost in costs.items()}


async def _unchanged_poll(server: Server, token: str, collection: str) -> Call:
    line = f"GET /v1/sync?collections={collection}"
    async with connected(server.url) as connection:
        etag = (await connection.ask(request(token, line), 200)).etag
    return Call(collection, MAX_POLL_FLOORS, lambda: request(token, line, If_None_Match=etag), 304)


def _report(syncs: dict[str, list[_Sync]], polls: dict[str, float], count: int) -> list[str]:
    medians = {name: _Sync(*map(statistics.median, zip(*each, strict=True))) for name, each in syncs.items()}
    headings = ("seconds", "client CPU", "server CPU", "requests", "poll in F")
    print(f"{f'first sync of {count:,} skills':<32}{''.join(f'{heading:>12}' for heading in headings)}")
    for name, label in ((_UNRELATED, "unrelated"), (_GRAPH, f"a graph, {_DEPTH} deep")):
        sync = medians[name]
        times = f"{sync.seconds:>12.2f}{sync.client_cpu:>12.2f}{sync.server_cpu:>12.2f}"
        print(f"{label:<32}{times}{sync.requests:>12}{polls[name]:>12.1f}")
    graph, unrelated = medians[_GRAPH], medians[_UNRELATED]
    ratios = {"time": graph.seconds / unrelated.seconds, "CPU time": graph.cpu / unrelated.cpu}
    print(", and ".join(f"{ratio:.2f} times the {what}" for what, ratio in ratios.items()))
    missed = [
        f"a graph's sync took {ratio:.2f} times the {what}" for what, ratio in ratios.items() if ratio > MAX_RATIO
    ]
    if graph.requests > unrelated.requests:
        missed.append(f"a graph's sync took {graph.requests} requests, against {unrelated.requests}")
    if polls[_GRAPH] > MAX_POLL_FLOORS:
        missed.append(f"a graph's unchanged poll cost {polls[_GRAPH]:.1f} F, over {MAX_POLL_FLOORS}")
    return missed
