"""The rule for every route: who may call it, with which scopes, and a request that then succeeds."""

from dataclasses import dataclass, field

from tests.samples import skill_md

# Each group includes those after it. The guest reads only a collection that the skill is linked into.
EVERYONE = ("outsider", "guest", "reader", "editor", "reviewer", "owner", "admin")
GUESTS, READERS, EDITORS, REVIEWERS, OWNERS, ADMINS = (EVERYONE[start:] for start in range(1, 7))
ANY_SCOPE = "read|feedback|write|review|admin"
BROWSER = "browser"
OPEN = "open"


@dataclass(frozen=True)
class Rule:
    people: tuple[str, ...]
    scopes: str  # Alternatives with |, and scopes that are needed together with +. Or BROWSER, or OPEN.
    status: int = 200  # Where a write may wait for review, 202 also passes.
    body: dict | None = None
    values: dict = field(default_factory=dict)  # For the route's parameters, where the usual ones do not suit.
    is_form: bool = False
    concerns_team: bool = True  # If so, a token that is limited to another collection is refused.
    also: tuple[tuple[str, ...], str] = ((), "")  # A second group of people, with its own scopes.


def site_wide(people, scopes, status=200, body=None, **values):
    return Rule(people, scopes, status, body, values, concerns_team=False)


def on(people, scopes, status=200, body=None, **values):
    return Rule(people, scopes, status, body, values)


def page(people, status=200, body=None, **values):
    return Rule(people, BROWSER, status, body, values, is_form=True)


NEW_SKILL = {"name": "fresh", "description": "Use when new.", "collections": ["team"]}
WHY = {"reason": "Because."}
DIGEST = {"digest": "{digest}"}
EDITED = {"text": skill_md(body="Typed.\n"), "base_version": 2, **DIGEST}

RULES = {
    "GET health": site_wide(EVERYONE, OPEN),
    "GET v1/openapi.json": site_wide(EVERYONE, OPEN),
    "GET v1/me": site_wide(EVERYONE, ANY_SCOPE),
    "GET v1/site": site_wide(EVERYONE, ANY_SCOPE),
    "PATCH v1/site": on(ADMINS, "admin", body={"users_create_collections": False}),
    "GET v1/audit": site_wide(EVERYONE, "admin"),
    "DELETE v1/reserved/skills/<name>": on(ADMINS, "admin", 204, name="shelved"),
    "DELETE v1/reserved/collections/<name>": on(ADMINS, "admin", 204, name="formerly"),
    "GET v1/jobs/<uuid:id>": on(ADMINS, "admin", id="{job}"),
    "POST v1/jobs/<uuid:id>/cancel": on(ADMINS, "admin", id="{job}"),
    # Skills
    "GET v1/sync": site_wide(EVERYONE, "read"),
    "GET v1/skills": site_wide(EVERYONE, "read"),
    "POST v1/skills": on(EDITORS, "write", 202, NEW_SKILL),
    "POST v1/push": Rule(EDITORS, "write", body={"collection": "team", "files": "{upload}"}, is_form=True),
    "GET v1/skills/<slug>": on(GUESTS, "read"),
    "PATCH v1/skills/<slug>": on(EDITORS, "write", 202, {"content_md": "Edited."}),
    "DELETE v1/skills/<slug>": Rule(EDITORS, "write", 204, also=(REVIEWERS, "review")),
    "GET v1/skills/<slug>/files/<path:path>": on(GUESTS, "read"),
    "GET v1/skills/<slug>/current/download": on(GUESTS, "read"),
    "POST v1/skills/<slug>/move": on(OWNERS, "write|review|admin", body={"collection": "spare"}),
    "PUT v1/skills/<slug>/links/<name>": on(OWNERS, "write|review|admin", name="spare"),
    "DELETE v1/skills/<slug>/links/<name>": on(OWNERS, "write|review|admin", 204, name="showcase"),
    "GET v1/skills/<slug>/content-versions": on(GUESTS, "read|write|review"),
    "POST v1/skills/<slug>/content-versions/<number>/restore": on(EDITORS, "write", 202),
    "POST v1/skills/<slug>/content-versions/<number>/set-latest": on(REVIEWERS, "review"),
    "POST v1/skills/<slug>/withdraw": on(REVIEWERS, "review", body=WHY),
    "POST v1/skills/<slug>/reinstate": on(REVIEWERS, "review", body=WHY, slug="leaky"),
    "POST v1/skills/<slug>/unarchive": on(REVIEWERS, "review", slug="shelved"),
    # Changes. These are someone else's, which only the review scope can see.
    "GET v1/changes": site_wide(EVERYONE, "read|write|review"),
    "POST v1/changes/approve": site_wide(EVERYONE, "review", body={"changes": [{"id": "{id}", **DIGEST}]}),
    "GET v1/changes/<uuid:id>": on(EDITORS, "review"),
    "PATCH v1/changes/<uuid:id>": on(EDITORS, "write+review", body={"content_md": "Revised."}),
    "GET v1/changes/<uuid:id>/diff": on(EDITORS, "review"),
    "GET v1/changes/<uuid:id>/files/<path:path>": on(EDITORS, "review"),
    "POST v1/changes/<uuid:id>/approve": on(REVIEWERS, "review", body=DIGEST),
    "POST v1/changes/<uuid:id>/reject": on(REVIEWERS, "review", body=WHY),
    "POST v1/changes/<uuid:id>/close": on(REVIEWERS, "review"),
    "POST v1/changes/<uuid:id>/rebase": on(EDITORS, "review", id="{stale}"),
    "POST v1/changes/<uuid:id>/rescan": on(EDITORS, "review", 202),
    "POST v1/changes/<uuid:id>/waivers": on(
        OWNERS, "review", body={**WHY, "digest": "{blocked_digest}"}, id="{blocked}"
    ),
    # Drafts. This one is the editor's.
    "GET v1/drafts": site_wide(EVERYONE, "write"),
    "POST v1/drafts": on(EDITORS, "write", 201, {"skill": "notes"}),
    "GET v1/drafts/<uuid:id>": on(("editor",), "write", id="{draft}"),
    "PATCH v1/drafts/<uuid:id>": on(("editor",), "write", id="{draft}"),
    "DELETE v1/drafts/<uuid:id>": on(("editor",), "write", 204, id="{draft}"),
    "POST v1/drafts/<uuid:id>/propose": on(("editor",), "write", 202, id="{draft}"),
    # Collections
    "GET v1/collections": site_wide(EVERYONE, "read"),
    "POST v1/collections": on(EVERYONE, "write|admin", 201, {"name": "mine"}),
    "GET v1/collections/<name>": on(READERS, "read"),
    "PUT v1/collections/<name>": on(OWNERS, "write|admin", body={"description": "Ours."}),
    "PATCH v1/collections/<name>": on(OWNERS, "admin", body={"required_approvals": 2}),
    "DELETE v1/collections/<name>": on(OWNERS, "admin", 204, name="vacant"),
    "POST v1/collections/<name>/consent": on(ADMINS, "admin"),
    "GET v1/collections/<name>/skills": on(EDITORS, "read|write|review"),
    "GET v1/collections/<name>/members": on(OWNERS, "read|admin"),
    "PUT v1/collections/<name>/members/<member>": on(OWNERS, "admin", body={"role": "reader"}, member="author"),
    "DELETE v1/collections/<name>/members/<member>": on(OWNERS, "admin", 204, member="author"),
    "PUT v1/collections/<name>/groups/<member>": on(OWNERS, "admin", body={"role": "reader"}, member="staff"),
    "DELETE v1/collections/<name>/groups/<member>": on(OWNERS, "admin", 204, member="staff"),
    # Accounts
    "GET v1/users": on(ADMINS, "admin"),
    "POST v1/users": on(ADMINS, BROWSER, 201, {"username": "newcomer"}),
    "PATCH v1/users/<username>": on(ADMINS, "admin", body={"is_active": False}),
    "GET v1/groups": on(ADMINS, "admin"),
    "POST v1/groups": on(ADMINS, "admin", 201, {"name": "others"}),
    "DELETE v1/groups/<name>": on(ADMINS, "admin", 204, name="staff"),
    "PUT v1/groups/<name>/members/<username>": on(ADMINS, "admin", name="staff"),
    "DELETE v1/groups/<name>/members/<username>": on(ADMINS, "admin", 204, name="staff"),
    "GET v1/tokens": site_wide(EVERYONE, ANY_SCOPE),
    "POST v1/tokens": site_wide(EVERYONE, BROWSER, 201),
    "DELETE v1/tokens/<uuid:id>": on(ADMINS, "admin", 204, id="{token}"),
    # Pages
    "GET ": site_wide(EVERYONE, OPEN, 302),
    "GET skills/": page(EVERYONE),
    "GET skills/<name>/": page(GUESTS, name="notes"),
    "GET skills/<name>/edit/": page(EDITORS, name="notes"),
    "POST skills/<name>/edit/": page(EDITORS, 302, EDITED, name="notes"),
    "POST skills/<name>/withdraw/": page(REVIEWERS, 302, WHY, name="notes"),
    "POST skills/<name>/reinstate/": page(REVIEWERS, 302, name="leaky"),
    "GET new/": page(EVERYONE),
    "POST new/": page(EDITORS, 302, {"text": skill_md("fresh"), "collection": "team"}),
    "GET review/": page(EVERYONE),
    "GET review/<uuid:change_id>/": page(EDITORS),
    "GET review/<uuid:change_id>/edit/": page(EDITORS),
    "POST review/<uuid:change_id>/edit/": page(EDITORS, 302, EDITED),
    "POST review/<uuid:change_id>/approve/": page(REVIEWERS, 302, DIGEST),
    "POST review/<uuid:change_id>/reject/": page(REVIEWERS, 302, WHY),
    "POST review/<uuid:change_id>/close/": page(REVIEWERS, 302),
    "POST review/<uuid:change_id>/waive/": page(
        OWNERS, 302, {**WHY, "digest": "{blocked_digest}"}, change_id="{blocked}"
    ),
    "POST review/<uuid:change_id>/rebase/": page(EDITORS, 302, change_id="{stale}"),
    "GET welcome/<code>/": page(()),
    "POST welcome/<code>/": page((), body={"username": "late", "password": "a long phrase", "again": "a long phrase"}),
}

# allauth's own pages act on the visitor's own sign-in and nothing else; test_sign_in.py covers them.
SIGN_IN_ROUTES = {"accounts/login/", "accounts/logout/", "accounts/inactive/", "accounts/password/change/"}
