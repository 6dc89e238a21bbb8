from django.contrib import admin

from apps.core.admin import ReadOnlyAdmin
from apps.versioning.models import Skill


@admin.register(Skill)
class SkillAdmin(ReadOnlyAdmin):
    list_display = ("name", "home", "created_at")
    list_select_related = ("home",)
    search_fields = ("name",)
    ordering = ("name",)
