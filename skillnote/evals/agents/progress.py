"""Keeps each attempt of a run in a folder, so that a run that was stopped goes on from where it was."""

import hashlib
import json
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict
from itertools import count
from pathlib import Path

from skillnote.client.files import file_lock, read_object, write_json
from skillnote.evals.agents.runner import AgentAttempt, AgentRunner
from skillnote.evals.attempts import AssertionResult, SkillUnderTest, Step
from skillnote.evals.errors import EvalError
from skillnote.evals.runner import Arm
from skillnote.evals.suite import Case
from skillnote.format.paths import slugify
from skillnote.format.tree import digest

_RESULT = "result.json"


class SavedRun:
    """A runner that makes only the attempts that its folder lacks."""

    def __init__(self, folder: Path, runner: AgentRunner, candidate: SkillUnderTest) -> None:
        self.folder, self._runner, self._candidate = folder, runner, candidate
        self._repeats: Counter[str] = Counter()

    @property
    def saved_count(self) -> int:
        return len(list(self.folder.glob("*.json")))

    def attempt(self, case: Case, skill: SkillUnderTest | None) -> AgentAttempt:
        arm = Arm.NONE if skill is None else Arm.CANDIDATE if skill is self._candidate else Arm.LIVE
        series = f"{slugify(case.label)}-{case.key}-{arm}"
        self._repeats[series] += 1
        path = self.folder / f"{series}-{self._repeats[series]}.json"
        if attempt := _read_attempt(path):
            return attempt
        attempt = self._runner.attempt(case, skill, path.with_suffix(".log"))
        write_json(path, asdict(attempt), sort_keys=False)
        return attempt

    def finish(self, result: dict[str, object]) -> None:
        """Store the result. The next run then measures afresh, in a folder of its own."""
        write_json(self.folder / _RESULT, result, sort_keys=False)


@contextmanager
def saved_run(
    parent: Path, runner: AgentRunner, candidate: SkillUnderTest, live: SkillUnderTest | None
) -> Iterator[SavedRun]:
    """Open the unfinished run of exactly these skills in exactly this agent, or else a new one."""
    parts = (runner.identity, digest(candidate.files), live and digest(live.files))
    key = hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:12]
    folders = (parent / f"{candidate.name}-{runner.agent.name}-{key}-{number}" for number in count(1))
    folder = next(folder for folder in folders if not (folder / _RESULT).exists())
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    with ExitStack() as stack:
        try:
            stack.enter_context(file_lock(folder / "lock", wait=False))
        except BlockingIOError as error:
            raise EvalError(f"The same eval is running already, in {folder}.") from error
        yield SavedRun(folder, runner, candidate)


def _read_attempt(path: Path) -> AgentAttempt | None:
    """A file that is missing or damaged only means that the attempt is made again."""
    saved = read_object(path)
    try:
        steps, marks = [Step(**step) for step in saved["steps"]], [AssertionResult(**mark) for mark in saved["marks"]]
        return AgentAttempt(**{**saved, "steps": steps, "marks": marks})
    except (KeyError, TypeError):
        return None
