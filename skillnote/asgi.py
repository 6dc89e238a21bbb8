"""The one ASGI app. Django runs inside it as WSGI, where a request costs half the CPU that it does under ASGI."""

import asyncio
import os
from contextlib import suppress
from typing import Any

from a2wsgi import WSGIMiddleware
from django.core.wsgi import get_wsgi_application
from django.db import connections
from starlette.types import ASGIApp, Message, Receive, Scope, Send

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "skillnote.settings")
_wsgi: Any = get_wsgi_application()

# ruff: noqa: E402  (Models cannot be imported until Django is set up.)
from apps.api.bare.callers import route_of
from apps.api.bare.events import serve_events
from apps.api.bare.follower import follower
from apps.api.bare.shortcuts import take_shortcut
from apps.api.bare.threads import REQUEST_THREADS
from apps.api.monitoring.requests import observed
from apps.api.monitoring.routes import MONITORING_ROUTES
from apps.core.buffers import save_buffers
from apps.mcp.endpoint import serve_mcp

_SAVE_EVERY_SECONDS = 3
_DRAIN_SECONDS = 10

_django: Any = WSGIMiddleware(_wsgi)
_django.executor = REQUEST_THREADS
_BARE_ROUTES: dict[str, ASGIApp] = {
    "/v1/events": serve_events,
    "/mcp": serve_mcp,
    "/mcp/": serve_mcp,
    **MONITORING_ROUTES,
}


@observed
async def application(scope: Scope, receive: Receive, send: Send) -> None:
    if scope["type"] == "lifespan":
        await _lifespan(receive, send)
    elif not await take_shortcut(scope, receive, send):
        await _answer_after_reading(_BARE_ROUTES.get(route_of(scope), _django), scope, receive, send)


def end_streams() -> None:
    follower.end_streams()


async def _answer_after_reading(app: ASGIApp, scope: Scope, receive: Receive, send: Send) -> None:
    """Discard what a refused request is still sending; otherwise its client sees a reset, not the reason."""
    is_sending = not any(name == b"expect" for name, _ in scope["headers"])

    async def receive_body() -> Message:
        nonlocal is_sending
        message = await receive()
        is_sending = message.get("more_body", False)
        return message

    async def send_reply(message: Message) -> None:
        if message["type"] == "http.response.start" and message["status"] >= 400:
            with suppress(TimeoutError):
                async with asyncio.timeout(_DRAIN_SECONDS):
                    while is_sending:
                        await receive_body()
        await send(message)

    await app(scope, receive_body, send_reply)


async def _lifespan(receive: Receive, send: Send) -> None:
    await receive()
    await send({"type": "lifespan.startup.complete"})
    stopping = asyncio.ensure_future(receive())
    while not stopping.done():
        await asyncio.wait([stopping], timeout=_SAVE_EVERY_SECONDS)
        await asyncio.to_thread(_save_buffers)
    await send({"type": "lifespan.shutdown.complete"})


def _save_buffers() -> None:
    try:
        save_buffers()
    finally:
        connections.close_all()
