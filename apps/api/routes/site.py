from apps.api.endpoint import Endpoint
from apps.api.views import audit, jobs, site

ENDPOINTS: dict[str, type[Endpoint]] = {
    "site": site.Site,
    "site/resume": site.Resume,
    "reserved/skills/<name>": site.ReservedSkillName,
    "reserved/collections/<name>": site.ReservedCollectionName,
    "audit": audit.Audit,
    "jobs/<uuid:id>": jobs.OneJob,
    "jobs/<uuid:id>/cancel": jobs.CancelJob,
}
