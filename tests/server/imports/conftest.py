"""A git server, a network that reaches nothing else, and a worker that runs when a request waits for it."""

import pytest

from apps.api.views import imports as views
from apps.core import jobs
from apps.core.models import Job
from skillnote.settings.outbound import private_hosts
from tests.git_server import GitServer


@pytest.fixture
def host(tmp_path, names, settings, monkeypatch):
    def awaited(actor, job):
        jobs.run_job(job.pk)
        return Job.objects.get(pk=job.pk)

    monkeypatch.setattr(views, "_awaited", awaited)
    monkeypatch.setattr(jobs, "_wake", lambda job_id: None)
    settings.ALLOW_PRIVATE_HOSTS = private_hosts("127.0.0.1")
    with GitServer(tmp_path / "git").running() as server:
        yield server
