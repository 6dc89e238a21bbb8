"""Release names and channels, and the pins that choose among them."""

import re
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from typing import Any

from semver import Version as Precedence

from apps.core.errors import Conflict, Invalid, checked_text
from apps.publishing.models import Release
from apps.publishing.standing import Standing

STABLE = "stable"

# Semver, but with leading zeros allowed: dates such as 2026.01.05 are in use as release names.
_CORE = r"([0-9]{1,18})"
_PARTS = r"([0-9A-Za-z-]+(?:\.[0-9A-Za-z-]+)*)"
_NAME = re.compile(rf"{_CORE}\.{_CORE}\.{_CORE}(?:-{_PARTS})?(?:\+{_PARTS})?")
_CARET = re.compile(rf"\^{_CORE}(?:\.{_CORE})?(?:\.{_CORE})?")
_CHANNEL = re.compile(r"[a-z][a-z0-9_-]{0,31}")


@dataclass(frozen=True)
class Label:
    """What a release is to be called. Make one with `checked_label`."""

    name: str
    channel: str = STABLE
    notes: str = ""
    status: str = Release.Status.ACTIVE

    def as_json(self) -> dict[str, Any]:
        return asdict(self)


def checked_label(name: str, channel: str = STABLE, notes: str = "", status: str = Release.Status.ACTIVE) -> Label:
    name, channel = name.strip(), channel.strip().lower() or STABLE
    if len(name) > 100 or not _NAME.fullmatch(name):
        raise Invalid("A release's name is a semantic version, such as 1.2.0 or 2.0.0-beta.1.", "VERSION_INVALID", 400)
    if not _CHANNEL.fullmatch(channel):
        raise Invalid("A channel is a letter, then up to 31 of a-z, 0-9, _ and -.", "CHANNEL_INVALID", 400)
    return Label(name, channel, checked_text(notes, "release note", 20_000), checked_status(status))


def checked_status(status: str) -> str:
    if status not in Release.Status.values:
        raise Invalid(f"A release's status is one of {', '.join(Release.Status.values)}.", "STATUS_INVALID", 400)
    return str(status)


def precedence(name: str) -> Precedence:
    parts = _NAME.fullmatch(name)
    assert parts is not None
    return Precedence(int(parts[1]), int(parts[2]), int(parts[3]), parts[4])


def is_stable(release: Release | Label) -> bool:
    return release.channel == STABLE and not precedence(release.name).prerelease


def would_lead(label: Label, releases: Iterable[Release]) -> bool:
    """Whether `label` would be the highest stable release, which is the one that goes live."""
    if label.status != Release.Status.ACTIVE or not is_stable(label):
        return False
    leader = choose(STABLE, releases)
    return leader is None or precedence(label.name) >= precedence(leader.name)


def same_release(standing: Standing, label: Label, digest: str) -> Release | None:
    """The same name for the same content again is no fault. For other content, the name is spent."""
    release = standing.skill.releases.filter(name=label.name).first()
    if release and release.revision_id != digest:
        raise Conflict(f"{standing.skill.name} already has a release {label.name}, of other content.", "VERSION_EXISTS")
    return release


def choose(pin: str, releases: Iterable[Release]) -> Release | None:
    """The release that an exact name, a caret range or a channel asks for. Only a name reaches a yanked one."""
    if _NAME.fullmatch(pin):
        return next((each for each in releases if each.name == pin and each.status != Release.Status.WITHDRAWN), None)
    matching = [each for each in releases if each.status == Release.Status.ACTIVE and _matches(pin, each)]
    return max(matching, key=lambda release: (precedence(release.name), release.pk), default=None)


def _matches(pin: str, release: Release) -> bool:
    if caret := _CARET.fullmatch(pin):
        lowest, found = tuple(int(part) for part in caret.groups() if part), precedence(release.name).to_tuple()[:3]
        # Everything up to the first part that is not zero is fixed: ^1.2 stays on 1, and ^0.2.1 on 0.2.
        fixed = next((place for place, part in enumerate(lowest, 1) if part), len(lowest))
        return is_stable(release) and found[:fixed] == lowest[:fixed] and found >= lowest
    return is_stable(release) if pin == STABLE else release.channel == pin
