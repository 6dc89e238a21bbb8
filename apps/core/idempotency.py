"""Remember the reply to a write, so that a client can send it again without doing it twice."""

import hashlib
from collections.abc import Sequence
from datetime import timedelta
from typing import Any

from django.db import IntegrityError, transaction
from django.db.models import TextField
from django.db.models.functions import Cast
from django.utils import timezone

from apps.core.actor import Actor
from apps.core.errors import Conflict, Invalid
from apps.core.models import IdempotentRequest

KEPT_FOR = timedelta(hours=24)
ABANDONED_AFTER = timedelta(minutes=10)


def begin_request(*, actor: Actor, key: str, fingerprint: str) -> IdempotentRequest:
    """Claim `key` for this credential. If the returned row has a status, that is the reply to repeat."""
    scoped = hashlib.sha256(f"{actor.user_id}:{actor.token_id}:{key}".encode()).hexdigest()
    try:
        with transaction.atomic():
            return IdempotentRequest.objects.create(key=scoped, fingerprint=fingerprint)
    except IntegrityError:
        earlier = IdempotentRequest.objects.filter(key=scoped).first()
    if earlier and earlier.fingerprint != fingerprint:
        raise Invalid("This Idempotency-Key was used for another request.", "IDEMPOTENCY_KEY_REUSED")
    now = timezone.now()
    abandoned = IdempotentRequest.objects.filter(key=scoped, status=None, started_at__lt=now - ABANDONED_AFTER)
    if earlier and (earlier.status is not None or abandoned.update(started_at=now)):
        return earlier
    raise Conflict("A request with this Idempotency-Key is still running; try again.", "IDEMPOTENCY_IN_PROGRESS")


def finish_request(request: IdempotentRequest, status: int, reply: Any) -> None:
    """Keep a success. A refusal stored nothing, so its key is free again."""
    row = IdempotentRequest.objects.filter(key=request.key)
    if status < 400:
        row.update(status=status, reply=reply)
    else:
        row.delete()


def forget_old_requests() -> None:
    IdempotentRequest.objects.filter(started_at__lt=timezone.now() - KEPT_FOR).delete()


def forget_replies_naming(hashes: Sequence[str]) -> None:
    """A reply's messages may quote the content that it is about."""
    replies = IdempotentRequest.objects.annotate(text=Cast("reply", TextField()))
    for each in hashes:
        replies.filter(text__contains=each).delete()
