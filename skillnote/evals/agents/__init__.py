"""Makes an eval's attempts in a real agent, on the caller's machine. The server never imports this package."""
