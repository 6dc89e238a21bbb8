"""Signed values for links. A link works for a day."""

from django.core import signing

_SECONDS = 24 * 3600


def code_for(value: str, salt: str) -> str:
    return signing.dumps(value, salt=salt).replace(":", ".")


def value_of(code: str, salt: str) -> str | None:
    try:
        return str(signing.loads(code.replace(".", ":"), salt=salt, max_age=_SECONDS))
    except signing.BadSignature:
        return None
