"""`connect` and `disconnect`: one plugin for each agent, installed by that agent's own commands."""
