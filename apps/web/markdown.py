"""A skill's Markdown as HTML that can run nothing and fetch nothing."""

from collections.abc import Mapping, Sequence
from html import escape
from typing import Any
from urllib.parse import unquote

import nh3
from django.utils.safestring import SafeString, mark_safe
from markdown_it import MarkdownIt
from markdown_it.token import Token

from skillnote.format.errors import revealed


def _image_as_link(renderer: Any, tokens: Sequence[Token], index: int, options: Any, env: Any) -> str:
    image = tokens[index]
    return f'<a href="{escape(str(image.attrGet("src")))}">[image: {escape(image.content)}]</a>'


# HTML is shown as the text that an agent reads. Rendered, a comment would hide from the person reading.
_MARKDOWN = MarkdownIt("commonmark", {"html": False}).enable(["table", "strikethrough"])
_MARKDOWN.add_render_rule("image", _image_as_link)


def render_markdown(text: str, file_urls: Mapping[str, str]) -> SafeString:
    """`file_urls` gives the address of each file that a relative link may point at."""

    def link_target(element: str, attribute: str, value: str) -> str | None:
        if attribute != "href" or value.startswith(("http://", "https://", "mailto:")):
            return value
        return file_urls.get(unquote(value.partition("#")[0]).removeprefix("./"))

    html = _MARKDOWN.render(revealed(text.replace("\r\n", "\n")))
    return mark_safe(nh3.clean(html, attribute_filter=link_target))
