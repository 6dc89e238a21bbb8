import csv
import io
from datetime import timedelta

from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from apps.access import audit
from apps.core.models import Event
from apps.notifications.follower import follow_events
from tests.cast import Person, content_of, ok, proposed


def exported(person, query=""):
    text = content_of(ok(person.browser.get(f"/audit/export/?{query}"))).decode("utf-8-sig")
    return list(csv.DictReader(io.StringIO(text)))


def test_page_and_export_take_the_same_filters(team, monkeypatch):
    monkeypatch.setattr(audit, "_BATCH", 4)
    team.publish("notes")
    ok(team.reviewer.post("/v1/skills/notes/withdraw", {"reason": "<script>Leak.</script>"}))
    today, total = timezone.now().date(), Event.objects.count()
    for query, count in {
        "": total,
        "kind=skill.withdrawn": 1,
        "kind=skill": 2,
        "actor=EDITOR&collection=team": 1,
        "q=NOTE&kind=change": 3,
        "q=%25": 0,
        f"since={today - timedelta(days=1)}&until={today}": total,
        f"since={today + timedelta(days=1)}": 0,
        "until=0001-01-01": 0,
    }.items():
        assert team.admin.browser.get(f"/audit/?{query}").context["page"].paginator.count == count, query
        assert len(exported(team.admin, query)) == count, query
    assert "&lt;script&gt;Leak." in team.admin.browser.get("/audit/").text
    assert "Since: Enter a valid date" in team.admin.browser.get("/audit/?since=soon").text
    assert team.admin.browser.get("/audit/export/?since=soon").status_code == 422


def test_owner_sees_only_their_collections(team):
    ok(team.outsider.post("/v1/collections", {"name": "elsewhere"}), 201)
    assert {row["collection"] for row in exported(team.owner)} == {"team"}
    assert exported(team.reviewer) == []


def test_formula_stays_text(team):
    ok(team.admin.browser.post("/v1/invitations", {"email": "=1+1@example.com"}), 201)
    assert exported(team.admin)[0]["subject"] == "'=1+1@example.com"


def test_query_counts_do_not_grow_with_rows(team):
    pages = ("/people/", "/accounts/tokens/", "/audit/", "/audit/export/", "/notifications/", "/v1/notifications")
    team.grant(team.admin, "reviewer")

    def counts_after_adding(numbers):
        for number in numbers:
            person = Person(f"person{number}")
            team.grant(person, "editor")
            proposed(person.create(f"skill{number}"))
            team.admin.token("read", collection_ids=[1])
            ok(team.admin.browser.post("/v1/invitations", {"collection": "team", "role": "reader"}), 201)
        counts = {}
        for path in ("the worker", *pages, "/v1/invitations"):
            with CaptureQueriesContext(connection) as queries:
                follow_events() if path == "the worker" else content_of(team.admin.browser.get(path))
            counts[path] = len(queries)
        return counts

    follow_events()
    assert counts_after_adding([0]) == counts_after_adding(range(1, 6))
