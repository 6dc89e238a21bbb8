from dataclasses import dataclass
from functools import cached_property

from apps.authoring.checks import Result, run_scan
from apps.core.errors import refusing_bad_format
from apps.versioning.blobs import store_blobs
from skillnote.format.limits import MIB
from skillnote.format.lint import lint
from skillnote.format.skill import SkillContent

_MOST_MESSAGES = 200


@dataclass(frozen=True)
class Candidate:
    """Content on its way to a change, with the slow work on it done once, and ahead of any lock if possible."""

    content: SkillContent

    @cached_property
    def digest(self) -> str:
        with refusing_bad_format():  # This is the first read of every file, where a damaged ZIP shows.
            return self.content.digest

    @cached_property
    def messages(self) -> list[str]:
        messages = [str(message) for message in (*self.content.messages, *lint(self.content))]
        if len(messages) > _MOST_MESSAGES:
            messages[_MOST_MESSAGES:] = [f"and {len(messages) - _MOST_MESSAGES} more messages"]
        return messages

    @cached_property
    def scan(self) -> Result:
        return run_scan(self.content)

    def prepare(self) -> None:
        """Small content is left to the action's transaction, so that a refusal leaves nothing behind."""
        _ = self.digest, self.messages, self.scan
        if self.content.size > 2 * MIB:
            store_blobs(self.content.files, touch=True)
