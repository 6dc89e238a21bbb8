import io
import json
import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from apps.core.models import Ledger, new_epoch
from skillnote.client import folders, installer
from skillnote.format.pack import pack
from skillnote.format.tree import File, digest
from tests.cast import ok, proposed
from tests.samples import read_tree, skill_md, write_tree

WITHDRAW = "/v1/skills/notes/withdraw"


@pytest.fixture
def project(tmp_path, monkeypatch):
    root = write_tree(tmp_path / "a project's é", {".skillnote.json": '{"collections": ["team"]}'})
    monkeypatch.chdir(root)
    return root


@pytest.fixture
def sync(team, project, skillnote):
    """Sync as the reader, in a project that already has `notes`."""
    team.publish()

    def run(*arguments):
        return skillnote("sync", "--json", *arguments, caller=team.reader.token("read"))

    assert run().outcomes() == {"notes": "installed"}
    return run


@pytest.fixture
def notes(project):
    return project / ".claude/skills/notes"


def go_live(team, body, **fields):
    ok(team.reviewer.approve(proposed(team.editor.edit(body, **fields))))


def set_aside(project):
    return [path.read_text() for path in project.glob(".skillnote/set-aside/*/notes/SKILL.md")]


@pytest.mark.parametrize("has_exchange", [True, False])
def test_folder_is_replaced_whole(team, sync, notes, project, monkeypatch, has_exchange):
    if not has_exchange:
        monkeypatch.setattr(folders, "_exchange", lambda one, other: False)
    go_live(team, "Two.\n", files={"old/a.txt": {"content": "a"}})
    assert sync().outcomes() == {"notes": "updated"}
    go_live(team, "Three.\n", files={"old/a.txt": None, "run": {"content": "x", "executable": True}})
    sync()
    assert read_tree(notes) == {"SKILL.md": (skill_md(body="Three.\n").encode(), False), "run": (b"x", True)}
    assert [path.name for path in (project / ".claude").iterdir()] == ["skills"]
    before = notes.stat().st_ino
    assert (sync().outcomes(), notes.stat().st_ino) == ({"notes": "unchanged"}, before)
    (served,) = ok(team.reader.get("/v1/sync"))["skills"]
    assert json.loads((project / ".skillnote.lock").read_text()) == {
        "format": 1,
        "skills": {"notes": {"id": served["id"], "version": 3, "digest": served["digest"]}},
    }


def test_withdrawal_reaches_every_agent_that_was_ever_synced(team, sync, project):
    assert sync("--agent", "codex").outcomes("path")[".agents/skills/notes"] == "installed"
    write_tree(project, {".claude/skills/mine/SKILL.md": "Mine.", ".agents/skills/notes/__pycache__/a.pyc": "x"})
    ok(team.reviewer.post(WITHDRAW, {"reason": "Bad."}))
    ran = sync()
    assert (ran.code, [result["outcome"] for result in ran.results]) == (0, ["removed", "removed"])
    assert [path.name for path in project.glob(".*/skills/*")] == ["mine"]


def test_rename_moves_the_folder(team, sync):
    ok(team.reviewer.approve(proposed(team.editor.patch("/v1/skills/notes", {"name": "minutes"}))))
    assert sync().outcomes() == {"minutes": "installed", "notes": "removed"}


def test_lost_grant_removes_and_is_reported(team, sync, notes):
    ok(team.owner.delete("/v1/collections/team/members/reader"), 204)
    ran = sync()
    assert (ran.code, "team is unavailable" in ran.err, notes.exists()) == (1, True, False)


def test_folder_that_sync_did_not_write_is_never_touched(team, sync, project):
    mine = write_tree(project / ".claude/skills/other", {"SKILL.md": "Mine."})
    team.publish("other")
    ran = sync()
    assert (ran.code, ran.outcomes()["other"]) == (1, "conflict")
    ok(team.reviewer.post("/v1/skills/other/withdraw", {"reason": "Bad."}))
    assert sync().code == 0
    assert read_tree(mine) == {"SKILL.md": (b"Mine.", False)}


def test_symlink_put_in_a_skills_place_is_not_followed(team, sync, notes, tmp_path):
    elsewhere = shutil.move(notes, tmp_path / "elsewhere")
    notes.symlink_to(elsewhere)
    ok(team.reviewer.post(WITHDRAW, {"reason": "Bad."}))
    sync()
    assert (notes.is_symlink(), list(read_tree(elsewhere))) == (True, ["SKILL.md"])


def test_two_agents_may_share_one_folder(team, sync, project):
    (project / ".agents").mkdir()
    (project / ".agents/skills").symlink_to("../.claude/skills")
    go_live(team, "Two.\n")
    ran = sync("--agent", "codex", "--agent", "claude-code")
    assert (ran.code, ran.outcomes()) == (0, {"notes": "updated"})


def test_local_edit_is_kept_and_is_set_aside_on_withdrawal(team, sync, notes, project):
    (notes / "SKILL.md").write_text("My edit.")
    ran = sync()
    assert (ran.code, ran.outcomes()) == (0, {"notes": "edited"})
    go_live(team, "Two.\n")
    ran = sync()
    assert (ran.code, ran.outcomes(), (notes / "SKILL.md").read_text()) == (1, {"notes": "conflict"}, "My edit.")
    ok(team.reviewer.post(WITHDRAW, {"reason": "Bad."}))
    assert (sync().outcomes(), notes.exists(), set_aside(project)) == ({"notes": "set-aside"}, False, ["My edit."])


def test_edit_of_a_withdrawn_version_makes_way_for_the_live_one(team, sync, notes, project):
    (notes / "SKILL.md").write_text("My edit.")
    go_live(team, "Two.\n")
    ok(team.reviewer.post(WITHDRAW, {"reason": "Bad.", "version": 1}))
    assert sync().code == 0
    assert ((notes / "SKILL.md").read_text(), set_aside(project)) == (skill_md(body="Two.\n"), ["My edit."])


def test_edit_that_was_approved_is_in_step_again(team, sync, notes, skillnote):
    (notes / "SKILL.md").write_text(skill_md(body="My edit.\n"))
    (pushed,) = skillnote("push", notes, "--collection", "team", "--json", caller=team.editor).results
    ok(team.reviewer.approve(pushed["change"]))
    assert [(result["outcome"], result["version"]) for result in sync().results] == [("unchanged", 2)]


def test_after_a_new_epoch_vanished_skills_are_set_aside(team, sync, project):
    ok(team.reviewer.delete("/v1/skills/notes"), 204)
    Ledger.objects.update(epoch=new_epoch())
    assert (sync().outcomes(), len(set_aside(project))) == ({"notes": "set-aside"}, 1)


def test_sync_that_was_killed_still_owns_what_it_wrote(team, sync, project, monkeypatch):
    team.publish("other")
    put_in_place = installer.Installer._put_in_place

    def killed(self, *arguments):
        on_disk = (project / ".skillnote/state.json").read_bytes()
        put_in_place(self, *arguments)
        monkeypatch.setattr(self._state, "save", lambda root: (root / ".skillnote/state.json").write_bytes(on_disk))
        raise KeyboardInterrupt

    with monkeypatch.context() as patched:
        patched.setattr(installer.Installer, "_put_in_place", killed)
        assert sync().code == 130
    ok(team.reviewer.post("/v1/skills/other/withdraw", {"reason": "Bad."}))
    assert sync().outcomes()["other"] == "removed"


def test_failing_disk_leaves_the_old_folder_whole(team, sync, notes, monkeypatch):
    before = read_tree(notes)
    go_live(team, "Two.\n")

    def full(*arguments):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(installer, "write_folder", full)
    ran = sync()
    assert (ran.code, "No space" in ran.out, read_tree(notes)) == (1, True, before)


def test_refused_token_removes_nothing(team, sync, notes, skillnote):
    token = team.reader.token("read")
    ok(team.admin.patch("/v1/users/reader", {"is_active": False}))
    ran = skillnote("sync", caller=token)
    assert (ran.code, "token was refused" in ran.err, notes.exists()) == (1, True, True)


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ("{", "not valid JSON"),
        ('{"colections": ["team"]}', "must name its collections"),
        ('{"collections": "team"}', "list of names"),
        ('{"collections": ["team"], "agents": ["hal"]}', "hal is not known"),
    ],
)
def test_bad_project_file_removes_nothing(sync, project, notes, config, cause):
    (project / ".skillnote.json").write_text(config)
    ran = sync()
    assert (ran.code, cause in ran.err, notes.exists()) == (1, True, True)


def test_project_file_is_found_from_a_subfolder_and_read_as_powershell_writes_it(sync, project, monkeypatch):
    (project / ".skillnote.json").write_text('{"collections": "*"}', encoding="utf-16")
    monkeypatch.chdir(project / ".claude")
    assert sync().outcomes() == {"notes": "unchanged"}


def test_without_a_project_file_sync_says_how_to_make_one(skillnote, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ran = skillnote("sync")
    assert (ran.code, '{"collections": [' in ran.err, list(tmp_path.iterdir())) == (1, True, [])


@pytest.fixture
def impostor(monkeypatch):
    """Put a server in the registry's place that gives these replies, by the start of the path."""
    replies = {"/v1/site": (200, b'{"limits": {}}')}

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            status, body = next(reply for start, reply in replies.items() if self.path.startswith(start))
            self.send_response(status)
            self.send_header("Location", "/elsewhere")
            self.end_headers()
            self.wfile.write(body)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()

        def answer(more):
            replies.update(more)
            monkeypatch.setenv("SKILLNOTE_URL", f"http://127.0.0.1:{server.server_port}")

        yield answer
        server.shutdown()


def manifest(name="notes", digest="0" * 64):
    entry = {"id": "x", "name": name, "version": 2, "digest": digest, "size": 99, "withdrawn_versions": []}
    return 200, json.dumps({"epoch": "e", "skills": [entry], "unavailable": []}).encode()


def archive(*files):
    buffer = io.BytesIO()
    pack(files, buffer)
    return 200, buffer.getvalue()


ESCAPING = File.from_bytes("../../../evil", b"x")


@pytest.mark.parametrize(
    ("replies", "cause"),
    [
        ({"/v1/sync": (200, b"<html>Sign in to the proxy</html>")}, "did not answer as SkillNote"),
        ({"/v1/sync": (200, b"{}")}, "did not answer as SkillNote"),
        ({"/v1/sync": (502, b"Bad gateway")}, "unavailable"),
        ({"/v1/sync": (302, b"")}, "redirects"),
        ({"/v1/sync": manifest("../../../evil")}, "did not answer as SkillNote"),
        ({"/v1/sync": manifest(), "/v1/skills": archive(File.from_bytes("SKILL.md", b"x"))}, "match its digest"),
        ({"/v1/sync": manifest(digest=digest([ESCAPING])), "/v1/skills": archive(ESCAPING)}, "escapes"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_wrong_answer_changes_nothing_and_says_what_it_was(sync, impostor, notes, tmp_path, replies, cause):
    before = read_tree(notes)
    impostor(replies)
    ran = sync()
    assert (ran.code, cause in ran.out, read_tree(notes)) == (1, True, before)
    assert list(tmp_path.rglob("evil")) == []
