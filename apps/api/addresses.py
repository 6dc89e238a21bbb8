from django.conf import settings
from django.http import HttpRequest


def site_address(request: HttpRequest) -> str:
    """Where clients reach this site, with no slash at the end."""
    return settings.PUBLIC_URL or f"{request.scheme}://{request.get_host()}"
