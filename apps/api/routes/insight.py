from apps.api.endpoint import Endpoint
from apps.api.views import ratings, usage

ENDPOINTS: dict[str, type[Endpoint]] = {
    "hooks/skill-used": usage.SkillUsed,
    "hooks/session-eval": usage.SessionEvaluation,
    "usage": usage.Usage,
    "analytics/ratings": ratings.Ratings,
}
