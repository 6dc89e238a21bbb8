"""A suite as a form holds it, and back. What the form does not show is kept as it was written."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from skillnote.evals.suite import JUDGE, type_and_value, written_assertions
from skillnote.evals.text import parse_json


@dataclass
class CaseEntry:
    place: int | None = None  # In the suite that was opened; None for a new one.
    prompt: str = ""
    files: list[str] = field(default_factory=list)
    assertions: list[tuple[str, str]] = field(default_factory=list)


@dataclass
class TriggerEntry:
    place: int | None = None
    query: str = ""
    should_trigger: bool = True
    reads: list[str] = field(default_factory=list)


@dataclass
class Entries:
    cases: list[CaseEntry]
    triggers: list[TriggerEntry]


def entries_of(document: Mapping[str, Any]) -> Entries:
    """Lenient, so that a suite with a fault can be opened and mended."""
    cases = [
        CaseEntry(place, _shown(item.get("prompt")), _lines(item.get("files")), _assertions(item))
        for place, item in _items(document, "evals").items()
    ]
    triggers = [
        TriggerEntry(place, _shown(item.get("query")), bool(item.get("should_trigger")), _lines(item.get("reads")))
        for place, item in _items(document, "triggers").items()
    ]
    return Entries(cases, triggers)


def document_with(opened: Mapping[str, Any], entries: Entries) -> dict[str, Any]:
    """Entries and assertions that were left blank are dropped."""
    old_cases, old_triggers = _items(opened, "evals"), _items(opened, "triggers")
    last_id = max((item["id"] for item in old_cases.values() if type(item.get("id")) is int), default=0)
    cases = []
    for entry in entries.cases:
        assertions = [(kind, value) for kind, value in entry.assertions if value.strip()]
        if entry.prompt.strip() or assertions:
            old = old_cases.get(-1 if entry.place is None else entry.place) or {"id": (last_id := last_id + 1)}
            case = _with_list({**old, "prompt": entry.prompt}, "files", entry.files)
            cases.append(case if assertions == _assertions(old) else _with_assertions(case, assertions))
    triggers = []
    for trigger in entries.triggers:
        if trigger.query.strip() or trigger.reads:
            old = old_triggers.get(-1 if trigger.place is None else trigger.place, {})
            item = {**old, "query": trigger.query, "should_trigger": trigger.should_trigger}
            triggers.append(_with_list(item, "reads", trigger.reads))
    return _with_list({**opened, "evals": cases}, "triggers", triggers)


def _with_assertions(case: dict[str, Any], assertions: list[tuple[str, str]]) -> dict[str, Any]:
    if "expectations" in case:  # So that skill-creator still finds them.
        case = {**case, "expectations": [value for kind, value in assertions if kind == JUDGE]}
        assertions = [(kind, value) for kind, value in assertions if kind != JUDGE]
    return _with_list(
        case, "assertions", [{"type": kind, "value": _written(kind, value)} for kind, value in assertions]
    )


def _with_list(item: dict[str, Any], key: str, values: list[Any]) -> dict[str, Any]:
    return {**item, key: values} if values or key in item else item


def _written(kind: str, value: str) -> Any:
    try:
        return parse_json(value) if kind == "json_schema" else value
    except ValueError:
        return value  # Loading the suite says what is wrong with it.


def _items(document: Mapping[str, Any], key: str) -> dict[int, dict[str, Any]]:
    listed = document.get(key)
    found = enumerate(listed) if isinstance(listed, list) else ()
    return {place: item if isinstance(item, dict) else {"prompt": item, "query": item} for place, item in found}


def _assertions(item: Mapping[str, Any]) -> list[tuple[str, str]]:
    return [(_shown(kind), _shown(value)) for kind, value in map(type_and_value, written_assertions(item, "a case"))]


def _lines(value: Any) -> list[str]:
    return [_shown(each) for each in value] if isinstance(value, list) else []


def _shown(value: Any) -> str:
    return "" if value is None else value if isinstance(value, str) else json.dumps(value, indent=2, ensure_ascii=False)
