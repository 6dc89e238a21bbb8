"""`skillnote review`, `withdraw` and `reinstate`."""

from __future__ import annotations

import argparse
from collections.abc import Callable, Sequence
from typing import Any

from skillnote.client.change_text import print_change
from skillnote.client.console import (
    MAX_LISTED,
    CommandError,
    Progress,
    count_outcomes,
    format_count,
    print_json,
    print_line,
    print_output,
    warn,
)
from skillnote.client.server import Server, ServerRefusal, quote_segment

_BATCH_SIZE = 100
_WAITING_STATES = "open,blocked"

Change = dict[str, Any]


def list_command(options: argparse.Namespace) -> int:
    server = Server.for_review()
    changes = _fetch_changes(server, options.collection, options.state, include="gate")
    if "review" not in server.me()["scopes"]:
        warn(
            "this token lacks the review scope, so only your own changes are listed. To review here, create a token in "
            "the browser under Account, and store it with `skillnote login --review`"
        )
    if options.json:
        print_json({"changes": changes})
        return 0
    width = max((len(change["skill"]) for change in changes), default=0)
    for change in changes:
        state = "rebase" if change["needs_rebase"] else change["state"]
        detail = f"{change['summary']} in {change['collection'] or 'another collection'}, by {change['author']}"
        line = f"{change['id'][:8]}  {state:<8}  {change['skill']:<{width}}  {change['digest'][:12]}  {detail}"
        print_line(line, *_holdups(change))
    print_line(f"{format_count(len(changes), 'change')}.")
    return 0


def _holdups(change: Change) -> list[str]:
    if change["state"] not in ("open", "blocked"):
        return []
    checks = change.get("checks", {}).items()
    holdups = [f"check {name}: {status}" for name, status in checks if status not in ("passed", "waived")]
    if reviewers := ", ".join(change.get("changes_requested_by", ())):
        holdups.insert(0, f"changes requested by {reviewers}: see `skillnote review show {change['id'][:8]}`")
    return holdups


def show_command(options: argparse.Namespace) -> int:
    server = Server.for_review()
    changes = []
    for listed in find_waiting_changes(server, options.changes, options.collection):
        # The diff comes first: if the change is edited in between, the digest will not match the one listed.
        files = server.get(f"/v1/changes/{listed['id']}/diff")
        comments = server.get(f"/v1/changes/{listed['id']}/comments")
        change = {**server.get(f"/v1/changes/{listed['id']}"), "files": files, "comments": comments}
        if change["digest"] != listed["digest"]:
            raise CommandError(f"the change to {change['skill']} was edited just now; run this again")
        changes.append(change)
    if options.json:
        print_json({"changes": changes})
    else:
        for change in changes:
            print_change(change)
    return 0


def approve_command(options: argparse.Namespace) -> int:
    if options.all == bool(options.changes):
        raise CommandError("name the changes to approve, or give --all")
    server = Server.for_review()
    if options.all:
        changes = _fetch_changes(server, options.collection)
    else:
        changes = find_waiting_changes(server, options.changes, options.collection)
    _require_digest(changes, options.digest)
    results = []
    progress = Progress("Reviewed", len(changes))
    for start in range(0, len(changes) or 1, _BATCH_SIZE):
        batch = changes[start : start + _BATCH_SIZE]
        approvals = [{"id": change["id"], "digest": change["digest"]} for change in batch]
        answers = server.post("/v1/changes/approve", {"changes": approvals})["results"]
        for change, answer in zip(batch, answers):
            messages = [answer["error"]["message"]] if answer["error"] else answer.get("effects", [])
            outcome = "waiting" if answer["outcome"] == "proposed" else answer["outcome"]
            results.append(_result(change, outcome, messages))
        progress.advance(len(batch))
    rare = [outcome for outcome in ("pilot", "released") if any(result["outcome"] == outcome for result in results)]
    return _print_results(results, ("live", *rare, "waiting", "refused"), options)


def reject_command(options: argparse.Namespace) -> int:
    return _post_to_each(options, "reject", lambda change: {"reason": options.reason})


def rebase_command(options: argparse.Namespace) -> int:
    return _post_to_each(options, "rebase", lambda change: {})


def waive_command(options: argparse.Namespace) -> int:
    route = "waivers" if options.check is None else f"checks/{quote_segment(options.check)}/waive"
    return _post_to_each(options, route, lambda change: {"digest": change["digest"], "reason": options.reason})


def comment_command(options: argparse.Namespace) -> int:
    if not options.path and (options.line is not None or options.side != "new"):
        raise CommandError("--line and --side need the file's --path")
    place = {"path": options.path or "", "line": options.line, "side": options.side}
    return _post_comment(options, "comments", place, "Your comment on {} is posted.")


def request_changes_command(options: argparse.Namespace) -> int:
    done = "You asked for changes to {}. It waits for an edit, or for your approval."
    return _post_comment(options, "request-changes", {}, done)


def _post_comment(options: argparse.Namespace, route: str, place: dict[str, Any], done: str) -> int:
    server = Server.for_review()
    [change] = find_waiting_changes(server, [options.change], options.collection)
    _require_digest([change], options.digest)
    body = {"body": options.message, "digest": change["digest"], **place}
    comment = server.post(f"/v1/changes/{change['id']}/{route}", body)
    print_output(options.json, {"change": change["id"], **comment}, done.format(change["skill"]))
    return 0


def _require_digest(changes: list[Change], digest: str | None) -> None:
    if digest and not (len(changes) == 1 and changes[0]["digest"].startswith(digest)):
        raise CommandError("--digest must match the one change that is named; it may have been edited since")


def withdrawal_command(options: argparse.Namespace) -> int:
    path = f"/v1/skills/{quote_segment(options.skill)}/{options.verb}"
    status = Server.for_review().post(path, {"reason": options.reason, "version": options.number})
    action = "withdrawn" if options.verb == "withdraw" else "reinstated"
    prefix = f"Version {options.number} is {action}. " if options.number else ""
    summary = f"{prefix}{status['name']} is {status['state']}, at version {status['version']}."
    print_json(status) if options.json else print_line(summary, *status.get("effects", ()))
    return 0


def _fetch_changes(server: Server, collection: str | None, state: str = _WAITING_STATES, **query: str) -> list[Change]:
    changes = server.get("/v1/changes", state=state, collection=collection, **query)
    if not isinstance(changes, list):
        raise server.not_a_registry()
    return changes


def find_waiting_changes(server: Server, words: Sequence[str], collection: str | None = None) -> list[Change]:
    """Return the change that each word names, by its skill's name or the start of its id."""
    waiting = _fetch_changes(server, collection)
    chosen = {}
    for word in words:
        matches = [change for change in waiting if change["skill"] == word]
        matches = matches or [change for change in waiting if len(word) >= 4 and change["id"].startswith(word)]
        if not matches:
            raise CommandError(f"no waiting change that you can see matches {word}")
        if len(matches) > 1:
            raise CommandError(f"{word} matches several changes: {', '.join(match['id'][:8] for match in matches)}")
        chosen[matches[0]["id"]] = matches[0]
    return list(chosen.values())


def _post_to_each(options: argparse.Namespace, route: str, body: Callable[[Change], dict[str, Any]]) -> int:
    server = Server.for_review()
    results = []
    for change in find_waiting_changes(server, options.changes, options.collection):
        try:
            after = server.post(f"/v1/changes/{change['id']}/{route}", body(change))
            results.append(_result(after, after["state"], []))
        except ServerRefusal as refusal:
            results.append(_result(change, "refused", [str(refusal)]))
    return _print_results(results, sorted({result["outcome"] for result in results}), options)


def _result(change: Change, outcome: str, messages: list[str]) -> dict[str, Any]:
    return {**{key: change[key] for key in ("id", "skill", "digest")}, "outcome": outcome, "messages": messages}


def _print_results(results: list[dict[str, Any]], outcomes: Sequence[str], options: argparse.Namespace) -> int:
    if options.json:
        print_json({"results": results})
    else:
        for result in results:
            if result["outcome"] == "refused" or len(results) <= MAX_LISTED:
                print_line(f"{result['outcome']:<9} {result['skill']}  {result['digest'][:12]}", *result["messages"])
        print_line(count_outcomes((result["outcome"] for result in results), outcomes))
    return int(any(result["outcome"] == "refused" for result in results))
