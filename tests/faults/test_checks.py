"""Each check passes a faithful record, and finds the violation that is planted in it."""

from collections import Counter

import pytest

from tests.faults.checks import all_violations
from tests.faults.record import NO_REPLY, Delivery, Life, Phase, Record, Reply, Sight

VERSION, USE, HOOK = ("version", "notes", 1, "abc"), ("use", "notes"), ("webhook", "skill.published", "notes", 1)
STORED = Counter({VERSION: 1, USE: 2})


@pytest.fixture
def record():
    """Versions of `notes` go live at 10 and 20. Its withdrawal is sent at 30, and acknowledged at 32."""
    record = Record()
    record.phases = [Phase("start", began=0), Phase("outage", (503,), began=10), Phase("kill beat", began=20)]
    record.lives["notes"] = Life({1: 10, 2: 20}, withdrawal_sent=30, withdrawn=32)
    for fact in (VERSION, USE, USE, HOOK):
        record.promise(*fact)
    record.deliveries.append(Delivery("one", 11, HOOK))
    return record


def kinds(record, stored=STORED):
    return [violation.kind for violation in all_violations(record, stored)]


@pytest.mark.parametrize(
    ("stored", "found"),
    [
        ({VERSION: 1, USE: 2}, []),
        ({USE: 2}, ["lost"]),
        ({VERSION: 1, USE: 1}, ["lost"]),
        ({VERSION: 1, USE: 3}, ["twice"]),
        ({("version", "notes", 1, "other bytes"): 1, USE: 2}, ["lost", "twice"]),
    ],
)
def test_site_must_hold_exactly_what_was_acknowledged(record, stored, found):
    assert kinds(record, Counter(stored)) == found


@pytest.mark.parametrize(
    ("ids", "found"),
    [([], ["lost"]), (["one", "one"], []), (["one", "two"], ["twice"]), (["one"] * 4, ["twice"])],
)
def test_webhook_arrives_and_is_repeated_only_if_in_flight_and_under_its_id(record, ids, found):
    record.deliveries = [Delivery(id, 11, HOOK) for id in ids]
    assert kinds(record) == found


@pytest.mark.parametrize("asked", ["*", "notes"])
@pytest.mark.parametrize(
    ("began", "version", "found"),
    [
        (9, None, []),
        (11, None, ["stale"]),
        (19, 1, []),
        (21, 1, ["stale"]),
        (21, 2, []),
        (29.5, None, []),
        (31, 2, []),
        (33, 2, ["withdrawn"]),
        (33, None, []),
    ],
)
def test_read_shows_all_that_was_acknowledged_before_it_began(record, asked, began, version, found):
    record.sights.append(Sight("sync", began, began + 1, asked, {"notes": version} if version else {}))
    assert kinds(record) == found


def test_search_may_leave_a_skill_out_but_not_show_a_withdrawn_one(record):
    record.sights += [Sight("search", 21, 22, "", {}), Sight("search", 33, 34, "", {"notes": 2})]
    assert kinds(record) == ["withdrawn"]


@pytest.mark.parametrize(
    ("began", "status", "found"),
    [(11, 503, []), (19.5, 503, []), (21, 503, ["status"]), (11, 500, ["status"]), (11, NO_REPLY, ["status"])],
)
def test_failure_must_be_one_that_its_fault_can_cause(record, began, status, found):
    record.failures.append(Reply("GET /v1/sync", began, began + 1, status))
    assert kinds(record) == found
