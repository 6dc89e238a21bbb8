"""Agents: they poll, fetch by every route, and listen to the event stream."""

import io
import re
import time
import zipfile

import httpx2

from tests.faults.record import NO_REPLY, Sight

COLLECTION = "team"
_MCP_HEADERS = {"Accept": "application/json, text/event-stream", "MCP-Protocol-Version": "2025-06-18"}


def marked_text(name, version):
    """A skill's body says which version it is, so a read is judged by its bytes."""
    return f"Follow these steps.\n\nThis is {name} in version {version}.\n"


def _versions_in(text):
    return {name: int(version) for name, version in re.findall(r"This is (\S+) in version (\d+)", text)}


class Reader:
    def __init__(self, client):
        self.client, self.polled_at = client, 0
        self._held = ("", {})

    def poll(self):
        """A 304 claims that what we hold is current, so it is judged as if that were served again."""
        began, held = time.monotonic(), self._held
        headers = {"If-None-Match": held[0]} if held[0] else {}
        if reply := self.client.ask("GET", f"/v1/sync?collections={COLLECTION}", (200, 304), headers=headers):
            if reply.status_code == 200:
                served = {entry["name"]: entry["version"] for entry in reply.json()["skills"]}
                held = self._held = (reply.headers["ETag"], served)
            self._saw(f"sync ({reply.status_code})", began, "*", held[1])
            self.polled_at = began

    def fetch(self, route, name, digest):
        """`digest` is that of its latest version, or empty while that may change."""
        began = time.monotonic()
        if (served := ROUTES[route](self.client, name, digest)) is not None:
            self._saw(route, began, {"list": "*", "search": ""}.get(route, name), served)

    def is_ready(self):
        return self.client.insist("GET", "/ready", (200, 503)).status_code == 200

    def _saw(self, route, began, asked, served):
        self.client.record.sights.append(
            Sight(f"{route} at {self.client.name}", began, time.monotonic(), asked, served)
        )


def _text_at(client, path, unpack=lambda content: content):
    if reply := client.ask("GET", path, (200, 403, 404)):
        return _versions_in(unpack(reply.content).decode()) if reply.status_code == 200 else {}
    return None


def _download(client, name, digest):
    path = f"/v1/skills/{name}/{f'revisions/{digest}' if digest else 'current'}/download"
    return _text_at(client, path, lambda content: zipfile.ZipFile(io.BytesIO(content)).read("SKILL.md"))


def _listed(client, path):
    reply = client.ask("GET", f"{path}&collections={COLLECTION}&include=content")
    return reply and _versions_in(reply.text)


def _load_through_mcp(client, name, digest):
    """A load would count as a use, which a lost reply would make uncertain. Reading the file does not."""
    began, arguments = time.monotonic(), {"name": name, "path": "SKILL.md"}
    params = {"name": "read_skill_resource", "arguments": arguments}
    message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
    if not (reply := client.ask("POST", "/mcp", json=message, headers=_MCP_HEADERS)):
        return None
    is_error = reply.json().get("result", {"isError": True})["isError"]
    if is_error and name not in reply.text:  # MCP tells of an outage in a result, not in a status.
        return client.note_failure("MCP", began, 503 if "try again" in reply.text else 500, reply.text)
    return _versions_in(reply.text)


ROUTES = {
    "detail": lambda client, name, digest: _text_at(client, f"/v1/skills/{name}"),
    "file": lambda client, name, digest: _text_at(client, f"/v1/skills/{name}/files/SKILL.md"),
    "download": _download,
    "MCP": _load_through_mcp,
    "search": lambda client, name, digest: _listed(client, f"/v1/search?q={name}&limit=3"),
    "list": lambda client, name, digest: _listed(client, "/v1/skills?limit=0"),
}


class Listener:
    def __init__(self, client):
        self.client, self.woken_at = client, 0

    def listen(self, stopping):
        """Until the stream ends. Its first event only greets, so only later ones show that it follows the log."""
        began = time.monotonic()
        try:
            with self.client.http.stream("GET", f"/v1/events?collections={COLLECTION}") as response:
                if response.status_code != 200:
                    return self.client.note_failure("the stream", began, response.status_code, response.read().decode())
                events = 0
                for line in response.iter_lines():
                    events += line == "event: manifest"
                    if stopping.is_set():
                        return None
                    if events > 1 and line == "event: manifest":
                        self.woken_at = time.monotonic()
        except httpx2.TransportError as error:
            if not stopping.is_set():
                self.client.note_failure("the stream", time.monotonic(), NO_REPLY, repr(error))
        return None
