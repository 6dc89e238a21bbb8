"""Code as HTML, coloured by Pygments. The colours are in skillnote.css."""

from functools import cache
from html import escape

from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexer import Lexer
from pygments.lexers import LEXERS, get_lexer_by_name

from apps.web.long_texts import kept_if_long

# Colour costs about a second for this much, and some lexers take far longer on one endless line.
MOST_COLOURED_CHARS = 120_000
_LONGEST_LINE = 2000
_FORMATTER = HtmlFormatter(nowrap=True, classprefix="t-")


@cache
def _aliases() -> dict[str, str]:
    """By language name and by file ending. Asking Pygments for an unknown one searches every installed package."""
    known = [(aliases, patterns) for _, _, aliases, patterns, _ in LEXERS.values() if aliases]
    endings = {pattern.lower().removeprefix("*."): names[0] for names, patterns in known for pattern in patterns}
    return endings | {alias: alias for aliases, _ in known for alias in aliases}


@cache
def _lexer(alias: str) -> Lexer:
    return get_lexer_by_name(alias, stripnl=False, ensurenl=False)


@kept_if_long
def coloured(code: str, language: str) -> str:
    """`language` is a name or a file's ending. No element spans two lines."""
    alias = _aliases().get(language.lower())
    if alias is None or len(code) > MOST_COLOURED_CHARS or max(map(len, code.split("\n"))) > _LONGEST_LINE:
        return escape(code)
    html: str = highlight(code, _lexer(alias), _FORMATTER)
    return html if code.endswith("\n") else html.removesuffix("\n")
