"""Warnings about a skill that is valid but will work badly, or that a particular agent will refuse or truncate."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import PurePosixPath
from urllib.parse import unquote

from skillnote.format.errors import Message
from skillnote.format.limits import MIB, human_size
from skillnote.format.manifest import lint_manifests
from skillnote.format.paths import SKILL_MD, compose_unicode
from skillnote.format.requires import NotRequirementsError, parse_requires
from skillnote.format.skill import SkillContent

SPEC_KEYS = frozenset({"name", "description", "license", "allowed-tools", "compatibility", "metadata"})

_TAG = re.compile(r"</?[A-Za-z][^<>]*>")

BODY_TOKENS = 5000
DESCRIPTION_CHARS = 1024
MAX_LINK_WARNINGS = 20

_INVOCATION_FLAGS = ("disable-model-invocation", "user-invocable")
# These repeat a general warning or apply to most ordinary skills, so they appear only when a target is named.
_ONLY_ON_REQUEST = ("target-description", "target-cut", "target-keys")
_SAYS_WHEN = re.compile(
    r"\b(?:when(?:ever)?|if (?:the |a )?(?:user|you|someone|asked)|trigger\w*|invoke\w*|activates?"
    r"|use[sd]? (?:it |this |this skill |proactively )?(?:for|to|on|in|with|during|before|after|if|while)"
    r"|before \w+ing|after \w+ing|wenn|quand|lorsque|cuando|quando|когда)\b"
    r"|当|當|用于|用於|适用|適用|触发|觸發|时使用|時使用|場合|とき|時に|際に|に使用|で使用|トリガー|때|경우",
    re.I,
)
_COMMENT_AFTER_PLAIN_TEXT = re.compile(r"""(?<!["'])[ \t]+#\S""")
_WIDE = re.compile("[\u2e80-\ud7af\uf900-\ufaff\uff00-\uffef]")
_CODE_FENCE = re.compile(r"[ \t>]*(`{3,}|~{3,})")
_CODE_SPAN = re.compile(r"`[^`]*`")
_LINK = re.compile(r"\]\(\s*(?:<([^<>]{1,300})>|([^\s()]{1,300})[\s)])|^ {0,3}\[[^\]^]{1,200}\]:\s*(\S+)\s*$")
_NOT_A_FILE = re.compile(r"[A-Za-z][\w+.-]*:|[/#~?]|.*[{}$*<>]")
_PLACEHOLDER = re.compile(r"\{\{(?:API_URL|WEB_URL)\}\}")


@dataclass(frozen=True)
class Target:
    """The limits of one agent, beyond those of the registry itself."""

    label: str
    description_chars: int | None = None
    description_cut_at: int | None = None
    files: int | None = None
    size: int | None = None
    reserved_words: tuple[str, ...] = ()
    refuses_tags: bool = False
    spec_keys_only: bool = False


TARGETS = {
    "claude-code": Target("Claude Code", description_cut_at=1536),
    "codex": Target("Codex", description_cut_at=1024),
    "claude-ai": Target(
        "claude.ai",
        description_chars=1024,
        reserved_words=("claude", "anthropic"),
        refuses_tags=True,
        spec_keys_only=True,
    ),
    "skills": Target("the skills installer", description_chars=1024, files=1000, size=50 * MIB),
    "mcp": Target("the MCP skills extension", files=512, size=16 * MIB),
}


def lint(skill: SkillContent, agents: Sequence[str] = ()) -> list[Message]:
    """Return the warnings for `skill`, including what the named `agents` would refuse. By default, check all agents."""
    if not skill.manifest:
        return [*_lint_skill_md(skill), *_lint_links(skill), *_lint_targets(skill, agents)]
    messages = list(lint_manifests(skill.manifests, skill.files))
    for inner in skill.skills:
        parsed = inner.parsed
        alone = SkillContent(inner.name, parsed.description, parsed.document, parsed.frontmatter, (), ())
        warnings = (*_lint_skill_md(alone), *_lint_targets(alone, agents))
        messages += (replace(message, path=inner.file.path) for message in warnings)
    return [*messages, *_lint_links(skill)]


def _lint_skill_md(skill: SkillContent) -> list[Message]:
    rules = (_lint_description, _lint_body, _lint_flags, _lint_argument_hint, _lint_subagent, _lint_requires)
    return [message for rule in rules for message in rule(skill)]


def _lint_targets(skill: SkillContent, agents: Sequence[str]) -> Iterator[Message]:
    for agent in agents or TARGETS:
        warnings = target_warnings(skill, TARGETS[agent])
        yield from (message for message in warnings if agents or message.code not in _ONLY_ON_REQUEST)


def target_warnings(skill: SkillContent, target: Target) -> Iterator[Message]:
    def key_message(key: str, code: str, text: str) -> Message:
        return Message(code, f"{target.label} {text}", SKILL_MD, skill.frontmatter.line_of(key))

    length = len(skill.description)
    if target.description_chars and length > target.description_chars:
        text = f"refuses a description over {target.description_chars} characters"
        yield key_message("description", "target-description", text)
    if target.description_cut_at and length > target.description_cut_at:
        yield key_message("description", "target-cut", f"cuts a description at {target.description_cut_at} characters")
    if target.refuses_tags and (tag := _TAG.search(skill.description)):
        yield key_message("description", "target-tag", f"refuses a description with a tag such as {tag[0][:40]}")
    for word in target.reserved_words:
        if word in skill.name:
            yield key_message("name", "target-name", f'refuses a name that contains "{word}"')
    if target.spec_keys_only and (keys := [key for key in skill.frontmatter.values if key not in SPEC_KEYS]):
        yield key_message(keys[0], "target-keys", f"refuses keys outside the specification: {', '.join(keys)}")
    if target.files and len(skill.files) > target.files:
        yield Message("target-files", f"{target.label} refuses a skill of more than {target.files:,} files")
    if target.size and skill.size > target.size:
        yield Message("target-size", f"{target.label} refuses a skill larger than {human_size(target.size)}")


def estimate_tokens(text: str) -> int:
    """Estimate four characters to a token, or one character for Chinese, Japanese and Korean."""
    wide = 0 if text.isascii() else len(text) - len(_WIDE.sub("", text))
    return wide + (len(text) - wide + 3) // 4


def _key_message(skill: SkillContent, key: str, code: str, text: str) -> Message:
    return Message(code, text, SKILL_MD, skill.frontmatter.line_of(key))


def _lint_description(skill: SkillContent) -> Iterator[Message]:
    values, length = skill.frontmatter.values, len(skill.description)
    if length > DESCRIPTION_CHARS:
        text = f"the description has {length} characters; Codex cuts it at 1024, and claude.ai and others refuse it"
        yield _key_message(skill, "description", "long-description", text)
    chosen_by_model = values.get("disable-model-invocation") is not True
    if chosen_by_model and not values.get("when_to_use") and not _SAYS_WHEN.search(skill.description):
        text = 'the description never says when to use the skill; add "Use when ..."'
        yield _key_message(skill, "description", "no-trigger", text)
    entry = skill.frontmatter.entries.get("description")
    if entry and _COMMENT_AFTER_PLAIN_TEXT.match(skill.frontmatter.text, entry.end):
        text = "YAML reads the rest of the description, from #, as a comment; put it in quotes"
        yield _key_message(skill, "description", "description-cut", text)


def _lint_body(skill: SkillContent) -> Iterator[Message]:
    body, first_line = skill.document.body, skill.document.body_line
    if not body.strip():
        yield Message("empty-body", "there are no instructions after the frontmatter", SKILL_MD)
    if len(body) > BODY_TOKENS and (tokens := estimate_tokens(body)) > BODY_TOKENS:
        text = f"the body is about {tokens:,} tokens; keep it under {BODY_TOKENS:,} and link to the detail"
        yield Message("long-body", text, SKILL_MD, first_line)
    if match := _PLACEHOLDER.search(body):
        text = f"{match[0]} is delivered as written; the registry never fills it in"
        yield Message("placeholder", text, SKILL_MD, first_line + body.count("\n", 0, match.start()))


def _lint_flags(skill: SkillContent) -> Iterator[Message]:
    values = skill.frontmatter.values
    for key, value in values.items():
        flag = re.sub(r"(?<=[a-z])(?=[A-Z])|_", "-", key).lower().replace("invokable", "invocable")
        if flag not in _INVOCATION_FLAGS:
            continue
        if key != flag:
            yield _key_message(skill, key, "invocation-flag", f"agents ignore `{key}`; it is spelt `{flag}`")
        elif not isinstance(value, bool):
            yield _key_message(skill, key, "invocation-flag", f"`{key}` must be true or false, without quotes")
    if values.get("disable-model-invocation") is True and values.get("user-invocable") is False:
        text = "with `disable-model-invocation` on and `user-invocable` off, nobody can invoke the skill"
        yield _key_message(skill, "user-invocable", "invocation-flag", text)


def _lint_argument_hint(skill: SkillContent) -> Iterator[Message]:
    if isinstance(skill.frontmatter.values.get("argument-hint"), list | dict):
        text = 'YAML reads the brackets of `argument-hint` as a list, not as text; put it in quotes, as in "[folder]"'
        yield _key_message(skill, "argument-hint", "argument-hint", text)


def _lint_subagent(skill: SkillContent) -> Iterator[Message]:
    metadata = skill.frontmatter.values.get("metadata")
    if isinstance(metadata, dict) and "subagent" in metadata:
        name = metadata["subagent"]
        if not isinstance(name, str) or not re.fullmatch(r"[^\W\d][\w.:-]*", name):
            text = "`metadata.subagent` must be the name of one subagent, such as `researcher`"
            yield _key_message(skill, "metadata", "subagent", text)


def _lint_requires(skill: SkillContent) -> Iterator[Message]:
    try:
        parse_requires(skill.frontmatter)
    except NotRequirementsError as error:
        text = f"`metadata.requires` is ignored, since {error}; it names the skills that this one needs"
        yield _key_message(skill, "metadata", "requires", text)


def _lint_links(skill: SkillContent) -> Iterator[Message]:
    present = {"."}
    for file in skill.files:
        parts = file.path.split("/")
        present.update("/".join(parts[:depth]) for depth in range(1, len(parts) + 1))
    messages: dict[tuple[str, str], Message] = {}
    declared = tuple(f"../{need.name}/" for need in skill.requires)  # Sync puts these beside it.
    skill_folders = {posixpath.dirname(inner.file.path) for inner in skill.skills}
    for file in skill.files:
        if not file.path.endswith(".md") or file.size > MIB:
            continue
        top = next((str(folder) for folder in PurePosixPath(file.path).parents if str(folder) in skill_folders), "")
        for line, target in _link_targets(file.read().decode(errors="replace")):
            # Agents resolve a link both from the skill's folder and from the file that holds it.
            resolved = posixpath.normpath(posixpath.join(posixpath.dirname(file.path), target))
            if resolved in present or posixpath.normpath(posixpath.join(top, target)) in present:
                continue
            if f"{resolved}/".startswith(declared):
                continue
            problem = f"outside the {skill.kind}, and is not delivered" if resolved.startswith("..") else "missing"
            text = f"links to {target}, which is {problem}"
            messages.setdefault((file.path, target), Message("missing-file", text, file.path, line))
    yield from list(messages.values())[:MAX_LINK_WARNINGS]
    if len(messages) > MAX_LINK_WARNINGS:
        yield Message("missing-file", f"{len(messages) - MAX_LINK_WARNINGS} more links to missing files")


def _link_targets(text: str) -> Iterator[tuple[int, str]]:
    """Yield each relative link outside code, with its line. A Markdown parser would be too slow for a push."""
    if "](" not in text and "]:" not in text:
        return
    open_fence = ""
    for number, line in enumerate(text.split("\n"), 1):
        if ("`" in line or "~" in line) and (fence := _CODE_FENCE.match(line)):
            if not open_fence:
                open_fence = fence[1]
            elif fence[1].startswith(open_fence) and not line[fence.end() :].strip():
                open_fence = ""
        elif not open_fence and ("](" in line or "]:" in line):
            for match in _LINK.finditer(_CODE_SPAN.sub("", line)):
                target = match[1] or match[2] or match[3]
                if not _NOT_A_FILE.match(target):
                    yield number, compose_unicode(unquote(re.split("[#?]", target)[0]))
