"""The temporary folders of one attempt."""

import json
import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from skillnote.evals.attempts import SkillUnderTest
from skillnote.evals.errors import SuiteError
from skillnote.format.paths import SKILL_MD, to_disk
from skillnote.format.tree import File

# An agent takes its settings from these, so an input there could loosen its sandbox.
_SETTINGS_NAMES = (".claude", ".codex", ".agents", ".mcp.json")
_UNCONFINED_PARTS = ("plugin.json", "hooks", "hooks.json", "mcp.json", "monitors", "settings.json", "workflows")
_PLAIN_VARIABLES = ("PATH", "LANG", "LC_ALL", "LC_CTYPE", "TZ", "USER", "LOGNAME", "SHELL")


@dataclass(frozen=True)
class Workspace:
    root: Path

    @property
    def project(self) -> Path:
        """The folder in which the agent works."""
        return self.root / "project"

    @property
    def scratch(self) -> Path:
        """The home and the temporary folder of the commands that it runs."""
        return self.root / "tmp"

    @property
    def settings(self) -> Path:
        """The agent's own settings, which no command can write."""
        return self.root / "settings"

    @property
    def checks(self) -> Path:
        """The suite's scripts, which are written only after the agent has ended."""
        return self.root / "checks"

    def environment(self) -> dict[str, str]:
        """Return all that the skill's code inherits. It is a short list, as any other variable may hold a secret."""
        inherited = {name: os.environ[name] for name in _PLAIN_VARIABLES if name in os.environ}
        return {**inherited, "HOME": str(self.scratch), "TMPDIR": str(self.scratch)}

    def add_inputs(self, files: Iterable[File]) -> None:
        for file in files:
            if file.path.partition("/")[0].lower() in _SETTINGS_NAMES:
                raise SuiteError(f"The input {file.path} would change the agent's settings. Move it under evals/.")
            _write(self.project, file)

    def add_skill(self, folder: str, skill: SkillUnderTest) -> None:
        """Leave out every suite, and the parts of a plugin that an agent would run outside its sandbox."""
        suites = tuple(f"{path.lower().removesuffix('skill.md')}evals/" for path in skill.skill_paths.values())
        for path, file in skill.readable.items():
            top = path.partition("/")[0].lower()
            is_unconfined = skill.is_plugin and (top.startswith(".") or top in _UNCONFINED_PARTS)
            if not (path.lower().startswith(suites) or is_unconfined):
                _write(self.project / folder, file)

    def add_neighbour(self, skills_folder: str, name: str, description: str) -> None:
        """Add a skill for a trigger to compete with. It is only a description, so none of its code runs."""
        text = f"---\nname: {json.dumps(name)}\ndescription: {json.dumps(description, ensure_ascii=False)}\n---\n"
        _write(self.project / skills_folder / name, File.from_bytes(SKILL_MD, f"{text}{description}\n".encode()))

    def find(self, path: str) -> Path | None:
        """Return what the agent left at `path`. A link that leads out of its folder counts as nothing."""
        found = Path(os.path.realpath(self.project / to_disk(path)))
        return found if found.is_relative_to(self.project) and os.path.exists(found) else None


@contextmanager
def new_workspace() -> Iterator[Workspace]:
    with tempfile.TemporaryDirectory(prefix="skillnote-", ignore_cleanup_errors=True) as root:
        workspace = Workspace(Path(root).resolve())
        for folder in (workspace.project, workspace.scratch, workspace.settings, workspace.checks):
            folder.mkdir()
        yield workspace


def _write(folder: Path, file: File) -> None:
    target = folder / to_disk(file.path)
    target.parent.mkdir(parents=True, exist_ok=True)
    with target.open("wb") as stream:
        stream.writelines(file.chunks())
    target.chmod(0o755 if file.executable else 0o644)
