"""Looking after a source: its settings, its schedule, and letting it go."""

from dataclasses import replace
from datetime import datetime, timedelta
from typing import Any
from uuid import UUID

from django.utils import timezone

from apps.authoring.actions import archive_skill, close_change
from apps.authoring.models import Change
from apps.core.actor import SYSTEM, Actor, Scope
from apps.core.errors import Invalid, Refusal
from apps.core.events import record, recorded
from apps.core.jobs import UNFINISHED, cancel_jobs
from apps.core.models import Job
from apps.core.queries import first_of
from apps.imports import selectors
from apps.imports.actions.following import UNFOLLOWED
from apps.imports.fetch.credentials import Credential
from apps.imports.fetch.errors import Unreachable
from apps.imports.models import Source, UpstreamSkill
from apps.imports.work import REFRESH, SCHEDULED_REFRESH, importer, start_job

MOST_MINUTES = 10 * 366 * 24 * 60
_MOST_DOUBLINGS = 6
_LONGEST_BACKOFF = timedelta(days=7)
UNCHANGED: Any = object()


def record_on(actor: Actor, source: Source, kind: str, **data: Any) -> None:
    record(actor, kind, source.url[:200], collection_id=source.collection_id, source=str(source.pk), **data)


def next_check(source: Source, after: datetime | None = None) -> datetime | None:
    """Each failure in a row doubles the wait, up to a week."""
    if source.refresh_minutes is None or source.pinned:
        return None
    interval = timedelta(minutes=source.refresh_minutes)
    backoff = min(interval * 2 ** min(source.failures, _MOST_DOUBLINGS), _LONGEST_BACKOFF)
    return (after or timezone.now()) + max(interval, backoff)


def _lock(actor: Actor, source_id: UUID) -> Source:
    selectors.get_source(actor, source_id, Scope.WRITE)
    Source.objects.select_for_update(no_key=True).filter(pk=source_id).values_list("pk").first()
    return selectors.get_source(actor, source_id, Scope.WRITE)


@recorded()
def update_source(
    *,
    actor: Actor,
    source_id: UUID,
    refresh_minutes: int | None = UNCHANGED,
    pinned: bool | None = None,
    credential: Credential | None = None,
    take_over: bool = False,
) -> Source:
    """A new credential makes the actor the owner, as taking over does. Nobody inherits another's credential."""
    source, changed = _lock(actor, source_id), []
    if not (take_over and not selectors.is_running(source)):
        selectors.require_manager(actor, source)
    if refresh_minutes is not UNCHANGED and refresh_minutes != source.refresh_minutes:
        if refresh_minutes is not None and not 1 <= refresh_minutes <= MOST_MINUTES:
            raise Invalid(f"refresh_minutes is a number from 1 to {MOST_MINUTES:,}, or null for never.")
        source.refresh_minutes = refresh_minutes
        changed.append("refresh_minutes")
    if pinned is not None and pinned != source.pinned:
        source.pinned = pinned
        changed.append("pinned")
    if credential is not None or (take_over and source.owner_id != actor.user_id):
        source.credential = replace(credential or Credential(), query=_query_of(source)).sealed()
        source.host_key = "" if credential and credential.ssh_key else source.host_key
        source.owner_id, source.failures = actor.require_user(), 0
        if source.failure == Source.Failure.STOPPED:
            source.failure = source.error = ""
        changed.append("credential" if credential is not None else "owner")
    if changed:
        source.next_check_at = next_check(source, source.last_checked_at)
        source.save()
        record_on(actor, source, "source.updated", changed=changed)
    return selectors.get_source(actor, source_id, Scope.WRITE)


def _query_of(source: Source) -> str:
    """It is part of the address, so it stays. Under another secret key it is lost."""
    try:
        return Credential.unsealed(source.credential).query
    except Refusal:
        return ""


@recorded()
def delete_source(*, actor: Actor, source_id: UUID, remove_skills: bool = False) -> None:
    """Its skills stay, unless `remove_skills` archives them, or proposes that where the actor may not."""
    source = selectors.get_source(actor, source_id, Scope.WRITE)
    selectors.require_manager(actor, source)
    cancel_jobs(Job.objects.filter(pk__in=[source.held_by_id, source.last_job_id]))
    if remove_skills:
        for entry in selectors.skills_of(actor, source).exclude(skill=None).order_by("skill"):
            _remove(actor, entry)
    record_on(actor, source, "source.deleted", remove_skills=remove_skills)
    source.delete()


def _remove(actor: Actor, entry: UpstreamSkill) -> None:
    assert entry.skill is not None
    note = "Its source was removed."
    if entry.change and entry.change.state in Change.WAITING:
        close_change(actor=actor, change_id=entry.change.pk, reason=note)
    # A skill that an import was only proposed to replace never came from this source.
    if hasattr(entry.skill, "publication") and entry.upstream_held[1] and entry.skill.names.exists():
        archive_skill(actor=actor, name=entry.skill.name, note=note)


@recorded()
def dismiss_skill(*, actor: Actor, source_id: UUID, entry_id: int) -> None:
    """Turn down an offer, or stop following a skill. The skill itself stays as it is."""
    source = _lock(actor, source_id)
    entry = first_of(source.skills.filter(pk=entry_id), "The source has no such skill.")
    if entry.state == UpstreamSkill.State.REMOVED:
        entry.delete()
    else:
        source.skills.filter(pk=entry_id).update(**{**UNFOLLOWED, "note": "" if entry.skill_id else entry.note})
    record_on(actor, source, "source.skill_dismissed", path=entry.path)


@recorded()
def start_refresh(*, actor: Actor, source_id: UUID, propose: bool) -> Job:
    """By hand, the changes are the actor's own, under the collection's policy."""
    source = _lock(actor, source_id)
    selectors.require_running(source)
    job = start_job(actor, REFRESH, source.collection_id, source_id=str(source.pk), propose=propose)
    Source.objects.filter(pk=source.pk).update(last_job=job)
    return job


@recorded()
def cancel_refresh(*, actor: Actor, source_id: UUID) -> None:
    """Any of the collection's editors may, whoever or whatever started it."""
    source = selectors.get_source(actor, source_id, Scope.WRITE)
    if cancel_jobs(Job.objects.filter(pk__in=[source.last_job_id])):
        record_on(actor, source, "source.refresh_cancelled")


def start_due_refreshes() -> None:
    now = timezone.now()
    due = Source.objects.filter(next_check_at__lte=now, collection__deleted_at=None)
    due = due.exclude(last_job__state__in=UNFINISHED)
    for source in due.select_related("owner", "collection").order_by("next_check_at")[:100]:
        with recorded():
            mine = Source.objects.filter(pk=source.pk, next_check_at=source.next_check_at)
            if not mine.update(next_check_at=next_check(source)):
                continue
            try:
                selectors.require_running(source)
            except Refusal as refusal:
                note_check(source, refusal)
                continue
            payload = {"source_id": str(source.pk), "propose": True}
            job = start_job(importer(source.owner), SCHEDULED_REFRESH, source.collection_id, **payload)
            Source.objects.filter(pk=source.pk).update(last_job=job)


@recorded()
def note_check(checked: Source, refusal: Refusal | None, **learned: Any) -> None:
    """The owner is told of the first failure in a row, and of one with another cause."""
    source = Source.objects.select_for_update(no_key=True).filter(pk=checked.pk).first()
    if source is None:
        return
    failure = _failure_of(refusal)
    if refusal and failure != source.failure:
        record_on(SYSTEM, source, "source.check_failed", owner_id=source.owner_id, error=refusal.message)
    source.failure, source.error = failure, refusal.message if refusal else ""
    source.failures = source.failures + 1 if refusal else 0
    source.last_checked_at, source.next_check_at = timezone.now(), next_check(source)
    for name, value in learned.items():
        setattr(source, name, value)
    source.save()


def _failure_of(refusal: Refusal | None) -> str:
    if refusal is None:
        return ""
    if refusal.code == selectors.STOPPED:
        return Source.Failure.STOPPED
    is_unreachable = isinstance(refusal, Unreachable) or refusal.code in ("REPO_NOT_FOUND", "REPO_PRIVATE")
    return Source.Failure.UNREACHABLE if is_unreachable else Source.Failure.ERROR
