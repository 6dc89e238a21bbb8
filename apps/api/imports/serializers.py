"""Request bodies and replies for imports and their sources."""

from typing import Any, TypedDict

from rest_framework import serializers

from apps.api.serializers import (
    OPTIONAL,
    Body,
    BooleanField,
    IntegerField,
    TextField,
    UUIDField,
    integer_range,
    iso,
    one_of,
)
from apps.core.actor import Actor
from apps.core.errors import Invalid
from apps.imports import selectors
from apps.imports.actions.sources import MAX_MINUTES
from apps.imports.fetch.address import Credential, checked_credential
from apps.imports.models import Source
from apps.imports.plans import ON_CONFLICT

CREDENTIAL_FIELDS = ("token", "github_token", "username", "ssh_key")


class CredentialBody(Body):
    token = TextField(**OPTIONAL, help_text="A token or password for the source's host.")
    github_token = TextField(**OPTIONAL, help_text="The same as token.")
    username = TextField(**OPTIONAL, help_text="For a host that wants one with the token.")
    ssh_key = TextField(**OPTIONAL, help_text="A private key with no passphrase.")


class LocationBody(CredentialBody):
    input = TextField(**OPTIONAL, help_text="owner/repo, or the URL of a repository, ZIP, index or marketplace.")
    subpath = TextField(**OPTIONAL)
    plugins = BooleanField(default=False, help_text="Take each plugin whole. A source remembers this.")
    wait = BooleanField(default=True, help_text="With false, the reply is 202 at once.")


class InspectBody(LocationBody):
    source_id = UUIDField(**OPTIONAL, help_text="In place of input: a source, with its credential.")


class ApplyBody(LocationBody):
    inspection_id = UUIDField(**OPTIONAL, help_text="In place of input: the preview to import.")
    target_collection_slug = TextField(**OPTIONAL)
    skill_selection = serializers.ListField(
        child=TextField(), max_length=20_000, **OPTIONAL, help_text="Names or paths."
    )
    on_conflict = TextField(one_of(["", *ON_CONFLICT]), **OPTIONAL, help_text="Absent: rename.")
    conflicts = serializers.DictField(
        child=TextField(one_of(ON_CONFLICT)), **OPTIONAL, help_text="on_conflict for single skills, by path."
    )
    names = serializers.DictField(child=TextField(), **OPTIONAL, help_text="The names to give skills here, by path.")


class RefreshBody(Body):
    mode = serializers.ChoiceField(["preview", "apply"], default="preview")
    wait = BooleanField(default=True, help_text="With false, the reply is 202 at once.")


class RemoveBody(Body):
    remove_skills = BooleanField(default=False)


class SourceBody(CredentialBody):
    refresh_minutes = IntegerField(
        integer_range(1, MAX_MINUTES), required=False, allow_null=True, help_text="Null for never."
    )
    pinned = BooleanField(**OPTIONAL)
    take_over = BooleanField(default=False, help_text="Become the source's owner. Its credential is dropped.")


class Drift(TypedDict):
    new: int
    changed: int
    removed: int


class SourceItem(TypedDict):
    id: str
    source_type: str
    url: str
    host: str
    owner: str | None
    repo: str | None
    ref: str | None
    subpath: str | None
    kind: str
    collection_slug: str
    pinned: bool
    plugins: bool
    imported_at_sha: str | None
    upstream_sha: str | None
    last_synced_at: str | None
    last_checked_at: str | None
    status: str
    skill_count: int
    drift_summary: Drift | None
    refresh_minutes: int | None
    next_check_at: str | None
    last_error: str | None
    failures: int
    stopped: bool
    owned_by: str
    has_credential: bool


class SourceSkill(TypedDict):
    path: str
    name: str
    skill: str | None
    state: str
    message: str | None
    forked_from_source: bool
    change_id: str | None


class SourceDetail(SourceItem):
    skills: list[SourceSkill]


def source_item(source: Any) -> SourceItem:
    """Serialize a source that the list selector has annotated with its counts."""
    address, is_stopped = source.address, source.failure == Source.Failure.STOPPED
    drift = Drift(new=source.new_count, changed=source.changed_count, removed=source.removed_count)
    return SourceItem(
        id=str(source.pk),
        source_type=address.source_type,
        url=address.url,
        host=address.host,
        owner=address.owner or None,
        repo=address.repo or None,
        ref=address.ref or None,
        subpath=address.subpath or None,
        kind=source.kind,
        collection_slug=source.collection.name,
        pinned=source.pinned,
        plugins=source.plugins,
        imported_at_sha=source.imported_sha or None,
        upstream_sha=source.upstream_sha or None,
        last_synced_at=iso(source.last_synced_at),
        last_checked_at=iso(source.last_checked_at),
        status="error" if is_stopped else selectors.source_status(source),
        skill_count=source.skill_count,
        drift_summary=drift if any(drift.values()) else None,
        refresh_minutes=source.refresh_minutes,
        next_check_at=iso(source.next_check_at),
        last_error=source.error or None,
        failures=source.failures,
        stopped=is_stopped,
        owned_by=source.owner.username,
        has_credential=bool(source.credential),
    )


def source_detail(actor: Actor, source: Source) -> SourceDetail:
    skills = [
        SourceSkill(
            path=entry.path,
            name=entry.name,
            skill=entry.skill.name if entry.skill else None,
            state=selectors.entry_status(entry),
            message=entry.note or None,
            forked_from_source=selectors.is_forked(entry),
            change_id=str(entry.change.pk) if entry.change and entry.change.is_waiting else None,
        )
        for entry in selectors.upstream_skills(actor, source)
    ]
    return SourceDetail(**source_item(source), skills=skills)


def read_credential(fields: dict[str, Any]) -> Credential:
    token = fields["token"] or fields["github_token"]
    return checked_credential(token or "", fields["username"] or "", fields["ssh_key"] or "")


def location_arguments(fields: dict[str, Any]) -> dict[str, Any]:
    if fields["input"] is None:
        raise Invalid("input: This field is required.")
    location = {"text": fields["input"], "subpath": fields["subpath"] or "", "plugins": fields["plugins"]}
    return {**location, "credential": read_credential(fields)}
