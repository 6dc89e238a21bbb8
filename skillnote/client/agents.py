"""Where each agent looks for a project's skills."""

AGENT_FOLDERS = {
    "claude-code": ".claude/skills",
    "codex": ".agents/skills",
}
DEFAULT_AGENT = "claude-code"
