"""Read `metadata.requires`: the skills and plugins of the registry that a skill needs."""

import re
from collections.abc import Collection, Iterable
from typing import NamedTuple

from skillnote.format.frontmatter import Frontmatter, Value
from skillnote.format.paths import is_skill_name

MAX_PIN_CHARS = 128

_SENTENCE_WORDS = {"and", "be", "for", "in", "installed", "is", "must", "of", "on", "or", "the", "to"}
_REQUIREMENT = re.compile(rf"(?P<name>[\w-]+)(?::[\w-]+)?(?:@(?P<pin>[\w^*:.+-]{{1,{MAX_PIN_CHARS}}}))?", re.ASCII)


class Need(NamedTuple):
    name: str
    pin: str = ""  # Without one, whatever the project has of the skill will do.

    def __str__(self) -> str:
        return f"{self.name}@{self.pin}" if self.pin else self.name


class NotRequirementsError(ValueError):
    """The value means something else. Skills written for other tools list programs there, or write a sentence."""


def parse_requires(frontmatter: Frontmatter) -> list[Need]:
    """Return what the frontmatter declares, or raise `NotRequirementsError` if any part is not NAME or NAME@PIN."""
    metadata = frontmatter.values.get("metadata")
    value = metadata.get("requires") if isinstance(metadata, dict) else None
    if value is None:
        return []
    items = value if isinstance(value, list) else [value]
    return [_parse_need(word) for item in items for word in _split_words(item)]


def collect_needs(frontmatters: Iterable[Frontmatter], own_names: Collection[str]) -> tuple[Need, ...]:
    """Return what a skill, or all the skills of a plugin, need from outside. A value that is not read needs nothing."""
    needs: set[Need] = set()
    for frontmatter in frontmatters:
        try:
            needs.update(parse_requires(frontmatter))
        except NotRequirementsError:
            continue
    return tuple(sorted(need for need in needs if need.name not in own_names))


def _split_words(item: Value) -> list[str]:
    if not isinstance(item, str):
        raise NotRequirementsError("it is neither text nor a list of names")
    words = []
    for part in item.split(","):
        phrase = "@".join(side.strip() for side in part.split("@")).split()
        if len(phrase) > 1 and any(word.lower() in _SENTENCE_WORDS or word.isdigit() for word in phrase):
            raise NotRequirementsError(f'"{part.strip()[:60]}" reads as a sentence (part names with commas)')
        words += phrase
    return words


def _parse_need(word: str) -> Need:
    """A plugin's skill comes only with its plugin, so `plugin:skill` needs the plugin."""
    match = _REQUIREMENT.fullmatch(word)
    if match is None or not is_skill_name(match["name"].lower()):
        raise NotRequirementsError(f'"{word[:60]}" is not NAME or NAME@PIN')
    pin = match["pin"] or ""
    # Only a release's name, which starts with a digit, can have capitals.
    return Need(match["name"].lower(), pin if pin[:1].isdigit() else pin.lower().removeprefix("*"))
