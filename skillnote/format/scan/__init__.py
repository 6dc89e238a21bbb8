"""The safety scan: the same rules for every skill, wherever it came from."""

from skillnote.format.scan.findings import Finding, Report, Severity
from skillnote.format.scan.scanner import scan

__all__ = ["Finding", "Report", "Severity", "scan"]
