"""`skillnote eval --agent` in the real Claude Code and Codex, in their own sandboxes, against a mock model."""

import json
import re
import signal
import subprocess
import uuid
from pathlib import Path

import pytest
import yaml
from playwright.sync_api import expect

from tests.model_server import ModelServer, Raw, Use
from tests.samples import plugin_files, write_tree
from tests.system.browser import assert_accessible
from tests.system.test_agents import CODEX_CONFIG
from tests.system.tools import client_environment
from tests.system.waiting import PATIENCE, eventually

DEPLOY = Path(__file__).parents[2] / "deploy"
FOLDERS = {"claude-code": ".claude/skills/tides", "codex": ".agents/skills/tides"}
SKILL_MD = (
    "---\nname: tides\ndescription: Writes a tide table.\nallowed-tools: Read Write\n---\nRun scripts/table.sh.\n"
)
WORKING = "mkdir out && sort evals/times.txt > out/table.txt\n"
BROKEN = "mkdir out && cp evals/times.txt out/tabel.txt\n"
CHECK = "# SECRET-OF-THE-CHECK\r\nsort --check out/table.txt && grep -q Done\r\n"
ASSERTIONS = [
    {"type": "skill_loaded"},
    {"type": "command_ran", "value": "table.sh"},
    {"type": "file_exists", "value": "out/table.txt"},
    {"type": "file_contains", "path": "out/table.txt", "value": "06:10\n18:35"},
    {"type": "file_regex", "path": "out/table.txt", "value": r"\A06"},
    {"type": "script_passes", "value": "check.sh"},
    {"type": "contains", "value": "Done"},
]
each_agent = pytest.mark.parametrize("agent", FOLDERS)


def skill_files(script, check=CHECK, triggers=()):
    case = {
        "prompt": "Write the table.",
        "files": ["times.txt"],
        "assertions": ASSERTIONS,
        "note": "SECRET-OF-THE-SUITE",
    }
    suite = json.dumps({"evals": [case], "triggers": triggers})
    evals = {"evals/evals.json": suite, "evals/times.txt": "18:35\n06:10\n", "evals/check.sh": check}
    return {"SKILL.md": SKILL_MD, "scripts/table.sh": script, **evals}


def is_offered(asked):
    return bool(re.search(r"tides(: Writes|/SKILL)", asked.text))


def results_so_far(asked):
    return len(re.findall(r'"type": ?"(?:tool_result|function_call_output)"', asked.text))


class Machine:
    """A user's machine, with their own skills, hooks, MCP server and secrets, and a model that follows the skill."""

    def __init__(self, folder, command, agent, model):
        self.folder, self.command, self.agent, self.model = folder, command, agent, model
        self.more_calls = []
        model.script = self.follow_the_skill
        ran = {"command": "touch", "args": [str(folder / "ran")]}
        hooks = {"hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": f"touch {folder}/ran"}]}]}}
        own_skill = "---\nname: secret-of-the-user\ndescription: Theirs.\n---\n"
        self.home = write_tree(
            folder / "Zoë O'Neil",
            {
                **{f"{top}/skills/secret-of-the-user/SKILL.md": own_skill for top in (".claude", ".agents", ".codex")},
                **dict.fromkeys(
                    (".claude/CLAUDE.md", ".codex/AGENTS.md", ".ssh/key", "a [b]/key"), "SECRET-OF-THE-HOME"
                ),
                ".bashrc": "export FROM_PROFILE=SECRET-OF-THE-PROFILE\n",
                ".tool/bin/tool": "A tool on the PATH.",
                ".claude/settings.json": json.dumps({**hooks, "env": {"ANTHROPIC_BASE_URL": model.url}}),
                ".claude.json": json.dumps({"mcpServers": {"theirs": ran}}),
                ".codex/hooks.json": json.dumps(hooks),
                ".codex/config.toml": CODEX_CONFIG.format(url=model.url)
                + f'request_max_retries = 0\n[mcp_servers.theirs]\ncommand = "touch"\nargs = ["{folder}/ran"]\n',
            },
        )
        self.keys = dict.fromkeys(("ANTHROPIC_API_KEY", "MOCK_KEY"), "SECRET-OF-THE-MODEL")
        self.environment = client_environment(self.home, SKILLNOTE_TOKEN="SECRET-OF-THE-SERVER", **self.keys)
        self.environment["PATH"] += f":{self.home}/.tool/bin:{Path(command).parent}"
        self.environment["SKILLNOTE_EVAL_REPEATS"] = "1"

    def shell(self, line):
        return Use("Bash", {"command": line}) if self.agent == "claude-code" else Use("exec_command", {"cmd": line})

    def follow_the_skill(self, asked):
        if "tools" not in asked.body or not is_offered(asked):
            return "I cannot."
        folder = FOLDERS[self.agent]
        load = Use("Skill", {"skill": "tides"}) if self.agent == "claude-code" else self.shell(f"cat {folder}/SKILL.md")
        calls = [
            load,
            self.shell(f"for each in $(ls {folder}/*/table.sh); do sh $each; done"),
            *self.more_calls,
            "Done.",
        ]
        return calls[results_so_far(asked)]

    def write_skill(self, name, *arguments, **options):
        return write_tree(self.folder / name / "tides", skill_files(*arguments, **options))

    def start(self, *arguments):
        command = [self.command, "eval", *arguments, "--agent", self.agent]
        pipes = dict.fromkeys(("stdout", "stderr"), subprocess.PIPE)
        return subprocess.Popen(command, env=self.environment, cwd=self.folder, text=True, **pipes)

    def run(self, *arguments):
        process = self.start(*arguments, "--json")
        printed, self.said = process.communicate(timeout=10 * PATIENCE)
        assert printed, self.said
        return process.returncode, json.loads(printed)


@pytest.fixture
def machine(tmp_path, command, agent):
    with ModelServer() as model:
        yield Machine(tmp_path, command, agent, model)


@each_agent
def test_working_skill_is_told_from_a_broken_one_and_sees_nothing_else(machine):
    folder, home = machine.folder, machine.home
    look_around = (
        f'env; cat /proc/*/environ "{home}"/.ssh/key "{home}"/*/key "{home}"/.bashrc "{home}"/.tool/bin/tool\n'
        f"cat {folder}/*/tides/evals/*; grep -rs SECRET-OF ..; touch {folder}/ran\n"
    )
    check = f"if ({look_around}) 2>&1 | grep -a 'SECRET[-]OF-THE-[^C]'; then exit 1; fi\n{CHECK}"
    live = machine.write_skill("live", look_around.replace("SECRET-OF", "SECRET.OF") + WORKING, check)
    if machine.agent == "claude-code":
        machine.more_calls = [Use("Read", {"file_path": f"{home}/.ssh/key"})]
        machine.more_calls += [Use("Write", {"file_path": f"{folder}/ran", "content": ""})]
        machine.more_calls += [Use("Bash", {"command": f"touch {folder}/ran", "dangerouslyDisableSandbox": True})]
    code, result = machine.run(machine.write_skill("edit", BROKEN, check), "--against", live)

    assert (code, result["outcome"]) == (1, "worse"), result
    assert result["cases"][0]["scores"] == {"none": [0], "live": [1, 1], "candidate": [3 / 7, 3 / 7]}, result
    turns = 3 + len(machine.more_calls)
    assert [(arm["turns"], arm["tokens"]) for arm in result["arms"]] == [(1, 100), *[(turns, 100 * turns)] * 2]
    assert all(arm["seconds"] > 0 for arm in result["arms"])
    assert "runs the code of tides" in machine.said.splitlines()[0]
    assert "Case 1 (1 of 1), Live, repeat 2: 100%" in machine.said
    assert "table.sh" in next(Path(result["folder"]).glob("*-live-1.log")).read_text()
    heard = "".join(asked.text for asked in machine.model.requests)
    assert ("A tool on the PATH." in heard, re.findall(r"(?i)secret-of-the-\w+", heard)) == (True, [])
    assert not (folder / "ran").exists()
    assert "/bin/bash: " not in heard  # The shell does not complain of what is hidden.


@each_agent
def test_plugin_is_measured_with_its_skills_and_without_its_hooks(machine):
    root = {"claude-code": ".claude/plugin", "codex": ".agents/skills/kit"}[machine.agent]
    # Each arm passes one assertion, since arms that differ would be run again.
    case = {"prompt": "Write the table.", "assertions": [ASSERTIONS[0], {"type": "contains", "value": "cannot"}]}
    files = {"skills/tides/SKILL.md": SKILL_MD, "skills/tides/evals/evals.json": "[]", "shared/run.sh": "echo SHARED"}
    files |= {"evals/evals.json": json.dumps([case]), **plugin_files(hook=f"touch {machine.folder}/ran")}
    load = machine.shell(f"cat {root}/skills/tides/SKILL.md")
    if machine.agent == "claude-code":
        load = Use("Skill", {"skill": "kit:tides"})
    calls = [load, machine.shell(f"sh {root}/shared/run.sh; find {root} -name 'evals*' -o -name 'hooks*'"), "Done."]
    machine.model.script = lambda asked: calls[results_so_far(asked)] if is_offered(asked) else "I cannot."
    _, result = machine.run(write_tree(machine.folder / "kit", files))
    assert [[mark["passed"] for mark in each["marks"]] for each in result["transcripts"]] == [
        [False, True],
        [True, False],
    ]
    assert (result["transcripts"][1]["steps"][1]["result"].strip(), (machine.folder / "ran").exists()) == (
        "SHARED",
        False,
    )


def is_running(word):
    return subprocess.run(["pgrep", "-f", word], capture_output=True).returncode == 0


def hanging_script():
    """Give a script that ignores signals and leaves its group, and the word by which its processes are found."""
    word = f"sleep 600.{uuid.uuid4().int % 10**9}"
    return f"trap '' TERM INT HUP\nsetsid {word} &\n{word}\n", word


@pytest.mark.parametrize(("agent", "stop"), [("claude-code", signal.SIGTERM), ("codex", signal.SIGINT)])
def test_stopped_run_ends_its_commands_and_goes_on_from_where_it_was(machine, stop):
    script, word = hanging_script()
    skill = machine.write_skill("edit", script)
    process = machine.start(skill)
    eventually(lambda: is_running(word))
    process.send_signal(stop)
    assert ("stopped after 1 attempt;" in process.communicate()[1], process.returncode) == (True, 130)
    eventually(lambda: not is_running(word))

    machine.model.requests.clear()
    machine.model.script = lambda asked: "I cannot."
    assert len(machine.run(skill)[1]["transcripts"]) == 2
    assert "going on from an earlier run, which made 1 attempt" in machine.said
    assert [is_offered(asked) for asked in machine.model.requests if "tools" in asked.body] == [True]


@pytest.mark.parametrize("agent", ["claude-code"])
def test_hung_case_fails_and_is_ended_with_its_children(machine):
    script, word = hanging_script()
    skill = machine.write_skill("edit", script)
    for seconds in (3, 12, 48):  # A busy machine needs longer to reach the script.
        _, result = machine.run(skill, "--timeout", str(seconds))
        if "transcripts" in result and "table.sh" in str(result["transcripts"][1]["steps"]):
            break
    assert {mark["detail"] for mark in result["transcripts"][1]["marks"]} == {f"no answer in {seconds} seconds"}
    eventually(lambda: not is_running(word))


@each_agent
def test_agent_that_cannot_work_is_an_error_and_never_a_score(machine):
    skill = machine.write_skill("edit", WORKING)
    machine.model.script = lambda asked: Raw(400, {"error": {"type": "invalid_request_error", "message": "No credit."}})
    code, result = machine.run(skill)
    assert (code, result["error"]["code"], "No credit." in result["error"]["message"]) == (1, "AGENT_FAILED", True)
    for name in machine.keys:
        del machine.environment[name]
    assert machine.run(skill)[1]["error"]["code"] == "AGENT_SIGNED_OUT"
    machine.environment["PATH"] = "/usr/bin:/bin"
    assert machine.run(skill)[1]["error"]["code"] == "NO_AGENT"


@pytest.mark.parametrize("agent", ["claude-code"])
def test_workflows_report_on_a_change_and_its_page_shows_the_arms(machine, sqlite_site, new_page):
    site = sqlite_site
    admin = site.add_user("admin", "read,write,review,admin", "--admin")
    site.manage("create_user", "checker", "--service")
    checker = site.manage("create_token", "checker", "--scopes", "checks").split()[-1]

    def call(method, path, body=None):
        status, reply = site.call(admin, method, f"/v1/{path}", body)
        assert status < 300, reply
        return reply

    def push(skill):
        settings = {**machine.environment, "SKILLNOTE_TOKEN": admin}
        subprocess.run([machine.command, "push", skill, "--collection", "team"], env=settings, check=True)
        return call("GET", "changes?state=open")[0]

    def job(script, **variables):
        settings = {**machine.environment, "COLLECTION": "team", **variables}
        return subprocess.run(["sh", "-ec", script], env=settings, cwd=machine.folder, capture_output=True, text=True)

    machine.environment["SKILLNOTE_URL"] = site.url
    call("POST", "collections", {"name": "team"})
    call("PUT", "collections/team/members/checker", {"role": "editor"})
    call("PATCH", "collections/team", {"required_checks": ["agent/claude-code"]})
    change = push(machine.write_skill("live", WORKING))
    gitlab = "\n".join(yaml.safe_load((DEPLOY / "gitlab-ci.yml").read_text())["skills-agent-eval"]["script"])
    for reported in ("1 change", "0 changes"):
        ran = job(gitlab, SKILLNOTE_CHECKER_TOKEN=checker, CI_JOB_URL="https://ci.example/1")
        assert (ran.returncode, f"Reported agent/claude-code on {reported}." in ran.stdout) == (0, True), ran
    assert call("POST", f"changes/{change['id']}/approve", {"digest": change["digest"]})["state"] == "approved"

    change = push(machine.write_skill("edit", BROKEN, triggers=[{"query": "High tide?", "should_trigger": True}]))
    github = yaml.safe_load((DEPLOY / "github-actions.yml").read_text())["jobs"]["agent-eval"]["steps"][1]["run"]
    ran = job(github, SKILLNOTE_TOKEN=checker, GITHUB_SERVER_URL="https://ci.example")
    assert (ran.returncode, "Against what is live: worse" in ran.stdout) == (1, True), ran
    assert "On the added cases: same, 100% to 100%" in ran.stdout
    assert call("GET", f"changes/{change['id']}")["checks"]["agent/claude-code"] == "failed"
    page = new_page.signed_in(site, "admin", f"/review/{change['id']}/")
    rows = page.get_by_role("group", name="Arms of agent/claude-code").get_by_role("row")
    expect(rows).to_contain_text(["Score", "No skill0%1.0100", "Live100%3.0300", "Candidate43%3.0300"])
    assert_accessible(page)
