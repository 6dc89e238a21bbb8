"""Asks a model, on the worker, for lessons or a proposal. Only the prompt for lessons holds raw feedback."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from django.db.models import Count, Q, QuerySet

from apps.authoring.actions.propose import Proposal, propose
from apps.authoring.actions.skills import lock_or_create_skill
from apps.authoring.edits import Candidate
from apps.authoring.models import Change
from apps.core.actor import SYSTEM
from apps.core.errors import Conflict, Refusal
from apps.core.events import recorded
from apps.core.jobs import JobRun
from apps.core.scrub import scrub
from apps.evals.model_access import neighbours_of, open_model
from apps.evolution.drafting import actions, building, prompts
from apps.evolution.drafting.building import BuiltSkill
from apps.evolution.drafting.searching import search_for_patch, split_of
from apps.evolution.events import LESSON_DRAFTED
from apps.evolution.lessons import evidence
from apps.evolution.lessons.actions import clean_lesson_text, is_reworded, known_lessons, record_repeat
from apps.evolution.models import Basis, Citation, Drafting, Lesson
from apps.evolution.topics import LessonTopic
from apps.feedback.models import NOBODY, Comment
from apps.publishing.actions import lock_skill
from apps.publishing.models import Publication
from apps.publishing.status import State
from apps.versioning.models import Revision
from apps.versioning.names import find_skill_by_name
from apps.versioning.storage import revision_bodies, revision_files
from skillnote.evals.errors import CutOff, Filtered, Malformed, ModelError, Outage, OverBudget
from skillnote.evals.improve import SearchResult
from skillnote.evals.model import Model
from skillnote.evals.patching import editable_texts, is_hostile
from skillnote.evals.prompting import Answer, UnusableAnswer, ask_model
from skillnote.evals.revising import Lessons

_FEEDBACK_PER_REQUEST = 40
_MAX_KNOWN_LESSONS = 40
_MAX_FEEDBACK_CHARS = 1500
_MAX_BODY_CHARS = 20_000
Kind = Drafting.Kind
_PROMPTS = {Kind.PATCH: prompts.PATCH, Kind.MERGE: prompts.MERGE, Kind.NEW_SKILL: prompts.NEW_SKILL}
_MAX_LESSONS = 20
_MAX_TURNED_DOWN = 10
_MAX_IDEA_CHARS = 6000
_ALWAYS_RETRIED = (Outage.code, OverBudget.code)
_RETRIED = (ModelError.code, Malformed.code, CutOff.code, Filtered.code, UnusableAnswer.code, actions.STALE)
_NO_DRAFT = "The model saw no draft that would help."
_MAX_TRIES = 3


@dataclass(frozen=True)
class DraftedLesson:
    text: str
    citations: list[Citation]
    repeats: Lesson | None
    is_covered: bool


def draft_lessons_from_feedback(drafting: Drafting, revision: Revision, model: Model, run: JobRun) -> None:
    topic = LessonTopic.of(drafting)
    unread = evidence.newest_citations(evidence.unread_feedback(Q(skill=topic.skill)), _FEEDBACK_PER_REQUEST)
    feedback = {f"f{n}": item for n, item in enumerate((item for item in unread if not is_hostile(item.text)), 1)}
    drafts = _ask_for_lessons(model, topic, revision, feedback) if feedback else []
    with recorded():
        run.renew()
        topic.lock()
        LessonTopic(topic.home).lock()
        actions.require_unchanged(drafting, [revision])
        comment_ids = {citation.comment_id for citation in unread if citation.comment_id}
        remaining = Comment.objects.select_for_update(no_key=True).filter(pk__in=comment_ids).values_list("pk")
        if len(remaining) < len(comment_ids):
            raise Conflict("A comment was deleted while the model read it.", actions.STALE)
        outcomes = Counter(_save_lesson(drafting, revision, drafted) for drafted in drafts)
        evidence.mark_read(unread)
        outcomes["held back by the scan"] += len(unread) - len(feedback)
        counts = [f"feedback read: {len(feedback)}", *(f"{what}: {count}" for what, count in outcomes.items() if count)]
        actions.finish_drafting(drafting, Drafting.State.DONE, f"{', '.join(counts).capitalize()}.")


def _ask_for_lessons(
    model: Model, topic: LessonTopic, revision: Revision, feedback: dict[str, Citation]
) -> list[DraftedLesson]:
    lessons = known_lessons(topic)[:_MAX_KNOWN_LESSONS] + known_lessons(LessonTopic(topic.home))[:_MAX_KNOWN_LESSONS]
    known = {f"l{n}": lesson for n, lesson in enumerate(lessons, 1)}
    body = revision_bodies([revision])[revision.digest][:_MAX_BODY_CHARS]
    data = {
        "skill": {"name": revision.name, "description": revision.description, "body": body},
        "other_skills": topic.names_of_others(),
        "known_lessons": [{"id": key, "text": lesson.text} for key, lesson in known.items()],
        "feedback": [
            {"id": key, "kind": item.kind, "stars": item.stars, "text": item.text[:_MAX_FEEDBACK_CHARS]}
            for key, item in feedback.items()
        ],
    }
    return ask_model(model, prompts.LESSONS, data, partial(_parse_lessons, feedback, known))


def _parse_lessons(feedback: dict[str, Citation], known: dict[str, Lesson], answer: Answer) -> list[DraftedLesson]:
    drafts = []
    for number, item in enumerate(answer["lessons"], 1):
        if not item["text"].strip():
            raise UnusableAnswer(f"Lesson {number} is blank.")
        if not set(item["cites"]) <= set(feedback) or (item.get("repeats") and item["repeats"] not in known):
            raise UnusableAnswer(f"Lesson {number} names an id that it was not given.")
        cited = [feedback[key] for key in dict.fromkeys(item["cites"])]
        drafts.append(DraftedLesson(item["text"], cited, known.get(item.get("repeats")), item.get("covered", True)))
    return drafts


def _save_lesson(drafting: Drafting, revision: Revision, drafted: DraftedLesson) -> str:
    """Save a lesson or a repeat, and return which. The model never rewords a lesson or reopens a dismissed one."""
    if is_hostile(drafted.text):
        return "held back by the scan"
    text = clean_lesson_text(drafted.text)
    topic = LessonTopic.of(drafted.repeats) if drafted.repeats else LessonTopic.of(drafting)
    if not (drafted.repeats or drafted.is_covered):
        topic = LessonTopic(topic.home)
    known = known_lessons(topic)
    repeated = next((lesson for lesson in known if lesson == drafted.repeats), None)
    if repeated := repeated or next((lesson for lesson in known if is_reworded(lesson.text, text)), None):
        fixed_in = repeated.addressed_in if repeated.skill_id else None
        is_back = fixed_in is not None and any(citation.version >= fixed_in for citation in drafted.citations)
        record_repeat(SYSTEM, repeated, drafted.citations, reopens=is_back)
        return "repeats"
    sources = {citation.user_id for citation in drafted.citations} - {NOBODY}
    lesson = Lesson.objects.create(
        **topic.columns,
        text=text,
        model=drafting.model,
        drafted_from=revision,
        only_source_id=min(sources) if len(sources) == 1 else None,
    )
    evidence.add_citations(lesson, drafted.citations)
    topic.record(SYSTEM, LESSON_DRAFTED, lesson=str(lesson.pk))
    return "new lessons"


@dataclass(frozen=True)
class ParsedDraft:
    summary: str
    addressed: list[Lesson]
    built: BuiltSkill | None
    account: str = ""  # How it was drafted. It quotes neither the model nor a case.


@dataclass(frozen=True)
class ProposalInput:
    """Everything that one proposal is drafted from."""

    drafting: Drafting
    revisions: list[Revision]
    lessons: dict[str, Lesson]  # Keyed by the id used in the prompt.

    @property
    def topic(self) -> LessonTopic:
        return LessonTopic.of(self.drafting)

    def turned_down(self) -> QuerySet[Drafting]:
        earlier = Drafting.objects.filter(**self.topic.columns, kind=self.drafting.kind)
        return earlier.filter(state__in=Drafting.TURNED_DOWN).exclude(idea="").order_by("-created_at")

    def known(self) -> Lessons:
        """Reviewers' reasons are left out, so that no draft is fitted to them."""
        return Lessons(
            texts={key: lesson.text for key, lesson in self.lessons.items()},
            trusted=[lesson.text for lesson in self.lessons.values() if lesson.writers.all()],
            turned_down=[{"summary": old.summary, "text": old.idea} for old in self.turned_down()[:_MAX_TURNED_DOWN]],
        )

    def data(self) -> dict[str, Any]:
        """Return the data for a proposal that is drafted in one request. It holds nothing of the suite."""
        data: dict[str, Any] = {"turned_down": self.known().turned_down}
        described = [{"name": item.name, "description": item.description} for item in self.revisions]
        if self.drafting.kind == Kind.MERGE:
            bodies = revision_bodies(self.revisions)
            for side, skill, revision in zip(("kept", "absorbed"), described, self.revisions, strict=True):
                data[side] = {**skill, "body": bodies[revision.digest]}
            return data
        data["lessons"] = [{"id": key, "text": lesson.text} for key, lesson in self.lessons.items()]
        if self.drafting.kind == Kind.NEW_SKILL:
            return {**data, "other_skills": self.topic.names_of_others()}
        return {**data, "skill": described[0], "files": editable_texts(revision_files(self.revisions[0]))}

    def read(self, answer: Answer) -> ParsedDraft:
        draft = answer["draft"]
        named = draft.get("addresses", ()) if draft and self.lessons else ()
        if not set(named) <= set(self.lessons):
            raise UnusableAnswer("addresses names an id that it was not given.")
        addressed = [lesson for key, lesson in self.lessons.items() if key in named or not named]
        return ParsedDraft(scrub(answer["summary"]), addressed, self._build(draft) if draft else None)

    def read_search(self, result: SearchResult) -> ParsedDraft:
        summary = " ".join(dict.fromkeys(draft.summary for draft in result.kept))
        named = {key for draft in result.kept for key in draft.addresses}
        addressed = [lesson for key, lesson in self.lessons.items() if key in named]
        built = BuiltSkill(result.skill.content, result.skill.idea) if result.kept else None
        return ParsedDraft(scrub(summary), addressed, built, result.account)

    def _build(self, answer: Answer) -> BuiltSkill:
        trees = [revision_files(revision) for revision in self.revisions]
        if self.drafting.kind == Kind.MERGE:
            return building.build_merge(trees[0], trees[1], answer)
        trusted = self.known().trusted
        if self.drafting.kind == Kind.PATCH:
            return building.build_patch(trees[0], answer, trusted)
        built = building.build_new_skill(answer, trusted)
        if find_skill_by_name(built.content.name):
            raise UnusableAnswer(f"The name {built.content.name} is taken.")
        return built


def _ask_for_draft(inputs: ProposalInput, neighbours: list[Publication], model: Model) -> ParsedDraft:
    kind = Kind(inputs.drafting.kind)
    split = split_of(inputs.revisions[0]) if kind == Kind.PATCH else None
    if split and not split.shortage:
        return inputs.read_search(search_for_patch(inputs.revisions[0], split, inputs.known(), neighbours, model))
    draft = ask_model(model, _PROMPTS[kind], inputs.data(), inputs.read)
    return replace(draft, account=split.shortage) if split and draft.built else draft


def draft_proposal(
    drafting: Drafting, revisions: list[Revision], neighbours: list[Publication], model: Model, run: JobRun
) -> None:
    topic = LessonTopic.of(drafting)
    most_cited = actions.open_lessons(topic).annotate(weight=Count("citations")).order_by("-weight", "created_at")
    lessons = [] if drafting.kind == Kind.MERGE else list(most_cited.prefetch_related("writers")[:_MAX_LESSONS])
    inputs = ProposalInput(drafting, revisions, {f"l{n}": lesson for n, lesson in enumerate(lessons, 1)})
    draft = _ask_for_draft(inputs, neighbours, model)
    candidate = Candidate(draft.built.content) if draft.built else None
    if candidate:
        candidate.prepare(actions.get_model_actor(drafting.home))
    with recorded():
        run.renew()
        actions.lock_topics(topic, LessonTopic(topic.home, drafting.absorbed) if drafting.absorbed else None)
        actions.require_unchanged(drafting, revisions)
        still_open = set(actions.open_lessons(topic).values_list("pk", "text"))
        if any((lesson.pk, lesson.text) not in still_open for lesson in lessons):
            raise Conflict("A lesson was edited or dismissed while the model was drafting.", actions.STALE)
        drafting.drafted_from.set(revisions)
        drafting.summary, drafting.idea = draft.summary, draft.built.idea[:_MAX_IDEA_CHARS] if draft.built else ""
        reason = _duplicate_reason(inputs, candidate) if candidate else ""
        if candidate and not reason:
            drafting.change, drafting.tries = _propose(drafting, candidate), 0
            # Every lesson in the prompt could have steered the draft, whichever the model says that it addresses.
            actions.credit_writers(drafting.change, lessons)
        # Without a change, all the lessons count as tried. Otherwise the schedule would keep asking about them.
        tried = draft.addressed if drafting.change else lessons
        Basis.objects.bulk_create(Basis(drafting=drafting, lesson=lesson, text=lesson.text) for lesson in tried)
        if drafting.change:
            actions.finish_drafting(drafting, Drafting.State.PROPOSED, draft.account)
        else:
            actions.finish_drafting(drafting, Drafting.State.DONE, reason or draft.account or _NO_DRAFT)


def _duplicate_reason(inputs: ProposalInput, candidate: Candidate) -> str:
    for earlier in inputs.turned_down():
        if is_reworded(earlier.idea, inputs.drafting.idea):
            fate = earlier.get_state_display().lower()
            return f"It repeats the proposal of {earlier.created_at:%Y-%m-%d}, which was {fate}."
    changes = Change.objects.filter(skill=inputs.drafting.skill, revision_id=candidate.digest)
    same = changes.exclude(state="closed").first()
    return f"A change with exactly this content is {same.state} already." if same else ""


def _propose(drafting: Drafting, candidate: Candidate) -> Change:
    """Propose the change. Agents can read its note, so the note quotes neither the model nor a lesson."""
    actor = actions.get_model_actor(drafting.home)
    if drafting.skill_id:
        status = lock_skill(actor, drafting.skill_id)
    else:
        status = lock_or_create_skill(actor, candidate.content.name, drafting.home)
        if status.state is not State.UNPUBLISHED or status.skill.changes.exists():
            raise Conflict("The new skill's name was taken while the model was drafting.", actions.STALE)
    kind = drafting.get_kind_display().lower()
    what = f"A merge of {drafting.absorbed} into this skill" if drafting.absorbed else f"A {kind}"
    note = f"{what}, written by the model {drafting.model}."
    proposal = Proposal(candidate, note=note, provenance=actions.MODEL_WRITTEN)
    change = propose(actor=actor, skill_status=status, proposal=proposal).change
    assert change is not None  # A draft adds a case or scores better, so it differs from what is live.
    return change


def run_drafting_job(run: JobRun) -> None:
    """Make one attempt. An error is shown and may be retried; it never counts as turning the idea down."""
    queued = Drafting.objects.filter(pk=run.job.payload["drafting"], job_id=run.job.pk)
    drafting = queued.select_related("skill__home", "collection", "absorbed").first()
    if drafting is None:
        return
    try:
        revisions = actions.require_ready(drafting)
        # A search runs the suite's triggers, which show the model these skills' descriptions.
        neighbours = list(neighbours_of(drafting.skill)) if drafting.skill and drafting.kind == Kind.PATCH else []
        homes = [drafting.home, *(neighbour.skill.home for neighbour in neighbours)]

        def require_wanted() -> None:
            run.check()
            actions.require_unchanged(drafting, revisions)

        with open_model(homes, require_wanted) as model:
            drafting.model = model.config.name
            if drafting.kind == Kind.LESSONS:
                draft_lessons_from_feedback(drafting, revisions[0], model, run)
            else:
                draft_proposal(drafting, revisions, neighbours, model, run)
    except (ModelError, Refusal) as error:
        is_retried = error.code in _ALWAYS_RETRIED or (error.code in _RETRIED and drafting.tries + 1 < _MAX_TRIES)
        state = Drafting.State.DELAYED if is_retried else Drafting.State.FAILED
        with recorded():
            run.renew()
            actions.finish_drafting(queued.get(), state, error.message, error.code)
