"""A plugin is edited, merged, renamed, taken back and purged as a skill is, and stays a plugin throughout."""

import json

import pytest

from apps.operation import integrity
from apps.versioning.merge import merge_trees
from apps.versioning.models import PluginSkill, Revision
from skillnote.format.json_text import with_json_value
from skillnote.format.tree import File
from tests.cast import content_of, ok, proposed, refusal
from tests.samples import plugin_files, skill_md
from tests.site.test_purge import SECRET, is_stored_anywhere, purge

KIT, MANIFEST = "/v1/skills/kit", ".claude-plugin/plugin.json"


def edit(team, texts, address=KIT, **fields):
    files = {path: None if text is None else {"content": text} for path, text in texts.items()}
    return team.editor.patch(address, {"files": files, **fields})


def test_plugin_with_a_skill_at_its_top_stays_a_plugin_through_every_kind_of_change(team):
    team.publish_plugin(plugin_files() | {"SKILL.md": skill_md("top"), ".codex-plugin/plugin.json": '{"name":"kit"}'})
    first, second = proposed(edit(team, {"a.md": "A"})), proposed(edit(team, {"b.md": "B"}))
    ok(team.reviewer.approve(first))
    ok(edit(team, {"c.md": "C"}, f"/v1/changes/{second['id']}"))
    ok(team.reviewer.approve(ok(team.editor.post(f"/v1/changes/{second['id']}/rebase"))))
    ok(team.reviewer.approve(proposed(team.editor.post(f"{KIT}/content-versions/1/restore"))))
    ok(team.reviewer.post(f"{KIT}/content-versions/3/set-latest", {"reason": "Wanted."}))
    ok(team.reviewer.approve(proposed(team.editor.patch(KIT, {"name": "Tool Box", "description": "Tools."}))))
    assert team.reader.synced() == {"tool-box": 6}
    codex = content_of(team.reader.get("/v1/skills/tool-box/files/.codex-plugin/plugin.json"))
    assert codex == b'{"description": "Tools.","name":"tool-box"}'
    assert content_of(team.reader.get("/v1/skills/tool-box/files/SKILL.md")).decode() == skill_md("top")
    ok(team.reviewer.approve(proposed(team.editor.delete("/v1/skills/tool-box"))))
    assert team.reader.synced() == {}
    assert set(Revision.objects.values_list("kind", flat=True)) == {"plugin"}
    assert [*integrity.check_revisions(), *integrity.check_descriptions()] == []
    PluginSkill.objects.filter(revision=first["digest"], name="notes").delete()
    [fault] = integrity.check_descriptions()
    assert fault == f"revision {first['digest']} of kit is not listed as its manifest and its skills say"


def test_skill_that_became_a_plugin_can_be_rolled_back_but_not_proposed_as_a_skill_again(team):
    team.publish("kit")
    ok(team.reviewer.approve(proposed(edit(team, plugin_files() | {"SKILL.md": None}))))
    assert ok(team.reader.get(KIT))["kind"] == "plugin"
    assert refusal(team.editor.post(f"{KIT}/content-versions/1/restore")) == (409, "KIND_DIFFERS")
    ok(team.reviewer.post(f"{KIT}/content-versions/1/set-latest"))
    assert ok(team.reader.get(KIT))["kind"] == "skill"


def test_edit_that_would_break_a_plugin_is_refused_with_the_cause(team):
    team.publish_plugin(plugin_files())
    assert f"{MANIFEST}:2: not valid JSON" in edit(team, {MANIFEST: '{"name":\n}'}).json()["error"]["message"]
    assert f"a plugin needs a {MANIFEST}" in edit(team, {MANIFEST: None}).json()["error"]["message"]
    assert "no text or frontmatter of its own" in team.editor.edit("Text.", "kit").json()["error"]["message"]
    assert refusal(edit(team, {MANIFEST: None, "SKILL.md": skill_md("kit")})) == (409, "KIND_DIFFERS")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            '\ufeff{\r\n  "author": {"name": "a"},\r\n  "name" : "kit"\r\n}',
            '\ufeff{\r\n  "author": {"name": "a"},\r\n  "name" : "box"\r\n}',
        ),
        ('{\n  "a": "\\", \\"name\\": 1"\n}', '{\n  "name": "box",\n  "a": "\\", \\"name\\": 1"\n}'),
        ("{}", '{"name": "box"}'),
    ],
)
def test_rename_changes_nothing_else_in_a_manifest(text, expected):
    assert with_json_value(text, "name", "box") == expected


def test_merge_that_would_repeat_a_key_of_a_manifest_is_a_conflict():
    base = {"name": "kit", "version": "1", "license": "MIT", "homepage": "h", "keywords": []}
    sides = (base, {"hooks": "./a.json", **base}, {**base, "hooks": "./b.json"})
    trees = ([File.from_bytes(MANIFEST, json.dumps(side, indent=1).encode())] for side in sides)
    assert merge_trees(*trees).conflicts == [MANIFEST]


def test_purge_erases_what_a_manifest_or_an_inner_skill_said_and_a_new_version_can_follow(team):
    inner = skill_md("notes", extra=f"when_to_use: {SECRET}\n").replace("description: ", f"description: {SECRET} ")
    files = plugin_files(description=f"Uses {SECRET}.") | {"skills/notes/SKILL.md": inner}
    team.publish_plugin(files)
    purge(team, inner)
    purge(team, files[MANIFEST])
    assert not is_stored_anywhere(SECRET)
    assert (team.reader.synced(), list(integrity.check_revisions())) == ({}, [])
    ok(team.editor.browser.get("/skills/kit/history/"))
    change = proposed(edit(team, {path: plugin_files()[path] for path in (MANIFEST, "skills/notes/SKILL.md")}))
    ok(team.reviewer.approve(change))
    assert team.reader.synced() == {"kit": 2}
