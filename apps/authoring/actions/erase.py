"""The two actions that delete stored content: an admin purges a file, and an author frees storage."""

import json
from contextlib import suppress
from datetime import timedelta
from uuid import UUID

from django.db import IntegrityError, transaction
from django.db.models import Exists, OuterRef, Q, QuerySet
from django.utils import timezone

from apps.authoring.actions.advance import end_change, lock_change_unchecked
from apps.authoring.checks import ScanCheck
from apps.authoring.edits import Edit
from apps.authoring.events import CHANGE_FILES_DELETED, FILE_PURGED
from apps.authoring.gate import Gate
from apps.authoring.models import (
    Change,
    Check,
    Draft,
    DraftFile,
    Participant,
    RepairedFolder,
    ReviewComment,
    ScannedFile,
    Waiver,
)
from apps.authoring.purging import PurgePlan, locate_files, plan_purge
from apps.core.actor import Actor, Scope
from apps.core.errors import Forbidden, clean_reason
from apps.core.events import record, recorded
from apps.core.idempotency import erase_replies_containing
from apps.core.models import Event
from apps.core.scrub import QuoteEraser
from apps.core.signals import purged
from apps.publishing.actions import lock_skill, withdraw_revision
from apps.publishing.models import Pilot, Publication, Release, Version, Withdrawal
from apps.versioning.models import Blob, PluginSkill, Requirement, Revision, RevisionFile
from apps.versioning.storage import delete_unused_blobs, erase_blob, read_small_blobs, revision_files, store_revision
from skillnote.format.document import yaml_quote
from skillnote.format.manifest import MANIFEST_PATHS, manifest_files
from skillnote.format.skill import Kind

# An author must not be able to remove at once what a reviewer has objected to.
OBJECTION_RETENTION = timedelta(days=30)
_DELETED_NOTICE = "The files of this change were deleted by its author, to free room."
_PURGED_NOTICE = "This file was purged by an admin."
_PLUGIN_SCHEMA = "https://agent-plugins.org/schemas/1.0.0/plugin.schema.json"


@recorded()
def purge_file(*, actor: Actor, sha256: str, reason: str) -> PurgePlan:
    """Erase a file for good, because it holds a leaked secret. Only its hash is kept.

    Every revision that holds the file is withdrawn, its waiting changes are closed, and whatever quotes the file or was
    derived from it is erased.
    """
    skill_statuses = [lock_skill(actor, skill.pk) for skill in plan_purge(actor, sha256).skills]
    plan = plan_purge(actor, sha256)
    quotes = QuoteEraser(read_small_blobs([plan.sha256])[plan.sha256])
    reason = quotes.erased(clean_reason(reason))
    _erase_quotes(quotes, plan)
    uses = RevisionFile.objects.filter(blob_id=plan.sha256)
    revisions = Revision.objects.filter(pk__in=uses.values("revision_id"))
    for status in skill_statuses:
        approved: list[Version | Release] = [*plan.versions, *plan.releases]
        served = {row.revision_id for row in approved if row.skill_id == status.skill.pk}
        for revision in revisions.filter(pk__in=served):
            withdraw_revision(actor, status, revision, reason)
        for change in status.skill.changes.filter(pk__in=[row.pk for row in plan.waiting_changes]):
            end_change(actor, Gate(change, status), Change.State.CLOSED, "One of its files was purged.")
    Withdrawal.objects.bulk_create(
        [Withdrawal(revision_id=digest, reason=reason) for digest in plan.digests], ignore_conflicts=True
    )

    _erase_with_descriptions(plan.sha256, revisions)
    Requirement.objects.filter(revision__in=revisions).delete()
    Change.objects.filter(revision__in=revisions).update(messages=[])
    Check.objects.filter(digest__in=revisions.values("pk")).update(details={})
    ScannedFile.objects.filter(blob_id=plan.sha256).delete()
    RepairedFolder.objects.filter(revision__in=revisions).update(messages=[])
    ReviewComment.objects.filter(file_sha256=plan.sha256).update(body=_PURGED_NOTICE)
    DraftFile.objects.filter(blob_id=plan.sha256).delete()
    purged.send(None, sha256=plan.sha256, digests=plan.digests, skills=plan.skills, quotes=quotes)
    erase_replies_containing([plan.sha256, *plan.digests, *quotes.found])
    places = locate_files([plan.sha256])[plan.sha256]
    record(actor, FILE_PURGED, plan.sha256, reason=reason, digests=plan.digests, paths=plan.paths, places=places)
    return plan


def _erase_with_descriptions(sha256: str, revisions: QuerySet[Revision]) -> None:
    """A SKILL.md or a manifest must stay valid, so that history can be shown and the next version written on top."""
    skills, plugin_skills = revisions.filter(skill_md_id=sha256), PluginSkill.objects.filter(skill_md_id=sha256)
    notice = f"{_PURGED_NOTICE}\n"
    if described := skills.first() or plugin_skills.first():
        notice = f"---\nname: {yaml_quote(described.name)}\ndescription: {_PURGED_NOTICE}\n---\n"
    for plugin in revisions.filter(kind=Kind.PLUGIN, files__blob_id=sha256, files__path__in=MANIFEST_PATHS):
        hashes = [file.sha256 for file in manifest_files(revision_files(plugin))]
        if sha256 in hashes:
            # Without the schema, a plugin.json at the top might be taken for another program's.
            notice = json.dumps({"$schema": _PLUGIN_SCHEMA, "name": plugin.name, "description": _PURGED_NOTICE})
        if hashes[:1] == [sha256]:
            Revision.objects.filter(pk=plugin.pk).update(description=_PURGED_NOTICE)
    erase_blob(sha256, notice.encode())
    skills.update(description=_PURGED_NOTICE, extra_frontmatter="")
    plugin_skills.update(description=_PURGED_NOTICE, extra_frontmatter="")


def _erase_quotes(quotes: QuoteEraser, plan: PurgePlan) -> None:
    skills = plan.skills
    drafts = Q(skill__in=skills) | Q(pk__in=DraftFile.objects.filter(blob_id=plan.sha256).values("draft"))
    quotes.erase_in(Draft.objects.filter(drafts), "note")
    quotes.erase_in(Change.objects.filter(skill__in=skills), "note", "resolution")
    quotes.erase_in(ReviewComment.objects.filter(change__skill__in=skills), "body")
    quotes.erase_in(Waiver.objects.filter(file_sha256=plan.sha256), "reason")
    quotes.erase_in(Version.objects.filter(skill__in=skills), "note")
    quotes.erase_in(Pilot.objects.filter(version__skill__in=skills), "reason")
    quotes.erase_in(Release.objects.filter(skill__in=skills), "notes")
    quotes.erase_in(Publication.objects.filter(skill__in=skills), "withdrawn_reason")
    revisions = Change.objects.filter(skill__in=skills).values("revision")
    quotes.erase_in(Withdrawal.objects.filter(revision__in=revisions), "reason")
    for change in Change.objects.filter(skill__in=skills).exclude(release={}):
        notes = quotes.erased(change.release["notes"])
        Change.objects.filter(pk=change.pk).update(release={**change.release, "notes": notes})
    for check in Check.objects.filter(change__skill__in=skills, details__has_any_keys=["summary", "reason"]):
        texts = {key: quotes.erased(check.details[key]) for key in ("summary", "url", "reason") if key in check.details}
        Check.objects.filter(pk=check.pk).update(details={**check.details, **texts})
    # This is the only edit ever made to the event log. A reason may quote the secret, and owners can export the log.
    events = Event.objects.filter(skill_id__in=[skill.pk for skill in skills], data__has_key="reason")
    Event.objects.bulk_update([event for event in events if quotes.erase_reason(event.data)], ["data"], batch_size=200)


def free_storage(*, actor: Actor) -> None:
    """Delete the files of the actor's closed and rejected changes, and those that their changes held before an edit.

    The changes and their comments are kept, with a notice in place of the files. So is any content that is used
    elsewhere.
    """
    actor.require(Scope.WRITE)
    if actor.collection_ids is not None:
        raise Forbidden("A token that is limited to collections cannot do this, since it reaches all of them.")
    user_id, cutoff = actor.require_user(), timezone.now() - OBJECTION_RETENTION
    requests = ReviewComment.objects.filter(requests_changes=True)
    was_objected_to = Q(state=Change.State.REJECTED) | Q(Exists(requests.filter(change=OuterRef("pk"))))
    ended = Change.objects.filter(
        ~was_objected_to | Q(updated_at__lt=cutoff),
        ~Exists(Participant.objects.filter(change=OuterRef("pk"), contributed=True).exclude(user_id=user_id)),
        ~Exists(Draft.objects.filter(change=OuterRef("pk"))),
        author_id=user_id,
        state__in=(Change.State.CLOSED, Change.State.REJECTED),
        revision__stored_by__isnull=False,
        revision__versions=None,
        revision__releases=None,
        revision__withdrawal=None,
    )
    for change_id in list(ended.values_list("pk", flat=True)):
        _replace_with_notice(actor, change_id)
    Change.objects.filter(author_id=user_id).exclude(state__in=Change.WAITING).update(last_upload=None)
    in_dispute = requests.filter(Q(change__state__in=Change.WAITING) | Q(created_at__gte=cutoff))
    unused = Revision.objects.filter(stored_by_id=user_id, changes=None).exclude(pk__in=in_dispute.values("digest"))
    for digest in list(unused.values_list("pk", flat=True)):
        with suppress(IntegrityError), transaction.atomic():  # A draft, an eval or an import may still refer to it.
            Revision.objects.filter(pk=digest).delete()
            Check.objects.filter(digest=digest).delete()
    delete_unused_blobs(Blob.objects.filter(stored_by_id=user_id))


@recorded()
def _replace_with_notice(actor: Actor, change_id: UUID) -> None:
    gate = lock_change_unchecked(actor, change_id)
    change, digest = gate.change, gate.change.revision_id
    change.revision = store_revision(Edit(name=change.revision.name, description=_DELETED_NOTICE, body="").apply())
    change.messages, change.conflicts = [], []
    change.save(update_fields=["revision", "messages", "conflicts"])
    change.checks.filter(digest=digest, name=ScanCheck.name).update(digest=change.revision_id, details={})
    gate.record(actor, CHANGE_FILES_DELETED, digest=digest)
