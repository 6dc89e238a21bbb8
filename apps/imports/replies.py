"""The results of finished jobs, as the API returns them. They extend the replies of the original SkillNote."""

from typing import Any, NotRequired, TypedDict

from apps.authoring.models import Change
from apps.authoring.outcomes import Outcome
from apps.core.actor import Actor
from apps.imports import selectors
from apps.imports.models import Import, Preview, Result, Source
from apps.imports.plans import ImportChoices, forecast_import

SKIPPED = "skipped"
CONFLICT, INVALID, REPLACED = "conflict", "validation_failed", "replaced"


class Notice(TypedDict):
    code: str
    message: str


class ChangeLink(TypedDict):
    id: str
    skill: str
    digest: str
    state: str


class InspectedSkill(TypedDict):
    name: str
    kind: str
    description: str
    path: str
    content_hash: str
    license: str | None
    body: str
    files: list[dict[str, Any]]
    file_count: int
    warnings: list[str]
    findings: list[dict[str, Any]]
    blocked: bool
    nested_in: str | None
    same_name_as: str | None
    clash: str | None


class SkippedSkill(TypedDict):
    name: str
    kind: str
    path: str
    reason: str
    message: str
    outcome: str


class InspectionReply(TypedDict):
    inspection_id: str
    source: dict[str, str | None]
    kind: str
    skills: list[InspectedSkill]
    skipped: list[SkippedSkill]
    manifest: dict[str, Any] | None
    warnings: list[Notice]
    suggested_collection_slug: str
    existing_source_id: str | None
    recommends_plugins: bool


class ImportedSkill(TypedDict):
    name: str
    kind: str
    slug: str
    path: str
    outcome: str
    messages: list[str]
    change: ChangeLink | None
    original_name: NotRequired[str]
    renamed_reason: NotRequired[str]


class ImportReply(TypedDict):
    source_id: str
    collection_slug: str
    sha: str
    imported: list[ImportedSkill]
    skipped: list[SkippedSkill]
    warnings: list[Notice]
    recommends_plugins: bool


class DriftedSkill(TypedDict):
    name: str
    path: str
    description: str
    forked_from_source: bool
    message: str | None
    outcome: NotRequired[str]
    change: NotRequired[ChangeLink | None]


class RefreshReply(TypedDict):
    source_id: str
    from_sha: str | None
    to_sha: str | None
    new: list[DriftedSkill]
    changed: list[DriftedSkill]
    removed: list[DriftedSkill]
    moved: list[dict[str, str]]
    pinned: bool
    applied: int
    error: NotRequired[str]


def inspection_reply(actor: Actor, import_: Import, manifest: dict[str, Any] | None) -> InspectionReply:
    previews, collection = list(selectors.previews(import_)), selectors.suggested_collection(actor, import_)
    forecast = forecast_import(actor, import_, collection, ImportChoices([]))
    clashes = {row.preview.path: row.decision.clash.value or None for row in forecast.rows}
    existing, refused = forecast.source, [preview for preview in previews if not preview.digest]
    notices = [Notice(code=INVALID, message=f"{preview.path}: {preview.reason}") for preview in refused]
    return InspectionReply(
        inspection_id=str(import_.pk),
        source={**import_.address.as_json(), "resolved_sha": import_.sha},
        kind=import_.kind,
        skills=[_inspected_skill(preview, clashes.get(preview.path)) for preview in previews if preview.digest],
        skipped=[_skipped(preview, preview.name, INVALID, preview.reason) for preview in refused],
        manifest=manifest,
        warnings=_warnings(import_) + notices,
        suggested_collection_slug=collection,
        existing_source_id=str(existing.pk) if existing else None,
        recommends_plugins=import_.recommends_plugins,
    )


def _inspected_skill(preview: Preview, clash: str | None) -> InspectedSkill:
    return InspectedSkill(
        name=preview.name,
        kind=preview.kind,
        description=preview.description,
        path=preview.path,
        content_hash=preview.digest,
        license=preview.licence or None,
        body=preview.body,
        files=preview.files,
        file_count=preview.file_count,
        warnings=preview.warnings,
        findings=preview.findings,
        blocked=preview.is_blocked,
        nested_in=preview.nested_in or None,
        same_name_as=preview.first_path or None,
        clash=clash,
    )


def _skipped(
    row: Preview | Result, name: str, reason: str, message: str, outcome: str = Outcome.REFUSED
) -> SkippedSkill:
    return SkippedSkill(name=name, kind=row.kind, path=row.path, reason=reason, message=message, outcome=outcome)


def _warnings(import_: Import) -> list[Notice]:
    return [Notice(code="source", message=warning) for warning in import_.warnings]


def import_reply(import_: Import, source: Source) -> ImportReply:
    reply = ImportReply(
        source_id=str(source.pk),
        collection_slug=source.collection.name,
        sha=import_.sha,
        imported=[],
        skipped=[],
        warnings=_warnings(import_),
        recommends_plugins=import_.recommends_plugins,
    )
    results = selectors.results(import_).select_related("change").defer("change__messages", "change__source")
    for result in results.iterator():
        if result.outcome in (Outcome.REFUSED, SKIPPED):
            message = "; ".join(result.messages)
            reply["skipped"].append(_skipped(result, result.original_name, result.reason, message, result.outcome))
        else:
            reply["imported"].append(_imported_skill(result))
    return reply


def _imported_skill(result: Result) -> ImportedSkill:
    imported = ImportedSkill(
        name=result.name,
        kind=result.kind,
        slug=result.name,
        path=result.path,
        outcome=result.outcome,
        messages=result.messages,
        change=change_link(result.change, result.name),
    )
    if result.reason:
        imported["original_name"], imported["renamed_reason"] = result.original_name, result.reason
    return imported


def change_link(change: Change | None, name: str) -> ChangeLink | None:
    if change is None:
        return None
    return ChangeLink(id=str(change.pk), skill=name, digest=change.revision_id, state=change.state)


def empty_refresh_reply(source: Source, sha: str | None) -> RefreshReply:
    return RefreshReply(
        source_id=str(source.pk),
        from_sha=source.imported_sha or None,
        to_sha=sha,
        new=[],
        changed=[],
        removed=[],
        moved=[],
        pinned=source.pinned,
        applied=0,
    )
