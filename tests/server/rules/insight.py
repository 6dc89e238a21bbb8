from tests.server.rules.terms import EVERYONE, site_wide

USE = {"skill_slug": "notes"}

RULES = {
    "POST v1/hooks/skill-used": site_wide(EVERYONE, "feedback", 202, USE),
    "POST v1/hooks/session-eval": site_wide(EVERYONE, "feedback", 202, {**USE, "evaluation": "Fine."}),
    "POST v1/usage": site_wide(EVERYONE, "feedback", 202, {"events": [USE]}),
    "POST v1/analytics/ratings": site_wide(EVERYONE, "feedback", 201, {**USE, "rating": 4}),
}
