import re

from playwright.sync_api import expect

from bench.harness import PASSWORD
from tests.samples import skill_md


def test_from_the_first_link_to_a_withdrawal(sqlite_site, new_page):
    site = sqlite_site
    admin = new_page(re.search(r"http\S+/welcome/\S+", site.log)[0])
    admin.get_by_label("Name").fill("admin")
    admin.get_by_label("Password", exact=True).fill(PASSWORD)
    admin.get_by_label("Password again").fill(PASSWORD)
    admin.get_by_role("button", name="Create and sign in").click()
    expect(admin.get_by_text("No skills yet")).to_be_visible()

    token = site.add_user("author", "read")
    author = new_page(f"{site.url}/new/")
    author.get_by_label("Name").fill("author")
    author.get_by_label("Password").fill(PASSWORD)
    author.get_by_role("button", name="Sign in").click()
    for name in ("rejected", "notes"):
        author.goto(f"{site.url}/new/")
        author.get_by_label("Collection").fill("team")
        author.get_by_label("SKILL.md").fill(skill_md(name, "# Steps\n\n<b>Take</b> notes.\n"))
        author.get_by_role("button", name="Propose").click()
        expect(author.get_by_text("You contributed to this change")).to_be_visible()

    admin.get_by_role("link", name="Review").click()
    admin.get_by_role("link", name="rejected").click()
    admin.get_by_label("Reason to reject").fill("Too vague.")
    admin.get_by_role("button", name="Reject").click()
    expect(admin.get_by_text("Rejected: Too vague.")).to_be_visible()
    admin.get_by_role("link", name="Review").click()
    admin.get_by_role("link", name="notes").click()
    expect(admin.locator("tr.added", has_text="<b>Take</b> notes.")).to_be_visible()
    admin.get_by_role("button", name="Approve").click()
    assert site.call(token, "GET", "/v1/skills/notes")[1]["content_md"] == "# Steps\n\n<b>Take</b> notes.\n"

    author.get_by_role("link", name="Library").click()
    author.get_by_role("searchbox").press_sequentially("zzz")
    expect(author.get_by_text("No skill matches")).to_be_visible()
    author.get_by_role("searchbox").fill("note")
    author.get_by_role("link", name="notes", exact=True).click()
    author.get_by_role("link", name="Edit", exact=True).click()
    author.get_by_role("button", name="Propose").click()
    expect(author.get_by_text("Nothing changed")).to_be_visible()

    admin.get_by_role("link", name="View the skill").click()
    admin.get_by_label("Take it from every agent").fill("A drill.")
    admin.get_by_role("button", name="Withdraw").click()
    expect(admin.get_by_text("Withdrawn, so no agent receives it: A drill.")).to_be_visible()
    assert site.call(token, "GET", "/v1/sync")[1]["skills"] == []
    admin.get_by_role("link", name="Admin", exact=True).click()
    expect(admin.get_by_role("link", name="Changes", exact=True)).to_be_visible()
