"""Imports, the model's proposals and webhooks, in a collection that has pilots."""

import pytest

from tests.cast import Team, ok, proposed
from tests.evals.calls import case, suite
from tests.imports.calls import waiting
from tests.imports.conftest import host  # noqa: F401
from tests.imports.test_refresh import Followed, text
from tests.lessons import calls as lessons
from tests.lessons.conftest import model  # noqa: F401
from tests.pilots.conftest import PILOT, assert_sound
from tests.snapshots import built_once
from tests.webhooks import test_webhooks as webhooks
from tests.webhooks.test_webhooks import receiver  # noqa: F401


@pytest.fixture
def team(site):
    team = built_once(Team)
    ok(team.admin.post("/v1/groups", {"name": "early"}), 201)
    ok(team.owner.patch("/v1/collections/team", {"pilot_group": "early"}))
    return team


def test_an_import_builds_on_a_pilot_and_does_not_bring_back_a_stopped_one(team, host):  # noqa: F811
    notes = Followed(team, host)
    notes.upstream(text(first="Bad."))
    notes.refresh()
    assert ok(team.reviewer.approve(notes.change))["outcome"] == "pilot"
    notes.on_schedule()
    assert waiting(team) == {}
    ok(team.reviewer.post(f"{PILOT}/stop"))
    notes.on_schedule()
    assert waiting(team) == {}

    notes.upstream(text(first="Bad.", last="Good."))
    notes.refresh()
    assert text(last="Good.") in notes.proposed_text
    ok(team.reviewer.approve(notes.change))
    notes.upstream(text(first="Bad.", last="Better."))
    notes.refresh()
    ok(team.reviewer.approve(notes.change))
    assert team.reader.body_of() == text()
    ok(team.reviewer.post(f"{PILOT}/promote"))
    assert team.reader.body_of() == text(last="Better.")
    assert_sound()


def test_a_models_patch_builds_on_the_pilot_and_its_lesson_reopens_if_that_is_stopped(team, model):  # noqa: F811
    team.set_policy(allow_model=True)
    lessons.publish(team, evals=suite(case("hello")))
    lessons.publish(team, "hello piloted", evals=suite(case("hello")))
    lessons.write(team.editor)
    proposal = lessons.propose(team.editor)
    assert "piloted" in lessons.file_in(team, proposal, "SKILL.md")
    assert ok(team.reviewer.approve(lessons.change_of(team, proposal)))["outcome"] == "pilot"
    lessons.beat()
    assert (team.reader.synced(), lessons.lessons(team)[0]["state"]) == ({"notes": 1}, "addressed")
    ok(team.reviewer.post(f"{PILOT}/stop"))
    lessons.beat()
    assert lessons.lessons(team)[0]["state"] == "open"


def test_a_webhook_hears_of_a_publication_only_once_the_pilot_is_promoted(team, receiver):  # noqa: F811
    team.publish("notes", "One.\n")
    webhooks.add(team, receiver.address)
    for body, ending in (("Two.\n", "stop"), ("Three.\n", "promote")):
        ok(team.reviewer.approve(proposed(team.editor.edit(body))))
        ok(team.reviewer.post(f"{PILOT}/{ending}"))
    webhooks.work()
    heard = [(body["type"], body["data"]["version"]) for body in receiver.bodies if "change." not in body["type"]]
    assert heard == [
        ("pilot.started", 2),
        ("pilot.stopped", 2),
        ("pilot.started", 3),
        ("pilot.promoted", 3),
        ("skill.published", 3),
    ]
