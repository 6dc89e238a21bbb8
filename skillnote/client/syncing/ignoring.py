"""Keep synced folders out of git, by name, so that a project's own skills beside them can still be committed."""

from __future__ import annotations

import os
import re
from pathlib import Path

from skillnote.client.files import write_file
from skillnote.client.project import Project
from skillnote.client.syncing.state import State


def ignore_synced_folders(project: Project, state: State) -> None:
    """In the repository's own exclude file, which changes nothing that is committed. Until there is a repository,
    in `.gitignore`."""
    root, copies = project.root.resolve(), state.copies() if project.ignores_skills else []
    places = {folder: (root / folder).resolve() for folder in state.installed}
    paths = [places[folder] / name for folder, name, _ in copies]
    top, git_folder = _repository_of(root)
    if top and git_folder:
        shared = git_folder / "commondir"  # A worktree's pointer to what it shares with the others.
        common = git_folder / os.fsdecode(shared.read_bytes()).strip() if shared.is_file() else git_folder
        label = f" in {git_folder.name}:{root.relative_to(top).as_posix()!a}"
        _write_block(common / "info" / "exclude", label, _patterns(top, paths))
    if not project.is_user_scope:
        _write_block(root / ".gitignore", "", [] if git_folder else _patterns(root, paths))


def _repository_of(root: Path) -> tuple[Path | None, Path | None]:
    for top in (root, *root.parents):
        git_folder = top / ".git"
        if git_folder.is_file():
            git_folder = top / os.fsdecode(git_folder.read_bytes()).removeprefix("gitdir:").strip()
        if (git_folder / "HEAD").is_file():
            return top, git_folder
    return None, None


def _patterns(top: Path, paths: list[Path]) -> list[str]:
    inside = (path.relative_to(top).as_posix() for path in paths if path.is_relative_to(top))
    return sorted({"/" + re.sub(r"([\\*?\[])", r"\\\1", path).replace("\n", "?") + "/" for path in inside})


def _write_block(path: Path, label: str, patterns: list[str]) -> None:
    """Replace our lines in the file, and leave the others as they are."""
    start, end = f"# Synced by skillnote{label}".encode(), b"# End of what skillnote synced"
    before = path.read_bytes() if path.is_file() and not path.is_symlink() else b""
    ours = re.search(rb"(?ms)^%s\r?\n.*?^%s\r?$\n?" % (re.escape(start), end), before)
    block = b"\n".join([start, *map(os.fsencode, patterns), end, b""]) if patterns else b""
    if ours:
        after = before[: ours.start()] + block + before[ours.end() :]
    else:
        after = before + (b"\n" if block and before and not before.endswith(b"\n") else b"") + block
    if after == before or path.is_symlink():  # Git does not read an ignore file that is a symlink.
        return
    if after:
        path.parent.mkdir(exist_ok=True)
        write_file(path, after)
    else:
        path.unlink()
