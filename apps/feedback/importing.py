"""The actions that bring in uses, ratings and comments from another registry. Each is safe to repeat."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cache
from typing import TypeVar
from uuid import UUID

from django.db import transaction

from apps.core.actor import Actor
from apps.core.errors import Invalid
from apps.core.queries import batches
from apps.core.scrub import scrub
from apps.feedback.actions import MAX_COMMENT, MAX_OUTCOME, clean_stars, count_ratings, new_rating, store_uses, use_row
from apps.feedback.models import NOBODY, Comment, Rating, Receipt
from apps.feedback.reports import (
    FeedbackReport,
    FeedbackTarget,
    RatingReport,
    UseReport,
    find_reported_skill,
)
from apps.feedback.totals import claim_receipts, count_all_uses
from apps.publishing.models import Version

AnyReport = TypeVar("AnyReport", bound=FeedbackReport)
_IMPORT_BATCH = 2000


@dataclass(frozen=True, kw_only=True)
class ImportedComment(FeedbackReport):
    """`agent` is the author's name. `stars` are shown but not counted, so import them as a rating too."""

    body: str
    kind: str = ""
    stars: int | None = None
    updated_at: datetime | None = None
    task_id: UUID | None = None


# Imported feedback belongs to no user here. The import functions return how many reports were new, skip unknown
# skills, and cut text that is too long. Each report needs its original `id`, so that a second import adds nothing.
def import_uses(*, actor: Actor, reports: Iterable[UseReport]) -> int:
    added = 0
    for batch in _new_reports(actor, reports, "use"):
        added += store_uses([use_row(skill, version, NOBODY, report) for _, skill, version, report in batch])
        count_all_uses()
    return added


def import_ratings(*, actor: Actor, reports: Iterable[RatingReport]) -> int:
    added = 0
    for batch in _new_reports(actor, reports, "rating"):
        ratings = {
            key: new_rating(skill, version, NOBODY, replace(report, outcome=scrub(report.outcome)[:MAX_OUTCOME]))
            for key, skill, version, report in batch
        }
        with transaction.atomic():
            new = [ratings[key] for key in claim_receipts(ratings)]
            count_ratings(Rating.objects.bulk_create(new))
        added += len(new)
    return added


def import_comments(*, actor: Actor, comments: Iterable[ImportedComment]) -> int:
    added = 0
    for batch in _new_reports(actor, comments, "comment"):
        built = {
            key: Comment(
                skill_id=skill.id,
                version=version,
                user_id=NOBODY,
                author=comment.clean_agent(),
                kind=comment.kind if comment.kind in Comment.Kind else "",
                body=scrub(comment.body)[:MAX_COMMENT],
                stars=None if comment.stars is None else clean_stars(comment.stars),
                task_id=comment.task_id,
                created_at=comment.clean_time(),
                updated_at=comment.updated_at or comment.clean_time(),
            )
            for key, skill, version, comment in batch
        }
        with transaction.atomic():
            added += len(Comment.objects.bulk_create(built[key] for key in claim_receipts(built)))
    return added


def update_imported_comments(*, actor: Actor, comments: Iterable[ImportedComment]) -> list[Comment]:
    """Copy later edits and links to tasks. Return the imported comments that are no longer among `comments`.

    Each comment must name its skill by id. Stored comments have new ids, so they are matched by their time.
    """
    actor.require_site_admin()
    stored: dict[tuple[str | UUID, datetime | None], list[Comment]] = defaultdict(list)
    for existing in Comment.objects.filter(user_id=NOBODY):
        stored[existing.skill_id, existing.created_at].append(existing)
    for comment in comments:
        body, candidates = scrub(comment.body)[:MAX_COMMENT], stored[comment.skill, comment.at]
        is_edited = comment.updated_at not in (None, comment.at)
        # Two comments may share a time, so a different text matches only if the comment was edited.
        matches = [other for other in candidates if other.body == body or (is_edited and len(candidates) == 1)]
        for existing in matches[:1]:
            candidates.remove(existing)
            if comment.updated_at and comment.updated_at > existing.updated_at:
                Comment.objects.filter(pk=existing.pk).update(body=body, updated_at=comment.updated_at)
            if existing.task_id != comment.task_id:
                Comment.objects.filter(pk=existing.pk).update(task_id=comment.task_id)
    return [existing for candidates in stored.values() for existing in candidates]


def _new_reports(
    actor: Actor, reports: Iterable[AnyReport], kind: str
) -> Iterator[list[tuple[UUID, FeedbackTarget, int, AnyReport]]]:
    """Yield batches of (key, skill, version, report) for the reports that have no receipt yet.

    A report without a valid version goes under the one that was the latest at its time, or else under the first.
    """
    actor.require_site_admin()
    find_skill = cache(lambda name: find_reported_skill(actor, name))
    versions_of = cache(lambda pk: list(Version.objects.filter(skill_id=pk).values_list("number", "created_at")))
    for batch in batches(reports, _IMPORT_BATCH):
        entries = []
        for report in batch:
            if not report.id:
                raise Invalid("An imported report needs its id.")
            if skill := find_skill(report.skill):
                version, at = report.version, report.clean_time()
                if version is None or not 1 <= version <= skill.published:
                    version = max((number for number, since in versions_of(skill.id) if since <= at), default=1)
                cut = replace(report, agent=scrub(report.agent)[:255])
                entries.append((skill.key(kind, NOBODY, report.id), skill, version, cut))
        known = set(Receipt.objects.filter(pk__in=[key for key, *_ in entries]).values_list("pk", flat=True))
        yield [entry for entry in entries if entry[0] not in known]
