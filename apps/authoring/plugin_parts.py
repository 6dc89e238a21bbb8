"""Says in words what each part of a plugin runs, and when."""

import json
import posixpath
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from django.conf import settings

from skillnote.format.budget import Budget, OverBudget
from skillnote.format.frontmatter import Value
from skillnote.format.instructions import Instructions, read_instructions
from skillnote.format.parts import Part, find_parts
from skillnote.format.plugins import PLACES, PROGRAM_EFFECT, PartKind
from skillnote.format.scan.scanner import strings_in
from skillnote.format.tree import File

# Spaces and commas separate tools, except inside brackets, as in Bash(git add:*).
_TOOL = re.compile(r"(?:[^\s,(]|\([^)]*\)?)+")
_QUOTED = re.compile(r""""([^"]*)"|'([^']*)'""")
_SHELL_WORD = re.compile(r"""[^\s"'`;|&<>()=,]+""")
_READING_SECONDS = 2.0  # For all the Markdown of one plugin. Real ones need a few hundredths of this.
# The keys that say what a part does, each with the words that lead to its value.
_ACTIONS = {
    "command": "runs",
    "commandWindows": "on Windows runs",
    "bash": "runs",
    "powershell": "in PowerShell runs",
    "module": "runs the module",
    "bundle": "unpacks and runs",
    "url": "connects to",
    "prompt": "asks a model",
    "tool": "calls the MCP tool",
    "value": "is set to",
}
_IMPLIED_TYPES = ("command", "prompt", "stdio", "http")
_FILE_EFFECTS = {
    PartKind.PROGRAM: PROGRAM_EFFECT,
    PartKind.WORKFLOW: PLACES[PartKind.WORKFLOW].effect,
    PartKind.OUTPUT_STYLE: PLACES[PartKind.OUTPUT_STYLE].effect,
}
_SUBAGENT_OPTIONS = ("disallowedTools", "permissionMode", "mcpServers", "hooks", "skills", "memory", "background")


@dataclass(frozen=True)
class DescribedPart:
    part: Part
    subject: str  # Such as "PreToolUse for Bash", or "agents/checker.md".
    effect: str  # Such as "runs ./check.sh". It is empty for a subagent that has all tools and no other option.
    has_all_tools: bool = False

    @property
    def noun(self) -> str:
        return f"{self.part.kind.value} with all tools" if self.has_all_tools else self.part.kind.value

    @property
    def text(self) -> str:
        return f"{self.subject}: {self.effect}" if self.effect else self.subject


class InstructionsReader:
    """Reads the Markdown files for one page. Once its time is spent, the rest are reported as not read."""

    def __init__(self) -> None:
        self._budget = Budget(_READING_SECONDS)

    def read(self, file: File) -> Instructions:
        try:
            self._budget.check()
        except OverBudget:
            return Instructions.from_body("", "the folder has too much to read at once")
        return read_instructions(file, settings.LIMITS)


def describe_parts(files: Sequence[File]) -> list[DescribedPart]:
    """Return each part once, even if several manifests declare it."""
    reader = InstructionsReader()
    described = (describe_part(part, reader) for part in find_parts(files))
    return list({(item.noun, item.text): item for item in described}.values())


def describe_part(part: Part, reader: InstructionsReader) -> DescribedPart:
    if part.kind is PartKind.UNREAD:
        return DescribedPart(part, part.path, part.values["cause"])
    if part.kind in _FILE_EFFECTS:
        return DescribedPart(part, part.path, _FILE_EFFECTS[part.kind])
    if part.kind is PartKind.SUBAGENT:
        return _describe_subagent(part, reader.read(part.markdown))
    if part.kind is PartKind.COMMAND:
        return _describe_command(part, reader.read(part.markdown))
    values = dict(part.values)
    matcher = values.pop("matcher", None)
    return DescribedPart(part, f"{part.name} for {_shown(matcher)}" if matcher else part.name, _effect(values))


def _effect(values: dict[str, Any]) -> str:
    """Put what it does first. Every other key follows, since one such as `env` can change what runs."""
    arguments = values.get("args")
    is_argument_list = isinstance(arguments, list) and all(isinstance(argument, str) for argument in arguments)
    if isinstance(values.get("command"), str) and is_argument_list:
        values["command"] = f"{values['command']} {shlex.join(values.pop('args'))}".rstrip()
    actions = [f"{words} {_shown(values.pop(key))}" for key, words in _ACTIONS.items() if key in values]
    if len(actions) == 1 and values.get("type") in _IMPLIED_TYPES:
        del values["type"]
    return "; ".join([*actions, *_options(values)])


def _describe_subagent(part: Part, instructions: Instructions) -> DescribedPart:
    values = instructions.frontmatter.values
    tools = tools_in(values.get("tools"))
    has_all_tools = "*" in tools or not (tools or values.get("tools") == [])
    effects = [] if has_all_tools else [f"may use {', '.join(tools) or 'no tools'}"]
    if instructions.fault:
        effects.append(f"it cannot be read ({instructions.fault})")
    elif instructions.was_repaired and not has_all_tools:
        effects.append("its frontmatter is not valid as written, so an agent may give it all tools")
    effects += _options({key: values[key] for key in _SUBAGENT_OPTIONS if key in values})
    return DescribedPart(part, part.path, "; ".join(effects), has_all_tools)


def _describe_command(part: Part, instructions: Instructions) -> DescribedPart:
    values = instructions.frontmatter.values
    effects = [f"it cannot be read ({instructions.fault})"] if instructions.fault else []
    if tools := tools_in([values.get("allowed-tools"), part.values.get("allowedTools")]):
        effects.append(f"uses {', '.join(tools)} without asking")
    effects += (f"runs {command}" for command in instructions.commands())
    if values.get("hooks"):
        effects += _options({"hooks": values["hooks"]})
    return DescribedPart(part, f"/{part.name} ({part.path})", "; ".join(effects))


def _options(values: Mapping[str, Any]) -> list[str]:
    return [f"{key} is {_shown(value)}" for key, value in values.items()]


def _shown(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def encodable(text: str) -> str:
    """JSON can hold half a character, which no page can."""
    return text.encode(errors="backslashreplace").decode()


def tools_in(value: Value) -> list[str]:
    return [tool for text in strings_in(value) for tool in _TOOL.findall(text)]


def named_paths(part: Part) -> set[str]:
    """Return the paths in a plugin, in lower case, that the part's command and options may mean.

    A script is written in many ways, as in `"${CLAUDE_PLUGIN_ROOT}"/run.sh`, so each ending of each word counts.
    """
    words: set[str] = set()
    for text in strings_in(part.values):
        text = text.replace("\\", "/").casefold()
        words.update([text], _SHELL_WORD.findall(text), *_QUOTED.findall(text))
    return {ending for word in words for ending in _endings(posixpath.normpath(word))}


def _endings(path: str) -> Iterator[str]:
    names = path.rsplit("/", settings.LIMITS.path_depth)
    return ("/".join(names[start:]) for start in range(len(names)))
