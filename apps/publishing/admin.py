from django.contrib import admin

from apps.core.admin import ReadOnlyAdmin
from apps.publishing.models import Version, Withdrawal


@admin.register(Version)
class VersionAdmin(ReadOnlyAdmin):
    list_display = ("skill", "number", "author", "approvers", "created_at")
    list_select_related = ("skill", "author")
    search_fields = ("skill__name",)


@admin.register(Withdrawal)
class WithdrawalAdmin(ReadOnlyAdmin):
    list_display = ("revision", "reason", "created_at")
