"""The arguments and help of the client's commands. Each command imports what it needs only when it runs."""
