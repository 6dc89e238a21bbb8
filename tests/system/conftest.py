"""Real processes. SKILLNOTE_TEST_COMMAND names an installed `skillnote` to test in place of the checkout's."""

import os
import uuid

import psycopg
import pytest

from bench.harness import COMMAND, running_site
from tests.system.browser import running_browser


@pytest.fixture
def new_page():
    with running_browser() as browser:
        yield browser


@pytest.fixture(scope="session")
def command():
    return os.environ.get("SKILLNOTE_TEST_COMMAND") or COMMAND


@pytest.fixture
def sqlite_site(tmp_path, command):
    with running_site(tmp_path / "site", command) as site:
        yield site


@pytest.fixture(scope="module")
def shared_site(tmp_path_factory, command):
    """One server for a module's tests, since a start takes seconds."""
    with running_site(tmp_path_factory.mktemp("site"), command) as site:
        yield site


@pytest.fixture
def new_database():
    """The URL of an empty PostgreSQL database."""
    postgres = os.environ.get("SKILLNOTE_TEST_DATABASE_URL") or pytest.skip("SKILLNOTE_TEST_DATABASE_URL is not set")
    name = f"system_{uuid.uuid4().hex}"
    with psycopg.connect(postgres, autocommit=True) as server:
        server.execute(f"CREATE DATABASE {name}")
        yield f"{postgres.rpartition('/')[0]}/{name}"
        server.execute(f"DROP DATABASE {name} WITH (FORCE)")


@pytest.fixture
def production_site(tmp_path, command, new_database):
    """PostgreSQL, Redis and two web processes."""
    redis = os.environ.get("SKILLNOTE_TEST_REDIS_URL") or pytest.skip("SKILLNOTE_TEST_REDIS_URL is not set")
    settings = {"SKILLNOTE_DATABASE_URL": new_database, "SKILLNOTE_REDIS_URL": redis}
    with running_site(tmp_path / "site", command, settings, ["--workers", "2"]) as site:
        yield site


@pytest.fixture(params=["sqlite_site", "production_site"])
def any_site(request):
    return request.getfixturevalue(request.param)
