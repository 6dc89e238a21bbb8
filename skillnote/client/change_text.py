"""A change as `skillnote review show` prints it: where it stands, its checks, its conversation and its diff."""

from __future__ import annotations

from typing import Any

from skillnote.client.console import format_time, print_line, print_text
from skillnote.format.errors import with_location


def print_change(change: dict[str, Any]) -> None:
    print_line(f"change    {change['id']}  ({change['state']}{', needs a rebase' if change['needs_rebase'] else ''})")
    print_line(f"skill     {change['skill']}: {change['summary']}, by {change['author']}")
    print_line(f"digest    {change['digest']}")
    if provenance := change.get("provenance"):
        parts = [f"{part.replace('_', ' ')} {value}" for part, value in provenance.items() if value]
        print_line("from      as reported by the pusher", *parts)
    approvers = change["approvers"]
    print_line(f"approvals {len(approvers)} of {change['policy']['required_approvals']}", *approvers)
    if change["needs_person_because"]:
        print_line(f"waits     {change['needs_person_because']}, so a person must approve it")
    if change["changes_requested_by"]:
        reviewers = ", ".join(change["changes_requested_by"])
        print_line(f"waits     changes requested by {reviewers}, so it needs an edit or their approval")
    if change.get("next_step"):
        print_line(f"next      {change['next_step']}")
    for effect in change.get("effects", ()):
        print_line(f"then      {effect}")
    _print_checks(change)
    for trier in change.get("tried_by", ()):
        print_line(f"tried     {trier['digest'][:12]}, by {trier['user']}  ({format_time(trier['at'])})")
    for path in change["conflicts"]:
        print_line(f"conflict  {path}")
    if change["note"]:
        print_line("note", *change["note"].splitlines())
    for comment in change["comments"]:
        print_line(_comment_heading(comment, change["digest"]), *comment["body"].splitlines())
    for right in change["rights"]:
        print_line(f"right     {right['what']}: {right['detail']}")
    _print_dependencies(change.get("dependencies", {}))
    for finding in change["findings"]:
        waived = f" (waived: {finding['waiver_reason']})" if finding["waived"] else ""
        message = with_location(finding["message"], finding["path"], finding["line"])
        print_line(f"{finding['severity']:<9} {message}{waived}")
    messages = [message for message in change["messages"] if message != change["needs_person_because"]]
    for message in (*messages, *(f"{path}: not text, so not scanned" for path in change["unread"])):
        print_line(f"warning   {message}")
    for file in change["files"]:
        mode = {(False, True): ", made executable", (True, False): ", no longer executable"}
        print_line("")
        print_line(f"=== {file['path']} ({file['status']}{mode.get((file['was_executable'], file['executable']), '')})")
        if file["diff"] is None:
            print_line("binary or too large to show")
        elif file["diff"]:
            print_text(file["diff"])
    print_line("")


def _print_dependencies(dependencies: dict[str, list[str]]) -> None:
    for need in dependencies.get("added", ()):
        print_line(f"needs     {need}, which is new")
    for need in dependencies.get("removed", ()):
        print_line(f"needed    {need}, and no longer does")
    for warning in dependencies.get("warnings", ()):
        print_line(f"warning   {warning}")


def _print_checks(change: dict[str, Any]) -> None:
    outside = {check["name"]: check for check in change.get("outside_checks", ())}
    for name, status in change["checks"].items():
        if name not in outside:
            print_line(f"{name:<9} {status}")
    for name, check in outside.items():
        required = "" if check["required"] else " (not required)"
        reporter = f", reported by {check['reported_by']}" if check["reported_by"] else ""
        details = [*(check["summary"] or "").splitlines(), *filter(None, [check["url"]])]
        if scores := [f"{arm['name']} {int(arm['score'] * 100 + 0.5)}%" for arm in check.get("arms", ())]:
            details.insert(0, f"arms: {', '.join(scores)}")
        if check["waived_by"]:
            details.append(f"waived by {check['waived_by']}: {check['waiver_reason'] or ''}")
        print_line(f"check     {name}{required}: {check['status']}{reporter}", *details)


def _comment_heading(comment: dict[str, Any], digest: str) -> str:
    when = f"  ({format_time(comment['created_at'])}{'' if comment['digest'] == digest else ', before an edit'})"
    if comment["requests_changes"]:
        return f"request   {comment['author']} asked for changes{' (answered)' if comment['answered'] else ''}{when}"
    line = f":{comment['line']}" if comment["line"] else ""
    side = " as it was" if comment["side"] == "old" else ""
    place = f", on {comment['path']}{line}{side}" if comment["path"] else ""
    return f"comment   {comment['author']}{place}{when}"
