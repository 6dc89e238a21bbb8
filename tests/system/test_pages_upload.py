"""The library, uploads, starters and the suite's form, in Chromium."""

import re

import pytest
from playwright.sync_api import expect

from bench.harness import PASSWORD
from tests.samples import plugin_files, skill_md, write_tree
from tests.system.browser import assert_accessible


@pytest.fixture(scope="module")
def site(shared_site):
    shared_site.token = shared_site.add_user("admin", "read,write,review,admin", "--admin")
    call(shared_site, "POST", "/v1/collections", {"name": "open", "required_approvals": 0})
    return shared_site


def call(site, method, path, body=None):
    status, reply = site.call(site.token, method, path, body)
    assert status < 300, reply
    return reply


def create(site, name, collection):
    skill = {"name": name, "slug": name, "description": "Use when asked.", "content_md": "Do it.\n"}
    return call(site, "POST", "/v1/skills", {**skill, "collections": [collection]})


def forget_refusals(new_page):
    new_page.errors[:] = [error for error in new_page.errors if "status of 422" not in error]


def test_upload_starters_and_library_say_what_they_do(site, new_page, tmp_path):
    tree = {"SKILL.md": skill_md("notes"), "a.md": "A", ".gitignore": "diary.md\n", "diary.md": "Private."}
    page = new_page.signed_in(site, "admin", "/upload/")
    page.get_by_label("Choose a folder").set_input_files(write_tree(tmp_path / "notes", tree))
    expect(page.get_by_text("notes/ (4 files)")).to_be_visible()
    home, send = page.get_by_label("Into collection"), page.get_by_role("button", name="Upload", exact=True)
    home.fill("My Team")
    page.get_by_label("Why").fill("A first try")
    send.click()
    expect(home).to_have_accessible_description(re.compile("collection's name"))
    expect(home).to_be_focused()
    home.fill("my-team")
    send.click()
    results = page.locator("#upload-results")
    expect(results).to_contain_text("diary.md: left out: .gitignore names it")
    expect(results).to_contain_text("The private collection my-team was created")
    expect(home).not_to_have_attribute("aria-invalid", "true")
    (change,) = call(site, "GET", "/v1/changes?skill=notes")
    assert change["note"] == "A first try"

    call(site, "PATCH", f"/v1/changes/{change['id']}", {"files": {"added.md": {"content": "By hand."}}})
    lone = {"name": "SKILL.md", "mimeType": "text/markdown", "buffer": skill_md("notes", "Again.\n").encode()}
    page.get_by_label("Choose files").set_input_files(lone)
    send.click()
    expect(results).to_contain_text("the skill keeps .gitignore, a.md, added.md")
    assert_accessible(page)

    page.goto(f"{site.url}/starters/")
    page.get_by_label("Add to").fill("My Team")
    page.get_by_label("Add to").press("Enter")
    page.get_by_role("button", name="Add find-the-cause").click()
    expect(page.get_by_label("Add to")).to_have_accessible_description(re.compile("collection's name"))
    expect(page.get_by_label("Add to")).to_have_value("My Team")
    page.get_by_label("Add to").fill("open")
    page.get_by_label("Add to").press("Enter")
    page.get_by_role("button", name="Add find-the-cause").click()
    expect(page.get_by_text("Version 1 of find-the-cause is live")).to_be_visible()
    assert call(site, "GET", "/v1/changes?skill=commit-message") == []
    forget_refusals(new_page)

    call(site, "DELETE", "/v1/skills/find-the-cause")
    page.goto(f"{site.url}/skills/")
    archived, state = page.locator("#rows .skill-name a", has_text="find-the-cause"), page.get_by_label("State")
    expect(archived).to_have_count(0)
    state.select_option(label="Any state")
    expect(archived).to_be_visible()
    state.select_option(label="Not archived")
    page.get_by_label("Search skills").fill("cause")
    expect(state.locator("option:checked")).to_have_text("Any state")
    expect(archived).to_be_visible()


def test_suite_form_keeps_its_rows_through_a_mistake_and_a_sign_in_and_the_tab_shows_it(site, new_page):
    change = create(site, "measured", "reviewed")["change"]
    page = new_page.signed_in(site, "admin", "/skills/measured/evals/")
    page.get_by_role("link", name="Write a suite").click()
    first, second = (page.get_by_role("group", name=f"Case {number}") for number in (1, 2))
    first.get_by_label("The user says").fill("One?")
    first.get_by_label("Value of assertion 1").fill("one")
    page.get_by_role("button", name="Add a case").click()
    second.get_by_label("The user says").fill("Two?\nOr three?")
    save = page.get_by_role("button", name="Save to the change")
    save.click()
    blank = second.get_by_label("Value of assertion 1")
    expect(blank).to_have_accessible_description(re.compile("Give this assertion a value"))
    expect(blank).to_be_focused()
    assert_accessible(page)
    forget_refusals(new_page)

    blank.fill("two")
    page.context.clear_cookies(name=re.compile("session"))
    save.click()
    page.locator("[name=login]").fill("admin")
    page.locator("[name=password]").fill(PASSWORD)
    page.locator("[name=password]").press("Enter")
    expect(second.get_by_label("The user says")).to_have_value("Two?\nOr three?")
    expect(page.get_by_text("The form was not sent.")).to_be_visible()
    save.click()
    expect(page).to_have_url(f"{site.url}/review/{change['id']}/")

    page.goto(f"{site.url}/skills/measured/evals/")
    expect(page.get_by_role("region", name="Waiting suite")).to_contain_text(re.compile("One.*one.*Two.*two", re.S))
    expect(page.get_by_role("link", name="Write a suite")).to_have_count(0)
    assert_accessible(page)
    page.get_by_role("link", name="Open the change").click()
    expect(page).to_have_url(f"{site.url}/review/{change['id']}/")


def test_upload_asks_before_it_splits_a_plugin(site, new_page, tmp_path):
    page = new_page.signed_in(site, "admin", "/upload/?collection=open")
    page.get_by_label("Choose a folder").set_input_files(write_tree(tmp_path / "kit", plugin_files()))
    expect(page.get_by_text("kit/ (6 files)")).to_be_visible()
    page.get_by_role("button", name="Upload", exact=True).click()
    results = page.locator("#upload-results")
    expect(results).to_contain_text("subagents (checker); hooks (SessionStart); commands (ship)")
    assert_accessible(page)
    results.get_by_role("button", name="Take plugins whole").click()
    expect(results.get_by_role("listitem")).to_contain_text([re.compile(r"kit\s+plugin")])
