"""A machine with nothing of ours on it, which gets the client from a site as a user does."""

import json
import subprocess

from tests.samples import write_tree
from tests.system.tools import client_environment
from tests.system.waiting import PATIENCE


class Laptop:
    def __init__(self, site, folder, **settings):
        self.home, self.project = folder / "Zoë O'Neil", write_tree(folder / "a project's é", {"README": ""})
        self.environment = client_environment(self.home, SKILLNOTE_HOOK_SECONDS=str(PATIENCE // 2), **settings)
        self.environment["PATH"] = f"{self.home}/.local/bin:{self.environment['PATH']}"
        self.run("git", "init")
        self.run("sh", "-c", f"curl -fsSL {site.url}/client/install.sh | sh")

    def run(self, *command, given=""):
        ran = subprocess.run(
            command, env=self.environment, cwd=self.project, input=given, capture_output=True, text=True, timeout=600
        )
        assert ran.returncode == 0, f"{command}: {ran.stdout}{ran.stderr}"
        return ran.stdout

    def json(self, *command):
        return json.loads(self.run(*command, "--json"))

    def start(self, *command, **options):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        return subprocess.Popen(command, env=self.environment, cwd=self.project, text=True, **{**pipes, **options})
