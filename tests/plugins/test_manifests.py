"""Which folders are plugins, which manifests are refused, and how an item's kind may change."""

import json
from dataclasses import replace

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

from skillnote.format.errors import FormatError
from skillnote.format.find import DiskSearch, find_skills
from skillnote.format.limits import DEFAULT_LIMITS
from skillnote.format.skill import load_found
from tests.cast import ok
from tests.samples import make_zip, plugin_files, skill_md, write_tree

CLAUDE, CODEX = ".claude-plugin/plugin.json", ".codex-plugin/plugin.json"
SCHEMA = "https://agent-plugins.org/schemas/1.0.0/plugin.schema.json"


def load(folder, limits=DEFAULT_LIMITS):
    with find_skills([str(folder)], limits, DiskSearch(plugins=True)) as found:
        return [(content.kind, content.name) for content in (load_found(item, limits) for item in found)]


def naming(**values):
    return json.dumps({"name": "kit", **values})


@pytest.mark.parametrize(
    ("path", "text", "cause"),
    [
        (CLAUDE, '{\r\n"name": "kit",\r\n}', "not valid JSON"),
        (CLAUDE, naming().encode("utf-16"), "saved as UTF-16"),
        (CLAUDE, '{"name": "kit", "description": "é"}'.encode("cp1252"), "not UTF-8"),
        (CLAUDE, naming(name="My Kit"), 'the name "My Kit" cannot be used'),
        (CLAUDE, "{}", "it has no name"),
        (CLAUDE, naming(skills=7), "skills must be a path"),
        (CLAUDE, naming(hooks="./a/../../h.json"), "outside"),
        (CLAUDE, naming(agents=["./a.md", "..\\a.md"]), "outside"),
        (CLAUDE, naming(commands={"go": {"source": "C:/go.md"}}), "outside"),
        (CLAUDE, naming(experimental={"monitors": "~/m.json"}), "outside"),
        (CLAUDE, naming(mcpServers="${HOME}/m.json"), "has a variable"),
        (CLAUDE, naming(skills=".\\skills"), "has a backslash"),
        (CODEX, "[]", "a manifest is a JSON object"),
        (CODEX, naming(interface={"logo": "/etc/logo.png"}), "outside"),
        ("plugin.json", f'{{"$schema": "{SCHEMA}",', "not valid JSON"),
        ("plugin.json", naming(**{"$schema": SCHEMA}, extensions={"com.openai": {"hooks": "../h.json"}}), "outside"),
    ],
)
def test_any_broken_manifest_is_refused_with_its_file_and_the_cause(tmp_path, path, text, cause):
    with pytest.raises(FormatError, match=cause) as refusal:
        load(write_tree(tmp_path, {**plugin_files(), path: text}))
    assert refusal.value.path == path


def test_a_manifest_may_not_name_a_symlink_that_leaves_the_plugin(tmp_path):
    (tmp_path / ".git").mkdir()
    write_tree(tmp_path, {".git/HEAD": "ref: refs/heads/main\n", "shared/on.json": "{}"})
    folder = write_tree(tmp_path / "kit", plugin_files())
    (folder / "more").symlink_to("../shared")
    assert load(folder) == [("plugin", "kit")]
    write_tree(folder, plugin_files(hooks="./more/on.json"))
    with pytest.raises(FormatError, match=r"plugin.json: hooks names ./more/on.json, which a symlink leads out"):
        load(folder)


@pytest.mark.parametrize(
    ("path", "text", "is_plugin"),
    [
        (CLAUDE, "\ufeff" + json.dumps({"name": "kit", "description": None}, indent="\t").replace("\n", "\r\n"), True),
        (CODEX, naming(mcpServers="https://example.com/server.mcpb"), True),
        ("plugin.json", naming(**{"$schema": SCHEMA}, unknown=1), True),
        ("plugin.json", naming(version="1.0.0"), True),
        ("plugin.json", naming(id="kit", type="panel"), False),
        ("plugin.json", naming(**{"$schema": "https://example.com/plugin.schema.json"}), False),
        ("plugin.json", "// Not JSON at all", False),
        (".cursor-plugin/plugin.json", naming(), False),
    ],
)
def test_only_an_agents_manifest_makes_a_plugin(tmp_path, path, text, is_plugin):
    folder = write_tree(tmp_path, {"skills/notes/SKILL.md": skill_md("notes"), path: text})
    assert load(folder) == ([("plugin", "kit")] if is_plugin else [("skill", "notes")])


def test_a_plugin_has_the_limits_of_one_skill(tmp_path):
    with pytest.raises(FormatError, match=r"too many files: the limit is 5 .* whole folder of its manifest"):
        load(write_tree(tmp_path, plugin_files()), replace(DEFAULT_LIMITS, skill_files=5))


def test_a_skill_may_become_a_plugin_and_a_plugin_never_a_skill(team):
    both = {"SKILL.md": skill_md("kit"), CLAUDE: naming()}
    ok(team.reviewer.approve(ok(team.editor.push(both))["results"][0]["change"]))
    assert "taken as a skill before" in team.editor.push(both, plugins=True).text

    team.publish_plugin({**both, CLAUDE: naming(version="2")})
    assert team.reader.synced("team") == {"kit": 2}
    assert "kit is a plugin, and a plugin cannot become a skill" in team.editor.push({"SKILL.md": skill_md("kit")}).text
    [edited] = ok(team.editor.push({**both, CLAUDE: naming(version="3")}))["results"]
    assert (edited["kind"], edited["outcome"]) == ("plugin", "proposed")
    ok(team.reviewer.post("/v1/skills/kit/content-versions/1/set-latest"))
    assert ok(team.reader.get("/v1/skills/kit"))["kind"] == "skill"


def test_a_zip_of_a_plugin_is_published_as_a_release(team):
    bundle = SimpleUploadedFile("kit.zip", make_zip(plugin_files()))
    fields = {"bundle": bundle, "version": "1.0.0", "collection": "team", "plugins": True}
    ok(team.reviewer.approve(ok(team.editor.form("/v1/publish", fields), 202)["change"]))
    assert team.reader.synced("team") == {"kit": 1}
