"""Converts a suite to the entries of its form and back, keeping whatever the form does not show as it was written.

It also finds the field that makes a suite invalid, and merges a form with edits that someone else saved meanwhile.
"""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from difflib import SequenceMatcher
from typing import Any, TypeVar

from skillnote.evals import layouts
from skillnote.evals.errors import NoSuite, SuiteError
from skillnote.evals.layouts import CRITERION_PREFIXES, JUDGE, PROMPT_KEYS, QUERY_KEYS, key_used
from skillnote.evals.suite import FILE_CONTENT_TYPES, SKILL_LOADED, SUITE_PATH, parse_cases
from skillnote.evals.text import parse_json
from skillnote.format.tree import File

CHOICES = {"yes": True, "no": False, "either": None}
_VALID_ASSERTION = ("contains", "x")
_NO_PROMPT = "Write what the user says."
_NO_VALUE = "Give this assertion a value, so that the answer can be checked."
_BOTH_CHANGED = "Someone changed this to “{}” after you opened the form. Save again to replace it with yours."
_THEY_REMOVED = "Someone removed this after you opened the form. Save again to put it back, or remove it."
_THEY_CHANGED = "You removed this, but someone has changed it since you opened the form. Keep it, or remove it again."


@dataclass
class CaseEntry:
    place: int | None = None  # Its index in the suite that was opened, or None for a new entry.
    prompt: str = ""
    files: list[str] = field(default_factory=list)
    assertions: list[tuple[str, str]] = field(default_factory=list)
    choice: str = ""  # Whether the skill must be chosen, as a key of CHOICES. Anything else leaves that as it was.
    faults: dict[str, str] = field(default_factory=dict, compare=False)  # By the name of a field, or "entry".
    faulty_assertion: int | None = field(default=None, compare=False)


@dataclass
class TriggerEntry:
    place: int | None = None
    query: str = ""
    should_trigger: bool = True
    reads: list[str] = field(default_factory=list)  # The skill's files that the agent must open.
    faults: dict[str, str] = field(default_factory=dict, compare=False)


@dataclass
class Entries:
    cases: list[CaseEntry]
    triggers: list[TriggerEntry]

    @property
    def has_faults(self) -> bool:
        return any(case.faults for case in self.cases) or any(trigger.faults for trigger in self.triggers)


def read_entries(raw: Any, name: str = "") -> Entries:
    """Read the suite of the skill `name` leniently, so that an invalid suite can be opened and fixed."""
    document = layouts.full_form(raw)
    items = _items(document, layouts.case_list_key(document))
    own_names = layouts.own_names(document, items.values(), name)
    cases, triggers = [], []
    for place, item in items.items():
        prompt, expected = _form_text(item.get(key_used(item, PROMPT_KEYS))), layouts.expected_choice(item, own_names)
        choice = next(word for word, value in CHOICES.items() if value is expected)
        cases.append(CaseEntry(place, prompt, _lines(item.get("files")), _assertions(item), choice))
    for place, item in _items(document, "triggers").items():
        query = _form_text(item.get(key_used(item, QUERY_KEYS)))
        triggers.append(TriggerEntry(place, query, bool(item.get("should_trigger")), _lines(item.get("reads"))))
    return Entries(cases, triggers)


def apply_entries(raw: Any, entries: Entries, name: str = "") -> Any:
    """Return the suite with these entries, in its original layout and spellings. Blanked entries are dropped."""
    opened = layouts.full_form(raw)
    key = layouts.case_list_key(opened)
    old_cases, old_triggers = _items(opened, key), _items(opened, "triggers")
    own_names = layouts.own_names(opened, old_cases.values(), name)
    prompt_key = key_used(old_cases.get(0, {}), PROMPT_KEYS)
    last_id = max((item["id"] for item in old_cases.values() if type(item.get("id")) is int), default=0)
    cases = []
    for entry in entries.cases:
        old = old_cases.get(-1 if entry.place is None else entry.place, {})
        # Keep a case that only looks blank because it uses keys that the form does not know.
        shown = _assertions(old)
        looked_blank = old and not shown and not _form_text(old.get(key_used(old, PROMPT_KEYS)))
        assertions = [typed for typed in entry.assertions if not _is_blank(*typed) or typed in shown]
        if entry.prompt.strip() or assertions or entry.files or looked_blank:
            old = old or {"id": (last_id := last_id + 1), prompt_key: ""}
            case = _with_list(_with_text(old, key_used(old, PROMPT_KEYS), entry.prompt), "files", entry.files)
            if entry.choice in CHOICES and CHOICES[entry.choice] is not layouts.expected_choice(old, own_names):
                case = _with_choice(case, CHOICES[entry.choice], min(own_names))
            cases.append(case if assertions == _assertions(old) else _with_assertions(case, assertions))
    triggers = []
    for trigger in entries.triggers:
        old = old_triggers.get(-1 if trigger.place is None else trigger.place, {})
        if trigger.query.strip() or trigger.reads or (old and not _form_text(old.get(key_used(old, QUERY_KEYS)))):
            item = _with_text(old, key_used(old, QUERY_KEYS), trigger.query)
            triggers.append(_with_list({**item, "should_trigger": trigger.should_trigger}, "reads", trigger.reads))
    return _in_layout_of(raw, _with_list(_with_list(opened, key, cases), "triggers", triggers))


def _in_layout_of(raw: Any, document: dict[str, Any]) -> Any:
    """A bare list or a single case stays one, unless it can no longer hold the suite."""
    if key := layouts.wrapping_key(raw):
        items = document[key]
        bare = items[0] if isinstance(raw, dict) and len(items) == 1 else items
        if layouts.full_form(bare) == document:
            return bare
    return document


def _with_choice(case: dict[str, Any], choice: bool | None, name: str) -> dict[str, Any]:
    if choice is None:
        return {key: value for key, value in case.items() if key not in ("expected_skill", "should_trigger")}
    if "expected_skill" in case:
        case = {**case, "expected_skill": name if choice else None}
    return {**case, "should_trigger": choice}


def _with_assertions(case: dict[str, Any], typed: list[tuple[str, str]]) -> dict[str, Any]:
    """Keep each unchanged or reworded assertion under its original key, with its labels."""
    old, shown = layouts.written_assertions(case), _assertions(case)
    by_key: dict[str, list[Any]] = {key: [] for key, _ in old}
    for action, start, end, typed_start, typed_end in SequenceMatcher(None, shown, typed).get_opcodes():
        for place, (kind, value) in enumerate(typed[typed_start:typed_end], start):
            key, raw = old[place] if place < end and shown[place][0] == kind else ("", None)
            if key and action != "equal":
                raw = _reworded(key, raw, kind, value)
            # `expected_output` counts only while it stands alone, so beside others it becomes an assertion too.
            if raw is None or (key == "expected_output" and len(typed) > len(old)):
                key, raw = _new_assertion(case, kind, value)
            by_key.setdefault(key, []).append(raw)
    case = dict(case)
    for key, values in by_key.items():
        if key not in CRITERION_PREFIXES or isinstance(case[key], list):
            case[key] = values
        elif values:
            case[key] = values[0]
        elif key != "expected_output" or not typed:
            del case[key]
    return case


def _reworded(key: str, raw: Any, kind: str, value: str) -> Any:
    """Return the assertion with its new text, or None if its key cannot hold that text."""
    if prefix := CRITERION_PREFIXES.get(key):
        return value.removeprefix(prefix) if value.startswith(prefix) and value != prefix else None
    if not isinstance(raw, dict):
        return value
    value_key = layouts.value_key(raw)
    return {**raw, **(_stored_fields(kind, value, value_key) or {value_key: ""})}


def _new_assertion(case: Mapping[str, Any], kind: str, value: str) -> tuple[str, Any]:
    """Return the key and value for a new assertion. A statement goes where the suite's own tool will find it."""
    lists = [key for key in layouts.STATEMENT_LIST_KEYS if key in case]
    if any(isinstance(item, str) for item in layouts.as_list(case.get("assertions"))):
        lists.append("assertions")
    if kind == JUDGE and lists:
        return lists[0], value
    return "assertions", {"type": kind, **_stored_fields(kind, value, "value")}


def _with_text(item: dict[str, Any], key: str, typed: str) -> dict[str, Any]:
    return item if isinstance(item.get(key), str) and _form_text(item[key]) == typed else {**item, key: typed}


def _with_list(item: dict[str, Any], key: str, values: list[Any]) -> dict[str, Any]:
    return {**item, key: values} if values or item.get(key) is not None else item


def _is_blank(kind: str, value: str) -> bool:
    return not value.strip() and kind != SKILL_LOADED


def _stored_fields(kind: str, typed: str, value_key: str) -> dict[str, Any]:
    """The form has one field for an assertion, so the path of a file goes on its first line."""
    if kind == SKILL_LOADED and not typed.strip():
        return {}
    if kind in FILE_CONTENT_TYPES:
        path, _, value = typed.partition("\n")
        return {"path": path.strip(), value_key: value}
    return {value_key: _stored_value(kind, typed)}


def _stored_value(kind: str, value: str) -> Any:
    try:
        return parse_json(value) if kind == "json_schema" else value
    except ValueError:
        return value  # Loading the suite says what is wrong with it.


def _items(document: Mapping[str, Any], key: str) -> dict[int, dict[str, Any]]:
    text_key = "query" if key == "triggers" else "prompt"
    items = enumerate(layouts.as_list(document.get(key)))
    return {place: item if isinstance(item, dict) else {text_key: item} for place, item in items}


def _assertions(item: Mapping[str, Any]) -> list[tuple[str, str]]:
    shown = []
    for key, raw in layouts.written_assertions(item):
        kind, value = map(_form_text, layouts.type_and_value(key, raw))
        shown.append((kind, f"{_form_text(raw.get('path'))}\n{value}" if kind in FILE_CONTENT_TYPES else value))
    return shown


def _lines(value: Any) -> list[str]:
    return [_form_text(line) for line in layouts.as_list(value)]


def _form_text(value: Any) -> str:
    if isinstance(value, str):
        return re.sub(r"\r\n?", "\n", value)  # As a browser will send it back.
    return "" if value is None else json.dumps(value, indent=2, ensure_ascii=False)


def mark_first_fault(raw: Any, entries: Entries, files: Mapping[str, File], name: str, fault: str) -> None:
    """Attach `fault`, the reason why the suite does not load, to the field that causes it.

    Each entry is loaded alone, and then each part of the one that fails, so that only the loader decides what is valid.
    """
    fault = fault.removeprefix(f"{SUITE_PATH}: ")

    def fails(entry: CaseEntry | TriggerEntry) -> bool:
        alone = Entries([entry], []) if isinstance(entry, CaseEntry) else Entries([], [entry])
        try:
            parse_cases(layouts.full_form(apply_entries(raw, alone, name)), files, name)
        except NoSuite:
            return False  # A blank entry is dropped.
        except SuiteError:
            return True
        return False

    if case := next(filter(fails, entries.cases), None):
        wrong = (at for at, check in enumerate(case.assertions) if fails(CaseEntry(None, "x", [], [check])))
        blank = [at for at, typed in enumerate(case.assertions) if _is_blank(*typed)]
        if not case.prompt.strip():
            case.faults["prompt"] = _NO_PROMPT
        elif (place := next((at for at in wrong if at not in blank), None)) is not None:
            case.faults["assertions"], case.faulty_assertion = fault, place
        elif fails(CaseEntry(None, "x", case.files, [_VALID_ASSERTION])):
            case.faults["files"] = fault
        else:
            case.faults["assertions"] = _NO_VALUE if blank else fault
            case.faulty_assertion = blank[0] if blank else None
    elif trigger := next(filter(fails, entries.triggers), None):
        trigger.faults.update({"reads": fault} if trigger.query.strip() else {"query": _NO_PROMPT})
    elif entries.cases and not any(case.prompt.strip() for case in entries.cases) and not entries.triggers:
        entries.cases[0].faults["prompt"] = _NO_PROMPT


_Entry = TypeVar("_Entry", CaseEntry, TriggerEntry)


def merge_entries(opened: Entries, typed: Entries, current: Entries) -> Entries:
    """Apply the `typed` edits to `current`. Where both sides changed the same thing, the entry gets a fault."""
    cases = _merge_lists(opened.cases, typed.cases, current.cases)
    return Entries(cases, _merge_lists(opened.triggers, typed.triggers, current.triggers))


def _merge_lists(opened: Sequence[_Entry], typed: Sequence[_Entry], current: Sequence[_Entry]) -> list[_Entry]:
    origins = _origins(opened, current)
    ours = {entry.place: entry for entry in typed}
    merged = []
    for theirs in current:
        old = origins.get(theirs.place)
        if old is None:
            merged.append(theirs)
        elif old.place in ours:
            merged.append(_merge_entry(old, ours[old.place], theirs))
        elif _values(old) != _values(theirs):
            merged.append(replace(theirs, faults={"entry": _THEY_CHANGED}))
    surviving, before = {old.place for old in origins.values()}, {old.place: old for old in opened}
    for entry in typed:
        if entry.place not in before:
            merged.append(replace(entry, place=None))
        elif entry.place not in surviving and _values(entry) != _values(before[entry.place]):
            merged.append(replace(entry, place=None, faults={"entry": _THEY_REMOVED}))
    return merged


def _merge_entry(old: _Entry, ours: _Entry, theirs: _Entry) -> _Entry:
    edited, faults = {}, {}
    before, now = _values(old), _values(theirs)
    for name, value in _values(ours).items():
        if value not in (before[name], now[name]):
            edited[name] = value
            if before[name] != now[name]:
                faults[name] = _BOTH_CHANGED.format(_as_text(now[name])[:500])
    return replace(theirs, **edited, faults=faults)


def _origins(opened: Sequence[_Entry], current: Sequence[_Entry]) -> dict[int | None, _Entry]:
    """Map each current entry's place to the entry that it used to be. The most reliable matches are tried first."""
    match_keys: list[Callable[[_Entry], Any]] = [
        _values,
        lambda entry: entry.prompt if isinstance(entry, CaseEntry) else entry.query,
        lambda entry: entry.assertions or [entry.place] if isinstance(entry, CaseEntry) else entry.place,
    ]
    origins: dict[int | None, _Entry] = {}
    unmatched = {entry.place: entry for entry in opened}
    for match_key in match_keys:
        places: dict[str, list[int | None]] = {}
        for place, entry in unmatched.items():
            places.setdefault(repr(match_key(entry)), []).append(place)
        for entry in current:
            if entry.place not in origins and (alike := places.get(repr(match_key(entry)))):
                origins[entry.place] = unmatched.pop(alike.pop(0))
    return origins


def _values(entry: CaseEntry | TriggerEntry) -> dict[str, Any]:
    return {item.name: getattr(entry, item.name) for item in fields(entry) if item.compare and item.name != "place"}


def _as_text(value: Any) -> str:
    if isinstance(value, list | tuple):
        return (", " if isinstance(value, list) else " ").join(map(_as_text, value))
    if isinstance(value, bool):
        return "Chosen" if value else "Left alone"
    return str(value)
