from typing import Any

from django.contrib import admin
from django.db.models import Model
from django.http import HttpRequest

from apps.core.models import Event, Job


class ReadOnlyAdmin(admin.ModelAdmin[Any]):
    """Saving a form here would go round the actions, and so round review and the audit log."""

    actions = None

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_change_permission(self, request: HttpRequest, obj: Model | None = None) -> bool:
        return False

    def has_delete_permission(self, request: HttpRequest, obj: Model | None = None) -> bool:
        return False


@admin.register(Event)
class EventAdmin(ReadOnlyAdmin):
    list_display = ("number", "created_at", "actor_name", "via", "kind", "subject")
    list_filter = ("kind",)
    search_fields = ("actor_name", "subject")


@admin.register(Job)
class JobAdmin(ReadOnlyAdmin):
    list_display = ("id", "kind", "state", "attempts", "created_at", "finished_at")
    list_filter = ("state", "kind")
