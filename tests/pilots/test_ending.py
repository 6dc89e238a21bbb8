"""What ends a pilot, and what becomes of its edits."""

import hashlib
from datetime import timedelta

import pytest
from django.db import transaction
from django.utils import timezone

from apps.core.models import Event, EventCounter, new_epoch
from apps.evolution.pilots import settle_pilots
from apps.notifications.dispatch import follow_events
from apps.operation.integrity import check_versions
from apps.publishing.models import Pilot, Publication, Version
from tests.cast import at_once, content_of, ok, proposed, refusal
from tests.pilots.conftest import FIRST, PILOT, SECOND, assert_sound, entry_for
from tests.samples import skill_md

SKILL = "/v1/skills/notes"
THIRD = "One.\n\nTwo.\n\nThree, later.\n"
BOTH = "One, piloted.\n\nTwo.\n\nThree, later.\n"


def promised(team, action, **fields):
    query = "&".join(f"{name}={value}" for name, value in fields.items())
    return content_of(ok(team.reviewer.browser.get(f"/skills/notes/effects/{action}/?{query}"))).decode()


def test_a_reviewer_promotes_what_they_saw(team):
    assert team.approval["effects"] == [
        "Version 2 of notes is sent to the pilot group.",
        "Everyone else receives version 1 until a reviewer promotes it.",
    ]
    assert refusal(team.reviewer.post(f"{PILOT}/promote", {"version": 1})) == (409, "STALE_BASE")
    dialog = promised(team, "promote_pilot", pilot=2)
    promoted = ok(team.reviewer.post(f"{PILOT}/promote", {"version": 2}))
    assert (promoted["version"], promoted["effects"][0]) == (2, "Version 2 is live.")
    assert dialog.count("<li>") == len(promoted["effects"])
    assert all(each in dialog for each in promoted["effects"])
    assert (team.served(), team.reader.body_of(), team.states()) == ((2, 2), SECOND, {1: None, 2: "promoted"})
    assert entry_for(team.reader, f"pins=notes@sha256:{team.digest}")["version"] == 2
    assert refusal(team.reviewer.post(f"{PILOT}/stop")) == (409, "NO_PILOT")
    kinds = Event.objects.filter(data__version=2).order_by("number").values_list("kind", flat=True)
    assert list(kinds) == ["pilot.started", "pilot.promoted", "skill.published"]

    team.approve_edit(BOTH)
    ok(team.reviewer.post(f"{SKILL}/withdraw", {"reason": "Old and bad.", "version": 1}))
    assert team.served() == (2, 3)
    assert_sound()


def test_taking_anything_back_stops_the_pilot_as_the_dialog_promised(team):
    cases = [
        ("stop_pilot", {}, "POST", "/pilot/stop", 1),
        ("withdraw", {}, "POST", "/withdraw", None),
        ("withdraw", {"version": 1}, "POST", "/withdraw", None),
        ("withdraw", {"version": 2}, "POST", "/withdraw", 1),
        ("roll_back", {"version": 1}, "POST", "/content-versions/1/set-latest", 1),
        ("archive_skill", {}, "DELETE", "", None),
    ]
    ok(team.reviewer.browser.get("/skills/notes/"))  # The session must outlast each rollback.
    for action, fields, method, path, live in cases:
        with transaction.atomic():
            EventCounter.objects.update(epoch=new_epoch())  # Each case repeats the same event numbers.
            dialog = promised(team, action, **fields)
            body = {"reason": "Bad.", **(fields if action == "withdraw" else {})}
            answer = team.reviewer.request(method, SKILL + path, body)
            assert "The pilot of version 2 is stopped" in dialog
            assert all(effect in dialog for effect in (ok(answer)["effects"] if method == "POST" else ()))
            assert team.states()[2] == "stopped"
            assert team.served() == (live, live)
            assert list(check_versions()) == []
            transaction.set_rollback(True)


def test_a_stopped_pilot_comes_back_only_through_review(team):
    ok(team.reviewer.post(f"{SKILL}/withdraw", {"reason": "Bad."}))
    ok(team.reviewer.post(f"{SKILL}/reinstate"))
    assert team.served() == (1, 1)
    assert refusal(team.reviewer.post(f"{SKILL}/content-versions/2/set-latest")) == (409, "REVIEW_REQUIRED")
    release = {"version": "1.0.0", "content_version": 2}
    assert refusal(team.reviewer.post(f"{SKILL}/versions", release)) == (409, "REVIEW_REQUIRED")

    team.set_policy(required_approvals=0)
    copied = ok(team.editor.edit(BOTH), 202)
    assert "it would bring back edits of version 2, whose pilot was stopped" in copied["messages"][0]
    assert ok(team.editor.edit(THIRD))["outcome"] == "pilot"
    ok(team.reviewer.post(f"{PILOT}/promote"))
    assert team.served() == (3, 3)

    team.editor.edit(f"{THIRD}Four.\n")
    ok(team.reviewer.post(f"{SKILL}/content-versions/1/set-latest"))
    assert (team.served(), team.states()) == ((5, 5), {1: None, 2: "stopped", 3: "promoted", 4: "stopped", 5: None})
    ok(team.editor.browser.get("/skills/notes/history/"))
    assert_sound()


def test_a_newer_approval_keeps_the_pilots_edits_or_says_that_it_undoes_them(team):
    approval = team.approve_edit(THIRD, base_version=1)
    assert "The pilot of version 2 is replaced, since this change was made on top of it." in approval["effects"]
    assert (team.served(), team.states()) == ((1, 3), {1: None, 2: "replaced", 3: "running"})
    assert ok(team.member.get(f"{SKILL}/content-versions"))[0]["content_md"] == BOTH

    # The pilot's own author sends a text that was made from the live one.
    team.set_policy(required_approvals=0)
    outdated = proposed(team.editor.edit(f"{FIRST}Four.\n"))
    assert outdated["undoes"] == [2, 3]
    team.set_policy(required_approvals=1)

    on_top = proposed(team.owner.edit(BOTH.replace("Two.", "Two, edited."), base_version=3))
    ok(team.reviewer.post(f"{PILOT}/stop"))
    assert (team.states(), len(entry_for(team.member)["withdrawn_digests"])) == (
        {1: None, 2: "stopped", 3: "stopped"},
        2,
    )
    assert "The pilot of version 3 was stopped" in team.reviewer.approve(on_top).json()["error"]["message"]
    rebased = ok(team.owner.post(f"/v1/changes/{on_top['id']}/rebase"))
    ok(team.reviewer.approve(rebased))
    ok(team.reviewer.post(f"{PILOT}/promote"))
    assert team.reader.body_of() == FIRST.replace("Two.", "Two, edited.")
    assert_sound()


def test_what_cannot_be_piloted_goes_live_or_is_refused(team):
    team.add_collection("other")
    team.add_collection("strict", required_approvals=2)
    assert refusal(team.owner.post(f"{SKILL}/move", {"collection": "other"})) == (409, "PILOT_RUNNING")
    assert refusal(team.owner.put(f"{SKILL}/links/strict")) == (409, "PILOT_RUNNING")
    release = {"version": "1.0.0", "content_version": 2}
    assert refusal(team.reviewer.post(f"{SKILL}/versions", release)) == (409, "PILOT_RUNNING")
    assert ok(team.reviewer.post(f"{SKILL}/versions", {"version": "1.0.0"}), 201)["digest"] != team.digest

    assert (team.approve_edit(FIRST)["outcome"], team.served()) == ("live", (3, 3))
    assert team.approve_edit(THIRD, name="notes", collections=["team"])["outcome"] == "pilot"
    renamed = ok(team.reviewer.approve(proposed(team.editor.patch(SKILL, {"name": "minutes"}))))
    assert (renamed["outcome"], team.reader.body_of("minutes")) == ("live", THIRD)
    ok(team.reviewer.post(f"{SKILL}/withdraw", {"reason": "Bad.", "version": 5}))
    assert team.approve_edit("Mended.\n")["outcome"] == "live"
    assert_sound()


def test_a_purge_stops_the_pilot_and_erases_the_reason(team):
    secret = "the password is hunter2-hunter2"
    files = {"key.txt": {"content": secret}}
    team.approve_edit(SECOND, files=files)
    ok(team.reviewer.post(f"{PILOT}/stop", {"reason": f"It says {secret}"}))
    team.approve_edit(THIRD, files=files)
    sha256 = hashlib.sha256(secret.encode()).hexdigest()
    ok(team.admin.post(f"/v1/purge/{sha256}", {"reason": "Leaked."}))
    assert (team.served(), team.states()[4]) == ((1, 1), "stopped")
    assert "hunter2" not in str(list(Pilot.objects.values("reason")))


def test_a_repository_that_still_has_a_stopped_pilot_proposes_nothing(team):
    team.set_policy(managed_by="editor")
    files = {"SKILL.md": skill_md("notes", THIRD)}
    ok(team.reviewer.approve(ok(team.editor.push(files))["results"][0]["change"]))
    ok(team.reviewer.post(f"{PILOT}/stop"))
    [result] = ok(team.editor.push(files))["results"]
    assert (result["outcome"], "whose pilot was stopped" in str(result)) == ("unchanged", True)


def report(caller, version, outcomes=(), stars=()):
    for outcome in outcomes:
        use = {"skill_slug": "notes", "agent_name": "codex", "skill_version": version, "outcome": outcome}
        ok(caller.post("/v1/hooks/skill-used", use), 202)
    for given in stars:
        ok(
            caller.post("/v1/analytics/ratings", {"skill_slug": "notes", "rating": given, "skill_version": version}),
            201,
        )


def let_time_pass(team):
    team.set_policy(pilot_hours=2)
    Version.objects.filter(number=2).update(created_at=timezone.now() - timedelta(hours=2, minutes=1))


def test_a_pilot_is_promoted_when_its_time_has_come(team):
    report(team.reader, 2, ["failed"] * 3)  # Only members can speak for the pilot.
    report(team.member, 2, ["failed", "completed"], [4])
    report(team.reader, 1, ["completed"], [5])
    figures = ok(team.member.get(PILOT))
    sides = [[figures[side][key] for key in ("uses", "failed", "average")] for side in ("live", "pilot")]
    assert (sides, figures["verdict"]) == ([[1, 0, 5], [2, 1, 4]], "too_few")
    assert b"There are too few ratings to tell" in content_of(team.member.browser.get("/skills/notes/"))
    assert b"is in a pilot" not in content_of(team.reader.browser.get("/skills/notes/"))

    for hours in (0, 2):
        team.set_policy(pilot_hours=hours)
        settle_pilots()
    let_time_pass(team)
    ok(team.admin.patch("/v1/site", {"deliver_to_agents": False}))
    settle_pilots()
    ok(team.admin.patch("/v1/site", {"deliver_to_agents": True}))
    EventCounter.objects.update(is_on_hold=True)
    settle_pilots()
    EventCounter.objects.update(is_on_hold=False)
    assert team.served() == (1, 2)
    settle_pilots()
    assert team.served() == (2, 2)


@pytest.mark.parametrize(
    ("outcomes", "stars", "reason"),
    [
        (["failed"] * 3, [], "It often fails: in 3 of the 3 uses that reported an outcome."),
        ([], [3] * 5, "It is rated worse: 3.0 against 5.0 for version 1."),
    ],
)
def test_a_bad_pilot_is_stopped_with_a_notice_even_when_it_is_due(team, outcomes, stars, reason):
    report(team.reader, 1, stars=[5] * len(stars))
    report(team.member, 2, outcomes, stars)
    let_time_pass(team)
    settle_pilots()
    follow_events()
    assert team.served() == (1, 1)
    for person, count in ((team.reviewer, 1), (team.editor, 1), (team.member, 0)):
        notices = [each for each in ok(person.get("/v1/notifications")) if each["kind"] == "pilot_stopped"]
        assert [notice["detail"] for notice in notices] == [reason] * count
    assert reason.encode() in content_of(team.editor.browser.get("/skills/notes/"))


def test_verify_finds_a_pilot_that_is_served_wrongly(team):
    Version.objects.filter(number=2).update(admitted_to=[1])
    assert list(check_versions()) == ["the pilot of version 2 of notes was never promoted, and is served to everyone"]
    Version.objects.filter(number=2).update(admitted_to=[])
    ok(team.reviewer.post(f"{PILOT}/stop"))
    Pilot.objects.update(state=Pilot.State.RUNNING)
    assert list(check_versions()) == ["the pilot of version 2 of notes was stopped, and is not marked so"]
    Publication.objects.update(last_pilot=None)
    assert "is not on top of the published version" in list(check_versions())[-1]


@pytest.mark.sweep
@pytest.mark.django_db(transaction=True)
@pytest.mark.parametrize("turn", range(4))
def test_of_simultaneous_decisions_one_wins(team, turn):
    newer = proposed(team.editor.edit(BOTH))
    calls = [
        lambda: team.owner.post(f"{PILOT}/promote", {"version": 2}),
        lambda: team.admin.post(f"{PILOT}/stop", {"version": 2}),
        lambda: team.reviewer.approve(newer),
    ]
    statuses = tuple(answer.status_code for answer in at_once(calls))
    # A promotion leaves the newer change on top of the latest version, so it can still be approved.
    expected = {(200, 409, 200): (2, 3), (409, 200, 409): (1, 1), (409, 409, 200): (1, 3)}
    assert team.served() == expected[statuses]
    assert_sound()
