"""What needs attention, and the pages of figures."""

import csv
import io
import json
import re
from types import SimpleNamespace

from django.db import connection
from django.template import Context, Template
from django.test.utils import CaptureQueriesContext

from apps.authoring.edits import Edit
from apps.core.models import Event, SiteSettings
from apps.evolution import tasks
from apps.evolution.selectors import is_worse
from apps.feedback.selectors.ratings import StarCounts
from apps.imports.models import Source, UpstreamSkill
from apps.versioning.models import Skill
from tests.cast import DESCRIPTION, content_of, ok, proposed
from tests.small_library import REWORDED, SKILLS, stock


def rate(caller, name, version, *ratings):
    for stars in ratings:
        ok(caller.post("/v1/analytics/ratings", {"skill_slug": name, "skill_version": version, "rating": stars}), 201)


def concerns(person):
    """The text of each card, by its id."""
    page = ok(person.browser.get("/attention/")).content.decode()
    cards = re.findall(r'<section class="card" id="(\w+)">(.*?)</section>', page, re.S)
    return {name: " ".join(re.sub(r"<[^>]+>", " ", card).split()) for name, card in cards}


def test_a_drop_must_be_large_and_beyond_chance():
    def stars(*counts):
        return StarCounts(dict(enumerate(counts, 1)))

    assert is_worse(stars(0, 0, 0, 5, 0), stars(0, 0, 0, 0, 5))
    assert not is_worse(stars(1, 0, 0, 0, 4), stars(0, 0, 0, 0, 5)), "one bad rating"
    assert not is_worse(stars(0, 0, 0, 300, 700), stars(0, 0, 0, 0, 1000)), "certain, but slight"
    assert not is_worse(stars(0, 0, 0, 0, 5), stars(5, 0, 0, 0, 0))


def test_a_regression_is_reported_once_and_can_be_rolled_back(team, django_capture_on_commit_callbacks):
    team.publish("notes", "Good.\n", "Hardly used.\n", "Bad.\n")
    reported = Event.objects.filter(kind="skill.regressed")
    with django_capture_on_commit_callbacks(execute=True):
        rate(team.reader, "notes", 1, 5, 4, 5, 5, 4)
        rate(team.reader, "notes", 2, 1)
        rate(team.reader, "notes", 3, 3, 3, 2, 3)
    assert (concerns(team.owner), reported.count()) == ({}, 0)
    with django_capture_on_commit_callbacks(execute=True):
        rate(team.reader, "notes", 3, 3, 3)
    assert [(event.data["version"], event.data["earlier_version"]) for event in reported.all()] == [(3, 1)]
    tasks.check_lately_rated()
    assert reported.count() == 1
    assert "Roll back to v1" in concerns(team.reviewer)["regressions"]
    assert "Roll back" not in concerns(team.editor)["regressions"]
    assert concerns(team.reader) == {}
    ok(team.reviewer.post("/v1/skills/notes/versions", {"version": "3.0.0"}), 201)
    address, fields = "/attention/notes/roll-back/", {"version": 3, "to": 1}
    ok(team.reviewer.browser.form(address, {**fields, "form_effects": "those before the release"}), 409)
    assert re.search(r"Rolled back\.[^<]*3\.0\.0", team.reviewer.browser.form(address, fields, follow=True).text)
    ok(team.reviewer.browser.form(address, fields), 409)
    assert (team.reader.body_of(), concerns(team.owner)) == ("Good.\n", {})


def test_failures_overlaps_budgets_and_missed_searches_need_attention(team, settings):
    stock(team, SKILLS | REWORDED)
    outcomes = {"release-notes": ["failed"] * 3 + ["completed"] * 2, "dotnet-style": ["failed"] * 3 + ["completed"] * 9}
    events = [{"skill_slug": name, "outcome": outcome} for name in outcomes for outcome in outcomes[name]]
    ok(team.reader.post("/v1/usage", {"events": events}), 202)
    rate(team.reader, "incident-review", 1, 1, 2, 2, 5, 4)
    ok(team.reader.get("/v1/search?q=unkept"))
    SiteSettings.objects.update(keep_missed_queries=True)
    for typed in ("zeb", "zebr", "zebra xylophone", "zebra"):
        ok(team.reader.get(f"/v1/search?q={typed}"))
    settings.DESCRIPTION_BUDGET = 100

    found = concerns(team.owner)
    assert "release-notes Failed in 3 of 5" in found["failing"]
    assert "incident-review Rated 1 or 2 in 3 of 5" in found["failing"]
    assert "dotnet-style" not in found["failing"]
    assert re.search("faster-sql .* postgres-tuning", found["overlaps"])
    assert f"team {sum(len(about) for about, _ in (SKILLS | REWORDED).values())} characters, of 100" in found["budgets"]
    assert found["misses"].endswith("wanted. zebra xylophone 1 time; last just now")
    assert "misses" not in concerns(team.editor)
    assert concerns(team.outsider) == {}
    ok(team.editor.edit("Mended.\n", "release-notes"))
    assert "release-notes" not in concerns(team.owner)["failing"]


def test_unsaved_text_is_warned_of_what_its_author_can_see(team):
    stock(team, SKILLS)

    def warning(person, name):
        description, body = (SKILLS | REWORDED)[name]
        tag = Template("{% load analytics %}{% content_overlap content None %}")
        request = SimpleNamespace(user=person.user)
        content = Edit(name=name, description=description, body=body).apply()
        return tag.render(Context({"request": request, "content": content})).strip()

    assert re.search(r"postgres-tuning</a>\s+says much the same", warning(team.editor, "faster-sql"))
    assert re.search(r"release-notes</a>\s+has a description that competes", warning(team.editor, "announce-version"))
    assert warning(team.outsider, "faster-sql") == ""
    team.set_policy(required_approvals=1)
    body = SKILLS["postgres-tuning"][1] + " Then rest."
    for write, warns in ((team.editor.edit(body, "postgres-tuning"), False), (team.editor.create("copy", body), True)):
        page = ok(team.reviewer.browser.get(f"/review/{proposed(write)['id']}/")).content
        assert (b"overlap-warning" in page) == warns


def test_pages_and_csv_keep_text_as_text_and_their_queries_do_not_grow(team):
    hostile = "=1+1</script><b>"
    team.publish("notes", "One.\n")
    ok(team.reviewer.approve(proposed(team.editor.edit("Two.\n"))))
    paths, browser = ("/analytics/", "/skills/notes/feedback/", "/attention/"), team.owner.browser

    def add_feedback(name):
        fields = {"skill_slug": name, "agent_name": hostile, "session_id": name, "session_name": hostile}
        ok(team.owner.post("/v1/hooks/skill-used", fields), 202)
        ok(team.owner.post("/v1/analytics/ratings", fields | {"rating": 4, "outcome": hostile}), 201)
        ok(browser.form("/skills/notes/feedback/comments/", {"body": hostile}), 302)

    def query_counts():
        pages = [ok(browser.get(path)).content for path in paths]
        assert not any(b"<b>" in page for page in pages)
        with CaptureQueriesContext(connection) as queries:
            for path in paths:
                browser.get(path)
        return len(queries)

    add_feedback("notes")
    few = query_counts()
    for name in ("second", "third"):
        team.publish(name, f"{name}\n")
        add_feedback(name)
    assert query_counts() <= few + 1  # The skills of the overlaps that there now are.

    def table(name):
        return list(csv.reader(io.StringIO(content_of(browser.get(f"/analytics/{name}.csv?days=7")).decode())))[1:]

    assert table("agents") == [[f"'{hostile}", "3"]]
    assert [len(table(name)) for name in ("skills", "days", "collections", "ratings")] == [3, 7, 1, 3]
    page = ok(browser.get(paths[1])).content.decode()
    assert list(json.loads(re.search(r'id="over-time"[^>]*>(.*?)</script>', page)[1])["marks"].values()) == ["v1–v2"]
    assert "self-reported by" in page
    too_long = browser.form(
        "/skills/notes/feedback/comments/", {"form_page": "/skills/notes/feedback/", "body": "word " * 3000}
    )
    assert (too_long.status_code, too_long.content.count(b"word ") >= 3000) == (422, True)


def test_a_skill_on_a_device_needs_attention_until_it_is_used(team):
    team.publish("notes")
    held = ok(team.reader.get("/v1/sync"))["skills"]
    assert (
        team.reader.post("/v1/devices", {"key": "laptop", "project": {"key": "app"}, "skills": held}).status_code < 300
    )
    assert "notes On 1 device" in concerns(team.owner)["unused"]
    ok(team.reader.post("/v1/hooks/skill-used", {"skill_slug": "notes"}), 202)
    assert concerns(team.owner) == {}


def test_budgets_follow_links_and_withdrawals(team, settings):
    settings.DESCRIPTION_BUDGET = 1
    team.add_collection("spare")
    team.publish("notes")
    team.publish("other", "Something else.\n")

    def budgets():
        found = re.findall(r"(\w+) (\d+) characters", concerns(team.admin)["budgets"])
        return {name: int(used) / len(DESCRIPTION) for name, used in found}

    assert budgets() == {"team": 2}
    ok(team.admin.put("/v1/skills/notes/links/spare"))
    assert budgets() == {"team": 2, "spare": 1}
    ok(team.reviewer.post("/v1/skills/notes/withdraw", {"reason": "Bad."}))
    assert budgets() == {"team": 1}


def test_a_skill_whose_source_dropped_it_needs_attention(team):
    team.publish("notes")
    skill = Skill.objects.get()
    source = Source.objects.create(collection=skill.home, owner=team.owner.user, url="https://git.invalid/x", via="git")
    UpstreamSkill.objects.create(source=source, skill=skill, path="notes", state=UpstreamSkill.State.REMOVED)
    assert "notes Its source no longer has it. Open the source" in concerns(team.editor)["behind"]
    assert concerns(team.reader) == {}
