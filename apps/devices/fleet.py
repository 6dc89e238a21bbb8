"""What a machine needs to judge any skill offline: the site's rules, and the digests that are approved or withdrawn.

Each sync asks for it, so it is cached and sent as the manifest is.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime
from operator import itemgetter
from typing import Any, NamedTuple, NotRequired, TypedDict
from uuid import UUID

from django.db.models import F, IntegerField, Q, QuerySet, Value
from django.db.models.functions import Coalesce

from apps.access.models import Collection
from apps.core.actor import Actor, Scope
from apps.core.prepared import prepared
from apps.core.selectors import site_settings
from apps.devices.models import AllowedMarketplace, AllowedSkill
from apps.devices.pilots import add_pilots, held_pilots
from apps.devices.selectors import withdrawn_filter
from apps.publishing.cache.answers import Answer, AnswerBody, AnswerCache, CachedAnswer, hash_of, merge_parts
from apps.publishing.cache.invalidation import ANY_EVENT
from apps.publishing.cache.parts import EMPTY_PART, Bucket, PartCache, make_part
from apps.publishing.cache.selections import cached_readable_ids, peek_readable_ids
from apps.publishing.cache.store import TaggedCache, caches_are_fresh, refresh_caches
from apps.publishing.models import Link, Pilot, Release, Version
from apps.publishing.pilots.selectors import cached_pilot_groups, peek_pilot_groups


class WithdrawnContent(TypedDict):
    digest: str
    version: int | None
    reason: str
    at: datetime


class FleetSkill(TypedDict):
    id: str
    name: str
    kind: str
    digest: str | None
    required: bool
    approved: list[str]
    withdrawn: list[WithdrawnContent]
    # For those of its digests where that differs: the digest of a copy that lost its executable bits or line endings.
    portable: dict[str, str]
    pilot: NotRequired[str]  # For a member of the pilot group: the one of `approved` that they are to have.


class NamedDigest(TypedDict):
    name: str
    digest: str


class FleetRules(TypedDict):
    unapproved_skills: str
    allowed_skills: list[NamedDigest]
    allowed_marketplaces: list[str]


class FleetBody(FleetRules, AnswerBody):
    skills: list[FleetSkill]


class _Rules(NamedTuple):
    rules: FleetRules
    hash: str


class _FleetKey(NamedTuple):
    collection_ids: frozenset[int]
    rules_hash: str
    pilot_group_ids: frozenset[int]


class _ApprovedRow(NamedTuple):
    """A version or a release, with the state of its skill."""

    skill_id: UUID
    name: str
    home_id: int
    digest: str
    portable_digest: str
    kind: str
    number: int | None
    admitted_to: list[int]
    latest_digest: str | None
    archived_at: datetime | None
    withdrawn_at: datetime | None
    reason: str | None
    pilot_state: str | None = None
    pilot_ended_at: datetime | None = None
    pilot_admitted_to: list[int] | None = None


_rules: TaggedCache[None, _Rules] = TaggedCache(1)
_fleets: AnswerCache[_FleetKey] = AnswerCache(lambda key: 700 + 80 * len(key.collection_ids), lambda key: 30)
_parts = PartCache(50_000)


def fleet(actor: Actor) -> Answer:
    """Describe the skills of each collection that `actor` can read.

    It is the same while delivery is off, since a withdrawal must then still reach the copies that were made by hand.
    """
    actor.require(Scope.READ)
    refresh_caches(actor)
    rules = _rules.get(None, lambda: _read_rules(actor), lambda _: [ANY_EVENT])
    ids, group_ids = cached_readable_ids(actor), cached_pilot_groups(actor)

    def build(earlier: Answer | None) -> Answer:
        parts = _parts.get(actor, ids, _read_skills)
        pilots = held_pilots(group_ids, ids) if group_ids else {}
        pilot_part = make_part(pilots, earlier.parts[-1] if earlier else EMPTY_PART) if pilots else EMPTY_PART
        return merge_parts(rules.rules, [*(parts[pk] for pk in sorted(parts)), pilot_part], _merge_buckets, earlier)

    return _fleets.get(_FleetKey(ids, rules.hash, group_ids), build, lambda: ids)


def cached_fleet(actor: Actor) -> CachedAnswer:
    """Return what is known of the fleet with no query."""
    actor.require(Scope.READ)
    if not caches_are_fresh(actor):
        return CachedAnswer()
    rules, ids, group_ids = _rules.peek(None), peek_readable_ids(actor), peek_pilot_groups(actor)
    if rules is None or ids is None or group_ids is None:
        return CachedAnswer()
    return _fleets.peek(_FleetKey(ids, rules.hash, group_ids))


@prepared
def _allowed_skills() -> QuerySet[AllowedSkill, tuple[str, str]]:
    # A machine whose user cannot read the withdrawn skill would otherwise go on allowing it.
    return AllowedSkill.objects.exclude(withdrawn_filter("digest")).values_list("name", "digest")


@prepared
def _allowed_marketplaces() -> QuerySet[AllowedMarketplace, tuple[str]]:
    return AllowedMarketplace.objects.values_list("name")


def _read_rules(actor: Actor) -> _Rules:
    rules = FleetRules(
        unapproved_skills=site_settings(actor).unapproved_skills,
        allowed_skills=[NamedDigest(name=name, digest=digest) for name, digest in sorted(_allowed_skills())],
        allowed_marketplaces=sorted(name for (name,) in _allowed_marketplaces()),
    )
    return _Rules(rules, hash_of(rules))


@prepared
def _required(collection_ids: list[int]) -> QuerySet[Collection, tuple[int]]:
    return Collection.objects.filter(pk__in=collection_ids, is_required=True).values_list("pk")


@prepared
def _links(collection_ids: list[int], skill_ids: list[UUID]) -> QuerySet[Link, tuple[UUID, int]]:
    links = Link.objects.filter(skill_id__in=skill_ids) if skill_ids else Link.objects.all()
    return links.filter(collection__in=collection_ids).values_list("skill_id", "collection_id")


@prepared
def _releases(collection_ids: list[int], skill_ids: list[UUID]) -> QuerySet[Release, tuple[Any, ...]]:
    return _approved_rows(Release.objects.all(), Value(None, IntegerField()), collection_ids, skill_ids)


@prepared
def _versions(collection_ids: list[int], skill_ids: list[UUID]) -> QuerySet[Version, tuple[Any, ...]]:
    of_pilot = ("pilot__state", "pilot__ended_at", "pilot__admitted_to")
    return _approved_rows(Version.objects.all(), F("number"), collection_ids, skill_ids, *of_pilot)


def _approved_rows(
    approved: QuerySet[Any], number: F | Value, collection_ids: list[int], skill_ids: list[UUID], *more: str
) -> QuerySet[Any, tuple[Any, ...]]:
    """Return the rows of these skills, or with none named, of all in the collections. The oldest comes first."""
    linked = Link.objects.filter(collection__in=collection_ids).values("skill_id")
    which = Q(skill_id__in=skill_ids) if skill_ids else Q(skill__home__in=collection_ids) | Q(skill__in=linked)
    rows = approved.filter(which).order_by("pk")
    return rows.values_list(
        *("skill_id", "skill__name", "skill__home_id", "revision_id", "revision__portable_digest"),
        *("revision__kind", number, "admitted_to"),
        *("skill__publication__version__revision_id", "skill__publication__archived_at"),
        Coalesce("revision__withdrawal__created_at", "skill__publication__withdrawn_at"),
        Coalesce("revision__withdrawal__reason", "skill__publication__withdrawn_reason"),
        *more,
    )


def _read_skills(collection_ids: list[int], skill_ids: list[UUID]) -> Iterator[tuple[int, FleetSkill]]:
    """Yield what the readers of each collection are told."""
    selected, required = set(collection_ids), {pk for (pk,) in _required(collection_ids)}
    linked_into, by_skill = defaultdict(list), defaultdict(list)
    for skill_id, collection_id in _links(collection_ids, skill_ids):
        linked_into[skill_id].append(collection_id)
    for row in (*_releases(collection_ids, skill_ids), *_versions(collection_ids, skill_ids)):
        by_skill[row[0]].append(_ApprovedRow(*row))
    for skill_id, rows in by_skill.items():
        for pk in selected & {rows[0].home_id, *linked_into[skill_id]}:
            skill = _describe_skill(rows, pk, pk in required)
            if skill["digest"] or skill["approved"] or skill["withdrawn"]:
                yield pk, skill


def _describe_skill(rows: Sequence[_ApprovedRow], collection_id: int, is_required: bool) -> FleetSkill:
    """Archiving retires a skill without a fault, so its content is neither approved nor withdrawn."""
    skill, by_digest = rows[-1], {row.digest: row for row in rows}
    granted = {row.digest for row in rows if collection_id in row.admitted_to or row.digest == skill.latest_digest}
    explained = granted | {row.digest for row in rows if collection_id in (row.pilot_admitted_to or ())}
    # A machine treats a stopped pilot as withdrawn, unless another version or a release has the same content.
    for digest in by_digest.keys() - {row.digest for row in rows if row.pilot_state != Pilot.State.STOPPED}:
        if not (row := by_digest[digest]).withdrawn_at:
            by_digest[digest] = row._replace(withdrawn_at=row.pilot_ended_at, reason="Its pilot was stopped.")
    served = {digest for digest in granted if not (by_digest[digest].withdrawn_at or skill.archived_at)}
    return FleetSkill(
        id=str(skill.skill_id),
        name=skill.name,
        kind=skill.kind,
        digest=skill.latest_digest if skill.latest_digest in served else None,
        required=is_required,
        approved=sorted(digest for digest in served if digest != skill.latest_digest),
        withdrawn=[
            # The reason for content that was never served here belongs to the collection that it was served in.
            WithdrawnContent(
                digest=digest,
                version=row.number,
                reason=(digest in explained and row.reason) or "",
                at=row.withdrawn_at,
            )
            for digest, row in sorted(by_digest.items())
            if row.withdrawn_at
        ],
        portable={
            digest: row.portable_digest
            for digest, row in sorted(by_digest.items())
            if row.portable_digest and (digest in served or row.withdrawn_at)
        },
    )


def _merge_buckets(buckets: Sequence[Bucket]) -> Bucket:
    *of_collections, pilots = buckets
    skills: dict[str, FleetSkill] = {}
    for bucket in filter(None, of_collections):
        skills |= {**bucket, **{pk: _merge_skills(skills[pk], bucket[pk]) for pk in skills.keys() & bucket}}
    return add_pilots(skills, pilots) if pilots else skills


def _merge_skills(first: FleetSkill, second: FleetSkill) -> FleetSkill:
    with_reasons_last = sorted(first["withdrawn"] + second["withdrawn"], key=itemgetter("digest", "reason"))
    return {
        **first,
        "required": first["required"] or second["required"],
        "approved": sorted({*first["approved"], *second["approved"]}),
        "withdrawn": list({content["digest"]: content for content in with_reasons_last}.values()),
        "portable": dict(sorted((first["portable"] | second["portable"]).items())),
    }
