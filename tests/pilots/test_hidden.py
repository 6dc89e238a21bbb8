"""Every route that reads, called by those who read a skill and are not in its pilot."""

import io
import zipfile

import pytest

from tests.cast import content_of, ok
from tests.routes.rules import RULES
from tests.routes.test_every_route import FOR_PROGRAMS
from tests.samples import plugin_files, skill_md

WORD = "tentative"
QUERIES = ("", "version=3&from=2&to=3", "q=use&sort=size")


def text_of(response):
    content = content_of(response)
    if zipfile.is_zipfile(io.BytesIO(content)):
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            content = b"".join(name.encode() + archive.read(name) for name in archive.namelist())
    return content.decode(errors="replace")


@pytest.mark.sweep
def test_no_route_shows_a_reader_anything_of_a_pilot(world):
    team = world.team
    team.publish_plugin(plugin_files())
    team.set_policy(pilot_group="staff")
    text = skill_md("notes", f"{WORD}\n", f"metadata:\n  requires: {WORD}\n")
    text = text.replace("description: ", f"description: {WORD} ")
    [pushed] = ok(team.editor.push({"SKILL.md": text, f"{WORD}.md": WORD}, note=WORD))["results"]
    added = {f"skills/{WORD}/SKILL.md": skill_md(WORD)}
    approvals = [ok(team.reviewer.approve(pushed["change"])), team.publish_plugin({**plugin_files(), **added})]
    assert [approval["outcome"] for approval in approvals] == ["pilot", "pilot"]
    marks = [WORD, *(approval["digest"][:12] for approval in approvals)]

    def showing(person, queries):
        found = set()
        for key, rule in RULES.items():
            method, _, route = key.partition(" ")
            caller = person if route.startswith(FOR_PROGRAMS) else person.browser
            names = ("notes", "kit") if route.startswith(("skills/<", "v1/skills/<")) else [None]
            for name in names if method == "GET" else ():
                values = {"slug": name, "name": name} if name else {}
                for query in queries:
                    asked = f"{route}?include=content&{query}#"  # `call` adds a query of its own.
                    answer = text_of(world.call(caller, "GET", asked, rule, **values))
                    found.update(route for mark in marks if mark in answer)
        return found

    assert (showing(team.reader, QUERIES), showing(world.guest, QUERIES[:2])) == (set(), set())
    ok(team.admin.put("/v1/groups/staff/members/reader"))
    assert {"v1/sync", "v1/fleet", "skills/<name>/"} <= showing(team.reader, QUERIES[1:2])
