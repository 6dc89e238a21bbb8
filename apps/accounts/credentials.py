"""From a credential to an Actor."""

import hashlib
import secrets
import string
from datetime import datetime
from uuid import UUID

from django.db.models import BooleanField
from django.db.models.expressions import RawSQL
from django.utils import timezone

from apps.accounts.models import Token, User
from apps.core.actor import Actor, Scope
from apps.core.buffers import buffered
from apps.core.errors import Unauthenticated

_PREFIX = "skn_"
_ALPHABET = string.ascii_letters + string.digits

# Kept in memory and written now and then, so that a read never waits for the database's write lock.
_last_used: dict[UUID, datetime] = {}


def new_secret() -> str:
    return _PREFIX + "".join(secrets.choice(_ALPHABET) for _ in range(40))


def hash_secret(secret: str) -> str:
    """A token has 238 random bits, so it needs no salt; with no key in the hash, it outlives the site's key."""
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def actor_for_user(user: User) -> Actor:
    """A user's full rights, as a browser has them."""
    return Actor(user.pk, user.username, "browser", is_admin=user.is_admin, is_service=user.is_service)


def authenticate_token(secret: str) -> tuple[User, Actor]:
    """Asks the database every time, so that a revocation holds on the next request to any worker."""
    now = timezone.now()
    on_hold = RawSQL("SELECT is_on_hold FROM core_ledger", (), BooleanField())  # In the same query.
    found = Token.objects.select_related("user").annotate(is_on_hold=on_hold)
    token = found.filter(secret_hash=hash_secret(secret)).first()
    if token is None:
        raise Unauthenticated("The token is not known here.", "INVALID_TOKEN")
    if token.revoked_at or not token.user.is_active:
        raise Unauthenticated("The token was revoked.", "INVALID_TOKEN")
    if any(end and end <= now for end in (token.expires_at, token.secret_expires_at)):
        raise Unauthenticated("The token has expired.", "INVALID_TOKEN")
    _last_used[token.pk] = now
    user = token.user
    return user, Actor(
        user.pk,
        user.username,
        "token",
        is_admin=user.is_admin,
        is_service=user.is_service,
        token_id=token.pk,
        scopes=frozenset(Scope(scope) for scope in token.scopes),
        collection_ids=None if token.collection_ids is None else frozenset(token.collection_ids),
        is_on_hold=token.is_on_hold,
    )


@buffered
def save_last_used_times() -> None:
    tokens = [Token(pk=pk, last_used_at=_last_used.pop(pk)) for pk in sorted(_last_used.copy())]
    Token.objects.bulk_update(tokens, ["last_used_at"], batch_size=200)
