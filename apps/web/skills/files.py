"""Shows the files of one version of a skill: the file tree, and each file as Markdown, source or image."""

import posixpath
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any
from urllib.parse import quote

from django.conf import settings
from django.http import HttpRequest
from django.urls import reverse
from django.utils.html import format_html, format_html_join
from django.utils.safestring import SafeString, mark_safe

from apps.core.actor import Actor
from apps.publishing.models import Version
from apps.publishing.pilots.rules import was_stopped
from apps.publishing.selectors import get_version
from apps.publishing.status import SkillStatus
from apps.versioning.diff import read_text
from apps.versioning.storage import revision_files
from apps.web.images import ImageFinder, image_finder, image_types
from apps.web.markdown import render_markdown
from apps.web.tags import icon
from apps.web.text import cache_long_texts, highlight, truncate_to_fit, visible_text
from skillnote.format.document import split_document
from skillnote.format.errors import FormatError, reveal_hidden
from skillnote.format.frontmatter import Value, parse_frontmatter
from skillnote.format.lint import estimate_tokens
from skillnote.format.paths import SKILL_MD
from skillnote.format.tree import File

_MAX_FILES_EXPANDED = 25
_MAX_NUMBERED_LINES = 10_000


@dataclass
class _Folder:
    folders: dict[str, "_Folder"] = field(default_factory=dict)
    files: list[File] = field(default_factory=list)


@dataclass(frozen=True)
class VersionBrowser:
    skill_status: SkillStatus
    version: Version

    @classmethod
    def from_request(cls, request: HttpRequest, actor: Actor, skill_status: SkillStatus) -> "VersionBrowser":
        number = request.GET.get("version") or skill_status.published_number
        return cls(skill_status, get_version(actor, skill_status, number))

    @property
    def is_latest(self) -> bool:
        return self.version.number == self.skill_status.published_number

    @property
    def query(self) -> str:
        return "" if self.is_latest else f"?version={self.version.number}"

    @property
    def is_downloadable(self) -> bool:
        """Editors can still read withdrawn or archived content on the page, but nobody can download it."""
        return self.skill_status.serves(self.version.revision) and not was_stopped(self.version)

    @cached_property
    def files(self) -> list[File]:
        return revision_files(self.version.revision)

    @cached_property
    def urls(self) -> dict[str, str]:
        start = reverse("skill_file", args=[self.skill_status.skill.name, SKILL_MD]).removesuffix(SKILL_MD)
        return {file.path: f"{start}{quote(file.path)}{self.query}" for file in self.files}

    def tree(self, current: str = "") -> SafeString:
        """Render the file tree, in Python because a template loop is too slow for thousands of files."""
        root = _Folder()
        for file in sorted(self.files, key=lambda file: (file.path != SKILL_MD, file.path.lower())):
            folder = root
            for name in file.path.split("/")[:-1]:
                folder = folder.folders.setdefault(name, _Folder())
            folder.files.append(file)
        return self._listing(root, "", current)

    def _listing(self, folder: _Folder, prefix: str, current: str) -> SafeString:
        files = (
            (
                self.urls[file.path],
                "page" if file.path == current else "false",
                reveal_hidden(posixpath.basename(file.path)),
                mark_safe(' <span class="badge state hue-yellow">executable</span>') if file.executable else "",
            )
            for file in folder.files
        )
        folders = (
            (
                "open" if len(self.files) <= _MAX_FILES_EXPANDED or current.startswith(f"{prefix}{name}/") else "",
                icon("folder"),
                reveal_hidden(name),
                self._listing(inner, f"{prefix}{name}/", current),
            )
            for name, inner in folder.folders.items()
        )
        return format_html(
            "<ul>{}{}</ul>",
            format_html_join("", '<li><a href="{}" aria-current="{}">{}{}</a></li>', files),
            format_html_join("", "<li><details {}><summary>{}{}</summary>{}</details></li>", folders),
        )

    def preview(self, file: File, as_source: bool = False) -> dict[str, Any]:
        """Return the context for `skills/preview.html`."""
        # Text is tried first, or a script could hide from review by starting with a GIF's signature.
        text = read_text(file)
        if text is None:
            return {"is_image": True, "image_url": self._image_url(file)} if image_types([file]) else {}
        if is_markdown(file.path) and not as_source:
            find_images = image_finder(self.files, self._image_url) if self.is_downloadable else None
            return markdown_preview(text, self.urls, file.path, find_images)
        start = truncate_to_fit(text)
        return {"source": numbered_lines(start, file.path), "is_cut_short": start != text}

    def _image_url(self, file: File) -> str:
        """Return a URL that names the version, so that the page cannot show an image from a newer one."""
        query = {"version": self.version.number, "image": 1}
        return reverse("skill_file", args=[self.skill_status.skill.name, file.path], query=query)


def is_markdown(path: str) -> bool:
    return path.lower().endswith((".md", ".markdown"))


def markdown_preview(
    text: str, urls: dict[str, str], path: str, find_images: ImageFinder | None = None
) -> dict[str, Any]:
    """Return the preview of a Markdown file. Frontmatter that cannot be parsed is shown as a code block."""
    values: dict[str, Value] = {}
    try:
        document = split_document(text)
    except FormatError:
        body = text
    else:
        try:
            values, body = parse_frontmatter(document.head, settings.LIMITS).values, document.body
        except FormatError:
            body = "".join(f"    {line}\n" for line in document.head.split("\n")) + document.body
    listed_text = " ".join(str(values.get(key) or "") for key in ("name", "description", "when_to_use"))
    return {
        "is_markdown": True,
        "frontmatter": [(key, _frontmatter_html(value)) for key, value in values.items()],
        "body": render_markdown(body, urls, posixpath.dirname(path), find_images),
        "listed_tokens": 0 if values.get("disable-model-invocation") is True else estimate_tokens(listed_text),
        "body_tokens": estimate_tokens(body),
    }


def _frontmatter_html(value: Value) -> str:
    if isinstance(value, dict):
        pairs = ((reveal_hidden(key), _frontmatter_html(inner)) for key, inner in value.items())
        return format_html("<dl>{}</dl>", format_html_join("", "<dt>{}</dt><dd>{}</dd>", pairs)) if value else ""
    if isinstance(value, list):
        items = ((_frontmatter_html(item),) for item in value)
        return format_html("<ul>{}</ul>", format_html_join("", "<li>{}</li>", items))
    if isinstance(value, str):
        return reveal_hidden(value.strip())
    return format_html("<code>{}</code>", "null" if value is None else str(value).lower())


@cache_long_texts
def numbered_lines(text: str, path: str) -> SafeString:
    """Return highlighted code in which each line has an id such as `L12`."""
    language = posixpath.basename(path).rpartition(".")[2]
    html = highlight(visible_text(text), language)
    if html.count("\n") > _MAX_NUMBERED_LINES:
        return mark_safe(html)
    lines = html.removesuffix("\n").split("\n")
    return mark_safe("".join(f'<span class="line" id="L{n}">{line}\n</span>' for n, line in enumerate(lines, 1)))
