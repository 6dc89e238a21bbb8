import json

import pytest

from skillnote.format.errors import FormatError
from skillnote.format.find import find_skills
from skillnote.format.lint import lint
from skillnote.format.scan import scan
from skillnote.format.skill import load_files, load_found
from tests.samples import FORMS, read_tree

EXPECTED = json.loads((FORMS / "expected.json").read_text(encoding="utf-8"))


def cases(outcome):
    return [pytest.param(case, id=name) for name, case in EXPECTED.items() if case["outcome"] == outcome]


@pytest.mark.parametrize("case", cases("accept"))
def test_form_is_accepted(case):
    with find_skills([str(FORMS / case["path"])]) as (found,):
        skill = load_found(found)
        delivered = {file.path: (file.read(), file.executable) for file in skill.files}
        said = " ".join(str(message) for message in [*skill.messages, *lint(skill)])
        assert not scan(skill).blocks
        assert load_files(skill.files).messages == ()
    assert (skill.name, skill.description) == (case["name"], case["description"])
    assert (case["cause"] or "") in said
    if case["identical"]:
        assert delivered == read_tree(FORMS / case["path"])


@pytest.mark.parametrize("case", cases("refuse"))
def test_form_is_refused_with_file_line_and_cause(case):
    with find_skills([str(FORMS / case["path"])]) as (found,), pytest.raises(FormatError) as refusal:
        load_found(found)
    assert case["cause"] in str(refusal.value)
    assert str(refusal.value).startswith(f"SKILL.md:{refusal.value.line}: ")
