"""Asks a model to revise a skill, in one of two ways, from the cases that the skill fails."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Any

from skillnote.evals.attempts import Attempt, CaseRunner
from skillnote.evals.layouts import JUDGE
from skillnote.evals.patching import (
    DESCRIPTION,
    EDITS,
    MAX_CHANGED,
    PatchedSkill,
    apply_patch,
    editable_texts,
    is_hostile,
)
from skillnote.evals.prompting import Answer, Prompt, UnusableAnswer, ask_model, list_of, or_null, record_of, text_of
from skillnote.evals.suite import Case, Task
from skillnote.format.limits import Limits
from skillnote.format.paths import SKILL_MD

_MAX_QUOTED = 2000
_MAX_MISSED = 10
_MAX_EXAMPLES = 2
_REQUIREMENTS = {
    "contains": 'The answer must contain "{}".',
    "not_contains": 'The answer must not contain "{}".',
    "regex": "The answer must match the regex {}",
    "not_regex": "The answer must not match the regex {}",
    "json_schema": "The answer must be JSON that fits this schema: {}",
    JUDGE: "{}",
    "trigger": "The description must be such that {} for this request.",
    "reads": "The agent must read {}.",
}

_EDIT = Prompt(
    f"""
You patch a skill, which is a set of instructions for an AI agent. "failures" has requests that the agent got wrong, and
"lessons" may have faults that users found. Write the general rule that is missing, never the answer to one request, and
mend any example that breaks it. Edit only the texts in "files", adding at most {MAX_CHANGED} characters. An edit's
"old" must occur exactly once in its file; leave it empty to add "new" at the end. Give a "description" only if the
skill is chosen at the wrong times. Add no links or commands. "turned_down" has earlier drafts: do not offer one again.
"summary" says what you did, in a sentence. "addresses" has the ids of the lessons that the patch mends.""",
    record_of(
        {
            "summary": text_of(500),
            "draft": record_of({"edits": EDITS}, description=or_null(DESCRIPTION), addresses=list_of(text_of(16), 40)),
        }
    ),
)


class Method(StrEnum):
    EDIT = "edit"
    ADD_EXAMPLES = "add examples"  # A small model cannot write an edit, but it can do this.


@dataclass(frozen=True)
class Failure:
    case: Case
    attempt: Attempt

    @property
    def missed(self) -> list[str]:
        marks = [mark for mark in self.attempt.marks if not mark.passed][:_MAX_MISSED]
        return [_REQUIREMENTS[mark.type].format(mark.value[:_MAX_QUOTED]) for mark in marks]

    def as_data(self) -> dict[str, Any]:
        """A trigger's answer is left out, since it may quote the descriptions of other skills."""
        answer = {"answer": _answer(self.attempt)[:_MAX_QUOTED]} if isinstance(self.case, Task) else {}
        return {"request": self.case.prompt[:_MAX_QUOTED], **answer, "missed": self.missed}


def _answer(attempt: Attempt) -> str:
    messages = [step.text for step in attempt.steps if not step.tool]
    return messages[-1].strip() if messages else ""


@dataclass(frozen=True)
class Example:
    request: str
    answer: str
    score: float


@dataclass(frozen=True)
class Lessons:
    """What the server knows about a skill besides its suite."""

    texts: Mapping[str, str] = field(default_factory=dict)  # By id.
    trusted: Sequence[str] = ()  # The texts that people wrote, whose hosts a patch may link to.
    turned_down: Sequence[Mapping[str, str]] = ()  # Earlier proposals.


@dataclass(frozen=True)
class Draft:
    skill: PatchedSkill
    summary: str
    addresses: Sequence[str] = ()  # The ids of the lessons that it is meant to mend. Examples mend none.

    def as_data(self) -> dict[str, str]:
        return {"summary": self.summary, "text": self.skill.idea}


@dataclass(frozen=True)
class Reviser:
    """It shows the model the skill's text and some failures, and never the suite."""

    runner: CaseRunner
    limits: Limits
    lessons: Lessons

    def edit(self, skill: PatchedSkill, failures: Sequence[Failure], not_kept: Sequence[Draft]) -> Draft:
        data = {
            "skill": {"name": skill.content.name, "description": skill.content.description},
            "files": editable_texts(skill.content.files),
            "failures": [failure.as_data() for failure in failures],
            "lessons": [{"id": key, "text": text} for key, text in self.lessons.texts.items()],
            "turned_down": [*self.lessons.turned_down, *(draft.as_data() for draft in not_kept)],
        }

        def read(answer: Answer) -> Draft:
            addresses = answer["draft"].get("addresses") or list(self.lessons.texts)
            return Draft(self._apply(skill, answer["draft"]), answer["summary"], addresses)

        return ask_model(self.runner.model, _EDIT, data, read)

    def add_examples(self, skill: PatchedSkill, failures: Sequence[Failure]) -> Draft:
        """Ask each request again with what its answer missed, and add the answers that did better as examples."""
        examples = []
        for failure in failures:
            case = failure.case
            if isinstance(case, Task) and not case.inputs:
                hinted = replace(case, prompt="\n".join([case.prompt, "", *failure.missed]))
                attempt = self.runner.attempt(hinted, skill.under_test)
                if attempt.score > failure.attempt.score:
                    answer = _answer(attempt).removesuffix("</skill>").strip()  # A small model may echo our tag.
                    examples.append(Example(case.prompt, answer, attempt.score))
        if not examples:
            raise UnusableAnswer("No answer did better when the model was told what it had missed.")
        examples.sort(key=lambda example: (-example.score, len(example.answer)))
        text = "".join(f"\nExample: {example.request}\n{example.answer}\n" for example in examples[:_MAX_EXAMPLES])
        patched = self._apply(skill, {"edits": [{"path": SKILL_MD, "old": "", "new": text}]})
        return Draft(patched, "It adds examples.")

    def _apply(self, skill: PatchedSkill, patch: Answer) -> PatchedSkill:
        patched = apply_patch(skill, patch, self.lessons.trusted, self.limits)
        # The search sends each draft to the model, before any review.
        if is_hostile("\n".join([*patched.added, patched.new_description])):
            raise UnusableAnswer("The scan would block the patch.")
        return patched
