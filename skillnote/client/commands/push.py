"""`skillnote push`, which finds skills on disk and sends them in batches for the server to parse and propose."""

from __future__ import annotations

import argparse
import os
from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path

from skillnote.client.console import (
    MAX_LISTED,
    CommandError,
    count_outcomes,
    print_json,
    print_line,
    print_result,
    warn,
)
from skillnote.client.project import find_project, nearest_root
from skillnote.client.reports import check_report_options, report
from skillnote.client.server import Server
from skillnote.client.sync.compare import SyncedFolders, base_files, edited_copies
from skillnote.client.synced_plugins.stand_ins import read_stand_in
from skillnote.client.uploader import Result, Uploader
from skillnote.format.find import DiskSearch, FoundSkill, find_skills
from skillnote.format.ignored import IgnoreRules
from skillnote.format.paths import SKILL_MD, to_disk
from skillnote.format.repository import find_repository

OUTCOMES = ("live", "proposed", "unchanged", "blocked", "refused")
_FAILURES = ("blocked", "refused")
PLUGINS_HINT = "To take each plugin whole, add --plugins."


def push_command(options: argparse.Namespace) -> int:
    check_report_options(options)
    if options.prune and not (options.paths and options.collection):
        raise CommandError("--prune needs --collection, and the paths that hold all of its skills")
    server = Server.from_environment()
    limits = server.limits()
    synced = SyncedFolders(server)
    search = DiskSearch(
        partial(_ignore_rules, server, synced), options.plugins, lambda path: bool(synced.copy_at(path))
    )
    paths = _with_whole_plugins(options.paths, synced) or _edited_folders()
    with find_skills(paths, limits, search) as found:
        warn_of_what_was_left(search)
        skills = _without_stand_ins(found)
        limits.check("import_skills", len(skills), "too many skills at once")
        uploader, failure = Uploader(server, synced, options), ""
        results = uploader.run(skills)
        if options.prune and (doubt := next(_reasons_not_to_prune(options.paths, search, results), None)):
            failure = f"nothing is pruned, because {doubt}"
        elif options.prune:
            try:
                results += uploader.prune(skills, results)
            except CommandError as error:  # What was pushed must still be reported.
                failure = f"the prune failed: {error}"
    totals = count_outcomes((result["outcome"] for result in results), OUTCOMES)
    totals += "; this was a dry run, so nothing was written" if options.dry_run else ""
    if options.json:
        print_json({"results": results, "left_out": [skipped.path for skipped in search.skipped]})
    else:
        print_results(results, options.verbose, "" if options.dry_run else server.origin)
        print_line(totals)
    report(options, "SkillNote preview" if options.dry_run else "SkillNote push", results, totals, failure)
    if failure:
        warn(failure)
    return int(bool(failure) or has_failures(results))


def _with_whole_plugins(paths: list[str], synced: SyncedFolders) -> list[str]:
    """Replace each path inside a synced plugin with the plugin's folder, so that no part is pushed alone."""

    @cache
    def plugin_around(folder: str) -> str | None:
        copy, parent = synced.copy_at(folder), os.path.dirname(folder)
        if copy:
            return folder if copy.is_plugin else None
        return None if parent == folder else plugin_around(parent)

    return [plugin_around(os.path.dirname(os.path.abspath(path))) or path for path in paths]


def _without_stand_ins(found: list[FoundSkill]) -> list[FoundSkill]:
    skills = []
    for skill in found:
        if stand_in := read_stand_in(to_disk(skill.path)):
            warn(f"{skill.path} is left out, as it stands in for {stand_in.skill_name}; edit that in {stand_in.source}")
        else:
            skills.append(skill)
    if found and not skills:
        raise CommandError("there is nothing else to push")
    return skills


def warn_of_what_was_left(search: DiskSearch) -> None:
    left_behind = search.left_behind()
    for message in (*search.skipped, *left_behind):
        warn(str(message))
    if left_behind:
        warn(PLUGINS_HINT)


def _reasons_not_to_prune(paths: list[str], search: DiskSearch, results: list[Result]) -> Iterator[str]:
    """Yield each sign that the push may lack a skill that nobody deleted."""
    if any(result["outcome"] == "refused" for result in results):
        yield "not every skill was taken"
    for skipped in search.skipped:
        yield f"the skills in {skipped.path} were left out. Move them away, or name only the folders that you want"
    for link in search.broken_links:
        yield f"the symlink {link} points at nothing. Mend it, or remove it"
    for folder in (Path(os.path.realpath(path)) for path in paths):
        if repository := find_repository(folder):
            for path in repository.not_checked_out(folder):
                name = path.relative_to(repository.top).as_posix()
                yield f"git has not checked out {name}. Fetch the submodules, and use no sparse checkout"


def _edited_folders() -> list[str]:
    project = find_project()
    paths = [str(project.root / path) for path, _ in edited_copies(project)]
    if not paths:
        warn("no synced skill has been edited here; to push others, name their folders")
    return paths


def _ignore_rules(server: Server, synced: SyncedFolders, folder: str) -> IgnoreRules | None:
    """Return the ignore rules for a synced folder. The files of its synced version are never ignored."""
    copy = synced.copy_at(folder)
    if copy is None:
        return None
    location, version_paths = Path(os.path.abspath(folder)), copy.paths or []
    if not version_paths:  # An older client's state file has no paths.
        try:
            with base_files(server, location.name, copy) as base:
                version_paths = [file.path for file in base]
        except CommandError as error:
            if error.code != "NOT_SERVED":
                raise
    return IgnoreRules(folder, version_paths, top=nearest_root(location.parent))


def has_failures(results: list[Result]) -> bool:
    return any(result["outcome"] in _FAILURES for result in results)


def print_results(results: list[Result], is_verbose: bool, origin: str) -> None:
    """Print the results of `push` or `import`. Of a long list, print only the failures and surprises."""
    unlisted = 0
    for result in results:
        is_plugin = result.get("kind") == "plugin"
        added = [path for path in result.get("added", ()) if path != SKILL_MD]
        differs_from_folder = any(result.get(key) for key in ("left_out", "removed", "kept"))
        is_outdated = any((result["change"] or {}).get(key) for key in ("undoes", "revives"))
        surprises = added or differs_from_folder or is_outdated
        surprises = surprises or any(result.get(key) for key in ("archive", "notable"))
        needs_a_look = result["outcome"] in (*_FAILURES, "skipped") or surprises
        if is_verbose or len(results) <= MAX_LISTED or needs_a_look:
            link = result["outcome"] != "live" and (result["change"] or {}).get("url")
            place = "archive" if result.get("archive") else result["path"] or "not in the push"
            heading = f"{result['outcome']:<9} {result['name'] or '-'}  ({'plugin, ' if is_plugin else ''}{place})"
            print_result(heading, *result["messages"], *(f"{path}: added" for path in added), *([link] if link else []))
        else:
            unlisted += bool(result["messages"])
    if unlisted:
        print_line(f"{unlisted:,} more have messages, which --verbose shows.")
    if origin and any(result["outcome"] == "proposed" for result in results):
        print_line(f"What was proposed waits for review at {origin}/review/")
