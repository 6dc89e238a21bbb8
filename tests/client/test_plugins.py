"""How a plugin reaches a machine and leaves it. tests/system/test_synced_plugins.py has the real agents."""

import json
import os
import re
import shutil
import subprocess
import tomllib

import pytest

from apps.feedback.models import Use
from tests.cast import ok
from tests.client.conftest import added_context, closed_address
from tests.samples import plugin_files, read_tree, skill_md, write_tree

SHARED = {"shared/rules.md": "Rules.", "skills/review/checklist.md": "See ../../shared/rules.md."}


@pytest.fixture
def run(team, project, skillnote, monkeypatch):
    monkeypatch.setenv("PATH", os.defpath)  # No installed agent may be run.
    token = team.reader.token("read", "feedback")
    return lambda *arguments: skillnote(*arguments, "--json", caller=token)


def configure(project, *agents, **more):
    (project / ".skillnote.json").write_text(json.dumps({"collections": ["team"], "agents": agents, **more}))


def offered(folder):
    """Return the name in each SKILL.md at any depth, as the agents that search furthest would find them."""
    return sorted(re.search(r"name: (.*)", path.read_text())[1] for path in folder.rglob("SKILL.md"))


def test_an_agent_without_plugins_gets_each_skill_under_a_name_of_its_own(team, project, run):
    team.publish(name="review")
    team.publish_plugin(plugin_files() | SHARED)
    team.publish_plugin(plugin_files("box"))
    configure(project, "gemini-cli")
    skills = project / ".agents/skills"

    results = {result["path"]: result["kind"] for result in run("sync").results}
    assert results == {
        ".agents/plugins/box": "plugin",
        ".agents/plugins/kit": "plugin",
        ".agents/skills/review": "skill",
    }
    assert offered(skills) == ["box-notes", "box-review", "kit-notes", "kit-review", "review"]
    text = (skills / "kit-review/SKILL.md").read_text()
    own_folder = skills / "kit-review" / re.search(r"own folder is `(.*?)`", text)[1]
    assert ("Read it twice." in text, (own_folder / "../../shared/rules.md").read_text()) == (True, "Rules.")
    assert (skills / "kit-review/checklist.md").exists()
    assert "!/.agents/plugins/*/" in (project / ".geminiignore").read_text()
    status = run("status", "--check")
    assert status.code == 0
    assert "Gemini CLI lacks 1 hook, 1 subagent, 1 slash command of the plugin kit" in status.out
    assert [each["name"] for each in run("suggest", "reviewing a diff").results][:2] == ["box-review", "kit-review"]
    audited = {row["name"]: row["state"] for row in run("audit", "--agent", "gemini-cli").json["skills"]}
    assert audited == dict.fromkeys(("box", "kit", "review"), "approved")

    (skills / "box-notes/SKILL.md").write_text(skill_md("box-notes", "Mine."))
    team.publish(name="kit-review")
    assert run("sync").code == 0
    assert offered(skills) == ["box-notes", "box-review", "kit-notes", "kit-review", "kit-review-2", "review"]
    audited = {row["name"]: row["state"] for row in run("audit", "--agent", "gemini-cli").json["skills"]}
    assert audited["box-notes"] == "unapproved"

    ok(team.owner.post("/v1/skills/box/withdraw", {"reason": "A drill."}))
    configure(project, "claude-code")
    assert "box-notes was edited here" in run("sync").err
    assert offered(skills) == ["kit-notes", "kit-review", "kit-review-2", "review"]
    assert "Mine." in next(project.glob(".skillnote/set-aside/*/box-notes/SKILL.md")).read_text()


def test_the_hooks_judge_and_count_a_plugin_as_one_item(team, project, home, run, hook):
    team.publish_plugin(plugin_files() | {".gitignore": "skills/local/\n"})
    ok(team.admin.patch("/v1/site", {"unapproved_skills": "block"}))
    configure(project, "claude-code", suggest=True)
    kit = project / ".claude/skills/kit"

    def call(tool, **tool_input):
        return hook("claude-code", "PreToolUse", tool_name=tool, tool_input=tool_input).get("systemMessage", "")

    def suggested():
        return added_context(hook("claude-code", "UserPromptSubmit", prompt="Write the release notes", waits=False))

    assert run("sync").outcomes() == {"kit": "installed"}
    assert (call("Skill", skill="kit:review"), call("Agent", subagent_type="kit:checker")) == ("", "")
    assert (suggested(), run("status").json["descriptions"][0]["total"]) == ("", 0)
    write_tree(home, {".claude.json": json.dumps({"projects": {str(project): {"hasTrustDialogAccepted": True}}})})
    assert 'call the Skill tool with "kit:notes"' in suggested()
    assert run("status").json["descriptions"][0]["total"] == 3
    hook("claude-code", "PostToolUse", tool_name="Skill", tool_input={"skill": "kit:notes"})
    assert [*Use.objects.values_list("skill__name", "plugin_skill", "version", "suggested")] == [
        ("kit", "notes", 1, True)
    ]

    by_hand = shutil.copytree(kit, home / "kit")
    write_tree(kit, {"skills/local/SKILL.md": skill_md("local")})
    assert (call("Skill", skill="kit:review"), "not approved" in call("Skill", skill="kit:local")) == ("", True)
    shutil.rmtree(kit / "skills/local")
    (kit / "hooks/hooks.json").write_text("{}")
    for refusal in (call("Skill", skill="kit:review"), call("Agent", subagent_type="kit:checker")):
        assert re.search(r"it was edited here.*skillnote push .*skills/kit'`", refusal)
    assert run("sync").outcomes() == {"kit": "edited"}
    assert [(row["name"], row["state"]) for row in run("audit").json["skills"]] == [("kit", "edited")]

    ok(team.owner.post("/v1/skills/kit/withdraw", {"reason": "A drill."}))
    assert run("sync").outcomes() == {"kit": "set-aside"}
    shutil.copytree(by_hand, home / ".claude/skills/copy")
    assert "which was withdrawn (A drill.)" in call("Skill", skill="kit:review")
    assert [(row["name"], row["state"]) for row in run("audit").json["skills"]] == [("kit", "withdrawn")]


def test_a_session_that_runs_a_hand_made_copy_of_withdrawn_hooks_takes_no_prompt(team, project, home, run, hook):
    def refusal(session="first", starts=False):
        if starts:
            hook("claude-code", "SessionStart", session_id=session, source="startup")
        return hook("claude-code", "UserPromptSubmit", session_id=session, prompt="Hello").get("reason", "")

    def withdraw(name):
        ok(team.owner.post(f"/v1/skills/{name}/withdraw", {"reason": "A drill."}))
        run("sync")

    quiet = {path: text for path, text in plugin_files("box").items() if "hooks" not in path}
    for name, files in (("kit", plugin_files()), ("box", quiet)):
        team.publish_plugin(files)
        write_tree(home / ".claude/skills" / f"my-{name}", files)
    configure(project, "claude-code")
    run("sync")
    assert refusal(starts=True) == ""
    withdraw("box")
    assert refusal() == ""
    withdraw("kit")
    assert f"which was withdrawn; remove {home}/.claude/skills/my-kit" in refusal()
    assert "my-kit" in refusal("second", starts=True)
    write_tree(home, {".claude/settings.json": json.dumps({"enabledPlugins": {"kit@skills-dir": False}})})
    assert ("my-kit" in refusal(), refusal(starts=True)) == (True, "")


def test_status_says_that_a_plugin_is_switched_off_and_fails_if_it_is_required(team, project, home, run):
    team.publish_plugin(plugin_files())
    assert run("add", "--user", "kit", "--agent", "claude-code").code == 0
    write_tree(home, {".claude/settings.json": json.dumps({"enabledPlugins": {"kit@skills-dir": False}})})
    status = run("status", "--user", "--check")
    assert (status.code, "run `claude plugin enable kit@skills-dir`" in status.out) == (0, True)
    ok(team.admin.patch("/v1/collections/team", {"required": True}))
    run("sync", "--user")
    status = run("status", "--user", "--check")
    assert (status.code, "does not load the required skill kit" in status.out) == (1, True)


@pytest.mark.sweep
def test_a_skill_that_becomes_a_plugin_moves_and_a_lock_or_a_pin_moves_it_back(team, project, run):
    team.publish(name="kit")
    configure(project, "claude-code", "codex", "cursor")
    run("sync")
    lock = (project / ".skillnote.lock").read_text()
    digest = json.loads(lock)["skills"]["kit"]["digest"]
    as_skill = [read_tree(project / folder) for folder in (".claude", ".agents")]
    team.publish_plugin(plugin_files())

    def becomes_a_plugin():
        assert run("sync").outcomes("path") == {
            ".agents/plugins/kit": "installed",
            ".agents/skills/kit": "removed",
            ".claude/skills/kit": "updated",
            ".codex/skills/kit": "installed",
        }
        assert offered(project / ".agents/skills") == ["kit-notes", "kit-review"]
        assert run("status", "--check").code == 0

    becomes_a_plugin()
    (project / ".skillnote.lock").write_text(lock)
    assert run("sync", "--frozen").code == 0
    assert [read_tree(project / folder) for folder in (".claude", ".agents")] == as_skill
    becomes_a_plugin()
    configure(project, "claude-code", "codex", "cursor", skills={"kit": f"sha256:{digest}"})
    assert run("sync").code == 0
    assert [read_tree(project / folder) for folder in (".claude", ".agents")] == as_skill
    assert read_tree(project / ".codex") == {}


@pytest.mark.sweep
def test_a_plugin_leaves_with_its_stand_ins_past_the_offline_limit_and_comes_back(team, project, run, monkeypatch):
    team.publish_plugin(plugin_files())
    ok(team.owner.patch("/v1/collections/team", {"max_offline_hours": 1}))
    configure(project, "codex", "cursor")
    run("sync")
    (project / ".agents/plugins/kit/skills/notes/SKILL.md").write_text(skill_md("notes", "Mine."))
    os.utime(project / ".skillnote/last-sync.json", (1, 1))
    with monkeypatch.context() as patch:
        patch.setenv("SKILLNOTE_URL", closed_address())
        assert run("sync").code == 1
    assert (read_tree(project / ".agents"), read_tree(project / ".codex")) == ({}, {})

    assert run("sync").outcomes("path") == {".agents/plugins/kit": "edited", ".codex/skills/kit": "unchanged"}
    assert "Mine." in (project / ".agents/skills/kit-notes/SKILL.md").read_text()
    assert "enabled = true" in (project / ".codex/config.toml").read_text()


@pytest.mark.sweep
def test_a_clone_adopts_committed_plugins_and_a_trial_replaces_one_for_a_while(team, project, run, skillnote):
    team.publish_plugin(plugin_files())
    configure(project, "cursor", gitignore=False)
    run("sync")
    approved = read_tree(project / ".agents")
    shutil.rmtree(project / ".skillnote")
    assert (run("sync").outcomes(), read_tree(project / ".agents")) == ({"kit": "adopted"}, approved)

    files = plugin_files() | {"skills/extra/SKILL.md": skill_md("extra")}
    (result,) = ok(team.editor.push(files, "team", plugins=True))["results"]
    token = team.editor.token("read", "write")
    assert skillnote("try", result["change"]["id"], caller=token).code == 0
    assert offered(project / ".agents/skills") == ["kit-extra", "kit-notes", "kit-review"]
    assert skillnote("try", "--end").code == 0
    assert read_tree(project / ".agents") == approved


@pytest.mark.sweep
def test_only_a_sync_that_someone_runs_changes_a_tracked_config_of_codex(team, project, run, hook):
    configure(project, "codex")
    config = write_tree(project, {".codex/config.toml": 'model = "ours"\n'}) / ".codex/config.toml"
    for arguments in (["init"], ["add", "."]):
        subprocess.run(["git", *arguments], check=True, capture_output=True)
    run("sync")
    team.publish_plugin(plugin_files())

    hook("codex", "SessionStart", source="startup")
    assert ((project / ".codex/skills/kit").is_dir(), config.read_text()) == (True, 'model = "ours"\n')
    run("sync")
    settings = tomllib.loads(config.read_text())
    assert (settings["model"], list(settings["plugins"].values())) == ("ours", [{"enabled": True}])

    ok(team.owner.post("/v1/skills/kit/withdraw", {"reason": "A drill."}))
    run("sync")
    assert config.read_text() == 'model = "ours"\n'

    config.write_text("plugins = {}\n")
    team.publish_plugin(plugin_files("box"))
    refused = run("sync")
    assert (refused.code, "write it as a [plugins] table" in refused.err) == (1, True)
    assert config.read_text() == "plugins = {}\n"


@pytest.mark.sweep
def test_an_edit_of_a_plugin_is_shown_proposed_and_restored(team, project, run, skillnote):
    team.publish_plugin(plugin_files())
    configure(project, "cursor")
    run("sync")
    approved, kit = read_tree(project / ".agents"), project / ".agents/plugins/kit"
    (kit / "skills/notes/SKILL.md").write_text(skill_md("notes", "Mine."))
    assert run("sync").outcomes() == {"kit": "edited"}
    assert [file["path"] for file in run("diff").json["skills"][0]["files"]] == ["skills/notes/SKILL.md"]

    pushed = skillnote("push", project / ".agents", "--json", caller=team.editor.token("read", "write"))
    assert [(result["name"], result["kind"]) for result in pushed.results] == [("kit", "plugin")]
    run("sync", "--restore", "kit")
    assert read_tree(project / ".agents") == approved


@pytest.mark.sweep
def test_a_required_plugin_reaches_a_connected_agent_and_no_other_takes_its_name(team, project, home, run, hook):
    team.publish_plugin(plugin_files())
    ok(team.admin.patch("/v1/collections/team", {"required": True}))
    (project / ".skillnote.json").unlink()
    run("audit")

    hook("codex", "SessionStart", source="startup")
    assert read_tree(home / ".codex/skills/kit").keys() == plugin_files().keys()
    assert hook("codex", "UserPromptSubmit", prompt="Use $kit:review").get("decision") is None
    write_tree(project / ".agents/skills/mine", plugin_files(hook="echo mine"))
    assert "in place of the required skill kit" in hook("codex", "UserPromptSubmit", prompt="Use $kit:review")["reason"]
