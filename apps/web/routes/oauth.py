from django.urls import URLPattern, URLResolver, path

from apps.web.views import oauth, oauth_consent

urlpatterns: list[URLPattern | URLResolver] = [
    path(".well-known/oauth-authorization-server", oauth.server_metadata),
    path(".well-known/oauth-protected-resource", oauth.resource_metadata),
    path(".well-known/oauth-protected-resource/mcp", oauth.resource_metadata),
    path("oauth/register", oauth.register, name="oauth_register"),
    path("oauth/token", oauth.token, name="oauth_token"),
    path("oauth/revoke", oauth.revoke, name="oauth_revoke"),
    path("oauth/device/code", oauth.device_code, name="oauth_device_code"),
    path("oauth/authorize", oauth_consent.authorize, name="oauth_authorize"),
    path("oauth/device", oauth_consent.device, name="oauth_device"),
]
