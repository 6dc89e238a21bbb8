"""Whether a proposal has measured no better than what is live."""

from apps.authoring.gate import Gate
from apps.authoring.models import Check
from apps.evals.models import Run
from apps.evals.results import result_of
from apps.evals.selectors import measured
from apps.evolution.models import Drafting
from apps.versioning.revisions import files_of
from skillnote.evals.errors import SuiteError
from skillnote.evals.runner import Arm, Report
from skillnote.evals.scores import Outcome, compare
from skillnote.evals.suite import load_suite


def why_not_better(drafting: Drafting, gate: Gate) -> str:
    """Empty while there is no result. An error is none, and nor is a suite that someone's edit broke."""
    check = gate.verdict.eval_result
    result = measured(gate) if check else None
    if check is None or result is None or result.report is None or result.report.suite_fault:
        return ""
    if check.status == Check.Status.FAILED:
        added = result.report.added
        on_new = f" On its new cases: {added.candidate:.0%} against {added.baseline:.0%}." if added else ""
        return f"{check.details['message']}{on_new}"
    return _loss_by_merging(drafting, result.report)


def _loss_by_merging(drafting: Drafting, report: Report) -> str:
    """The eval holds a merge against the kept skill alone. The other is to go, so its cases must not suffer either.

    Where the other has never been measured on a case, it is taken to pass it.
    """
    revision = drafting.drafted_from.filter(versions__skill=drafting.absorbed).first() if drafting.absorbed else None
    if revision is None:
        return ""
    try:
        keys = {case.key for case in load_suite(files_of(revision))}
    except SuiteError:
        return ""
    last = Run.objects.filter(candidate=revision, state=Run.State.DONE).order_by("created_at").last()
    earlier = result_of(last).report if last else None
    scored = {row.key: row.scores[Arm.CANDIDATE] for row in earlier.rows} if earlier else {}
    merged = {row.key: row.scores[Arm.CANDIDATE] for row in report.rows if row.key in keys}
    both = compare([(scored.get(key) or [1.0] * len(scores), scores) for key, scores in merged.items()])
    if both is None or both.outcome != Outcome.WORSE:
        return ""
    return (
        f"The merge does worse on the cases of {drafting.absorbed}: {both.candidate:.0%} against {both.baseline:.0%}."
    )
