"""Builds the client as a zipapp from this installation's own code, and the scripts that install it."""

import hashlib
import io
import re
import zipfile
from functools import cache
from pathlib import Path

from django.conf import settings

import skillnote
from apps.core.errors import Invalid
from skillnote.client.launcher import VERSION_FILE

_FORMAT_MODULES = (
    "archive",
    "budget",
    "errors",
    "find",
    "ignored",
    "left_behind",
    "limits",
    "manifest",
    "parts",
    "paths",
    "plugins",
    "portable",
    "repository",
    "stop_words",
    "tree",
)
_SHIPPED = (".py", ".md", ".js")
_ADDRESS = re.compile(r"https?://[\w.:\[\]/~%-]+", re.ASCII)
# It must parse on any Python, to say that this one is too old.
_MAIN = """import sys

if sys.version_info < (3, 9):
    sys.exit("skillnote needs Python 3.9 or later")

from skillnote.client.main import main

sys.exit(main())
"""


@cache
def zipapp() -> bytes:
    """Return the same bytes on every process and host of this version, so that one checksum fits them all."""
    package = Path(skillnote.__file__).parent
    sources = [package / "__init__.py", *(package / "format" / f"{name}.py" for name in ("__init__", *_FORMAT_MODULES))]
    sources += [path for path in (package / "client").rglob("*") if path.suffix in _SHIPPED]
    files = {path.relative_to(package.parent).as_posix(): path.read_bytes() for path in sources}
    files |= {"__main__.py": _MAIN.encode(), f"skillnote/client/{VERSION_FILE}": settings.VERSION.encode()}
    content = io.BytesIO()
    content.write(b"#!/usr/bin/env python3\n")
    with zipfile.ZipFile(content, "w") as archive:
        for path in sorted(files):
            entry = zipfile.ZipInfo(path)
            entry.external_attr = 0o644 << 16
            archive.writestr(entry, files[path])
    return content.getvalue()


@cache
def checksum() -> str:
    return hashlib.sha256(zipapp()).hexdigest()


def installer(kind: str, address: str) -> str:
    """Return the `sh` or `ps1` script. It includes the checksum, so it installs only this exact zipapp."""
    if not _ADDRESS.fullmatch(address):
        raise Invalid("This server's address has characters that a script cannot hold. Set SKILLNOTE_URL.")
    script = (Path(__file__).parent / "installers" / f"install.{kind}").read_text()
    return script.replace("@ADDRESS@", address).replace("@CHECKSUM@", checksum())
