"""How MCP presents a skill: its files as `skill://NAME/PATH` resources, and who may invoke it.

A plugin's skill is PLUGIN:SKILL, but a URI cannot have that for its host, nor a tool for its name. So its files are
resources of the plugin, and its tool is PLUGIN__SKILL.
"""

import base64
import mimetypes
import posixpath
import re
from contextlib import suppress
from typing import Protocol
from urllib.parse import quote, unquote

from django.conf import settings
from mcp_types import BlobResourceContents, TextResourceContents

from apps.core.errors import NotFound
from apps.mcp.request import clean_line
from apps.publishing.served import ServedSkill
from apps.versioning.requirements import revision_needs
from apps.versioning.storage import get_revision_file, read_small_blobs
from skillnote.format.errors import FormatError
from skillnote.format.frontmatter import Frontmatter, Value, parse_frontmatter
from skillnote.format.repair import repair
from skillnote.format.requires import Need, collect_needs
from skillnote.format.tree import File

# Use Python's own table, because the system's differs between hosts.
_MIME_TYPES = {**mimetypes.MimeTypes().types_map[True], ".md": "text/markdown", ".webp": "image/webp"}
_URI = re.compile(r"skill://([^/]+)/(.+)", re.DOTALL)
_TOOL_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")  # Models' APIs refuse a whole request over a tool with another name.
_PLUGIN_ROOT = re.compile(r"\$\{?(?:CLAUDE_)?PLUGIN_ROOT\}?/")
_SKILL_FOLDER = re.compile(r"^\$\{?CLAUDE_SKILL_DIR\}?/")


def resource_uri(name: str, path: str) -> str:
    """Return a file's URI. Hosts also build these from a skill's links, so as little as possible is escaped."""
    return f"skill://{name}/" + quote(path, safe="/!$&'()*+,;=:@")


def skill_uri(skill: ServedSkill) -> str:
    return resource_uri(skill.skill.name, skill.path)


def tool_name(skill_name: str) -> str | None:
    """Return None if the skill can have no tool of its own."""
    name = skill_name.replace(":", "__", 1)
    return name if _TOOL_NAME.fullmatch(name) else None


def skill_of_tool(name: str) -> str | None:
    """Return None for a name that is no skill's. Only the part after a plugin's name can have an underscore."""
    item, separator, plugin_skill = name.partition("__")
    return None if "_" in item else f"{item}:{plugin_skill}" if separator else item


def parse_uri(uri: str) -> tuple[str, str]:
    if match := _URI.fullmatch(uri):
        return match[1], unquote(match[2])
    raise NotFound(f"A resource here is skill://NAME/PATH, not {uri[:200]}.")


def clean_path(path: str) -> str:
    return clean_line(path).removeprefix("./")


def get_file(skill: ServedSkill, path: str) -> File:
    """Return the file that a skill means by `path`. A plugin's skill may mean one from the top of the plugin."""
    written = _SKILL_FOLDER.sub("", clean_path(path))
    if root := _PLUGIN_ROOT.match(written):
        places = [posixpath.normpath(written[root.end() :])]
    else:
        places = [skill.path_in_revision(written), written]
    for place in dict.fromkeys(places):
        with suppress(NotFound):
            return get_revision_file(skill.revision, place)
    raise NotFound(f"{skill.name} (version {skill.version.number}) has no file {path}.", "FILE_NOT_FOUND")


def mime_type(path: str) -> str | None:
    return _MIME_TYPES.get(posixpath.splitext(path)[1].lower())


def decode_text(content: bytes) -> str | None:
    try:
        return None if b"\x00" in content else content.decode()
    except UnicodeDecodeError:
        return None


def resource_contents(name: str, path: str, content: bytes) -> TextResourceContents | BlobResourceContents:
    uri, kind = resource_uri(name, path), mime_type(path)
    if (text := decode_text(content)) is not None:
        return TextResourceContents(uri=uri, mime_type=kind or "text/plain", text=text)
    blob = base64.b64encode(content).decode()
    return BlobResourceContents(uri=uri, mime_type=kind or "application/octet-stream", blob=blob)


class HasFrontmatter(Protocol):
    """A revision, a plugin's skill, or a cached row with the same two fields."""

    @property
    def extra_frontmatter(self) -> str: ...

    @property
    def skill_md_id(self) -> str | None: ...


def is_model_invocable(revision: HasFrontmatter) -> bool:
    return _frontmatter_flag(revision, "disable-model-invocation") is not True


def is_user_invocable(revision: HasFrontmatter) -> bool:
    return _frontmatter_flag(revision, "user-invocable") is not False


def argument_hint(revision: HasFrontmatter) -> str:
    hint = _frontmatter_value(revision, "argument-hint")
    return f"[{', '.join(map(str, hint))}]" if isinstance(hint, list) else str(hint or "")


def needs_of(skill: ServedSkill) -> list[Need]:
    """Return what it needs from outside. A plugin's skill needs only its own share of what the plugin does."""
    if not (skill.is_whole_plugin or "requires" in skill.text.extra_frontmatter):
        return []
    needs = revision_needs(skill.revision.digest)
    if skill.plugin_skill:
        own = collect_needs([_parse_frontmatter(skill.plugin_skill)], own_names=())
        return [need for need in needs if need in own]
    return needs


def _frontmatter_flag(revision: HasFrontmatter, key: str) -> bool | None:
    """Read a boolean. `"true"` and `yes` count too, although YAML 1.2 reads both as text."""
    word = str(_frontmatter_value(revision, key)).strip().lower()
    return True if word in ("true", "yes", "on") else False if word in ("false", "no", "off") else None


def _frontmatter_value(revision: HasFrontmatter, key: str) -> Value:
    return _parse_frontmatter(revision).values.get(key) if key in revision.extra_frontmatter else None


def _parse_frontmatter(revision: HasFrontmatter) -> Frontmatter:
    try:
        return parse_frontmatter(revision.extra_frontmatter, settings.LIMITS)
    except FormatError:  # A YAML alias refers to the name or description, which that column leaves out.
        assert revision.skill_md_id is not None
        content = read_small_blobs([revision.skill_md_id])[revision.skill_md_id]
        return repair(content, "unnamed", settings.LIMITS).frontmatter
