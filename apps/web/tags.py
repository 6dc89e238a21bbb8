"""Template tags and filters for every page. They are registered as built-ins, so no template has to load them."""

import json
import secrets
from collections.abc import Mapping
from datetime import datetime
from typing import Any
from zlib import crc32

from django import template
from django.template import RequestContext
from django.template.defaultfilters import filesizeformat
from django.templatetags.static import static
from django.utils import timezone
from django.utils.dateformat import format as format_date
from django.utils.html import format_html, format_html_join
from django.utils.safestring import SafeString
from django.utils.timesince import timesince

from apps.core.forms import to_posted_values
from apps.web.text import visible_text
from skillnote import rounding

register = template.Library()
register.filter("reveal", visible_text)

_STATES_BY_HUE = {
    "green": "active added addressed approved better completed current higher live passed",
    "blue": "in_progress missing modified open pending pinned proposed queued running unpublished",
    "red": "blocked error failed high lower refused rejected removed withdrawn worse",
    "yellow": "cookie_expired delayed executable medium not_better stale waived",
    "purple": "edited plugin",
    "teal": "pilot",
}
_HUES = {word: hue for hue, words in _STATES_BY_HUE.items() for word in words.split()}
_AVATAR_HUES = ("blue", "green", "purple", "teal", "orange", "pink")
_RECENT_DAYS = 30
_LABELS = {"unpublished": "waiting for review"}


_HUES |= {"needs rebase": "yellow", "to retire": "red", "pilot stopped": "red"}


@register.simple_tag
def icon(name: str, classes: str = "") -> SafeString:
    sprite = static("vendor/tabler/icons.svg")
    return format_html('<svg class="icon {}" aria-hidden="true"><use href="{}#{}"></use></svg>', classes, sprite, name)


@register.simple_tag
def badge(word: str, hue: str = "", label: str = "") -> SafeString:
    """Render a state in the colour that it has on every page. `label` replaces the state's own word."""
    colour = hue or _HUES.get(word, "grey")
    return format_html('<span class="badge state hue-{}">{}</span>', colour, label or _LABELS.get(word, word))


@register.simple_tag
def avatar(person: object) -> SafeString:
    """Render an initial, in a colour derived from the name. Screen readers skip it, since the name is beside it."""
    name = str(person)
    hue = _AVATAR_HUES[crc32(name.encode()) % len(_AVATAR_HUES)]
    return format_html('<span class="initial state hue-{}" data-initial="{}" aria-hidden="true"></span>', hue, name[:1])


@register.simple_tag
def when(moment: datetime | None) -> str:
    """Render a recent time as "3 hours ago" and any other as a date, with the exact time on hover."""
    if moment is None:
        return "never"
    age = timezone.now() - moment
    if age.total_seconds() < -60 or age.days >= _RECENT_DAYS:
        words = format_date(moment, "j M Y")
    else:
        words = "just now" if age.total_seconds() < 60 else f"{timesince(moment, depth=1)} ago"
    exact = format_date(moment, "j M Y, H:i e")
    return format_html('<time datetime="{}" title="{}">{}</time>', moment.isoformat(), exact, words)


@register.simple_tag
def copy_button(label: str) -> SafeString:
    """Render a button that copies the code of the `.code-block` around it."""
    button = '<button type="button" class="btn btn-sm btn-icon" data-copy aria-label="{0}" title="{0}">{1}</button>'
    return format_html(button, label, icon("copy"))


@register.simple_tag
def copyable(text: str, label: str = "Copy") -> SafeString:
    """Render a command or a secret with a copy button."""
    block = '<div class="code-block"><pre tabindex="0"><code>{}</code></pre>{}</div>'
    return format_html(block, text, copy_button(label))


@register.simple_block_tag
def dialog(content: str, name: str, title: str, classes: str = "") -> SafeString:
    """Render a modal dialog. A button with `data-open="name"` opens it."""
    return format_html(
        '<dialog id="{0}" class="sheet {1}" aria-labelledby="{0}-title"><h2 id="{0}-title" class="user-text">{2}</h2>'
        '{3}<button type="button" class="btn btn-icon btn-ghost-secondary sheet-close" data-close aria-label="Close">'
        "{4}</button></dialog>",
        name,
        classes,
        title,
        content,
        icon("x"),
    )


@register.filter
def percent(share: float | None) -> str:
    return "–" if share is None else rounding.percent(share)


@register.filter
def file_size(size: int) -> str:
    """Like Django's `filesizeformat`, but round halves up, so that 1.25 KB is shown as 1.3 KB."""
    for unit, factor in (("GB", 1024**3), ("MB", 1024**2), ("KB", 1024)):
        if size >= factor:
            return f"{rounding.round_half_up(size / factor, 1)}\xa0{unit}"
    return filesizeformat(size)


@register.simple_tag(takes_context=True)
def form_token(context: RequestContext) -> SafeString:
    """Use this instead of `csrf_token`. It also adds `form_id`, which detects a repeat, and `form_page`.

    `form_page` lets a refusal or a redirect return to the page that holds the form.
    """
    return _hidden_inputs(
        csrfmiddlewaretoken=context["csrf_token"],
        form_id=secrets.token_urlsafe(18),
        form_page=context.request.get_full_path(),
    )


@register.simple_tag
def starting_values(values: Mapping[str, Any] | None = None, **more: Any) -> SafeString:
    """Record the values that an edit form started with, so that `edited_fields` can tell what the user changed."""
    posted = {name: to_posted_values(value) for name, value in {**(values or {}), **more}.items()}
    return _hidden_inputs(form_start=json.dumps(posted))


def _hidden_inputs(**fields: object) -> SafeString:
    return format_html_join("", '<input type="hidden" name="{}" value="{}">', fields.items())
