"""What a skill, the eval gate and `skillnote improve` achieve with a real model. It runs only when it is named."""

import tempfile
from collections.abc import Sequence
from math import sqrt
from pathlib import Path
from statistics import NormalDist

from bench.real_model.remembering import RememberingModel
from bench.real_model.samples import Sample, load_samples
from skillnote.evals.attempts import SkillUnderTest
from skillnote.evals.config import ModelConfig
from skillnote.evals.held_out import split_suite
from skillnote.evals.improve import Search
from skillnote.evals.model import Model
from skillnote.evals.runner import Arm, CaseScores, Comparison, EvalReport, Evaluation, compare, format_points
from skillnote.evals.suite import load_suite
from skillnote.format.skill import load_files
from skillnote.rounding import percent

TARGET_GAIN = 0.15


def run(url: str, name: str, answers: Path | None) -> list[str]:
    config = ModelConfig("openai", name, url, timeout=900, reply_tokens=400, run_tokens=10**9, repeats=1)
    samples = load_samples()
    with tempfile.TemporaryDirectory() as temporary, RememberingModel(config, answers or Path(temporary)) as model:
        return [*measure_skills(samples, model), *measure_gate(samples, model), *measure_search(samples, model)]


def measure_skills(samples: Sequence[Sample], model: Model) -> list[str]:
    print("No skill against the skill")
    rows = []
    for sample in samples:
        report = _evaluate(sample.skill, None, model)
        _show(sample.skill.name, report.rows, Arm.NONE)
        rows += report.rows
    return [] if _show("all", rows, Arm.NONE).low > 0 else ["a skill does better than no skill"]


def measure_gate(samples: Sequence[Sample], model: Model) -> list[str]:
    print("Changes that drop a rule")
    drops = [_is_held(sample, *change, model) for sample in samples for change in sample.drops.items()]
    _show_share_held(drops)
    print("Changes that only reword")
    _show_share_held([_is_held(sample, *change, model) for sample in samples for change in sample.rewords.items()])
    return [] if all(drops) else ["the gate holds every change that drops a rule"]


def _is_held(sample: Sample, label: str, changed: SkillUnderTest, model: Model) -> bool:
    report = _evaluate(changed, sample.skill, model)
    _show(f"{sample.skill.name}, {label}: {'passed' if report.passes else 'held'}", report.rows, Arm.LIVE)
    return not report.passes


def measure_search(samples: Sequence[Sample], model: Model) -> list[str]:
    print("A weakened skill before and after the search, on the held-out cases")
    rows = []
    for sample in samples:
        weakened = sample.weakened
        split = split_suite(load_suite(weakened.files, weakened.name))
        result = Search(load_files(weakened.files), split.shown, model, {}).run()
        print(f"  {weakened.name}: {result.account}")
        print("   ", "; ".join(f"{played.method}: {played.fate}" for played in result.rounds))
        report = _evaluate(result.skill.under_test, weakened, model)
        assert report.held_out
        held_out = [row for row in report.rows if row.is_held_out]
        _show(f"{weakened.name}: {report.held_out.outcome}", held_out, Arm.LIVE)
        rows += held_out
    gain = _show("all", rows, Arm.LIVE).difference
    return [] if gain >= TARGET_GAIN else [f"the search gains {TARGET_GAIN * 100:.0f} points on held-out cases"]


def _evaluate(candidate: SkillUnderTest, live: SkillUnderTest | None, model: Model) -> EvalReport:
    evaluation = Evaluation(candidate, live, {}, model.config.repeats)
    list(evaluation.attempts(model))
    return evaluation.report()


def _show(label: str, rows: Sequence[CaseScores], baseline: Arm) -> Comparison:
    """Treat the cases as a sample of such requests. Repeats do not vary here, so their interval would have no width."""
    before, after = ([row.scores[arm][0] for row in rows] for arm in (baseline, Arm.CANDIDATE))
    comparison = compare([(before, after)])
    assert comparison
    scores = f"{percent(comparison.baseline)} to {percent(comparison.candidate)}"
    print(f"  {label:<40} {len(rows):>3} cases, {scores}, {format_points(comparison)}", flush=True)
    return comparison


def _show_share_held(held: Sequence[bool]) -> None:
    """The interval is Wilson's, which stays sound at 0% and 100%."""
    count, total, z = sum(held), len(held), NormalDist().inv_cdf(0.975)
    centre = (count + z**2 / 2) / (total + z**2)
    margin = z * sqrt(count * (total - count) / total + z**2 / 4) / (total + z**2)
    print(f"  held {count} of {total} (95% interval {percent(centre - margin)} to {percent(centre + margin)})")
