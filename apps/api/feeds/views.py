"""A collection in the formats that other tools fetch: a discovery index, a marketplace and a git repository."""

import hashlib
import json
import zlib
from typing import IO, Any

from django.http import FileResponse, HttpResponse, HttpResponseBase
from django.urls import reverse
from django.utils.cache import get_conditional_response
from rest_framework.request import Request
from rest_framework.response import Response

from apps.api.authentication import token_prefix
from apps.api.endpoint import Endpoint
from apps.api.feeds import upload_pack
from apps.api.feeds.upload_pack import SERVICE
from apps.api.files import archive_response
from apps.core.errors import Forbidden, Refusal, TooLarge
from apps.core.tempfiles import SharedDownload
from apps.packaging import layout
from apps.packaging.feeds import build_listing, get_feed, get_feed_skill, update_git_history
from apps.publishing.pins import announce_delivery
from apps.versioning.storage import revision_files
from skillnote.format.limits import MIB

INDEX_SCHEMA = "https://schemas.agentskills.io/discovery/0.2.0/schema.json"
_DESCRIPTION_UNITS = 1024
MARKETPLACE_SCHEMA = "https://anthropic.com/claude-code/marketplace.schema.json"
_MAX_REQUEST_BYTES = MIB
_GZIP_ONLY = 16 + zlib.MAX_WBITS


class FeedEndpoint(Endpoint):
    schema = None  # Other tools define these formats, so the OpenAPI document leaves them out.

    def with_path_token(self, path: str) -> str:
        """Prefix `path` with the token from this request's path, since such a client has no other way to send one."""
        return token_prefix(self.request) + path

    def json_response(self, content: dict[str, Any]) -> HttpResponseBase:
        """Return the content with an ETag, or 304 if the client has it already."""
        body = json.dumps(content, separators=(",", ":")).encode()
        etag = f'"{hashlib.sha256(body).hexdigest()[:32]}"'
        headers = {"ETag": etag, "Cache-Control": "private, no-cache"}
        full_response = HttpResponse(body, content_type="application/json", headers=headers)
        return get_conditional_response(self.request, etag, response=full_response) or full_response

    def handle_exception(self, exc: Exception) -> Response:
        response = super().handle_exception(exc)
        if response.status_code == 401:
            # git sends a password only after a Basic challenge.
            response["WWW-Authenticate"] = 'Basic realm="SkillNote"'
        return response


class DiscoveryIndexView(FeedEndpoint):
    """The Agent Skills discovery index, version 0.2, which the `skills` command and Netclaw read.

    It leaves out plugins. The format has no place for one, and its skills may not work without the rest.
    """

    def get(self, request: Request, name: str) -> HttpResponseBase:
        feed = get_feed(self.actor, name)
        # The path is absolute, because the two clients resolve a relative one against different bases.
        folder = self.with_path_token(reverse("feeds:index", args=[feed.name])).removesuffix("index.json")
        skills = [
            {
                "name": skill.name,
                "description": _truncate_description(skill.description),
                "type": "archive",
                "url": f"{folder}{skill.name}.zip",
                "digest": f"sha256:{skill.zip_sha256}",
                "version": str(skill.version),
            }
            for skill in build_listing(feed)
            if not skill.is_plugin
        ]
        return self.json_response({"$schema": INDEX_SCHEMA, "skills": skills})


class DiscoveryArchiveView(FeedEndpoint):
    def get(self, request: Request, name: str, slug: str) -> HttpResponseBase:
        version = get_feed_skill(get_feed(self.actor, name), slug).version
        response = archive_response(revision_files(version.revision), f"{slug}.zip")
        announce_delivery(self.actor, {version.skill_id: version.number})
        return response


def _truncate_description(description: str) -> str:
    """Shorten a description for the index. The skill's file keeps the whole text.

    The `skills` command silently skips an entry whose description has more than 1,024 UTF-16 units.
    """
    units = description.encode("utf-16-le")
    if len(units) <= 2 * _DESCRIPTION_UNITS:
        return description
    return units[: 2 * (_DESCRIPTION_UNITS - 1)].decode("utf-16-le", errors="ignore") + "…"


class MarketplaceView(FeedEndpoint):
    """A marketplace of each plugin, and of a plugin for each skill. Their files are in the git repository."""

    def get(self, request: Request, name: str) -> HttpResponseBase:
        feed = get_feed(self.actor, name)
        repository = self.absolute_url(self.with_path_token(f"/git/{feed.name}.git"))
        plugins = [
            {
                "name": skill.name,
                "description": skill.description,
                "version": layout.plugin_version(skill.version, skill.digest),
                "source": {
                    "source": "git-subdir",
                    "url": repository,
                    "path": layout.folder_of(skill.name, skill.is_plugin),
                    "ref": layout.BRANCH,
                },
            }
            for skill in build_listing(feed)
        ]
        # Use the requested name, because an agent knows a marketplace by name and the collection may be renamed.
        name = name.lower()
        marketplace = {
            "$schema": MARKETPLACE_SCHEMA,
            "name": layout.json_marketplace_name(name),
            "owner": {"name": layout.OWNER, "email": layout.OWNER_EMAIL},
            "metadata": {"description": layout.plugin_description(name), "version": "1.0.0"},
            "plugins": plugins,
        }
        return self.json_response(marketplace)


class GitEndpoint(FeedEndpoint):
    """The base of the views that serve a collection as a read-only repository over git's smart HTTP protocol."""

    def handle_exception(self, exc: Exception) -> Any:
        """Send errors to git as plain text, which is the only form that it shows to its user."""
        response = super().handle_exception(exc)
        if not self.request.headers.get("User-Agent", "").startswith("git/"):
            return response
        headers = {**response.headers, "Content-Type": "text/plain; charset=utf-8"}
        return HttpResponse(response.data["error"]["message"] + "\n", status=response.status_code, headers=headers)


class GitRefsView(GitEndpoint):
    def get(self, request: Request, name: str) -> HttpResponseBase:
        feed, service = get_feed(self.actor, name), request.query_params.get("service")
        if service == "git-receive-pack":
            raise Forbidden("This repository is read-only. Propose changes with `skillnote push`.", "READ_ONLY")
        if service != SERVICE:
            raise Refusal(f"Only git's smart protocol is served: ask for service={SERVICE}.")
        parts: list[bytes] = []
        upload_pack.advertise(update_git_history(feed), parts.append)
        return HttpResponse(b"".join(parts), content_type=f"application/x-{SERVICE}-advertisement")


class GitUploadPackView(GitEndpoint):
    def post(self, request: Request, name: str) -> HttpResponseBase:
        feed = get_feed(self.actor, name)
        body, history = _read_fetch_request(request), update_git_history(feed)

        def write(target: IO[bytes]) -> str:
            upload_pack.upload(history, body, target.write)
            return ""

        # The pack is written before the response starts, so that a failure gives an error and never half a pack.
        pack = SharedDownload(("git", tuple(commit.raw for commit in history.commits), body), write)
        return FileResponse(pack, content_type=f"application/x-{SERVICE}-result")


def _read_fetch_request(request: Request) -> bytes:
    expected = f"application/x-{SERVICE}-request"
    if request.content_type != expected:
        raise Refusal(f"The Content-Type must be {expected}.", "UNSUPPORTED_MEDIA_TYPE", status=415)
    body = request.body
    if request.headers.get("Content-Encoding") in ("gzip", "x-gzip"):
        try:
            body = zlib.decompressobj(_GZIP_ONLY).decompress(body, _MAX_REQUEST_BYTES + 1)
        except zlib.error as error:
            raise Refusal("The body is not valid gzip.") from error
    if len(body) > _MAX_REQUEST_BYTES:
        raise TooLarge("The body is larger than any fetch of this repository needs.")
    return body
