import json
from dataclasses import dataclass

import pytest

from skillnote.cli import main


@dataclass
class Ran:
    code: int
    out: str
    err: str

    @property
    def results(self):
        return json.loads(self.out)["results"]

    def outcomes(self, key="name"):
        return {result[key]: result["outcome"] for result in self.results}


@pytest.fixture
def skillnote(capsys, monkeypatch):
    """Run the command, as `caller` if one is given."""

    def run(*arguments, caller=None):
        if caller:
            monkeypatch.setenv("SKILLNOTE_TOKEN", caller.secret)
        capsys.readouterr()
        code = main([str(argument) for argument in arguments])
        return Ran(code, *capsys.readouterr())

    return run


@pytest.fixture
def team(live_server, transactional_db, team, monkeypatch):
    """The team, on a server that the command can reach."""
    monkeypatch.setenv("SKILLNOTE_URL", live_server.url)
    return team
