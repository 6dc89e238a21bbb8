"""Run every scan rule over every text file of a skill."""

import base64
import binascii
import hashlib
import posixpath
import re
import string
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from skillnote.format.budget import Budget, OverBudget
from skillnote.format.errors import printable
from skillnote.format.frontmatter import Value
from skillnote.format.instructions import Instructions, read_instructions
from skillnote.format.parts import Part, find_parts
from skillnote.format.paths import SKILL_MD, is_env_file, is_skill_md
from skillnote.format.plugins import PartKind, has_manifest, plugin_part
from skillnote.format.scan.exfiltration import find_exfiltration_code, find_exfiltration_prose
from skillnote.format.scan.findings import ContentFinding, FileScan, Finding, Hit, ScanResult, Severity
from skillnote.format.scan.injection import find_hidden, find_injection
from skillnote.format.scan.remote import find_remote_instructions, find_takeover
from skillnote.format.scan.secrets import find_secrets
from skillnote.format.scan.text import BUDGET, fold, has_text_suffix, read_pieces
from skillnote.format.scan.words import IndexedText, OriginalText
from skillnote.format.skill import SkillContent
from skillnote.format.tree import File

_UNLIMITED_SHELL = re.compile(r"(?:^|[\s,])(?:\*|(?:bash|powershell|shell)(?:\(\s*:?\*\s*\))?)(?:$|[\s,])", re.I)
_GRANTING_KEYS = ("allowed-tools", "tools")
_INLINE_COMMAND = re.compile(r"(?:^|(?<=\s))!`[^`\n]{1,500}`|^```!", re.M)

# This limit is per rule, severity and file. A waiver covers a rule in the whole file, so more would add nothing.
MAX_FINDINGS = 10
# Real skills need about a tenth of this time.
SECONDS_PER_CHARACTER = 3e-6
SPARE_SECONDS = 2.0
_SECONDS_PER_FILE = 0.002

_MIN_BASE64_CHARS = 40
_BASE64 = re.compile(rf"(?<![A-Za-z0-9+/])[A-Za-z0-9+/]{{{_MIN_BASE64_CHARS},4000}}+={{0,2}}")
_BASE64_AS_A = bytes.maketrans(f"{string.ascii_letters}{string.digits}+/".encode(), b"A" * 64)
_SEVERITY_ORDER = list(Severity)


def scan(skill: SkillContent, known: Mapping[str, FileScan] | None = None) -> ScanResult:
    """Scan a skill. `known` has cached results for this RULES_VERSION, by SHA-256. Those files are not read."""
    budget, is_plugin = Budget(SPARE_SECONDS), has_manifest(file.path for file in skill.files)
    parts = defaultdict(list)
    for part in find_parts(skill.files):
        parts[part.path].append(part)
    findings: list[Finding] = []
    unread = []
    results: dict[str, FileScan] = {}
    for file in skill.files:
        result = (known or {}).get(file.sha256) or results.get(file.sha256)
        if result is None:
            result = results[file.sha256] = scan_file(file, budget)
        if not result["is_text"] and has_text_suffix(file.path):  # An agent reads it, even if it looks binary.
            result = scan_file(file, budget, as_text=True)
        collector = _Collector(result["findings"])
        # A skill is not expected to hold a plugin's files at all. In a plugin, only those that run code stand out.
        if not skill.manifest and (effect := plugin_part(file.path, is_plugin)):
            collector.add("runs-code", Severity.MEDIUM, None, f"as part of a plugin, this file {effect}")
        _add_path_and_mode(collector, file, result)
        with collector.within(budget):
            if file.path == SKILL_MD and not skill.manifest:
                _add_instructions(collector, Instructions(skill.document, skill.frontmatter), budget)
            elif is_plugin and is_skill_md(posixpath.basename(file.path)):
                _add_instructions(collector, _read(file, budget), budget)
            for part in parts.get(file.path, ()):
                _add_part(collector, part, budget)
        for (rule, severity, line), finding in collector.findings.items():
            findings.append(Finding(rule, severity, file.path, line, finding["message"], file.sha256))
        if not result["is_text"]:
            unread.append(file.path)
    findings.sort(key=lambda finding: (_SEVERITY_ORDER.index(finding.severity), finding.path, finding.line or 0))
    complete = {sha256: result for sha256, result in results.items() if result["is_complete"]}
    return ScanResult(tuple(findings), tuple(unread), complete)


def scan_file(file: File, budget: Budget | None = None, as_text: bool = False) -> FileScan:
    """Run the content rules on one file. A skill's files share one `budget`, so that many cannot multiply it."""
    budget, collector = budget or Budget(SPARE_SECONDS), _Collector()
    pieces = read_pieces(file, as_text)
    with collector.within(budget):
        for first_line, text in pieces or ():
            budget.extend(_SECONDS_PER_FILE + len(text) * SECONDS_PER_CHARACTER)
            collector.add_text(text, first_line)
    findings = list(collector.findings.values())
    return FileScan(is_text=pieces is not None, is_complete=not collector.gave_up, findings=findings)


class _Collector:
    """Collects the findings of one file."""

    def __init__(self, earlier: Iterable[ContentFinding] = ()) -> None:
        self.findings: dict[tuple[str, Severity, int | None], ContentFinding] = {}
        self.counts: Counter[tuple[str, Severity]] = Counter()
        self.gave_up = False
        for finding in earlier:
            self.add(finding["rule"], Severity(finding["severity"]), finding["line"], finding["message"])

    @contextmanager
    def within(self, budget: Budget) -> Iterator[None]:
        """Run the block under `budget`. If it runs out, stop and add a finding that blocks the skill."""
        token = BUDGET.set(budget)
        try:
            yield
        except OverBudget:
            self.gave_up = True
            message = "so dense with what the rules look for that the scan gave up; not all of it was read"
            self.add("too-dense", Severity.HIGH, None, message)
        finally:
            BUDGET.reset(token)

    def add_text(self, text: str, first_line: int) -> None:
        hit_counts: Counter[tuple[str, Severity]] = Counter()
        for hit, source in _hits(text):
            # Finding a hit's line takes a pass over the text, so excess hits are dropped first.
            hit_counts[hit.rule, hit.severity] += 1
            if hit_counts[hit.rule, hit.severity] <= 5 * MAX_FINDINGS:
                self.add(hit.rule, hit.severity, first_line + source.count("\n", 0, hit.offset), hit.message)

    def add(self, rule: str, severity: Severity, line: int | None, message: str) -> None:
        if (rule, severity, line) not in self.findings and self.counts[rule, severity] < MAX_FINDINGS:
            self.counts[rule, severity] += 1
            finding = ContentFinding(rule=rule, severity=severity.value, line=line, message=message)
            self.findings[rule, severity, line] = finding


def _add_path_and_mode(collector: _Collector, file: File, result: FileScan) -> None:
    if file.executable and not result["is_text"]:
        collector.add("unread-program", Severity.MEDIUM, None, "an executable that the scan cannot read")
    name = posixpath.basename(file.path).lower()
    if is_env_file(name):
        # A `versions.env` or an `.envrc` is often meant to be shared, so those block only with a secret in them.
        is_private = name.lstrip("#").startswith(".env") and not name.startswith(".envrc")
        if is_private or any(finding["rule"].startswith("secret") for finding in result["findings"]):
            message = "a .env file holds one person's secrets; remove it, or share a .env.example without them"
            collector.add("env-file", Severity.HIGH, None, message)


def _read(file: File, budget: Budget) -> Instructions:
    budget.extend(_SECONDS_PER_FILE + file.size * SECONDS_PER_CHARACTER)
    instructions = read_instructions(file)
    budget.check()
    return instructions


def _add_part(collector: _Collector, part: Part, budget: Budget) -> None:
    if part.kind is PartKind.UNREAD:
        cause = printable(part.values["cause"][:200])
        collector.add("unread-part", Severity.MEDIUM, None, f"what it runs is unknown: {cause}")
        return
    if part.kind not in (PartKind.SUBAGENT, PartKind.COMMAND, PartKind.OUTPUT_STYLE):
        collector.add("runs-code", Severity.MEDIUM, None, f"the agent takes the plugin's {part.kind.value}s from here")
    if part.kind in (PartKind.SUBAGENT, PartKind.COMMAND):
        instructions = _read(part.markdown, budget)
        # In a subagent, `tools` takes the other tools away.
        _add_instructions(collector, instructions, budget, () if part.kind is PartKind.SUBAGENT else _GRANTING_KEYS)
        if tools := " ".join(strings_in(part.values.get("allowedTools"))):
            collector.add("grants-tools", _tools_severity(tools), None, f"it grants tools: {printable(tools[:200])}")
    # JSON can hide a phrase in escapes, or spread a command over a list of arguments.
    text = " ".join(strings_in(part.values))
    budget.extend(len(text) * SECONDS_PER_CHARACTER + _SECONDS_PER_FILE)
    _add_decoded(collector, text.encode(errors="replace").decode(), None)


def _add_instructions(
    collector: _Collector, instructions: Instructions, budget: Budget, granting_keys: Sequence[str] = _GRANTING_KEYS
) -> None:
    frontmatter = instructions.frontmatter
    budget.extend(_SECONDS_PER_FILE + len(frontmatter.text) * SECONDS_PER_CHARACTER)
    if instructions.fault:
        collector.add("unread-part", Severity.MEDIUM, None, f"what it runs is unknown: {instructions.fault}")
    for rule, severity, line, message in _find_code_and_tools(instructions, granting_keys):
        collector.add(rule, severity, line, message)
    # An agent reads the values after YAML has undone escapes and folding, which can hide a phrase.
    for key, value in frontmatter.values.items():
        for text in strings_in(value):
            budget.step()
            if text not in frontmatter.text:
                _add_decoded(collector, text, frontmatter.line_of(key))


def _add_decoded(collector: _Collector, text: str, line: int | None) -> None:
    for hit, _ in _hits(text):
        if not collector.counts[hit.rule, hit.severity]:
            collector.add(hit.rule, hit.severity, line, hit.message)


def _find_code_and_tools(
    instructions: Instructions, granting_keys: Sequence[str]
) -> Iterator[tuple[str, Severity, int | None, str]]:
    """Yield the rule, severity, line and message for each part of the file that runs code or grants tools."""
    values, line_of = instructions.frontmatter.values, instructions.frontmatter.line_of
    if values.get("hooks"):
        yield ("runs-code", Severity.MEDIUM, line_of("hooks"), "`hooks` runs commands while the skill is active")
    for key in granting_keys:
        if tools := " ".join(strings_in(values.get(key))):
            severity = _tools_severity(tools)
            yield ("grants-tools", severity, line_of(key), f"`{key}` grants tools without asking: {tools[:200]}")
    body = instructions.document.body
    if ("!`" in body or "```!" in body) and (match := _INLINE_COMMAND.search(body)):
        line = instructions.document.body_line + body.count("\n", 0, match.start())
        yield "runs-code", Severity.MEDIUM, line, "a !`command` block runs when the skill is loaded"


def _tools_severity(tools: str) -> Severity:
    return Severity.MEDIUM if _UNLIMITED_SHELL.search(tools) else Severity.LOW


def strings_in(value: Value) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from strings_in(item)


def _hits(text: str, decode: bool = True) -> Iterator[tuple[Hit, str]]:
    """Yield each hit, with the text that its offset refers to: the original or the folded one."""
    text = OriginalText(text)
    text.folded = folded = IndexedText(fold(text))
    for find in (find_hidden, find_secrets):
        yield from ((hit, text) for hit in find(text))
    rules = (find_injection, find_exfiltration_prose, find_remote_instructions, find_exfiltration_code, find_takeover)
    for find in rules:
        yield from ((hit, folded) for hit in find(folded))
    if decode:
        yield from ((hit, text) for hit in _encoded_hits(text))


def _encoded_hits(text: str) -> Iterator[Hit]:
    if b"A" * _MIN_BASE64_CHARS not in text.encode(errors="replace").translate(_BASE64_AS_A):
        return  # This is many times faster than the search below.
    for match in _BASE64.finditer(text):
        try:
            decoded = base64.b64decode(match[0] + "==").decode()
        except (binascii.Error, UnicodeDecodeError):
            continue
        for hit, _ in _hits(decoded, decode=False):
            if hit.severity is Severity.HIGH:
                yield Hit(hit.rule, hit.severity, match.start(), f"in Base64: {hit.message}")


def rules_version(package: Path) -> str:
    """Return a hash of the package's source files, so that nobody has to remember to raise a version number."""
    hasher = hashlib.sha256(unicodedata.unidata_version.encode())
    for source in sorted(package.rglob("*.py")):
        hasher.update(source.read_bytes())
    return hasher.hexdigest()[:16]


# Cached results of `scan_file` are valid only for this version. The rules use helpers from all over `skillnote.format`,
# so any edit there, even to a comment, changes it. Each file is then scanned once more when it is next proposed. The
# stored checks and waivers of changes do not depend on it.
RULES_VERSION = rules_version(Path(__file__).parents[1])
