"""An import takes plugins whole when it is asked to, and its source goes on doing so."""

import io
import json
import zipfile

from apps.versioning.models import Skill
from apps.versioning.storage import revision_files
from tests.cast import content_of, ok
from tests.imports.calls import apply, approve_all, inspect, run_jobs, waiting
from tests.imports.test_plugin_parts import inside
from tests.samples import make_zip, plugin_files, skill_md

MANIFEST, MARKETPLACE = ".claude-plugin/plugin.json", ".claude-plugin/marketplace.json"


def marketplace(*plugins):
    return {MARKETPLACE: json.dumps({"name": "shop", "plugins": plugins})}


def results(response):
    reply = ok(response, 201)
    return {each["name"]: (each["kind"], each["outcome"]) for each in reply["imported"] + reply["skipped"]}


def live_files(name):
    return {file.path: file for file in revision_files(Skill.objects.get(name=name).publication.version.revision)}


def refresh(team, imported):
    return ok(team.editor.post(f"/v1/import/sources/{imported.json()['source_id']}/refresh", {"mode": "apply"}))


def test_a_marketplace_is_imported_byte_for_byte_and_an_edited_hook_opens_a_change_that_says_so(team, host):
    kit = {path: text.encode() for path, text in plugin_files().items()}
    kit |= {"hooks/run.sh": b"#!/bin/sh\r\n", "logo.png": b"\x89PNG\0\xff"}
    kit["skills/notes/SKILL.md"] = b"\xef\xbb\xbf---\r\nname: Notes\r\ndescription: Use: often.\r\n---\r\nBe brief."
    far = host.add("far", {".codex-plugin/plugin.json": '{"name": "far"}', "skills/a/SKILL.md": skill_md("a")})
    listed = marketplace(
        {"name": "kit", "source": {"source": "local", "path": "./plugins/kit"}},
        {"name": "far", "source": {"source": "url", "url": far.url}},
    )
    repository = host.add("shop", listed | inside("plugins/kit", kit) | {"loose/SKILL.md": skill_md("loose")})
    (repository.folder / "plugins/kit/hooks/run.sh").chmod(0o755)
    repository.commit()

    imported = apply(team.editor, repository.url, plugins=True)
    whole = ("plugin", "proposed")
    assert results(imported) == {"kit": whole, "far": whole, "loose": ("skill", "proposed")}
    assert imported.json()["warnings"] == []
    approve_all(team)
    assert {path: file.read() for path, file in live_files("kit").items()} == kit
    assert [path for path, file in live_files("kit").items() if file.executable] == ["hooks/run.sh"]
    assert refresh(team, imported)["changed"] == []

    repository.commit({"plugins/kit/hooks/hooks.json": plugin_files(hook="echo edited-upstream")["hooks/hooks.json"]})
    assert [skill["name"] for skill in refresh(team, imported)["changed"]] == ["kit"]
    change = ok(team.reviewer.get(f"/v1/changes/{waiting(team)['kit']['id']}"))
    assert "echo edited-upstream" in json.dumps(change["rights"])
    assert "SessionStart" in json.dumps(change["rights"])
    assert results(apply(team.editor, repository.url))["kit"] == whole


def test_entries_without_a_manifest_and_a_plugin_at_the_top(team, host):
    skills = {f"skills/{name}/SKILL.md": skill_md(name) for name in ("a", "b", "one", "unlisted")}
    listed = marketplace(
        {"name": "pair", "source": "./", "strict": False, "skills": ["./skills/a", "./skills/b"]},
        {"name": "one", "source": "./", "skills": ["./skills/one"]},
        {"name": "go", "source": "./lsp", "lspServers": {"go": {"command": "gopls"}}, "headers": {"Key": "s3cret"}},
        {"name": "gone", "source": "../gone"},
    )
    files = listed | skills | {"lsp/README.md": "Go."}
    host.pages["/shop.zip"] = make_zip(inside("shop-main", files))
    previewed = ok(inspect(team.editor, f"{host.url}/shop.zip", plugins=True))["skills"]
    assert sorted(skill["name"] for skill in previewed) == ["go", "one", "pair", "unlisted"]

    whole, alone = ("plugin", "proposed"), ("skill", "proposed")
    imported = results(apply(team.editor, host.add("shop", files).url, plugins=True))
    assert imported == {"pair": whole, "go": whole, "one": alone, "unlisted": alone, "gone": ("plugin", "refused")}
    approve_all(team)
    assert set(live_files("pair")) == {MANIFEST, MARKETPLACE, "lsp/README.md", "skills/a/SKILL.md", "skills/b/SKILL.md"}
    assert json.loads(live_files("go")[MANIFEST].read()) == {"name": "go", "lspServers": {"go": {"command": "gopls"}}}

    listed = marketplace({"name": "top", "source": "./"}, {"name": "kit", "source": "./more/kit"})
    top = host.add("top", listed | plugin_files("top") | inside("more/kit", plugin_files()))
    (top.folder / "more/top").symlink_to("..")
    top.commit()
    assert results(apply(team.editor, top.url, plugins=True)) == {"top": whole, "kit": whole}
    top.commit({MARKETPLACE: '{"plugins": [],\n}'})
    assert "line 2" in ok(inspect(team.editor, top.url, plugins=True))["warnings"][0]["message"]


def test_a_repository_that_was_imported_as_skills_is_imported_again_with_plugins(team, host):
    repository = host.add("shop", inside("review", plugin_files("review")))
    first = apply(team.editor, repository.url)
    assert (set(results(first)), first.json()["recommends_plugins"]) == ({"notes", "review"}, True)
    approve_all(team)
    stale = ok(inspect(team.editor, repository.url))["inspection_id"]

    page = team.editor.browser.form(f"/imports/{stale}/plugins/")
    run_jobs()
    assert "in place of all the files of review" in team.editor.browser.get(page["Location"]).text
    again = apply(team.editor, None, inspection_id=page["Location"].split("/")[2])
    assert results(again) == {"review": ("plugin", "proposed")}
    assert "stay until you archive them: notes." in again.json()["imported"][0]["messages"][0]
    assert "takes this source's plugins whole" in apply(team.editor, None, inspection_id=stale).text
    approve_all(team)
    assert "agents/checker.md" in live_files("review")

    repository.commit({"review/skills/notes/SKILL.md": skill_md("notes", "Edited upstream.\n")})
    reply = refresh(team, first)
    assert ({skill["name"] for skill in reply["changed"]}, reply["removed"], reply["new"]) == (
        {"notes", "review"},
        [],
        [],
    )


def test_a_plugin_keeps_its_name_and_a_conflict_in_its_manifest_is_left_to_a_person(team, host):
    team.publish("kit")
    repository = host.add("kit", plugin_files(version="1"))
    assert (
        "a plugin keeps its name" in ok(apply(team.editor, repository.url, plugins=True), 201)["skipped"][0]["message"]
    )
    imported = apply(team.editor, repository.url, on_conflict="replace")
    approve_all(team)
    team.publish_plugin(plugin_files(version="ours"))

    repository.commit(plugin_files(version="2"))
    assert [skill["outcome"] for skill in refresh(team, imported)["changed"]] == ["blocked"]
    assert ok(team.reviewer.get(f"/v1/changes/{waiting(team)['kit']['id']}"))["conflicts"] == [MANIFEST]


def test_an_export_comes_back_with_the_same_kinds_with_or_without_the_flag(team, host):
    team.publish_plugin(plugin_files())
    ok(team.editor.push({"SKILL.md": skill_md("both"), MANIFEST: '{"name": "both"}'}))
    approve_all(team)
    host.pages["/export.zip"] = exported = content_of(team.editor.get("/v1/export"))
    listing = json.loads(zipfile.ZipFile(io.BytesIO(exported)).read("skillnote-export.json"))["skills"]
    expected = {(item["kind"], item["digest"]) for item in listing}
    assert {kind for kind, _ in expected} == {"plugin", "skill"}

    for plugins in (False, True):
        pushed = ok(team.editor.push(exported, plugins=plugins))["results"]
        assert {(item["kind"], item["digest"]) for item in pushed if item["outcome"] == "unchanged"} == expected
        previewed = ok(inspect(team.editor, f"{host.url}/export.zip", plugins=plugins))["skills"]
        assert {(item["kind"], item["content_hash"]) for item in previewed} == expected


def test_preview_and_result_notice_a_skill_that_points_into_a_sibling(team, host):
    host.pages["/a.zip"] = make_zip({**plugin_files(), "skills/notes/SKILL.md": skill_md("notes", "Use kit:review.")})
    previewed = ok(inspect(team.editor, f"{host.url}/a.zip"))["skills"][0]
    imported = ok(apply(team.editor, f"{host.url}/a.zip"), 201)["imported"][0]
    for messages in (previewed["warnings"], imported["messages"]):
        assert "add review to `metadata.requires`, or take their plugin whole" in messages[0]
