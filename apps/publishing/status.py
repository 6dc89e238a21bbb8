"""The state of a skill, and the one rule that says whether its content is served."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Any
from uuid import UUID

from django.db.models import Case, Exists, F, OuterRef, Q, QuerySet, When

from apps.access.models import Collection, Role
from apps.core.actor import Actor, Scope
from apps.core.events import EventType, record
from apps.core.models import Event
from apps.core.prepared import prepared
from apps.publishing.events import SKILL_REINSTATED, SKILL_WITHDRAWN
from apps.publishing.models import Pilot, Publication, Release, Version, Withdrawal
from apps.versioning.models import Revision, Skill

STATUS_RELATIONS = (
    "home",
    "publication__version__revision__withdrawal",
    "publication__last_pilot__version__revision__withdrawal",
)


class State(StrEnum):
    LIVE = "live"
    WITHDRAWN = "withdrawn"
    ARCHIVED = "archived"
    UNPUBLISHED = "unpublished"


def is_withdrawn(revision: Revision) -> bool:
    return hasattr(revision, "withdrawal")


def is_served(*, is_taken_back: bool, is_revision_withdrawn: bool) -> bool:
    """Return whether approved content is served: neither it nor its skill is withdrawn, and the skill is not archived.

    `served_filter` is the same rule in SQL. Who may receive the content is a separate question, which `access` answers.
    """
    return not is_taken_back and not is_revision_withdrawn


def served_filter(publication: str = "", revision: str = "") -> Q:
    """Return `is_served` as a filter, given the paths from the queried model to the publication and to the revision.

    With no paths it filters `Publication` itself, by each skill's published version.
    """
    path = publication and f"{publication}__"
    skill_is_served = Q((f"{path}withdrawn_at__isnull", True), (f"{path}archived_at__isnull", True))
    if revision:
        return skill_is_served & Q((f"{revision}__withdrawal__isnull", True))
    # Asked this way round, the database can start from the few withdrawals and not from every version.
    return skill_is_served & ~Q(Exists(Withdrawal.objects.filter(revision__versions=OuterRef("version_id"))))


def latest_version_field(publication: str, field: str) -> Case:
    """Return a field of `SkillStatus.latest` in SQL, given the path from the queried model to the publication."""
    has_pilot = Q((f"{publication}__last_pilot__state", Pilot.State.RUNNING))
    of_pilot = F(f"{publication}__last_pilot__version__{field}")
    return Case(When(has_pilot, then=of_pilot), default=F(f"{publication}__version__{field}"))


@prepared
def _linked_into(skill_id: UUID) -> QuerySet[Collection]:
    return Collection.objects.filter(links__skill_id=skill_id).order_by("name")


@prepared
def _withdrawals_and_reinstatements(skill_id: UUID) -> QuerySet[Event]:
    events = Event.objects.filter(skill_id=skill_id, kind__in=(SKILL_WITHDRAWN.kind, SKILL_REINSTATED.kind))
    return events.order_by("-number")  # With a limit, PostgreSQL might walk the whole log in this order.


@dataclass(frozen=True)
class SkillStatus:
    """A skill with its state, and the caller's role on its home. Load the skill with `STATUS_RELATIONS`."""

    skill: Skill
    role: Role | None = None
    hides_pilot: bool = False  # For those who only read, the latest version is the published one.

    @property
    def publication(self) -> Publication | None:
        return getattr(self.skill, "publication", None)

    @property
    def published(self) -> Version | None:
        """The version for everyone outside a pilot."""
        return self.publication.version if self.publication else None

    @property
    def published_number(self) -> int:
        return self.published.number if self.published else 0

    @property
    def last_pilot(self) -> Pilot | None:
        return self.publication.last_pilot if self.publication else None

    @property
    def pilot(self) -> Pilot | None:
        """The pilot that is running."""
        return self.last_pilot if self.last_pilot and self.last_pilot.state == Pilot.State.RUNNING else None

    @property
    def latest(self) -> Version | None:
        """The version that edits build on, which is the pilot's while one runs."""
        return self.pilot.version if self.pilot and not self.hides_pilot else self.published

    @property
    def next_number(self) -> int:
        """A stopped pilot keeps its number, so the next may be more than one above the latest."""
        return max(self.number, self.last_pilot.version.number if self.last_pilot else 0) + 1

    @property
    def number(self) -> int:
        return self.latest.number if self.latest else 0

    @property
    def revision(self) -> Revision | None:
        return self.latest.revision if self.latest else None

    @property
    def state(self) -> State:
        if self.publication is None:
            return State.UNPUBLISHED
        if self.serves(self.publication.version.revision):
            return State.LIVE
        return State.ARCHIVED if self.publication.archived_at else State.WITHDRAWN

    @property
    def is_taken_back(self) -> bool:
        """Whether the skill as a whole is withdrawn or archived, which stops its pins too."""
        return bool(self.publication and (self.publication.withdrawn_at or self.publication.archived_at))

    def serves(self, revision: Revision | None) -> bool:
        """Apply `is_served` to one of the skill's revisions, or with None to the skill alone."""
        is_revision_withdrawn = revision is not None and is_withdrawn(revision)
        return is_served(is_taken_back=self.is_taken_back, is_revision_withdrawn=is_revision_withdrawn)

    def status_of(self, release: Release) -> Release.Status:
        return release.status if self.serves(release.revision) else Release.Status.WITHDRAWN

    def withdrawal_of_releases(self) -> Event | None:
        """Return the event that withdrew a skill with only releases, which has no `Publication` to mark."""
        if self.publication:
            return None
        last = next(iter(_withdrawals_and_reinstatements(self.skill.pk)), None)
        return last if last and last.kind == SKILL_WITHDRAWN.kind else None

    def was_ever_served(self) -> bool:
        return self.publication is not None or self.skill.releases.exists()

    @property
    def withdrawn_reason(self) -> str | None:
        if self.publication and self.publication.withdrawn_at:
            return self.publication.withdrawn_reason
        return self.revision.withdrawal.reason if self.revision and is_withdrawn(self.revision) else None

    def holds(self, role: Role) -> bool:
        return (self.role or 0) >= role

    def collections(self) -> list[Collection]:
        """Return the home and then the linking collections, with no check of rights."""
        return [self.skill.home, *_linked_into(self.skill.pk)]

    def shows_text(self, actor: Actor, *revisions: Revision | None) -> bool:
        """Return whether `actor` may see this text. Withdrawn or archived text needs the review scope."""
        return actor.has(Scope.REVIEW) or all(map(self.serves, revisions or [None]))

    def record(self, actor: Actor, event_type: EventType, **data: Any) -> None:
        record(actor, event_type, self.skill.name, collection_id=self.skill.home_id, skill_id=self.skill.pk, **data)
