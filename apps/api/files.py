"""Downloads of users' files, as attachments that no browser will render or run, and uploads of a skill as a ZIP."""

import hashlib
import posixpath
from collections.abc import Sequence
from typing import IO, Any, cast

from django.conf import settings
from django.core.files.uploadedfile import UploadedFile
from django.http import FileResponse

from apps.core.errors import Invalid, TooLarge, convert_format_errors
from apps.core.tempfiles import SharedDownload
from skillnote.format.archive import pack
from skillnote.format.find import DiskSearch, find_in_file
from skillnote.format.skill import SkillContent, load_found
from skillnote.format.tree import File


def file_response(file: File) -> FileResponse:
    def write(target: IO[bytes]) -> str:
        for chunk in file.chunks():
            target.write(chunk)
        return file.sha256

    download = SharedDownload(("file", file.sha256, file.size), write)
    response = _attachment(download, posixpath.basename(file.path), "application/octet-stream")
    response["Content-Security-Policy"] = "sandbox; default-src 'none'"
    return response


def archive_response(files: Sequence[File], filename: str) -> FileResponse:
    """Return the files as a ZIP. It is packed before the response starts, because a header carries its checksum."""

    def write(target: IO[bytes]) -> str:
        pack(files, target)
        target.seek(0)
        return hashlib.file_digest(cast(Any, target), "sha256").hexdigest()

    # A purged file keeps its hash, so the size is part of the key.
    contents = frozenset((file.path, file.executable, file.sha256, file.size) for file in files)
    return _attachment(SharedDownload(("archive", contents), write), filename, "application/zip")


def _attachment(download: SharedDownload, filename: str, content_type: str) -> FileResponse:
    headers = {"X-Checksum-Sha256": download.checksum}
    return FileResponse(download, as_attachment=True, filename=filename, content_type=content_type, headers=headers)


def read_bundle(upload: "UploadedFile[bytes]", plugins: bool = False) -> SkillContent:
    """Return the one skill in an uploaded ZIP. Its files are read from `upload`, which must stay open."""
    assert upload.file is not None
    try:
        with convert_format_errors():
            found = find_in_file(upload.name or "bundle.zip", upload.file, settings.LIMITS, DiskSearch(plugins=plugins))
            if len(found) > 1:
                raise Invalid(f"A release is of one skill, and this holds {len(found):,}.")
            content = load_found(found[0], settings.LIMITS)
            _ = content.digest  # This reads every file, so a damaged one is reported here.
            return content
    except Invalid as refusal:
        raise Invalid(refusal.message, "BUNDLE_INVALID", 400, **refusal.details) from refusal
    except TooLarge as refusal:
        raise TooLarge(refusal.message, "BUNDLE_TOO_LARGE", **refusal.details) from refusal
