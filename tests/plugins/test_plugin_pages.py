"""The pages of a plugin, and every route with a plugin in the place of a skill."""

import pytest
from django.contrib import admin
from django.db import transaction
from django.urls import reverse

from apps.notifications.dispatch import follow_events
from apps.versioning.models import Revision
from tests.cast import content_of, ok, proposed, refusal
from tests.drafts.test_editor import Tab
from tests.routes.rules import RULES
from tests.routes.test_every_route import FOR_PROGRAMS
from tests.samples import plugin_files, skill_md

MANIFEST = ".claude-plugin/plugin.json"


def test_page_shows_the_readme_the_skills_and_the_parts(team):
    team.publish_plugin(plugin_files() | {"README.md": "# All about it\n", ".mcp.json": "{"})
    page = ok(team.reader.browser.get("/skills/kit/")).text
    for text in ("All about it</h", "kit:review", "SessionStart: runs echo kit-hook-ran", ".mcp.json: not valid JSON"):
        assert text in page
    assert ">plugin</span>" in ok(team.reader.browser.get("/skills/")).text


def test_editor_refuses_a_broken_manifest_and_keeps_the_draft(team):
    team.publish_plugin(plugin_files())
    tab, broken = Tab(team.editor, "/skills/kit/edit/"), {MANIFEST: '{"name": "kit",\n}', "notes.md": "Mine."}
    assert (tab.state["main"], tab.state["path"]) == (MANIFEST, MANIFEST)
    [remark] = ok(tab.post("check", broken))["remarks"]
    assert (remark["level"], remark["path"]) == ("error", MANIFEST)
    assert f"{MANIFEST}:{remark['line']}: not valid JSON" in tab.send(broken).text
    assert Tab(team.editor, "/skills/kit/edit/").text("notes.md") == "Mine."


@pytest.mark.parametrize("was_skill", [False, True])
def test_rejected_plugin_with_a_skill_at_its_top_is_still_a_plugin_when_edited_again(team, was_skill):
    def push(text):
        files = plugin_files() | {"SKILL.md": skill_md("top", text)}
        [result] = ok(team.editor.push(files, plugins=True))["results"]
        return result["change"]

    def reject(change):
        ok(team.reviewer.post(f"/v1/changes/{change['id']}/reject", {"digest": change["digest"], "reason": "No."}))

    def send_and_reject(draft):
        team.editor.browser.form("/drafts/finish/", {"draft": draft})
        [change] = ok(team.reviewer.get("/v1/changes?state=open"))
        reject(change)
        return Revision.objects.values_list("name", "kind").get(pk=change["digest"])

    def save(tab):
        overlay = {path: entry and {"source": entry["source"]} for path, entry in tab.state["overlay"]}
        return ok(tab.save(overlay | {"notes.md": "Mine."}, collection="team"))["draft"]

    if was_skill:
        team.publish("kit")
    reject(first := push("One."))
    address = reverse("edit_change", args=[first["id"]])
    draft = save(Tab(team.editor, address))
    resumed = Tab(team.editor, team.editor.browser.get(address)["Location"])
    assert (resumed.state["main"], save(resumed)) == (MANIFEST, draft)
    assert send_and_reject(draft) == ("kit", "plugin")

    second = push("Two.")
    draft = save(Tab(team.editor, reverse("edit_change", args=[second["id"]])))
    reject(second)
    team.editor.browser.form("/drafts/finish/", {"draft": draft, "step": "merge"})
    assert send_and_reject(draft) == ("kit", "plugin")


def test_required_eval_fails_for_a_plugin_until_an_owner_waives_it(team):
    team.set_policy(require_eval=True)
    [result] = ok(team.editor.push(plugin_files() | {"evals/evals.json": "{}"}, plugins=True))["results"]
    change = result["change"]
    refused = team.reviewer.approve(change)
    assert refusal(refused) == (409, "EVAL_NO_SUITE")
    assert "cannot measure a plugin" in refused.json()["error"]["message"]
    ok(team.owner.post(f"/v1/changes/{change['id']}/eval/waiver", {"digest": change["digest"], "reason": "Tried."}))
    ok(team.reviewer.approve(change))
    assert team.reader.synced() == {"kit": 1}


def statuses(world):
    """Call each route as the strongest person whom its rule admits, and undo what it did."""
    found = {}
    for key, rule in RULES.items():
        method, _, route = key.partition(" ")
        person = world.people[(rule.people or rule.also[0] or ["admin"])[-1]]
        with transaction.atomic():
            response = world.call(person if route.startswith(FOR_PROGRAMS) else person.browser, method, route, rule)
            content_of(response)
            transaction.set_rollback(True)
        found[key] = response.status_code
    return found


@pytest.mark.sweep
def test_every_route_copes_when_the_skill_has_become_a_plugin(world, monkeypatch):
    team, with_skill = world.team, statuses(world)
    files = {path: {"content": text} for path, text in plugin_files("notes").items()}
    live = proposed(team.editor.patch("/v1/skills/notes", {"files": {**files, "SKILL.md": None}}))
    ok(team.reviewer.approve(live))
    ok(team.reviewer.post("/v1/skills/notes/versions", {"version": "9.0.0"}), 201)
    hook = {"files": {"hooks/hooks.json": {"content": plugin_files(hook="id")["hooks/hooks.json"]}}}
    change = proposed(team.editor.patch("/v1/skills/notes", hook))
    draft = ok(team.editor.post("/v1/drafts", {"skill": "notes", **hook}), 201)
    values = {"id": change["id"], "change_id": change["id"], "digest": change["digest"], "draft": draft["id"]}
    values |= {"live_digest": live["digest"], "path": MANIFEST, "number": "3"}
    for name, value in values.items():
        monkeypatch.setitem(world.values, name, value)
    follow_events()
    with_plugin = statuses(world)
    assert [key for key, status in with_plugin.items() if status >= 500 > with_skill[key]] == []
    refused = [key for key, status in with_plugin.items() if key.startswith("GET") and status >= 400 > with_skill[key]]
    # claude.ai and the discovery index take only skills.
    assert refused == [
        "GET connect/claude-ai/skills/<name>/download/",
        "GET c/<name>/.well-known/agent-skills/<slug>.zip",
    ]
    for model in admin.site._registry:
        changelist = reverse(f"admin:{model._meta.app_label}_{model._meta.model_name}_changelist")
        assert team.admin.browser.get(changelist).status_code in (200, 302)
        if model._meta.app_label in ("versioning", "authoring", "publishing"):
            for pk in model.objects.values_list("pk", flat=True):
                assert team.admin.browser.get(f"{changelist}{pk}/change/").status_code in (200, 302)
