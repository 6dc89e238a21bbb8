"""Finding and reading a plugin's skills."""

import hashlib

from apps.authoring.actions import purge_file
from apps.search.models import Overlap
from tests.cast import content_of, ok, refusal
from tests.samples import plugin_files
from tests.search.test_search import names

AUDIT = (
    "---\ndescription: Audits invoices against the ledger.\n---\nMatch each invoice to its ledger entry and receipt.\n"
)


def test_a_plugins_skills_are_found_and_read_under_its_name_and_rights(team):
    files = plugin_files() | {"skills/audit/SKILL.md": AUDIT, "skills/audit/rates.md": "Ten."}
    team.publish_plugin(files)
    reader = team.reader

    [hit] = ok(reader.get("/v1/search?q=receipt&include=content"))
    assert (hit["name"], hit["kind"], hit["content_md"]) == ("kit:audit", "skill", AUDIT.rpartition("---\n")[2])
    assert (names(reader, "kit")[0], names(reader, "kit:notes")[0]) == ("kit", "kit:notes")
    assert [(item["name"], item["kind"]) for item in ok(reader.get("/v1/skills"))] == [("kit", "plugin")]
    members = [skill["name"] for skill in ok(reader.get("/v1/skills/kit"))["skills"]]
    assert members == ["kit:audit", "kit:notes", "kit:review"]
    detail = ok(reader.get("/v1/skills/kit:audit"))
    assert (detail["content_md"], detail["files"][1]["path"]) == (hit["content_md"], "rates.md")
    assert content_of(reader.get("/v1/skills/kit:audit/files/rates.md")) == b"Ten."
    bundle = ok(reader.post("/v1/openclaw/context-bundle", {"task_summary": "kit:review"}))
    assert sorted(skill["slug"] for skill in bundle["skills"]) == members
    address = "/skills/kit/files/skills/audit/SKILL.md"
    assert f'<a href="{address}">kit:audit</a>' in reader.browser.get("/skills/?q=receipt").text
    assert [(item["name"], item["url"]) for item in ok(reader.browser.get("/palette/?q=receipt"))["skills"]] == [
        ("kit:audit", address)
    ]
    assert names(team.outsider, "receipt") == []

    renamed = plugin_files("box")[".claude-plugin/plugin.json"]
    edit = {"files": {".claude-plugin/plugin.json": {"content": renamed}}}
    ok(team.reviewer.approve(ok(team.editor.patch("/v1/skills/kit", edit), 202)["change"]))
    assert names(reader, "receipt") == [ok(reader.get("/v1/skills/kit:audit"))["name"]] == ["box:audit"]
    ok(team.owner.post("/v1/skills/box/withdraw", {"reason": "Bad."}))
    assert names(reader, "receipt") == []
    assert refusal(reader.get("/v1/skills/box:audit/files/rates.md")) == (404, "SKILL_NOT_FOUND")


def test_overlaps_are_between_skills_and_never_within_a_plugin(team):
    def with_audits(plugin, *skills):
        manifest = {path: text for path, text in plugin_files(plugin).items() if path.endswith("plugin.json")}
        return manifest | {f"skills/{name}/SKILL.md": AUDIT for name in skills}

    team.publish_plugin(with_audits("kit", "audit", "check"))
    [result] = ok(team.editor.push(with_audits("other", "books"), plugins=True))["results"]
    warned = team.reviewer.browser.get(f"/review/{result['change']['id']}/").context["similar"]
    assert sorted((each.own_name, each.served.name) for each in warned) == [
        ("other:books", "kit:audit"),
        ("other:books", "kit:check"),
    ]
    ok(team.reviewer.approve(result["change"]))
    pairs = sorted(pair["skills"] for pair in ok(team.editor.get("/v1/collections/team/overlaps")))
    assert pairs == [["kit:audit", "other:books"], ["kit:check", "other:books"]]

    purge_file(actor=team.admin.actor, sha256=hashlib.sha256(AUDIT.encode()).hexdigest(), reason="It leaks.")
    assert (names(team.admin, "ledger"), Overlap.objects.count()) == ([], 0)
