import uuid

from django.db import models
from django.utils import timezone

from apps.access.models import Collection
from apps.accounts.models import User
from skillnote.format.requires import MAX_PIN_CHARS
from skillnote.format.skill import Kind


class Skill(models.Model):
    """A skill's identity. Its content is in revisions, and the `publishing` app says which of them is live."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    name = models.CharField(max_length=64, db_index=True)
    home = models.ForeignKey(Collection, on_delete=models.PROTECT, related_name="skills")
    created_at = models.DateTimeField(default=timezone.now)

    def __str__(self) -> str:
        return self.name


class SkillName(models.Model):
    """A name that a skill holds, now or from before a rename. The primary key is what makes names unique."""

    name = models.CharField(primary_key=True, max_length=64)
    skill = models.ForeignKey(Skill, on_delete=models.CASCADE, related_name="names")


class Blob(models.Model):
    """A file's content, by its hash. The row is written after its chunks, so a blob that exists is complete."""

    sha256 = models.CharField(primary_key=True, max_length=64)
    size = models.BigIntegerField()
    lf_sha256 = models.CharField(max_length=64, blank=True)  # Its hash with LF for each CRLF, if that is another.
    touched_at = models.DateTimeField(default=timezone.now)
    purged_at = models.DateTimeField(null=True)  # Its chunks then hold a notice, and its size is the notice's.
    # Who stored it first. It counts against their limit until it is approved.
    stored_by = models.ForeignKey(User, null=True, on_delete=models.SET_NULL, related_name="+")


class Chunk(models.Model):
    sha256 = models.CharField(max_length=64)
    index = models.PositiveIntegerField()
    touched_at = models.DateTimeField(default=timezone.now)
    data = models.BinaryField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["sha256", "index"], name="chunk_once")]


class Revision(models.Model):
    """An immutable file tree. The other columns are derived from its files, so that lists need not read them."""

    digest = models.CharField(primary_key=True, max_length=64)
    kind = models.CharField(max_length=8, default=Kind.SKILL.value, db_default=Kind.SKILL.value)
    name = models.CharField(max_length=64)
    description = models.TextField()
    extra_frontmatter = models.TextField(blank=True)
    skill_md = models.ForeignKey(Blob, null=True, on_delete=models.PROTECT)  # Null for a plugin.
    file_count = models.PositiveIntegerField()
    size = models.BigIntegerField()
    # The digest of a copy whatever its line endings and executable bits, if that is not `digest` itself.
    portable_digest = models.CharField(max_length=64, blank=True)
    created_at = models.DateTimeField(default=timezone.now)
    stored_by = models.ForeignKey(User, null=True, on_delete=models.SET_NULL, related_name="+")

    def __str__(self) -> str:
        return self.digest[:12]

    @property
    def is_plugin(self) -> bool:
        return self.kind == Kind.PLUGIN


class PluginSkill(models.Model):
    """A skill inside a plugin's revision. It is reviewed, served and withdrawn only with that revision."""

    revision = models.ForeignKey(Revision, on_delete=models.CASCADE, related_name="plugin_skills", db_index=False)
    name = models.CharField(max_length=255)  # Agents call it PLUGIN:NAME.
    path = models.TextField()  # That of its SKILL.md.
    description = models.TextField()
    extra_frontmatter = models.TextField(blank=True)
    skill_md = models.ForeignKey(Blob, on_delete=models.PROTECT)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["revision", "name"], name="skill_once_per_plugin")]


class Requirement(models.Model):
    """A skill or plugin that a revision needs. It is kept as a name, since no skill need hold that name yet."""

    revision = models.ForeignKey(Revision, on_delete=models.CASCADE, related_name="requirements", db_index=False)
    name = models.CharField(max_length=64)
    pin = models.CharField(max_length=MAX_PIN_CHARS, blank=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["revision", "name", "pin"], name="requirement_once")]
        indexes = [models.Index(fields=["name"], name="requirement_by_name")]


class RevisionFile(models.Model):
    revision = models.ForeignKey(Revision, on_delete=models.CASCADE, related_name="files", db_index=False)
    path = models.TextField()
    executable = models.BooleanField()
    blob = models.ForeignKey(Blob, on_delete=models.PROTECT)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["revision", "path"], name="path_once_per_revision")]
