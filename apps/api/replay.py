"""`Idempotency-Key`: the same write, sent again, gets the first reply and does nothing."""

import hashlib
import json
import logging
from typing import Any

from django.db import DatabaseError
from django.http import QueryDict
from rest_framework.request import Request
from rest_framework.response import Response

from apps.api.shapes.skills import WITHOUT_TEXT, text_of_detail
from apps.core.actor import Actor
from apps.core.idempotency import begin_request, finish_request
from apps.core.models import IdempotentRequest

_SHOWN_ONCE = ("link", "secret", "token")

logger = logging.getLogger(__name__)


class AlreadyAnswered(Exception):
    def __init__(self, response: Response) -> None:
        self.response = response


def begin(actor: Actor, request: Request) -> IdempotentRequest:
    row = begin_request(actor=actor, key=request.headers["Idempotency-Key"], fingerprint=_fingerprint(request))
    if row.status is None:
        return row
    reply = {**row.reply, **text_of_detail(actor, row.reply)} if _is_skill(row.reply) else row.reply
    raise AlreadyAnswered(Response(reply, status=row.status, headers={"Idempotent-Replayed": "true"}))


def finish(row: IdempotentRequest, response: Response) -> None:
    """A skill's text is not kept, since it may be withdrawn before the replay; nor is a secret."""
    reply = response.data
    if _is_skill(reply):
        reply = {**reply, **WITHOUT_TEXT}
    elif isinstance(reply, dict):
        reply = {key: None if key in _SHOWN_ONCE else value for key, value in reply.items()}
    try:
        finish_request(row, response.status_code, reply)
    except DatabaseError:
        logger.exception("The reply to an idempotent request could not be kept")


def _is_skill(reply: Any) -> bool:
    return isinstance(reply, dict) and "content_md" in reply


def _fingerprint(request: Request) -> str:
    hasher = hashlib.sha256(f"{request.method} {request.get_full_path()}\n".encode())
    data = dict(request.data.lists()) if isinstance(request.data, QueryDict) else request.data
    hasher.update(json.dumps(data, sort_keys=True, default=str).encode())
    for _, uploads in sorted(request.FILES.lists()):
        for upload in uploads:
            for chunk in upload.chunks():
                hasher.update(chunk)
    return hasher.hexdigest()
