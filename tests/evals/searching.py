"""A suite that is large enough for a search, and a model that learns from the failures that it is shown."""

import re

from skillnote.evals.held_out import is_held_out
from skillnote.evals.suite import Task
from tests.evals.calls import case, suite


def prompts(word, count, held_out):
    everything = (f"Request {word}{number}." for number in range(100))
    return [prompt for prompt in everything if is_held_out(Task("", prompt, ())) == held_out][:count]


SHOWN, HELD_OUT = prompts("OPEN", 3, False), prompts("SECRET", 5, True)


def large_suite(shown=("hello", "dated", "signed"), held_out=("hello", "dated", "signed", "UNSEEN")):
    return suite(
        *(case(*shown, prompt=prompt) for prompt in SHOWN), *(case(*held_out, prompt=prompt) for prompt in HELD_OUT)
    )


def edit(new, old="", **more):
    return {"summary": "Say more.", "draft": {"edits": [{"path": "SKILL.md", "old": old, "new": new}], **more}}


def learner(data):
    """Teach the skill the first word that it missed."""
    return edit("Say: " + re.search('"(.*)"', data["failures"][0]["missed"][0])[1])


def imitator(asked):
    """Say each of the suite's words that is in the skill or the request."""
    return " ".join(dict.fromkeys(re.findall("hello|dated|signed", asked.system + asked.prompt))) or "Nothing."


def in_turn(*replies):
    """Give each reply once, and then go on as the learner."""
    waiting = list(replies)
    return lambda data: waiting.pop(0) if waiting else learner(data)
