"""Finds who is notified of each event.

The number of queries grows with the people involved, not with the events. A collection that only links a skill is told
what it is served, and nothing that was said in the skill's home.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from uuid import UUID

from django.db.models import Q

from apps.access.models import Grant, Role
from apps.accounts.credentials import actor_for_user
from apps.accounts.models import User
from apps.authoring.gate import Gate
from apps.authoring.models import Change, Participant, ReviewComment
from apps.authoring.selectors import build_gates, changes_to_review, with_related_rows
from apps.core.events import Audience, event_types, kinds_where
from apps.core.models import Event
from apps.core.queries import batches
from apps.notifications.models import Notice
from apps.publishing.models import Link, Release, Version

Kind = Notice.Kind

HIDDEN_ACTOR = "its home collection"  # A linking collection sees this in place of the actor's name.
# The audiences of the events that can alter who must finish a waiting change.
ACCESS_AUDIENCES = (Audience.APPROVERS_IN_COLLECTION, Audience.APPROVERS_OF_SKILL, Audience.APPROVERS_ON_SITE)
_MEMBER_ROLES: dict[Audience | None, Role] = {
    Audience.READERS: Role.READER,
    Audience.REVIEWERS: Role.REVIEWER,
    Audience.REVIEWERS_AND_AUTHORS: Role.REVIEWER,
}
_PEOPLE = User.objects.filter(is_active=True, is_service=False)


def notices_for(events: Sequence[Event]) -> list[Notice]:
    """Return unsaved notices for `events`, in the order of their events."""
    notices = [
        *_requests_for_review(events),
        *_for_authors(events),
        *_for_members(events),
        *_for_source_owners(events),
        *_for_admins(events),
    ]
    people = set(_PEOPLE.filter(pk__in={notice.user_id for notice in notices}).values_list("pk", flat=True))
    # A reviewer may also be an author, and is told once.
    distinct = {(notice.user_id, notice.event_id, notice.kind, str(notice.change_id)): notice for notice in notices}
    wanted = (notice for notice in distinct.values() if notice.user_id in people)
    return sorted(wanted, key=lambda notice: notice.event_id)


def audience_of(kind: str) -> Audience | None:
    event_type = event_types().get(kind)
    return event_type.notifies if event_type else None


def _for_audience(events: Sequence[Event], *audiences: Audience | None) -> list[Event]:
    return [event for event in events if audience_of(event.kind) in audiences]


def _notice(user_id: int, kind: str, event: Event, collection_id: int | None = None) -> Notice:
    return Notice(
        user_id=user_id,
        kind=kind,
        event_id=event.number,
        collection_id=collection_id or event.collection_id,
        skill_id=event.skill_id,
        change_id=event.data.get("change"),
    )


def _roles(collection_ids: set[int | None]) -> dict[int | None, dict[int, int]]:
    """Return each member's highest role, by collection id and user id."""
    roles: dict[int | None, dict[int, int]] = defaultdict(dict)
    grants = Grant.objects.filter(collection__in=collection_ids - {None}).order_by("role")
    for collection_id, role, user_id, member_id in grants.values_list("collection", "role", "user", "group__members"):
        if holder := user_id or member_id:
            roles[collection_id][holder] = role
    return roles


def _requests_for_review(events: Sequence[Event]) -> Iterable[Notice]:
    """Return the requests for review. If several events ask one person about one change, they get one request."""
    asking = {UUID(event.data["change"]): event for event in _for_audience(events, Audience.APPROVERS)}
    approvals = {UUID(event.data["change"]): event for event in _for_audience(events, Audience.ADMINS_IF_NEEDED)}
    access = _AccessChanges(events)
    is_affected = Q(pk__in=[*asking, *approvals]) | access.affected_changes()
    affected = Change.objects.filter(is_affected, state__in=Change.WAITING)
    gates = build_gates(list(with_related_rows(affected)))
    requests = list(_after_access_changes(access, gates))
    for gate in gates:
        # Admins are asked when the last member who could approve a change has done so, and it still waits.
        if gate.change.pk in approvals and not gate.possible_approvers.members:
            requests += (_request(user_id, approvals[gate.change.pk], gate) for user_id in _needed_admins(gate))
    requests += _for_reviewers(asking, {gate.change.pk: gate for gate in gates if gate.change.pk in asking})
    return {(notice.user_id, str(notice.change_id)): notice for notice in requests}.values()


class _AccessChanges:
    """The events that can change who is needed to finish a waiting change."""

    def __init__(self, events: Sequence[Event]) -> None:
        in_collections = _for_audience(events, Audience.APPROVERS_IN_COLLECTION)
        self._by_collection = {event.collection_id: event for event in in_collections}
        self._by_skill = {event.skill_id: event for event in _for_audience(events, Audience.APPROVERS_OF_SKILL)}
        self._site_wide = _for_audience(events, Audience.APPROVERS_ON_SITE)[-1:]

    def affected_changes(self) -> Q:
        """Return a filter for the changes that these events may affect."""
        if self._site_wide:
            return Q(state=Change.State.OPEN)
        collection_ids = list(self._by_collection)
        is_linked = Q(skill__in=Link.objects.filter(collection__in=collection_ids).values("skill"))
        is_there = Q(skill__home__in=collection_ids) | Q(entering__in=collection_ids) | is_linked
        return is_there | Q(skill__in=list(self._by_skill))

    def last_concerning(self, gate: Gate) -> Event | None:
        """Return the latest of the events that affect this change and came after it was proposed."""
        events = [self._by_collection.get(collection.pk) for collection in gate.governing_collections]
        events += [self._by_skill.get(gate.change.skill_id), *self._site_wide]
        later = [event for event in events if event and event.created_at > gate.change.created_at]
        return max(later, key=lambda event: event.number, default=None)


def _needed_admins(gate: Gate) -> set[int]:
    """Return the admins to ask. They could review anything, so they are asked only if too few members can approve."""
    is_needed = gate.change.state == Change.State.OPEN and gate.needs_admin
    return gate.possible_approvers.admins if is_needed else set()


def _request(user_id: int, event: Event, gate: Gate) -> Notice:
    """Return a request for review. It is filed where the person reviews, since it is shown only while they do."""
    places = [collection.pk for collection in reversed(gate.deciding_collections)]
    place = next((pk for pk in places if user_id in gate.records.reviewers[pk]), gate.change.skill.home_id)
    notice = _notice(user_id, Kind.REVIEW, event, place)
    notice.change_id, notice.skill_id = gate.change.pk, gate.change.skill_id
    return notice


def _for_reviewers(asking: dict[UUID, Event], gates: dict[UUID, Gate]) -> Iterator[Notice]:
    if not gates:
        return
    roles = _roles({pk for gate in gates.values() for pk in (gate.change.skill.home_id, gate.change.entering_id)})
    reviewers = {user_id for members in roles.values() for user_id, role in members.items() if role >= Role.REVIEWER}
    asked = {pk: dict.fromkeys(_needed_admins(gate), gate.change.skill.home_id) for pk, gate in gates.items()}
    for person in _PEOPLE.filter(pk__in=reviewers):
        for pk in changes_to_review(actor_for_user(person)).filter(pk__in=gates).values_list("pk", flat=True):
            change = gates[pk].change
            is_open, home = change.state == Change.State.OPEN, change.skill.home_id
            needed, places = (Role.REVIEWER, (change.entering_id, home)) if is_open else (Role.OWNER, (home,))
            if place := next((candidate for candidate in places if roles[candidate].get(person.pk, 0) >= needed), None):
                asked[pk][person.pk] = place
    for pk, gate in gates.items():
        event, kind = asking[pk], Kind.REVIEW if gate.change.state == Change.State.OPEN else Kind.BLOCKED
        for user_id, place in asked[pk].items():
            # Someone who may approve their own change is told when it was their agent that proposed it.
            if user_id != event.user_id or event.via != "browser":
                yield _notice(user_id, kind, event, place)


def _after_access_changes(access: _AccessChanges, gates: list[Gate]) -> Iterator[Notice]:
    """Ask whoever is needed after a policy or a role has changed.

    A waiting change may now need an admin, or may have enough approvals and need only a reviewer to finish it.
    """
    requests = []
    for gate in gates:
        if gate.change.state == Change.State.OPEN and (cause := access.last_concerning(gate)):
            people = _needed_admins(gate) | (gate.possible_approvers.members if gate.is_ready else set())
            requests += [(_request(user_id, cause, gate), gate.is_ready) for user_id in people]
    # Access changes all the time, so nobody is asked twice. Someone who was asked to approve is still told to finish.
    asked, asked_for_access = set(), set()
    for batch in batches(list({request.change_id for request, _ in requests})):
        earlier = Notice.objects.filter(kind=Kind.REVIEW, change__in=batch)
        for user_id, change_id, event_kind in earlier.values_list("user", "change", "event__kind"):
            asked.add((user_id, change_id))
            if audience_of(event_kind) in ACCESS_AUDIENCES:
                asked_for_access.add((user_id, change_id))
    for request, is_ready in requests:
        if (request.user_id, request.change_id) not in (asked_for_access if is_ready else asked):
            yield request


def _for_authors(events: Sequence[Event]) -> Iterator[Notice]:
    relevant = _for_audience(events, Audience.AUTHORS, Audience.REVIEWERS_AND_AUTHORS)
    change_ids = {event.data["change"] for event in relevant}
    authors, commenters = defaultdict(set), defaultdict(list)
    for change_id, user_id in Participant.objects.filter(change__in=change_ids).values_list("change", "user"):
        authors[str(change_id)].add(user_id)
    for comment in ReviewComment.objects.filter(change__in=change_ids).only("change", "author", "created_at"):
        commenters[str(comment.change_id)].append(comment)
    for event in relevant:
        kind, people = event_types()[event.kind].notice, set(authors[event.data["change"]])
        if kind == Kind.COMMENTED:
            comments = commenters[event.data["change"]]
            people |= {comment.author_id for comment in comments if comment.created_at < event.created_at}
        yield from (_notice(user_id, kind, event) for user_id in people if user_id != event.user_id)


def _for_members(events: Sequence[Event]) -> Iterator[Notice]:
    relevant = _for_audience(events, *_MEMBER_ROLES)
    linked = linked_collections(relevant)
    places = {event.number: [*linked[event.number], event.collection_id] for event in relevant}
    roles = _roles({pk for ids in places.values() for pk in ids})
    for event in relevant:
        event_type = event_types()[event.kind]
        kind, needed = event_type.notice, _MEMBER_ROLES[event_type.notifies]
        # Each person is told once, and as a member of the home if they are one, since that comes last.
        members = {user_id: pk for pk in places[event.number] for user_id, role in roles[pk].items() if role >= needed}
        yield from (_notice(user_id, kind, event, pk) for user_id, pk in members.items() if user_id != event.user_id)


def _for_source_owners(events: Sequence[Event]) -> Iterator[Notice]:
    for event in _for_audience(events, Audience.SOURCE_OWNER):
        if owner_id := event.data.get("owner_id"):
            yield _notice(owner_id, event_types()[event.kind].notice, event)


def _for_admins(events: Sequence[Event]) -> Iterator[Notice]:
    relevant = _for_audience(events, Audience.ADMINS)
    admins = list(_PEOPLE.filter(is_admin=True).values_list("pk", flat=True)) if relevant else []
    for event in relevant:
        yield from (_notice(user_id, event_types()[event.kind].notice, event) for user_id in admins)


def linked_collections(events: Sequence[Event]) -> defaultdict[int, list[int]]:
    """Return, by event number, the linking collections to tell. None is told of content that it was never served."""
    kinds = kinds_where(lambda event_type: event_type.tells_links)
    relevant = [event for event in events if event.kind in kinds]
    links: defaultdict[UUID | None, list[int]] = defaultdict(list)
    rows = Link.objects.filter(skill__in={event.skill_id for event in relevant}).order_by("collection")
    for skill_id, collection_id in rows.values_list("skill", "collection"):
        links[skill_id].append(collection_id)
    allowed = _allowed_collections(list(links))
    linked = defaultdict(list)
    for event in relevant:
        content = event.data.get("release") or event.data.get("digest")
        linked[event.number] = [
            pk
            for pk in links[event.skill_id]
            if pk != event.collection_id and (content is None or pk in allowed[event.skill_id, content])
        ]
    return linked


def _allowed_collections(skill_ids: list[UUID | None]) -> defaultdict[tuple[UUID | None, str], set[int]]:
    """Return the collections in which content may be served, by skill id and by digest or release name."""
    allowed: defaultdict[tuple[UUID | None, str], set[int]] = defaultdict(set)
    versions, releases = Version.objects.filter(skill__in=skill_ids), Release.objects.filter(skill__in=skill_ids)
    for rows, column in ((versions, "revision"), (releases, "revision"), (releases, "name")):
        for skill_id, content, collection_ids in rows.values_list("skill", column, "admitted_to"):
            allowed[skill_id, content].update(collection_ids)
    return allowed
