"""How the server reaches an address that a user gave it: never a private one, unless the operator allows it.

The check is made where a connection is opened, and the connection goes to the address that was checked. So it
holds after a redirect, and against a name that resolves differently the second time.
"""

import socket
import ssl
import time
from collections.abc import Iterable
from functools import cache
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from typing import Any

import httpcore2
import httpx2
from django.conf import settings

from apps.core.errors import Refusal

_SILENCE_SECONDS = 30
_NAT64 = ip_network("64:ff9b::/96")


class AddressRefused(Refusal):
    code = "URL_SCHEME_FORBIDDEN"  # The original's code, for private addresses too.


def client(seconds: float, headers: dict[str, str] | None = None) -> httpx2.Client:
    """An HTTP client that works for `seconds` in all, however slowly a server answers. It uses no proxy.

    A request raises AddressRefused, or an `httpx2.HTTPError`. Stream the replies: their size is not limited here.
    """
    return httpx2.Client(
        transport=_Transport(time.monotonic() + seconds),
        headers={"User-Agent": f"SkillNote/{settings.VERSION}", **(headers or {})},
        timeout=min(seconds, _SILENCE_SECONDS),
        trust_env=False,
    )


def checked_url(text: str) -> httpx2.URL:
    """Refuse what can be refused without asking DNS: other schemes, and a private address written out."""
    try:
        url = httpx2.URL(text)
        host = url.raw_host.decode()
    except (httpx2.InvalidURL, ValueError) as error:
        raise Refusal("That is not a valid URL.", "INPUT_UNPARSEABLE") from error
    if url.scheme not in ("http", "https") or not host:
        raise AddressRefused("The URL must start with https:// or http://, and name a host.")
    if not 0 < (443 if url.port is None else url.port) < 65536:
        raise Refusal("The URL's port must be from 1 to 65535.", "INPUT_UNPARSEABLE")
    check_host(host, port_of(url))
    return url


def port_of(url: httpx2.URL) -> int:
    return url.port or (443 if url.scheme == "https" else 80)


def check_host(host: str, port: int) -> None:
    if _literal(host):
        permitted_addresses(host, port)


def permitted_addresses(host: str, port: int) -> list[str]:
    """The addresses of `host` that may be reached. Raises OSError if it has none at all."""
    host = host.lower().removesuffix(".")
    addresses = [literal] if (literal := _literal(host)) else [ip_address(found) for found in resolve(host, port)]
    permitted = [str(address) for address in addresses if _is_public(address) or _is_allowed(host, address, port)]
    if not permitted:
        raise AddressRefused(
            f"{host} is a private, loopback or link-local address. "
            "An operator can allow it with SKILLNOTE_ALLOW_PRIVATE_HOSTS."
        )
    return permitted


def resolve(host: str, port: int) -> list[str]:
    try:
        found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
    except UnicodeError as error:
        raise OSError("not a valid host name") from error
    return list(dict.fromkeys(str(entry[4][0]) for entry in found))


def _literal(host: str) -> IPv4Address | IPv6Address | None:
    try:
        return ip_address(host)
    except ValueError:
        return None


def _is_public(address: IPv4Address | IPv6Address) -> bool:
    if isinstance(address, IPv6Address):
        # These forms carry an IPv4 address, and a gateway may deliver them to it.
        inner = IPv4Address(address.packed[-4:]) if address in _NAT64 else address.ipv4_mapped or address.sixtofour
        if inner:
            return _is_public(inner)
        if address.is_site_local:
            return False
    return address.is_global and not address.is_multicast and not address.is_reserved


def _is_allowed(host: str, address: IPv4Address | IPv6Address, port: int) -> bool:
    return any(
        only_port in (None, port) and (place == host if isinstance(place, str) else address in place)
        for place, only_port in settings.ALLOW_PRIVATE_HOSTS
    )


@cache
def _tls_context() -> ssl.SSLContext:
    """Reading the authorities' certificates costs more than most requests."""
    return httpx2.create_ssl_context()


class _Transport(httpx2.HTTPTransport):
    def __init__(self, deadline: float) -> None:
        # HTTPTransport takes no network backend, and its pool is all that it holds.
        self._pool = httpcore2.ConnectionPool(_tls_context(), network_backend=_Backend(deadline))


class _Backend(httpcore2.SyncBackend):
    def __init__(self, deadline: float) -> None:
        self._deadline = deadline

    def connect_tcp(
        self,
        host: str,
        port: int,
        timeout: float | None = None,
        local_address: str | None = None,
        socket_options: Iterable[Any] | None = None,
    ) -> httpcore2.NetworkStream:
        if not 0 < port < 65536:
            raise httpcore2.ConnectError(f"{port} is not a port")
        try:
            *others, last = permitted_addresses(host, port)
        except OSError as error:
            raise httpcore2.ConnectError(f"cannot find {host}: {error.strerror or error}") from error
        for address in others:
            try:
                return self._connect(address, port, timeout and timeout / 3)
            except (httpcore2.ConnectError, httpcore2.ConnectTimeout):
                continue
        return self._connect(last, port, timeout)

    def _connect(self, address: str, port: int, timeout: float | None) -> httpcore2.NetworkStream:
        return _Stream(super().connect_tcp(address, port, _within(self._deadline, timeout)), self._deadline)


class _Stream(httpcore2.NetworkStream):
    """A timeout alone starts again with every byte, so a server that drips could hold a worker for ever."""

    def __init__(self, stream: httpcore2.NetworkStream, deadline: float) -> None:
        self._stream = stream
        self._deadline = deadline

    def read(self, max_bytes: int, timeout: float | None = None) -> bytes:
        return self._stream.read(max_bytes, _within(self._deadline, timeout))

    def write(self, buffer: bytes, timeout: float | None = None) -> None:
        self._stream.write(buffer, _within(self._deadline, timeout))

    def close(self) -> None:
        self._stream.close()

    def start_tls(
        self, ssl_context: ssl.SSLContext, server_hostname: str | None = None, timeout: float | None = None
    ) -> httpcore2.NetworkStream:
        secure = self._stream.start_tls(ssl_context, server_hostname, _within(self._deadline, timeout))
        return _Stream(secure, self._deadline)

    def get_extra_info(self, info: str) -> Any:
        return self._stream.get_extra_info(info)


def _within(deadline: float, timeout: float | None) -> float:
    left = deadline - time.monotonic()
    if left <= 0:
        raise httpcore2.ReadTimeout("timed out")
    return min(left, timeout or left)
