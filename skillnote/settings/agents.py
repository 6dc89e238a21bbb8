"""MCP, and the OAuth flows that give agents their tokens."""
