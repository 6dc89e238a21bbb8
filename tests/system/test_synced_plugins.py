"""What the real agents get of a plugin from the registry, judged by the requests that reach the model."""

import json
import re
import subprocess

import pytest

from tests.model_server import ModelServer, Use
from tests.samples import plugin_files, read_tree, skill_md, write_tree
from tests.system.test_agent_loading import NUMBERS, AgentLaptop, admin  # noqa: F401 - `admin` is a fixture.
from tests.system.test_agents import approve_hooks
from tests.system.test_blocking import settle

MARKS = r"(?:SKILL|SUBAGENT|HOOK|COMMAND)-\d"


class PluginLaptop(AgentLaptop):
    """Its user's collection holds a plugin, `name`, in which each part says which version it is."""

    manifest = ".claude-plugin/plugin.json"
    has_hooks = True
    version = 0

    def publish(self, *_):
        self.version += 1
        files = plugin_files(self.name, hook=f"echo HOOK-{self.version}")
        files[self.manifest] = files.pop(".claude-plugin/plugin.json")
        files["skills/review/SKILL.md"] = skill_md("review", f"SKILL-{self.version}")
        files["agents/checker.md"] += f"SUBAGENT-{self.version}\n"
        files["commands/ship.md"] += f"COMMAND-{self.version}\n"
        files["tests/fixture/SKILL.md"] = skill_md("fixture")
        if not self.has_hooks:
            del files["hooks/hooks.json"]
        self.source = write_tree(self.home / "sources" / self.name, files)
        (result,) = self.json("skillnote", "push", self.source, "--plugins", "--collection", self.name)["results"]
        self.as_admin("POST", f"/v1/changes/{result['change']['id']}/approve", {"digest": result["change"]["digest"]})

    def plugin_warnings(self):
        checks = subprocess.run(
            ["skillnote", "doctor", "--json"], env=self.environment, cwd=self.project, capture_output=True
        )
        return [each["message"] for each in json.loads(checks.stdout)["checks"] if "the plugin s" in each["message"]]

    def offered_by_codex(self):
        listed = re.findall(r"- ([\w:-]+): \(file:", self.run("codex", "debug", "prompt-input", "Hello"))
        return sorted(name.replace(self.name, "kit") for name in listed if re.search(f"{self.name}|review", name))

    def trust(self):
        projects = {str(self.project): {"hasTrustDialogAccepted": True}}
        write_tree(self.home, {".claude.json": json.dumps({"projects": projects})})
        with open(self.home / ".codex/config.toml", "a") as config:
            print(f'\n[projects."{self.project}"]\ntrust_level = "trusted"', file=config)


@pytest.fixture
def laptop(shared_site, admin, tmp_path):  # noqa: F811
    with ModelServer() as model:
        laptop = PluginLaptop(shared_site, admin, model, tmp_path, f"skill-{next(NUMBERS)}")
        laptop.model = model
        laptop.as_admin("PATCH", "/v1/site", {"unapproved_skills": "block"})
        yield laptop


def marks(requests):
    return set(re.findall(MARKS, "".join(requests)))


def use_everything(name):
    subagent = {"description": "Check", "prompt": "Check", "subagent_type": f"{name}:checker"}
    return ("Skill", {"skill": f"{name}:review"}), ("Agent", {**subagent, "run_in_background": False})


def test_claude_code_gets_every_part_until_the_plugin_is_withdrawn(laptop):
    laptop.set_up("claude-code")
    folder, script = laptop.project / ".claude/skills" / laptop.name, use_everything(laptop.name)
    assert read_tree(folder) == read_tree(laptop.source)
    (warning,) = laptop.plugin_warnings()
    assert "is not yet trusted" in warning
    assert marks(laptop.claude("Hello", *script)) == set()

    laptop.trust()
    assert laptop.plugin_warnings() == []
    assert marks(laptop.claude("Hello", *script)) == {"SKILL-1", "SUBAGENT-1", "HOOK-1"}
    assert laptop.versions_used() == [1]

    (folder / "notes.txt").write_text("An edit.")
    assert marks(laptop.claude("Hello", *script)) == {"HOOK-1"}
    laptop.withdraw()
    laptop.run("skillnote", "sync")
    assert marks(laptop.claude("Hello", *script)) == set()
    assert [path.read_text() for path in laptop.project.glob(".skillnote/set-aside/*/*/notes.txt")] == ["An edit."]


def test_a_running_session_of_claude_code_loses_a_withdrawn_plugin(laptop):
    laptop.has_hooks = False
    laptop.set_up("claude-code")
    laptop.trust()
    laptop.as_admin("PATCH", "/v1/site", {"unapproved_skills": "ignore"})
    streams = ("--input-format", "stream-json", "--output-format", "stream-json", "--verbose")
    with laptop.start("claude", "-p", "--allowedTools", "Skill,Agent", *streams) as claude:

        def say(*script):
            calls = (Use(*call) for call in script)
            laptop.model.script = lambda asked: next(calls, "Done.") if "tools" in asked.body else "Done."
            message = {"type": "user", "message": {"role": "user", "content": "Hello"}}
            print(json.dumps(message), file=claude.stdin, flush=True)
            next(event for event in map(json.loads, claude.stdout) if event["type"] == "result")
            return [asked.text for asked in laptop.model.requests]

        assert f"{laptop.name}:checker" in say()[-1]
        laptop.withdraw()
        laptop.run("skillnote", "sync")
        requests = say(*use_everything(laptop.name))
        claude.stdin.close()
    assert (marks(requests), requests[-1].count("restart the agent")) == (set(), 2)


def test_a_session_that_read_withdrawn_hooks_before_its_sync_takes_no_prompt(laptop):
    laptop.set_up("claude-code")
    laptop.trust()
    laptop.publish()
    laptop.run("skillnote", "sync")
    laptop.publish()
    laptop.as_admin("POST", f"/v1/skills/{laptop.name}/withdraw", {"version": 2, "reason": "A drill."})
    assert laptop.claude("Hello") == []
    assert "still has the hooks or servers of" in laptop.said
    assert marks(laptop.claude("Hello")) == {"HOOK-3"}


@pytest.mark.parametrize(
    ("agent", "program", "adding", "removal"),
    [("claude-code", "claude", "install", "uninstall"), ("codex", "codex", "add", "remove")],
)
def test_nothing_of_a_withdrawn_plugin_from_a_marketplace_reaches_the_model(laptop, agent, program, adding, removal):
    laptop.set_up(agent)
    laptop.as_admin("PATCH", "/v1/site", {"unapproved_skills": "ignore"})
    laptop.project = write_tree(laptop.home / "another", {"README": ""})
    laptop.run("git", "init")
    address = f"{laptop.site.url}/git/{laptop.name}.git".replace("://", f"://admin:{laptop.admin}@")
    laptop.run(program, "plugin", "marketplace", "add", address)
    plugin = f"{laptop.name}@skillnote-{laptop.name}"
    laptop.run(program, "plugin", adding, plugin)
    if program == "codex":
        approve_hooks(laptop)
    talk = getattr(laptop, program)
    assert marks(talk("Hello")) == {"HOOK-1"}

    laptop.withdraw()
    assert talk("Hello") == []
    if program == "claude":  # `codex exec` does not print a hook's reason.
        assert f"run `claude plugin {removal} {plugin}`" in laptop.said
    laptop.run(program, "plugin", removal, plugin)
    requests = talk("Hello")
    assert (len(requests) > 0, marks(requests)) == (True, set())


def test_a_plugin_with_only_a_root_manifest_gives_both_agents_its_skills(laptop):
    laptop.manifest = "plugin.json"
    laptop.set_up("claude-code")
    assert marks(laptop.claude("Hello", ("Skill", {"skill": f"{laptop.name}-review"}))) == {"SKILL-1"}
    assert laptop.versions_used() == [1]
    laptop.run("skillnote", "sync", "--agent", "codex")
    assert laptop.offered_by_codex() == ["kit-notes", "kit-review"]
    laptop.withdraw()
    laptop.run("skillnote", "sync")
    assert laptop.offered_by_codex() == []
    assert marks(laptop.claude("Hello", ("Skill", {"skill": f"{laptop.name}-review"}))) == set()


def test_codex_gets_what_it_supports_only_in_the_project_until_the_plugin_is_withdrawn(laptop):
    laptop.set_up("codex")
    project, prompt = laptop.project, f"Use ${laptop.name}:review and ${laptop.name}:source-command-ship"
    laptop.run("skillnote", "sync", "--agent", "codex", "--agent", "cursor")
    assert laptop.offered_by_codex() == ["kit:notes", "kit:review"]
    assert "is not yet trusted" in "".join(laptop.plugin_warnings())

    laptop.trust()
    assert "until you approve them" in "".join(laptop.plugin_warnings())
    approve_hooks(laptop)
    assert laptop.plugin_warnings() == []
    assert laptop.offered_by_codex() == ["kit:notes", "kit:review", "kit:source-command-ship"]
    assert marks(laptop.codex(prompt)) == {"SKILL-1", "COMMAND-1", "HOOK-1"}
    assert [(row["kind"], row["state"]) for row in laptop.json("skillnote", "audit")["skills"]] == [
        ("plugin", "approved")
    ]
    assert laptop.run("git", "status", "--porcelain", "--", ".codex", ".agents") == ""

    laptop.project = write_tree(laptop.home / "another", {"README": ""})
    laptop.run("git", "init")
    laptop.trust()
    assert (laptop.offered_by_codex(), marks(laptop.codex(prompt))) == ([], set())

    laptop.project = project
    settle(laptop)
    laptop.publish()
    laptop.run("skillnote", "sync")
    assert marks(laptop.codex(prompt)) == {"SKILL-2", "COMMAND-2"}  # The new hook waits for approval.
    assert len(list(laptop.home.glob(f".codex/plugins/cache/*/{laptop.name}"))) == 1

    laptop.withdraw()
    laptop.run("skillnote", "sync")
    assert (laptop.offered_by_codex(), marks(laptop.codex(prompt))) == ([], set())
    assert list(laptop.home.glob(f".codex/plugins/cache/*/{laptop.name}")) == []
    assert "marketplaces.skillnote-" not in (laptop.home / ".codex/config.toml").read_text()
    assert not (project / ".codex/config.toml").exists()


def test_codex_runs_a_plugin_of_user_scope_everywhere_and_loses_it_though_edited(laptop):
    laptop.set_up("codex")
    laptop.as_admin("PATCH", "/v1/site", {"unapproved_skills": "ignore"})
    laptop.project = write_tree(laptop.home / "another", {"README": ""})
    laptop.run("git", "init")
    laptop.run("skillnote", "add", "--user", laptop.name, "--agent", "codex")
    approve_hooks(laptop)
    assert marks(laptop.codex(f"Use ${laptop.name}:review")) == {"SKILL-1", "HOOK-1"}

    (laptop.home / ".codex/skills" / laptop.name / "notes.txt").write_text("An edit.")
    laptop.withdraw()
    # With no `codex` to run, the files still leave its cache.
    without_codex = {**laptop.environment, "PATH": f"{laptop.home}/.local/bin:/usr/bin:/bin"}
    subprocess.run(["skillnote", "sync", "--all"], env=without_codex, cwd=laptop.project, capture_output=True)
    assert list(laptop.home.glob(f".codex/plugins/cache/*/{laptop.name}")) == []
    assert marks(laptop.codex(f"Use ${laptop.name}:review")) == set()
