"""`skillnote eval`: runs a skill's eval suite on this machine, with no server."""

import argparse
import os
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path, PurePath
from statistics import fmean

from skillnote.client.console import (
    CommandError,
    Progress,
    format_count,
    log_text,
    print_json,
    print_line,
    print_result,
    print_table,
    warn,
)
from skillnote.evals.attempts import SkillUnderTest
from skillnote.evals.config import MAX_REPEATS, NO_MODEL, ModelConfig, model_from_environment
from skillnote.evals.errors import EvalError, NeedsAgent, NoModel
from skillnote.evals.layouts import JUDGE
from skillnote.evals.lint import likely_mistakes
from skillnote.evals.model import Model
from skillnote.evals.runner import (
    ARM_NAMES,
    Arm,
    CaseAttempt,
    Comparison,
    EvalReport,
    Evaluation,
    format_points,
)
from skillnote.evals.suite import SUITE_PATH, Task, load_suite, read_document
from skillnote.format.find import DiskSearch, find_skills
from skillnote.format.limits import Limits
from skillnote.format.manifest import MANIFEST_PATHS
from skillnote.format.paths import SKILL_MD
from skillnote.format.skill import load_found
from skillnote.rounding import percent


def check_options(options: argparse.Namespace) -> None:
    """Refuse an option that would have no effect."""
    for name in ("change", "waiting", "model", "timeout", "transcripts", "url"):
        if getattr(options, name) is not None and not options.agent:
            raise CommandError(f"--{name} needs --agent")
    if options.path is None and not (options.change or options.waiting):
        raise CommandError("name the change or the collection")
    if options.path is None and (options.check or options.against):
        raise CommandError("--check and --against need a PATH; a change is compared with what is live")
    if options.path is not None and options.url:
        raise CommandError("--url needs --change or --waiting")


def eval_command(options: argparse.Namespace) -> int:
    try:
        with ExitStack() as stack:
            if options.check:
                return _check(options, stack)
            config = model_from_environment(os.environ)
            if config is None:
                raise NoModel(NO_MODEL)
            return _evaluate(options, config, stack)
    except EvalError as error:
        raise CommandError(error.message, error.code) from error


def _check(options: argparse.Namespace, stack: ExitStack) -> int:
    skill = load_one_skill(options.path, stack)
    files = {file.path: file for file in skill.files}
    if SUITE_PATH in files:
        for mistake in likely_mistakes(read_document(files[SUITE_PATH]), files, skill.name):
            warn(str(mistake))
    loaded = load_suite(skill.files, skill.name)
    cases = sum(isinstance(case, Task) for case in loaded)
    if in_agent := sum(case.needs_agent for case in loaded):
        warn(f"only --agent can judge {in_agent} of the cases")
    if options.json:
        print_json({"cases": cases, "triggers": len(loaded) - cases})
    else:
        print_line(f"{format_count(cases, 'case')}, {format_count(len(loaded) - cases, 'trigger')}")
    return 0


def _evaluate(options: argparse.Namespace, config: ModelConfig, stack: ExitStack) -> int:
    repeats = chosen_repeats(options, config.repeats)
    candidate = load_one_skill(options.path, stack)
    live = load_one_skill(options.against, stack) if options.against else None
    if candidate.is_plugin or (live and live.is_plugin):
        raise NeedsAgent("Only a real agent can run a plugin. Add --agent, or name one of its skills.")
    evaluation = Evaluation(candidate, live, load_neighbours(options.beside, [candidate, live], stack), repeats)
    progress = Progress("measured", evaluation.case_count)
    with Model(config) as model:
        results = list(evaluation.attempts(model, lambda done: progress.advance(min(done, 1))))
    progress.advance()
    report = evaluation.report()
    if options.json:
        tokens = {"input_tokens": model.input_tokens, "output_tokens": model.output_tokens}
        print_json({"model": config.name, **tokens, **report_as_json(report, results)})
    else:
        print_report(report, results)
        print_line(f"{config.name}: {model.input_tokens:,} tokens in, {model.output_tokens:,} out")
    return int(not report.passes)


def chosen_repeats(options: argparse.Namespace, default: int) -> int:
    repeats = default if options.repeats is None else int(options.repeats)
    if not 1 <= repeats <= MAX_REPEATS:
        raise CommandError(f"--repeats is a number from 1 to {MAX_REPEATS}")
    return repeats


def load_neighbours(paths: list[str], subjects: list[SkillUnderTest | None], stack: ExitStack) -> dict[str, str]:
    own_names = {subject.name for subject in subjects if subject}
    return {skill.name: skill.description for skill in _skills(paths, stack) if skill.name not in own_names}


def _skills(paths: list[str], stack: ExitStack, plugins: bool = False) -> list[SkillUnderTest]:
    limits = Limits.from_environment(os.environ)
    found = stack.enter_context(find_skills(paths, limits, DiskSearch(plugins=plugins))) if paths else []
    return [SkillUnderTest.from_content(load_found(each, limits)) for each in found]


def _is_plugin(path: str) -> bool:
    folder = Path(path)
    return not (folder / SKILL_MD).exists() and any((folder / manifest).exists() for manifest in MANIFEST_PATHS)


def load_one_skill(path: str, stack: ExitStack, is_plugin: bool = False) -> SkillUnderTest:
    """A plugin is taken whole if it has a suite of its own, or if `is_plugin` says that it is compared with one."""
    if PurePath(path).parts[-2:] == PurePath(SUITE_PATH).parts:
        path = str(PurePath(path).parents[1])
    skills = _skills([path], stack, plugins=is_plugin or (_is_plugin(path) and Path(path, SUITE_PATH).exists()))
    if len(skills) != 1:
        whole = f", or give the plugin its own {SUITE_PATH}" if _is_plugin(path) else ""
        raise CommandError(f"{path} holds {len(skills)} skills; name one{whole}")
    return skills[0]


def report_as_json(report: EvalReport, results: list[CaseAttempt]) -> dict[str, object]:
    """Return the result under the names that the server's API gives a run."""
    fields = asdict(report)
    return {
        "outcome": report.gate.outcome,
        **{key: fields[key] for key in ("gate", "added", "over_no_skill", "left_out")},
        "error": report.suite_fault or None,
        "cases": fields["rows"],
        "transcripts": [
            {"case": result.case.key, "arm": result.arm, "repeat": result.repeat, "score": result.attempt.score}
            | asdict(result.attempt)
            for result in results
        ],
    }


def print_report(report: EvalReport, results: list[CaseAttempt]) -> None:
    arms = [arm for arm in Arm if arm in report.rows[0].scores]
    table = [["", *(ARM_NAMES[arm] for arm in arms), ""]]
    for row in report.rows:
        label = row.label if row.counts else f"{row.label} (added)"
        scores = (percent(fmean(row.scores[arm])) for arm in arms)
        table.append([log_text(label), *scores, log_text(" ".join(row.prompt.split())[:60])])
    print_table(table)
    if misses := missed_assertions(results):
        print_result("The candidate missed, at least once:", *misses)
    if any(mark.type == JUDGE for result in results for mark in result.attempt.marks):
        print_line("These scores include a model's opinion.")
    for line in comparison_lines(report):
        print_result(line)


def missed_assertions(results: list[CaseAttempt]) -> list[str]:
    misses: dict[str, str] = {}
    for result in results:
        for mark in result.attempt.marks:
            if result.arm is Arm.CANDIDATE and not mark.passed:
                miss = f"{result.case.label}: {_kind(mark.type)} {mark.value[:200]}".strip()
                misses.setdefault(miss, f"{miss} ({mark.detail[:200]})" if mark.detail else miss)
    return list(misses.values())


def _kind(assertion_type: str) -> str:
    return "in a model's opinion," if assertion_type == JUDGE else assertion_type


def comparison_lines(report: EvalReport) -> list[str]:
    against = "what is live" if report.baseline == Arm.LIVE else "no skill"
    lines = [comparison_line(f"Against {against}", report.gate)]
    if report.added:
        lines.append(comparison_line("On the added cases", report.added))
    if report.left_out:
        lines.append(f"Not run: {format_count(report.left_out, 'case')} that only --agent can judge.")
    if report.suite_fault:
        lines.append(report.suite_fault)
    return lines


def comparison_line(heading: str, comparison: Comparison) -> str:
    scores = f"{percent(comparison.baseline)} to {percent(comparison.candidate)}"
    return f"{heading}: {comparison.outcome}, {scores}, {format_points(comparison)}"
