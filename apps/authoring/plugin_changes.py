"""How a change alters what a plugin runs. `skill_rights` lists this among the change's new rights."""

import json
import re
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence

from apps.authoring.plugin_parts import DescribedPart, InstructionsReader, describe_part, named_paths
from apps.versioning.diff import FileDiff
from skillnote.format.parts import Part, PluginTree
from skillnote.format.plugins import PART_KEYS, PartKind, is_manifest, plugin_part
from skillnote.format.tree import File

Effect = tuple[str, str]  # What sort of change it is, and its detail.

UNREADABLE = "Cannot be read, so it may run anything"
# A manifest's other keys are listed when they change, so that a key which an agent learns later is not missed.
_HARMLESS_KEYS = frozenset(
    {
        *("$schema", "name", "displayName", "version", "description", "author", "homepage", "repository", "license"),
        *("keywords", "category", "tags", "icon", "interface", "experimental", "extensions"),
    }
)
_RUNS_CODE = (PartKind.HOOK, PartKind.MCP_SERVER, PartKind.LSP_SERVER, PartKind.MONITOR, PartKind.SETTING)
_CODE = re.compile(
    r"\.(?:(?:ba|z)?sh|py[cw]?|[cm]?[jt]sx?|rb|pl|php|lua|go|rs|ps1|cmd|bat|jar|wasm|node|so|dll|exe)$"
    r"|(?:^|/)(?:package(?:-lock)?\.json|pyproject\.toml|requirements\.txt|[^/]+\.lock)$",
    re.I,
)


def plugin_changes(
    old: Sequence[File], new: Sequence[File], diffs: Sequence[FileDiff], reader: InstructionsReader
) -> Iterator[Effect]:
    old_tree, new_tree = PluginTree(old), PluginTree(new)
    changes = _PartChanges(old_tree.parts(), new_tree.parts(), diffs, reader)
    yield from changes.effects()
    if old_tree.has_manifest and new_tree.has_manifest:  # Of a new plugin, all the code is new.
        yield from changes.changed_code()
    yield from _new_manifest_options(old_tree, new_tree)
    yield from sorted(_other_plugin_files(diffs, changes.explained_paths, new_tree.has_manifest))


class _PartChanges:
    """Compares the parts of two trees. A part has also changed if a file that it names has."""

    def __init__(
        self, old: Sequence[Part], new: Sequence[Part], diffs: Sequence[FileDiff], reader: InstructionsReader
    ) -> None:
        before, after = ({_identity(part): part for part in parts} for parts in (old, new))
        self._added = [describe_part(part, reader) for key, part in after.items() if key not in before]
        self._removed = [describe_part(part, reader) for key, part in before.items() if key not in after]
        self._running = [part for part in after.values() if part.kind in _RUNS_CODE]
        self._diffs, self._reader = {diff.path.casefold(): diff for diff in diffs}, reader
        self.explained_paths = {item.part.path for item in (*self._added, *self._removed)}

    def effects(self) -> Iterator[Effect]:
        removed: dict[tuple[PartKind, str], deque[DescribedPart]] = defaultdict(deque)
        for item in self._removed:
            removed[item.part.kind, item.subject].append(item)
        for item in self._added:
            earlier = removed[item.part.kind, item.subject]
            yield _part_effect(item, earlier.popleft() if earlier else None)
        for items in removed.values():
            # A hook may be a guard, so its removal can let an agent do more.
            yield from (("Removes a hook", item.text) for item in items if item.part.kind is PartKind.HOOK)

    def changed_code(self) -> Iterator[Effect]:
        explained = {path.casefold() for path in self.explained_paths}
        for part in self._running:
            scripts = self._diffs.keys() & named_paths(part)
            explained |= scripts
            if paths := sorted(self._diffs[script].path for script in scripts):
                item = describe_part(part, self._reader)
                yield (f"Changes what {_with_article(item.noun)} runs", f"{', '.join(paths)}, in {item.text}")
        # Nobody can tell from a command which further files its script will load.
        for path, diff in self._diffs.items():
            if path not in explained and (diff.is_executable or _CODE.search(path)):
                yield ("Changes other code that it may run", diff.path)


def _identity(part: Part) -> tuple[object, ...]:
    """A part that only moves to another JSON file stays the same. A part that is a file changes with its text."""
    file = (part.file.path, part.file.sha256, part.file.executable) if part.file else None
    return (part.kind, part.name, json.dumps(part.values, sort_keys=True), file)


def _part_effect(item: DescribedPart, earlier: DescribedPart | None) -> Effect:
    if item.part.kind is PartKind.UNREAD:
        return (UNREADABLE, item.text)
    if earlier is None:
        return (f"Adds {_with_article(item.noun)}", item.text)
    before = "; ".join(filter(None, ["had all tools" * earlier.has_all_tools, earlier.effect]))
    is_told_alike = (earlier.noun, earlier.effect) == (item.noun, item.effect)
    detail = item.text if is_told_alike else f"{item.text} (before: {before or 'only text'})"
    return (f"Changes {_with_article(item.noun)}", detail)


def _with_article(noun: str) -> str:
    return f"an {noun}" if noun.startswith(("a", "o", "MCP")) else f"a {noun}"


def _new_manifest_options(old: PluginTree, new: PluginTree) -> list[Effect]:
    before = set(_manifest_options(old))
    return [("Sets in its manifest", option) for option in _manifest_options(new) if option not in before]


def _manifest_options(tree: PluginTree) -> Iterator[str]:
    for _, section in tree.sections:
        for key, value in section.items():
            if key not in _HARMLESS_KEYS and key not in PART_KEYS:
                yield f"{key}: {json.dumps(value, ensure_ascii=False)}"


def _other_plugin_files(diffs: Sequence[FileDiff], explained: set[str], is_plugin: bool) -> Iterator[Effect]:
    """Yield the new manifests, and the changed files of a plugin in which no part differs."""
    for diff in diffs:
        is_listed = diff.old is None if is_manifest(diff.path) else diff.path not in explained
        if diff.new and is_listed and (effect := plugin_part(diff.path, is_plugin)):
            yield (effect[0].upper() + effect[1:], diff.path)
