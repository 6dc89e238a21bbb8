"""`push --plugins` and `lint --plugins` take a plugin whole, and without the flag say what they leave behind."""

import json
import shutil

from tests.cast import ok
from tests.samples import plugin_files, skill_md, write_tree

LEFT = "these are left out: subagents (checker); hooks (SessionStart); commands (ship)"


def kinds(pushed):
    return {result["name"]: (result["kind"], result["outcome"]) for result in pushed.results}


def test_a_tree_is_pushed_pruned_and_pushed_again_with_its_plugins_whole(team, skillnote, tmp_path):
    write_tree(tmp_path / "kit", plugin_files())
    write_tree(tmp_path, {"solo/SKILL.md": skill_md("solo")})

    def push(*flags):
        return skillnote("push", tmp_path, "--collection", "team", "--json", *flags, caller=team.editor)

    split = push("--dry-run")
    assert kinds(split) == dict.fromkeys(["notes", "review", "solo"], ("skill", "proposed"))
    assert LEFT in split.err
    assert "add --plugins" in split.err
    expected = {"kit": ("plugin", "proposed"), "solo": ("skill", "proposed")}
    assert kinds(push("--plugins", "--dry-run")) == expected
    whole = push("--plugins")
    assert (kinds(whole), whole.err) == (expected, "")
    assert kinds(push("--plugins")) == expected
    for result in whole.results:
        ok(team.reviewer.approve(result["change"]))
    assert kinds(push("--plugins", "--prune")) == {"kit": ("plugin", "unchanged"), "solo": ("skill", "unchanged")}

    shutil.rmtree(tmp_path / "kit")
    assert kinds(push("--prune")) == {"solo": ("skill", "unchanged")}
    assert kinds(push("--prune", "--plugins"))["kit"] == ("plugin", "proposed")


def test_an_edit_of_a_synced_plugin_is_pushed_whole_without_the_flag(team, project, skillnote):
    team.publish_plugin(plugin_files())
    team.publish_plugin({**plugin_files("both"), "SKILL.md": "No frontmatter, which a skill would be refused for."})
    both_files = {"SKILL.md": skill_md("solo"), ".claude-plugin/plugin.json": '{"name": "solo"}'}
    ok(team.reviewer.approve(ok(team.editor.push(both_files))["results"][0]["change"]))
    assert skillnote("sync", "--agent", "claude-code", "--agent", "cursor", caller=team.editor).code == 0
    skills = project / ".claude/skills"
    for name in ("kit", "both", "solo"):
        (skills / name / "README.md").write_text("Edited.")

    pushed = skillnote("push", "--json")
    proposed = {"both": ("plugin", "proposed"), "kit": ("plugin", "proposed"), "solo": ("skill", "proposed")}
    assert kinds(pushed) == proposed
    assert [result["added"] for result in pushed.results] == [["README.md"]] * 3
    assert kinds(skillnote("push", skills, "--collection", "team", "--json")) == proposed
    assert kinds(skillnote("push", skills / "kit/skills/notes/SKILL.md", "--json")) == {"kit": proposed["kit"]}
    stand_in = skillnote("push", project / ".agents/skills/kit-notes", "--collection", "team")
    assert (stand_in.code, "stands in for kit:notes" in stand_in.err) == (1, True)

    shutil.rmtree(skills / "kit/.claude-plugin")
    [result] = skillnote("push", skills / "kit", "--collection", "team", "--json").results
    assert result["messages"] == ["the plugin's manifest is missing, or an ignore rule leaves it out; put it back"]


def test_lint_checks_a_plugins_manifests_and_each_of_its_skills(skillnote, tmp_path):
    files = plugin_files(hooks="hooks/hooks.json", agents=["./agents/gone.md"])
    files[".codex-plugin/plugin.json"] = "\ufeff" + json.dumps({"name": "other"})
    files["skills/notes/SKILL.md"] = "---\nname: notes\ndescription: Notes.\n---\n[a](../review/SKILL.md) [b](no.md)\n"
    files["skills/notes/more/links.md"] = "[From the skill's folder](more/links.md)"
    folder = write_tree(tmp_path / "kit", files)

    [result] = skillnote("lint", folder, "--plugins", "--json").results
    assert (result["name"], result["kind"]) == ("kit", "plugin")
    assert result["messages"][-6:] == [
        ".claude-plugin/plugin.json: agents names ./agents/gone.md, which is missing",
        ".claude-plugin/plugin.json: hooks names hooks/hooks.json, which agents read only if it starts with ./",
        ".codex-plugin/plugin.json: it starts with a byte order mark, which not every agent reads; save it without one",
        ".codex-plugin/plugin.json: its name differs from kit, which is the plugin's name here",
        'skills/notes/SKILL.md:3: the description never says when to use the skill; add "Use when ..."',
        "skills/notes/SKILL.md:5: links to no.md, which is missing",
    ]
    split = skillnote("lint", folder, "--json")
    assert ([result["name"] for result in split.results], split.code) == (["notes", "review"], 0)
    assert LEFT in split.err


def test_lint_notices_a_skill_that_points_into_a_sibling_until_it_is_declared(skillnote, tmp_path):
    body = "[Read](../review/SKILL.md), run ../tools/go.sh, use kit:migrate.\nRun `npm run db:seed` in ../app/src.\n"
    siblings = {f"skills/{name}/SKILL.md": skill_md(name) for name in ("tools", "migrate", "seed")}
    write_tree(tmp_path, plugin_files() | siblings | {"skills/notes/SKILL.md": skill_md("notes", body)})

    [result] = skillnote("lint", tmp_path / "skills/notes", "--json").results
    notices = [message for message in result["messages"] if "or take their plugin whole" in message]
    assert [notice.split()[1] for notice in notices] == ["../review/SKILL.md", "../tools/go.sh", "kit:migrate"]
    assert "add tools to `metadata.requires`" in notices[1]
    assert "points to" not in skillnote("lint", tmp_path, "--plugins").out

    declared = skill_md("notes", body).replace("---\n", "---\nmetadata:\n  requires: review, tools, migrate\n", 1)
    write_tree(tmp_path, {"skills/notes/SKILL.md": declared})
    assert skillnote("lint", tmp_path / "skills/notes", "--json").results[0]["messages"] == []
