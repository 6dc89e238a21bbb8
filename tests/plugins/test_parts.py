"""A plugin's parts are found wherever an agent would look for them."""

import json

import pytest

from skillnote.format.parts import find_parts, summarize_parts
from skillnote.format.plugins import PartKind
from skillnote.format.tree import File
from tests.samples import plugin_files

HOOKS = {"Stop": [{"matcher": "x", "hooks": [{"type": "command", "command": "a"}, {"type": "http", "url": "b"}]}]}


def parts_of(texts):
    contents = {path: text if isinstance(text, str) else json.dumps(text) for path, text in texts.items()}
    return find_parts([File.from_bytes(path, content.encode()) for path, content in contents.items()])


def test_default_places_count_only_beside_a_manifest():
    files = plugin_files() | {"bin/tool": "", "bin/lib/part": "", ".MCP.json": "\ufeff" + json.dumps({"db": {}})}
    assert summarize_parts(parts_of(files)) == "1 hook, 1 MCP server, 1 subagent, 1 slash command, 1 program"
    del files[".claude-plugin/plugin.json"]
    assert parts_of(files) == []


def test_every_manifest_adds_the_paths_that_it_names_and_the_parts_that_it_holds():
    claude = {
        "hooks": ["./config/more.json", {"SessionEnd": [{"hooks": [{"command": "c"}]}]}],
        "mcpServers": [{"inline": {"url": "u"}}, "./packed.mcpb"],
        "agents": ".\\Team",
        "commands": {"about": {"content": "Hi"}, "go": {"source": "./docs/go.txt"}},
        "experimental": {"monitors": [{"name": "log", "command": "tail"}]},
        "settings": {"agent": "lead"},
    }
    parts = parts_of(
        {
            ".claude-plugin/plugin.json": claude,
            ".codex-plugin/plugin.json": {"hooks": "./config/more.json", "apps": "./.app.json"},
            "plugin.json": {"extensions": {"com.openai": {"hooks": {"hooks": {"Start": [{"command": "d"}]}}}}},
            "config/more.json": {"description": "More.", "hooks": HOOKS, "modules": ["./all.js"]},
            "mcp.json": {"$schema": "s", "mcpServers": {"db": {"command": "e"}}},
            ".lsp.json": {"go": {"command": "gopls"}},
            ".app.json": {"apps": {"mail": {"id": "1"}}},
            **dict.fromkeys(("team/deep/lead.md", "team/notes.txt", "docs/go.txt", "workflows/audit.js"), ""),
        }
    )
    assert [f"{part.kind.value} {part.name}" for part in parts] == [
        *("hook SessionEnd", "hook Start", "hook any event", "hook Stop", "hook Stop"),
        *("MCP server inline", "MCP server packed.mcpb", "MCP server db", "subagent lead"),
        *("slash command about", "slash command go", "language server go", "monitor log", "app mail"),
        *("workflow audit", "setting agent"),
    ]
    assert parts[4].values == {"matcher": "x", "type": "http", "url": "b"}


@pytest.mark.parametrize(
    ("path", "text", "cause"),
    [
        ("hooks/hooks.json", '{"hooks": {,}}', "not valid JSON"),
        ("hooks/hooks.json", {"hooks": {"Stop": ["rm"]}}, "each hook must be a JSON object"),
        (".codex-plugin/plugin.json", {"hooks": [{"Stop": [{}] * 400}] * 3}, "more than 1,000 parts"),
        (".mcp.json", "[" * 40 + "]" * 40, "nested too deeply"),
        (".codex-plugin/plugin.json", "[]", "a manifest must be a JSON object"),
        (".codex-plugin/plugin.json", {"hooks": "../out.json"}, "../out.json, which is not a file of the plugin"),
    ],
    ids=range(6),
)
def test_file_that_cannot_be_read_is_a_part_that_says_why(path, text, cause):
    unread = parts_of({".claude-plugin/plugin.json": {}, path: text})[-1]
    assert (unread.kind, unread.path) == (PartKind.UNREAD, path)
    assert cause in unread.values["cause"]
