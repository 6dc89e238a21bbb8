"""Run every rule over every text file of a skill."""

import base64
import binascii
import re
from collections import Counter
from collections.abc import Iterator

from skillnote.format.budget import Budget, OverBudget
from skillnote.format.paths import SKILL_MD
from skillnote.format.scan.findings import Finding, Hit, Report, Severity
from skillnote.format.scan.hidden import find_hidden
from skillnote.format.scan.injection import find_injection
from skillnote.format.scan.orders import find_orders
from skillnote.format.scan.rights import find_rights, strings_in
from skillnote.format.scan.secrets import find_secrets
from skillnote.format.scan.sending import find_sending
from skillnote.format.scan.takeover import find_takeover
from skillnote.format.scan.text import BUDGET, fold, read_pieces
from skillnote.format.skill import SkillContent
from skillnote.format.tree import File

# Of one rule and severity in one file. A waiver covers the rule in the whole file, so more would add nothing.
MOST_FINDINGS = 10
# Real skills take about a tenth of this for each character.
SECONDS_A_CHARACTER = 3e-6
SPARE_SECONDS = 2.0
_SECONDS_A_FILE = 0.002

_BASE64 = re.compile(r"(?<![A-Za-z0-9+/])[A-Za-z0-9+/]{40,4000}+={0,2}")
_PLUGIN_PARTS = (".claude-plugin/plugin.json", ".lsp.json", ".mcp.json", "hooks/hooks.json")
_SEVERITY_ORDER = list(Severity)


def scan(skill: SkillContent) -> Report:
    """A file that would take far longer than text does is given up, with a finding that blocks."""
    budget = Budget(SPARE_SECONDS)
    token = BUDGET.set(budget)
    try:
        return _scan(skill, budget)
    finally:
        BUDGET.reset(token)


def _scan(skill: SkillContent, budget: Budget) -> Report:
    findings: list[Finding] = []
    unread = []
    for file in skill.files:
        if file.path.lower() in _PLUGIN_PARTS:
            message = "can start programs, where the skill's folder is installed as a plugin"
            findings.append(Finding("runs-code", Severity.MEDIUM, file.path, None, message, file.sha256))
        pieces = read_pieces(file)
        if pieces is None:
            unread.append(file.path)
            if file.executable:
                message = "an executable that the scan cannot read"
                findings.append(Finding("unread-program", Severity.MEDIUM, file.path, None, message, file.sha256))
            continue
        collector = _Collector(file)
        try:
            for first_line, text in pieces:
                budget.earn(_SECONDS_A_FILE + len(text) * SECONDS_A_CHARACTER)
                collector.add_text(text, first_line)
            if file.path == SKILL_MD:
                _add_frontmatter(collector, skill, budget)
        except OverBudget:
            message = "so dense with what the rules look for that the scan gave up; not all of it was read"
            collector.add("too-dense", Severity.HIGH, None, message)
        findings.extend(collector.findings.values())
    findings.sort(key=lambda found: (_SEVERITY_ORDER.index(found.severity), found.path, found.line or 0))
    return Report(tuple(findings), tuple(unread))


def _add_frontmatter(collector: "_Collector", skill: SkillContent, budget: Budget) -> None:
    for rule, severity, line, message in find_rights(skill):
        collector.add(rule, severity, line, message)
    # An agent reads the values after YAML has undone escapes and folding, which can hide a phrase.
    for key, value in skill.frontmatter.values.items():
        for text in strings_in(value):
            budget.step()
            if text not in skill.frontmatter.text:
                for hit, _ in _hits(text):
                    if not collector.counts[hit.rule, hit.severity]:
                        collector.add(hit.rule, hit.severity, skill.frontmatter.line_of(key), hit.message)


class _Collector:
    def __init__(self, file: File) -> None:
        self._file = file
        self.findings: dict[tuple[str, Severity, int | None], Finding] = {}
        self.counts: Counter[tuple[str, Severity]] = Counter()

    def add_text(self, text: str, first_line: int) -> None:
        placed: Counter[tuple[str, Severity]] = Counter()
        for hit, source in _hits(text):
            # Finding the line costs a pass over the text, so a flood of hits is cut off first.
            placed[hit.rule, hit.severity] += 1
            if placed[hit.rule, hit.severity] <= 5 * MOST_FINDINGS:
                self.add(hit.rule, hit.severity, first_line + source.count("\n", 0, hit.offset), hit.message)

    def add(self, rule: str, severity: Severity, line: int | None, message: str) -> None:
        if (rule, severity, line) not in self.findings and self.counts[rule, severity] < MOST_FINDINGS:
            self.counts[rule, severity] += 1
            finding = Finding(rule, severity, self._file.path, line, message, self._file.sha256)
            self.findings[rule, severity, line] = finding


def _hits(text: str, decode: bool = True) -> Iterator[tuple[Hit, str]]:
    """Each hit, with the form of the text that its offset refers to."""
    folded = fold(text)
    for find in (find_hidden, find_secrets):
        yield from ((hit, text) for hit in find(text))
    for find in (find_injection, find_orders, find_sending, find_takeover):
        yield from ((hit, folded) for hit in find(folded))
    if decode:
        yield from ((hit, text) for hit in _encoded_hits(text))


def _encoded_hits(text: str) -> Iterator[Hit]:
    for match in _BASE64.finditer(text):
        try:
            decoded = base64.b64decode(match[0] + "==").decode()
        except (binascii.Error, UnicodeDecodeError):
            continue
        for hit, _ in _hits(decoded, decode=False):
            if hit.severity is Severity.HIGH:
                yield Hit(hit.rule, hit.severity, match.start(), f"in Base64: {hit.message}")
