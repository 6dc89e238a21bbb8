"""Sums up each arm of a run in an agent: its score, and what an attempt cost."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from skillnote.evals.agents.runner import AgentAttempt
from skillnote.evals.runner import Arm, CaseAttempt, EvalReport


@dataclass(frozen=True)
class ArmFigures:
    name: str
    score: float  # On the cases that decide the outcome.
    turns: float
    tokens: int
    seconds: float


def arm_figures(report: EvalReport, results: Sequence[CaseAttempt]) -> list[ArmFigures]:
    """Each case weighs the same, however often it was repeated.

    With no skill, a trigger needs no session. So that the arms' costs compare, triggers count only if there is no case.
    """
    attempts: dict[tuple[str, str], list[AgentAttempt]] = defaultdict(list)
    for result in results:
        assert isinstance(result.attempt, AgentAttempt)
        attempts[result.case.key, result.arm].append(result.attempt)
    costed = [row for row in report.rows if not row.is_trigger] or report.rows

    def mean(arm: Arm, figure: str) -> float:
        return fmean(fmean(getattr(attempt, figure) for attempt in attempts[row.key, arm]) for row in costed)

    return [
        ArmFigures(
            name=arm,
            score=fmean(fmean(row.scores[arm]) for row in report.rows if row.counts),
            turns=round(mean(arm, "turns"), 1),
            tokens=round(mean(arm, "tokens")),
            seconds=round(mean(arm, "seconds"), 1),
        )
        for arm in Arm
        if arm in report.rows[0].scores
    ]
