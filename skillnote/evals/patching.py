"""Applies a model's edits to a skill. The model supplies only text, and this module limits what changes."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass

from skillnote.evals.attempts import SkillUnderTest
from skillnote.evals.errors import EvalError
from skillnote.evals.prompting import LONG_TEXT, Answer, UnusableAnswer, list_of, record_of, text_of
from skillnote.evals.suite import is_hidden
from skillnote.format.document import split_document
from skillnote.format.errors import FormatError
from skillnote.format.instructions import Instructions
from skillnote.format.limits import Limits
from skillnote.format.paths import SKILL_MD
from skillnote.format.scan import scan
from skillnote.format.skill import SkillContent, load_files
from skillnote.format.tree import File

MAX_CHANGED = 2000  # A patch may add this many characters, and remove as many.
EDITS = list_of(record_of({"path": text_of(255), "old": LONG_TEXT, "new": LONG_TEXT}), 5)
DESCRIPTION = text_of(1024)
_MAX_BYTES = 100_000
_HOST = re.compile(r"\b[a-z][a-z0-9+.-]{1,15}://(?:[^\s/@]*@)?([\w.-]*\w)", re.I)


class SkillTooLong(EvalError):
    code = "SKILL_TOO_LONG"


@dataclass(frozen=True)
class PatchedSkill:
    """A skill, with all that a model's edits have removed from it and added to it so far."""

    content: SkillContent
    removed: tuple[str, ...] = ()
    added: tuple[str, ...] = ()
    new_description: str = ""

    @property
    def under_test(self) -> SkillUnderTest:
        return SkillUnderTest(self.content.name, self.content.description, self.content.files)

    @property
    def idea(self) -> str:
        return "\n".join([*self.removed, *self.added, self.new_description]).strip()


def editable_texts(files: Sequence[File]) -> dict[str, str]:
    """Return what a patch may edit: the bodies of the Markdown files outside evals/, as many as fit in a prompt."""
    texts, room = {}, _MAX_BYTES
    for file in sorted(files, key=lambda file: file.path != SKILL_MD):
        is_prose = file.path.lower().endswith(".md") and not is_hidden(file.path)
        is_offered = file.path == SKILL_MD or (is_prose and not file.executable)
        if is_offered and file.size <= room and b"\x00" not in (content := file.read()):
            with suppress(UnicodeDecodeError):
                texts[file.path], room = _head_and_body(content.decode())[1], room - file.size
    if SKILL_MD not in texts:
        raise SkillTooLong(f"Its {SKILL_MD} is over {_MAX_BYTES:,} bytes, too long to give to a model.")
    return texts


def apply_patch(skill: PatchedSkill, answer: Answer, trusted: Iterable[str], limits: Limits) -> PatchedSkill:
    """Apply the answer's edits and description. `trusted` is text written by people, whose hosts it may link to.

    The limit on a patch's size counts the earlier edits too, so that many small patches cannot make a large one.
    """
    files = {file.path: file for file in skill.content.files}
    before = editable_texts(skill.content.files)
    after, removed, added = dict(before), list(skill.removed), list(skill.added)
    for number, edit in enumerate(answer["edits"], 1):
        path = edit["path"]
        if path not in after:
            raise UnusableAnswer(f"Edit {number} names a file that was not offered.")
        newline = "\r\n" if b"\r\n" in files[path].read() else "\n"
        after[path] = _replace_once(after[path], edit["old"], edit["new"], newline, number)
        old, new = _without_common_ends(edit["old"], edit["new"])
        removed.append(old)
        added.append(new)
    if max(len("".join(removed)), len("".join(added))) > MAX_CHANGED:
        raise UnusableAnswer(f"The patch is not small: it may add {MAX_CHANGED:,} characters, and remove as many.")

    old_description, description = skill.content.description, (answer.get("description") or "").strip()
    if description == old_description.strip():
        description = ""
    if after == before and not description:
        raise UnusableAnswer("The patch changes nothing.")
    refuse_new_hosts([*after.values(), description], [*before.values(), old_description, *trusted])
    for path in after:
        if after[path] != before[path]:
            files[path] = _with_body(files[path], after[path])
    try:
        if description:
            files[SKILL_MD] = _with_description(files[SKILL_MD], description, limits)
        content = load_files(list(files.values()), limits)
    except FormatError as error:
        raise UnusableAnswer("The answer does not make a valid skill.") from error
    return PatchedSkill(content, tuple(removed), tuple(added), description or skill.new_description)


def _with_body(file: File, body: str) -> File:
    head, old_body = _head_and_body(file.read().decode())
    if not head and _opens_frontmatter(body) and not _opens_frontmatter(old_body):
        raise UnusableAnswer("A patch may not give a file frontmatter.")
    if _head_and_body(head + body)[0].rstrip() != head.rstrip():
        raise UnusableAnswer("A patch may not change a file's frontmatter.")
    refuse_new_commands(old_body, body)
    return File.from_bytes(file.path, (head + body).encode(), file.executable)


def _with_description(file: File, description: str, limits: Limits) -> File:
    limits.check("description_chars", len(description), "the description is too long")
    document = split_document(file.read().decode()).with_text_value("description", description, limits)
    return File.from_bytes(file.path, document.text.encode(), file.executable)


def _head_and_body(text: str) -> tuple[str, str]:
    try:
        body = split_document(text.lstrip("\ufeff")).body
    except FormatError:
        return "", text
    return text[: len(text) - len(body)], body


def _opens_frontmatter(text: str) -> bool:
    return text.lstrip("\ufeff \t\r\n").startswith("---")


def _replace_once(text: str, old: str, new: str, newline: str, number: int) -> str:
    """Replace `old` with `new`, or append `new` if `old` is empty."""
    new = re.sub(r"\r?\n", newline, new)
    if not old:
        gap = "" if text.endswith("\n") or not text else newline
        return text + gap + new + ("" if new.endswith("\n") else newline)
    old = old if old in text else re.sub(r"\r?\n", newline, old)
    if text.count(old) != 1:
        raise UnusableAnswer(
            f"The old text of edit {number} must occur exactly once in its file, below the frontmatter."
        )
    return text.replace(old, new)


def _without_common_ends(old: str, new: str) -> tuple[str, str]:
    """Strip the context that an edit only quotes, so that it does not count as added or removed."""
    olds, news = re.findall(r"\S+|\s+", old), re.findall(r"\S+|\s+", new)
    for end in (0, -1):
        while olds and news and olds[end] == news[end]:
            del olds[end], news[end]
    return "".join(olds), "".join(news)


def is_hostile(text: str) -> bool:
    """Return whether the scan would block `text`. It knows only common attacks, so this is never the only guard."""
    skill_md = File.from_bytes(SKILL_MD, f"---\nname: text\ndescription: Some text.\n---\n\n{text}".encode())
    return scan(load_files([skill_md])).blocks


def refuse_new_commands(before: str, after: str) -> None:
    if set(Instructions.from_body(after).commands()) - set(Instructions.from_body(before).commands()):
        raise UnusableAnswer("A draft may not add a command that runs when the skill is loaded.")


def refuse_new_hosts(texts: Iterable[str], known: Iterable[str]) -> None:
    """Refuse links to new hosts, since sending an agent somewhere is the likeliest goal of planted feedback."""
    if _hosts_in(texts) - _hosts_in(known):
        raise UnusableAnswer("A draft may not link to a host that neither the skill nor a person's lesson names.")


def _hosts_in(texts: Iterable[str]) -> set[str]:
    return {host.lower() for text in texts for host in _HOST.findall(text)}
