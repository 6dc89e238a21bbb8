from tests.routes.rules.terms import ADMINS, EVERYONE, OWNERS, READERS, page

RULES = {
    "GET collections/": page(EVERYONE),
    "GET new/collection/": page(EVERYONE),
    "POST new/collection/": page(EVERYONE, 302, {"name": "fresh"}),
    "GET collections/<name>/": page(READERS),
    "GET collections/<name>/members/": page(OWNERS),
    "POST collections/<name>/members/": page(OWNERS, 302, {"member": "author", "role": "reader"}),
    "GET collections/<name>/settings/": page(OWNERS),
    "POST collections/<name>/settings/": page(OWNERS, 302, {"visibility": "internal"}),
    "POST collections/<name>/settings/policy/": page(OWNERS, 302, {"required_approvals": 2}),
    "POST collections/<name>/settings/manager/": page(OWNERS, 302, {"managed_by": "editor"}),
    "POST collections/<name>/settings/pilots/": page(OWNERS, 302, {"pilot_hours": 24}),
    "POST collections/<name>/settings/consent/": page(ADMINS, 302),
    "POST collections/<name>/settings/rename/": page(OWNERS, 302, {"name": "crew"}),
    "POST collections/<name>/settings/delete/": page(OWNERS, 302, name="vacant"),
}
