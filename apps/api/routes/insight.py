from apps.api.endpoint import Endpoint
from apps.api.views import analytics, openclaw, ratings, search, skill_comments, usage

ENDPOINTS: dict[str, type[Endpoint]] = {
    "search": search.Search,
    "collections/<name>/overlaps": search.Overlaps,
    "skills/<slug>/comments": skill_comments.SkillComments,
    "skills/<slug>/comments/<uuid:id>": skill_comments.SkillComment,
    "hooks/skill-used": usage.SkillUsed,
    "hooks/session-eval": usage.SessionEvaluation,
    "usage": usage.Usage,
    "openclaw/usage": openclaw.TaskUsage,
    "openclaw/context-bundle": openclaw.ContextBundle,
    "me/activity": analytics.OwnActivity,
    "analytics/summary": analytics.UseSummary,
    "analytics/skill-calls": analytics.SkillCalls,
    "analytics/top-skills": analytics.TopSkills,
    "analytics/agents": analytics.AgentCalls,
    "analytics/timeline": analytics.Timeline,
    "analytics/collections": analytics.CollectionCalls,
    "analytics/recent-sessions": analytics.RecentSessions,
    "analytics/rating-summary": ratings.RatingSummary,
    "analytics/ratings": ratings.Ratings,
    "analytics/ratings/<slug>": ratings.SkillRatings,
    "analytics/ratings/<slug>/reviews": ratings.Reviews,
}
