"""Reads a revision's text together with the list of its files, in one query. Like `storage`, it checks no rights."""

from typing import Any

from django.db.models import Case, OuterRef, QuerySet, Subquery, When

from apps.core.prepared import prepared
from apps.versioning.models import Chunk, RevisionFile
from apps.versioning.storage import FileRow, read_small_blobs
from skillnote.format.document import split_document
from skillnote.format.paths import SKILL_MD


@prepared
def _files_with_text(digest: str) -> QuerySet[RevisionFile, tuple[Any, ...]]:
    first_chunk = Subquery(Chunk.objects.filter(sha256=OuterRef("blob_id"), index=0).values("data"))
    text = Case(When(path=SKILL_MD, then=first_chunk))
    files = RevisionFile.objects.filter(revision_id=digest)
    return files.values_list("path", "executable", "blob_id", "blob__size", text)


def body_and_files(digest: str) -> tuple[str, list[FileRow]]:
    """Return the text after the frontmatter, of which a plugin has none, and the files by path."""
    chunks = {FileRow._make(file): chunk for *file, chunk in _files_with_text(digest)}
    skill_md = next((file for file in chunks if file.path == SKILL_MD), None)
    if skill_md is None:
        return "", sorted(chunks)
    content = bytes(chunks[skill_md])
    if len(content) < skill_md.size:
        content = read_small_blobs([skill_md.sha256])[skill_md.sha256]
    return split_document(content.decode()).body, sorted(chunks)
