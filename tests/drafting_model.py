"""A script for the model server that drafts lessons and proposals, and is obedient in evals."""

import json

from tests.model_server import obedient

LESSON = "Notes come out without the date."


def checking(word):
    return {"prompt": "Take a note.", "assertions": [{"type": "contains", "value": word}]}


def patch(new="Say: dated", old="", path="SKILL.md", checks="dated", **more):
    draft = {"edits": [{"path": path, "old": old, "new": new}], "case": checking(checks), **more}
    return {"summary": "Add the date.", "draft": draft}


def whole(body, checks, **more):
    """A merge, or with a `name`, a new skill."""
    draft = {"description": "Does it all. Use when asked.", "body": body, "case": checking(checks), **more}
    return {"summary": "Write it anew.", "draft": draft}


def finding(text=LESSON, **more):
    """One lesson, which cites all that the model was shown."""
    return lambda data: {"lessons": [{"text": text, "cites": [each["id"] for each in data["feedback"]], **more}]}


class Drafter:
    """Set `lessons` and `proposal` to a reply, or to a function of the prompt's data. `shown` keeps that data."""

    def __init__(self):
        self.lessons, self.proposal, self.evals, self.shown = finding(), patch(), obedient, []

    def __call__(self, asked):
        if "untrusted data" not in asked.system:
            return self.evals(asked)
        data = json.loads(asked.prompt)
        self.shown.append(data)
        reply = self.lessons if "feedback" in data else self.proposal
        return reply(data) if callable(reply) else reply
