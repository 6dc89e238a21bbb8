"""How a plugin, or a hook, starts this same client."""

from __future__ import annotations

import os
import sys
from pathlib import Path

from skillnote.client.files import config_folder
from skillnote.client.version import client_location

# Isolated, since it starts inside projects, whose files and settings must not decide what it imports.
PYTHON = (sys.executable, "-I", "-S")


def launcher_source() -> str:
    return (
        f"import sys\nsys.path.append({str(client_location())!a})\n"
        "from skillnote.client.main import main\nsys.exit(main())\n"
    )


def launcher_path() -> Path:
    """Outside every plugin, so that an update of the client is no change to hooks that a user has approved."""
    return config_folder() / "run.py"


def launcher_command() -> str:
    """For a shell."""
    import shlex

    words = (*PYTHON, str(launcher_path()))
    if os.name == "nt":  # As both cmd and Git's bash take it.
        return " ".join(f'"{Path(word).as_posix()}"' if os.path.isabs(word) else word for word in words)
    return shlex.join(words)


def command_for_models() -> str:
    import shutil

    return "skillnote" if shutil.which("skillnote") else launcher_command()
