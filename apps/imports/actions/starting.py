"""Asking for an inspection or an import. The rights are checked here, and again by the worker as it goes."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from uuid import UUID

from django.db import transaction

from apps.access.models import Collection, Role
from apps.access.selectors import find_collection, require_role
from apps.authoring.actions.entry import collections_named
from apps.core.actor import Actor, Scope
from apps.core.errors import Conflict, Invalid
from apps.core.jobs import UNFINISHED
from apps.imports import selectors
from apps.imports.fetch.address import parse_address
from apps.imports.fetch.credentials import Credential
from apps.imports.models import Import, Source
from apps.imports.work import APPLY, INSPECT, start_job
from skillnote.format.paths import is_skill_name

RENAME, SKIP, REPLACE = ON_CONFLICT = ("rename", "skip", "replace")


@dataclass(frozen=True)
class Choices:
    """`selection` holds names or paths; None is every skill that is not nested. The mappings are by path."""

    selection: Sequence[str] | None = None
    on_conflict: str = RENAME
    conflicts: Mapping[str, str] = field(default_factory=dict)
    names: Mapping[str, str] = field(default_factory=dict)

    def check(self) -> None:
        if not {self.on_conflict, *self.conflicts.values()} <= set(ON_CONFLICT):
            raise Invalid(f"On a name clash, choose one of {', '.join(ON_CONFLICT)}.")
        if self.selection is not None and not self.selection:
            raise Invalid("Choose at least one skill.")
        for name in self.names.values():
            if not is_skill_name(name):
                raise Invalid(f"{name[:100]} is not a skill's name: use up to 64 of a-z and 0-9, with single hyphens.")


@transaction.atomic
def start_inspection(*, actor: Actor, text: str, subpath: str = "", credential: Credential) -> Import:
    selectors.require_importer(actor)
    return _inspected(actor, _new_import(actor, text, subpath, credential))


@transaction.atomic
def inspect_source(*, actor: Actor, source_id: UUID) -> Import:
    """To choose among what a source offers now. It lends its credential, so they can go only to its collection."""
    source = selectors.get_source(actor, source_id, Scope.WRITE)
    selectors.require_running(source)
    place = {name: getattr(source, name) for name in ("url", "via", "ref", "subpath")}
    return _inspected(actor, Import(user_id=actor.require_user(), source=source, **place))


@transaction.atomic
def start_import(
    *, actor: Actor, text: str, subpath: str = "", credential: Credential, collection_name: str, choices: Choices
) -> Import:
    """Import with no inspection first."""
    selectors.require_importer(actor)
    new = _new_import(actor, text, subpath, credential)
    collection_name = collection_name or new.address.suggested_collection
    if not new.credential:
        sources = Source.objects.filter(collection=find_collection(actor, collection_name))
        source = sources.filter(key=new.address.key(credential)).first()
        new.source = source if source and selectors.is_running(source) else None
    return _applied(actor, new, collection_name, choices, {})


@transaction.atomic
def apply_inspection(*, actor: Actor, import_id: UUID, collection_name: str, choices: Choices) -> Import:
    """Import exactly what was previewed: a skill that has changed upstream since is skipped, with that reason."""
    inspected = selectors.get_import(actor, import_id)
    Import.objects.select_for_update().values_list("pk").get(pk=inspected.pk)
    if not inspected.sha or selectors.jobs_of(inspected).filter(state__in=UNFINISHED).exists():
        raise Conflict("The inspection has not finished, or its import is under way.", "IMPORT_NOT_READY")
    lender = None if inspected.credential else inspected.source
    default = lender.collection.name if lender else inspected.address.suggested_collection
    if lender and find_collection(actor, collection_name or default) != lender.collection:
        if lender.credential:
            raise Invalid(f"This was read with the credential of a source in {default}, so it can only go there.")
        inspected.source = None
    inspected.results.all().delete()
    previewed = dict(inspected.previews.values_list("path", "digest"))
    return _applied(actor, inspected, collection_name or default, choices, previewed)


def _new_import(actor: Actor, text: str, subpath: str, given: Credential) -> Import:
    address, in_url = parse_address(text, subpath)
    return Import(user_id=actor.require_user(), credential=given.over(in_url).sealed(), **asdict(address))


def _inspected(actor: Actor, new: Import) -> Import:
    new.inspection = start_job(actor, INSPECT, new.source.collection_id if new.source else None, import_id=str(new.pk))
    new.save()
    return new


def _applied(actor: Actor, new: Import, collection_name: str, choices: Choices, previewed: dict[str, str]) -> Import:
    choices.check()
    with transaction.atomic():  # A trial: the worker makes the collection, once there is a skill to put in it.
        existing = find_collection(actor, collection_name)
        collection_to_import_into(actor, collection_name)
        transaction.set_rollback(True)
    new.application = start_job(
        actor,
        APPLY,
        existing.pk if existing else None,
        import_id=str(new.pk),
        collection=collection_name,
        choices=asdict(choices),
        previewed=previewed,
    )
    new.save()
    return new


def collection_to_import_into(actor: Actor, name: str) -> Collection:
    (collection,) = collections_named(actor, [name])
    require_role(actor, collection, Role.EDITOR)
    return collection
