"""A stand-in is an ordinary skill, `kit-review`, that gives `kit:review` to an agent which cannot load the plugin.

Such an agent knows a skill by the name in its frontmatter, so two plugins' `review` would hide each other. A stand-in
is a copy of the skill under a name of its own, and tells the model where the rest of the plugin is.
"""

from __future__ import annotations

import os
import posixpath
import re
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from skillnote.client.files import read_object

if TYPE_CHECKING:
    from skillnote.format.tree import File

RECORD_FILE = ".skillnote-stand-in.json"

_SKILL_MD = "SKILL.md"
_FRONTMATTER = rb"(?sm)\A\s*---[ \t]*\n(.*?)^---[^\n]*\n?"
_NAME = rb"""(?m)^["']?name["']?[ \t]*:.*\n(?:[ \t].*\n)*"""
_DESCRIPTION = rb"""(?m)^["']?description["']?[ \t]*:"""


class StandIn(NamedTuple):
    """The record is in the stand-in's own folder, so that it is known even in a clone or after a killed sync."""

    path: Path
    plugin: Path
    skill_folder: str  # This is from the top of the plugin.
    digest: str = ""  # This is the plain digest of the files as they were written.
    paths: tuple[str, ...] = ()

    @property
    def source(self) -> Path:
        return self.plugin / self.skill_folder

    @property
    def skill_name(self) -> str:
        return f"{self.plugin.name}:{self.source.name}"

    def relative(self, path: Path) -> str:
        """Return the way from the stand-in to `path`. Windows has none to another drive."""
        is_same_drive = path.drive == self.path.drive
        return Path(os.path.relpath(path, self.path) if is_same_drive else path).as_posix()


def read_stand_in(path: str) -> StandIn | None:
    if not os.path.isfile(record := os.path.join(path, RECORD_FILE)):
        return None
    stored, real = read_object(Path(record)), os.path.realpath(path)
    try:
        plugin = Path(os.path.normpath(os.path.join(real, stored["plugin"])))
        stand_in = StandIn(Path(real), plugin, stored["skill"], stored["digest"], tuple(map(str, stored["paths"])))
        return stand_in if Path(os.path.normpath(stand_in.source)).is_relative_to(plugin) else None
    except (KeyError, TypeError):
        return None


def stand_in_skill_md(stand_in: StandIn, original: bytes) -> bytes:
    """Return the skill's text under the stand-in's name, with a note on where its paths start."""
    text = original.removeprefix(b"\xef\xbb\xbf").replace(b"\r\n", b"\n")
    match = re.match(_FRONTMATTER, text)
    frontmatter, body = (re.sub(_NAME, b"", match[1]), text[match.end() :]) if match else (b"", text)
    if not re.search(_DESCRIPTION, frontmatter):
        frontmatter += f"description: A skill of the plugin {stand_in.plugin.name}.\n".encode()
    note = (
        f"This skill is a part of a plugin. From this file's folder, the skill's own folder is "
        f"`{stand_in.relative(stand_in.source)}`: start there with each relative path below. `${{CLAUDE_PLUGIN_ROOT}}` "
        f"and `${{PLUGIN_ROOT}}` mean `{stand_in.relative(stand_in.plugin)}`."
    )
    return b"---\nname: %b\n%b---\n%b\n\n%b" % (os.fsencode(stand_in.path.name), frontmatter, os.fsencode(note), body)


def stand_in_files(stand_in: StandIn, plugin_files: list[File]) -> list[File]:
    """Return the skill's own files, without any other SKILL.md, which some agents would offer too."""
    from skillnote.format.tree import File

    prefix, files = posixpath.join(stand_in.skill_folder, ""), []
    for file in (file for file in plugin_files if file.path.startswith(prefix)):
        path = file.path.removeprefix(prefix)
        if path == _SKILL_MD:
            files.append(File.from_bytes(path, stand_in_skill_md(stand_in, file.read())))
        # A skill at the top has the whole plugin for its folder.
        elif prefix and posixpath.basename(path) not in (_SKILL_MD, RECORD_FILE):
            files.append(file.moved(path))
    return files


def read_own_files(stand_in: StandIn) -> tuple[list[File], list[str]]:
    """Return the files in a stand-in's folder, and what else is there. A link is one of the latter."""
    from skillnote.client.sync.folders import read_contents
    from skillnote.format.portable import is_by_product

    contents = read_contents(stand_in.path, stand_in.paths, [RECORD_FILE])
    others = [path for path in contents.left_out if path != RECORD_FILE and not is_by_product(path)]
    return contents.files, [*others, *([str(contents.error)] if contents.error else [])]


def matches_plugin(stand_in: StandIn) -> bool:
    """Return whether each file is what the plugin gives. The record's digest cannot tell, as anyone can write it."""
    from skillnote.format.errors import FormatError
    from skillnote.format.paths import to_disk

    files, _ = read_own_files(stand_in)
    try:
        for file in files:
            expected = (stand_in.source / to_disk(file.path)).read_bytes()
            if file.path == _SKILL_MD:
                expected = stand_in_skill_md(stand_in, expected)
            if file.read().replace(b"\r\n", b"\n") != expected.replace(b"\r\n", b"\n"):
                return False
    except (FormatError, OSError):
        return False
    return any(file.path == _SKILL_MD for file in files)
