"""Turn a file into the text that a model would understand, and look around in it."""

import codecs
import re
import unicodedata
from collections.abc import Iterable, Iterator
from itertools import chain

from skillnote.format.repair import BYTE_ORDER_MARKS
from skillnote.format.tree import File

_OVERLAP_CHARS = 4096
_SAMPLE_BYTES = 8192
_LINE_REACH = 400
_CONTROL_BYTES = bytes(set(range(32)) - set(b"\t\n\r\x0c\x1b"))
_TEXT_SUFFIXES = (
    ".md",
    ".txt",
    ".sh",
    ".bash",
    ".py",
    ".js",
    ".mjs",
    ".ts",
    ".rb",
    ".ps1",
    ".json",
    ".yaml",
    ".yml",
)
_UNSEEN = re.compile("[\x00\u00ad\u0300-\u036f\u180e\u200b-\u200f\u202a-\u202e\u2060-\u2069\ufe00-\ufe0f\ufeff]")
_LOOKALIKES = dict(zip("аеорсухіѕјԁοιανρ‘’“”", "aeopcyxisjdoiavp''\"\"", strict=True))
_LOOKALIKE = re.compile(f"[{''.join(_LOOKALIKES)}]")


def encoding_of(file: File, sample: bytes) -> str | None:
    """The encoding to read `file` in, or None if it is not text. A few NULs do not hide a script."""
    for mark, encoding in BYTE_ORDER_MARKS:
        if sample.startswith(mark):
            return encoding
    sample = sample[:_SAMPLE_BYTES]
    if sample.startswith(b"#!") or file.path.lower().endswith(_TEXT_SUFFIXES):
        return "utf-8"
    control = len(sample) - len(sample.translate(None, _CONTROL_BYTES))
    return "utf-8" if control <= len(sample) // 50 and not sample.startswith(b"%PDF") else None


def pieces(chunks: Iterable[bytes], encoding: str) -> Iterator[tuple[int, str]]:
    """Overlapping pieces of text with the line that each starts on, so that no match falls between two."""
    decoder = codecs.getincrementaldecoder(encoding)(errors="replace")
    line, carried = 1, ""
    for chunk in chunks:
        text = carried + decoder.decode(chunk)
        yield line, text
        cut = max(len(text) - _OVERLAP_CHARS, 0)
        line, carried = line + text.count("\n", 0, cut), text[cut:]


def read_pieces(file: File) -> Iterator[tuple[int, str]] | None:
    chunks = file.chunks()
    first = next(chunks, b"")
    encoding = encoding_of(file, first)
    return pieces(chain([first], chunks), encoding) if encoding else None


def fold(text: str) -> str:
    """Lower case, without accents, unseen characters or look-alike letters. Line breaks stay in place."""
    if not text.isascii():
        text = unicodedata.normalize("NFC", _UNSEEN.sub("", unicodedata.normalize("NFKD", text)))
        return _LOOKALIKE.sub(lambda match: _LOOKALIKES[match[0]], text.lower())
    return text.replace("\x00", "").lower()


def occurrences(text: str, words: Iterable[str]) -> Iterator[int]:
    """Where any of `words` starts. Trying a pattern only there is many times faster than searching."""
    for word in words:
        offset = text.find(word)
        while offset >= 0:
            yield offset
            offset = text.find(word, offset + len(word))


def matches_at(text: str, words: Iterable[str], pattern: re.Pattern[str]) -> Iterator[re.Match[str]]:
    for offset in occurrences(text, words):
        if match := pattern.match(text, offset):
            yield match


def before_on_line(text: str, offset: int) -> str:
    return text[max(offset - _LINE_REACH, 0) : offset].rpartition("\n")[2]


def after_on_line(text: str, offset: int) -> str:
    return text[offset : offset + _LINE_REACH].partition("\n")[0]


def command_around(text: str, offset: int) -> str:
    """The line at `offset`, joined with those that a backslash or a pipe continues it from and to."""
    reach = 2 * _LINE_REACH
    before = _CONTINUATION.sub(r"\1 ", text[max(offset - reach, 0) : offset]).rpartition("\n")[2]
    after = _CONTINUATION.sub(r"\1 ", text[offset : offset + reach]).partition("\n")[0]
    return before + after


# A table's row ends in a pipe too, but the next one also starts with one.
_CONTINUATION = re.compile(r"(?:\\|(\|))[ \t]{0,8}\r?\n(?![ \t]{0,20}\|)")
