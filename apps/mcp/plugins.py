"""What MCP tells a model about a plugin. It can carry a plugin's skills and files, but not install its other parts."""

from collections.abc import Sequence

from apps.mcp.skills import is_model_invocable
from apps.publishing.served import ServedSkill
from skillnote.format.parts import find_parts, summarize_parts
from skillnote.format.tree import File


def describe_plugin(plugin: ServedSkill, files: Sequence[File]) -> str:
    """Return what stands in place of instructions when a plugin is loaded by its own name."""
    lines = [
        f"- {skill.name}: {' '.join(skill.description.split())}"
        for skill in plugin.members
        if is_model_invocable(skill.text)
    ]
    if lines:
        skills = "\n".join(["This is a plugin. Call load_skill with the name of one of its skills:", *lines])
    else:
        skills = "This is a plugin, with no skill that a model may load."
    return "\n\n".join(filter(None, [plugin.description, skills, _missing_parts(plugin, files)]))


def note_on_plugin(skill: ServedSkill, files: Sequence[File]) -> str:
    """Return what follows the instructions of a plugin's skill."""
    plugin = skill.skill.name
    where = (
        f"This skill is {skill.path} in the plugin {plugin}. read_skill_resource also reads the rest of the plugin, "
        "by a path that starts with ../ or ${CLAUDE_PLUGIN_ROOT}/."
    )
    return " ".join(filter(None, [where, _missing_parts(skill, files)]))


def _missing_parts(skill: ServedSkill, files: Sequence[File]) -> str:
    if not (parts := summarize_parts(find_parts(files))):
        return ""
    return (
        f"MCP cannot carry the plugin's other parts ({parts}), so they are not active unless it is installed on this "
        f"machine. The user can install it with `skillnote add {skill.skill.name}`."
    )
