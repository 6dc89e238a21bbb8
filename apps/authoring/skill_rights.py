"""What a change lets a skill or a plugin do on a developer's machine that it could not do before."""

import json
import posixpath
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from apps.authoring.plugin_changes import UNREADABLE, plugin_changes
from apps.authoring.plugin_parts import InstructionsReader, encodable, tools_in
from apps.versioning.diff import FileDiff, compare
from skillnote.format.instructions import Instructions
from skillnote.format.paths import SKILL_MD, is_skill_md
from skillnote.format.plugins import has_manifest
from skillnote.format.tree import File


class SkillRight(NamedTuple):
    what: str
    detail: str


def new_rights(diffs: Sequence[FileDiff]) -> list[SkillRight]:
    """Return the rights that SKILL.md gains, and the limits that it loses."""
    return [right for diff in diffs if diff.path == SKILL_MD for right in _gained_rights(diff, InstructionsReader())]


def new_rights_in_folder(old: Sequence[File], new: Sequence[File]) -> list[SkillRight]:
    """Return `new_rights`, and what an agent would find elsewhere in the folder: plugin parts and nested skills.

    Claude Code loads any folder with a manifest as a plugin, so it makes no difference which kind the revision is.
    """
    diffs, reader = compare(old, new), InstructionsReader()
    was_plugin, is_plugin = (has_manifest(file.path for file in files) for files in (old, new))
    # Adding a manifest also activates files that have not changed.
    activated = compare([], new) if is_plugin and not was_plugin else diffs
    of_parts = [SkillRight(*effect) for effect in plugin_changes(old, new, diffs, reader)]
    return _grouped([*new_rights(diffs), *of_parts, *_nested_skills(activated, is_plugin, reader)])


def rights_of_skills(files: Sequence[File]) -> list[SkillRight]:
    """Return all the rights that the skills in a folder ask for, each with its file."""
    reader = InstructionsReader()
    skills = [file for file in files if is_skill_md(posixpath.basename(file.path))]
    return _grouped([right for diff in compare([], skills) for right in _rights_with_path(diff, reader)])


def _grouped(rights: Sequence[SkillRight]) -> list[SkillRight]:
    """Drop repeats, and bring rights of one sort together."""
    details: dict[str, dict[str, None]] = defaultdict(dict)
    for what, detail in rights:
        details[what][encodable(detail)] = None
    return [SkillRight(what, detail) for what, group in details.items() for detail in group]


def _nested_skills(diffs: Sequence[FileDiff], is_plugin: bool, reader: InstructionsReader) -> Iterator[SkillRight]:
    nested = [diff for diff in diffs if diff.new and "/" in diff.path and is_skill_md(posixpath.basename(diff.path))]
    for diff in nested:
        if not (is_plugin and diff.old):  # To edit one of its skills is an ordinary change to a plugin.
            yield SkillRight("Will be offered as a skill of its own", diff.path)
    for diff in nested:
        yield from _rights_with_path(diff, reader)


def _rights_with_path(diff: FileDiff, reader: InstructionsReader) -> list[SkillRight]:
    return [SkillRight(what, f"{detail} (in {diff.path})") for what, detail in _gained_rights(diff, reader)]


def _gained_rights(diff: FileDiff, reader: InstructionsReader) -> list[SkillRight]:
    old, new = (reader.read(file) if file else Instructions.from_body("") for file in (diff.old, diff.new))
    old_rights, new_limits = set(_rights(old)), set(_limits(new))
    gained = [SkillRight(UNREADABLE, new.fault)] if new.fault else []
    gained += [right for right in _rights(new) if right not in old_rights]
    return list(dict.fromkeys(gained + [limit for limit in _limits(old) if limit not in new_limits]))


def _rights(instructions: Instructions) -> Iterator[SkillRight]:
    values = instructions.frontmatter.values
    for key in ("allowed-tools", "tools"):
        yield from (SkillRight("Uses without asking", tool) for tool in tools_in(values.get(key)))
    if hooks := values.get("hooks"):
        for event, entries in hooks.items() if isinstance(hooks, dict) else [("any event", hooks)]:
            for entry in entries if isinstance(entries, list) else [entries]:
                yield SkillRight("Runs a hook", f"{event}: {json.dumps(entry, ensure_ascii=False)}")
    yield from (SkillRight("Runs when it is loaded", command) for command in instructions.commands())


def _limits(instructions: Instructions) -> Iterator[SkillRight]:
    """Yield each limit as the right that the skill would have without it."""
    values = instructions.frontmatter.values
    yield from (SkillRight("No longer forbids", tool) for tool in tools_in(values.get("disallowed-tools")))
    if values.get("disable-model-invocation") in (True, "true"):
        yield SkillRight("An agent may now start it unasked", "disable-model-invocation")
