"""`skillnote status` and `diff`. Neither changes anything."""

from __future__ import annotations

import argparse
import difflib
import os
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from skillnote.client.change_requests import fetch_change_requests
from skillnote.client.console import (
    MAX_LISTED,
    CommandError,
    count_outcomes,
    print_json,
    print_line,
    print_table,
    print_text,
    warn,
)
from skillnote.client.descriptions.report import description_reports
from skillnote.client.discovery import VisibleProjects, find_visible_projects, projects_for_command
from skillnote.client.explanations import explain
from skillnote.client.fleet import IGNORE, Fleet, describe_mode, load_fleets, refresh_fleet
from skillnote.client.inventory import UNAPPROVED, WITHDRAWN, agents_to_audit, take_inventories
from skillnote.client.project import Project, find_project
from skillnote.client.server import Server, ServerRefusal
from skillnote.client.shadowing import find_all_unapproved_skills
from skillnote.client.sync.compare import base_files, edited_copies, normalize_edits
from skillnote.client.sync.dependencies import list_unmet, required_with_dependencies
from skillnote.client.sync.downloads import download_skill
from skillnote.client.sync.folders import has_content, is_empty, is_unedited, read_skill
from skillnote.client.sync.last_sync import describe_unconfirmed, last_failure, load_last_sync
from skillnote.client.sync.locations import has_offline_copy, list_set_aside
from skillnote.client.sync.lockfile import find_lock_gaps, follows_lock, locked_manifest, read_lock
from skillnote.client.sync.manifest import Manifest, ManifestEntry, explain_unavailable, fetch_manifest
from skillnote.client.sync.overlay import lay_required_over
from skillnote.client.sync.pilots import lay_pilots_over
from skillnote.client.sync.state import InstalledCopy, load_state
from skillnote.client.synced_plugins.gaps import find_plugin_gaps
from skillnote.client.trial import load_trial
from skillnote.format.limits import MIB
from skillnote.format.tree import File

STATUS_TIMEOUT_SECONDS = 15  # Someone who asks what is wrong should not have to wait out a sync's timeouts.
_STATE_NOTES = {
    "current": "",
    "stale": "a sync updates it",
    "new": "a sync installs it",
    "gone": "no longer served; a sync takes it away",
    "missing": "its folder was deleted",
    "foreign": "a folder that sync did not write has this name",
    "offline": "set aside until the next good sync",
    "trial": "a change that is not approved",
    "trial-ended": "its trial has ended; a sync takes it out",
    "unknown": "",
}
_MAX_DIFF_BYTES = 2 * MIB

Row = dict[str, Any]


def status_command(options: argparse.Namespace) -> int:
    try:
        visible = projects_for_command(find_project(options.user))
    except CommandError:
        for sentence in filter(None, map(describe_mode, load_fleets())):  # A site's mode holds in every folder.
            warn(sentence)
        raise
    statuses = [project_status(project) for project in visible.projects]
    here, fleets = find_visible_projects(Path.cwd(), ask_git=True), load_fleets()
    unapproved = find_all_unapproved_skills(here)
    outside_review = _outside_review(here, fleets, {skill.path for skill in unapproved if skill.state == WITHDRAWN})
    descriptions = description_reports(here)
    for status in statuses:
        reasons = [status["error"]["message"]] if "error" in status else map(explain_unavailable, status["unavailable"])
        for reason in (*reasons, *(each["message"] for each in status["unmet"]), *status["lock_gaps"]):
            warn(reason if status is statuses[0] else f"{status['root']}: {reason}")
    config_errors = [*visible.broken.values(), *filter(None, (project.config_error for project in visible.projects))]
    for text in config_errors:
        warn(text)
    if options.json:
        broken = [
            {"root": str(root), "error": {"code": "ERROR", "message": text}} for root, text in visible.broken.items()
        ]
        listed = [skill._asdict() for skill in unapproved]
        modes = [{"server": fleet.address, "unapproved_skills": fleet.mode} for fleet in fleets]
        more = {"not_as_approved": listed, "sites": modes, "descriptions": descriptions}
        print_json({**statuses[0], "other_projects": [*statuses[1:], *broken], **more})
    else:
        for status in statuses:
            _print_status(status)
        if messages := [report["message"] for report in descriptions if report["total"]]:
            print_line("What the model sees, by estimate:", *messages)
        if unapproved:
            print_line("Not as approved:", *(skill.message for skill in unapproved))
        if outside_review:
            print_line("Outside review:", *outside_review)
        if requests := dict.fromkeys(each["message"] for status in statuses for each in status["change_requests"]):
            print_line("Waiting for you:", *requests)
        for sentence in filter(None, map(describe_mode, fleets)):
            print_line(sentence)
    has_failed = config_errors or any(
        "error" in status or status["unavailable"] or status["unmet"] for status in statuses
    )
    rows = (row for status in statuses for row in status["skills"])
    has_gaps = any(status["lock_gaps"] for status in statuses)
    is_outdated = unapproved or has_gaps or any(row["state"] != "current" or row["edited"] for row in rows)
    return int(bool(has_failed or (options.check and is_outdated)))


def _outside_review(visible: VisibleProjects, fleets: list[Fleet], told: set[str]) -> list[str]:
    """Return a line for each skill that a site is told of or blocks, with the command that proposes it."""
    lines = {}
    is_governed = any(fleet.mode != IGNORE for fleet in fleets)
    for inventory in take_inventories(agents_to_audit(visible), visible, fleets) if is_governed else ():
        for verdict in (each for each in inventory.verdicts() if each.skill.path not in told):
            if verdict.stopped or (verdict.state == UNAPPROVED and not verdict.trial):
                stopped = " is stopped" if verdict.stopped else ""
                lines[verdict.skill.path] = f"{verdict.skill.name}{stopped}: {explain(inventory, verdict)}"
        inventory.save()
    more = [f"{len(lines) - MAX_LISTED:,} more; `skillnote audit` lists them"] if len(lines) > MAX_LISTED else []
    return [*lines.values()][:MAX_LISTED] + more


def project_status(project: Project) -> Row:
    """Return one project's status, in the form that `status --json` prints."""
    manifest, error = None, {}
    lock_gaps: list[str] = []
    change_requests: list[Row] = []
    try:
        server = Server.for_project(project.server, STATUS_TIMEOUT_SECONDS)
        manifest, lock_gaps = _expected_manifest(server, project)
        with suppress(ServerRefusal, OSError):  # An older server has neither, and a container may have no home.
            refresh_fleet(server)
            change_requests = fetch_change_requests(server)
    except CommandError as failure:
        error = {"error": {"code": failure.code, "message": str(failure)}}
    trial = load_trial(project)
    last_sync, failure_before = load_last_sync(project), last_failure(project)
    return {
        "root": str(project.root),
        "server": last_sync.server if last_sync else None,
        "last_sync": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(last_sync.synced_at)) if last_sync else None,
        "last_failure": failure_before,
        "unconfirmed": describe_unconfirmed(project) if error or failure_before else None,
        "frozen": follows_lock(project),
        "skills": list(skill_rows(project, manifest)),
        "unavailable": manifest.unavailable if manifest else [],
        "unmet": list_unmet(manifest) if manifest else [],
        "lock_gaps": lock_gaps,
        "plugin_gaps": [gap._asdict() for gap in find_plugin_gaps(project, Path.cwd())],
        "set_aside": list_set_aside(project),
        "trial": trial and {"name": trial.name, "change": trial.change, "message": trial.describe()},
        "change_requests": change_requests,
        **error,
    }


def _expected_manifest(server: Server, project: Project) -> tuple[Manifest, list[str]]:
    """Return the manifest that a hook would install, and what the config asks for that a frozen lock lacks."""
    live = fetch_manifest(server, project.selection)
    if not follows_lock(project):
        return lay_pilots_over(project, lay_required_over(server, project, live, live), follows_lock=False), []
    lock = read_lock(project)
    locked = locked_manifest(server, lock, live)
    return lay_required_over(server, project, locked, live), find_lock_gaps(server, project, lock, live, locked)


def skill_rows(project: Project, manifest: Manifest | None) -> Iterator[Row]:
    installed, entries = load_state(project).installed, manifest.skills if manifest else {}
    expected: dict[str, set[str]] = {}
    for agents, names in ((project.required_agents, required_with_dependencies(entries)), (project.agents, entries)):
        for is_plugin in (False, True):
            of_kind = {name for name in names if entries[name].is_plugin == is_plugin}
            for folder in project.folders_for(agents, is_plugin) if of_kind else ():
                expected.setdefault(folder, set()).update(of_kind)
    seen = set()
    for folder in dict.fromkeys([*installed, *expected]):
        real_folder, copies = (project.root / folder).resolve(), installed.get(folder, {})
        for name in sorted({*copies, *expected.get(folder, ())}):
            if (real_folder, name) in seen:
                continue
            seen.add((real_folder, name))
            copy, path, wanted = copies.get(name), real_folder / name, entries.get(name)
            yield {
                "name": name,
                "kind": "plugin" if (item := copy or wanted) and item.is_plugin else "skill",
                "path": f"{folder}/{name}",
                "state": _skill_state(project, folder, name, copy, manifest),
                "withdrawn": bool(manifest and copy and has_content(path) and _is_withdrawn(project, copy, wanted)),
                "edited": bool(copy and has_content(path) and not is_unedited(path, copy)),
                "version": copy.version if copy else None,
                "served_version": wanted.version if wanted else None,
                "pilot": bool(wanted and wanted.is_pilot),
            }


def _is_withdrawn(project: Project, copy: InstalledCopy, wanted: ManifestEntry | None) -> bool:
    if copy.is_trial or (project.config_error and not wanted):  # Neither was asked for in the manifest.
        return False
    return wanted is None or copy.id != wanted.id or copy.digest in wanted.withdrawn_digests


def _skill_state(
    project: Project, folder: str, name: str, copy: InstalledCopy | None, manifest: Manifest | None
) -> str:
    path = project.root / folder / name
    if copy is None:
        return "foreign" if os.path.lexists(path) and not is_empty(path) else "new"
    if not has_content(path):
        return "offline" if has_offline_copy(project, folder, name) else "missing"
    if copy.is_trial:
        return "trial" if load_trial(project) else "trial-ended"
    if manifest is None:
        return "unknown"
    if name not in manifest.skills:
        return "unknown" if project.config_error else "gone"
    return "current" if manifest.skills[name].digest == copy.digest else "stale"


def _print_status(status: Row) -> None:
    synced = f"last synced with {status['server']} at {status['last_sync']}" if status["server"] else "never synced"
    print_line(f"{status['root']}: {synced}{', and follows its lock file' if status['frozen'] else ''}")
    if status["unconfirmed"]:
        print_line(f"Its skills are {status['unconfirmed']}.")
    if status["last_failure"]:
        print_line(f"The last attempt failed: {status['last_failure']}")
    if status["trial"]:
        print_line(f"{status['trial']['message']}.")
    labels, rows = [], []
    for skill in status["skills"]:
        is_only_edited = skill["edited"] and skill["state"] in ("current", "unknown")
        labels.append("edited" if is_only_edited else skill["state"])
        numbers = dict.fromkeys(f"v{number}" for number in (skill["version"], skill["served_version"]) if number)
        note = "edited here; `skillnote diff` shows how" if skill["edited"] else _STATE_NOTES[skill["state"]]
        if skill["pilot"]:
            note = "; ".join(filter(None, (f"v{skill['served_version']} is a pilot, which only your group has", note)))
        if skill["withdrawn"] and skill["state"] == "stale":
            note = "this version was withdrawn; a sync replaces it"
        rows.append((labels[-1], skill["path"], " -> ".join(numbers), note))
    print_table(rows if len(rows) <= 40 else [row for row in rows if row[3]])
    if status["plugin_gaps"]:
        print_line("What an agent lacks:", *(gap["message"] for gap in status["plugin_gaps"]))
    if status["set_aside"]:
        print_line("Set aside, for you to keep or delete:", *status["set_aside"])
    print_line(count_outcomes(labels, list(dict.fromkeys(labels))) or "There are no skills to sync.")


def diff_command(options: argparse.Namespace) -> int:
    project = find_project(options.user)
    copies = [(f"{folder}/{name}", copy) for folder, name, copy in load_state(project).copies()]
    if unknown := set(options.skills) - {Path(path).name for path, _ in copies}:
        raise CommandError(f"{min(unknown)} is not a skill that sync wrote here")
    copies = copies if options.incoming else edited_copies(project)
    copies = [(path, copy) for path, copy in copies if not options.skills or Path(path).name in options.skills]
    skills = list((_incoming_diffs if options.incoming else _local_diffs)(project, copies)) if copies else []
    if options.json:
        print_json({"skills": skills})
    else:
        for file in (file for skill in skills for file in skill["files"]):
            print_text(file["diff"])
        if not skills:
            warn("no update is waiting" if options.incoming else "no synced skill has been edited here")
    return int(options.exit_code and bool(skills))


def _local_diffs(project: Project, copies: list[tuple[str, InstalledCopy]]) -> Iterator[Row]:
    server = Server.for_project(project.server)
    for path, copy in copies:
        with base_files(server, Path(path).name, copy) as base:
            yield _diff_skill(path, copy, base, normalize_edits(read_skill(project.root / path, copy), base))


def _incoming_diffs(project: Project, copies: list[tuple[str, InstalledCopy]]) -> Iterator[Row]:
    server = Server.for_project(project.server)
    entries = lay_pilots_over(project, fetch_manifest(server, project.selection), follows_lock(project)).skills
    for path, copy in copies:
        wanted = entries.get(Path(path).name)
        if wanted and wanted.digest != copy.digest and (project.root / path).is_dir():
            with download_skill(server, wanted) as files:
                here = normalize_edits(read_skill(project.root / path, copy), files)
                yield _diff_skill(path, copy, here, files)


def _diff_skill(path: str, copy: InstalledCopy, old: Sequence[File], new: Sequence[File]) -> Row:
    before, after = ({file.path: file for file in files} for files in (old, new))
    diffs = {name: _diff_file(f"{path}/{name}", before.get(name), after.get(name)) for name in {*before, *after}}
    files = [{"path": name, "diff": text} for name, text in sorted(diffs.items()) if text]
    return {"name": Path(path).name, "path": path, "version": copy.version, "files": files}


def _diff_file(path: str, before: File | None, after: File | None) -> str:
    text = ""
    if before and after and before.executable != after.executable:
        text = f"{path} is {'now' if after.executable else 'no longer'} executable\n"
    if before and after and before.sha256 == after.sha256:
        return text
    old, new = _lines(before), _lines(after)
    if old is None or new is None or old == new:
        return f"{text}{path} was {'changed' if before and after else 'added' if after else 'deleted'}\n"
    labels = f"a/{path}" if before else "/dev/null", f"b/{path}" if after else "/dev/null"
    lines = difflib.unified_diff(old, new, *labels)
    return text + "".join(line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n" for line in lines)


def _lines(file: File | None) -> list[str] | None:
    """Return a file's lines, or None if it is binary or too large to compare."""
    if file is None:
        return []
    if file.size > _MAX_DIFF_BYTES or b"\0" in (content := file.read()):
        return None
    return [line.decode(errors="replace") for line in content.splitlines(keepends=True)]
