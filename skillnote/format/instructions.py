"""Read a Markdown file that an agent obeys: a SKILL.md, a subagent or a slash command.

A plugin's files are delivered as they were written, so this accepts any bytes, and says what it could not read.
"""

import re
from dataclasses import dataclass

from skillnote.format.document import Document
from skillnote.format.errors import FormatError
from skillnote.format.frontmatter import Frontmatter
from skillnote.format.limits import DEFAULT_LIMITS, Limits
from skillnote.format.repair import decode_document, parse_document
from skillnote.format.tree import File

_COMMAND = re.compile(r"(?:^|(?<=\s))!`([^`\n]+)`|^```![^\n]*\n(.*?)(?:^```|\Z)", re.M | re.S)


@dataclass(frozen=True)
class Instructions:
    document: Document
    frontmatter: Frontmatter
    fault: str = ""  # Why the frontmatter is blank, if the file may have one.
    was_repaired: bool = False  # An agent may read it as this does, or may ignore its frontmatter.

    @classmethod
    def from_body(cls, body: str, fault: str = "") -> "Instructions":
        return cls(Document("", "", "", body), Frontmatter(""), fault)

    def commands(self) -> list[str]:
        """Return the shell commands that run when the text is loaded."""
        return [(inline or block).strip() for inline, block in _COMMAND.findall(self.document.body)]


def read_instructions(file: File, limits: Limits = DEFAULT_LIMITS) -> Instructions:
    if file.size > limits.skill_md_bytes:
        return Instructions.from_body("", "it is too large")
    content = file.read()
    try:
        text = decode_document(content, [])
        if not text.startswith("---"):
            return Instructions.from_body(text)
        document, frontmatter = parse_document(text, limits, [])
    except FormatError as error:
        return Instructions.from_body(content.decode(errors="replace"), error.text)
    return Instructions(document, frontmatter, was_repaired=document.text.encode() != content)
