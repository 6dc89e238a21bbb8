"""What the server may fetch, and call."""

import re
from ipaddress import IPv4Network, IPv6Network, ip_network

from django.core.exceptions import ImproperlyConfigured

from skillnote import environment

_HOST_AND_PORT = re.compile(r"(?:\[(?P<bracketed>[^\]]+)\]|(?P<host>[\w.-]+))(?::(?P<port>\d{1,5}))?", re.ASCII)


def private_hosts(text: str) -> list[tuple[str | IPv4Network | IPv6Network, int | None]]:
    """Each name, address or network in a comma list, with the one port that it is limited to, if any."""
    allowed: list[tuple[str | IPv4Network | IPv6Network, int | None]] = []
    for entry in text.lower().replace(",", " ").split():
        match = _HOST_AND_PORT.fullmatch(entry)
        place = match["bracketed"] or match["host"] if match else entry
        port = int(match["port"]) if match and match["port"] else None
        try:
            allowed.append((ip_network(place, strict=False), port))
        except ValueError as error:
            if not (match and match["host"]):
                wanted = "names, addresses or networks, such as git.example.com,10.0.0.7:8443,192.168.0.0/16"
                raise ImproperlyConfigured(f"SKILLNOTE_ALLOW_PRIVATE_HOSTS takes {wanted}; not {entry!r}") from error
            allowed.append((place.removesuffix("."), port))
    return allowed


ALLOW_PRIVATE_HOSTS = private_hosts(environment.text("ALLOW_PRIVATE_HOSTS"))
MAX_FETCH_SECONDS = environment.whole_number("MAX_FETCH_SECONDS", default=600, most=86400)
