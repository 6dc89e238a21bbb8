"""Query parameters: `Parameter` declares one for the OpenAPI document, and the `*_param` functions read one."""

import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime, time

from django.http import QueryDict
from drf_spectacular.utils import OpenApiParameter
from rest_framework.request import Request

from apps.api.serializers import TEXT, Constraint, integer_range
from apps.core.errors import Invalid

MAX_INTEGER = 999_999_999
_BOOLEANS = {"true": True, "1": True, "false": False, "0": False}
# A space before the offset is a + that was not escaped in the URL.
_TIME = re.compile(
    r"(?P<day>\d{4}-\d\d-\d\d)(?:[T ](?P<time>\d\d:\d\d[\d:.,]*)(?: *Z| *(?P<sign>[-+ ])(?P<offset>[\d:]+))?)?"
)


@dataclass(frozen=True)
class Parameter:
    """A query parameter's description and JSON Schema."""

    description: str
    schema: Constraint | None = None
    is_required: bool = False

    def as_openapi(self, name: str) -> OpenApiParameter:
        schema = self.schema or TEXT
        if self.is_required:
            return OpenApiParameter(name, {**schema, "minLength": 1}, required=True, description=self.description)
        # A list is one value, with commas in it.
        style = {"style": "form", "explode": False} if schema.get("type") == "array" else {}
        return OpenApiParameter(name, schema, description=self.description, **style)  # type: ignore[arg-type]


def int_parameter(description: str, minimum: int = 0, maximum: int = MAX_INTEGER) -> Parameter:
    return Parameter(description, integer_range(minimum, maximum))


def int_param(request: Request, name: str, default: int, minimum: int = 0, maximum: int = MAX_INTEGER) -> int:
    text = request.query_params.get(name) or str(default)
    if not (text.isascii() and text.isdecimal() and len(text) < 10 and minimum <= int(text) <= maximum):
        raise Invalid(f"{name} must be a whole number from {minimum} to {maximum:,}.")
    return int(text)


def bool_param(request: Request, name: str) -> bool | None:
    return parse_bool(request.query_params, name)


def parse_bool(query: QueryDict, name: str) -> bool | None:
    text = query.get(name, "").lower()
    if text and text not in _BOOLEANS:
        raise Invalid(f"{name} must be true or false.")
    return _BOOLEANS.get(text)


def required_param(request: Request, name: str) -> str:
    if text := request.query_params.get(name):
        return text
    raise Invalid(f"Give the {name}.")


def date_param(request: Request, name: str) -> date | None:
    text = request.query_params.get(name)
    try:
        return date.fromisoformat(text) if text else None
    except ValueError:
        raise Invalid(f"{name} must be a date, such as 2026-01-31.") from None


def time_param(request: Request, name: str, time_of_day: time = time.min) -> datetime | None:
    """Read a time, which is in UTC unless it has an offset. A date alone means `time_of_day` on that day."""
    if not (text := request.query_params.get(name, "").strip()):
        return None
    if parts := _TIME.fullmatch(text.upper()):
        offset = f"{'-' if parts['sign'] == '-' else '+'}{parts['offset'] or '00'}"
        with suppress(ValueError, OverflowError):
            return datetime.fromisoformat(f"{parts['day']}T{parts['time'] or time_of_day}{offset}").astimezone(UTC)
    raise Invalid(
        f"{name} must be a date or a time, such as 2026-01-31, 2026-01-31T09:30Z or 2026-01-31T09:30:00+02:00."
    )


def list_param(query: QueryDict, name: str) -> tuple[str, ...]:
    """Return the values of a parameter that is separated by commas, repeated, or both."""
    values = ",".join(query.getlist(name)).split(",")
    return tuple(value.strip() for value in values if value.strip())
