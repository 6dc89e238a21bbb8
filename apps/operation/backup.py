"""The backup file: a ZIP of `backup.json` and one file of rows for each table."""

import hashlib
import json
import os
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypedDict

from django.apps import apps
from django.conf import settings
from django.db import connection, transaction
from django.db.migrations.recorder import MigrationRecorder
from django.utils import timezone

from apps.core.actor import Actor
from apps.core.errors import Invalid
from apps.core.events import record, recorded
from apps.operation.tables import Table, columns_of, read_rows, tables_of

FORMAT = 1
_CONTENTS = "backup.json"


class TableEntry(TypedDict):
    columns: list[str]
    rows: int
    sha256: str


class Contents(TypedDict):
    format: int
    version: str
    created_at: str
    migrations: list[list[str]]  # They say what shape the tables have, so that a later release can read them.
    tables: dict[str, TableEntry]


def write_backup(*, actor: Actor, target: Path) -> Contents:
    """The site as it stood at one moment, however busy it is. `target` is replaced only by a finished file."""
    actor.require_site_admin()
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".skillnote-backup-") as folder:
        draft = Path(folder, "backup")
        draft.touch(mode=0o600)
        with open(draft, "wb") as file:
            with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive, _snapshot():
                contents = Contents(
                    format=FORMAT,
                    version=settings.VERSION,
                    created_at=timezone.now().isoformat(),
                    migrations=sorted(map(list, MigrationRecorder(connection).applied_migrations())),
                    tables={label: _write_table(archive, label, table) for label, table in tables_of(apps).items()},
                )
                archive.writestr(_CONTENTS, json.dumps(contents, indent=1))
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    with recorded():
        record(actor, "site.backed_up", "backup")
    return contents


@contextmanager
def _snapshot() -> Iterator[None]:
    with connection.cursor() as cursor:
        if connection.vendor == "postgresql":
            with transaction.atomic():
                cursor.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")
                yield
            return
        cursor.execute("BEGIN DEFERRED")  # Django's own would take the write lock, and stop the site meanwhile.
        try:
            yield
        finally:
            cursor.execute("ROLLBACK")


def _write_table(archive: zipfile.ZipFile, label: str, table: Table) -> TableEntry:
    hasher, count = hashlib.sha256(), 0
    with archive.open(_path_of(label), "w", force_zip64=True) as entry:
        for line in read_rows(table):
            entry.write(line)
            hasher.update(line)
            count += 1
    return TableEntry(columns=columns_of(table), rows=count, sha256=hasher.hexdigest())


def _path_of(label: str) -> str:
    return f"tables/{label}.jsonl"


class Backup:
    """An open backup. Making one reads it to the end, and refuses it unless every table is whole."""

    def __init__(self, path: Path) -> None:
        try:
            self._archive = zipfile.ZipFile(path)
            self.contents: Contents = json.loads(self._archive.read(_CONTENTS))
            if self.contents["format"] > FORMAT:
                raise self.too_new()
            for label, entry in self.contents["tables"].items():
                hasher = hashlib.sha256()
                for line in self.lines(label):
                    hasher.update(line)
                if hasher.hexdigest() != entry["sha256"]:
                    raise Invalid(f"{path} is damaged: the rows of {label} do not match their checksum.")
        except (
            zipfile.BadZipFile,
            zlib.error,
            EOFError,
            KeyError,
            NotImplementedError,
            TypeError,
            ValueError,
        ) as error:
            raise Invalid(f"{path} is not a SkillNote backup, or is damaged: {error}") from error

    def too_new(self) -> Invalid:
        return Invalid(f"The backup was made by SkillNote {self.contents['version']}, which is newer. Upgrade first.")

    def lines(self, label: str) -> Iterator[bytes]:
        with self._archive.open(_path_of(label)) as entry:
            yield from entry
