"""Query parameters that have a type."""

from datetime import date

from rest_framework.request import Request

from apps.core.errors import Invalid


def whole(request: Request, name: str, default: int) -> int:
    text = request.query_params.get(name) or str(default)
    if not (text.isascii() and text.isdecimal() and len(text) < 10):
        raise Invalid(f"{name} must be a whole number from 0 to 999999999.")
    return int(text)


def day(request: Request, name: str) -> date | None:
    text = request.query_params.get(name)
    try:
        return date.fromisoformat(text) if text else None
    except ValueError:
        raise Invalid(f"{name} must be a date, such as 2026-01-31.") from None
