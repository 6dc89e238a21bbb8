from apps.api.endpoint import Endpoint
from apps.api.views import site

ENDPOINTS: dict[str, type[Endpoint]] = {
    "site": site.Site,
    "site/resume": site.Resume,
    "reserved/skills/<name>": site.ReservedSkillName,
    "reserved/collections/<name>": site.ReservedCollectionName,
    "audit": site.Audit,
    "jobs/<uuid:id>": site.OneJob,
    "jobs/<uuid:id>/cancel": site.CancelJob,
}
