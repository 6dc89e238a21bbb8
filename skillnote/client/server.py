"""The HTTP client for the registry. An outage always raises an error, and is never mistaken for an empty answer."""

from __future__ import annotations

import http.client
import io
import json
import random
import socket
import urllib.error
import urllib.request
import zlib
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from functools import cached_property
from itertools import count
from ssl import SSLCertVerificationError, SSLError
from time import sleep
from typing import IO, TYPE_CHECKING, Any
from urllib.parse import quote, urlencode, urlsplit

from skillnote.client.console import CommandError, warn
from skillnote.client.logins import choose_login, choose_review_login, proxies_for, tls_context, url_without_token
from skillnote.client.project import configured_server

if TYPE_CHECKING:
    from skillnote.format.limits import Limits

_READ_SECONDS = 60
_WRITE_SECONDS = 900
_STREAM_SECONDS = 50  # The server sends a keep-alive line every 15 seconds.
_CHUNK_BYTES = 2**20
_MAX_JSON_BYTES = 256 * 2**20
_ACCEPT_GZIP = {"Accept-Encoding": "gzip"}
_MAX_PAUSES = 10  # This applies to each request.
_MAX_PAUSE_SECONDS = 120


class ServerRefusal(CommandError):
    """The registry itself refused the request with a 4xx status."""

    def __init__(self, message: str, code: str, details: Mapping[str, Any], status: int = 0) -> None:
        super().__init__(message, code)
        self.details, self.status = details, status


class LoginRevoked(ServerRefusal):
    """The registry says that the token was revoked or its owner deactivated. `details["reason"]` says which.

    An expired or unknown token is only a `ServerRefusal`, because a restored backup or a typing mistake must not take
    away anyone's skills.
    """


class _FileBody:
    """A request body that reads a file from its start each time, so that the request can be sent again."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file

    def __iter__(self) -> Iterator[bytes]:
        self._file.seek(0)
        return iter(lambda: self._file.read(_CHUNK_BYTES), b"")


@contextmanager
def _bad_chunks_as_outage() -> Iterator[None]:
    """Treat a negative or huge chunk size as an outage, because http.client does not check it."""
    try:
        yield
    except (ValueError, OverflowError) as error:
        raise http.client.HTTPException("its reply is damaged") from error


class Server:
    def __init__(self, url: str, token: str = "", seconds: float | None = None) -> None:
        """`url` must come from `logins.normalize_url`. `seconds` overrides the default timeouts.

        Without `seconds`, a request that meets a rate limit waits as long as the server asks, and is sent again.
        """
        if not (token.isascii() and token.isprintable()):
            raise CommandError("that is not a token: it holds characters that no token has", "NO_TOKEN")
        parts = urlsplit(url)
        self._url, self._seconds = url, seconds
        self._may_wait, self._has_paused = seconds is None, False
        self.origin = f"{parts.scheme}://{parts.netloc}"  # Messages show this, because the URL's path may hold a token.
        self.address = url_without_token(url)
        self._headers = {"User-Agent": "skillnote", **({"Authorization": f"Bearer {token}"} if token else {})}

    @cached_property
    def _opener(self) -> urllib.request.OpenerDirector:
        """Build an opener that follows no redirects, because urllib would send the token to wherever one points."""
        opener, proxies = urllib.request.OpenerDirector(), proxies_for(self._url)
        opener.add_handler(urllib.request.ProxyHandler(proxies))
        opener.add_handler(urllib.request.HTTPHandler())
        if self._url.startswith("https:") or proxies:
            opener.add_handler(urllib.request.HTTPSHandler(context=tls_context(self._url)))
        opener.add_handler(urllib.request.UnknownHandler())
        return opener

    @classmethod
    def from_environment(cls) -> Server:
        return cls.for_project(configured_server())

    @classmethod
    def for_review(cls) -> Server:
        """Return the server for a command that may need the review scope. Hooks and syncs must never use this."""
        login = choose_review_login(configured_server())
        return cls(login.url, login.token)

    @classmethod
    def for_project(cls, project_server: str | None, seconds: float | None = None) -> Server:
        """Return the server for a project. `project_server` is the URL in its config, if there is one."""
        login = choose_login(project_server)
        return cls(login.url, login.token, seconds)

    def get(self, path: str, **query: str | None) -> Any:
        with self._open("GET", _with_query(path, query), headers=_ACCEPT_GZIP) as response:
            return self._json(response)

    def get_changed(self, path: str, etag: str | None, **query: str | None) -> tuple[Any, str | None] | None:
        """Return the JSON and its ETag, or None if the server says that `etag` is still current."""
        headers = {**_ACCEPT_GZIP, "If-None-Match": etag} if etag else _ACCEPT_GZIP
        with self._open("GET", _with_query(path, query), headers=headers) as response:
            return None if response.status == 304 else (self._json(response), response.headers["ETag"])

    def is_unchanged(self, path: str, etag: str, **query: str | None) -> bool:
        """Return whether `etag` is still current. The answer itself is not sent, even if it has changed."""
        with self._open("HEAD", _with_query(path, query), headers={"If-None-Match": etag}) as response:
            return bool(response.status == 304)

    def lines(self, path: str, **query: str | None) -> Iterator[str]:
        headers = {"Accept": "text/event-stream"}
        with self._open("GET", _with_query(path, query), headers=headers, seconds=_STREAM_SECONDS) as response:
            if response.headers.get_content_type() != "text/event-stream":
                raise self.not_a_registry()
            while line := response.readline(_CHUNK_BYTES):
                yield line.decode(errors="replace").strip()

    def delete(self, path: str, **query: str | None) -> None:
        with self._open("DELETE", _with_query(path, query)):
            pass

    def post_form(self, path: str, **fields: str) -> Any:
        """Post a form, as OAuth requires. Return None if the response is empty."""
        headers = {"Content-Type": "application/x-www-form-urlencoded"}
        with self._open("POST", path, urlencode(fields).encode(), headers) as response:
            return self._json(response) if response.peek(1) else None

    def post(self, path: str, data: Mapping[str, Any]) -> Any:
        with self._open("POST", path, json.dumps(data).encode(), {"Content-Type": "application/json"}) as response:
            return self._json(response)

    def put(self, path: str, data: Mapping[str, Any]) -> Any:
        with self._open("PUT", path, json.dumps(data).encode(), {"Content-Type": "application/json"}) as response:
            return self._json(response)

    def patch(self, path: str, data: Mapping[str, Any]) -> Any:
        with self._open("PATCH", path, json.dumps(data).encode(), {"Content-Type": "application/json"}) as response:
            return self._json(response)

    def upload(self, path: str, body: IO[bytes], content_type: str) -> Any:
        headers = {"Content-Type": content_type, "Content-Length": str(body.seek(0, 2))}
        with self._open("POST", path, _FileBody(body), headers) as response:
            return self._json(response)

    def stream(self, path: str, data: Mapping[str, Any]) -> AbstractContextManager[IO[bytes]]:
        """Post a request that only reads, and open its reply."""
        body, headers = json.dumps(data).encode(), {"Content-Type": "application/json"}
        return self._open("POST", path, body, headers, self._seconds or _READ_SECONDS)

    def download(self, path: str, target: IO[bytes], max_bytes: int) -> None:
        with self._open("GET", path) as response:
            while chunk := response.read(_CHUNK_BYTES):
                target.write(chunk)
                if target.tell() > max_bytes:
                    raise CommandError("the download is larger than the server said it would be")

    def get_bytes(self, path: str, max_bytes: int) -> bytes:
        content = io.BytesIO()
        self.download(path, content, max_bytes)
        return content.getvalue()

    def me(self) -> dict[str, Any]:
        reply = self.get("/v1/me")
        if not (isinstance(reply, dict) and isinstance(reply.get("scopes"), list) and "username" in reply):
            raise self.not_a_registry()
        return reply

    def accepts_reports(self) -> bool:
        """Return whether the token has the feedback scope. Without it, nothing about this machine is sent."""
        return "feedback" in self.me()["scopes"]

    def rows(self, path: str, *keys: str, **query: str | None) -> list[dict[str, Any]]:
        """Get a list, and check that each of its items has all of `keys`."""
        rows = self.get(path, **query)
        if not isinstance(rows, list) or not all(isinstance(row, dict) and row.keys() >= set(keys) for row in rows):
            raise self.not_a_registry()
        return rows

    def limits(self) -> Limits:
        """Return the server's limits, which decide whether it accepts a skill."""
        return self.parse_limits(self.get("/v1/site"))

    def parse_limits(self, reply: Any) -> Limits:
        from skillnote.format.errors import LimitError
        from skillnote.format.limits import Limits, setting_name

        try:
            values = reply["limits"]
            return Limits.from_environment({setting_name(name): str(value) for name, value in values.items()})
        except (AttributeError, KeyError, TypeError, LimitError) as error:
            raise self.not_a_registry() from error

    def not_a_registry(self) -> CommandError:
        text = f"{self.origin} did not answer as SkillNote does; a proxy or a sign-in page may be in the way"
        return CommandError(text, "UNAVAILABLE")

    @contextmanager
    def _open(
        self, method: str, path: str, body: Any = None, headers: Mapping[str, str] | None = None, seconds: float = 0
    ) -> Iterator[Any]:
        headers = {**self._headers, **(headers or {})}
        seconds = seconds or self._seconds or (_READ_SECONDS if method == "GET" else _WRITE_SECONDS)
        try:
            for pauses in count():
                request = urllib.request.Request(self._url + path, body, headers, method=method)
                with self._opener.open(request, timeout=seconds) as response, _bad_chunks_as_outage():
                    if response.status < 300 or (response.status == 304 and "If-None-Match" in headers):
                        yield response
                        return
                    failure = self._error_from(response)
                retry_after = response.headers["Retry-After"] or ""
                if response.status != 429 or not self._wait_to_retry(failure, retry_after, pauses):
                    raise failure
        except (urllib.error.URLError, http.client.HTTPException, ConnectionError, socket.timeout, SSLError) as error:
            cause = getattr(error, "reason", None) or error
            text = f"the server at {self.origin} is unavailable: {cause}"
            if isinstance(cause, SSLCertVerificationError):
                text += ". If your company has its own certificate authority, log in with SSL_CERT_FILE set to its file"
            raise CommandError(text, "UNAVAILABLE") from error

    def _wait_to_retry(self, failure: CommandError, retry_after: str, pauses: int) -> bool:
        """Sleep after a 429 and return True, if that can help. Once a request runs out of retries, none waits again."""
        if pauses >= _MAX_PAUSES:
            self._may_wait = False
        is_short = retry_after.isdecimal() and float(retry_after) <= _MAX_PAUSE_SECONDS
        if not (self._may_wait and is_short) or failure.code == "TOO_MANY_BAD_TOKENS":
            return False
        if not self._has_paused:
            self._has_paused = True
            warn(f"the server asks for a pause of {retry_after} s; waiting")
        # The jitter keeps machines that share a token from all retrying at once.
        sleep(float(retry_after) + random.random())
        return True

    def _json(self, response: Any) -> Any:
        content = bytearray()
        while len(content) < _MAX_JSON_BYTES and (chunk := response.read(_CHUNK_BYTES)):
            content += chunk
        try:
            if response.headers["Content-Encoding"] == "gzip":
                return json.loads(_decompress(content))
            return json.loads(content)
        except (ValueError, RecursionError, zlib.error) as error:
            raise self.not_a_registry() from error

    def _error_from(self, response: Any) -> CommandError:
        status = response.status
        if status < 400:
            return CommandError(f"{self.origin} redirects; give skillnote the final address", "UNAVAILABLE")
        try:
            reply = self._json(response)
            problem = reply["error"]
            if isinstance(problem, str):  # OAuth errors have this form.
                problem = {"code": problem, "message": reply.get("error_description") or problem}
            code, message = str(problem["code"]), str(problem["message"])
        except (CommandError, KeyError, TypeError):
            text = f"the server at {self.origin} is unavailable: HTTP {status}, from something that is not SkillNote"
            return CommandError(text, "UNAVAILABLE")
        if status >= 500:
            return CommandError(f"the server at {self.origin} is unavailable: {message}", "UNAVAILABLE")
        if status != 401:
            return ServerRefusal(message, code, problem, status)
        is_revoked = code == "INVALID_TOKEN" and problem.get("reason") in ("revoked", "deactivated")
        error_class = LoginRevoked if is_revoked else ServerRefusal
        return error_class(f"the token was refused: {message}", code, problem, status)


def _decompress(content: bytearray) -> bytes:
    unpacker = zlib.decompressobj(16 + zlib.MAX_WBITS)
    plain = unpacker.decompress(content, _MAX_JSON_BYTES)
    if not unpacker.eof:
        raise ValueError("the compressed reply is cut short, or too large")
    return plain


def quote_segment(name: str) -> str:
    return quote(name, safe="", errors="replace")


def _with_query(path: str, query: Mapping[str, str | None]) -> str:
    encoded = urlencode({name: value for name, value in query.items() if value}, errors="replace")
    return f"{path}?{encoded}" if encoded else path
