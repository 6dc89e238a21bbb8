"""Storing and reading revisions, and the blobs that hold their files in chunks.

Nothing here checks rights. Callers get their revision from a selector that has, and reach blobs only through it.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from functools import cache, partial
from operator import itemgetter
from typing import NamedTuple, Protocol

from django.db import IntegrityError, connection, transaction
from django.db.models import BinaryField, Exists, OuterRef, QuerySet
from django.db.models.functions import Substr
from django.utils import timezone

from apps.core.errors import Conflict
from apps.core.prepared import prepared
from apps.core.queries import batches, first_or_404
from apps.core.rows import insert_rows
from apps.versioning.models import Blob, Chunk, PluginSkill, Requirement, Revision, RevisionFile
from skillnote.format.document import extra_text, split_document
from skillnote.format.paths import SKILL_MD, compose_unicode
from skillnote.format.portable import portable_digest, with_lf
from skillnote.format.skill import SkillContent
from skillnote.format.tree import CHUNK_BYTES, File, sort_files

_BATCH_BYTES = 4 * CHUNK_BYTES
# Long enough for any upload to reach the transaction that refers to its blobs.
UNUSED_BLOB_RETENTION = timedelta(days=1)


@prepared
def _stored_blobs(hashes: list[str]) -> QuerySet[Blob, tuple[str, str, datetime | None]]:
    return Blob.objects.filter(pk__in=hashes).values_list("pk", "lf_sha256", "purged_at")


def missing_files(files: Iterable[File]) -> list[File]:
    """Return one file for each content that is not stored yet."""
    by_hash = {file.sha256: file for file in files}
    present = {sha256 for hashes in batches(by_hash) for sha256, *_ in _stored_blobs(hashes)}
    return [file for sha256, file in by_hash.items() if sha256 not in present]


def store_blobs(files: Iterable[File], touch: bool = False, user_id: int | None = None) -> dict[str, str]:
    """Write the content that is not stored yet, and return each blob's `lf_sha256` by its hash.

    With `touch`, also keep what is already stored from being swept.
    """
    by_hash = {file.sha256: file for file in files}
    lf_hashes: dict[str, str] = {}
    # Every writer uses the same order, so that two of them cannot deadlock.
    for hashes in batches(sorted(by_hash)):
        if touch:
            Blob.objects.filter(pk__in=hashes).update(touched_at=timezone.now())
        present = list(_stored_blobs(hashes))
        for path in (by_hash[sha256].path for sha256, _, purged_at in present if purged_at):
            raise Conflict(f"{path} was purged by an admin. Replace it or remove it.", "FILE_PURGED", path=path)
        lf_hashes.update((sha256, lf_sha256) for sha256, lf_sha256, _ in present)
        missing = [by_hash[sha256] for sha256 in hashes if sha256 not in lf_hashes]
        _write_chunks(missing)
        lf_hashes.update((file.sha256, _if_other(with_lf(file).sha256, file.sha256)) for file in missing)
        blobs = [Blob(file.sha256, file.size, lf_hashes[file.sha256], stored_by_id=user_id) for file in missing]
        insert_rows(blobs, unique=("sha256",))
    return lf_hashes


def _if_other(value: str, usual: str) -> str:
    return "" if value == usual else value


def _write_chunks(files: list[File]) -> None:
    batch: list[Chunk] = []
    batch_bytes = 0
    for file in files:
        for index, data in enumerate(_even_chunks(file)):
            batch.append(Chunk(sha256=file.sha256, index=index, data=data))
            batch_bytes += len(data)
            if batch_bytes >= CHUNK_BYTES:  # Keep statements small: PostgreSQL's are in hex, and copied often.
                _insert_chunks(batch)
                batch, batch_bytes = [], 0
    _insert_chunks(batch)


def _insert_chunks(chunks: list[Chunk]) -> None:
    insert_rows(chunks, unique=("sha256", "index"), update=("touched_at",))


def _even_chunks(file: File) -> Iterator[bytes]:
    """Yield chunks of a fixed size. Writers of the same blob share its rows, so all must cut it at the same places."""
    pending = bytearray()
    for data in file.chunks():
        pending += data
        while len(pending) >= CHUNK_BYTES:
            yield bytes(pending[:CHUNK_BYTES])
            del pending[:CHUNK_BYTES]
    if pending:
        yield bytes(pending)


@prepared
def _chunks(hashes: list[str]) -> QuerySet[Chunk, tuple[str, int, bytes | memoryview]]:
    return Chunk.objects.filter(sha256__in=hashes).values_list("sha256", "index", "data")


def read_small_blobs(hashes: Iterable[str]) -> dict[str, bytes]:
    contents = dict.fromkeys(hashes, b"")
    for batch in batches(contents):
        for sha256, _, data in sorted(_chunks(list(batch)), key=itemgetter(1)):
            contents[sha256] += bytes(data)
    return contents


def first_bytes(hashes: Iterable[str], length: int) -> dict[str, bytes]:
    """Return the start of each blob that is not empty, by hash. The database cuts it, so size does not matter."""
    start = Substr("data", 1, length, output_field=BinaryField())
    return {
        sha256: bytes(data)
        for batch in batches(hashes)
        for sha256, data in Chunk.objects.filter(sha256__in=batch, index=0).values_list("sha256", start)
    }


def stored_files(rows: Sequence[tuple[str, bool, str, int]]) -> list[File]:
    """Return files for rows of path, executable bit, hash and size. A small tree is read lazily, in one query."""
    is_small = sum(size for *_, size in rows) <= _BATCH_BYTES
    read_all = cache(lambda: read_small_blobs(sha256 for _, _, sha256, _ in rows))

    def from_memory(sha256: str, size: int) -> Iterator[bytes]:
        content = read_all()[sha256]
        if len(content) != size:
            raise Chunk.DoesNotExist(f"blob {sha256} is incomplete")
        yield content

    read: Callable[[str, int], Iterator[bytes]] = from_memory if is_small else read_large_blob
    return [
        File(path, size, executable, partial(read, sha256, size), sha256) for path, executable, sha256, size in rows
    ]


def read_large_blob(sha256: str, size: int) -> Iterator[bytes]:
    for index in range(math.ceil(size / CHUNK_BYTES)):
        yield bytes(Chunk.objects.values_list("data", flat=True).get(sha256=sha256, index=index))


def erase_blob(sha256: str, notice: bytes) -> None:
    """Replace the content by `notice`, so that history stays readable and the content cannot be stored again."""
    if connection.vendor == "sqlite":
        _pragma("secure_delete=ON")  # Without these, the bytes would stay in the file's free pages and in its log.
        transaction.on_commit(lambda: _pragma("wal_checkpoint(TRUNCATE)"), robust=True)
    Chunk.objects.filter(sha256=sha256).delete()
    Chunk.objects.create(sha256=sha256, index=0, data=notice)
    Blob.objects.filter(pk=sha256).update(size=len(notice), purged_at=timezone.now())


def _pragma(statement: str) -> None:
    with connection.cursor() as cursor:
        cursor.execute(f"PRAGMA {statement}")


def _unused_blobs(blobs: QuerySet[Blob]) -> QuerySet[Blob]:
    unused = blobs.filter(purged_at=None)
    for relation in Blob._meta.related_objects:
        references = relation.field.model._default_manager.filter(**{relation.field.name: OuterRef("pk")})
        unused = unused.filter(~Exists(references))
    return unused


def delete_unused_blobs(blobs: QuerySet[Blob], keep: Container[str] = (), enough_bytes: float = math.inf) -> None:
    """Delete those of `blobs` that nothing refers to, oldest first, without waiting for the sweep."""
    unused = _unused_blobs(blobs)
    for sha256, size in list(unused.order_by("touched_at").values_list("pk", "size")):
        if enough_bytes > 0 and sha256 not in keep:
            with suppress(IntegrityError), transaction.atomic():  # Another write may have just started to use it.
                if unused.filter(pk=sha256).delete()[0]:
                    Chunk.objects.filter(sha256=sha256).delete()
                    enough_bytes -= size


def sweep_blobs() -> None:
    """Delete content that was stored for a write that never happened, or that a draft no longer uses."""
    cutoff = timezone.now() - UNUSED_BLOB_RETENTION
    unused = _unused_blobs(Blob.objects.filter(touched_at__lt=cutoff))
    for hashes in batches(list(unused.values_list("pk", flat=True))):
        unused.filter(pk__in=hashes).delete()
    Chunk.objects.filter(~Exists(Blob.objects.filter(pk=OuterRef("sha256"))), touched_at__lt=cutoff).delete()


class FileRow(NamedTuple):
    path: str
    executable: bool
    sha256: str
    size: int


@prepared
def _stored_revision(digest: str) -> QuerySet[Revision]:
    return Revision.objects.filter(pk=digest)


def refuse_other_kind(stored: Revision, content: SkillContent) -> None:
    """A folder with both a SKILL.md and a manifest can be either kind, but a digest names one revision."""
    if stored.kind != content.kind:
        text = f"Exactly these files were taken as a {stored.kind} before, so they cannot also be a {content.kind}."
        raise Conflict(f"{text} Change any of them, such as the manifest's version, and try again.", "KIND_DIFFERS")


def store_revision(content: SkillContent, user_id: int | None = None) -> Revision:
    """Return the revision for `content`, storing it if it is new. Call this inside the action's transaction."""
    if stored := _stored_revision(content.digest):
        refuse_other_kind(stored[0], content)
        return stored[0]
    lf_hashes = store_blobs(content.files, user_id=user_id)
    portable = portable_digest(content.files, lambda file: lf_hashes[file.sha256] or file.sha256)
    revision = Revision(
        digest=content.digest,
        kind=content.kind.value,
        name=content.name,
        description=content.description,
        extra_frontmatter=extra_text(content.frontmatter),
        skill_md_id=None if content.manifest else next(file.sha256 for file in content.files if file.path == SKILL_MD),
        file_count=len(content.files),
        size=content.size,
        portable_digest=_if_other(portable, content.digest),
        stored_by_id=user_id,
    )
    insert_rows([revision], unique=("digest",))
    rows = [
        RevisionFile(revision=revision, path=file.path, executable=file.executable, blob_id=file.sha256)
        for file in content.files
    ]
    insert_rows(rows, unique=("revision", "path"))
    plugin_skills = [
        PluginSkill(
            revision=revision,
            name=skill.name,
            path=skill.file.path,
            description=skill.parsed.description,
            extra_frontmatter=extra_text(skill.parsed.frontmatter),
            skill_md_id=skill.file.sha256,
        )
        for skill in content.skills
    ]
    insert_rows(plugin_skills, unique=("revision", "name"))
    requirements = [Requirement(revision=revision, name=need.name, pin=need.pin) for need in content.requires]
    insert_rows(requirements, unique=("revision", "name", "pin"))
    return revision


def _file_rows(digest: str) -> QuerySet[RevisionFile, tuple[str, bool, str, int]]:
    return RevisionFile.objects.filter(revision_id=digest).values_list("path", "executable", "blob_id", "blob__size")


_all_file_rows = prepared(_file_rows)


def revision_files(revision: Revision | None) -> list[File]:
    return sort_files(stored_files(_all_file_rows(revision.pk))) if revision else []


def get_revision_file(revision: Revision, path: str) -> File:
    rows = _file_rows(revision.pk).filter(path=compose_unicode(path))
    return stored_files([first_or_404(rows, f"{revision.name} has no file {path}.", "FILE_NOT_FOUND")])[0]


class HasText(Protocol):
    """A revision, or a row with the same two fields."""

    @property
    def digest(self) -> str: ...

    @property
    def skill_md_id(self) -> str | None: ...


@prepared
def _files_of(digests: list[str]) -> QuerySet[RevisionFile, tuple[str, str, bool, str, int]]:
    files = RevisionFile.objects.filter(revision_id__in=digests)
    return files.values_list("revision_id", "path", "executable", "blob_id", "blob__size")


def file_rows(digests: Iterable[str]) -> dict[str, list[FileRow]]:
    """Return the files of many revisions, by digest."""
    rows = defaultdict(list)
    for batch in batches(digests):
        for digest, *row in _files_of(batch):
            rows[digest].append(FileRow._make(row))
    return rows


def revision_bodies(revisions: Iterable[HasText]) -> dict[str, str]:
    """Return each revision's text after the frontmatter, by digest. A plugin has none."""
    hashes = {revision.digest: revision.skill_md_id for revision in revisions}
    contents = read_small_blobs(filter(None, hashes.values()))
    bodies = {sha256: split_document(content.decode()).body for sha256, content in contents.items()}
    return {digest: bodies[sha256] if sha256 else "" for digest, sha256 in hashes.items()}
