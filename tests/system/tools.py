"""The programs that `tests/tools/install` puts in place."""

import os
from pathlib import Path

TOOLS = Path(os.environ.get("SKILLNOTE_TEST_TOOLS") or Path(__file__).parents[2] / ".tools/clients")


def client_environment(home, **more):
    """Nothing inherited, a home of its own, and no telemetry: an agent client reaches only the test's servers."""
    assert (TOOLS / "installed.json").exists(), "run tests/tools/install first"
    home.mkdir(parents=True, exist_ok=True)
    return {
        "PATH": f"{TOOLS}/bin:{TOOLS}/node_modules/.bin:/usr/bin:/bin",
        "HOME": str(home),
        "LANG": "C.UTF-8",
        "GIT_CONFIG_NOSYSTEM": "1",
        "GIT_TERMINAL_PROMPT": "0",
        "DISABLE_TELEMETRY": "1",
        "DO_NOT_TRACK": "1",
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        **more,
    }
