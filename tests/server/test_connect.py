"""The Connect page. Its commands are run in tests/system."""

import re
from dataclasses import replace

from skillnote.format.targets import TARGETS
from tests.cast import Caller, ok


def test_its_token_is_shown_once_and_only_reads_that_collection(team):
    team.add_collection("spare")
    team.publish("notes")
    team.publish("other", collection="spare")
    made = ok(team.owner.browser.form("/connect/", {"collection": "team"}))
    [secret] = set(re.findall(r"skn_\w+", made.text))
    assert "no-store" in made["Cache-Control"]
    assert "skn_" not in ok(team.owner.browser.get("/connect/?collection=team")).text
    assert Caller(secret).synced() == {"notes": 1}
    ok(Caller(secret).edit("Edited.\n"), 403)


def test_it_offers_only_what_can_be_read(team):
    assert "Nothing to connect to yet" in ok(team.outsider.browser.get("/connect/")).text
    ok(team.outsider.browser.get("/connect/?collection=team"), 404)


def test_commands_use_the_public_address_and_the_name_that_the_plugin_has(team, settings):
    settings.PUBLIC_URL = "https://skills.example.com"
    ok(team.reader.get("/git/team.git/info/refs?service=git-upload-pack"))
    team.set_policy(name="renamed")
    text = ok(team.reader.browser.get("/connect/")).text
    assert "add https://token:YOUR_TOKEN@skills.example.com/git/renamed.git\nclaude plugin install team@" in text


def test_it_names_the_skills_that_an_installer_would_drop(team, monkeypatch):
    monkeypatch.setitem(TARGETS, "skills", replace(TARGETS["skills"], size=200))
    team.publish("small")
    team.publish("large", "Words. " * 50)
    assert "MiB: large." in ok(team.reader.browser.get("/connect/")).text
