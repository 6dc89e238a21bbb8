"""Claude Code names every skill, and adds each description that still has room, starting with the most used."""

from __future__ import annotations

import math
import os
import re
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any
from unicodedata import east_asian_width

from skillnote.client.agents import AGENTS
from skillnote.client.descriptions.fit import DescriptionFit
from skillnote.client.discovery import CLAUDE_SKILLS, roots_below
from skillnote.client.files import read_object
from skillnote.client.loading import LoadedSkill, frontmatter_fields
from skillnote.client.managed import managed_files
from skillnote.client.synced_plugins.trust import is_left_unloaded

_BUDGET_VARIABLE, _FRACTION_SETTING = "SLASH_COMMAND_TOOL_CHAR_BUDGET", "skillListingBudgetFraction"
_DEFAULT_FRACTION, _DEFAULT_MAX_DESCRIPTION = 0.01, 1536
# These are the characters that Claude Code's own skills take. They are never cut, but a skill of the same name replaces
# one. `disableBundledSkills` leaves only the first.
_ALWAYS_BUNDLED = {"plugin-authoring": 276}
_BUNDLED = {
    **_ALWAYS_BUNDLED,
    "claude-api": 1185,
    "code-review": 1076,
    "dataviz": 1448,
    "fewer-permission-prompts": 192,
    "init": 7,
    "keybindings-help": 249,
    "loop": 345,
    "run": 369,
    "security-review": 18,
    "simplify": 189,
    "update-config": 708,
    "workflow-authoring": 253,
}
_OLDER_MODEL = re.compile(r"claude-3|claude-[a-z]+-4(?!-[7-9]\b)")
_HIDDEN = ("off", "user-invocable-only")
_HALF_LIFE_SECONDS = 7 * 86400


def fit_in_claude_code(skills: Sequence[LoadedSkill], start: Path) -> DescriptionFit:
    settings = _read_settings(start)
    listed = dict(_listed_descriptions(skills, start, settings))
    widths = {name: _width(f": {description}") for name, description in listed.items() if description is not None}
    bundled = _ALWAYS_BUNDLED if settings.get("disableBundledSkills") else _BUNDLED
    shown = {name: chars for name, chars in bundled.items() if settings["skillOverrides"].get(name) not in _HIDDEN}
    names = sum({**shown, **{name: _width(f"- {name}\n") for name in listed}}.values()) - 1
    model = _model(settings)
    context, fixed = _context_chars(model, settings["env"]), _positive(settings["env"].get(_BUDGET_VARIABLE))
    budget = int(fixed or context * (_positive(settings.get(_FRACTION_SETTING)) or _DEFAULT_FRACTION))
    room, not_fitting, scores = budget - names, [], _use_scores()
    for name in sorted(widths, key=lambda name: -scores.get(name, 0)):
        if widths[name] <= room:
            room -= widths[name]
        else:
            not_fitting.append(name)
    source = f"from {_BUDGET_VARIABLE}" if fixed else f"with {model or 'its default model'}"
    remedy = _remedy(names + sum(widths.values()), context, bool(fixed)) if not_fitting else None
    return DescriptionFit(len(widths), f"a budget of {budget:,} characters {source}", not_fitting, remedy=remedy)


def _remedy(needed: int, context: int, is_fixed: bool) -> str | None:
    needed = math.ceil(needed * 1.1)  # Its own skills differ a little by version and by account.
    if needed > context / 2:
        return None
    if is_fixed:
        return f"raise {_BUDGET_VARIABLE} to {math.ceil(needed / 1000) * 1000}"
    return f"set {_FRACTION_SETTING} to {math.ceil(needed / context * 100) / 100:g} in its settings.json"


def _listed_descriptions(
    skills: Sequence[LoadedSkill], start: Path, settings: dict[str, Any]
) -> Iterator[tuple[str, str | None]]:
    """Yield the skills in a session's first list. The description is None where the settings ask for the name alone."""
    limit = int(_positive(settings.get("skillListingMaxDescChars")) or _DEFAULT_MAX_DESCRIPTION)
    # A subfolder's skills, and those with `paths`, are listed only once the model opens a file there.
    below = {os.path.realpath(root / CLAUDE_SKILLS) for root in roots_below(start)}
    plugins = {skill.plugin: skill for skill in skills if skill.plugin}
    unloaded = {path for path, skill in plugins.items() if is_left_unloaded("claude-code", skill, start)}
    for skill in skills:
        override, fields = settings["skillOverrides"].get(skill.name), frontmatter_fields(skill.file)
        is_hidden = override in _HIDDEN or fields.get("disable-model-invocation", "").lower() == "true"
        if not (is_hidden or fields.get("paths") or os.path.dirname(skill.path) in below or skill.plugin in unloaded):
            description = " - ".join(filter(None, map(fields.get, ("description", "when_to_use"))))
            yield skill.name, None if override == "name-only" else description[:limit]


def _read_settings(start: Path) -> dict[str, Any]:
    """Merge the settings files, of which a later one wins. Their `env` wins over the real environment."""
    paths = [AGENTS["claude-code"].home() / "settings.json", start / ".claude/settings.json"]
    paths += [start / ".claude/settings.local.json", *managed_files("claude-code")]
    settings: dict[str, Any] = {}
    merged: dict[str, dict[str, Any]] = {"env": dict(os.environ), "skillOverrides": {}}
    for stored in map(read_object, paths):
        settings.update(stored)
        for key, values in merged.items():
            values.update(stored[key] if isinstance(stored.get(key), dict) else {})
    return {**settings, **merged}


def _model(settings: dict[str, Any]) -> str:
    model = str(settings["env"].get("ANTHROPIC_MODEL") or settings.get("model") or "")
    return str(settings["env"].get(f"ANTHROPIC_DEFAULT_{model.upper()}_MODEL") or model)


def _context_chars(model: str, environment: dict[str, Any]) -> int:
    """Return the context window in characters, as Claude Code reckons it."""
    is_older = bool(_OLDER_MODEL.search(model))
    is_limited = str(environment.get("CLAUDE_CODE_DISABLE_1M_CONTEXT")).lower() in ("1", "true", "yes", "on")
    tokens = 200_000 if is_limited or (is_older and "[1m]" not in model.lower()) else 1_000_000
    return tokens * (4 if is_older else 3)


def _use_scores() -> dict[str, float]:
    """Return Claude Code's own count of each skill's uses, which fades with the time since the last."""
    usage = read_object(Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home(), ".claude.json")).get("skillUsage")
    scores = {}
    for name, uses in usage.items() if isinstance(usage, dict) else ():
        if isinstance(uses, dict):
            age = max(time.time() - _positive(uses.get("lastUsedAt")) / 1000, 0)
            scores[name] = _positive(uses.get("usageCount")) * max(0.5 ** (age / _HALF_LIFE_SECONDS), 0.1)
    return scores


def _positive(value: Any) -> float:
    """Return a setting as a number, or 0 if it is not a positive one."""
    try:
        return float(value) if 0 < float(value) < 1e15 else 0
    except (OverflowError, TypeError, ValueError):
        return 0


def _width(text: str) -> int:
    """Claude Code counts a terminal's columns, so a Chinese character costs two."""
    return len(text) if text.isascii() else sum(1 + (east_asian_width(letter) in "WF") for letter in text)
