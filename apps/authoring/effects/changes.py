"""The effects of approving a change, as sentences for its page, the review queue and the result of the approval.

This reads only the records that gates share, so a list of changes can call it for each row without more queries.
"""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from apps.authoring.gate import Gate
from apps.authoring.models import Change
from apps.publishing.models import Release
from apps.publishing.pilots.rules import describe_promotion
from apps.publishing.status import State


class Tense(NamedTuple):
    is_: str
    are: str
    receives: str


FUTURE = Tense("will be", "will be", "will receive")
PRESENT = Tense("is", "are", "receives")


def describe_change(gate: Gate, names: Mapping[int, str], tense: Tense = FUTURE) -> list[str]:
    """Return the change's effects. Call this before it takes effect, even to report them afterwards as PRESENT.

    `names` holds the names of the collections that the reader may know of, by id.
    """
    if gate.change.kind == Change.Kind.ARCHIVE:
        return list(_describe_archiving(gate, tense))
    return [*_describe_content(gate, tense), *_describe_release(gate, tense), *_describe_placement(gate, names, tense)]


def _other_waiting(gate: Gate) -> list[Change]:
    return [other for other in gate.records.waiting[gate.change.skill_id] if other.pk != gate.change.pk]


def _others_are(count: int, tense: Tense) -> str:
    return f"{count} other waiting changes {tense.are}" if count > 1 else f"1 other waiting change {tense.is_}"


def _describe_archiving(gate: Gate, tense: Tense) -> Iterator[str]:
    yield f"{gate.skill_status.skill.name} {tense.is_} archived, so no agent {tense.receives} it."
    if others := _other_waiting(gate):
        yield f"{_others_are(len(others), tense)} closed."


def _describe_content(gate: Gate, tense: Tense) -> Iterator[str]:
    change, status = gate.change, gate.skill_status
    if change.kind != Change.Kind.CONTENT or gate.is_release_only:
        return
    name = change.revision.name
    version = f"Version {status.next_number} of {name} {tense.is_}"
    if gate.goes_to_pilot:
        yield f"{version} sent to the pilot group."
        until = describe_promotion(status.skill.home)
        yield f"Everyone else {tense.receives} version {status.published_number} until {until}."
    elif gate.goes_live:
        yield f"{version} live."
    else:
        yield f"{version} the latest, but no agent {tense.receives} it until the withdrawn skill is reinstated."
    if status.pilot:
        yield f"The pilot of version {status.number} {tense.is_} replaced, since this change was made on top of it."
    if status.revision and status.revision.name != name:
        yield f"{status.revision.name} {tense.is_} renamed to {name}."
    if status.state is State.ARCHIVED:
        yield f"The skill {tense.is_} taken out of the archive."
    if undone := change.undoes:
        numbers = ", ".join(map(str, sorted(undone)))
        yield f"Versions {numbers} {tense.are} undone." if undone[1:] else f"Version {numbers} {tense.is_} undone."
    for number in change.revives:
        yield f"Edits of version {number}, whose pilot was stopped, {tense.are} brought back."
    outdated = [other for other in _other_waiting(gate) if other.base_version == status.number and not other.release]
    # The reviewers of a collection that the skill would enter may not know of its other changes.
    if outdated and not change.entering_id:
        yield f"{_others_are(len(outdated), tense)} in need of a rebase."


def _describe_release(gate: Gate, tense: Tense) -> Iterator[str]:
    label = gate.change.label
    if label is None:
        return
    released = f"{gate.change.revision.name} {label.name} {tense.is_} released"
    if label.status == Release.Status.WITHDRAWN:
        yield f"{released} as withdrawn, so no agent {tense.receives} its content under any name."
    elif label.status == Release.Status.YANKED:
        yield f"{released} as yanked, so only an exact pin {tense.receives} it. What is live stays."
    elif gate.is_release_only:
        yield f"{released} to those who pin it. What is live stays."
    else:
        yield f"{released}."


def _describe_placement(gate: Gate, names: Mapping[int, str], tense: Tense) -> Iterator[str]:
    placement, subject = gate.change.placement, f"{gate.change.revision.name} {tense.is_}"
    if not placement:
        return

    def name_of(pk: int) -> str:
        return names.get(pk, "another collection")

    if new_home := placement["move_to"]:
        places = f"from {name_of(gate.skill_status.skill.home_id)} to {name_of(new_home)}"
        yield f"{subject} moved {places}, whose members read, edit and approve it from then on."
    for pk in placement["link"]:
        yield f"{subject} linked into {name_of(pk)}, so that its readers receive the live version."
    for pk in placement["unlink"]:
        yield f"{subject} unlinked from {name_of(pk)}, so that its readers no longer receive it there."
