"""An incident, for a skill's owners: who ran some content, who still holds it, and when the others gave it up."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime, timedelta
from statistics import median_low
from typing import NamedTuple

from django.db.models import Q, Value

from apps.access.models import Role
from apps.accounts.models import User
from apps.core.actor import Actor, Scope
from apps.core.models import UnapprovedSkills
from apps.core.selectors import site_settings
from apps.devices.models import Holding, PastCopy, UnmanagedSkill
from apps.devices.selectors import named_users
from apps.feedback.models import DetailedUse
from apps.publishing.models import Pilot, Release, Version
from apps.publishing.pilots.selectors import stopped_versions
from apps.publishing.plans import revisions_to_withdraw
from apps.publishing.selectors import require_home_role
from apps.publishing.status import SkillStatus, is_withdrawn
from apps.versioning.models import Revision

_UNNUMBERED = 0  # The version under which the use of a release is filed until its content goes live.
_DeviceKey = tuple[int, str]  # A user's id, and the key that the client chose. It survives forgetting the device.


@dataclass
class Content:
    """One revision of the skill, under all of its numbers and names."""

    digest: str
    is_served: bool
    withdrawn_at: datetime | None
    reason: str
    versions: list[int] = field(default_factory=list)
    releases: list[str] = field(default_factory=list)
    unnumbered_since: datetime | None = None  # When it was released, if that was before it went live.


@dataclass
class Runner:
    user: str
    first_day: date
    last_at: datetime
    uses: int = 0
    uncertain_uses: int = 0  # Those of `uses` that may have been of another release.
    ran_after_withdrawal: bool = False
    agents: set[str] = field(default_factory=set)


class Holder(NamedTuple):
    user: str
    is_active: bool
    device: str
    last_at: datetime  # When it last reported the copy.
    is_hand_made: bool
    is_edited: bool


class PastHolder(NamedTuple):
    user: str
    device: str
    ended_at: datetime
    is_hand_made: bool
    took: timedelta | None  # From the withdrawal. None if the copy went before any.


@dataclass(frozen=True)
class Exposure:
    content: list[Content]
    ran: list[Runner]
    holding: list[Holder]
    cleared: list[PastHolder]
    forgotten: list[PastHolder]  # Their records were dropped while they held it, so nobody knows that they cleared.
    unnamed_uses: int
    unnamed_devices: int  # How many more devices hold it, whose users the actor may not see.
    sees_hand_made: bool

    @property
    def withdrawn_at(self) -> datetime | None:
        return min((each.withdrawn_at for each in self.content if each.withdrawn_at), default=None)

    @property
    def uses(self) -> int:
        return self.unnamed_uses + sum(runner.uses for runner in self.ran)

    @property
    def devices_holding(self) -> int:
        return self.unnamed_devices + len(self.holding)

    @property
    def times_to_clear(self) -> list[timedelta]:
        return [past.took for past in self.cleared if past.took is not None]

    @property
    def time_to_clear(self) -> timedelta | None:
        """How long the slowest device took. None if nothing is withdrawn, or a device still holds it."""
        is_clear = self.withdrawn_at and not self.devices_holding
        return max(self.times_to_clear, default=timedelta()) if is_clear else None

    @property
    def median_time_to_clear(self) -> timedelta | None:
        """The median among the devices that have cleared so far."""
        return median_low(self.times_to_clear) if self.times_to_clear else None


def get_exposure(actor: Actor, status: SkillStatus, version: str | None) -> Exposure:
    """Describe a version's or a release's content, or with None all of the skill's content that is withdrawn.

    Owners see everyone by name once the content is no longer served, and until then only the readers of its home.
    """
    require_home_role(actor, status, Role.OWNER, Scope.READ, Scope.ADMIN)
    everything = _all_content(status)
    if version is None:
        content = [each for each in everything.values() if each.withdrawn_at]
    else:
        content = [everything[revision.digest] for revision in revisions_to_withdraw(actor, status, version)]
    users = named_users(actor, status) if any(each.is_served for each in content) else User.objects.all()
    people = {user.pk: user for user in users.only("username", "is_active")}
    is_ambiguous = any(each.unnumbered_since and each not in content for each in everything.values())
    ran, unnamed_uses = _runners(status, content, people, is_ambiguous)
    held = _held_copies(status, [each.digest for each in content])
    holding = [_holder(people[user_id], copies) for (user_id, _), copies in held.items() if user_id in people]
    past = list(_past_holders(content, people, held))
    return Exposure(
        content=content,
        ran=sorted(ran, key=lambda runner: (runner.last_at, runner.user), reverse=True),
        holding=sorted(holding),
        cleared=[holder for holder, is_cleared in past if is_cleared],
        forgotten=[holder for holder, is_cleared in past if not is_cleared],
        unnamed_uses=unnamed_uses,
        unnamed_devices=len(held) - len(holding),
        sees_hand_made=site_settings(actor).unapproved_skills != UnapprovedSkills.IGNORE,
    )


def has_incident(status: SkillStatus) -> bool:
    """Return whether any of the skill's content is withdrawn, and the caller may see who had it."""
    if not status.holds(Role.OWNER):
        return False
    if status.publication and status.publication.withdrawn_at:
        return True
    approved = (status.skill.versions, status.skill.releases)
    return any(rows.filter(revision__withdrawal__isnull=False).exists() for rows in approved)


def _all_content(status: SkillStatus) -> dict[str, Content]:
    versions = status.skill.versions.select_related("revision__withdrawal")
    releases = status.skill.releases.select_related("revision__withdrawal")
    approved: list[Version | Release] = [*versions, *releases]
    stopped = stopped_versions().filter(skill=status.skill).select_related("pilot") if status.last_pilot else []
    stops = {version.revision_id: version.pilot for version in stopped}
    content: dict[str, Content] = {}
    for row in sorted(approved, key=lambda row: row.created_at):
        each = content.setdefault(row.revision_id, _describe(status, row.revision, stops.get(row.revision_id)))
        if isinstance(row, Version):
            each.versions.append(row.number)
        else:
            each.releases.append(row.name)
            if not each.versions and not each.unnumbered_since:
                each.unnumbered_since = row.created_at
    return content


def _describe(status: SkillStatus, revision: Revision, stopped: Pilot | None) -> Content:
    withdrawals = [(revision.withdrawal.created_at, revision.withdrawal.reason)] if is_withdrawn(revision) else []
    if status.publication and status.publication.withdrawn_at:
        withdrawals.append((status.publication.withdrawn_at, status.publication.withdrawn_reason))
    if stopped and stopped.ended_at and not withdrawals:
        withdrawals.append((stopped.ended_at, f"Its pilot was stopped. {stopped.reason}".strip()))
    at, reason = min(withdrawals) if withdrawals else (None, "")
    return Content(revision.digest, status.serves(revision) and stopped is None, at, reason)


def _runners(
    status: SkillStatus, content: Sequence[Content], people: dict[int, User], is_ambiguous: bool
) -> tuple[Iterable[Runner], int]:
    """Return who ran the content, and how many uses have no name. The daily totals that it reads are kept."""
    by_number = {number: each for each in content for number in each.versions}
    which = Q(version__in=list(by_number))
    if unnumbered := next((each for each in content if each.unnumbered_since), None):
        by_number[_UNNUMBERED] = unnumbered
        which |= Q(version=_UNNUMBERED, last_at__gte=unnumbered.unnumbered_since)
    runners: dict[int, Runner] = {}
    unnamed = 0
    days = DetailedUse.objects.filter(which, skill=status.skill).order_by("day")
    for row in days.values_list("user_id", "version", "agent", "day", "last_at", "uses", named=True):
        if row.user_id not in people:
            unnamed += row.uses
            continue
        runner = runners.setdefault(row.user_id, Runner(people[row.user_id].username, row.day, row.last_at))
        withdrawn_at = by_number[row.version].withdrawn_at
        runner.uses += row.uses
        runner.uncertain_uses += row.uses if is_ambiguous and row.version == _UNNUMBERED else 0
        runner.last_at = max(runner.last_at, row.last_at)
        runner.ran_after_withdrawal |= withdrawn_at is not None and row.last_at > withdrawn_at
        runner.agents.add(row.agent)
    return runners.values(), unnamed


class _Copy(NamedTuple):
    device: str
    synced_at: datetime
    is_hand_made: bool
    is_edited: bool


def _held_copies(status: SkillStatus, digests: list[str]) -> dict[_DeviceKey, list[_Copy]]:
    columns = ("project__device__user_id", "project__device__key", "project__device__name", "project__synced_at")
    synced = Holding.objects.filter(skill=status.skill, revision__in=digests)
    hand_made = UnmanagedSkill.objects.filter(digest__in=digests)
    held = defaultdict(list)
    for user_id, key, *copy in (
        *synced.values_list(*columns, Value(False), "is_edited"),
        *hand_made.values_list(
            "device__user_id", "device__key", "device__name", "reported_at", Value(True), Value(False)
        ),
    ):
        held[user_id, key].append(_Copy(*copy))
    return held


def _holder(user: User, copies: Sequence[_Copy]) -> Holder:
    return Holder(
        user=user.username,
        is_active=user.is_active,
        device=copies[0].device,
        last_at=max(copy.synced_at for copy in copies),
        is_hand_made=any(copy.is_hand_made for copy in copies),
        is_edited=any(copy.is_edited for copy in copies),
    )


def _past_holders(
    content: Sequence[Content], people: dict[int, User], held: dict[_DeviceKey, list[_Copy]]
) -> Iterator[tuple[PastHolder, bool]]:
    """Yield each device that no longer has any of the content on record, and whether it said so. The latest first."""
    withdrawn_at = {each.digest: each.withdrawn_at for each in content}
    by_device = defaultdict(list)
    for past in PastCopy.objects.filter(revision__in=list(withdrawn_at)).order_by("-ended_at"):
        if past.user_id in people and (past.user_id, past.device_key) not in held:
            by_device[past.user_id, past.device_key].append(past)
    for (user_id, _), copies in by_device.items():
        times = [past.ended_at - at for past in copies if (at := withdrawn_at[past.revision_id])]
        holder = PastHolder(
            user=people[user_id].username,
            device=copies[0].device_name,
            ended_at=copies[0].ended_at,
            is_hand_made=any(past.is_hand_made for past in copies),
            took=max((time for time in times if time >= timedelta()), default=None),
        )
        yield holder, all(past.is_cleared for past in copies)
