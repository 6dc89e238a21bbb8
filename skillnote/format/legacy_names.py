"""File names in ZIPs that do not say how they are encoded.

macOS writes UTF-8 without setting the flag for it. Windows writes the code page of its language.
"""

from __future__ import annotations

import unicodedata
from collections.abc import Callable, Sequence

# For each double-byte code page, the ranges that hold its everyday characters. Almost any two bytes
# decode in these pages, but a wrong guess lands mostly on rare characters.
_EVERYDAY = {
    "cp932": ((0x8140, 0x8396), (0x889F, 0x9872)),
    "cp949": ((0xA1A1, 0xA3FE), (0xB0A1, 0xC8FE)),
    "gbk": ((0xA1A1, 0xA3FE), (0xB0A1, 0xD7F9)),
    "cp950": ((0xA140, 0xA3BF), (0xA440, 0xC67E)),
}
# Of pages that fit equally well, the first wins.
_PAGES = ("cp437", "cp850", "cp1252", "cp932", "gbk", "cp949", "cp950", "cp866")


def choose_encoding(names: Sequence[bytes], read_text: Callable[[], str]) -> str:
    """Pick the encoding of `names`. `read_text` gives the archive's Markdown, which often links to them."""
    foreign = [name for name in names if not name.isascii()]
    if _decoded(foreign, "utf-8") is not None:
        return "utf-8"
    parts = sorted({part for name in foreign for part in name.split(b"/") if not part.isascii()})
    text = read_text()

    def fit(page: str) -> tuple[int, float]:
        decoded = _decoded(parts, page)
        if decoded is None:
            return (-1, 0.0)
        mentions = sum(part in text for part in decoded[:200])
        return (mentions, _plausibility("/".join(decoded), page))

    return max(_PAGES, key=fit)


def _decoded(names: Sequence[bytes], encoding: str) -> list[str] | None:
    try:
        return [name.decode(encoding) for name in names]
    except UnicodeDecodeError:
        return None


def _plausibility(text: str, page: str) -> float:
    """The share of the non-ASCII characters that a name in this code page would be likely to hold."""
    places = [index for index, character in enumerate(text) if not character.isascii()]
    return sum(_is_likely(text, index, page) for index in places) / len(places)


def _is_likely(text: str, index: int, page: str) -> bool:
    character = text[index]
    if page in _EVERYDAY:
        encoded = character.encode(page, "replace")
        if page in ("gbk", "cp949") and encoded[-1] < 0xA1:
            return False
        return any(low <= int.from_bytes(encoded, "big") <= high for low, high in _EVERYDAY[page])
    script = unicodedata.name(character, "")
    if page == "cp866":
        return script.startswith("CYRILLIC")
    # Accented letters stand among plain ones, and capitals open a word.
    before, around = text[max(index - 1, 0) : index], text[max(index - 2, 0) : index + 3]
    among_plain = any(other.isascii() and other.isalpha() for other in around)
    return script.startswith("LATIN") and among_plain and not (character.isupper() and before.islower())
