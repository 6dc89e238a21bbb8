from django.contrib import admin

from apps.authoring.models import Change, Waiver
from apps.core.admin import ReadOnlyAdmin


@admin.register(Change)
class ChangeAdmin(ReadOnlyAdmin):
    list_display = ("id", "skill", "kind", "state", "author", "created_at")
    list_filter = ("state", "kind")
    list_select_related = ("skill", "author")


@admin.register(Waiver)
class WaiverAdmin(ReadOnlyAdmin):
    list_display = ("collection", "rule", "file_sha256", "user", "reason", "created_at")
