"""A plugin's skills through MCP."""

import pytest

from apps.feedback.models import Rating, Use
from tests.cast import ok
from tests.mcp.agent import Agent
from tests.mcp.test_mcp import READING, skill_md
from tests.samples import plugin_files

pytestmark = pytest.mark.django_db(transaction=True)


def test_a_plugins_skills_are_listed_loaded_and_read_until_it_is_withdrawn(team, settings):
    more = {
        "shared/style.md": "Be kind.",
        "skills/review/checklist.md": "Tests first.",
        "skills/deploy/SKILL.md": skill_md("deploy", extra="disable-model-invocation: true\n"),
        "skills/Old Way/SKILL.md": skill_md("old", "As it was saved.\r\n").decode().encode("utf-16"),
    }
    team.publish_plugin(plugin_files() | more)
    team.publish("review", "The plain one.\n")
    agent = Agent(team.reader.token("read", "feedback"))

    assert agent.listed("tools") == [*READING, "complete_skill", "kit__notes", "kit__review", "review"]
    assert agent.listed("prompts") == ["kit:Old Way", "kit:deploy", "kit:notes", "kit:review", "review"]
    assert agent.listed("resources") == ["kit:Old Way", "kit:notes", "kit:review", "review"]
    settings.MCP_SKILL_TOOLS = 4
    assert agent.listed("tools") == [*READING, "complete_skill"]
    assert "There are 5 skills" in agent.greet()["instructions"]

    assert agent.says("search_skills", query="reading a diff twice").startswith("- kit:review (version 1): Use when")
    assert "kit:deploy" not in agent.says("search_skills", query="deploy") + agent.says("search_skills", query="")
    overview = agent.says("load_skill", name="kit")
    assert "- kit:review: Use when reviewing a diff." in overview
    assert "cannot carry the plugin's other parts (1 hook, 1 subagent, 1 slash command)" in overview
    assert "kit:deploy" not in overview
    loaded = agent.says("load_skill", name="Kit:Review")
    assert loaded == agent.says("kit__review")
    assert loaded.startswith("# kit:review (version 1)\n\nRead it twice.\n")
    assert "read_skill_resource:\n- checklist.md\n\n" in loaded
    assert "As it was saved.\r\n" in agent.says("load_skill", name="kit:old way")
    assert "It has kit:Old Way, kit:deploy" in agent.fails("load_skill", name="kit:nothing")
    assert "not a plugin" in agent.fails("load_skill", name="review:review")
    assert "Body." in agent.ask("prompts/get", name="kit:deploy")["messages"][0]["content"]["text"]

    def read(path, name="kit:review"):
        return agent.says("read_skill_resource", name=name, path=path).splitlines()[1]

    assert read("checklist.md") == read("${CLAUDE_SKILL_DIR}/checklist.md") == "Tests first."
    for path in ("../../shared/style.md", "${CLAUDE_PLUGIN_ROOT}/shared/style.md", "shared/style.md"):
        assert read(path) == read("shared/style.md", "kit") == "Be kind."
    assert "has no file" in agent.fails("read_skill_resource", name="kit:review", path="../../../review/SKILL.md")
    for name, path in (("kit:review", "../deploy/SKILL.md"), ("kit", "skills/deploy/SKILL.md")):
        assert "kit:deploy sets disable-model" in agent.fails("read_skill_resource", name=name, path=path)

    uri = "skill://kit/skills/review/SKILL.md"
    entry = agent.ask("skills/get", uri=uri)["skill"]
    assert [file["uri"] for file in entry["resources"]] == [uri, "skill://kit/skills/review/checklist.md"]
    listing = agent.ask("skills/list")
    assert entry in listing["skills"]
    assert list(listing["_meta"]["skillnote/skipped"]) == ["kit:Old Way"]
    assert "Read it twice." in agent.ask("resources/read", uri=uri)["contents"][0]["text"]
    assert agent.says("complete_skill", skill_slug="kit:review", rating=5) == "Rated kit:review (version 1) 5/5."
    assert sorted(use.skill_name for use in Use.objects.all()) == ["kit:Old Way", "kit:deploy", *["kit:review"] * 3]
    assert Rating.objects.get().skill_name == "kit:review"

    hidden = Agent(team.outsider).fails("load_skill", name="kit:review")
    ok(team.owner.post("/v1/skills/kit/withdraw", {"reason": "Bad."}))
    assert agent.fails("load_skill", name="kit:review") == hidden == "There is no skill named kit that you can see."
    assert agent.listed("prompts") == ["review"]
    assert agent.ask("resources/read", uri=uri)["code"] == agent.call("kit__review")["code"] == -32602
