"""Edit one value of a JSON object without changing any other character."""

import json
import re

_KEY = re.compile(r'[{,]\s*("(?:[^"\\]|\\.)*")\s*:\s*')
_SPACE = re.compile(r"\s*")


def with_json_value(text: str, key: str, value: str) -> str:
    """Set a key at the top of `text`, which must be a valid JSON object. A new key comes first."""
    written, decoder = json.dumps(value, ensure_ascii=False), json.JSONDecoder()
    opening = position = text.index("{")
    span = None
    while match := _KEY.match(text, position):
        _, end = decoder.raw_decode(text, match.end())
        if json.loads(match[1]) == key:
            span = match.end(), end  # Of repeated keys, the last one counts.
        position = end + len(_space_at(text, end))
    if span:
        return text[: span[0]] + written + text[span[1] :]
    comma = "," if position > opening else ""
    entry = f"{_space_at(text, opening + 1)}{json.dumps(key)}: {written}{comma}"
    return text[: opening + 1] + entry + text[opening + 1 :]


def _space_at(text: str, position: int) -> str:
    match = _SPACE.match(text, position)
    return match[0] if match else ""
