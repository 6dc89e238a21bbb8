"""Joining, signing in and being told, in Chromium, with a real worker, mail server, provider and webhook receiver."""

import csv
import re
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from bench.harness import PASSWORD, running_site
from tests.authenticator import code_for
from tests.identity_provider import IdentityProvider
from tests.mail_server import link_in, running_mail_server
from tests.samples import make_zip, skill_md
from tests.system.browser import assert_accessible
from tests.system.waiting import eventually
from tests.webhook_receiver import Receiver

HOSTILE = "<script>document.title='x'</script><img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def stage(tmp_path_factory, command):
    with running_mail_server() as mail, IdentityProvider().running() as provider, Receiver().running() as receiver:
        settings = {
            "SKILLNOTE_MAIL_URL": f"smtp://127.0.0.1:{mail.port}",
            "SKILLNOTE_ALLOW_PRIVATE_HOSTS": f"127.0.0.1:{receiver.port}",
            **provider.variables("OIDC", NAME="Example ID", GROUPS="eng=engineers"),
            **provider.variables("GITHUB", SIGN_UP="acme"),
        }
        with running_site(tmp_path_factory.mktemp("site"), command, settings) as site:
            token = site.add_user("admin", "read,write,review,admin", "--admin", "--email", "admin@example.com")
            site.call(token, "POST", "/v1/collections", {"name": "team"})
            yield SimpleNamespace(site=site, token=token, mail=mail, provider=provider, receiver=receiver)
            assert "Traceback" not in site.log


def press(page, name):
    page.get_by_role("button", name=name, exact=True).press("Enter")


def follow(page, name):
    page.get_by_role("link", name=name, exact=True).press("Enter")


def arrives(page, heading):
    expect(page.get_by_role("heading", name=heading).first).to_be_visible(timeout=60_000)
    page.wait_for_load_state()
    assert_accessible(page)


def fill(page, values, button):
    for label, value in values.items():
        page.get_by_label(label, exact=True).fill(value)
    press(page, button)


def shown_once(page):
    return page.locator("[data-shown-once] pre").inner_text()


def test_invitation_through_a_provider_to_a_token_that_deactivation_ends(stage, new_page):
    site, provider = stage.site, stage.provider
    admin = new_page.signed_in(site, "admin", "/people/")
    expect(admin.get_by_label("Turn it off when they join")).to_be_checked()
    fill(admin, {"Email address": "federated@example.com"}, "Invite")
    arrives(admin, "The invitation was mailed to federated@example.com")
    (mail,) = stage.mail.to("federated@example.com")
    link = link_in(mail.get_content(), "/join/")
    assert link == shown_once(admin)

    provider.person = {"sub": "1", "preferred_username": "federated", "groups": ["eng"]}
    member = new_page(link)
    arrives(member, "Create your account")
    press(member, "Continue with Example ID")
    follow(member, "Agree")
    member.wait_for_url("**/skills/")
    assert site.call(stage.token, "GET", "/v1/groups")[1] == [{"name": "engineers", "members": ["federated"]}]
    site.call(stage.token, "PUT", "/v1/collections/team/groups/engineers", {"role": "reader"})

    member.goto(f"{site.url}/accounts/tokens/")
    member.get_by_role("checkbox", name="team").check()
    fill(member, {"Name": HOSTILE}, "Create the token")
    arrives(member, "Your new token")
    token = shown_once(member)
    member.reload()
    expect(member.get_by_role("button", name="Revoke")).to_have_count(1)
    expect(member.get_by_text(HOSTILE)).to_be_visible()
    assert site.call(token, "GET", "/v1/collections/team")[0] == 200
    eventually(lambda: "Last used" in member.request.get(member.url).text())

    provider.person["groups"] = []
    again = new_page(f"{site.url}/accounts/")
    arrives(again, "Sign in")
    press(again, "Continue with Example ID")
    follow(again, "Agree")
    arrives(again, "Email address")
    assert site.call(token, "GET", "/v1/collections/team")[0] == 404

    provider.person = {"sub": "2", "preferred_username": "octo", "groups": ["acme"]}
    stranger = new_page(f"{site.url}/accounts/github/login/")
    arrives(stranger, "Continue with GitHub")
    press(stranger, "Continue")
    follow(stranger, "Agree")
    expect(stranger.get_by_label("Account of octo")).to_be_visible()

    admin.reload()
    admin.on("dialog", lambda question: question.accept())
    admin.get_by_label("Manage federated").press("Enter")
    admin.locator("details[open]").get_by_role("button", name="Deactivate").press("Enter")
    expect(admin.get_by_text("federated is deactivated")).to_be_visible()
    member.reload()
    assert ("/accounts/login/" in member.url, site.call(token, "GET", "/v1/me")[0]) == (True, 401)
    assert not re.search(rf"{link.split('/')[-2]}|[?&]code=\w", site.log)


def test_import_reaches_bell_mail_webhook_and_audit_log(stage, new_page, tmp_path):
    site, receiver = stage.site, stage.receiver
    author = site.add_user("author", "read,write")
    site.call(stage.token, "PUT", "/v1/collections/team/members/author", {"role": "editor"})
    admin = new_page.signed_in(site, "admin", "/collections/team/webhooks/")
    admin.get_by_label("Format").select_option("Slack")
    fill(admin, {"URL": receiver.address}, "Add the webhook")
    arrives(admin, "The signing secret")
    secret = shown_once(admin)

    (tmp_path / "all.zip").write_bytes(make_zip({f"s{n}/SKILL.md": skill_md(f"s{n}") for n in range(20)}))
    assert site.run("push", tmp_path / "all.zip", "--collection", "team", token=author).returncode == 0
    (mail,) = eventually(lambda: stage.mail.to("admin@example.com"))
    assert mail["Subject"] == "[SkillNote] Your review is needed on 20 changes"
    (message,) = eventually(lambda: receiver.bodies)
    assert (message["text"].splitlines()[0], receiver.is_signed_with(secret)) == (
        "*Change proposed* in team (20)",
        True,
    )

    follow(admin, f"127.0.0.1:{receiver.port}")
    press(admin, "Send a test")
    expect(admin.locator("summary", has_text="ping")).to_contain_text("delivered", timeout=60_000)
    admin.locator("summary", has_text="change.proposed").press("Enter")
    arrives(admin, "Deliveries")
    follow(admin, "Notifications, 1 unread")
    arrives(admin, "Notifications")
    follow(admin, "Your review is needed on 20 changes")
    arrives(admin, "Your review is needed on 20 changes")
    follow(admin, "s3")
    admin.wait_for_url("**/review/*/")
    site.call(stage.token, "POST", f"/v1/changes/{admin.url.split('/')[-2]}/reject", {"reason": HOSTILE})
    eventually(lambda: site.call(author, "GET", "/v1/notifications")[1])
    told = new_page.signed_in(site, "author", "/notifications/")
    expect(told.get_by_text(HOSTILE)).to_be_visible()
    press(told, "Mark all as read")
    expect(told.get_by_role("link", name="Notifications", exact=True)).to_be_visible()
    follow(told, "Mail settings")
    expect(told.get_by_text("You get no mail until")).to_be_visible()
    arrives(told, "author")

    admin.goto(f"{site.url}/audit/")
    arrives(admin, "Audit log")
    admin.get_by_label("Event").select_option("change.rejected")
    expect(admin.locator("tbody tr")).to_have_count(1)
    expect(admin.get_by_text(HOSTILE)).to_be_visible()
    with admin.expect_download() as download:
        press(admin, "Export CSV")
    with open(download.value.path(), encoding="utf-8-sig") as export:
        assert [(row["kind"], row["subject"]) for row in csv.DictReader(export)] == [("change.rejected", "s3")]


def test_new_address_too_many_tries_and_deactivation(stage, new_page):
    site = stage.site
    site.add_user("mover", "read")
    page = new_page.signed_in(site, "mover", "/accounts/")
    press(page, "Add address")
    fill(page, {"New address": "mover@example.com"}, "Send the link")
    (mail,) = eventually(lambda: stage.mail.to("mover@example.com"))
    page.goto(link_in(mail.get_content(), "/email/confirm/"))
    arrives(page, "Confirm your address")
    press(page, "Use this address")
    expect(page.get_by_text("Your address is changed.")).to_be_visible()

    for _ in range(6):
        page.goto(f"{site.url}/accounts/password/reset/")
        with page.expect_navigation():
            fill(page, {"Email address": "mover@example.com"}, "Send me a link")
    arrives(page, "Too many tries")
    assert "429" in new_page.errors.pop()

    site.call(stage.token, "PATCH", "/v1/users/mover", {"is_active": False})
    arrives(new_page.signed_in(site, "mover"), "This account is deactivated")


def test_password_reset_and_a_required_second_factor(stage, new_page):
    site, new = stage.site, "another long phrase"
    site.manage("create_user", "forgetful", "--password-stdin", "--email", "forgetful@example.com", stdin=PASSWORD)
    page = new_page(f"{site.url}/accounts/login/")
    follow(page, "Cannot get in?")
    arrives(page, "Reset your password")
    fill(page, {"Email address": "forgetful@example.com"}, "Send me a link")
    arrives(page, "Check your mail")
    (mail,) = eventually(lambda: stage.mail.to("forgetful@example.com"))
    page.goto(link := link_in(mail.get_content(), "/reset/key/"))
    arrives(page, "Choose a new password")
    fill(page, {"New password": new, "New password again": new}, "Change it")
    arrives(page, "Sign in again")
    assert link.split("-")[-1] not in site.log

    site.call(stage.token, "PATCH", "/v1/site", {"require_second_factor": True})
    try:
        page.goto(f"{site.url}/accounts/tokens/")
        fill(page, {"Name": "forgetful", "Password": new}, "Sign in")
        arrives(page, "Set up an authenticator app")
        fill(page, {"Code": code_for(page.locator("pre").inner_text())}, "Turn it on")
        arrives(page, "Your recovery codes")
        codes = page.locator("pre").inner_text().split()
        follow(page, "Continue")
        page.wait_for_url("**/accounts/tokens/")
        for path, heading in {
            "2fa/recovery-codes/generate": "New recovery codes",
            "2fa/totp/deactivate": "Remove your authenticator app",
            "password/change": "Change your password",
            "reauthenticate": "Confirm that it is you",
        }.items():
            page.goto(f"{site.url}/accounts/{path}/")
            arrives(page, heading)
        press(page, "Sign out")
        fill(page, {"Name": "forgetful", "Password": new}, "Sign in")
        fill(page, {"Code": "a guess"}, "Confirm")
        expect(page.get_by_text("That code is wrong")).to_be_visible()
        arrives(page, "Enter your code")
        fill(page, {"Code": codes[0]}, "Confirm")
        page.wait_for_url("**/skills/")
    finally:
        site.call(stage.token, "PATCH", "/v1/site", {"require_second_factor": False})
