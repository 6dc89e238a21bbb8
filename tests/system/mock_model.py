"""A model on loopback that does as a script says, in the protocols of Anthropic and OpenAI."""

import json
import threading
import uuid
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"])).decode()
        call = None
        if '"tools"' in body and "count_tokens" not in self.path:
            self.server.requests.append(body)
            call = self.server.script.pop(0) if self.server.script else None
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        for event in (_responses if "/responses" in self.path else _messages)(call):
            self.wfile.write(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n".encode())

    def log_message(self, *arguments):
        pass


def _messages(call):
    usage = {"input_tokens": 1, "output_tokens": 1}
    block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": "Done."}
    if call:
        block = {"type": "tool_use", "id": f"toolu_{uuid.uuid4().hex}", "name": call[0], "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(call[1])}
    message = {"id": f"msg_{uuid.uuid4().hex}", "type": "message", "role": "assistant", "model": "mock", "content": []}
    return [
        {"type": "message_start", "message": {**message, "usage": usage}},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": "tool_use" if call else "end_turn"}, "usage": usage},
        {"type": "message_stop"},
    ]


def _responses(call):
    item = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Done."}]}
    if call:
        item = {"type": "function_call", "call_id": uuid.uuid4().hex, "name": call[0], "arguments": json.dumps(call[1])}
    response = {"id": uuid.uuid4().hex}
    return [
        {"type": "response.created", "response": response},
        {"type": "response.output_item.done", "item": item},
        {"type": "response.completed", "response": response},
    ]


@contextmanager
def running_model():
    """Each request that offers tools is kept in `requests`, and answered by the next (tool, input) of `script`."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as model:
        model.url, model.script, model.requests = f"http://127.0.0.1:{model.server_port}", [], []
        threading.Thread(target=model.serve_forever, daemon=True).start()
        yield model
        model.shutdown()
