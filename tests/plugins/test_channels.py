"""What the marketplaces and the other channels do with a plugin. The real agents are in tests/system."""

import io
import json
import zipfile

from dulwich.object_store import iter_tree_contents

from tests.cast import DESCRIPTION, content_of, ok, refusal
from tests.feeds.test_git import WHY, fetched, head, text_in
from tests.samples import plugin_files


def cloned(caller, collection="team"):
    store = fetched(caller, collection=collection)
    entries = iter_tree_contents(store, store[head(caller, collection)].tree)
    return {entry.path.decode(): store[entry.sha].data.decode() for entry in entries}


def sources(files):
    return {entry["name"]: entry["source"] for entry in json.loads(files[".claude-plugin/marketplace.json"])["plugins"]}


def test_each_channel_carries_a_plugin_whole_or_leaves_it_out(team):
    team.publish("notes")
    team.publish_plugin(plugin_files())
    reader = team.reader

    files = cloned(reader)
    assert sources(files) == {"team": "./", "kit": "./plugins/kit"}
    inside = {path.removeprefix("plugins/kit/"): text for path, text in files.items() if "/kit/" in path}
    assert inside == plugin_files()
    listed = ok(reader.get("/marketplace/team.json"))["plugins"]
    assert [entry["source"]["path"] for entry in listed] == ["plugins/kit", "skills/notes"]
    archive = zipfile.ZipFile(io.BytesIO(content_of(reader.get("/v1/skills/kit/current/download"))))
    assert {path: archive.read(path).decode() for path in archive.namelist()} == plugin_files()

    index = "/c/team/.well-known/agent-skills"
    assert [skill["name"] for skill in ok(reader.get(f"{index}/index.json"))["skills"]] == ["notes"]
    assert refusal(reader.get(f"{index}/kit.zip")) == (404, "SKILL_NOT_FOUND")
    assert "it is a plugin" in reader.browser.get("/connect/claude-ai/").text

    used = len(DESCRIPTION + "Use when writing release notes." + "Use when reviewing a diff.")
    assert ok(reader.get("/v1/collections/team"))["description_chars"] == used
    assert reader.browser.get("/skills/?collection=team").context["budget"].used == used

    ok(team.owner.post("/v1/skills/kit/withdraw", WHY))
    assert b"kit" not in text_in(fetched(reader))
    assert [entry["name"] for entry in ok(reader.get("/marketplace/team.json"))["plugins"]] == ["notes"]


def test_whichever_plugin_had_the_collections_name_first_keeps_it(team):
    head(team.reader)
    team.publish_plugin(plugin_files("team"))
    assert sources(cloned(team.reader)) == {"team": "./", "team-plugin": "./plugins/team"}

    team.add_collection("kit")
    team.publish_plugin(plugin_files(), "kit")
    commands = team.reader.browser.get("/connect/?collection=kit").context["commands"]
    assert commands["claude_plugin"].endswith("install kit-skills@skillnote-kit")
    assert sources(cloned(team.reader, "kit")) == {"kit-skills": "./", "kit": "./plugins/kit"}
    ok(team.owner.post("/v1/skills/kit/withdraw", WHY))
    assert sources(cloned(team.reader, "kit")) == {"kit-skills": "./"}
