"""List the skills in a downloaded ZIP or gzipped tar, or in a discovery index.

An index of version 0.2 lists downloads with their checksums. An index of version 0.1 lists single files.
"""

import gzip
import stat
import tarfile
import zlib
from collections.abc import Iterator
from dataclasses import replace
from typing import IO, Any
from urllib.parse import quote

import httpx2
from django.conf import settings

from apps.core.errors import Refusal
from apps.imports.fetch.errors import UnsupportedSource
from apps.imports.fetch.listing import FetchedSkill, SkillListing, list_skills
from apps.imports.fetch.marketplace import PluginEntries, entries_in_archive
from apps.imports.fetch.session import FetchSession, FileRange, check_limit
from skillnote.format.archive import read_archive
from skillnote.format.budget import Budget, OverBudget
from skillnote.format.errors import FormatError, Message, printable
from skillnote.format.find import FoundSkill
from skillnote.format.limits import KIB
from skillnote.format.paths import SKILL_MD, check_path, compose_unicode
from skillnote.format.tree import CHUNK_BYTES, Node, NodeKind

_GZIP = b"\x1f\x8b"
_MAX_LEVELS = 128
_MAX_HEADER_BYTES = 32 * KIB
_MAX_HEADER_SECONDS = 20
_MAX_GLOBAL_FIELDS = 32
_TAR_ERRORS = (
    tarfile.TarError,
    gzip.BadGzipFile,
    zlib.error,
    EOFError,
    ValueError,
    IndexError,
    OverflowError,
    RecursionError,
    OverBudget,
)

INDEX_PATHS = ("/.well-known/agent-skills/index.json", "/.well-known/skills/index.json")
_INDEX_SCHEMA = "https://schemas.agentskills.io/discovery/0.2.0/schema.json"


def is_archive(content: FileRange) -> bool:
    return content.read(max_bytes=4).startswith((b"PK\x03\x04", b"PK\x05\x06", _GZIP))


def list_archive_skills(
    session: FetchSession, content: FileRange, subpath: str, stem: str, entries: PluginEntries | None = None
) -> SkillListing:
    """List the skills in an archive. Raise FormatError if it cannot be read at all."""
    messages: tuple[Message, ...] = ()
    if content.read(max_bytes=2) == _GZIP:
        root = _read_tar(session, content)
    else:
        archive = read_archive(content.open(), settings.LIMITS)
        root, messages = archive.root, archive.messages
    if session.plugins and entries is None:
        entries = entries_in_archive(root, subpath)
    result = list_skills(root, subpath, "", entries, session.plugins)
    for index, item in enumerate(result.items):
        found = replace(item.found, messages=messages + item.found.messages, file_stem=stem)
        result.items[index] = replace(item, found=found)
    files = (file for item in result.items if not item.nested_in for file in item.found.files)
    session.count("unpacked", sum(file.size for file in files))
    return result


def has_checksums(index: dict[str, Any]) -> bool:
    return index.get("$schema") == _INDEX_SCHEMA


def list_index_skills(session: FetchSession, index: dict[str, Any], url: httpx2.URL) -> SkillListing:
    if "$schema" in index and not has_checksums(index):
        raise UnsupportedSource("The discovery index is of a version that is not known here; 0.1 and 0.2 are.")
    check_limit("import_skills", len(index["skills"]), "The index lists too many skills")
    result, used_names = SkillListing(), set()
    for number, entry in enumerate(index["skills"], 1):
        name = entry.get("name") if isinstance(entry, dict) else None
        path = printable(name[:200]) if name and isinstance(name, str) else f"entry {number}"
        try:
            if path != name or path in used_names:
                path = f"entry {number}"
                raise FormatError("the entry has no name, or has the name of an earlier entry")
            used_names.add(path)
            result.items += (_download_entry if has_checksums(index) else _download_listed_files)(session, entry, url)
        except (FormatError, Refusal) as error:
            result.items.append(FetchedSkill.unreachable(path, error))
    return result


def with_path_prefix(item: FetchedSkill, name: str, separator: str) -> FetchedSkill:
    """Return `item` with its path prefixed by the name of the index entry or plugin that it came from."""
    path, outer = (name if path == "." else f"{name}{separator}{path}" for path in (item.found.path, item.nested_in))
    return replace(item, found=replace(item.found, path=path), nested_in=item.nested_in and outer)


def _download_entry(session: FetchSession, entry: dict[str, Any], base: httpx2.URL) -> list[FetchedSkill]:
    name, kind, digest = entry["name"], entry.get("type"), entry.get("digest")
    if kind not in ("skill-md", "archive") or not isinstance(entry.get("url"), str) or not isinstance(digest, str):
        raise FormatError("the entry needs a url, a digest, and the type skill-md or archive")
    content, _ = session.download(_join_url(base, entry["url"]))
    file = content.as_file(SKILL_MD)
    if digest.lower() != f"sha256:{file.sha256}":
        raise FormatError("what was downloaded does not have the digest that the index gives")
    if kind == "skill-md":
        return [FetchedSkill(FoundSkill(name, (file,), folder=name))]
    items = list_archive_skills(session, content, "", name).items
    if not items:
        raise FormatError(f"its archive holds no {SKILL_MD}")
    return [with_path_prefix(item, name, "/") for item in items]


def _download_listed_files(session: FetchSession, entry: dict[str, Any], base: httpx2.URL) -> list[FetchedSkill]:
    name, paths = entry["name"], entry.get("files")
    if not isinstance(paths, list) or not all(isinstance(path, str) for path in paths):
        raise FormatError("the entry needs a list of files")
    settings.LIMITS.check("skill_files", len(paths), "the skill has too many files")
    files = []
    for path in paths:
        check_path(f"{name}/{path}", settings.LIMITS)
        content, _ = session.download(_join_url(base, quote(f"{name}/{path}")))
        files.append(content.as_file(compose_unicode(path)))
    return [FetchedSkill(FoundSkill(name, tuple(files), folder=name))]


def _join_url(base: httpx2.URL, url: str) -> str:
    try:
        return str(base.join(url))
    except (httpx2.InvalidURL, ValueError) as error:
        raise FormatError("the entry's URL is not valid") from error


class _TarNode(Node):
    def __init__(self, member: tarfile.TarInfo | None = None, content: FileRange | None = None) -> None:
        self._member, self._content = member, content
        self._children: dict[str, Node] = {}
        self.kind = NodeKind.FOLDER
        if member:
            is_plain = member.isfile() and not member.issparse()
            self.kind = NodeKind.FILE if is_plain else NodeKind.LINK if member.issym() else NodeKind.SPECIAL
            self.size, self.executable = member.size, bool(member.mode & stat.S_IXUSR)

    def children(self) -> dict[str, Node]:
        return self._children

    def chunks(self) -> Iterator[bytes]:
        return self._content.chunks() if self._content else iter(())

    def link_target(self) -> str:
        return self._member.linkname if self._member else ""


class _HeaderGuard:
    """Limits tarfile, which reads each header whole, whatever its stated size, and parses some in quadratic time."""

    def __init__(self, source: IO[bytes]) -> None:
        self._source, self.tell = source, source.tell
        self._budget = Budget(_MAX_HEADER_SECONDS)
        self._total_bytes = self.member_bytes = 0

    def seek(self, offset: int) -> int:
        if offset < 0:
            raise tarfile.ReadError
        return self._source.seek(offset)

    def read(self, size: int) -> bytes:
        self._budget.check()
        self._total_bytes, self.member_bytes = self._total_bytes + size, self.member_bytes + size
        if size < 0 or self.member_bytes > _MAX_HEADER_BYTES:
            raise tarfile.ReadError
        settings.LIMITS.check("zip_index_bytes", self._total_bytes, "the archive has too many entries")
        return self._source.read(size)


def _read_tar(session: FetchSession, packed: FileRange) -> Node:
    root = _TarNode()
    try:
        content = session.store(_gunzip(packed))
        headers: Any = _HeaderGuard(content.open())
        with tarfile.open(fileobj=headers, mode="r:") as archive:
            for count, member in enumerate(archive):
                headers.member_bytes = 0
                settings.LIMITS.check("skill_files", count, "the archive has too many files")
                if member.size < 0 or member.offset_data + member.size > content.size:
                    raise tarfile.ReadError
                if len(archive.pax_headers) > _MAX_GLOBAL_FIELDS:  # tarfile copies them to every member.
                    raise tarfile.ReadError
                if not member.isdir():
                    file_range = FileRange(content.file, content.start + member.offset_data, member.size)
                    _insert_member(root, member.name, _TarNode(member, file_range))
    except _TAR_ERRORS as error:
        raise FormatError("not a gzipped tar archive, or a damaged one") from error
    return root


def _gunzip(packed: FileRange) -> Iterator[bytes]:
    with gzip.open(packed.open()) as stream:
        while chunk := stream.read(CHUNK_BYTES):
            settings.LIMITS.check("skill_bytes", stream.tell(), "the archive unpacks too large")
            yield chunk


def _insert_member(root: Node, name: str, node: Node) -> None:
    parts = [part for part in name.split("/") if part not in ("", ".")]
    if not parts or ".." in parts or name.startswith("/") or len(parts) > _MAX_LEVELS:
        raise FormatError("the path escapes the archive, or has too many levels", name[:300])
    folder = root
    for part in parts[:-1]:
        folder = folder.children().setdefault(part, _TarNode())
        if folder.kind is not NodeKind.FOLDER:
            raise FormatError(f"the archive puts this inside {part}, which is a file or symlink", name)
    if folder.children().setdefault(parts[-1], node) is not node:
        raise FormatError("the archive uses this path twice", name)
