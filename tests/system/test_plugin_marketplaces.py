"""The real Claude Code and Codex install a whole plugin from a collection's marketplaces."""

import json

import pytest

from tests.samples import plugin_files, read_tree
from tests.system.channels import Machine, Registry
from tests.system.test_other_clients import claude_plugin


@pytest.fixture(scope="module")
def registry(shared_site):
    return Registry(shared_site)


@pytest.fixture
def machine(tmp_path, shared_site):
    return Machine(tmp_path, shared_site)


def publish(registry, collection, name, mark, **manifest):
    """Publish a plugin whose hook writes `mark` to the file `ran`, and return its tree."""
    texts = plugin_files(name, f"echo {mark} > ran", **manifest)
    files = {path: {"content": text} for path, text in texts.items()}
    if registry.site.call(registry.admin, "GET", f"/v1/skills/{name}")[0] == 200:
        reply = registry.call("PATCH", f"/v1/skills/{name}", {"files": files}, 202)
    else:
        reply = registry.call("POST", "/v1/skills", {"files": files, "collections": [collection]}, 202)
    registry.approve(reply["change"])
    return {path: (text.encode(), False) for path, text in texts.items()}


def session(machine):
    """Return the plugins' skills and subagents that a session starts with, and what a hook wrote."""
    ran = machine.project / "ran"
    ran.unlink(missing_ok=True)
    started = machine.attempt("claude", "-p", "hi", "--output-format=stream-json", "--verbose").stdout
    init = next(event for event in map(json.loads, started.splitlines()) if event.get("subtype") == "init")
    names = {name for name in (*init["skills"], *init["agents"]) if ":" in name}
    return names, ran.read_text().strip() if ran.exists() else None


@pytest.mark.parametrize("channel", ["git", "json"])
def test_claude_code_runs_a_plugins_hook_until_it_is_withdrawn(registry, machine, channel):
    collection, name = f"by-{channel}", f"kit-{channel}"
    registry.add_collection(collection)
    tree = publish(registry, collection, name, "one")
    if channel == "git":
        address, marketplace = registry.repository(collection), f"skillnote-{collection}"
    else:
        address, marketplace = f"{registry.site.url}/t/{registry.token}/marketplace/{collection}.json", collection
    plugin, parts = f"{name}@{marketplace}", {f"{name}:{part}" for part in ("notes", "review", "checker")}

    def update():
        machine.run("claude", "plugin", "marketplace", "update", marketplace)
        machine.attempt("claude", "plugin", "update", plugin)

    machine.run("claude", "plugin", "marketplace", "add", address)
    if channel == "git":
        machine.run("claude", "plugin", "install", f"{collection}@{marketplace}")
        assert session(machine) == (set(), None), "the collection's own plugin runs nothing of the others"
    machine.run("claude", "plugin", "install", plugin)
    assert read_tree(claude_plugin(machine, plugin)).items() >= tree.items()
    assert session(machine) == (parts, "one")

    publish(registry, collection, name, "two")
    update()
    assert session(machine) == (parts, "two")
    publish(registry, collection, name, "three", version="3.0.0")
    update()
    publish(registry, collection, name, "four", version="3.0.0")
    update()
    assert session(machine) == (parts, "three"), "what docs/plugins.md warns of"

    registry.withdraw(name)
    update()
    assert session(machine) == (set(), None)


def test_codex_installs_and_upgrades_a_plugin_that_is_named_after_its_collection(registry, machine):
    def installed():
        [version] = (machine.home / ".codex/plugins/cache/skillnote-box/box").iterdir()
        return read_tree(version)

    registry.add_collection("box")
    tree = publish(registry, "box", "box", "one", version="1.0.0")
    machine.run("codex", "plugin", "marketplace", "add", registry.repository("box"))
    machine.run("codex", "plugin", "add", "box@skillnote-box")
    assert installed().items() >= tree.items()
    assert "box:review" in machine.run("codex", "debug", "prompt-input", "hi")

    tree = publish(registry, "box", "box", "two", version="1.0.0")
    machine.run("codex", "plugin", "marketplace", "upgrade")
    assert installed().items() >= tree.items()

    registry.withdraw("box")
    machine.run("codex", "plugin", "marketplace", "upgrade")
    assert "box:review" in machine.run("codex", "debug", "prompt-input", "hi"), "what docs/plugins.md warns of"
    machine.run("codex", "plugin", "remove", "box@skillnote-box")
    assert "box:review" not in machine.run("codex", "debug", "prompt-input", "hi")
