from django.contrib import admin

from apps.accounts.models import Group, Token, User
from apps.core.admin import ReadOnlyAdmin


@admin.register(User)
class UserAdmin(ReadOnlyAdmin):
    list_display = fields = ("username", "email", "is_active", "is_admin", "is_service", "last_login")
    search_fields = ("username", "email")


@admin.register(Group)
class GroupAdmin(ReadOnlyAdmin):
    list_display = ("name", "created_at")


@admin.register(Token)
class TokenAdmin(ReadOnlyAdmin):
    list_display = fields = ("id", "user", "name", "scopes", "expires_at", "revoked_at", "last_used_at")
