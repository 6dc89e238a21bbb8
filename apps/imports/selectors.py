"""Reads and rights for sources and imports.

A source is visible to the editors of its collection. An import is visible only to the user who started it.
"""

import json
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any
from uuid import UUID

from django.db.models import Count, F, Q, QuerySet
from django.utils import timezone

from apps.access.models import Collection, Role
from apps.access.selectors import collections_for, editable_collections, has_role, may_create_collections
from apps.accounts.credentials import actor_for_user
from apps.accounts.models import Token, User
from apps.authoring.actions.advance import ALREADY_LATEST
from apps.authoring.models import Change
from apps.core.actor import Actor, Scope
from apps.core.encryption import decrypt, is_undecryptable
from apps.core.errors import Conflict, Forbidden
from apps.core.models import Job
from apps.core.prepared import prepared
from apps.core.queries import first_or_404
from apps.imports.fetch.address import Credential
from apps.imports.models import Import, Preview, Result, Source, UpstreamSkill
from apps.publishing.selectors import MAX_IDS_PER_QUERY, SkillLike
from apps.publishing.status import SkillStatus
from apps.versioning.models import Skill

State = UpstreamSkill.State

STOPPED = "SOURCE_STOPPED"
_LATEST_VERSIONS = ("skill__publication__version", "skill__publication__last_pilot__version")


def _behind_filter(prefix: str = "") -> Q:
    """Match the entries that are behind upstream.

    `state` dates from the last check. If the change has been decided since, and upstream has nothing newer, the skill
    is no longer behind.
    """
    undecided = Q(**{f"{prefix}change": None}) | Q(**{f"{prefix}change__state__in": Change.WAITING})
    pending = F(f"{prefix}pending")
    has_newer_content = Q(**{f"{prefix}digest__lt": pending}) | Q(**{f"{prefix}digest__gt": pending})
    return Q(**{f"{prefix}state": State.CHANGED}) & (undecided | has_newer_content)


def _removed_filter(prefix: str = "") -> Q:
    """Match the entries that upstream has removed, unless their skill has been archived here too."""
    return Q(**{f"{prefix}state": State.REMOVED, f"{prefix}skill__publication__archived_at": None})


def may_import(actor: Actor) -> bool:
    return actor.has(Scope.WRITE) and (may_create_collections(actor) or editable_collections(actor).exists())


def require_importer(actor: Actor) -> None:
    actor.require(Scope.WRITE)
    if not may_import(actor):
        raise Forbidden("Importing needs the editor role on a collection.", "ROLE_REQUIRED")


def import_actor(user: User) -> Actor:
    """Return the actor for a job of `user`. A job may only read and propose, whatever else its user may do."""
    return replace(actor_for_user(user), via="worker", scopes=frozenset({Scope.READ, Scope.WRITE}))


def job_actor(job: Job) -> Actor:
    """Return the actor for `job`, limited as its token is. Raise Forbidden if the user or token has lost access."""
    user = User.objects.filter(pk=job.user_id or 0, is_active=True).first()
    token_id = job.payload["token"]
    valid = Token.objects.filter(pk=token_id, revoked_at=None).exclude(expires_at__lte=timezone.now())
    token = valid.first() if token_id else None
    if user is None or (token_id and token is None):
        raise Forbidden("The user or the token that started this no longer has access.")
    if token is None:
        return import_actor(user)
    limited_to = None if token.collection_ids is None else frozenset(token.collection_ids)
    return replace(import_actor(user), token_id=token.pk, collection_ids=limited_to)


def _sources(actor: Actor) -> QuerySet[Source]:
    return (
        Source.objects.filter(collection__in=collections_for(actor, Role.EDITOR))
        .select_related("collection", "owner")
        .annotate(
            skill_count=Count("skills__skill"),
            new_count=Count("skills", filter=Q(skills__state=State.NEW)),
            changed_count=Count("skills", filter=_behind_filter("skills__")),
            removed_count=Count("skills", filter=_removed_filter("skills__")),
        )
        .order_by("-created_at", "pk")
    )


def sources(actor: Actor) -> QuerySet[Source]:
    """Return the actor's sources, annotated with `skill_count`, `new_count`, `changed_count` and `removed_count`."""
    actor.require(Scope.READ, Scope.WRITE)
    return _sources(actor)


def get_source(actor: Actor, source_id: UUID, *any_of: Scope) -> Source:
    rows = _sources(actor).filter(pk=source_id)
    source = first_or_404(rows, "There is no such source that you can see.", "SOURCE_NOT_FOUND")
    actor.require(*any_of or (Scope.READ, Scope.WRITE))
    return source


def source_status(source: Any) -> str:
    """Return the status of a source from `sources` or `get_source`, whose annotations it needs."""
    has_drift = source.new_count or source.changed_count or source.removed_count
    return source.failure or ("drift" if has_drift else "up_to_date")


def is_running(source: Source) -> bool:
    """Return whether the source's owner may still import into its collection. If not, the source has stopped."""
    return source.owner.is_active and has_role(import_actor(source.owner), source.collection, Role.EDITOR)


def require_running(source: Source) -> None:
    if not is_running(source):
        text = f"The source has stopped: its owner, {source.owner.username}, may no longer import into the collection."
        raise Conflict(f"{text} An editor can take it over.", STOPPED)


def may_manage(actor: Actor, source: Source) -> bool:
    return source.owner_id == actor.user_id or has_role(actor, source.collection, Role.OWNER)


def require_manager(actor: Actor, source: Source) -> None:
    if not may_manage(actor, source):
        raise Forbidden("Only the source's owner or an owner of the collection may do this.", "ROLE_REQUIRED")


def upstream_skills(actor: Actor, source: Source) -> QuerySet[UpstreamSkill]:
    """Return the entries of a source from `get_source`, except skills that moved to where the actor may not edit."""
    visible = Q(skill=None) | Q(skill__home__in=collections_for(actor, Role.EDITOR))
    return source.skills.filter(visible).select_related(*_LATEST_VERSIONS, "change").order_by("path")


def settled_entries(actor: Actor, source: Source) -> QuerySet[UpstreamSkill]:
    """Return the entries for which a refresh has nothing to do, as long as upstream has the same files."""
    is_included = Q(change=None, base=F("digest"))
    is_approved = Q(change__state=Change.State.APPROVED, change__source__has_key="sha")
    # A first import that still waits needs a rebase only once the skill has a version.
    is_waiting = Q(change__state__in=Change.WAITING, skill__publication=None, base_sha="")
    is_proposed = Q(is_approved | is_waiting, pending=F("digest"), skill__home__in=collections_for(actor, Role.EDITOR))
    is_current = Q(is_included | is_proposed, state=State.CURRENT, note="")
    return source.skills.filter(Q(skill=None) | is_current).exclude(fingerprint="")


def is_settled(actor: Actor, source: Source) -> bool:
    """Return whether a refresh has nothing to do for any entry, as long as upstream is at the same commit."""
    is_invalid_offer = Q(skill=None, digest="") & ~Q(note="")
    others = source.skills.exclude(pk__in=settled_entries(actor, source).values("pk"))
    return not others.exclude(is_invalid_offer | Q(state=State.REMOVED)).exists()


def unchosen_paths(source: Source) -> set[str]:
    """Return the paths of the skills that were on offer and were not chosen."""
    return set(source.skills.filter(state=State.LEFT).values_list("path", flat=True))


def followed_paths(source: Source | None) -> list[str]:
    return list(source.skills.exclude(skill=None).values_list("path", flat=True)) if source else []


def needing_attention(entries: QuerySet[UpstreamSkill]) -> QuerySet[UpstreamSkill]:
    return entries.filter(_behind_filter() | Q(state=State.NEW) | _removed_filter())


def entry_status(entry: UpstreamSkill) -> str:
    """Return the entry's state, updated with what has happened to its change since the last check."""
    change = entry.change
    if change is None or entry.pending_id != entry.digest or entry.state not in (State.CURRENT, State.CHANGED):
        return entry.state
    if change.is_waiting:
        return "conflict" if change.conflicts else "waiting"
    return State.CURRENT if entry.is_change_merged else State.DECLINED


def is_archived(skill: Skill | None) -> bool:
    publication = getattr(skill, "publication", None)
    return publication is not None and publication.archived_at is not None


def is_forked(entry: UpstreamSkill) -> bool:
    """Return whether the latest version differs from the upstream content that it includes."""
    latest = SkillStatus(entry.skill).latest if entry.skill else None
    return latest is not None and latest.revision_id != entry.merged_upstream[0]


def behind_upstream(actor: Actor) -> QuerySet[UpstreamSkill]:
    """Return the live skills that the actor may edit and that upstream has changed or removed."""
    editable = collections_for(actor, Role.EDITOR)
    own = UpstreamSkill.objects.filter(skill__home__in=editable, source__collection__in=editable)
    live = own.filter(skill__publication__isnull=False, skill__publication__archived_at=None)
    behind = live.filter(_behind_filter() | Q(state=State.REMOVED))
    return behind.select_related("skill", "source", "change").order_by("skill__name")


@prepared
def _followed_ids(skill_ids: list[UUID]) -> QuerySet[UpstreamSkill, tuple[UUID | None]]:
    return UpstreamSkill.objects.filter(skill_id__in=skill_ids).values_list("skill_id")


def _origin_entries(skills: Sequence[SkillLike]) -> Iterable[UpstreamSkill]:
    ids = [skill.pk for skill in skills]
    if len(ids) <= MAX_IDS_PER_QUERY and not _followed_ids(ids):
        return []
    is_merged = Q(change__state=Change.State.APPROVED) | Q(change__resolution=ALREADY_LATEST)
    entries = UpstreamSkill.objects.filter(is_merged | ~Q(base_sha="")).exclude(skill=None)
    entries = entries.select_related("source", *_LATEST_VERSIONS, "change")
    entries = entries.defer("description", "ended", "change__messages", "source__credential")
    return entries if len(ids) > MAX_IDS_PER_QUERY else entries.filter(skill_id__in=ids)


def origins(actor: Actor, skills: Sequence[SkillLike]) -> dict[UUID, dict[str, Any]]:
    """Return the origin of each of `skills` that was imported. The caller must ensure that the actor may see them."""
    wanted = {skill.pk for skill in skills}
    return {entry.skill_id: _origin(entry) for entry in _origin_entries(skills) if entry.skill_id in wanted}


def _origin(entry: UpstreamSkill) -> dict[str, Any]:
    address = entry.source.skill_address(entry.url)
    return {**address.as_json(), "path": entry.path, "sha": entry.merged_upstream[1], "forked": is_forked(entry)}


def origin_card(actor: Actor, skill: Skill) -> dict[str, Any]:
    """Return the skill's origin, plus its entry and status if the actor may edit both the skill and its source."""
    for entry in _origin_entries([skill]):
        may_see = has_role(actor, skill.home, Role.EDITOR) and has_role(actor, entry.source.collection, Role.EDITOR)
        return {"origin": _origin(entry), **({"entry": entry, "condition": entry_status(entry)} if may_see else {})}
    return {}


def imports(actor: Actor) -> QuerySet[Import]:
    """Return the actor's imports. One that belongs to a source is hidden once the actor loses access to that source."""
    actor.require(Scope.WRITE)
    allowed = Q(source=None) | Q(source__collection__in=collections_for(actor, Role.EDITOR))
    own = Import.objects.filter(allowed, user_id=actor.require_user())
    related = own.select_related("inspection", "application", "source__collection").order_by("-created_at")
    return related.defer("inspection__result", "application__result", "application__payload")


def get_import(actor: Actor, import_id: UUID) -> Import:
    rows = imports(actor).filter(pk=import_id)
    return first_or_404(rows, "You have no such import. One is kept for a day.", "IMPORT_NOT_FOUND")


def import_jobs(import_: Import) -> QuerySet[Job]:
    """Return the import's jobs. The row is read again, so this is up to date for a caller that has just locked it."""
    row = Import.objects.filter(pk=import_.pk)
    return Job.objects.filter(Q(pk__in=row.values("inspection")) | Q(pk__in=row.values("application")))


def previews(import_: Import) -> QuerySet[Preview]:
    return import_.previews.order_by("pk")


def listed_previews(import_: Import) -> QuerySet[Preview]:
    return previews(import_).defer("body", "files")


def get_preview(import_: Import, preview_id: int) -> Preview:
    return first_or_404(import_.previews.filter(pk=preview_id), "The inspection found no such skill.")


def results(import_: Import, outcome: str = "") -> QuerySet[Result]:
    return (import_.results.filter(outcome=outcome) if outcome else import_.results).order_by("pk")


def has_waiting_changes(import_: Import) -> bool:
    return import_.results.filter(change__state__in=Change.WAITING).exists()


def outcome_counts(import_: Import) -> list[tuple[str, int]]:
    return list(import_.results.values_list("outcome").annotate(Count("pk")).order_by("outcome"))


def existing_source(actor: Actor, import_: Import, collection: Collection | None = None) -> Source | None:
    """Return the source with the import's address, in `collection` or else in any that the actor may edit."""
    if import_.source and collection in (None, import_.source.collection):
        return import_.source
    same = _sources(actor).filter(key=import_.address.key(Credential.from_encrypted(import_.credential)))
    return (same.filter(collection=collection) if collection else same).first()


def suggested_collection(actor: Actor, import_: Import) -> str:
    existing = existing_source(actor, import_)
    return existing.collection.name if existing else import_.address.suggested_collection


def inspection_input(import_: Import) -> dict[str, str]:
    """Return the `input`, `subpath` and `username` that an inspection was started with. They hold no secret."""
    ciphertext = import_.inspection.payload.get("typed") if import_.inspection else None
    return json.loads(decrypt(ciphertext)) if ciphertext and not is_undecryptable(ciphertext) else {}
