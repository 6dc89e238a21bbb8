"""How allauth signs people in here."""

from typing import Any

from allauth.account.adapter import DefaultAccountAdapter
from allauth.account.auth_backends import AuthenticationBackend
from django.http import HttpRequest

from apps.accounts.credentials import actor_for_user
from apps.accounts.models import User
from apps.core.events import record, recorded


class Adapter(DefaultAccountAdapter):  # type: ignore[misc]
    def is_open_for_signup(self, request: HttpRequest) -> bool:
        return False


class Backend(AuthenticationBackend):  # type: ignore[misc]
    def user_can_authenticate(self, user: User) -> bool:
        return user.is_active and not user.is_service


@recorded()
def record_password_change(user: User, **signal: Any) -> None:
    record(actor_for_user(user), "user.password_changed", user.username)
