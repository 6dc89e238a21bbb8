"""Every route, called by every role with every scope. A new route fails here until routes.py states its rule."""

import io
import json
import re

import pytest
from django.contrib import admin
from django.db import transaction
from django.urls import URLResolver, get_resolver, reverse

from apps.access.models import Collection
from apps.accounts.selectors import welcome_code
from apps.core.actor import Scope
from apps.core.selectors import position
from apps.publishing.models import Version
from tests.cast import Caller, Person, content_of, ok, proposed, stored_rows
from tests.samples import ATTACK, make_zip, skill_md
from tests.server.routes import BROWSER, EDITORS, EVERYONE, GUESTS, OPEN, READERS, RULES, SIGN_IN_ROUTES

SHARES = 6  # Building the world is slow, so the rules are dealt out to a few tests, not one each.
METHODS = ("GET", "POST", "PUT", "PATCH", "DELETE")
CREDENTIALS = (*Scope, "read+write", "+".join(Scope), BROWSER, "elsewhere")


def registered(patterns=None, prefix=""):
    for pattern in get_resolver().url_patterns if patterns is None else patterns:
        if isinstance(pattern, URLResolver):
            yield from registered(pattern.url_patterns, prefix + str(pattern.pattern))
        else:
            yield prefix + str(pattern.pattern)


OUR_ROUTES = [route for route in registered() if not route.startswith("admin/") and route not in SIGN_IN_ROUTES]


class World:
    """Skills and changes in every state, each with a word in it that shows where its text has gone."""

    def __init__(self, team):
        self.team, self.guest, author = team, Person("guest"), Person("author")
        self.people = {name: getattr(team, name, self.guest) for name in EVERYONE}
        team.grant(author, "editor")
        team.add_collection("formerly", name="vacant")
        ok(team.admin.post("/v1/groups", {"name": "staff"}), 201)
        for name in ("showcase", "spare"):
            ok(team.owner.post("/v1/collections", {"name": name}), 201)
        team.grant(self.guest, "reader", "showcase")
        for person in self.people.values():
            team.grant(person, "owner", "spare")

        team.publish("notes", "EARLIER\n")
        stale = proposed(author.patch("/v1/skills/notes", {"description": "Use when UNREVIEWED."}))
        ok(team.reviewer.approve(proposed(team.editor.edit("DELIVERED\n"))))
        ok(team.owner.put("/v1/skills/notes/links/showcase"))
        team.publish("leaky", "WITHDRAWN\n")
        ok(team.reviewer.post("/v1/skills/leaky/withdraw", {"reason": "Leak."}))
        team.publish("shelved")
        ok(team.reviewer.delete("/v1/skills/shelved"), 204)
        self.change = proposed(author.edit("UNREVIEWED\n"))
        blocked = proposed(author.create("attack", f"UNREVIEWED {ATTACK}"))
        draft = team.editor.post("/v1/drafts", {"skill": "notes", "files": {"a.md": {"content": "DRAFTED"}}})
        self.values = {
            **dict.fromkeys(("id", "change_id"), self.change["id"]),
            **{"slug": "notes", "name": "team", "path": "SKILL.md", "number": "1", "username": "author"},
            "digest": self.change["digest"],
            "stale": stale["id"],
            "blocked": blocked["id"],
            "blocked_digest": blocked["digest"],
            "draft": ok(draft, 201)["id"],
            "job": ok(author.post(f"/v1/changes/{self.change['id']}/rescan"), 202)["job"]["id"],
            "token": ok(author.get("/v1/tokens"))[0]["id"],
            "code": welcome_code(),
        }
        self.approved = set(Version.objects.values_list("revision_id", flat=True))

    def callers(self):
        spare = Collection.objects.get(name="spare").pk
        for name, person in self.people.items():
            for credential in CREDENTIALS:
                if credential == BROWSER:
                    yield name, credential, person.browser
                elif credential == "elsewhere":
                    yield name, credential, person.token(*Scope, collection_ids=[spare])
                else:
                    yield name, credential, person.token(*credential.split("+"))

    def fill(self, text):
        return re.sub(r"\{(\w+)\}", lambda match: self.values.get(match[1], match[0]), text)

    def call(self, caller, method, route, rule=None, **other):
        values = {
            **self.values,
            **{key: self.fill(value) for key, value in (rule.values if rule else {}).items()},
            **other,
        }
        path = "/" + re.sub(r"<(?:\w+:)?(\w+)>", lambda match: values.get(match[1], "any"), route)
        body = json.loads(self.fill(json.dumps(rule.body))) if rule and rule.body else None
        if method == "POST" and rule and rule.is_form:
            if body and "files" in body:
                body["files"] = io.BytesIO(make_zip({"SKILL.md": skill_md("fresh")}))
            return caller.form(path, body)
        return caller.request(method, f"{path}?include=content" if method == "GET" else path, body)


@pytest.fixture
def world(team):
    return World(team)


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


def may_appear(person, credential):
    """The words of the world that this caller may ever be shown."""
    reviews = credential == BROWSER or "review" in credential
    rights = {
        "DELIVERED": person in GUESTS,
        "EARLIER": person in READERS,
        "UNREVIEWED": person in EDITORS and reviews,
        "WITHDRAWN": person in EDITORS and reviews,
        "DRAFTED": person == "editor",
    }
    return {word: allowed and credential != "elsewhere" for word, allowed in rights.items()}


def assert_nothing_leaks(response, person, credential, where):
    text = content_of(response).decode(errors="replace")
    for word, allowed in may_appear(person, credential).items():
        assert allowed or word not in text, f"{where} shows {word}"
    if response.status_code < 400 and (person not in READERS or credential == "elsewhere"):
        assert not re.search(r"(?<!--collection )\b(team|vacant|leaky|shelved|attack)\b", text), f"{where} names them"


def test_every_route_has_a_rule_and_every_rule_a_route():
    assert {key.partition(" ")[2] for key in RULES} == set(OUR_ROUTES)
    assert set(registered()) >= SIGN_IN_ROUTES


def test_no_route_takes_a_method_without_a_rule(world):
    for route in OUR_ROUTES:
        for method in METHODS:
            if f"{method} {route}" not in RULES:
                assert world.call(world.team.admin.browser, method, route).status_code == 405, f"{method} {route}"


@pytest.mark.parametrize("share", range(SHARES))
def test_routes_follow_their_rules(world, share):
    callers = [("outsider", "none", Caller()), *world.callers()]
    for key in list(RULES)[share::SHARES]:
        assert_follows_its_rule(world, key, callers)


def assert_follows_its_rule(world, key, callers):
    (method, _, route), rule = key.partition(" "), RULES[key]
    is_page = not route.startswith("v1/")
    for person, credential, caller in callers:
        where = f"{key} by {person} with {credential}"
        before = position()
        with transaction.atomic():
            response = world.call(caller, method, route, rule)
            if (credential != "none" or rule.scopes == OPEN) and is_allowed(rule, person, credential):
                assert response.status_code in (rule.status, 202), f"{where}: {content_of(response)[:300]}"
                assert "login" not in response.get("Location", ""), where
            else:
                if is_page and credential != BROWSER and "welcome" not in route:
                    assert response["Location"].startswith("/accounts/login/"), where
                else:
                    expected = (401,) if credential == "none" and not is_page else (403, 404)
                    assert response.status_code in expected, f"{where}: {content_of(response)[:300]}"
                assert position() == before, f"{where} was refused, and yet recorded"
            if "openapi" not in route:
                assert_nothing_leaks(response, person, credential, where)
            if position() != before:
                assert_only_approved_content_is_live(world, route, person, where)
            transaction.set_rollback(True)


def assert_only_approved_content_is_live(world, route, person, where):
    approved = set(world.approved)
    if "approve" in route and person in ("reviewer", "owner", "admin"):
        approved.add(world.change["digest"])
    assert set(Version.objects.values_list("revision_id", flat=True)) <= approved, where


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
        caller = outsider if route.startswith("v1/") else outsider.browser
        hidden, absent = world.call(caller, method, route, rule), world.call(caller, method, route, rule, **missing)
        named = re.sub(rb"\b(notes|leaky|shelved|team|vacant)\b", b"nothing", hidden.content)
        assert (hidden.status_code, named) == (absent.status_code, absent.content), key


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
    assert again.status_code == 401 if how in ("token", "user") else ok(again)["skills"] == []


def test_admin_site_is_for_admins_and_changes_nothing(world):
    addresses = [reverse("admin:index")]
    for model in admin.site._registry:
        name = f"admin:{model._meta.app_label}_{model._meta.model_name}"
        addresses.append(reverse(f"{name}_changelist"))
        if row := model.objects.first():
            addresses.append(reverse(f"{name}_change", args=[row.pk]))
        browser = world.team.admin.browser
        before = stored_rows(), position()
        forms = [reverse(f"{name}_{verb}", args=[row.pk]) for verb in ("change", "delete") if row]
        for form in (reverse(f"{name}_add"), *forms):
            assert browser.form(form, {"post": "yes"}).status_code == 403
        assert (stored_rows(), position()) == before
    for address in addresses:
        assert world.team.admin.browser.get(address).status_code == 200, address
        for caller in (world.team.owner.browser, world.team.admin, Caller()):
            assert caller.get(address)["Location"].startswith("/admin/login/"), address
    assert Caller().get("/admin/login/")["Location"].startswith("/accounts/login/")
