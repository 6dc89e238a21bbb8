"""Works out which cached values and open streams a range of events invalidates."""

from collections.abc import Collection as AnyCollection
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any
from uuid import UUID

from django.db.models import Q, QuerySet

from apps.access.models import Collection, CollectionName
from apps.access.selectors import EVERYTHING_GRANTED, EVERYTHING_REQUIRED, Selection
from apps.accounts.models import Membership
from apps.core.actor import Actor, EventPosition
from apps.core.events import Invalidates, event_types, events_after
from apps.core.models import Event
from apps.core.prepared import prepared
from apps.publishing.models import Link, Release, Version
from apps.versioning.models import Skill

_MAX_EVENTS = 5000


# A tag names something that a cached value depends on. A collection's id stands for its content, and a skill's id or
# name stands for that skill.
Tag = Hashable
ANY_EVENT: Tag = ("any event",)  # Every event invalidates this, even one that is declared to invalidate nothing.
ANY_COLLECTION: Tag = ("any collection",)
_ALL_RIGHTS: Tag = ("everyone's rights",)
_DEFAULT_COLLECTIONS: Tag = ("defaults",)
_REQUIRED_COLLECTIONS: Tag = ("required collections",)


def credential_tags(actor: Actor) -> Iterator[Tag]:
    yield from (("account", actor.name), ("token", str(actor.token_id)))


def rights_tags(actor: Actor) -> Iterator[Tag]:
    """Yield the tags that, together with `ANY_COLLECTION`, cover what `actor` can read."""
    yield from (_ALL_RIGHTS, ("member", actor.name))


def selection_tags(actor: Actor, asked: AnyCollection[str], selection: Selection) -> Iterator[Tag]:
    yield from rights_tags(actor)
    yield from (("collection", pk) for pk in selection.names_by_id)
    yield from (("collection named", name.lower()) for name in selection.unavailable)
    if not asked or EVERYTHING_GRANTED in asked:
        yield from (_DEFAULT_COLLECTIONS, _REQUIRED_COLLECTIONS)
    elif EVERYTHING_REQUIRED in asked:
        yield _REQUIRED_COLLECTIONS


@dataclass
class Invalidation:
    """What a range of events has made stale."""

    everything: bool = False
    switches: bool = False  # The site's settings.
    # Credentials that may have ended, and callers who may now receive other collections.
    access: set[Tag] = field(default_factory=set)
    # The collections whose content changed, and the changed skills by id and by every name.
    collection_ids: set[int] = field(default_factory=set)
    skills: set[str] = field(default_factory=set)
    skill_ids: set[UUID] = field(default_factory=set)

    @property
    def tags(self) -> set[Tag]:
        return {ANY_EVENT, *self.access, *self.collection_ids, *self.skills}

    def affects_access(self, tags: Iterable[Tag]) -> bool:
        return self.everything or (bool(self.access) and not self.access.isdisjoint(tags))

    def affects_skills(self, skills: AnyCollection[str]) -> bool:
        """Return whether pins on `skills` are stale. A pin can come from any collection that the caller can read."""
        return bool(skills) and (ANY_COLLECTION in self.access or not self.skills.isdisjoint(skills))


@prepared
def _events_between(after: int, last: int) -> QuerySet[Event]:
    return events_after(after).filter(number__lte=last)


def invalidation_between(earlier: EventPosition, later: EventPosition) -> Invalidation:
    if earlier.epoch != later.epoch or not 0 <= later.last_event - earlier.last_event <= _MAX_EVENTS:
        return Invalidation(everything=True)
    invalidation, lookups = Invalidation(), _Lookups()
    for event in _events_between(earlier.last_event, later.last_event):
        _add_event(invalidation, lookups, event)
    _resolve_lookups(invalidation, lookups)
    return invalidation


@dataclass
class _Lookups:
    """What the events name and must be looked up, in a few queries for all of them."""

    groups: set[str] = field(default_factory=set)
    collection_ids: set[int] = field(default_factory=set)
    skill_ids: set[UUID] = field(default_factory=set)
    digests: set[str] = field(default_factory=set)


def _add_event(invalidation: Invalidation, lookups: _Lookups, event: Event) -> None:
    event_type = event_types().get(event.kind)
    invalidates = event_type.invalidates if event_type else Invalidates.EVERYTHING
    match invalidates, event.data:
        case Invalidates.NOTHING, _:
            pass
        case Invalidates.SKILL, _ if event.skill_id:
            lookups.skill_ids.add(event.skill_id)
            # Only the event knows the collection that a skill has just left, and a name that it has just lost.
            invalidation.collection_ids.add(event.collection_id or 0)
            invalidation.skills.update((event.subject, *event.data.get("names", ())))
        case Invalidates.REVISION, {"digest": digest} if event.skill_id:
            lookups.skill_ids.add(event.skill_id)
            lookups.digests.add(digest)
        case Invalidates.COLLECTION, _ if event.collection_id:
            lookups.collection_ids.add(event.collection_id)
            invalidation.collection_ids.add(event.collection_id)
            # The actor's rights are included because whoever creates a collection becomes its owner.
            invalidation.access |= {ANY_COLLECTION, ("collection", event.collection_id), ("member", event.actor_name)}
        case Invalidates.TOKEN, {"token": token_id}:
            invalidation.access.add(("token", token_id))
        case Invalidates.ACCOUNT, _:
            invalidation.access.add(("account", event.subject))
        case Invalidates.MEMBER, {"user": name}:
            invalidation.access.add(("member", name))
        case Invalidates.MEMBER, {"group": name}:
            lookups.groups.add(name)
        case Invalidates.ALL_RIGHTS, _:
            invalidation.access.add(_ALL_RIGHTS)
        case Invalidates.SITE_SETTINGS, {"changed": changed}:
            invalidation.switches = True
            if "deliver_to_agents" in changed:
                invalidation.access.add(_ALL_RIGHTS)
        case _:
            # This also takes a kind that is not declared, and an event that lacks the data that its kind needs.
            invalidation.everything = True


@prepared
def _names_and_holders(skill_ids: list[UUID]) -> QuerySet[Skill, tuple[Any, ...]]:
    return Skill.objects.filter(pk__in=skill_ids).values_list("pk", "names__name", "home_id", "links__collection_id")


def _resolve_lookups(invalidation: Invalidation, lookups: _Lookups) -> None:
    if lookups.groups:
        members = Membership.objects.filter(group__name__in=lookups.groups)
        invalidation.access.update(("member", name) for name in members.values_list("user__username", flat=True))
    if altered := lookups.collection_ids:
        names = CollectionName.objects.filter(collection_id__in=altered)
        invalidation.access.update(("collection named", name) for name in names.values_list("name", flat=True))
        unasked = Collection.objects.filter(Q(is_default=True) | Q(is_required=True), pk__in=altered)
        for is_required in unasked.values_list("is_required", flat=True):
            invalidation.access.add(_REQUIRED_COLLECTIONS if is_required else _DEFAULT_COLLECTIONS)
        in_pilot_group = Membership.objects.filter(group__piloting__in=altered).values_list("user__username", flat=True)
        invalidation.access.update(("member", name) for name in in_pilot_group)
        # A skill carries its home's offline limit and pilot group into the collections that link it.
        links = Link.objects.filter(skill__home__in=altered)
        invalidation.collection_ids.update(links.values_list("collection", flat=True))
    for approved in (Version, Release) if lookups.digests else ():
        # A revision is withdrawn wherever it occurs, and a skill that took over a freed name may have the same one.
        rows = approved.objects.filter(revision__in=lookups.digests)
        lookups.skill_ids.update(rows.values_list("skill_id", flat=True))
    invalidation.skill_ids = lookups.skill_ids
    for pk, name, *holders in _names_and_holders(list(lookups.skill_ids)):
        invalidation.collection_ids.update(filter(None, holders))
        invalidation.skills.update(filter(None, (str(pk), name)))
