"""Records uses, suggestions, ratings and comments, and deletes old reports.

Feedback changes nothing that a worker may have cached, so only moderation records an event.
"""

import json
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Any
from uuid import NAMESPACE_OID, UUID, uuid4, uuid5

from django.conf import settings
from django.db import transaction
from django.db.models import Q
from django.utils import timezone

from apps.access.models import Role
from apps.access.selectors import collections_for
from apps.accounts.models import Token
from apps.core.actor import Actor, Scope
from apps.core.errors import Forbidden, Invalid, NotFound
from apps.core.events import recorded
from apps.core.scrub import QuoteEraser, clean_and_scrub, scrub_json
from apps.core.selectors import site_settings
from apps.feedback.events import COMMENT_REMOVED
from apps.feedback.models import Comment, DailyRating, Delivery, Invoker, Outcome, Rating, Receipt, Task, Use
from apps.feedback.reports import (
    FeedbackReport,
    FeedbackTarget,
    RatingReport,
    SuggestionReport,
    UseReport,
    find_reported_skill,
)
from apps.feedback.selectors.comments import get_comment, get_own_comment
from apps.feedback.signals import rated
from apps.feedback.totals import add_to_suggestion_totals, count_all_uses
from apps.feedback.upserts import add_up, insert_new
from apps.publishing.selectors import get_skill_status, require_home_role
from apps.versioning.models import Skill

_MAX_SUMMARY = 1000
_MAX_DETAIL_BYTES = 16384
MAX_OUTCOME = 2000
BROWSER_AGENT = "browser"
_DAILY_KEY = ("skill_id", "plugin_skill", "version", "day", "user_id", "agent", "by_person", "stars")
MAX_COMMENT = 10000
_DELETE_BATCH = 5000


@dataclass(frozen=True)
class RecordedReport:
    """The skill and version that a report was filed under."""

    name: str
    version: int


def record_use(*, actor: Actor, report: UseReport) -> RecordedReport | None:
    """Store a use before returning. Return None if the skill is unknown, or the actor cannot see it."""
    (result,) = record_uses(actor=actor, reports=[report])
    if isinstance(result, Invalid):
        raise result
    return result


def record_uses(*, actor: Actor, reports: Iterable[UseReport]) -> list[RecordedReport | Invalid | None]:
    """Return a result for each report, so that one bad report does not block the rest of an offline batch."""
    actor.require(Scope.FEEDBACK)
    results: list[RecordedReport | Invalid | None] = []
    rows = []
    for report in reports:
        try:
            if skill := find_reported_skill(actor, report.skill, report.plugin_skill):
                version = skill.version_used(actor, report.version)
                rows.append(use_row(skill, version, actor.require_user(), report))
            results.append(RecordedReport(skill.name, version) if skill else None)
        except Invalid as refusal:
            results.append(refusal)
    store_uses(rows)
    return results


def use_row(skill: FeedbackTarget, version: int, user_id: int, report: UseReport) -> dict[str, Any]:
    for name, value, choices in (("invoked_by", report.invoked_by, Invoker), ("outcome", report.outcome, Outcome)):
        if value and value not in choices:
            raise Invalid(f"{name} must be one of {', '.join(choices.values)}.")
    return {
        "key": skill.key("use", user_id, report.id) if report.id else None,
        "skill_id": skill.id,
        "plugin_skill": skill.plugin_skill,
        "version": version,
        "user_id": user_id,
        "agent": report.clean_agent(),
        "session_id": clean_and_scrub(report.session_id, "session id", 256),
        "session_name": clean_and_scrub(report.session_name, "session name", 256),
        "invoked_by": report.invoked_by,
        "outcome": report.outcome,
        "suggested": report.suggested,
        "at": report.clean_time(),
        "is_counted": False,
    }


def store_uses(rows: Sequence[Mapping[str, Any]]) -> int:
    if len(rows) < 2:
        return sum(insert_new(Use, list(row), [list(row.values())]) for row in rows)
    # Insert in a fixed order, so that two copies of a batch cannot deadlock on each other's keys.
    ordered = sorted(rows, key=lambda row: row["key"].int if row["key"] else 0)
    with transaction.atomic():
        return insert_new(Use, list(rows[0]), (list(row.values()) for row in ordered))


def record_suggestions(*, actor: Actor, reports: Iterable[SuggestionReport]) -> list[RecordedReport | Invalid | None]:
    """Count each report once, and return a result for each, as `record_uses` does."""
    actor.require(Scope.FEEDBACK)
    results: list[RecordedReport | Invalid | None] = []
    versions_by_key = {}
    for report in reports:
        try:
            if skill := find_reported_skill(actor, report.skill, report.plugin_skill):
                version = skill.version_used(actor, report.version)
                key = skill.key("suggestion", actor.require_user(), report.id)
                versions_by_key[key] = (skill.id, skill.plugin_skill, version)
            results.append(RecordedReport(skill.name, version) if skill else None)
        except Invalid as refusal:
            results.append(refusal)
    with transaction.atomic():
        add_to_suggestion_totals("suggested", versions_by_key)
    return results


def record_task(
    *, actor: Actor, report: UseReport, skills: Sequence[str | UUID], summary: str, details: Mapping[str, Any]
) -> Task:
    """Store a task, and a use of each of `skills`. An unknown name is skipped, but an unknown id is refused."""
    actor.require(Scope.FEEDBACK)
    user_id = actor.require_user()
    if len(summary.strip()) > _MAX_SUMMARY:
        raise Invalid(f"The task summary is longer than {_MAX_SUMMARY:,} characters.", "TASK_SUMMARY_TOO_LONG")
    try:
        size = len(json.dumps(details, allow_nan=False))
    except ValueError:
        raise Invalid("metadata_json holds a number that is not finite.") from None
    if size > _MAX_DETAIL_BYTES:
        raise Invalid(f"metadata_json is larger than {_MAX_DETAIL_BYTES:,} bytes.")
    collection = details.get("collection_id")
    if collection and not collections_for(actor).filter(names__name=collection.lower()).exists():
        raise Invalid(f"There is no collection named {collection} that you can see.", "UNKNOWN_COLLECTION_ID")
    targets = {}
    for name in skills:
        if skill := find_reported_skill(actor, name):
            targets[skill.name] = skill
        elif isinstance(name, UUID):
            raise Invalid(f"There is no skill with the id {name} that you can see.", "UNKNOWN_SKILL_ID")
    task_id = uuid5(NAMESPACE_OID, ascii((user_id, report.id))) if report.id else uuid4()
    fields = {
        "user_id": user_id,
        "agent": report.clean_agent(),
        "summary": clean_and_scrub(summary, "task summary", _MAX_SUMMARY, required=True),
        "skill_ids": list(dict.fromkeys(str(target.id) for target in targets.values())),
        "details": scrub_json(dict(details)),
        "at": report.clean_time(),
    }
    report = replace(report, id=str(task_id))
    rows = [use_row(target, target.version_used(actor, None), user_id, report) for target in targets.values()]
    with transaction.atomic():
        task, is_new = Task.objects.get_or_create(pk=task_id, defaults=fields)
        if is_new:
            store_uses(rows)
    return task


def record_rating(*, actor: Actor, report: RatingReport) -> RecordedReport | None:
    """Store an agent's rating of its own use of a skill. Return None if the skill is unknown or hidden.

    It replaces an earlier rating from the same session. Its text is dropped unless the site keeps such text.
    """
    actor.require(Scope.FEEDBACK)
    site = site_settings(actor)
    if not site.agents_rate:
        raise Forbidden("An admin has turned off ratings by agents (agents_rate).", "RATINGS_OFF")
    clean_stars(report.stars)
    skill = find_reported_skill(actor, report.skill, report.plugin_skill)
    if skill is None:
        return None
    rating = new_rating(skill, skill.version_used(actor, report.version), actor.require_user(), report)
    if not site.keep_outcome_text:
        rating.outcome = ""
    if report.session_id:
        rating.slot = skill.key("session", rating.user_id, rating.agent, report.session_id)
    with transaction.atomic():
        # A receipt detects a retry. The rating's own row cannot, since a later rating may have replaced it.
        if not report.id or insert_new(Receipt, ["key"], [[skill.key("rating", rating.user_id, report.id)]]):
            _store_rating(rating)
    return RecordedReport(skill.name, rating.version)


def rate_skill(*, actor: Actor, name: str, stars: int, version: int | None = None) -> RecordedReport:
    """Store a person's rating of a version, by default the live one. It replaces their earlier rating of it."""
    actor.require_no_token("rate as a person")
    skill = get_published_skill(actor, name)
    version = skill.version_used(actor, skill.published if version is None else version)
    report = RatingReport(skill=skill.id, agent=BROWSER_AGENT, stars=stars)
    rating = new_rating(skill, version, actor.require_user(), report)
    rating.by_person, rating.slot = True, skill.key("person", rating.user_id, version)
    with transaction.atomic():
        _store_rating(rating)
    return RecordedReport(skill.name, version)


def get_published_skill(actor: Actor, name: str) -> FeedbackTarget:
    known = get_skill_status(actor, name).skill
    skill = find_reported_skill(actor, known.pk)
    if skill is None:
        raise Invalid(f"{known.name} has never been live; comment on its change instead.", "NEVER_PUBLISHED")
    return skill


def clean_stars(stars: int) -> int:
    if type(stars) is not int or not 1 <= stars <= 5:
        raise Invalid("A rating is a whole number from 1 to 5.")
    return stars


def new_rating(skill: FeedbackTarget, version: int, user_id: int, report: RatingReport) -> Rating:
    return Rating(
        skill_id=skill.id,
        plugin_skill=skill.plugin_skill,
        version=version,
        user_id=user_id,
        agent=report.clean_agent(),
        by_person=False,
        stars=clean_stars(report.stars),
        outcome=clean_and_scrub(report.outcome, "outcome", MAX_OUTCOME),
        at=report.clean_time(),
    )


def _store_rating(rating: Rating) -> None:
    replaced = []
    if rating.slot is None:
        rating.save(force_insert=True)
    else:
        fields = {field.attname: getattr(rating, field.attname) for field in Rating._meta.fields}
        earlier, is_first = Rating.objects.select_for_update().get_or_create(slot=rating.slot, defaults=fields)
        if not is_first:
            if earlier.at > rating.at:
                return
            rating.pk, replaced = earlier.pk, [earlier]
            rating.save(force_update=True)
    count_ratings([rating], replaced)
    transaction.on_commit(lambda: rated.send_robust(None, skill_id=rating.skill_id))


def count_ratings(added: Iterable[Rating], removed: Iterable[Rating] = ()) -> None:
    changes = Counter(map(_daily_key, added))
    changes.subtract(map(_daily_key, removed))
    # Write in a fixed order, so that two writers cannot deadlock.
    add_up(DailyRating, _DAILY_KEY, ["ratings"], [(*key, change) for key, change in sorted(changes.items()) if change])


def _daily_key(rating: Rating) -> tuple[Any, ...]:
    return tuple(rating.at.date() if name == "day" else getattr(rating, name) for name in _DAILY_KEY)


@transaction.atomic
def add_comment(
    *,
    actor: Actor,
    name: str,
    body: str,
    kind: str = "",
    stars: int | None = None,
    agent: str = "",
    version: int | None = None,
    task_id: UUID | None = None,
) -> Comment:
    """`kind` marks an agent's comment. `stars` adds a rating too: a person's from a browser, otherwise `agent`'s."""
    actor.require(Scope.FEEDBACK)
    skill, user_id = get_published_skill(actor, name), actor.require_user()
    if kind and kind not in Comment.Kind:
        raise Invalid(f"comment_type must be one of {', '.join(Comment.Kind.values)}.")
    if task_id:
        task = Task.objects.filter(pk=task_id, user_id=user_id).first()
        if task is None:
            raise NotFound("You have reported no usage with that id.", "LINKED_USAGE_NOT_FOUND")
        if str(skill.id) not in task.skill_ids:
            raise Invalid(f"That usage does not name {skill.name}.", "SKILL_NOT_IN_USAGE_EVENT")
    is_person, now = actor.token_id is None and not kind, timezone.now()
    comment = Comment.objects.create(
        skill_id=skill.id,
        version=skill.version_used(actor, skill.published if is_person and version is None else version),
        user_id=user_id,
        author=actor.name,
        kind=kind,
        body=clean_and_scrub(body, "comment", MAX_COMMENT, required=True),
        stars=None if stars is None else clean_stars(stars),
        task_id=task_id,
        created_at=now,
        updated_at=now,
    )
    if stars and is_person:
        rate_skill(actor=actor, name=name, stars=stars, version=comment.version)
    elif stars:
        report = RatingReport(skill=skill.id, agent=agent, stars=stars, version=comment.version)
        record_rating(actor=actor, report=report)
    return comment


def record_evaluation(*, actor: Actor, report: FeedbackReport, text: str) -> RecordedReport | None:
    """Store what a hook says about a skill at the end of a session, as an agent's observation."""
    actor.require(Scope.FEEDBACK)
    text, user_id = clean_and_scrub(text, "evaluation", 2000, required=True), actor.require_user()
    skill = find_reported_skill(actor, report.skill, report.plugin_skill)
    if skill is None:
        return None
    at = report.clean_time()
    comment = Comment(
        id=skill.key("evaluation", user_id, report.id or (report.session_id or at.date(), text)),
        skill_id=skill.id,
        plugin_skill=skill.plugin_skill,
        version=skill.version_used(actor, report.version),
        user_id=user_id,
        author=actor.name,
        kind=Comment.Kind.OBSERVATION,
        body=text,
        created_at=at,
        updated_at=at,
    )
    Comment.objects.bulk_create([comment], ignore_conflicts=True)
    return RecordedReport(skill.name, comment.version)


def rename_author(user_id: int, old: str, new: str, **signal: Any) -> None:
    Comment.objects.filter(user_id=user_id, author=old).update(author=new)


def edit_comment(*, actor: Actor, name: str, comment_id: UUID, body: str) -> Comment:
    actor.require(Scope.FEEDBACK)
    comment = get_own_comment(actor, get_skill_status(actor, name), comment_id)
    body = clean_and_scrub(body, "comment", MAX_COMMENT, required=True)
    if body != comment.body:
        comment.body, comment.updated_at = body, timezone.now()
        Comment.objects.filter(pk=comment.pk).update(body=comment.body, updated_at=comment.updated_at)
    return comment


@recorded()
def remove_comment(*, actor: Actor, name: str, comment_id: UUID) -> None:
    """Delete one's own comment, or anyone's as a reviewer of the skill's home. Its rating stays."""
    status = get_skill_status(actor, name)
    comment = get_comment(actor, status, comment_id)
    if comment.user_id == actor.user_id:
        actor.require(Scope.FEEDBACK)
    else:
        require_home_role(actor, status, Role.REVIEWER, Scope.REVIEW)
        status.record(actor, COMMENT_REMOVED, author=comment.author)
    comment.delete()


def delete_old_reports() -> None:
    """Delete raw reports past their retention. Totals, comments and people's own ratings stay."""
    if not settings.EVENT_RETENTION_DAYS:
        return
    cutoff = timezone.now() - timedelta(days=settings.EVENT_RETENTION_DAYS)
    count_all_uses()  # A use must be subtracted from the 24-hour total before its row is deleted.
    while old := dict(Use.objects.filter(at__lt=cutoff, is_counted=True).values_list("pk", "key")[:_DELETE_BATCH]):
        with transaction.atomic():
            insert_new(Receipt, ["key"], [[key] for key in old.values() if key])
            Use.objects.filter(pk__in=old).delete()
    Rating.objects.filter(at__lt=cutoff, by_person=False).delete()
    Task.objects.filter(at__lt=cutoff).delete()
    ended = Token.objects.filter(Q(revoked_at__lt=cutoff) | Q(expires_at__lt=cutoff)).values_list("pk", flat=True)
    for credential in {pk.hex for pk in ended} & set(Delivery.objects.values_list("credential", flat=True).distinct()):
        Delivery.objects.filter(credential=credential).delete()


def erase_quotes(skills: Sequence[Skill], quotes: QuoteEraser, **signal: Any) -> None:
    quotes.erase_in(Comment.objects.filter(skill__in=skills), "body")
    quotes.erase_in(Rating.objects.filter(skill__in=skills), "outcome")
