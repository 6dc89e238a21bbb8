"""`skillnote improve`: searches for a better skill on this machine, and judges it on cases that it never saw."""

import argparse
import os
from contextlib import ExitStack
from dataclasses import asdict, dataclass, replace
from difflib import unified_diff
from io import StringIO
from pathlib import Path

from skillnote.cli.evaluate import chosen_repeats, comparison_line, load_neighbours
from skillnote.client.console import CommandError, Progress, format_count, print_json, print_result, print_text, warn
from skillnote.client.files import write_file
from skillnote.evals.config import NO_MODEL, model_from_environment
from skillnote.evals.errors import EvalError, NoModel
from skillnote.evals.held_out import split_suite
from skillnote.evals.improve import DEFAULT_ROUNDS, Round, Search, SearchResult
from skillnote.evals.model import Model
from skillnote.evals.patching import PatchedSkill, editable_texts
from skillnote.evals.runner import EvalReport, Evaluation, Outcome
from skillnote.evals.suite import load_suite
from skillnote.format.find import DiskSearch, FoundSkill, find_skills
from skillnote.format.limits import Limits
from skillnote.format.paths import SKILL_MD, is_skill_md, to_disk
from skillnote.format.skill import SkillContent, load_found
from skillnote.format.tree import File
from skillnote.rounding import percent

MAX_ROUNDS = 100


@dataclass(frozen=True)
class Source:
    """A file that the search may edit, as it was at the start."""

    location: Path
    on_disk: bytes
    text: str  # As the model gets it, after any repair.


@dataclass
class Improvement:
    search: SearchResult
    diff: str
    report: EvalReport | None = None
    error: EvalError | None = None  # Why a draft has no verdict, or could not be written.
    is_written: bool = False

    @property
    def outcome(self) -> str | None:
        """The held-out cases decide, but a gain there does not excuse what the gate would hold."""
        if self.report is None or self.report.held_out is None:
            return None
        return self.report.held_out.outcome if self.report.passes else Outcome.WORSE


def improve_command(options: argparse.Namespace) -> int:
    try:
        with ExitStack() as stack:
            return _improve(options, stack)
    except EvalError as error:
        raise CommandError(error.message, error.code) from error


def _improve(options: argparse.Namespace, stack: ExitStack) -> int:
    rounds = DEFAULT_ROUNDS if options.rounds is None else options.rounds
    if not 1 <= rounds <= MAX_ROUNDS:
        raise CommandError(f"--rounds is a number from 1 to {MAX_ROUNDS}")
    limits = Limits.from_environment(os.environ)
    found = _find_skill(options.path, limits, stack)
    content = load_found(found, limits)
    sources = _read_sources(found, content)
    original = PatchedSkill(_in_memory(content, sources))
    if options.write and not sources[SKILL_MD].location.is_file():
        raise CommandError(f"--write needs a skill's folder, and {options.path} is not one")
    cases = load_suite(original.content.files, original.content.name)
    split = split_suite(cases)
    if split.shortage:
        raise CommandError(split.shortage, "TOO_FEW_CASES")
    config = model_from_environment(os.environ)
    if config is None:
        raise NoModel(NO_MODEL)
    config = replace(config, repeats=chosen_repeats(options, config.repeats))
    neighbours = load_neighbours(options.beside, [original.under_test], stack)

    if in_agent := sum(case.needs_agent for case in cases):
        warn(f"left out {format_count(in_agent, 'case')} that only a real agent can judge")
    warn(f"searching on {len(split.shown)} cases, with {len(split.held_out)} held out")
    # The search and the eval each have a run's budget, as on the server.
    searching, judging = stack.enter_context(Model(config)), stack.enter_context(Model(config))
    search = Search(original.content, split.shown, searching, neighbours, limits).run(rounds, _show_round)
    changed = _changed_texts(sources, search.skill.content)
    improvement = Improvement(search, "".join(_diff(path, sources[path].text, changed[path]) for path in changed))
    try:
        if search.kept:
            evaluation = Evaluation(search.skill.under_test, original.under_test, neighbours, config.repeats)
            improvement.report = _judge(evaluation, judging)
        if options.write and improvement.outcome == Outcome.BETTER:
            _write(sources, changed)
            improvement.is_written = True
    except EvalError as error:
        improvement.error = error  # The draft is still printed.
        warn(error.message)
    _report(improvement, [searching, judging], options)
    return int(improvement.outcome != Outcome.BETTER or bool(improvement.error))


def _find_skill(path: str, limits: Limits, stack: ExitStack) -> FoundSkill:
    everything = stack.enter_context(find_skills([path], limits, DiskSearch(plugins=True)))
    if len(everything) != 1:
        raise CommandError(f"{path} holds {len(everything)} skills; name one")
    found = everything[0]
    if found.is_plugin and not found.error and not any(is_skill_md(file.path) for file in found.files):
        raise CommandError(f"{path} is a plugin; name the folder of one of its skills", "NOT_A_SKILL")
    return replace(found, is_plugin=False)


def _read_sources(found: FoundSkill, content: SkillContent) -> dict[str, Source]:
    as_written = {SKILL_MD if is_skill_md(file.path) else file.path: file for file in found.files}
    repaired = {file.path: file for file in content.files}
    sources = {}
    for path in editable_texts(content.files):
        location = Path(to_disk(found.path), to_disk(as_written[path].path)).resolve()
        sources[path] = Source(location, as_written[path].read(), repaired[path].read().decode())
    return sources


def _in_memory(content: SkillContent, sources: dict[str, Source]) -> SkillContent:
    """Files are read on demand, so an edit that their author makes meanwhile would otherwise pass for the model's."""
    held = {path: File.from_bytes(path, source.text.encode()) for path, source in sources.items()}
    return replace(content, files=tuple(held.get(file.path, file) for file in content.files))


def _show_round(finished: Round) -> None:
    warn(f"{finished.method}: {finished.fate}, {percent(finished.score)} so far. {finished.detail}")


def _judge(evaluation: Evaluation, model: Model) -> EvalReport:
    progress = Progress("measured", evaluation.case_count)
    list(evaluation.attempts(model, lambda done: progress.advance(min(done, 1))))
    progress.advance()
    return evaluation.report()


def _changed_texts(sources: dict[str, Source], content: SkillContent) -> dict[str, str]:
    texts = {file.path: file.read().decode() for file in content.files if file.path in sources}
    return {path: text for path, text in texts.items() if text != sources[path].text}


def _diff(path: str, old: str, new: str) -> str:
    old_lines, new_lines = (StringIO(text, newline="\n").readlines() for text in (old, new))
    lines = unified_diff(old_lines, new_lines, f"a/{path}", f"b/{path}")
    return "".join(line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n" for line in lines)


def _write(sources: dict[str, Source], changed: dict[str, str]) -> None:
    for path in changed:
        location = sources[path].location
        if not location.is_file() or location.read_bytes() != sources[path].on_disk:
            raise EvalError(f"Nothing was written, because {path} was changed during the search.")
    for path, text in changed.items():
        write_file(sources[path].location, text.encode())


def _report(improvement: Improvement, models: list[Model], options: argparse.Namespace) -> None:
    name = models[0].config.name
    sent, received = sum(model.input_tokens for model in models), sum(model.output_tokens for model in models)
    if options.json:
        print_json({"model": name, "input_tokens": sent, "output_tokens": received, **_as_json(improvement)})
        return
    if improvement.diff:
        print_text(improvement.diff)
    print_result(improvement.search.account)
    if (report := improvement.report) and report.held_out:
        print_result(comparison_line("On the whole suite", report.gate))
        print_result(comparison_line(f"On the {report.held_out.cases} held-out cases", report.held_out))
        print_result(_conclusion(improvement))
    print_result(f"{name}: {sent:,} tokens in, {received:,} out")


def _conclusion(improvement: Improvement) -> str:
    if improvement.outcome != Outcome.BETTER:
        return "The draft is not shown to be better. No file was changed."
    if improvement.is_written:
        return "The draft is better, and was written. A model wrote it, so read it before you push."
    return "The draft is better. No file was changed."


def _as_json(improvement: Improvement) -> dict[str, object]:
    search, report, error = improvement.search, improvement.report, improvement.error
    comparisons = {"held_out": report and report.held_out, "gate": report and report.gate, "shown": search.shown}
    return {
        "outcome": improvement.outcome,
        "message": search.account,
        "diff": improvement.diff,
        "written": improvement.is_written,
        **{key: asdict(comparison) if comparison else None for key, comparison in comparisons.items()},
        "rounds": [asdict(finished) for finished in search.rounds],
        "cases": [asdict(row) for row in report.rows] if report else [],
        "error": {"code": error.code, "message": error.message} if error else None,
    }
