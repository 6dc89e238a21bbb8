"""Builds a skill's files from the model's answer. The answer supplies only text; this module limits what changes."""

import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any

from django.conf import settings

from apps.authoring.edits import Edit, FileEdit
from apps.authoring.skill_rights import new_rights
from apps.core.errors import Conflict, Refusal
from apps.evolution.drafting.prompts import MAX_NEW_SKILL_BODY
from apps.versioning.diff import by_path, compare
from skillnote.evals import layouts
from skillnote.evals.errors import NoSuite, SuiteError
from skillnote.evals.patching import (
    MAX_CHANGED,
    PatchedSkill,
    SkillTooLong,
    apply_patch,
    editable_texts,
    refuse_new_commands,
    refuse_new_hosts,
)
from skillnote.evals.prompting import Answer, UnusableAnswer
from skillnote.evals.suite import MODEL_WRITTEN_KEY, SUITE_PATH, load_suite
from skillnote.format.paths import SKILL_MD, is_skill_name
from skillnote.format.skill import SkillContent
from skillnote.format.tree import File

EMPTY_SUITE = '{\n  "evals": []\n}\n'
_BETWEEN_TOKENS = re.compile(r"[\s,:]*")


def suite_as_object(suite: str) -> str:
    """Wrap a suite that is a bare list or a single case in an object."""
    text = suite.lstrip("\ufeff").strip()
    parsed = json.loads(text)
    key = layouts.wrapping_key(parsed)
    if key is None:
        return suite
    items = text if isinstance(parsed, list) else f"[{text}]"
    return f'{{"{key}": {items}}}\n'


def carried_cases(suite: str, name: str) -> list[dict[str, Any]]:
    """Return the cases of the absorbed skill `name`, except those that expect it not to be chosen."""
    document = _parse_suite(suite)
    cases = entries_under(suite, layouts.case_list_key(document))
    own_names, carried = layouts.own_names(document, cases, name), []
    for case in cases:
        choice = layouts.expected_choice(case, own_names)
        if choice is not False:
            unnamed = {key: value for key, value in case.items() if key != "expected_skill"}
            carried.append({**unnamed, "should_trigger": True} if choice else unnamed)
    return carried


def with_cases(suite: str, cases: Sequence[dict[str, Any]]) -> str:
    """Append cases with unused ids. An existing case that has no id counts as having its position for an id."""
    list_key = layouts.case_list_key(_parse_suite(suite))
    present = entries_under(suite, list_key)
    taken = {str(case.get("id")) for case in present}
    free = (number for number in count(len(present) + 1) if str(number) not in taken)
    without_ids = ({key: value for key, value in case.items() if key != "id"} for case in cases)
    return with_entries(suite, list_key, [{"id": next(free), **case} for case in without_ids])


def entries_under(suite: str, key: str) -> list[dict[str, Any]]:
    return _parse_suite(suite).get(key) or []


def _parse_suite(suite: str) -> dict[str, Any]:
    document: dict[str, Any] = json.loads(suite.lstrip("\ufeff"))
    return document


def with_entries(suite: str, key: str, added: Sequence[dict[str, Any]]) -> str:
    """Append entries to the list at `key` in a valid suite's JSON, leaving the existing text as it was."""
    if not added:
        return suite
    lines = ",\n".join(json.dumps(entry, indent=2, ensure_ascii=False) for entry in added)
    lines = "    " + lines.replace("\n", "\n    ")
    span = _find_value_span(suite, key)
    if span and suite[span[0]] != "[":
        return f"{suite[: span[0]]}[\n{lines}\n  ]{suite[span[1] :]}"
    closing = span[1] - 1 if span else suite.rindex("}")
    end = len(suite[:closing].rstrip())
    is_first = suite[end - 1] in "[{"
    insert = f"\n{lines}" if span else f'\n  "{key}": [\n{lines}\n  ]'
    insert = insert + "\n  " if is_first else "," + insert
    return suite[:end] + (insert.replace("\n", "\r\n") if "\r\n" in suite else insert) + suite[end:]


def _find_value_span(suite: str, key: str) -> tuple[int, int] | None:
    """Return the start and end of a top-level key's value. If the key repeats, the last one counts, as in parsers."""
    decoder, span = json.JSONDecoder(), None
    position = _next_token(suite, suite.index("{") + 1)
    while suite[position] != "}":
        name, position = decoder.raw_decode(suite, position)
        start = _next_token(suite, position)
        _, position = decoder.raw_decode(suite, start)
        if name == key:
            span = start, position
        position = _next_token(suite, position)
    return span


def _next_token(suite: str, position: int) -> int:
    gap = _BETWEEN_TOKENS.match(suite, position)
    return gap.end() if gap else position


@dataclass(frozen=True)
class BuiltSkill:
    content: SkillContent
    idea: str  # The text that it removes and adds.


def read_suite_text(files: Sequence[File]) -> str:
    file = by_path(files).get(SUITE_PATH)
    if file is None:
        return EMPTY_SUITE
    try:
        load_suite(files)
    except NoSuite:
        pass  # The file is there, and has no case yet.
    except SuiteError as error:
        raise Conflict(f"No case can be added until the suite is mended. {error.message}", error.code) from error
    return suite_as_object(file.read().decode())


def require_editable(files: Sequence[File]) -> None:
    try:
        editable_texts(files)
    except SkillTooLong as error:
        raise Conflict(error.message, error.code) from error


def build_patch(files: Sequence[File], answer: Answer, trusted: Iterable[str]) -> BuiltSkill:
    """Apply the model's edits and add its case. `trusted` is text written by people, whose hosts it may link to."""
    patched = apply_patch(PatchedSkill(Edit().apply(files)), answer, trusted, settings.LIMITS)
    suite = _file_edit(SUITE_PATH, with_cases(read_suite_text(files), [_new_case(answer)]))
    return _build_skill(Edit(files={SUITE_PATH: suite}), patched.content.files, patched.idea)


def require_mergeable(kept: Sequence[File], absorbed: Sequence[File]) -> None:
    """Raise if a merge would run one skill's text with the other's rights, or would lose a file."""
    ours, theirs = by_path(kept), by_path(absorbed)
    sides = [ours[SKILL_MD]], [theirs[SKILL_MD]]
    extra = _extra_files(absorbed)
    clashes = [file.path for file in extra if file.path in ours and ours[file.path].sha256 != file.sha256]
    if new_rights(compare(*sides)) or new_rights(compare(*reversed(sides))):
        reason = "they differ in their tools, hooks or commands"
    elif any(file.executable for file in extra if file.path not in ours):
        reason = "the one to be archived has executable files"
    elif clashes:
        reason = f"each has its own {clashes[0]}"
    else:
        return
    raise Conflict(f"These two must be merged by hand: {reason}.", "CANNOT_MERGE")


def _extra_files(absorbed: Sequence[File]) -> list[File]:
    return [file for file in absorbed if file.path not in (SKILL_MD, SUITE_PATH)]


def build_merge(kept: Sequence[File], absorbed: Sequence[File], answer: Answer) -> BuiltSkill:
    """Give the kept skill a new description and body, and the other's files, cases and positive triggers."""
    ours, theirs = Edit().apply(kept), Edit().apply(absorbed)
    both = ours.document.body + "\n" + theirs.document.body
    _require_body(answer["body"], len(both) + MAX_CHANGED)
    refuse_new_commands(ours.document.body, answer["body"])
    refuse_new_hosts([answer["body"], answer["description"]], [both, ours.description, theirs.description])
    their_suite = read_suite_text(absorbed)
    suite = with_cases(read_suite_text(kept), [*carried_cases(their_suite, theirs.name), _new_case(answer)])
    triggers = [probe for probe in entries_under(their_suite, "triggers") if probe.get("should_trigger")]
    edits = {file.path: FileEdit(file) for file in _extra_files(absorbed)}
    edits[SUITE_PATH] = _file_edit(SUITE_PATH, with_entries(suite, "triggers", triggers))
    body = re.sub(r"\r?\n", ours.document.newline, answer["body"])
    return _build_skill(Edit(files=edits, description=answer["description"], body=body), kept, answer["body"])


def build_new_skill(answer: Answer, trusted: Iterable[str]) -> BuiltSkill:
    """Build a suite, and a SKILL.md whose frontmatter has only a name and a description."""
    if not is_skill_name(answer["name"]):
        raise UnusableAnswer("The name must be up to 64 lower-case letters, digits and single hyphens.")
    _require_body(answer["body"], MAX_NEW_SKILL_BODY)
    refuse_new_commands("", answer["body"])
    refuse_new_hosts([answer["body"], answer["description"]], trusted)
    files = {SUITE_PATH: _file_edit(SUITE_PATH, with_cases(EMPTY_SUITE, [_new_case(answer)]))}
    edit = Edit(files=files, name=answer["name"], description=answer["description"], body=answer["body"])
    return _build_skill(edit, (), answer["body"])


def _require_body(body: str, limit: int) -> None:
    if not 0 < len(body.strip()) <= limit:
        raise UnusableAnswer(f"The body must have from 1 to {limit:,} characters.")


def _new_case(answer: Answer) -> dict[str, Any]:
    assertions = [{"type": item["type"], "value": item["value"]} for item in answer["case"]["assertions"]]
    return {"prompt": answer["case"]["prompt"], "assertions": assertions, MODEL_WRITTEN_KEY: True}


def _build_skill(edit: Edit, base: Sequence[File], idea: str) -> BuiltSkill:
    try:
        content = edit.apply(base)
        load_suite(content.files, content.name)
    except Refusal as refusal:
        raise UnusableAnswer("The answer does not make a valid skill.") from refusal
    except SuiteError as error:
        raise UnusableAnswer("The new case does not make a valid suite.") from error
    return BuiltSkill(content, idea.strip())


def _file_edit(path: str, text: str) -> FileEdit:
    return FileEdit(File.from_bytes(path, text.encode()))
