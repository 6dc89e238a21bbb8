"""The REST API. A route's name and the HTTP method make its OpenAPI operation id, so the names are public."""

from django.urls import include, path

from apps.api.site import views

app_name = "api"
urlpatterns = [
    path("health", views.health),
    path("v1/openapi.json", views.openapi, name="openapi"),
    # Django tries these in order, so the features that agents call most come first.
    path("v1/", include("apps.api.sync.urls")),
    path("v1/", include("apps.api.skills.urls")),
    path("v1/", include("apps.api.feedback.urls")),
    path("v1/", include("apps.api.search.urls")),
    path("v1/", include("apps.api.accounts.urls")),
    path("v1/", include("apps.api.analytics.urls")),
    path("v1/", include("apps.api.audit.urls")),
    path("v1/", include("apps.api.collections.urls")),
    path("v1/", include("apps.api.connector.urls")),
    path("v1/", include("apps.api.devices.urls")),
    path("v1/", include("apps.api.drafts.urls")),
    path("v1/", include("apps.api.evals.urls")),
    path("v1/", include("apps.api.imports.urls")),
    path("v1/", include("apps.api.lessons.urls")),
    path("v1/", include("apps.api.notifications.urls")),
    path("v1/", include("apps.api.pilots.urls")),
    path("v1/", include("apps.api.review.urls")),
    path("v1/", include("apps.api.site.urls")),
    path("v1/", include("apps.api.uploads.urls")),
    path("v1/", include("apps.api.webhooks.urls")),
    path("", include("apps.api.scim.urls")),
    # Releases come last: `skills/<slug>/<version>/download` would also match a skill's other routes.
    path("v1/", include("apps.api.releases.urls")),
]
