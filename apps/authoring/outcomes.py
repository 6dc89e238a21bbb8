"""What the actions on skills and changes return."""

from dataclasses import dataclass, field
from enum import StrEnum

from apps.authoring.models import Change
from apps.publishing.models import Release
from apps.publishing.status import SkillStatus

ALREADY_WAITING = "the same change was already waiting"


class Outcome(StrEnum):
    LIVE = "live"
    PILOT = "pilot"  # The version went to the pilot group, and what is live stays.
    RELEASED = "released"  # A release was made, and what is live stays.
    PROPOSED = "proposed"
    UNCHANGED = "unchanged"
    BLOCKED = "blocked"
    REFUSED = "refused"

    @classmethod
    def of_waiting(cls, change: Change) -> "Outcome":
        return cls.BLOCKED if change.state == Change.State.BLOCKED else cls.PROPOSED


@dataclass(frozen=True)
class WriteResult:
    """The result of a write that was not refused."""

    outcome: Outcome
    skill_status: SkillStatus
    change: Change | None = None
    messages: list[str] = field(default_factory=list)
    release: Release | None = None
    effects: list[str] = field(default_factory=list)  # Sentences, set if a change has just taken effect.

    @property
    def is_waiting(self) -> bool:
        return self.outcome in (Outcome.PROPOSED, Outcome.BLOCKED)
