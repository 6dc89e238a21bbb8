"""`skillnote list`, `search`, `show` and `rate`."""

from __future__ import annotations

import argparse
import uuid
from pathlib import Path
from typing import Any

from skillnote.client import outbox
from skillnote.client.agents import AGENTS, DEFAULT_AGENT
from skillnote.client.console import CommandError, format_count, print_json, print_line, print_table, print_text, warn
from skillnote.client.discovery import find_visible_projects
from skillnote.client.server import Server, quote_segment
from skillnote.client.sync.manifest import explain_unavailable, fetch_manifest
from skillnote.client.usage import find_used_version
from skillnote.format.limits import MIB, human_size

_SKILL_KEYS = ("name", "description", "collections", "currentVersion")
_MAX_SHOWN_BYTES = 50 * MIB


def list_command(options: argparse.Namespace) -> int:
    server = Server.from_environment()
    if options.collections:
        items = server.rows("/v1/collections", "name", "count", "description")
        rows = [(row["name"], format_count(row["count"], "skill"), _one_line(row["description"])) for row in items]
        if options.json:
            print_json({"collections": items})
        else:
            print_table(rows)
            print_line(f"{format_count(len(rows), 'collection')}.")
        return 0
    names = ",".join(options.collection)
    # The list route gives the same empty answer for an unknown collection as for an empty one.
    unavailable = fetch_manifest(server, {"collections": names}).unavailable if names else []
    _show_skills(server.rows("/v1/skills", *_SKILL_KEYS, collections=names), options.json)
    for name in unavailable:
        warn(explain_unavailable(name))
    return int(bool(unavailable))


def search_command(options: argparse.Namespace) -> int:
    query = {"q": " ".join(options.words), "limit": str(options.limit)}
    _show_skills(Server.from_environment().rows("/v1/search", *_SKILL_KEYS, **query), options.json)
    return 0


def show_command(options: argparse.Namespace) -> int:
    server, route = Server.from_environment(), f"/v1/skills/{quote_segment(options.skill)}"
    if options.file:
        path = "/".join(map(quote_segment, options.file.split("/")))
        return _show_file(server, f"{route}/files/{path}", options.json)
    skill = server.get(route)
    if not isinstance(skill, dict) or "content_md" not in skill:
        raise server.not_a_registry()
    if options.json:
        print_json(skill)
        return 0
    print_line(f"{skill['name']}, version {skill['current_version']}, in {', '.join(skill['collections'])}")
    print_line(_one_line(skill["description"]))
    print_line("")
    print_table([("", file["path"], human_size(file["size"])) for file in skill["files"]])
    print_line("")
    if skill.get("kind") == "plugin":
        print_table([("", each["name"], _one_line(each["description"])) for each in skill["skills"]])
        print_line(f"It is a plugin with {format_count(len(skill['skills']), 'skill')}.")
    else:
        print_text(skill["content_md"].strip("\n"))
    return 0


def rate_command(options: argparse.Namespace) -> int:
    server = Server.from_environment()
    rating = {"id": str(uuid.uuid4()), "skill_slug": options.skill, "rating": options.stars, "outcome": options.note}
    version_fields = _synced_version_fields(server, options.skill, options.agent)
    rating.update(agent_name=options.agent, session_id=options.session, **version_fields)
    try:
        reply, is_sent = server.post("/v1/analytics/ratings", rating), True
        if isinstance(reply, dict) and reply.get("status") == "ignored":
            raise CommandError(f"the rating was not taken: {reply.get('reason')}", "SKILL_NOT_FOUND")
    except CommandError as error:
        if error.code != "UNAVAILABLE":
            raise
        outbox.enqueue(server.address, outbox.RATING, rating)
        warn(str(error))
        is_sent = False
    text = f"Rated {options.skill} {options.stars} of 5." if is_sent else "The rating goes with the next sync."
    result = {"skill": options.skill, "rating": options.stars, "sent": is_sent}
    print_json(result) if options.json else print_line(text)
    return 0


def _synced_version_fields(server: Server, name: str, agent: str | None) -> dict[str, Any]:
    """Return the fields that name the synced version, because the rating is for that and not for the live one."""
    agent = agent if agent and agent in AGENTS else DEFAULT_AGENT
    used = find_used_version(agent, find_visible_projects(Path.cwd()), name)
    return used.report_fields if used and used.last_sync.server == server.address else {}


def _show_file(server: Server, route: str, as_json: bool) -> int:
    try:
        text = server.get_bytes(route, _MAX_SHOWN_BYTES).decode()
    except UnicodeDecodeError as error:
        raise CommandError("that file is not text; `skillnote add` installs the whole skill") from error
    print_json({"content": text}) if as_json else print_text(text)
    return 0


def _show_skills(skills: list[dict[str, Any]], as_json: bool) -> None:
    if as_json:
        print_json({"skills": skills})
        return
    print_table([_skill_row(skill) for skill in skills])
    print_line(f"{format_count(len(skills), 'skill')}.")


def _skill_row(skill: dict[str, Any]) -> tuple[str, ...]:
    name = f"{skill['name']} (plugin)" if skill.get("kind") == "plugin" else skill["name"]
    return name, f"v{skill['currentVersion']}", ",".join(skill["collections"]), _one_line(skill["description"])


def _one_line(text: str) -> str:
    return " ".join(text.split())
