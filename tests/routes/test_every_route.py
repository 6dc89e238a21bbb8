"""Every route, called by every role with every scope. A new route fails here until rules/ states its rule."""

import re

import pytest
from django.db import transaction
from django.urls import URLResolver, get_resolver

from apps.core.actor import Scope
from apps.core.selectors import get_event_position
from apps.publishing.models import Version
from tests.cast import Caller, Person, content_of, ok, proposed
from tests.routes.rules import RULES, SUBJECTS, TESTED_ELSEWHERE
from tests.routes.rules.terms import BROWSER, EDITORS, GUESTS, OPEN, READERS

FOR_PROGRAMS = ("v1/", "c/", "git/", "marketplace/")
METHODS = ("GET", "POST", "PUT", "PATCH", "DELETE")


def registered(patterns=None, prefix=""):
    for pattern in get_resolver().url_patterns if patterns is None else patterns:
        if isinstance(pattern, URLResolver):
            yield from registered(pattern.url_patterns, prefix + str(pattern.pattern))
        else:
            yield prefix + str(pattern.pattern)


OUR_ROUTES = [route for route in registered() if not route.startswith("admin/") and route not in TESTED_ELSEWHERE]


def is_allowed(rule, person, credential):
    if rule.scopes == OPEN:
        return True
    if credential == "elsewhere" and rule.concerns_team:
        return False
    held = set(Scope) if credential in (BROWSER, "elsewhere") else set(credential.split("+"))
    for people, scopes in ((rule.people, rule.scopes), rule.also):
        needed = (set(alternative.split("+")) for alternative in scopes.split("|"))
        if person in people and (credential == BROWSER or any(each <= held for each in needed)):
            return True
    return False


def may_appear(person, credential, where):
    """The words of the world that this caller may ever be shown."""
    reviews = credential == BROWSER or "review" in credential
    is_own_trial = person == "reviewer" and where.startswith("GET v1/trials/<uuid:id>/download")
    rights = {
        "DELIVERED": person in GUESTS,
        "EARLIER": person in READERS,
        "UNREVIEWED": person in EDITORS and (reviews or "checks" in credential or is_own_trial),
        "WITHDRAWN": person in EDITORS and reviews,
        "DRAFTED": person == "editor",
    }
    return {word: allowed and credential != "elsewhere" for word, allowed in rights.items()}


def assert_nothing_leaks(response, person, credential, where):
    text = content_of(response).decode(errors="replace")
    for word, allowed in may_appear(person, credential, where).items():
        assert allowed or word not in text, f"{where} shows {word}"
    if response.status_code < 400 and (person not in READERS or credential == "elsewhere"):
        assert not re.search(r"(?<!--collection )\b(team|vacant|leaky|shelved|attack)\b", text), f"{where} names them"


def test_every_route_has_a_rule_and_every_rule_a_route():
    assert {key.partition(" ")[2] for key in RULES} == set(OUR_ROUTES)
    assert set(registered()) >= TESTED_ELSEWHERE


@pytest.mark.sweep
def test_no_route_takes_a_method_without_a_rule(world):
    for route in OUR_ROUTES:
        for method in METHODS:
            if f"{method} {route}" not in RULES:
                response = world.call(world.team.admin.browser, method, route, draft_id=world.values["draft"])
                assert response.status_code == 405, f"{method} {route}"


@pytest.mark.sweep
@pytest.mark.parametrize("subject", SUBJECTS, ids=lambda subject: subject.__name__.rpartition(".")[2])
def test_routes_follow_their_rules(world, subject):
    callers = [("outsider", "none", Caller()), *world.callers()]
    for key in subject.RULES:
        assert_follows_its_rule(world, key, callers)


def assert_follows_its_rule(world, key, callers):
    (method, _, route), rule = key.partition(" "), RULES[key]
    is_page, before = not route.startswith(FOR_PROGRAMS), get_event_position()
    for person, credential, caller in callers:
        if is_page and credential not in ("none", BROWSER) and (person, credential) != ("admin", "+".join(Scope)):
            continue  # Pages take no token, as the strongest one shows.
        where = f"{key} by {person} with {credential}"
        with transaction.atomic():
            response = world.call(caller, method, route, rule)
            was_recorded = get_event_position() != before
            if (credential != "none" or rule.scopes == OPEN) and is_allowed(rule, person, credential):
                assert response.status_code in (rule.status, 202), f"{where}: {content_of(response)[:300]}"
                assert "login" not in response.get("Location", ""), where
            else:
                if is_page and credential != BROWSER and "welcome" not in route:
                    assert response["Location"].startswith("/accounts/login/"), where
                else:
                    expected = (401,) if credential == "none" and not is_page else (403, 404)
                    assert response.status_code in expected, f"{where}: {content_of(response)[:300]}"
                assert not was_recorded, f"{where} was refused, and yet recorded"
            if "openapi" not in route:
                assert_nothing_leaks(response, person, credential, where)
            if was_recorded:
                assert_only_approved_content_is_live(world, route, person, where)
            transaction.set_rollback(True)


def assert_only_approved_content_is_live(world, route, person, where):
    approved = set(world.approved)
    if "approve" in route and person in ("reviewer", "owner", "admin"):
        approved.add(world.change["digest"])
    assert set(Version.objects.values_list("revision_id", flat=True)) <= approved, where


@pytest.mark.sweep
def test_outsider_cannot_tell_what_is_hidden_from_what_is_missing(world):
    missing = {
        "slug": "nothing",
        "name": "nothing",
        **dict.fromkeys(("id", "change_id"), "0" * 8 + "-0000" * 3 + "-" + "0" * 12),
    }
    outsider = world.team.outsider
    for key, rule in RULES.items():
        method, _, route = key.partition(" ")
        if not re.search(r"<(slug|name|uuid:\w+)>", route):
            continue
        caller = outsider if route.startswith(FOR_PROGRAMS) else outsider.browser
        hidden, absent = world.call(caller, method, route, rule), world.call(caller, method, route, rule, **missing)
        named = re.sub(rb"\b(notes|leaky|piloted|shelved|team|vacant)\b", b"nothing", hidden.content)
        assert (hidden.status_code, named) == (absent.status_code, absent.content), key


@pytest.mark.sweep
@pytest.mark.parametrize("how", ["skill", "revision", "archive", "grant", "group", "token", "user"])
def test_what_is_taken_back_is_gone_from_every_route_on_the_next_request(world, how):
    team, agent = world.team, Person("agent")
    ok(team.admin.put("/v1/groups/staff/members/agent"))
    grant = "/v1/collections/team/groups/staff" if how == "group" else "/v1/collections/team/members/agent"
    ok(team.admin.put(grant, {"role": "editor"}))
    token = agent.token("read", "feedback", "write", "admin")
    own = proposed(token.patch("/v1/skills/notes", {"description": "Use when mine."}))
    routes = [(key[4:], rule) for key, rule in RULES.items() if key.startswith("GET v1/")]

    def showing():
        replies = {route: world.call(token, "GET", route, rule, id=own["id"]) for route, rule in routes}
        return {route for route, reply in replies.items() if b"DELIVERED" in content_of(reply)}

    assert len(showing()) >= 7
    etag = token.get("/v1/sync")["ETag"]
    taken = {
        "skill": lambda: team.reviewer.post("/v1/skills/notes/withdraw", {"reason": "Bad."}),
        "revision": lambda: team.reviewer.post("/v1/skills/notes/withdraw", {"reason": "Bad.", "version": 2}),
        "archive": lambda: team.reviewer.delete("/v1/skills/notes"),
        "grant": lambda: team.admin.delete(grant),
        "group": lambda: team.admin.delete("/v1/groups/staff/members/agent"),
        "token": lambda: agent.delete(f"/v1/tokens/{ok(agent.get('/v1/tokens'))[0]['id']}"),
        "user": lambda: team.admin.patch("/v1/users/agent", {"is_active": False}),
    }[how]()
    assert taken.status_code in (200, 204)
    assert showing() == set()
    again = token.get("/v1/sync", **{"If-None-Match": etag})
    if how in ("token", "user"):
        assert again.status_code == 401
    else:
        assert [skill["name"] for skill in ok(again)["skills"]] == ([] if how in ("grant", "group") else ["piloted"])
