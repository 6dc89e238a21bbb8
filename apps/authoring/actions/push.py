"""Many skills at once, with an outcome for each."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from django.conf import settings

from apps.access.actions import create_collection
from apps.access.models import Collection, Role
from apps.access.selectors import find_collection, get_collection, require_role
from apps.authoring.actions.entry import propose_whole
from apps.authoring.actions.propose import PUSH, checked_note
from apps.authoring.models import Change
from apps.authoring.outcomes import Outcome
from apps.core.actor import Actor, Scope
from apps.core.errors import Refusal, refusing_bad_format
from skillnote.format.find import Found
from skillnote.format.skill import SkillContent, load_found


@dataclass(frozen=True)
class Earlier:
    """The first skill of its name in a push. A push that spans requests carries these from one to the next."""

    path: str
    digest: str


@dataclass(frozen=True)
class Pushed:
    path: str
    outcome: Outcome
    messages: list[str] = field(default_factory=list)
    name: str | None = None
    digest: str | None = None
    change: Change | None = None


def push_skills(
    *,
    actor: Actor,
    collection_name: str,
    found: Iterable[Found],
    earlier: Mapping[str, Earlier] | None = None,
    create: bool = False,
    note: str = "",
) -> list[Pushed]:
    """Propose each skill, in order and in a transaction of its own. One that is refused stops no other."""
    note, taken = checked_note(note), dict(earlier or {})
    if create and find_collection(actor, collection_name) is None:
        found = list(found)
        if refused := _refusals_if_none_is_valid(found):
            return refused
        create_collection(actor=actor, name=collection_name)
    home = get_collection(actor, collection_name)
    actor.require(Scope.WRITE)
    require_role(actor, home, Role.EDITOR)
    return [_push_one(actor, home, item, taken, note) for item in found]


def _refusals_if_none_is_valid(found: list[Found]) -> list[Pushed]:
    """A bad upload must not leave a new collection behind."""
    refused = []
    for item in found:
        try:
            _load(item)
        except Refusal as refusal:
            refused.append(Pushed(item.path, Outcome.REFUSED, [refusal.message]))
        else:
            return []
    return refused


def _load(found: Found) -> tuple[SkillContent, str]:
    with refusing_bad_format():
        content = load_found(found, settings.LIMITS)
        return content, content.digest


def _push_one(actor: Actor, home: Collection, found: Found, taken: dict[str, Earlier], note: str) -> Pushed:
    name = None
    try:
        content, digest = _load(found)
        name = content.name
        if first := taken.get(name):
            if first.digest == digest:
                return Pushed(found.path, Outcome.UNCHANGED, [f"identical to {first.path}"], name, digest)
            return Pushed(found.path, Outcome.REFUSED, [f"the name {name} was taken first by {first.path}"], name)
        written = propose_whole(actor=actor, content=content, home=home, note=note, origin=PUSH)
    except Refusal as refusal:
        return Pushed(found.path, Outcome.REFUSED, [refusal.message], name)
    taken[name] = Earlier(found.path, digest)
    return Pushed(found.path, written.outcome, written.messages, name, digest, written.change)
