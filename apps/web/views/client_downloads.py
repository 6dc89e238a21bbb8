"""The client and its installers. They are open to all, since a machine has no token until it has the client."""

from django.http import HttpRequest, HttpResponse
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_safe

from apps.api.addresses import site_address
from apps.core.errors import Refusal
from apps.devices import bundle

_TEXT = "text/plain; charset=utf-8"


@require_safe
@never_cache
def zipapp(request: HttpRequest) -> HttpResponse:
    headers = {"Content-Disposition": 'attachment; filename="skillnote.pyz"', "X-Checksum-Sha256": bundle.checksum()}
    return HttpResponse(bundle.zipapp(), content_type="application/octet-stream", headers=headers)


@require_safe
@never_cache
def checksum(request: HttpRequest) -> HttpResponse:
    """As `sha256sum --check` reads it."""
    return HttpResponse(f"{bundle.checksum()}  skillnote.pyz\n", content_type=_TEXT)


@require_safe
@never_cache
def install_sh(request: HttpRequest) -> HttpResponse:
    return _installer(request, "sh")


@require_safe
@never_cache
def install_ps1(request: HttpRequest) -> HttpResponse:
    return _installer(request, "ps1")


def _installer(request: HttpRequest, kind: str) -> HttpResponse:
    try:
        return HttpResponse(bundle.installer(kind, site_address(request)), content_type=_TEXT)
    except Refusal as refusal:
        return HttpResponse(refusal.message, content_type=_TEXT, status=refusal.status)
