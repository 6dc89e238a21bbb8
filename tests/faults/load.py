"""The clients that keep a site busy: authors, agents that report uses, readers and listeners."""

import itertools
import random
import threading
import time
from contextlib import contextmanager

from tests.faults.reading import COLLECTION, ROUTES, Listener, Reader, marked_text
from tests.faults.record import Life
from tests.faults.waiting import PATIENCE, pause

_AUTHORS = 2
_STEADY = "steady"  # A skill that is never withdrawn.


class Load:
    def __init__(self, record, writer, agents, seed):
        self.record, self.writer = record, writer
        self.readers, self.listeners = list(map(Reader, agents)), list(map(Listener, agents))
        self.published_at = 0
        self._random, self._numbers = random.Random(seed), itertools.count(1)
        self._digests = {}  # Of skills that get no more versions.
        self._stopping = threading.Event()

    @contextmanager
    def running(self, *more_turns):
        """On leaving, each client finishes what it began, so that no write is left in doubt."""
        self._publish(_STEADY, 1)
        turns = [self._write_a_skill] * _AUTHORS + [self._report_a_use, *more_turns]
        turns += [lambda reader=reader: self._read(reader) for reader in self.readers]
        clients = [self._start(turn) for turn in turns]
        for listener in self.listeners:
            self._start(lambda listener=listener: listener.listen(self._stopping))
        try:
            yield self
        finally:
            self._stopping.set()
            for client in clients:
                client.join(PATIENCE)

    def _start(self, turn):
        def repeat():
            with self.record.stopping_on_failure():
                while not self._stopping.wait(self._random.uniform(0.1, 0.4)):
                    turn()

        thread = threading.Thread(target=repeat, daemon=True)
        thread.start()
        return thread

    def _write(self, method, path, body, status, **options):
        pause(self._random.uniform(0, 0.4))
        return self.writer.write(method, path, body, status, times=self._random.choice((1, 1, 1, 2)), **options)

    def _write_a_skill(self):
        name = f"skill-{next(self._numbers)}"
        self._publish(name, 1)
        self._write("POST", f"/v1/skills/{name}/comments", {"body": "It works."}, 201)
        self.record.promise("comment", name)
        self._digests[name] = self._publish(name, 2)
        if self._random.random() < 0.7:
            self._withdraw(name, self._random.choice(({}, {"version": 2})))

    def _publish(self, name, version):
        life, body = self.record.lives.setdefault(name, Life()), {"content_md": marked_text(name, version)}
        if version == 1:
            body |= {"name": name, "description": f"Use when asked for {name}.", "collections": [COLLECTION]}
            change = self._write("POST", "/v1/skills", body, 202)["change"]
        else:
            change = self._write("PATCH", f"/v1/skills/{name}", {**body, "base_version": version - 1}, 202)["change"]
        self.record.promise("change.proposed", name)
        began = time.monotonic()
        self._write("POST", f"/v1/changes/{change['id']}/approve", {"digest": change["digest"]}, 200)
        life.published = {**life.published, version: time.monotonic()}
        self.published_at = max(self.published_at, began)
        self.record.promise("change.approval_given", name)
        self.record.promise("skill.published", name)
        self.record.promise("version", name, version, change["digest"])
        self.record.promise("webhook", "skill.published", name, version)
        return change["digest"]

    def _withdraw(self, name, which):
        """Every server is asked just before, so that whatever it keeps is fresh, and again at once after."""
        life, kind = self.record.lives[name], "revision.withdrawn" if which else "skill.withdrawn"
        routes = self._random.sample(sorted(ROUTES), 2)
        self._look_everywhere(name, routes)
        life.withdrawal_sent = time.monotonic()
        self.writer.write("POST", f"/v1/skills/{name}/withdraw", {"reason": "It misleads.", **which})
        life.withdrawn = time.monotonic()
        self._look_everywhere(name, routes)
        self.record.promise(kind, name)
        self.record.promise("webhook", kind, name, None)

    def _look_everywhere(self, name, routes):
        for reader in self.readers:
            reader.poll()
            for route in routes:
                reader.fetch(route, name, self._digests[name])

    def _report_a_use(self):
        """A report counts once by its own id, or else by its key."""
        own_id = self._random.choice(({}, {"id": f"use-{next(self._numbers)}"}))
        body = {"skill_slug": _STEADY, **own_id}
        if self._write("POST", "/v1/hooks/skill-used", body, 202, has_key=not own_id)["status"] != "accepted":
            self.record.violate("lost", "a use of a live skill was ignored")
        self.record.promise("use", _STEADY)

    def _read(self, reader):
        reader.poll()
        if self._random.random() < 0.5:
            name = self._random.choice(list(self.record.lives)[-12:])
            reader.fetch(self._random.choice(sorted(ROUTES)), name, self._digests.get(name, ""))
