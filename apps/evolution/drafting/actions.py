"""Requests, queues and finishes draftings. The worker runs them, in `jobs`."""

from collections.abc import Sequence
from datetime import timedelta
from typing import Any

from django.contrib.auth.hashers import make_password
from django.db.models import Q, QuerySet
from django.utils import timezone

from apps.access.models import Collection
from apps.accounts.models import User
from apps.authoring.actions import Provenance
from apps.authoring.models import MODEL_ORIGIN, Change, Participant
from apps.core.actor import SYSTEM, Actor, Scope
from apps.core.errors import Conflict, Invalid
from apps.core.events import recorded
from apps.core.jobs import enqueue_job
from apps.core.scrub import QuoteEraser
from apps.evals.model_access import model_refusal
from apps.evolution.drafting import building
from apps.evolution.events import BY_DRAFTING_STATE, DRAFTING_REQUESTED
from apps.evolution.lessons.evidence import unread_feedback
from apps.evolution.models import Basis, Citation, Drafting, Lesson
from apps.evolution.topics import LessonTopic, get_skill_topic, require_topic_editor
from apps.publishing.managed import refuse_managed_elsewhere
from apps.publishing.status import STATUS_RELATIONS, SkillStatus, State
from apps.versioning.models import Revision, Skill
from apps.versioning.storage import revision_files

MODEL_USERNAME = "the model"  # No other account's name can hold a space.
MODEL_WRITTEN = Provenance(origin=MODEL_ORIGIN, needs_person=True)
STALE = "STALE_BASE"
DRAFT_JOB = "draft"
MERGE_EFFECTS = (
    "Both skills are sent to the model, and its draft waits for review as a change to the one that is kept. "
    "Once that is live, archiving the other is proposed as a change of its own."
)
_FIRST_RETRY = timedelta(minutes=1)
_MAX_RETRY_DELAY = timedelta(hours=1)
_PURGED_NOTICE = "Erased, because it was drafted from a file that an admin purged."


def get_model_actor(home: Collection) -> Actor:
    """Return the author of proposals: an inactive account with no grants, acting only to propose in `home`.

    Since the model is the author, the person who merely asked for a proposal may approve it.
    """
    defaults = {"is_service": True, "is_active": False, "password": make_password(None)}
    user, _ = User.objects.get_or_create(username=MODEL_USERNAME, defaults=defaults)
    return Actor(
        user.pk,
        user.username,
        "worker",
        is_admin=True,
        is_service=True,
        scopes=frozenset({Scope.WRITE}),
        collection_ids=frozenset({home.pk}),
    )


def credit_writers(change: Change, lessons: Sequence[Lesson]) -> None:
    """Mark the lessons' writers as contributors, who cannot approve unless the policy allows self-approval."""
    ids = {writer.pk for lesson in lessons for writer in lesson.writers.all()}
    ids |= {lesson.only_source_id for lesson in lessons if lesson.only_source_id}
    Participant.objects.bulk_create(Participant(change=change, user_id=pk, contributed=True) for pk in sorted(ids))


def require_ready(drafting: Drafting) -> list[Revision]:
    """Raise unless the model may be asked. Return the live revisions to draft from, a merge's kept skill first."""
    topic = LessonTopic.of(drafting)
    if refusal := model_refusal(topic.home):
        raise refusal
    if drafting.kind != Drafting.Kind.LESSONS:  # The model is nobody's manager, so its draft could not be proposed.
        refuse_managed_elsewhere(SYSTEM, topic.home)
    revisions = live_revisions(drafting)
    if drafting.kind in (Drafting.Kind.PATCH, Drafting.Kind.NEW_SKILL) and not open_lessons(topic).exists():
        raise Conflict(f"{topic.name} has no open lesson to draft from.", "NO_OPEN_LESSONS")
    if drafting.kind in (Drafting.Kind.PATCH, Drafting.Kind.MERGE):
        if plugin := next((revision for revision in revisions if revision.is_plugin), None):
            raise Conflict(f"{plugin.name} is a plugin, and a model patches or merges only skills.", "NOT_A_SKILL")
        trees = [revision_files(revision) for revision in revisions]
        for files in trees:
            building.require_editable(files)
            building.read_suite_text(files)
        if drafting.kind == Drafting.Kind.MERGE:
            building.require_mergeable(*trees)
    return revisions


def live_revisions(drafting: Drafting) -> list[Revision]:
    """Return the revisions to draft from. Raise if a skill is not live, so that it is never sent to the model."""
    revisions = []
    for skill_id in filter(None, (drafting.skill_id, drafting.absorbed_id)):
        status = SkillStatus(Skill.objects.select_related(*STATUS_RELATIONS).get(pk=skill_id))
        if status.skill.home_id != drafting.home.pk:
            raise Invalid(f"The home of {status.skill.name} is not {drafting.home.name}.")
        if status.state is not State.LIVE or status.revision is None:
            raise Conflict(f"{status.skill.name} is {status.state}, so nothing is drafted from it.", "NOT_LIVE")
        revisions.append(status.revision)
    return revisions


def require_unchanged(drafting: Drafting, revisions: Sequence[Revision]) -> None:
    """Call this before each request, and under the lock after the last, so that no purged text is stored."""
    if live_revisions(drafting) != list(revisions):
        raise Conflict("A new version went live while the model was drafting.", STALE)


def open_lessons(topic: LessonTopic) -> QuerySet[Lesson]:
    return Lesson.objects.filter(**topic.columns, state=Lesson.State.OPEN)


def request_lessons(*, actor: Actor, name: str) -> Drafting:
    """Ask the model for lessons from the skill's feedback that it has not read yet."""
    return start_drafting(actor, get_skill_topic(actor, name), Drafting.Kind.LESSONS)


def request_proposal(*, actor: Actor, topic: LessonTopic) -> Drafting:
    """Ask the model for a patch from a skill's open lessons, or for a new skill from a collection's."""
    require_topic_editor(actor, topic)
    actor.require(Scope.WRITE)
    return start_drafting(actor, topic, Drafting.Kind.PATCH if topic.skill else Drafting.Kind.NEW_SKILL)


def request_merge(*, actor: Actor, name: str, absorbs: str) -> Drafting:
    topic, other = get_skill_topic(actor, name), get_skill_topic(actor, absorbs)
    actor.require(Scope.WRITE)
    if topic == other:
        raise Invalid("A skill cannot be merged with itself.")
    if topic.home != other.home:
        raise Invalid("Only skills with the same home can be merged.")
    return start_drafting(actor, topic, Drafting.Kind.MERGE, other)


# The functions below check no rights. The actions above and the schedule call them.


@recorded()
def start_drafting(
    actor: Actor, topic: LessonTopic, kind: Drafting.Kind, absorbed: LessonTopic | None = None
) -> Drafting:
    """Queue a drafting. If the same one is under way, return that, and retry it now if it was delayed."""
    lock_topics(topic, absorbed)
    other = absorbed.skill if absorbed else None
    drafting = Drafting(**topic.columns, kind=kind, absorbed=other, asked_by_id=actor.user_id)
    require_ready(drafting)
    if present := _competing_draftings(drafting).first():
        is_same = (present.kind, present.skill, present.absorbed) == (kind, drafting.skill, drafting.absorbed)
        if not is_same or present.state == Drafting.State.PROPOSED:
            text = "An earlier proposal is still being drafted, or is waiting for review. Finish that one first."
            raise Conflict(text, "PROPOSAL_WAITING", proposal=str(present.pk))
        drafting = present
    elif kind == Drafting.Kind.LESSONS and not any(rows.exists() for rows in unread_feedback(Q(skill=topic.skill))):
        raise Conflict(f"{topic.name} has no new comment, and no new poor rating with words.", "NO_NEW_FEEDBACK")
    if drafting.job_id is None:
        topic.record(actor, DRAFTING_REQUESTED, drafting=str(drafting.pk), of=kind)
        queue_drafting(drafting)
    return drafting


def lock_topics(*topics: LessonTopic | None) -> None:
    """Lock in a fixed order, so that two merges of the same pair cannot deadlock."""
    for topic in sorted(filter(None, topics), key=lambda topic: str(topic.skill and topic.skill.pk)):
        topic.lock()


def unfinished_draftings() -> QuerySet[Drafting]:
    waits = Q(state=Drafting.State.PROPOSED, change__state__in=Change.WAITING)
    return Drafting.objects.filter(Q(state__in=Drafting.UNDER_WAY) | waits)


def _competing_draftings(drafting: Drafting) -> QuerySet[Drafting]:
    if drafting.kind == Drafting.Kind.LESSONS:
        return unfinished_draftings().filter(skill=drafting.skill, kind=drafting.kind)
    skills = list(filter(None, (drafting.skill, drafting.absorbed)))
    same = Q(skill__in=skills) | Q(absorbed__in=skills) if skills else Q(collection=drafting.collection)
    return unfinished_draftings().filter(same).exclude(kind=Drafting.Kind.LESSONS)


def queue_drafting(drafting: Drafting) -> None:
    payload = {"drafting": str(drafting.pk)}
    drafting.job_id = enqueue_job(actor=SYSTEM, kind=DRAFT_JOB, payload=payload, collection_id=drafting.home.pk).pk
    drafting.state, drafting.retry_at = Drafting.State.QUEUED, None
    drafting.save()


def finish_drafting(drafting: Drafting, state: Drafting.State, message: str = "", error_code: str = "") -> None:
    drafting.state, drafting.message, drafting.error_code, drafting.job_id = state, message, error_code, None
    drafting.retry_at = None
    if state == Drafting.State.DELAYED:
        schedule_retry(drafting)
    drafting.save()
    LessonTopic.of(drafting).record(SYSTEM, BY_DRAFTING_STATE[state], drafting=str(drafting.pk), of=drafting.kind)


def schedule_retry(drafting: Drafting) -> None:
    drafting.retry_at = timezone.now() + min(_FIRST_RETRY * 4 ** min(drafting.tries, 5), _MAX_RETRY_DELAY)
    drafting.tries += 1


def erase_purged_drafts(digests: Sequence[str], skills: Sequence[Skill], quotes: QuoteEraser, **signal: Any) -> None:
    """Erase the lessons and proposals in which the model may have quoted a purged file."""
    lessons = Lesson.objects.filter(drafted_from__in=digests)
    derived = Drafting.objects.filter(
        Q(drafted_from__in=digests) | Q(change__revision__in=digests) | Q(bases__lesson__in=lessons)
    )
    Drafting.objects.filter(pk__in=list(derived.values_list("pk", flat=True))).update(summary=_PURGED_NOTICE, idea="")
    Basis.objects.filter(lesson__in=lessons).update(text=_PURGED_NOTICE)
    lessons.filter(state=Lesson.State.OPEN).update(state=Lesson.State.DISMISSED)
    lessons.update(text=_PURGED_NOTICE)
    quotes.erase_in(Lesson.objects.filter(skill__in=skills), "text", "reason")
    quotes.erase_in(Basis.objects.filter(lesson__skill__in=skills), "text")
    quotes.erase_in(Drafting.objects.filter(skill__in=skills), "message")
    near = Q(lesson__skill__in=skills) | Q(lesson__collection__in=[skill.home_id for skill in skills])
    quotes.erase_in(Citation.objects.filter(near), "text")
