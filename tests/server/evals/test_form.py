import json

from tests.cast import content_of, ok
from tests.server.evals.calls import push, work

FROM_SKILL_CREATOR = {
    "skill_name": "notes",
    "evals": [
        {"id": 7, "prompt": "One?", "expected_output": "A greeting.", "files": [], "expectations": ["It greets."]},
        {"id": 8, "prompt": "Two?", "expected_output": "A farewell."},
    ],
}


def fields(row, place, prompt, *assertions):
    types, values = zip(*assertions, strict=True)
    typed = {"place": place, "prompt": prompt, "type": types, "value": values}
    return {f"case-{row}-{name}": value for name, value in typed.items()}


def test_form_proposes_through_review_and_keeps_what_it_does_not_show(team):
    ok(team.reviewer.approve(push(team.editor, "alpha", json.dumps(FROM_SKILL_CREATOR))))
    typed = {
        "base": "1",
        **fields(0, 0, "One?", ("judge", "It greets."), ("json_schema", '{"type":\r\n"object"}')),
        **fields(1, 1, "Two?", ("judge", "The answer fits this description: A farewell.")),
        **fields(2, "", "Three\r\nlines?", ("regex", "(")),
    }
    refused = team.editor.browser.form("/skills/notes/evals/edit/", typed)
    assert refused.status_code == 422
    assert "case 9, assertion 1 is not a valid regex" in refused.text
    assert "Three\nlines?" in refused.text

    assert team.editor.browser.form("/skills/notes/evals/edit/", typed | {"case-2-value": "x+"}).status_code == 302
    assert team.reader.synced() == {"notes": 1}
    (change,) = ok(team.editor.get("/v1/changes?state=open"))
    first, second = FROM_SKILL_CREATOR["evals"]
    assert json.loads(content_of(team.editor.get(f"/v1/changes/{change['id']}/files/evals/evals.json"))) == {
        "skill_name": "notes",
        "evals": [
            {**first, "assertions": [{"type": "json_schema", "value": {"type": "object"}}]},
            second,
            {"id": 9, "prompt": "Three\nlines?", "assertions": [{"type": "regex", "value": "x+"}]},
        ],
    }


def test_form_gives_a_waiting_change_the_suite_that_it_lacks(gated):
    change = push(gated.editor, "alpha", None)
    path, typed = f"/review/{change['id']}/eval/edit/", fields(0, "", "One?", ("contains", "alpha"))
    assert gated.editor.browser.form(path, {**typed, "base": "0" * 64}).status_code == 409
    assert gated.editor.browser.form(path, {**typed, "base": change["digest"]}).status_code == 302
    work()
    assert ok(gated.reviewer.approve(ok(gated.editor.get(f"/v1/changes/{change['id']}"))))["state"] == "approved"


def test_suite_that_is_not_json_opens_as_a_file(team):
    change = push(team.editor, "alpha", "{")
    opened = team.editor.browser.get(f"/review/{change['id']}/eval/edit/")
    assert opened["Location"] == f"/review/{change['id']}/edit/?path=evals/evals.json"
