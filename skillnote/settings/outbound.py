"""What the server may fetch, and call."""
