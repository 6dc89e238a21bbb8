"""Which client this is, and where it runs from."""

from __future__ import annotations

from pathlib import Path

VERSION_FILE = "version.txt"  # Only the zipapp has one.


def client_location() -> Path:
    """What to put on Python's path to import the client: the zipapp, or the folder that holds the package."""
    return Path(__file__).absolute().parents[2]


def client_version() -> str:
    import pkgutil

    if client_location().is_file():
        return (pkgutil.get_data("skillnote.client", VERSION_FILE) or b"").decode()
    from importlib.metadata import PackageNotFoundError, version

    try:
        return version("skillnote")
    except PackageNotFoundError:
        return ""
