from apps.api.endpoint import Endpoint
from apps.api.views import collections, drafts, push, skills, sync, versions

ENDPOINTS: dict[str, type[Endpoint]] = {
    "skills": skills.Skills,
    "skills/<slug>": skills.Skill,
    "skills/<slug>/files/<path:path>": skills.SkillFile,
    "skills/<slug>/current/download": skills.SkillDownload,
    "skills/<slug>/move": skills.SkillMove,
    "skills/<slug>/links/<name>": skills.SkillLink,
    "skills/<slug>/content-versions": versions.ContentVersions,
    "skills/<slug>/content-versions/<number>/restore": versions.Restore,
    "skills/<slug>/content-versions/<number>/set-latest": versions.SetLatest,
    "skills/<slug>/withdraw": versions.Withdraw,
    "skills/<slug>/reinstate": versions.Reinstate,
    "skills/<slug>/unarchive": versions.Unarchive,
    "push": push.Push,
    "sync": sync.Sync,
    "drafts": drafts.Drafts,
    "drafts/<uuid:id>": drafts.OneDraft,
    "drafts/<uuid:id>/propose": drafts.ProposeDraft,
    "collections": collections.Collections,
    "collections/<name>": collections.OneCollection,
    "collections/<name>/consent": collections.Consent,
    "collections/<name>/skills": collections.CollectionSkills,
    "collections/<name>/members": collections.Members,
    "collections/<name>/members/<member>": collections.UserGrant,
    "collections/<name>/groups/<member>": collections.GroupGrant,
}
