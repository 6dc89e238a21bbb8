"""The `/v1` routes. A view parses its input, calls an action or a selector, and presents the result."""
