"""Starts draftings automatically. Beat calls this often; each topic's last drafting decides when it is due again."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import timedelta
from itertools import islice

from django.conf import settings
from django.db.models import Count, Exists, F, OuterRef, Q, QuerySet
from django.utils import timezone

from apps.access.models import Collection
from apps.core.actor import OPERATOR, SYSTEM
from apps.core.errors import Conflict, Refusal
from apps.core.events import recorded
from apps.core.jobs import UNFINISHED_STATES
from apps.core.models import Job
from apps.evals.model_access import collections_allowing_model
from apps.evolution.drafting.actions import finish_drafting, queue_drafting, start_drafting, unfinished_draftings
from apps.evolution.lessons import evidence
from apps.evolution.models import Basis, Drafting, Lesson
from apps.evolution.topics import LessonTopic, in_collections
from apps.publishing.selectors import deliverable
from apps.search.engine import overlaps
from apps.search.similarity import SAME_CONTENT
from apps.versioning.models import Skill

Kind = Drafting.Kind

_MAX_AT_ONCE = 5
_MIN_CITATIONS = 2  # One remark is too little evidence for an automatic proposal.
_LESSON_DRAFTING_RETENTION = timedelta(days=30)


def start_due_draftings() -> None:
    """Start what is due. Queued and delayed draftings count towards the limit, so an outage builds no backlog."""
    under_way = Drafting.objects.filter(state__in=Drafting.UNDER_WAY).count()
    for _ in islice(_start_each(), max(_MAX_AT_ONCE - under_way, 0)):
        pass


def _start_each() -> Iterator[Drafting]:
    homes = collections_allowing_model()
    for source, interval in ((_lessons_due, settings.LESSON_INTERVAL), (_proposals_due, settings.PROPOSAL_INTERVAL)):
        recent = Drafting.objects.filter(created_at__gt=timezone.now() - timedelta(seconds=interval))
        for topic, kind, absorbed in source(homes, recent) if interval else ():
            with suppress(Refusal):  # A person who asks for the same drafting is shown the reason.
                yield start_drafting(SYSTEM, topic, kind, absorbed)


DueDraftings = Iterator[tuple[LessonTopic, Drafting.Kind, LessonTopic | None]]


def _lessons_due(homes: QuerySet[Collection], recent: QuerySet[Drafting]) -> DueDraftings:
    busy = (recent | unfinished_draftings()).filter(kind=Kind.LESSONS).values("skill_id")
    ratings, comments = evidence.unread_feedback(Q(skill__home__in=homes))
    has_news = Q(pk__in=ratings.values("skill_id")) | Q(pk__in=comments.values("skill_id"))
    live = Skill.objects.filter(has_news, pk__in=deliverable(OPERATOR).order_by().values("skill_id"))
    for skill in live.exclude(pk__in=busy).select_related("home"):
        yield LessonTopic(skill.home, skill), Kind.LESSONS, None


def _proposals_due(homes: QuerySet[Collection], recent: QuerySet[Drafting]) -> DueDraftings:
    homes = homes.filter(managed_by=None)
    busy = (recent | unfinished_draftings()).exclude(kind=Kind.LESSONS).select_related("skill__home", "collection")
    busy_topics = {LessonTopic.of(drafting) for drafting in busy}
    for topic in dict.fromkeys(map(LessonTopic.of, _untried_lessons(homes))):
        if topic not in busy_topics:
            yield topic, Kind.PATCH if topic.skill else Kind.NEW_SKILL, None
    merging = Drafting.objects.filter(pk__in=busy.values("pk"), kind=Kind.MERGE).values("skill__home")
    for pair in _untried_pairs(homes.exclude(pk__in=merging)):
        kept, absorbed = sorted(pair, key=lambda skill: skill.created_at)
        if not merging.filter(skill__home=kept.home).exists():  # One merge at a time in a collection.
            yield LessonTopic(kept.home, kept), Kind.MERGE, LessonTopic(absorbed.home, absorbed)


def _untried_lessons(homes: QuerySet[Collection]) -> QuerySet[Lesson]:
    """Return open lessons with no proposal yet. Rewording a lesson, or reopening an addressed one, renews it."""
    tried = Basis.objects.filter(lesson=OuterRef("pk"), text=OuterRef("text"))
    tried = tried.exclude(drafting__state=Drafting.State.APPROVED)
    lessons = Lesson.objects.filter(in_collections(homes), ~Exists(tried), state=Lesson.State.OPEN)
    lessons = lessons.annotate(weight=Count("citations")).filter(Q(model="") | Q(weight__gte=_MIN_CITATIONS))
    return lessons.select_related("skill__home", "collection").order_by("-weight", "created_at")


def _untried_pairs(homes: QuerySet[Collection]) -> list[tuple[Skill, Skill]]:
    """Return pairs with similar content. Similar descriptions are not enough, since both skills may be needed."""
    first, second = OuterRef("first"), OuterRef("second")
    tried = Drafting.objects.filter(Q(skill=first, absorbed=second) | Q(skill=second, absorbed=first))
    pairs = overlaps(OPERATOR).filter(first__home__in=homes, first__home=F("second__home"))
    pairs = pairs.filter(first_plugin_skill="", second_plugin_skill="")  # A merge would archive a whole plugin.
    pairs = pairs.filter(~Exists(tried.exclude(state=Drafting.State.FAILED)), of_content__gte=SAME_CONTENT)
    return [(pair.first, pair.second) for pair in pairs.select_related("first__home", "second__home")[:50]]


def retry_due_draftings() -> None:
    working = Job.objects.filter(pk=OuterRef("job_id"), state__in=UNFINISHED_STATES)
    lost = Q(~Exists(working), state=Drafting.State.QUEUED)
    due = Drafting.objects.filter(lost | Q(state=Drafting.State.DELAYED, retry_at__lte=timezone.now()))
    for listed in due.select_related("skill__home", "collection"):
        with recorded():
            with suppress(Conflict):  # Its collection was deleted. The job will then fail it for good.
                LessonTopic.of(listed).lock()
            drafting = due.filter(pk=listed.pk).first()
            if drafting and drafting.state == Drafting.State.DELAYED:
                queue_drafting(drafting)
            elif drafting:
                message = "The job failed; the server's log has the cause."
                finish_drafting(drafting, Drafting.State.FAILED, message, "JOB_FAILED")


def delete_old_lesson_draftings() -> None:
    Drafting.objects.filter(kind=Kind.LESSONS, updated_at__lt=timezone.now() - _LESSON_DRAFTING_RETENTION).delete()
    evidence.delete_old_read_marks()
