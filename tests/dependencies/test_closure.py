"""What the manifest holds when skills need each other."""

import pytest

from apps.access.models import Collection
from apps.api.asgi import streams as follower
from skillnote.client.differences import assemble
from tests.cast import ok
from tests.dependencies.graph import entries, publish
from tests.live import send, streams
from tests.samples import plugin_files, skill_md

WHY = {"reason": "Bad."}


@pytest.fixture
def libs(team):
    team.add_collection("libs")


def unmet(entry):
    return [tuple(each.values()) for each in entry.get("unmet", ())]


def test_the_closure_crosses_collections_cycles_plugins_and_renames(team, libs, django_assert_num_queries):
    publish(team, "app", "base, kit:review")
    publish(team, "base", "app", "libs")
    publish(team, "deep", "", "libs")
    publish(team, "unrelated", "", "libs")
    needing = {"skills/notes/SKILL.md": skill_md(extra="metadata: {requires: deep}\n")}
    team.publish_plugin(plugin_files() | needing, "libs")
    held = team.reader.get("/v1/sync?collections=team")
    why = {entry["name"]: (entry["required_by"], "is_dependency" in entry) for entry in held.json()["skills"]}
    assert why == {"app": (["base"], False), "base": (["app"], True), "kit": (["app"], True), "deep": (["kit"], True)}
    assert list(entries(team.reader, "collections=team&dependencies=false")) == ["app"]
    with django_assert_num_queries(1):
        assert team.reader.get("/v1/sync?collections=team", **{"If-None-Match": held["ETag"]}).status_code == 304

    ok(team.reviewer.approve(ok(team.editor.patch("/v1/skills/deep", {"name": "deeper"}), 202)["change"]))
    changed = ok(team.reader.get(f"/v1/sync?collections=team&since={held.json()['cursor']}"))
    assert len(changed["buckets"]) == 1
    whole = {entry["name"]: entry for entry in assemble(held.json(), changed)["skills"]}
    assert (whole["deeper"]["required_by"], unmet(whole["kit"])) == (["kit"], [])


def test_missing_hidden_and_withdrawn_look_alike(team, libs):
    team.grant(team.outsider, "reader")
    publish(team, "app", "base, style@^1")

    def seen():
        return team.outsider.get("/v1/sync?collections=team").content

    missing = seen()
    lacking = [("base", "unavailable", None, None), ("style@^1", "unavailable", None, None)]
    assert unmet(entries(team.outsider)["app"]) == lacking
    publish(team, "base", "", "libs")
    publish(team, "style", "", "libs", release="1.0.0")
    assert (seen(), list(entries(team.reader))) == (missing, ["app", "base", "style"])
    narrow = team.reader.token("read", collection_ids=[Collection.objects.get(name="team").pk])
    assert list(entries(narrow)) == ["app"]
    team.grant(team.outsider, "reader", "libs")
    assert list(entries(team.outsider)) == ["app", "base", "style"]
    for name in ("base", "style"):
        ok(team.reviewer.post(f"/v1/skills/{name}/withdraw", WHY))
    assert seen() == missing


def test_an_admin_gets_no_dependency_from_a_private_collection_without_review(team, libs):
    publish(team, "app", "base, missing")
    publish(team, "base", "", "libs")
    ok(team.outsider.post("/v1/collections", {"name": "own", "required_approvals": 0}), 201)
    ok(team.outsider.create("missing", collections=["own"]), 201)
    assert list(entries(team.admin)) == ["app", "base"]
    assert list(entries(team.admin, "collections=team,own")) == ["app", "base", "missing"]
    assert unmet(entries(team.admin, "collections=team,own")["app"]) == []


def test_pins_hold_together_where_they_overlap_and_are_reported_where_they_do_not(team, libs):
    publish(team, "old-helper", "", "libs")
    for release, requires in (("1.0.0", "old-helper"), ("1.5.0", ""), ("2.0.0", "")):
        publish(team, "base", requires, "libs", release=release)
    for name, pin in {"wide": "^1", "exact": "1.0.0", "newer": "^2", "any": "*"}.items():
        publish(team, name, f"base@{pin}")

    def outcome(*asked):
        found = entries(team.reader, "pins=" + ",".join(name if "@" in name else f"{name}@*" for name in asked))
        lacking = {name: unmet(entry) for name, entry in found.items() if unmet(entry)}
        return found.get("base", {}).get("version"), "old-helper" in found, lacking

    assert outcome("wide", "any") == outcome("wide", "base") == outcome("wide", "base@stable") == (2, False, {})
    assert outcome("wide", "exact") == outcome("exact", "base@^1") == (1, True, {})
    wide, newer = [("base@^1", "conflict", "newer", "^2")], [("base@^2", "conflict", "wide", "^1")]
    assert outcome("wide", "newer") == (None, False, {"wide": wide, "newer": newer})
    assert outcome("wide", "newer", "any") == (3, False, {"wide": wide})
    assert outcome("exact", "newer", "base@^1") == (1, True, {"newer": [("base@^2", "conflict", None, "^1")]})
    assert outcome("any", "base@^9") == (None, False, {"any": [("base", "unavailable", None, None)]})
    team.set_policy("libs", required=True)
    assert outcome("wide") == (3, False, {"wide": [("base@^1", "required", None, None)]})


def test_pins_that_undo_each_other_come_to_an_end(team):
    publish(team, "hen", "", release="1.0.0")
    publish(team, "hen", "egg@1.0.0", release="2.0.0")
    publish(team, "egg", "hen@1.0.0", release="1.0.0")
    publish(team, "egg", "", release="2.0.0")
    assert [entry["release"] for entry in entries(team.reader).values()] == ["1.0.0", "1.0.0"]


@pytest.mark.django_db(transaction=True)
def test_a_stream_follows_what_is_needed_and_nothing_else(team, libs, monkeypatch):
    monkeypatch.setattr(follower, "KEEPALIVE_SECONDS", 0.02)
    with streams() as opened:
        stream = opened(send(team.reader, "GET", "/v1/events?collections=team"))
        assert stream.next()
        publish(team, "app", "base")
        assert stream.so_far()
        publish(team, "unrelated", "", "libs")
        assert not stream.so_far()
        publish(team, "base", "", "libs")
        assert stream.so_far()
        ok(team.reviewer.post("/v1/skills/base/withdraw", WHY))
        assert stream.so_far()
