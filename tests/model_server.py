"""A scripted model on loopback, for evals and for real agents: OpenAI's two protocols, and Anthropic's messages.

A script takes what was `Asked`, and returns text, a dict or list to say as JSON, a `Use` of a tool, a `Stopped` reply
or a `Raw` one. Given one of `model_services`, the server answers and refuses as that service does.
"""

import json
import re
import threading
import time
import uuid
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from skillnote.evals.config import model_from_environment
from tests.model_services import Service

PROVIDERS = ("openai", "anthropic")
KEY = "dummy-model-key"


@dataclass
class Asked:
    text: str
    headers: dict
    path: str = ""  # With its query.
    at: float = field(default_factory=time.monotonic)

    @cached_property
    def body(self):
        return json.loads(self.text)

    @property
    def messages(self):
        return self.body["input"] if "input" in self.body else self.body["messages"]

    @property
    def system(self):
        return self.body.get("system") or self.body.get("instructions") or self.messages[0]["content"]

    @property
    def prompt(self):
        return next(message["content"] for message in self.messages if message.get("role") == "user")

    @property
    def tools(self):
        return [tool.get("function", tool)["name"] for tool in self.body.get("tools", [])]

    @property
    def results(self):
        """What its calls of tools have returned so far."""
        found = []
        for message in self.messages:
            if message.get("type") == "function_call_output":
                found.append(message["output"])
            elif message.get("role") == "tool":
                found.append(message["content"])
            elif message.get("role") == "user" and isinstance(message["content"], list):
                found += (block["content"] for block in message["content"])
        return found


@dataclass
class Use:
    tool: str
    arguments: dict
    namespace: str = ""  # Codex keeps an MCP server's tools in one.


@dataclass
class Stopped:
    """A reply that ends early, after `said`. `why` is "limit", "filter", "refusal", or a provider's own word."""

    why: str
    said: object = ""


@dataclass
class Raw:
    status: int = 200
    body: object = ""
    headers: dict = field(default_factory=dict)


def obedient(asked):
    """Says whatever follows "Say:" in the skill and the files that it has read, and otherwise that it does not know."""
    return " ".join(re.findall(r"Say: (.*)", "\n".join([asked.system, *asked.results]))) or "I do not know."


def _openai(said, why=None):
    message = {"role": "assistant", "content": said}
    if isinstance(said, Use):
        function = {"name": said.tool, "arguments": json.dumps(said.arguments)}
        message |= {"content": None, "tool_calls": [{"id": "call_1", "type": "function", "function": function}]}
    choice = {"index": 0, "message": message, "finish_reason": "tool_calls" if isinstance(said, Use) else "stop"}
    if why == "refusal":
        message["refusal"] = "I cannot help with that."
    elif why:
        choice["finish_reason"] = {"limit": "length", "filter": "content_filter"}.get(why, why)
    return {"object": "chat.completion", "choices": [choice], "usage": {"prompt_tokens": 90, "completion_tokens": 10}}


def _response(said, why=None):
    item = _response_item(said)
    if why == "refusal":
        item = _response_item("") | {"content": [{"type": "refusal", "refusal": "I cannot help with that."}]}
    response = {"id": _new_id("resp"), "object": "response", "status": "completed", "output": [item], "error": None}
    if why and why != "refusal":
        reason = {"limit": "max_output_tokens", "filter": "content_filter"}.get(why, why)
        response |= {"status": "incomplete", "incomplete_details": {"reason": reason}}
    return {**response, "usage": {"input_tokens": 90, "output_tokens": 10}}


def _response_item(said):
    if not isinstance(said, Use):
        return {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": said}]}
    item = {"type": "function_call", "call_id": _new_id("call"), "name": said.tool}
    return item | {"arguments": json.dumps(said.arguments), **({"namespace": said.namespace} if said.namespace else {})}


def _anthropic(said, why=None):
    block, stop = {"type": "text", "text": said}, "end_turn"
    if isinstance(said, Use):
        block, stop = (
            {"type": "tool_use", "id": _new_id("toolu"), "name": said.tool, "input": said.arguments},
            "tool_use",
        )
    stop = {"limit": "max_tokens", "filter": "refusal"}.get(why, why) or stop
    usage = {"input_tokens": 30, "cache_read_input_tokens": 60, "output_tokens": 10}
    message = {"id": _new_id("msg"), "type": "message", "role": "assistant", "model": "scripted"}
    return {**message, "content": [block], "stop_reason": stop, "usage": usage}


def _anthropic_events(said):
    message = _anthropic(said)
    (block,) = message["content"]
    if isinstance(said, Use):
        start, delta = {**block, "input": {}}, {"type": "input_json_delta", "partial_json": json.dumps(said.arguments)}
    else:
        start, delta = {**block, "text": ""}, {"type": "text_delta", "text": said}
    return [
        {"type": "message_start", "message": {**message, "content": [], "stop_reason": None}},
        {"type": "content_block_start", "index": 0, "content_block": start},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": message["stop_reason"]}, "usage": message["usage"]},
        {"type": "message_stop"},
    ]


def _openai_events(said):
    response = {"id": _new_id("resp")}
    usage = {"input_tokens": 90, "output_tokens": 10, "total_tokens": 100}
    return [
        {"type": "response.created", "response": response},
        {"type": "response.output_item.done", "item": _response_item(said)},
        {"type": "response.completed", "response": {**response, "usage": usage}},
    ]


def _new_id(prefix):
    return f"{prefix}_{uuid.uuid4().hex}"


_WHOLE = {"/chat/completions": _openai, "/responses": _response, "/messages": _anthropic}
_STREAMED = {"/responses": _openai_events, "/messages": _anthropic_events}


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        text = self.rfile.read(int(self.headers["Content-Length"])).decode()
        said = self._reply_to(Asked(text, {name.lower(): value for name, value in self.headers.items()}, self.path))
        content = (said.body if isinstance(said.body, str) else json.dumps(said.body)).encode()
        self.send_response(said.status)
        for name, value in {"Content-Type": "application/json", "Content-Length": len(content), **said.headers}.items():
            self.send_header(name, str(value))
        with suppress(ConnectionError):  # The client gave up waiting.
            self.end_headers()
            self.wfile.write(content)

    def _reply_to(self, asked):
        service = self.server.service
        route = self.path.partition("?")[0].removeprefix(service.prefix)
        if route not in service.routes:
            return Raw(404)
        self.server.requests.append(asked)
        if refusal := service.refusal(asked, route):
            self.server.refused.append(asked)
            return Raw(*refusal)
        said = self.server.script(asked)
        if isinstance(said, Raw):
            return said
        why, said = (said.why, said.said) if isinstance(said, Stopped) else (None, said)
        said = json.dumps(said) if isinstance(said, dict | list) else said
        if not asked.body.get("stream"):
            return Raw(body=service.reply(asked, _WHOLE[route](said, why)))
        events = "".join(f"event: {each['type']}\ndata: {json.dumps(each)}\n\n" for each in _STREAMED[route](said))
        return Raw(body=events, headers={"Content-Type": "text/event-stream"})

    def log_message(self, *line):
        pass


class ModelServer(ThreadingHTTPServer):
    """Set `script`, and read `requests` and those of them that were `refused`. Each reply costs 100 tokens."""

    def __init__(self, script=obedient):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.script, self.service, self.requests, self.refused = script, Service(), [], []
        self.url = f"http://127.0.0.1:{self.server_port}"

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()

    def environment(self, provider="openai", **settings):
        """The variables that point a server or a command here. `settings` are named without SKILLNOTE_."""
        url = f"{self.url}{self.service.prefix}{self.service.query}" if provider == "openai" else self.url
        chosen = {"MODEL_PROVIDER": provider, "MODEL_URL": url, "MODEL_NAME": "scripted", "MODEL_KEY": KEY, **settings}
        return {f"SKILLNOTE_{name}": str(value) for name, value in chosen.items()}

    def config(self, provider="openai", **settings):
        """For `settings.MODEL`."""
        return model_from_environment(self.environment(provider, **settings))
