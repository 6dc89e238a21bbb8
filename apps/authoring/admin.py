from functools import cached_property
from typing import Any

from django import forms
from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest
from django.urls import reverse

from apps.access.admin import CollectionAdmin, CollectionOperation
from apps.authoring import actions
from apps.authoring.actions.purge import Reach
from apps.authoring.gate import Gate
from apps.authoring.models import Change, Waiver
from apps.authoring.selectors import change_diff, get_change
from apps.authoring.stored_files import StoredFile, files_of_skill, other_contents
from apps.core.admin import Operation, ReadOnlyAdmin
from apps.core.errors import Refusal
from apps.versioning.diff import FileDiff, within_budget
from apps.versioning.models import Blob
from skillnote.format.limits import MIB


class Decision(Operation[Change]):
    @classmethod
    def is_offered(cls, row: Change) -> bool:
        return row.is_waiting


class Approve(Decision):
    slug, label, page_template = "approve", "Approve", "admin/approve.html"

    digest = forms.CharField(widget=forms.HiddenInput)

    @cached_property
    def gate(self) -> Gate:
        """Of the very row that gives the form its digest, so that the diff shown is the one approved."""
        return Gate(self.row, get_change(self.actor, self.row.pk).standing)

    def starting_values(self) -> dict[str, Any]:
        return {"digest": self.row.revision_id}

    def diffs(self) -> list[tuple[FileDiff, bool]]:
        return list(within_budget(change_diff(self.actor, self.gate), MIB))

    def run(self) -> str:
        written = actions.approve_change(actor=self.actor, change_id=self.row.pk, **self.cleaned_data)
        return "Your approval is recorded. The change needs more." if written.is_waiting else "The change is approved."


class Reject(Decision):
    slug, label = "reject", "Reject"
    is_destructive = True

    reason = forms.CharField()

    def run(self) -> str:
        actions.reject_change(actor=self.actor, change_id=self.row.pk, **self.cleaned_data)
        return "The change is rejected."


@admin.register(Change)
class ChangeAdmin(ReadOnlyAdmin):
    list_display = ("skill", "skill__home", "kind", "state", "author", "origin", "created_at")
    fields = ("id", "skill", *list_display[2:], "revision", "base_version", "note", "resolution")
    list_filter = ("state", "kind", "origin")
    list_select_related = ("skill__home", "author")
    search_fields = ("skill__name", "author__username")
    ordering = ("-created_at",)
    row_operations = (Approve, Reject)

    def get_view_on_site_url(self, obj: Change | None = None) -> str | None:
        return reverse("change", args=[obj.pk]) if obj else None


@admin.register(Waiver)
class WaiverAdmin(ReadOnlyAdmin):
    list_display = ("collection", "rule", "user", "reason", "created_at")
    list_select_related = ("collection", "user")


class DeleteCollection(CollectionOperation):
    slug, label = "delete", "Delete the collection"
    explanation = "It must have no skills, links or waiting changes. Its history stays, and its names stay reserved."
    is_destructive = True

    def run(self) -> str:
        actions.delete_collection(actor=self.actor, name=self.row.name)
        return f"The collection {self.row} is deleted."


# Added from here, because only this app knows whether a change still waits in the collection.
CollectionAdmin.row_operations += (DeleteCollection,)


class FindFile(Operation[None]):
    slug, label, page_template = "find", "Find a file to purge", "admin/find_file.html"

    def matches(self) -> list[StoredFile]:
        return files_of_skill(self.actor, self.query.get("skill", ""), self.query.get("path", ""))

    def run(self) -> str:
        raise Refusal("Choose a file first.")


class Purge(Operation[None]):
    slug, label, page_template = "purge", "Purge a file", "admin/purge.html"
    is_destructive = True

    reason = forms.CharField(help_text="It is recorded, so do not repeat the secret.")
    is_sure = forms.BooleanField(label="I understand that this cannot be undone")

    @cached_property
    def preview(self) -> dict[str, Reach | list[StoredFile] | str]:
        try:
            reach = actions.reach_of_file(self.actor, self.query.get("sha256", ""))
        except Refusal as refusal:
            return {"problem": refusal.message}
        return {"reach": reach, "others": other_contents(self.actor, reach)}

    def run(self) -> str:
        sha256, reason = self.query.get("sha256", ""), self.cleaned_data["reason"]
        reach = actions.purge_file(actor=self.actor, sha256=sha256, reason=reason)
        return f"The file is purged. Revisions withdrawn: {len(reach.digests)}. Revoke the secret too, if you have not."


@admin.register(Blob)
class PurgedFileAdmin(ReadOnlyAdmin):
    title = "Purged files"
    list_display = fields = ("sha256", "purged_at")
    search_fields = ("sha256",)
    ordering = ("-purged_at",)
    list_operations = (FindFile, Purge)

    def get_queryset(self, request: HttpRequest) -> QuerySet[Blob]:
        return super().get_queryset(request).exclude(purged_at=None)
