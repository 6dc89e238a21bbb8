"""Reopens a lesson when the version that addressed it is rolled back or withdrawn, or its pilot is stopped.

The lesson keeps its `addressed_in`, so that it is marked addressed again if that version comes back.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple
from uuid import UUID

from django.db.models import F, QuerySet

from apps.core.actor import SYSTEM
from apps.core.errors import Conflict
from apps.core.events import recorded
from apps.core.models import Event
from apps.core.prepared import prepared
from apps.evolution.lessons.actions import set_state
from apps.evolution.models import Basis, Drafting, Lesson
from apps.evolution.topics import LessonTopic
from apps.publishing import events as publishing
from apps.publishing.actions import lock_skill
from apps.publishing.models import Pilot, Publication, Version

_VERSION_EVENTS = {
    publishing.SKILL_PUBLISHED.kind,
    publishing.PILOT_STARTED.kind,
    publishing.PILOT_STOPPED.kind,
    publishing.SKILL_ROLLED_BACK.kind,
    publishing.SKILL_WITHDRAWN.kind,
    publishing.SKILL_REINSTATED.kind,
    publishing.SKILL_ARCHIVED.kind,
    publishing.SKILL_UNARCHIVED.kind,
    publishing.REVISION_WITHDRAWN.kind,
    publishing.REVISION_REINSTATED.kind,
}


class _VersionContent(NamedTuple):
    digest: str
    withdrawal: str | None
    is_stopped_pilot: bool


class _Correction(NamedTuple):
    lesson: Lesson
    skill_id: UUID  # The skill whose version addressed the lesson.
    state: Lesson.State
    reason: str


def mark_addressed(lesson: Lesson, skill_name: str, number: int) -> None:
    set_state(SYSTEM, lesson, Lesson.State.ADDRESSED, _addressed_reason(skill_name, number), number)


@prepared
def _draftings_for(skill_ids: list[UUID]) -> QuerySet[Drafting, tuple[UUID]]:
    return Drafting.objects.filter(change__skill_id__in=skill_ids).values_list("pk")


def correct_lessons_on_events(events: Sequence[Event], **signal: Any) -> None:
    skill_ids = list({event.skill_id for event in events if event.skill_id and event.kind in _VERSION_EVENTS})
    if skill_ids and _draftings_for(skill_ids):
        correct_lessons(skill_ids)


def correct_lessons(skill_ids: Collection[UUID] | None = None) -> None:
    """Correct the lessons that these skills addressed. None means all, in case a process died after its commit."""
    # These link each lesson to the proposal that became its `addressed_in` version.
    bases = Basis.objects.filter(
        drafting__state=Drafting.State.APPROVED,
        drafting__change__skill__versions__change_id=F("drafting__change_id"),
        drafting__change__skill__versions__number=F("lesson__addressed_in"),
    )
    if skill_ids is not None:
        bases = bases.filter(drafting__change__skill__in=skill_ids)
    for correction in _corrections(bases):
        with suppress(Conflict), recorded():  # The lesson's collection may have been deleted.
            lock_skill(SYSTEM, correction.skill_id)
            LessonTopic.of(correction.lesson).lock()
            for lesson, _, state, reason in _corrections(bases.filter(lesson=correction.lesson)):
                set_state(SYSTEM, lesson, state, reason, lesson.addressed_in)


def is_taken_back(approved: Drafting) -> bool:
    """Return whether agents no longer receive what this proposal changed."""
    assert approved.change is not None
    version = approved.change.skill.versions.get(change_id=approved.change_id, rolled_back_to=None)
    publication, history = version.skill.publication, _histories(version.skill.versions.all())[version.skill_id]
    return bool(publication.withdrawn_at or publication.archived_at) or not _is_in_effect(history, version.number)


def _corrections(bases: QuerySet[Basis]) -> list[_Correction]:
    # A collection's lesson may have led to several new skills, of which the last counts.
    skill_of = dict(bases.order_by("pk").values_list("lesson_id", "drafting__change__skill"))
    skills = bases.values("drafting__change__skill")
    publications = Publication.objects.filter(pk__in=skills).select_related("skill").in_bulk()
    history = _histories(Version.objects.filter(skill__in=skills))

    corrections = []
    for lesson in Lesson.objects.filter(pk__in=bases.values("lesson")).select_related("skill__home", "collection"):
        publication, number = publications.get(skill_of.get(lesson.pk)), lesson.addressed_in
        if publication is None or number is None:
            continue  # It changed between these queries. The event for that change will bring us here again.
        name = publication.skill.name
        # An archived skill's own lessons need no attention, but the task that it covered is uncovered again.
        is_gone = publication.withdrawn_at or (publication.archived_at and lesson.collection_id)
        if not is_gone and _is_in_effect(history[publication.pk], number):
            state, reason = Lesson.State.ADDRESSED, _addressed_reason(name, number)
        else:
            state, reason = Lesson.State.OPEN, f"Version {number} of {name} addressed it, and was taken back."
        if lesson.state != state:
            corrections.append(_Correction(lesson, publication.pk, state, reason))
    return corrections


def _histories(versions: QuerySet[Version]) -> defaultdict[UUID, list[_VersionContent]]:
    histories: defaultdict[UUID, list[_VersionContent]] = defaultdict(list)
    rows = versions.order_by("number").values_list("skill", "revision", "revision__withdrawal", "pilot__state")
    for skill_id, digest, withdrawal, pilot_state in rows:
        histories[skill_id].append(_VersionContent(digest, withdrawal, pilot_state == Pilot.State.STOPPED))
    return histories


def _is_in_effect(history: Sequence[_VersionContent], number: int) -> bool:
    """Return whether the latest version descends from version `number`, unless that whole line is withdrawn."""
    is_served = False
    for content in _ancestry([content for content in history if not content.is_stopped_pilot]):
        is_served = is_served or content.withdrawal is None
        if content.digest == history[number - 1].digest:
            return is_served
    return False


def _ancestry(history: Sequence[_VersionContent]) -> Iterable[_VersionContent]:
    """Yield the latest version and its ancestors. A rollback or a restore skips the versions that it undid."""
    first_with = {content.digest: index for index, content in reversed(list(enumerate(history)))}
    index = len(history) - 1
    while index >= 0:
        yield history[index]
        index = first_with[history[index].digest] - 1


def _addressed_reason(skill_name: str, number: int) -> str:
    return f"Addressed in version {number} of {skill_name}."
