"""The HTTP requests, temporary storage and limits of one fetch of a source."""

import base64
import io
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, Self

import httpx2
from django.conf import settings

from apps.core import outbound
from apps.imports.fetch.address import Address, Credential, token_usernames
from apps.imports.fetch.errors import (
    UpstreamInvalid,
    UpstreamNotFound,
    UpstreamPrivate,
    UpstreamTimeout,
    UpstreamTooLarge,
    UpstreamUnreachable,
)
from skillnote.format.errors import LimitError
from skillnote.format.tree import CHUNK_BYTES, File

_MAX_REDIRECTS = 10
_CANCEL_CHECK_SECONDS = 0.5


def scratch_folder() -> Path:
    """Return the folder for temporary files. It is in the data folder, since the system's /tmp may be in memory."""
    folder: Path = settings.DATA_DIR / "fetching"
    folder.mkdir(mode=0o700, exist_ok=True)
    return folder


def temporary_file() -> IO[bytes]:
    """Open a file without a name, so that even a killed worker leaves nothing behind."""
    return tempfile.TemporaryFile(dir=scratch_folder())


@dataclass(frozen=True, slots=True)
class FileRange:
    """A range of bytes in a shared file. Thousands of downloads could not each keep a file of their own open."""

    file: IO[bytes]
    start: int
    size: int

    @classmethod
    def append(cls, file: IO[bytes], chunks: Iterable[bytes]) -> "FileRange":
        start = end = file.seek(0, io.SEEK_END)
        for chunk in chunks:
            file.seek(end)
            end += file.write(chunk)
        return cls(file, start, end - start)

    def read(self, offset: int = 0, max_bytes: int | None = None) -> bytes:
        remaining = max(self.size - offset, 0)
        self.file.seek(self.start + min(offset, self.size))  # A damaged header may give an offset too large to seek to.
        return self.file.read(remaining if max_bytes is None else min(remaining, max_bytes))

    def chunks(self) -> Iterator[bytes]:
        return (self.read(offset, CHUNK_BYTES) for offset in range(0, self.size, CHUNK_BYTES))

    def sha256(self) -> str:
        return self.as_file("").sha256

    def as_file(self, path: str) -> File:
        return File(path, self.size, False, self.chunks)

    def open(self) -> IO[bytes]:
        return io.BufferedReader(_RangeReader(self), 1024)


class _RangeReader(io.RawIOBase):
    def __init__(self, file_range: FileRange) -> None:
        self._range = file_range
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        position = offset + (0, self._position, self._range.size)[whence]
        if position < 0:
            raise OSError("seek before the start")
        self._position = position
        return position

    def readinto(self, buffer: Any) -> int:
        data = self._range.read(self._position, len(buffer))
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)


def check_limit(limit: str, amount: int, what: str) -> None:
    try:
        settings.LIMITS.check(limit, amount, what)
    except LimitError as error:
        raise UpstreamTooLarge(f"{error}.") from error


class FetchSession:
    """One fetch of a source, used as a context manager. What it fetched can be read until it is closed.

    It calls `check_cancelled` regularly, which must raise if the work should stop.
    """

    def __init__(
        self,
        address: Address,
        credential: Credential,
        host_key: str,
        check_cancelled: Callable[[], None],
        plugins: bool = False,
    ) -> None:
        self.address, self.credential, self.host_key = address, credential, host_key
        self._check_cancelled = check_cancelled
        self.plugins = plugins  # Plugins are listed whole.
        self._checked_at = time.monotonic()
        self._deadline = self._checked_at + settings.MAX_FETCH_SECONDS
        self._bytes: Counter[str] = Counter()
        self._accepted_authorization: dict[str, str] | None = None

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            self._spool = stack.enter_context(temporary_file())
            self._client = stack.enter_context(outbound.client(settings.MAX_FETCH_SECONDS))
            self._resources = stack.pop_all()
        return self

    def __exit__(self, *error: object) -> None:
        self._resources.close()

    def check(self) -> None:
        """Raise if the time is up or the job was cancelled."""
        now = time.monotonic()
        if now > self._deadline:
            limit = f"{settings.MAX_FETCH_SECONDS} seconds (SKILLNOTE_MAX_FETCH_SECONDS)"
            raise UpstreamTimeout(f"Fetching took too long: the limit is {limit}.")
        if now - self._checked_at > _CANCEL_CHECK_SECONDS:
            self._checked_at = now
            self._check_cancelled()

    def count(self, stage: str, size: int) -> None:
        """Add `size` to the total of one stage, such as "downloaded" or "unpacked". Each total has the same limit."""
        self.check()
        self._bytes[stage] += size
        check_limit("import_bytes", self._bytes[stage], f"The source is too large when {stage}")

    def store(self, chunks: Iterable[bytes]) -> FileRange:
        def counted() -> Iterator[bytes]:
            for chunk in chunks:
                self.count("unpacked", len(chunk))
                yield chunk

        return FileRange.append(self._spool, counted())

    def download(self, url: str) -> tuple[FileRange, httpx2.URL]:
        """Return the content, and the final URL after redirects."""
        with self.open(url) as response:
            return self.store(self.body(response)), response.url

    def body(self, response: httpx2.Response) -> Iterator[bytes]:
        with self._network_errors(response.url):
            for chunk in response.iter_bytes():
                self.count("downloaded", len(chunk))
                yield chunk

    @contextmanager
    def open(
        self, url: str, headers: dict[str, str] | None = None, content: bytes | None = None
    ) -> Iterator[httpx2.Response]:
        """Yield a successful response. Redirects are followed here, since httpx2 would read their whole bodies."""
        target = outbound.validate_url(url)
        for _ in range(_MAX_REDIRECTS):
            response = self._send(target, headers or {}, content)
            if response.next_request is None or _asks_to_sign_in(response):
                break
            response.close()
            target = outbound.validate_url(str(response.next_request.url))
        try:
            _require_success(response, has_token="Authorization" in response.request.headers)
            yield response
        finally:
            response.close()

    def _send(self, url: httpx2.URL, headers: dict[str, str], content: bytes | None) -> httpx2.Response:
        self.check()
        url = url.copy_with(username="", password="")
        method, refused = "GET" if content is None else "POST", []
        with self._network_errors(url):
            for authorization in self._authorizations(url):
                request = self._client.build_request(method, url, headers=headers | authorization, content=content)
                # A cookie is a credential, and it would also be sent to other ports and hosts.
                request.headers.pop("Cookie", None)
                response = self._client.send(request, stream=True)
                if not (_asks_to_sign_in(response) or response.status_code == 404):
                    if response.is_success and self._is_source_host(url):
                        self._accepted_authorization = authorization
                    return response
                response.close()
                refused.append(response)
        # Prefer a 404: it may answer the right form of the token, and the 401s to the other forms would mislead.
        return next((attempt for attempt in refused if attempt.status_code == 404), refused[-1])

    def _authorizations(self, url: httpx2.URL) -> list[dict[str, str]]:
        """Return the headers to try. Git hosts take a token as a password, and most other servers as a bearer token."""
        credential = self.credential
        token = credential.token or credential.url_user
        if not token or not self._is_source_host(url):
            return [{}]
        given_username = credential.username or (credential.url_user if credential.token else "")
        usernames = dict.fromkeys(filter(None, [given_username, *token_usernames(url.host)]))
        values = [f"Basic {base64.b64encode(f'{username}:{token}'.encode()).decode()}" for username in usernames]
        # Bitbucket Data Center accepts a project's token only as a bearer token, whatever user its clone URL names.
        values += [f"Bearer {token}"] if token.isascii() else []
        candidates = [{"Authorization": value} for value in values]
        if not credential.token:
            candidates.append({})  # The URL's user may be only a name, and the source public.
        return sorted(candidates, key=lambda authorization: authorization != self._accepted_authorization)

    def _is_source_host(self, url: httpx2.URL) -> bool:
        if self.address.is_ssh:
            return False
        own = httpx2.URL(self.address.url)
        return (url.host, url.port) == (own.host, own.port) and url.scheme in (own.scheme, "https")

    @contextmanager
    def _network_errors(self, url: httpx2.URL) -> Iterator[None]:
        try:
            yield
        except httpx2.TimeoutException as error:
            self.check()
            raise UpstreamTimeout(f"{url.host} did not answer in time.") from error
        except httpx2.ConnectError as error:
            raise UpstreamUnreachable(f"{url.host} could not be reached: {error}.") from error
        except (httpx2.HTTPError, httpx2.InvalidURL) as error:
            # The error's text is left out. It may quote the server's reply, which may echo the credential.
            raise UpstreamUnreachable(f"{url.host} broke off, or did not answer as a web server does.") from error


def _asks_to_sign_in(response: httpx2.Response) -> bool:
    """Return whether the response asks for credentials. Azure DevOps may do so with a 203 page or a redirect."""
    if response.next_request:
        return response.next_request.url.path.endswith("/_signin")
    is_page = response.headers.get("Content-Type", "").startswith("text/html")
    return response.status_code in (401, 403) or (response.status_code == 203 and is_page)


def _require_success(response: httpx2.Response, has_token: bool) -> None:
    host, status = response.url.host, response.status_code
    if _asks_to_sign_in(response):
        problem = "refused the token" if has_token else "asks for a token: the source is private, or does not exist"
        raise UpstreamPrivate(f"{host} {problem} (HTTP {status}).")
    if status in (404, 410):
        raise UpstreamNotFound(f"{host} has nothing at that address, or hides it without a token (HTTP {status}).")
    if response.next_request:
        raise UpstreamUnreachable(f"{host} redirects too many times.")
    if not response.is_success:
        is_temporary = response.is_server_error or status == 429
        raise (UpstreamUnreachable if is_temporary else UpstreamInvalid)(f"{host} answered HTTP {status}.")
