"""Warns about mistakes in a skill's eval suite, however the skill arrives."""

from collections.abc import Iterator, Mapping
from difflib import get_close_matches
from itertools import islice
from typing import Any

from skillnote.evals import layouts
from skillnote.evals.errors import SuiteError, SuiteTooSlow
from skillnote.evals.suite import MAX_ASSERTIONS, MAX_CASES, SUITE_PATH, find_path, parse_cases, read_document
from skillnote.format.errors import Message
from skillnote.format.skill import SkillContent
from skillnote.format.tree import File

# The editor lints at every pause in typing, and one push may hold thousands of suites.
MAX_SECONDS = 0.25
MAX_WARNINGS = 10
_MAX_UNKNOWN_KEYS = 200

_SUITE_KEYS = (*layouts.CASE_LIST_KEYS, "triggers")
_TRIGGER_KEYS = (*layouts.QUERY_KEYS, "should_trigger", "reads")
_CASE_KEYS = (*layouts.PROMPT_KEYS, *layouts.ASSERTION_KEYS, "files", "should_trigger")
_CASE_KEYS += ("expected_skill", "acceptable_skills", "expected_references")
_ASSERTION_KEYS = ("type", *layouts.VALUE_KEYS, "path", "text", "description")
# These resemble our keys, but are valid in other tools.
_OTHER_TOOLS_KEYS = {"expected_script", "expected_test", "expected_files", "expected_tools", "expected_outcome"}


def lint_suite(skill: SkillContent, seconds: float = MAX_SECONDS) -> list[Message]:
    """Return the suite's warnings, if there is one. `seconds` limits the CPU time spent on regexes and schemas."""
    files = {file.path: file for file in skill.files}
    if SUITE_PATH not in files:
        return []
    document, messages = {}, []
    try:
        document = read_document(files[SUITE_PATH])
        parse_cases(document, files, skill.name, seconds)
    except SuiteTooSlow:
        text = "the suite is too slow to check here; run skillnote eval PATH --check"
        messages.append(Message("suite-unchecked", text, SUITE_PATH))
    except SuiteError as error:
        text = f"the suite cannot be run: {error.message.removeprefix(f'{SUITE_PATH}: ').removesuffix('.')}"
        messages.append(Message("suite-invalid", text, SUITE_PATH))
    return messages + likely_mistakes(document, files, skill.name)


def likely_mistakes(document: Mapping[str, Any], files: Mapping[str, File], name: str) -> list[Message]:
    """Warn about parts that the loader ignores, although their author probably meant them to count."""
    texts = (*_misspelt_keys(document), *_unused_parts(document, files, name))
    return [Message("suite-mistake", text, SUITE_PATH) for text in texts[:MAX_WARNINGS]]


def _misspelt_keys(document: Mapping[str, Any]) -> Iterator[str]:
    first_places: dict[tuple[str, tuple[str, ...]], str] = {}
    for where, item, known in _objects(document):
        for key in item:
            if key not in known and key not in _OTHER_TOOLS_KEYS and len(key) < 40:
                first_places.setdefault((key, known), where)
    for (key, known), where in islice(first_places.items(), _MAX_UNKNOWN_KEYS):
        lowered = key.lower()
        swapped = [other for other in known if sorted(other) == sorted(lowered)]  # In a short key, as in "tpye".
        if nearest := swapped or get_close_matches(lowered, known, n=1, cutoff=0.8):
            yield f'{where} has the unknown key "{key}", which is ignored; did you mean "{nearest[0]}"?'


def _objects(document: Mapping[str, Any]) -> Iterator[tuple[str, Mapping[str, Any], tuple[str, ...]]]:
    """Yield each object of the suite, with its location and the keys that it may have."""
    yield "the suite", document, _SUITE_KEYS
    for where, case in _cases(document):
        yield where, case, _CASE_KEYS
        for place, (key, raw) in enumerate(layouts.written_assertions(case)[:MAX_ASSERTIONS], 1):
            if isinstance(raw, dict) and key not in layouts.CRITERION_PREFIXES:
                yield f"{where}, assertion {place}", raw, _ASSERTION_KEYS
    for number, trigger in enumerate(layouts.as_list(document.get("triggers"))[:MAX_CASES], 1):
        if isinstance(trigger, dict):
            yield f"trigger {number}", trigger, _TRIGGER_KEYS


def _cases(document: Mapping[str, Any]) -> list[tuple[str, dict[str, Any]]]:
    items = enumerate(layouts.as_list(document.get(layouts.case_list_key(document)))[:MAX_CASES], 1)
    return [(f"case {str(item.get('id', number))[:60]}", item) for number, item in items if isinstance(item, dict)]


def _unused_parts(document: Mapping[str, Any], files: Mapping[str, File], name: str) -> Iterator[str]:
    used, cases = layouts.case_list_key(document), _cases(document)
    for key in layouts.CASE_LIST_KEYS:
        if key != used and isinstance(document.get(key), list) and document[key]:
            yield f'the cases under "{key}" are ignored; move them to "{used}"'
    named = {skill for _, case in cases for skill in layouts.skills_named(case)}
    if named and not named & layouts.own_names(document, (case for _, case in cases), name):
        yield f"no expected_skill is {name}; in a case that expects {min(named)[:64]}, this skill must be left alone"
    for where, case in cases:
        paths = layouts.as_list(case.get("expected_references"))
        if missing := next((str(path) for path in paths if find_path(str(path), files) is None), None):
            yield f"{where} expects a read of {missing[:255]}, which the skill does not have"
