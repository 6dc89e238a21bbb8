from tests.samples import skill_md
from tests.server.rules.terms import (
    DIGEST,
    EDITORS,
    EVERYONE,
    GUESTS,
    OPEN,
    REVIEWERS,
    WHY,
    on,
    page,
    site_wide,
)

EDITED = {"text": skill_md(body="Typed.\n"), "base_version": 2, **DIGEST}

RULES = {
    "GET v1/drafts": site_wide(EVERYONE, "write"),
    "POST v1/drafts": on(EDITORS, "write", 201, {"skill": "notes"}),
    "GET v1/drafts/<uuid:id>": on(("editor",), "write", id="{draft}"),
    "PATCH v1/drafts/<uuid:id>": on(("editor",), "write", id="{draft}"),
    "DELETE v1/drafts/<uuid:id>": on(("editor",), "write", 204, id="{draft}"),
    "POST v1/drafts/<uuid:id>/propose": on(("editor",), "write", 202, id="{draft}"),
    "GET ": site_wide(EVERYONE, OPEN, 302),
    "GET skills/": page(EVERYONE),
    "GET skills/<name>/": page(GUESTS, name="notes"),
    "GET skills/<name>/edit/": page(EDITORS, name="notes"),
    "POST skills/<name>/edit/": page(EDITORS, 302, EDITED, name="notes"),
    "POST skills/<name>/withdraw/": page(REVIEWERS, 302, WHY, name="notes"),
    "POST skills/<name>/reinstate/": page(REVIEWERS, 302, name="leaky"),
    "GET palette/": page(EVERYONE),
    "GET new/": page(EVERYONE),
    "POST new/": page(EDITORS, 302, {"text": skill_md("fresh"), "collection": "team"}),
    "GET review/<uuid:change_id>/edit/": page(EDITORS),
    "POST review/<uuid:change_id>/edit/": page(EDITORS, 302, EDITED),
}
