"""Compares skill folders on disk with the versions on the server.

`push` and `diff` use it to find local edits. Sync uses it to adopt a folder that it did not write, if the folder holds
an approved version apart from line endings.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from skillnote.client.console import CommandError
from skillnote.client.discovery import find_visible_projects
from skillnote.client.project import DATA_FOLDER, Project, nearest_root, project_without_config
from skillnote.client.server import Server
from skillnote.client.sync.downloads import download_skill
from skillnote.client.sync.folders import (
    folder_digests,
    has_content,
    is_under,
    is_unedited,
    matches_record,
    plain_digest,
    real_path,
)
from skillnote.client.sync.last_sync import load_last_sync
from skillnote.client.sync.locations import find_locations
from skillnote.client.sync.lockfile import LockEntry
from skillnote.client.sync.manifest import ManifestEntry, fetch_by_digest, optional_int, parse_digest
from skillnote.client.sync.state import UNCONFIRMED, InstalledCopy, load_state
from skillnote.format.errors import FormatError
from skillnote.format.paths import compose_unicode
from skillnote.format.portable import with_lf, without_by_products
from skillnote.format.tree import File


def edited_copies(project: Project) -> list[tuple[str, InstalledCopy]]:
    """Return the project-relative path and the record of each edited skill, once for each real folder."""
    installed = load_state(project).installed
    locations = (location for location in find_locations(project, installed) if has_content(location.path))
    copies = ((location, installed[location.folders[0]][location.name]) for location in locations)
    edited = ((location, copy) for location, copy in copies if not is_unedited(location.path, copy))
    return [(location.project_path, copy) for location, copy in edited]


class SyncedFolders:
    """Finds the record of any folder that was synced from one server, in whichever project it is."""

    def __init__(self, server: Server) -> None:
        self._address = server.address
        self._roots_here = find_visible_projects(Path.cwd()).roots
        self._by_root: dict[Path, dict[Path, InstalledCopy]] = {}

    def copy_at(self, path: str) -> InstalledCopy | None:
        folder = Path(path).absolute()
        # The folder may be a link's target, far from the project that synced it.
        for root in filter(None, [nearest_root(folder.parent), *self._roots_here]):
            if root not in self._by_root:
                self._by_root[root] = self._copies_in(root)
            if copy := self._by_root[root].get(real_path(folder)):
                return copy
        return None

    def _copies_in(self, root: Path) -> dict[Path, InstalledCopy]:
        if not (root / DATA_FOLDER).is_dir():
            return {}
        project = project_without_config(root)  # Another project's broken config must not stop a push.
        last_sync = load_last_sync(project)
        if last_sync and last_sync.server != self._address:
            return {}
        return {real_path(project.root / folder / name): copy for folder, name, copy in load_state(project).copies()}


@contextmanager
def base_files(server: Server, name: str, copy: InstalledCopy) -> Iterator[list[File]]:
    """Download the version that `copy` was synced from. Raise CommandError if the server no longer serves it."""
    entries = fetch_by_digest(server, {name: (copy.id, copy.digest)}).skills
    if name not in entries:
        raise CommandError(f"the version of {name} that was synced is no longer served; sync again", "NOT_SERVED")
    with download_skill(server, entries[name]) as files:
        yield files


def normalize_edits(files: Iterable[File], base: Iterable[File], copy: InstalledCopy | None = None) -> list[File]:
    """Return `files` without the changes that nobody meant: CRLF from a checkout, and by-products of running."""
    files, before = list(files), {file.path: file for file in base}
    carried = set(map(compose_unicode, copy.carried if copy else ()))
    kept = {file.path for file in without_by_products(files) if not is_under(file.path, carried)} | set(before)
    return [_normalize_line_endings(file, before.get(file.path)) for file in files if file.path in kept]


def _normalize_line_endings(file: File, before: File | None) -> File:
    if before is None or file.sha256 == before.sha256:
        return file
    plain, plain_before = with_lf(file), with_lf(before)
    if plain.sha256 == plain_before.sha256:
        return File.from_bytes(file.path, before.read(), file.executable)
    return plain if plain_before.sha256 == before.sha256 else file


def new_record(wanted: ManifestEntry, epoch: str | None, files: list[File] | None = None) -> InstalledCopy:
    copy = InstalledCopy(wanted.id, wanted.version, wanted.digest, epoch=epoch, release=wanted.release)
    copy.max_offline_seconds, copy.is_trial = wanted.max_offline_seconds, wanted.is_trial
    copy.is_plugin = wanted.is_plugin
    if files is not None:
        copy.executables, copy.plain_digest = [file.path for file in files if file.executable], plain_digest(files)
        copy.paths = [file.path for file in files]
    return copy


def identify_folder(
    server: Server, path: Path, wanted: ManifestEntry | None, epoch: str | None, locked: LockEntry | None
) -> InstalledCopy | None:
    """Return a record for a folder that sync did not write, if it holds a version that the server or lock knows."""
    digests = set(folder_digests(path)) if path.is_dir() else set()
    if not digests:
        return None
    if wanted:
        for copy in _approved_versions(server, wanted, epoch):
            if copy.digest in digests:
                return copy
        if current := match_current_version(server, path, wanted, epoch):
            return current
    if locked and locked.digest in digests:
        return InstalledCopy(locked.id, locked.version, locked.digest, epoch=UNCONFIRMED)
    return None


def match_current_version(
    server: Server, path: Path, wanted: ManifestEntry, epoch: str | None, carried: Sequence[str] = ()
) -> InstalledCopy | None:
    """Return a record of `wanted` if the folder holds that version."""
    if matches_record(path, copy := replace(new_record(wanted, epoch), carried=[*carried])):
        return copy
    # The digest does not match if the skill mixes line endings, or has scripts on Windows, so compare its files too.
    with suppress(CommandError, FormatError), download_skill(server, wanted) as files:
        if matches_record(path, copy := replace(new_record(wanted, epoch, files), carried=[*carried])):
            return copy
    return None


def fetch_missing_paths(server: Server, copy: InstalledCopy) -> bool:
    """Fetch `copy.paths`, which tell the version's files from left-out ones, if it is unset. Return whether it did."""
    if copy.paths is None:
        with suppress(CommandError, FormatError), base_files(server, copy.id, copy) as files:
            copy.paths = [file.path for file in files]
            return True
    return False


def _approved_versions(server: Server, wanted: ManifestEntry, epoch: str | None) -> Iterator[InstalledCopy]:
    current = new_record(wanted, epoch)
    yield current
    with suppress(CommandError, KeyError, TypeError, ValueError):
        for earlier in server.get(f"/v1/skills/{wanted.name}/content-versions"):
            number, digest = optional_int(earlier["version"]), parse_digest(earlier["digest"])
            yield replace(current, version=number, digest=digest, release=None, is_trial=False)
    for digest in wanted.withdrawn_digests:
        yield replace(current, version=None, digest=digest, release=None, is_trial=False)
