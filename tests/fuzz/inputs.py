"""Strategies for input that is nearly right, which gets further into a reader than noise does."""

import copy
from functools import reduce
from operator import getitem

from hypothesis import strategies as st

AWKWARD = ["", " ", "\n", "\r", "\t", "\x00", "\ud800", "é", "e\u0301", "İ", "ß", "٣", "²", "\u202e", "😀", "%", "\\"]
ODD_JSON = [None, True, 0, -1, 1.5, 10**30, float("inf"), [], {}, [[]], [None], ["a"], {"a": 1}, "a" * 300, *AWKWARD]


def phrases(*words, most=8):
    return st.lists(st.sampled_from([*words, *words, *AWKWARD]), max_size=most).map("".join)


@st.composite
def damaged(draw, content):
    """`content`, with a few stretches replaced."""
    content = bytearray(content)
    for _ in range(draw(st.integers(1, 3))):
        place = draw(st.integers(0, len(content)))
        new = draw(st.binary(max_size=4) | st.sampled_from([b"\xff" * 4, b"\x00" * 4, b"-1", b"9" * 11, b"/", b".."]))
        content[place : place + draw(st.sampled_from([len(new), len(new), 0, 1, len(content)]))] = new
    return bytes(content)


@st.composite
def altered(draw, document, values=None):
    """The JSON `document`, with a few of its parts removed, renamed or replaced."""
    holder = [copy.deepcopy(document)]
    values = st.sampled_from(ODD_JSON) | (st.nothing() if values is None else values)
    for _ in range(draw(st.integers(1, 3))):
        *way, last = draw(st.sampled_from(list(_places(holder))[::-1]))
        parent, how = reduce(getitem, way, holder), draw(st.sampled_from(["replace"] * 4 + ["remove", "rename"]))
        if how == "replace" or not isinstance(parent, dict):
            parent[last] = copy.deepcopy(draw(values))
        elif how == "remove":
            del parent[last]
        else:
            parent[draw(phrases("a", "/", "..", most=2))] = parent.pop(last)
    return holder[0]


def _places(value, way=()):
    for key, inner in value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ():
        yield (*way, key)
        yield from _places(inner, (*way, key))
