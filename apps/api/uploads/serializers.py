"""The requests and replies of a push."""

from typing import Any, TypedDict

from django.conf import settings
from rest_framework import serializers

from apps.api.serializers import Body, BooleanField, TextField
from apps.authoring.actions.unchanged import FolderDigest
from apps.core.errors import convert_format_errors

_PROVENANCE = 'JSON of {"repository", "commit", "pull_request"}, or null.'


class PushBody(Body):
    collection = TextField(default="", help_text="The home of the skills. Not needed for those that have a base.")
    files = serializers.ListField(
        child=serializers.FileField(allow_empty_file=True), allow_empty=False, help_text="ZIPs and .md files."
    )
    paths = serializers.ListField(child=TextField(), default=list, help_text="What to call each file in the results.")
    bases = serializers.ListField(
        child=TextField(),
        default=list,
        help_text="For each file, nothing, or the ID@sha256:DIGEST that it is an edit of.",
    )
    earlier = TextField(
        default="{}", help_text="For a push in several requests: JSON of {name: {path, digest}} so far."
    )
    create_collection = serializers.BooleanField(default=False, help_text="Create the collection if it does not exist.")
    plugins = serializers.BooleanField(default=False, help_text="Take a folder with a plugin manifest whole.")
    note = TextField(default="")
    provenance = serializers.ListField(
        child=TextField(), default=list, help_text=f"One for each file, or one for all: {_PROVENANCE}"
    )
    prunes = serializers.BooleanField(
        default=False, help_text="Also close your other waiting pushes of these skills, as a prune will follow."
    )
    dry_run = serializers.BooleanField(default=False, help_text="Give the results, and write nothing.")


class SkillListField(serializers.ListField):
    def to_internal_value(self, data: Any) -> list[Any]:
        with convert_format_errors():  # The length is checked before the items, of which there may be millions.
            count = len(data) if isinstance(data, list) else 0
            settings.LIMITS.check("import_skills", count, "too many skills at once")
        return super().to_internal_value(data)


class FolderDigestBody(Body):
    path = TextField(help_text="What to call it in the results.")
    name = TextField(help_text="The folder's name or, without a folder, the file's name without its suffix.")
    digest = TextField()
    is_folder = BooleanField(default=True)
    is_plugin = BooleanField(default=False, help_text="It would be pushed whole, as a plugin.")

    def validate(self, attrs: dict[str, Any]) -> FolderDigest:
        return FolderDigest(**attrs)


class UnchangedBody(Body):
    collection = TextField()
    skills = SkillListField(child=FolderDigestBody())


class PruneBody(Body):
    collection = TextField()
    keep = SkillListField(child=TextField(), allow_empty=False, help_text="The names of all the pushed skills.")
    plugins = BooleanField(default=False, help_text="The push took plugins whole, so prune plugins too.")
    note = TextField(default="")
    provenance = serializers.DictField(
        child=TextField(allow_null=True), default=None, allow_null=True, help_text=_PROVENANCE
    )
    dry_run = BooleanField(default=False, help_text="Give the results, and write nothing.")


class ChangeReference(TypedDict):
    id: str
    skill: str
    digest: str
    state: str
    url: str
    undoes: list[int]
    revives: list[int]


class PushResult(TypedDict):
    path: str
    name: str | None
    kind: str
    outcome: str
    messages: list[str]
    digest: str | None
    change: ChangeReference | None
    added: list[str]
    removed: list[str]
    kept: list[str]
    archive: bool
    notable: bool


class PushResults(TypedDict):
    results: list[PushResult]


class UnchangedResults(TypedDict):
    results: list[PushResult | None]
