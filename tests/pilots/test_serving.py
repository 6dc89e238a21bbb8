"""Who receives a pilot, and who cannot reach it."""

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from apps.api.asgi import streams as follower
from tests.cast import content_of, ok, refusal
from tests.dependencies.graph import propose, publish
from tests.devices.test_devices import flagged, report
from tests.live import send, streams
from tests.mcp.agent import Agent
from tests.pilots.conftest import FIRST, PILOT, SECOND, entry_for, version_for
from tests.samples import plugin_files


def fleet_entry(caller):
    return next(skill for skill in ok(caller.get("/v1/fleet"))["skills"] if skill["name"] == "notes")


def ways_in(team, caller):
    """Return the routes by which `caller` can read the pilot's text."""
    skill_id = entry_for(team.editor)["id"]
    answers = {
        "digest": caller.get(f"/v1/skills/notes/revisions/{team.digest}/download"),
        "stream": caller.post("/v1/sync/download", {"skills": [{"id": skill_id, "digest": team.digest}]}),
        "history": caller.get("/v1/skills/notes/content-versions"),
        "page": caller.browser.get("/skills/notes/?version=2"),
        "diff": caller.browser.get("/skills/notes/history/compare/?from=1&to=2"),
        "skill": caller.get("/v1/skills/notes"),
        "list": caller.get("/v1/skills?collections=team"),
        "plain page": caller.browser.get("/skills/notes/"),
    }
    found = {way for way, answer in answers.items() if b"piloted" in content_of(answer)}
    found |= {way for way in ("digest", "diff") if answers[way].status_code == 200}  # Neither holds the plain text.
    return found | ({"pin"} if entry_for(caller, f"pins=notes@sha256:{team.digest}") else set())


def test_only_members_who_can_read_reach_a_pilot_and_nobody_a_stopped_one(team):
    assert team.approval["outcome"] == "pilot"
    live, theirs = entry_for(team.reader), entry_for(team.member)
    assert (live["version"], "pilot" in live) == (1, False)
    assert {key: value for key, value in theirs.items() if key != "pilot"} == live
    assert (theirs["pilot"]["version"], theirs["pilot"]["digest"]) == (2, team.digest)
    assert version_for(team.member, "pins=notes@*") == 2
    assert version_for(team.member, f"collections=team&pins=notes@sha256:{live['digest']}") == 1
    assert team.member.body_of() == FIRST

    team.join(team.outsider)
    assert ways_in(team, team.member) == {"digest", "stream", "history", "page", "diff"}
    assert (ways_in(team, team.reader), ways_in(team, team.outsider)) == (set(), set())
    assert refusal(team.reader.get(PILOT)) == (404, "NO_PILOT")
    assert (fleet_entry(team.member)["pilot"], fleet_entry(team.member)["approved"]) == (team.digest, [team.digest])
    assert team.digest not in str(fleet_entry(team.reader))

    ok(team.reviewer.post(f"{PILOT}/stop"))
    assert (team.served(), ways_in(team, team.member)) == ((1, 1), set())
    assert team.editor.browser.get("/skills/notes/download/?version=2").status_code == 404
    assert entry_for(team.member)["withdrawn_digests"] == [team.digest]
    [withdrawn] = fleet_entry(team.member)["withdrawn"]
    assert (withdrawn["digest"], withdrawn["reason"]) == (team.digest, "Its pilot was stopped.")

    # The same content is served again once it has passed review again.
    change = ok(team.editor.post("/v1/skills/notes/content-versions/2/restore"), 202)["change"]
    ok(team.reviewer.approve(change))
    assert (team.served(), entry_for(team.member)["withdrawn_digests"]) == ((1, 3), [])
    assert (fleet_entry(team.member)["pilot"], fleet_entry(team.member)["withdrawn"]) == (team.digest, [])


def test_the_server_judges_a_members_copy_as_their_machine_does(team):
    copy = {"id": entry_for(team.member)["id"], "digest": team.digest, "version": 2}
    report(team.member, [copy])
    assert flagged(team.admin) == {"member": ([], [], [])}
    ok(team.reviewer.post(f"{PILOT}/stop", {"reason": "Bad."}))
    assert flagged(team.admin) == {"member": (["notes"], [], [])}
    assert "Its pilot was stopped. Bad." in str(ok(team.owner.get("/v1/skills/notes/exposure?version=2")))


def test_a_pilot_follows_the_group_and_the_setting(team):
    ok(team.owner.post("/v1/collections", {"name": "showcase"}), 201)
    team.grant(team.outsider, "reader", "showcase")
    ok(team.owner.put("/v1/skills/notes/links/showcase"))

    def served():
        return (*team.served(), version_for(team.outsider, "collections=showcase"))

    assert served() == (1, 2, 1)
    team.join(team.reader)
    ok(team.admin.delete("/v1/groups/early/members/member"), 204)
    assert served() == (2, 1, 1)
    ok(team.admin.post("/v1/groups", {"name": "guests"}), 201)
    team.join(team.outsider, "guests")
    assert served() == (2, 1, 1)
    team.set_policy(pilot_group="guests")
    assert served() == (1, 1, 2)
    team.set_policy(pilot_group=None)
    assert served() == (1, 1, 1)
    team.set_policy(pilot_group="early", pilot_hours=3)
    assert served() == (2, 1, 1)
    ok(team.admin.delete("/v1/groups/early"), 204)
    assert (served(), ok(team.owner.get("/v1/collections/team"))["pilot_group"]) == ((1, 1, 1), None)
    assert ok(team.editor.get(PILOT))["promotes_at"] is None
    ok(team.reviewer.post(f"{PILOT}/promote"))
    assert served() == (2, 2, 2)

    for settings, status in (
        ({"pilot_group": "nobody"}, 404),
        ({"pilot_hours": -1}, 422),
        ({"pilot_hours": 9000}, 422),
    ):
        assert team.owner.patch("/v1/collections/team", settings).status_code == status


def test_an_unchanged_poll_costs_a_member_no_more_than_anyone(team):
    def queries(caller, path):
        etag = caller.get(path)["ETag"]
        with CaptureQueriesContext(connection) as captured:
            assert caller.get(path, **{"If-None-Match": etag}).status_code == 304
        return len(captured)

    for path in ("/v1/sync?collections=team", "/v1/fleet"):
        assert queries(team.member, path) == queries(team.reader, path) == 1


def test_what_only_a_pilot_needs_is_nested_in_it(team):
    team.add_collection("libs")
    team.grant(team.member, "reader", "libs")
    publish(team, "deep", collection="libs")
    publish(team, "base", "deep", "libs")
    ok(team.reviewer.approve(propose(team, "notes", "base", body=SECOND)))
    assert [entry["name"] for entry in ok(team.member.get("/v1/sync?collections=team"))["skills"]] == ["notes"]
    brings = entry_for(team.member)["pilot"]["brings"]
    assert [(entry["name"], entry["required_by"]) for entry in brings] == [("base", ["notes"]), ("deep", ["base"])]

    ok(team.reviewer.post(f"{PILOT}/promote"))
    team.set_policy("libs", pilot_group="early")
    publish(team, "deep", collection="libs", body="Second.\n")
    assert (version_for(team.reader, name="deep"), version_for(team.member, name="deep")) == (1, 2)


@pytest.mark.django_db(transaction=True)
def test_mcp_and_the_streams_give_a_member_the_pilot(team, monkeypatch):
    monkeypatch.setattr(follower, "KEEPALIVE_SECONDS", 0.02)
    team.publish_plugin(plugin_files())
    added = {"skills/extra/SKILL.md": "---\nname: extra\ndescription: Use when piloting.\n---\nBe bold.\n"}
    assert team.publish_plugin({**plugin_files(), **added})["outcome"] == "pilot"
    member, reader = Agent(team.member), Agent(team.reader)
    for agent, number, body in ((member, 2, SECOND), (reader, 1, FIRST)):
        assert f"# notes (version {number})\n\n{body}" in agent.says("load_skill", name="notes")
        assert f"- notes (version {number})" in agent.says("search_skills", query="takes notes")
        assert body in agent.ask("resources/read", uri="skill://notes/SKILL.md")["contents"][0]["text"]
        assert agent.ask("skills/get", uri="skill://notes/SKILL.md")["skill"]["_meta"] == {"skillnote/version": number}
        for kind in ("prompts", "tools"):
            assert any("extra" in name for name in agent.listed(kind)) == (agent is member)
    assert "Be bold." in member.says("load_skill", name="kit:extra")
    assert "(version 2)" in member.says("complete_skill", skill_slug="notes", rating=4)

    with streams() as opened:
        watchers = [opened(send(person, "GET", "/v1/events?collections=team")) for person in (team.reader, team.member)]

        def woken():
            return [bool(watcher.so_far()) for watcher in watchers]

        woken()
        team.approve_edit(f"{SECOND}Four.\n")
        assert woken() == [False, True]
        team.join(team.reader)
        assert woken() == [True, False]
        ok(team.reviewer.post(f"{PILOT}/stop"))
        assert woken() == [True, True]
