"""Which part of a list of diffs one page shows. Its address says which, so every part can be reached and linked to."""

import base64
import hashlib
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from urllib.parse import quote

from django.core.paginator import Paginator
from django.http import HttpRequest
from django.utils.html import format_html_join
from django.utils.safestring import SafeString

from apps.versioning.diff import FileDiff, Hunk, preloaded, with_renames, within_budget
from apps.versioning.lines import MOST_TEXT_BYTES
from apps.web.diffs.rows import NEW, Note, Table, line_anchor
from skillnote.format.errors import revealed
from skillnote.format.limits import MIB
from skillnote.format.tree import File

FILES_PER_PAGE = 100
LINES_PER_PAGE = 8000
_LINES_DRAWN_AT_ONCE = 1000
_BYTES_PER_PAGE = MIB
_MOST_IMAGE_BYTES = MIB
_VIEW_COOKIE = "diff_view"
# Known by their first bytes, and never SVG, which can hold a script and is shown as the text that it is.
_IMAGES = {"png": rb"\x89PNG\r\n", "jpeg": rb"\xff\xd8\xff", "gif": rb"GIF8[79]a", "webp": rb"(?s)RIFF....WEBP"}


@dataclass
class Shown:
    """One file's card. With `is_deferred` it holds only a link that fetches the rest."""

    diff: FileDiff
    anchor: str
    address: str
    is_deferred: bool = False
    is_text: bool = False
    is_whole: bool = False
    is_split: bool = False
    is_far_down: bool = False
    rows: str = ""
    added: int = 0
    removed: int = 0
    notes: Sequence[Note] = ()
    images: dict[str, str] = field(default_factory=dict)
    part: int = 1
    parts: int = 1

    @property
    def is_too_large(self) -> bool:
        return _is_too_large(self.diff)

    @property
    def quoted_path(self) -> str:
        return quote(self.diff.path)


class Listing:
    """Reads `view`, `files` (the page), `file` (one alone), `whole` and `part` from the request's query."""

    def __init__(self, request: HttpRequest, diffs: Sequence[FileDiff]) -> None:
        self._query = request.GET
        self.diffs = with_renames(diffs)
        self.is_split = (request.GET.get("view") or request.COOKIES.get(_VIEW_COOKIE)) == "split"
        self._places = {diff.path: place for place, diff in enumerate(self.diffs)}
        self.alone = self.diff_of(request.GET.get("file", ""))
        self.page = Paginator(self.diffs, FILES_PER_PAGE).get_page(request.GET.get("files"))
        kept = request.GET.copy()
        for name in ("files", "file", "whole", "part"):
            kept.pop(name, None)
        self._address = f"?{kept.urlencode()}&" if kept else "?"

    def diff_of(self, path: str) -> FileDiff | None:
        return self.diffs[self._places[path]] if path in self._places else None

    def shows(self, path: str) -> bool:
        """Whether the file has a card on this page."""
        if self.alone or path not in self._places:
            return bool(self.alone and self.alone.path == path)
        return self._places[path] // FILES_PER_PAGE + 1 == self.page.number

    def link(self, path: str, line: int | None = None, side: str = NEW) -> str | None:
        """To a file's card, or to a line of the whole file. None if the file is not among the diffs."""
        if path not in self._places:
            return None
        if line:
            part = (line - 1) // LINES_PER_PAGE + 1
            return f"{self._alone(path)}&whole=1&part={part}#{line_anchor(_anchor(path), side, line)}"
        page = "" if self.shows(path) else f"{self._address}files={self._places[path] // FILES_PER_PAGE + 1}"
        return f"{page}#{_anchor(path)}"

    def contents(self) -> SafeString:
        return format_html_join(
            "\n",
            '<li><a href="{}">{}</a> <span class="{}">{}</span></li>',
            ((self.link(diff.path), revealed(diff.path), diff.status, diff.status) for diff in self.diffs),
        )

    def cards(self, notes: Mapping[str, Sequence[Note]]) -> Iterator[Shown]:
        chosen = [self.alone] if self.alone else list(self.page)
        readable = [diff for diff in chosen if not _is_too_large(diff)]
        fitting = [diff for diff, fits in within_budget(readable, _BYTES_PER_PAGE) if fits or diff is chosen[0]]
        loaded = {diff.path: diff for diff in preloaded(fitting)}
        lines_left = LINES_PER_PAGE
        for diff in chosen:
            card = Shown(loaded.get(diff.path, diff), _anchor(diff.path), self._alone(diff.path))
            card.notes = notes.get(diff.path, ())
            if diff.path not in loaded:
                card.is_deferred = not card.is_too_large
            elif (hunks := self._hunks(card)) is None:
                sides = {"Before": card.diff.old, "After": card.diff.new}
                card.images = {label: source for label, file in sides.items() if (source := _image_source(file))}
            elif (length := sum(len(hunk.lines) for hunk in hunks)) > lines_left and diff is not chosen[0]:
                card.is_deferred = True
            else:
                lines_left -= length
                card.is_far_down = LINES_PER_PAGE - lines_left > _LINES_DRAWN_AT_ONCE
                self._fill(card, hunks, length)
            yield card

    def _alone(self, path: str) -> str:
        return f"{self._address}file={quote(path)}"

    def _hunks(self, card: Shown) -> list[Hunk] | None:
        """All of a file that becomes executable is about to be run, and so is shown."""
        diff = card.diff
        is_asked = bool(self.alone and self._query.get("whole"))
        card.is_whole = is_asked or diff.becomes_executable or not (diff.old and diff.new)
        return diff.whole() if card.is_whole else diff.hunks

    def _fill(self, card: Shown, hunks: list[Hunk], length: int) -> None:
        signs = [line.sign for hunk in hunks for line in hunk.lines]
        card.is_text, card.added, card.removed = True, signs.count("+"), signs.count("-")
        part = Paginator(range(length), LINES_PER_PAGE).get_page(self._query.get("part") if self.alone else 1)
        card.part, card.parts = part.number, part.paginator.num_pages
        card.is_split = self.is_split and bool(card.diff.old and card.diff.new)
        table = Table(list(_slice(hunks, part.start_index() - 1)), card.notes, card.anchor, card.is_split)
        card.rows, card.notes = table.rows(), table.unplaced()


def _slice(hunks: list[Hunk], start: int) -> Iterator[Hunk]:
    for hunk in hunks:
        if lines := hunk.lines[max(start, 0) : max(start + LINES_PER_PAGE, 0)]:
            yield Hunk(hunk.header, lines)
        start -= len(hunk.lines)


def _anchor(path: str) -> str:
    return "file-" + hashlib.sha256(path.encode()).hexdigest()[:12]


def _is_too_large(diff: FileDiff) -> bool:
    return any(file and file.size > MOST_TEXT_BYTES for file in (diff.old, diff.new))


def _image_source(file: File | None) -> str | None:
    content = file.read() if file and file.size <= _MOST_IMAGE_BYTES else b""
    kind = next((kind for kind, start in _IMAGES.items() if re.match(start, content)), None)
    return kind and f"data:image/{kind};base64,{base64.b64encode(content).decode()}"
