"""Requests to the registry. Every failure says what it is: an outage is never taken for an answer."""

from __future__ import annotations

import http.client
import json
import os
import socket
import urllib.error
import urllib.request
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import IO, Any
from urllib.parse import urlencode, urlsplit

from skillnote.client.console import CommandError
from skillnote.format.errors import LimitError
from skillnote.format.limits import Limits, setting_name
from skillnote.format.tree import CHUNK_BYTES

DEFAULT_URL = "http://127.0.0.1:8082"
_READ_SECONDS = 60
_WRITE_SECONDS = 900


class Refused(CommandError):
    """The registry itself said no."""

    def __init__(self, message: str, code: str, details: Mapping[str, Any]) -> None:
        super().__init__(message, code)
        self.details = details


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """urllib would carry the token along to wherever a redirect points."""

    def redirect_request(self, *arguments: Any, **options: Any) -> None:
        return None


class Server:
    def __init__(self, url: str, token: str) -> None:
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.username:
            raise CommandError("SKILLNOTE_URL must look like https://skills.example.com")
        if not token and "/t/" not in parts.path:
            raise CommandError("set SKILLNOTE_TOKEN to a token from `skillnote manage create_token`", "NO_TOKEN")
        if not (token.isascii() and token.isprintable()):
            raise CommandError("SKILLNOTE_TOKEN does not hold a token", "NO_TOKEN")
        self._url = url.rstrip("/")
        self.origin = f"{parts.scheme}://{parts.netloc}"  # Safe to print: the path may hold a token.
        self._headers = {"User-Agent": "skillnote", **({"Authorization": f"Bearer {token}"} if token else {})}
        self._opener = urllib.request.build_opener(_NoRedirects)

    @classmethod
    def from_environment(cls) -> Server:
        url = os.environ.get("SKILLNOTE_URL", "").strip() or DEFAULT_URL
        try:
            return cls(url, os.environ.get("SKILLNOTE_TOKEN", "").strip())
        except ValueError as error:
            raise CommandError(f"SKILLNOTE_URL is not an address: {error}") from error

    def get(self, path: str, **query: str | None) -> Any:
        given = urlencode({name: value for name, value in query.items() if value})
        with self._open("GET", f"{path}?{given}" if given else path) as response:
            return self._json(response)

    def post(self, path: str, data: Mapping[str, Any]) -> Any:
        with self._open("POST", path, json.dumps(data).encode(), {"Content-Type": "application/json"}) as response:
            return self._json(response)

    def upload(self, path: str, body: IO[bytes], content_type: str) -> Any:
        headers = {"Content-Type": content_type, "Content-Length": str(body.seek(0, 2))}
        body.seek(0)
        with self._open("POST", path, iter(lambda: body.read(CHUNK_BYTES), b""), headers) as response:
            return self._json(response)

    def download(self, path: str, target: IO[bytes], most_bytes: int) -> None:
        with self._open("GET", path) as response:
            while chunk := response.read(CHUNK_BYTES):
                target.write(chunk)
                if target.tell() > most_bytes:
                    raise CommandError("the download is larger than the server said it would be")

    def limits(self) -> Limits:
        """The server's, since it is the server that will take or refuse a skill."""
        try:
            given = self.get("/v1/site")["limits"]
            return Limits.from_environment({setting_name(name): str(value) for name, value in given.items()})
        except (AttributeError, KeyError, TypeError, LimitError) as error:
            raise self.not_a_registry() from error

    def not_a_registry(self) -> CommandError:
        text = f"{self.origin} did not answer as SkillNote does; a proxy or a sign-in page may be in the way"
        return CommandError(text, "UNAVAILABLE")

    @contextmanager
    def _open(
        self, method: str, path: str, body: Any = None, headers: Mapping[str, str] | None = None
    ) -> Iterator[Any]:
        request = urllib.request.Request(self._url + path, body, {**self._headers, **(headers or {})}, method=method)
        try:
            with self._opener.open(request, timeout=_READ_SECONDS if method == "GET" else _WRITE_SECONDS) as response:
                yield response
        except urllib.error.HTTPError as error:
            raise self._failure(error) from error
        except (urllib.error.URLError, http.client.HTTPException, ConnectionError, socket.timeout) as error:
            cause = getattr(error, "reason", None) or error
            raise CommandError(f"the server at {self.origin} is unavailable: {cause}", "UNAVAILABLE") from error

    def _json(self, response: IO[bytes]) -> Any:
        try:
            return json.load(response)
        except (ValueError, RecursionError) as error:
            raise self.not_a_registry() from error

    def _failure(self, error: urllib.error.HTTPError) -> CommandError:
        if 300 <= error.code < 400:
            return CommandError(f"{self.origin} redirects; set SKILLNOTE_URL to the final address", "UNAVAILABLE")
        try:
            problem = json.load(error)["error"]
            code, message = str(problem["code"]), str(problem["message"])
        except (ValueError, KeyError, TypeError, OSError, http.client.HTTPException):
            return CommandError(f"the server at {self.origin} is unavailable: HTTP {error.code}", "UNAVAILABLE")
        if error.code >= 500:
            return CommandError(f"the server at {self.origin} is unavailable: {message}", "UNAVAILABLE")
        return Refused(f"the token was refused: {message}" if error.code == 401 else message, code, problem)
