"""Search and feedback."""
