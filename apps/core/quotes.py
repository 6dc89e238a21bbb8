"""Finding where people have quoted a file that is being purged. Nobody has said which part of it is the secret."""

import re
from typing import Any

from django.db.models import QuerySet

from apps.core.scrub import REDACTED, values_of_secrets
from skillnote.format.limits import MIB

_MOST_READ_AS_TEXT = 2 * MIB
_SHORTEST_VALUE = 4
_NO_SECRETS = ("true", "false", "null", "none")
_SHORTEST = 8
_WORDS = (re.compile(r"\S+"), re.compile(r"[\w+/-]+"))
_AROUND_A_WORD = "\"'`.,;:!?()[]{}<>*"
_UNLIKE_PROSE = re.compile(r"\d|[a-z][A-Z]|[^\W_]{20}|\w[!#$%&*@^]")


class Quotes:
    """A quote is a whole line of the file, a value that it gives as a secret, or a part of it that is unlike prose."""

    def __init__(self, content: bytes) -> None:
        self._content = content
        text = content[:_MOST_READ_AS_TEXT].decode(errors="replace")
        lines = {line for line in map(str.strip, text.splitlines()) if len(line) >= _SHORTEST}
        values = (value for value in values_of_secrets(text) if value.lower() not in _NO_SECRETS)
        self._known = lines | {value for value in values if len(value) >= _SHORTEST_VALUE}
        self.found: set[str] = set()

    def erased(self, text: str) -> str:
        words = {word.strip(_AROUND_A_WORD) for pattern in _WORDS for word in pattern.findall(text)}
        odd = (word for word in words if len(word) >= _SHORTEST and _UNLIKE_PROSE.search(word))
        quoted = {word for word in odd if word.encode(errors="replace") in self._content}
        quoted |= {known for known in self._known if known in text}
        if not quoted:
            return text
        self.found |= quoted
        return re.sub("|".join(map(re.escape, sorted(quoted, key=len, reverse=True))), REDACTED, text)

    def erase_in(self, rows: QuerySet[Any], *columns: str) -> None:
        for column in columns:
            texts = rows.exclude(**{column: ""}).order_by().values_list(column, flat=True).distinct()
            for text in list(texts):
                if (erased := self.erased(text)) != text:
                    rows.filter(**{column: text}).update(**{column: erased})

    def erase_reason(self, data: dict[str, Any]) -> bool:
        """In an event's data, or a copy of it. Says whether that has changed."""
        reason = data.get("reason")
        if isinstance(reason, str):
            data["reason"] = self.erased(reason)
        return data.get("reason") != reason
