"""Users' bytes as attachments that no browser will render or run."""

import hashlib
import posixpath
import tempfile
from collections.abc import Sequence

from django.http import FileResponse, StreamingHttpResponse
from django.utils.http import content_disposition_header

from skillnote.format.limits import MIB
from skillnote.format.pack import pack
from skillnote.format.tree import File


def file_response(file: File) -> StreamingHttpResponse:
    headers = {
        "Content-Length": str(file.size),
        "Content-Disposition": content_disposition_header(True, posixpath.basename(file.path)) or "attachment",
        "Content-Security-Policy": "sandbox; default-src 'none'",
        "X-Checksum-Sha256": file.sha256,
    }
    return StreamingHttpResponse(file.chunks(), content_type="application/octet-stream", headers=headers)


def archive_response(files: Sequence[File], filename: str) -> FileResponse:
    """Packed ahead of the first byte, since the checksum travels in a header."""
    archive = tempfile.SpooledTemporaryFile(4 * MIB)  # noqa: SIM115 - The response closes it.
    pack(files, archive)
    archive.seek(0)
    checksum = hashlib.file_digest(archive, "sha256").hexdigest()
    archive.seek(0)
    response = FileResponse(archive, as_attachment=True, filename=filename, content_type="application/zip")
    response.block_size = MIB // 4
    response["X-Checksum-Sha256"] = checksum
    return response
