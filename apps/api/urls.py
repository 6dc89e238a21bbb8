from django.urls import path

from apps.api.routes import (
    accounts,
    connector,
    devices,
    evals,
    imports,
    insight,
    lessons,
    notifications,
    releases,
    review,
    site,
    skills,
)
from apps.api.views.site import health, openapi

# Releases come last: `skills/<slug>/<version>/download` would also match a skill's other routes.
_SUBJECTS = (
    skills,
    review,
    accounts,
    site,
    imports,
    devices,
    insight,
    connector,
    evals,
    lessons,
    notifications,
    releases,
)

app_name = "api"
urlpatterns = [
    path("health", health),
    path("v1/openapi.json", openapi, name="openapi"),
    *(
        path(f"v1/{route}", view.as_view(), name=view.__name__)
        for subject in _SUBJECTS
        for route, view in subject.ENDPOINTS.items()
    ),
]
