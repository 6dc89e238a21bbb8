"""The agent side. It uses the standard library only, and runs on Python 3.9 and later."""
