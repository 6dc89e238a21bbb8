"""Request bodies and replies for skills and their versions."""

from collections.abc import Mapping
from typing import Any, NotRequired, TypedDict
from uuid import UUID

from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers
from rest_framework.response import Response

from apps.access.models import Role
from apps.access.selectors import collection_names
from apps.api.review.serializers import WaitingChange, waiting_change
from apps.api.serializers import NOT_BLANK, OPTIONAL, Body, EditBody, IntegerField, TextField, TextListField, iso
from apps.authoring.effects.skills import SkillEffects
from apps.authoring.outcomes import WriteResult
from apps.authoring.provenance import GitSource, git_sources
from apps.connector.selectors import is_opted_in
from apps.core.actor import Actor, Scope
from apps.imports.selectors import origins
from apps.publishing.cache.listing import LiveSkill, cached_bodies
from apps.publishing.dependencies.selectors import dependents
from apps.publishing.models import Version
from apps.publishing.pins import newest_releases, readable_versions
from apps.publishing.selectors import find_deliverable, visible_collection_names
from apps.publishing.status import SkillStatus, is_withdrawn
from apps.versioning.plugin_skills import full_name, plugin_skills_by_digest
from apps.versioning.requirements import revision_needs
from apps.versioning.storage import revision_bodies
from apps.versioning.text import body_and_files
from skillnote.format.skill import Kind


class NewSkillBody(EditBody):
    slug = TextField(**OPTIONAL, max_length=200, help_text="A skill has one name. If both are given, this is it.")
    collections = TextListField(
        {"minItems": 1}, help_text="The first is the home. Those that do not exist are created."
    )


class SkillEditBody(EditBody):
    collections = TextListField(**OPTIONAL, help_text="All of them, the home first.")
    base_version = IntegerField(**OPTIONAL, help_text="Refuse with 409 unless this is still the latest version.")


class MoveBody(Body):
    collection = TextField(allow_blank=False)
    note = TextField(default="")


@extend_schema_field({"oneOf": [{"type": "integer"}, {"type": "string"}]})
class VersionField(serializers.Field[Any, Any, Any, Any]):
    def to_internal_value(self, data: Any) -> Any:
        if type(data) not in (int, str):
            raise serializers.ValidationError("Expected a version's number or name.")
        return str(data)[:200]


class WithdrawBody(Body):
    reason = TextField(NOT_BLANK)
    version = VersionField(**OPTIONAL, help_text="Only this version's content. Absent: the whole skill.")


class ReinstateBody(WithdrawBody):
    reason = TextField(default="")


class SkillItem(TypedDict):
    id: str
    kind: str
    name: str
    slug: str
    description: str
    collections: list[str]
    currentVersion: int
    digest: str
    extra_frontmatter: str | None
    content_md: NotRequired[str]
    latestVersion: str | None  # This and the next two describe the newest release.
    status: str | None
    channel: str | None
    origin: dict[str, Any] | None


class FileEntry(TypedDict):
    path: str
    size: int
    sha256: str
    executable: bool


class PluginSkillItem(TypedDict):
    name: str
    description: str
    path: str


class SkillText(TypedDict):
    """A skill's text. Every field is null if the caller may not read it."""

    description: str | None
    content_md: str | None
    extra_frontmatter: str | None
    files: list[FileEntry] | None
    skills: list[PluginSkillItem] | None  # Those of a plugin.


class SkillDependencies(TypedDict):
    requires: list[str]
    required_by: list[str]  # Only the live skills that the caller may receive.


class SkillDetail(SkillText, SkillDependencies):
    id: str
    kind: str
    name: str
    slug: str
    collections: list[str]
    current_version: int
    total_versions: int
    digest: str
    state: str
    origin: dict[str, Any] | None
    claude_ai_sync_enabled: bool
    created_at: str
    updated_at: str


class SkillAfterWrite(SkillDetail):
    outcome: str
    pilot_version: int | None  # The version that only the pilot group receives.
    messages: list[str]


class VersionItem(TypedDict):
    version: int
    title: str
    description: str | None
    content_md: str | None
    collections: list[str]
    is_latest: bool
    pilot: str | None  # The state of its pilot, if it had one.
    created_at: str
    digest: str
    withdrawn: bool
    withdrawn_reason: str | None
    rolled_back_to: int | None
    author: str | None
    approvers: list[str] | None
    note: str | None
    policy: dict[str, Any] | None
    provenance: GitSource | None


class StatusItem(TypedDict):
    id: str
    name: str
    state: str
    version: int
    digest: str | None
    withdrawn_reason: str | None


class StatusWithEffects(StatusItem):
    effects: list[str]


class WithdrawnStatus(StatusWithEffects):
    exposure: str  # The path that tells owners who ran it and who still holds it.


class SkillWithEffects(SkillAfterWrite):
    effects: list[str]


WITHOUT_TEXT = SkillText(description=None, content_md=None, extra_frontmatter=None, files=None, skills=None)
WRITE_REPLIES = {200: SkillAfterWrite, 202: WaitingChange}
REPLIES_WITH_EFFECTS = {200: SkillWithEffects, 202: WaitingChange}


def skill_items(actor: Actor, skills: list[LiveSkill], with_content: bool) -> list[SkillItem]:
    collections, bodies = visible_collection_names(actor, skills), cached_bodies(actor, skills) if with_content else {}
    newest, sources = newest_releases(actor, skills), origins(actor, skills)
    items = []
    for skill in skills:
        release = newest.get(skill.pk) if newest else None
        item: SkillItem = {
            "id": str(skill.pk),
            "kind": Kind.PLUGIN.value if skill.is_whole_plugin else Kind.SKILL.value,
            "name": skill.name,
            "slug": skill.name,
            "description": skill.description,
            "collections": collections[skill.pk],
            "currentVersion": skill.number,
            "digest": skill.digest,
            "extra_frontmatter": skill.extra_frontmatter or None,
            "latestVersion": release.name if release else None,
            "status": release.status.value if release else None,
            "channel": release.channel if release else None,
            "origin": sources.get(skill.pk) if sources else None,
        }
        if with_content:
            item["content_md"] = bodies[skill.digest]
        items.append(item)
    return items


def skill_text(name: str, kind: str, digest: str, description: str, extra_frontmatter: str) -> SkillText:
    body, files = body_and_files(digest)
    inside = plugin_skills_by_digest([digest])[digest] if kind == Kind.PLUGIN else []
    return SkillText(
        description=description,
        content_md=body,
        extra_frontmatter=extra_frontmatter or None,
        files=[
            FileEntry(path=file.path, size=file.size, sha256=file.sha256, executable=file.executable) for file in files
        ],
        skills=[
            PluginSkillItem(name=full_name(name, skill.name), description=skill.description, path=skill.path)
            for skill in inside
        ],
    )


def skill_dependencies(actor: Actor, skill_id: UUID, digest: str | None) -> SkillDependencies:
    """`digest` is None if the caller may not read the skill's text."""
    return SkillDependencies(
        requires=[str(need) for need in revision_needs(digest)] if digest else [],
        required_by=sorted({dependent.name for dependent in dependents(actor, skill_id)}),
    )


def current_text(actor: Actor, detail: Mapping[str, Any]) -> SkillText:
    """Return the text of the skill and digest that `detail` names, if `actor` would be served that now."""
    if not actor.has(Scope.READ):
        return WITHOUT_TEXT
    served = find_deliverable(actor, detail["name"])
    if not served or (str(served.pk), served.version.revision_id) != (str(detail["id"]), detail["digest"]):
        return WITHOUT_TEXT
    revision = served.version.revision
    return skill_text(revision.name, revision.kind, revision.digest, revision.description, revision.extra_frontmatter)


def skill_after_write(actor: Actor, status: SkillStatus, outcome: str, messages: list[str]) -> SkillAfterWrite:
    assert status.published is not None
    skill, version = status.skill, status.published
    text = current_text(actor, {"id": skill.pk, "name": skill.name, "digest": version.revision_id})
    return {
        "id": str(skill.pk),
        "kind": version.revision.kind,
        "name": skill.name,
        "slug": skill.name,
        **text,
        **skill_dependencies(actor, skill.pk, None if text is WITHOUT_TEXT else version.revision_id),
        "collections": visible_collection_names(actor, [skill])[skill.pk],
        "current_version": version.number,
        "total_versions": version.number,
        "digest": version.revision_id,
        "state": status.state,
        "origin": origins(actor, [skill]).get(skill.pk),
        "claude_ai_sync_enabled": is_opted_in(actor, skill),
        "created_at": iso(skill.created_at),
        "updated_at": iso(version.created_at),
        "outcome": outcome,
        "pilot_version": status.number if status.pilot and status.holds(Role.EDITOR) else None,
        "messages": messages,
    }


def version_items(actor: Actor, skill_status: SkillStatus, versions: list[Version]) -> list[VersionItem]:
    names = collection_names(actor)
    bodies = revision_bodies(version.revision for version in readable_versions(actor, skill_status, versions))
    # Readers of a linked collection get the content, but not who wrote or approved it.
    is_at_home = skill_status.role is not None
    sources, is_editor = git_sources(versions) if is_at_home else {}, skill_status.holds(Role.EDITOR)
    return [
        VersionItem(
            version=version.number,
            title=version.revision.name,
            description=version.revision.description if version.revision_id in bodies else None,
            content_md=bodies.get(version.revision_id),
            collections=[names[pk] for pk in version.admitted_to if pk in names],
            is_latest=version.number == skill_status.published_number,
            pilot=version.pilot.state if is_at_home and hasattr(version, "pilot") else None,
            created_at=iso(version.created_at),
            digest=version.revision_id,
            withdrawn=is_withdrawn(version.revision),
            withdrawn_reason=version.revision.withdrawal.reason
            if is_editor and is_withdrawn(version.revision)
            else None,
            rolled_back_to=version.rolled_back_to if is_at_home else None,
            author=version.author.username if is_at_home and version.author else None,
            approvers=version.approvers if is_at_home else None,
            note=version.note if is_at_home and version.revision_id in bodies else None,
            policy=version.policy if is_at_home else None,
            provenance=sources.get(version.change_id),
        )
        for version in versions
    ]


def status_item(status: SkillStatus) -> StatusItem:
    return StatusItem(
        id=str(status.skill.pk),
        name=status.skill.name,
        state=status.state,
        version=status.published_number,
        digest=status.published.revision_id if status.published else None,
        withdrawn_reason=status.withdrawn_reason,
    )


def write_response(actor: Actor, result: WriteResult, status: int = 200) -> Response:
    """Respond to a write with the skill if it took effect, or with the change if that waits for review."""
    if result.is_waiting:
        return Response(waiting_change(actor, result), status=202)
    if status == 204:
        return Response(status=204)
    return Response(skill_after_write(actor, result.skill_status, result.outcome, result.messages), status=status)


def write_response_with_effects(actor: Actor, result: WriteResult, effects: SkillEffects) -> Response:
    """Respond as `write_response` does, and list the effects. A waiting change has had none yet."""
    response = write_response(actor, result)
    if not result.is_waiting:
        response.data["effects"] = effects.sentences
    return response
