"""`evals/evals.json`, in our format or in that of Anthropic's skill-creator."""

import hashlib
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from jsonschema import Draft202012Validator, SchemaError
from jsonschema.validators import validator_for

from skillnote.evals.errors import NoSuite, SuiteError
from skillnote.evals.text import UNSTORABLE, parse_json
from skillnote.format.budget import Budget, OverBudget
from skillnote.format.paths import compose_unicode
from skillnote.format.tree import File

SUITE_PATH = "evals/evals.json"
JUDGE = "judge"
ASSERTION_TYPES = ("contains", "not_contains", "regex", "json_schema", JUDGE)
MOST_BYTES = 512 * 1024
MOST_CASES = 200
MOST_ASSERTIONS = 50
_MOST_DEPTH = 32
_LONGEST_PATTERN = 2000
_LONGEST_SCHEMA = 20_000
MOST_SECONDS = 5.0


@dataclass(frozen=True)
class Assertion:
    type: str
    value: str  # A schema too is held as text.


@dataclass(frozen=True)
class Task:
    label: str
    prompt: str
    assertions: tuple[Assertion, ...]
    inputs: tuple[File, ...] = ()

    @property
    def key(self) -> str:
        """By what it asks and checks, so that a case that was edited is another case, whatever its id."""
        checked = sorted((each.type, each.value) for each in self.assertions)
        return _key(self.prompt, checked, sorted((file.path, file.sha256) for file in self.inputs))


@dataclass(frozen=True)
class Probe:
    label: str
    prompt: str
    should_trigger: bool
    reads: tuple[str, ...] = ()

    @property
    def key(self) -> str:
        return _key(self.prompt, self.should_trigger, sorted(self.reads))


Case = Task | Probe


def _key(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:16]


def is_hidden(path: str) -> bool:
    """The suite's folder holds the answers."""
    return path.lower().startswith("evals/")


def load_suite(files: Iterable[File]) -> list[Case]:
    """The cases of a skill, at least one. Raises NoSuite, or SuiteError with the place and the cause."""
    by_path = {file.path: file for file in files}
    if SUITE_PATH not in by_path:
        raise NoSuite(f"The skill has no {SUITE_PATH}.")
    return cases_in(read_document(by_path[SUITE_PATH]), by_path)


def read_document(file: File) -> dict[str, Any]:
    if file.size > MOST_BYTES:
        raise _refusal(f"it is larger than {MOST_BYTES // 1024} KiB")
    try:
        document = parse_json(file.read())
    except ValueError as error:
        raise _refusal(f"it is not JSON: {error}") from error
    if any(isinstance(value, str) and UNSTORABLE.search(value) for value in _everything_in(document)):
        raise _refusal("it holds a NUL or half a Unicode character")
    if isinstance(document, list):  # skill-creator keeps its trigger queries as a bare list.
        has_queries = all(isinstance(item, dict) and "should_trigger" in item for item in document)
        return {"triggers" if has_queries else "evals": document}
    if not isinstance(document, dict):
        raise _refusal('it must be an object with a list under "evals"')
    return document


def cases_in(document: Mapping[str, Any], files: Mapping[str, File]) -> list[Case]:
    tasks, probes = _list(document, "evals", "the suite"), _list(document, "triggers", "the suite")
    if not tasks and not probes:
        raise NoSuite(f"{SUITE_PATH} has no cases.")
    if len(tasks) + len(probes) > MOST_CASES:
        raise _refusal(f"it has more than {MOST_CASES} cases and triggers")
    budget = Budget(MOST_SECONDS)
    try:
        cases: list[Case] = [_task(item, number, files, budget) for number, item in enumerate(tasks, 1)]
    except OverBudget:
        raise _refusal(f"its regexes and schemas take more than {MOST_SECONDS:g} seconds to check") from None
    cases += (_probe(item, number, files) for number, item in enumerate(probes, 1))
    distinct: dict[str, Case] = {}
    for case in cases:
        distinct.setdefault(case.key, case)
    return list(distinct.values())


def written_assertions(item: Mapping[str, Any], where: str) -> list[Any]:
    """skill-creator's `expectations`, or failing all else its `expected_output`, are for a judge."""
    written = [*_list(item, "assertions", where), *_list(item, "expectations", where)]
    expected = item.get("expected_output")
    return written or ([f"The answer fits this description: {expected}"] if expected else [])


def type_and_value(written: Any) -> tuple[Any, Any]:
    if not isinstance(written, dict):
        return JUDGE, written
    if "type" not in written and (statement := written.get("text") or written.get("description")):
        return JUDGE, statement
    return written.get("type"), written.get("value", written.get("schema"))


def _task(item: Any, number: int, files: Mapping[str, File], budget: Budget) -> Task:
    if not isinstance(item, dict):
        raise _refusal(f"case {number} must be an object")
    where = f"case {str(item.get('id', number))[:60]}"
    prompt, written = _text(item.get("prompt"), f"{where} needs a prompt"), written_assertions(item, where)
    if not 0 < len(written) <= MOST_ASSERTIONS:
        raise _refusal(f"{where} needs from 1 to {MOST_ASSERTIONS} assertions")
    assertions = (_assertion(each, f"{where}, assertion {place}", budget) for place, each in enumerate(written, 1))
    inputs = tuple(files[path] for path in _paths(item, "files", where, files))
    if any(file.path == SUITE_PATH for file in inputs):
        raise _refusal(f"{where} cannot give the suite itself to the model")
    return Task(f"C{where[1:]}", prompt, tuple(assertions), inputs)


def _probe(item: Any, number: int, files: Mapping[str, File]) -> Probe:
    where = f"trigger {number}"
    if not isinstance(item, dict) or not isinstance(item.get("should_trigger"), bool):
        raise _refusal(f"{where} needs should_trigger, as true or false")
    reads = _paths(item, "reads", where, files)
    if reads and not item["should_trigger"]:
        raise _refusal(f"{where} names files to read, but expects the skill to be left alone")
    if any(map(is_hidden, reads)):
        raise _refusal(f"{where} expects a read under evals/, which is hidden from the model")
    return Probe(where.capitalize(), _text(item.get("query"), f"{where} needs a query"), item["should_trigger"], reads)


def _assertion(written: Any, where: str, budget: Budget) -> Assertion:
    budget.check()  # A wide range of characters takes milliseconds to compile.
    kind, value = type_and_value(written)
    if kind not in ASSERTION_TYPES:
        raise _refusal(f"{where} needs a type, one of {', '.join(ASSERTION_TYPES)}")
    if kind == "json_schema":
        return Assertion(kind, _schema(value, where))
    value = _text(value, f"{where} needs a value, as text")
    if kind == "regex":
        _check_pattern(value, where)
    return Assertion(kind, value)


def _check_pattern(pattern: str, where: str) -> None:
    if len(pattern) > _LONGEST_PATTERN:
        raise _refusal(f"{where} has a regex of more than {_LONGEST_PATTERN:,} characters")
    try:
        re.compile(pattern)
    except (re.error, ValueError, OverflowError, RecursionError) as error:
        raise _refusal(f"{where} is not a valid regex: {error}") from error


def _schema(value: Any, where: str) -> str:
    try:
        schema = parse_json(value) if isinstance(value, str) else value
    except ValueError as error:
        raise _refusal(f"{where} has a schema that is not JSON: {error}") from error
    if not isinstance(schema, dict) or not isinstance(schema.get("$schema", ""), str):
        raise _refusal(f"{where} needs a JSON Schema, as an object")
    for part in _everything_in(schema):
        targets = (part.get(key) for key in ("$ref", "$dynamicRef")) if isinstance(part, dict) else ()
        if any(isinstance(target, str) and not target.startswith("#") for target in targets):
            raise _refusal(f"{where} has a $ref that leads outside its schema; none is fetched")
    text = json.dumps(schema, sort_keys=True)
    if len(text) > _LONGEST_SCHEMA:
        raise _refusal(f"{where} has a schema of more than {_LONGEST_SCHEMA:,} characters")
    try:
        validator_for(schema, Draft202012Validator).check_schema(schema)
    except (SchemaError, ValueError, OverflowError, RecursionError) as error:
        raise _refusal(f"{where} is not a valid JSON Schema: {str(error).splitlines()[0][:200]}") from error
    return text


def _everything_in(value: Any, depth: int = 1) -> Iterator[Any]:
    if depth > _MOST_DEPTH:
        raise _refusal(f"it is nested more than {_MOST_DEPTH} levels deep")
    yield value
    inside = [*value, *value.values()] if isinstance(value, dict) else value if isinstance(value, list) else ()
    for inner in inside:
        yield from _everything_in(inner, depth + 1)


def _paths(item: Mapping[str, Any], key: str, where: str, files: Mapping[str, File]) -> tuple[str, ...]:
    written = (_text(path, f"{key} in {where} must hold paths") for path in _list(item, key, where))
    paths = tuple(dict.fromkeys(compose_unicode(path).removeprefix("./") for path in written))
    for path in paths:
        if path not in files:
            raise _refusal(f"{where} names {path[:255]}, which the skill does not have")
    return paths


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
