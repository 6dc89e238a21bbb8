"""What the workers call: a source of skills, a webhook's receiver and a model. Two can hold a job in mid-run."""

import io
import json
import threading
import time
import zipfile
from contextlib import contextmanager

from tests.faults.record import Delivery
from tests.faults.waiting import PATIENCE
from tests.mock_web import MockWeb
from tests.model_server import ModelServer, obedient

_WEBHOOK_PATIENCE = 8  # The sender gives up after 10 seconds.


class Gate:
    def __init__(self, longest):
        self.is_holding = False
        self._longest, self._closed_to, self._free_passes = longest, None, 0
        self._open = threading.Event()
        self._open.set()

    @contextmanager
    def closed(self, to=None, after=0):
        self.is_holding, self._closed_to, self._free_passes = False, to, after
        self._open.clear()
        try:
            yield
        finally:
            self._open.set()

    def pass_through(self, who=None):
        if who != self._closed_to:
            return
        self._free_passes -= 1
        if self._free_passes < 0 and not self._open.is_set():
            self.is_holding = True
            self._open.wait(self._longest)


class Outside:
    def __init__(self, record):
        self._record = record
        self.web, self.model = MockWeb(), ModelServer(self._answer)
        self.webhook_gate, self.model_gate = Gate(_WEBHOOK_PATIENCE), Gate(PATIENCE)
        self.web.pages["/hook"] = self._receive
        self.webhook_url = f"{self.web.url}/hook"

    @contextmanager
    def running(self):
        with self.web.running(), self.model:
            yield self

    @property
    def settings(self):
        return {"SKILLNOTE_ALLOW_PRIVATE_HOSTS": f"127.0.0.1:{self.web.port}", **self.model.environment()}

    def offer(self, label, names):
        """Gives the address of a ZIP of these skills."""
        packed = io.BytesIO()
        with zipfile.ZipFile(packed, "w") as archive:
            for name in names:
                archive.writestr(f"{name}/SKILL.md", f"---\nname: {name}\ndescription: Use for {name}.\n---\nDo it.\n")
        self.web.pages[f"/{label}.zip"] = packed.getvalue()
        return f"{self.web.url}/{label}.zip"

    def _receive(self, request):
        body = json.loads(request.rfile.read(int(request.headers["Content-Length"])))
        version = body["data"]["version"] if body["type"] == "skill.published" else None
        fact = ("webhook", body["type"], body["data"]["skill"], version)
        self._record.deliveries.append(Delivery(request.headers["Webhook-Id"], time.monotonic(), fact))
        self.webhook_gate.pass_through()
        return b"ok"

    def _answer(self, asked):
        self.model_gate.pass_through(asked.prompt)
        return obedient(asked)
