"""The checks of `skillnote manage verify`: files against their hashes, and the rules that span tables.

Each `check_*` function yields a sentence for each fault that it finds.
"""

import hashlib
from collections import Counter
from collections.abc import Iterator
from itertools import groupby
from operator import itemgetter
from typing import Any
from uuid import UUID

from allauth.mfa.models import Authenticator
from django.apps import apps
from django.conf import settings
from django.db import DatabaseError, connection, models
from django.db.models import Aggregate, Count, Exists, F, Max, OuterRef, Q, QuerySet, Subquery, Sum
from django.db.models.functions import Length
from django.forms import model_to_dict

from apps.access.models import Collection, CollectionName
from apps.accounts.events import TOKEN_REVOKED
from apps.accounts.mail import MAIL_JOB
from apps.accounts.models import Token
from apps.authoring.models import Approval, Change
from apps.core.actor import Actor
from apps.core.encryption import is_undecryptable
from apps.core.events import EventType
from apps.core.models import Event, EventCounter, Job, SiteSettings
from apps.feedback.models import ALL_AGENTS, DailyRating, DailyUse, DetailedUse, Rating, RunningUse, Tally, Use
from apps.feedback.totals import DAY, RANGES, first_day
from apps.imports.models import Import, Source
from apps.notifications.models import Cursor, Webhook
from apps.operation.database import backup_tables, snapshot
from apps.packaging.models import Packing
from apps.packaging.packings import build_packing
from apps.publishing import events
from apps.publishing.models import Link, Pilot, Publication, Release, Version, Withdrawal
from apps.versioning.models import Blob, Chunk, Revision, RevisionFile, Skill, SkillName
from apps.versioning.requirements import revision_needs
from apps.versioning.storage import read_small_blobs, revision_files
from skillnote.format.archive import packed_checksum
from skillnote.format.errors import FormatError
from skillnote.format.paths import SKILL_MD
from skillnote.format.repair import repair
from skillnote.format.skill import Kind, load_files
from skillnote.format.tree import CHUNK_BYTES, File, digest

_EMPTY_SHA256 = hashlib.sha256().hexdigest()


def check_blobs() -> Iterator[str]:
    chunks = Chunk.objects.filter(sha256=OuterRef("pk")).values("sha256")
    sizes = chunks.annotate(size=Sum(Length("data"))).values("size")
    last_indexes = chunks.annotate(last=Max("index")).values("last")
    stored = Blob.objects.values_list("pk", "size", Subquery(sizes), Subquery(last_indexes))
    for sha256, size, stored_size, last_index in stored.iterator():
        if size != (stored_size or 0):
            yield f"file {sha256} has {stored_size or 0:,} of its {size:,} bytes{_used_in(sha256)}"
        elif size and last_index != (size - 1) // CHUNK_BYTES:
            yield f"file {sha256} has its chunks out of place{_used_in(sha256)}"
        elif not size and sha256 != _EMPTY_SHA256:
            yield f"file {sha256} does not match its hash{_used_in(sha256)}"
    whole = Chunk.objects.filter(Exists(Blob.objects.filter(pk=OuterRef("sha256"), purged_at=None)))
    in_order = whole.order_by("sha256", "index").values_list("sha256", "data")
    for sha256, rows in groupby(in_order.iterator(4), itemgetter(0)):
        hasher = hashlib.sha256()
        for _, data in rows:
            hasher.update(data)
        if hasher.hexdigest() != sha256:
            yield f"file {sha256} does not match its hash{_used_in(sha256)}"


def _used_in(sha256: str) -> str:
    uses = RevisionFile.objects.filter(blob_id=sha256).order_by("revision__name", "path")
    first = uses.values_list("path", "revision__name").first()
    return f"; it is {first[0]} of {first[1]}" if first else ""


def check_revisions() -> Iterator[str]:
    rows = RevisionFile.objects.order_by("revision_id").values_list("revision_id", "path", "executable", "blob_id")
    for revision_id, files in groupby(rows.iterator(), itemgetter(0)):
        listed = (File(path, 0, executable, lambda: iter(()), sha256) for _, path, executable, sha256 in files)
        if digest(listed) != revision_id:
            yield f"revision {revision_id} does not match its digest"
    own_skill_md = RevisionFile.objects.filter(revision=OuterRef("pk"), path=SKILL_MD, blob=OuterRef("skill_md"))
    astray = Revision.objects.filter(~Exists(own_skill_md), kind=Kind.SKILL)
    yield from _revision_faults(astray, f"does not point at its own {SKILL_MD}")
    counted = _unpurged_revisions().annotate(count=Count("files"), total=Sum("files__blob__size"))
    miscounted = counted.exclude(Q(count=F("file_count"), total=F("size")))
    yield from _revision_faults(miscounted, "misstates its size or its file count")
    revived = Revision.objects.filter(files__blob__purged_at__isnull=False, withdrawal=None)
    yield from _revision_faults(revived.distinct(), "holds a purged file, and is not withdrawn")


def check_descriptions() -> Iterator[str]:
    """Check each revision's name and description, which lists give to agents in place of the file's own."""
    rows = _unpurged_revisions().exclude(skill_md=None).values_list("pk", "name", "description", "skill_md")
    for revision_id, name, description, sha256 in rows.iterator():
        try:
            read = repair(read_small_blobs([sha256])[sha256], name, settings.LIMITS)
        except FormatError:
            continue  # It was accepted under other limits, or is damaged, which `check_blobs` reports.
        if (read.name, read.description) != (name, description):
            yield f"revision {revision_id} of {name} is listed with another name or description than its {SKILL_MD} has"
    for plugin in _unpurged_revisions().filter(kind=Kind.PLUGIN).iterator():
        if not _is_listed_as_written(plugin):
            yield f"revision {plugin.pk} of {plugin.name} is not listed as its manifest and its skills say"


def _is_listed_as_written(plugin: Revision) -> bool:
    try:
        content = load_files(revision_files(plugin), settings.LIMITS, as_plugin=True)
    except (FormatError, Chunk.DoesNotExist):
        return True  # It was accepted under other limits, or is damaged, which `check_blobs` reports.
    written = {(skill.name, skill.file.path, skill.file.sha256, skill.parsed.description) for skill in content.skills}
    listed = set(plugin.plugin_skills.values_list("name", "path", "skill_md", "description"))
    return (content.name, content.description, written) == (plugin.name, plugin.description, listed)


def check_requirements() -> Iterator[str]:
    """Check the rows from which sync works out dependencies against the frontmatter that was reviewed."""
    mentioned = Q(extra_frontmatter__contains="requires") | Q(plugin_skills__extra_frontmatter__contains="requires")
    candidates = Revision.objects.filter(mentioned | Q(requirements__isnull=False))
    for revision in _unpurged_revisions().filter(pk__in=candidates.values("pk")).iterator():
        try:
            content = load_files(revision_files(revision), settings.LIMITS, as_plugin=revision.is_plugin)
        except (FormatError, Chunk.DoesNotExist):
            continue  # It was accepted under other limits, or is damaged, which `check_blobs` reports.
        if list(content.requires) != revision_needs(revision.pk):
            yield f"revision {revision.pk} of {revision.name} is listed with other requirements than it declares"


def check_archives() -> Iterator[str]:
    releases = Release.objects.filter(revision__in=_unpurged_revisions())
    for release in releases.select_related("skill", "revision").iterator():
        try:
            is_same = packed_checksum(revision_files(release.revision)) == release.checksum
        except Chunk.DoesNotExist:
            is_same = False
        if not is_same:
            yield f"release {release} of {release.skill} no longer packs to its checksum"
    for packing in Packing.objects.filter(revision__in=_unpurged_revisions()).select_related("revision").iterator(20):
        try:
            made = build_packing(packing.pk, revision_files(packing.revision))
            is_same = model_to_dict(made) == model_to_dict(packing)
        except Chunk.DoesNotExist:
            is_same = False
        if not is_same:
            yield f"revision {packing.pk} of {packing.revision.name} no longer packs to its ZIP checksum or git ids"


def _unpurged_revisions() -> QuerySet[Revision]:
    purged = RevisionFile.objects.filter(blob__purged_at__isnull=False)
    return Revision.objects.exclude(pk__in=purged.values("revision_id"))


def _revision_faults(rows: QuerySet[Revision], fault: str) -> Iterator[str]:
    return (f"revision {revision_id} of {name} {fault}" for revision_id, name in rows.values_list("pk", "name"))


def check_events() -> Iterator[str]:
    last = EventCounter.objects.values_list("last_event", flat=True).first()
    if last is None or not SiteSettings.objects.exists():
        yield "the site's event counter or its settings are missing"
        return
    if missing := last - Event.objects.filter(number__range=(1, last)).count():
        yield f"the audit log misses {missing:,} of its {last:,} events"
    if Event.objects.filter(number__gt=last).exists():
        yield f"the audit log goes past its counter, {last:,}, so the next write will fail"
    if Cursor.objects.filter(last_event__gt=last).exists():
        yield "notifications are ahead of the audit log, and will pass over events"


def check_versions() -> Iterator[str]:
    counted = Publication.objects.annotate(count=Count("skill__versions"), last=Max("skill__versions__number"))
    yield from _skill_faults(counted.exclude(count=F("last")), "misses a version")
    once_live = Q(skill__versions__pilot=None) | Q(skill__versions__pilot__state=Pilot.State.PROMOTED)
    published = Publication.objects.annotate(last=Max("skill__versions__number", filter=once_live, default=0))
    not_latest = published.filter(~Q(version__number=F("last")) | ~Q(version__skill=F("skill")))
    yield from _skill_faults(not_latest, "does not serve its latest version")
    yield from _skill_faults(Version.objects.filter(skill__publication=None), "has versions, but no latest one")
    adding = (events.SKILL_PUBLISHED.kind, events.SKILL_ROLLED_BACK.kind, events.PILOT_STARTED.kind)
    # A promotion publishes a version that was counted when its pilot began.
    added = Count("pk", filter=Q(kind__in=adding)) - Count("pk", filter=Q(kind=events.PILOT_PROMOTED.kind))
    about_versions = Event.objects.filter(kind__in=(*adding, events.PILOT_PROMOTED.kind))
    logged = dict(about_versions.values_list("skill_id").annotate(added=added))
    for pk, name, count in Skill.objects.annotate(count=Count("versions")).values_list("pk", "name", "count"):
        if count != logged.get(pk, 0):
            yield f"{name} has {count:,} versions, and the audit log has {logged.get(pk, 0):,}"
    yield from _pilot_faults()


def _pilot_faults() -> Iterator[str]:
    stops = Event.objects.filter(kind=events.PILOT_STOPPED.kind).values_list("skill_id", "data__version")
    stopped = set(stops)
    for pilot in Pilot.objects.select_related("version__skill__publication"):
        version, is_running = pilot.version, pilot.state == Pilot.State.RUNNING
        what, publication = f"{pilot} of {version.skill.name}", getattr(version.skill, "publication", None)
        if pilot.state != Pilot.State.PROMOTED and version.admitted_to:
            yield f"{what} was never promoted, and is served to everyone"
        if pilot.state != Pilot.State.STOPPED and (version.skill_id, version.number) in stopped:
            yield f"{what} was stopped, and is not marked so"
        is_on_top = publication and (publication.last_pilot_id, publication.version_id) == (pilot.pk, pilot.baseline_id)
        if is_running and not is_on_top:
            yield f"{what} is running, and is not on top of the published version"


def check_approvals() -> Iterator[str]:
    same_content = {"skill": OuterRef("skill"), "revision": OuterRef("revision")}
    approved = Change.objects.filter(state=Change.State.APPROVED, **same_content)
    its_own = Exists(approved.filter(pk=OuterRef("change_id")))
    for name, number in Version.objects.filter(~its_own, rolled_back_to=None).values_list("skill__name", "number"):
        yield f"version {number} of {name} has no approved change"
    earlier = Version.objects.filter(number=OuterRef("rolled_back_to"), number__lt=OuterRef("number"), **same_content)
    rollbacks = Version.objects.exclude(rolled_back_to=None)
    for name, number in rollbacks.filter(~Exists(earlier)).values_list("skill__name", "number"):
        yield f"version {number} of {name} is not the content that it rolled back to"
    for name, release in Release.objects.filter(~Exists(approved)).values_list("skill__name", "name"):
        yield f"release {release} of {name} has no approved change"
    passed = Version.objects.values_list("skill__name", "number", "policy", "approvers")
    for name, number, policy, approvers in passed.iterator():
        if len(approvers) < policy.get("required_approvals", 0):
            yield f"version {number} of {name} has fewer approvals than its policy asked for"
    in_force = Approval.objects.filter(voided_at=None, change__state__in=Change.WAITING)
    for change_id in in_force.exclude(digest=F("change__revision_id")).values_list("change_id", flat=True).distinct():
        yield f"change {change_id} keeps an approval of other content"


def check_names() -> Iterator[str]:
    holds_name = Exists(SkillName.objects.filter(skill=OuterRef("skill"), name=OuterRef("skill__name")))
    yield from _skill_faults(Publication.objects.filter(~holds_name, archived_at=None), "does not hold its own name")
    renamed = Publication.objects.exclude(skill__name=F("version__revision__name"))
    yield from _skill_faults(renamed, "is not named as its latest version says")
    holds_name = Exists(CollectionName.objects.filter(collection=OuterRef("pk"), name=OuterRef("name")))
    for collection in Collection.objects.filter(~holds_name, deleted_at=None):
        yield f"the collection {collection} does not hold its own name"


def check_placement() -> Iterator[str]:
    yield from _skill_faults(Link.objects.filter(collection=F("skill__home")), "is linked into its own home")
    homeless = Publication.objects.filter(archived_at=None, skill__home__deleted_at__isnull=False)
    yield from _skill_faults(homeless, "is not archived, and its collection is deleted")
    logged = Event.objects.filter(
        kind=events.SKILL_LINKED.kind, skill_id=OuterRef("skill"), collection_id=OuterRef("collection")
    )
    for name, collection in Link.objects.filter(~Exists(logged)).values_list("skill__name", "collection__name"):
        yield f"{name} is linked into {collection}, and the audit log does not say so"


def check_withdrawals() -> Iterator[str]:
    """Check that whatever the log says was withdrawn, archived or revoked is marked so, and cannot be served."""
    withdrawn = set(Withdrawal.objects.values_list("pk", flat=True))
    logged = _not_undone(events.REVISION_WITHDRAWN, [events.REVISION_REINSTATED], "data__digest")
    for revision_id in sorted(logged - withdrawn):
        yield f"revision {revision_id} was withdrawn and never reinstated, and is not marked so"
    unarchiving = [events.SKILL_UNARCHIVED, events.SKILL_PUBLISHED, events.SKILL_ROLLED_BACK]
    for mark, done, undone_by in (
        ("withdrawn", events.SKILL_WITHDRAWN, [events.SKILL_REINSTATED]),
        ("archived", events.SKILL_ARCHIVED, unarchiving),
    ):
        logged = _not_undone(done, undone_by, "skill_id")
        for pk, name in Publication.objects.filter(**{f"{mark}_at": None}).values_list("pk", "skill__name"):
            if pk in logged:
                yield f"{name} was {mark} and never brought back, and is not marked so"
    revoked = _not_undone(TOKEN_REVOKED, [], "data__token")
    for pk, name in Token.objects.filter(revoked_at=None).values_list("pk", "user__username").iterator():
        if str(pk) in revoked:
            yield f"token {pk} of {name} was revoked, and is not marked so"


def _not_undone(done: EventType, undone_by: list[EventType], key: str) -> set[Any]:
    """Return the values of `key` whose last event, among these kinds, is `done`."""
    kinds = [event_type.kind for event_type in (done, *undone_by)]
    last = dict(Event.objects.filter(kind__in=kinds).order_by("number").values_list(key, "kind"))
    return {value for value, last_kind in last.items() if last_kind == done.kind}


def _skill_faults(rows: QuerySet[Any], fault: str) -> Iterator[str]:
    return (f"{name} {fault}" for name in sorted(set(rows.values_list("skill__name", flat=True))))


def check_structure() -> Iterator[str]:
    """Check SQLite's pages, indexes and constraints. PostgreSQL has such a check only as an extension."""
    if connection.vendor == "sqlite":
        with connection.cursor() as cursor:
            yield from (f"SQLite: {text}" for (text,) in cursor.execute("PRAGMA integrity_check") if text != "ok")


def check_references() -> Iterator[str]:
    """Check foreign keys. Both databases let a session switch them off, and SQLite's own shell starts that way."""
    for table in backup_tables(apps).values():
        for field in table._meta.concrete_fields:
            if isinstance(field, models.ForeignKey):
                target = field.target_field.model
                has_target = Exists(target._base_manager.filter(pk=OuterRef(field.attname)))
                if count := table._base_manager.filter(~has_target, **{f"{field.attname}__isnull": False}).count():
                    yield f"{table._meta.db_table} has {count:,} broken references to {target._meta.db_table}"


def check_sequences() -> Iterator[str]:
    """Check that no PostgreSQL sequence is behind its table, which would fail the next insert."""
    if connection.vendor != "postgresql":
        return
    for table in backup_tables(apps).values():
        key = table._meta.auto_field
        if key and (highest := table._base_manager.aggregate(highest=Max("pk"))["highest"]):
            with connection.cursor() as cursor:
                given = "SELECT pg_sequence_last_value(pg_get_serial_sequence(%s, %s))"
                cursor.execute(given, [table._meta.db_table, key.column])
                if (cursor.fetchone()[0] or 1) < highest:  # A single-row table never uses its sequence.
                    yield f"the sequence of {table._meta.db_table} is behind its rows"


def check_uses() -> Iterator[str]:
    """Check the totals of uses against each other, and against the reports, of which the old ones are deleted."""
    daily, counted = DailyUse.objects.all(), Use.objects.filter(is_counted=True)
    overall, by_agent = RunningUse.objects.filter(agent=ALL_AGENTS), RunningUse.objects.exclude(agent=ALL_AGENTS)
    ever = _by_skill(daily, Sum("uses"))
    yield from _total_faults(_by_skill(counted, Count("pk")) - ever, "has more reports of use than its totals count")
    yield from _compare_totals(ever, _by_skill(DetailedUse.objects.all(), Sum("uses")), "by person")
    expected = {"ever": ever}
    if as_of := Tally.objects.values_list("as_of", flat=True).first():
        expected["last_24_hours"] = _by_skill(counted.filter(at__gt=as_of - DAY), Count("pk"))
        for days, column in RANGES.items():
            expected[column] = _by_skill(daily.filter(day__gte=first_day(as_of.date(), days)), Sum("uses"))
    for column, sums in expected.items():
        span = column.replace("_", " ")
        yield from _compare_totals(sums, _by_skill(overall, Sum(column)), span)
        yield from _compare_totals(sums, _by_skill(by_agent, Sum(column)), f"{span}, by agent")


def check_ratings() -> Iterator[str]:
    uncounted = _by_skill(Rating.objects.all(), Count("pk")) - _by_skill(DailyRating.objects.all(), Sum("ratings"))
    yield from _total_faults(uncounted, "has more ratings than its totals count")


def _by_skill(rows: QuerySet[Any], amount: Aggregate) -> Counter[UUID]:
    return Counter(dict(rows.order_by().values_list("skill_id").annotate(amount=amount)))


def _compare_totals(expected: Counter[UUID], actual: Counter[UUID], which: str) -> Iterator[str]:
    return _total_faults((expected - actual) + (actual - expected), f"has a wrong total of uses: {which}")


def _total_faults(differences: Counter[UUID], fault: str) -> Iterator[str]:
    return (f"{skill} {fault}" for skill in Skill.objects.in_bulk(differences).values())


_CHECKS = (
    check_structure,
    check_references,
    check_sequences,
    check_blobs,
    check_revisions,
    check_descriptions,
    check_requirements,
    check_archives,
    check_events,
    check_versions,
    check_approvals,
    check_names,
    check_placement,
    check_withdrawals,
    check_uses,
    check_ratings,
)


def find_faults(actor: Actor) -> Iterator[str]:
    """Run every check. It is safe while the site runs, since each reads one snapshot and holds up no writer."""
    actor.require_site_admin()
    for check in _CHECKS:
        try:
            with snapshot():
                yield from check()
        except DatabaseError as error:
            yield f"the check of {check.__name__.removeprefix('check_')} could not finish: {error}"


def lost_secrets(actor: Actor) -> list[str]:
    """List what the secret key cannot decrypt, and what to do. It stays stored, in case the old key turns up."""
    actor.require_site_admin()
    return sorted({item for item, encrypted in _encrypted_items() if is_undecryptable(encrypted)})


def describe_lost_secrets(lost: list[str]) -> str:
    heading = "These were encrypted under another secret key, and cannot be read. Passwords and tokens still work."
    return "\n  ".join([heading, *lost])


def _encrypted_items() -> Iterator[tuple[str, str]]:
    for name, data in Authenticator.objects.values_list("user__username", "data"):
        item = f"the authenticator app and recovery codes of {name}: run `skillnote manage reset_second_factor {name}`"
        yield item, data.get("secret") or data.get("seed") or ""
    for source in Source.objects.select_related("collection").exclude(credential=""):
        yield f"the credential for {source}, a source of {source.collection}: enter it again", source.credential
    for started in Import.objects.select_related("user").filter(source=None).exclude(credential=""):
        yield f"the credential for {started.url}, which {started.user} was importing: start again", started.credential
    for webhook in Webhook.objects.select_related("collection"):
        which = f"the webhook of {webhook.collection} to {webhook.host}"
        yield f"the address of {which}: enter it again", webhook.sealed_url
        yield f"the signing secret of {which}: replace it", webhook.sealed_secret
    for job in Job.objects.filter(kind=MAIL_JOB, state__in=[Job.State.QUEUED, Job.State.RUNNING]):
        yield f"an unsent mail, job {job.pk}: ask for the invitation or link again", job.payload["sealed"]
