"""A form that was opened some time ago undoes nothing that someone else has saved since."""

from urllib.parse import urlsplit

import pytest
from django.contrib import admin
from django.db import transaction
from django.urls import resolve

from apps.access.models import Collection, Grant
from apps.accounts.models import Group
from apps.notifications.models import Notice
from tests.cast import ok
from tests.forms.test_every_form import posting_forms
from tests.html_forms import forms_of

SETTINGS, MEMBERS = "/collections/team/settings/", "/collections/team/members/"
FLIP = object()  # A box is ticked if it was not, and cleared if it was.
TEXTS, COUNTS = ("Theirs.", "Mine."), ("3", "2")

# Each form that edits something: who opens which page, and for each field a first and perhaps a second new value.
EDITING_FORMS = [
    (
        "admin",
        SETTINGS,
        {"description": TEXTS, "visibility": ["internal"], "is_default": [FLIP], "max_offline_hours": COUNTS},
    ),
    (
        "admin",
        SETTINGS,
        {"required_approvals": COUNTS, "allow_self_approval": [FLIP], "require_eval": [FLIP], "allow_model": [FLIP]},
    ),
    ("owner", SETTINGS, {"required_checks": ["sast", "ci/tests"], "required_approvals": COUNTS}),
    ("owner", SETTINGS, {"managed_by": ["editor", "reviewer"], "source_url": ["https://git/a", "https://git/b"]}),
    ("owner", SETTINGS, {"pilot_group": ["staff"], "pilot_hours": COUNTS}),
    ("admin", SETTINGS, {"is_required": [FLIP], "description": TEXTS}),
    ("owner", SETTINGS, {"name": ["theirs", "mine"]}),
    ("admin", MEMBERS, {"role": ["reviewer", "editor"]}),
    ("owner", "/collections/team/webhooks/{webhook_id}/", {"format": ["slack"], "events": ["skill.published"]}),
    ("reader", "/accounts/mail/", {"kinds": [Notice.Kind.values[0]]}),
    ("owner", "/imports/sources/{source_id}/", {"refresh_minutes": ["60", "10080"], "pinned": [FLIP]}),
    ("reader", "/skills/notes/feedback/", {"body": TEXTS}),
    ("editor", "/lessons/{lesson_id}/", {"text": TEXTS}),
    ("admin", "/inventory/", {"unapproved_skills": ["block", "ignore"]}),
    ("admin", "/people/", {"open_sign_up": [FLIP]}),
    ("admin", "/people/author/rename/?id={author_id}", {"username": ["theirs", "mine"]}),
    ("admin", "/admin/accounts/user/{author_id}/rename/", {"new_name": ["theirs", "mine"]}),
    ("admin", "/admin/core/sitesettings/1/edit/", {"agents_rate": [FLIP], "open_sign_up": [FLIP]}),
    (
        "admin",
        "/admin/access/collection/{team_id}/edit/",
        {"name": ["theirs", "mine"], "description": TEXTS, "visibility": ["internal"], "required_approvals": COUNTS},
    ),
]

# Forms with starting values that do more than save them, so that the scenario below does not fit.
TESTED_ELSEWHERE = {
    "claude_ai_import": "connector/test_pages.py",
    "dismiss_lesson": "test_feedback_pages.py",
}

# The forms that come with values in them, and yet need no starting values, by the name of the route that they post to.
NEED_NO_STARTING_VALUES = {
    "new_collection": "It creates one.",
    "collection_members": "Add a member refuses someone who is one already.",
    "webhooks": "It creates one.",
    "tokens": "It creates one.",
    **dict.fromkeys(("service_accounts", "service_account"), "It creates a token."),
    "handover": "It is refused if what it lists has been given an owner since (scim/test_handover.py).",
    "people": "It creates an invitation.",
    "accounts_user_create-token": "It creates one.",
    "access_collection_add": "It creates one.",
    "access_collection_set-role": "It replaces a role only if a box says so.",
    **dict.fromkeys(("import", "starters", "merge_lesson"), "Its values are suggestions, and not what is stored."),
    **dict.fromkeys(("edit_suite", "edit_change_suite"), "It sends its base, and is merged (evals/test_form.py)."),
    **dict.fromkeys(
        ("rename_skill", "move_skill", "link_skill", "new_release"),
        "It is refused if the skill has changed since its effects were shown (test_effects.py).",
    ),
}


def row_of(form):
    return [each.values for each in form.controls if "data-row" in each.attributes]


def form_with(response, *names, row=None):
    """The first form with those fields. One that edits something comes before one that adds something."""
    forms = [form for form in forms_of(response) if form.posts and set(names) <= {each.name for each in form.fields}]
    return min(
        (form for form in forms if row in (None, row_of(form))), key=lambda form: "form_start" not in form.data()
    )


def entry(form, name, value):
    """What the field sends after its user has entered `value`, which in a list of boxes means clicking that one."""
    now = form.data().get(name, [])
    if value is FLIP:
        return [] if now else ["on"]
    is_list = any(field.type == "checkbox" for field in form.fields if field.name == name)
    return sorted(set(now) ^ {value}) if is_list else [value]


def route_name(form):
    return resolve(urlsplit(form.action).path).url_name


def check_stale_form(browser, address, values):
    row = row_of(form_with(browser.get(address), *values))  # A list may change its order.

    def opened():
        return form_with(browser.get(address), *values, row=row)

    def shown(name):
        return sorted(opened().data().get(name, []))

    def save(form, status=302, **entered):
        response = form.send(browser, form.buttons[0], **entered)
        assert response.status_code == status, (address, entered)
        return response

    for name, (first, *second) in values.items():
        with transaction.atomic():
            stale, rival, theirs = opened(), opened(), opened()
            saved = entry(theirs, name, first)
            save(theirs, **{name: saved})
            others = {other: entry(stale, other, each[0]) for other, each in values.items() if other != name}
            save(stale, **others)
            now = opened().data()
            assert {each: sorted(now.get(each, [])) for each in values} == {name: saved, **others}, address
            if second:
                refused = save(rival, 409, **{name: second})
                assert f"someone changed this to “{first}”" in refused.text
                assert f'refused-field="{name}"' in refused.text or f'id="id_{name}_error"' in refused.text
                assert shown(name) == saved
                save(form_with(refused, *values, row=row), **{name: second})
                assert shown(name) == second
            transaction.set_rollback(True)
    return opened()


def admin_forms(browser):
    for model_admin in admin.site._registry.values():
        row = model_admin.get_queryset(None).first()
        operations = [(each, None) for each in model_admin.list_operations]
        operations += [(each, row) for each in model_admin.row_operations if row]
        for operation, subject in operations:
            yield from (
                form for form in forms_of(browser.get(model_admin.address(operation.slug, subject))) if form.posts
            )


@pytest.mark.sweep
def test_every_form_with_stored_values_writes_only_what_its_user_changed(world):
    world.values["team_id"] = str(Collection.objects.get(name="team").pk)
    world.values["author_id"] = str(Grant.objects.get(user__username="author").user_id)
    tried = {
        route_name(check_stale_form(world.people[person].browser, world.fill(address), values))
        for person, address, values in EDITING_FORMS
    }
    faults = []
    for form in [*(form for _, form in posting_forms(world)), *admin_forms(world.team.admin.browser)]:
        name, filled = route_name(form), [field.name for field in form.fields if any(field.values)]
        started = [field.name for field in form.fields if f'"{field.name}"' in form.data().get("form_start", [""])[0]]
        if started and name not in {*tried, *TESTED_ELSEWHERE}:
            faults.append(f"{name} has starting values, and is not in EDITING_FORMS")
        elif set(filled) - set(started) and name not in NEED_NO_STARTING_VALUES:
            faults.append(f"{name} fills in {set(filled) - set(started)} with no starting values, and no reason")
    assert not faults, "\n".join(faults)


def test_stale_member_rows_and_add_a_member_replace_no_role(team):
    browser = team.owner.browser

    def form_of(name):
        return next(form for form in forms_of(browser.get(MEMBERS)) if form.data().get("member") == [name])

    def role_of(person):
        return ok(person.get("/v1/collections/team"))["role"]

    refused = form_with(browser.get(MEMBERS), "member").send(browser, member="Reviewer")
    assert (refused.status_code, role_of(team.reviewer)) == (409, "reviewer")
    assert "reviewer is already a member, with the reviewer role" in refused.text
    address = f"/admin/access/collection/{Collection.objects.get().pk}/set-role/"
    assert team.admin.browser.form(address, {"member": "reviewer", "role": "reader"}).status_code == 409
    replaced = team.admin.browser.form(address, {"member": "reviewer", "role": "reader", "replaces": "on"}, follow=True)
    assert "reader role on team, in place of reviewer" in replaced.text

    saving, removing, reviving = form_of("reader"), form_of("reader"), form_of("editor")
    team.grant(team.reader, "owner")
    ok(team.admin.delete("/v1/collections/team/members/editor"), 204)
    assert saving.send(browser).status_code == 302
    assert "was given the owner role" in removing.send(browser, removing.buttons[1]).text
    assert "was removed or renamed" in reviving.send(browser, role="reviewer").text
    assert role_of(team.reader) == "owner"
    ok(team.editor.get("/v1/collections/team"), 404)


def test_admin_consents_only_to_the_policy_that_the_page_showed(team):
    browser, solo = team.admin.browser, "/v1/collections/solo"
    ok(team.owner.post("/v1/collections", {"name": "solo", "allow_self_approval": True}), 201)
    in_admin = f"/admin/access/collection/{Collection.objects.get(name='solo').pk}"
    page = browser.get("/collections/solo/settings/")
    stale = [
        (next(form for form in forms_of(page) if form.action.endswith("consent/")), {}),
        (form_with(page, "visibility"), {"visibility": "internal"}),
        (form_with(browser.get("/collections/solo/members/"), "member"), {"member": "reader"}),
        (form_with(browser.get(f"{in_admin}/edit/"), "visibility"), {"visibility": "internal"}),
        (form_with(browser.get(f"{in_admin}/set-role/"), "member"), {"member": "reader"}),
        (forms_of(browser.get(f"{in_admin}/consent/"))[-1], {}),
    ]
    ok(team.owner.patch(solo, {"required_approvals": 0}))
    for form, entered in stale:
        refused = form.send(browser, **entered)
        assert (refused.status_code, "It is now: no approval, no eval" in refused.text) == (409, True), form.action
    assert ok(team.owner.get(solo))["needs_consent"] is True
    forms_of(refused)[-1].send(browser)
    assert ok(team.owner.get(solo))["needs_consent"] is False


def test_row_of_a_person_or_a_group_member_never_acts_on_someone_else(team):
    browser = team.admin.browser
    ok(team.admin.post("/v1/groups", {"name": "staff"}), 201)
    for name in ("owner", "reviewer"):
        ok(team.admin.put(f"/v1/groups/staff/members/{name}"))
    leaving = form_with(browser.get(f"/admin/accounts/group/{Group.objects.get().pk}/remove-member/"), "username")
    ok(team.admin.delete("/v1/groups/staff/members/owner"), 204)
    refused = leaving.send(browser, username="owner")
    assert "owner left the group" in refused.text
    assert form_with(refused, "username").data()["username"] == [""]

    row = next(form for form in forms_of(browser.get("/people/")) if form.action.startswith("/people/reader/"))
    ok(team.admin.patch("/v1/users/reader", {"username": "earlier"}))
    ok(team.admin.patch("/v1/users/editor", {"username": "reader"}))
    assert "reader was renamed to earlier" in row.send(browser, row.buttons[-1]).text
    assert [person.get("/v1/me").status_code for person in (team.reader, team.editor)] == [200, 200]


def test_two_new_addresses_of_a_webhook_conflict(team, names):
    browser = team.owner.browser
    hook = ok(team.owner.post("/v1/collections/team/webhooks", {"url": "https://first.invalid/"}), 201)
    one, other = (form_with(browser.get(f"/collections/team/webhooks/{hook['id']}/"), "url") for _ in range(2))
    assert one.send(browser, url="https://second.invalid/").status_code == 302
    assert "changed this to “an address at second.invalid”" in other.send(browser, url="https://third.invalid/").text


def test_two_people_tick_different_boxes_of_one_list(team):
    browser = team.reader.browser
    one, other = (form_with(browser.get("/accounts/mail/"), "kinds") for _ in range(2))
    kinds = one.data()["kinds"]
    one.send(browser, kinds=kinds[1:])
    other.send(browser, kinds=kinds[:-1])
    assert form_with(browser.get("/accounts/mail/"), "kinds").data()["kinds"] == kinds[1:-1]


def test_mistake_in_the_admin_keeps_what_was_typed_and_hides_no_conflict(team):
    browser = team.admin.browser
    form = form_with(browser.get(f"/admin/access/collection/{Collection.objects.get().pk}/edit/"), "name")
    team.set_policy(description="Theirs.", required_approvals=3)
    again = form_with(form.send(browser, description="Mine.", max_offline_hours="soon"), "name")
    assert (again.data()["description"], again.data()["required_approvals"]) == (["Mine."], ["3"])
    warned = again.send(browser, max_offline_hours="5", name="My Team")
    assert (warned.status_code, "“Theirs.”" in warned.text) == (409, True)
    refused = form_with(warned, "name").send(browser)
    assert "Try my-team." in refused.context["form"].errors["name"][0]
    form_with(refused, "name").send(browser, name="team")
    stored = ok(team.admin.get("/v1/collections/team"))
    assert (stored["description"], stored["required_approvals"], stored["max_offline_hours"]) == ("Mine.", 3, 5)
