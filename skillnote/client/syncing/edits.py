"""Local edits of synced skills, set against the revision that each was synced from."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from skillnote.client.console import CommandError
from skillnote.client.project import HOME, Project, nearest_root, read_project
from skillnote.client.server import Server
from skillnote.client.syncing.folders import is_real_folder, is_unedited, with_lf, without_by_products
from skillnote.client.syncing.manifest import downloaded, fetch_exactly
from skillnote.client.syncing.receipt import load_receipt
from skillnote.client.syncing.state import Copy, load_state
from skillnote.format.tree import File


def edited_copies(project: Project) -> list[tuple[str, Copy]]:
    """Each with its path in the project."""
    held = [(f"{folder}/{name}", copy) for folder, name, copy in load_state(project).copies()]
    return [
        (path, copy)
        for path, copy in held
        if is_real_folder(project.root / path) and not is_unedited(project.root / path, copy)
    ]


class SyncedFolders:
    """Finds the record of any folder that was synced from one server, in whichever project it is."""

    def __init__(self, server: Server) -> None:
        self._address = server.address
        self._by_root: dict[Path, dict[Path, Copy]] = {}

    def copy_at(self, path: str) -> Copy | None:
        folder = Path(path).absolute()
        root = nearest_root(folder.parent) or nearest_root(Path.home())
        if root and root not in self._by_root:
            self._by_root[root] = self._copies_in(root)
        return self._by_root[root].get(folder.resolve()) if root else None

    def _copies_in(self, root: Path) -> dict[Path, Copy]:
        if not (root / HOME).is_dir():
            return {}
        project = read_project(root)
        receipt = load_receipt(project)
        if receipt and receipt.server != self._address:
            return {}
        return {(project.root / folder).resolve() / name: copy for folder, name, copy in load_state(project).copies()}


@contextmanager
def base_files(server: Server, name: str, copy: Copy) -> Iterator[list[File]]:
    served = fetch_exactly(server, {name: (copy.id, copy.digest)}).skills
    if name not in served:
        raise CommandError(f"the version of {name} that was synced is no longer served; sync again", "NOT_SERVED")
    with downloaded(server, served[name], server.limits()) as files:
        yield files


def as_edited(files: Iterable[File], base: Iterable[File]) -> list[File]:
    """`files` without what only this machine did to them: CRLF from a checkout, and what running a skill leaves."""
    files, before = list(files), {file.path: file for file in base}
    kept = {file.path for file in without_by_products(files)} | set(before)
    return [_as_edited(file, before.get(file.path)) for file in files if file.path in kept]


def _as_edited(file: File, before: File | None) -> File:
    if before is None or file.sha256 == before.sha256:
        return file
    plain, plain_before = with_lf(file), with_lf(before)
    if plain.sha256 == plain_before.sha256:
        return File.from_bytes(file.path, before.read(), file.executable)
    return plain if plain_before.sha256 == before.sha256 else file
