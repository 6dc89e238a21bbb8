from dataclasses import dataclass
from enum import StrEnum

from skillnote.format.errors import located


class Severity(StrEnum):
    HIGH = "high"
    MEDIUM = "medium"
    LOW = "low"


@dataclass(frozen=True)
class Hit:
    """A rule's match at an offset of the text that it was given."""

    rule: str
    severity: Severity
    offset: int
    message: str


@dataclass(frozen=True)
class Finding:
    rule: str
    severity: Severity
    path: str
    line: int | None
    message: str
    file_sha256: str

    def __str__(self) -> str:
        return located(f"{self.message} [{self.severity}: {self.rule}]", self.path, self.line)


@dataclass(frozen=True)
class Report:
    findings: tuple[Finding, ...]
    unread: tuple[str, ...]  # Paths that hold no text, so that no rule saw them.

    @property
    def blocks(self) -> bool:
        return any(finding.severity is Severity.HIGH for finding in self.findings)
