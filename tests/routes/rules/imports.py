from apps.access.models import Collection
from apps.core.models import Job
from apps.imports.models import Import, Preview, Source, UpstreamSkill
from tests.routes.rules.terms import EDITORS, EVERYONE, OWNERS, on, page, site_wide

# No worker runs in these tests, so nothing is fetched.
URL = "https://git.invalid/skills.git"
LATER = {"input": URL, "wait": False}
MINE = ("admin",)
SOURCE = "imports/sources/<uuid:source_id>/"
IMPORT = "imports/<uuid:import_id>/"

RULES = {
    "POST v1/import/inspect": site_wide(EVERYONE, "write", 202, LATER),
    "POST v1/import/apply": on(EDITORS, "write", 202, {**LATER, "target_collection_slug": "team"}),
    "GET v1/import/sources": site_wide(EVERYONE, "read|write"),
    "GET v1/import/sources/<uuid:id>": on(EDITORS, "read|write", id="{source_id}"),
    "PATCH v1/import/sources/<uuid:id>": on(OWNERS, "write", body={"pinned": True}, id="{source_id}"),
    "DELETE v1/import/sources/<uuid:id>": on(OWNERS, "write", 204, id="{source_id}"),
    "POST v1/import/sources/<uuid:id>/refresh": on(EDITORS, "write", 202, {"wait": False}, id="{source_id}"),
    "GET v1/export": site_wide(EVERYONE, "read"),
    "GET export/": page(EVERYONE),
    "GET imports/": page(EVERYONE),
    "POST imports/": page(EVERYONE, 302, {"input": URL}),
    f"GET {IMPORT}": page(MINE),
    f"POST {IMPORT}": page(MINE, 302, {"skill": "{preview_id}", "collection": "team"}),
    f"POST {IMPORT}forecast/": page(MINE, 200, {"skill": "{preview_id}", "collection": "team"}),
    f"POST {IMPORT}plugins/": page(MINE, 302),
    f"POST {IMPORT}cancel/": page(MINE, 302),
    f"GET {IMPORT}skills/<int:preview_id>/": page(MINE),
    f"GET {SOURCE}": page(EDITORS),
    f"POST {SOURCE}refresh/": page(EDITORS, 302),
    f"POST {SOURCE}cancel/": page(EDITORS, 302),
    f"POST {SOURCE}choose/": page(EDITORS, 302),
    f"POST {SOURCE}dismiss/": page(EDITORS, 302, {"entry": "{entry}"}),
    f"POST {SOURCE}settings/": page(OWNERS, 302, {"refresh_minutes": "60"}),
    f"POST {SOURCE}remove/": page(OWNERS, 302),
}


def prepare(world):
    team, place = world.team, {"url": URL, "via": "git"}
    source = Source.objects.create(collection=Collection.objects.get(name="team"), owner=team.owner.user, **place)
    entry = UpstreamSkill.objects.create(source=source, path="offer", name="offer", state="new")
    job = Job.objects.create(kind="inspect", state="done", user_id=team.admin.user.pk)
    inspected = Import.objects.create(user=team.admin.user, sha="0" * 40, inspection=job, **place)
    preview = Preview.objects.create(of=inspected, path="offer", name="offer", digest="0" * 64, body="UNREVIEWED")
    ids = {"source_id": source, "entry": entry, "import_id": inspected, "preview_id": preview}
    return {name: str(row.pk) for name, row in ids.items()}
