import pytest


@pytest.fixture
def world(team):
    from tests.server.world import World

    return World(team)
