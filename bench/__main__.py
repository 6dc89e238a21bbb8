import argparse
import json
import statistics
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from bench.harness import Site, running_site
from bench.library import write_library

MOST_GROWTH = 1.5
_PROBES = 5
_PROBE_SKILLS = 80
_FILL_SKILLS = 2500


def main() -> int:
    parser = argparse.ArgumentParser("make bench ARGS=", description="Time a push, its approval and a sync.")
    parser.add_argument("--skills", type=Path, help="a tree of skills to push (default: 600 made-up ones)")
    parser.add_argument("--library", type=int, default=5000, help="skills to add for the growth check")
    parser.add_argument("--database-url", default="", help="an empty PostgreSQL database (default: SQLite)")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        with running_site(folder / "site", settings={"SKILLNOTE_DATABASE_URL": options.database_url}) as site:
            bench = Bench(site, folder)
            bench.warm_up()
            small = bench.probe("small")
            bench.main_job(options.skills.resolve() if options.skills else write_library(folder / "skills", "s", 600))
            bench.fill(options.library)
            large = bench.probe("large")
    print(f"\n{'ms per skill':<16}{'new library':>14}{f'+{options.library:,} skills':>16}{'ratio':>8}")
    for step in small:
        print(f"{step:<16}{small[step]:>14.1f}{large[step]:>16.1f}{large[step] / small[step]:>8.2f}")
    if grown := [step for step in small if large[step] / small[step] > MOST_GROWTH]:
        print(f"The cost of {', '.join(grown)} grew more than {MOST_GROWTH} times with the library.")
    return int(bool(grown))


class Bench:
    def __init__(self, site: Site, folder: Path) -> None:
        self._site, self._folder = site, folder
        self._author = site.add_user("author", "read,write")
        self._admin = site.add_user("admin", "read,write,review,admin", "--admin")

    def warm_up(self) -> None:
        self._round("warm-up", write_library(self._folder / "warm-up", "warm-up", 10))

    def main_job(self, skills: Path) -> None:
        print(f"{'step':<16}{'seconds':>8}  outcomes")
        steps = self._round("team", skills)
        steps["push again"] = self._timed(self._author, "push", skills, "--collection", "team")
        steps["sync again"] = self._timed(self._author, "sync", cwd=self._folder / "project-team")
        for step, (seconds, outcomes) in steps.items():
            print(f"{step:<16}{seconds:>8.1f}  {', '.join(f'{count:,} {name}' for name, count in outcomes.items())}")

    def probe(self, label: str) -> dict[str, float]:
        """The median cost per skill of each step, over a few small collections."""
        rounds = []
        for number in range(_PROBES):
            name = f"{label}-{number}"
            rounds.append(self._round(name, write_library(self._folder / name, name, _PROBE_SKILLS)))
        return {step: statistics.median(each[step][0] for each in rounds) * 1000 / _PROBE_SKILLS for step in rounds[0]}

    def fill(self, count: int) -> None:
        self._site.call(self._admin, "POST", "/v1/collections", {"name": "filler", "required_approvals": 0})
        self._site.call(self._admin, "PUT", "/v1/collections/filler/members/author", {"role": "editor"})
        for start in range(0, count, _FILL_SKILLS):
            size = min(_FILL_SKILLS, count - start)
            skills = write_library(self._folder / f"fill-{start}", f"fill-{start}", size, median_bytes=500)
            _, outcomes = self._timed(self._author, "push", skills, "--collection", "filler")
            if outcomes["live"] != size:
                raise RuntimeError(f"the library was not filled: {outcomes}")

    def _round(self, collection: str, skills: Path) -> dict[str, tuple[float, Counter[str]]]:
        project = self._folder / f"project-{collection}"
        project.mkdir()
        (project / ".skillnote.json").write_text(json.dumps({"collections": [collection]}))
        steps = {
            "push": self._timed(self._author, "push", skills, "--collection", collection, "--create"),
            "approve": self._timed(self._admin, "review", "approve", "--all", "--collection", collection),
            "sync": self._timed(self._author, "sync", cwd=project),
        }
        if not 0 < steps["push"][1]["proposed"] == steps["approve"][1]["live"] == steps["sync"][1]["installed"]:
            raise RuntimeError(f"skills were lost on the way: {steps}")
        return steps

    def _timed(self, token: str, *arguments: str | Path, cwd: Path | None = None) -> tuple[float, Counter[str]]:
        start = time.perf_counter()
        ran = self._site.run(*arguments, "--json", token=token, cwd=cwd)
        seconds = time.perf_counter() - start
        return seconds, Counter(result["outcome"] for result in json.loads(ran.stdout)["results"])


if __name__ == "__main__":
    sys.exit(main())
