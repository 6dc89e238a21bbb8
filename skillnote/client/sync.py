"""`skillnote sync`."""

from __future__ import annotations

import argparse
import json
import sys
from dataclasses import asdict
from functools import partial
from typing import Any

from skillnote.client.console import FEW, print_json, say, tally, warn
from skillnote.client.outbox import send_waiting
from skillnote.client.project import Project, find_project
from skillnote.client.syncing.installer import OUTCOMES
from skillnote.client.syncing.manifest import why_unavailable
from skillnote.client.syncing.run import Job, Outcome, sync_project
from skillnote.client.syncing.watch import Watcher


def sync_command(options: argparse.Namespace) -> int:
    project = find_project(options.user)
    job = Job(project, options.agent or project.agents, options.frozen, options.restore)
    if options.watch:
        Watcher(job, not options.agent, partial(_show_as_it_comes, as_json=options.json)).run()
    return _sync_once(job, options.json)


def sync_and_show(project: Project, as_json: bool) -> int:
    """For the commands that change what a project wants."""
    return _sync_once(Job(project, project.agents), as_json)


def _sync_once(job: Job, as_json: bool) -> int:
    outcome = sync_project(job)
    _warn_of(outcome)
    print_json(_as_json(outcome)) if as_json else _report(outcome)
    send_waiting(job.project.server)
    return int(bool(outcome.problems))


def _show_as_it_comes(outcome: Outcome, as_json: bool) -> None:
    _warn_of(outcome)
    print(json.dumps(_as_json(outcome))) if as_json else _report(outcome)
    sys.stdout.flush()


def _as_json(outcome: Outcome) -> dict[str, Any]:
    return {"results": [asdict(result) for result in outcome.results], "unavailable": outcome.unavailable}


def _warn_of(outcome: Outcome) -> None:
    for warning in (*map(why_unavailable, outcome.unavailable), *outcome.warnings):
        warn(warning)


def _report(outcome: Outcome) -> None:
    changed = [result for result in outcome.results if result.outcome != "unchanged"]
    for result in changed:
        if result.messages or len(changed) <= FEW:
            say(f"{result.outcome:<9} {result.path}", *result.messages)
    outcomes = [result.outcome for result in outcome.results]
    say(tally(outcomes, [each for each in OUTCOMES if each in outcomes]) or "There are no skills to sync.")
