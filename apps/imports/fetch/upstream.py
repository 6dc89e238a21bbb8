"""Read the source at an address: a git repository, an archive, a discovery index, a marketplace or a single file."""

import posixpath
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any
from urllib.parse import unquote

from django.conf import settings

from apps.core.errors import Invalid, Refusal
from apps.imports.fetch import downloads
from apps.imports.fetch.address import Address, Via, parse_address, with_ref_and_folder
from apps.imports.fetch.errors import (
    FolderNotFound,
    UnsupportedSource,
    UpstreamInvalid,
    UpstreamNotFound,
    UpstreamPrivate,
    UpstreamTooLarge,
)
from apps.imports.fetch.git import RemoteRepository, translate_git_errors
from apps.imports.fetch.git_objects import GitNode
from apps.imports.fetch.listing import (
    FetchedSkill,
    SkillListing,
    get_node,
    list_skills,
)
from apps.imports.fetch.marketplace import (
    MARKETPLACE_PATHS,
    MAX_JSON_BYTES,
    find_marketplace,
    is_local,
    local_plugins,
    text_field,
)
from apps.imports.fetch.session import FetchSession, FileRange, check_limit
from skillnote.format.errors import FormatError, LimitError
from skillnote.format.find import find_in_file
from skillnote.format.left_behind import read_json_object
from skillnote.format.paths import is_skill_md
from skillnote.format.siblings import Siblings
from skillnote.format.tree import NodeKind

_MAX_WARNINGS = 100


@dataclass(frozen=True)
class Upstream:
    """Everything that one fetch found at a source."""

    address: Address  # Its `via`, `ref` and `subpath` have been resolved.
    sha: str  # This is the commit, or the SHA-256 of the download.
    kind: str
    items: list[FetchedSkill]
    warnings: list[str]
    manifest: dict[str, Any] | None = None
    sha_covers_all: bool = True  # This is False if parts of the source can change while `sha` stays the same.
    splits_plugins: bool = False  # See `SkillListing`.


class NotModified(Exception):
    """Raised when the source is still at `known_sha`, so that it need not be read."""


def read_upstream(
    session: FetchSession, commit: str = "", known_sha: str = "", folders: frozenset[str] = frozenset()
) -> Upstream:
    """Fetch the session's source, at `commit` if the host still has it, and otherwise at the address's ref.

    If the address's folder is gone, skills whose folder names are in `folders` are looked for in the whole repository.
    """
    address = session.address
    try:
        if address.via == Via.GIT:
            return _from_git(session, RemoteRepository(session, address), commit, known_sha, folders)
        if address.via == Via.DOWNLOAD:
            return _from_download(session, address, known_sha)
        return _from_unknown(session, commit)
    except LimitError as error:
        raise UpstreamTooLarge(f"The source cannot be read: {error}.") from error
    except FormatError as error:
        raise Invalid(f"The source cannot be read: {error}.", "UPSTREAM_INVALID") from error


def without_inner_skills(upstream: Upstream, followed_paths: Iterable[str]) -> Upstream:
    """Drop the skills inside whole plugins, except those that were imported on their own before and are followed."""
    folders = set(map(posixpath.basename, followed_paths))
    kept = (item for item in upstream.items if not item.is_in_plugin or posixpath.basename(item.path) in folders)
    return replace(upstream, items=list(kept))


def plugin_notes(items: Iterable[FetchedSkill]) -> list[str]:
    return list(dict.fromkeys(item.plugin_note for item in items if item.plugin_note))


def _from_unknown(session: FetchSession, commit: str) -> Upstream:
    address = session.address
    refusals: list[Refusal] = []
    try:
        repository = RemoteRepository(session, replace(address, via=Via.GIT))
    except (UpstreamNotFound, UpstreamPrivate, UpstreamInvalid, UpstreamTooLarge) as refusal:
        refusals.append(refusal)
    else:
        return _from_git(session, repository, commit, "", frozenset())
    for url in (address.url, *(address.url + path for path in downloads.INDEX_PATHS)):
        try:
            return _from_download(session, replace(address, via=Via.DOWNLOAD, url=url), "")
        except (UpstreamNotFound, UpstreamPrivate, UnsupportedSource) as refusal:
            refusals.append(refusal)
    # Raise the most informative error. "Not found" is the least, since at most one of the URLs could exist.
    kinds = (UpstreamPrivate, UpstreamTooLarge, UnsupportedSource, Refusal)
    raise next(error for kind in kinds for error in refusals if isinstance(error, kind))


def _from_git(
    session: FetchSession, repository: RemoteRepository, commit: str, known_sha: str, folders: frozenset[str]
) -> Upstream:
    if known_sha == repository.commit:
        raise NotModified
    root, address = repository.root(commit), repository.address
    with translate_git_errors(address.host):
        address = replace(address, subpath=_folder_to_import(address.subpath))
        try:
            top = get_node(root, address.subpath)
        except FolderNotFound:
            if not folders:
                raise
            listing = list_skills(root, "", address.repo, plugins=session.plugins)
            items = [item for item in listing.items if item.found.folder in folders]
            return _build_upstream(address, repository.commit, SkillListing(items, [f"{address.subpath} is gone"]))
        assert isinstance(top, GitNode)
        if top.kind is NodeKind.FILE:
            return _build_upstream(address, repository.commit, _list_single_file(session, top.content, address.subpath))
        if top.kind is NodeKind.LINK:
            raise FolderNotFound(f"{address.subpath} is a symlink, to {top.link_target()}; name that instead.")
        manifest = find_marketplace(top)
        plugin_entries = local_plugins(manifest, address.subpath) if isinstance(manifest, dict) else {}
        listing = list_skills(root, address.subpath, address.repo, plugin_entries, session.plugins)
    if isinstance(manifest, str):
        listing.warnings.append(manifest)
    if not isinstance(manifest, dict):
        return _build_upstream(address, repository.commit, listing)
    remote = _list_plugin_skills(session, manifest, has_own_files=True)
    # If the repository has no skill of its own, its first warning says so. Drop that if its plugins have skills.
    warnings = listing.warnings if listing.items or not remote.items else listing.warnings[1:]
    splits_plugins = listing.splits_plugins or remote.splits_plugins
    listing = SkillListing(listing.items + remote.items, warnings + remote.warnings, splits_plugins)
    return _marketplace_upstream(address, repository.commit, listing, manifest)


def _folder_to_import(subpath: str) -> str:
    """Return the folder to import. A path to a SKILL.md or a marketplace file means the folder that it describes."""
    for manifest in MARKETPLACE_PATHS:
        if f"/{subpath}".endswith(f"/{manifest}"):
            return subpath.removesuffix(manifest).rstrip("/")
    return posixpath.dirname(subpath) if is_skill_md(posixpath.basename(subpath)) else subpath


def _from_download(session: FetchSession, address: Address, known_sha: str) -> Upstream:
    query = session.credential.query
    content, url = session.download(f"{address.url}?{query}" if query else address.url)
    sha, name = content.sha256(), unquote(posixpath.basename(address.parts.path))
    if sha == known_sha:
        raise NotModified
    if downloads.is_archive(content):
        stem = posixpath.splitext(name)[0].removesuffix(".tar")
        return _build_upstream(address, sha, downloads.list_archive_skills(session, content, address.subpath, stem))
    document = _read_json(content)
    if address.subpath and document:
        raise FolderNotFound("An index or a marketplace file has no folders; choose its skills by name.")
    if isinstance(document.get("skills"), list):
        upstream = _build_upstream(address, sha, downloads.list_index_skills(session, document, url))
        return replace(upstream, kind="index", sha_covers_all=downloads.has_checksums(document))
    if isinstance(document.get("plugins"), list):
        return _marketplace_upstream(address, sha, _list_plugin_skills(session, document, False), document)
    if name.lower().endswith((".md", ".markdown")):
        return _build_upstream(address, sha, _list_single_file(session, content, name))
    raise UnsupportedSource(
        f"What {address.host} has there is not a git repository, a ZIP, a discovery index or a plugin marketplace."
    )


def _list_single_file(session: FetchSession, content: FileRange, path: str) -> SkillListing:
    if downloads.is_archive(content):
        return downloads.list_archive_skills(session, content, "", posixpath.splitext(posixpath.basename(path))[0])
    return SkillListing([FetchedSkill(found) for found in find_in_file(path, content.open(), settings.LIMITS)])


def _read_json(content: FileRange) -> dict[str, Any]:
    return read_json_object(content.chunks()) if content.size <= MAX_JSON_BYTES else {}


def _build_upstream(address: Address, sha: str, listing: SkillListing) -> Upstream:
    """Put nested skills last, so that a contested name goes to the same skill as it would in a push."""
    items, warnings = sorted(listing.items, key=lambda item: bool(item.nested_in)), listing.warnings
    siblings = Siblings(item.path for item in items if not item.found.is_plugin)
    items = [replace(item, siblings=siblings) for item in items]
    outermost = [item for item in items if not item.nested_in]
    check_limit("import_skills", len(outermost), "The source has too many skills")
    if len(warnings) > _MAX_WARNINGS:
        warnings = [*warnings[:_MAX_WARNINGS], f"and {len(warnings) - _MAX_WARNINGS} more warnings"]
    warnings = [*warnings, *plugin_notes(items)]
    kind = "single_skill" if len(outermost) == 1 else "skill_bundle"
    return Upstream(address, sha, kind, items, warnings, splits_plugins=listing.splits_plugins)


def _marketplace_upstream(address: Address, sha: str, listing: SkillListing, manifest: dict[str, Any]) -> Upstream:
    plugins = [plugin for plugin in manifest["plugins"] if isinstance(plugin, dict)]
    # Keep only names and descriptions, since the manifest's URLs and headers may hold secrets.
    described = [{key: text_field(plugin, key) for key in ("name", "description")} for plugin in plugins]
    summary = {"name": text_field(manifest, "name"), "plugins": described}
    are_local = all(is_local(plugin.get("source")) for plugin in plugins)
    upstream = _build_upstream(address, sha, listing)
    return replace(upstream, kind="marketplace", manifest=summary, sha_covers_all=are_local)


def _list_plugin_skills(session: FetchSession, manifest: dict[str, Any], has_own_files: bool) -> SkillListing:
    """List the skills of remote plugins. The caller searches all local files, since the manifest may omit some."""
    check_limit("import_skills", len(manifest["plugins"]), "The marketplace lists too many plugins")
    fetcher, result, used_names = _PluginFetcher(session), SkillListing(), set()
    for number, plugin in enumerate(manifest["plugins"], 1):
        plugin = plugin if isinstance(plugin, dict) else {}
        name, source = text_field(plugin, "name")[:200], plugin.get("source")
        name = name if name and name not in used_names else f"plugin {number}"
        used_names.add(name)
        if has_own_files and is_local(source):
            continue
        try:
            listing = fetcher.list_skills(source, plugin)
        except (Refusal, FormatError) as error:
            result.items.append(FetchedSkill.unreachable(f"{name}:", error))
        else:
            for item in listing.items:
                note = item.plugin_note and f"{name}: {item.plugin_note}"
                result.items.append(downloads.with_path_prefix(replace(item, plugin_note=note), f"{name}:", ""))
            result.warnings += (f"{name}: {warning}" for warning in listing.warnings)
            result.splits_plugins |= listing.splits_plugins
    return result


class _PluginFetcher:
    def __init__(self, session: FetchSession) -> None:
        self._session = session
        self._roots: dict[tuple[str, str], tuple[GitNode, str] | Refusal] = {}

    def list_skills(self, source: Any, entry: dict[str, Any]) -> SkillListing:
        if is_local(source):
            raise FormatError("its files are beside the marketplace; import the marketplace's repository instead")
        kind = text_field(source, "source")
        if kind not in ("github", "url", "git", "git-subdir", "archive"):
            raise FormatError(f"a plugin source of the kind {kind[:40] or 'given'} cannot be imported")
        text = text_field(source, "repo" if kind == "github" else "url")
        address, _ = parse_address(text)
        if kind == "archive":
            return self._archive(address, text, text_field(source, "sha256"), entry)
        ref = text_field(source, "sha") or text_field(source, "ref") or address.ref
        folder = text_field(source, "path") or address.subpath
        address = with_ref_and_folder(replace(address, via=Via.GIT), ref, folder)
        root, commit = self._root(address)
        plugin_entries = {address.subpath or ".": [entry]}
        with translate_git_errors(address.host):
            listing = list_skills(root, address.subpath, address.repo, plugin_entries, self._session.plugins)
        return _with_origin(listing, address.url, commit)

    def _root(self, address: Address) -> tuple[GitNode, str]:
        """Return a repository's tree and commit. They are cached, since many plugins are folders of one repository."""
        key = address.url, address.ref
        if key not in self._roots:
            try:
                repository = RemoteRepository(self._session, address)
                self._roots[key] = repository.root(), repository.commit
            except Refusal as refusal:
                self._roots[key] = refusal
        fetched = self._roots[key]
        if isinstance(fetched, Refusal):
            raise fetched.with_traceback(None)
        return fetched

    def _archive(self, address: Address, url: str, expected: str, entry: dict[str, Any]) -> SkillListing:
        content, _ = self._session.download(url)
        sha256 = content.sha256()
        if expected and expected.lower() != sha256:
            raise FormatError("what was downloaded does not have the SHA-256 that the marketplace gives")
        stem = posixpath.splitext(posixpath.basename(address.parts.path))[0]
        listing = downloads.list_archive_skills(self._session, content, "", stem, {".": [entry]})
        return _with_origin(listing, address.url, sha256)


def _with_origin(listing: SkillListing, url: str, sha: str) -> SkillListing:
    return replace(listing, items=[replace(item, url=url, sha=sha) for item in listing.items])
