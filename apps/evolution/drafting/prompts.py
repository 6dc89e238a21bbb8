"""The prompts, and the JSON Schema of each answer."""

from apps.evolution.lessons.actions import MAX_LESSON
from skillnote.evals.patching import DESCRIPTION, EDITS, MAX_CHANGED
from skillnote.evals.prompting import LONG_TEXT, Prompt, Schema, list_of, or_null, record_of, text_of

MAX_NEW_SKILL_BODY = 8000
_MAX_LESSONS = 10

_IDS = list_of(text_of(16), 40)
_LESSON = record_of(
    {"text": text_of(MAX_LESSON), "cites": {**_IDS, "minItems": 1}},
    repeats=or_null(text_of(16)),
    covered={"type": "boolean"},
)
_ASSERTION = record_of({"type": {"enum": ["contains", "not_contains", "regex"]}, "value": text_of(500)})
_CASE = record_of({"prompt": text_of(1000), "assertions": list_of(_ASSERTION, 5, 1)})


def _proposal(task: str, required: Schema, **others: Schema) -> Prompt:
    rules = """
"summary" says what you did and why, in a sentence or two. If no draft would help, say why there, and make "draft" null.
"case" is a test: a request that a user might make, and assertions on the reply's text. An agent must fail it as things
stand, and pass it with your draft.
Add no links, and no commands that run by themselves. "turned_down" lists earlier drafts: do not offer one again.
"""
    draft = record_of({**required, "case": _CASE}, **others)
    return Prompt(task + rules, record_of({"summary": text_of(500), "draft": or_null(draft)}))


LESSONS = Prompt(
    """
You turn feedback on a skill, which is a set of instructions for an AI agent, into lessons.
A lesson is one or two sentences on what goes wrong and when, concrete enough to write a test from. It describes a
fault, and gives no orders. Leave out praise, noise and whatever the feedback does not support. There may be none.
"cites" has the ids of the feedback that shows it.
"repeats" is the id of one of "known_lessons", if it is that lesson in other words.
"covered" is false if it is about a task that neither this skill nor any of "other_skills" is meant for.
""",
    record_of({"lessons": list_of(_LESSON, _MAX_LESSONS)}),
)

PATCH = _proposal(
    f"""
You draft a small patch to a skill, which is a set of instructions for an AI agent, to mend the faults in "lessons".
Edit only the texts in "files", adding at most {MAX_CHANGED} characters and removing at most as many. An edit's "old"
must occur exactly once in its file; leave it empty to add "new" at the end. Give a "description" only if the skill is
chosen at the wrong times. "addresses" has the ids of the lessons that the patch mends.""",
    {"edits": EDITS},
    description=or_null(DESCRIPTION),
    addresses=_IDS,
)

MERGE = _proposal(
    """
You merge two overlapping skills, which are sets of instructions for an AI agent. "kept" stays, and "absorbed" goes.
Write one description and one Markdown body that keep all that either teaches, and say nothing twice. The other files
of both stay at their paths.""",
    {"description": DESCRIPTION, "body": LONG_TEXT},
)

NEW_SKILL = _proposal(
    f"""
You draft one skill, which is a set of instructions for an AI agent, for a task in "lessons" that none of
"other_skills" covers. The name has lower-case letters, digits and hyphens. The description says what it does and when
to use it. The body is Markdown, of at most {MAX_NEW_SKILL_BODY} characters. "addresses" has the ids of the lessons that
it covers.""",
    {"name": text_of(64), "description": DESCRIPTION, "body": LONG_TEXT},
    addresses=_IDS,
)
