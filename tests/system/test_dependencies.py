"""Skills that declared requirements under an earlier release have them after an upgrade."""

import sqlite3
from contextlib import closing

import pytest

from tests.releases import RELEASES
from tests.samples import content
from tests.system.stopped import stopped_site

METADATA = "metadata:\n  requires: base, style@^1\n"


def opened(site):
    return closing(sqlite3.connect(site.folder / "data/skillnote.sqlite3", isolation_level=None))


def store_as_released(database, skill):
    """No skill in the released database declares anything, so this adds one, in the tables of that time."""
    [file], now = skill.files, "2026-01-01 00:00:00"
    rows = {
        "blob (sha256, size, touched_at)": (file.sha256, file.size, now),
        'chunk (sha256, "index", touched_at, data)': (file.sha256, 0, now, file.read()),
        "revision (digest, name, description, extra_frontmatter, file_count, size, created_at, skill_md_id)": (
            *(skill.digest, skill.name, skill.description, METADATA),
            *(1, file.size, now, file.sha256),
        ),
        "revisionfile (path, executable, blob_id, revision_id)": (file.path, False, file.sha256, skill.digest),
    }
    for table, values in rows.items():
        database.execute(f"INSERT INTO versioning_{table} VALUES ({', '.join('?' * len(values))})", values)
    return skill.digest


@pytest.mark.parametrize("release", RELEASES, ids=lambda release: release.name)
def test_a_released_database_and_its_backup_get_their_requirements(release, command, tmp_path):
    release.unpack_database(tmp_path / "old/data")
    settings = {"SKILLNOTE_SECRET_KEY": release.read("recorded")["secret_key"]}
    old, restored = (stopped_site(tmp_path / name, command, settings) for name in ("old", "restored"))
    with opened(old) as database:
        digest = store_as_released(database, content(extra=METADATA))

    old.manage("backup", str(tmp_path / "site.backup"))
    with opened(old) as database:
        assert not database.execute("SELECT 1 FROM sqlite_master WHERE name = 'versioning_requirement'").fetchall()
    old.manage("migrate")
    restored.manage("restore", str(tmp_path / "site.backup"))
    for site in (old, restored):
        with opened(site) as database:
            rows = database.execute("SELECT revision_id, name, pin FROM versioning_requirement ORDER BY name")
            assert rows.fetchall() == [(digest, "base", ""), (digest, "style", "^1")]
