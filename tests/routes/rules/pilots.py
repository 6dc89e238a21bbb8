from tests.routes.rules.terms import EDITORS, REVIEWERS, WHY, on, page

RULES = {
    "GET v1/skills/<slug>/pilot": on(EDITORS, "read", slug="piloted"),
    "POST v1/skills/<slug>/pilot/promote": on(REVIEWERS, "review", slug="piloted"),
    "POST v1/skills/<slug>/pilot/stop": on(REVIEWERS, "review", body=WHY, slug="piloted"),
    "POST skills/<name>/pilot/promote/": page(REVIEWERS, 302, name="piloted"),
    "POST skills/<name>/pilot/stop/": page(REVIEWERS, 302, WHY, name="piloted"),
}


def prepare(world):
    """The pilot outlasts the setting, so the other rules' approvals still go live."""
    world.team.set_policy(pilot_group="staff")
    world.team.publish("piloted", "First.\n", "Second.\n")
    world.team.set_policy(pilot_group=None)
    return {}
