"""Whether two short texts say the same thing in nearly the same words."""

import re
from difflib import SequenceMatcher

_NEARLY = 0.85


def words_of(text: str) -> list[str]:
    """A text with no word in it is one word, so that two such texts still differ."""
    return re.findall(r"\w+", text.casefold()) or [text]


def is_reworded(one: str, other: str) -> bool:
    matcher = SequenceMatcher(None, words_of(one), words_of(other), autojunk=False)
    return matcher.quick_ratio() >= _NEARLY and matcher.ratio() >= _NEARLY
