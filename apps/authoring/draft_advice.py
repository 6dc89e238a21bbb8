"""What lint and the scan would say about a draft, line by line, for the editor to show while someone types."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace

from django.conf import settings

from apps.authoring.checks.scan import find_waivers, stored_file_scans
from apps.authoring.drafts import DraftBase
from apps.authoring.edits import lint_messages
from apps.versioning.names import is_name_taken
from skillnote.format.document import split_document
from skillnote.format.errors import FormatError, printable
from skillnote.format.limits import KIB, MIB
from skillnote.format.manifest import MANIFEST_PATHS
from skillnote.format.paths import SKILL_MD
from skillnote.format.scan import Severity, scan
from skillnote.format.skill import SkillContent, load_files
from skillnote.format.tree import File

ERROR, LINT = "error", "lint"
# This runs at every pause in typing, so in a larger skill only the open and edited files are scanned while editing.
_MAX_FULL_SCAN_BYTES = 256 * KIB
_MAX_REMARKS = 200


@dataclass(frozen=True)
class Remark:
    level: str  # ERROR would refuse the proposal, and "high" would block it. Other levels only warn.
    path: str
    line: int | None
    text: str


@dataclass(frozen=True)
class Advice:
    remarks: list[Remark]
    unscanned: int  # A number of files.
    content: SkillContent | None = None  # Set if the files make a valid skill.

    @property
    def blocks(self) -> bool:
        return any(remark.level == Severity.HIGH for remark in self.remarks)


def check_draft_files(base: DraftBase, files: Sequence[File], active_paths: Collection[str]) -> Advice:
    """Lint and scan a draft's files. It checks no rights. `active_paths` are the open and edited files."""
    try:
        content = load_files(files, settings.LIMITS, as_plugin=base.is_plugin)
    except FormatError as error:
        refused = Remark(ERROR, error.path or base.main_path(files), error.line, printable(error.text))
        placeholder = None if base.is_plugin else _with_placeholder_frontmatter(files)
        if placeholder is None:
            return Advice([refused], len(files))
        rest, body_line = _lint_and_scan(base, placeholder, active_paths), placeholder.document.body_line
        kept = [remark for remark in rest.remarks if remark.path != SKILL_MD or (remark.line or 0) >= body_line]
        return replace(rest, remarks=[refused, *kept])
    advice = _lint_and_scan(base, content, active_paths)
    if is_name_taken(content.name, base.skill_status.skill if base.skill_status else None):
        line = content.frontmatter.line_of("name")
        taken = Remark(ERROR, base.main_path(files), line, f"the name {content.name} is taken")
        advice.remarks.insert(0, taken)
    return replace(advice, content=content)


def _lint_and_scan(base: DraftBase, content: SkillContent, active_paths: Collection[str]) -> Advice:
    scanned = content
    if content.size > _MAX_FULL_SCAN_BYTES:
        scanned = replace(content, files=tuple(_files_to_scan(content.files, active_paths)))
    findings = scan(scanned, stored_file_scans(file.sha256 for file in scanned.files)).findings
    if scanned is not content:  # A file that a manifest names may only have been left out.
        findings = tuple(item for item in findings if item.rule != "unread-part" or item.path not in MANIFEST_PATHS)
    home_id = base.skill_status.skill.home_id if base.skill_status else 0
    waivers = find_waivers([home_id] if home_id else [], {finding.file_sha256 for finding in findings})
    remarks = []
    for finding in findings:
        level = "waived" if (home_id, finding.rule, finding.file_sha256) in waivers else finding.severity
        remarks.append(Remark(level, finding.path, finding.line, printable(f"{finding.message} ({finding.rule})")))
    messages = lint_messages(content)
    remarks += (Remark(LINT, message.path, message.line, printable(message.text)) for message in messages)
    return Advice(remarks[:_MAX_REMARKS], len(content.files) - len(scanned.files))


def _files_to_scan(files: Sequence[File], active_paths: Collection[str]) -> Iterator[File]:
    bytes_left = 2 * MIB
    for file in files:
        if file.path in (SKILL_MD, *MANIFEST_PATHS) or (file.path in active_paths and file.size <= bytes_left):
            bytes_left -= file.size
            yield file


def _with_placeholder_frontmatter(files: Sequence[File]) -> SkillContent | None:
    """Return the skill with a valid frontmatter of the same length, or None if it is invalid even then.

    This way a description that is still to be written does not hide the findings in the body.
    """
    source = next((file for file in files if file.path == SKILL_MD), None)
    if source is None or source.size > settings.LIMITS.skill_md_bytes:
        return None
    try:
        document = split_document(source.read().decode())
        head = "{name: unnamed, description: Use when named.}" + "\n" * document.head.count("\n")
        placeholder = File.from_bytes(SKILL_MD, replace(document, head=head).text.encode())
        return load_files([placeholder if file is source else file for file in files], settings.LIMITS)
    except (FormatError, UnicodeDecodeError):
        return None
