"""What the features' serializers share: strict fields, JSON Schema helpers, and common bodies and replies.

A request is validated by a DRF serializer named `...Body`, whose name appears in the OpenAPI document. A reply is a
TypedDict that a plain function builds.
"""

import base64
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from typing import Any, TypedDict, overload

from django.conf import settings
from rest_framework import serializers
from rest_framework.validators import ProhibitSurrogateCharactersValidator

from apps.authoring.edits import Edit, FileEdit
from apps.core.errors import Invalid, convert_format_errors
from skillnote.format.tree import File

# A constraint is JSON Schema that only describes a value in the OpenAPI document. The action enforces the rule and
# words the error. A test fails if the server accepts a value that a constraint rules out.
Constraint = dict[str, Any]

TEXT: Constraint = {"type": "string"}
BOOLEAN: Constraint = {"type": "boolean"}
DATE: Constraint = {"type": "string", "format": "date"}
NOT_BLANK: Constraint = {"type": "string", "minLength": 1, "pattern": r"\S"}

# These are the options of a field for which absent and null both mean "leave it as it is".
OPTIONAL: dict[str, Any] = {"default": None, "allow_null": True}


def one_of(values: Iterable[str]) -> Constraint:
    return {"type": "string", "enum": [str(value) for value in values]}


def integer_range(minimum: int, maximum: int) -> Constraint:
    return {"type": "integer", "minimum": minimum, "maximum": maximum}


def matches(pattern: str) -> Constraint:
    return {"type": "string", "pattern": f"^(?:{pattern})$"}


def list_of(item: Constraint, minimum: int = 0) -> Constraint:
    return {"type": "array", "items": item, **({"minItems": minimum} if minimum else {})}


class Body(serializers.Serializer[Any]):
    """The fields of a request. Unknown fields are ignored."""


class _NoSurrogates(ProhibitSurrogateCharactersValidator):
    def __call__(self, value: Any) -> None:
        """DRF's check loops over a whole skill's text in Python, so it runs only to word the error."""
        try:
            value.encode()
        except UnicodeEncodeError:
            super().__call__(value)


def validated(serializer_class: type[Body], data: Any) -> dict[str, Any]:
    if not isinstance(data, Mapping):
        raise Invalid("The body must be a JSON object.")
    serializer = serializer_class(data=data)
    serializer.is_valid(raise_exception=True)
    return dict(serializer.validated_data)


# DRF's own fields coerce, for example 1 to "1". These accept only their own JSON type.
class TextField(serializers.CharField):
    def __init__(self, constraint: Constraint | None = None, **options: Any) -> None:
        self.constraint = constraint or {}
        super().__init__(**{"trim_whitespace": False, "allow_blank": True, **options})
        slow = ProhibitSurrogateCharactersValidator
        self.validators = [_NoSurrogates() if isinstance(each, slow) else each for each in self.validators]

    def to_internal_value(self, data: Any) -> str:
        if not isinstance(data, str):
            raise serializers.ValidationError("Expected a string.")
        return data


class IntegerField(serializers.IntegerField):
    def __init__(self, constraint: Constraint | None = None, **options: Any) -> None:
        self.constraint = constraint or {}
        super().__init__(min_value=0, max_value=2**31 - 1, **options)

    def to_internal_value(self, data: Any) -> int:
        if type(data) is not int:
            raise serializers.ValidationError("Expected a whole number.")
        return data


class NumberField(serializers.FloatField):
    def __init__(self, maximum: int = 2**31 - 1, **options: Any) -> None:
        super().__init__(min_value=0, max_value=maximum, **options)

    def to_internal_value(self, data: Any) -> float:
        if type(data) not in (int, float):
            raise serializers.ValidationError("Expected a number.")
        return super().to_internal_value(data)


class BooleanField(serializers.BooleanField):
    def to_internal_value(self, data: Any) -> bool:
        if not isinstance(data, bool):
            raise serializers.ValidationError("Expected true or false.")
        return data


class UUIDField(serializers.UUIDField):
    def to_internal_value(self, data: Any) -> Any:
        return super().to_internal_value(data) if isinstance(data, str) else self.fail("invalid")


class DateTimeField(serializers.DateTimeField):
    def to_internal_value(self, value: Any) -> datetime:
        try:
            moment = datetime.fromisoformat(value)
            return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
        except (TypeError, ValueError, OverflowError):
            raise serializers.ValidationError("Expected a time such as 2026-01-31T09:30:00Z.") from None


class TextListField(serializers.ListField):
    def __init__(self, constraint: Constraint | None = None, **options: Any) -> None:
        self.constraint = constraint or {}
        super().__init__(child=TextField(allow_blank=False, max_length=200), max_length=100, **options)

    def to_internal_value(self, data: Any) -> list[Any]:
        # The length is checked before the items, of which there may be millions.
        if isinstance(data, list) and len(data) > 100:
            self.fail("max_length", max_length=100)
        return super().to_internal_value(data)


class ReasonBody(Body):
    reason = TextField(default="")


class FileBody(Body):
    content = TextField(**OPTIONAL)
    content_base64 = TextField(**OPTIONAL)
    executable = BooleanField(**OPTIONAL)

    def validate(self, attrs: dict[str, Any]) -> FileEdit:
        text, encoded = attrs["content"], attrs["content_base64"]
        if (text is not None and encoded is not None) or (text, encoded, attrs["executable"]) == (None,) * 3:
            raise serializers.ValidationError("Give content or content_base64, or executable alone.")
        try:
            content = base64.b64decode(encoded, validate=True) if encoded is not None else None
        except ValueError as error:
            raise serializers.ValidationError("content_base64 is not Base64.") from error
        content = text.encode() if text is not None else content
        return FileEdit(None if content is None else File.from_bytes("", content), attrs["executable"])


class FilesField(serializers.DictField):
    def __init__(self, **options: Any) -> None:
        help_text = "By path. Null removes a file; files that are not named stay as they are."
        super().__init__(child=FileBody(allow_null=True), help_text=help_text, **options)

    def to_internal_value(self, data: Any) -> Any:
        with convert_format_errors():
            settings.LIMITS.check("skill_files", len(data) if isinstance(data, dict) else 0, "too many files")
        return super().to_internal_value(data)


class EditBody(Body):
    name = TextField(**OPTIONAL, max_length=200)
    description = TextField(**OPTIONAL)
    content_md = TextField(**OPTIONAL, help_text="The text of SKILL.md after its frontmatter.")
    extra_frontmatter = TextField(**OPTIONAL, help_text="YAML for every key but name and description.")
    files = FilesField(**OPTIONAL)
    note = TextField(**OPTIONAL, help_text="For the reviewers.")

    def validate_name(self, name: str | None) -> str | None:
        if name is not None and not name.strip():
            raise serializers.ValidationError("This field may not be blank.")
        return name


def build_edit(fields: Mapping[str, Any]) -> Edit:
    return Edit(
        files=fields["files"] or {},
        name=fields["name"],
        description=fields["description"],
        body=fields["content_md"],
        extra_frontmatter=fields["extra_frontmatter"],
    )


class ErrorDetail(TypedDict):
    code: str
    message: str


class ErrorReply(TypedDict):
    error: ErrorDetail


class JobReference(TypedDict):
    id: str


class QueuedJob(TypedDict):
    job: JobReference


@overload
def iso(moment: datetime) -> str: ...
@overload
def iso(moment: datetime | None) -> str | None: ...
def iso(moment: datetime | None) -> str | None:
    """Format a time as ISO 8601, with `Z` for UTC."""
    return moment.isoformat().replace("+00:00", "Z") if moment else None
