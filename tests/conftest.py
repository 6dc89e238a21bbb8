import gc
import os
import signal

import pytest
from hypothesis import HealthCheck, settings
from hypothesis.internal.conjecture import providers

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=300, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
if "SKILLNOTE_TEST_EFFORT" not in os.environ:
    # Hypothesis mixes in the constants of whichever modules earlier tests have imported, so no seed would repeat a run.
    providers._get_local_constants = lambda: providers._local_constants
pytest.register_assert_rewrite("tests.cast", "tests.system.browser")


def pytest_sessionstart():
    # A shell's background job ignores Ctrl-C, and so would the commands that the tests interrupt.
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture
def site(db, monkeypatch):
    """An empty site. Rolled-back tests repeat event numbers, so each gets an epoch of its own, as a restore does."""
    from django.core.cache import cache

    from apps.core import ratelimit
    from apps.core.models import EventCounter, new_epoch

    EventCounter.objects.update(epoch=new_epoch())
    cache.clear()
    monkeypatch.setattr(ratelimit, "shared_stores", {})
    ratelimit.get_limiter.cache_clear()


@pytest.fixture
def team(site):
    from tests.cast import Team
    from tests.snapshots import built_once

    return built_once(Team)


@pytest.fixture
def world(site):
    from tests.routes.world import World
    from tests.snapshots import built_once

    return built_once(World)


@pytest.fixture
def names(monkeypatch):
    """The only hosts that can be looked up, with their addresses."""
    from tests.mock_web import stub_network

    names = {}
    stub_network(monkeypatch, names)
    return names


def pytest_collection_finish():
    from django.db.models.signals import post_migrate

    # Nothing here uses Django's permissions, which it would write anew after each test that commits.
    post_migrate.disconnect(dispatch_uid="django.contrib.auth.management.create_permissions")
    # The collector would otherwise walk all that was imported, again and again.
    gc.freeze()
    gc.set_threshold(50_000)


def pytest_configure():
    from skillnote.client.device import CI_VARIABLES

    # The tests play laptops, wherever they run.
    for name in CI_VARIABLES:
        os.environ.pop(name, None)
    # Sites that tests run side by side must not share a queue.
    redis, worker = os.environ.get("SKILLNOTE_TEST_REDIS_URL"), os.environ.get("PYTEST_XDIST_WORKER")
    if redis and worker:
        server, _, database = redis.rpartition("/")
        os.environ["SKILLNOTE_TEST_REDIS_URL"] = f"{server}/{int(database) + int(worker.removeprefix('gw'))}"
