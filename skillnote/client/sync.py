"""`skillnote sync`."""

from __future__ import annotations

import argparse
from dataclasses import asdict
from pathlib import Path

from skillnote.client.console import print_json, say, tally, warn
from skillnote.client.installer import FAILURES, OUTCOMES, Installer, Synced
from skillnote.client.manifest import fetch_manifest
from skillnote.client.project import LOCK, LOCK_FORMAT, find_project, write_json
from skillnote.client.server import Server
from skillnote.client.state import load_state, only_one_sync

_FEW = 20


def sync_command(options: argparse.Namespace) -> int:
    project = find_project(Path.cwd())
    server = Server.from_environment()
    with only_one_sync(project.root):
        state = load_state(project.root)
        manifest = fetch_manifest(server, project.collections)
        # What cannot be served as pinned is never swapped for whatever is live.
        for name in project.pins:
            manifest.skills.pop(name, None)
        installer = Installer(project.root, server, state, manifest)
        installer.run(options.agent or project.agents)
        locked = {
            name: {"id": skill.id, "version": skill.version, "digest": skill.digest}
            for name, skill in manifest.skills.items()
        }
        write_json(project.root / LOCK, {"format": LOCK_FORMAT, "skills": locked})
    results = sorted(installer.results, key=lambda result: result.path)
    for name in manifest.unavailable:
        warn(f"the collection {name} is unavailable: it does not exist, or is not granted to this token")
    for name in project.pins:
        warn(f"the pin on {name} is unavailable: a pin names a release, and this server has none")
    if options.json:
        print_json(
            {"results": [asdict(result) for result in results], "unavailable": manifest.unavailable + project.pins}
        )
    else:
        _report(results)
    return int(bool(manifest.unavailable or project.pins) or any(result.outcome in FAILURES for result in results))


def _report(results: list[Synced]) -> None:
    changed = [result for result in results if result.outcome != "unchanged"]
    for result in changed:
        if result.messages or len(changed) <= _FEW:
            say(f"{result.outcome:<9} {result.path}", *result.messages)
    outcomes = [result.outcome for result in results]
    say(tally(outcomes, [outcome for outcome in OUTCOMES if outcome in outcomes]) or "There are no skills to sync.")
