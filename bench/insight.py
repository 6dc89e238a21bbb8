"""The 30-day summary as events grow tenfold, and search as skills do, over HTTP as a reader who is no admin."""

import json
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import ExitStack
from os import environ
from pathlib import Path
from typing import Any
from urllib.parse import quote

from bench.harness import Site, running_site
from bench.topical_text import Language

_SKILLS, _EVENTS = 10_000, 1_000_000
_MOST_FOR_SUMMARY, _MOST_FOR_SEARCH = 2, 3
_ROUNDS = 40
_SUMMARY = "/v1/analytics/summary?days=30"


def run(scale: float) -> list[str]:
    skills, events = max(int(_SKILLS * scale), 100), max(int(_EVENTS * scale), 100)
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as stack:
        small, quiet, busy = (Path(scratch, name) for name in ("small", "quiet", "busy"))
        tokens = {small: _fill(small, skills // 10, 0), quiet: _fill(quiet, skills, events // 10)}
        shutil.copytree(quiet, busy)
        tokens[busy] = _fill(busy, 0, events - events // 10)
        readers = {folder: (stack.enter_context(running_site(folder)), token) for folder, token in tokens.items()}
        counted = [_get(*readers[folder], _SUMMARY)["total_calls"] for folder in (quiet, busy)]
        if counted != [events // 10, events]:
            raise RuntimeError(f"the summaries count {counted} uses")

        language = Language()
        tasks = [language.text(topic % (skills // 10), 25) for topic in range(_ROUNDS)]
        searches = {
            "a task": tasks,
            "three letters": [language.subject(topic)[0][:3] for topic in range(_ROUNDS)],
            "a typo": [f"{language.subject(topic % (skills // 10))[0]}q " for topic in range(_ROUNDS)],
        }
        rows = [
            (
                "30-day summary, by events",
                _MOST_FOR_SUMMARY,
                _in_turns(readers[quiet], readers[busy], [_SUMMARY] * _ROUNDS),
            )
        ]
        for kind, queries in searches.items():
            paths = [f"/v1/search?q={quote(query)}" for query in queries]
            rows.append(
                (f"search for {kind}, by skills", _MOST_FOR_SEARCH, _in_turns(readers[small], readers[quiet], paths))
            )

    print(f"{f'{skills:,} skills, {events:,} events':<40}{'ms, a tenth':>12}{'ms, all':>10}{'ratio':>8}{'most':>6}")
    for name, most, (tenth, whole) in rows:
        print(f"{name:<40}{tenth:>12.1f}{whole:>10.1f}{whole / tenth:>8.2f}{most:>6}")
    return [f"{name} grew more than {most} times" for name, most, (tenth, whole) in rows if whole > most * tenth]


def _fill(folder: Path, skills: int, events: int) -> str:
    """Give the reader's token. It takes a process of its own, since Django's settings name one database."""
    environment = {name: value for name, value in environ.items() if not name.startswith(("SKILLNOTE_", "DJANGO_"))}
    environment |= {"SKILLNOTE_DATA_DIR": str(folder / "data"), "DJANGO_SETTINGS_MODULE": "skillnote.settings"}
    code = f"import django; django.setup(); from bench.insight_data import fill; fill({skills}, {events})"
    ran = subprocess.run(
        [sys.executable, "-c", code], env=environment, cwd=Path(__file__).parents[1], stdout=subprocess.PIPE, check=True
    )
    return str(json.loads(ran.stdout.splitlines()[-1]))


def _get(site: Site, token: str, path: str) -> Any:
    status, reply = site.call(token, "GET", path)
    if status != 200 or not reply:
        raise RuntimeError(f"{path} answered {status}: {reply}")
    return reply


def _in_turns(tenth: tuple[Site, str], whole: tuple[Site, str], paths: Sequence[str]) -> tuple[float, float]:
    """The median milliseconds of each. In turns, so that a machine whose speed drifts slows both alike."""

    def timed(reader: tuple[Site, str], path: str) -> float:
        start = time.perf_counter()
        _get(*reader, path)
        return (time.perf_counter() - start) * 1000

    times = [(timed(tenth, path), timed(whole, path)) for path in paths]
    return statistics.median(first for first, _ in times), statistics.median(second for _, second in times)
