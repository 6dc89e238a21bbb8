from tests.server.rules.terms import DIGEST, EDITORS, EVERYONE, OWNERS, REVIEWERS, WHY, on, page, site_wide

RULES = {
    "GET v1/changes": site_wide(EVERYONE, "read|write|review"),
    "POST v1/changes/approve": site_wide(EVERYONE, "review", body={"changes": [{"id": "{id}", **DIGEST}]}),
    "GET v1/changes/<uuid:id>": on(EDITORS, "review"),
    "PATCH v1/changes/<uuid:id>": on(EDITORS, "write+review", body={"content_md": "Revised."}),
    "GET v1/changes/<uuid:id>/diff": on(EDITORS, "review"),
    "GET v1/changes/<uuid:id>/files/<path:path>": on(EDITORS, "review"),
    "POST v1/changes/<uuid:id>/approve": on(REVIEWERS, "review", body=DIGEST),
    "POST v1/changes/<uuid:id>/reject": on(REVIEWERS, "review", body=WHY),
    "POST v1/changes/<uuid:id>/close": on(REVIEWERS, "review"),
    "POST v1/changes/<uuid:id>/rebase": on(EDITORS, "review", id="{stale}"),
    "POST v1/changes/<uuid:id>/rescan": on(EDITORS, "review", 202),
    "POST v1/changes/<uuid:id>/waivers": on(
        OWNERS, "review", body={**WHY, "digest": "{blocked_digest}"}, id="{blocked}"
    ),
    "GET review/": page(EVERYONE),
    "GET review/<uuid:change_id>/": page(EDITORS),
    "POST review/<uuid:change_id>/approve/": page(REVIEWERS, 302, DIGEST),
    "POST review/<uuid:change_id>/reject/": page(REVIEWERS, 302, WHY),
    "POST review/<uuid:change_id>/close/": page(REVIEWERS, 302),
    "POST review/<uuid:change_id>/waive/": page(
        OWNERS, 302, {**WHY, "digest": "{blocked_digest}"}, change_id="{blocked}"
    ),
    "POST review/<uuid:change_id>/rebase/": page(EDITORS, 302, change_id="{stale}"),
}
