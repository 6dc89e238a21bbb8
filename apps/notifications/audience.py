"""Who is told of an event. The queries grow with the people involved, not with the events."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from uuid import UUID

from django.db.models import Q

from apps.access.models import Grant, Role
from apps.accounts.credentials import actor_for_user
from apps.accounts.models import User
from apps.authoring.models import Change, Participant, ReviewComment
from apps.authoring.selectors import waiting_for
from apps.core.models import Event
from apps.notifications.linked import linked_collections
from apps.notifications.models import Notice

Kind = Notice.Kind

_ASKING = ("change.proposed", "change.edited", "change.unblocked", "change.blocked")
_FOR_AUTHORS = {
    "change.approved": Kind.APPROVED,
    "change.rejected": Kind.REJECTED,
    "change.changes_requested": Kind.CHANGES_REQUESTED,
    "change.commented": Kind.COMMENTED,
}
_FOR_MEMBERS = {
    "skill.withdrawn": (Kind.WITHDRAWN, Role.READER),
    "revision.withdrawn": (Kind.WITHDRAWN, Role.READER),
    "skill.regressed": (Kind.REGRESSED, Role.REVIEWER),
}
_PEOPLE = User.objects.filter(is_active=True, is_service=False)


def notices_for(events: Sequence[Event]) -> list[Notice]:
    """Unsaved, in the order of their events."""
    found = [*_for_reviewers(events), *_for_authors(events), *_for_members(events), *_for_source_owners(events)]
    people = set(_PEOPLE.filter(pk__in={notice.user_id for notice in found}).values_list("pk", flat=True))
    return sorted((notice for notice in found if notice.user_id in people), key=lambda notice: notice.event_id)


def _notice(user_id: int, kind: str, event: Event, collection_id: int | None = None) -> Notice:
    return Notice(
        user_id=user_id,
        kind=kind,
        event_id=event.number,
        collection_id=collection_id or event.collection_id,
        skill_id=event.skill_id,
        change_id=event.data["change"] if event.kind.startswith("change.") else None,
    )


def _roles(collection_ids: set[int | None]) -> dict[int | None, dict[int, int]]:
    """By collection, each member's highest role."""
    roles: dict[int | None, dict[int, int]] = defaultdict(dict)
    grants = Grant.objects.filter(collection__in=collection_ids - {None}).order_by("role")
    for collection_id, role, user_id, member_id in grants.values_list("collection", "role", "user", "group__members"):
        if holder := user_id or member_id:
            roles[collection_id][holder] = role
    return roles


def _for_reviewers(events: Sequence[Event]) -> Iterator[Notice]:
    """Admins could review anything, so they are asked only when no member can."""
    asking = {UUID(event.data["change"]): event for event in events if event.kind in _ASKING}
    waiting = Change.objects.filter(pk__in=asking, state__in=Change.WAITING).select_related("skill").in_bulk()
    if not waiting:
        return
    roles = _roles({pk for change in waiting.values() for pk in (change.skill.home_id, change.entering_id)})
    reviewers = {user_id for held in roles.values() for user_id, role in held.items() if role >= Role.REVIEWER}
    asked: dict[UUID, dict[int, int]] = defaultdict(dict)
    fallback: dict[UUID, dict[int, int]] = defaultdict(dict)
    for person in _PEOPLE.filter(Q(pk__in=reviewers) | Q(is_admin=True)):
        for pk in waiting_for(actor_for_user(person)).filter(pk__in=waiting).values_list("pk", flat=True):
            change = waiting[pk]
            is_open, home = change.state == Change.State.OPEN, change.skill.home_id
            needed, places = (Role.REVIEWER, (change.entering_id, home)) if is_open else (Role.OWNER, (home,))
            if place := next((each for each in places if roles[each].get(person.pk, 0) >= needed), None):
                asked[pk][person.pk] = place
            elif person.is_admin and is_open:
                fallback[pk][person.pk] = home
    for pk, change in waiting.items():
        event, kind = asking[pk], Kind.REVIEW if change.state == Change.State.OPEN else Kind.BLOCKED
        for user_id, place in (asked[pk] or fallback[pk]).items():
            # Someone who may approve their own change is told when it was their agent that proposed it.
            if user_id != event.user_id or event.via != "browser":
                yield _notice(user_id, kind, event, place)


def _for_authors(events: Sequence[Event]) -> Iterator[Notice]:
    told = [event for event in events if event.kind in _FOR_AUTHORS]
    change_ids = {event.data["change"] for event in told}
    authors, commenters = defaultdict(set), defaultdict(list)
    for change_id, user_id in Participant.objects.filter(change__in=change_ids).values_list("change", "user"):
        authors[str(change_id)].add(user_id)
    for comment in ReviewComment.objects.filter(change__in=change_ids).only("change", "author", "created_at"):
        commenters[str(comment.change_id)].append(comment)
    for event in told:
        kind, people = _FOR_AUTHORS[event.kind], set(authors[event.data["change"]])
        if kind == Kind.COMMENTED:
            people |= {
                each.author_id for each in commenters[event.data["change"]] if each.created_at < event.created_at
            }
        yield from (_notice(user_id, kind, event) for user_id in people if user_id != event.user_id)


def _for_members(events: Sequence[Event]) -> Iterator[Notice]:
    told = [event for event in events if event.kind in _FOR_MEMBERS]
    linked = linked_collections(told)
    places = {event.number: [*linked[event.number], event.collection_id] for event in told}
    roles = _roles({pk for each in places.values() for pk in each})
    for event in told:
        kind, needed = _FOR_MEMBERS[event.kind]
        # Each person is told once, and as a member of the home if they are one, since that comes last.
        members = {user_id: pk for pk in places[event.number] for user_id, role in roles[pk].items() if role >= needed}
        yield from (_notice(user_id, kind, event, pk) for user_id, pk in members.items() if user_id != event.user_id)


def _for_source_owners(events: Sequence[Event]) -> Iterator[Notice]:
    for event in events:
        if event.kind == "source.check_failed" and (owner_id := event.data.get("owner_id")):
            yield _notice(owner_id, Kind.SOURCE_FAILED, event)
