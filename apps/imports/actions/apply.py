"""The two jobs of an import. `run_inspection` fetches a source and previews its skills, and proposes nothing.

`run_import` proposes the chosen skills. Each skill's change and `Result` are saved in one transaction, so a job that is
retried resumes where it stopped.
"""

import json
from contextlib import ExitStack
from dataclasses import asdict
from typing import Any

from django.db.models import Sum, TextField, Value
from django.db.models.functions import Cast, Length
from django.template.defaultfilters import pluralize
from django.utils import timezone

from apps.access.selectors import find_collection
from apps.authoring.edits import Candidate
from apps.authoring.models import Check
from apps.authoring.outcomes import Outcome
from apps.authoring.quota import RECORD_BYTES, count_stored, require_room, tree_overhead_bytes
from apps.core.errors import Invalid, Refusal
from apps.core.queries import batches, first_or_404
from apps.imports import events, selectors
from apps.imports.actions.imports import get_or_create_target
from apps.imports.actions.refresh import match_entries
from apps.imports.actions.sources import next_check_time, record_source_event
from apps.imports.actions.update import IMPORT_ORIGIN, SkillUpdater, UpdateResult, holds_a_name
from apps.imports.content import SkillSummary, load_content, rename_content, summarize_skill, with_sibling_notices
from apps.imports.fetch.address import Credential
from apps.imports.fetch.session import FetchSession
from apps.imports.fetch.upstream import Upstream, plugin_notes, read_upstream, without_inner_skills
from apps.imports.jobs import JobContext
from apps.imports.models import Import, Preview, Result, Source, UpstreamSkill
from apps.imports.plans import Decision, Effect, ImportChoices, ImportPlanner, followed_inside
from apps.imports.replies import CONFLICT, INVALID, REPLACED, SKIPPED, import_reply, inspection_reply
from apps.publishing.selectors import refuse_withdrawn
from apps.versioning.models import Blob
from skillnote.format.errors import printable
from skillnote.format.parts import find_parts, summarize_parts
from skillnote.format.skill import SkillContent

_BODY_CHARS = 8192
_MAX_LISTED = 500
_BATCH = 100
_LOCATION_FIELDS = ("url", "via", "ref", "subpath", "kind", "credential", "host_key", "plugins")
_LONG_FIELDS = ("description", "body", "files", "warnings", "findings")
_OUTCOMES = {Effect.UNCHANGED: Outcome.UNCHANGED, Effect.SKIP: SKIPPED, Effect.REFUSE: Outcome.REFUSED}


def run_inspection(job: JobContext) -> Any:
    selectors.require_importer(job.actor)
    import_ = _get_job_import(job)
    with job.open_session(import_) as session:
        upstream = _fetch_import(import_, session)
        followed = selectors.followed_paths(selectors.existing_source(job.actor, import_))
        upstream = without_inner_skills(upstream, followed)
        import_.previews.all().delete()
        first_paths: dict[str, str] = {}
        batch = []
        for item in job.iterate(upstream.items):
            summary, content = summarize_skill(item)
            preview = _build_preview(import_, summary, content)
            if content and first_paths.setdefault(summary.name, summary.path) != summary.path:
                preview.first_path = first_paths[summary.name]
            batch.append(preview)
            if len(batch) == _BATCH or item is upstream.items[-1]:
                size = require_room(job.actor, more_bytes=sum(map(_preview_size, batch)))
                with job.transaction():
                    Preview.objects.bulk_create(batch)
                    count_stored(job.actor, size)
                batch = []
    return inspection_reply(job.actor, import_, upstream.manifest)


def _preview_size(preview: Preview) -> int:
    return RECORD_BYTES + sum(len(json.dumps(getattr(preview, name))) for name in _LONG_FIELDS)


def measure_previews(user_id: int, **signal: Any) -> int:
    """Return the size of a user's previews, which count towards the limit on unapproved content."""
    size = sum((Length(Cast(name, TextField())) for name in _LONG_FIELDS), start=Value(RECORD_BYTES))
    return int(Preview.objects.filter(of__user_id=user_id).aggregate(total=Sum(size, default=0))["total"])


def _get_job_import(job: JobContext) -> Import:
    imports = Import.objects.select_related("source__collection", "source__owner").filter(pk=job.payload["import_id"])
    return first_or_404(imports, "The import was deleted before it could run. Start it again.", "IMPORT_NOT_FOUND")


def _fetch_import(import_: Import, session: FetchSession) -> Upstream:
    """Fetch the source, and save its commit, so that applying it and any retry read the same files."""
    upstream = read_upstream(session, commit=import_.sha)
    resolved = {**asdict(upstream.address), "kind": upstream.kind, "sha": upstream.sha, "host_key": session.host_key}
    resolved["warnings"] = [printable(warning) for warning in upstream.warnings]
    resolved["plugins"] = import_.plugins
    resolved["recommends_plugins"] = upstream.splits_plugins and not import_.plugins
    for name, value in resolved.items():
        setattr(import_, name, value)
    Import.objects.filter(pk=import_.pk).update(**resolved)
    return upstream


def _build_preview(import_: Import, skill: SkillSummary, content: SkillContent | None) -> Preview:
    preview = Preview(of=import_, path=skill.path, nested_in=skill.item.nested_in, name=skill.name, reason=skill.reason)
    preview.kind = skill.kind
    if content is None:
        return preview
    candidate = Candidate(with_sibling_notices(skill.item, content))
    licence = (content.manifest or content.frontmatter).values.get("license")
    preview.description, preview.digest, preview.likeness = skill.description, skill.digest, skill.nameless_hash
    if skill.name_repair:
        preview.repair = {part: printable(text) for part, text in asdict(skill.name_repair).items()}
    preview.licence = printable(licence[:200]) if isinstance(licence, str) else skill.item.licence
    body = _describe_plugin(content) if content.manifest else content.document.body
    preview.body = body[:_BODY_CHARS].replace("\x00", "\ufffd")
    preview.file_count, preview.is_lone_file = len(content.files), content.is_lone_file
    preview.files = [
        {"path": file.path, "size": file.size, "executable": file.executable} for file in content.files[:_MAX_LISTED]
    ]
    preview.warnings = candidate.messages
    preview.findings = candidate.scan.details.get("findings", [])[:_MAX_LISTED]
    preview.is_blocked = candidate.scan.status != Check.Status.PASSED
    return preview


def _describe_plugin(plugin: SkillContent) -> str:
    skills = f"{len(plugin.skills):,} skill{pluralize(len(plugin.skills))}"
    parts = summarize_parts(find_parts(plugin.files))
    return f"It holds {skills}, {parts}." if parts else f"It holds {skills}."


def run_import(job: JobContext) -> Any:
    import_, choices = _get_job_import(job), ImportChoices(**job.payload["choices"])
    with ExitStack() as sessions:
        session = sessions.enter_context(job.open_session(import_))
        upstream = _fetch_import(import_, session)
        # Only a fetch shows which source an address is, and so whether that takes plugins whole.
        home = find_collection(job.actor, job.payload["collection"])
        known = selectors.existing_source(job.actor, import_, home) if home else None
        if known and known.plugins and not import_.plugins:
            import_.plugins = True
            session = sessions.enter_context(job.open_session(import_))
            upstream = _fetch_import(import_, session)
        upstream = without_inner_skills(upstream, selectors.followed_paths(known))
        skills = [summarize_skill(item)[0] for item in job.iterate(upstream.items, shows_progress=False)]
        chosen, unknown = _select_skills(skills, choices)
        _require_valid_skill(import_, chosen, unknown)
        names = {skill.name for skill in skills}
        if home is None:
            _require_importable_skill(job, chosen, ImportPlanner(job.actor, None, choices, names))
        _drop_unused_plugin_notes(import_, upstream, chosen)
        is_new = _attach_source(job, import_, session.credential)
        source = job.lock_source(import_.source_id)
        new_state = UpstreamSkill.State.LEFT if is_new else UpstreamSkill.State.NEW
        with job.transaction():
            entries = match_entries(source, upstream, skills, new_state).by_path
        inner = followed_inside((skill.item.nested_in, entries.get(skill.path)) for skill in skills)
        planner = ImportPlanner(job.actor, source.collection, choices, names, inner)
        importer = _SkillImporter(job, import_, source, planner)
        for skill in job.iterate(chosen):
            importer.import_skill(skill, entries.get(skill.path))
        for name in unknown:
            importer.report_missing(name)
    reply = import_reply(import_, source)
    with job.transaction():
        now, shas = timezone.now(), {"imported_sha": upstream.sha, "upstream_sha": upstream.sha, "settled_sha": ""}
        Source.objects.filter(pk=source.pk).update(**shas, last_synced_at=now, last_checked_at=now)
        record_source_event(job.actor, source, events.SOURCE_IMPORTED, sha=upstream.sha, skills=len(chosen))
        job.run.complete(reply)
    return reply


def _select_skills(skills: list[SkillSummary], choices: ImportChoices) -> tuple[list[SkillSummary], list[str]]:
    """Return the chosen skills, and the names not found. A name selects a nested skill only if no other has it."""
    if choices.selection is None:
        return [skill for skill in skills if not skill.item.nested_in], []
    asked = set(choices.selection)
    names = asked - {skill.path for skill in skills}
    nested_names = names - {skill.name for skill in skills if not skill.item.nested_in}
    chosen = [
        skill
        for skill in skills
        if skill.path in asked or skill.name in (nested_names if skill.item.nested_in else names)
    ]
    return chosen, sorted(printable(name) for name in names - {skill.name for skill in chosen})


def _require_valid_skill(import_: Import, chosen: list[SkillSummary], unknown: list[str]) -> None:
    if any(skill.digest for skill in chosen):
        return
    skipped = [{"name": skill.name, "path": skill.path, "reason": INVALID, "message": skill.reason} for skill in chosen]
    causes = [f"{skill.path}: {skill.reason}" for skill in chosen] + [f"there is no {name}" for name in unknown]
    text = f"No skill could be imported: {[*causes, *import_.warnings, 'the source lists none'][0]}"
    text += ". It has plugins, which can be taken whole (--plugins)." if import_.recommends_plugins else ""
    raise Invalid(text, "ALL_SKILLS_INVALID", skipped=skipped)


def _require_importable_skill(job: JobContext, chosen: list[SkillSummary], planner: ImportPlanner) -> None:
    """Raise unless at least one skill will be proposed, so that no empty collection is created."""
    skipped = []
    for skill in job.iterate(chosen, shows_progress=False):
        reason, message = _refusal_reason(job, skill)
        if not reason:
            decision = planner.decide(skill, None, is_followed=False)
            reason, message = CONFLICT, decision.reason
            try:
                if decision.is_imported:
                    return _require_storable(job, rename_content(load_content(skill.item), decision.name))
            except Refusal as refusal:
                message = refusal.message
        skipped.append({"name": skill.name, "path": skill.path, "reason": reason, "message": message})
    text = f"No skill could be imported, so the collection was not made. {skipped[0]['path']}: {skipped[0]['message']}"
    raise Invalid(text, "ALL_SKILLS_INVALID", skipped=skipped)


def _require_storable(job: JobContext, content: SkillContent) -> None:
    refuse_withdrawn(content.digest)
    for files in batches(content.files):
        paths = {file.sha256: file.path for file in files}
        if purged := Blob.objects.filter(pk__in=paths).exclude(purged_at=None).first():
            raise Invalid(f"{paths[purged.pk]} was purged by an admin. Replace it or remove it.")
    rows = RECORD_BYTES + tree_overhead_bytes(len(content.files)) + len(content.frontmatter.text)
    require_room(job.actor, content.files, rows)


def _refusal_reason(job: JobContext, skill: SkillSummary) -> tuple[str, str]:
    """Return a reason code and a message. Both are empty if the skill is valid and matches its preview."""
    previewed = job.payload["previewed"]
    if not skill.digest:
        return INVALID, skill.reason
    if previewed and previewed.get(skill.path) != skill.digest:
        return "changed", "it has changed upstream since it was previewed"
    return "", ""


def _drop_unused_plugin_notes(import_: Import, upstream: Upstream, chosen: list[SkillSummary]) -> None:
    """Keep the notes about left-out parts only for the plugins from which a skill was chosen."""
    unwanted = set(plugin_notes(upstream.items)) - set(plugin_notes(skill.item for skill in chosen))
    import_.warnings = [warning for warning in import_.warnings if warning not in unwanted]
    import_.recommends_plugins &= bool(import_.warnings)
    import_.save(update_fields=["warnings", "recommends_plugins"])


def _attach_source(job: JobContext, import_: Import, credential: Credential) -> bool:
    """Find or create the import's source, and return whether this is the first import from it."""
    actor = job.actor
    collection = get_or_create_target(actor, job.payload["collection"])
    location = {name: getattr(import_, name) for name in _LOCATION_FIELDS}
    with job.transaction():
        source, is_new = Source.objects.select_for_update().get_or_create(
            collection=collection,
            key=import_.address.key(credential),
            defaults={**location, "owner_id": actor.require_user()},
        )
        if is_new:
            record_source_event(actor, source, events.SOURCE_CREATED)
        elif source.owner_id == actor.user_id and import_.credential:
            source.credential, source.host_key = import_.credential, import_.host_key
        elif not selectors.is_running(source):
            source.owner_id, source.credential = actor.require_user(), import_.credential
            source.host_key = import_.host_key
            record_source_event(actor, source, events.SOURCE_UPDATED, changed=["owner"])
        if import_.plugins and not source.plugins:
            source.plugins = True
            record_source_event(actor, source, events.SOURCE_UPDATED, changed=["plugins"])
        if source.owner_id == actor.user_id:
            source.failure, source.failures, source.error = "", 0, ""
        source.next_check_at = source.next_check_at or next_check_time(source)
        source.save()
        import_.source = source
        import_.save(update_fields=["source"])
    return not source.imported_sha


class _SkillImporter:
    """Imports skills one at a time, and skips those that an earlier attempt of the job has finished."""

    def __init__(self, job: JobContext, import_: Import, source: Source, planner: ImportPlanner) -> None:
        self._job, self._import, self._planner = job, import_, planner
        self._updater = SkillUpdater(job, source, import_.sha, IMPORT_ORIGIN)
        self._done: set[str] = set()
        for result in import_.results.defer("messages").order_by("pk"):
            self._mark_done(result)

    def import_skill(self, skill: SkillSummary, entry: UpstreamSkill | None) -> None:
        if skill.path in self._done:
            return
        result = Result(
            of=self._import, path=skill.path, name=skill.name, original_name=skill.name, digest=skill.digest
        )
        result.kind = skill.kind
        reason, message = _refusal_reason(self._job, skill)
        if entry is None or reason:
            return self._finish(result, Outcome.REFUSED, reason or INVALID, message)
        self._planner.clear_cache(self._job.actor)
        decision = self._planner.decide(skill, entry, entry.skill is not None and holds_a_name(entry.skill))
        if decision.is_imported:
            return self._propose(skill, entry, result, decision)
        reason = "" if decision.effect is Effect.UNCHANGED else CONFLICT
        return self._finish(result, _OUTCOMES[decision.effect], reason, decision.reason)

    def report_missing(self, name: str) -> None:
        if name not in self._done:
            result = Result(of=self._import, path=name, name=name, original_name=name)
            self._finish(result, Outcome.REFUSED, "not_found", "the source has no skill of this name or path")

    def _propose(self, skill: SkillSummary, entry: UpstreamSkill, result: Result, decision: Decision) -> None:
        if decision.effect not in (Effect.MERGE, Effect.OVERWRITE):
            entry.own_name = "" if decision.name == skill.name else decision.name
        if decision.holder:
            entry.skill = decision.holder.skill
        if decision.effect is Effect.REPLACE:
            result.reason = REPLACED

        def save_result(update: UpdateResult) -> None:
            result.name, result.change = entry.own_name or skill.name, update.change
            reason = result.reason or (CONFLICT if entry.own_name else "")
            if update.outcome is Outcome.REFUSED:
                reason = "declined" if update.is_declined else CONFLICT
            elif update.outcome is Outcome.UNCHANGED and entry.base:
                result.kind = entry.base.kind  # A skill that has a manifest becomes a plugin with its next edit.
            advice = [decision.advice] if decision.advice and update.is_written else []
            self._finish(result, update.outcome, reason, *advice, *update.messages)

        self._updater.update(entry, skill, save_result, overwrite=decision.overwrites)

    def _finish(self, result: Result, outcome: str, reason: str, *messages: str) -> None:
        result.outcome, result.reason, result.messages = outcome, reason, list(messages)
        with self._job.transaction():
            result.save()
        self._mark_done(result)

    def _mark_done(self, result: Result) -> None:
        self._done.add(result.path)
        if result.outcome not in (Outcome.REFUSED, SKIPPED):
            self._planner.record_import(result.path, result.original_name, result.digest)
