"""A skill's files as MCP resources, at `skill://NAME/PATH`."""

import base64
import mimetypes
import posixpath
import re
from urllib.parse import quote, unquote

from mcp_types import BlobResourceContents, TextResourceContents

from apps.core.errors import NotFound
from apps.mcp.visit import checked_line
from apps.publishing.models import Publication
from apps.versioning.revisions import file_of
from skillnote.format.paths import SKILL_MD
from skillnote.format.tree import File

# Python's own table, since the system's differs between hosts.
_TYPES = {**mimetypes.MimeTypes().types_map[True], ".md": "text/markdown", ".webp": "image/webp"}
_URI = re.compile(r"skill://([^/]+)/(.+)", re.DOTALL)


def uri_of(name: str, path: str = SKILL_MD) -> str:
    """Hosts also build these from the links in a skill's text, so only what must be is escaped."""
    return f"skill://{name}/" + quote(path, safe="/!$&'()*+,;=:@")


def parse_uri(uri: str) -> tuple[str, str]:
    if match := _URI.fullmatch(uri):
        return match[1], unquote(match[2])
    raise NotFound(f"A resource here is skill://NAME/PATH, not {uri[:200]}.")


def checked_path(path: str) -> str:
    return checked_line(path).removeprefix("./")


def get_file(skill: Publication, path: str) -> File:
    try:
        return file_of(skill.version.revision, checked_path(path))
    except NotFound as missing:
        text = f"{skill.skill.name} (version {skill.version.number}) has no file {path}."
        raise NotFound(text, missing.code) from missing


def type_of(path: str) -> str | None:
    return _TYPES.get(posixpath.splitext(path)[1].lower())


def text_in(content: bytes) -> str | None:
    try:
        return None if b"\x00" in content else content.decode()
    except UnicodeDecodeError:
        return None


def contents_of(name: str, path: str, content: bytes) -> TextResourceContents | BlobResourceContents:
    uri, kind = uri_of(name, path), type_of(path)
    if (text := text_in(content)) is not None:
        return TextResourceContents(uri=uri, mime_type=kind or "text/plain", text=text)
    blob = base64.b64encode(content).decode()
    return BlobResourceContents(uri=uri, mime_type=kind or "application/octet-stream", blob=blob)
