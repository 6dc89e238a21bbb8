"""`skillnote import` and `export`. The server's worker fetches the source, and this command follows its job."""

from __future__ import annotations

import argparse
import json
import os
import sys
import tempfile
import time
import zipfile
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from skillnote.client.commands.push import PLUGINS_HINT, has_failures, print_results
from skillnote.client.console import (
    CommandError,
    Progress,
    count_outcomes,
    format_count,
    print_json,
    print_line,
    print_output,
    warn,
)
from skillnote.client.server import Server
from skillnote.client.uploader import Result

_OUTCOMES = ("live", "proposed", "unchanged", "skipped", "blocked", "refused")
_OUTAGE_SECONDS = 60
_CLASH_NOTES = {"imported": "imported already", "editable": "its name is taken", "taken": "its name is taken"}


def import_command(options: argparse.Namespace) -> int:
    server = Server.from_environment()
    request = {"input": options.source, "subpath": options.path, **_credential(options)}
    request |= {"plugins": True} if options.plugins else {}
    selection = options.skill or None
    is_interactive = sys.stdin.isatty() and not (options.yes or options.json or selection)
    if options.list or is_interactive:
        inspected = _run_job(server, "/v1/import/inspect", request, "Scanned")
        if options.json:
            print_json(inspected)
        else:
            _print_preview(inspected, options.verbose)
        _recommend_plugins(inspected)
        if options.list or not inspected["skills"]:
            return int(bool(inspected["skipped"]) or not inspected["skills"])
        options.collection = options.collection or inspected["suggested_collection_slug"]
        request = {"inspection_id": inspected["inspection_id"]}
        selection = _ask_which_skills(inspected["skills"], options.collection)
    request["target_collection_slug"] = options.collection
    request.update(skill_selection=selection, on_conflict=options.on_conflict)
    imported = _run_job(server, "/v1/import/apply", request, "Imported")
    results = _results(imported)
    if options.json:
        summary = {name: imported[name] for name in ("source_id", "collection_slug", "sha", "warnings")}
        print_json({**summary, "results": results})
    else:
        _print_import(server, imported, results, options.verbose)
    _recommend_plugins(imported)
    return int(has_failures(results))


def _recommend_plugins(reply: dict[str, Any]) -> None:
    if reply.get("recommends_plugins"):
        warn(PLUGINS_HINT)


def _credential(options: argparse.Namespace) -> dict[str, Any]:
    """Return the source's credential. The token is never an argument, which every user of the machine could see."""
    return {
        "token": os.environ.get("SKILLNOTE_SOURCE_TOKEN"),
        "username": options.username,
        "ssh_key": Path(options.ssh_key).read_text(errors="replace") if options.ssh_key else None,
    }


def _run_job(server: Server, path: str, request: dict[str, Any], verb: str) -> Any:
    """Start a job on the server, and return its result. Ctrl-C cancels the job."""
    try:
        job_path = f"/v1/jobs/{server.post(path, {**request, 'wait': False})['job']['id']}"
    except (KeyError, TypeError) as error:
        raise server.not_a_registry() from error
    try:
        job = _poll_job(server, job_path, verb)
    except KeyboardInterrupt:
        server.post(f"{job_path}/cancel", {})
        warn("cancelled; whatever was proposed before that stays")
        raise
    if job["state"] == "done":
        return job["result"]
    problem = (job["result"] or {}).get("error", {})
    for skipped in problem.get("skipped", [])[1:]:
        warn(f"{skipped['path']}: {skipped['message']}")
    raise CommandError(job["error"] or "the job was cancelled", problem.get("code", "JOB_FAILED"))


def _poll_job(server: Server, job_path: str, verb: str) -> Any:
    progress, shown, pause = None, 0, 0.05
    started_at = last_answer_at = time.monotonic()
    has_warned = False
    while True:
        try:
            job, last_answer_at = server.get(job_path), time.monotonic()
        except CommandError as error:
            if error.code != "UNAVAILABLE":
                raise
            if time.monotonic() - last_answer_at > _OUTAGE_SECONDS:
                raise CommandError(f"{error}; the job goes on when it is back: {job_path}", error.code) from error
        else:
            done, total = job["progress"]["done"], job["progress"]["total"]
            if total and done > shown:
                progress = progress or Progress(verb, total)
                progress.advance(done - shown)
                shown = done
            if job["state"] not in ("queued", "running"):
                return job
            if job["state"] == "queued" and last_answer_at - started_at > 15 and not has_warned:
                has_warned = True
                warn("waiting for the server's worker to take the job")
        time.sleep(pause)
        pause = min(pause * 1.5, 0.5)


def _print_preview(inspected: dict[str, Any], is_verbose: bool) -> None:
    print_line(f"{inspected['source']['url']} at {inspected['source']['resolved_sha'][:12]}")
    for number, skill in enumerate(inspected["skills"], 1):
        notes = [
            skill.get("kind") == "plugin" and "plugin",
            format_count(skill["file_count"], "file"),
            skill["license"] or "no licence found",
            skill["nested_in"] and f"nested in {skill['nested_in']}",
            skill["same_name_as"] and f"has the name of {skill['same_name_as']}",
            _CLASH_NOTES.get(skill["clash"]),
            skill["blocked"] and "WILL BE BLOCKED",
        ]
        details = [f"{finding['path']}: {finding['message']} [{finding['severity']}]" for finding in skill["findings"]]
        details += skill["warnings"]
        if is_verbose:
            details += [skill["description"], *(file["path"] for file in skill["files"])]
        print_line(f"{number:>4}  {skill['name']}  ({skill['path']}; {'; '.join(filter(None, notes))})", *details)
    for warning in inspected["warnings"]:
        print_line(f"{'refused' if warning['code'] == 'validation_failed' else 'warning'}  {warning['message']}")


def _ask_which_skills(skills: list[dict[str, Any]], collection: str) -> list[str] | None:
    """Return the paths that the user picks, or None for every skill that is not nested."""
    while True:
        try:
            answer = input(f"Import into {collection}: all, none, or numbers such as 1 4-7? [all] ").strip().lower()
        except EOFError:
            answer = "none"
        if answer in ("", "all", "a", "y", "yes"):
            return None
        if answer in ("none", "n", "no", "q"):
            raise CommandError("nothing was imported", "CANCELLED")
        ranges = [word.split("-", 1) for word in answer.replace(",", " ").split()]
        if ranges and all(end.isdecimal() and 1 <= int(end) <= len(skills) for ends in ranges for end in ends):
            return [skill["path"] for ends in ranges for skill in skills[int(ends[0]) - 1 : int(ends[-1])]]
        warn(f"the numbers run from 1 to {len(skills)}")


def _results(imported: dict[str, Any]) -> list[Result]:
    """Return the import's results in the form that `push` uses."""
    keys = ("path", "name", "outcome", "messages", "change")
    skipped = [{**skill, "messages": [skill["message"]], "change": None} for skill in imported["skipped"]]
    skills = (*imported["imported"], *skipped)
    results = [{**{key: skill[key] for key in keys}, "kind": skill.get("kind", "skill")} for skill in skills]
    return sorted(results, key=lambda result: result["path"].split("/"))


def _print_import(server: Server, imported: dict[str, Any], results: list[Result], is_verbose: bool) -> None:
    for warning in imported["warnings"]:
        warn(warning["message"])
    print_results(results, is_verbose, server.origin)
    source_url = f"{server.origin}/imports/sources/{imported['source_id']}/"
    print_line(f"{imported['collection_slug']} follows this source: {source_url}")
    print_line(count_outcomes((result["outcome"] for result in results), _OUTCOMES))


def export_command(options: argparse.Namespace) -> int:
    server, target = Server.from_environment(), Path(options.file)
    query = f"?{urlencode({'collection': options.collection})}" if options.collection else ""
    with tempfile.TemporaryDirectory(dir=target.parent) as folder:
        draft = Path(folder, "export.zip")
        with draft.open("wb") as handle:
            server.download(f"/v1/export{query}", handle, sys.maxsize)
        try:
            with zipfile.ZipFile(draft) as archive:
                skills = json.loads(archive.read("skillnote-export.json"))["skills"]
        except (zipfile.BadZipFile, KeyError, ValueError) as error:
            raise server.not_a_registry() from error
        draft.replace(target)
    text = f"{format_count(len(skills), 'skill')} in {target}"
    print_output(options.json, {"file": str(target), "skills": skills}, text)
    return 0
