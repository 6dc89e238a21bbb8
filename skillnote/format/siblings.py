"""Notice that a skill points into a skill beside it, which is not delivered with it unless it is declared."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Set

from skillnote.format.errors import Message
from skillnote.format.limits import MIB
from skillnote.format.paths import is_skill_md, repair_name
from skillnote.format.skill import SkillContent

MAX_NOTICES = 10

_PATH = re.compile(r"(?:(?<=\}/)|(?<![\w./-]))(?:\./)?(?:\.\./){1,16}\w[\w./-]{0,300}")
_FROM_PLUGIN_ROOT = re.compile(r"PLUGIN_ROOT\}?/skills/(?P<name>[\w-]{1,64})")
_QUALIFIED_NAME = re.compile(r"(?<![\w.:@-])(?P<plugin>[a-z][a-z0-9-]{0,63}):(?P<name>[a-z0-9-]{1,64})(?![\w:/-]|\.\w)")
_CLUE = re.compile(r"\.\./|PLUGIN_ROOT|:[a-z0-9]")


class Siblings:
    """The skills of one source, by the folder that holds them."""

    def __init__(self, paths: Iterable[str]) -> None:
        self._by_parent: dict[tuple[str, ...], set[str]] = defaultdict(set)
        for path in paths:
            *parent, name = _split(path)
            self._by_parent[tuple(parent)].add(name)

    def notices(self, skill: SkillContent, path: str, plugin_name: str = "") -> list[Message]:
        """Return a message for the first mention of each sibling that the skill at `path` does not declare."""
        if skill.manifest:
            return []
        *parent, own_folder = _split(path)
        siblings, above = self._by_parent.get(tuple(parent), set()), {plugin_name, *parent}
        settled = {skill.name, repair_name(own_folder), "", *(need.name for need in skill.requires)}
        messages = []
        for file_path, number, line in _lines_with_clues(skill):
            mentions = (*_paths_into(line, file_path, siblings), *_names_of(line, siblings, above))
            for written, folder, plugin in mentions:
                name = repair_name(folder)
                if name in settled or (plugin and plugin != skill.name and plugin in settled):
                    continue
                settled.add(name)
                text = f"{written[:100]} points to the skill {name}, which is not delivered with this one"
                advice = f"add {name} to `metadata.requires`, or take their plugin whole (--plugins)"
                messages.append(Message("sibling", f"{text}; {advice}", file_path, number))
        return messages[:MAX_NOTICES]


def _split(path: str) -> list[str]:
    """A colon follows the name of a plugin that a marketplace keeps elsewhere."""
    return re.split(r"[/\\:]", path)


def _lines_with_clues(skill: SkillContent) -> Iterator[tuple[str, int, str]]:
    for file in skill.files:
        if file.path.endswith(".md") and file.size <= MIB:
            lines = enumerate(file.read().decode(errors="replace").split("\n"), 1)
            yield from ((file.path, number, line) for number, line in lines if _CLUE.search(line))


def _paths_into(line: str, file_path: str, siblings: Set[str]) -> Iterator[tuple[str, str, str]]:
    """Yield each path that leads into a sibling, with that sibling's folder."""
    for match in _PATH.finditer(line):
        written = match[0].rstrip(".")
        up, folder, *rest = [*posixpath.normpath(posixpath.join(posixpath.dirname(file_path), written)).split("/"), ""]
        if up == ".." and folder != ".." and (folder in siblings or is_skill_md(rest[0])):
            yield written, folder, ""
    for match in _FROM_PLUGIN_ROOT.finditer(line):
        yield f"skills/{match['name']}", match["name"], ""


def _names_of(line: str, siblings: Set[str], above: Set[str]) -> Iterator[tuple[str, str, str]]:
    """Yield each `plugin:sibling`, with its two parts. A task such as `db:migrate` looks alike, so more is needed."""
    speaks_of_skills = "skill" in line.lower()
    for match in _QUALIFIED_NAME.finditer(line):
        is_typed = line.endswith(("/", "$"), 0, match.start())
        if match["name"] in siblings and (match["plugin"] in above or is_typed or speaks_of_skills):
            yield match[0], match["name"], match["plugin"]
