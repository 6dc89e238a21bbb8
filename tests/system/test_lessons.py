"""Bad ratings become a synced fix, with a real worker and beat, and a person who only approves."""

import json

import pytest
from playwright.sync_api import expect

from bench.harness import running_site
from tests.drafting_model import LESSON, Drafter, checking
from tests.evals.searching import large_suite, learner
from tests.model_server import ModelServer
from tests.system.browser import assert_accessible
from tests.system.waiting import eventually

SKILL_MD = "---\nname: notes\ndescription: Takes notes. Use when asked.\nx-team: ours\n---\nSay: hello\n"

expect.set_options(timeout=30_000)


@pytest.fixture
def drafter():
    return Drafter()


@pytest.fixture
def site(tmp_path, command, drafter):
    with ModelServer(drafter) as model:
        settings = model.environment(LESSON_INTERVAL=2, PROPOSAL_INTERVAL=2, DEFAULT_APPROVALS=0)
        with running_site(tmp_path / "site", command, settings) as site:
            yield site


def only_one_in_state(site, token, path, state):
    eventually(lambda: [row["state"] for row in site.call(token, "GET", path)[1]] == [state])
    return site.call(token, "GET", path)[1][0]


def test_bad_ratings_become_a_synced_fix(site, new_page, tmp_path):
    token = site.add_user("maya", "read,feedback,write,review,admin", "--admin")
    skill, project = tmp_path / "notes", tmp_path / "project"
    (skill / "evals").mkdir(parents=True)
    (skill / "SKILL.md").write_text(SKILL_MD)
    (skill / "evals/evals.json").write_text(json.dumps({"evals": [checking("hello")]}))
    project.mkdir()
    (project / ".skillnote.json").write_text(json.dumps({"collections": ["team"], "agents": ["claude-code"]}))
    assert site.run("push", skill, "--collection", "team", "--create", token=token).returncode == 0
    for number, words in enumerate(["It left out the date.", "No date <b>again</b>."]):
        rating = {"skill_slug": "notes", "rating": 1, "outcome": words, "session_id": str(number)}
        assert site.call(token, "POST", "/v1/analytics/ratings", rating)[0] == 201

    page = new_page.signed_in(site, "maya", "/skills/notes/lessons/")
    expect(page.get_by_text("has not allowed its content")).to_be_visible()
    assert_accessible(page)
    assert site.call(token, "PUT", "/v1/collections/team", {"allow_model": True})[0] == 200
    proposal = only_one_in_state(site, token, "/v1/proposals", "proposed")

    page.goto(f"{site.url}/attention/")
    page.locator("#lessons").get_by_role("link", name="notes").click()
    page.get_by_role("link", name="Review the change").wait_for()
    assert_accessible(page)
    page.get_by_role("link", name=LESSON).click()
    expect(page.locator("main .list-group").get_by_text("No date <b>again</b>.")).to_be_visible()
    assert_accessible(page)

    address = f"/v1/changes/{proposal['change']}"
    eventually(lambda: site.call(token, "GET", address)[1]["checks"]["eval"] == "passed")
    assert site.call(token, "GET", address)[1]["state"] == "open"
    page.get_by_role("link", name="Review the change").click()
    expect(page.get_by_role("link", name=LESSON)).to_be_visible()
    assert_accessible(page)
    page.get_by_role("button", name="Approve").first.click()
    only_one_in_state(site, token, "/v1/lessons", "addressed")

    assert site.run("sync", token=token, cwd=project).returncode == 0
    synced = project / ".claude/skills/notes"
    assert (synced / "SKILL.md").read_text() == f"{SKILL_MD}Say: dated\n"
    assert not any(LESSON in file.read_text() for file in synced.rglob("*") if file.is_file())
    for path in ("history/", ""):
        page.goto(f"{site.url}/skills/notes/{path}")
        expect(page.get_by_text("0% → 100% on 1 new case")).to_be_visible()
        assert_accessible(page)

    assert site.call(token, "PUT", "/v1/collections/team", {"allow_model": False})[0] == 200
    page.goto(f"{site.url}/collections/team/lessons/")
    page.get_by_role("button", name="Write a lesson").click()
    page.get_by_label("What goes wrong").fill("Nothing keeps a calendar.")
    page.get_by_label("It left out the date.").check()
    assert_accessible(page)
    page.get_by_role("button", name="Save the lesson").click()
    expect(page.get_by_text("1 citation")).to_be_visible()
    page.get_by_role("link", name="Nothing keeps a calendar.").click()
    page.get_by_role("button", name="Dismiss", exact=True).click()
    page.get_by_role("button", name="Dismiss it").click()
    expect(page.get_by_text("No open lessons")).to_be_visible()


def test_a_search_on_the_worker_shows_its_held_out_scores(site, drafter, new_page, tmp_path):
    token = site.add_user("maya", "read,write,review,admin", "--admin")
    skill = tmp_path / "notes"
    (skill / "evals").mkdir(parents=True)
    (skill / "SKILL.md").write_text(SKILL_MD)
    (skill / "evals/evals.json").write_text(large_suite())
    drafter.proposal = learner
    assert site.run("push", skill, "--collection", "team", "--create", token=token).returncode == 0
    assert site.call(token, "PUT", "/v1/collections/team", {"allow_model": True})[0] == 200
    assert site.call(token, "POST", "/v1/skills/notes/lessons", {"text": LESSON})[0] == 201
    change = only_one_in_state(site, token, "/v1/proposals", "proposed")["change"]
    eventually(lambda: site.call(token, "GET", f"/v1/changes/{change}")[1]["checks"]["eval"] == "passed")

    page = new_page.signed_in(site, "maya", f"/review/{change}/")
    expect(page.locator("dl", has_text="on 5 held-out cases")).to_contain_text("25% → 75%")
    assert_accessible(page)
