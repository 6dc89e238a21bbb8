"""People with credentials, who reach the server over HTTP as its users do."""

import io
import json
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from threading import Barrier

from django.apps import apps
from django.db import connections
from django.test import Client

from apps.accounts.actions import create_token, create_user
from apps.accounts.credentials import actor_for_user
from apps.core.actor import OPERATOR, Scope
from tests.samples import make_zip

PASSWORD = "correct horse battery"
DESCRIPTION = "Takes notes. Use when asked."


class Caller:
    def __init__(self, secret=None, client=None):
        self.secret = secret
        if client:
            self._client = client

    @cached_property
    def _client(self):
        return Client(headers={"Authorization": f"Bearer {self.secret}"} if self.secret else {})

    def __getstate__(self):
        """A copy starts with clients of its own."""
        return {name: value for name, value in vars(self).items() if name not in ("_client", "browser")}

    def request(self, method, path, body=None, **headers):
        """`body` goes as JSON, unless it is bytes already."""
        content = body if isinstance(body, bytes) else b"" if body is None else json.dumps(body)
        return self._client.generic(method, path, content, "application/json", headers=headers)

    def get(self, path, **headers):
        return self.request("GET", path, **headers)

    def post(self, path, body=None, **headers):
        return self.request("POST", path, body, **headers)

    def put(self, path, body=None):
        return self.request("PUT", path, body)

    def patch(self, path, body=None, **headers):
        return self.request("PATCH", path, body, **headers)

    def delete(self, path):
        return self.request("DELETE", path)

    def form(self, path, fields=None, **options):
        return self._client.post(path, fields or {}, **options)

    def push(self, files, collection="team", filename="skills.zip", **fields):
        upload = io.BytesIO(files if isinstance(files, bytes) else make_zip(files))
        upload.name = filename
        return self.form("/v1/push", {"collection": collection, "files": upload, **fields})

    def create(self, name="notes", body="First.\n", collections=("team",), **fields):
        skill = {"name": name, "slug": name, "description": DESCRIPTION, "content_md": body}
        return self.post("/v1/skills", {**skill, "collections": list(collections), **fields})

    def edit(self, body, name="notes", **fields):
        return self.patch(f"/v1/skills/{name}", {"content_md": body, **fields})

    def approve(self, change):
        return self.post(f"/v1/changes/{change['id']}/approve", {"digest": change["digest"]})

    def body_of(self, name="notes"):
        return ok(self.get(f"/v1/skills/{name}"))["content_md"]

    def synced(self, collections=""):
        """Version numbers by name, as an agent would be told."""
        return {
            skill["name"]: skill["version"] for skill in ok(self.get(f"/v1/sync?collections={collections}"))["skills"]
        }


class Person(Caller):
    """Calls with a token that has every scope. `token` and `browser` give other credentials."""

    def __init__(self, name, **options):
        password = None if options.get("is_service") else PASSWORD
        self.user = create_user(actor=OPERATOR, username=name, password=password, **options)
        self.name = name
        self.actor = actor_for_user(self.user)
        super().__init__(self.token(*Scope).secret)

    def token(self, *scopes, **options):
        return Caller(create_token(actor=OPERATOR, username=self.name, scopes=scopes, **options)[1])

    @cached_property
    def browser(self):
        client = Client()
        client.force_login(self.user)
        return Caller(client=client)


class Team:
    """The collection `team`, which asks for one approval, with a person in each role."""

    def __init__(self):
        self.admin = Person("admin", is_admin=True)
        self.owner, self.reviewer, self.editor, self.reader, self.outsider = map(
            Person, ("owner", "reviewer", "editor", "reader", "outsider")
        )
        self.add_collection("team")

    def add_collection(self, name, /, **settings):
        ok(self.owner.post("/v1/collections", {"name": name}), 201)
        for person in (self.reviewer, self.editor, self.reader):
            self.grant(person, person.name, name)
        if settings:
            self.set_policy(name, **settings)

    def grant(self, person, role, collection="team"):
        ok(self.admin.put(f"/v1/collections/{collection}/members/{person.name}", {"role": role}))

    def set_policy(self, collection="team", **settings):
        ok(self.admin.put(f"/v1/collections/{collection}", settings))

    def publish(self, name="notes", *bodies, collection="team"):
        """Take a skill through review, once for each body."""
        first, *later = bodies or ["First.\n"]
        ok(self.reviewer.approve(proposed(self.editor.create(name, first, [collection]))))
        for body in later:
            ok(self.reviewer.approve(proposed(self.editor.edit(body, name))))

    def publish_plugin(self, files, collection="team"):
        """Take a plugin through review. `tests.samples.plugin_files` gives the files of one."""
        [result] = ok(self.editor.push(files, collection, plugins=True))["results"]
        return ok(self.reviewer.approve(result["change"]))


def content_of(response):
    if response.streaming and not hasattr(response, "streamed"):
        response.streamed = b"".join(response.streaming_content)
    return response.streamed if response.streaming else response.content


def ok(response, status=200):
    assert response.status_code == status, content_of(response)
    return response.json() if "json" in response.get("Content-Type", "") else response


def proposed(response):
    return ok(response, 202)["change"]


def refusal(response):
    assert response.status_code >= 400, content_of(response)
    return response.status_code, response.json()["error"]["code"]


def stored_rows():
    return {
        model._meta.label: model.objects.count() for model in apps.get_models() if model.__module__.startswith("apps.")
    }


def at_once(calls):
    """The results of `calls`, each made in its own thread and released together."""
    barrier = Barrier(len(calls))

    def run(call):
        barrier.wait()
        try:
            return call()
        finally:
            connections.close_all()

    with ThreadPoolExecutor(len(calls)) as pool:
        return list(pool.map(run, calls))
