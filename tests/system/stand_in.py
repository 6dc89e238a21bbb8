"""A stand-in for claude.ai's private endpoints, on loopback, written from what is known of them.

Two things are assumed beyond that: `offset` pages the list of plugins, and a refusal has `error.message`.
"""

import datetime
import email.parser
import email.policy
import io
import json
import re
import ssl
import threading
import zipfile
from base64 import b64encode
from contextlib import contextmanager, suppress
from hashlib import sha256
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

HOST = "claude.ai"
COOKIE = "sessionKey=a-cookie-for-the-stand-in"
_ORG = "/api/organizations/paid"


class StandIn:
    def __init__(self):
        self.is_signed_in = self.heeds_offset = True
        self.marketplaces, self.plugins, self.skills, self.chats = [], {}, {}, {}
        self.faults = {}  # The status to answer with, by the last part of a path.
        self.calls = []
        self.upload_began, self.uploads_may_end = threading.Event(), threading.Event()
        self.uploads_may_end.set()
        self.chromium_arguments = []

    def enabled(self):
        """The files of each plugin that Claude would use."""
        return {name: plugin["files"] for name, plugin in list(self.plugins.items()) if plugin["enabled"]}

    def add_plugin(self, name):
        return self.plugins.setdefault(name, {"id": f"plugin_{name}", "version": 0, "enabled": True, "files": {}})

    def answer(self, method, address, headers, body):
        path, query = urlsplit(address).path, dict(parse_qsl(urlsplit(address).query))
        last = path.rpartition("/")[2]
        if not path.startswith("/api/"):
            return 200, b"<!doctype html><title>Stand-in</title>"
        self.calls.append(last)
        if not self.is_signed_in or COOKIE not in headers.get("Cookie", ""):
            return 401, {}
        if headers["anthropic-client-platform"] != "web_claude_ai" or not headers["anthropic-client-version"]:
            return 403, {}
        if status := self.faults.get(last):
            return status, {"error": {"message": "Not today."}}
        if path == "/api/organizations":
            ranked = {"console": ["api"], "free": ["chat"], "paid": ["chat", "claude_pro"]}
            return 200, [{"uuid": name, "capabilities": capabilities} for name, capabilities in ranked.items()]
        match method, path.removeprefix(f"{_ORG}/").split("/"):
            case "GET", ["marketplaces", "list-account-marketplaces"]:
                return 200, {"marketplaces": [{"id": "other", "name": "Someone else's"}, *self.marketplaces]}
            case "POST", ["marketplaces", "create-account-marketplace"]:
                self.marketplaces.append({"id": "ours", "name": json.loads(body)["name"]})
                return 200, {"id": "ours"}
            case "GET", ["marketplaces", "ours", "plugins", "account-list-plugins"]:
                listed = [{"id": plugin["id"], "name": name} for name, plugin in sorted(self.plugins.items())]
                start = int(query.get("offset", 0)) if self.heeds_offset else 0
                return 200, {"plugins": listed[start : start + min(int(query["limit"]), 100)]}
            case "POST", ["marketplaces", "ours", "plugins", "account-upload"] if query.get("overwrite") == "true":
                return self._upload(headers, body)
            case "PUT", ["plugins", plugin, "enabled"]:
                self.plugins[plugin.removeprefix("plugin_")]["enabled"] = json.loads(body)["enabled"]
                return 200, {}
            case "GET", ["skills", "list-skills"]:
                fields = ("name", "version")
                return 200, {"skills": [{"id": pk, **{f: each[f] for f in fields}} for pk, each in self.skills.items()]}
            case "GET", ["skills", skill, "download"] if self.skills[skill]["zip"]:
                return 200, self.skills[skill]["zip"]
            case "GET", ["chat_conversations", chat]:
                return 200, self.chats[chat]
        return 404, {}

    def _upload(self, headers, body):
        if not self.uploads_may_end.is_set():
            self.upload_began.set()
            self.uploads_may_end.wait(120)
            return 500, {}
        form = f"Content-Type: {headers['Content-Type']}\r\n\r\n".encode() + body
        (part,) = email.parser.BytesParser(policy=email.policy.HTTP).parsebytes(form).iter_parts()
        assert part.get_param("name", header="Content-Disposition") == "file"
        archive = zipfile.ZipFile(io.BytesIO(part.get_payload(decode=True)))
        files = {name: archive.read(name) for name in archive.namelist()}
        if any(re.match(r"skills/[^/]*(claude|anthropic)", name) for name in files):
            return 400, {"error": {"message": "A skill's name has a reserved word."}}
        plugin = self.add_plugin(json.loads(files[".claude-plugin/plugin.json"])["name"])
        plugin.update(files=files, version=plugin["version"] + 1)
        return 200, {"id": plugin["id"], "version": plugin["version"]}


class _Handler(BaseHTTPRequestHandler):
    def respond(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        status, reply = self.server.stand_in.answer(self.command, self.path, self.headers, body)
        content = reply if isinstance(reply, bytes) else json.dumps(reply).encode()
        with suppress(OSError):  # The browser may have been killed.
            self.send_response(status)
            self.send_header("Content-Type", "text/html" if content.startswith(b"<") else "application/json")
            self.send_header("Content-Length", str(len(content)))
            if self.path == "/login":
                self.send_header("Set-Cookie", f"{COOKIE}; Path=/; Secure; HttpOnly; SameSite=Lax; Max-Age=3600")
            if status == 429:
                self.send_header("Retry-After", "600")
            self.end_headers()
            self.wfile.write(content)

    do_GET = do_POST = do_PUT = respond

    def log_message(self, *arguments):
        pass


def _certificate(path):
    """Write a throwaway key and certificate, and give the hash by which Chromium can trust that key alone."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, HOST)])
    day = datetime.timedelta(days=1)
    builder = x509.CertificateBuilder(name, name, key.public_key(), x509.random_serial_number(), now - day, now + day)
    certificate = builder.add_extension(x509.SubjectAlternativeName([x509.DNSName(HOST)]), False).sign(
        key, hashes.SHA256()
    )
    pem = serialization.Encoding.PEM
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    path.write_bytes(private + certificate.public_bytes(pem))
    public = key.public_key().public_bytes(serialization.Encoding.DER, serialization.PublicFormat.SubjectPublicKeyInfo)
    return b64encode(sha256(public).digest()).decode()


@contextmanager
def running_stand_in(folder):
    key_hash = _certificate(folder / "stand-in.pem")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(folder / "stand-in.pem")
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
        server.stand_in = stand_in = StandIn()
        # No name is looked up, and no proxy is asked: nothing leaves the machine.
        rules = f"MAP {HOST} 127.0.0.1:{server.server_port}, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        stand_in.chromium_arguments = [
            f"--host-resolver-rules={rules}",
            "--no-proxy-server",
            f"--ignore-certificate-errors-spki-list={key_hash}",
        ]
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield stand_in
        finally:
            stand_in.uploads_may_end.set()
            server.shutdown()
