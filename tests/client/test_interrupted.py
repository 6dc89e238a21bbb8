"""A sync installs skills as they arrive, and keeps them however it ends."""

import json
import os
import pty
import signal
import subprocess
import sys
import threading
import urllib.request

import pytest

from skillnote.client import sweep
from skillnote.client.project import project_without_config
from skillnote.client.sync.state import load_state
from tests.cast import ok
from tests.client.conftest import WITHDRAW, go_live
from tests.mock_web import Handler, MockWeb
from tests.system.waiting import eventually

WHY = {"reason": "Bad."}


@pytest.fixture
def relay(team, live_server, agent_token, monkeypatch):
    """Stand between the client and the server. A download stops at the bytes `stops_at`, until `may_end` is set."""

    class Relay(Handler):
        def do_GET(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            if is_download := self.path == "/v1/sync/download":
                server.asked += [skill["digest"] for skill in json.loads(body)["skills"]]
                server.before_download()
            headers = {name: self.headers[name] for name in ("Authorization", "Content-Type") if name in self.headers}
            request = urllib.request.Request(live_server.url + self.path, body or None, headers, method=self.command)
            with urllib.request.urlopen(request) as reply:
                content = reply.read()
            self.send_response(reply.status)
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            if is_download and server.stops_at:
                self.wfile.write(content.partition(server.stops_at)[0])
                server.may_end.wait(60)
            else:
                self.wfile.write(content)

        do_PATCH = do_POST = do_GET

    with MockWeb(Relay).running() as server:
        server.asked, server.stops_at, server.may_end, server.before_download = [], b"", threading.Event(), lambda: None
        monkeypatch.setenv("SKILLNOTE_URL", server.url)
        yield server
        server.may_end.set()


def held(project):
    return sorted(path.name for path in project.glob(".claude/skills/*"))


@pytest.mark.parametrize(("ending", "code"), [(signal.SIGINT, 130), (signal.SIGKILL, -9), (None, 1)])
def test_what_arrived_stays_ours_and_is_not_fetched_again(team, relay, project, skillnote, ending, code):
    team.publish("other", "A longer text.\n")
    team.publish("third", "The longest text, so it comes last.\n")
    relay.stops_at = b"comes last"
    screen, terminal = pty.openpty()
    command = [sys.executable, "-m", "skillnote", "sync"]
    with subprocess.Popen(command, stdout=terminal, stderr=terminal) as client, open(screen, "rb", 0) as shown:
        os.close(terminal)
        text = b""
        while b"3 of 3 skills\r" not in text:
            text += shown.read(1000)
        # Python handles a signal that comes just before a read only once that read has ended.
        eventually(lambda: b"S" in subprocess.check_output(["ps", "-o", "stat=", "-p", str(client.pid)]))
        client.send_signal(ending) if ending else relay.may_end.set()
        assert client.wait(60) == code
    assert text == b"".join(b"Installing %d of 3 skills\r" % number for number in (1, 2, 3))
    assert held(project) == [name for _, name, _ in load_state(project_without_config(project)).copies()]
    assert held(project) == ["notes", "other"]
    assert "/.claude/skills/other/" in (project / ".gitignore").read_text()

    relay.stops_at, relay.asked = b"", []
    if ending == signal.SIGKILL:  # A hook in any other project applies a withdrawal here.
        assert skillnote("login", relay.url, "--token", os.environ["SKILLNOTE_TOKEN"]).code == 0
        ok(team.reviewer.post(WITHDRAW, WHY))
        sweep.clear_other_projects()
        assert held(project) == ["other", "third"]
    else:
        assert skillnote("sync", "--json").outcomes() == {
            "notes": "unchanged",
            "other": "unchanged",
            "third": "installed",
        }
    assert relay.asked == [ok(team.reader.get("/v1/skills/third"))["digest"]]


def test_whatever_must_go_has_gone_before_new_skills_are_fetched(team, relay, project, notes, skillnote):
    team.publish("gone")
    skillnote("sync")
    go_live(team, "A successor, which is longer than the new skill.\n")
    ok(team.reviewer.post(WITHDRAW, {**WHY, "version": 1}))
    ok(team.reviewer.post("/v1/skills/gone/withdraw", WHY))
    team.publish("new")
    seen = []
    relay.before_download = lambda: seen.append((held(project), "successor" in (notes / "SKILL.md").read_text()))
    ran = skillnote("sync")
    assert (ran.code, ran.err, seen) == (0, "", [(["notes"], False), (["notes"], True)])


def test_a_withdrawal_after_the_manifest_is_followed_and_is_no_failure(team, relay, project, skillnote):
    skillnote("sync")
    go_live(team, "Second.\n")
    team.publish("brief")
    team.publish("other")
    relay.before_download = lambda: [
        team.reviewer.post(f"/v1/skills/{name}/withdraw", WHY) for name in ("notes", "brief")
    ]
    ran = skillnote("sync", "--json")
    assert (ran.code, ran.outcomes(), held(project)) == (0, {"notes": "removed", "other": "installed"}, ["other"])
    assert "brief was withdrawn" in ran.err
    assert list(json.loads((project / ".skillnote.lock").read_text())["skills"]) == ["other"]


@pytest.mark.parametrize(("arguments", "piped"), [([], None), (["--json"], None), ([], "stdout"), ([], "stderr")])
def test_only_a_terminal_sees_progress(agent_token, project, skillnote, monkeypatch, arguments, piped):
    for name in {"stdout", "stderr"} - {piped}:
        monkeypatch.setattr(getattr(sys, name), "isatty", lambda: True)
    ran = skillnote("sync", *arguments)
    shown_and_erased = f"Installing 1 of 1 skills\r{' ' * 24}\r"
    assert (ran.code, ran.err) == (0, "" if arguments or piped else shown_and_erased)
