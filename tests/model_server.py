"""A scripted model on loopback, which speaks OpenAI's chat completions and Anthropic's messages.

A script takes what was `Asked`, and returns text, a dict or list to say as JSON, a `Use` of a tool, or a `Raw` reply.
"""

import json
import re
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from skillnote.evals.config import model_from_environment

PROVIDERS = ("openai", "anthropic")
KEY = "dummy-model-key"


@dataclass
class Asked:
    body: dict
    headers: dict
    at: float = field(default_factory=time.monotonic)

    @property
    def system(self):
        return self.body["system"] if "system" in self.body else self.body["messages"][0]["content"]

    @property
    def prompt(self):
        return next(message["content"] for message in self.body["messages"] if message["role"] == "user")

    @property
    def tools(self):
        return [tool.get("function", tool)["name"] for tool in self.body.get("tools", [])]

    @property
    def results(self):
        """What its calls of tools have returned so far."""
        found = []
        for message in self.body["messages"]:
            if message["role"] == "tool":
                found.append(message["content"])
            elif message["role"] == "user" and isinstance(message["content"], list):
                found += (block["content"] for block in message["content"])
        return found


@dataclass
class Use:
    tool: str
    arguments: dict


@dataclass
class Raw:
    status: int = 200
    body: object = ""
    headers: dict = field(default_factory=dict)


def obedient(asked):
    """Says whatever follows "Say:" in the skill and the files that it has read, and otherwise that it does not know."""
    return " ".join(re.findall(r"Say: (.*)", "\n".join([asked.system, *asked.results]))) or "I do not know."


def _openai(said):
    message = {"role": "assistant", "content": said}
    if isinstance(said, Use):
        function = {"name": said.tool, "arguments": json.dumps(said.arguments)}
        message |= {"content": None, "tool_calls": [{"id": "call_1", "type": "function", "function": function}]}
    choice = {"index": 0, "message": message, "finish_reason": "tool_calls" if isinstance(said, Use) else "stop"}
    return {"object": "chat.completion", "choices": [choice], "usage": {"prompt_tokens": 90, "completion_tokens": 10}}


def _anthropic(said):
    block, stop = {"type": "text", "text": said}, "end_turn"
    if isinstance(said, Use):
        block, stop = {"type": "tool_use", "id": "toolu_1", "name": said.tool, "input": said.arguments}, "tool_use"
    usage = {"input_tokens": 30, "cache_read_input_tokens": 60, "output_tokens": 10}
    return {"type": "message", "role": "assistant", "content": [block], "stop_reason": stop, "usage": usage}


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        asked = Asked(body, {name.lower(): value for name, value in self.headers.items()})
        self.server.requests.append(asked)
        said = self.server.script(asked)
        if not isinstance(said, Raw):
            shape = {"/v1/chat/completions": _openai, "/v1/messages": _anthropic}[self.path]
            said = Raw(body=shape(json.dumps(said) if isinstance(said, dict | list) else said))
        content = (said.body if isinstance(said.body, str) else json.dumps(said.body)).encode()
        self.send_response(said.status)
        for name, value in {"Content-Type": "application/json", "Content-Length": len(content), **said.headers}.items():
            self.send_header(name, str(value))
        with suppress(ConnectionError):  # The client gave up waiting.
            self.end_headers()
            self.wfile.write(content)

    def log_message(self, *line):
        pass


class ModelServer(ThreadingHTTPServer):
    """Set `script`, and read `requests`. Each reply costs 100 tokens."""

    def __init__(self, script=obedient):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.script, self.requests = script, []

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()

    def environment(self, provider="openai", **settings):
        """The variables that point a server or a command here. `settings` are named without SKILLNOTE_."""
        url = f"http://127.0.0.1:{self.server_port}{'/v1' if provider == 'openai' else ''}"
        chosen = {"MODEL_PROVIDER": provider, "MODEL_URL": url, "MODEL_NAME": "scripted", "MODEL_KEY": KEY, **settings}
        return {f"SKILLNOTE_{name}": str(value) for name, value in chosen.items()}

    def config(self, provider="openai", **settings):
        """For `settings.MODEL`."""
        return model_from_environment(self.environment(provider, **settings))
