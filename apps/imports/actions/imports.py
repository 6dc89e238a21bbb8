"""Start inspections and imports, and delete old ones. Rights are checked here, and again by the job as it runs."""

import json
from dataclasses import asdict
from datetime import timedelta
from typing import Any
from uuid import UUID

from django.db import transaction
from django.utils import timezone

from apps.access.models import Collection, Role
from apps.access.selectors import find_collection, require_role
from apps.authoring.actions.skills import get_or_create_collections
from apps.core.actor import Actor, Scope
from apps.core.encryption import encrypt
from apps.core.errors import Conflict, Invalid, errors_for_field
from apps.core.idempotency import erase_replies_containing
from apps.core.jobs import UNFINISHED_STATES, cancel_jobs
from apps.core.models import Job
from apps.core.queries import first_or_404
from apps.imports import selectors
from apps.imports.fetch.address import Credential, parse_address
from apps.imports.jobs import APPLY, INSPECT, MANUAL_JOB_KINDS, start_job
from apps.imports.models import Import, Preview, Result, Source, UpstreamSkill
from apps.imports.plans import ImportChoices, forecast_import
from apps.publishing.managed import refuse_managed_elsewhere

IMPORT_RETENTION = timedelta(days=1)


@transaction.atomic
def start_inspection(
    *, actor: Actor, text: str, subpath: str = "", credential: Credential, plugins: bool = False
) -> Import:
    """Queue an inspection. The typed input is kept with the job, without secrets, so that the user can correct it."""
    selectors.require_importer(actor)
    address, in_url = parse_address(text, subpath)
    typed = {"input": text.strip(), "subpath": subpath.strip(), "username": credential.username}
    if in_url:
        typed.update(input=address.without_folder(), subpath=address.subpath)
    import_ = _new_import(actor, text, subpath, credential, plugins)
    return _queue_inspection(actor, import_, typed=encrypt(json.dumps(typed)))


@transaction.atomic
def inspect_with_plugins(*, actor: Actor, import_id: UUID) -> Import:
    """Queue another inspection of what an import read, which takes the plugins whole."""
    selectors.require_importer(actor)
    earlier = selectors.get_import(actor, import_id)
    names = ("url", "via", "ref", "subpath", "browsed", "credential", "host_key", "source")
    import_ = Import(user_id=actor.require_user(), plugins=True, **{name: getattr(earlier, name) for name in names})
    typed = earlier.inspection.payload.get("typed") if earlier.inspection else None
    return _queue_inspection(actor, import_, typed=typed)


@transaction.atomic
def inspect_source(*, actor: Actor, source_id: UUID, entry_id: int | None = None, plugins: bool = False) -> Import:
    """Queue an inspection of what an existing source offers now. `entry_id` is a skill to choose in advance.

    The inspection borrows the source's credential, so its skills can be imported only into the source's collection.
    """
    source = selectors.get_source(actor, source_id, Scope.WRITE)
    selectors.require_running(source)
    location = {name: getattr(source, name) for name in ("url", "via", "ref", "subpath")}
    location["plugins"] = plugins or source.plugins
    wanted = ""
    if entry_id is not None:
        wanted = first_or_404(source.skills.filter(pk=entry_id), "The source no longer has that skill.").path
    return _queue_inspection(actor, Import(user_id=actor.require_user(), source=source, **location), wanted=wanted)


@transaction.atomic
def start_import(
    *,
    actor: Actor,
    text: str,
    subpath: str = "",
    credential: Credential,
    collection_name: str,
    choices: ImportChoices,
    plugins: bool = False,
) -> Import:
    """Queue an import without inspecting the source first."""
    selectors.require_importer(actor)
    import_ = _new_import(actor, text, subpath, credential, plugins)
    collection_name = collection_name or import_.address.suggested_collection
    if not import_.credential:
        sources = Source.objects.filter(collection=find_collection(actor, collection_name))
        source = sources.filter(key=import_.address.key(credential)).first()
        import_.source = source if source and selectors.is_running(source) else None
    choices.check()
    check_target(actor=actor, import_=import_, collection_name=collection_name)
    return _queue_import(actor, import_, collection_name, choices, {})


@transaction.atomic
def apply_inspection(
    *, actor: Actor, import_id: UUID, collection_name: str, choices: ImportChoices, shown_forecast: str = ""
) -> Import:
    """Queue the import of exactly what was previewed. A skill that has changed upstream since is skipped.

    `shown_forecast` is the fingerprint of the forecast that the user saw. Raise Conflict if the forecast has changed.
    """
    inspected = selectors.get_import(actor, import_id)
    Import.objects.select_for_update().values_list("pk").get(pk=inspected.pk)
    if not inspected.sha or selectors.import_jobs(inspected).filter(state__in=UNFINISHED_STATES).exists():
        raise Conflict("The inspection has not finished, or its import is under way.", "IMPORT_NOT_READY")
    source = inspected.credential_source
    default = source.collection.name if source else inspected.address.suggested_collection
    name = collection_name or default
    choices.check()
    check_target(actor=actor, import_=inspected, collection_name=name)
    if shown_forecast and shown_forecast != forecast_import(actor, inspected, name, choices).fingerprint:
        text = "What this import would do has changed, so nothing was imported. Read the rows again, then import."
        raise Conflict(text, "FORECAST_CHANGED")
    if source and find_collection(actor, name) != source.collection:
        inspected.source = None
    inspected.results.all().delete()
    previewed = dict(inspected.previews.values_list("path", "digest"))
    return _queue_import(actor, inspected, name, choices, previewed)


def check_target(*, actor: Actor, import_: Import, collection_name: str) -> None:
    """Raise unless the import may go into this collection. Nothing is written."""
    existing, source = find_collection(actor, collection_name), import_.credential_source
    if source and source.credential and existing != source.collection:
        text = f"This was read with the credential of a source in {source.collection.name}, so it can only go there."
        raise Invalid(text, field="collection")
    with errors_for_field("collection"):
        if existing:
            require_role(actor, existing, Role.EDITOR)
            refuse_managed_elsewhere(actor, existing)
            followed = selectors.existing_source(actor, import_, existing) if import_.sha else None
            if followed and followed.plugins and not import_.plugins:
                text = f"{existing.name} takes this source's plugins whole, and this preview does not."
                raise Invalid(f"{text} Inspect it again with that choice (--plugins).")
            return
        # This only tests that the collection can be made. The job makes it, once there is a skill to put in it.
        with transaction.atomic():
            get_or_create_target(actor, collection_name)
            transaction.set_rollback(True)


def _new_import(actor: Actor, text: str, subpath: str, credential: Credential, plugins: bool) -> Import:
    address, in_url = parse_address(text, subpath)
    ciphertext = credential.with_defaults(in_url).encrypted()
    return Import(user_id=actor.require_user(), credential=ciphertext, plugins=plugins, **asdict(address))


def _queue_inspection(actor: Actor, import_: Import, **payload: Any) -> Import:
    collection_id = import_.source.collection_id if import_.source else None
    import_.inspection = start_job(actor, INSPECT, collection_id, import_id=str(import_.pk), **payload)
    import_.save()
    return import_


def _queue_import(
    actor: Actor, import_: Import, collection_name: str, choices: ImportChoices, previewed: dict[str, str]
) -> Import:
    home = find_collection(actor, collection_name)
    payload = {"collection": collection_name, "choices": asdict(choices), "previewed": previewed}
    import_.application = start_job(actor, APPLY, home.pk if home else None, import_id=str(import_.pk), **payload)
    import_.save()
    return import_


def get_or_create_target(actor: Actor, name: str) -> Collection:
    (collection,) = get_or_create_collections(actor, [name])
    require_role(actor, collection, Role.EDITOR)
    return collection


def delete_old_imports() -> None:
    cutoff = timezone.now() - IMPORT_RETENTION
    old = Import.objects.filter(created_at__lt=cutoff)
    old.exclude(inspection__state__in=UNFINISHED_STATES).exclude(application__state__in=UNFINISHED_STATES).delete()
    Job.objects.filter(kind=INSPECT, finished_at__lt=cutoff).delete()


def erase_after_purge(**signal: Any) -> None:
    """Erase every stored copy of upstream text when a file is purged.

    A preview may quote the file under another name, or from a skill that was never imported, so all are deleted. Merge
    bases are revisions, which the purge handles itself.
    """
    cancel_jobs(Job.objects.filter(kind=INSPECT))
    Import.objects.exclude(application__state__in=UNFINISHED_STATES).delete()
    Preview.objects.all().delete()
    Result.objects.update(messages=[])
    Job.objects.filter(kind__in=MANUAL_JOB_KINDS).exclude(state__in=UNFINISHED_STATES).delete()
    erase_replies_containing(["collection_slug", "from_sha"])
    UpstreamSkill.objects.exclude(description="").update(description="")
