"""The three steps of a push: asking what is unchanged, proposing the skills in uploaded files, and pruning."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any
from uuid import UUID

from django.conf import settings
from django.core.files.uploadedfile import UploadedFile
from django.urls import reverse
from rest_framework.fields import BooleanField
from rest_framework.parsers import MultiPartParser
from rest_framework.request import Request
from rest_framework.response import Response

from apps.api.endpoint import Endpoint, documented
from apps.api.json import parse_json
from apps.api.uploads.serializers import (
    ChangeReference,
    PruneBody,
    PushBody,
    PushResult,
    PushResults,
    UnchangedBody,
    UnchangedResults,
)
from apps.authoring.actions import EarlierSkill, SkillPushResult, push_skills
from apps.authoring.actions.prune import prune_collection
from apps.authoring.actions.push import PushedFolder, SyncedRevision
from apps.authoring.actions.unchanged import find_unchanged
from apps.authoring.outcomes import Outcome
from apps.authoring.provenance import GitSource, checked_git_source
from apps.core.errors import Invalid
from skillnote.format.find import DiskSearch, find_in_file


class PushStep(Endpoint):
    def initial(self, request: Request, *args: Any, **kwargs: Any) -> None:
        # A dry run stores no reply, and leaves its key for the real push. The body is read once its sender is known.
        self.perform_authentication(request)
        if request.auth and request.headers.get("Idempotency-Key") and isinstance(request.data, Mapping):
            self.accepts_idempotency_key &= str(request.data.get("dry_run")).lower() not in BooleanField.TRUE_VALUES
        super().initial(request, *args, **kwargs)

    def result(self, pushed: SkillPushResult) -> PushResult:
        change = None
        if pushed.change:
            change = ChangeReference(
                id=str(pushed.change.pk),
                skill=pushed.change.skill.name,
                digest=pushed.change.revision_id,
                state=pushed.change.state,
                url=self.absolute_url(reverse("change", args=[pushed.change.pk])),
                undoes=pushed.change.undoes,
                revives=pushed.change.revives,
            )
        return PushResult(
            path=pushed.path,
            name=pushed.name,
            kind=pushed.kind,
            outcome=pushed.outcome,
            messages=[*pushed.messages, *pushed.effects],
            digest=pushed.digest,
            change=change,
            added=pushed.files.added,
            removed=pushed.files.removed,
            kept=pushed.kept,
            archive=pushed.archive,
            notable=pushed.is_notable,
        )


class UnchangedView(PushStep):
    accepts_idempotency_key = False

    @documented({200: UnchangedResults}, UnchangedBody)
    def post(self, request: Request) -> Response:
        """Give the result of pushing each folder if its digest is enough to know it, or else null. This only reads."""
        fields = self.body(UnchangedBody)
        found = find_unchanged(actor=self.actor, collection_name=fields["collection"], folders=fields["skills"])
        return Response(UnchangedResults(results=[self.result(item) if item else None for item in found]))


class PushView(PushStep):
    parser_classes = (MultiPartParser,)

    @documented({200: PushResults}, PushBody)
    def post(self, request: Request) -> Response:
        """Propose every skill in the files, with a result for each. If all are refused, a 422 holds the results."""
        fields = self.body(PushBody)
        for name in ("paths", "bases"):
            if len(fields[name]) not in (0, len(fields["files"])):
                raise Invalid(f"{name}: Give one for each file, or none.")
        bases = [_parse_base(text) for text in fields["bases"]]
        if not fields["collection"] and not (bases and all(bases)):
            raise Invalid("collection: This field is required.")
        sources = _parse_provenance(fields["provenance"], len(fields["files"]))
        self.commit_so_far()
        pushed = push_skills(
            actor=self.actor,
            collection_name=fields["collection"],
            found=_find_skills(fields["files"], fields["paths"], bases, sources, fields["plugins"]),
            earlier=_parse_earlier(parse_json(fields["earlier"] or "{}")),
            create=fields["create_collection"],
            note=fields["note"],
            prunes=fields["prunes"],
            dry_run=fields["dry_run"],
        )
        results = [self.result(item) for item in pushed]
        if all(item.outcome is Outcome.REFUSED for item in pushed):
            raise Invalid(f"{pushed[0].path}: {pushed[0].messages[0]}", "ALL_SKILLS_REFUSED", results=results)
        return Response(PushResults(results=results))


class PruneView(PushStep):
    @documented({200: PushResults}, PruneBody)
    def post(self, request: Request) -> Response:
        """Propose to archive the collection's skills that a push lacked, and close your waiting pushes of them."""
        fields = self.body(PruneBody)
        self.commit_so_far()
        pruned = prune_collection(
            actor=self.actor,
            collection_name=fields["collection"],
            keep=fields["keep"],
            plugins=fields["plugins"],
            note=fields["note"],
            git_source=checked_git_source(fields["provenance"]),
            dry_run=fields["dry_run"],
        )
        return Response(PushResults(results=[self.result(item) for item in pruned]))


def _find_skills(
    uploads: list["UploadedFile[bytes]"],
    paths: list[str],
    bases: list[SyncedRevision | None],
    sources: list[GitSource | None],
    plugins: bool,
) -> Iterator[PushedFolder]:
    for index, upload in enumerate(uploads):
        assert upload.file is not None
        found = find_in_file(upload.name or "upload.zip", upload.file, settings.LIMITS, DiskSearch(plugins=plugins))
        if paths and len(found) == 1:
            found = [replace(found[0], path=paths[index])]
        yield from (PushedFolder(skill, bases[index] if bases else None, sources[index]) for skill in found)


def _parse_provenance(texts: list[str], file_count: int) -> list[GitSource | None]:
    if len(texts) not in (0, 1, file_count):
        raise Invalid("provenance: Give one for each file, or one for all.")
    sources = [checked_git_source(parse_json(text or "null")) for text in texts or [""]]
    return sources * file_count if len(sources) == 1 else sources


def _parse_base(text: str) -> SyncedRevision | None:
    if not text:
        return None
    skill_id, _, digest = text.partition("@sha256:")
    try:
        return SyncedRevision(UUID(skill_id), digest)
    except ValueError as error:
        raise Invalid("bases: Expected SKILL_ID@sha256:DIGEST.") from error


def _parse_earlier(data: Any) -> dict[str, EarlierSkill]:
    try:
        return {name: EarlierSkill(str(first["path"]), str(first["digest"])) for name, first in data.items()}
    except (AttributeError, KeyError, TypeError) as error:
        raise Invalid('earlier: Expected {"name": {"path": ..., "digest": ...}}.') from error
