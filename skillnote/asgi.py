"""The one ASGI app. Django runs inside it as WSGI, where a request costs half the CPU that it does under ASGI."""

import asyncio
import os
from collections.abc import Awaitable, Callable, MutableMapping
from contextlib import suppress
from typing import Any

from a2wsgi import WSGIMiddleware
from django.core.wsgi import get_wsgi_application
from django.db import connections

from apps.core.buffers import save_buffers
from skillnote.environment import WEB_THREADS

Message = MutableMapping[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]

_SAVE_EVERY_SECONDS = 3
_DRAIN_SECONDS = 10

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "skillnote.settings")
_wsgi: Any = get_wsgi_application()
_django: Any = WSGIMiddleware(_wsgi, workers=WEB_THREADS)


async def application(scope: Message, receive: Receive, send: Send) -> None:
    if scope["type"] == "lifespan":
        await _lifespan(receive, send)
    else:
        await _answer_after_reading(scope, receive, send)


async def _answer_after_reading(scope: Message, receive: Receive, send: Send) -> None:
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

    await _django(scope, receive_body, send_reply)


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
