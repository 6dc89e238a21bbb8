"""Makes git ignore each synced folder by name, so that a project's own skills beside them can still be committed."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Iterable, Sequence
from pathlib import Path

from skillnote.client.agents import AGENTS, PLUGIN_STORE
from skillnote.client.files import write_file
from skillnote.client.project import Project
from skillnote.client.sync.folders import real_path
from skillnote.client.sync.state import SyncState
from skillnote.format.repository import find_repository, read_regular_file

_START, _END = "# Synced by skillnote", "# End of what skillnote synced"
_GEMINI = "gemini-cli"
_GEMINI_IGNORE = ".geminiignore"


def ignore_synced_folders(project: Project, state: SyncState, agents: Sequence[str], derived: Sequence[Path]) -> None:
    """List the synced folders and the `derived` paths in git's exclude file, or with no git in `.gitignore`."""
    root, copies = real_path(project.root), state.copies() if project.ignores_skills else []
    real_folders = {folder: real_path(root / folder) for folder in state.installed}
    repository = find_repository(root)
    top = repository.top if repository else root
    paths = [real_folders[folder] / name for folder, name, _ in copies]
    patterns = [f"{pattern}/" for pattern in _patterns(top, paths)]
    patterns += _patterns(top, map(real_path, derived if project.ignores_skills else ()))
    held = {folder for folder, _, _ in copies}
    hidden = [AGENTS[_GEMINI].project_folder] if held & {AGENTS[_GEMINI].project_folder, PLUGIN_STORE} else []
    hidden += held & {PLUGIN_STORE}
    if not project.is_user_scope and _unignore_for_gemini(root, hidden, _GEMINI in agents):
        patterns += _patterns(top, [root / _GEMINI_IGNORE])
    if repository:
        label = f" in {repository.git_folder.name}:{root.relative_to(top).as_posix()!a}"
        write_block(repository.common_folder / "info" / "exclude", label, patterns)
    if not project.is_user_scope:
        write_block(root / ".gitignore", "", [] if repository else patterns)


def _unignore_for_gemini(root: Path, hidden: list[str], is_named: bool) -> bool:
    """Keep `.geminiignore` up to date, and return whether that file holds only our lines.

    Gemini CLI reads no file that git ignores, unless `.geminiignore` overrides that. The lines name no skill, so a
    committed file changes only once.
    """
    path, folders = root / _GEMINI_IGNORE, [root / folder for folder in hidden]
    before, is_ours = read_regular_file(path), has_only_our_lines(path)
    if hidden and (is_named or (is_ours and (before or shutil.which(AGENTS[_GEMINI].program)))):
        write_block(path, "", [f"!{pattern}/*/" for pattern in _patterns(root, [*folders, *map(real_path, folders)])])
        return is_ours
    if is_ours:
        write_block(path, "", [])
    return False


def is_tracked(path: Path) -> bool:
    repository = find_repository(path.parent)
    return repository is not None and repository.tracks(os.fsencode(path.relative_to(repository.top).as_posix()))


def has_only_our_lines(path: Path) -> bool:
    return not (is_tracked(path) or path.is_symlink() or _block_pattern("").sub(b"", read_regular_file(path)))


def _patterns(top: Path, paths: Iterable[Path]) -> list[str]:
    inside = (path.relative_to(top).as_posix() for path in paths if path.is_relative_to(top))
    return sorted({"/" + re.sub(r"([\\*?\[])", r"\\\1", path).replace("\n", "?") for path in inside})


def _block_pattern(label: str) -> re.Pattern[bytes]:
    return re.compile(rf"(?ms)^{re.escape(_START + label)}\r?\n.*?^{_END}\r?$\n?".encode())


def write_block(path: Path, label: str, new_lines: list[str]) -> None:
    """Replace our lines in the file, and leave the others as they are."""
    before = read_regular_file(path)
    ours = _block_pattern(label).search(before)
    lines = [(_START + label).encode(), *map(os.fsencode, new_lines), _END.encode(), b""]
    block = b"\n".join(lines) if new_lines else b""
    if ours and ours[0].splitlines() == block.splitlines():  # Git may have checked the file out with CRLF.
        return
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
