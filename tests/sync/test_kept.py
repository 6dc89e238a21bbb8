"""What a process keeps between requests is never staler than the log, and outlives the events that spare it."""

import random
from contextlib import contextmanager, suppress

import pytest
from django.db import transaction

from apps.access.actions import remove_grant, set_grant
from apps.accounts.actions import add_to_group, create_group, delete_group, remove_from_group
from apps.accounts.credentials import authenticate_token
from apps.core.actor import OPERATOR
from apps.core.errors import Refusal
from apps.core.models import Event, EventCounter, new_epoch
from apps.devices.fleet import fleet
from apps.publishing.cache import manifest, store
from apps.publishing.cache.closure import manifest_with_dependencies
from apps.publishing.cache.listing import LiveSkillList
from apps.publishing.cache.selections import cached_collection_names, cached_selection
from apps.publishing.models import Publication
from tests.cast import Person, ok

WHY = {"reason": "Bad."}


def test_unchanged_poll_makes_one_query(team, django_assert_num_queries):
    team.publish()
    etag = team.reader.get("/v1/sync")["ETag"]
    with django_assert_num_queries(1):
        assert team.reader.get("/v1/sync", **{"If-None-Match": etag}).status_code == 304


def test_an_approval_reads_only_its_own_skill(team, monkeypatch):
    team.add_collection("other")
    team.publish()
    team.publish("elsewhere", collection="other")
    asked = ("team", "other", "team,other")
    assert [len(team.reader.synced(each)) for each in asked] == [1, 1, 2]
    read, composed, live_rows, build = [], [], manifest._live_rows, manifest._build
    monkeypatch.setattr(manifest, "_live_rows", lambda *given: read.extend(rows := live_rows(*given)) or rows)
    monkeypatch.setattr(manifest, "_build", lambda *given: composed.append(given[1]) or build(*given))

    team.publish("second", collection="other")
    team.grant(team.outsider, "reader")

    for person in (team.reader, team.editor):
        assert [len(person.synced(each)) for each in asked] == [1, 2, 3]
    assert [name for _, name, *_ in read] == ["second"]
    assert [sorted(each.names_by_id.values()) for each in composed] == [["other"], ["other", "team"]]


def test_a_database_that_has_gone_back_is_read_afresh(team):
    team.publish()
    assert team.reader.synced() == {"notes": 1}
    Publication.objects.all().delete()
    last = Event.objects.latest("number").number
    EventCounter.objects.update(last_event=last - 1)
    assert team.reader.synced() == {}


def test_a_later_change_cannot_hide_whom_an_event_concerned(team, monkeypatch):
    create_group(actor=OPERATOR, name="staff")
    add_to_group(actor=OPERATOR, name="staff", username="outsider")
    set_grant(actor=OPERATOR, collection_name="team", member="staff", role="reader", is_group=True)
    team.publish()
    assert team.outsider.synced() == {"notes": 1}
    remove_grant(actor=OPERATOR, collection_name="team", member="staff", is_group=True)
    reach_between = store.invalidation_between

    def after_leaving(earlier, later):
        remove_from_group(actor=OPERATOR, name="staff", username="outsider")
        monkeypatch.undo()
        return reach_between(earlier, later)

    monkeypatch.setattr(store, "invalidation_between", after_leaving)
    assert team.outsider.synced() == {}


@pytest.mark.parametrize("is_gained", [True, False])
def test_rights_that_change_during_a_build_reach_nobody_else(team, monkeypatch, is_gained):
    team.publish()
    changing, other = Person("changing"), team.outsider if is_gained else team.reader
    grant = {"actor": OPERATOR, "collection_name": "team", "member": "changing"}
    if not is_gained:
        set_grant(role="reader", **grant)
    pinned_entries = manifest._pinned_entries

    def after_the_change(*given):
        monkeypatch.undo()
        set_grant(role="reader", **grant) if is_gained else remove_grant(**grant)
        return pinned_entries(*given)

    monkeypatch.setattr(manifest, "_pinned_entries", after_the_change)
    ok(changing.get("/v1/sync?pins=notes@*"))
    assert len(ok(other.get("/v1/sync?pins=notes@*"))["skills"]) == (0 if is_gained else 1)


def test_the_least_used_goes_first():
    values = store.TaggedCache(5, lambda key, value: len(value))
    for key in "abac":
        values.get(key, lambda key=key: key * 2, lambda value: [])
    assert [values.peek(key) for key in "abc"] == ["aa", None, "cc"]


@contextmanager
def nothing_kept():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(store.TaggedCache, "peek", lambda self, key: None)
        patch.setattr(store.TaggedCache, "last_value", lambda self, key: None)
        patch.setattr(store.TaggedCache, "changed_skills", lambda self, keys: None)
        patch.setattr(store.TaggedCache, "_put", lambda self, key, entry: None)
        yield


def changes(team, chance):
    """Every kind of change to content and access. Many are refused, which does no harm."""
    admin, pick, number = team.admin, chance.choice, lambda: chance.randint(1, 3)
    skill, collection = lambda: f"/v1/skills/{pick('abc')}", lambda: f"/v1/collections/{pick('pqrs')}"
    staff = {"actor": OPERATOR, "member": "staff", "is_group": True}
    return [
        lambda: admin.create(pick("abc"), collections=[pick("pqrs")]),
        lambda: admin.patch(skill(), {"content_md": f"Text {number()}."}),
        lambda: admin.patch(skill(), {"extra_frontmatter": f"metadata: {{requires: {pick(['a', 'b@^1', 'c'])}}}"}),
        lambda: admin.patch(skill(), {"name": pick("abc")}),
        lambda: admin.delete(skill()),
        lambda: admin.post(f"{skill()}/unarchive"),
        lambda: admin.post(f"{skill()}/withdraw", {**WHY, "version": pick([None, number()])}),
        lambda: admin.post(f"{skill()}/reinstate", {"version": pick([None, number()])}),
        lambda: admin.post(f"{skill()}/content-versions/{number()}/set-latest"),
        lambda: admin.post(f"{skill()}/move", {"collection": pick("pqrs")}),
        lambda: admin.put(f"{skill()}/links/{pick('pqrs')}"),
        lambda: admin.delete(f"{skill()}/links/{pick('pqrs')}"),
        lambda: admin.post(f"{skill()}/versions", {"version": f"1.{number()}.0", "content_version": number()}),
        lambda: admin.post("/v1/collections", {"name": pick("pqrs"), "required_approvals": 0}),
        lambda: admin.put(collection(), {"name": pick("pqrs")}),
        lambda: admin.put(collection(), {"visibility": pick(["private", "internal"]), "is_default": number() > 1}),
        lambda: admin.put(collection(), {"required": number() > 1}),
        lambda: admin.put(collection(), {"max_offline_hours": number()}),
        lambda: admin.delete(collection()),
        lambda: admin.put(f"{collection()}/members/reader", {"role": "reader"}),
        lambda: admin.delete(f"{collection()}/members/reader"),
        lambda: admin.patch("/v1/site", {"deliver_to_agents": number() == 1}),
        lambda: create_group(actor=OPERATOR, name="staff"),
        lambda: delete_group(actor=OPERATOR, name="staff"),
        lambda: add_to_group(actor=OPERATOR, name="staff", username="reader"),
        lambda: remove_from_group(actor=OPERATOR, name="staff", username="reader"),
        lambda: set_grant(collection_name=pick("pqrs"), role="reader", **staff),
        lambda: remove_grant(collection_name=pick("pqrs"), **staff),
    ]


@pytest.mark.sweep
@pytest.mark.parametrize("seed", range(2))
def test_what_is_kept_is_what_would_be_built(team, seed, settings):
    settings.DEFAULT_APPROVALS = 0
    chance = random.Random(seed)
    possible, seen = changes(team, chance), set()
    asked = [((), ()), (("p", "q"), ()), (("r",), ("a@*", "b@^1")), (("@required",), ())]

    for name, home in zip("abc", "pqr", strict=True):
        ok(team.admin.create(name, collections=[home]), 201)
        ok(team.admin.post(f"/v1/skills/{name}/versions", {"version": "1.0.0"}), 201)
    create_group(actor=OPERATOR, name="staff")
    add_to_group(actor=OPERATOR, name="staff", username="reader")
    team.grant(team.reader, "reader", "p")
    set_grant(actor=OPERATOR, collection_name="q", member="staff", role="reader", is_group=True)
    ok(team.admin.put("/v1/skills/c/links/p"))
    team.set_policy("q", required=True)
    ok(team.admin.edit("Second.", "a"))
    ok(team.admin.edit("Second.", "b", extra_frontmatter="metadata: {requires: a@^1 c}"))

    def answers():
        actor = authenticate_token(team.reader.secret)[1]
        bodies = [*(manifest_with_dependencies(actor, *each) for each in asked), fleet(actor)]
        selections = [cached_selection(actor, names) for names, _ in asked]
        return (
            bodies,
            selections,
            [LiveSkillList(actor, each)[:] for each in selections],
            cached_collection_names(actor),
        )

    def change_and_compare(change):
        before = Event.objects.count()
        for _ in range(10):
            with suppress(Refusal):
                change()
            if events := list(Event.objects.filter(number__gt=before).values("kind", "subject", "data")):
                with nothing_kept():
                    fresh = answers()
                assert answers() == fresh, events
                return seen.update(event["kind"] for event in events)

    for first in possible:
        with transaction.atomic():
            EventCounter.objects.update(epoch=new_epoch())
            answers()
            for change in (first, *chance.sample(possible, 3)):
                change_and_compare(change)
            transaction.set_rollback(True)
    assert len(seen) > 18
