from apps.web.routes import (
    accounts,
    collections,
    connector,
    devices,
    evals,
    imports,
    insight,
    lessons,
    notifications,
    oauth,
    releases,
    review,
    skills,
)

_SUBJECTS = (
    skills,
    review,
    accounts,
    collections,
    notifications,
    releases,
    oauth,
    devices,
    imports,
    insight,
    connector,
    evals,
    lessons,
)

urlpatterns = [pattern for subject in _SUBJECTS for pattern in subject.urlpatterns]
