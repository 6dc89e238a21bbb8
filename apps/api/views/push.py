from collections.abc import Iterator
from dataclasses import replace
from typing import Any, TypedDict

from django.conf import settings
from django.core.files.uploadedfile import UploadedFile
from django.urls import reverse
from rest_framework import serializers
from rest_framework.parsers import MultiPartParser
from rest_framework.request import Request
from rest_framework.response import Response

from apps.api.endpoint import Endpoint, documented
from apps.api.parsing import Body, Text, parse_json
from apps.authoring.actions import Earlier, Pushed, push_skills
from apps.authoring.outcomes import Outcome
from apps.core.errors import Invalid
from skillnote.format.find import Found, find_in_file


class PushBody(Body):
    collection = Text(allow_blank=False)
    files = serializers.ListField(
        child=serializers.FileField(allow_empty_file=True), allow_empty=False, help_text="ZIPs and .md files."
    )
    paths = serializers.ListField(child=Text(), default=list, help_text="What to call each file in the results.")
    earlier = Text(default="{}", help_text="For a push in several requests: JSON of {name: {path, digest}} so far.")
    create_collection = serializers.BooleanField(default=False, help_text="Create the collection if it does not exist.")
    note = Text(default="")


class ChangeReference(TypedDict):
    id: str
    skill: str
    digest: str
    state: str
    url: str


class PushResult(TypedDict):
    path: str
    name: str | None
    outcome: str
    messages: list[str]
    digest: str | None
    change: ChangeReference | None


class PushResults(TypedDict):
    results: list[PushResult]


class Push(Endpoint):
    parser_classes = (MultiPartParser,)

    @documented({200: PushResults}, PushBody)
    def post(self, request: Request) -> Response:
        """Propose every skill in the files, and give an outcome for each. If all are refused, 422 carries them."""
        fields = self.body(PushBody)
        if len(fields["paths"]) not in (0, len(fields["files"])):
            raise Invalid("paths: Give one for each file, or none.")
        pushed = push_skills(
            actor=self.actor,
            collection_name=fields["collection"],
            found=_found(fields["files"], fields["paths"]),
            earlier=_earlier(parse_json(fields["earlier"] or "{}")),
            create=fields["create_collection"],
            note=fields["note"],
        )
        results = [self._result(item) for item in pushed]
        if all(item.outcome is Outcome.REFUSED for item in pushed):
            raise Invalid(f"{pushed[0].path}: {pushed[0].messages[0]}", "ALL_SKILLS_REFUSED", results=results)
        return Response(PushResults(results=results))

    def _result(self, pushed: Pushed) -> PushResult:
        change = None
        if pushed.change:
            change = ChangeReference(
                id=str(pushed.change.pk),
                skill=pushed.change.skill.name,
                digest=pushed.change.revision_id,
                state=pushed.change.state,
                url=self.absolute(reverse("change", args=[pushed.change.pk])),
            )
        return PushResult(
            path=pushed.path,
            name=pushed.name,
            outcome=pushed.outcome,
            messages=pushed.messages,
            digest=pushed.digest,
            change=change,
        )


def _found(uploads: list["UploadedFile[bytes]"], paths: list[str]) -> Iterator[Found]:
    for index, upload in enumerate(uploads):
        assert upload.file is not None
        found = find_in_file(upload.name or "upload.zip", upload.file, settings.LIMITS)
        yield from [replace(found[0], path=paths[index])] if paths and len(found) == 1 else found


def _earlier(given: Any) -> dict[str, Earlier]:
    try:
        return {name: Earlier(str(first["path"]), str(first["digest"])) for name, first in given.items()}
    except (AttributeError, KeyError, TypeError) as error:
        raise Invalid('earlier: Expected {"name": {"path": ..., "digest": ...}}.') from error
