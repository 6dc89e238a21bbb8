"""`skillnote try`, which puts a waiting change in this project, and takes it out again."""

from __future__ import annotations

import argparse
import os
import shutil
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

from skillnote.client.agents import AGENTS
from skillnote.client.commands.review import find_waiting_changes
from skillnote.client.console import CommandError, print_json, print_line, warn
from skillnote.client.fleet import load_fleets
from skillnote.client.loading import effective_skills, loaded_skills
from skillnote.client.project import Project, find_project
from skillnote.client.server import Server, quote_segment
from skillnote.client.sync.folders import folder_digests, has_content, is_unedited
from skillnote.client.sync.installer import FAILURES, SkillResult
from skillnote.client.sync.locations import add_sharing_projects, find_locations, new_set_aside_path
from skillnote.client.sync.run import SyncJob, sync_project
from skillnote.client.sync.state import load_state, sync_lock
from skillnote.client.trial import Trial, forget_trial, load_trial, parse_trial, read_trial, save_trial

_TIMEOUT_SECONDS = 15


def try_command(options: argparse.Namespace) -> int:
    if options.end == bool(options.change):
        raise CommandError("name the change to try, or give --end")
    project = find_project()
    if project.is_user_scope:
        text = "a trial is for one project, and your home's skills are for all. Run `skillnote init` in a project"
        raise CommandError(text, "NO_PROJECT")
    return _end(project, options.json) if options.end else _start(project, options)


def _start(project: Project, options: argparse.Namespace) -> int:
    server, previous = Server.for_review(), read_trial(project)
    me = server.me()
    if me["username"] != (username := Server.for_project(project.server).me()["username"]):
        raise CommandError(f"this machine syncs as {username}, and the review token is someone else's")
    if not {"write", "review"} & {*me["scopes"]}:
        text = "a trial needs the write scope for your own change, and `skillnote login --review` for someone else's"
        raise CommandError(text, "INVALID_SCOPE")
    (change,) = find_waiting_changes(server, [options.change])
    if not change["digest"].startswith(options.digest):
        raise CommandError("--digest does not match the change; it may have been edited since you read it")
    _check_folders(project, change["skill"], change["digest"])
    path = f"/v1/changes/{quote_segment(change['id'])}/trials"
    trial = parse_trial(server, server.post(path, {"digest": change["digest"]}))
    if previous and previous.id != trial.id:
        _end_on_server(project, previous)
    try:
        results = _install(project, trial)
    except (CommandError, OSError):
        with suppress(CommandError, OSError):
            _take_out(project, trial)
        raise
    warnings = [*_find_rivals(project, trial, results)]
    if not project.ignores_skills:
        warnings.append("this project commits its skills; end the trial before you commit")
    for warning in warnings:
        warn(warning)
    _print_results(options.json, {"trial": trial._asdict(), "warnings": warnings}, results, f"{trial.describe()}.")
    return 0


def _install(project: Project, trial: Trial) -> list[SkillResult]:
    with sync_lock(project):
        # The check is repeated because the change may give the skill a new name.
        for folder in _check_folders(project, trial.name, trial.digest, trial.kind == "plugin"):
            # The folder stays in use, so a copy made of hard links would follow its later edits.
            aside = shutil.copytree(folder, new_set_aside_path(project, trial.name), symlinks=True)
            warn(f"the trial's end will replace your edit of {trial.name}, so a copy is in {aside}")
        save_trial(project, trial)
    outcome = sync_project(SyncJob(project, project.agents, writes_lock=False))
    failures = [result for result in outcome.results if result.name == trial.name and result.outcome in FAILURES]
    if failures or not load_trial(project):
        reasons = failures[0].messages if failures else outcome.warnings
        raise CommandError(f"the trial of {trial.name} did not start: {'; '.join(reasons)}")
    return [result for result in outcome.results if result.name == trial.name or result.outcome != "unchanged"]


def _check_folders(project: Project, name: str, digest: str, is_plugin: bool = False) -> list[Path]:
    """Refuse if the trial would replace someone's work, or reach another project.

    Return the edited copies that hold just what the change does, as its author's do after a push.
    """
    installed, already_there = load_state(project).installed, []
    locations = find_locations(
        project, {folder: [name] for folder in (*project.folders_for(project.agents, is_plugin), *installed)}
    )
    add_sharing_projects(project, locations)
    for location in locations:
        path, copy = location.project_path, installed.get(location.folders[0], {}).get(name)
        if location.links or location.sharers or not location.path.is_relative_to(project.root.resolve()):
            raise CommandError(f"{path} is a link, or is shared with another project; try the change somewhere else")
        if not has_content(location.path) or (copy and is_unedited(location.path, copy)):
            continue
        if copy is None:
            raise CommandError(f"{path} is yours, and was left alone; move it, or try the change in another project")
        if digest not in folder_digests(location.path):
            raise CommandError(
                f"{path} has your edit, and was left alone; `skillnote sync --restore {name}` sets it aside"
            )
        already_there.append(location.path)
    return already_there


def _find_rivals(project: Project, trial: Trial, results: list[SkillResult]) -> Iterator[str]:
    """Yield a warning for each other copy that an agent would run under the trial's name."""
    ours = {os.path.realpath(project.root / result.path) for result in results if result.name == trial.name}
    is_required = any(trial.name in fleet.required for fleet in load_fleets())
    advice = "that copy is required, and cannot be removed" if is_required else "take that copy away while you try"
    for agent in project.agents:
        loaded = effective_skills(loaded_skills(agent, Path.cwd())).get(trial.name, [])
        paths = {os.path.realpath(skill.path) for skill in loaded}
        how = "beside" if paths & ours else "in place of"
        for path in sorted(paths - ours):
            yield f"{AGENTS[agent].title} loads {path} {how} the trial; {advice}"


def _end(project: Project, as_json: bool) -> int:
    trial = read_trial(project)
    if not (trial or any(copy.is_trial for _, _, copy in load_state(project).copies())):
        _print_results(as_json, {"ended": None}, [], "There is no trial in this project.")
        return 0
    try:
        results = _take_out(project, trial)
    except CommandError as error:
        text = f"the trial has ended here, but the approved skills are not back until the next sync: {error}"
        raise CommandError(text, error.code) from error
    _print_results(as_json, {"ended": trial and trial._asdict()}, results, "The trial has ended.")
    return int(any(result.outcome == "failed" for result in results))


def _take_out(project: Project, trial: Trial | None) -> list[SkillResult]:
    with sync_lock(project):
        forget_trial(project)
    try:
        outcome = sync_project(SyncJob(project, project.agents, writes_lock=False))
    finally:
        if trial:
            _end_on_server(project, trial)
    return [result for result in outcome.results if result.outcome != "unchanged"]


def _end_on_server(project: Project, trial: Trial) -> None:
    try:
        Server.for_project(project.server, _TIMEOUT_SECONDS).delete(f"/v1/trials/{trial.id}")
    except CommandError as error:
        warn(f"the server was not told that the trial of {trial.name} ended, and will end it within a day: {error}")


def _print_results(as_json: bool, data: dict[str, object], results: list[SkillResult], summary: str) -> None:
    if as_json:
        return print_json({**data, "results": [asdict(result) for result in results]})
    for result in results:
        print_line(f"{result.outcome:<9} {result.path}", *result.messages)
    print_line(summary)
