"""Revisions in and out of the database. Callers get theirs from a selector, which has checked the rights."""

from collections.abc import Iterable

from django.db.models import QuerySet

from apps.core.queries import first_of
from apps.versioning.blobs import read_small_blobs, store_blobs, stored_files
from apps.versioning.models import Revision, RevisionFile
from skillnote.format.document import extra_text, split_document
from skillnote.format.paths import SKILL_MD, compose_unicode
from skillnote.format.skill import SkillContent
from skillnote.format.tree import File, in_order


def store_revision(content: SkillContent) -> Revision:
    """Call inside the action's transaction."""
    if stored := Revision.objects.filter(pk=content.digest).first():
        return stored
    store_blobs(content.files)
    revision = Revision(
        digest=content.digest,
        name=content.name,
        description=content.description,
        extra_frontmatter=extra_text(content.frontmatter),
        skill_md_id=next(file.sha256 for file in content.files if file.path == SKILL_MD),
        file_count=len(content.files),
        size=content.size,
    )
    Revision.objects.bulk_create([revision], ignore_conflicts=True)
    RevisionFile.objects.bulk_create(
        [
            RevisionFile(revision=revision, path=file.path, executable=file.executable, blob_id=file.sha256)
            for file in content.files
        ],
        ignore_conflicts=True,
        batch_size=1000,
    )
    return revision


def files_of(revision: Revision | None) -> list[File]:
    return _as_files(revision.files.all()) if revision else []


def file_of(revision: Revision, path: str) -> File:
    return first_of(
        _as_files(revision.files.filter(path=compose_unicode(path))),
        f"{revision.name} has no file {path}.",
        "FILE_NOT_FOUND",
    )


def bodies_of(revisions: Iterable[Revision]) -> dict[str, str]:
    """The text after the frontmatter, by digest."""
    hashes = {revision.digest: revision.skill_md_id for revision in revisions}
    contents = read_small_blobs(hashes.values())
    return {digest: split_document(contents[sha256].decode()).body for digest, sha256 in hashes.items()}


def _as_files(rows: QuerySet[RevisionFile]) -> list[File]:
    return in_order(stored_files(list(rows.values_list("path", "executable", "blob_id", "blob__size"))))
