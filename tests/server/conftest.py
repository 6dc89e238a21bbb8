import pytest

from tests.mock_web import stub_network


@pytest.fixture
def world(team):
    from tests.server.world import World

    return World(team)


@pytest.fixture
def names(monkeypatch):
    """The only hosts that can be looked up, with their addresses."""
    names = {}
    stub_network(monkeypatch, names)
    return names
