"""Runs every case in every arm several times, and compares the arms by paired differences and their interval."""

from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from enum import StrEnum
from math import sqrt
from statistics import fmean, variance
from typing import Any, Protocol

from skillnote.evals.attempts import Attempt, CaseRunner, SkillUnderTest
from skillnote.evals.errors import CutOff, Filtered, NeedsAgent, SuiteError
from skillnote.evals.held_out import has_enough, is_held_out
from skillnote.evals.matching import Matcher
from skillnote.evals.model import Model
from skillnote.evals.suite import Case, Task, load_suite
from skillnote.rounding import round_half_up

RULE = (
    "An attempt scores the share of its assertions that pass. Each is paired with the same case and repeat in the "
    "other arm, and a case on which the two differ gets as many repeats again. The candidate is worse if the 95% "
    "interval of the mean difference lies below zero, or if the cases that never varied add up to a loss that the "
    "others do not clearly make up for. It is better if the interval lies above zero. So with a model that always "
    "answers alike, any net loss counts; with one that varies, a loss within its noise does not."
)

# Student's t at 97.5%, by degrees of freedom.
_T = {1: 12.706, 2: 4.303, 3: 3.182, 4: 2.776, 5: 2.571, 6: 2.447, 8: 2.306, 10: 2.228, 15: 2.131, 30: 2.042, 60: 2.0}
_DIGITS = 9  # Thirds that cancel must come to zero.


class Outcome(StrEnum):
    BETTER = "better"
    SAME = "same"
    WORSE = "worse"


@dataclass(frozen=True)
class Comparison:
    outcome: str
    cases: int
    baseline: float
    candidate: float
    difference: float
    low: float
    high: float


def compare(cases: Sequence[tuple[Sequence[float], Sequence[float]]]) -> Comparison | None:
    """Compare the (baseline, candidate) scores of each case's repeats. Every case has the same weight.

    The suite is fixed, not a sample of a larger one, so only the variation between repeats counts as noise.
    """
    if not cases:
        return None
    differences = [[round(new - old, _DIGITS + 3) for old, new in zip(*case, strict=False)] for case in cases]
    noise = [(variance(diffs) / len(diffs), len(diffs) - 1) for diffs in differences if len(set(diffs)) > 1]
    margin = 0.0
    if total := sum(share for share, _ in noise):
        freedom = total**2 / sum(share**2 / degrees for share, degrees in noise)  # Welch-Satterthwaite.
        margin = _T[max(known for known in _T if known <= freedom + 1e-6)] * sqrt(total) / len(cases)
    mean = fmean(map(fmean, differences))
    low, high = round(max(mean - margin, -1), _DIGITS), round(min(mean + margin, 1), _DIGITS)
    # Noise in other cases must not hide one that plainly broke.
    steady = round(sum(diffs[0] for diffs in differences if len(set(diffs)) == 1), _DIGITS)
    is_made_up = low >= 0
    outcome = Outcome.BETTER if low > 0 else Outcome.SAME
    if high < 0 or (steady < 0 and not is_made_up):
        outcome = Outcome.WORSE
    baseline, candidate = (fmean(fmean(case[side]) for case in cases) for side in (0, 1))
    return Comparison(outcome, len(cases), baseline, candidate, round(mean, _DIGITS) + 0.0, low + 0.0, high + 0.0)


def format_points(comparison: Comparison) -> str:
    shares = (comparison.difference, comparison.low, comparison.high)
    mean, low, high = (f"{round_half_up(share * 100):+.0f}" for share in shares)
    return f"{mean} points (95% interval {low} to {high})"


class Arm(StrEnum):
    NONE = "none"
    LIVE = "live"
    CANDIDATE = "candidate"


ARM_NAMES = {Arm.NONE: "No skill", Arm.LIVE: "Live", Arm.CANDIDATE: "Candidate"}


@dataclass(frozen=True)
class CaseScores:
    """A case, and its score in each repeat of each arm."""

    key: str
    label: str
    prompt: str
    is_trigger: bool
    counts: bool  # Whether it counts towards the gate.
    is_dropped: bool  # The candidate's suite has changed it, or left it out.
    scores: dict[str, list[float]]
    is_held_out: bool = False  # A search for a better skill never sees it.


@dataclass(frozen=True)
class EvalReport:
    rows: list[CaseScores]
    baseline: str  # The arm that the candidate is compared with.
    judged_on: str  # The arm whose suite decides.
    gate: Comparison
    added: Comparison | None  # On the cases that only the candidate's suite has.
    over_no_skill: Comparison
    suite_fault: str  # Why the candidate has no suite of its own.
    left_out: int = 0  # How many cases need a real agent, and were not run.

    @property
    def passes(self) -> bool:
        return self.gate.outcome != Outcome.WORSE and not self.suite_fault

    @property
    def held_out(self) -> Comparison | None:
        """Compare the arms on the held-out cases alone. Return None if the suite is too small to hold some out."""
        rows = [row for row in self.rows if row.is_held_out]
        if not has_enough(len(rows), self.gate.cases - len(rows)):
            return None
        return compare([(row.scores[self.baseline], row.scores[Arm.CANDIDATE]) for row in rows])

    @property
    def improves(self) -> bool:
        outcomes = {comparison.outcome for comparison in (self.gate, self.added) if comparison}
        return Outcome.BETTER in outcomes and Outcome.WORSE not in outcomes

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> "EvalReport":
        comparisons = {key: data[key] and Comparison(**data[key]) for key in ("gate", "added", "over_no_skill")}
        return cls(**{**data, **comparisons, "rows": [CaseScores(**row) for row in data["rows"]]})


@dataclass(frozen=True)
class CaseAttempt:
    case: Case
    arm: Arm
    repeat: int
    attempt: Attempt


class Runner(Protocol):
    def attempt(self, case: Case, skill: SkillUnderTest | None) -> Attempt: ...


class Evaluation:
    """Judges the candidate on the live revision's cases, or on its own if the live revision has none."""

    def __init__(
        self,
        candidate: SkillUnderTest,
        live: SkillUnderTest | None,
        neighbours: Mapping[str, str],
        repeats: int,
        in_agent: bool = False,
    ) -> None:
        """Raises SuiteError if neither has a suite that can be run. Some cases can be run only `in_agent`."""
        self._in_agent = in_agent
        self._left_out: set[str] = set()
        self._skills = {Arm.NONE: None, **({Arm.LIVE: live} if live else {}), Arm.CANDIDATE: candidate}
        self._baseline = Arm.LIVE if live else Arm.NONE
        self._neighbours, self._repeats = neighbours, repeats
        inherited = self._load_cases(live)[0] if live else {}
        self._own, self._fault = self._load_cases(candidate)
        if self._fault and not inherited:
            raise self._fault
        self._judged_on, self._counted = (Arm.LIVE, inherited) if inherited else (Arm.CANDIDATE, self._own)
        self._cases = self._counted | {key: case for key, case in self._own.items() if key not in self._counted}
        self._scores: dict[str, dict[str, list[float]]] = {
            key: {arm: [] for arm in self._skills} for key in self._cases
        }

    def _load_cases(self, skill: SkillUnderTest) -> tuple[dict[str, Case], SuiteError | None]:
        try:
            cases = load_suite(skill.files, skill.name)
        except SuiteError as error:
            return {}, error
        self._left_out |= {case.key for case in cases if case.needs_agent and not self._in_agent}
        if runnable := {case.key: case for case in cases if case.key not in self._left_out}:
            return runnable, None
        return {}, NeedsAgent("Every case of the suite needs a real agent. Run it with skillnote eval --agent.")

    @property
    def cases(self) -> list[Case]:
        return list(self._cases.values())

    @property
    def case_count(self) -> int:
        return len(self._cases)

    def attempts(
        self, model: Model, on_case: Callable[[int], None] = lambda done: None
    ) -> Generator[CaseAttempt, None, None]:
        """Put the cases to a model."""
        with closing(Matcher()) as matcher:
            yield from self.attempts_by(CaseRunner(model, matcher, self._neighbours), on_case)

    def attempts_by(self, runner: Runner, on_case: Callable[[int], None] = lambda done: None) -> Iterator[CaseAttempt]:
        """Arms take turns, so that a model that drifts favours none. Any EvalError ends the run."""
        for done, (key, case) in enumerate(self._cases.items()):
            on_case(done)
            yield from self._round(runner, case, list(self._skills))
            if self._scores[key][self._baseline] != self._scores[key][Arm.CANDIDATE]:
                yield from self._round(runner, case, [self._baseline, Arm.CANDIDATE])

    def _round(self, runner: Runner, case: Case, arms: list[Arm]) -> Iterator[CaseAttempt]:
        for arm in arms * self._repeats:
            try:
                attempt = runner.attempt(case, self._skills[arm])
            except (CutOff, Filtered) as error:
                text = f"{case.label} has no result in the arm “{ARM_NAMES[arm]}”. {error.message}"
                raise type(error)(text) from error
            scores = self._scores[case.key][arm]
            scores.append(attempt.score)
            yield CaseAttempt(case, arm, len(scores), attempt)

    def rows(self) -> list[CaseScores]:
        """Return the scores so far, even if the run has not ended."""
        return [
            CaseScores(
                key=key,
                label=case.label,
                prompt=case.prompt,
                is_trigger=not isinstance(case, Task),
                counts=key in self._counted,
                is_dropped=key not in self._own,
                scores=self._scores[key],
                is_held_out=key in self._counted and is_held_out(case),
            )
            for key, case in self._cases.items()
        ]

    def report(self) -> EvalReport:
        """Return the result. Call this only after `attempts` is exhausted."""
        rows = self.rows()

        def against(arm: Arm, counts: bool) -> Comparison | None:
            return compare([(row.scores[arm], row.scores[Arm.CANDIDATE]) for row in rows if row.counts == counts])

        gate, over_no_skill = against(self._baseline, True), against(Arm.NONE, True)
        assert gate is not None
        assert over_no_skill is not None
        fault = self._fault.message if self._fault else ""
        added = against(self._baseline, False)
        return EvalReport(rows, self._baseline, self._judged_on, gate, added, over_no_skill, fault, len(self._left_out))


def mean_score(row: CaseScores, arm: str) -> float | None:
    return fmean(row.scores[arm]) if row.scores.get(arm) else None
