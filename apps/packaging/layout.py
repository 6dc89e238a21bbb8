"""Lays out a collection's repository as a marketplace.

Its first plugin is the repository itself, with the skills in skills/. The collection's own plugins are in plugins/.
"""

import json
import re
import stat
from collections.abc import Container, Mapping
from typing import NamedTuple

from dulwich.index import commit_tree
from dulwich.object_store import MemoryObjectStore
from dulwich.objects import Blob, ObjectID, Tree

from apps.versioning.names import numbered_names
from skillnote.format.paths import MAX_NAME_CHARS, repair_name

BRANCH = "main"
SKILLS_FOLDER, PLUGINS_FOLDER = "skills", "plugins"
_MARKETPLACE_PATH = ".claude-plugin/marketplace.json"
OWNER, OWNER_EMAIL = "SkillNote", "skillnote@localhost"

# Claude Code refuses a marketplace with one of these names, unless it comes from Anthropic.
_RESERVED = re.compile(
    r"""agent-skills | healthcare | life-sciences | (financial-services|first-party|knowledge-work)-plugins
    | anthropic-agent-skills | claude-(code-marketplace|community|for-legal|for-financial-services)
    | claude-(code-plugins|tag-plugins|plugin-directory|plugin-test)
    | (anthropic|claude)[-_]*(marketplace|plugins|director(y|ies)).* | claudeai-.*
    | builtin | inline | skills-dir | synced | [-_].*
    | skillnote  # The marketplace of our own client's plugin.""",
    re.VERBOSE,
)
# It refuses these words side by side anywhere in a name, so a prefix does not help.
_CLAIMS_TO_BE_OFFICIAL = re.compile(r"official[-_]*(anthropic|claude)|(anthropic|claude)[-_]*official")


class Names(NamedTuple):
    """What agents call a repository's marketplace, and the plugin that holds its skills."""

    marketplace: str
    plugin: str


def new_names(collection_name: str, plugins: Container[str]) -> Names:
    """Name a new repository. One of its `plugins` that is named after the collection keeps that name."""
    name = plugin_name_for(collection_name)
    return Names(marketplace_name(name), _free_name(f"{name}-skills", plugins) if name in plugins else name)


def names_in(files: Mapping[str, str]) -> Names:
    marketplace = json.loads(files[_MARKETPLACE_PATH])
    return Names(marketplace["name"], marketplace["plugins"][0]["name"])


def _free_name(wanted: str, taken: Container[str]) -> str:
    return next(name for name in numbered_names(wanted) if name not in taken)


def folder_of(name: str, is_plugin: bool) -> str:
    return f"{PLUGINS_FOLDER if is_plugin else SKILLS_FOLDER}/{name}"


def plugin_name_for(collection_name: str) -> str:
    return repair_name(collection_name[: MAX_NAME_CHARS - len(marketplace_name(""))]) or "skills"


def marketplace_name(plugin: str) -> str:
    """Add a prefix, because Claude Code reserves names that a collection may well have, such as agent-skills."""
    if _CLAIMS_TO_BE_OFFICIAL.search(plugin):
        plugin = plugin.replace("official", "approved")
    return f"skillnote-{plugin}"


def json_marketplace_name(collection_name: str) -> str:
    """Return the collection's own name, unless Claude Code would refuse it."""
    is_refused = _RESERVED.fullmatch(collection_name) or _CLAIMS_TO_BE_OFFICIAL.search(collection_name)
    return marketplace_name(collection_name) if is_refused else collection_name


def plugin_version(number: int, content_id: str) -> str:
    """Agents update when the version changes. `content_id` tells apart a number that is reused after a restore."""
    return f"1.0.{number}+{content_id[:12]}"


def plugin_description(name: str) -> str:
    """Return a fixed text. An agent may read it, and nobody has reviewed the collection's own description."""
    return f"Approved skills from the SkillNote collection {name}."


def manifest_files(names: Names, version: str, plugin_versions: Mapping[str, str]) -> dict[str, str]:
    """Return the files at the top. They are stored, so they hold none of a plugin's text, which a purge must erase."""
    description = plugin_description(names.plugin)
    manifest = {"name": names.plugin, "version": version, "description": description, "author": {"name": OWNER}}
    entries = [{"name": names.plugin, "description": description, "source": "./"}]
    for name in sorted(plugin_versions):
        # Those who installed the collection's skills under this name must not get a plugin's hooks in their place.
        listed = _free_name(f"{name}-plugin", plugin_versions) if name == names.plugin else name
        entries.append({"name": listed, "version": plugin_versions[name], "source": f"./{PLUGINS_FOLDER}/{name}"})
    marketplace = {"name": names.marketplace, "description": description, "owner": {"name": OWNER}, "plugins": entries}
    return {
        _MARKETPLACE_PATH: json.dumps(marketplace, indent=2) + "\n",
        ".claude-plugin/plugin.json": json.dumps(manifest, indent=2) + "\n",
        ".gitattributes": "# Check files out as they were approved, with their own line ends.\n* -text\n",
    }


def folder_tree(trees_by_name: Mapping[str, str]) -> Tree:
    """Write the tree's bytes directly, which is several times quicker than adding thousands of entries to a `Tree`."""
    names = sorted(trees_by_name, key=lambda name: f"{name}/")  # This is how git orders folders.
    return Tree.from_string(
        b"".join([b"40000 %s\0%s" % (name.encode(), bytes.fromhex(trees_by_name[name])) for name in names])
    )


def add_root(store: MemoryObjectStore, files: Mapping[str, str], skills: Tree, plugins: Tree) -> ObjectID:
    """Add a commit's root tree and manifest files to `store`, and return the tree's id."""
    entries = []
    for path, text in files.items():
        blob = Blob.from_string(text.encode())
        store.add_object(blob)
        entries.append((path.encode(), blob.id, stat.S_IFREG | 0o644))
    for folder, tree in ((SKILLS_FOLDER, skills), (PLUGINS_FOLDER, plugins)):
        if len(tree):
            store.add_object(tree)
            entries.append((folder.encode(), tree.id, stat.S_IFDIR))
    return commit_tree(store, entries)
