"""Each of a plugin's skills has figures of its own, and the plugin has their sum."""

import csv
from datetime import timedelta

from django.utils import timezone

from apps.feedback.models import RunningUse
from tests.cast import content_of, ok
from tests.feedback.test_feedback import rate, use
from tests.samples import plugin_files


def calls(caller, query=""):
    return {row["slug"]: row["call_count"] for row in ok(caller.get(f"/v1/analytics/skill-calls?{query}"))}


def test_reports_count_for_the_skill_that_they_name(team, monkeypatch):
    for name in ("review", "ship"):
        team.publish(name)
    team.publish_plugin(plugin_files())
    team.publish_plugin(plugin_files("other"))
    reader, kit_id = team.reader, ok(team.reader.get("/v1/skills/kit"))["id"]

    for name in ("kit:review", "/Kit:Review ", "kit:notes", "other:review", "review", "team:review"):
        assert ok(use(reader, name, outcome="completed"), 202)["status"] == "accepted"
    ok(use(reader, "renamed:review", skill_id=kit_id, outcome="failed", suggested=True), 202)
    ok(use(reader, "other:ship"), 202)  # This is a slash command, and not the skill `ship`.
    assert ok(use(team.outsider, "kit:review"), 202)["status"] == "ignored"
    for name, stars in (("kit:review", 1), ("kit:notes", 4), ("kit:review", 2)):
        assert ok(rate(reader, stars, name, session_id="one"), 201)["skill_slug"] == name
    events = [{"id": "same", "skill_slug": name} for name in ("kit:review", "kit:notes", "kit:notes")]
    ok(reader.post("/v1/hooks/skills-suggested", {"events": events}), 202)

    expected = {"kit:review": 3, "review": 2, "kit:notes": 1, "other:review": 1, "other": 1}
    assert calls(reader) == calls(reader, "days=2") == calls(reader, "user=reader") == expected
    assert calls(reader, "skill=kit") == {"kit:review": 3, "kit:notes": 1}
    assert calls(reader, "skill=kit:notes") == {"kit:notes": 1}
    assert ok(reader.get("/v1/analytics/summary"))["most_called_skill"] == "kit:review"
    top = ok(reader.get("/v1/analytics/top-skills"))[0]
    assert (top["slug"], top["avg_rating"], top["success_rate"]) == ("kit:review", 2, 66.7)
    for name, average, suggested, loaded in (("kit", 3, 2, 1), ("kit:review", 2, 1, 1), ("kit:notes", 4, 1, 0)):
        assert ok(reader.get(f"/v1/analytics/ratings/{name}"))["avg_rating"] == average
        totals = ok(reader.get(f"/v1/analytics/suggestions/{name}"))
        assert (totals["suggested"], totals["loaded"]) == (suggested, loaded)

    assert reader.browser.get("/skills/kit:review/feedback/").url == "/skills/kit/feedback/"
    tab = reader.browser.get("/skills/kit/feedback/").context
    assert [(name, counts.uses, counts.failed, stars.average) for name, counts, stars in tab["plugin_skills"]] == [
        ("kit:review", 3, 1, 2),
        ("kit:notes", 1, 0, 4),
    ]
    assert [(number, counts.uses, stars.count) for number, _, counts, stars in tab["versions"]] == [(1, 4, 2)]
    _, first_row, *_ = csv.reader(content_of(reader.browser.get("/analytics/skills.csv")).decode().splitlines())
    assert first_row[:2] + first_row[3:] == ["kit:review", "3", "2", "1", "0", "2.0", "1", "1"]

    ok(team.owner.post("/v1/skills/kit/withdraw", {"reason": "Wrong."}))
    assert calls(reader) == {"review": 2, "other:review": 1, "other": 1}
    later = timezone.now() + timedelta(days=8)
    monkeypatch.setattr(timezone, "now", lambda: later)
    assert calls(team.owner, "days=30") == expected
    assert set(RunningUse.objects.values_list("last_24_hours", "last_7_days")) == {(0, 0)}
