from apps.api.endpoint import Endpoint
from apps.api.views import impact, lessons, proposals

ENDPOINTS: dict[str, type[Endpoint]] = {
    "lessons": lessons.Lessons,
    "lessons/<uuid:id>": lessons.OneLesson,
    "lessons/<uuid:id>/citations": lessons.Citations,
    "lessons/<uuid:id>/dismiss": lessons.Dismiss,
    "lessons/<uuid:id>/reopen": lessons.Reopen,
    "lessons/<uuid:id>/merge": lessons.Merge,
    "skills/<slug>/lessons": lessons.SkillLessons,
    "skills/<slug>/lessons/drafting": proposals.LessonDrafting,
    "collections/<name>/lessons": lessons.CollectionLessons,
    "proposals": proposals.Proposals,
    "proposals/<uuid:id>": proposals.OneProposal,
    "skills/<slug>/proposals": proposals.SkillProposals,
    "collections/<name>/proposals": proposals.CollectionProposals,
    "skills/<slug>/impact": impact.SkillImpact,
}
