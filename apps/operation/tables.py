"""A table's rows as lines of JSON that mean the same on every database."""

import base64
import json
from collections.abc import Iterable, Iterator
from datetime import date, time, timedelta
from decimal import Decimal
from typing import Any
from uuid import UUID

from django.apps.registry import Apps
from django.db import models
from django.utils.duration import duration_iso_string

# Sign-ins are left behind on purpose. The rest is Django's own, and is made again by migrating.
_LEFT_OUT = ("admin", "auth", "contenttypes", "sessions")
_BATCH_BYTES = 4 * 1024 * 1024
_BATCH_ROWS = 1000

Table = type[models.Model]


def tables_of(registry: Apps) -> dict[str, Table]:
    kept = (model for model in registry.get_models(include_auto_created=True) if model._meta.app_label not in _LEFT_OUT)
    return {model._meta.label_lower: model for model in kept if model._meta.managed and not model._meta.proxy}


def columns_of(table: Table) -> list[str]:
    return [field.attname for field in table._meta.concrete_fields]


def read_rows(table: Table) -> Iterator[bytes]:
    holds_files = any(isinstance(field, models.BinaryField) for field in table._meta.concrete_fields)
    rows = table._base_manager.order_by().values_list(*columns_of(table))
    for row in rows.iterator(4 if holds_files else _BATCH_ROWS):
        yield json.dumps(row, default=_as_text, separators=(",", ":")).encode() + b"\n"


def write_rows(table: Table, columns: list[str], lines: Iterable[bytes]) -> None:
    """`table` must be a historical model: its automatic times are switched off, so that rows keep their own."""
    by_column = {field.attname: field for field in table._meta.concrete_fields}
    fields = [by_column[column] for column in columns]
    for field in fields:
        if isinstance(field, models.DateField):
            field.auto_now = field.auto_now_add = False
    waiting, waiting_bytes = [], 0
    for line in lines:
        values = zip(fields, json.loads(line), strict=True)
        waiting.append(table(**{field.attname: _from_json(field, value) for field, value in values}))
        waiting_bytes += len(line)
        if len(waiting) >= _BATCH_ROWS or waiting_bytes >= _BATCH_BYTES:
            table._base_manager.bulk_create(waiting)
            waiting, waiting_bytes = [], 0
    table._base_manager.bulk_create(waiting)


def _as_text(value: object) -> str:
    if isinstance(value, bytes | memoryview):
        return base64.b64encode(value).decode()
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, timedelta):
        return duration_iso_string(value)
    if isinstance(value, UUID | Decimal):
        return str(value)
    raise TypeError(f"a backup cannot hold a {type(value).__name__}")


def _from_json(field: "models.Field[Any, Any]", value: Any) -> Any:
    return None if value is None else field.to_python(value)
