"""Dependencies in review, on a skill's page, and in the actions that would break one."""

import hashlib
import re

import pytest

from apps.versioning.models import Requirement
from tests.cast import ok, proposed, refusal
from tests.dependencies.graph import propose, publish
from tests.mcp.agent import Agent
from tests.samples import plugin_files, skill_md

WHY = {"reason": "Bad."}


def test_review_shows_what_changes_and_who_could_not_get_it(team):
    for name in ("libs", "hidden"):
        team.add_collection(name)
    publish(team, "secret", "", "hidden")
    ok(team.admin.delete("/v1/collections/hidden/members/reviewer"), 204)
    publish(team, "base", "", "libs")
    publish(team, "app", "base, dropped")
    propose(team, "waiting")
    change = propose(team, "app", "base, base@^9, absent, secret, waiting")

    def shown():
        return ok(team.reviewer.token("review").get(f"/v1/changes/{change['id']}"))["dependencies"]

    assert (shown()["added"], shown()["removed"]) == (["absent", "base@^9", "secret", "waiting"], ["dropped"])
    assert [warning.partition(", so a sync")[0] for warning in shown()["warnings"]] == [
        "absent does not exist, or is not available to you",
        "base@^9 matches no release",
        "secret does not exist, or is not available to you",
        "waiting is waiting for its first approval",
    ]
    team.grant(team.outsider, "reader")
    page = team.reviewer.browser.get(f"/review/{change['id']}/").text
    assert "Not every reader of team can read libs, where base is." in page
    assert "<code>dropped</code>" in page
    team.set_policy("libs", visibility="internal")
    assert len(shown()["warnings"]) == 4


def test_a_skill_shows_only_the_dependents_that_one_can_see(team):
    team.add_collection("apps")
    team.grant(team.outsider, "reader")
    publish(team, "base", "absent", release="1.0.0")
    publish(team, "base", "absent", body="Second.\n")
    publish(team, "pinning", "base@^1", "apps")
    publish(team, "following", "base", "apps")
    ok(team.reviewer.approve(proposed(team.editor.patch("/v1/skills/base", {"name": "core"}))))
    for person, expected in ((team.reader, ["following", "pinning"]), (team.outsider, [])):
        detail = ok(person.get("/v1/skills/core"))
        assert (detail["requires"], detail["required_by"]) == (["absent"], expected)
        assert ("following" in person.browser.get("/skills/core/").text) == bool(expected)
    assert "(now core)" in team.reader.browser.get("/skills/following/").text
    for person, expected in ((team.editor, ["absent"]), (team.reader, [])):
        assert re.findall(r"([\w-]+) does not exist", person.browser.get("/attention/").text) == expected
    assert refusal(team.admin.delete("/v1/reserved/skills/base")) == (409, "NAME_IN_USE")

    for which, lacking in (({"version": 3}, "following"), ({}, "pinning")):
        effects = ok(team.reviewer.post("/v1/skills/core/withdraw", {**WHY, **which}))["effects"]
        assert f"It is needed by {lacking}, which is still delivered." in " ".join(effects)


@pytest.mark.django_db(transaction=True)
def test_load_skill_names_what_is_needed(team):
    publish(team, "app", "base, style@^1")
    needing = {
        "skills/notes/SKILL.md": skill_md("notes", extra="metadata: {requires: base review}\n"),
        "skills/review/SKILL.md": skill_md("review", extra="metadata: {requires: style}\n"),
    }
    team.publish_plugin(plugin_files() | needing)
    agent = Agent(team.reader.token("read"))
    expected = {"app": "- base\n- style (written for ^1)", "kit": "- base\n- style", "kit:notes": "- base"}
    for name, listed in expected.items():
        needs = f"{name} needs these. Get each with load_skill, unless you have already:\n{listed}"
        assert needs in agent.says("load_skill", name=name).split("\n\n")


def test_a_purge_erases_requirements(team):
    publish(team, "app", "leaked-name")
    text = skill_md("app", "First.\n", "metadata:\n  requires: leaked-name\n")
    assert Requirement.objects.exists()
    ok(team.admin.post(f"/v1/purge/{hashlib.sha256(text.encode()).hexdigest()}", WHY))
    assert not Requirement.objects.exists()
