"""The agents' routes that are served without Django: the two polls, a skill, two reports, and `/v1/events`.

Agents poll and report all day, and Django and DRF would cost several times the work itself. These fast paths take only
the usual form of each request, call the same selector and action as its view, and leave any other form to that view.
"""

import re
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import orjson
from django.conf import settings
from django.http import QueryDict
from starlette.requests import ClientDisconnect, Request
from starlette.types import ASGIApp, Receive, Scope, Send

from apps.access.selectors import Selection
from apps.api.asgi.authentication import (
    Caller,
    actor_for_secret,
    authenticate,
    build_request,
    client_address,
    failure_response,
    simple_bearer_token,
)
from apps.api.asgi.bodies import buffer_large_responses
from apps.api.asgi.streams import Dependencies, Fingerprints, Topic, broadcaster, send_event_stream
from apps.api.compression import already_compressed, compress_once, compressed_headers, should_compress
from apps.api.devices.views import report_differences
from apps.api.feedback.views import report_use
from apps.api.json import parse_json
from apps.api.query import list_param, parse_bool
from apps.api.skills.detail import deliver_detail
from apps.api.sync.views import CACHE_CONTROL, etag_matches
from apps.core.actor import Actor
from apps.core.errors import Refusal
from apps.core.models import SiteSettings
from apps.core.ratelimit import Limit, check_rate_limit
from apps.core.threads import run_in_thread
from apps.devices.fleet import cached_fleet, fleet
from apps.publishing.cache.answers import Answer, CachedAnswer
from apps.publishing.cache.closure import (
    has_requirements,
    manifest_with_dependencies,
    peek_with_dependencies,
)
from apps.publishing.cache.manifest import manifest
from apps.publishing.pins import parse_pins
from skillnote import logs

Headers = Mapping[bytes, bytes]
_MAX_REPORT_BYTES = 16_384
_JSON_HEADERS = [(b"content-type", b"application/json"), (b"x-content-type-options", b"nosniff")]
_NOT_STORED = {"Cache-Control": "private, no-store"}
_SKILL_PATH = re.compile(r"/v1/skills/[a-z0-9-]+")
_SKILL_ROUTE = "/v1/skills/<slug>"
_MANIFEST_EVENT = "event: manifest\ndata: {}\n\n"


@dataclass
class _Response:
    status: int
    headers: Mapping[str, str]
    body: bytes = b""

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = [(name.lower().encode(), value.encode()) for name, value in self.headers.items()]
        if self.body:
            headers += [*_JSON_HEADERS, (b"content-length", b"%d" % len(self.body))]
        await send({"type": "http.response.start", "status": self.status, "headers": headers})
        await send({"type": "http.response.body", "body": self.body})


async def serve_fast_path(scope: Scope, receive: Receive, send: Send) -> bool:
    """Serve the request if it has a fast path. Otherwise return False, with nothing read or sent."""
    path = _SKILL_ROUTE if _SKILL_PATH.fullmatch(scope["path"]) else scope["path"]
    if (route := _FAST_PATHS.get((scope["method"], path))) is None:
        return False
    headers, (accepts, handle) = dict(scope["headers"]), route
    is_redirected = settings.SECURE_SSL_REDIRECT and scope["scheme"] != "https"
    if is_redirected or not (accepts(headers) and (secret := simple_bearer_token(scope, headers))):
        return False
    logs.add_context(route=path)
    try:
        actor = await actor_for_secret(secret, client_address(scope))
        response = await handle(actor, scope, headers, receive)
    except ClientDisconnect:
        return True
    except Exception as error:  # noqa: BLE001
        await failure_response(error, _NOT_STORED)(scope, receive, send)
        return True
    await response(scope, receive, send)
    return True


def _is_bodiless(headers: Headers) -> bool:
    return b"content-length" not in headers and b"transfer-encoding" not in headers


async def _poll(actor: Actor, scope: Scope, headers: Headers, receive: Receive) -> _Response:
    check_rate_limit(actor, Limit.READS)
    collections, pins, _, with_dependencies = _parse_poll_query(scope["query_string"])
    if not with_dependencies:
        return await _answer_poll(scope, headers, CachedAnswer(), lambda: manifest(actor, collections, pins))
    cached = peek_with_dependencies(actor, collections, pins)
    return await _answer_poll(scope, headers, cached, lambda: manifest_with_dependencies(actor, collections, pins))


async def _poll_fleet(actor: Actor, scope: Scope, headers: Headers, receive: Receive) -> _Response:
    check_rate_limit(actor, Limit.READS)
    return await _answer_poll(scope, headers, cached_fleet(actor), lambda: fleet(actor))


async def _answer_poll(scope: Scope, headers: Headers, cached: CachedAnswer, build: Callable[[], Answer]) -> _Response:
    (etag, answer), client_etag = cached, headers.get(b"if-none-match", b"").decode("latin-1")
    if etag and etag_matches(etag, client_etag):
        return _Response(304, _poll_headers(etag))
    answer = answer or await run_in_thread(build)
    if etag_matches(answer.etag, client_etag):
        return _Response(304, _poll_headers(answer.etag))
    body = b"" if scope["method"] == "HEAD" else answer.body(_parse_poll_query(scope["query_string"])[2])
    if should_compress(body, headers.get(b"accept-encoding", b"").decode("latin-1")):
        packed = already_compressed(body) or await run_in_thread(lambda: compress_once(body))
        return _Response(200, compressed_headers(_poll_headers(answer.etag)), packed)
    return _Response(200, _poll_headers(answer.etag), body)


def _poll_headers(etag: str) -> dict[str, str]:
    return {"ETag": etag, "Cache-Control": CACHE_CONTROL}


@lru_cache(maxsize=256)
def _parse_poll_query(query_string: bytes) -> tuple[tuple[str, ...], tuple[str, ...], str, bool]:
    query = QueryDict(query_string)
    with_dependencies = parse_bool(query, "dependencies") is not False
    return list_param(query, "collections"), list_param(query, "pins"), query.get("since", ""), with_dependencies


async def _get_skill(actor: Actor, scope: Scope, headers: Headers, receive: Receive) -> ASGIApp:
    check_rate_limit(actor, Limit.READS)
    detail = await run_in_thread(lambda: deliver_detail(actor, scope["path"].rpartition("/")[2]))
    return buffer_large_responses(_Response(200, _NOT_STORED, orjson.dumps(detail)))


def _is_small_json(headers: Headers) -> bool:
    length = headers.get(b"content-length", b"")
    return (
        headers.get(b"content-type") == b"application/json"
        and length.isdigit()
        and 0 < int(length) <= min(_MAX_REPORT_BYTES, settings.LIMITS.request_bytes)
        and b"idempotency-key" not in headers
    )


async def _record_use(actor: Actor, scope: Scope, headers: Headers, receive: Receive) -> _Response:
    check_rate_limit(actor, Limit.WRITES)
    event = parse_json(await Request(scope, receive).body())
    receipt = await run_in_thread(lambda: report_use(actor, event), may_write=True)
    return _Response(202, _NOT_STORED, orjson.dumps(receipt))


async def _report_differences(actor: Actor, scope: Scope, headers: Headers, receive: Receive) -> _Response:
    check_rate_limit(actor, Limit.WRITES)
    report = parse_json(await Request(scope, receive).body())
    receipt = await run_in_thread(lambda: report_differences(actor, report), may_write=True)
    return _Response(200, _NOT_STORED, orjson.dumps(receipt))


_Handler = Callable[[Actor, Scope, Headers, Receive], Awaitable[ASGIApp]]
_FAST_PATHS: dict[tuple[str, str], tuple[Callable[[Headers], bool], _Handler]] = {
    ("GET", "/v1/sync"): (_is_bodiless, _poll),
    ("HEAD", "/v1/sync"): (_is_bodiless, _poll),
    ("GET", "/v1/fleet"): (_is_bodiless, _poll_fleet),
    ("HEAD", "/v1/fleet"): (_is_bodiless, _poll_fleet),
    ("GET", _SKILL_ROUTE): (_is_bodiless, _get_skill),
    ("POST", "/v1/hooks/skill-used"): (_is_small_json, _record_use),
    ("PATCH", "/v1/devices"): (_is_small_json, _report_differences),
}


async def serve_events(scope: Scope, receive: Receive, send: Send) -> None:
    """Serve `GET /v1/events`, which tells a caller when `/v1/sync` may answer the same query differently."""
    async with AsyncExitStack() as stack:
        try:
            request = build_request(scope)
            if request.method != "GET":
                raise Refusal("This route takes only GET.", "METHOD_NOT_ALLOWED", status=405)
            caller = await authenticate(scope, request)
            check_rate_limit(caller.actor, Limit.READS)
            changes = await stack.enter_async_context(broadcaster.watching(caller, _topic(caller)))
        except Exception as error:  # noqa: BLE001
            return await failure_response(error)(scope, receive, send)
        await send_event_stream(receive, send, changes, lambda changed: _MANIFEST_EVENT, first={"collections"})


class _Summary(NamedTuple):
    etag: str
    has_requirements: bool


def _topic(caller: Caller) -> Topic:
    collections, pins = caller.listed("collections"), caller.listed("pins")

    def follow_dependencies(actor: Actor, summaries: Sequence[_Summary]) -> Dependencies:
        if not (pins or any(summary.has_requirements for summary in summaries)):
            return Dependencies()
        answer = manifest_with_dependencies(actor, collections, pins)
        return Dependencies(answer.followed, answer.etag)

    if not pins:
        return Topic(_summarise_collection, _combine_summaries, collections, follow_dependencies=follow_dependencies)

    def follow(actor: Actor, selection: Selection) -> Fingerprints:
        return {"pins": manifest(actor, (), pins).etag}

    skills = frozenset(pin.skill.lower() for pin in parse_pins(pins))
    return Topic(_summarise_collection, _combine_summaries, collections or None, skills, follow, follow_dependencies)


def _summarise_collection(actor: Actor, selection: Selection) -> _Summary:
    answer = manifest(actor, list(selection.names_by_id.values()))
    return _Summary(answer.etag, has_requirements(answer))


def _combine_summaries(
    actor: Actor, selection: Selection, summaries: Sequence[_Summary], switches: SiteSettings
) -> Fingerprints:
    return {"collections": (tuple(summaries), selection.unavailable)}
