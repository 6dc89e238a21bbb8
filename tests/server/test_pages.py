import html
import re

from tests.cast import content_of, ok, proposed
from tests.samples import ATTACK, skill_md


def typed_in(response):
    return html.unescape(re.search(r"<textarea[^>]*>\n(.*?)</textarea>", response.text, re.S)[1])


def as_a_browser_sends(text):
    return text.replace("\r\n", "\n").replace("\n", "\r\n")


def save(person, text, base_version=1):
    fields = {"text": as_a_browser_sends(text), "base_version": base_version}
    return person.browser.form("/skills/notes/edit/", fields, follow=True)


def test_library_searches_and_serves_htmx_a_fragment(team):
    team.publish("alpha")
    team.publish("beta")
    fragment = team.reader.browser.get("/skills/?q=ALP", **{"HX-Request": "true"})
    assert ("alpha" in fragment.text, "beta" in fragment.text, "<html" in fragment.text) == (True, False, False)
    assert "HX-Request" in fragment["Vary"]
    restore = {"HX-Request": "true", "HX-History-Restore-Request": "true"}
    assert "<html" in team.reader.browser.get("/skills/", **restore).text


def test_users_text_stays_text(team):
    payload = '<script>alert(1)</script><img src=x onerror="alert(1)">'
    body = f"{payload}\n\n[a](javascript:alert(1)) ![b](https://example.com/t.png) <!-- said -->\n\nzero\u200bwidth\n"
    files = {"page.html": {"content": payload}}
    change = proposed(team.editor.create(body=body, description=payload, note=payload, files=files))
    pages = [team.reviewer.browser.get(address) for address in ("/review/", f"/review/{change['id']}/")]
    ok(team.reviewer.approve(change))
    pages += [team.editor.browser.get(address) for address in ("/skills/", "/skills/notes/edit/", "/skills/notes/")]
    for page in pages:
        assert "&lt;script&gt;" in page.text
        assert not re.search(r'<script>|<img src=(x|"http)|href="javascript', page.text)
        assert "unsafe" not in page["Content-Security-Policy"]
    assert "&lt;!-- said --&gt;" in pages[-1].text
    assert "zero⟨U+200B⟩width" in pages[1].text
    file = team.reader.browser.get("/v1/skills/notes/files/page.html")
    assert (file["Content-Type"], file["Content-Disposition"][:10]) == ("application/octet-stream", "attachment")


def test_saving_untouched_changes_no_byte_and_an_edit_keeps_crlf(team):
    team.set_policy(required_approvals=0)
    text = skill_md(body="One  \n\tTwo").replace("\n", "\r\n")
    ok(team.editor.push({"SKILL.md": text}))
    editor = team.editor.browser.get("/skills/notes/edit/")
    assert ">Publish<" in editor.text
    assert "Nothing changed" in save(team.editor, typed_in(editor)).text
    assert "Version 2 of notes is live" in save(team.editor, typed_in(editor) + "\nThree").text
    assert content_of(team.reader.get("/v1/skills/notes/files/SKILL.md")) == f"{text}\r\nThree".encode()


def test_refused_save_keeps_what_was_typed(team):
    team.publish()
    page = save(team.editor, "An hour's work, with no frontmatter")
    assert (page.status_code, typed_in(page)) == (422, "An hour's work, with no frontmatter")
    assert "SKILL.md:1: no frontmatter" in page.text


def test_editor_merges_with_what_went_live_and_shows_a_conflict(team):
    team.publish("notes", "a\nb\nc\n", "a\nb\ntheirs\n")
    assert "waiting for review" in save(team.editor, skill_md(body="A\nb\nc\n")).text
    ok(team.reviewer.approve(ok(team.reviewer.get("/v1/changes?state=open"))[0]))
    assert team.reader.body_of() == "A\nb\ntheirs\n"
    conflict = save(team.editor, skill_md(body="a\nb\nmine\n"))
    assert "<<<<<<< proposed\nmine\n=======\ntheirs\n" in typed_in(conflict)
    assert 'name="base_version" value="3"' in conflict.text
    assert "conflict markers" in save(team.editor, typed_in(conflict), 3).text


def test_conflict_in_a_rebase_is_resolved_on_the_page(team):
    team.publish("notes", "a\n")
    ours = proposed(team.editor.edit("ours\n"))
    ok(team.reviewer.approve(proposed(team.editor.edit("theirs\n"))))
    address = f"/review/{ours['id']}/rebase/"
    assert "=======\ntheirs" in typed_in(team.editor.browser.form(address))
    team.editor.browser.form(address, {"path": "SKILL.md", "text": skill_md(body="both\n"), "latest": 2})
    ok(team.reviewer.approve(ok(team.reviewer.get(f"/v1/changes/{ours['id']}"))))
    assert team.reader.body_of() == "both\n"


def test_page_approves_only_the_digest_that_it_showed(team):
    change = proposed(team.editor.create())
    address = f"/review/{change['id']}/"
    assert f'name="digest" value="{change["digest"]}"' in team.reviewer.browser.get(address).text
    ok(team.editor.patch(f"/v1/changes/{change['id']}", {"content_md": "Swapped.\n"}))
    assert "it was edited" in team.reviewer.browser.form(f"{address}approve/", change, follow=True).text
    assert team.reader.synced() == {}


def test_blocked_change_offers_a_waiver_to_owners_and_approval_to_nobody(team):
    address = f"/review/{proposed(team.editor.create(body=ATTACK))['id']}/"
    for_owner, for_reviewer = (person.browser.get(address).text for person in (team.owner, team.reviewer))
    assert "SKILL.md:6" in for_reviewer
    assert ("waive/" in for_owner, "waive/" in for_reviewer, "approve/" in for_owner) == (True, False, False)
