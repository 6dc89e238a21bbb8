"""Admin pages for versions, withdrawals and reserved skill names."""

from django.contrib import admin
from django.db.models import F, QuerySet
from django.http import HttpRequest

from apps.core.admin import AdminOperation, ReadOnlyAdmin
from apps.publishing import actions
from apps.publishing.models import Version, Withdrawal
from apps.publishing.plans import names_to_free
from apps.versioning.models import SkillName


@admin.register(Version)
class VersionAdmin(ReadOnlyAdmin):
    list_display = ("skill", "number", "author", "approved_by", "created_at")
    fields = (*list_display, "revision", "policy", "note", "rolled_back_to")
    list_select_related = ("skill", "author")
    search_fields = ("skill__name",)

    def approved_by(self, version: Version) -> str:
        return ", ".join(version.approvers) or "-"


@admin.register(Withdrawal)
class WithdrawalAdmin(ReadOnlyAdmin):
    list_display = ("revision", "revision__name", "reason", "created_at")
    list_select_related = ("revision",)
    ordering = ("-created_at",)


class FreeSkillName(AdminOperation[SkillName]):
    slug, label = "free", "Free the name"
    explanation = (
        "Anyone may then take it, and a project that pins it or a skill that needs it would receive their skill. "
        "An archived skill that loses its own name cannot come back."
    )
    is_destructive = True

    def effects(self) -> list[str]:
        others = [name for name in names_to_free(self.row.skill, self.row.name) if name != self.row.name]
        return [f"The skill's old names are freed with it: {', '.join(others)}."] if others else []

    def run(self) -> str:
        actions.free_skill_name(actor=self.actor, name=self.row.name)
        return f"The name {self.row.name} is free."


@admin.register(SkillName)
class ReservedSkillNameAdmin(ReadOnlyAdmin):
    title = "Names reserved by renamed and archived skills"
    list_display = ("name", "skill")
    list_select_related = ("skill",)
    search_fields = ("name",)
    ordering = ("name",)
    row_operations = (FreeSkillName,)

    def get_queryset(self, request: HttpRequest) -> QuerySet[SkillName]:
        return super().get_queryset(request).exclude(name=F("skill__name"), skill__publication__archived_at=None)
