"""Eval suites, the model client and the runner. No Django, so that `skillnote eval` needs no server."""
