"""Whom a run of events may concern, so that a follower of the log looks again at those callers and no others."""

from collections.abc import Collection as Some
from dataclasses import dataclass, field
from uuid import UUID

from apps.access.models import Collection, CollectionName
from apps.access.selectors import EVERYTHING_GRANTED, Selection
from apps.accounts.models import Membership
from apps.core.actor import Actor
from apps.core.events import events_after
from apps.core.models import Event
from apps.core.selectors import Position
from apps.publishing.models import Link
from apps.versioning.models import Skill, SkillName

_MOST_EVENTS = 5000
_BEFORE_APPROVAL = ("change", "draft", "finding")


@dataclass
class Reach:
    everything: bool = False
    switches: bool = False
    # Credentials that may have ended.
    token_ids: set[str] = field(default_factory=set)
    account_names: set[str] = field(default_factory=set)
    # Callers who may now receive other collections.
    all_rights: bool = False
    defaults: bool = False
    member_names: set[str] = field(default_factory=set)
    altered_ids: set[int] = field(default_factory=set)
    altered_names: set[str] = field(default_factory=set)
    # Content: the collections that hold it, and its skills by id and by every name.
    collection_ids: set[int] = field(default_factory=set)
    skills: set[str] = field(default_factory=set)

    def concerns_credential(self, actor: Actor) -> bool:
        return self.everything or actor.name in self.account_names or str(actor.token_id) in self.token_ids

    def concerns_selection(self, actor: Actor, asked: Some[str], selection: Selection) -> bool:
        return (
            self.all_rights
            or actor.name in self.member_names
            or (self.defaults and (not asked or EVERYTHING_GRANTED in asked))
            or not self.altered_ids.isdisjoint(selection.names_by_id)
            or any(name.lower() in self.altered_names for name in selection.unavailable)
        )

    def concerns_skills(self, skills: Some[str]) -> bool:
        """A skill that is asked for by name may come from any collection that the caller can read."""
        return bool(skills) and (bool(self.altered_ids) or not self.skills.isdisjoint(skills))


def reach_between(earlier: Position, later: Position) -> Reach:
    if earlier.epoch != later.epoch or not 0 <= later.last_event - earlier.last_event <= _MOST_EVENTS:
        return Reach(everything=True)
    reach = Reach()
    skill_ids: set[UUID] = set()
    groups: set[str] = set()
    for event in events_after(earlier.last_event).filter(number__lte=later.last_event):
        if not event.skill_id:
            _add_access(reach, event, groups)
        elif event.kind.partition(".")[0] not in _BEFORE_APPROVAL:
            skill_ids.add(event.skill_id)
            # The log alone knows the collection that a skill has just left, and a name that it has just lost.
            reach.collection_ids.add(event.collection_id or 0)
            reach.skills.update((event.subject, *event.data.get("names", ())))
        reach.everything |= event.kind == "file.purged"
    if groups:
        members = Membership.objects.filter(group__name__in=groups)
        reach.member_names.update(members.values_list("user__username", flat=True))
    if reach.altered_ids:
        names = CollectionName.objects.filter(collection_id__in=reach.altered_ids)
        reach.altered_names.update(names.values_list("name", flat=True))
        reach.defaults = Collection.objects.filter(pk__in=reach.altered_ids, is_default=True).exists()
        # A skill carries its home's offline limit into the collections that link it.
        links = Link.objects.filter(skill__home__in=reach.altered_ids)
        reach.collection_ids.update(links.values_list("collection_id", flat=True))
    if skill_ids:
        reach.collection_ids.update(Skill.objects.filter(pk__in=skill_ids).values_list("home_id", flat=True))
        reach.collection_ids.update(Link.objects.filter(skill_id__in=skill_ids).values_list("collection_id", flat=True))
        reach.skills.update(SkillName.objects.filter(skill_id__in=skill_ids).values_list("name", flat=True))
        reach.skills.update(map(str, skill_ids))
    return reach


def _add_access(reach: Reach, event: Event, groups: set[str]) -> None:
    match event.kind.partition("."), event.data:
        case ("token", _, _), {"token": token_id}:
            reach.token_ids.add(token_id)
        case ("token" | "user", _, _), _:
            reach.account_names.add(event.subject)
        case ("grant" | "group", _, _), {"user": name}:
            reach.member_names.add(name)
        case ("grant", _, _), {"group": name}:
            groups.add(name)
        case ("group", _, "deleted"), _:
            reach.all_rights = True  # Who was in it is no longer known.
        case ("collection", _, _), _ if event.collection_id:
            reach.altered_ids.add(event.collection_id)
            reach.collection_ids.add(event.collection_id)
            reach.member_names.add(event.actor_name)  # Whoever creates a collection owns it.
        case ("site", _, _), {"changed": changed}:
            reach.switches = True
            reach.all_rights |= "deliver_to_agents" in changed
