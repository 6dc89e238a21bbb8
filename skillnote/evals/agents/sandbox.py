"""Works out what the skill's code must not read, and confines a suite's script, which runs outside any agent."""

import json
import os
import shutil
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from skillnote.evals.agents.process import Finished, run_process
from skillnote.evals.agents.workspace import Workspace
from skillnote.evals.errors import NoAgent
from skillnote.evals.suite import INTERPRETERS

# A folder with one of these names needs what is beside it, such as `lib`.
_PROGRAM_FOLDERS = ("bin", ".bin", "sbin", "shims")
_SOCKET_FOLDERS = (Path("/tmp"), Path("/run"))


def hidden_paths(private: Iterable[Path], workspace: Workspace) -> list[Path]:
    """Return paths that cover the `private` ones, except for the workspace and the programs on the PATH.

    None lies inside another, since Codex cannot hide a folder inside an exception to a hidden one.
    """
    needed = {workspace.root, *_program_folders()}
    tops = {Path(os.path.realpath(path)) for path in private} - {Path("/")}
    covering = {path for top in tops if top.exists() for path in _cover(top, _inside(needed, top))}
    return sorted(path for path in covering if covering.isdisjoint(path.parents))


def _cover(path: Path, needed: set[Path]) -> Iterator[Path]:
    if path in needed or path.is_symlink():
        return
    if not _inside(needed, path):
        yield path
        return
    for child in path.iterdir():
        yield from _cover(child, needed)


def _inside(paths: Iterable[Path], folder: Path) -> set[Path]:
    return {path for path in paths if folder in path.parents}


def _program_folders() -> set[Path]:
    folders = {Path(os.path.realpath(entry)) for entry in os.get_exec_path() if os.path.isabs(entry)}
    # These are often links to an installation elsewhere, as in a virtual environment.
    programs = filter(None, map(shutil.which, (*INTERPRETERS.values(), "claude", "codex")))
    folders |= {Path(program).resolve().parent for program in programs}
    existing = set(filter(os.path.isdir, folders))
    return existing | {folder.parent for folder in existing if folder.name in _PROGRAM_FOLDERS}


def require_sandbox(workspace: Workspace) -> None:
    """Where no sandbox can start, every command would fail in every arm, and the arms would seem to be alike."""
    if sys.platform not in ("linux", "darwin"):
        raise NoAgent("An eval in an agent needs the sandbox of Linux or macOS. On Windows, run it in WSL 2.")
    if sys.platform == "linux" and not shutil.which("bwrap"):
        raise NoAgent("The sandbox needs bubblewrap, and bwrap is not on the PATH. Install it.")
    tried = run_confined(["true"], workspace, [], 60)
    if tried.exit_code != 0:
        raise NoAgent(f"No sandbox can start here, as in a container without user namespaces: {tried.last_words}")


def run_confined(
    command: Sequence[str], workspace: Workspace, hidden: Sequence[Path], seconds: float, given: str = ""
) -> Finished:
    """Run `command` in the project. It has no network, writes only in the workspace, and cannot read `hidden`."""
    confine = _seatbelt if sys.platform == "darwin" else _bubblewrap
    confined = [*confine(workspace, [*hidden, workspace.settings]), *command]
    return run_process(confined, workspace.project, workspace.environment(), seconds, given)


def _bubblewrap(workspace: Workspace, hidden: Sequence[Path]) -> list[str]:
    options: list[str | Path] = ["--unshare-all", "--die-with-parent", "--cap-drop", "ALL"]
    options += ["--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc"]
    # Through a socket, such as Docker's, a script could have a command run outside.
    for folder in filter(Path.is_dir, _SOCKET_FOLDERS):
        options += ["--tmpfs", folder]
        for programs in sorted(_inside(_program_folders(), folder)):
            options += ["--ro-bind", programs, programs]
    options += ["--ro-bind", workspace.root, workspace.root]
    for path in hidden:
        options += ["--tmpfs", path] if path.is_dir() else ["--ro-bind", os.devnull, path]
    for folder in (workspace.project, workspace.scratch):
        options += ["--bind", folder, folder]
    return ["bwrap", *map(str, options), "--"]


def _seatbelt(workspace: Workspace, hidden: Sequence[Path]) -> list[str]:
    def under(paths: Iterable[Path]) -> str:
        return " ".join(f"(subpath {json.dumps(str(path), ensure_ascii=False)})" for path in paths)

    writable = under([workspace.project, workspace.scratch, Path("/dev")])
    rules = "(version 1) (allow default) (deny network* mach-lookup appleevent-send file-write*)"
    return ["sandbox-exec", "-p", f"{rules} (allow file-write* {writable}) (deny file-read* {under(hidden)})"]
