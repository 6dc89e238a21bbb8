"""Assertions on what a real agent did, wherever there is no agent: in the loader, the form and the server's runs."""

import json

import pytest

from skillnote.evals.errors import SuiteError
from skillnote.evals.suite import load_suite
from skillnote.format.tree import File
from tests.cast import content_of, ok, refusal
from tests.evals.calls import case, push, suite, work
from tests.evals.test_form import fields

ASSERTIONS = [
    {"type": "skill_loaded"},
    {"type": "file_exists", "value": "out"},
    {"type": "file_contains", "path": "out/a.md", "value": "one\ntwo"},
    {"type": "file_regex", "path": "out/a.md", "value": "^one"},
    {"type": "command_ran", "value": "make.sh"},
    {"type": "script_passes", "value": "check.sh"},
]
IN_AGENT = {"prompt": "AGENT-ONLY", "assertions": ASSERTIONS}
SCRIPT = {"evals/check.sh": "true\n"}


def load(assertion, script="true"):
    texts = {"evals/check.sh": script, "evals/check.rb": "", "run.sh": ""}
    texts["evals/evals.json"] = suite({"prompt": "Hi.", "assertions": [assertion]})
    return load_suite([File.from_bytes(path, text.encode()) for path, text in texts.items()])[0]


@pytest.mark.parametrize(
    ("assertion", "cause"),
    [
        ({"type": "skill_loaded", "value": False}, "takes no value"),
        ({"type": "file_exists", "value": "../out"}, "inside the agent's folder"),
        ({"type": "file_contains", "value": "x", "path": "/out"}, "inside the agent's folder"),
        ({"type": "file_contains", "value": "x"}, "needs a path"),
        ({"type": "file_regex", "value": "(", "path": "out"}, "not a valid regex"),
        ({"type": "command_ran"}, "needs a value"),
        ({"type": "script_passes", "value": "gone.sh"}, "gone.sh, which the skill does not have"),
        ({"type": "script_passes", "value": "run.sh"}, "under evals/"),
        ({"type": "script_passes", "value": "check.rb"}, "ends in one of"),
    ],
)
def test_assertion_that_cannot_be_judged_is_refused(assertion, cause):
    with pytest.raises(SuiteError, match=cause):
        load(assertion)


def test_case_is_another_once_its_script_or_path_differs():
    script, content = ASSERTIONS[5], ASSERTIONS[2]
    assert load(script).key == load({**script, "value": " ./evals/check.sh"}).key != load(script, "false").key
    assert load(content).key == load({**content, "path": "./out/a.md "}).key != load({**content, "path": "b"}).key


def test_server_runs_no_case_that_needs_an_agent_and_says_so(gated, model):
    change = push(gated.editor, "alpha", suite(IN_AGENT), files=SCRIPT)
    work()
    refused = gated.reviewer.approve(change)
    assert (refusal(refused), "needs a real agent" in refused.text) == ((409, "EVAL_NO_SUITE"), True)

    change = push(gated.editor, "alpha", suite(IN_AGENT, case("alpha")), files=SCRIPT)
    work()
    run = ok(gated.editor.get(f"/v1/changes/{change['id']}/eval"))["run"]
    assert (run["left_out"], run["gate"]["cases"]) == (1, 1)
    assert "1 case needs a real agent, and was not run" in gated.editor.browser.get(f"/review/{change['id']}/").text
    assert not [asked for asked in model.requests if "AGENT-ONLY" in asked.text]


def test_form_shows_edits_and_adds_them(team):
    change = push(team.editor, "alpha", suite(IN_AGENT), files=SCRIPT)
    path = f"/review/{change['id']}/eval/edit/"
    page = team.editor.browser.get(path).text
    assert ("out/a.md\none\ntwo</textarea>" in page, "Unknown:" in page) == (True, False)
    shown = [("skill_loaded", ""), ("file_exists", "out"), ("file_contains", "out/a.md\r\none\r\ntwo")]
    shown += [("file_regex", "b.md\r\n^two"), ("command_ran", "make.sh"), ("script_passes", "check.sh")]
    typed = {"base": change["digest"], **fields(0, 0, "AGENT-ONLY", *shown), **fields(1, "", "New.", *shown)}
    assert team.editor.browser.form(path, typed).status_code == 302
    saved = json.loads(content_of(team.editor.get(f"/v1/changes/{change['id']}/files/evals/evals.json")))
    expected = [*ASSERTIONS[:3], {"type": "file_regex", "path": "b.md", "value": "^two"}, *ASSERTIONS[4:]]
    assert [each["assertions"] for each in saved["evals"]] == [expected, expected]
