"""`skillnote eval --agent`: runs a skill's eval suite in a real agent, on this machine."""

import argparse
import os
import signal
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import asdict, dataclass
from pathlib import Path

import platformdirs

from skillnote.cli.evaluate import chosen_repeats, load_neighbours, load_one_skill, print_report, report_as_json
from skillnote.client.agents import AGENTS, resolve_agent_alias
from skillnote.client.console import CommandError, format_count, print_json, print_line, print_table, warn
from skillnote.client.files import config_folder, private_folder
from skillnote.evals.agents.figures import ArmFigures, arm_figures
from skillnote.evals.agents.progress import SavedRun, saved_run
from skillnote.evals.agents.runner import EVAL_AGENTS, AgentRunner, check_agent
from skillnote.evals.attempts import SkillUnderTest
from skillnote.evals.config import NO_MODEL, model_from_environment, repeats_from_environment
from skillnote.evals.errors import EvalError, NoModel
from skillnote.evals.layouts import JUDGE
from skillnote.evals.matching import Matcher
from skillnote.evals.model import Model
from skillnote.evals.runner import ARM_NAMES, Arm, CaseAttempt, EvalReport, Evaluation
from skillnote.rounding import percent

DEFAULT_SECONDS = 300
_MAX_SECONDS = 24 * 3600


@dataclass(frozen=True)
class AgentResult:
    agent: str  # With its version.
    report: EvalReport
    attempts: list[CaseAttempt]
    arms: list[ArmFigures]
    folder: Path

    def as_json(self) -> dict[str, object]:
        figures = {"agent": self.agent, "arms": [asdict(arm) for arm in self.arms], "folder": str(self.folder)}
        return figures | report_as_json(self.report, self.attempts)

    def print(self) -> None:
        print_report(self.report, self.attempts)
        table = [["Each attempt", "Turns", "Tokens", "Seconds"]]
        for arm in self.arms:
            table.append([ARM_NAMES[Arm(arm.name)], f"{arm.turns:.1f}", f"{arm.tokens:,}", f"{arm.seconds:.1f}"])
        print_table(table)
        print_line(f"{self.agent}. The transcripts are in {self.folder}")


def agent_command(options: argparse.Namespace) -> int:
    try:
        with ExitStack() as stack:
            candidate = load_one_skill(options.path, stack)
            live = load_one_skill(options.against, stack, candidate.is_plugin) if options.against else None
            result = AgentEval(options).measure(candidate, live)
    except EvalError as error:
        raise CommandError(error.message, error.code) from error
    if options.json:
        print_json(result.as_json())
    else:
        result.print()
    return int(not result.report.passes)


class AgentEval:
    """An agent that is known to work, with the command's options."""

    def __init__(self, options: argparse.Namespace) -> None:
        name = resolve_agent_alias(options.agent.strip().lower())
        if name not in EVAL_AGENTS:
            raise CommandError(f"--agent is {' or '.join(EVAL_AGENTS)}, not {options.agent}")
        self._options = options
        self._seconds = DEFAULT_SECONDS if options.timeout is None else options.timeout
        if not 1 <= self._seconds <= _MAX_SECONDS:
            raise CommandError(f"--timeout is a number of seconds from 1 to {_MAX_SECONDS}")
        self._repeats = chosen_repeats(options, repeats_from_environment(os.environ))
        self._transcripts = Path(options.transcripts).absolute() if options.transcripts else private_folder("evals")
        self.agent = EVAL_AGENTS[name](options.model)
        self._version = check_agent(self.agent)
        # The agent is in a session of its own, so it would outlive a cancelled job or a closed terminal.
        for number in (signal.SIGTERM, signal.SIGHUP):
            if signal.getsignal(number) is signal.SIG_DFL:
                signal.signal(number, signal.default_int_handler)

    def measure(self, candidate: SkillUnderTest, live: SkillUnderTest | None) -> AgentResult:
        with ExitStack() as stack:
            neighbours = load_neighbours(self._options.beside, [candidate, live], stack)
            evaluation = Evaluation(candidate, live, neighbours, self._repeats, in_agent=True)
            matcher, judge = stack.enter_context(closing(Matcher())), _open_judge(evaluation, stack)
            private = list(self._private_paths())
            runner = AgentRunner(self.agent, self._version, self._seconds, private, neighbours, matcher, judge)
            run = stack.enter_context(saved_run(self._transcripts, runner, candidate, live))
            warn(f"this runs the code of {candidate.name} and of its suite on this machine, in a sandbox")
            attempts = _make_attempts(evaluation, run)
            report, agent = evaluation.report(), f"{self.agent.title} {self._version}"
            result = AgentResult(agent, report, attempts, arm_figures(report, attempts), run.folder)
            run.finish(result.as_json())
        return result

    def _private_paths(self) -> Iterator[Path]:
        """Yield the places that hold secrets, or a copy of the suite with its answers."""
        yield from (Path.home(), config_folder(), self._transcripts)
        yield Path(os.environ.get("SKILLNOTE_DATA_DIR") or platformdirs.user_data_dir("skillnote", appauthor=False))
        yield from (AGENTS[name].home() for name in EVAL_AGENTS)
        options = self._options
        sources = [Path(path).resolve() for path in (options.path, options.against, *options.beside) if path]
        yield from sources
        for start in (Path.cwd(), *sources):
            markers = (".git", ".skillnote.json", "SKILL.md")
            yield from (folder for folder in (start, *start.parents) if _holds_any(folder, markers))


def _holds_any(folder: Path, names: Sequence[str]) -> bool:
    return any(os.path.exists(folder / name) for name in names)


def _open_judge(evaluation: Evaluation, stack: ExitStack) -> Model | None:
    if not any(assertion.type == JUDGE for case in evaluation.cases for assertion in case.assertions):
        return None
    config = model_from_environment(os.environ)
    if config is None:
        raise NoModel(f"The suite has assertions for a model to judge. {NO_MODEL}")
    return stack.enter_context(Model(config))


def _make_attempts(evaluation: Evaluation, run: SavedRun) -> list[CaseAttempt]:
    if run.saved_count:
        warn(f"going on from an earlier run, which made {format_count(run.saved_count, 'attempt')}")
    places = {case.key: f"{number} of {evaluation.case_count}" for number, case in enumerate(evaluation.cases, 1)}
    attempts = []
    try:
        for tried in evaluation.attempts_by(run):
            attempts.append(tried)
            what = f"{tried.case.label} ({places[tried.case.key]}), {ARM_NAMES[tried.arm]}, repeat {tried.repeat}"
            warn(f"{what}: {percent(tried.attempt.score)}")
    except (KeyboardInterrupt, EvalError):
        warn(f"stopped after {format_count(run.saved_count, 'attempt')}; run the same command to go on from there")
        raise
    return attempts
