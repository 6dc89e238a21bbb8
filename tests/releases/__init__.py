"""What each release stored and offered, in a folder of its name. A later release adds a folder, and edits none.

`python -m tests.releases.make` writes one. Its key, password and tokens are test values that open nothing else.
"""

import hashlib
import json
import lzma
import shutil
import tarfile
import urllib.request
from pathlib import Path

FOLDER = Path(__file__).parent
DATABASE, BACKUP, SYNCED = "skillnote.sqlite3.xz", "site.backup", "synced.tar.xz"
PROJECT_FILES = (".skillnote.json", ".skillnote.lock")


class Release:
    def __init__(self, folder):
        self.folder, self.name, self.backup = folder, folder.name, folder / BACKUP

    def read(self, name):
        return json.loads((self.folder / f"{name}.json").read_text())

    def unpack_database(self, data_folder):
        data_folder.mkdir(mode=0o700, parents=True)
        (data_folder / "skillnote.sqlite3").write_bytes(lzma.decompress((self.folder / DATABASE).read_bytes()))

    def unpack_project(self, folder, is_synced):
        """As git would check it out, or also with the skills' folders and the client's state."""
        folder.mkdir()
        for name in PROJECT_FILES:
            shutil.copy(self.folder / name, folder)
        if is_synced:
            with tarfile.open(self.folder / SYNCED) as archive:
                archive.extractall(folder, filter="data")
        return folder


def checksum_of(site, token, path):
    return hashlib.sha256(_download(site, token, path)).hexdigest()


def git_head(site, token):
    advertised = _download(site, token, "/git/team.git/info/refs?service=git-upload-pack")
    return advertised.partition(b" HEAD")[0][-40:].decode()


def _download(site, token, path):
    request = urllib.request.Request(site.url + path, headers={"Authorization": f"Bearer {token}"})
    with urllib.request.urlopen(request, timeout=120) as response:
        return response.read()


RELEASES = [Release(path.parent) for path in sorted(FOLDER.glob(f"*/{BACKUP}"))]
