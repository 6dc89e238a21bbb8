import json
import sqlite3
import threading
import zipfile
from contextlib import closing

from bench.harness import running_site
from tests.samples import skill_md, write_tree

EVERY_SCOPE = "read,write,review,admin"


def state_of(site, token):
    skills = site.call(token, "GET", "/v1/sync?collections=team")[1]["skills"]
    return skills, site.call(token, "GET", "/v1/skills/notes/content-versions")[1]


def test_backup_of_a_busy_site_moves_to_the_other_database_and_back(sqlite_site, new_database, command, tmp_path):
    site, backup = sqlite_site, tmp_path / "site.backup"
    token = site.add_user("admin", EVERY_SCOPE, "--admin")
    for name in ("team", "busy"):
        site.call(token, "POST", "/v1/collections", {"name": name, "required_approvals": 0})
    folder = write_tree(tmp_path / "notes", {"SKILL.md": skill_md(), "data.bin": bytes(range(256)) * 10_000})
    assert site.run("push", folder, "--collection", "team", token=token).returncode == 0
    site.call(token, "PATCH", "/v1/skills/notes", {"content_md": "Später. 日本語\n"})
    before, epoch = state_of(site, token), site.call(token, "GET", "/v1/sync")[1]["epoch"]

    statuses, stop = [], threading.Event()

    def write():
        while not stop.is_set():
            skill = {"name": f"busy-{len(statuses)}", "description": "Use when busy.", "collections": ["busy"]}
            statuses.append(site.call(token, "POST", "/v1/skills", skill)[0])

    writer = threading.Thread(target=write)
    writer.start()
    try:
        site.manage("backup", str(backup))
    finally:
        stop.set()
        writer.join()
    assert set(statuses) == {201}
    assert backup.stat().st_mode & 0o077 == 0
    assert "holds data" in site.run("manage", "restore", backup).stderr

    # Another data folder has another secret key.
    moved = site.elsewhere(tmp_path / "moved", SKILLNOTE_DATABASE_URL=new_database)
    assert "resume_delivery" in moved.manage("restore", str(backup))
    assert moved.manage("verify") == "No fault found."
    with running_site(moved.folder, command, {"SKILLNOTE_DATABASE_URL": new_database}) as moved:
        status, reply = moved.call(token, "GET", "/v1/sync")
        assert (status, reply["error"]["code"]) == (503, "ON_HOLD")
        assert moved.call(token, "POST", "/v1/site/resume")[0] == 200
        assert state_of(moved, token) == before
        assert moved.call(token, "GET", "/v1/sync")[1]["epoch"] != epoch
        assert moved.call(token, "POST", "/v1/collections", {"name": "later"})[0] == 201
        moved.manage("backup", str(backup))

    back = site.elsewhere(tmp_path / "back")
    assert back.manage("verify") == "No fault found."  # This makes tables, which hold nothing.
    back.manage("restore", str(backup), "--resume")
    with running_site(back.folder, command) as back:
        assert state_of(back, token) == before
    with closing(sqlite3.connect(back.folder / "data/skillnote.sqlite3")) as database, database:
        database.execute('UPDATE versioning_chunk SET data = zeroblob(length(data)) WHERE "index" = 1')
        database.execute("DELETE FROM core_event WHERE number = 3")
    verified = back.run("manage", "verify")
    assert verified.returncode == 1
    assert "does not match its hash" in verified.stdout
    assert "audit log misses 1 of" in verified.stdout

    fresh = site.elsewhere(tmp_path / "fresh")
    with zipfile.ZipFile(backup) as archive:
        entries = {name: archive.read(name) for name in archive.namelist()}
    contents = json.loads(entries["backup.json"])
    newer = json.dumps({**contents, "migrations": [*contents["migrations"], ["core", "9999_later"]]})
    for fault, changed in (("checksum", {"tables/accounts.token.jsonl": b""}), ("newer", {"backup.json": newer})):
        with zipfile.ZipFile(backup, "w") as archive:
            for name, content in {**entries, **changed}.items():
                archive.writestr(name, content)
        assert fault in fresh.run("manage", "restore", backup).stderr
    backup.write_bytes(backup.read_bytes()[:-100])
    assert "damaged" in fresh.run("manage", "restore", backup).stderr
