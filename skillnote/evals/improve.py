"""Searches for a better skill: run the cases, read the failures, revise, and keep a draft that scores better.

The search is given only the cases that are not held out. An ordinary eval then judges its result on the others.
"""

from collections import deque
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from enum import StrEnum
from statistics import fmean

from skillnote.evals.attempts import Attempt, CaseRunner
from skillnote.evals.errors import CutOff, Filtered, Malformed, ModelError, Outage, OverBudget, RunBudgetSpent
from skillnote.evals.matching import Matcher
from skillnote.evals.model import Model
from skillnote.evals.patching import PatchedSkill
from skillnote.evals.prompting import UnusableAnswer
from skillnote.evals.revising import Draft, Failure, Lessons, Method, Reviser
from skillnote.evals.runner import Comparison, compare
from skillnote.evals.suite import Case
from skillnote.format.limits import DEFAULT_LIMITS, Limits
from skillnote.format.skill import SkillContent
from skillnote.rounding import percent

DEFAULT_ROUNDS = 6
_FAILURES_A_ROUND = 3


class Fate(StrEnum):
    KEPT = "kept"
    NOT_BETTER = "not better"
    REFUSED = "refused"  # The model's answer could not be used.


@dataclass(frozen=True)
class Round:
    method: Method
    fate: Fate
    detail: str  # The model's summary, or why its answer was refused.
    score: float  # Of the best skill so far.


@dataclass
class _Contender:
    """A version of the skill, with its attempts at each case that it has been run on."""

    skill: PatchedSkill
    attempts: dict[str, list[Attempt]] = field(default_factory=dict)

    def scores(self, case: Case) -> list[float]:
        return [attempt.score for attempt in self.attempts[case.key]]


@dataclass(frozen=True)
class SearchResult:
    skill: PatchedSkill
    kept: list[Draft]
    rounds: list[Round]
    shown: Comparison | None  # From before to after. The drafts were chosen on these cases, so it flatters them.
    stopped: str  # The error that ended the search early, if any.

    @property
    def account(self) -> str:
        """Say how the search went, quoting neither the model nor a case."""
        if self.kept and self.shown:
            scores = f"from {percent(self.shown.baseline)} to {percent(self.shown.candidate)}"
            text = f"Drafts kept: {len(self.kept)} of {len(self.rounds)}. The cases that the model saw went {scores}."
        elif self.rounds or self.stopped:
            text = f"No draft did better on the cases that the model saw. Drafts tried: {len(self.rounds)}."
        else:
            text = "The skill passes every case that is not held out. Add several cases that show what goes wrong."
        return f"{text} The search ended early. {self.stopped}" if self.stopped else text


class Search:
    def __init__(
        self,
        content: SkillContent,
        cases: Sequence[Case],
        model: Model,
        neighbours: Mapping[str, str],
        limits: Limits = DEFAULT_LIMITS,
        lessons: Lessons | None = None,
    ) -> None:
        self._cases, self._repeats = cases, model.config.repeats
        self._runner = CaseRunner(model, Matcher(), neighbours)
        self._reviser = Reviser(self._runner, limits, lessons or Lessons())
        self._original = self._best = _Contender(PatchedSkill(content))
        self._methods = deque(Method)
        self._kept: list[Draft] = []
        self._not_kept: list[Draft] = []
        self._rounds: list[Round] = []
        self._refusal: ModelError | None = None

    def run(
        self, rounds: int = DEFAULT_ROUNDS, on_round: Callable[[Round], None] = lambda finished: None
    ) -> SearchResult:
        """Raise a ModelError if the model could not be asked, or never gave a draft that could be tried."""
        stopped = ""
        try:
            with closing(self._runner.matcher):
                self._measure(self._original, self._cases)
                while len(self._rounds) < rounds and (failures := self._next_failures()):
                    self._rounds.append(self._play_round(failures))
                    on_round(self._rounds[-1])
        except (OverBudget, Outage) as error:
            # Trying again later would spend a run's whole budget again, or throw away what was found.
            if not (self._kept or isinstance(error, RunBudgetSpent)):
                raise
            stopped = error.message
        if self._refusal and not (self._kept or self._not_kept or stopped):
            raise self._refusal
        shown = self._compare(self._original, self._best, self._cases) if self._kept else None
        return SearchResult(self._best.skill, self._kept, self._rounds, shown, stopped)

    def _next_failures(self) -> list[Failure]:
        """Take the failures in turn, the worst first, so that a round that led nowhere is not played again."""
        worst = (Failure(case, min(self._best.attempts[case.key], key=_score)) for case in self._cases)
        failures = deque(
            sorted((each for each in worst if each.attempt.score < 1), key=lambda each: each.attempt.score)
        )
        failures.rotate(-len(self._rounds) * _FAILURES_A_ROUND)
        return list(failures)[:_FAILURES_A_ROUND]

    def _play_round(self, failures: list[Failure]) -> Round:
        """Use one method for as long as it works. Then try the other, unless the model has shown that it cannot."""
        method = self._methods[0]
        try:
            if method is Method.EDIT:
                draft = self._reviser.edit(self._best.skill, failures, self._not_kept)
            else:
                draft = self._reviser.add_examples(self._best.skill, failures)
        except (UnusableAnswer, Malformed, CutOff, Filtered) as error:
            self._refusal = error
            if len(self._methods) > 1:
                self._methods.popleft()
            return Round(method, Fate.REFUSED, error.message, self._best_score())
        contender = _Contender(draft.skill)
        if self._is_new(contender) and self._is_better(contender, [failure.case for failure in failures]):
            self._best = contender
            self._kept.append(draft)
            return Round(method, Fate.KEPT, draft.summary, self._best_score())
        self._not_kept.append(draft)
        self._methods.rotate()
        return Round(method, Fate.NOT_BETTER, draft.summary, self._best_score())

    def _is_new(self, contender: _Contender) -> bool:
        """A model that varies would sooner or later make the same text score better by chance."""
        tried = [self._original.skill, *(draft.skill for draft in self._kept + self._not_kept)]
        return all(skill.content.digest != contender.skill.content.digest for skill in tried)

    def _is_better(self, contender: _Contender, aimed_at: list[Case]) -> bool:
        """Most drafts do not mend the failures that they were written for, so those few cases are run first."""
        for cases in (aimed_at, self._cases):
            try:
                self._measure(contender, cases)
            except (CutOff, Filtered):
                return False  # The draft makes the model ramble or refuse.
            if self._compare(self._best, contender, cases).difference <= 0:
                return False
        return True

    def _measure(self, contender: _Contender, cases: Sequence[Case]) -> None:
        skill = contender.skill.under_test
        for case in cases:
            if case.key not in contender.attempts:
                contender.attempts[case.key] = [self._runner.attempt(case, skill) for _ in range(self._repeats)]

    def _compare(self, before: _Contender, after: _Contender, cases: Sequence[Case]) -> Comparison:
        comparison = compare([(before.scores(case), after.scores(case)) for case in cases])
        assert comparison is not None
        return comparison

    def _best_score(self) -> float:
        return fmean(fmean(self._best.scores(case)) for case in self._cases)


def _score(attempt: Attempt) -> float:
    return attempt.score
