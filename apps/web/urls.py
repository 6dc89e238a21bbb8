"""The routes of all pages. Each feature lists its own in `apps/web/<feature>/urls.py`."""

from django.urls import include, path

urlpatterns = [
    path("", include("apps.web.skills.urls")),
    path("", include("apps.web.review.urls")),
    path("", include("apps.web.accounts.urls")),
    path("", include("apps.web.analytics.urls")),
    path("", include("apps.web.audit.urls")),
    path("", include("apps.web.collections.urls")),
    path("", include("apps.web.connector.urls")),
    path("", include("apps.web.devices.urls")),
    path("", include("apps.web.drafts.urls")),
    path("", include("apps.web.evals.urls")),
    path("", include("apps.web.feedback.urls")),
    path("", include("apps.web.imports.urls")),
    path("", include("apps.web.lessons.urls")),
    path("", include("apps.web.notifications.urls")),
    path("", include("apps.web.oauth.urls")),
    path("", include("apps.web.pilots.urls")),
    path("", include("apps.web.releases.urls")),
    path("", include("apps.web.site.urls")),
    path("", include("apps.web.uploads.urls")),
    path("", include("apps.web.webhooks.urls")),
]
