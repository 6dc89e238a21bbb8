"""Judges a case's assertions on what an agent said and did."""

import os
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from skillnote.evals.agents.base import Session
from skillnote.evals.agents.sandbox import run_confined
from skillnote.evals.agents.workspace import Workspace
from skillnote.evals.attempts import (
    AssertionResult,
    SkillUnderTest,
    Step,
    fail_all,
    find_mismatch,
    mark_answer,
    mark_choice,
)
from skillnote.evals.errors import Undecided
from skillnote.evals.matching import Matcher
from skillnote.evals.model import Model
from skillnote.evals.suite import INTERPRETERS, SKILL_LOADED, Assertion, Case, Probe
from skillnote.format.tree import File

_MAX_FILE_BYTES = 16 * 1024 * 1024
_MAX_STEP_CHARS = 2000


@dataclass(frozen=True)
class Marker:
    case: Case
    skill: SkillUnderTest | None
    session: Session
    workspace: Workspace
    hidden: Sequence[Path]
    seconds: int
    matcher: Matcher
    judge: Model | None

    def marks(self) -> list[AssertionResult]:
        case, is_loaded = self.case, self._is_loaded()
        choice = []
        if isinstance(case, Probe):
            choice = mark_choice(case, is_loaded, set(filter(self._was_read, case.reads)))
            if is_loaded:
                return choice + fail_all(case, "the skill was loaded")
        if self.session.answer is None:
            return choice + fail_all(case, f"no answer in {self.seconds} seconds")
        # Scripts come last, since they may change the files that other assertions look at.
        ordered = sorted(case.assertions, key=lambda assertion: assertion.script is not None)
        return choice + [self._mark(assertion, self.session.answer) for assertion in ordered]

    def _mark(self, assertion: Assertion, answer: str) -> AssertionResult:
        if not assertion.needs_agent:
            return mark_answer(self.case, assertion, answer, shortened(self.session.steps), self.matcher, self.judge)
        failure = self._failure(assertion, answer)
        return AssertionResult(assertion.type, assertion.text, not failure, failure)

    def _failure(self, assertion: Assertion, answer: str) -> str:
        """Return why the assertion fails, or "" if it passes."""
        if assertion.type == SKILL_LOADED:
            return "" if self._is_loaded() else "the skill was not loaded"
        if assertion.type == "command_ran":
            return "" if any(assertion.value in command for command in self.session.commands) else "no command holds it"
        if assertion.type == "file_exists":
            return "" if self.workspace.find(assertion.value) else "there is no such file"
        if assertion.script:
            return self._script_failure(assertion.script, answer)
        return self._content_failure(assertion)

    def _content_failure(self, assertion: Assertion) -> str:
        found = self.workspace.find(assertion.path)
        if found is None or not found.is_file():
            return "there is no such file"
        if not os.access(found, os.R_OK):
            return "the file cannot be read"
        if found.stat().st_size > _MAX_FILE_BYTES:
            raise Undecided(f"{self.case.label} could not be scored: {assertion.path} is over 16 MiB. Use a script.")
        text = found.read_text("utf-8-sig", "replace")
        if assertion.type == "file_regex":
            return find_mismatch(self.case, self.matcher, "regex", assertion.value, text)
        return "" if assertion.value in text else "the file does not hold it"

    def _script_failure(self, script: File, answer: str) -> str:
        name = PurePosixPath(script.path)
        interpreter = INTERPRETERS[name.suffix.lower()]
        if not shutil.which(interpreter):
            raise Undecided(f"{self.case.label} could not be scored: {script.path} needs {interpreter} on the PATH.")
        path = self.workspace.checks / f"check{name.suffix.lower()}"
        path.write_text(script.read().decode("utf-8-sig", "replace").replace("\r\n", "\n"), "utf-8")
        ran = run_confined([interpreter, str(path)], self.workspace, self.hidden, self.seconds, answer)
        if ran.exit_code is None:
            return f"it did not end in {self.seconds} seconds"
        return f"it exited with {ran.exit_code}. {ran.last_words}".strip() if ran.exit_code else ""

    def _is_loaded(self) -> bool:
        """A plugin is loaded if any of its skills is."""
        paths = self.skill.skill_paths if self.skill else {}
        return any(name in self.session.invoked or self._was_read(path) for name, path in paths.items())

    def _was_read(self, path: str) -> bool:
        """An agent has many ways to read a file. In each, it names the file, and gets the start of its text."""
        if self.skill is None or path not in self.skill.readable:
            return False
        start = self.skill.readable[path].read().decode("utf-8-sig", "replace").splitlines()[:10]
        sample = max(start, key=len, default="").strip()[:100]
        name = PurePosixPath(path).name
        return any(step.tool and name in step.text and sample in step.result for step in self.session.steps)


def shortened(steps: Sequence[Step]) -> list[Step]:
    """Cut what went into tools and came out of them. The agent's own log has it whole."""
    return [
        Step(step.tool, step.text[:_MAX_STEP_CHARS], step.result[:_MAX_STEP_CHARS]) if step.tool else step
        for step in steps
    ]
