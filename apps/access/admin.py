from django.contrib import admin

from apps.access.models import Collection, Grant
from apps.core.admin import ReadOnlyAdmin


@admin.register(Collection)
class CollectionAdmin(ReadOnlyAdmin):
    list_display = ("name", "visibility", "required_approvals", "allow_self_approval", "is_default", "deleted_at")
    search_fields = ("name",)


@admin.register(Grant)
class GrantAdmin(ReadOnlyAdmin):
    list_display = ("collection", "user", "group", "role")
    list_select_related = ("collection", "user", "group")
