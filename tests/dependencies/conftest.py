from tests.client.conftest import home, project, skillnote  # noqa: F401
