"""Limits on starting pairings, and on guessing their codes."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from allauth.core.internal import ratelimit
from django.conf import settings
from django.http import HttpRequest
from redis import RedisError

from apps.core.actor import Actor
from apps.core.errors import Refusal, Unavailable


def limit_pairings(request: HttpRequest) -> None:
    _consume(request, "pair", None)


@contextmanager
def guessing(request: HttpRequest, actor: Actor) -> Iterator[None]:
    """Only a try that is refused counts."""
    actor.require_no_token("approve a pairing")
    usage = _consume(request, "guess", str(actor.user_id))
    yield
    usage.rollback()


def _consume(request: HttpRequest, action: str, key: str | None) -> Any:
    rates = settings.CONNECTOR_RATE_LIMITS or {}
    try:
        usage = ratelimit.consume(request, app="connector", action=action, config=rates, key=key, limit_get=True)
    except RedisError as error:
        raise Unavailable("Pairing is unavailable, because the server cannot reach Redis.") from error
    if not usage:
        raise Refusal("Too many tries. Wait a few minutes.", "RATE_LIMITED", 429)
    return usage
