from apps.web.routes import (
    accounts,
    collections,
    devices,
    imports,
    insight,
    notifications,
    oauth,
    releases,
    review,
    skills,
)

_SUBJECTS = (skills, review, accounts, collections, notifications, releases, oauth, devices, imports, insight)

urlpatterns = [pattern for subject in _SUBJECTS for pattern in subject.urlpatterns]
