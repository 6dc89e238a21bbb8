"""Reads devices and their skills. Users see their own devices, site admins see all, and hidden skills are left out."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, NamedTuple
from uuid import UUID

from django.db.models import Case, Count, Exists, F, Max, Min, OuterRef, Q, QuerySet, Value, When
from django.utils import timezone

from apps.access.models import Role, Visibility
from apps.access.selectors import collections_for
from apps.accounts.models import Membership, User
from apps.core.actor import Actor, Scope
from apps.core.queries import filter_words, first_or_404
from apps.devices.models import Device, Holding, Install
from apps.feedback.selectors.uses import own_uses_by_agent
from apps.publishing.models import Link, Pilot, Release, Version, Withdrawal
from apps.publishing.pilots.selectors import stopped_versions
from apps.publishing.status import SkillStatus, served_filter
from apps.versioning.models import Skill

CURRENT, PINNED, STALE, WITHDRAWN, EDITED = "current", "pinned", "stale", "withdrawn", "edited"
SETUP_AGENTS = ("claude-code", "codex", "openclaw", "claude-ai")
_ACTIVE_WITHIN = timedelta(days=1)

_IS_LATEST = Q(revision_id=F("skill__publication__version__revision_id"))
# A rollback gives old content a new number, and a device that already holds that content has nothing to fetch.
_NUMBER = Case(When(_IS_LATEST, then=F("skill__publication__version__number")), default=F("version"))
_STATE = Case(
    When(~served_filter("skill__publication", "revision"), then=Value(WITHDRAWN)),
    When(_IS_LATEST, then=Value(CURRENT)),
    When(revision__in=stopped_versions().values("revision"), then=Value(WITHDRAWN)),
    When(revision__in=Version.objects.filter(pilot__state=Pilot.State.RUNNING).values("revision"), then=Value(CURRENT)),
    When(is_pinned=True, then=Value(PINNED)),
    default=Value(STALE),
)
FILTERS = {WITHDRAWN: Q(state=WITHDRAWN), STALE: Q(state=STALE), EDITED: Q(is_edited=True)}
_IS_FLAGGED = Q(state__in=(WITHDRAWN, STALE)) | Q(is_edited=True)


class SkillCopy(NamedTuple):
    project: str
    synced_at: datetime
    skill_id: UUID
    name: str
    version: int | None
    digest: str
    state: str
    is_edited: bool


@dataclass(frozen=True)
class DeviceOverview:
    device: Device
    agents: list[str]
    skill_count: int
    copies: list[SkillCopy]

    def _names(self, word: str) -> list[str]:
        return sorted({copy.name for copy in self.copies if (copy.is_edited if word == EDITED else copy.state == word)})

    @property
    def flagged(self) -> dict[str, list[str]]:
        return {word: self._names(word) for word in FILTERS}


def withdrawn_filter(digest_field: str) -> Q:
    """Match the digests that are withdrawn, alone or with their whole skill. Archiving withdraws nothing."""
    withdrawn = Q((f"{digest_field}__in", Withdrawal.objects.values("revision_id")))
    for approved in (Version, Release):
        with_skill = approved.objects.filter(skill__publication__withdrawn_at__isnull=False)
        withdrawn |= Q((f"{digest_field}__in", with_skill.values("revision_id")))
    return withdrawn


def known_skills(actor: Actor) -> QuerySet[Skill]:
    """Return the skills in the actor's collections, even unserved ones: a device may still have a withdrawn skill."""
    collections = collections_for(actor)
    linked = Link.objects.filter(collection__in=collections).values("skill_id")
    return Skill.objects.filter(Q(home__in=collections) | Q(pk__in=linked))


def _holdings(actor: Actor) -> QuerySet[Any]:
    """Return the visible holdings, annotated with their `state` and version `number`."""
    holdings = Holding.objects.annotate(state=_STATE, number=_NUMBER)
    return holdings if actor.administers_site else holdings.filter(skill__in=known_skills(actor))


def devices_for(actor: Actor, words: str = "", holding: str = "") -> QuerySet[Device]:
    """Return the devices, the most recently seen first. `holding` is a key of FILTERS."""
    actor.require(Scope.READ, Scope.FEEDBACK, Scope.ADMIN)
    devices = Device.objects.select_related("user").order_by("-last_seen_at", "pk")
    if not actor.administers_site:
        devices = devices.filter(user_id=actor.require_user())
    for word in filter_words(words):
        devices = devices.filter(Q(name__icontains=word) | Q(user__username__icontains=word))
    if holding in FILTERS:
        devices = devices.filter(Exists(_holdings(actor).filter(FILTERS[holding], project__device=OuterRef("pk"))))
    return devices


def get_device(actor: Actor, device_id: UUID) -> Device:
    devices = devices_for(actor).filter(pk=device_id)
    return first_or_404(devices, "There is no such device that you can see.", "DEVICE_NOT_FOUND")


def overviews(actor: Actor, devices: Sequence[Device], only_flagged: bool = False) -> list[DeviceOverview]:
    """Describe devices from `devices_for`. `only_flagged` lists only the stale, edited and withdrawn copies."""
    actor.require(Scope.READ, Scope.ADMIN)
    agents, copies = defaultdict(list), defaultdict(list)
    for pk, agent in Install.objects.filter(device__in=devices).order_by("agent").values_list("device_id", "agent"):
        agents[pk].append(agent)
    holdings = _holdings(actor).filter(project__device__in=devices)
    counts = dict(holdings.values_list("project__device_id").annotate(Count("skill_id", distinct=True)))
    columns = ("project__name", "project__synced_at", "skill_id", "skill__name", "number", "revision_id", "state")
    shown = holdings.filter(_IS_FLAGGED) if only_flagged else holdings
    shown = shown.order_by("project__name", "project", "skill__name")
    for pk, *row in shown.values_list("project__device_id", *columns, "is_edited"):
        copies[pk].append(SkillCopy(*row))
    return [DeviceOverview(row, agents[row.pk], counts.get(row.pk, 0), copies[row.pk]) for row in devices]


class DeviceWithSkill(NamedTuple):
    device_id: UUID
    device: str
    owner: str
    version: int | None
    digest: str
    state: str
    synced_at: datetime
    edits: int


class VersionDeviceCount(NamedTuple):
    version: int | None
    digest: str
    state: str
    devices: int


def named_users(actor: Actor, status: SkillStatus) -> QuerySet[User]:
    """Return the people whom `actor` may see by name as having a skill. An owner of its home sees its readers."""
    home = status.skill.home
    if actor.administers_site or (status.holds(Role.OWNER) and home.visibility == Visibility.INTERNAL):
        return User.objects.all()
    named = Q(pk=actor.require_user())
    if status.holds(Role.OWNER):
        in_groups = Membership.objects.filter(group__in=home.grants.exclude(group=None).values("group"))
        named |= Q(pk__in=in_groups.values("user")) | Q(pk__in=home.grants.exclude(user=None).values("user"))
    return User.objects.filter(named)


def _identifiable_holdings(actor: Actor, status: SkillStatus) -> QuerySet[Any]:
    """Return the holdings of a skill whose device and user `actor` may see by name.

    Those who do not read its home, as through a link, are named only while their copy is withdrawn, so that an owner
    can ask them to remove it.
    """
    named = Q(project__device__user__in=named_users(actor, status))
    if status.holds(Role.OWNER):
        named |= FILTERS[WITHDRAWN]
    return _holdings(actor).filter(named, skill=status.skill)


def devices_with_skill(actor: Actor, status: SkillStatus) -> list[DeviceWithSkill]:
    """Return the devices that `actor` may see by name, those with a withdrawn copy first."""
    actor.require(Scope.READ, Scope.ADMIN)
    holdings = _identifiable_holdings(actor, status)
    device = ("project__device_id", "project__device__name", "project__device__user__username")
    rows = holdings.values_list(*device, "number", "revision_id", "state").annotate(
        Min("project__synced_at"), edits=Count("pk", filter=Q(is_edited=True))
    )
    devices = map(DeviceWithSkill._make, rows)
    return sorted(devices, key=lambda row: (row.state != WITHDRAWN, row.state != STALE, row.owner))


def device_counts_by_version(actor: Actor, status: SkillStatus) -> list[VersionDeviceCount]:
    """Count the devices that have each version, newest first. Only the skill's editors get any rows."""
    actor.require(Scope.READ, Scope.ADMIN)
    if not status.holds(Role.EDITOR):
        return []
    holdings = _holdings(actor).filter(skill=status.skill).values_list("number", "revision_id", "state")
    rows = map(VersionDeviceCount._make, holdings.annotate(Count("project__device_id", distinct=True)))
    return sorted(rows, key=lambda row: (-(row.version or 0), row.state))


def count_devices_with_revisions(actor: Actor, status: SkillStatus, digests: Collection[str]) -> int:
    """Count the devices that have any of these revisions. Return 0 unless `actor` edits the skill."""
    if not digests or not status.holds(Role.EDITOR):
        return 0
    return _count_devices(_holdings(actor).filter(skill=status.skill, revision__in=digests))


class WithdrawnCopies(NamedTuple):
    devices: int
    named: int  # How many of them `devices_with_skill` lists for this actor. An owner sees all of them.


def withdrawn_copies(actor: Actor, status: SkillStatus) -> WithdrawnCopies:
    """Count the devices that still have a withdrawn or archived copy. Return 0 unless `actor` edits the skill."""
    if not status.holds(Role.EDITOR):
        return WithdrawnCopies(0, 0)
    devices = _count_devices(_holdings(actor).filter(FILTERS[WITHDRAWN], skill=status.skill))
    named = devices and _count_devices(_identifiable_holdings(actor, status).filter(FILTERS[WITHDRAWN]))
    return WithdrawnCopies(devices, named)


def _count_devices(holdings: QuerySet[Any]) -> int:
    return holdings.values("project__device_id").distinct().count()


class SkillInstalls(NamedTuple):
    devices: int
    since: datetime


def installed_skills(actor: Actor, skill_ids: Collection[UUID]) -> dict[UUID, SkillInstalls]:
    """Return those of the skills that are on any device, and whose home `actor` edits."""
    holdings = Holding.objects.filter(skill__in=skill_ids, skill__home__in=collections_for(actor, Role.EDITOR))
    rows = holdings.values_list("skill_id").annotate(Count("project__device_id", distinct=True), Min("since"))
    return {pk: SkillInstalls(devices, since) for pk, devices, since in rows}


class AgentSetup(NamedTuple):
    agent: str
    state: str
    installed_at: datetime | None
    last_active_at: datetime | None
    calls_24h: int
    calls_7d: int


def agent_setups(actor: Actor) -> list[AgentSetup]:
    """Return the actor's agents. One is `pending` until installed or used, and `active` if seen within a day."""
    actor.require(Scope.READ)
    own = Install.objects.filter(device__user_id=actor.require_user()).values_list("agent")
    installs = {agent: times for agent, *times in own.annotate(Max("installed_at"), Max("device__last_sync_at"))}
    uses, setups = own_uses_by_agent(actor), []
    for agent in dict.fromkeys([*SETUP_AGENTS, *sorted(installs)]):
        (installed_at, synced_at), used = installs.get(agent, (None, None)), uses.get(agent)
        active_at = max(filter(None, (synced_at, used.last_used_at if used else None)), default=None)
        is_active = active_at is not None and timezone.now() - active_at < _ACTIVE_WITHIN
        state = "active" if is_active else "idle" if installed_at or active_at else "pending"
        calls = (used.calls_24h, used.calls_7d) if used else (0, 0)
        setups.append(AgentSetup(agent, state, installed_at, active_at, *calls))
    return setups
