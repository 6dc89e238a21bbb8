"""The import pages and the connector's, in Chromium."""

import pytest
from playwright.sync_api import expect

from bench.harness import running_site
from tests.git_server import GitServer
from tests.samples import plugin_files, skill_md
from tests.system.browser import assert_accessible

PATIENT = {"timeout": 60_000}


@pytest.fixture(scope="module")
def site(tmp_path_factory, command):
    """Not `shared_site`, since this one must be allowed to fetch from loopback."""
    folder, settings = tmp_path_factory.mktemp("imports"), {"SKILLNOTE_ALLOW_PRIVATE_HOSTS": "127.0.0.1"}
    with running_site(folder / "site", command, settings) as site, GitServer(folder / "git").running() as site.host:
        site.token = site.add_user("admin", "read,write,review,admin", "--admin")
        call(site, "POST", "/v1/collections", {"name": "team", "required_approvals": 0})
        yield site


def call(site, method, path, body=None):
    status, reply = site.call(site.token, method, path, body)
    assert status < 300, reply
    return reply


def test_mistakes_keep_the_form_and_each_button_does_what_it_says(site, new_page):
    repository = site.host.add("skills", {f"{name}/SKILL.md": skill_md(name) for name in ("notes", "plans")})
    source = call(site, "POST", "/v1/import/apply", {"input": repository.url, "target_collection_slug": "team"})
    repository.commit({f"{name}/SKILL.md": skill_md(name, "Later.\n") for name in ("notes", "one", "two")})
    page = new_page.signed_in(site, "admin", "/imports/")
    page.set_default_timeout(PATIENT["timeout"])

    address = page.get_by_label("Source", exact=True)
    address.fill(f"{repository.url}@wrong")
    address.press("Enter")
    expect(page.locator("#field-error")).to_have_text("The repository has no branch or tag wrong.", **PATIENT)
    expect(address).to_have_value(f"{repository.url}@wrong")
    expect(address).to_be_focused()
    address.fill(repository.url)
    address.press("Enter")

    notes = page.locator("[data-choice]").filter(has=page.get_by_label("Import notes"))
    page.get_by_label("Import notes").check()
    page.get_by_label("Import two").uncheck()
    expect(notes).to_contain_text("Upstream's edits are proposed for notes, merged with ours.", **PATIENT)
    collection = page.get_by_label("Collection", exact=True)
    collection.fill("My Team")
    expect(notes).to_contain_text("a separate skill, notes-2", **PATIENT)
    expect(notes).not_to_contain_text("Merge with our edits")
    page.get_by_label("Another name for notes").fill("jottings")
    page.get_by_role("button", name="Import 2 skills").click()
    expect(page.locator("#collection + #field-error")).to_contain_text("Try my-team.", **PATIENT)
    expect(collection).to_have_value("My Team")
    expect(page.get_by_label("Import two")).not_to_be_checked()
    expect(notes).to_contain_text("Proposed as a new skill, jottings.", **PATIENT)
    assert_accessible(page)
    assert ["422" in error for error in new_page.errors] == [True]
    new_page.errors.clear()
    page.get_by_label("Import one").uncheck()
    collection.fill("other")
    collection.press("Enter")
    page.get_by_role("link", name="1 proposed").wait_for()
    assert [change["skill"] for change in call(site, "GET", "/v1/changes?collection=other")] == ["jottings"]

    call(site, "POST", f"/v1/import/sources/{source['source_id']}/refresh", {"mode": "preview"})
    page.goto(f"{site.url}/imports/sources/{source['source_id']}/")
    page.locator(".list-group-item", has_text="two").get_by_role("button", name="Import").click()
    page.get_by_role("button", name="Import 1 skill").wait_for()
    expect(page.get_by_label("Import two")).to_be_checked()

    page.goto(f"{site.url}/connect/claude-ai/")
    page.get_by_label("Search skills by name").fill("pla")
    expect(page.get_by_role("button", name="Opt out notes")).to_be_hidden(**PATIENT)
    page.get_by_role("button", name="Opt out plans").click()
    page.get_by_role("button", name="Opt in plans").wait_for()
    expect(page.get_by_label("Search skills by name")).to_have_value("pla")

    page.goto(f"{site.url}/imports/sources/{source['source_id']}/")
    page.get_by_role("button", name="Remove", exact=True).click()
    page.get_by_label("Also archive 2 of its skills").check()
    page.get_by_role("button", name="Remove the source").click()
    page.get_by_text("The source is removed. Archived, so that no agent receives them (2): notes, plans.").wait_for()


def test_the_preview_recommends_taking_plugins_whole(site, new_page):
    repository = site.host.add("kit", plugin_files())
    page = new_page.signed_in(site, "admin", "/imports/")
    page.set_default_timeout(PATIENT["timeout"])
    page.get_by_label("Source", exact=True).fill(repository.url)
    page.get_by_role("button", name="Inspect").click()
    expect(page.get_by_text("subagents (checker); hooks (SessionStart)")).to_be_visible(**PATIENT)
    assert_accessible(page)
    page.get_by_role("button", name="Take plugins whole").click()
    expect(page.locator("[data-choice]")).to_contain_text(["Proposed as a new plugin."], **PATIENT)
    page.locator("#apply").click()
    page.get_by_role("link", name="Source", exact=True).click()
    expect(page.get_by_text("Taken whole")).to_be_visible()
