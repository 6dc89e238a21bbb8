import pytest

from apps.core.actor import OPERATOR
from apps.operation.integrity import find_faults
from tests.cast import Person, Team, ok, proposed
from tests.snapshots import built_once

# Each line is far enough from the next for edits of two of them to merge.
FIRST = "One.\n\nTwo.\n\nThree.\n"
SECOND = "One, piloted.\n\nTwo.\n\nThree.\n"
PILOT = "/v1/skills/notes/pilot"


class PilotTeam(Team):
    """`notes` is live in version 1, and `member`, who only reads, receives version 2 as a pilot."""

    def __init__(self):
        super().__init__()
        self.member = Person("member")
        self.grant(self.member, "reader")
        ok(self.admin.post("/v1/groups", {"name": "early"}), 201)
        self.join(self.member)
        ok(self.owner.patch("/v1/collections/team", {"pilot_group": " Early "}))
        self.publish("notes", FIRST)
        self.change = proposed(self.editor.edit(SECOND))
        self.digest = self.change["digest"]
        self.approval = ok(self.reviewer.approve(self.change))

    def join(self, person, group="early"):
        assert self.admin.put(f"/v1/groups/{group}/members/{person.name}").status_code < 300

    def approve_edit(self, body, **fields):
        return ok(self.reviewer.approve(proposed(self.editor.edit(body, **fields))))

    def served(self):
        """The versions of `notes` that the reader and the member are to install."""
        return tuple(version_for(person) for person in (self.reader, self.member))

    def states(self):
        versions = ok(self.editor.get("/v1/skills/notes/content-versions"))
        return {version["version"]: version["pilot"] for version in versions}


def entry_for(caller, query="collections=team", name="notes"):
    return next((entry for entry in ok(caller.get(f"/v1/sync?{query}"))["skills"] if entry["name"] == name), None)


def version_for(caller, query="collections=team", name="notes"):
    entry = entry_for(caller, query, name)
    return entry and entry.get("pilot", entry)["version"]


def assert_sound():
    assert list(find_faults(OPERATOR)) == []


@pytest.fixture
def team(site):
    return built_once(PilotTeam)
