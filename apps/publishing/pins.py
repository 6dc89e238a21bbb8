"""Serves pinned content: the releases and earlier versions that are approved, granted and not withdrawn."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple
from uuid import UUID

from django.db.models import QuerySet

from apps.access.models import Collection, Role
from apps.access.selectors import collections_for, delivering_collections, role_on
from apps.core.actor import Actor, Scope
from apps.core.errors import Forbidden, Invalid, NotFound
from apps.core.prepared import prepared
from apps.core.signals import delivered
from apps.publishing.models import Publication, Release, Version
from apps.publishing.pilots.selectors import HELD_BY_MEMBERS, cached_pilot_groups, piloted_versions, pilots_of_groups
from apps.publishing.releases import choose_release
from apps.publishing.selectors import MAX_IDS_PER_QUERY, SkillLike, get_deliverable, get_skill_status, skill_links
from apps.publishing.status import STATUS_RELATIONS, SkillStatus, State, served_filter
from apps.versioning.models import Revision, Skill, SkillName

LIVE = "*"
BY_DIGEST = "sha256:"
MAX_PINS = 1000
_IS_SERVED = served_filter("skill__publication", "revision")  # This filters versions or releases.
_Granted = Callable[[list[int]], Iterable[tuple[int]]]  # It narrows the ids of collections to those that are granted.


@dataclass(frozen=True)
class ServedRevision:
    skill: Skill
    revision: Revision
    version: int | None  # None for a release that never went live.
    release: Release | None


class SkillDigest(NamedTuple):
    skill_id: UUID
    digest: str


class Pin(NamedTuple):
    skill: str  # A name, an old name or an id.
    wanted: str  # LIVE, a digest after BY_DIGEST, a release's name, a caret range or a channel.

    def __str__(self) -> str:
        return f"{self.skill}@{self.wanted}"


def parse_pins(texts: Sequence[str]) -> tuple[Pin, ...]:
    if len(texts) > MAX_PINS:
        raise Invalid(f"Ask for at most {MAX_PINS:,} pins at a time.")
    if malformed := [text for text in texts if "@" not in text]:
        raise Invalid(f"A pin is SKILL@VERSION, such as notes@^1.2, not {malformed[0][:100]}.")
    return tuple(dict.fromkeys(Pin(*text.split("@", 1)) for text in texts))


@dataclass(frozen=True)
class AvailableContent:
    """The versions and releases of one skill that one actor may receive, newest first."""

    skill_status: SkillStatus
    collection_ids: set[int]  # The collections that hold the skill and deliver to the actor.
    versions: list[Version]
    releases: list[Release]  # It includes withdrawn ones, which `choose_release` skips.

    def serve(self, wanted: str) -> ServedRevision | None:
        if wanted == LIVE:
            latest = self.skill_status.latest
            return self._served(latest.revision, None) if latest and self.skill_status.state is State.LIVE else None
        if wanted.startswith(BY_DIGEST):
            digest = wanted.removeprefix(BY_DIGEST)
            usable = [release for release in self.releases if self.skill_status.serves(release.revision)]
            approved: list[Version | Release] = [*self.versions, *usable]
            return next((self._served(item.revision, None) for item in approved if item.revision_id == digest), None)
        release = choose_release(wanted, self.releases)
        return self._served(release.revision, release) if release else None

    def admits(self, wanted: str, digest: str) -> bool:
        """Return whether this content would do for the pin, even if the pin alone would choose newer."""
        if wanted.startswith(BY_DIGEST):
            return wanted == BY_DIGEST + digest
        return choose_release(wanted, (each for each in self.releases if each.revision_id == digest)) is not None

    def _served(self, revision: Revision, release: Release | None) -> ServedRevision:
        number = next((version.number for version in self.versions if version.revision_id == revision.pk), None)
        return ServedRevision(self.skill_status.skill, revision, number, release)


def available_content(
    actor: Actor, keys: Iterable[str], within: frozenset[int] | None = None, with_history: bool = True
) -> dict[str, AvailableContent]:
    """Return what `actor` may receive of each skill, under the name or id that was asked for.

    A skill that is unknown, hidden, withdrawn or archived is left out. A caller that caches the result passes `within`,
    the ids of the actor's `delivering_collections` that are in its cache key. Without `with_history`, the only versions
    are those of live or released content.
    """
    actor.require(Scope.READ)
    asked = set(keys)
    ids = dict(SkillName.objects.filter(name__in=[key.lower() for key in asked]).values_list("name", "skill_id"))
    # An id wins over a name. Otherwise a skill could be named after another's id and take over its pins.
    by_id = {key: UUID(key) for key in asked if _is_id(key)}
    skills = Skill.objects.select_related(*STATUS_RELATIONS).in_bulk([*ids.values(), *by_id.values()])
    readable = delivering_collections(actor) if within is None else Collection.objects.filter(pk__in=within)
    holding = _collections_by_skill(_ids_among(readable), list(skills.values()))
    versions, releases = defaultdict(list), defaultdict(list)
    for release in _releases_allowed_in(_releases().filter(skill_id__in=holding), holding):
        releases[release.skill_id].append(release)
    served = Version.objects.filter(_IS_SERVED, skill_id__in=holding)
    if not with_history:
        live = Publication.objects.filter(skill_id__in=holding).values("version__revision")
        released = Release.objects.filter(skill_id__in=holding).values("revision")
        served = served.filter(revision__in=live.union(released))
    for version in served.select_related("revision").order_by("-number"):
        if not holding[version.skill_id].isdisjoint(version.admitted_to):
            versions[version.skill_id].append(version)
    available = {}
    for key in asked:
        pk = by_id[key] if by_id.get(key) in skills else ids.get(key.lower())
        if pk is not None and pk in holding and SkillStatus(skills[pk]).serves(None):
            status = SkillStatus(skills[pk], hides_pilot=True)
            available[key] = AvailableContent(status, holding[pk], versions[pk], releases[pk])
    return available


def readable_versions(actor: Actor, status: SkillStatus, versions: Sequence[Version]) -> list[Version]:
    """Return the versions whose text `actor` may read. Without the review scope, those are what a pin would serve."""
    if actor.has(Scope.REVIEW):
        return list(versions)
    key = str(status.skill.pk)
    content = available_content(actor, [key]).get(key) if actor.has(Scope.READ) else None
    digests = {version.revision_id for version in content.versions} if content else set()
    if content and status.pilot:
        digests.update(version.revision_id for version in piloted_versions(actor, [status.skill.pk]).values())
    return [version for version in versions if version.revision_id in digests]


def served_by_digest(actor: Actor, wanted: Sequence[SkillDigest]) -> dict[SkillDigest, ServedRevision]:
    """Return those of `wanted` that a pin of the digest would serve, and the actor's pilots.

    The cost does not grow with a skill's history.
    """
    actor.require(Scope.READ)
    served: dict[SkillDigest, ServedRevision] = {}
    for approved_with in (_served_versions, _served_releases):
        missing = set(wanted) - served.keys()
        rows = approved_with([asked.digest for asked in missing]) if missing else []
        approved = [row for row in rows if (row.skill_id, row.revision_id) in missing]
        holding = _collections_by_skill(partial(_delivering_ids, actor), [row.skill for row in approved])
        for row in approved:
            if not holding.get(row.skill_id, set()).isdisjoint(row.admitted_to):
                number = row.number if isinstance(row, Version) else None
                served[SkillDigest(row.skill_id, row.revision_id)] = ServedRevision(
                    row.skill, row.revision, number, None
                )
    return served | _served_pilots(actor, set(wanted) - served.keys())


def _served_pilots(actor: Actor, wanted: set[SkillDigest]) -> dict[SkillDigest, ServedRevision]:
    """Members may download a pilot, but no pin selects one: a project's lock would then hold it."""
    if not wanted or not (group_ids := cached_pilot_groups(actor)):
        return {}
    digests = [asked.digest for asked in wanted]
    pilots = pilots_of_groups(group_ids, HELD_BY_MEMBERS).filter(version__revision__in=digests).order_by("pk")
    holding = _collections_by_skill(partial(_delivering_ids, actor), [pilot.version.skill for pilot in pilots])
    served = {}
    for pilot in pilots:
        version = pilot.version
        asked = SkillDigest(version.skill_id, version.revision_id)
        if asked in wanted and not holding.get(version.skill_id, set()).isdisjoint(pilot.admitted_to):
            served[asked] = ServedRevision(version.skill, version.revision, version.number, None)
    return served


@prepared
def _served_versions(digests: list[str]) -> QuerySet[Version]:
    versions = Version.objects.filter(_IS_SERVED, revision_id__in=digests)
    return versions.select_related("skill", "revision").order_by("number")


@prepared
def _served_releases(digests: list[str]) -> QuerySet[Release]:
    return Release.objects.filter(_IS_SERVED, revision_id__in=digests).select_related("skill", "revision")


@prepared
def _delivering_ids(actor: Actor, ids: list[int]) -> QuerySet[Collection, tuple[int]]:
    return delivering_collections(actor).filter(pk__in=ids).values_list("pk")


def get_served(actor: Actor, name: str, pin: str) -> ServedRevision:
    """Return what `pin` selects, or raise `Forbidden` for a withdrawn release and `NotFound` otherwise."""
    if pin.startswith(BY_DIGEST):
        asked = [SkillDigest(pk, pin.removeprefix(BY_DIGEST)) for pk in _find_skill_ids(name)]
        served = next(iter(served_by_digest(actor, asked).values()), None)
    else:
        content = available_content(actor, [name], with_history=False).get(name)
        served = content.serve(pin) if content else None
    if served:
        return served
    _, listed = visible_releases(actor, name)
    if any(release.name == pin for release in listed):
        raise Forbidden(f"Release {pin} of {name} is withdrawn, or not being served.", "VERSION_DISABLED")
    raise NotFound(f"{name} has nothing to serve for {pin[:100]}.", "VERSION_NOT_FOUND")


def _find_skill_ids(key: str) -> list[UUID]:
    """Return the id of the skill with this id or name, if there is one. An id wins, as in `available_content`."""
    rows = (_skills_with_id(UUID(key)) if _is_id(key) else []) or _skills_named(key.lower())
    return [pk for (pk,) in rows]


@prepared
def _skills_with_id(pk: UUID) -> QuerySet[Skill, tuple[UUID]]:
    return Skill.objects.filter(pk=pk).values_list("pk")


@prepared
def _skills_named(name: str) -> QuerySet[SkillName, tuple[UUID]]:
    return SkillName.objects.filter(name=name).values_list("skill_id")


def get_live(actor: Actor, name: str) -> ServedRevision:
    """Return a skill's live version.

    If it is withdrawn, those who can see its releases get `Forbidden` rather than `NotFound`, since the list of
    releases tells them anyway.
    """
    try:
        live = get_deliverable(actor, name)
    except NotFound:
        status, releases = visible_releases(actor, name)
        if releases and status.state is State.WITHDRAWN:
            raise Forbidden(f"The skill {name} is withdrawn.", "SKILL_WITHDRAWN") from None
        raise
    return ServedRevision(live.skill, live.version.revision, live.version.number, None)


def announce_delivery(actor: Actor, versions: Mapping[UUID, int | None]) -> None:
    """Signal that content was handed over, so that feedback which names no version finds the one that was used."""
    delivered.send_robust(None, actor=actor, versions=versions)


def visible_releases(actor: Actor, name: str) -> tuple[SkillStatus, list[Release]]:
    """Return a skill's releases of every status, newest first.

    Editors of its home get all of them, and others get those that are allowed in their collections. A reader gets the
    status even of a skill with nothing live, so do not treat that as a right to see the skill's text.
    """
    content = available_content(actor, [name], with_history=False).get(name) if actor.has(Scope.READ) else None
    if content and content.releases:
        status = replace(content.skill_status, role=role_on(actor, content.skill_status.skill.home))
    else:
        status = get_skill_status(actor, name)
        actor.require(Scope.READ, Scope.WRITE, Scope.REVIEW)
    if status.holds(Role.EDITOR):
        return status, list(_releases().filter(skill=status.skill).select_related("author"))
    return status, content.releases if content else []


@prepared
def _release_rows(skill_ids: list[UUID]) -> QuerySet[Release, tuple[UUID]]:
    return Release.objects.filter(skill_id__in=skill_ids).values_list("skill_id")


def newest_releases(actor: Actor, skills: Sequence[SkillLike]) -> dict[UUID, Release]:
    """Return the newest release that `actor` can see of each skill. The skills must come from `deliverable`."""
    is_few = len(skills) <= MAX_IDS_PER_QUERY
    rows = _release_rows([skill.pk for skill in skills]) if is_few else Release.objects.values_list("skill_id")
    released = {pk for (pk,) in rows}
    if not (among := [skill for skill in skills if skill.pk in released]):
        return {}
    releases = _releases().filter(skill_id__in=released) if is_few else _releases()
    allowed = _releases_allowed_in(releases, _collections_by_skill(_ids_among(collections_for(actor)), among))
    return {release.skill_id: release for release in reversed(allowed)}


def _releases() -> QuerySet[Release]:
    return Release.objects.select_related("revision__withdrawal").order_by("-created_at", "-pk")


def _releases_allowed_in(releases: Iterable[Release], holding: dict[UUID, set[int]]) -> list[Release]:
    return [release for release in releases if not holding.get(release.skill_id, set()).isdisjoint(release.admitted_to)]


def _ids_among(collections: QuerySet[Collection]) -> _Granted:
    return lambda ids: collections.filter(pk__in=ids).values_list("pk")


def _collections_by_skill(select_granted: _Granted, skills: Sequence[SkillLike]) -> dict[UUID, set[int]]:
    """Return, for each skill that is in any granted collection, the ids of those that hold it."""
    if not (homes := {skill.pk: skill.home_id for skill in skills}):
        return {}
    places = [*homes.items(), *(link for link in skill_links(skills) if link[0] in homes)]
    granted = {pk for (pk,) in select_granted(list({pk for _, pk in places}))}
    holding = defaultdict(set)
    for skill_id, collection_id in places:
        if collection_id in granted:
            holding[skill_id].add(collection_id)
    return dict(holding)


def _is_id(key: str) -> bool:
    try:
        return str(UUID(key)) == key.lower()
    except ValueError:
        return False
