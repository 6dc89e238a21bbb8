"""Reads Codex's `config.toml`, and writes its `skills.config` entries, which enable or disable single skills.

Python 3.9 has no TOML parser, and no version has a writer. So this module adds and removes only its own lines, each
marked with a comment, and leaves every other byte as it is.
"""

from __future__ import annotations

import json
import os
import re
import zlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from skillnote.client.console import CommandError
from skillnote.client.discovery import enclosing_folders, main_checkout
from skillnote.client.files import file_lock, private_folder, write_file

_STRING = r"""(?:"(?:[^"\\\n]|\\.)*"|'[^'\n]*')"""
_LONG_STRING = r'''"""(?:[^\\]|\\.)*?"{3,5}''' + r"|'''.*?'{3,5}"
_SKILLS, _CONFIG = """["']?skills["']?""", """["']?config["']?"""
_TABLE = rf"(?m)^[ \t]*\[\[[ \t]*{_SKILLS}[ \t]*\.[ \t]*{_CONFIG}[ \t]*\]\]((?:.*\n(?![ \t]*\[))*.*)"
_NESTED = "# Nested in a skill that skillnote synced, for project"
_STOPPED = "# Stopped by skillnote; `skillnote audit` says"
_STOPPED_KEY = "why"
_MARKER = f"(?:{_NESTED}|{_STOPPED})"
_OUR_ENTRY = (
    rf"(?:\r?\n\[\[skills\.config\]\]\r?\npath = (?P<path>{_STRING}) {_MARKER} (?P<key>\w+)\r?\nenabled = false\r?\n"
    rf"|\r?\n  \{{ path = (?P<inline_path>{_STRING}), enabled = false \}}, {_MARKER} (?P<inline_key>\w+)\r?\n)"
)


class SkillSettings(NamedTuple):
    by_path: dict[str, bool]  # The keys are the real paths of SKILL.md files.
    by_name: dict[str, bool]

    def is_enabled_for(self, name: str, folder: str) -> bool | None:
        """Return whether the skill is enabled, or None if no entry names it."""
        state = self.by_path.get(os.path.realpath(os.path.join(folder, "SKILL.md"))) if self.by_path else None
        return self.by_name.get(name) if state is None else state


def codex_home() -> Path:
    return Path(os.environ.get("CODEX_HOME") or Path.home() / ".codex").absolute()


def read_skill_settings() -> SkillSettings:
    """Return the settings without the entries for stopped skills, which must still be listed and judged."""
    try:
        text = _read_config()
    except OSError:
        return SkillSettings({}, {})
    if _STOPPED in text:
        text = re.sub(_OUR_ENTRY, lambda entry: "" if _STOPPED in entry[0] else entry[0], text)
    return _parse_settings(text)


def read_tables(name: str) -> dict[str, dict[str, str]]:
    """Return the strings and flags of each `[name.KEY]` table by its key, as Codex writes them."""
    header = rf"""(?m)^[ \t]*\[{name}\.["']?([^\]"']+)["']?\]((?:.*\n(?![ \t]*\[))*.*)"""
    tables = re.findall(header, _blank_comments(_read_config()))
    return {key: {field: value.strip("\"'") for field, value in _values(body).items()} for key, body in tables}


def read_options(start: Path) -> dict[str, str]:
    """Return the plain values that apply in the folder `start`, by dotted key, such as `skills.max_context_tokens`."""
    options = {**_options_in(Path("/etc/codex/config.toml")), **_options_in(codex_home() / "config.toml")}
    if trusts(options, start):
        for root in reversed(enclosing_folders(start)):
            options.update(_options_in(root / ".codex/config.toml"))
    return options


def trusts(options: dict[str, str], start: Path) -> bool:
    """Return whether Codex reads the project's own config in the folder `start`."""
    roots = [*enclosing_folders(start), main_checkout(start)]
    return any(options.get(f"projects.{root}.trust_level") == "trusted" for root in roots)


def _options_in(path: Path) -> dict[str, str]:
    try:
        code = _blank_comments(path.read_bytes().decode(errors="replace"))
    except OSError:
        return {}
    options, table = {}, ""
    for line in map(str.strip, code.splitlines()):
        key, _, value = line.partition("=")
        if line.startswith("["):
            table = f"{_dotted_key(line)}."
        elif value.lstrip().startswith("{"):
            options.update({f"{table}{_dotted_key(key)}.{name}": text for name, text in _values(value).items()})
        elif value:
            options[table + _dotted_key(key)] = value
    return {key: value.strip().strip("\"'") for key, value in options.items()}


def _dotted_key(text: str) -> str:
    parts = re.findall(rf"{_STRING}|[\w-]+", text)
    return ".".join(part[1:-1].replace("\\\\", "\\") if part[0] in "\"'" else part for part in parts)


def stopped_skills() -> list[str]:
    text = _read_config()
    entries = re.finditer(_OUR_ENTRY, text) if _STOPPED in text else ()
    return [_unquote(entry["path"] or entry["inline_path"]) for entry in entries if _STOPPED in entry[0]]


def disable_stopped_skills(paths: Sequence[str]) -> None:
    """Make `paths` the SKILL.md files that are disabled because the hooks would stop them."""
    _disable(paths, _STOPPED, _STOPPED_KEY)


def disable_skills(root: Path, paths: Sequence[str]) -> None:
    """Disable the nested SKILL.md files in `paths` for the project at `root`, and drop the project's other entries."""
    _disable(paths, _NESTED, f"{zlib.crc32(os.fsencode(root.resolve())):08x}")


def set_plugin_enabled(home: Path, plugin_id: str, is_enabled: bool) -> None:
    """Change the line that `codex plugin add` wrote in the config of `home`. Codex has no command for that."""
    setting = rf"""(?m)^(\[plugins\."{re.escape(plugin_id)}"\]\s*enabled = )\w+""".encode()
    with file_lock(private_folder() / "codex-config.lock"), suppress(FileNotFoundError):
        config = (home / "config.toml").resolve()
        write_file(config, re.sub(setting, rb"\1true" if is_enabled else rb"\1false", config.read_bytes()))


def _disable(paths: Sequence[str], marker: str, key: str) -> None:
    """Make `paths` the entries that have `key`.

    An entry that the user wrote is left alone. One with another key is dropped if its file is gone, as when a worktree
    was deleted.
    """
    if not paths and marker not in _read_config():
        return

    def keep_or_drop(entry: re.Match[str]) -> str:
        path = _unquote(entry["path"] or entry["inline_path"])
        is_needed = path in paths if key in (entry["key"], entry["inline_key"]) else os.path.exists(path)
        return entry[0] if is_needed else ""

    with file_lock(private_folder() / "codex-config.lock"):
        config, before = (codex_home() / "config.toml").resolve(), _read_config()
        text = re.sub(_OUR_ENTRY, keep_or_drop, before)
        configured = _parse_settings(text).by_path
        if missing := [path for path in paths if path not in configured]:
            text = _add_entries(text, missing, f"{marker} {key}")
        if text != before:
            config.parent.mkdir(parents=True, exist_ok=True)
            write_file(config, text.encode(errors="surrogateescape"))


def _read_config() -> str:
    try:
        return (codex_home() / "config.toml").read_bytes().decode(errors="surrogateescape")
    except FileNotFoundError:
        return ""


def _add_entries(text: str, paths: list[str], comment: str) -> str:
    """Return `text` with an entry for each path. TOML cannot append to an inline array, so they go inside one."""
    if not all(path.isprintable() for path in paths):
        raise CommandError("a path has characters that Codex's config.toml cannot hold")
    code, quoted = _blank_comments(text), [json.dumps(path, ensure_ascii=False) for path in paths]
    if offset := _inline_array_offset(code):
        entries = "".join(f"\n  {{ path = {path}, enabled = false }}, {comment}\n" for path in quoted)
    elif re.search(rf"(?m)^[ \t]*{_SKILLS}[ \t]*=", re.split(r"(?m)^[ \t]*\[", code)[0]):
        raise CommandError(f"{codex_home() / 'config.toml'} has `skills = {{...}}`; write it as a [skills] table")
    else:
        offset = len(text)
        entries = "".join(f"\n[[skills.config]]\npath = {path} {comment}\nenabled = false\n" for path in quoted)
    return text[:offset] + entries.replace("\n", "\r\n" if "\r\n" in text else "\n") + text[offset:]


def _parse_settings(text: str) -> SkillSettings:
    settings = SkillSettings({}, {})
    for entry in _find_entries(_blank_comments(text)) if "skills" in text else ():
        values = _values(entry)
        is_enabled = values.get("enabled") != "false"
        with suppress(ValueError):
            if "path" in values:
                path = codex_home() / os.path.expanduser(_unquote(values["path"]))
                settings.by_path[os.path.realpath(path)] = is_enabled
            elif "name" in values:
                settings.by_name[_unquote(values["name"])] = is_enabled
    return settings


def _values(table: str) -> dict[str, str]:
    return dict(re.findall(rf"""(\w+)["']?[ \t]*=[ \t]*({_STRING}|true|false|[0-9_]+)""", table))


def _find_entries(code: str) -> Iterator[str]:
    yield from re.findall(_TABLE, code)
    if offset := _inline_array_offset(code):
        array = re.match(rf"""(?:{_STRING}|[^\]"'])*""", code[offset:])
        yield from re.findall(rf"""\{{(?:{_STRING}|[^}}"'])*""", array[0] if array else "")


def _inline_array_offset(code: str) -> int:
    """Return the offset at which the items of `config = [` begin, or 0 if there is no such array."""
    dotted = rf"^[ \t]*{_SKILLS}[ \t]*\.[ \t]*"
    in_table = rf"^[ \t]*\[[ \t]*{_SKILLS}[ \t]*\].*\n(?:(?![ \t]*\[).*\n)*?[ \t]*"
    match = re.search(rf"(?m)(?:{dotted}|{in_table}){_CONFIG}[ \t]*=[ \t]*\[", code)
    return match.end() if match else 0


def _blank_comments(text: str) -> str:
    """Replace comments and multi-line strings, which may look like entries, with as many spaces."""
    pattern = rf"(?s)({_LONG_STRING}|#[^\n]*)|{_STRING}"
    return re.sub(pattern, lambda match: " " * len(match[0]) if match[1] else match[0], text)


def _unquote(string: str) -> str:
    return string[1:-1] if string.startswith("'") else str(json.loads(string))
