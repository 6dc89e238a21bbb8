import uuid

from django.db import models
from django.utils import timezone

from apps.access.models import Collection
from apps.accounts.models import User
from apps.authoring.actions.advance import ALREADY_LATEST
from apps.authoring.models import Change
from apps.core.models import Job
from apps.imports.fetch.address import Address, Via
from apps.versioning.models import Revision, Skill
from skillnote.format.repair import NameRepair
from skillnote.format.skill import Kind

DAILY = 24 * 60


class RemoteLocation(models.Model):
    """The address of a source, and the credential needed to read it."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    url = models.TextField()
    via = models.CharField(max_length=16)
    ref = models.CharField(max_length=255, blank=True)
    subpath = models.TextField(blank=True)
    kind = models.CharField(max_length=16, blank=True)
    credential = models.TextField(blank=True)  # This is encrypted.
    host_key = models.TextField(blank=True)  # For SSH, this is the known_hosts line from the first connection.
    plugins = models.BooleanField(default=False, db_default=False)  # Its plugins are taken whole.
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        abstract = True

    @property
    def address(self) -> Address:
        return Address(self.url, self.via, self.ref, self.subpath)


class Source(RemoteLocation):
    """A repository or URL that a collection imported skills from, and checks for updates.

    A source stops when its owner may no longer import into the collection, until an editor takes it over.
    """

    class Failure(models.TextChoices):
        UNREACHABLE = "unreachable"
        ERROR = "error"
        STOPPED = "stopped"

    collection = models.ForeignKey(Collection, on_delete=models.PROTECT, db_index=False)
    key = models.CharField(max_length=64)  # See `Address.key`.
    owner = models.ForeignKey(User, on_delete=models.PROTECT)  # Scheduled refreshes use this user's rights.
    refresh_minutes = models.PositiveIntegerField(null=True, default=DAILY)
    pinned = models.BooleanField(default=False)

    imported_sha = models.CharField(max_length=64, blank=True)
    upstream_sha = models.CharField(max_length=64, blank=True)
    # A scheduled refresh skips the fetch while upstream is at this sha.
    settled_sha = models.CharField(max_length=64, blank=True)
    # The entries describe this commit, as it was read under these rules. See `content.reading_rules`.
    matched_sha = models.CharField(max_length=64, blank=True, default="", db_default="")
    matched_rules = models.CharField(max_length=64, blank=True, default="", db_default="")
    last_synced_at = models.DateTimeField(null=True)
    last_checked_at = models.DateTimeField(null=True)
    next_check_at = models.DateTimeField(null=True, db_index=True)
    failure = models.CharField(max_length=16, choices=Failure, blank=True)
    failures = models.PositiveIntegerField(default=0)  # This counts consecutive failures.
    error = models.TextField(blank=True)

    last_job = models.ForeignKey(Job, null=True, on_delete=models.SET_NULL, related_name="+")
    # Only this job may change the source's skills, until its lease ends. See `JobContext.lock_source`.
    held_by = models.ForeignKey(Job, null=True, on_delete=models.SET_NULL, related_name="+")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["collection", "key"], name="source_once")]

    def __str__(self) -> str:
        return str(self.address)

    def skill_address(self, plugin_url: str) -> Address:
        """Return the address of one of its skills. A marketplace may keep a plugin at another URL."""
        if not plugin_url:
            return self.address
        return Address(plugin_url, Via.DOWNLOAD if plugin_url.lower().endswith(".zip") else Via.GIT)


class UpstreamSkill(models.Model):
    """A skill that a source has or had, and the local skill that follows it, if any. The code calls a row an entry.

    `actions.refresh.match_entries` sets NEW, LEFT and REMOVED. `actions.update` sets CURRENT, CHANGED and DECLINED.
    """

    class State(models.TextChoices):
        NEW = "new"  # It appeared upstream after the import, and is on offer.
        LEFT = "left"  # It was on offer, and was not chosen or was dismissed.
        CURRENT = "current"  # The local skill, or the change that first imports it, has upstream's content.
        CHANGED = "changed"  # Upstream has content that the local skill lacks.
        DECLINED = "declined"  # Upstream's content was turned down here, and is not proposed again.
        REMOVED = "removed"  # Upstream no longer has it.

    source = models.ForeignKey(Source, on_delete=models.CASCADE, related_name="skills")
    path = models.TextField()
    url = models.TextField(blank=True)  # This is set for a marketplace's plugin that is kept elsewhere.
    name = models.CharField(max_length=64, blank=True)  # This is the name upstream.
    # This is a hash of the content without the name, by which a renamed or moved skill is recognised.
    likeness = models.CharField(max_length=64, blank=True)
    description = models.TextField(blank=True)  # This is kept only while the skill is on offer.
    state = models.CharField(max_length=16, choices=State)
    note = models.TextField(blank=True)  # This says why upstream's content is not proposed.

    skill = models.OneToOneField(Skill, null=True, on_delete=models.PROTECT, related_name="upstream")
    own_name = models.CharField(max_length=64, blank=True)  # This replaces upstream's name if that was taken here.
    # The next three are upstream's own content under the local name, never a merge. `digest` is what upstream has now,
    # `base` is what the latest version includes, and `pending` is what `change` would bring in.
    digest = models.CharField(max_length=64, blank=True)
    base = models.ForeignKey(Revision, null=True, on_delete=models.PROTECT, related_name="+")
    pending = models.ForeignKey(Revision, null=True, on_delete=models.PROTECT, related_name="+")
    base_sha = models.CharField(max_length=64, blank=True)
    change = models.ForeignKey(Change, null=True, on_delete=models.PROTECT, related_name="+")
    # The import gave `change` this digest. If it has another now, a person has edited it.
    written_digest = models.CharField(max_length=64, blank=True)
    # This maps an upstream digest to the id of the finished change that proposed it.
    ended = models.JSONField(default=dict)
    # This identifies the fetched files that gave `digest`, if they are known. See `content.fingerprint`.
    fingerprint = models.CharField(max_length=64, blank=True, default="", db_default="")

    @property
    def is_change_merged(self) -> bool:
        """Whether `change` was approved, or was closed because the latest version already had its content."""
        change = self.change
        return change is not None and (change.state == Change.State.APPROVED or change.resolution == ALREADY_LATEST)

    @property
    def merged_upstream(self) -> tuple[str | None, str]:
        """The digest and commit of the upstream content that the latest version includes."""
        if self.change and self.is_change_merged:
            return self.pending_id, self.change.source.get("sha") or self.source.imported_sha
        return self.base_id, self.base_sha

    @property
    def ended_changes(self) -> dict[str, str]:
        """`ended`, plus `change` if that has finished since the row was saved."""
        if self.change and self.pending_id and not self.change.is_waiting:
            return {**self.ended, self.pending_id: str(self.change_id)}
        return dict(self.ended)


class Import(RemoteLocation):
    """One user's import of a source, from inspecting it to applying the choices. It is deleted after a day."""

    user = models.ForeignKey(User, on_delete=models.CASCADE)
    browsed = models.TextField(blank=True)
    sha = models.CharField(max_length=64, blank=True)
    warnings = models.JSONField(default=list)
    recommends_plugins = models.BooleanField(default=False, db_default=False)  # See `SkillListing.splits_plugins`.
    source = models.ForeignKey(Source, null=True, on_delete=models.SET_NULL)
    inspection = models.ForeignKey(Job, null=True, on_delete=models.SET_NULL, related_name="+")
    application = models.ForeignKey(Job, null=True, on_delete=models.SET_NULL, related_name="+")

    @property
    def address(self) -> Address:
        return Address(self.url, self.via, self.ref, self.subpath, self.browsed)

    @property
    def credential_source(self) -> Source | None:
        """The source whose credential this import borrows, if it has none of its own."""
        return None if self.credential else self.source


class Preview(models.Model):
    """What an inspection found at one path."""

    of = models.ForeignKey(Import, on_delete=models.CASCADE, related_name="previews")
    path = models.TextField()
    nested_in = models.TextField(blank=True)
    kind = models.CharField(max_length=8, default=Kind.SKILL.value, db_default=Kind.SKILL.value)
    name = models.TextField()
    description = models.TextField(blank=True)
    digest = models.CharField(max_length=64, blank=True)
    licence = models.TextField(blank=True)
    body = models.TextField(blank=True)  # Only the start is kept.
    files = models.JSONField(default=list)
    file_count = models.PositiveIntegerField(default=0)
    warnings = models.JSONField(default=list)
    findings = models.JSONField(default=list)
    is_blocked = models.BooleanField(default=False)
    reason = models.TextField(blank=True)  # This says why the skill cannot be imported.
    first_path = models.TextField(blank=True)  # This is the path of an earlier skill with the same name.
    likeness = models.CharField(max_length=64, blank=True, default="")  # See `UpstreamSkill.likeness`.
    is_lone_file = models.BooleanField(default=False)  # See `FoundSkill.is_lone_file`.
    repair = models.JSONField(null=True)  # This holds the fields of `name_repair`.

    @property
    def name_repair(self) -> NameRepair | None:
        return NameRepair(**self.repair) if self.repair else None


class Result(models.Model):
    """The outcome for one skill. It is saved in the transaction of the skill's change, so a retried job can resume."""

    of = models.ForeignKey(Import, on_delete=models.CASCADE, related_name="results")
    path = models.TextField()
    name = models.TextField()
    original_name = models.TextField()
    kind = models.CharField(max_length=8, default=Kind.SKILL.value, db_default=Kind.SKILL.value)
    digest = models.CharField(max_length=64, blank=True)  # This is upstream's digest.
    outcome = models.CharField(max_length=16)
    reason = models.CharField(max_length=32, blank=True)  # This says why it was skipped or renamed.
    messages = models.JSONField(default=list)
    change = models.ForeignKey(Change, null=True, on_delete=models.PROTECT, related_name="+")


class Moved(models.Model):
    """Records that `import_skillnote` has imported a row of the original SkillNote, so that the next run skips it."""

    original_id = models.UUIDField(primary_key=True)
    skill = models.ForeignKey(Skill, null=True, on_delete=models.PROTECT, related_name="+")
    digest = models.CharField(max_length=64, blank=True)
    version = models.PositiveIntegerField(null=True)

    # The other fields are only for skills. These are its collections in the original at the last run, home first.
    collection_ids = models.JSONField(default=list)
    # This is the last run that read the skill's installation. A skill that another installation lacks was not deleted.
    run = models.UUIDField(null=True)
    is_deleted = models.BooleanField(default=False)  # A run archived it because the original no longer had it.
