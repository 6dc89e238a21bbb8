"""The whole story, in Chromium, with nothing done behind the pages' back."""

import re
import zipfile

from playwright.sync_api import expect

from bench.harness import PASSWORD
from tests.system.browser import assert_accessible
from tests.system.writing import add_file, expect_saved, in_file_menu, send, text_of, type_after


def join(page, name):
    page.get_by_label("Name").fill(name)
    page.get_by_label("Password", exact=True).fill(PASSWORD)
    page.get_by_label("Password again").fill(PASSWORD)
    page.get_by_role("button", name="Create and sign in").click()
    expect(page.get_by_role("heading", name="Library")).to_be_visible()


def go(page, place):
    page.get_by_role("navigation", name="Site").get_by_role("link", name=place).click()


def approve(page, version):
    go(page, "Review")
    page.get_by_role("link", name="release-notes").click()
    page.get_by_role("button", name="Approve", exact=True).click()
    expect(page.get_by_text(f"Version {version} of release-notes is live")).to_be_visible()


def downloaded(page):
    with page.expect_download() as download:
        page.get_by_role("link", name="Download", exact=True).click()
    with zipfile.ZipFile(download.value.path()) as archive:
        return {entry.filename: (archive.read(entry).decode(), entry.external_attr >> 16) for entry in archive.filelist}


def test_from_the_first_link_to_a_withdrawal(sqlite_site, new_page):
    admin = new_page(re.search(r"http\S+/welcome/\S+", sqlite_site.log)[0])
    join(admin, "admin")
    expect(admin.get_by_text("No skills yet")).to_be_visible()
    assert_accessible(admin)
    admin.get_by_label("Add to").fill("team")
    admin.get_by_role("button", name="Add commit-message").click()
    admin.get_by_role("button", name="Approve", exact=True).click()
    expect(admin.get_by_text("Version 1 of commit-message is live")).to_be_visible()

    go(admin, "People")
    admin.get_by_label("Collection", exact=True).select_option("team")
    admin.get_by_label("Role").select_option("editor")
    admin.get_by_role("button", name="Invite", exact=True).click()
    author = new_page(admin.locator("[data-shown-once] code").inner_text())
    join(author, "author")

    author.get_by_role("link", name="New skill").click()
    type_after(author, "The next step.", " Group by kind.")
    author.get_by_label("Name", exact=True).fill("release-notes")
    author.get_by_label("Description").fill("Drafts release notes. Use when: a version is tagged.")
    add_file(author, "references/style.md", "# Style\n\nLead with what changed.\n")
    expect(author.get_by_role("region", name="Rendered").get_by_role("heading", name="Style")).to_be_visible()
    add_file(author, "scripts/log.sh", "#!/bin/sh\ngit log --oneline\n")
    in_file_menu(author, "Make it executable")
    expect_saved(author)
    author.reload()
    expect(text_of(author)).to_contain_text("Group by kind.")
    assert_accessible(author)
    author.get_by_label("Note").fill("How we write them.")
    send(author, "Propose")
    expect(author.get_by_text("The change is waiting for review")).to_be_visible()
    expect(author.get_by_role("button", name="Approve", exact=True)).to_have_count(0)

    go(admin, "Review")
    admin.get_by_role("link", name="release-notes").click()
    admin.locator("tr.added", has_text="Lead with what changed.").locator("td.number[data-side=new]").click()
    admin.get_by_label("Your comment on this line").fill("Say for whom.")
    admin.get_by_role("button", name="Add the comment").click()
    expect(admin.get_by_text("Say for whom.").first).to_be_visible()
    admin.get_by_label("Comment", exact=True).fill("One thing to mend.")
    admin.get_by_role("button", name="Request changes").click()
    expect(admin.get_by_text("changes requested").first).to_be_visible()

    author.reload()
    expect(author.get_by_text("Say for whom.").first).to_be_visible()
    author.get_by_role("link", name="Edit references/style.md").click()
    type_after(author, "Lead with", " Write for users.", "references/style.md")
    with author.expect_navigation():
        author.keyboard.press("Control+Enter")
    approve(admin, 1)

    author.keyboard.press("Control+k")
    author.keyboard.type("release-no")
    author.keyboard.press("Enter")
    expect(author.get_by_role("heading", name="release-notes live")).to_be_visible()
    first = downloaded(author)
    assert first["references/style.md"] == ("# Style\n\nLead with what changed. Write for users.\n", 0o100644)
    assert first["scripts/log.sh"] == ("#!/bin/sh\ngit log --oneline\n", 0o100755)
    assert 'description: "Drafts release notes. Use when: a version is tagged."\n' in first["SKILL.md"][0]
    author.keyboard.press("e")
    type_after(author, "Group by kind.", " Skip the rest.")
    send(author, "Propose")
    approve(admin, 2)

    admin.get_by_role("link", name="View the skill").click()
    assert_accessible(admin)
    admin.get_by_role("link", name="History").click()
    expect(admin.locator("#version-1")).to_contain_text("By author, approved by admin")
    assert_accessible(admin)
    admin.get_by_role("button", name="Compare").click()
    expect(admin.locator("tr.added")).to_contain_text("Skip the rest.")
    assert_accessible(admin)
    admin.get_by_role("link", name="History").click()
    admin.get_by_role("button", name="Roll back to version 1").click()
    admin.get_by_role("button", name="Roll back now").click()
    expect(admin.get_by_text("Rolled back to version 1. Version 3 is live.")).to_be_visible()
    assert downloaded(admin) == first

    token = sqlite_site.manage("create_token", "author", "--scopes", "read")

    def synced():
        return [skill["name"] for skill in sqlite_site.call(token, "GET", "/v1/sync")[1]["skills"]]

    assert synced() == ["commit-message", "release-notes"]
    admin.get_by_label("More actions").click()
    admin.get_by_role("button", name="Withdraw", exact=True).click()
    admin.get_by_label("Reason").fill("A drill.")
    assert_accessible(admin)
    admin.get_by_role("button", name="Withdraw it").click()
    expect(admin.get_by_text("Withdrawn, so no agent receives it: A drill.")).to_be_visible()
    assert synced() == ["commit-message"]
