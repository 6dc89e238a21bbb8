"""Builds skills that need each other."""

from tests.cast import ok
from tests.samples import skill_md


def propose(team, name, requires="", collection="team", body="First.\n"):
    extra = f"metadata:\n  requires: {requires}\n" if requires else ""
    [result] = ok(team.editor.push({"SKILL.md": skill_md(name, body, extra)}, collection))["results"]
    return result["change"]


def publish(team, name, requires="", collection="team", body="First.\n", release=None):
    ok(team.reviewer.approve(propose(team, name, requires, collection, release or body)))
    if release:
        ok(team.reviewer.post(f"/v1/skills/{name}/versions", {"version": release}), 201)


def entries(caller, query="collections=team"):
    return {entry["name"]: entry for entry in ok(caller.get(f"/v1/sync?{query}"))["skills"]}
