"""The manifest that clients poll. `apps.api.asgi` answers most polls before they reach this view."""

from django.http import HttpResponse, HttpResponseNotModified
from django.utils.http import parse_etags
from rest_framework.request import Request

from apps.api.compression import compress_once, json_response
from apps.api.endpoint import Endpoint, documented
from apps.api.query import Parameter, bool_param
from apps.api.skills.views import COLLECTIONS_QUERY
from apps.publishing.cache.answers import Answer
from apps.publishing.cache.closure import manifest_with_dependencies
from apps.publishing.cache.manifest import ManifestBody, manifest

_PINS_HELP = "SKILL@PIN, separated by commas: a name or id, then 1.2.0, ^1.2, a channel, * or sha256:DIGEST."
SINCE_QUERY = {"since": "The cursor of an answer that you have. The reply may then hold only the buckets that differ."}
_SYNC_QUERY: dict[str, str | Parameter] = {
    **COLLECTIONS_QUERY,
    "pins": _PINS_HELP,
    "dependencies": Parameter("With false, what the skills need is not added.", {"type": "boolean"}),
    **SINCE_QUERY,
}
CACHE_CONTROL = "private, no-cache"


def etag_matches(etag: str, if_none_match: str) -> bool:
    """Return whether If-None-Match names the ETag, which is marked as weak on a compressed reply."""
    return etag == if_none_match or etag in {tag.removeprefix("W/") for tag in parse_etags(if_none_match)}


def answer_response(request: Request, answer: Answer) -> HttpResponse:
    headers = {"ETag": answer.etag, "Cache-Control": CACHE_CONTROL}
    if etag_matches(answer.etag, request.headers.get("If-None-Match", "")):
        return HttpResponseNotModified(headers=headers)
    body = answer.body(request.query_params.get("since", ""))
    return json_response(request, body, headers, compress_once)


class SyncView(Endpoint):
    @documented({200: ManifestBody, 304: None}, query=_SYNC_QUERY)
    def get(self, request: Request) -> HttpResponse:
        """Get what an agent should have on disk. Send the ETag back as If-None-Match."""
        build = manifest if bool_param(request, "dependencies") is False else manifest_with_dependencies
        return answer_response(request, build(self.actor, self.list_param("collections"), self.list_param("pins")))
