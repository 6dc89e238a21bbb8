"""Validates `evals/evals.json` and turns it into cases."""

import hashlib
import json
import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from jsonschema import Draft202012Validator, SchemaError
from jsonschema.validators import validator_for

from skillnote.evals import layouts
from skillnote.evals.errors import NoSuite, SuiteError, SuiteTooSlow
from skillnote.evals.layouts import JUDGE
from skillnote.evals.text import UNSTORABLE, parse_json
from skillnote.format.budget import Budget, OverBudget
from skillnote.format.errors import FormatError
from skillnote.format.limits import DEFAULT_LIMITS
from skillnote.format.paths import check_path, compose_unicode
from skillnote.format.tree import File

SUITE_PATH = "evals/evals.json"
MODEL_WRITTEN_KEY = "model_written"  # It marks the case that a model adds with its proposal.
ANSWER_TYPES = ("contains", "not_contains", "regex", "not_regex", "json_schema", JUDGE)
SKILL_LOADED = "skill_loaded"
FILE_CONTENT_TYPES = ("file_contains", "file_regex")
# These are about what a real agent did, so only `skillnote eval --agent` can judge them.
AGENT_TYPES = (SKILL_LOADED, "file_exists", *FILE_CONTENT_TYPES, "command_ran", "script_passes")
ASSERTION_TYPES = (*ANSWER_TYPES, *AGENT_TYPES)
INTERPRETERS = {".py": "python3", ".sh": "bash", ".js": "node"}
MAX_BYTES = 512 * 1024
MAX_CASES = 200
MAX_ASSERTIONS = 50
MAX_FOLDER_INPUTS = 200
_MAX_DEPTH = 32
_MAX_PATTERN_LENGTH = 2000
_MAX_SCHEMA_LENGTH = 20_000
MAX_SECONDS = 5.0
# Checking one regex or schema cannot be interrupted, so its cost is estimated first.
_WIDE_RANGE = re.compile(r"-(?:[^\x00-\xff]|\\+[uUN])")
_SECONDS_A_WIDE_RANGE = 0.008
_SECONDS_A_SCHEMA_PART = 0.0002


@dataclass(frozen=True)
class Assertion:
    type: str
    value: str  # A schema too is held as text.
    path: str = ""  # The file in the agent's folder that must hold the value.
    script: File | None = None

    @property
    def needs_agent(self) -> bool:
        return self.type in AGENT_TYPES

    @property
    def text(self) -> str:
        return f"{self.path}: {self.value}" if self.path else self.value

    @property
    def identity(self) -> tuple[str, str]:
        """Return all that decides whether it passes. That includes a script's content."""
        return self.type, self.script.sha256 if self.script else self.text


@dataclass(frozen=True)
class Task:
    label: str
    prompt: str
    assertions: tuple[Assertion, ...]
    inputs: tuple[File, ...] = ()
    is_model_written: bool = False

    @property
    def key(self) -> str:
        """Hash what the case asks and checks, so that an edited case counts as a new one, whatever its id."""
        return _key(self.prompt, *_contents(self))

    @property
    def needs_agent(self) -> bool:
        return any(assertion.needs_agent for assertion in self.assertions)


@dataclass(frozen=True)
class Probe:
    label: str
    prompt: str
    should_trigger: bool
    reads: tuple[str, ...] = ()
    assertions: tuple[Assertion, ...] = ()  # On the answer that is given with the skill left alone.
    inputs: tuple[File, ...] = ()

    @property
    def key(self) -> str:
        contents = _contents(self) if self.assertions or self.inputs else ()
        return _key(self.prompt, self.should_trigger, sorted(self.reads), *contents)

    @property
    def needs_agent(self) -> bool:
        return any(assertion.needs_agent for assertion in self.assertions)


Case = Task | Probe


def _contents(case: Case) -> tuple[list[tuple[str, str]], ...]:
    checked = sorted(check.identity for check in case.assertions)
    return checked, sorted((file.path, file.sha256) for file in case.inputs)


def _key(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:16]


def is_hidden(path: str) -> bool:
    """Return whether the model must not read the path. The suite's folder holds the answers."""
    return path.lower().startswith("evals/")


def load_suite(files: Iterable[File], name: str = "") -> list[Case]:
    """Return at least one case for the skill `name`. Raise NoSuite, or SuiteError with the place and the cause."""
    by_path = {file.path: file for file in files}
    if SUITE_PATH not in by_path:
        raise NoSuite(f"The skill has no {SUITE_PATH}.")
    return parse_cases(read_document(by_path[SUITE_PATH]), by_path, name)


def read_document(file: File) -> dict[str, Any]:
    return layouts.full_form(read_as_written(file))


def read_as_written(file: File) -> dict[str, Any] | list[Any]:
    if file.size > MAX_BYTES:
        raise _refusal(f"it is larger than {MAX_BYTES // 1024} KiB")
    try:
        raw = parse_json(file.read())
    except ValueError as error:
        raise _refusal(f"it is not JSON: {_json_fault(error)}") from error
    if any(isinstance(value, str) and UNSTORABLE.search(value) for value in _nested_values(raw)):
        raise _refusal("it holds a NUL or half a Unicode character")
    if not isinstance(raw, dict | list):
        raise _refusal('it must be an object with a list under "evals"')
    return raw


def _json_fault(error: ValueError) -> str:
    """Name the cause, since the parser says "Expecting value" for all the commonest mistakes."""
    if not isinstance(error, json.JSONDecodeError):
        return str(error)
    before, after = error.doc[: error.pos].rstrip(), error.doc[error.pos :]
    if not before and not after:
        return "the file is empty"
    cause = error.msg
    if after.startswith(("//", "/*", "#")):
        cause = "a comment is not allowed"
    elif after.startswith("```"):
        cause = "a Markdown fence is not allowed"
    elif before.endswith(",") and after.startswith(("]", "}")):
        cause = "a comma is not allowed before the closing bracket"
    return f"{cause} (line {error.lineno}, column {error.colno})"


def parse_cases(
    document: Mapping[str, Any], files: Mapping[str, File], name: str = "", seconds: float | None = None
) -> list[Case]:
    items = _list(document, layouts.case_list_key(document), "the suite")
    triggers = _list(document, "triggers", "the suite")
    if not items and not triggers:
        raise NoSuite(f'{SUITE_PATH}: it has no cases under "evals" or "triggers".')
    if len(items) + len(triggers) > MAX_CASES:
        raise _refusal(f"it has more than {MAX_CASES} cases and triggers")
    seconds = seconds or MAX_SECONDS
    reader = _CaseReader(files, layouts.own_names(document, items, name), seconds)
    try:
        cases = [case for number, item in enumerate(items, 1) for case in reader.cases(item, number)]
    except OverBudget:
        text = f"{SUITE_PATH}: its regexes, schemas and inputs take more than {seconds:g} seconds to check."
        raise SuiteTooSlow(text) from None
    cases += (_probe(item, number, files) for number, item in enumerate(triggers, 1))
    distinct: dict[str, Case] = {}
    for case in cases:
        distinct.setdefault(case.key, case)
    return list(distinct.values())


class _CaseReader:
    """Raises OverBudget once the cases have taken `seconds` to check."""

    def __init__(self, files: Mapping[str, File], own_names: set[str], seconds: float) -> None:
        self._files, self._own_names, self._seconds = files, own_names, seconds
        self._sorted_paths = sorted(files)
        self._budget = Budget(seconds)

    def cases(self, item: Any, number: int) -> Iterator[Case]:
        """A case that expects the skill is a trigger too. One that expects it to be left alone is only a trigger."""
        if not isinstance(item, dict):
            raise _refusal(f"case {number} must be an object")
        identifier = str(item.get("id", number))[:60]
        where = f"case {identifier}"
        prompt = _text(item.get(layouts.key_used(item, layouts.PROMPT_KEYS)), f"{where} needs a prompt")
        if not isinstance(item.get("should_trigger"), bool | None):
            raise _refusal(f"should_trigger in {where} must be true or false")
        if not all(isinstance(name, str) for name in layouts.as_list(item.get("expected_skill"))):
            raise _refusal(f"expected_skill in {where} must be a skill's name, or null")
        choice, raw = layouts.expected_choice(item, self._own_names), layouts.written_assertions(item)
        if len(raw) > MAX_ASSERTIONS or (not raw and choice is None):
            raise _refusal(f"{where} needs from 1 to {MAX_ASSERTIONS} assertions")
        assertions = tuple(
            self._assertion(key, value, f"{where}, assertion {place}") for place, (key, value) in enumerate(raw, 1)
        )
        inputs = self._inputs(item, where)
        if choice is False:
            yield Probe(f"Case {identifier}", prompt, False, assertions=assertions, inputs=inputs)
            return
        if assertions:
            yield Task(f"Case {identifier}", prompt, assertions, inputs, item.get(MODEL_WRITTEN_KEY) is True)
        if choice:
            found = (find_path(str(path), self._files) for path in layouts.as_list(item.get("expected_references")))
            reads = tuple(dict.fromkeys(path for path in found if path and not is_hidden(path)))
            yield Probe(f"Trigger of {where}", prompt, True, reads, inputs=inputs)

    def _inputs(self, item: Mapping[str, Any], where: str) -> tuple[File, ...]:
        inputs: dict[str, File] = {}
        for raw in _list(item, "files", where):
            path = _text(raw, f"files in {where} must hold paths")
            found = self._files_at(path) or self._files_at(f"evals/{path.removeprefix('./')}")
            if not found:
                raise _refusal(f"{where} names {path[:255]}, which the skill does not have")
            inputs |= {name: self._files[name] for name in found}
            if len(found) > 1 and len(inputs) > MAX_FOLDER_INPUTS:
                raise _refusal(f"the folders in {where} bring its inputs to more than {MAX_FOLDER_INPUTS} files")
            self._budget.check()
        if SUITE_PATH in inputs:
            raise _refusal(f"{where} cannot give the suite itself to the model")
        return tuple(inputs.values())

    def _files_at(self, raw: str) -> list[str]:
        """Return the path of a file, or all the paths in a folder."""
        if path := find_path(raw, self._files):
            return [path]
        folder, paths = compose_unicode(raw).removeprefix("./").rstrip("/"), self._sorted_paths
        return paths[bisect_left(paths, f"{folder}/") : bisect_left(paths, f"{folder}0")]  # "0" follows "/".

    def _assertion(self, key: str, raw: Any, where: str) -> Assertion:
        kind, value = layouts.type_and_value(key, raw)
        if kind not in ASSERTION_TYPES:
            raise _refusal(f"{where} needs a type, one of {', '.join(ASSERTION_TYPES)}")
        if kind == "json_schema":
            self._budget.check()
            return Assertion(kind, _schema(value, where, self._seconds))
        if kind == SKILL_LOADED:
            if value not in (None, ""):
                raise _refusal(f"{where} is {SKILL_LOADED}, which takes no value")
            return Assertion(kind, "")
        value = _text(value, f"{where} needs a value, as text")
        if kind in ("regex", "not_regex", "file_regex"):
            self._budget.check()
            _check_pattern(value, where, self._seconds)
        if kind == "file_exists":
            return Assertion(kind, _workspace_path(value, where))
        if kind in FILE_CONTENT_TYPES:
            return Assertion(kind, value, _workspace_path(_text(raw.get("path"), f"{where} needs a path"), where))
        if kind == "script_passes":
            script = self._script(value.strip(), where)
            return Assertion(kind, script.path, script=script)
        return Assertion(kind, value)

    def _script(self, raw: str, where: str) -> File:
        path = find_path(f"evals/{raw.removeprefix('./')}", self._files) or find_path(raw, self._files)
        if path is None:
            raise _refusal(f"{where} names {raw[:255]}, which the skill does not have")
        if not is_hidden(path):
            raise _refusal(f"{where} needs its script under evals/, where the agent cannot read it")
        if not path.lower().endswith(tuple(INTERPRETERS)):
            raise _refusal(f"{where} needs a script whose name ends in one of {', '.join(INTERPRETERS)}")
        return self._files[path]


def _workspace_path(raw: str, where: str) -> str:
    path = compose_unicode(raw.strip()).removeprefix("./").rstrip("/")
    try:
        check_path(path, DEFAULT_LIMITS)
    except FormatError as error:
        text = f"{where} needs a plain path inside the agent's folder, such as out/report.md, not {raw[:255]}"
        raise _refusal(text) from error
    return path


def _probe(item: Any, number: int, files: Mapping[str, File]) -> Probe:
    where = f"trigger {number}"
    if not isinstance(item, dict) or not isinstance(item.get("should_trigger"), bool):
        raise _refusal(f"{where} needs should_trigger, as true or false")
    raw = (_text(path, f"reads in {where} must hold paths") for path in _list(item, "reads", where))
    reads = tuple(dict.fromkeys(compose_unicode(path).removeprefix("./") for path in raw))
    for path in reads:
        if path not in files:
            raise _refusal(f"{where} names {path[:255]}, which the skill does not have")
    if reads and not item["should_trigger"]:
        raise _refusal(f"{where} names files to read, but expects the skill to be left alone")
    if any(map(is_hidden, reads)):
        raise _refusal(f"{where} expects a read under evals/, which is hidden from the model")
    query = _text(item.get(layouts.key_used(item, layouts.QUERY_KEYS)), f"{where} needs a query")
    return Probe(where.capitalize(), query, item["should_trigger"], reads)


def find_path(raw: str, files: Mapping[str, File]) -> str | None:
    path = compose_unicode(raw).removeprefix("./")
    return path if path in files else None


def _require_time(seconds: float, text: str, schema_parts: int = 0) -> None:
    if len(_WIDE_RANGE.findall(text)) * _SECONDS_A_WIDE_RANGE + schema_parts * _SECONDS_A_SCHEMA_PART > seconds:
        raise OverBudget


def _check_pattern(pattern: str, where: str, seconds: float) -> None:
    if len(pattern) > _MAX_PATTERN_LENGTH:
        raise _refusal(f"{where} has a regex of more than {_MAX_PATTERN_LENGTH:,} characters")
    _require_time(seconds, pattern)
    try:
        re.compile(pattern)
    except (re.error, ValueError, OverflowError, RecursionError) as error:
        raise _refusal(f"{where} is not a valid regex: {error}") from error


def _schema(value: Any, where: str, seconds: float) -> str:
    try:
        schema = parse_json(value) if isinstance(value, str) else value
    except ValueError as error:
        raise _refusal(f"{where} has a schema that is not JSON: {error}") from error
    if not isinstance(schema, dict) or not isinstance(schema.get("$schema", ""), str):
        raise _refusal(f"{where} needs a JSON Schema, as an object")
    parts = _nested_values(schema)
    for part in parts:
        targets = (part.get(key) for key in ("$ref", "$dynamicRef")) if isinstance(part, dict) else ()
        if any(isinstance(target, str) and not target.startswith("#") for target in targets):
            raise _refusal(f"{where} has a $ref that leads outside its schema; none is fetched")
    text = json.dumps(schema, sort_keys=True)
    if len(text) > _MAX_SCHEMA_LENGTH:
        raise _refusal(f"{where} has a schema of more than {_MAX_SCHEMA_LENGTH:,} characters")
    _require_time(seconds, text, len(parts))
    try:
        validator_for(schema, Draft202012Validator).check_schema(schema)
    except (SchemaError, ValueError, OverflowError, RecursionError) as error:
        raise _refusal(f"{where} is not a valid JSON Schema: {str(error).splitlines()[0][:200]}") from error
    return text


def _nested_values(value: Any) -> list[Any]:
    found, level = [], [value]
    for _ in range(_MAX_DEPTH):
        found += level
        containers = (item for item in level if isinstance(item, dict | list))
        level = [
            inner for item in containers for inner in ([*item, *item.values()] if isinstance(item, dict) else item)
        ]
    if level:
        raise _refusal(f"it is nested more than {_MAX_DEPTH} levels deep")
    return found


def _list(item: Mapping[str, Any], key: str, where: str) -> list[Any]:
    value = item.get(key)
    if value is not None and not isinstance(value, list):
        raise _refusal(f"{key} in {where} must be a list")
    return value or []


def _text(value: Any, complaint: str) -> str:
    if not isinstance(value, str) or not value.strip():
        raise _refusal(complaint)
    return value


def _refusal(cause: str) -> SuiteError:
    return SuiteError(f"{SUITE_PATH}: {cause}.")
