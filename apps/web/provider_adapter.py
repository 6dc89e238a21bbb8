"""Hands what allauth has learnt from a provider to the actions, so that allauth itself creates and links nothing."""

import logging
from typing import Any, NoReturn

from allauth.core.exceptions import ImmediateHttpResponse
from allauth.socialaccount.adapter import DefaultSocialAccountAdapter
from allauth.socialaccount.providers.base import AuthError, AuthProcess
from django.contrib import messages
from django.http import HttpRequest
from django.shortcuts import redirect

from apps.access.actions.joining import join_through_provider
from apps.accounts.actions import follow_provider_groups, link_provider
from apps.accounts.credentials import actor_for_user
from apps.accounts.models import User
from apps.accounts.providers import identity_of
from apps.core.errors import Forbidden

logger = logging.getLogger(__name__)


class Adapter(DefaultSocialAccountAdapter):  # type: ignore[misc]
    def pre_social_login(self, request: HttpRequest, sociallogin: Any) -> None:
        identity, given = identity_of(sociallogin), sociallogin.state.get("data") or {}
        if sociallogin.state.get("process") == AuthProcess.CONNECT:
            if not isinstance(request.user, User) or request.user.pk != given.get("user"):
                raise Forbidden("Your sign-in ended before the provider answered, so nothing was linked.")
            link_provider(actor=actor_for_user(request.user), identity=identity)
            _leave(request, messages.SUCCESS, f"You can now sign in with {sociallogin.provider.name}.")
        if sociallogin.is_existing:
            follow_provider_groups(user=sociallogin.user, provider=identity.provider, names=identity.groups)
            return
        joined, sociallogin.account = join_through_provider(identity=identity, code=given.get("invitation", ""))
        sociallogin.user = joined.user
        if joined.warning:
            messages.warning(request, joined.warning)

    def on_authentication_error(
        self, request: HttpRequest, provider: Any, error: str = "", exception: Exception | None = None, **more: Any
    ) -> None:
        if error == AuthError.CANCELLED:
            _leave(request, messages.INFO, f"Sign-in with {provider.name} was cancelled.")
        cause = exception or request.GET.get("error") or "it was not started in this browser, or took too long"
        logger.warning("Sign-in with %s failed: %r", provider.name, cause)
        _leave(request, messages.ERROR, f"Sign-in with {provider.name} failed. Try again; the server's log says why.")


def _leave(request: HttpRequest, level: int, text: str) -> NoReturn:
    messages.add_message(request, level, text)
    raise ImmediateHttpResponse(redirect("account" if request.user.is_authenticated else "account_login"))
