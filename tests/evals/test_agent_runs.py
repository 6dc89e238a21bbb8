"""The parts of an eval in an agent that need no agent. `tests/system/test_agent_evals.py` runs the real ones."""

import io
import zipfile
from dataclasses import replace

import pytest

from skillnote.cli import main
from skillnote.evals.agents.base import Session
from skillnote.evals.agents.claude_code import ClaudeCode
from skillnote.evals.agents.marking import Marker
from skillnote.evals.agents.progress import saved_run
from skillnote.evals.agents.runner import AgentRunner
from skillnote.evals.agents.sandbox import hidden_paths
from skillnote.evals.agents.workspace import new_workspace
from skillnote.evals.attempts import Step
from skillnote.evals.errors import EvalError, SuiteError
from skillnote.evals.suite import Assertion, Probe, Task
from skillnote.format.tree import File
from tests.cast import Person, content_of, ok, refusal
from tests.evals.calls import case, push, suite
from tests.evals.test_runner import subject
from tests.review.test_outside_checks import report
from tests.samples import plugin_files, write_tree


@pytest.fixture
def workspace():
    with new_workspace() as made:
        yield made


@pytest.fixture
def home(tmp_path, monkeypatch):
    """A home with a program called `claude` on the PATH, which these tests never start."""
    files = dict.fromkeys((".ssh/key", "work/other/.env", "work/app/.env", "work/app/.venv/lib/x", "bin/claude"), "")
    write_tree(tmp_path, {**files, "work/app/.venv/bin/x": ""}).joinpath("bin/claude").chmod(0o755)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("PATH", f"{tmp_path}/bin:{tmp_path}/work/app/.venv/bin:.")
    monkeypatch.delenv("CLAUDE_CONFIG_DIR", raising=False)
    return tmp_path


def test_all_that_is_private_is_hidden_but_the_programs(home, workspace):
    hidden = hidden_paths([home, home / "work/other", home / "gone"], workspace)
    assert [str(path.relative_to(home)) for path in hidden] == [".ssh", "work/app/.env", "work/other"]


def test_run_goes_on_only_while_it_is_unfinished_and_nothing_has_changed(home, monkeypatch):
    skill = subject(suite(case("a")))
    runner = AgentRunner(ClaudeCode(), "1.0", 300, [], {}, None, None)

    def folder(runner=runner, candidate=skill, live=None):
        with saved_run(home / "runs", runner, candidate, live) as run:
            return run.folder

    first = folder()
    monkeypatch.setenv("ANTHROPIC_API_KEY", "renewed")
    assert folder(replace(runner, agent=ClaudeCode())) == first
    others = [folder(candidate=subject(suite(case("b")))), folder(candidate=subject(suite(case("a")), "beta"))]
    others += [folder(live=skill), folder(replace(runner, agent=ClaudeCode("another")))]
    others += [folder(replace(runner, version="1.1")), folder(replace(runner, seconds=10))]
    with saved_run(home / "runs", runner, skill, None) as run:
        with pytest.raises(EvalError, match="running already"):
            folder()
        run.finish({})
    assert len({first, folder(), *others}) == 8


def test_prompt_and_inputs_cannot_change_the_agents_settings(home, workspace):
    worded = [ClaudeCode().word_prompt(prompt, subject("")) for prompt in ("/notes now", " /config x", "See /notes")]
    assert worded == ["/project:notes now", "Request:  /config x", "See /notes"]
    with pytest.raises(SuiteError, match="agent's settings"):
        workspace.add_inputs([File.from_bytes(".Codex/config.toml", b"")])


def test_marks_come_from_what_really_happened(workspace, tmp_path):
    def passed(tested, *steps):
        skill = subject("", files={"references/a.md": "# A reference\n"})
        marker = Marker(tested, skill, Session(list(steps), answer="Done."), workspace, [], 1, None, None)
        return [mark.passed for mark in marker.marks()]

    (workspace.project / "windows.txt").write_bytes(b"\xef\xbb\xbfone\r\ntwo")
    (workspace.project / "link").symlink_to(write_tree(tmp_path, {"outside": "one\ntwo"}) / "outside")
    holding = [Assertion("file_contains", "one\ntwo", path) for path in ("windows.txt", "link")]
    refused = Step("Bash", "make", "Refused.")
    assert passed(Task("", "", (*holding, Assertion("command_ran", "make"))), refused) == [True, False, False]

    trigger = Probe("", "", True, ("references/a.md",))
    listed = Step("shell", "ls SKILL.md references/a.md", "SKILL.md references/a.md")
    read = Step("shell", "cd notes && cat SKILL.md references/a.md", "Say: alpha\n# A reference\n")
    assert (passed(trigger, listed), passed(trigger, read)) == ([False, False], [True, True])


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("notes --timeout 5", "--timeout needs --agent"),
        ("--change notes --agent codex --against old", "need a PATH"),
        ("notes --agent codex --url http://ci", "--url needs --change"),
    ],
)
def test_option_without_effect_is_refused(arguments, cause, capsys):
    assert main(["eval", *arguments.split()]) == 1
    assert cause in capsys.readouterr().err


def test_plugin_needs_a_suite_of_its_own_and_an_agent(tmp_path, model, monkeypatch, capsys):
    for name, value in model.environment().items():
        monkeypatch.setenv(name, value)
    plugin = str(write_tree(tmp_path / "kit", plugin_files()))
    assert (main(["eval", plugin]), "give the plugin its own evals" in capsys.readouterr().err) == (1, True)
    write_tree(tmp_path / "kit", {"evals/evals.json": suite(case("a"))})
    assert (main(["eval", plugin, "--check"]), main(["eval", plugin]), model.requests) == (0, 1, [])
    assert "Only a real agent can run a plugin" in capsys.readouterr().err


def test_checker_gets_what_is_live_and_reports_arms(team):
    account = Person("scanner", is_service=True)
    team.grant(account, "editor")
    checker = account.token("checks")
    first = push(team.editor, "alpha", None)
    assert refusal(checker.get(f"/v1/changes/{first['id']}/download?side=live")) == (404, "NOTHING_LIVE")
    ok(team.reviewer.approve(first))
    change = push(team.editor, "beta", None)
    live = content_of(checker.get(f"/v1/changes/{change['id']}/download?side=live&digest={change['digest']}"))
    assert b"Say: alpha" in zipfile.ZipFile(io.BytesIO(live)).read("SKILL.md")

    arm = {"name": "none", "score": 0.25, "turns": None, "tokens": 12000, "seconds": 0}
    for bad in ([arm, arm], [{**arm, "score": 1.5}], [{**arm, "score": "1"}], [{**arm, "name": "x"}], [None]):
        assert report(checker, change, arms=bad).status_code == 422
    assert ok(report(checker, change, arms=[arm]))["outside_checks"][0]["arms"] == [arm]
    page = team.reviewer.browser.get(f"/review/{change['id']}/").text
    assert "No skill</th><td>25%</td><td>\N{EN DASH}</td><td>12,000</td><td>0.0</td>" in page
