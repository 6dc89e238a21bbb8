"""Review, collections and the admin, in Chromium."""

import re

import pytest
from playwright.sync_api import expect

from tests.samples import ATTACK, skill_md, write_tree
from tests.system.browser import assert_accessible

PATIENT = {"timeout": 120_000}


@pytest.fixture(scope="module")
def site(shared_site):
    shared_site.author = shared_site.add_user("author", "read,write")
    shared_site.admin = shared_site.add_user("admin", "read,write,review,admin", "--admin")
    return shared_site


def call(site, token, method, path, body=None):
    status, reply = site.call(token, method, path, body)
    assert status < 300, reply
    return reply


def live_skill(site, name, body):
    call(site, site.author, "POST", "/v1/collections", {"name": name})
    skill = {"name": name, "slug": name, "description": "Use when asked.", "content_md": body, "collections": [name]}
    change = call(site, site.author, "POST", "/v1/skills", skill)["change"]
    call(site, site.admin, "POST", f"/v1/changes/{change['id']}/approve", {"digest": change["digest"]})


def test_change_is_read_commented_on_by_keyboard_revised_and_approved(site, new_page):
    lines = [f"Step {number} is done with care.\n" for number in range(1, 31)]
    live_skill(site, "steps", "".join(lines))
    edit = {
        "content_md": "".join(["Step 1 is done with\u200b haste.\n", *lines[1:]]),
        "extra_frontmatter": "allowed-tools: Bash\n",
        "files": {"run.sh": {"content": "echo '<img src=x onerror=alert(1)>'\n", "executable": True}},
    }
    change = call(site, site.author, "PATCH", "/v1/skills/steps", edit)["change"]
    page = new_page.signed_in(site, "admin", "/review/?collection=steps")
    assert_accessible(page)
    page.get_by_role("link", name="steps", exact=True).click()
    expect(page.locator("ins")).to_have_text("⟨U+200B⟩ haste")
    page.get_by_role("link", name="Show all of SKILL.md").click()
    expect(page.get_by_text("Step 30 is done")).to_be_visible()

    page.get_by_role("button", name="Add a note to line 1 of SKILL.md").focus()
    for key in (*["ArrowDown"] * 7, "Enter"):
        page.keyboard.press(key)
    page.keyboard.type("Why *haste*?")
    page.context.set_offline(True)
    page.keyboard.press("Control+Enter")
    expect(page.get_by_text("Not sent: the server did not answer.")).to_be_visible()
    new_page.errors[:] = [error for error in new_page.errors if "ERR_INTERNET_DISCONNECTED" not in error]
    page.context.set_offline(False)
    assert_accessible(page)
    page.get_by_role("button", name="Add the comment").click()
    expect(page.locator("tr.notes em")).to_have_text("haste")
    (comment,) = call(site, site.author, "GET", f"/v1/changes/{change['id']}/comments")
    assert (comment["path"], comment["line"], comment["side"]) == ("SKILL.md", 7, "new")

    page.get_by_role("link", name="Split").click()
    page.locator("td.number.removed").click()
    page.get_by_label("Your comment on this line").fill("This was right.")
    page.get_by_role("button", name="Add the comment").click()
    expect(page.locator(".remark", has_text="This was right.")).to_be_visible()
    page.get_by_label("Comment", exact=True).fill("Put it back.")
    page.get_by_role("button", name="Request changes").click()
    expect(page.get_by_text("admin asked for changes. It waits")).to_be_visible()
    expect(page.locator(".diff-table.split")).to_be_visible()
    assert_accessible(page)

    call(site, site.author, "PATCH", f"/v1/changes/{change['id']}", {"content_md": "".join(lines)})
    page.reload()
    page.get_by_role("link", name="Show only what is new to you").click()
    expect(page.locator(".diff-file")).to_have_count(1)
    page.get_by_role("link", name="Read it rendered").click()
    assert_accessible(page)
    page.get_by_role("link", name="Back to the change").click()
    page.get_by_role("button", name="Approve").click()
    expect(page.get_by_text("Version 2 of steps is live")).to_be_visible()


def test_conflict_is_resolved_and_a_finding_waived(site, new_page):
    live_skill(site, "clash", "Base.\n")
    ours, theirs = (
        call(site, site.author, "PATCH", "/v1/skills/clash", {"content_md": body})["change"]
        for body in ("Ours.\n", "Theirs.\n")
    )
    call(site, site.admin, "POST", f"/v1/changes/{theirs['id']}/approve", {"digest": theirs["digest"]})
    page = new_page.signed_in(site, "author", f"/review/{ours['id']}/")
    page.get_by_role("button", name="Rebase onto version 2").click()
    expect(page.get_by_label("SKILL.md")).to_have_value(re.compile("Ours.\n=======\nTheirs."))
    new_page.errors[:] = [error for error in new_page.errors if "status of 409" not in error]
    assert_accessible(page)
    page.get_by_label("SKILL.md").fill(skill_md("clash", ATTACK))
    page.get_by_role("button", name="Rebase").click()
    expect(page.get_by_text("The scan blocks it")).to_be_visible()
    assert_accessible(page)
    page.get_by_role("button", name="Waive…").click()
    page.get_by_label("Finding", exact=True).select_option("")
    page.get_by_label("Reason to waive").fill("A drill.")
    assert_accessible(page)
    page.get_by_role("button", name="Waive it").click()
    expect(page.get_by_text("The scan passed")).to_be_visible()


def test_hundreds_are_approved_at_once_and_a_blocked_one_is_left_out(site, new_page, tmp_path):
    bodies = {**{f"bulk-{number}": f"Task {number}.\n" for number in range(200)}, "bulk-attack": ATTACK}
    write_tree(tmp_path, {f"{name}/SKILL.md": skill_md(name, body) for name, body in bodies.items()})
    site.run("push", tmp_path, "--collection", "bulk", "--create", token=site.author)
    page = new_page.signed_in(site, "admin", "/review/?collection=bulk")
    page.get_by_role("checkbox", name="Select bulk-0", exact=True).check()
    page.get_by_role("button", name="Approve 1 selected").click()
    expect(page.get_by_text("1 approved.")).to_be_visible()
    page.goto(f"{site.url}/review/?collection=bulk")
    page.get_by_role("link", name="Approve all…").click()
    expect(page.get_by_text("Blocked: SKILL.md:6")).to_be_visible()
    assert_accessible(page)
    page.get_by_role("checkbox", name="Select bulk-1", exact=True).uncheck()
    last = call(site, site.admin, "GET", "/v1/changes?collection=bulk&state=open")[-1]
    call(site, site.author, "PATCH", f"/v1/changes/{last['id']}", {"content_md": "Swapped.\n"})
    page.get_by_role("button", name="Approve 198 selected").click()
    expect(page.get_by_text("197 approved, 1 left out.")).to_be_visible(**PATIENT)
    expect(page.locator("#refusals")).to_contain_text(f"{last['skill']} That is not the change's digest")
    assert_accessible(page)
    assert len(call(site, site.author, "GET", "/v1/sync?collections=bulk")["skills"]) == 198


def test_every_file_of_a_large_change_can_be_opened(site, new_page):
    live_skill(site, "large", "Small.\n")
    files = {f"{number:04}.md": {"content": f"File {number}.\n" * 100} for number in range(1000)}
    change = call(site, site.author, "PATCH", "/v1/skills/large", {"files": files})["change"]
    page = new_page.signed_in(site, "admin", f"/review/{change['id']}/")
    last = page.locator("[data-path='0099.md']")
    last.get_by_text("Show this diff").click()
    expect(last.locator("tr.added")).to_have_count(100)
    page.get_by_text("1,000 files changed").click()
    page.locator(".diff-contents").get_by_text("0901.md").click()
    expect(page.get_by_text("File 901.").first).to_be_in_viewport(**PATIENT)


def test_collection_is_created_shared_renamed_and_deleted(site, new_page):
    page = new_page.signed_in(site, "author", "/collections/")
    page.get_by_role("link", name="New collection").click()
    page.get_by_label("Name", exact=True).fill("ours")
    assert_accessible(page)
    page.get_by_role("button", name="Create the collection").click()
    expect(page.get_by_text("0 of 8,000 characters")).to_be_visible()
    assert_accessible(page)
    page.get_by_role("link", name="Members").click()
    page.get_by_label("Name of the user or group").fill("admin")
    page.get_by_role("radio", name="Reviewer").check()
    page.get_by_role("button", name="Add", exact=True).click()
    expect(page.get_by_label("Role of admin", exact=True)).to_have_value("reviewer")
    assert_accessible(page)
    page.get_by_role("link", name="Settings").click()
    page.get_by_label("Name", exact=True).fill("renamed")
    page.get_by_role("button", name="Rename").click()
    assert_accessible(page)
    page.get_by_role("button", name="Delete…").click()
    page.get_by_role("button", name="Delete the collection").click()
    expect(page.get_by_text("Deleted renamed.")).to_be_visible()
    assert_accessible(page)


def test_admin_signs_in_through_allauth_makes_a_token_and_purges_a_file(site, new_page):
    live_skill(site, "leaky", "The password is swordfish.\n")
    page = new_page.signed_in(site, "admin", "/admin/")
    assert_accessible(page)
    page.get_by_role("link", name="Add a service account").click()
    page.get_by_label("Name").fill("ci")
    page.get_by_role("button", name="Add a service account").click()
    assert_accessible(page)
    page.get_by_role("link", name="ci", exact=True).click()
    assert_accessible(page)
    page.get_by_role("link", name="Create a token").click()
    assert_accessible(page)
    page.get_by_role("button", name="Create a token").click()
    assert site.call(page.locator(".secret").inner_text(), "GET", "/v1/sync")[0] == 200

    page.goto(f"{site.url}/admin/")
    page.get_by_role("link", name="Purge a leaked secret").click()
    page.get_by_label("Skill:").fill("leaky")
    page.get_by_role("button", name="List its files").click()
    assert_accessible(page)
    page.get_by_role("link", name="SKILL.md").click()
    page.get_by_label("Reason").fill("A password.")
    page.get_by_label("I understand").check()
    assert_accessible(page)
    page.get_by_role("button", name="Purge a file").click()
    expect(page.get_by_text("The file is purged.")).to_be_visible()
    assert call(site, site.author, "GET", "/v1/sync?collections=leaky")["skills"] == []
