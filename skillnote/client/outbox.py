"""Reports of use and ratings, which wait on disk until their server has taken them.

Each is a file of its own, named by an id that the server also knows it by, so none is lost or counted twice.
"""

from __future__ import annotations

import hashlib
import time
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from skillnote.client.console import CommandError
from skillnote.client.files import age_of, config_folder, locked, private_folder, read_json, write_json

if TYPE_CHECKING:
    from skillnote.client.server import Server

USE, RATING = "use", "rating"
_BATCH = 100
_KEPT_SECONDS = 30 * 86400
_SEND_SECONDS = 15
_TRY_AGAIN = (401, 404, 408, 429)


def _shelf_name(address: str) -> str:
    return hashlib.sha256(address.encode()).hexdigest()[:16]


def keep(address: str, kind: str, report: dict[str, Any]) -> None:
    """Keep `report`, which has an `id`, for the server at `address`. The first of an id stands."""
    at = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
    path = private_folder("outbox", _shelf_name(address)) / f"{report['id']}.{kind}"
    if not path.exists():
        write_json(path, {**report, "at": at})


def waiting(address: str, kind: str) -> list[Path]:
    return sorted((config_folder() / "outbox" / _shelf_name(address)).glob(f"*.{kind}"), key=age_of, reverse=True)


def send_waiting(named: str | None) -> None:
    """Send what waits for a project's server. What cannot be sent now waits on, and nothing is said."""
    from skillnote.client.server import Server

    with suppress(CommandError, OSError):
        server = Server.chosen(named, _SEND_SECONDS)
        if not (waiting(server.address, USE) or waiting(server.address, RATING)):
            return
        with locked(private_folder("outbox") / f"{_shelf_name(server.address)}.lock", wait=False):
            if not server.takes_reports():
                for path in waiting(server.address, USE) + waiting(server.address, RATING):
                    path.unlink()
            while uses := waiting(server.address, USE)[:_BATCH]:
                if batch := _readable(uses):
                    _send(server, "/v1/usage", {"events": list(batch.values())}, list(batch))
            for path, rating in _readable(waiting(server.address, RATING)).items():
                _send(server, "/v1/analytics/ratings", rating, [path])


def _readable(paths: list[Path]) -> dict[Path, Any]:
    reports = {}
    for path in paths:
        with suppress(ValueError):
            if not _KEPT_SECONDS < age_of(path) < float("inf"):
                reports[path] = read_json(path)
        if path not in reports:
            path.unlink()
    return reports


def _send(server: Server, route: str, body: dict[str, Any], paths: list[Path]) -> None:
    from skillnote.client.server import Refused

    try:
        server.post(route, body)
    except Refused as refusal:
        if refusal.status in _TRY_AGAIN:
            raise
    for path in paths:
        path.unlink()
