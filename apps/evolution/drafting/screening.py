"""The safety scan, for a piece of feedback or a drafted lesson."""

from skillnote.format.paths import SKILL_MD
from skillnote.format.scan import scan
from skillnote.format.skill import load_files
from skillnote.format.tree import File


def as_skill_md(body: str) -> File:
    return File.from_bytes(SKILL_MD, f"---\nname: text\ndescription: Some text.\n---\n\n{body}".encode())


def is_hostile(text: str) -> bool:
    """Whether it would block a skill. The scan knows only common attacks, so nothing else relies on this."""
    return scan(load_files([as_skill_md(text)])).blocks
