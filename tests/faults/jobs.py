"""Real work for the workers, and a way to have some of each kind half done when a fault strikes."""

import itertools
import json
from contextlib import contextmanager

from tests.faults.waiting import pause, wait_for

EVALS = "measured"
_LONG_IMPORT = 40
# With and without the skill, three times each, and all that again because the two differ.
_ATTEMPTS_OF_AN_EVAL = 2 * 3 * 2


class Jobs:
    def __init__(self, record, writer, outside):
        self._record, self._writer, self._outside = record, writer, outside
        self._numbers = itertools.count(1)
        self.imports, self.evals = [], {}  # The ids of jobs, and of runs by their skill.

    def start_import(self, size=1):
        label = f"import-{next(self._numbers)}"
        names = [f"{label}-skill-{number}" for number in range(size)]
        self._writer.write("POST", "/v1/collections", {"name": label, "required_approvals": 0}, 201)
        asked = {"input": self._outside.offer(label, names), "target_collection_slug": label, "wait": False}
        job = self._writer.write("POST", "/v1/import/apply", asked, 202, times=2)["job"]["id"]
        self.imports.append(job)
        self._record.promise("source.imported", label)
        for name in names:
            self._promise_live(name)
        return job

    def import_now_and_then(self):
        self.start_import()
        pause(4)

    def _start_eval(self, name):
        suite = json.dumps(
            {"evals": [{"id": 1, "prompt": name, "assertions": [{"type": "contains", "value": "alpha"}]}]}
        )
        skill = {"name": name, "description": "Use when greeted.", "content_md": "Say: alpha\n", "collections": [EVALS]}
        self._writer.write("POST", "/v1/skills", {**skill, "files": {"evals/evals.json": {"content": suite}}}, 201)
        self._promise_live(name)
        self.evals[name] = self._writer.write("POST", f"/v1/skills/{name}/evals", None, 202)["id"]
        self._record.promise("eval.finished", name)
        self._record.promise("transcript", name, times=_ATTEMPTS_OF_AN_EVAL)

    def _promise_live(self, name):
        self._record.promise("change.proposed", name)
        self._record.promise("skill.published", name)

    def job(self, job_id):
        return self._writer.get(f"/v1/jobs/{job_id}")

    def has_ended(self, job_id):
        return self.job(job_id)["finished_at"] is not None

    @contextmanager
    def half_done(self):
        """An eval waits for the model, a delivery for its receiver, and an import has proposed some of its skills."""
        model, webhook = self._outside.model_gate, self._outside.webhook_gate
        name = f"measured-{next(self._numbers)}"
        with model.closed(to=name, after=2):
            self._start_eval(name)
            wait_for("an eval to call the model", lambda: model.is_holding)
            with webhook.closed():
                wait_for("a webhook's delivery", lambda: webhook.is_holding)
                job = self.start_import(_LONG_IMPORT)
                wait_for("an import to get under way", lambda: self.job(job)["progress"]["done"])
                yield
