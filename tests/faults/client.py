"""A client of one address, which notes every failure in the record."""

import time
import uuid

import httpx2

from tests.faults.record import NO_REPLY, Reply
from tests.faults.waiting import PATIENCE, GaveUp, pause

_WORTH_A_RETRY = (500, 502, 503)


class Client:
    def __init__(self, record, name, url, tls, token=""):
        self.record, self.name, self.url = record, name, url
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        if tls:
            headers["X-Forwarded-Proto"] = "https"  # For a web server that is asked directly, we are the proxy.
        self.http = httpx2.Client(base_url=url, headers=headers, verify=tls or False, timeout=PATIENCE, trust_env=False)

    def ask(self, method, path, expected=(200,), **options):
        """One try. Gives the response, or None if it was not an expected one."""
        response = self._send(method, path, expected, **options)
        return response if response is not None and response.status_code in expected else None

    def insist(self, method, path, expected=(200,), **options):
        """Try until the site answers as expected, as a careful client does."""
        deadline = time.monotonic() + PATIENCE
        while time.monotonic() < deadline:
            response = self._send(method, path, expected, **options)
            if response is not None and response.status_code in expected:
                return response
            if response is not None and response.status_code not in _WORTH_A_RETRY:
                raise GaveUp(f"{method} {path} was refused: {response.text[:300]}")
            pause(0.3)
        raise GaveUp(f"{method} {path} was not answered within {PATIENCE} s")

    def get(self, path):
        return self.insist("GET", path).json()

    def write(self, method, path, body=None, status=200, has_key=True, times=1):
        """`times` above 1 plays a client that never heard the acknowledgement."""
        headers = {"Idempotency-Key": uuid.uuid4().hex} if has_key else {}
        replies = [self.insist(method, path, (status,), json=body, headers=headers) for _ in range(times)]
        self.record.writes.append(time.monotonic())
        return replies[0].json()

    def note_failure(self, request, began, status, text):
        self.record.failures.append(Reply(f"{request} at {self.name}", began, time.monotonic(), status, text[:200]))

    def _send(self, method, path, expected, **options):
        began = time.monotonic()
        try:
            response = self.http.request(method, path, **options)
        except httpx2.TransportError as error:
            return self.note_failure(f"{method} {path}", began, NO_REPLY, repr(error))
        # A healthy site also says this, if a host's index is slow to catch up.
        if response.status_code not in expected and "INDEX_BUILDING" not in response.text:
            self.note_failure(f"{method} {path}", began, response.status_code, response.text)
        return response
