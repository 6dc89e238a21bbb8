import base64

from drf_spectacular.extensions import OpenApiAuthenticationExtension
from rest_framework.authentication import BaseAuthentication, SessionAuthentication
from rest_framework.request import Request

from apps.accounts.credentials import actor_for_user, authenticate_token
from apps.accounts.models import User
from apps.api.middleware import PATH_TOKEN
from apps.core.actor import Actor, Scope
from apps.core.errors import Unauthenticated

_PATH_SCOPES = {Scope.READ, Scope.FEEDBACK}


class TokenAuthentication(BaseAuthentication):
    """A token as Bearer, as the password of Basic, or in the path."""

    def authenticate(self, request: Request) -> tuple[User, Actor] | None:
        if in_path := request.META.get(PATH_TOKEN):
            user, actor = authenticate_token(in_path)
            if not actor.scopes <= _PATH_SCOPES:
                text = "Addresses end up in files and logs, so a token in one may have only read and feedback."
                raise Unauthenticated(text, "INVALID_TOKEN")
            return user, actor
        header = request.headers.get("Authorization")
        return authenticate_token(_secret_in(header)) if header else None

    def authenticate_header(self, request: Request) -> str:
        return "Bearer"


def token_prefix(request: Request) -> str:
    """The `/t/TOKEN` that the request's path began with, if it did."""
    return f"/t/{token}" if (token := request.META.get(PATH_TOKEN)) else ""


class BrowserAuthentication(SessionAuthentication):
    def authenticate(self, request: Request) -> tuple[User, Actor] | None:
        signed_in = super().authenticate(request)
        return (signed_in[0], actor_for_user(signed_in[0])) if signed_in else None


def _secret_in(header: str) -> str:
    scheme, _, value = header.strip().partition(" ")
    if scheme.lower() == "bearer":
        return value.strip()
    if scheme.lower() == "basic":
        try:
            return base64.b64decode(value.strip(), validate=True).decode().partition(":")[2]
        except ValueError:
            pass
    raise Unauthenticated("The Authorization header is neither Bearer nor Basic.", "INVALID_TOKEN")


class TokenScheme(OpenApiAuthenticationExtension):
    target_class = TokenAuthentication
    name = "token"

    def get_security_definition(self, auto_schema: object) -> dict[str, str]:
        return {"type": "http", "scheme": "bearer"}


class BrowserScheme(OpenApiAuthenticationExtension):
    target_class = BrowserAuthentication
    name = "browser"

    def get_security_definition(self, auto_schema: object) -> dict[str, str]:
        return {"type": "apiKey", "in": "cookie", "name": "sessionid"}
