"""`GET /v1/events`: who is woken, who is not, and when a stream ends."""

import threading
from datetime import timedelta

import pytest
from django.utils import timezone

from apps.api.asgi import streams as follower
from apps.api.asgi import views
from tests.cast import Caller, Person, ok, proposed
from tests.live import END, failure, send, streams

pytestmark = pytest.mark.django_db(transaction=True)

MANIFEST = ("manifest", {})
WHY = {"reason": "Bad."}


@pytest.fixture
def listen(monkeypatch):
    monkeypatch.setattr(follower, "KEEPALIVE_SECONDS", 0.02)
    with streams() as opened:

        def connect(caller, query="", prefix=""):
            stream = opened(send(caller, "GET", f"{prefix}/v1/events?{query}"))
            assert stream.next() == MANIFEST
            return stream

        yield connect


def woken(**listeners):
    return {name for name, stream in listeners.items() if stream.so_far()}


def test_content_wakes_only_those_who_receive_it(team, listen, monkeypatch):
    team.add_collection("other")
    team.grant(team.outsider, "reader", "other")
    summarised, summarise = [], views._summarise_collection

    def counting(actor, selection):
        summarised.extend(selection.names_by_id.values())
        return summarise(actor, selection)

    monkeypatch.setattr(views, "_summarise_collection", counting)
    listeners = {
        "all": listen(team.reader),
        "named": listen(team.editor, "collections=TEAM"),
        "narrowed": listen(team.reader, "collections=other"),
        "outsider": listen(team.outsider, "collections=team,other"),
    }
    assert sorted(summarised) == ["other", "team"]
    summarised.clear()

    change = proposed(team.editor.create())
    assert (woken(**listeners), summarised) == (set(), [])
    ok(team.reviewer.approve(change))
    assert listeners["all"].next() == MANIFEST
    assert (woken(**listeners), summarised) == ({"named"}, ["team"])
    for step in ("withdraw", "reinstate"):
        ok(team.reviewer.post(f"/v1/skills/notes/{step}", WHY))
        assert woken(**listeners) == {"all", "named"}

    ok(team.owner.patch("/v1/skills/notes", {"collections": ["team", "other"]}))
    assert woken(**listeners) >= {"narrowed", "outsider"}
    ok(team.reviewer.post("/v1/skills/notes/withdraw", WHY))
    assert woken(**listeners) == set(listeners)


def test_access_wakes_only_those_whose_collections_change(team, listen):
    team.publish()
    ok(team.admin.post("/v1/groups", {"name": "staff"}), 201)
    ok(team.admin.put("/v1/groups/staff/members/outsider"))
    listeners = {
        "reader": listen(team.reader),
        "all": listen(team.outsider),
        "named": listen(team.outsider, "collections=team"),
    }
    both = {"all", "named"}
    grant, member = "/v1/collections/team/groups/staff", "/v1/groups/staff/members/outsider"
    for method, path, body, expected in [
        ("PUT", "/v1/collections/team", {"description": "Ours."}, set()),
        ("PUT", grant, {"role": "reader"}, both),
        ("PUT", grant, {"role": "editor"}, set()),
        ("DELETE", member, None, both),
        ("PUT", member, None, both),
        ("DELETE", "/v1/groups/staff", None, both),
        ("PUT", "/v1/collections/team", {"visibility": "internal"}, {"named"}),
        ("PUT", "/v1/collections/team", {"is_default": True}, {"all"}),
        ("PUT", "/v1/collections/team", {"visibility": "private", "is_default": False}, both),
        ("DELETE", "/v1/collections/team/members/reader", None, {"reader"}),
    ]:
        assert team.admin.request(method, path, body).status_code < 300
        assert woken(**listeners) == expected, (method, path, body)


def test_pin_wakes_for_its_own_skill_and_the_switch_wakes_all(team, listen):
    team.publish()
    listeners = {
        "pinned": listen(team.reader, "pins=Notes@*"),
        "awaited": listen(team.reader, "pins=later@*"),
        "all": listen(team.reader),
        "outsider": listen(team.outsider, "pins=notes@*"),
    }
    team.publish("later")
    assert woken(**listeners) == {"awaited", "all"}
    ok(team.reviewer.approve(proposed(team.editor.edit("Second.\n"))))
    assert woken(**listeners) == {"pinned", "all"}
    for is_on in (False, True):
        ok(team.admin.patch("/v1/site", {"deliver_to_agents": is_on}))
        assert woken(**listeners) == {"pinned", "awaited", "all"}
    team.grant(team.outsider, "reader")
    assert woken(**listeners) == {"outsider"}


def test_stream_ends_with_its_credential(team, listen):
    revoked, leaver = team.reader.token("read"), Person("leaver")
    revoked_id = ok(revoked.get("/v1/tokens"))[0]["id"]
    streams = [listen(revoked), listen(Caller(), prefix=f"/t/{revoked.secret}"), listen(leaver)]
    bystander = listen(team.reader)
    ok(team.reader.delete(f"/v1/tokens/{revoked_id}"), 204)
    ok(team.admin.patch("/v1/users/leaver", {"is_active": False}))
    assert [stream.next() for stream in streams] == [END] * 3
    assert bystander.so_far() == []


def test_stream_ends_when_its_token_expires(team, listen, monkeypatch):
    stream = listen(team.reader.token("read", expires_at=timezone.now() + timedelta(hours=1)))
    assert stream.so_far() == []
    later = timezone.now() + timedelta(hours=1)
    monkeypatch.setattr(timezone, "now", lambda: later)
    assert stream.next() == END


def test_streams_take_no_threads_of_the_server(team, listen):
    for _ in range(30):
        listen(team.reader)
    names = [thread.name for thread in threading.enumerate()]
    assert sum(name.startswith(("request", "follower")) for name in names) <= 11
    assert send(team.reader, "GET", "/v1/sync").status == 200


def test_refusals_are_those_of_the_rest_of_the_api(team):
    def refused(caller, path="/v1/events", method="GET", **headers):
        return failure(send(caller, method, path, headers=headers))

    assert refused(Caller()) == (401, "UNAUTHENTICATED")
    assert refused(Caller("skn_unknown")) == (401, "INVALID_TOKEN")
    assert refused(Caller(), f"/t/{team.reader.secret}/v1/events") == (401, "INVALID_TOKEN")
    assert refused(team.reader.token("feedback")) == (403, "SCOPE_REQUIRED")
    assert refused(team.reader, "/v1/events?pins=notes") == (422, "VALIDATION_ERROR")
    assert refused(team.reader, method="POST") == (405, "METHOD_NOT_ALLOWED")
    assert refused(team.reader, "/v1/events?collections=%00") == (400, "BAD_REQUEST")
    assert refused(team.reader, Host="elsewhere.example") == (400, "BAD_REQUEST")
