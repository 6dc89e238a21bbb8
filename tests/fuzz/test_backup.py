"""A backup that is damaged is refused when it is opened, before a restore has dropped anything."""

import io
import json
import zipfile

import pytest
from hypothesis import given

from apps.core.actor import OPERATOR
from apps.core.errors import Invalid
from apps.operation.backup import Backup, write_backup
from tests.fuzz.effort import trying
from tests.fuzz.inputs import altered, damaged
from tests.samples import make_zip

pytestmark = [pytest.mark.sweep, pytest.mark.django_db(transaction=True)]


def rows_in(content):
    backup = Backup(io.BytesIO(content), "backup.zip")
    return {label: list(backup.lines(label)) for label in backup.tables}


def test_a_backup_is_refused_or_gives_the_rows_that_were_written(site, tmp_path):
    write_backup(actor=OPERATOR, target=(path := tmp_path / "backup.zip"))
    with zipfile.ZipFile(path) as archive:
        entries = {name: archive.read(name) for name in archive.namelist()}
    expected, contents = rows_in(path.read_bytes()), json.loads(entries["backup.json"])

    def packed(contents):
        return make_zip({**entries, "backup.json": json.dumps(contents)})

    @trying(30)
    @given(altered(contents).map(packed) | damaged(path.read_bytes()))
    def check(content):
        try:
            assert rows_in(content) == expected
        except Invalid as refusal:
            assert "damaged" in refusal.message or "newer" in refusal.message  # noqa: PT017

    check()
