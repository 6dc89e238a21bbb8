"""`skillnote doctor`, which finds what would stop skills being installed or removed, and says how to fix it."""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from skillnote.client import outbox
from skillnote.client.agents import AGENTS, AGENTS_WITH_PLUGIN
from skillnote.client.commands.status import STATUS_TIMEOUT_SECONDS, project_status
from skillnote.client.commands.update import offered_checksum, own_checksum
from skillnote.client.console import MAX_LISTED, CommandError, format_count, print_json, print_table
from skillnote.client.descriptions.report import description_reports
from skillnote.client.discovery import VisibleProjects, find_visible_projects
from skillnote.client.files import plugin_folder
from skillnote.client.installed_plugins import codex_marketplace
from skillnote.client.inventory import SyncedSkills
from skillnote.client.launcher import client_location, client_version, launcher_path, launcher_source
from skillnote.client.logins import default_server_url, logins_path, url_without_token
from skillnote.client.managed import ManagedCommand, find_managed_command, has_managed_hooks
from skillnote.client.plugins import PLUGINS, find_agent_program, has_outdated_status_line
from skillnote.client.plugins.checks import find_hook_problem, find_managed_hook_problem, plugins_awaiting_approval
from skillnote.client.project import CONFIG_FILE, DATA_FOLDER, Project, configured_server
from skillnote.client.server import Server
from skillnote.client.shadowing import find_all_unapproved_skills
from skillnote.client.sync.locations import list_set_aside
from skillnote.client.sync.manifest import explain_unavailable
from skillnote.client.sync.state import load_state

OK, WARNING, FAILED = "ok", "warning", "failed"
_PROJECT_LEFTOVERS = (".claude/skills/skillnote-*", ".codex/skills/skillnote-*", ".*/skills/.skillnote-manifest.json")
_HOME_LEFTOVERS = (".openclaw/skills/sn-*", ".openclaw/skillnote-agents.md", ".skillnote/api-url", ".skillnote/host")

CheckResults = Iterator[tuple[str, str]]  # Each item is a result, such as OK, and a message.


class Finding(NamedTuple):
    check: str
    result: str
    message: str


def doctor_command(options: argparse.Namespace) -> int:
    visible = find_visible_projects(Path.cwd(), ask_git=True)
    checks: list[tuple[str, Callable[[], CheckResults]]] = [("client", _check_client), ("login", _check_login)]
    checks += [("project", partial(_check_project, project)) for project in visible.projects]
    checks += [(agent, partial(_check_hooks, agent)) for agent in AGENTS_WITH_PLUGIN]
    checks.append(("plugins", partial(_check_plugin_hooks, visible)))
    checks.append(("loading", lambda: ((FAILED, skill.message) for skill in find_all_unapproved_skills(visible))))
    checks.append(("leftovers", partial(_check_leftovers, visible.with_broken())))
    descriptions: list[dict[str, Any]] = []
    checks.append(("descriptions", partial(_check_descriptions, visible, descriptions)))
    findings = [Finding("project", FAILED, message) for message in visible.broken.values()]
    if not visible.roots:
        findings.append(Finding("project", WARNING, f"there is no {CONFIG_FILE} here; `skillnote init` makes one"))
    for name, check in checks:
        try:
            findings.extend(Finding(name, *result) for result in check())
        except (CommandError, OSError) as error:
            findings.append(Finding(name, FAILED, str(error)))
    if options.json:
        print_json({"checks": [finding._asdict() for finding in findings], "descriptions": descriptions})
    else:
        print_table([(finding.result, finding.check, finding.message) for finding in findings], truncate=False)
    return int(any(finding.result == FAILED for finding in findings))


def _check_client() -> CheckResults:
    yield OK, f"skillnote {client_version()}, from {client_location()}"
    try:
        server = Server(url_without_token(default_server_url()), seconds=STATUS_TIMEOUT_SECONDS)
        if client_location().is_file() and offered_checksum(server) != own_checksum():
            yield WARNING, "the server offers another client; `skillnote self-update` installs it"
    except CommandError:
        return  # The login check reports what is wrong with the server.


def _check_login() -> CheckResults:
    for path in (logins_path(), logins_path(for_review=True)):
        if os.name != "nt" and path.exists() and path.stat().st_mode & 0o077:
            yield FAILED, f"others can read {path}; run chmod 600 on it"
    server = Server.for_project(configured_server(), STATUS_TIMEOUT_SECONDS)
    me = server.me()
    yield OK, f"{me['username']} at {server.address}, with the scopes {', '.join(map(str, me['scopes']))}"
    if "read" not in me["scopes"]:
        yield FAILED, "the token lacks the read scope, so it cannot sync"
    if "feedback" not in me["scopes"]:
        yield WARNING, "the token lacks the feedback scope, so use, ratings and this device go unreported"
    if waiting := len(outbox.queued_files(server.address)):
        yield WARNING, f"waiting to be sent with the next sync: {format_count(waiting, 'report')}"


def _check_project(project: Project) -> CheckResults:
    root = project.root
    if project.config_error:
        yield FAILED, project.config_error
    for folder in project.skills_folders(project.agents):
        nearest = next(path for path in (root / folder, *(root / folder).parents) if os.path.lexists(path))
        if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
            yield FAILED, f"{nearest} is not a folder that you can write to"
    if aside := list_set_aside(project):
        count = format_count(len(aside), "folder")
        yield WARNING, f"set aside in {project.data_folder}, for you to keep or delete: {count}"
    status = project_status(project)
    if "error" in status:
        yield FAILED, f"the skills in {root} are {status['unconfirmed']}: {status['error']['message']}"
        return
    if status["last_failure"]:
        yield WARNING, f"the last sync of {root} failed, so it is {status['unconfirmed']}: {status['last_failure']}"
    for name in status["unavailable"]:
        yield FAILED, explain_unavailable(name)
    for unmet in status["unmet"]:
        yield FAILED, unmet["message"]
    for gap in status["lock_gaps"]:
        yield FAILED, f"{root}: {gap}"
    yield from ((WARNING, gap["message"]) for gap in status["plugin_gaps"] if gap["can_be_mended"])
    if status["trial"]:
        yield WARNING, status["trial"]["message"]
    rows, advice = [row for row in status["skills"] if row["state"] != "trial"], "see `skillnote status`, then sync"
    if withdrawn := sorted({row["name"] for row in rows if row["withdrawn"]}):
        yield FAILED, f"{root} has skills that are no longer served, {', '.join(withdrawn[:MAX_LISTED])}; {advice}"
    elif behind := sum(row["state"] != "current" for row in rows):
        yield WARNING, f"{root}: {format_count(behind, 'folder')} out of date; {advice}"
    elif edited := sorted({row["name"] for row in rows if row["edited"]}):
        yield WARNING, f"{root}: agents load your edits of {', '.join(edited[:MAX_LISTED])}; see `skillnote diff`"
    else:
        names = {row["name"] for row in rows}
        yield OK, f"{root}: {format_count(len(names), 'skill')} up to date, for {', '.join(project.agents)}"


def _check_plugin_hooks(visible: VisibleProjects) -> CheckResults:
    synced = SyncedSkills("codex", visible)
    names = {f"{Path(at).name}@{codex_marketplace(synced.plugins[at])}": Path(at).name for at in synced.agents_plugins}
    for plugin_id in sorted(names.keys() & plugins_awaiting_approval()) if names else ():
        advice = "start Codex, and type /hooks"
        yield WARNING, f"Codex does not run the hooks of the plugin {names[plugin_id]} until you approve them; {advice}"


def _check_descriptions(visible: VisibleProjects, reports: list[dict[str, Any]]) -> CheckResults:
    """Also add each agent's figures to `reports`, for `--json`."""
    reports += description_reports(visible)
    return ((WARNING if report["not_fitting"] else OK, report["message"]) for report in reports)


def _check_hooks(agent: str) -> CheckResults:
    found = find_managed_command(agent)
    if found:
        yield from _check_managed_hooks(agent, *found)
    if not has_managed_hooks(agent):
        yield from _check_plugin(agent)


def _check_managed_hooks(agent: str, path: Path, command: ManagedCommand) -> CheckResults:
    client, advice = command.client(), "tell your administrator"
    if client is None:
        yield FAILED, f"the hooks in {path} cannot start without {command.python} and {command.clients[0]}; {advice}"
    elif problem := find_managed_hook_problem(agent, path):
        yield FAILED, f"{AGENTS[agent].title} does not run the hooks in {path} as it should: {problem}; {advice}"
    else:
        yield OK, f"managed by {path}, with the client in {client}"
    if client and Path(client).is_relative_to(Path.home()):
        yield WARNING, f"the managed hooks run your own client, because {command.clients[0]} is missing; {advice}"
    if warning := command.options.login_warning():
        yield FAILED, warning


def _check_plugin(agent: str) -> CheckResults:
    folder, advice = plugin_folder(agent), f"run `skillnote connect {agent}`"
    if not folder.exists():
        if find_agent_program(agent):
            yield WARNING, f"{AGENTS[agent].title} is installed, but does not sync by itself; {advice}"
        return
    if not launcher_path().is_file():
        yield FAILED, f"the plugin's hooks cannot start; {advice} again"
    elif sys.platform == "win32" and agent != "openclaw" and _needs_sh(folder):
        yield FAILED, f"the plugin's hooks cannot start in PowerShell; {advice} again"
    elif problem := find_hook_problem(agent):
        yield FAILED, f"{AGENTS[agent].title} does not run the plugin's hooks: {problem}"
    elif launcher_path().read_text() != launcher_source() or not _has_files(folder, PLUGINS[agent].files()):
        yield WARNING, f"the plugin is from another copy or version of skillnote; {advice} again"
    else:
        yield OK, "connected"
    if agent == "claude-code" and has_outdated_status_line():
        yield WARNING, f"the status line is from another copy or version of skillnote; {advice} again"


def _needs_sh(folder: Path) -> bool:
    hooks = (folder / "plugin/hooks/hooks.json").read_text()
    return '"args"' not in hooks and '"commandWindows"' not in hooks


def _has_files(folder: Path, files: dict[str, bytes]) -> bool:
    return all((folder / path).is_file() and (folder / path).read_bytes() == files[path] for path in files)


def _check_leftovers(projects: list[Project]) -> CheckResults:
    """Look for files that Luna Prompts' SkillNote wrote. Sync has no record of them, so withdrawals miss them."""
    ours = {owner.root / folder / name for owner in projects for folder, name, _ in load_state(owner).copies()}
    roots = [project.root for project in projects]
    patterns: tuple[str, ...] = (*_PROJECT_LEFTOVERS, f"{DATA_FOLDER}/manifest.json")
    places = [(root, patterns) for root in {Path.cwd(), *roots}]
    places.append((Path.home(), _HOME_LEFTOVERS))
    matches = {path for root, globs in places for pattern in globs for path in root.glob(pattern)}
    if leftovers := sorted(map(str, matches - ours)):
        more = f", and {len(leftovers) - 5:,} more" if len(leftovers) > 5 else ""
        text = f"an earlier SkillNote client left {', '.join(leftovers[:5])}{more}. Withdrawals do not reach these"
        yield WARNING, f"{text}: uninstall its plugin, save any edits, and delete them. {CONFIG_FILE} works as it is"
