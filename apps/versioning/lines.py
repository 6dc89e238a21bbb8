"""Files as lines, and what differs between two lists of them."""

import re
from difflib import SequenceMatcher
from typing import NamedTuple

from skillnote.format.limits import MIB
from skillnote.format.tree import File

MOST_TEXT_BYTES = 2 * MIB
# difflib takes time in proportion to the product of the two lengths; past this, all is one edit.
_MOST_LINE_PAIRS = 50_000_000


class Span(NamedTuple):
    """Lines `start` to `end` of the old text became lines `new_start` to `new_end` of the new."""

    start: int
    end: int
    new_start: int
    new_end: int


def split_lines(text: str) -> list[str]:
    """With their endings. Unlike str.splitlines, only a line feed ends a line."""
    return re.findall(r"[^\n]*\n|[^\n]+", text)


def text_of(file: File) -> str | None:
    """None for a file that is binary, not UTF-8, or too large to treat line by line."""
    if file.size > MOST_TEXT_BYTES:
        return None
    try:
        text = file.read().decode()
    except UnicodeDecodeError:
        return None
    return None if "\x00" in text else text


def changed_spans(old: list[str], new: list[str]) -> list[Span]:
    shortest = min(len(old), len(new))
    head = next((n for n in range(shortest) if old[n] != new[n]), shortest)
    tail = next((n for n in range(shortest - head) if old[-1 - n] != new[-1 - n]), shortest - head)
    old, new = old[head : len(old) - tail], new[head : len(new) - tail]
    if len(old) * len(new) > _MOST_LINE_PAIRS:
        return [Span(head, head + len(old), head, head + len(new))]
    opcodes = SequenceMatcher(None, old, new).get_opcodes()
    return [Span(*(head + place for place in places)) for tag, *places in opcodes if tag != "equal"]
