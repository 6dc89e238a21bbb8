"""One update goes through a pilot to everyone and another comes back, with the real client and Chromium."""

import json
import subprocess

from playwright.sync_api import expect

from tests.samples import skill_md, write_tree
from tests.system.browser import assert_accessible
from tests.system.laptop import Laptop


def test_one_update_reaches_everyone_and_another_is_taken_back(sqlite_site, new_page, tmp_path):
    site = sqlite_site
    admin = site.add_user("admin", "read,write,review,admin", "--admin")
    tokens = {name: site.add_user(name, "read,feedback") for name in ("member", "reader")}

    def call(method, path, body=None, token=admin):
        status, reply = site.call(token, method, f"/v1/{path}", body)
        assert status < 300, reply
        return reply

    def push(body):
        source = write_tree(tmp_path / "source" / "notes", {"SKILL.md": skill_md("notes", body)})
        return site.run("push", source, "--collection", "team", token=admin).stdout

    def copies():
        return [(laptop.project / ".claude/skills/notes/SKILL.md").read_text().split()[-1] for laptop in laptops]

    def sync():
        said = [laptop.run("skillnote", "sync") for laptop in laptops]
        locks = {(laptop.project / ".skillnote.lock").read_text() for laptop in laptops}
        assert len(locks) == 1
        return said

    call("POST", "groups", {"name": "early"})
    call("PUT", "groups/early/members/member")
    call("POST", "collections", {"name": "team", "required_approvals": 0, "visibility": "internal"})
    call("PATCH", "site", {"unapproved_skills": "block"})
    page = new_page.signed_in(site, "admin", "/collections/team/settings/")
    page.get_by_label("Pilot group").fill("early")
    page.get_by_label("Promote after").fill("48")
    page.get_by_role("button", name="Save the pilot group").click()
    expect(page.locator("body")).to_contain_text("An approved update now goes first to the members of early")

    laptops = [Laptop(site, tmp_path / name, SKILLNOTE_URL=site.url, SKILLNOTE_TOKEN=tokens[name]) for name in tokens]
    for laptop in laptops:
        write_tree(laptop.project, {".skillnote.json": '{"collections": ["team"]}'})
    assert "1 live" in push("One")
    assert "1 pilot" in push("Two")
    assert ["You are in the pilot of notes v2" in said for said in sync()] == [True, False]
    assert copies() == ["Two", "One"]

    def hook(laptop, event, **fields):
        given = json.dumps({"hook_event_name": event, "session_id": "one", "cwd": str(laptop.project), **fields})
        return laptop.run("skillnote", "hook", "claude-code", given=given)

    assert "deny" not in hook(laptops[0], "PreToolUse", tool_name="Skill", tool_input={"skill": "notes"})
    for name, stars in (("member", 5), ("reader", 3)):
        call("POST", "hooks/skill-used", {"skill_slug": "notes", "outcome": "completed"}, tokens[name])
        call("POST", "analytics/ratings", {"skill_slug": "notes", "rating": stars}, tokens[name])

    page.goto(f"{site.url}/skills/notes/")
    card, dialog = page.get_by_role("region", name="Version 2 is in a pilot"), page.get_by_role("dialog")
    expect(card.get_by_role("row", name="Rating").get_by_role("cell")).to_contain_text(["3.0 from 1", "5.0 from 1"])
    expect(card).to_contain_text("There are too few ratings to tell")
    assert_accessible(page)
    card.get_by_role("button", name="Promote").click()
    expect(dialog).to_contain_text("Version 2 is live.")
    dialog.get_by_role("button", name="Promote it").click()
    expect(page.locator("body")).to_contain_text("Promoted. Version 2 is live.")
    assert not any("pilot" in said for said in sync())
    assert copies() == ["Two", "Two"]

    push("Three")
    hook(laptops[0], "SessionStart", source="startup")
    assert copies() == ["Three", "Two"]
    by_hand = laptops[0].home / ".claude/skills/by-hand"
    write_tree(by_hand, {"SKILL.md": (laptops[0].project / ".claude/skills/notes/SKILL.md").read_text()})
    site.manage("backup", str(tmp_path / "backup.zip"))

    page.reload()
    page.get_by_role("button", name="Stop…").click()
    expect(dialog).to_contain_text("The pilot of version 3 is stopped")
    dialog.get_by_label("Reason").fill("It misleads.")
    dialog.get_by_role("button", name="Stop it").click()
    expect(page.locator("body")).to_contain_text("The pilot of version 3 was stopped just now. It misleads.")
    assert "version 3 was withdrawn: Its pilot was stopped." in sync()[0]
    assert copies() == ["Two", "Two"]
    with laptops[0].start("skillnote", "audit", "--json", stderr=subprocess.DEVNULL) as audit:
        states = {skill["path"]: skill["state"] for skill in json.load(audit.stdout)["skills"]}
    assert states[str(by_hand)] == "withdrawn"

    # The backup was made while the second pilot ran.
    restored = site.elsewhere(tmp_path / "restored")
    restored.manage("restore", str(tmp_path / "backup.zip"))
    for each in (site, restored):
        each.manage("verify")
