"""Which client this is, and where it runs from."""

from __future__ import annotations

import os
from pathlib import Path

VERSION_FILE = "version.txt"  # Only the zipapp has one.
ORIGIN_FILE = "unpacked-from.txt"  # Only an unpacked copy of it has one.


def client_location() -> Path:
    """What to put on Python's path to import the client: the zipapp, or the folder that holds the package."""
    location = Path(__file__).absolute().parents[2]
    origin = location / ORIGIN_FILE
    return Path(os.fsdecode(origin.read_bytes())) if origin.is_file() else location


def client_version() -> str:
    import pkgutil

    if client_location().is_file():
        return (pkgutil.get_data("skillnote.client", VERSION_FILE) or b"").decode()
    from importlib.metadata import PackageNotFoundError, version

    try:
        return version("skillnote")
    except PackageNotFoundError:
        return ""
