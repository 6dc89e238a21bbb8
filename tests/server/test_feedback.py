"""Uses, ratings and comments, as hooks, agents and people report them."""

from datetime import timedelta

import pytest
from django.core.cache import caches
from django.utils import timezone

from apps.core.buffers import save_buffers
from apps.feedback import deliveries
from apps.feedback.models import Rating, Use
from tests.cast import ok, refusal

SECRET = "ghp_" + "a1B2" * 9


def use(caller, slug="notes", **fields):
    return caller.post("/v1/hooks/skill-used", {"skill_slug": slug, **fields})


def rate(caller, stars, slug="notes", **fields):
    return caller.post("/v1/analytics/ratings", {"skill_slug": slug, "rating": stars, **fields})


def ago(**span):
    return (timezone.now() - timedelta(**span)).isoformat()


def test_a_report_is_filed_under_the_version_that_the_caller_had(team):
    team.publish("notes", "One.\n")
    laptop, desktop, hook = (team.reader.token("read", "feedback") for _ in range(3))
    laptop.body_of()
    ok(team.reviewer.approve(ok(team.editor.edit("Two.\n"), 202)["change"]))
    desktop.body_of()
    ok(team.reviewer.approve(ok(team.editor.edit("Three.\n"), 202)["change"]))

    def versions():
        return [ok(rate(caller, 4), 201)["skill_version"] for caller in (laptop, desktop, hook, team.owner)]

    with pytest.MonkeyPatch.context() as another_worker:
        another_worker.setattr(deliveries, "_unsaved", {})
        assert versions() == [1, 2, 2, 3]
    save_buffers()
    caches["deliveries"].clear()
    assert versions() == [1, 2, 2, 3]
    assert ok(rate(laptop, 4, skill_version=2), 201)["skill_version"] == 2
    assert refusal(rate(laptop, 4, skill_version=9)) == (422, "VERSION_NOT_FOUND")
    assert not Use.objects.exists(), "a download is not a use"


def test_hooks_name_the_skill_in_any_of_their_ways(team):
    team.publish("notes")
    skill_id = ok(team.reader.get("/v1/skills/notes"))["id"]
    bodies = [
        {"skill_slug": "skillnote-notes"},
        {"skill_id": skill_id, "skill_slug": "something-else"},
        {"toolName": "Skill", "toolInput": {"skill": "plugin:notes"}, "sessionId": "s", "agentName": "codex"},
        {"tool_input": {"name": "Notes"}},
        {"tool_name": "notes", "hook_event_name": "PostToolUse"},
    ]
    hook = team.reader.token("feedback")
    assert [ok(hook.post("/v1/hooks/skill-used", body), 202) for body in bodies] == [{"status": "accepted"}] * 5
    assert Use.objects.filter(agent="codex", session_id="s", user_id=team.reader.user.pk).count() == 1
    for body in ({}, {"tool_name": "notes"}, {"tool_input": {"skill": ["notes"]}}):
        assert ok(hook.post("/v1/hooks/skill-used", body), 202)["status"] == "ignored"
    assert Use.objects.count() == 5


def test_unknown_and_unseen_skills_get_the_same_reply(team):
    team.publish("notes")
    sends = (
        lambda slug: use(team.outsider, slug, skill_version=7),
        lambda slug: rate(team.outsider, 1, slug),
        lambda slug: team.outsider.post("/v1/hooks/session-eval", {"skill_slug": slug, "evaluation": "Bad."}),
        lambda slug: team.outsider.post("/v1/usage", {"events": [{"skill_slug": slug}]}),
    )
    for send in sends:
        assert ok(send("notes"), 202) == ok(send("nothing"), 202)
    assert not Use.objects.exists()
    assert not Rating.objects.exists()


def test_one_bad_event_does_not_hold_up_a_batch(team):
    team.publish("notes")
    good = {"skill_slug": "notes", "id": "a", "at": ago(days=3), "invoked_by": "user"}
    bad = [{**good, "at": "yesterday"}, 7, None, {**good, "skill_version": 5}, {**good, "at": "0001-01-01T00:00:00Z"}]
    events = [good, *bad, {"skill_slug": "nothing"}, {**good, "id": "b", "at": "2999-01-01T00:00:00+09:00"}]
    for _ in range(2):
        reply = ok(team.reader.post("/v1/usage", {"events": events}), 202)
        assert (reply["accepted"], reply["refused"], reply["ignored"]) == (2, 5, 1)
    assert reply["results"][1]["reason"].startswith("at: ")
    assert [(timezone.now() - at).days for at in Use.objects.order_by("at").values_list("at", flat=True)] == [3, 0]
