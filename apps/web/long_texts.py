"""Laying out a long text takes half a second, and its page is opened again and again."""

from collections.abc import Callable
from functools import lru_cache, wraps
from typing import TypeVar

Html = TypeVar("Html", bound=str)

_LONG_CHARS = 20_000
_MOST_KEPT = 8


def kept_if_long(lay_out: Callable[..., Html]) -> Callable[..., Html]:
    """The text itself is the key, so nothing is shown from here that the caller could not read, or that was purged."""
    kept = lru_cache(_MOST_KEPT)(lay_out)

    @wraps(lay_out)
    def laid_out(text: str, *more: str) -> Html:
        return (kept if len(text) > _LONG_CHARS else lay_out)(text, *more)

    return laid_out
