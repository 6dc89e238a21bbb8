"""What the tests of other tools' clients share: a site's people, and those clients' commands."""

import base64
import subprocess
from urllib.parse import urlsplit

from tests.samples import skill_md
from tests.system.tools import client_environment

EVERY_SCOPE = "read,feedback,write,review,admin"
SCRIPT = b"#!/bin/sh\r\necho \xff\n"


class Registry:
    """A site with an admin who writes and approves, and a reader, `dana`, with a `read` token."""

    def __init__(self, site):
        self.site = site
        self.admin = site.add_user("admin", EVERY_SCOPE, "--admin")
        self.token = site.add_user("dana", "read")

    def call(self, method, path, body=None, status=200):
        answered, reply = self.site.call(self.admin, method, path, body)
        assert answered == status, reply
        return reply

    def add_collection(self, name):
        self.call("POST", "/v1/collections", {"name": name, "allow_self_approval": True}, 201)
        self.call("PUT", f"/v1/collections/{name}/members/dana", {"role": "reader"})

    def propose(self, collection, name, body, **options):
        files = {
            "SKILL.md": {"content": skill_md(name, body, **options)},
            "scripts/run": {"content_base64": base64.b64encode(SCRIPT).decode(), "executable": True},
        }
        if self.site.call(self.admin, "GET", f"/v1/skills/{name}")[0] == 200:
            return self.call("PATCH", f"/v1/skills/{name}", {"files": files}, 202)["change"]
        return self.call("POST", "/v1/skills", {"files": files, "collections": [collection]}, 202)["change"]

    def approve(self, change):
        self.call("POST", f"/v1/changes/{change['id']}/approve", {"digest": change["digest"]})

    def publish(self, collection, name, body, **options):
        self.approve(self.propose(collection, name, body, **options))

    def withdraw(self, name, **fields):
        self.call("POST", f"/v1/skills/{name}/withdraw", {"reason": "Bad.", **fields})

    def repository(self, collection, site=None):
        return f"http://token:{self.token}@{urlsplit((site or self.site).url).netloc}/git/{collection}.git"


class Machine:
    """A developer's home and project, where clients run with nothing inherited, and know of no server but `site`."""

    def __init__(self, folder, site):
        self._site = site
        self.home, self.project = folder / "home", folder / "project"
        self.project.mkdir(parents=True)

    def attempt(self, *command, **environment):
        return subprocess.run(
            [str(word) for word in command],
            env=client_environment(self.home, ANTHROPIC_BASE_URL=self._site.url) | environment,
            cwd=self.project,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=300,
        )

    def run(self, *command, **environment):
        ran = self.attempt(*command, **environment)
        assert ran.returncode == 0, f"{command}\n{ran.stdout}\n{ran.stderr}"
        return ran.stdout.strip()
