"""Whatever a server or a proxy answers, no file leaves its skill's folder, and no wrong answer removes a skill."""

import json

import pytest

from skillnote.client.commands import sync
from skillnote.format.tree import File, digest
from tests.samples import read_tree

GOOD = File.from_bytes("SKILL.md", b"Good.")
DOWNLOAD = "/v1/sync/download"
NOT_OURS = "did not answer as SkillNote"


def manifest(files=(GOOD,), copies=1, **fields):
    entry = {"id": "x", "name": "notes", "version": 2, "digest": digest(files), "size": 99, **fields}
    return {"/v1/sync": (200, json.dumps({"epoch": "e", "skills": [entry] * copies, "unavailable": []}).encode())}


def stream(*files, **listed):
    line = {"files": [{"path": file.path, "size": file.size, "executable": False, **listed} for file in files]}
    return b'{"limits": {}}\n' + json.dumps(line).encode() + b"\n" + b"".join(file.read() for file in files)


def serving(*files, **fields):
    return {DOWNLOAD: (200, stream(*files)), **manifest(files, **fields)}


def downloading(body, status=200):
    return {DOWNLOAD: (status, body), **manifest(digest="0" * 64)}


def with_path(path):
    return serving(GOOD, File.from_bytes(path, b"x"))


WRONG = [
    ({"/v1/sync": (200, b"<html>Sign in to the proxy</html>")}, NOT_OURS),
    ({"/v1/sync": (200, b"{}")}, NOT_OURS),
    ({"/v1/sync": (200, b"[]")}, NOT_OURS),
    ({"/v1/sync": (200, b'{"skills": {}, "unavailable": []}')}, NOT_OURS),
    ({"/v1/sync": (200, b"[" * 100_000)}, NOT_OURS),
    ({"/v1/sync": (204, b"")}, NOT_OURS),
    ({"/v1/sync": (304, b"")}, "redirects"),
    ({"/v1/sync": (302, b"")}, "redirects"),
    ({"/v1/sync": (403, b"<html>Blocked</html>")}, "not SkillNote"),
    ({"/v1/sync": (502, b"Bad gateway")}, "unavailable"),
    ({"/v1/sync": (401, b'{"error": {"code": "X", "message": "\\u001b[2J"}}')}, "token was refused"),
    (manifest(name="../../../evil"), NOT_OURS),
    (manifest(name="nul"), NOT_OURS),
    (manifest(copies=2), NOT_OURS),
    (manifest(version=1e999), NOT_OURS),
    (manifest(download="@other.invalid/v1/evil"), NOT_OURS),
    (manifest(download="/v1/../evil"), NOT_OURS),
    (downloading(stream(GOOD)), "match its digest"),
    (downloading(b"<html>"), NOT_OURS),
    (downloading(b"null\n"), NOT_OURS),
    (downloading(b'{"limits": {}}\n[]\n'), NOT_OURS),
    (downloading(b"", 302), "redirects"),
    (downloading(stream(GOOD, size=-1)), NOT_OURS),
    (downloading(stream(GOOD, size=100)), "larger"),
    (downloading(stream(GOOD)[:-1]), "cut short"),
    (downloading(stream(GOOD)[:30]), "cut short"),
    (downloading(b'{"limits": {}}\n{"error": {"code": "NOT_SERVED"}}\n'), "just been withdrawn"),
    (with_path("../../../evil"), "escapes"),
    (with_path("..\\..\\..\\evil"), "does not allow"),
    (with_path(".git/hooks/evil"), "version control"),
    (with_path("skill.MD"), "only in case"),
]


@pytest.fixture
def sync_against(fake_server, project, skillnote, monkeypatch):
    """Return a function that syncs against the given replies, in a project that has `notes`."""
    monkeypatch.setenv("SKILLNOTE_URL", fake_server.url)
    monkeypatch.setenv("SKILLNOTE_TOKEN", "skn_dummy")

    def run(replies, *arguments):
        fake_server.replies = dict(replies)
        return skillnote("sync", "--json", *arguments)

    assert run(serving(GOOD)).outcomes() == {"notes": "installed"}
    return run


@pytest.mark.sweep
@pytest.mark.parametrize(("replies", "cause"), WRONG, ids=lambda value: value if isinstance(value, str) else "")
def test_wrong_answer_changes_nothing_and_says_what_it_was(sync_against, fake_server, notes, tmp_path, replies, cause):
    before = read_tree(notes)
    ran = sync_against(replies)
    assert (ran.code, cause in ran.out, read_tree(notes), "\x1b" in ran.err) == (1, True, before, False), ran.out
    assert list(tmp_path.rglob("evil")) == [path for path, _ in fake_server.requests if "elsewhere" in path] == []


def test_withdrawn_version_goes_even_if_its_successor_cannot_be_fetched(sync_against, notes):
    ran = sync_against(manifest(digest="0" * 64, withdrawn_digests=[digest([GOOD])]))
    assert (ran.code, notes.exists()) == (1, False)


def test_watch_backs_off_with_jitter_and_ends_on_a_refused_token(sync_against, fake_server, notes, monkeypatch):
    pauses = []

    def pause(seconds):
        pauses.append(seconds)
        if len(pauses) == 9:
            fake_server.replies["/v1/events"] = (401, b'{"error": {"code": "INVALID_TOKEN", "message": "Revoked."}}')

    monkeypatch.setattr(sync, "sleep", pause)
    ran = sync_against({**serving(GOOD), "/v1/events": (200, b"<html>")}, "--watch")
    assert (ran.code, ran.err.count("trying again"), "token was refused" in ran.err) == (1, 1, True)
    assert pauses[0] <= 1 <= pauses[1] <= pauses[2] <= pauses[3]
    assert (len(set(pauses[5:])), 15 <= min(pauses[5:]) <= max(pauses) <= 30, notes.exists()) == (4, True, True)
