"""A client that follows differences ends with the whole answer, whichever process it asks and whatever it had."""

import random
from contextlib import suppress
from urllib.parse import urlencode

import pytest

from apps.core.errors import Refusal
from apps.core.models import EventCounter, new_epoch
from skillnote.client.differences import bucket_of, fetch_answer
from tests.cast import ok, proposed
from tests.sync.test_kept import changes, nothing_kept

ASKED = (
    ("/v1/sync", {"collections": "*"}),
    ("/v1/sync", {"collections": "p,r", "pins": "a@*,b@^1"}),
    ("/v1/fleet", {}),
)


class Follower:
    """The client's own code, with Django's test client in place of HTTP."""

    def __init__(self, caller, route="/v1/sync", query=None):
        self.caller, self.route, self.query = caller, route, query or {}
        self.held, self.etag, self.replies = None, None, []

    def get_changed(self, route, etag, **query):
        given = urlencode({name: value for name, value in query.items() if value})
        response = self.caller.get(f"{route}?{given}", **{"If-None-Match": etag or ""})
        if response.status_code == 304:
            return None
        self.replies.append(ok(response))
        return self.replies[-1], response["ETag"]

    def follow(self):
        """Return whether each reply that it took was partial."""
        self.replies = []
        if changed := fetch_answer(self, self.route, self.query, self.etag, self.held):
            self.held, self.etag = changed
        return ["buckets" in reply for reply in self.replies]

    def whole(self):
        with nothing_kept():
            return ok(self.caller.get(f"{self.route}?{urlencode(self.query)}"))


@pytest.mark.sweep
def test_following_differences_ends_with_the_whole_answer(team, settings):
    settings.DEFAULT_APPROVALS = 0
    chance = random.Random(21)
    for name, home in zip("abc", "pqr", strict=True):
        ok(team.admin.create(name, collections=[home]), 201)
        ok(team.admin.post(f"/v1/skills/{name}/versions", {"version": "1.0.0"}), 201)
        team.grant(team.reader, "reader", home)
    ok(team.admin.put("/v1/skills/c/links/p"))
    team.set_policy("q", required=True)
    ok(team.admin.edit("Second.", "a"))
    ok(team.admin.post("/v1/skills/a/withdraw", {"reason": 'Ünsafe \u2028\x7f\x1f "😀".', "version": 1}))
    followers, partial = [Follower(team.reader, *each) for each in ASKED], []
    assert [each.follow() for each in followers] == [[False]] * 3
    possible = [*changes(team, chance), lambda: EventCounter.objects.update(epoch=new_epoch())]
    for change in chance.sample(possible * 2, len(possible) * 2):
        with suppress(Refusal):
            change()
        for follower in chance.sample(followers, 2):
            partial += follower.follow()
            assert follower.held == follower.whole()
    # No assembled answer failed its check, which the whole one would have hidden.
    assert all(partial)
    assert len(partial) > 12


@pytest.mark.parametrize("route", ["/v1/sync", "/v1/fleet"])
def test_only_the_bucket_of_a_change_is_sent_and_any_doubt_brings_the_whole(team, route):
    for name in ("notes", "other", "third"):
        team.publish(name)
    follower = Follower(team.reader, route)
    follower.follow()
    bucket = bucket_of(follower.held["skills"][0]["id"])
    ok(team.reviewer.approve(proposed(team.editor.edit("Two.\n"))))
    with nothing_kept():  # A process that never saw the earlier answer.
        assert follower.follow() == [True]
    (reply,) = follower.replies
    assert (reply["buckets"], {bucket_of(skill["id"]) for skill in reply["skills"]}) == ([bucket], {bucket})

    whole = follower.whole()
    forged = [{**skill, "digest": "0" * 64} for skill in whole["skills"]]
    for damage, partial in (
        ({"skills": forged}, [True, False]),
        ({"skills": whole["skills"][1:]}, [True, False]),
        ({"skills": [1]}, [True, False]),
        ({"cursor": "0" * len(whole["cursor"])}, [False]),
        ({"cursor": ["soon"]}, [False]),
    ):
        follower.held, follower.etag = {**whole, **damage}, None
        assert (follower.follow(), follower.held) == (partial, whole)
    assert ok(team.reader.get(f"{route}?since=soon")) == whole
    # A cursor is no credential.
    assert ok(team.outsider.get(f"{route}?since={whole['cursor']}"))["skills"] == []
