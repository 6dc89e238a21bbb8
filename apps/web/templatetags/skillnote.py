from django import template
from django.templatetags.static import static
from django.utils.html import format_html, format_html_join
from django.utils.safestring import SafeString

from apps.versioning.diff import Hunk
from skillnote.format.errors import revealed

register = template.Library()

_COLOURS = {
    **dict.fromkeys(("live", "approved", "added"), "green"),
    **dict.fromkeys(("open", "modified", "unpublished"), "blue"),
    **dict.fromkeys(("withdrawn", "blocked", "rejected", "removed", "high"), "red"),
    **dict.fromkeys(("medium", "needs rebase", "executable"), "yellow"),
}
_ROW_CLASSES = {"+": "added", "-": "removed", " ": ""}
_LABELS = {"unpublished": "waiting for review"}


@register.simple_tag
def icon(name: str, classes: str = "") -> SafeString:
    sprite = static("vendor/tabler/icons.svg")
    return format_html('<svg class="icon {}" aria-hidden="true"><use href="{}#{}"></use></svg>', classes, sprite, name)


@register.simple_tag
def badge(word: str) -> SafeString:
    colour = _COLOURS.get(word, "grey")
    return format_html('<span class="badge state hue-{}">{}</span>', colour, _LABELS.get(word, word))


@register.filter
def reveal(text: str) -> str:
    """Users' text, with its hidden characters spelt out."""
    return revealed(text.replace("\r\n", "\n"))


@register.simple_tag
def diff_rows(hunk: Hunk) -> SafeString:
    """Built here because a template loop is too slow for thousands of lines."""
    return format_html_join(
        "\n",
        '<tr class="{}"><td class="number">{}</td><td class="number">{}</td><td class="number">{}</td>'
        '<td class="text">{}</td></tr>',
        (
            (_ROW_CLASSES[sign], old or "", new or "", sign, reveal(text).removesuffix("\n"))
            for sign, old, new, text in hunk.lines
        ),
    )
