"""What Django's middleware and DRF would have done for a request: its host, its token and its refusal."""

import io
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, cast

from django.core.exceptions import DisallowedHost
from django.core.handlers.asgi import ASGIRequest
from django.http import HttpRequest
from starlette.responses import Response
from starlette.types import Scope

from apps.api.authentication import TokenAuthentication
from apps.api.errors import as_refusal, error_response
from apps.api.middleware import PATH_TOKEN
from apps.core.actor import Actor
from apps.core.errors import Refusal, Unauthenticated

_TOKEN_PREFIX = re.compile(r"/t/([^/]+)(?=/)")


def route_of(scope: Scope) -> str:
    prefix = _TOKEN_PREFIX.match(scope["path"])
    return str(scope["path"][prefix.end() if prefix else 0 :])


def checked_request(scope: Scope) -> HttpRequest:
    request = ASGIRequest({**scope, "path": route_of(scope)}, io.BytesIO())
    if prefix := _TOKEN_PREFIX.match(scope["path"]):
        request.META[PATH_TOKEN] = prefix[1]
    try:
        request.get_host()
    except DisallowedHost as error:
        raise Refusal("This server does not know itself by that name. Set SKILLNOTE_URL.") from error
    if b"%00" in scope["query_string"]:
        raise Refusal("The address holds a NUL byte.")
    return request


@dataclass(frozen=True)
class Caller:
    request: HttpRequest
    actor: Actor

    def listed(self, name: str) -> tuple[str, ...]:
        """A query parameter that is a comma list, or is repeated."""
        values = ",".join(self.request.GET.getlist(name)).split(",")
        return tuple(value.strip() for value in values if value.strip())


def authenticate(request: HttpRequest) -> Caller:
    found = TokenAuthentication().authenticate(cast(Any, request))
    if found is None:
        raise Unauthenticated("Send a token, as `Authorization: Bearer TOKEN`.")
    return Caller(request, found[1])


def failure_response(error: Exception, headers: Mapping[str, str] | None = None) -> Response:
    response = error_response(as_refusal(error))
    return Response(response.content, response.status_code, {**response.headers, **(headers or {})})
