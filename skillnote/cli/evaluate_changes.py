"""`skillnote eval --agent` with `--change` or `--waiting`: measures a server's changes, and reports outside checks."""

import argparse
import os
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path
from typing import Any

from skillnote.cli.evaluate import comparison_lines, missed_assertions
from skillnote.cli.evaluate_in_agent import AgentEval, AgentResult
from skillnote.client.commands.review import Change, find_waiting_changes
from skillnote.client.console import CommandError, format_count, print_json, print_line, print_result, warn
from skillnote.client.files import private_folder
from skillnote.client.server import Server, ServerRefusal, quote_segment
from skillnote.evals.attempts import SkillUnderTest
from skillnote.evals.errors import EvalError, SuiteError
from skillnote.format.archive import read_archive
from skillnote.format.errors import FormatError
from skillnote.format.find import collect_folder
from skillnote.format.limits import Limits
from skillnote.format.skill import load_found

_MAX_SUMMARY_CHARS = 2000


def changes_command(options: argparse.Namespace) -> int:
    """Exit 1 if a change failed or has no result. One that has none is left for the next run."""
    server = Server.for_review()
    if "checks" not in server.me()["scopes"]:
        raise CommandError("reporting on a change needs a token with the checks scope", "INVALID_SCOPE")
    try:
        agent_eval = AgentEval(options)
    except EvalError as error:
        raise CommandError(error.message, error.code) from error
    check = f"agent/{agent_eval.agent.name}"
    if options.change:
        changes = find_waiting_changes(server, [options.change])
    else:
        changes = list(_unchecked_changes(server, options.waiting, check))
    results = []
    for change in changes:
        try:
            report = _measure(server, change, agent_eval, options.json)
            body = {**report, "digest": change["digest"], "url": options.url}
            server.put(f"{_route(change)}/checks/{quote_segment(check)}", body)
        except (EvalError, FormatError, ServerRefusal) as error:
            warn(f"nothing is reported for {change['skill']}: {error}")
            report = {"state": "error", "summary": str(error)}
        results.append({**{key: change[key] for key in ("id", "skill", "digest")}, **report})
    _print_results(results, check, options.json)
    return int(any(result["state"] != "passed" for result in results))


def _route(change: Change) -> str:
    return f"/v1/changes/{quote_segment(change['id'])}"


def _unchecked_changes(server: Server, collection: str, check: str) -> Iterator[Change]:
    """Leave out a blocked change, which may hold a secret, and one whose rebase would void the result."""
    for change in server.rows("/v1/changes", "id", state="open", collection=collection, include="gate"):
        has_content = change["kind"] in ("content", "release")
        if change["needs_rebase"] or not (has_content or check in change["checks"]):
            continue
        known = server.get(_route(change))["outside_checks"]
        if all(other["status"] == "pending" for other in known if other["name"] == check):
            yield change


def _measure(server: Server, change: Change, agent_eval: AgentEval, is_quiet: bool) -> dict[str, Any]:
    if change["state"] == "blocked":
        raise EvalError("The scan blocks the change, so its code is not run.")
    with ExitStack() as stack:
        # The skill's code cannot read this folder, so the suite stays hidden.
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=private_folder())))
        try:
            candidate = _download(server, change, "change", folder, stack)
            result = agent_eval.measure(candidate, _download_live(server, change, folder, stack))
        except SuiteError as error:
            return {"state": "failed", "summary": error.message[:_MAX_SUMMARY_CHARS]}
    if not is_quiet:
        result.print()
    state = "passed" if result.report.passes else "failed"
    return {"state": state, "summary": _summary(result), "arms": [asdict(arm) for arm in result.arms]}


def _download_live(server: Server, change: Change, folder: Path, stack: ExitStack) -> SkillUnderTest | None:
    try:
        return _download(server, change, "live", folder, stack)
    except ServerRefusal as refusal:
        if refusal.code == "NOTHING_LIVE":
            return None
        raise


def _download(server: Server, change: Change, side: str, folder: Path, stack: ExitStack) -> SkillUnderTest:
    limits, archive = Limits.from_environment(os.environ), stack.enter_context((folder / f"{side}.zip").open("w+b"))
    route = f"{_route(change)}/download?digest={quote_segment(change['digest'])}&side={side}"
    server.download(route, archive, 2 * limits.skill_bytes)
    found = collect_folder(read_archive(archive, limits).root, limits, ())
    return SkillUnderTest.from_content(load_found(found, limits))


def _summary(result: AgentResult) -> str:
    misses = [f"Missed in {' '.join(miss.split())}" for miss in missed_assertions(result.attempts)]
    return "\n".join([f"In {result.agent}.", *comparison_lines(result.report), *misses])[:_MAX_SUMMARY_CHARS]


def _print_results(results: list[dict[str, Any]], check: str, as_json: bool) -> None:
    if as_json:
        return print_json({"check": check, "results": results})
    for result in results:
        print_result(f"{result['state']:<9} {result['skill']}  {result['digest'][:12]}", *result["summary"].split("\n"))
    reported = sum(result["state"] != "error" for result in results)
    print_line(f"Reported {check} on {format_count(reported, 'change')}.")
