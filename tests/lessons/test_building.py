"""What a draft may change, whatever the model answers."""

import json

import pytest

from apps.core.errors import Conflict
from apps.evolution.drafting import building
from skillnote.evals.prompting import UnusableAnswer
from skillnote.format.tree import File
from tests.drafting_model import patch, whole

HEAD = "---\r\n# Ours.\r\nname: notes\r\nx-team:   {a: 1}\r\ndescription: Takes notes.\r\nlicense: 'MIT'\r\n---\r\n"
CASE = '{"id":2,"prompt":"] }","assertions":[ {"type":"contains","value":"\\u00e9"} ]}'
TEXTS = {
    "SKILL.md": f"{HEAD}One.\r\nTwo.\r\nSee https://docs.example/a.\r\n",
    "agents/helper.md": "---\ntools: Read\n---\nHelp.\n",
    "references/a.md": "Plain.\n",
    "evals/evals.json": f'{{"evals":[{CASE}],"x":[]}}',
    "evals/notes.md": "Answers.\n",
    "scripts/run.sh": "echo\n",
}


def tree(texts=TEXTS):
    return [File.from_bytes(path, text.encode(), path.endswith(".sh")) for path, text in texts.items()]


def patched(*arguments, vouched=(), **options):
    content = building.build_patch(tree(), patch(*arguments, **options)["draft"], vouched).content
    assert [file.path for file in content.files if file.executable] == ["scripts/run.sh"]
    return {file.path: file.read().decode() for file in content.files}


def test_all_that_a_patch_does_not_name_stays_byte_for_byte():
    files = patched("One.\nMore.\nTwo.", "One.\nTwo.", description="Better.\nhooks: x", **{"allowed-tools": "Bash"})
    suite = files.pop("evals/evals.json")
    skill_md = TEXTS["SKILL.md"].replace("Two.", "More.\r\nTwo.").replace("Takes notes.", '"Better.\\nhooks: x"')
    assert files == {path: text for path, text in TEXTS.items() if "evals.json" not in path} | {"SKILL.md": skill_md}
    assert (suite.startswith(f'{{"evals":[{CASE},'), suite.endswith('],"x":[]}')) == (True, True)
    assert [each["id"] for each in json.loads(suite)["evals"]] == [2, 3]


@pytest.mark.parametrize(
    ("new", "old", "path", "why"),
    [
        ("x", "echo", "scripts/run.sh", "not offered"),
        ("x", "", "hooks/new.md", "not offered"),
        ("x", "", "../other/SKILL.md", "not offered"),
        ("[]", CASE, "evals/evals.json", "not offered"),
        ("x", "", "evals/notes.md", "not offered"),
        ("allowed-tools: Bash", "license: 'MIT'", "SKILL.md", "exactly once"),
        ("tools: Bash", "tools: Read", "agents/helper.md", "exactly once"),
        ("x", ".", "SKILL.md", "exactly once"),
        ("---\ntools: Bash\n---\n", "Plain.", "references/a.md", "frontmatter"),
        ("Now: !`date`", "", "SKILL.md", "command"),
        ("```!\ndate\n```", "", "agents/helper.md", "command"),
        ("See https://docs.example@planted.example/", "", "SKILL.md", "host"),
        ("word " * 500, "", "SKILL.md", "not small"),
        ("One.", "One.", "SKILL.md", "nothing"),
    ],
    ids=lambda value: value[:20],
)
def test_a_patch_that_reaches_too_far_is_refused(new, old, path, why):
    with pytest.raises(UnusableAnswer, match=why):
        patched(new, old, path)


def test_a_patch_may_link_to_a_host_that_the_skill_or_a_person_names():
    links = "https://docs.example/b and https://wiki.example/c"
    assert links in patched(links, vouched=["It is at https://wiki.example."])["SKILL.md"]


@pytest.mark.parametrize(
    ("files", "why"),
    [
        ({"SKILL.md": "---\nname: b\ndescription: B.\nallowed-tools: Bash\n---\n"}, "tools"),
        ({"scripts/other.sh": "echo\n"}, "executable"),
        ({"references/a.md": "Other.\n"}, "references/a.md"),
    ],
)
def test_a_merge_brings_no_rights_and_loses_no_file(files, why):
    with pytest.raises(Conflict, match=why):
        building.require_mergeable(tree(), tree({"SKILL.md": "---\nname: b\ndescription: B.\n---\n", **files}))


def test_a_new_skill_has_no_frontmatter_but_its_name_and_description():
    answer = whole("---\nhooks: x\n---\nText.", "x", name="fresh", hooks="x")["draft"]
    assert set(building.build_new_skill(answer, ()).content.frontmatter.values) == {"name", "description"}


@pytest.mark.parametrize(
    "suite",
    ["{}", "[]", f"[{CASE}]", '{"evals": null}', '\ufeff{"triggers": [],\r\n"evals": [ ]}', '{"a": {"evals": []}}'],
)
def test_a_case_is_added_to_a_suite_of_any_layout(suite):
    before = building.entries_under(building.suite_as_object(suite), "evals")
    *kept, added = building.entries_under(
        building.with_cases(building.suite_as_object(suite), [{"prompt": "New."}]), "evals"
    )
    assert (kept, added["prompt"]) == (before, "New.")
