"""The gate decides whether a change may take effect: its policy, approvals, requests for changes and checks.

It only reads. `actions.advance` acts on what it says.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeVar, cast
from uuid import UUID

from django.db.models import Q, QuerySet
from django.utils.functional import cached_property

from apps.access.models import Collection, Grant, Role
from apps.access.policy import Policy, strictest_policy
from apps.access.selectors import has_role
from apps.accounts.credentials import actor_for_user
from apps.accounts.models import User
from apps.accounts.selectors import site_has_one_person
from apps.authoring.checks import Verdict
from apps.authoring.events import CHANGE_APPROVED
from apps.authoring.models import MODEL_ORIGIN, Approval, Change, Check, Participant, ReviewComment
from apps.core.actor import Actor, Scope
from apps.core.errors import Conflict, Forbidden
from apps.core.events import EventType
from apps.core.models import Event
from apps.core.prepared import prepared
from apps.publishing.events import SKILL_ARCHIVED
from apps.publishing.models import Link, Release
from apps.publishing.pilots.rules import describe_newer_base, goes_to_pilot
from apps.publishing.placement import Placement, require_placement_rights
from apps.publishing.releases import STABLE, find_same_release
from apps.publishing.status import SkillStatus, State

APPROVAL = "approval"  # In `Change.waits_for`, beside the names of checks.
PUSH = "push"  # The `Change.origin` of a pushed folder.

T = TypeVar("T")


@prepared
def _valid_approvals(change_ids: list[UUID]) -> QuerySet[Approval]:
    return Approval.objects.filter(change_id__in=change_ids, voided_at=None).select_related("user").order_by("pk")


@prepared
def _unanswered_requests(change_ids: list[UUID]) -> QuerySet[ReviewComment]:
    requests = ReviewComment.objects.filter(change_id__in=change_ids, requests_changes=True, answered_at=None)
    return requests.select_related("author")


@prepared
def _checks(change_ids: list[UUID], digests: list[str]) -> QuerySet[Check]:
    return Check.objects.filter(change_id__in=change_ids, digest__in=digests)


@prepared
def _contributors(change_ids: list[UUID]) -> QuerySet[Participant, tuple[UUID, int]]:
    return Participant.objects.filter(change_id__in=change_ids, contributed=True).values_list("change_id", "user_id")


@prepared
def _waiting_changes(skill_ids: list[UUID]) -> QuerySet[Change]:
    waiting = Change.objects.filter(skill_id__in=skill_ids, state__in=Change.WAITING)
    return waiting.only("skill_id", "base_version", "release")


class ReviewRecords:
    """The rows that gates read. Each kind is read when first needed, in one query for all of `changes`."""

    def __init__(self, changes: Sequence[Change]) -> None:
        self.changes = {change.pk: change for change in changes}
        self._loaded: dict[object, object] = {}

    def site_has_one_person(self) -> bool:
        return self._has_one_person

    @cached_property
    def _has_one_person(self) -> bool:
        return site_has_one_person()

    def load(self, loader: Callable[["ReviewRecords"], T]) -> T:
        """Return `loader(self)`, calling it only once. A check uses this to read its own tables for all the changes."""
        if loader not in self._loaded:
            self._loaded[loader] = loader(self)
        return cast(T, self._loaded[loader])

    @cached_property
    def check_rows(self) -> defaultdict[UUID, dict[str, Check]]:
        """By change and then by name, the results and waivers for the change's digest."""
        rows: defaultdict[UUID, dict[str, Check]] = defaultdict(dict)
        digests = {change.revision_id for change in self.changes.values()}
        for row in _checks(list(self.changes), list(digests)):
            if row.digest == self.changes[row.change_id].revision_id:
                rows[row.change_id][row.name] = row
        return rows

    @cached_property
    def approvers(self) -> defaultdict[UUID, list[User]]:
        """By change, the users whose approval names its digest, whatever their rights are today."""
        approvers = defaultdict(list)
        for approval in _valid_approvals(list(self.changes)):
            if approval.digest == self.changes[approval.change_id].revision_id:
                approvers[approval.change_id].append(approval.user)
        return approvers

    @cached_property
    def change_requesters(self) -> defaultdict[UUID, set[User]]:
        """By change, the users whose request for changes is unanswered, whatever their rights are today."""
        change_requesters = defaultdict(set)
        for request in _unanswered_requests(list(self.changes)):
            change_requesters[request.change_id].add(request.author)
        return change_requesters

    @cached_property
    def contributors(self) -> defaultdict[UUID, set[int]]:
        contributors = defaultdict(set)
        for change_id, user_id in _contributors(list(self.changes)):
            contributors[change_id].add(user_id)
        return contributors

    @cached_property
    def governing_collections(self) -> dict[UUID, list[Collection]]:
        """By change, the collections that its skill is in, and those that it would enter."""
        changes = self.changes.values()
        linked = defaultdict(list)
        for link in Link.objects.filter(skill__in={change.skill_id for change in changes}).select_related("collection"):
            linked[link.skill_id].append(link.collection)
        entered = Collection.objects.in_bulk({pk for change in changes for pk in change.entering_ids})
        return {
            change.pk: [change.skill.home, *linked[change.skill_id], *(entered[pk] for pk in change.entering_ids)]
            for change in changes
        }

    @cached_property
    def waiting(self) -> defaultdict[UUID, list[Change]]:
        """By skill, all the changes that wait, with only their base version and release loaded."""
        skill_ids, waiting = {change.skill_id for change in self.changes.values()}, defaultdict(list)
        for change in _waiting_changes(list(skill_ids)):
            waiting[change.skill_id].append(change)
        return waiting

    @cached_property
    def judging_reviewers(self) -> defaultdict[int, set[int]]:
        """By collection, those who approved or asked for changes and have at least the reviewer role there."""
        user_ids = {user.pk for users in (*self.approvers.values(), *self.change_requesters.values()) for user in users}
        return self._reviewers_among(Q(user__id__in=user_ids) | Q(group__members__id__in=user_ids))

    @cached_property
    def reviewers(self) -> defaultdict[int, set[int]]:
        """By collection, all the active people who have at least the reviewer role there."""
        are_people = Q(user__is_active=True, user__is_service=False)
        are_people |= Q(group__members__is_active=True, group__members__is_service=False)
        return self._reviewers_among(are_people)

    @cached_property
    def admins(self) -> set[int]:
        return set(User.objects.filter(is_admin=True, is_active=True).values_list("pk", flat=True))

    def _reviewers_among(self, holders: Q) -> defaultdict[int, set[int]]:
        ids = {pk for change in self.changes.values() for pk in (change.skill.home_id, change.entering_id) if pk}
        grants = Grant.objects.filter(holders, collection_id__in=ids, role__gte=int(Role.REVIEWER))
        reviewers = defaultdict(set)
        for collection_id, user_id, member_id in grants.values_list("collection_id", "user_id", "group__members"):
            if holder := user_id or member_id:
                reviewers[collection_id].add(holder)
        return reviewers


class PossibleApprovers(NamedTuple):
    """The ids of the people whose approval would bring a change closer to taking effect."""

    members: set[int]
    admins: set[int]  # Those who can approve only because they are site admins.


@dataclass(frozen=True)
class Gate:
    change: Change
    skill_status: SkillStatus
    # The gates of a list share these. A gate for a write has none, so it reads approvals again each time.
    shared_records: ReviewRecords | None = None

    def __post_init__(self) -> None:
        self.change.skill = self.skill_status.skill  # Use the copy that was read under the lock.

    def refreshed(self) -> "Gate":
        """Return a gate with nothing cached. Use it after storing a check's result or a waiver."""
        return Gate(self.change, self.skill_status)

    def record(self, actor: Actor, event_type: EventType, **data: Any) -> None:
        if self.change.provenance:
            data["provenance"] = self.change.provenance
        self.skill_status.record(actor, event_type, change=str(self.change.pk), **data)

    @property
    def records(self) -> ReviewRecords:
        return self.shared_records or ReviewRecords([self.change])

    @cached_property
    def placement(self) -> Placement:
        return Placement.from_json(self.change.placement)

    @cached_property
    def governing_collections(self) -> list[Collection]:
        """The collections that the skill is in, and those that it would enter."""
        if self.shared_records:
            return self.shared_records.governing_collections[self.change.pk]
        return [*self.skill_status.collections(), *self.placement.entering]

    @cached_property
    def collections_policy(self) -> Policy:
        """The strictest policy of the governing collections."""
        return strictest_policy(self.governing_collections, self.records.site_has_one_person)

    @cached_property
    def policy(self) -> Policy:
        """The collections' policy, raised to one approval if the change needs a person."""
        if not self.collections_policy.required_approvals and self.needs_person:
            # Anyone who could have published it without review may give that approval.
            return replace(self.collections_policy, required_approvals=1, allow_self_approval=True)
        return self.collections_policy

    @property
    def needs_person(self) -> bool:
        return self.change.needs_person or bool(self.change.undoes or self.needs_person_reason)

    @property
    def needs_person_reason(self) -> str:
        """Why the change needs an approval under any policy, or an empty string."""
        change = self.change
        if change.undoes or change.revives:
            return self.undo_warning
        if self.undone_archiver:
            return f"it would bring back a skill that {self.undone_archiver} archived"
        if change.needs_person:
            return "a model wrote it" if change.origin == MODEL_ORIGIN else "nobody asked for it"
        for check in self.verdict.checks.values():
            if check.needs_person_reason:
                return check.needs_person_reason
        return "the policy or the reviewers changed while it waited" if self.requirement_was_lifted else ""

    @cached_property
    def undo_warning(self) -> str:
        numbers = " and ".join(f"version {number}" for number in self.change.revives)
        revived = f"it would bring back edits of {numbers}, whose pilot was stopped" if numbers else ""
        return ", and ".join(filter(None, (self._describe_undone(), revived)))

    def _describe_undone(self) -> str:
        undone = self.skill_status.skill.versions.filter(number__in=self.change.undoes).select_related("author")
        named = [
            f"version {version.number} ({'a rollback by' if version.rolled_back_to else 'by'} {version.author})"
            for version in undone.order_by("-number")[:5]
        ]
        more = f" and {len(self.change.undoes) - 5} more" if len(self.change.undoes) > 5 else ""
        return f"it would undo {', '.join(named)}{more}" if named else ""

    @cached_property
    def undone_archiver(self) -> str:
        """Who archived the skill, if someone else's push or release would bring it back from an outdated folder."""
        change = self.change
        is_from_folder = change.origin == PUSH or bool(change.release)
        if self.skill_status.state is not State.ARCHIVED or not is_from_folder or not change.is_waiting:
            return ""
        archived = Event.objects.filter(skill_id=change.skill_id, kind=SKILL_ARCHIVED.kind).order_by("number").last()
        if archived is None or archived.user_id == change.author_id:
            return ""
        # What the author's own push pruned may come back, whoever approved that. The approval is the event before.
        approval = Event.objects.filter(number=archived.number - 1, kind=CHANGE_APPROVED.kind).first()
        prunings = change.skill.changes.filter(kind=Change.Kind.ARCHIVE, origin=PUSH, author_id=change.author_id)
        return "" if approval and prunings.filter(pk=approval.data["change"]).exists() else archived.actor_name

    @cached_property
    def requirement_was_lifted(self) -> bool:
        """Whether the change stopped needing something that it waited for, because the policy or reviewers changed.

        Such a change never takes effect by itself. A person must approve it.
        """
        change, policy = self.change, self.collections_policy
        if not change.is_waiting:
            return False
        if any(name != APPROVAL and name not in self.verdict.required for name in change.waits_for):
            return True
        if APPROVAL not in change.waits_for or self.change_requesters():
            return False
        return not policy.required_approvals or len(self.approvers()) >= policy.required_approvals

    @cached_property
    def is_ready(self) -> bool:
        """Whether a requirement was lifted and the change has its approvals, so that any approval finishes it."""
        has_approvals = len(self.approvers()) >= max(self.collections_policy.required_approvals, 1)
        return has_approvals and self.requirement_was_lifted and not self.change_requesters()

    @cached_property
    def _releases(self) -> Iterable[Release]:
        skill = self.skill_status.skill
        listed: list[Release] | None = getattr(skill, "listed_releases", None)  # A list of changes prefetches them.
        if listed is None and self.change.release:
            return skill.releases.select_related("revision__withdrawal")
        return listed or []

    @cached_property
    def is_release_only(self) -> bool:
        return self.change.is_release_only(self._releases)

    @property
    def needs_rebase(self) -> bool:
        return self.change.needs_rebase(self.skill_status.number, self._releases)

    @property
    def goes_live(self) -> bool:
        """Whether agents receive the change's content once it takes effect."""
        publication = self.skill_status.publication
        stays_withdrawn = bool(publication and publication.withdrawn_at)
        return self.change.kind == Change.Kind.CONTENT and not self.is_release_only and not stays_withdrawn

    @property
    def goes_to_pilot(self) -> bool:
        """Whether only the pilot group receives it at first.

        Anyone can pin a release, and a collection that the skill enters has reviewed nothing older to keep meanwhile.
        """
        change = self.change
        is_plain_update = self.goes_live and not change.release and not change.entering_ids
        return is_plain_update and goes_to_pilot(self.skill_status, change.revision)

    @property
    def rebase_reason(self) -> str:
        return describe_newer_base(self.skill_status, self.change.base_version)

    @property
    def author_may_place(self) -> bool:
        """Whether the author still has the rights to move, link or unlink the skill as the change does."""
        try:
            require_placement_rights(actor_for_user(self.change.author), self.skill_status, self.placement)
        except Forbidden:
            return False
        return True

    @cached_property
    def verdict(self) -> Verdict:
        return Verdict(self)

    @property
    def deciding_collections(self) -> list[Collection]:
        """The collections whose reviewers decide. The new home decides a move, and either side decides a link."""
        home, entering = self.skill_status.skill.home, self.change.entering
        if entering is None:
            return [home]
        return [entering] if self.change.moves else [home, entering]

    def summary(self, names: Mapping[int, str]) -> str:
        """Return what the change does, in a few words. `names` are the collections that the reader may know of."""
        change, placement = self.change, self.change.placement
        if change.kind == Change.Kind.ARCHIVE:
            return "archive"
        parts = []
        if change.kind == Change.Kind.CONTENT:
            parts.append("edit" if change.base_version else "new skill")
            if change.base_revision and change.base_revision.name != change.revision.name:
                parts.append(f"rename to {change.revision.name}")
            if change.undoes:
                parts.append(f"undoing version {change.undoes[-1]}{' and more' if change.undoes[1:] else ''}")
        if label := self.change.label:
            parts.append(f"release {label.name}" + ("" if label.channel == STABLE else f" ({label.channel})"))
        if placement:
            targets = ([placement["move_to"]], placement["link"], placement["unlink"])
            for step, ids in zip(("move to", "link into", "unlink from"), targets, strict=True):
                parts += (f"{step} {names.get(pk, 'another collection')}" for pk in ids if pk)
        return ", ".join(parts)

    @cached_property
    def contributors(self) -> set[int]:
        return self.records.contributors[self.change.pk]

    def is_reviewer(self, actor: Actor) -> bool:
        return any(has_role(actor, collection, Role.REVIEWER) for collection in self.deciding_collections)

    @property
    def is_editable(self) -> bool:
        """Whether the actor whom this gate was fetched for can edit the change's files."""
        change = self.change
        return change.is_waiting and change.kind in Change.WITH_CONTENT and self.skill_status.holds(Role.EDITOR)

    def is_own(self, actor: Actor) -> bool:
        """Return whether `actor` may not approve the change because they contributed to it."""
        return self._is_barred(actor.user_id)

    def _is_barred(self, user_id: int | None) -> bool:
        return user_id in self.contributors and not self.policy.allow_self_approval

    def _still_reviews(self, user: User, records: ReviewRecords) -> bool:
        """Return `is_reviewer` for a user who has approved or asked for changes, without a query of its own."""
        ids = [collection.pk for collection in self.deciding_collections if not collection.deleted_at]
        return user.is_active and any(user.is_admin or user.pk in records.judging_reviewers[pk] for pk in ids)

    def _counted_approvers(self) -> list[User]:
        records = self.records
        given = records.approvers[self.change.pk]
        if not self.change.is_waiting:
            return given
        return [user for user in given if self._still_reviews(user, records) and not self._is_barred(user.pk)]

    def approvers(self) -> list[str]:
        """Return the names of those who approved this digest and could still do so today."""
        return [user.username for user in self._counted_approvers()]

    def change_requesters(self) -> list[str]:
        """Return the names of the reviewers whose request for changes is unanswered. Each one holds the change."""
        records = self.records
        users = records.change_requesters[self.change.pk]
        return sorted(user.username for user in users if self._still_reviews(user, records))

    def is_finished_by(self, actor: Actor) -> bool:
        """Return whether an approval by `actor`, if it is accepted, is the last thing that the change waits for."""
        has_enough = len({*self.approvers(), actor.name}) >= self.collections_policy.required_approvals
        return has_enough and set(self.change_requesters()) <= {actor.name}

    @property
    def missing_approvals(self) -> int:
        return max(self.policy.required_approvals - len(self.approvers()), 0)

    @cached_property
    def possible_approvers(self) -> PossibleApprovers:
        records = self.records
        members = {pk for collection in self.deciding_collections for pk in records.reviewers[collection.pk]}
        excluded = set() if self.is_ready else {user.pk for user in self._counted_approvers()}
        excluded |= {pk for pk in self.contributors & (members | records.admins) if self._is_barred(pk)}
        return PossibleApprovers(members - excluded, records.admins - members - excluded)

    @property
    def needs_admin(self) -> bool:
        """Whether the members who can still approve are too few to finish the change."""
        return len(self.possible_approvers.members) < (1 if self.is_ready else self.missing_approvals)

    def require_reviewer(self, actor: Actor) -> None:
        actor.require(Scope.REVIEW)
        if not self.is_reviewer(actor):
            raise Forbidden("This needs the reviewer role on the collection that decides.", "ROLE_REQUIRED")

    def require_waiting(self) -> None:
        if not self.change.is_waiting:
            raise Conflict(f"The change is already {self.change.state}.", "CHANGE_NOT_OPEN")

    def require_digest(self, digest: str) -> None:
        if digest != self.change.revision_id:
            raise Conflict("That is not the change's digest: it was edited. Look at it again.", "DIGEST_MISMATCH")

    def require_approvable(self, actor: Actor, digest: str) -> None:
        self.require_reviewer(actor)
        if actor.is_service:
            raise Forbidden("A service account cannot approve.")
        if self.is_own(actor):
            raise Forbidden("You contributed to this change, so someone else must approve it.", "SELF_APPROVAL")
        self.require_waiting()
        self.require_digest(digest)
        if self.needs_rebase:
            text = f"{self.rebase_reason} after this was proposed; rebase it and review it again."
            raise Conflict(text, "REBASE_REQUIRED")
        if refusal := self.verdict.refusal:
            raise refusal
        if self.change.label:
            find_same_release(self.skill_status, self.change.label, digest)
