"""What became of each skill that `push` or `import` proposed."""

from __future__ import annotations

from typing import Any

from skillnote.client.console import FEW, say

Result = dict[str, Any]

_FAILURES = ("blocked", "refused")


def has_failures(results: list[Result]) -> bool:
    return any(result["outcome"] in _FAILURES for result in results)


def say_results(results: list[Result], is_verbose: bool, origin: str) -> None:
    """Of many, only those that were not taken are listed."""
    unlisted = 0
    for result in results:
        if is_verbose or len(results) <= FEW or result["outcome"] in (*_FAILURES, "skipped"):
            link = result["outcome"] != "live" and (result["change"] or {}).get("url")
            heading = f"{result['outcome']:<9} {result['name'] or '-'}  ({result['path']})"
            say(heading, *result["messages"], *([link] if link else []))
        else:
            unlisted += bool(result["messages"])
    if unlisted:
        say(f"{unlisted:,} more have messages, which --verbose shows.")
    if any(result["outcome"] == "proposed" for result in results):
        say(f"What was proposed waits for review at {origin}/review/")
