"""A plugin in Chromium: its page, the editor, and the review of a hook."""

from playwright.sync_api import expect

from tests.samples import plugin_files, skill_md
from tests.system.browser import assert_accessible
from tests.system.test_editor import Desk
from tests.system.writing import add_file, drop, send, text_of, type_after

MANIFEST = ".claude-plugin/plugin.json"


def test_plugin_is_edited_and_its_new_server_is_reviewed(sqlite_site, new_page):
    desk = Desk(sqlite_site, new_page)
    files = {path: text.encode() for path, text in (plugin_files() | {"README.md": "# Kit\n\nFor reviews.\n"}).items()}
    desk.publish("kit", files)
    desk.call("PATCH", "/v1/collections/open", {"required_approvals": 1})
    page = desk.open("/skills/kit/")
    expect(page.get_by_role("link", name="kit:review")).to_be_visible()
    assert_accessible(page)

    page.get_by_role("link", name="Edit", exact=True).click()
    add_file(page, ".mcp.json", '{"mcpServers": {"db": {"command": "npx", "args": ["db-server"]}}}')
    drop(page, {"skills/extra/SKILL.md": skill_md("extra").encode()})
    text_of(page, "skills/extra/SKILL.md").wait_for()
    page.get_by_role("button", name=MANIFEST, exact=True).click()
    type_after(page, "kit", "x", MANIFEST)
    send(page, "Propose")
    expect(page.get_by_role("alert")).to_contain_text(f"{MANIFEST}:1: not valid JSON")
    assert_accessible(page)
    type_after(page, "kit", "", MANIFEST)
    page.keyboard.press("Backspace")
    send(page, "Propose")

    [change] = desk.call("GET", "/v1/changes?state=open")
    review = desk.open(f"/review/{change['id']}/", desk.second)
    expect(review.get_by_text("db: runs npx db-server")).to_be_visible()
    assert_accessible(review)
    with review.expect_navigation():
        review.get_by_role("button", name="Approve").first.click()
    stored = desk.stored("kit")
    assert stored.keys() - files.keys() == {".mcp.json", "skills/extra/SKILL.md"}
    assert stored.items() >= files.items()
