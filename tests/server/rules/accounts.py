from tests.server.rules.terms import ADMINS, ANY_SCOPE, BROWSER, EVERYONE, on, page, site_wide

RULES = {
    "GET v1/me": site_wide(EVERYONE, ANY_SCOPE),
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
    "GET welcome/<code>/": page(()),
    "POST welcome/<code>/": page((), body={"username": "late", "password": "a long phrase", "again": "a long phrase"}),
}

# allauth's own pages act on the visitor's own sign-in and nothing else; test_sign_in.py covers them.
TESTED_ELSEWHERE = {"accounts/login/", "accounts/logout/", "accounts/inactive/", "accounts/password/change/"}
