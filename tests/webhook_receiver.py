import base64
import hashlib
import hmac
import json

from tests.mock_web import MockWeb

PATH = "/hooks/a-secret-path"


class Receiver(MockWeb):
    """It answers with each of `answers` in turn, and after them with 200."""

    def __init__(self):
        super().__init__()
        self.address, self.received, self.answers = self.url + PATH, [], []
        self.pages[PATH] = self._receive

    def _receive(self, request):
        self.received.append((request.headers, request.rfile.read(int(request.headers["Content-Length"]))))
        return self.answers.pop(0) if self.answers else b"ok"

    @property
    def bodies(self):
        return [json.loads(body) for _, body in self.received]

    def is_signed_with(self, secret):
        """The newest request, checked as docs/api.md says."""
        headers, body = self.received[-1]
        signed = f"{headers['Webhook-Id']}.{headers['Webhook-Timestamp']}.".encode() + body
        digest = hmac.new(base64.b64decode(secret.removeprefix("whsec_")), signed, hashlib.sha256).digest()
        return headers["Webhook-Signature"] == f"v1,{base64.b64encode(digest).decode()}"
