"""Find what a plugin holds besides skills: its hooks, servers, subagents, slash commands and so on.

Agents differ in which manifest they read, and in whether a path there replaces the default place or adds to it. So this
lists what any of them could load: the default places, and all that each manifest names or holds.
"""

from __future__ import annotations

import json
import posixpath
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from skillnote.format.errors import FormatError
from skillnote.format.limits import MIB
from skillnote.format.plugins import PLACES, PROGRAMS_FOLDER, PartKind, is_manifest, manifest_sections
from skillnote.format.tree import File

# These bound the work for one plugin. A file that exceeds one is listed as unread.
_JSON_BYTES = 4 * MIB
_JSON_DEPTH = 32
_DECLARED_PARTS = 1000
_TRIGGER_CHARS = 2000

_BUNDLE_ENDINGS = (".mcpb", ".dxt")


@dataclass(frozen=True)
class Part:
    kind: PartKind
    name: str  # A hook has its event for a name.
    path: str  # The file that is the part, or that declares it.
    values: dict[str, Any] = field(default_factory=dict)  # What JSON says of it. An unread file has a "cause".
    file: File | None = None  # This is set if the part is a whole file, as a subagent is.

    @property
    def markdown(self) -> File:
        """The text of a subagent or a slash command. A manifest may hold that of a command itself."""
        return self.file or File.from_bytes(self.path, str(self.values.get("content", "")).encode(errors="replace"))


def find_parts(files: Sequence[File]) -> list[Part]:
    """Return the parts in the order of `PartKind`, or none if there is no manifest. A bad file is an UNREAD part."""
    return PluginTree(files).parts()


def summarize_parts(parts: Iterable[Part]) -> str:
    """Return words such as "2 hooks, 1 subagent"."""
    counts = Counter(part.kind for part in parts)
    return ", ".join(f"{count} {kind.value}{'' if count == 1 else 's'}" for kind, count in counts.items())


def _hooks_in(events: object, path: str) -> Iterator[Part]:
    """Yield a part for each handler, with its matcher. Raise FormatError if `events` has another form."""
    for event, groups in _as_object(events, "the hooks", path).items():
        for entry in _as_list(groups):
            group = _as_object(entry, "each hook", path)
            if "hooks" not in group:
                yield Part(PartKind.HOOK, event, path, group)
                continue
            trigger = {key: value for key, value in group.items() if key != "hooks"}
            if len(event) + len(json.dumps(trigger)) > _TRIGGER_CHARS:
                raise FormatError(f"a hook's event and matcher are over {_TRIGGER_CHARS:,} characters long", path)
            for handler in _as_list(group["hooks"]):
                # The agent takes the matcher from the group, and all else from the handler.
                values = {**trigger, **_as_object(handler, "each hook", path), "matcher": trigger.get("matcher")}
                yield Part(PartKind.HOOK, event, path, values)


class PluginTree:
    """Reads the parts of one file tree. Case is ignored in paths, as it is on macOS and Windows disks."""

    def __init__(self, files: Sequence[File]) -> None:
        self._files = {file.path.casefold(): file for file in files}
        self._bytes_left = _JSON_BYTES
        self._parts_left = _DECLARED_PARTS
        self._unread: dict[tuple[str, str], Part] = {}
        self.has_manifest = False
        # Each item is a manifest's path, and its top level or a section of it that has the same keys.
        self.sections: list[tuple[str, dict[str, Any]]] = []
        for file in files:
            if is_manifest(file.path):
                self.has_manifest = True
                try:
                    manifest = _as_object(self._read_json(file), "a manifest", file.path)
                    self.sections += [(file.path, section) for section in manifest_sections(manifest)]
                except FormatError as error:
                    self._note_unread(file.path, error.text)

    def parts(self) -> list[Part]:
        if not self.has_manifest:
            return []
        parts: list[Part] = []
        for kind, place in PLACES.items():
            parts += self._file_parts(kind) if place.endings else self._declared_parts(kind)
        parts += self._mapped_commands()
        for path, file in self._files.items():
            if posixpath.dirname(path) == PROGRAMS_FOLDER:
                parts.append(Part(PartKind.PROGRAM, posixpath.basename(file.path), file.path, file=file))
        order = list(PartKind)
        return sorted([*parts, *self._unread.values()], key=lambda part: order.index(part.kind))

    def _manifest_entries(self, key: str) -> Iterator[tuple[str, Any]]:
        return ((path, entry) for path, section in self.sections for entry in _as_list(section.get(key)))

    def _declared_parts(self, kind: PartKind) -> Iterator[Part]:
        key, defaults = PLACES[kind].key, PLACES[kind].defaults
        sources = {path: self._files[path] for path in defaults if path in self._files}
        for manifest, entry in self._manifest_entries(key):
            if not isinstance(entry, str):
                yield from self._parts_in(kind, manifest, entry)
            elif kind is PartKind.MCP_SERVER and ("://" in entry or entry.casefold().endswith(_BUNDLE_ENDINGS)):
                yield Part(kind, posixpath.basename(entry), manifest, {"bundle": entry})
            elif file := self._files.get(_normalize(entry)):
                sources[_normalize(entry)] = file
            else:
                self._note_unread(manifest, f"{key} names {entry}, which is not a file of the plugin")
        for file in sources.values():
            try:
                yield from self._parts_in(kind, file.path, self._read_json(file))
            except FormatError as error:
                self._note_unread(file.path, error.text)

    def _parts_in(self, kind: PartKind, path: str, value: object) -> Iterator[Part]:
        try:
            for part in _declarations(kind, value, path):
                if not self._parts_left:
                    raise FormatError(f"the plugin declares more than {_DECLARED_PARTS:,} parts", path)
                self._parts_left -= 1
                yield part
        except FormatError as error:
            self._note_unread(path, error.text)

    def _file_parts(self, kind: PartKind) -> Iterator[Part]:
        key, endings, places = PLACES[kind].key, PLACES[kind].endings, set(PLACES[kind].defaults)
        for manifest, entry in self._manifest_entries(key):
            if isinstance(entry, str):
                places.add(_normalize(entry))
            elif kind is not PartKind.COMMAND or not isinstance(entry, dict):
                self._note_unread(manifest, f"{key} must be a path or a list of paths")
        for path, file in self._files.items():
            if path in places or (path.endswith(endings) and not places.isdisjoint(_folders_above(path))):
                yield Part(kind, posixpath.splitext(posixpath.basename(file.path))[0], file.path, file=file)

    def _mapped_commands(self) -> Iterator[Part]:
        """Yield the commands that a manifest gives by name, each with a `source` file or its own `content`."""
        for manifest, entry in self._manifest_entries("commands"):
            for part in self._parts_in(PartKind.COMMAND, manifest, entry) if isinstance(entry, dict) else ():
                source = part.values.get("source")
                file = self._files.get(_normalize(source)) if isinstance(source, str) else None
                yield Part(part.kind, part.name, file.path if file else manifest, part.values, file)

    def _read_json(self, file: File) -> Any:
        if file.size > self._bytes_left:
            raise FormatError("it is too large", file.path)
        self._bytes_left -= file.size
        try:
            value = json.loads(file.read())
        except (ValueError, RecursionError) as error:
            raise FormatError(f"not valid JSON: {error}", file.path) from error
        if _is_deeper(value, _JSON_DEPTH):
            raise FormatError("it is nested too deeply", file.path)
        return value

    def _note_unread(self, path: str, cause: str) -> None:
        file = self._files[path.casefold()]
        self._unread[path, cause] = Part(PartKind.UNREAD, path, path, {"cause": cause}, file)


def _declarations(kind: PartKind, value: object, path: str) -> Iterator[Part]:
    if kind is PartKind.MONITOR:
        for entry in _as_list(value):
            monitor = _as_object(entry, "each monitor", path)
            yield Part(kind, str(monitor.get("name", "")), path, monitor)
        return
    entries = {key: entry for key, entry in _as_object(value, f"the {kind.value}s", path).items() if key != "$schema"}
    if kind is PartKind.HOOK:
        for module in _as_list(entries.get("modules")):
            yield Part(kind, "any event", path, {"module": module})
        # A file has its events under `hooks`, and a manifest may have them at the top.
        events = {key: entry for key, entry in entries.items() if isinstance(entry, list) and key != "modules"}
        yield from _hooks_in(entries.get("hooks", {}), path)
        yield from _hooks_in(events, path)
    elif kind is PartKind.SETTING:
        yield from (Part(kind, name, path, {"value": entry}) for name, entry in entries.items())
    else:
        wrapper = PLACES[kind].key
        if wrapper in entries and kind is not PartKind.COMMAND:
            wrapped = _as_object(entries.pop(wrapper), wrapper, path)
            beside = [(name, entry) for name, entry in entries.items() if isinstance(entry, dict)]
            named = [*wrapped.items(), *beside]
        else:
            named = list(entries.items())
        yield from (Part(kind, name, path, _as_object(entry, f"each {kind.value}", path)) for name, entry in named)


def _as_object(value: object, what: str, path: str) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise FormatError(f"{what} must be a JSON object", path)
    return value


def _as_list(value: object) -> list[Any]:
    if value is None:
        return []
    return value if isinstance(value, list) else [value]


def _normalize(path: str) -> str:
    return posixpath.normpath(path.replace("\\", "/")).casefold()


def _folders_above(path: str) -> Iterator[str]:
    while path := posixpath.dirname(path):
        yield path
    yield "."


def _is_deeper(value: object, depth: int) -> bool:
    if not isinstance(value, (dict, list)):
        return False
    items = value.values() if isinstance(value, dict) else value
    return depth == 0 or any(_is_deeper(item, depth - 1) for item in items)
