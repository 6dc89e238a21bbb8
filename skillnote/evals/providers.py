"""One request through each official SDK. They are imported late, since a default install lacks them."""

import json
import ssl
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import httpx2

from skillnote.evals.config import OFFICIAL_URLS, ModelConfig
from skillnote.evals.text import parse_json, storable

_KEPT_HEADERS = {"host", "accept", "accept-encoding", "connection", "content-length", "content-type", "user-agent"}
_KEPT_HEADERS |= {"anthropic-version", "x-stainless-raw-response"}


@dataclass(frozen=True)
class Tool:
    """A tool that takes one string."""

    name: str
    description: str
    parameter: str

    @property
    def schema(self) -> dict[str, Any]:
        return {"type": "object", "properties": {self.parameter: {"type": "string"}}, "required": [self.parameter]}


@dataclass(frozen=True)
class Call:
    id: str
    name: str
    arguments: Any

    def argument(self, name: str) -> str:
        value = self.arguments.get(name) if isinstance(self.arguments, dict) else None
        return storable(value) if isinstance(value, str) else ""


@dataclass(frozen=True)
class Reply:
    text: str
    calls: Sequence[Call]
    is_cut: bool  # By the limit on its tokens.
    input_tokens: int | None
    output_tokens: int | None
    message: dict[str, Any]  # As the provider wants it back in the next request.


@dataclass
class Request:
    system: str
    prompt: str
    tools: Sequence[Tool] = ()
    schema: Mapping[str, Any] | None = None
    # Each earlier reply, with what its calls returned.
    rounds: list[tuple[Reply, list[str]]] = field(default_factory=list)


@cache
def _tls_context() -> ssl.SSLContext:
    """Reading the authorities' certificates costs more than most requests."""
    return httpx2.create_ssl_context()


class Provider(ABC):
    """`read` raises LookupError, TypeError, AttributeError or ValueError for what its protocol does not allow."""

    sdk: Any
    client: Any

    def __init__(self, config: ModelConfig) -> None:
        self.config = config

    def options(self) -> dict[str, Any]:
        config = self.config
        http = httpx2.Client(
            verify=_tls_context(), event_hooks={"request": [self._keep_own_headers]}, follow_redirects=False
        )
        return {
            "api_key": config.key or "none",  # Given none, an SDK would look for one.
            "base_url": config.url,
            "timeout": httpx2.Timeout(config.timeout, connect=min(config.timeout, 10)),
            "max_retries": 0,
            "http_client": http,
        }

    def _keep_own_headers(self, request: httpx2.Request) -> None:
        """The SDKs add headers from their own variables, whatever they are given. Those may be another's keys."""
        for name in set(request.headers) - _KEPT_HEADERS:
            del request.headers[name]
        if self.config.key:
            request.headers["Authorization"] = f"Bearer {self.config.key}"

    @abstractmethod
    def body(self, request: Request) -> dict[str, Any]: ...

    @abstractmethod
    def send(self, body: dict[str, Any]) -> httpx2.Response: ...

    @abstractmethod
    def read(self, data: Any) -> Reply: ...


class OpenAI(Provider):
    def __init__(self, config: ModelConfig) -> None:
        import openai

        super().__init__(config)
        self.sdk, self.client = openai, openai.OpenAI(**self.options())

    def body(self, request: Request) -> dict[str, Any]:
        messages: list[dict[str, Any]] = [
            {"role": "system", "content": request.system},
            {"role": "user", "content": request.prompt},
        ]
        for reply, results in request.rounds:
            messages.append(reply.message)
            messages += (
                {"role": "tool", "tool_call_id": call.id, "content": result}
                for call, result in zip(reply.calls, results, strict=True)
            )
        # OpenAI's newer models refuse the older name, which is the only one that some other servers heed.
        limit = "max_completion_tokens" if self.config.url == OFFICIAL_URLS["openai"] else "max_tokens"
        body: dict[str, Any] = {"model": self.config.name, "messages": messages, limit: self.config.reply_tokens}
        if request.tools:
            body["tools"] = [
                {
                    "type": "function",
                    "function": {"name": tool.name, "description": tool.description, "parameters": tool.schema},
                }
                for tool in request.tools
            ]
        if request.schema:
            body["response_format"] = {
                "type": "json_schema",
                "json_schema": {"name": "reply", "schema": request.schema},
            }
        return body

    def send(self, body: dict[str, Any]) -> httpx2.Response:
        response: httpx2.Response = self.client.chat.completions.with_raw_response.create(**body).http_response
        return response

    def read(self, data: Any) -> Reply:
        choice, usage = data["choices"][0], data.get("usage") or {}
        said = choice["message"]
        text = storable(said.get("content") or said.get("refusal") or "")
        calls = [
            Call(storable(call["id"]), storable(call["function"]["name"]), _arguments(call["function"]["arguments"]))
            for call in said.get("tool_calls") or ()
        ]
        made = [
            {
                "id": call.id,
                "type": "function",
                "function": {"name": call.name, "arguments": json.dumps(call.arguments)},
            }
            for call in calls
        ]
        message = {"role": "assistant", "content": text or None, "tool_calls": made}
        tokens = _count(usage.get("prompt_tokens")), _count(usage.get("completion_tokens"))
        return Reply(text, calls, choice.get("finish_reason") == "length", *tokens, message)


class Anthropic(Provider):
    def __init__(self, config: ModelConfig) -> None:
        import anthropic

        super().__init__(config)
        self.sdk, self.client = anthropic, anthropic.Anthropic(**self.options())

    def body(self, request: Request) -> dict[str, Any]:
        messages: list[dict[str, Any]] = [{"role": "user", "content": request.prompt}]
        for reply, results in request.rounds:
            blocks = [
                {"type": "tool_result", "tool_use_id": call.id, "content": result}
                for call, result in zip(reply.calls, results, strict=True)
            ]
            messages += (reply.message, {"role": "user", "content": blocks})
        config = self.config
        body: dict[str, Any] = {
            "model": config.name,
            "system": request.system,
            "messages": messages,
            "max_tokens": config.reply_tokens,
        }
        if request.tools:
            body["tools"] = [
                {"name": tool.name, "description": tool.description, "input_schema": tool.schema}
                for tool in request.tools
            ]
        return body

    def send(self, body: dict[str, Any]) -> httpx2.Response:
        response: httpx2.Response = self.client.messages.with_raw_response.create(**body).http_response
        return response

    def read(self, data: Any) -> Reply:
        blocks, usage, stop = data["content"], data.get("usage") or {}, data.get("stop_reason")
        text = storable("".join(block["text"] for block in blocks if block["type"] == "text"))
        if stop == "refusal":
            text = text or "(The model declined to answer.)"
        calls = [
            Call(storable(block["id"]), storable(block["name"]), block["input"])
            for block in blocks
            if block["type"] == "tool_use"
        ]
        # Unlike OpenAI's count, `input_tokens` leaves out what was cached.
        parts = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
        tokens = _count(sum(_count(usage.get(part)) or 0 for part in parts)), _count(usage.get("output_tokens"))
        # Thinking blocks are signed, so all go back as they came.
        content = parse_json(storable(json.dumps(blocks, ensure_ascii=False)))
        return Reply(text, calls, stop == "max_tokens", *tokens, {"role": "assistant", "content": content})


PROVIDERS: dict[str, type[Provider]] = {"openai": OpenAI, "anthropic": Anthropic}


def _arguments(written: Any) -> Any:
    """A model that garbles its arguments is told so by the tool, as it would be in an agent."""
    try:
        return parse_json(written) if isinstance(written, str) else written
    except ValueError:
        return {}


def _count(tokens: Any) -> int | None:
    return tokens if type(tokens) is int and 0 < tokens < 2**31 else None
