"""What a plugin from the registry needs on a machine, beyond the folder that the installer writes.

The installer puts a plugin whole in each agent's plugin folder, as it puts a skill in a skills folder. `adapting` then
derives the rest from those folders: Codex's own installation, and stand-ins for agents that cannot load the plugin.
SkillNote's own plugin, which holds the hooks, is in `skillnote.client.plugins`.
"""
