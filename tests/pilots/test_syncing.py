"""A pilot on a member's machine."""

import json

import pytest

from tests.cast import ok
from tests.client.conftest import home, hook, project, set_aside, skillnote  # noqa: F401
from tests.dependencies.graph import propose, publish
from tests.pilots.conftest import FIRST, PILOT, SECOND


@pytest.fixture
def team(live_server, transactional_db, team, monkeypatch):
    monkeypatch.setenv("SKILLNOTE_URL", live_server.url)
    monkeypatch.setenv("SKILLNOTE_TOKEN", team.member.secret)
    return team


def test_a_pilot_is_installed_but_never_locked_frozen_or_committed(team, project, skillnote, hook):  # noqa: F811
    def installed(*arguments, **config):
        (project / ".skillnote.json").write_text(json.dumps({"collections": ["team"], **config}))
        synced = skillnote("sync", "--json", *arguments)
        assert synced.code == 0, synced.err
        locked = json.loads((project / ".skillnote.lock").read_text())["skills"]
        assert {name: entry["version"] for name, entry in locked.items()} == {"notes": 1}
        return {each["name"]: (each["version"], each["pilot"]) for each in synced.results if each["version"]}

    team.add_collection("libs")
    team.grant(team.member, "reader", "libs")
    publish(team, "base", collection="libs")
    ok(team.reviewer.approve(propose(team, "notes", "base", body=SECOND)))
    live = {"notes": (1, False)}
    assert (installed(gitignore=False), installed(frozen=True), installed("--frozen")) == (live, live, live)
    assert installed() == {"notes": (3, True), "base": (1, False)}
    assert {skill["state"] for skill in skillnote("audit", "--json").json["skills"]} == {"approved"}
    status = skillnote("status", "--check")
    assert (status.code, "v3 is a pilot" in status.out) == (0, True)

    copy = project / ".claude/skills/notes/SKILL.md"
    (project / ".skillnote.json").write_text("{")
    hook("claude-code", "SessionStart", source="startup")
    assert copy.read_text().endswith(SECOND)

    # An edit of a stopped pilot's copy proposes only that edit, and the copy is taken out of use.
    installed()
    team.grant(team.member, "editor")
    copy.write_text(copy.read_text().replace("Three.", "Three, mine."))
    ok(team.reviewer.post(f"{PILOT}/stop"))
    [pushed] = skillnote("push", copy.parent, "--json").results
    proposed = team.reviewer.get(f"/v1/changes/{pushed['change']['id']}/files/SKILL.md").getvalue().decode()
    assert proposed.endswith(FIRST.replace("Three.", "Three, mine."))
    assert (installed(), copy.read_text().endswith(FIRST)) == (live, True)
    assert ["Three, mine." in text for text in set_aside(project)] == [True]
