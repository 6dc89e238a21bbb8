"""How well search and overlap do on a tree of skills. It runs the server's ranking on an index in memory."""

import argparse
import json
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from uuid import UUID

from platformdirs import user_cache_path

from apps.search.documents import IndexReader, Match, SkillText, in_memory_reader
from apps.search.ranking import CANDIDATES, add_meaning, rank
from apps.search.similarity import Comparer, Similarity, measure_similarity
from skillnote.format.errors import FormatError
from skillnote.format.paths import is_skill_md
from skillnote.format.skill import load_files
from skillnote.format.tree import File

Skills = dict[UUID, SkillText]
Search = Callable[[str], list[Match]]


def main() -> int:
    parser = argparse.ArgumentParser("python -m bench.search_quality", description=__doc__)
    parser.add_argument("trees", nargs="+", type=Path, metavar="TREE", help="of a repeated name, the first is kept")
    parser.add_argument(
        "--tasks", type=Path, action="append", default=[], help='lines of JSON: {"task": TEXT, "relevant": [NAME, ...]}'
    )
    parser.add_argument("--embeddings", metavar="MODEL", help="also rank by meaning, as with the extra")
    parser.add_argument("--overlaps", type=int, default=0, metavar="N", help="list the N most alike pairs")
    options = parser.parse_args()
    if not (options.tasks or options.overlaps):
        parser.error("give --tasks or --overlaps")
    try:
        task_sets = {path: read_tasks(path) for path in options.tasks}
        skills = read_skills(options.trees)
    except (OSError, ValueError) as error:
        parser.error(str(error))
    shelf = in_memory_reader(skills)
    print(f"{len(skills):,} skills")
    searches: dict[str, Search] = {"words": lambda task: rank(shelf, task, CANDIDATES).matches}
    if task_sets and options.embeddings:
        searches |= searches_by_meaning(shelf, skills, options.embeddings)
    for path, tasks in task_sets.items():
        print(f"{len(tasks):,} tasks in {path}")
        names = {skill.name for skill in skills.values()}
        if absent := sum(names.isdisjoint(relevant) for _, relevant in tasks):
            print(f"{absent} tasks name no skill in these trees, and count as misses")
        for label, search in searches.items():
            started = time.process_time()
            first, five = hit_rates(search, skills, tasks)
            milliseconds = (time.process_time() - started) * 1000 / len(tasks)
            print(f"  {label:<12}Hit@1 {first:.1%}, Hit@5 {five:.1%}, {milliseconds:.1f} ms of CPU a task")
    if options.overlaps:
        pairs = overlapping(shelf, skills)
        print(f"{len(pairs):,} overlapping pairs\n{'text':>5}{'description':>13}")
        for (one, other), alike in list(pairs.items())[: options.overlaps]:
            print(f"{alike.of_content:>5.0%}{alike.of_description:>13.0%}  {one}  {other}")
    return 0


def read_tasks(path: Path) -> list[tuple[str, list[str]]]:
    tasks = []
    for number, line in enumerate(path.read_text(encoding="utf-8").split("\n"), 1):
        try:
            if line.strip():
                entry = json.loads(line)
                tasks.append((entry["task"], entry["relevant"]))
        except (KeyError, TypeError, ValueError):
            raise ValueError(f"{path}, line {number}: expected JSON with task and relevant") from None
    if not tasks:
        raise ValueError(f"{path} holds no task")
    return tasks


def read_skills(trees: Sequence[Path]) -> Skills:
    """Read every SKILL.md, including those inside another skill's folder."""
    by_name: dict[str, SkillText] = {}
    for tree in trees:
        paths = sorted(path for path in tree.rglob("*") if is_skill_md(path.name))
        if not paths:
            raise ValueError(f"{tree} holds no SKILL.md")
        for path in paths:
            try:
                skill = load_files([File.from_bytes("SKILL.md", path.read_bytes())], fallback_name=path.parent.name)
            except FormatError as error:
                print(f"left out {path}: {error}", file=sys.stderr)
            else:
                by_name.setdefault(skill.name, SkillText(skill.name, skill.description, skill.document.body))
    return {UUID(int=number): skill for number, skill in enumerate(by_name.values())}


def searches_by_meaning(shelf: IndexReader, skills: Skills, model: str) -> dict[str, Search]:
    """Return the search of a site with the extra, without its last step and with it."""
    from apps.search.encoder import Encoder, stacked

    encoder = Encoder(model, user_cache_path("skillnote", appauthor=False) / "models")
    encoded = {pk.hex: encoder.encode_skill(skill) for pk, skill in skills.items()}
    table, keys = stacked([skill.vector for skill in encoded.values()]), [(pk, pk.hex) for pk in skills]

    def search(task: str, may_rerank: bool = True) -> list[Match]:
        ranked = rank(shelf, task, CANDIDATES)
        if not ranked.can_embed:
            return ranked.matches
        query = encoder.encode(task)
        return add_meaning(
            ranked if may_rerank else replace(ranked, can_rerank=False),
            dict(zip(keys, (table @ query.vector).tolist(), strict=True)),
            lambda text_ids: {
                pk: query.coverage_by(encoded[pk].opening_signs, encoded[pk].passage_signs) for pk in text_ids
            },
            5,
        )

    return {"and cosine": lambda task: search(task, may_rerank=False), "reranked": search}


def hit_rates(search: Search, skills: Skills, tasks: Sequence[tuple[str, list[str]]]) -> tuple[float, float]:
    """Return the share of tasks with a relevant skill first, and among the first five."""
    found = [[skills[match.skill_id].name in relevant for match in search(task)[:5]] for task, relevant in tasks]
    return sum(any(hits[:1]) for hits in found) / len(found), sum(map(any, found)) / len(found)


def overlapping(shelf: IndexReader, skills: Skills) -> dict[tuple[str, ...], Similarity]:
    """Return the overlapping pairs by their two names, the most alike first."""
    comparer = Comparer(shelf)
    profiles = {pk: comparer.profile(skill) for pk, skill in skills.items()}
    pairs = {
        tuple(sorted((skills[pk].name, skills[match.skill_id].name))): measure_similarity(
            profile, profiles[match.skill_id]
        )
        for pk, profile in profiles.items()
        for match in comparer.candidates(profile)
        if match.skill_id != pk
    }
    return {
        names: alike for names, alike in sorted(pairs.items(), key=lambda pair: -pair[1].strength) if alike.is_overlap
    }


if __name__ == "__main__":
    sys.exit(main())
