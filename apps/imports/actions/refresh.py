"""The job that fetches a source again, and opens or updates a change for each skill that upstream has edited."""

import logging
import posixpath
from collections.abc import Sequence, Set
from dataclasses import dataclass, field
from functools import partial
from operator import attrgetter
from typing import Any

from django.db import DatabaseError, InterfaceError
from django.db.models import F, QuerySet
from django.utils import timezone

from apps.authoring.models import Change
from apps.authoring.outcomes import Outcome
from apps.core.errors import Refusal
from apps.core.jobs import LeaseLost
from apps.core.queries import batches
from apps.imports import selectors
from apps.imports.actions.sources import record_check
from apps.imports.actions.update import REFRESH_ORIGIN, SkillUpdater, UpdateResult
from apps.imports.content import SkillSummary, fingerprint, reading_rules, summarize_skill
from apps.imports.fetch.address import Via
from apps.imports.fetch.errors import UpstreamUnreachable
from apps.imports.fetch.listing import FetchedSkill
from apps.imports.fetch.upstream import NotModified, Upstream, read_upstream, without_inner_skills
from apps.imports.jobs import JobContext
from apps.imports.models import Source, UpstreamSkill
from apps.imports.plans import pair_entries
from apps.imports.replies import DriftedSkill, RefreshReply, change_link, empty_refresh_reply
from apps.publishing.status import latest_version_field

State = UpstreamSkill.State
_MATCHED_FIELDS = ("path", "url", "name", "likeness", "description", "state", "note", "digest", "fingerprint")
_matched_values = attrgetter(*_MATCHED_FIELDS)

logger = logging.getLogger(__name__)


@dataclass
class MatchResult:
    by_path: dict[str, UpstreamSkill] = field(default_factory=dict)
    moved: list[tuple[str, UpstreamSkill]] = field(default_factory=list)  # Each item is an old path and its entry.
    # These plugins or index entries hold followed skills, but could not be read.
    unreachable: list[SkillSummary] = field(default_factory=list)


def run_refresh(job: JobContext, is_scheduled: bool) -> Any:
    source = job.lock_source(job.payload["source_id"])
    if not is_scheduled:
        selectors.get_source(job.actor, source.pk)
    try:
        selectors.require_running(source)
        return _refresh(job, source, is_scheduled)
    except NotModified:
        record_check(source, None)
        return None
    except Refusal as refusal:
        record_check(source, refusal)
        raise
    except (LeaseLost, DatabaseError, InterfaceError):
        raise
    except Exception as error:
        logger.exception("The check of source %s failed", source.pk)
        failure = Refusal("The check failed; the server's log has the cause.", "INTERNAL_ERROR", 500)
        record_check(source, failure)
        raise failure from error


def _refresh(job: JobContext, source: Source, is_scheduled: bool) -> Any:
    proposes = job.payload["propose"] and not source.pinned
    followed = source.skills.exclude(skill=None)
    skills: list[SkillSummary] = []
    outcomes: dict[str, UpdateResult] = {}
    with job.open_session(source) as session:
        folders = frozenset(map(posixpath.basename, selectors.followed_paths(source)))
        known_sha = _sha_with_nothing_to_do(job, source, is_scheduled)
        try:
            upstream = without_inner_skills(read_upstream(session, known_sha=known_sha, folders=folders), folders)
        except NotModified:
            if is_scheduled:
                raise
            upstream, matched = Upstream(source.address, known_sha, source.kind, [], []), MatchResult()
        else:
            skills, untouched = _summarize_changed(job, source, upstream.items)
            with job.transaction():
                matched = match_entries(source, upstream, skills, State.NEW, untouched)
        updater = SkillUpdater(job, source, upstream.sha, REFRESH_ORIGIN, is_scheduled, dry_run=not proposes)
        outdated = [skill for skill in skills if _needs_update(matched.by_path.get(skill.path), skill)]
        for skill in job.iterate(outdated):
            updater.update(matched.by_path[skill.path], skill, partial(outcomes.__setitem__, skill.path))
    if matched.unreachable:
        raise UpstreamUnreachable(f"{matched.unreachable[0].path} could not be read: {matched.unreachable[0].reason}")

    refused = followed.filter(state=State.CHANGED).exclude(note="")
    is_settled = proposes and upstream.sha_covers_all and not refused.exists()
    updates = {"upstream_sha": upstream.sha, "kind": upstream.kind, "settled_sha": upstream.sha if is_settled else ""}
    synced = {"imported_sha": upstream.sha, "last_synced_at": timezone.now()} if proposes else {}
    with job.transaction():
        record_check(source, None, **updates, **synced, host_key=session.host_key)
    if is_scheduled:
        return None
    reply, entries = empty_refresh_reply(source, upstream.sha), selectors.upstream_skills(job.actor, source)
    _add_drift_to_reply(reply, entries, skills, matched, outcomes if proposes else None)
    return reply


def _sha_with_nothing_to_do(job: JobContext, source: Source, is_scheduled: bool) -> str:
    """Return the commit that need not be fetched if upstream is still at it, or "" if there is none."""
    if is_scheduled:
        return "" if has_stale_changes(source) else source.settled_sha
    is_known = source.matched_rules == reading_rules() and selectors.is_settled(job.actor, source)
    return source.matched_sha if is_known else ""


def _summarize_changed(
    job: JobContext, source: Source, items: list[FetchedSkill]
) -> tuple[list[SkillSummary], set[int]]:
    """Load the skills that have changed upstream or here. Return them, and the ids of the other skills' entries."""
    settled = dict(selectors.settled_entries(job.actor, source).values_list("fingerprint", "pk"))
    skills, untouched = [], set()
    for item in job.iterate(items, shows_progress=False):
        if entry_id := settled.get(fingerprint(item)):
            untouched.add(entry_id)
        else:
            skills.append(summarize_skill(item)[0])
    return skills, untouched


def _needs_update(entry: UpstreamSkill | None, skill: SkillSummary) -> bool:
    if entry is None or entry.skill_id is None or not skill.digest:
        return False
    return entry.state != State.CURRENT or entry.change_id is not None or entry.base_id != skill.digest


def has_stale_changes(source: Source) -> bool:
    """Return whether a waiting change is based on an old version, so that a refresh must rebase it."""
    waiting = source.skills.filter(change__state__in=Change.WAITING, change__revision=F("written_digest"))
    published = waiting.filter(skill__publication__isnull=False)
    return published.exclude(change__base_version=latest_version_field("skill__publication", "number")).exists()


def _add_drift_to_reply(
    reply: RefreshReply,
    entries: QuerySet[UpstreamSkill],
    skills: list[SkillSummary],
    matched: MatchResult,
    outcomes: dict[str, UpdateResult] | None,
) -> None:
    """List the new, changed, moved and removed skills in `reply`. `outcomes` is None if nothing was to be proposed."""
    descriptions = {skill.path: skill.description for skill in skills}
    old_paths = {entry.pk: path for path, entry in matched.moved}
    notable = {
        *old_paths,
        *(matched.by_path[path].pk for path, result in (outcomes or {}).items() if result.is_written),
    }
    notable.update(entries.filter(state__in=(State.NEW, State.CHANGED, State.REMOVED)).values_list("pk", flat=True))
    for entry in sorted(entries.exclude(state=State.LEFT).in_bulk(notable).values(), key=attrgetter("path")):
        name, result = entry.skill.name if entry.skill else entry.name, (outcomes or {}).get(entry.path)
        drifted = DriftedSkill(
            name=name,
            path=entry.path,
            description=descriptions.get(entry.path, entry.description),
            forked_from_source=selectors.is_forked(entry),
            message=entry.note or None,
        )
        if entry.pk in old_paths:
            reply["moved"].append({"name": name, "from_path": old_paths[entry.pk], "path": entry.path})
        if entry.state == State.NEW:
            reply["new"].append(drifted)
        elif entry.state == State.REMOVED:
            reply["removed"].append(drifted)
        elif entry.state == State.CHANGED or (result and result.is_written):
            if outcomes is not None:
                drifted["outcome"] = result.outcome if result else Outcome.REFUSED
                drifted["change"] = change_link(result.change if result else None, name)
                reply["applied"] += bool(result and result.is_written)
            reply["changed"].append(drifted)


def match_entries(
    source: Source,
    upstream: Upstream,
    skills: Sequence[SkillSummary],
    new_state: str,
    untouched: Set[int] = frozenset(),
) -> MatchResult:
    """Update the source's `UpstreamSkill` rows to match what upstream has now. New rows get `new_state`.

    `untouched` holds the ids of rows that match already, whose skills are not in `skills`. Call this in a transaction,
    after `JobContext.lock_source`.
    """
    ids = [pk for pk in source.skills.order_by("pk").values_list("pk", flat=True) if pk not in untouched]
    rows = source.skills.select_related("skill").order_by("pk")
    entries = [entry for batch in batches(ids) for entry in rows.filter(pk__in=batch)]
    before = {entry.pk: _matched_values(entry) for entry in entries}
    matched, failed = MatchResult(), [skill for skill in skills if skill.item.is_unreachable]
    unreachable_ids = set()
    for part in failed:
        if inside := [entry for entry in entries if _is_inside(entry.path, part.path)]:
            unreachable_ids |= {entry.pk for entry in inside}
            matched.unreachable += [part] if any(entry.skill_id for entry in inside) else []
    present = [skill for skill in skills if not skill.item.is_unreachable]
    pairs = pair_entries([entry for entry in entries if entry.pk not in unreachable_ids], present)

    for skill in present:
        state = State.LEFT if skill.item.nested_in else new_state
        entry = pairs.get(skill.path) or UpstreamSkill(source=source, state=state)
        if entry.skill_id and entry.path != skill.path:
            matched.moved.append((entry.path, entry))
        _update_entry(entry, skill, new_state)
        matched.by_path[skill.path] = entry
    paired = {entry.pk for entry in pairs.values()} | unreachable_ids
    gone = [entry for entry in entries if entry.pk not in paired]
    for entry in gone:
        entry.state, entry.note = State.REMOVED, ""

    for ids in batches(entry.pk for entry in gone if not entry.skill_id):
        source.skills.filter(pk__in=ids).delete()
    for entry in entries:
        if _matched_values(entry) != before[entry.pk] and (entry.skill_id or entry.pk in paired):
            entry.save(update_fields=_MATCHED_FIELDS)
    UpstreamSkill.objects.bulk_create([entry for entry in matched.by_path.values() if not entry.pk], batch_size=200)
    sha = upstream.sha if upstream.address.via == Via.GIT and upstream.sha_covers_all else ""
    Source.objects.filter(pk=source.pk).update(matched_sha=sha, matched_rules=reading_rules())
    return matched


def _is_inside(path: str, part: str) -> bool:
    return path == part or path.startswith(part if part.endswith(":") else f"{part}/")


def _update_entry(entry: UpstreamSkill, skill: SkillSummary, new_state: str) -> None:
    entry.path, entry.url = skill.path, skill.item.url
    if skill.digest or not entry.name:
        entry.name, entry.likeness = skill.name, skill.nameless_hash
    if entry.skill_id is None:
        if entry.note and skill.digest and not skill.item.nested_in:
            entry.state = new_state  # It was invalid before, and is valid now.
        entry.digest, entry.note, entry.description = skill.digest, skill.reason, skill.description
    elif not skill.digest:
        entry.state, entry.digest, entry.note = State.CHANGED, "", skill.reason
    elif entry.state == State.REMOVED:
        entry.state = State.CHANGED
    entry.fingerprint = skill.fingerprint if entry.digest == skill.digest else ""
