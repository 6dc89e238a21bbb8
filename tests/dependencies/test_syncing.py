"""Dependencies on a developer's machine."""

import json

import pytest

from skillnote.client.files import plugin_folder
from tests.cast import ok
from tests.dependencies.graph import propose, publish


@pytest.fixture
def team(live_server, transactional_db, team, monkeypatch):
    team.add_collection("libs")
    monkeypatch.setenv("SKILLNOTE_URL", live_server.url)
    monkeypatch.setenv("SKILLNOTE_TOKEN", team.reviewer.secret)
    return team


def locked(root):
    return json.loads((root / ".skillnote.lock").read_text())["skills"]


def installed(root, folder=".claude/skills"):
    return sorted(path.name for path in (root / folder).iterdir())


def test_a_dependency_comes_is_locked_is_missed_and_goes(team, project, skillnote):
    publish(team, "app", "base@^1")
    for arguments in (["sync"], ["sync"], ["status"]):
        result = skillnote(*arguments)
        assert (result.code, "app needs base@^1, which is unavailable" in result.err) == (1, True)
    frozen = skillnote("sync", "--frozen", "--json")
    assert (frozen.code, frozen.json["unmet"][0]["cause"], installed(project)) == (1, "not-locked", ["app"])

    publish(team, "base", "deep", "libs", release="1.0.0")
    publish(team, "base", "", "libs", release="2.0.0")
    publish(team, "deep", "", "libs")
    synced = skillnote("sync", "--json")
    why = {"app": [], "base": ["app"], "deep": ["base"]}
    assert (synced.code, {result["name"]: result["required_by"] for result in synced.results}) == (0, why)
    assert {name: entry.get("required_by", []) for name, entry in locked(project).items()} == why
    assert {skill["state"] for skill in skillnote("audit", "--json").json["skills"]} == {"approved"}
    assert "it stays while it is needed by app" in skillnote("remove", "base").err

    publish(team, "app", "", body="Alone.\n")
    assert {result["name"]: result["required_by"] for result in skillnote("sync", "--frozen", "--json").results} == why
    assert skillnote("sync", "--json").outcomes() == {"app": "updated", "base": "removed", "deep": "removed"}
    assert list(locked(project)) == ["app"]

    change = propose(team, "app", "deep, absent")
    assert "installed .claude/skills/deep" in skillnote("try", change["id"]).out
    assert "app needs absent" in skillnote("sync").err
    assert (installed(project), list(locked(project))) == (["app", "deep"], ["app"])
    assert (skillnote("try", "--end").code, installed(project)) == (0, ["app"])


def test_what_a_required_skill_needs_comes_with_it_even_past_a_lock(team, project, skillnote, home):
    publish(team, "app")
    publish(team, "base", "", "libs")
    publish(team, "mine", "", "libs")
    team.set_policy(required=True)
    plugin_folder("codex").mkdir(parents=True)
    assert skillnote("add", "--user", "--agent", "claude-code", "mine").code == skillnote("sync").code == 0

    publish(team, "app", "base")
    assert skillnote("sync", "--frozen").code == skillnote("sync", "--user").code == 0
    assert installed(project) == installed(home, ".agents/skills") == ["app", "base"]
    assert list(locked(home)) == ["mine"]
    ok(team.reviewer.post("/v1/skills/base/withdraw", {"reason": "Bad."}))
    assert skillnote("sync", "--frozen").code == 1
    assert installed(project) == installed(home, ".agents/skills") == ["app"]
