"""A patch to a skill whose suite is large enough to hold some cases out."""

import json
import re

import pytest

from tests.cast import ok, refusal
from tests.evals.searching import edit, imitator, large_suite, learner
from tests.lessons.calls import beat, change_of, file_in, lessons, propose, publish, work, write
from tests.samples import plugin_files


@pytest.fixture
def searching(team, drafter):
    def start(**words):
        team.set_policy(allow_model=True)
        publish(team, evals=large_suite(**words))
        write(team.editor)
        drafter.proposal = learner

    return start


def page_of(team, proposal):
    return team.reviewer.browser.get(f"/review/{proposal['change']}/").content.decode()


def test_it_is_searched_for_and_judged_on_held_out_cases_and_waits_for_a_person(team, drafter, searching):
    searching()
    team.set_policy(required_approvals=0)
    proposal = propose(team.editor)
    assert (proposal["state"], proposal["message"][:20]) == ("proposed", "Drafts kept: 2 of 2.")
    assert drafter.shown[0]["lessons"] == [{"id": "l1", "text": "It leaves out the date."}]
    assert not re.search("SECRET|UNSEEN", json.dumps(drafter.shown))
    assert file_in(team, proposal, "evals/evals.json") == large_suite()
    held_out = ok(team.reviewer.get(f"/v1/changes/{proposal['change']}/eval"))["run"]["held_out"]
    assert (held_out["outcome"], held_out["baseline"], held_out["candidate"]) == ("better", 0.25, 0.75)
    assert re.search(r"on 5 held-out cases</dt>\s*<dd><span[^>]*>25% → 75%", page_of(team, proposal))
    assert team.reader.synced() == {"notes": 1}
    ok(team.reviewer.approve(change_of(team, proposal)))
    work()
    assert (team.reader.body_of(), lessons(team)[0]["state"]) == ("Say: hello\nSay: dated\nSay: signed\n", "addressed")


def test_examples_are_not_said_to_address_a_lesson(team, drafter, searching):
    searching()
    drafter.proposal, drafter.evals = "No JSON.", imitator
    proposal = propose(team.editor)
    assert (proposal["state"], proposal["summary"], proposal["lessons"]) == ("proposed", "It adds examples.", [])
    assert page_of(team, proposal).count("held out</span>") == 5


def test_a_gain_only_on_seen_cases_is_not_better_and_the_next_search_learns_no_score(team, drafter, searching):
    searching(held_out=["hello"])
    proposal = propose(team.editor)
    assert ok(team.reviewer.get(f"/v1/changes/{proposal['change']}/eval"))["run"]["gate"]["outcome"] == "better"
    assert proposal["state"] == "not_better"
    assert "on the held-out cases: 100% against 100%" in proposal["message"]

    assert propose(team.editor)["change"] is None
    assert drafter.shown[-1]["turned_down"] == [{"summary": "Say more.", "text": "Say: dated\nSay: signed"}]
    assert not re.search("SECRET|%|held.out|better", json.dumps(drafter.shown))


def test_a_search_that_finds_nothing_or_spends_its_budget_ends_and_is_not_retried(
    team, model, drafter, settings, searching
):
    searching()
    drafter.proposal = edit("Say: idle")
    proposal = propose(team.editor)
    assert (proposal["state"], proposal["change"], proposal["message"][:19]) == ("done", None, "No draft did better")
    settings.MODEL = model.config(MODEL_RUN_TOKENS=400, MODEL_REPLY_TOKENS=100)
    proposal = propose(team.editor)
    assert (proposal["state"], "SKILLNOTE_MODEL_RUN_TOKENS" in proposal["message"]) == ("done", True)
    settings.MODEL = model.config(MODEL_DAY_TOKENS=100)
    assert propose(team.editor)["state"] == "delayed"


@pytest.mark.usefixtures("notes")
def test_a_small_suite_is_said_to_be_and_a_plugin_is_refused(team):
    write(team.editor)
    proposal = propose(team.editor)
    page = page_of(team, proposal)
    assert ("too few cases to hold some out" in page, "No held-out cases judged it" in page) == (True, True)
    assert json.loads(file_in(team, proposal, "evals/evals.json"))["evals"][-1]["model_written"] is True

    name = team.publish_plugin(plugin_files())["skill"]
    write(team.editor, where=f"skills/{name}")
    assert refusal(team.editor.post(f"/v1/skills/{name}/proposals")) == (409, "NOT_A_SKILL")
    assert refusal(team.editor.post("/v1/skills/notes/proposals", {"absorbs": name})) == (409, "NOT_A_SKILL")
    beat()
    assert [each["skill"] for each in ok(team.editor.get("/v1/proposals"))] == ["notes"]
    tab = team.editor.browser.get(f"/skills/{name}/lessons/").content.decode()
    assert ("no patch for a plugin" in tab, "Draft a patch" in tab) == (True, False)
