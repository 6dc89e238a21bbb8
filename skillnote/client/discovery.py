"""Finds the projects whose skills an agent can load from a folder.

Those are the projects above and below the folder, the user's, and any that share a skills folder with them through a
link or a mount. Each sync records its folders in the user's config folder so that they can be found.
"""

from __future__ import annotations

import json
import os
from collections.abc import Hashable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from skillnote.client.console import CommandError
from skillnote.client.files import config_folder, file_lock, private_folder, write_file
from skillnote.client.project import (
    CONFIG_FILE,
    DATA_FOLDER,
    Project,
    is_project,
    is_user_scope,
    nearest_root,
    project_without_config,
    read_project,
)
from skillnote.client.stalls import map_unless_stalled

CLAUDE_SKILLS = ".claude/skills"
_SKILLS_FOLDERS = (CLAUDE_SKILLS, ".agents/skills")
_GIT_SECONDS = 20
_DISK_SECONDS = 1

_FOLDERS_FILE = "folders.json"  # This maps each project's root to the real folders that hold its skills.
# This maps each project's root to the real paths and digests of its skills that lie outside it.
_EXTERNAL_FILE = "outside.json"


class VisibleProjects(NamedTuple):
    start: Path
    projects: list[Project]  # The nearest comes first, then the user's, then those below `start`.
    broken: dict[Path, str]  # This maps the root of each project whose config cannot be used to the error.

    @property
    def roots(self) -> list[Path]:
        return [*(project.root for project in self.projects), *self.broken]

    def with_broken(self) -> list[Project]:
        """Return all projects, with stand-ins for the broken ones. Use them to read records, never to sync."""
        return [*self.projects, *map(project_without_config, self.broken)]


def find_visible_projects(start: Path, agent: str | None = None, ask_git: bool = False) -> VisibleProjects:
    """Return the projects that `agent`, or any agent, can load in `start`. `ask_git` is too slow for a hook."""
    folders = [*enclosing_folders(start), Path.home()]
    roots = [nearest_root(start), *folders, main_checkout(start, CLAUDE_SKILLS)]
    # A skills folder may be a link into another project, or be one that another project syncs into.
    skills_folders = [folder / kind for folder in folders for kind in _SKILLS_FOLDERS]
    roots += [nearest_root(folder.resolve()) for folder in skills_folders if folder.is_dir()]
    roots += [other for folder in folders if (folder / DATA_FOLDER).is_dir() for other in roots_sharing_with(folder)]
    if agent in (None, "claude-code"):
        roots += roots_below(start, ask_git)
    visible, seen = VisibleProjects(start, [], {}), set()
    for root in roots:
        if root and is_project(root) and (real_root := root.resolve()) not in seen:
            seen.add(real_root)
            try:
                visible.projects.append(read_project(root))
            except (CommandError, OSError) as error:
                visible.broken[root] = str(error)
    visible.projects.sort(key=lambda project: 1 if project.is_user_scope else 2 * (start in project.root.parents))
    return visible


def projects_for_command(project: Project) -> VisibleProjects:
    """Return the projects that `sync` and `status` cover, `project` first. User scope covers only itself."""
    visible = find_visible_projects(Path.cwd(), ask_git=not project.is_user_scope)
    if project.is_user_scope:
        return VisibleProjects(visible.start, [project], {})
    return visible._replace(projects=[project, *(other for other in visible.projects if other.root != project.root)])


def repository_top(start: Path) -> Path | None:
    return next((folder for folder in (start, *start.parents) if os.path.exists(folder / ".git")), None)


def enclosing_folders(start: Path) -> list[Path]:
    """Return the folders that agents search, from `start` up to its repository's top, stopping short of the home."""
    top, home, folders = repository_top(start), Path.home().resolve(), []
    for folder in (start, *start.parents):
        if folder.resolve() == home:
            break
        folders.append(folder)
        if folder == top:
            break
    return folders


def main_checkout(start: Path, folder: str | None = None) -> Path | None:
    """Return the main checkout if `start` is in a git worktree, unless that has `folder`, for Claude Code to read."""
    top = repository_top(start)
    if top is None or not (top / ".git").is_file() or (folder and (top / folder).is_dir()):
        return None
    try:
        git_folder = top / os.fsdecode((top / ".git").read_bytes()).removeprefix("gitdir:").strip()
        return (git_folder / os.fsdecode((git_folder / "commondir").read_bytes()).strip()).resolve().parent
    except (OSError, ValueError):  # A submodule has no `commondir`.
        return None


def roots_below(start: Path, ask_git: bool = False) -> list[Path]:
    """Return the synced projects below `start`. Claude Code loads their skills when it opens a file in one."""
    prefix = os.path.join(start.resolve(), "")
    roots = {start / root[len(prefix) :] for root in _load_skills_folders() if root.startswith(prefix)}
    if ask_git:
        roots.update(root for root in _roots_in_git(start) if (root / DATA_FOLDER).is_dir())
    return sorted(root for root in roots if (root / CLAUDE_SKILLS).is_dir() and not is_user_scope(root))


def _roots_in_git(start: Path) -> list[Path]:
    """Return the projects that git tracks below `start`. They may have been synced from a container's home."""
    import subprocess

    command = ["git", "-c", "core.fsmonitor=false", "ls-files", "-z", "--", f"*/{CONFIG_FILE}"]
    with suppress(OSError, subprocess.TimeoutExpired):
        listed = subprocess.run(command, cwd=start, capture_output=True, timeout=_GIT_SECONDS).stdout
        return [(start / os.fsdecode(path)).parent for path in listed.split(b"\0") if path]
    return []


def folder_identity(folder: str | Path) -> Hashable:
    """Return a value that is equal for all paths that lead to the same folder."""
    try:
        status = os.stat(folder)
    except OSError:
        return os.path.realpath(folder)
    return (status.st_dev, status.st_ino) if status.st_ino else os.path.realpath(folder)


def roots_sharing_with(root: Path) -> list[Path]:
    """Return the other projects that sync into one of this project's folders. An agent here loads their skills too."""
    known = _load_skills_folders()
    ours, own_identity = set(map(folder_identity, known.get(os.path.realpath(root), ()))), folder_identity(root)

    def is_sharing(other: str) -> bool:
        has_our_folder = not ours.isdisjoint(map(folder_identity, known[other]))
        return has_our_folder and folder_identity(other) != own_identity and is_project(Path(other))

    return [Path(other) for other, shares in map_unless_stalled(is_sharing, known, _DISK_SECONDS).items() if shares]


def synced_roots() -> list[Path]:
    """Return the roots of the projects that have synced on this machine. Some may since have been deleted."""
    return list(map(Path, _load_skills_folders()))


def record_skills_folders(root: Path, folders: Iterable[Path]) -> None:
    key, listed = os.path.realpath(root), sorted(set(map(str, folders)))
    if _load_skills_folders().get(key) != listed:
        # A container may have no home to write in, and then has no other project either.
        with suppress(OSError), file_lock(private_folder() / "folders.lock"):
            known = _load_skills_folders()
            has_records = map_unless_stalled(lambda other: Path(other, DATA_FOLDER).is_dir(), known, _DISK_SECONDS)
            known = {other: paths for other, paths in known.items() if has_records.get(other, True)}
            # The paths are written as their own bytes, because the next reader may have another locale.
            text = json.dumps({**known, key: listed}, indent=2, ensure_ascii=False)
            write_file(config_folder() / _FOLDERS_FILE, os.fsencode(text))


def record_external_copies(root: Path, digests: dict[str, str]) -> None:
    """Record the skills that a project synced through a link. They outlive the project and its own records."""
    key = os.path.realpath(root)
    outside = {path: digest for path, digest in digests.items() if not path.startswith(os.path.join(key, ""))}
    if _load_external_copies().get(key, {}) != outside:
        with suppress(OSError), file_lock(private_folder() / "folders.lock"):
            known = {**_load_external_copies(), key: outside}
            known = {other: copies for other, copies in known.items() if any(map(os.path.isdir, copies))}
            write_file(config_folder() / _EXTERNAL_FILE, os.fsencode(json.dumps(known, indent=2, ensure_ascii=False)))


def orphaned_copies() -> dict[str, str]:
    """Return the real paths and digests of the skills that deleted projects synced into other folders."""
    known = _load_external_copies()
    exists = map_unless_stalled(lambda root: is_project(Path(root)), known, _DISK_SECONDS)
    owned = {path for root, copies in known.items() if exists.get(root, True) for path in copies}
    return {path: digest for copies in known.values() for path, digest in copies.items() if path not in owned}


def _load_external_copies() -> dict[str, dict[str, str]]:
    try:
        stored = json.loads(os.fsdecode((config_folder() / _EXTERNAL_FILE).read_bytes()))
        return {root: dict(copies) for root, copies in stored.items()}
    except (AttributeError, OSError, TypeError, ValueError):
        return {}


def _load_skills_folders() -> dict[str, list[str]]:
    """Read the record of folders. An unreadable one counts as empty, because each sync writes its entry again."""
    try:
        stored = json.loads(os.fsdecode((config_folder() / _FOLDERS_FILE).read_bytes()))
        return {root: list(map(str, folders)) for root, folders in stored.items()}
    except (AttributeError, OSError, TypeError, ValueError):
        return {}
